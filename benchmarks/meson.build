benchmark_programs = [
  executable(
    'gemm_speed',
    files(
      'gemm_speed.c',
      '../Applications/nntc/print.c',
      '../Applications/nntc/roofline.c',
      '../Applications/nntc/support.c',
    ),
    include_directories: internal_includes,
    dependencies: [nntrainer_c_static_dep, jansson],
  ),
  executable('ml_train_scaling', 'ml_train_scaling.c', dependencies: nntrainer_c_dep),
  executable('quantize_speed', 'quantize_speed.c', dependencies: nntrainer_c_dep),
  executable('planner_quality', 'planner_quality.c', include_directories: internal_includes, dependencies: nntrainer_c_static_dep),
]
if with_text
  benchmark_programs += executable(
    'token_ids',
    'token_ids.c',
    include_directories: internal_includes,
    dependencies: [nntrainer_c_static_dep, jansson],
  )
endif
