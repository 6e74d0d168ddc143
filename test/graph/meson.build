test_suites += {
  'graph': files(
    'gradient_test.cpp',
    'ops_test.cpp',
  ),
}
