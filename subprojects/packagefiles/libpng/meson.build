project('libpng', 'c', version: '1.6.58', license: 'libpng-2.0', default_options: ['warning_level=0', 'werror=false'])

configure_file(input: 'scripts/pnglibconf.h.prebuilt', output: 'pnglibconf.h', copy: true)

sources = []
foreach name : [
  'png', 'pngerror', 'pngget', 'pngmem', 'pngpread', 'pngread', 'pngrio', 'pngrtran', 'pngrutil', 'pngset',
  'pngtrans', 'pngwio', 'pngwrite', 'pngwtran', 'pngwutil',
]
  sources += '@0@.c'.format(name)
endforeach

includes = include_directories('.')
library = static_library(
  'libpng',
  sources,
  c_args: ['-DPNG_ARM_NEON_OPT=0', '-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  dependencies: [dependency('zlib'), meson.get_compiler('c').find_library('m', required: false)],
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'],
  pic: true,
)
meson.override_dependency('libpng', declare_dependency(link_with: library, include_directories: includes))
