library_sources += files(
  'dtypes/affine.c',
  'dtypes/dtypes.c',
  'dtypes/floats.c',
  'dtypes/ggml.c',
  'dtypes/integers.c',
  'dtypes/planes.c',
  'dtypes/runs.c',
  'format.c',
  'kernels/conv.c',
  'kernels/conv_depthwise_gradient.c',
  'kernels/conv_direct.c',
  'kernels/conv_filter_gradient.c',
  'kernels/conv_pointwise.c',
  'kernels/device.c',
  'kernels/encoded_weights.c',
  'kernels/gemm.c',
  'kernels/openblas.c',
  'kernels/spans.c',
  'ops/activation.c',
  'ops/arithmetic.c',
  'ops/batch_norm.c',
  'ops/conv.c',
  'ops/dropout.c',
  'ops/graph.c',
  'ops/linear.c',
  'ops/loss.c',
  'ops/pool.c',
  'ops/preprocess.c',
  'ops/reduction.c',
  'ops/shaping.c',
  'ops/sliding.c',
  'ops/sums.c',
  'ops/update.c',
  'quant/affine.c',
  'quant/binary_code.c',
  'quant/groups.c',
  'quant/registered.c',
  'quant/stream.c',
  'shape.c',
  'tensor.c',
  'views/arithmetic.c',
  'views/convert.c',
  'views/copy.c',
  'views/handle.c',
  'views/inspect.c',
  'views/matmul.c',
  'views/tensor_pool.c',
  'views/view.c',
)

# One copy of the float kernels for each instruction set. The CPU picks one at run time.
kernel_source = files('kernels/simd/table.c')
kernel_flags = {'portable': []}
if x86_kernels
  kernel_flags += {
    'avx2': ['-DNNTC_ISA_AVX2', '-mavx2', '-mfma'],
    'avx512': ['-DNNTC_ISA_AVX512', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma'],
  }
endif

kernel_libraries = []
foreach isa, flags : kernel_flags
  kernel_libraries += static_library(
    'kernels-' + isa,
    kernel_source,
    c_args: flags,
    include_directories: internal_includes,
    gnu_symbol_visibility: 'hidden',
  )
endforeach
