/* Picture files, which are known by their first bytes rather than their names. */
#ifndef NNTC_PICTURES_PICTURE_H
#define NNTC_PICTURES_PICTURE_H

#include "nntrainer-c/data/pictures/canvas.h"
#include "nntrainer-c/data/stream.h"

/* Whether it starts like a PNG, JPEG or BMP. It fails for a format that this build cannot decode. */
nntc_status nntc_is_picture(const char *path, bool *is_picture);

nntc_status nntc_picture_read(const char *path, nntc_canvas *canvas);

nntc_status nntc_decode_png(nntc_stream *file, nntc_canvas *canvas);
nntc_status nntc_decode_jpeg(nntc_stream *file, nntc_canvas *canvas);
nntc_status nntc_decode_bmp(nntc_stream *file, nntc_canvas *canvas);

#endif
