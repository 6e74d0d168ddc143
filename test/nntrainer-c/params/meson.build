test_suites += {
  'params': files(
    'adapters_test.cpp',
    'foreign_files_test.cpp', 'store_test.cpp',
    'weights_test.cpp',
  ),
}
