bindings_sources += files('calls.c', 'create.c', 'limits.c', 'meters.c', 'patterns.c')
