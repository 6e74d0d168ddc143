test_suites += {'base': files('random_test.cpp', 'region_test.cpp', 'text_test.cpp', 'threads_test.cpp')}
