hot_sources += files(
  'array_dataset.c',
  'dataset.c',
  'generator_dataset.c',
  'preprocessing.c',
  'raw_dataset.c',
  'tables/records.c',
)
vectorized_sources += files(
  'array.c',
  'images/resampler.c',
)
library_sources += files(
  'app_dataset.c',
  'classes.c',
  'config.c',
  'hold_out.c',
  'images/bmp_decoder.c',
  'images/dir_dataset.c',
  'images/folder.c',
  'images/image.c',
  'options.c',
  'ports.c',
  'splits.c',
  'tables/columns.c',
  'tables/csv_dataset.c',
  'tables/layout.c',
  'tables/numbers.c',
)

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
