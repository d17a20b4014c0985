# WebAssembly with SIMD and no threads, under node.
need emscripten
cross_build emscripten wasm32 emcc emar
options+=(-Dsqlite=disabled -Dtests=disabled)
interpreter=relics-lua.js
launcher=(node)
