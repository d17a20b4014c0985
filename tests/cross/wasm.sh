# WebAssembly with SIMD and no threads, under node.
need emscripten
cross_build emscripten wasm32 emcc emar
options+=(-Dsqlite=disabled -Dtests=disabled)
interpreter=relics-lua.js
launcher=(node)
export LUA_INIT=@$root/tests/cross/stand_ins/popen.lua
shorten 100
tests+=(tests/cross/simd)

# The playground, in a browser. Only its test needs one, and ./dev playground runs none.
[[ $command == playground ]] || need chromium python3
programs+=(playground)
tests+=(tests/web/playground.py)
