library_sources += files(
  'mapping.c',
  'planner.c',
  'pool.c',
  'swap.c',
)

hot_sources += files(
  'best_fit.c',
  'search.c',
)
