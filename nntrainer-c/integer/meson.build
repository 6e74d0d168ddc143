library_sources += files(
  'rewrite.c',
  'roles.c',
  'setup.c',
)
