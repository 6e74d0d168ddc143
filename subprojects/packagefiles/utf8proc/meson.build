project('utf8proc', 'c', version: '2.9.0', license: 'MIT', default_options: ['warning_level=0', 'werror=false'])

public_arguments = ['-DUTF8PROC_STATIC']
includes = include_directories('.')
library = static_library(
  'utf8proc',
  'utf8proc.c',
  c_args: [public_arguments, '-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'] + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
  pic: true,
)
meson.override_dependency('libutf8proc', declare_dependency(link_with: library, include_directories: includes, compile_args: public_arguments))
