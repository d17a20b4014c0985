# CMake: as part of a game's build, and installed. These builds are not optimised, which would only make them slower.

clone source

game vendored -DRELICS_FOLDER="$PWD/source" -DOWN_LUA=C -DBUILD_SHARED_LIBS=ON -DRELICS_CJSON_SOURCE="$cjson_sources"
play vendored/host json
quietly test -f vendored/relics/librelics-lua.a
pass "add_subdirectory, with the game's static Lua and its lua-cjson"

# Even unoptimised, Clang fuses wherever the processor can, unless our flags stop it.
CC=clang CXX=clang++ game fetched -DRELICS_URL="file://$root" -DOWN_LUA=CXX -DCMAKE_C_FLAGS=-march=native
play fetched/host exceptions
pass "FetchContent, with the game's Lua built as C++"

# refuse_options MESSAGE CMAKE_OPTION...
refuse_options() {
  refuse "$1" cmake -G Ninja -S source -B refused "${@:2}"
  rm -rf refused
}
mkdir old none
echo '#define LUA_VERSION_NUM 503' >old/lua.h
refuse_options "needs Lua 5.4 or 5.5, but $PWD/old holds Lua 5.3" -DLUA_INCLUDE_DIR="$PWD/old"
only_none=(-DCMAKE_FIND_ROOT_PATH="$PWD/none" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY}=ONLY)
refuse_options "needs Lua 5.4 or 5.5, but found no lua.h" "${only_none[@]}"
refuse_options "but not its library" "${only_none[@]}" -DLUA_INCLUDE_DIR="$lua_sources"
refuse_options "RELICS_LUA_TARGET is ours, but there is no such target" -DRELICS_LUA_TARGET=ours
refuse_options "there is no $PWD/none/lua_cjson.c" -DRELICS_CJSON_SOURCE="$PWD/none"
refuse_options "no such target or library of lua-cjson" -DRELICS_CJSON_LIBRARY=absent
refuse_options "Could NOT find SQLite3" -DRELICS_SQLITE=ON -DSQLite3_INCLUDE_DIR="$PWD/none" -DSQLite3_LIBRARY=
PKG_CONFIG_LIBDIR=$PWD/none refuse_options "needs libwebsockets" -DRELICS_WEBSOCKETS=ON
pass "a missing or unsupported dependency is named"

for shared in ON OFF; do
  quietly cmake -G Ninja -S source -B "build-$shared" -DCMAKE_BUILD_TYPE=None -DBUILD_SHARED_LIBS=$shared \
    -DRELICS_SQLITE=ON -DRELICS_WEBSOCKETS=ON -DRELICS_CJSON_LIBRARY=lua5.4-cjson
  quietly ninja -C "build-$shared" -j 1
  quietly cmake --install "build-$shared" --prefix staged
  mv staged "prefix-$shared"
done
rm -rf source build-{ON,OFF}

for shared in ON OFF; do
  game "found-$shared" -DCMAKE_PREFIX_PATH="$PWD/prefix-$shared"
  play "found-$shared/host" json sqlite sockets
  pass "find_package of a moved installation, with BUILD_SHARED_LIBS=$shared and every option"
done

game core-only -DCMAKE_PREFIX_PATH="$PWD/prefix-ON" -DRELICS_LUA=OFF -DLUA_INCLUDE_DIR="$PWD/old"
refuse "cannot use a static Lua" cmake -G Ninja -S "$here/game" -B refused -DCMAKE_PREFIX_PATH="$PWD/prefix-ON" \
  -DOWN_LUA=C -DLUA_SOURCES="$lua_sources"
pass "find_package needs no Lua for the core, and never mixes two"
