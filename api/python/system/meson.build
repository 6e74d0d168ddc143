# Those who install with pip do not read about the build, so one message names all that the system lacks.
pkg_config = find_program('pkg-config', 'pkgconf', native: true, required: false)
is_present = {
  'pkg-config': pkg_config.found(),
  'libiniparser-dev': dependency('iniparser', required: false).found() or cc.find_library('iniparser', required: false).found(),
  'libjansson-dev': dependency('jansson', required: false).found(),
  'zlib1g-dev': dependency('zlib', required: false).found(),
}
if get_option('onnx').enabled()
  is_present += {
    'libnanopb-dev': cc.find_library('protobuf-nanopb', has_headers: 'pb_decode.h', required: false).found(),
    'nanopb': find_program('nanopb_generator', 'nanopb_generator.py', native: true, required: false).found(),
    'protobuf-compiler': find_program('protoc', native: true, required: false).found(),
  }
endif
if get_option('text').enabled()
  is_present += {
    'libpcre2-dev': dependency('libpcre2-8', required: false).found(),
    'libutf8proc-dev': dependency('libutf8proc', required: false).found(),
  }
endif

missing = []
foreach package, present : is_present
  missing += present ? [] : [package]
endforeach
if missing != []
  error('nntc needs system packages that are missing. On Debian or Ubuntu: sudo apt install ' + ' '.join(missing))
endif
