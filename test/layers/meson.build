test_suites += {
  'layers': files('shapes_test.cpp', 'values_test.cpp', '../support/files.cpp', '../support/model.cpp'),
}
