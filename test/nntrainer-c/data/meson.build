test_suites += {
  'data': files(
    'audio_test.cpp',
    'data_test.cpp',
    'images_test.cpp',
    'preprocessing_test.cpp',
    'table_columns_test.cpp',
    'table_windows_test.cpp',
    'tables_test.cpp',
  ),
}

if with_text
  test_suites += {'data': test_suites['data'] + files('text_test.cpp')}
endif
