hot_sources += files(
  'array_dataset.c',
  'preprocessing.c',
  'raw_dataset.c',
  'tables/cells.c',
  'tables/records.c',
  'tables/samples.c',
)
vectorized_sources += files(
  'array.c',
  'images/resampler.c',
)
library_sources += files(
  'app_dataset.c',
  'audio/audio_dataset.c',
  'audio/containers.c',
  'audio/decoder.c',
  'classes.c',
  'config.c',
  'dataset.c',
  'folder.c',
  'generator_dataset.c',
  'hold_out.c',
  'images/bmp_decoder.c',
  'images/dir_dataset.c',
  'images/frames.c',
  'images/image.c',
  'images/masks.c',
  'options.c',
  'ports.c',
  'splits.c',
  'tables/columns.c',
  'tables/csv_dataset.c',
  'tables/dates.c',
  'tables/encoding.c',
  'tables/layout.c',
  'tables/numbers.c',
  'tables/reader.c',
  'tables/spool.c',
  'tables/statistics.c',
  'tables/survey.c',
)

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

png = dependency('libpng', version: '>= 1.6', required: get_option('png'))
if png.found()
  library_sources += files('images/png_decoder.c')
  library_dependencies += [png, declare_dependency(compile_args: '-DNNTC_WITH_PNG')]
endif

jpeg = dependency('libjpeg', required: get_option('jpeg'))
if jpeg.found()
  library_sources += files('images/jpeg_decoder.c', 'images/jpeg_paging.c')
  library_dependencies += [jpeg, declare_dependency(compile_args: '-DNNTC_WITH_JPEG')]
endif

# These two are opened on first use, so only their headers are needed. As dependencies, they would reach our .pc file.
sndfile = dependency('sndfile', version: '>= 1.0.28', required: get_option('audio'))
samplerate = dependency('samplerate', required: get_option('audio'))
if sndfile.found() and samplerate.found()
  library_sources += files('audio/mp3_decoder.c')
  audio_arguments = ['-DNNTC_WITH_AUDIO']
  foreach found : [sndfile, samplerate]
    audio_arguments += '-idirafter' + found.get_variable('includedir')
  endforeach
  library_dependencies += declare_dependency(compile_args: audio_arguments)
endif
