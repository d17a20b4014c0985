// Emscripten puts this before the interpreter, which is for node. It passes the environment on, and
// hides `fetch`, with which older releases would try to read the .wasm file as a URL.
var fetch;
Module.preRun = [() => Object.assign(ENV, process.env)];
