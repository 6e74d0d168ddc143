# On the static library, so that the linker can route its regions through injection.c.
wrapped = []
foreach function : ['allocate', 'copy', 'text', 'join', 'make_room']
  wrapped += '-Wl,--wrap=nntc_region_' + function
endforeach

if not meson.is_cross_build() and cc.get_define('__GLIBC__', prefix: '#include <limits.h>') != ''
  faults_test = executable(
    'faults_test',
    files('../support/cases.c', 'command.c', 'fixtures.c', 'injection.c', 'main.c', 'scenarios.c', 'stored.c', 'sweep.c'),
    c_args: [
      '-DNNTC_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
      # Sanitizers are slow, so under them most sweeps take only every seventh call, length or bit.
      '-DNNTC_STRIDE=@0@'.format(get_option('b_sanitize') == 'none' ? 1 : 7),
      '-fno-sanitize=all', # The replaced malloc is called before a sanitizer has started.
    ],
    link_args: wrapped,
    include_directories: internal_includes,
    dependencies: nntrainer_c_static_dep,
    override_options: ['optimization=0'],
    export_dynamic: true,
  )
  # It is the longest, so it starts first.
  test('faults', faults_test, env: {'NNTC_COMMAND': nntc.full_path()}, depends: nntc, timeout: 900, priority: 1)
endif
