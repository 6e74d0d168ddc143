test_suites += {
  'params': files(
    'adapters_test.cpp',
    'weights_test.cpp',
  ),
}
