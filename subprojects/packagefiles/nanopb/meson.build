project('nanopb', 'c', version: '0.4.9.1', license: 'Zlib', default_options: ['warning_level=0', 'werror=false'])

includes = include_directories('.')
library = static_library(
  'nanopb',
  ['pb_common.c', 'pb_decode.c', 'pb_encode.c'],
  c_args: ['-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'] + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
  pic: true,
)
nanopb_dep = declare_dependency(link_with: library, include_directories: includes)
