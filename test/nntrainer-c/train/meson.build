test_suites += {
  'train': files(
    'calibration_test.cpp',
    'metrics_test.cpp',
    'short_runs_test.cpp',
    'statistics_test.cpp',
    'training_test.cpp',
  ),
}
