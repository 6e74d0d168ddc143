benchmark_programs = [
  executable('quantize_speed', 'quantize_speed.c', dependencies: nntrainer_c_dep),
]
