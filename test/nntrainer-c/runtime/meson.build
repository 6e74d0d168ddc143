test_suites += {
  'runtime': files(
    'finite_test.cpp',
    'fork_test.cpp',
    'lengths_test.cpp',
    'module_test.cpp',
  ),
}
