library_sources += files(
  'array_header.c',
  'atomic_file.c',
  'bundle.c',
  'checkpoint_slots.c',
  'destination.c',
  'elements.c',
  'extent.c',
  'io.c',
  'json.c',
  'known_files.c',
  'npz.c',
  'output.c',
  'safetensors.c',
  'shards.c',
  'stored_tensor.c',
  'stream.c',
  'tensor_files.c',
  'tensor_writer.c',
  'text_file.c',
  'training_summary.c',
)

if with_text
  library_sources += files('gguf.c')
endif
