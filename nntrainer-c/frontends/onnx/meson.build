# Distributions give nanopb no pkg-config file, so `dependency` finds only its wrap.
nanopb = dependency('nanopb', method: 'pkg-config', required: get_option('onnx').disabled() ? get_option('onnx') : false)
if not nanopb.found() and not get_option('onnx').disabled()
  nanopb = cc.find_library('protobuf-nanopb', has_headers: 'pb_decode.h', required: false)
endif
if not nanopb.found() and get_option('onnx').enabled()
  nanopb = dependency('nanopb', method: 'pkg-config')
endif
nanopb_generator = find_program('nanopb_generator', 'nanopb_generator.py', native: true, required: get_option('onnx'))
with_onnx = nanopb.found() and nanopb_generator.found()
if not with_onnx
  subdir_done()
endif

onnx_messages = custom_target(
  input: 'onnx.proto',
  output: ['onnx.pb.c', 'onnx.pb.h'],
  command: [nanopb_generator, '--quiet', '-I', meson.current_source_dir(), '-D', '@OUTDIR@', '@PLAINNAME@'],
  # pip's build isolation would hide the generator's own Python packages.
  env: {'PYTHONPATH': ''},
)
library_dependencies += [nanopb, declare_dependency(compile_args: '-DNNTC_WITH_ONNX')]

library_sources += onnx_messages
library_sources += files(
  'attributes.c',
  'batch.c',
  'graph_copy.c',
  'import.c',
  'layers.c',
  'operators.c',
  'operators/activations.c',
  'operators/arguments.c',
  'operators/arithmetic.c',
  'operators/attention.c',
  'operators/convolution.c',
  'operators/dropout.c',
  'operators/einsum.c',
  'operators/elementwise.c',
  'operators/gradients.c',
  'operators/indexing.c',
  'operators/moves.c',
  'operators/normalization.c',
  'operators/pooling.c',
  'operators/products.c',
  'operators/quantization.c',
  'operators/recurrent.c',
  'operators/reductions.c',
  'operators/resize.c',
  'operators/shapes.c',
  'operators/spelled_activations.c',
  'parameters.c',
  'patterns.c',
  'qdq.c',
  'reader.c',
  'simplify.c',
  'tensors.c',
  'topology.c',
  'trace.c',
  'values.c',
  'weights.c',
)
subdir('export')
