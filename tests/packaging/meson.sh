# Meson: installed from an archive and from git, as a subproject, and as a rock. Sources are deleted before the results
# are used.

# Optimising would only make the test slower.
options=(--buildtype=plain -Dtests=disabled -Dsdl2=disabled)

# install_from SOURCES PREFIX [MESON_OPTION...]
install_from() {
  quietly meson setup "$1/build" "$1" "${options[@]}" --prefix "$2" --libdir lib "${@:3}"
  quietly meson compile -C "$1/build" -j 1
  quietly meson install -C "$1/build"
  rm -rf "$1"
}

use_module() {
  expect 1 env LUA_CPATH="$1/lib/lua/5.4/?.so;;" lua5.4 \
    -e 'local world = require("relics").newWorld() world:spawn() print(world:count())'
}

# use_prefix PREFIX [PKG_CONFIG_OPTION]
use_prefix() {
  local file flags
  local -x PKG_CONFIG_PATH=$1/lib/pkgconfig LD_LIBRARY_PATH=$1/lib
  for file in share/man/man1/relics-lua.1 share/relics-lua/definitions/world.lua; do
    quietly test -s "$1/$file"
  done
  expect 'ticked 3 times' "$1/bin/relics-lua" --run game.lua --ticks 3 --save game.json
  quietly test -s game.json
  use_module "$1"
  read -ra flags <<<"$(pkg-config "${@:2}" --cflags --libs relics-lua)"
  quietly cc minimal.c -o minimal "${flags[@]}"
  expect '90.0 m' ./minimal fall.lua
  read -ra flags <<<"$(pkg-config "${@:2}" --cflags --libs relics)"
  quietly cc "$here/game/core.c" -o core "${flags[@]}"
  expect cycle ./core
  rm minimal core game.json
}

cp "$root"/examples/minimal/{minimal.c,fall.lua} .
cat >game.lua <<'END'
return function(world)
  world:system("count", { every = 3, run = function() print("ticked " .. world:epoch() .. " times") end })
end
END

clone release
quietly meson setup release/build release "${options[@]}"
quietly meson dist -C release/build --no-tests --formats gztar
mkdir unpacked
tar -xf release/build/meson-dist/*.tar.gz -C unpacked --strip-components 1
rm -rf release
install_from unpacked "$PWD/shared" -Dcjson=enabled
use_prefix "$PWD/shared"
expect 7 env LUA_CPATH= shared/bin/relics-lua -e 'print(require("relics.json").decode "7")'
pass "shared libraries, from an archive, with the system's lua-cjson linked in"

game found-shared -DCMAKE_PREFIX_PATH="$PWD/shared"
play found-shared/host json sqlite sockets
pass "find_package of those shared libraries"

clone cloned
install_from cloned "$PWD/static" --default-library static -Dcjson_source="$cjson_sources"
use_prefix "$PWD/static" --static
pass "static libraries, from a git URL, with lua-cjson's sources linked in"

game found-static -DCMAKE_PREFIX_PATH="$PWD/static" -DOWN_LUA=CXX
play found-static/host exceptions json sqlite sockets
pass "find_package of those static libraries, with the game's Lua built as C++"

mkdir -p game/subprojects
cp minimal.c game
cat >game/subprojects/relics-lua.wrap <<END
[wrap-git]
url = file://$root
revision = HEAD

[provide]
dependency_names = relics, relics-lua
END
cat >game/meson.build <<'END'
project('game', 'c')
executable('game', 'minimal.c', dependencies: dependency('relics-lua'), export_dynamic: true)
END
quietly meson setup game/build game --buildtype=plain --force-fallback-for=relics-lua
for kind in shared static; do
  quietly meson configure game/build --default-library "$kind"
  quietly ninja -C game/build -j 1 game
  expect '90.0 m' game/build/game fall.lua
  pass "a $kind Meson subproject"
done

cp -r "$lua_sources" game/lua
cat >game/meson.build <<END
project('game', 'c')
lua = static_library('lua', [$(cd game && find lua -name '*.c' ! -name lua.c ! -name luac.c -printf "'%p', ")])
meson.override_dependency('lua5.4', declare_dependency(link_with: lua, include_directories: 'lua', version: '5.4'))
executable('host', '$here/game/host.c', dependencies: dependency('relics-lua'))
END
quietly meson setup --reconfigure game/build game
quietly ninja -C game/build -j 1 host
play game/build/host sqlite sockets
quietly readelf --dynamic game/build/host
! grep liblua "$log" >&2 || fail "the host links the system's Lua"
pass "a Meson subproject, with the game's own Lua"

# lua-cjson is the system's, so that the test needs no network.
clone rock
(cd rock && quietly env CFLAGS=-O0 luarocks --lua-version 5.4 make --tree ../rocks --deps-mode none)
rm -rf rock
use_module "$PWD/rocks"
pass "the rockspec"
