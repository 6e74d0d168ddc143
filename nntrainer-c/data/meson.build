hot_sources += files(
  'preprocessing.c',
)
vectorized_sources += files(
  'attention_masks.c',
  'images/resampler.c',
)
library_sources += files(
  'app_dataset.c',
  'classes.c',
  'config.c',
  'dataset.c',
  'folder.c',
  'generator_dataset.c',
  'hold_out.c',
  'images/frames.c',
  'options.c',
  'ports.c',
  'splits.c',
  'tables/spool.c',
)

if with_datasets
  library_sources += files(
    'audio/audio_dataset.c',
    'audio/containers.c',
    'audio/decoder.c',
    'detect_kind.c',
    'images/bmp_decoder.c',
    'images/dir_dataset.c',
    'images/image.c',
    'images/masks.c',
    'tables/columns.c',
    'tables/csv_dataset.c',
    'tables/dates.c',
    'tables/encoding.c',
    'tables/layout.c',
    'tables/numbers.c',
    'tables/reader.c',
    'tables/statistics.c',
    'tables/survey.c',
  )
  hot_sources += files(
    'array_dataset.c',
    'raw_dataset.c',
    'tables/cells.c',
    'tables/records.c',
    'tables/samples.c',
  )
  hot_sources += files('array.c')
else
  library_sources += files('unavailable.c')
endif

if with_text
  library_sources += files(
    'text/bpe.c',
    'text/chat.c',
    'text/normalizer.c',
    'text/rows.c',
    'text/text_dataset.c',
    'text/text_stream.c',
    'text/tokenizer.c',
    'text/tokenizer_files.c',
    'text/tokenizer_gguf.c',
    'text/tokenizer_json.c',
    'text/vocabulary.c',
  )
else
  library_sources += files('text/unavailable.c')
endif

needs_datasets = 'it needs -Ddatasets'
png_option = get_option('png').require(with_datasets, error_message: needs_datasets)
jpeg_option = get_option('jpeg').require(with_datasets, error_message: needs_datasets)
audio_option = get_option('audio').require(with_datasets, error_message: needs_datasets)

png = dependency('libpng', version: '>= 1.6', required: png_option)
if png.found()
  library_sources += files('images/png_decoder.c')
  library_dependencies += [png, declare_dependency(compile_args: '-DNNTC_WITH_PNG')]
endif

jpeg = dependency('libjpeg', required: jpeg_option)
if jpeg.found()
  library_sources += files('images/jpeg_decoder.c', 'images/jpeg_paging.c')
  library_dependencies += [jpeg, declare_dependency(compile_args: '-DNNTC_WITH_JPEG')]
endif

# These two are opened on first use, so only their headers are needed. As dependencies, they would reach our .pc file.
sndfile = dependency('sndfile', version: '>= 1.0.28', required: audio_option)
samplerate = dependency('samplerate', required: audio_option)
if sndfile.found() and samplerate.found()
  library_sources += files('audio/mp3_decoder.c')
  audio_arguments = ['-DNNTC_WITH_AUDIO']
  foreach found : [sndfile, samplerate]
    audio_arguments += '-idirafter' + found.get_variable('includedir')
  endforeach
  library_dependencies += declare_dependency(compile_args: audio_arguments)
endif
