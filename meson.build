project(
  'nntrainer-c',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
x86_kernels = host_machine.cpu_family() == 'x86_64'
arm64_kernels = host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'

# On 32-bit Arm only the NEON tables may use NEON. GCC keeps vector operators off it, since it flushes denormals, unless
# unsafe math is allowed; the flags after that one take back the freedom to reorder.
neon_flags = ['-DNNTC_ISA_NEON']
arm32_kernels = false
if host_machine.cpu_family() == 'arm' and host_machine.endian() == 'little'
  neon_flags += '-mfpu=neon'
  arm32_kernels = cc.compiles('#if __ARM_ARCH < 7 || !__ARM_NEON\n#error\n#endif\nint x;', args: neon_flags, name: 'NEON')
  if cc.get_id() == 'gcc'
    neon_flags += ['-funsafe-math-optimizations', '-fno-associative-math', '-fno-reciprocal-math', '-fsigned-zeros', '-ftrapping-math']
  endif
endif
arm_kernels = arm64_kernels or arm32_kernels

# A feature that is off has its sources replaced by files named *unavailable.c, whose functions refuse.
with_bf16 = get_option('bf16').allowed()
with_datasets = get_option('datasets').allowed()
with_federated = get_option('federated').allowed()
with_integer = get_option('integer').allowed()
with_layer_check = get_option('layer_check').allowed()
with_nntrainer = get_option('nntrainer').allowed()
with_sequence_layers = get_option('sequence_layers').allowed()
with_tensor_math = get_option('tensor_math').allowed()

# The library has a size to keep to: see docs/building.md. So even kernels get only -O2, with what -O3 does for loops.
optimized = get_option('optimization') in ['2', '3']
for_size = optimized ? ['optimization=s'] : []
for_speed = optimized ? ['optimization=2'] : []
if optimized and cc.get_id() == 'gcc'
  add_project_arguments(
    '-ftree-vectorize',
    '--param=vect-epilogues-nomask=0',
    # This pass lifts all of a tile's loads to the top of its loop, and then spills sums to hold them.
    arm_kernels ? ['-fno-schedule-insns'] : ['-funswitch-loops', '-fvect-cost-model=dynamic'],
    x86_kernels ? ['-malign-data=abi', '-fno-reorder-blocks-and-partition'] : [],
    x86_kernels or arm64_kernels ? ['-fno-align-functions', '-fno-align-jumps', '-fno-shrink-wrap'] : [],
    arm64_kernels ? ['-fomit-frame-pointer', '-fno-section-anchors'] : [],
    arm64_kernels ? ['-fno-thread-jumps', '-Wno-maybe-uninitialized'] : [], # That warning needs the pass.
    language: 'c',
  )
endif

# Phones have pages of 4 or 16 KiB, and the linker would pad the file for 64. A c_link_args of your own overrides this.
if arm_kernels and meson.is_cross_build()
  add_project_link_arguments(cc.get_supported_link_arguments('-Wl,-z,max-page-size=16384'), language: 'c')
endif

add_project_arguments(
  '-D_XOPEN_SOURCE=700',
  '-D_FILE_OFFSET_BITS=64',
  '-DNNTC_VERSION="@0@"'.format(meson.project_version()),
  '-DNNTC_WITH_OPENBLAS=@0@'.format(get_option('blas').allowed() ? 1 : 0),
  x86_kernels ? ['-DNNTC_X86_KERNELS'] : [],
  arm_kernels ? ['-DNNTC_ARM_KERNELS'] : [],
  meson.is_cross_build() ? ['-DNNTC_CROSS_BUILD'] : [],
  host_machine.system() in ['darwin', 'ios'] ? ['-D_DARWIN_C_SOURCE'] : [],
  # Kernels fuse a multiply and an add only where they say so, so that results do not depend on the optimizer.
  '-ffp-contract=off',
  '-fno-math-errno',
  '-funwind-tables', # Android's crash reports need them, and on 32-bit Arm they are not the default.
  cc.get_supported_arguments(
    '-ffunction-sections',
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wvla',
    '-Wno-enum-float-conversion',
    '-Wno-sign-conversion',
    # Tables leave fields out, and the functions in them share signatures.
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
  ),
  language: 'c',
)

if get_option('python')
  subdir('api/python/system')
endif

# iniparser has a pkg-config file only from 4.2, and distributions differ on where its header goes.
iniparser = dependency('iniparser', required: false)
if not iniparser.found()
  iniparser = cc.find_library('iniparser', required: false)
endif
if not iniparser.found()
  iniparser = dependency('iniparser') # From its wrap.
endif
iniparser_is_wrapped = iniparser.type_name() == 'internal'
if not iniparser_is_wrapped and cc.has_header('iniparser/iniparser.h', dependencies: iniparser)
  add_project_arguments('-DNNTC_INIPARSER_IN_FOLDER', language: 'c')
endif
if iniparser_is_wrapped or cc.has_function('iniparser_load_file', dependencies: iniparser)
  add_project_arguments('-DNNTC_INIPARSER_READS_STREAMS', language: 'c')
endif

jansson = dependency('jansson')
library_dependencies = [
  iniparser,
  jansson,
  dependency('zlib'),
  dependency('threads'),
  cc.find_library('m', required: false),
  cc.find_library('dl', required: false),
]

pcre2 = dependency('libpcre2-8', version: '>= 10.40', required: get_option('text'))
text_utf8proc = dependency('libutf8proc', required: get_option('text'))
with_text = pcre2.found() and text_utf8proc.found()
if with_text
  library_dependencies += [pcre2, text_utf8proc, declare_dependency(compile_args: '-DNNTC_WITH_TEXT')]
endif

public_includes = include_directories('api/include')
internal_includes = [public_includes, include_directories('.')]

# Each folder includes only those before it. Its library_sources are built for size.
library_sources = []
hot_sources = []
vectorized_sources = []
subdir('base')
subdir('memory')
subdir('tensor')
subdir('graph')
subdir('layers')
subdir('nntrainer-c')
subdir('api')

# Arm has room for speed only in the files whose own loops vectorize. The others leave their loops to the kernels.
library_sources += arm_kernels ? hot_sources : []
hot_sources = vectorized_sources + (arm_kernels ? [] : hot_sources)

hot_library = static_library(
  'hot',
  hot_sources,
  c_args: optimized and cc.get_id() == 'gcc' ? ['-freorder-blocks-algorithm=simple', '--param=max-jump-thread-duplication-stmts=2'] : [], # They copy few blocks.
  include_directories: internal_includes,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  override_options: for_speed,
  pic: true,
)

# As objects, since --exclude-libs would hide the public functions of an archive.
own_objects = []
foreach part : [hot_library] + kernel_libraries
  own_objects += part.extract_all_objects(recursive: false)
endforeach

# On x86-64 a frame pointer shortens both the instructions that reach the stack and the unwind tables.
smallest = optimized ? cc.get_supported_arguments('-Oz') : []
smallest += optimized and x86_kernels ? ['-fno-omit-frame-pointer'] : []

# Each of these was measured to shrink GCC 12's code and unwind tables, which its own estimates of size leave out.
if optimized and cc.get_id() == 'gcc'
  # These passes lengthen the lives of values, which then take saved registers.
  smallest += ['-fno-move-loop-invariants', '-fno-ira-hoist-pressure', '-fno-tree-dominator-opts']
  # A function that is inlined into its only caller needs no frame and no unwind entry.
  smallest += ['--param=uninlined-function-insns=8', '--param=large-stack-frame=4096', '--param=large-function-growth=1000']
  smallest += ['--param=max-crossjump-edges=1000', '-fno-semantic-interposition']
  if arm64_kernels
    smallest += ['-fno-forward-propagate', '-fno-tree-coalesce-vars', '-fno-tree-tail-merge', '-frename-registers']
    # These keep the prologue in one piece and the epilogue last, which takes the fewest unwind instructions.
    smallest += ['-fno-schedule-insns2', '-fno-guess-branch-probability', '-freorder-blocks-algorithm=stc']
  endif
endif

library_settings = {
  'override_options': for_size,
  'include_directories': internal_includes,
  'dependencies': library_dependencies,
  'gnu_symbol_visibility': 'hidden',
  'install': true,
}
archive = static_library(
  'nntrainer-c',
  library_sources,
  objects: own_objects,
  c_args: smallest,
  pic: true,
  kwargs: library_settings,
)

# The last keeps the symbols of dependencies private where they are linked statically, as on Android.
library_link_arguments = cc.get_supported_link_arguments(
  '-Wl,--gc-sections',
  '-Wl,-dead_strip',
  '-Wl,-Bsymbolic-functions',
  '-Wl,--exclude-libs,ALL',
)

# Each pointer in a table has a relocation. Android reads them packed only from version 11.
pack_relocations = host_machine.system() == 'android' ? [] : cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs')
library_link_arguments += pack_relocations
library_link_arguments += optimized ? cc.get_supported_link_arguments('-Wl,--icf=safe') : []

# The shared library is optimized at link time, and has no help texts. The archive does without that optimization, or
# only this compiler could link it.
link_time = []
if optimized and cc.get_id() == 'gcc' and cc.get_linker_id() == 'ld.bfd'
  link_time = ['-flto', '-flto-partition=one']
elif optimized and cc.get_id() == 'clang' and cc.get_linker_id() == 'ld.lld'
  link_time = ['-flto']
endif
shared_arguments = [link_time, smallest, '-DNNTC_WITHOUT_HELP']
shared_sources = link_time == [] ? [] : library_sources
shared_objects = link_time == [] ? archive.extract_all_objects(recursive: true) : own_objects

# GNU ld packs aarch64's relocations only from 2.43. LLD does from 15, but cannot run GCC's link-time optimizer. So GNU ld
# makes one optimized object, and LLD links that.
if link_time != [] and cc.get_id() == 'gcc' and arm64_kernels and pack_relocations == []
  lld = find_program('ld.lld', required: false)
  by_lld = lld.found() ? ['-B' + import('fs').parent(lld.full_path()), '-fuse-ld=lld', '-Wl,-z,pack-relative-relocs'] : []
  if lld.found() and cc.has_multi_link_arguments(by_lld)
    unlinked = static_library(
      'unlinked',
      library_sources,
      c_args: shared_arguments,
      pic: true,
      kwargs: library_settings + {'install': false},
    )
    shared_sources = custom_target(
      input: [unlinked.extract_all_objects(recursive: false), own_objects],
      output: 'optimized.o',
      command: [cc.cmd_array(), link_time, '-r', '-flinker-output=dyn', '-ffunction-sections', '@INPUT@', '-o', '@OUTPUT@'],
    )
    shared_objects = []
    link_time = by_lld + '-Wl,-O2' # It merges the tails of strings, as GNU ld does.
  endif
endif

library = shared_library(
  'nntrainer-c',
  shared_sources,
  objects: shared_objects,
  c_args: shared_arguments,
  link_args: link_time + library_link_arguments,
  version: meson.project_version(),
  kwargs: library_settings,
)
install_subdir('api/include/nntc', install_dir: get_option('includedir'))
install_headers('api/include/nntrainer.h', 'api/include/nntrainer-api-common.h')
if not nnstreamer.found()
  install_headers('api/include/ml-api-common.h')
endif

nntrainer_c_dep = declare_dependency(link_with: library, include_directories: public_includes, dependencies: nnstreamer)
nntrainer_c_static_dep = declare_dependency(
  link_with: archive,
  include_directories: public_includes,
  dependencies: library_dependencies,
)
import('pkgconfig').generate(
  library,
  requires: nnstreamer.found() ? ['capi-ml-common'] : [],
  libraries_private: library_dependencies,
  description: 'Trains neural networks on small devices',
)
meson.override_dependency(
  'nntrainer-c',
  get_option('default_library') == 'static' ? nntrainer_c_static_dep : nntrainer_c_dep,
)

# Built here rather than in its folder, so that it lands at the top of the build directory.
subdir('Applications')
nntc = executable(
  'nntc',
  command_sources,
  dependencies: [nntrainer_c_static_dep, jansson],
  implicit_include_directories: false,
  install: true,
  install_tag: get_option('python') ? 'python-runtime' : 'runtime',
)
meson.override_find_program('nntc', nntc)

if get_option('java')
  subdir('api/jni')
endif
if get_option('python')
  subdir('api/python')
endif
if meson.is_subproject() or get_option('python')
  subdir_done()
endif

subdir('benchmarks')
subdir('test/fuzz')
subdir('docs')
alias_target('library', library)
alias_target(
  'programs',
  nntc,
  nf4_example,
  logistic_example,
  custom_layer_example,
  character_example,
  benchmark_programs,
  library,
  archive,
  reference,
)

tests = get_option('tests')
foreach name : ['bf16', 'datasets', 'federated', 'integer', 'layer_check', 'nntrainer', 'sequence_layers', 'tensor_math']
  tests = tests.require(get_option(name).allowed(), error_message: 'the tests need -D' + name)
endforeach
if add_languages('cpp', required: tests, native: false)
  gtest = dependency('gtest', main: true, required: tests)
  gmock = dependency('gmock', required: tests)
  if gtest.found() and gmock.found()
    subdir('test')
  endif
endif
