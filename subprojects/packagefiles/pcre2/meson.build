project('pcre2', 'c', version: '10.48', license: 'BSD-3-Clause', default_options: ['warning_level=0', 'werror=false'])

subdir('src')

sources = []
foreach name : [
  'auto_possess', 'chkdint', 'compile', 'compile_class', 'config', 'context', 'error', 'extuni', 'find_bracket',
  'jit_compile', 'match', 'match_data', 'newline', 'ord2utf', 'pattern_info', 'script_run', 'string_utils', 'study',
  'substitute', 'substring', 'tables', 'ucd', 'valid_utf', 'xclass',
]
  sources += 'src/pcre2_@0@.c'.format(name)
endforeach
# Debian 13's release, which may stand in for the pinned one in tests, lacks this file.
if import('fs').exists('src/pcre2_compile_cgroup.c')
  sources += 'src/pcre2_compile_cgroup.c'
endif

public_arguments = ['-DPCRE2_STATIC']
includes = include_directories('src')
library = static_library(
  'pcre2',
  [sources, character_tables],
  c_args: [public_arguments, '-DHAVE_CONFIG_H', '-DPCRE2_CODE_UNIT_WIDTH=8', '-DSUPPORT_PCRE2_8', '-DSUPPORT_UNICODE',
    '-ffunction-sections', '-fdata-sections', '-funwind-tables'],
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  override_options: ['c_std=gnu11'] + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
  pic: true,
)
meson.override_dependency('libpcre2-8', declare_dependency(link_with: library, include_directories: includes, compile_args: public_arguments))
