library_sources += files(
  'best_fit.c',
  'gaps.c',
  'mapping.c',
  'no_reuse.c',
  'planner.c',
  'pool.c',
  'search.c',
  'swap.c',
)
