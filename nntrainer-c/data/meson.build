hot_sources += files(
  'array_dataset.c',
  'dataset.c',
  'generator.c',
  'raw_dataset.c',
  'tables/records.c',
)
vectorized_sources += files(
  'array.c',
  'images/canvas.c',
)
library_sources += files(
  'classes.c',
  'config.c',
  'given.c',
  'images/bmp_decoder.c',
  'images/dir_dataset.c',
  'images/folder.c',
  'images/image.c',
  'images/jpeg_decoder.c',
  'images/jpeg_paging.c',
  'images/png_decoder.c',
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
  library_sources += files(
  'images/png_decoder.c',
)
  library_dependencies += [png, declare_dependency(compile_args: '-DNNTC_WITH_PNG')]
endif

jpeg = dependency('libjpeg', required: get_option('jpeg'))
if jpeg.found()
  library_sources += files('images/jpeg_decoder.c', 'images/jpeg_paging.c')
  library_dependencies += [jpeg, declare_dependency(compile_args: '-DNNTC_WITH_JPEG')]
endif
