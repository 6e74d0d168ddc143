library_sources += files(
  'choose_layouts.c',
  'chunk_logits.c',
  'differentiate.c',
  'fine_tuning.c',
  'freeze.c',
  'fuse_convolutions.c',
  'fuse_separable.c',
  'fuse_updates.c',
  'lora.c',
  'optimizer.c',
  'passes.c',
  'quantization/setup.c',
  'simplify.c',
  'skip_padding.c',
  'split_backbone.c',
  'updates.c',
)

if with_integer
  library_sources += files(
    'quantization/fuse_qdq.c',
    'quantization/precision.c',
    'quantization/rewrite.c',
    'quantization/roles.c',
  )
else
  library_sources += files('quantization/unavailable.c')
endif

library_sources += files(with_text ? 'use_kv_cache.c' : 'use_kv_cache_unavailable.c')
