# For scripts/check_platforms.sh.
if nnstreamer.found()
  executable('beside_nnstreamer', 'beside_nnstreamer.c', dependencies: nntrainer_c_static_dep)
endif

if host_machine.system() == 'linux' and cc.has_function('fcntl64')
  darwin_calls = executable(
    'darwin_calls',
    files('../../base/io.c', '../../base/pages.c', 'darwin_calls.c'),
    c_args: ['-DF_FULLFSYNC=51', '-DMADV_FREE_REUSABLE=7'],
    link_args: '-Wl,--wrap=fcntl64,--wrap=fsync,--wrap=madvise',
    include_directories: internal_includes,
    dependencies: nntrainer_c_static_dep,
  )
  test('darwin_calls', darwin_calls)
endif
