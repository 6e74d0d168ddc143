library_sources += files(
  'best_fit.c',
  'mapping.c',
  'planner.c',
  'pool.c',
  'search.c',
  'swap.c',
)
