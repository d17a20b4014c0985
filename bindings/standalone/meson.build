standalone_resources = []
if is_windows
  standalone_resources = import('windows').compile_resources(
    'relics-lua.rc',
    depend_files: 'relics-lua.manifest',
    include_directories: include_directories('.'),
  )
endif

editline = dependency('libedit', required: get_option('editline'))
standalone_deps = [editline]
standalone_args = [
  '-DRLUA_VERSION="@0@"'.format(meson.project_version()),
  '-DRLUA_EDITLINE=@0@'.format(editline.found().to_int()),
]
