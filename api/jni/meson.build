# The NDK has jni.h among its own headers, and Gradle compiles the classes.
is_android = host_machine.system() == 'android'
if not is_android
  add_languages('java', native: false)
  java_binding = jar(
    'nntrainer-c',
    files(
      'nntc/Metrics.java',
      'nntc/Model.java',
      'nntc/Native.java',
      'nntc/NntcException.java',
      'nntc/Ports.java',
      'nntc/Progress.java',
      'nntc/Relay.java',
      'nntc/Source.java',
    ),
    java_args: ['--release', '8', '-Xlint:-options'],
    install: true,
    install_dir: get_option('datadir') / 'java',
  )
endif

jni_library = shared_library(
  'nntrainer-c-jni',
  'natives.c',
  'relay.c',
  include_directories: internal_includes,
  dependencies: [nntrainer_c_dep, is_android ? [] : dependency('jni')],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_rpath: host_machine.system() == 'linux' ? '$ORIGIN' : '',
)
