test_suites += {
  'command': files('command_test.cpp', 'quantize_test.cpp'),
}

if with_onnx
  test_suites += {'command': test_suites['command'] + files('export_test.cpp', 'onnx_command_test.cpp')}
endif

if with_text
  test_suites += {'command': test_suites['command'] + files('generate_test.cpp')}
endif
