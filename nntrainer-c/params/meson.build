library_sources += files(
  'base_checksum.c',
  'lora_merge.c',
  'peft.c',
  'schema.c',
  'store.c',
  'table_encoding.c',
  'tensor_names.c',
  'transposed.c',
  'values.c',
  'weight_sources.c',
  'weights_load.c',
  'weights_save.c',
)
