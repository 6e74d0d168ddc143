benchmark_programs = [
  executable('fma_peak', 'fma_peak.c', dependencies: dependency('threads')),
  executable('quantize_speed', 'quantize_speed.c', dependencies: nntrainer_c_dep),
]
