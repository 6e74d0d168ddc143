test_suites += {'memory': files('planner_test.cpp', 'pool_test.cpp')}
