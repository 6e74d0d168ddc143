test_suites += {
  'outputs': files('outputs_test.cpp', 'random_commands_test.cpp', 'short_runs_test.cpp'),
}
