# The Lua modules that are compiled into the library. relics/a/b.lua is the module relics.a.b.
lua_files = [
  'relics/cli.lua',
  'relics/cli/options.lua',
  'relics/cli/profile.lua',
  'relics/cli/repl.lua',
  'relics/cli/run.lua',
  'relics/extend.lua',
  'relics/json.lua',
  'relics/json/exact.lua',
  'relics/host.lua',
  'relics/host/sandbox.lua',
  'relics/scripts.lua',
  'relics/scripts/files.lua',
  'relics/scripts/methods.lua',
  'relics/scripts/modules.lua',
  'relics/scripts/ownership.lua',
  'relics/scripts/transaction.lua',
  'relics/scripts/watch.lua',
  'relics/saves.lua',
  'relics/saves/builder.lua',
  'relics/saves/database.lua',
  'relics/saves/export.lua',
  'relics/saves/files.lua',
  'relics/saves/folder.lua',
  'relics/saves/formats.lua',
  'relics/saves/import.lua',
  'relics/saves/layout.lua',
  'relics/saves/prefabs.lua',
  'relics/saves/python.lua',
  'relics/saves/schema.lua',
  'relics/saves/source.lua',
  'relics/saves/state.lua',
  'relics/saves/tags.lua',
]

foreach path : lua_files
  lua_modules += {fs.replace_suffix(path, '').replace('/', '.'): files(path)}
endforeach
