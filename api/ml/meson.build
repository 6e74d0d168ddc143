if with_nntrainer
  library_sources += files(
    'dataset.c',
    'layer.c',
    'model.c',
    'model_files.c',
    'model_run.c',
    'model_tensors.c',
    'objects.c',
    'optimizer.c',
    'properties.c',
    'summary.c',
  )
else
  library_sources += files('unavailable.c')
endif

# NNStreamer's library has the ml_tensors functions too, and a process can hold only one kind of their handles.
nnstreamer = dependency('capi-ml-common', required: get_option('nnstreamer'))
if nnstreamer.found()
  library_dependencies += nnstreamer
else
  library_sources += files(with_nntrainer ? 'tensors.c' : 'tensors_unavailable.c')
endif
