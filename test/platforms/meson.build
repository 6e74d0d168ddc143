# For scripts/check_platforms.sh.
if nnstreamer.found()
  executable('beside_nnstreamer', 'beside_nnstreamer.c', dependencies: nntrainer_c_static_dep)
endif
