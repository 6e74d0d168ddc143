test_suites += {
  'model': files(
    'allocation_test.cpp',
    'formulas_test.cpp',
    'input_shapes_test.cpp',
    'limits_test.cpp',
  ),
}
