test_suites += {'api': files('pytorch_test.cpp')}
