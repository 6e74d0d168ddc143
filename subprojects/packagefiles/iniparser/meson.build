project('iniparser', 'c', version: '4.2.6', license: 'MIT', default_options: ['warning_level=0', 'werror=false'])

includes = include_directories('src')
library = static_library(
  'iniparser',
  ['src/dictionary.c', 'src/iniparser.c'],
  c_args: ['-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'] + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
  pic: true,
)
meson.override_dependency('iniparser', declare_dependency(link_with: library, include_directories: includes))
