# This machine, with Lua 5.5. Debian lacks that, so it comes from conda-forge, and the build finds it by pkg-config.
lua55=$tools/lua55
need_conda "$lua55" lua=5.5.0
need libcmocka-dev

options+=(-Dlua_version=5.5 -Dpkg_config_path="$lua55/lib/pkgconfig" -Dtests=enabled)
options+=(-Dc_link_args="-Wl,-rpath,$lua55/lib")
launcher=(-a "$build/launch/relics-lua") # An option of exec: the specs look for this name in messages.
programs+=(bindings/module/relics.so)
unit_tests+=(embedding functions kernel_budget kernel_functions mods scalar_functions snapshot_lua)
tests+=(tests/spec/scripts tests/spec/misuse/finalizers_spec.lua tests/spec/cli/{lua,module}_spec.lua)
export RELICS_STOCK_LUA=$lua55/bin/lua
mkdir -p "$build/launch/bindings" && ln -s "$build/bindings/module" "$build/launch/bindings"
skip tests/spec/cli/lua_spec.lua "loads C modules" "Debian has none for Lua 5.5"
