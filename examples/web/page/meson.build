# Gathers the whole site in this folder of the build. Emscripten writes host.wasm beside host.js.
page_files = ['editor.js', 'game.lua', 'index.html', 'page.css', 'page.js', 'worker.js']
alias_target(
  'playground',
  custom_target(
    'page',
    input: [page_files, web_host],
    output: page_files + ['host.js', 'host.wasm'],
    command: ['cp', '@INPUT@', fs.replace_suffix(web_host.full_path(), '.wasm'), '@OUTDIR@'],
  ),
)
