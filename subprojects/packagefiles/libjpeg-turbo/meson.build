project('libjpeg-turbo', 'c', version: '2.1.5', license: 'IJG', default_options: ['warning_level=0', 'werror=false'])

configuration = configuration_data({
  'BITS_IN_JSAMPLE': 8,
  'BUILD': '',
  'CMAKE_PROJECT_NAME': meson.project_name(),
  'COPYRIGHT_YEAR': '1991-2023',
  'D_ARITH_CODING_SUPPORTED': 1,
  'INLINE': 'inline __attribute__((always_inline))',
  'JPEG_LIB_VERSION': 62,
  'LIBJPEG_TURBO_VERSION_NUMBER': 2001005,
  'MEM_SRCDST_SUPPORTED': 1,
  'SIZE_T': '__SIZEOF_SIZE_T__',
  'THREAD_LOCAL': '_Thread_local',
  'VERSION': meson.project_version(),
})
foreach header : ['jconfig.h', 'jconfigint.h', 'jversion.h']
  configure_file(input: header + '.in', output: header, configuration: configuration, format: 'cmake@')
endforeach

sources = []
foreach name : [
  'aricom', 'capimin', 'capistd', 'ccoefct', 'ccolor', 'cdctmgr', 'chuff', 'cinit', 'cmainct', 'cmarker', 'cmaster',
  'comapi', 'cparam', 'cphuff', 'cprepct', 'csample', 'dapimin', 'dapistd', 'darith', 'datadst', 'datasrc', 'dcoefct',
  'dcolor', 'ddctmgr', 'dhuff', 'dinput', 'dmainct', 'dmarker', 'dmaster', 'dmerge', 'dphuff', 'dpostct', 'dsample',
  'dtrans', 'error', 'fdctflt', 'fdctfst', 'fdctint', 'idctflt', 'idctfst', 'idctint', 'idctred', 'memmgr', 'memnobs',
  'quant1', 'quant2', 'simd_none', 'utils',
]
  sources += 'j@0@.c'.format(name)
endforeach

includes = include_directories('.')
library = static_library(
  'libjpeg-turbo',
  sources,
  c_args: ['-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'],
  pic: true,
)
meson.override_dependency('libjpeg', declare_dependency(link_with: library, include_directories: includes))
