test_libraries = []
test_arguments = [
  '-DNNTC_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  '-DNNTC_WITH_OPENBLAS=@0@'.format(get_option('blas').allowed() and not meson.is_cross_build() ? 1 : 0),
  # Sanitizers are slow, so under them the longest property tests take a fifth of their seeds.
  '-DNNTC_SEED_DIVISOR=@0@'.format(get_option('b_sanitize') == 'none' ? 1 : 5),
  '-Wno-missing-field-initializers',
  '-fno-sanitize=all', # The sanitizers are for the library. They would double the time that the tests take to build.
]

if x86_kernels
  test_arguments += '-DNNTC_X86_KERNELS'
  # ASan checks the masks. UBSan, on every emulated lane, would take minutes to build.
  emulation_arguments = ['-mavx2', '-mfma', '-Wno-psabi', '-fno-sanitize=undefined']
  test_libraries += static_library(
    'kernels-avx512-emulated',
    kernel_source,
    c_args: ['-DNNTC_ISA_AVX512', '-DISA_KERNELS=nntc_kernels_avx512_emulated', emulation_arguments],
    include_directories: [include_directories('support/avx512_emulation'), internal_includes],
    override_options: ['optimization=1'],
  )
  test_libraries += static_library(
    'kernels-bf16-emulated',
    bf16_source,
    c_args: ['-DNNTC_ISA_AVX512', '-DBF16_KERNELS=nntc_bf16_avx512_emulated', emulation_arguments],
    include_directories: [include_directories('support/avx512_emulation'), internal_includes],
    override_options: ['optimization=1'],
  )
  foreach isa, flags : {'avx512_vnni': [], 'avx_vnni': ['-DNNTC_ISA_AVX2']}
    test_libraries += static_library(
      'integer-tile-@0@-emulated'.format(isa),
      vnni_source,
      c_args: ['-DVNNI_TILE=nntc_tile_@0@_emulated'.format(isa), flags, emulation_arguments],
      include_directories: [include_directories('support/avx512_emulation'), internal_includes],
      override_options: ['optimization=1'],
    )
  endforeach
  test_libraries += static_library(
    'kernels-int16-emulated',
    int16_source,
    c_args: ['-DNNTC_ISA_AVX512', '-DINT16_KERNELS=nntc_int16_avx512_emulated', emulation_arguments],
    include_directories: [include_directories('support/avx512_emulation'), internal_includes],
    override_options: ['optimization=1'],
  )
elif arm_kernels
  test_arguments += '-DNNTC_ARM_KERNELS'
endif
test_arguments += meson.is_cross_build() ? ['-DNNTC_CROSS_BUILD'] : []

# Tests reach inside the library, so they link the static one.
test_dep = declare_dependency(
  compile_args: test_arguments,
  link_with: test_libraries,
  include_directories: internal_includes,
  dependencies: [nntrainer_c_static_dep, gtest, gmock],
)

# Building is most of their time, and GoogleTest's headers are most of that. So each suite is one translation unit.
test_options = ['optimization=0', 'debug=false', 'cpp_std=gnu++2a', 'unity=on', 'unity_size=1000']
test_support = static_library(
  'support',
  files('support/files.cpp', 'support/model.cpp'),
  dependencies: test_dep,
  override_options: test_options,
)

# Each folder lists its sources under the name of its suite.
test_suites = {}
subdir('base')
subdir('memory')
subdir('tensor')
subdir('graph')
subdir('layers')
subdir('nntrainer-c')
subdir('api')
subdir('Applications')
subdir('embedding')
subdir('faults')
subdir('arm')
subdir('options')
subdir('platforms')

foreach suite, sources : test_suites
  test(
    suite,
    executable(suite + '_test', sources, link_with: test_support, dependencies: test_dep, override_options: test_options),
    env: {
      'NNTC_COMMAND': nntc.full_path(),
      'NNTC_NF4_EXAMPLE': nf4_example.full_path(),
      'NNTC_LOGISTIC_EXAMPLE': logistic_example.full_path(),
      'NNTC_CUSTOM_LAYER_EXAMPLE': custom_layer_example.full_path(),
      'NNTC_CHARACTER_EXAMPLE': character_example.full_path(),
    },
    depends: [nntc, nf4_example, logistic_example, custom_layer_example, character_example],
    protocol: 'gtest',
    timeout: 600,
  )
endforeach

# In C and on the shared library, as a program that switches by relinking is.
test(
  'nntrainer',
  executable(
    'nntrainer_test',
    files('api/nntrainer_test.c', 'api/nntrainer_misuse.c'),
    dependencies: [nntrainer_c_dep, cc.find_library('m', required: false)],
    override_options: ['optimization=0'],
  ),
)

# Python cannot load a library that was built with sanitizers.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  subdir('python')
endif
