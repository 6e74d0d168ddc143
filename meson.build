project(
  'nntrainer-c',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
x86_kernels = host_machine.cpu_family() == 'x86_64'

add_project_arguments(
  '-D_XOPEN_SOURCE=700',
  '-D_FILE_OFFSET_BITS=64',
  '-DNNTC_VERSION="@0@"'.format(meson.project_version()),
  '-DNNTC_WITH_OPENBLAS=@0@'.format(get_option('blas').allowed() ? 1 : 0),
  x86_kernels ? ['-DNNTC_X86_KERNELS'] : [],
  # Kernels fuse a multiply and an add only where they say so, so that results do not depend on the optimizer.
  '-ffp-contract=off',
  '-fno-math-errno',
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wvla',
    '-Wno-sign-conversion',
    # Tables leave fields out, and the functions in them share signatures.
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
  ),
  language: 'c',
)

# iniparser has a pkg-config file only from 4.2, and distributions differ on where its header goes.
iniparser = dependency('iniparser', required: false)
if not iniparser.found()
  iniparser = cc.find_library('iniparser')
endif
if cc.has_header('iniparser/iniparser.h', dependencies: iniparser)
  add_project_arguments('-DNNTC_INIPARSER_IN_FOLDER', language: 'c')
endif

jansson = dependency('jansson')
library_dependencies = [
  iniparser,
  jansson,
  dependency('zlib'),
  dependency('threads'),
  cc.find_library('m', required: false),
  cc.find_library('dl', required: false),
]

public_includes = include_directories('api/include')
internal_includes = [public_includes, include_directories('.')]

# Each folder includes only those before it.
library_sources = []
subdir('base')
subdir('memory')
subdir('tensor')
subdir('layers')
subdir('nntrainer-c')
subdir('api')

library = both_libraries(
  'nntrainer-c',
  library_sources,
  link_whole: kernel_libraries,
  include_directories: internal_includes,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)
install_subdir('api/include/nntc', install_dir: get_option('includedir'))
install_headers('api/include/nntrainer.h', 'api/include/nntrainer-api-common.h', 'api/include/ml-api-common.h')

nntrainer_c_dep = declare_dependency(link_with: library.get_shared_lib(), include_directories: public_includes)
nntrainer_c_static_dep = declare_dependency(
  link_with: library.get_static_lib(),
  include_directories: public_includes,
  dependencies: library_dependencies,
)

# Built here rather than in its folder, so that it lands at the top of the build directory.
subdir('Applications')
nntc = executable(
  'nntc',
  command_sources,
  dependencies: [nntrainer_c_static_dep, jansson],
  implicit_include_directories: false,
  install: true,
)

subdir('benchmarks')
subdir('docs')
alias_target('programs', nntc, nf4_example, logistic_example, benchmark_programs, library, reference)

if add_languages('cpp', required: get_option('tests'), native: false)
  gtest = dependency('gtest', main: true, required: get_option('tests'))
  gmock = dependency('gmock', required: get_option('tests'))
  if gtest.found() and gmock.found()
    subdir('test')
  endif
endif
