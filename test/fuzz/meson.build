# Only scripts/fuzz.sh builds these, with clang.
fuzz_harness = static_library(
  'fuzz-harness',
  files('harness.c', 'mutate.c', 'safetensors.c', 'uses.c'),
  include_directories: internal_includes,
  dependencies: nntrainer_c_static_dep,
  build_by_default: false,
)
foreach name : ['arrays', 'bin', 'bundle', 'csv', 'gguf', 'hugging_face', 'ini', 'onnx', 'peft', 'images', 'properties', 'sounds', 'tokenizer', 'updates', 'weights']
  executable(
    name,
    name + '.c',
    include_directories: internal_includes,
    dependencies: nntrainer_c_static_dep,
    link_whole: fuzz_harness,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
