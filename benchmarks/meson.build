executable('fma_peak', 'fma_peak.c', dependencies: dependency('threads'))
