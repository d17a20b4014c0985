core_includes = include_directories('..', 'include')
core_sources = []

subdir('base')
subdir('type')
subdir('storage')
subdir('world')
subdir('query')
subdir('schedule')
subdir('migrate')
subdir('snapshot')
subdir('kernel/ops')
subdir('kernel/ir')
subdir('kernel/vector')
