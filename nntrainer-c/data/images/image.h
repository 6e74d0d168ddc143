/* Image files, which are known by their first bytes rather than their names. */
#ifndef NNTC_DATA_IMAGES_IMAGE_H
#define NNTC_DATA_IMAGES_IMAGE_H

#include "nntrainer-c/data/images/resampler.h"
#include "nntrainer-c/formats/stream.h"

/* Whether it starts like a PNG, JPEG or BMP. It fails for a format that this build cannot decode. */
nntc_status nntc_is_image(const char *path, bool *is_image);

nntc_status nntc_image_read(const char *path, nntc_resampler *resampler);

struct nntc_mask;
nntc_status nntc_image_read_mask(const char *path, struct nntc_mask *mask);

nntc_status nntc_decode_png(nntc_stream *file, nntc_resampler *resampler);
nntc_status nntc_decode_png_mask(nntc_stream *file, struct nntc_mask *mask);
nntc_status nntc_decode_jpeg(nntc_stream *file, nntc_resampler *resampler);
nntc_status nntc_decode_bmp(nntc_stream *file, nntc_resampler *resampler);

#endif
