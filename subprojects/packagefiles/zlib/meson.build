project('zlib', 'c', version: '1.3.1', license: 'Zlib', default_options: ['warning_level=0', 'werror=false'])

sources = []
foreach name : [
  'adler32', 'compress', 'crc32', 'deflate', 'gzclose', 'gzlib', 'gzread', 'gzwrite', 'inffast', 'inflate',
  'inftrees', 'trees', 'uncompr', 'zutil',
]
  sources += '@0@.c'.format(name)
endforeach

includes = include_directories('.')
library = static_library(
  'zlib',
  sources,
  c_args: ['-DHAVE_UNISTD_H', '-D_FILE_OFFSET_BITS=64', '-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'],
  pic: true,
)
meson.override_dependency('zlib', declare_dependency(link_with: library, include_directories: includes))
