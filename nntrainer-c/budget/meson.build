library_sources += files(
  'cost.c',
  'evict.c',
  'fit.c',
  'imitate.c',
  'residents.c',
  'shrink_saved.c',
  'slicing.c',
  'uses.c',
)
