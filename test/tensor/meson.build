test_suites += {
  'tensor': files(
    'bf16_test.cpp',
    'block_dtypes_test.cpp',
    'codes_test.cpp',
    'conv_test.cpp',
    'dot_products_test.cpp',
    'elementwise_test.cpp',
    'encoded_weights_test.cpp',
    'gemm_test.cpp',
    'int16_test.cpp',
    'integer_test.cpp',
    'pooling_test.cpp',
    'reductions_test.cpp',
    'separable_conv_test.cpp',
    'tensor_test.cpp',
  ),
}
