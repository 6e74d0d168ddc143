library_sources += files(
  'atomic_file.c',
  'elements.c',
  'io.c',
  'safetensors.c',
  'stored_tensor.c',
  'tensor_files.c',
  'tensor_writer.c',
  'weight_sources.c',
  'weights_load.c',
  'weights_save.c',
)
