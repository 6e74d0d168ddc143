test_suites += {
  'layers': files(
    '../../Applications/CustomLayer/layers.c',
    'augmentation_test.cpp',
    'check_test.cpp',
    'golden_test.cpp',
    'losses_test.cpp',
    'mel_test.cpp',
    'padding_test.cpp',
    'recorded_test.cpp',
    'shapes_test.cpp',
    'values_test.cpp',
    'wide_recurrent_test.cpp',
  ),
}
