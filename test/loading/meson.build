test_suites += {'loading': files('adapters_test.cpp', 'preprocessing_test.cpp')}
