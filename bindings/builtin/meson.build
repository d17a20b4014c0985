generate = executable('generate', 'generate.c', native: true)

builtin_args = []
builtin_files = []
public_modules = []
foreach module : builtin_modules
  source = module[2]
  if module[0] != 'c'
    source = files('../..' / source)
    builtin_files += source
  endif
  builtin_args += [module[0].to_upper(), module[1], source]
  if module[0] == 'public'
    public_modules += module[1]
  endif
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
