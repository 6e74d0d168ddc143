test_suites += {'calibration': files('calibration_test.cpp')}
