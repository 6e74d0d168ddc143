test_suites += {
  'engine': files(
    'allocation_test.cpp',
    'bin_test.cpp',
    'budget_test.cpp',
    'compiler_test.cpp',
    'data_test.cpp',
    'ini_test.cpp',
    'limits_test.cpp',
    'notices_test.cpp',
    'pictures_test.cpp',
    'reuse_test.cpp',
    'sections_test.cpp',
    'tables_test.cpp',
    'training_test.cpp',
    'weights_test.cpp',
  ),
}
