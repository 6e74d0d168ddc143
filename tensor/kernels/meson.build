library_sources += files(
  'conv/winograd_plan.c',
  'device.c',
  'openblas.c',
)

hot_sources += files(
  'conv/conv.c',
  'conv/depthwise.c',
  'conv/depthwise_3x3.c',
  'conv/direct.c',
  'conv/filter_blocks.c',
  'conv/fused_depthwise.c',
  'conv/fused_pointwise.c',
  'conv/patches.c',
  'conv/pointwise.c',
  'conv/separable.c',
  'conv/spans.c',
  'conv/thin.c',
  'conv/winograd.c',
  'encoded_weights.c',
  'gemm.c',
  'int16.c',
  'packed_product.c',
  'tiled_gemm.c',
)
vectorized_sources += files('conv/fused.c', 'conv/planar.c', 'dot_products.c', with_bf16 ? 'bf16.c' : 'bf16_unavailable.c')

# One copy of the float kernels for each instruction set. The CPU picks one at run time.
kernel_source = files('simd/table.c')
kernel_flags = {'portable': []}
if x86_kernels
  fewer_copies = optimized and cc.get_id() == 'gcc' ? ['-fno-inline-functions', '-fno-unswitch-loops'] : []
  kernel_flags += {
    'portable': ['-DNNTC_ONLY_PRODUCTS_UNROLLED', fewer_copies],
    'avx2': ['-DNNTC_ISA_AVX2', '-mavx2', '-mf16c', '-mfma', '-mprfchw'],
    'avx512': ['-DNNTC_ISA_AVX512', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma', '-mprfchw'],
  }
elif arm64_kernels
  kernel_flags = {'neon': [neon_flags, '-DNNTC_ALSO_PORTABLE']}
  library_sources += files('simd/unfused_activation.c')
elif arm_kernels
  kernel_flags += {'portable': ['-DNNTC_COMPACT_KERNELS'], 'neon': neon_flags}
endif

# Threading jumps copies the code around the loops. GCC's warning needs that pass.
no_threading = optimized and cc.get_id() == 'gcc' and x86_kernels ? ['-fno-thread-jumps', '-Wno-maybe-uninitialized'] : []

kernel_libraries = []
foreach isa, flags : kernel_flags
  kernel_libraries += static_library(
    'kernels-' + isa,
    kernel_source,
    c_args: [flags, isa == 'avx2' ? [] : no_threading],
    include_directories: internal_includes,
    gnu_symbol_visibility: 'hidden',
    override_options: arm_kernels and isa == 'portable' ? for_size : for_speed,
  )
endforeach

bf16_source = files('simd/bf16.c')
if with_bf16 and (x86_kernels or arm64_kernels)
  kernel_libraries += static_library(
    'kernels-bf16',
    bf16_source,
    c_args: x86_kernels ? kernel_flags['avx512'] + '-mavx512bf16' : ['-DNNTC_ISA_NEON', '-march=armv8.2-a+bf16'],
    include_directories: internal_includes,
    gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=2'],
  )
endif

int16_source = files('simd/int16.c')
foreach isa : x86_kernels ? ['avx2', 'avx512'] : []
  kernel_libraries += static_library(
    'kernels-int16-' + isa,
    int16_source,
    c_args: kernel_flags[isa] + (isa == 'avx512' ? ['-mavx512vnni'] : []),
    include_directories: internal_includes,
    gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=2'],
  )
endforeach
