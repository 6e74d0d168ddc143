test_suites += {
  'passes': files(
    'compiler_test.cpp',
  ),
}
