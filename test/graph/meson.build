test_suites += {
  'graph': files(
    'attention_test.cpp',
    'batch_axis_test.cpp',
    'general_ops_test.cpp',
    'gradient_test.cpp',
    'ops_test.cpp',
  ),
}
