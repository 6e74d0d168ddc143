test_suites += {
  'formulas': files('augmentation_test.cpp', 'finite_test.cpp', 'formulas_test.cpp', 'losses_test.cpp', 'masks_test.cpp',
                    'statistics_test.cpp'),
}
