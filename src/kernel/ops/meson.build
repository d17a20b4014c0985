core_sources += files(
  'avx2.c',
  'avx512.c',
  'ops.c',
  'portable.c',
  'rowwise.c',
)
