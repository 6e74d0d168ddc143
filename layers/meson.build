library_sources += files(
  'activation.c',
  'arithmetic.c',
  'audio.c',
  'augmentation.c',
  'builder.c',
  'convolution.c',
  'dense.c',
  'dropout.c',
  'embedding.c',
  'formulas.c',
  'layers.c',
  'lengths.c',
  'losses.c',
  'normalization.c',
  'padding.c',
  'pooling.c',
  'preprocessing.c',
  'recurrence.c',
  'routing.c',
  'shaping.c',
  'sources.c',
)

if with_sequence_layers
  library_sources += files('attention.c', 'mol_attention.c', 'recurrent.c')
else
  library_sources += files('sequence_layers_unavailable.c')
endif
