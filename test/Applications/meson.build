test_suites += {
  'command': files('command_test.cpp', 'quantize_test.cpp'),
}
