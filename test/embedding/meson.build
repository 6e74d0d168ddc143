# In C and on the shared library, as an app is. That also keeps it cheap to build again under ThreadSanitizer.
embedding_test = executable(
  'embedding_test',
  files('../support/cases.c', 'app.c', 'checkpoints.c', 'host_process.c', 'harness.c', 'personalizing.c'),
  c_args: '-DNNTC_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  dependencies: [nntrainer_c_dep, dependency('threads'), cc.find_library('m', required: false)],
  override_options: ['optimization=0'],
  export_dynamic: true,
)
test('embedding', embedding_test, timeout: 600)
test('embedding example', embedding_example)
