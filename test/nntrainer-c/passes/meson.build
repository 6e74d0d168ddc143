test_suites += {
  'passes': files(
    'compiler_test.cpp',
    'fine_tuning_test.cpp',
    'fused_convolutions_test.cpp',
    'fused_updates_test.cpp',
    'prologues_test.cpp',
    'separable_convs_test.cpp',
  ),
}
