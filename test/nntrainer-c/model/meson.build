test_suites += {
  'model': files(
    'allocation_test.cpp',
    'bundles_test.cpp',
    'formulas_test.cpp',
    'input_shapes_test.cpp',
    'limits_test.cpp',
  ),
}

if with_onnx
  test_suites += {'model': test_suites['model'] + files('imported_bundles_test.cpp', 'imported_test.cpp')}
endif
