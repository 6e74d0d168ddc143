test_suites += {
  'frontends': files(
    'bin_test.cpp',
    'ini_platform_test.cpp',
    'ini_test.cpp',
    'masks_test.cpp',
    'sections_test.cpp',
    'warnings_test.cpp',
  ),
}

if with_onnx
  test_suites += {'frontends': test_suites['frontends'] + files('onnx_export_test.cpp', 'onnx_operators_test.cpp', 'onnx_qdq_test.cpp', 'onnx_reader_test.cpp', 'onnx_tracing_test.cpp', 'onnx_weights_test.cpp')}
endif
