generate = executable('generate', 'generate.c', native: true)

# An addon's entry is the Lua module relics.addons.NAME. Its other modules are private.
public_modules = ['relics.json']
foreach name : lua_modules.keys()
  if name.startswith('relics.addons.') and name.split('.').length() == 3
    public_modules += name
  endif
endforeach

builtin_args = []
builtin_files = []
foreach kind, modules : {'lua': lua_modules, 'text': text_modules}
  foreach name, file : modules
    builtin_args += [name in public_modules ? 'public' : kind, name, file]
    builtin_files += file
  endforeach
endforeach
foreach name, function : c_modules
  builtin_args += ['c', name, function]
endforeach

builtin_table = custom_target(
  output: 'builtin_table.c',
  command: [generate, 'table', '@OUTPUT@', builtin_args],
  depend_files: builtin_files,
)
addon_entries = custom_target(
  output: 'addon_entries.c',
  command: [generate, 'entries', '@OUTPUT@', public_modules],
)
