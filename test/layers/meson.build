test_suites += {
  'layers': files(
    'check_test.cpp',
    'golden_test.cpp',
    'recorded_test.cpp',
    'shapes_test.cpp',
    'values_test.cpp',
    '../../Applications/CustomLayer/layers.c',
  ),
}
