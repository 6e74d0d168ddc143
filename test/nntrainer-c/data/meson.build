test_suites += {
  'data': files(
    'data_test.cpp',
    'images_test.cpp',
    'preprocessing_test.cpp',
    'tables_test.cpp',
  ),
}
