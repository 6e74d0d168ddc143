library_sources += files(
  'buffers.c',
  'compress_activations.c',
  'cost.c',
  'fit.c',
  'length_buckets.c',
  'liveness.c',
  'micro_batch.c',
  'packed_weights.c',
  'program.c',
  'rematerialize.c',
  'resident_set.c',
  'smaller_sizes.c',
)
