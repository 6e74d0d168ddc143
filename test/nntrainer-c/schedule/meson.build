test_suites += {
  'schedule': files(
    'budget_test.cpp',
    'packed_weights_test.cpp',
    'reuse_test.cpp',
    'whole_job_test.cpp',
  ),
}
