# ./dev amalgamate, and one object of it linked with each kind of Lua.

clone source
quietly source/dev amalgamate drop-in
rm -rf source
read -r lua_headers < <(pkg-config --cflags-only-I lua5.4)

# Only relics_ and luaopen_ names may reach the host, and kernels must still have wide instructions to choose from.
inspect() {
  quietly nm --extern-only --defined-only --format=just-symbols "$1"
  ! grep -vE '^(relics_|luaopen_relics$)' "$log" >&2 || fail "$1 has private symbols"
  [[ $(uname -m) == x86_64 ]] || return 0
  objdump --disassemble --no-show-raw-insn "$1" >code
  : >"$log"
  grep -q 'vmulpd.*ymm' code && grep -q 'vmulpd.*zmm' code || fail "$1 lacks AVX2 or AVX-512 kernels"
  ! grep -E 'vfn?m(add|sub)' code >"$log" || fail "$1 fuses multiplications and additions"
}

for compiler in clang gcc; do
  expect '' "$compiler" -O2 -Wall -c drop-in/relics.c
  inspect relics.o
  quietly "$compiler" -Idrop-in "$here/game/core.c" relics.o -lm -o core
  expect cycle ./core
  refuse 'compile this file without -ffast-math' "$compiler" -O2 -ffast-math -E -o fast.i drop-in/relics.c
  pass "relics.c with $compiler"

  # Both compilers fuse by default wherever the processor can.
  expect '' "$compiler" -O2 -march=native -Wall "$lua_headers" -c drop-in/relics_lua.c
  inspect relics_lua.o
  quietly "$compiler" -Idrop-in "$lua_headers" "$here/game/host.c" relics_lua.o -llua5.4 -lm -o host
  play ./host
  for isa in avx512 avx2 portable; do
    quietly env RELICS_KERNEL_ISA=$isa LUA_PATH="$root/?.lua" ./host "$root/tests/spec/kernel/differential.lua" 1 150
    grep -q 'rows: [1-9][0-9]* vector' "$log" || fail "no row ran in a vector kernel"
  done
  pass "relics_lua.c with $compiler, and the differential test"
done

quietly gcc -Idrop-in "$lua_headers" "$here/game/host.c" relics_lua.o -l:liblua5.4.a -lm -Wl,-E -o host
expect ok ./host "$here/play.lua" json
pass "a static Lua, which loads lua-cjson"

quietly g++ -Idrop-in "$lua_headers" -x c++ "$here/game/host.c" -x none relics_lua.o -llua5.4-c++ -o host
play ./host exceptions
refuse linkage g++ "$lua_headers" -c drop-in/lua_linkage.cpp
pass "a Lua built as C++, with C linkage"

mapfile -t lua_files < <(find "$lua_sources" -name '*.c' ! -name lua.c ! -name luac.c)
quietly g++ -Idrop-in -I"$lua_sources" -x c++ "$here/game/host.c" "${lua_files[@]}" drop-in/lua_linkage.cpp \
  -x none relics_lua.o -o host
play ./host exceptions
pass "a Lua built as C++, with mangled names"
