generate = executable('generate', 'generate.c', native: true)

builtin_args = []
builtin_files = []
public_modules = []
foreach module : builtin_modules
  if module[0] == 'c'
    builtin_args += module
  else
    file = files('../..' / module[2])
    builtin_args += [module[0], module[1], file]
    builtin_files += file
  endif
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
