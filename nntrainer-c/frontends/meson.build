library_sources += files(
  'ini/backbone_files.c',
  'ini/backbones.c',
  'ini/bundle_sections.c',
  'ini/checksums.c',
  'ini/class_weights.c',
  'ini/custom_layers.c',
  'ini/document.c',
  'ini/expand.c',
  'ini/includes.c',
  'ini/lint.c',
  'ini/lower.c',
  'ini/masks.c',
  'ini/model.c',
  'ini/network.c',
  'ini/reader.c',
  'ini/settings.c',
  'ini/settings_keys.c',
  'ini/shape_patterns.c',
  'ini/text_loader.c',
  'ini/topology.c',
  'ini/waveforms.c',
  'ini/writer.c',
  'nntrainer/bin_format.c',
  'nntrainer/formulas.c',
  'nntrainer/old_keys.c',
  'nntrainer/weight_order.c',
)

if with_nntrainer
  library_sources += files(
    'nntrainer/bin_file.c',
    'nntrainer/bin_layout.c',
    'nntrainer/bin_reader.c',
    'nntrainer/bin_tensor.c',
    'nntrainer/bin_writer.c',
  )
else
  library_sources += files('nntrainer/bin_file_unavailable.c')
endif

subdir('language')
subdir('onnx')

with_imports = with_onnx or with_text
if with_imports
  library_sources += files('ini/imported_lower.c', 'ini/imported_nodes.c', 'ini/imported_sizes.c')
else
  library_sources += files('ini/imported_unavailable.c')
endif
