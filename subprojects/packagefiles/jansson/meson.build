project('jansson', 'c', version: '2.14', license: 'MIT', default_options: ['warning_level=0', 'werror=false'])

subdir('src')

sources = []
foreach name : [
  'dump', 'error', 'hashtable', 'hashtable_seed', 'load', 'memory', 'pack_unpack', 'strbuffer', 'strconv', 'utf',
  'value', 'version',
]
  sources += 'src/@0@.c'.format(name)
endforeach

includes = include_directories('src')
library = static_library(
  'jansson',
  sources,
  c_args: ['-DHAVE_CONFIG_H', '-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'] + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
  pic: true,
)
meson.override_dependency('jansson', declare_dependency(link_with: library, include_directories: includes))
