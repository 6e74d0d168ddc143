test_suites += {'base': files('platform_test.cpp', 'random_test.cpp', 'region_test.cpp', 'text_test.cpp', 'threads_test.cpp')}
