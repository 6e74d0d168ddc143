test_suites += {
  'layers': files('golden_test.cpp', 'shapes_test.cpp', 'values_test.cpp', '../support/files.cpp', '../support/model.cpp'),
}
