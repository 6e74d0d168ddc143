library_sources += files(
  'conv.c',
  'conv_direct.c',
  'conv_filter_gradient.c',
  'conv_pointwise.c',
  'conv_thin_gradient.c',
  'conv_winograd.c',
  'device.c',
  'encoded_weights.c',
  'filter_blocks.c',
  'gemm.c',
  'openblas.c',
  'packed_product.c',
  'spans.c',
  'winograd_plan.c',
)
vectorized_sources += files('conv_planar.c')

# One copy of the float kernels for each instruction set. The CPU picks one at run time.
kernel_source = files('simd/table.c')
kernel_flags = {'portable': []}
if x86_kernels
  kernel_flags += {
    'avx2': ['-DNNTC_ISA_AVX2', '-mavx2', '-mfma'],
    'avx512': ['-DNNTC_ISA_AVX512', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma'],
  }
elif arm_kernels
  kernel_flags += {'portable': ['-DNNTC_COMPACT_KERNELS'], 'neon': ['-DNNTC_ISA_NEON']}
endif

kernel_libraries = []
foreach isa, flags : kernel_flags
  kernel_libraries += static_library(
    'kernels-' + isa,
    kernel_source,
    c_args: flags,
    include_directories: internal_includes,
    gnu_symbol_visibility: 'hidden',
    override_options: arm_kernels and isa == 'portable' ? for_size : for_speed,
  )
endforeach
