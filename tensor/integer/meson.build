# The compiler vectorizes these.
hot_sources += files('row_products.c')
vectorized_sources += files('fixed_point.c')
if not with_integer
  subdir_done()
endif

integer_drivers = files(
  'blocks.c',
  'kernels.c',
  'product.c',
  'winograd.c',
)

vnni_source = files('simd/tile_vnni.c')
integer_kernels = {'drivers': [integer_drivers, []]}
if not arm64_kernels # There NEON is the baseline.
  integer_kernels += {'portable': [files('simd/table.c'), arm_kernels ? ['-DNNTC_COMPACT_KERNELS'] : []]}
endif
if x86_kernels
  integer_kernels += {
    'avx2': [files('simd/table.c', 'simd/tile_avx2.c'), ['-DNNTC_ISA_AVX2', '-mavx2', '-mprfchw']],
    'avx-vnni': [vnni_source, ['-DNNTC_ISA_AVX2', '-mavx2', '-mavxvnni', '-mprfchw']],
    'avx512-vnni': [vnni_source, ['-mavx512f', '-mavx512bw', '-mavx512vnni', '-mprfchw']],
  }
elif arm_kernels
  integer_kernels += {'neon': [files('simd/table.c'), neon_flags]}
endif
if arm64_kernels
  integer_kernels += {
    'dotprod': [files('simd/tile_dotprod.c'), ['-march=armv8.2-a+dotprod']],
    'i8mm': [files('simd/tile_i8mm.c'), ['-march=armv8.2-a+i8mm']],
  }
endif

# Their hot loops are vectorized by hand, so further optimizing would only add bytes.
foreach isa, source_and_flags : integer_kernels
  kernel_libraries += static_library(
    'integer-kernels-' + isa,
    source_and_flags[0],
    c_args: source_and_flags[1],
    include_directories: internal_includes,
    gnu_symbol_visibility: 'hidden',
    override_options: arm_kernels and isa == 'portable' ? for_size : ['optimization=2'],
  )
endforeach
