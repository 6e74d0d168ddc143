test_suites += {
  'formats': files(
    'outputs_test.cpp',
    'random_commands_test.cpp',
  ),
}
