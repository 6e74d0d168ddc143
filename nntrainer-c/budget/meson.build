library_sources += files(
  'cost.c',
  'evict.c',
  'fit.c',
  'residents.c',
  'shrink_saved.c',
  'slicing.c',
  'smaller_batch.c',
  'uses.c',
)
