test_suites += {'process': files('budget_test.cpp', 'callbacks_test.cpp', 'fork_test.cpp', 'ini_test.cpp')}
