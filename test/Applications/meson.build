test_suites += {
  'command': files('command_test.cpp', 'quantize_test.cpp'),
}

if with_onnx
  test_suites += {'command': test_suites['command'] + files('onnx_command_test.cpp')}
endif
