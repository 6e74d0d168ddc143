test_suites += {
  'frontends': files(
    'bin_test.cpp',
    'ini_platform_test.cpp',
    'ini_test.cpp',
    'masks_test.cpp',
    'sections_test.cpp',
    'warnings_test.cpp',
  ),
}
