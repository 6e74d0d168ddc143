#include "nntrainer-c/data/images/image.h"

#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/formats/io.h"

typedef struct {
  const char *name, *magic; /* A format that a build may lack has the name of its option. */
  nntc_status (*decode)(nntc_stream *file, nntc_resampler *resampler);
} image_format;

static const image_format formats[] = {
    {"png", "\x89PNG",
#ifdef NNTC_WITH_PNG
     nntc_decode_png
#endif
    },
    {"jpeg", "\xff\xd8\xff",
#ifdef NNTC_WITH_JPEG
     nntc_decode_jpeg
#endif
    },
    {"bmp", "BM", nntc_decode_bmp},
};

/* The caller closes the file, even after a failure. */
static nntc_status open_image(const char *path, nntc_extent *file, const image_format **format) {
  char start[18] = "";
  *format = NULL;
  NNTC_TRY(nntc_open_for_reading(path, &file->fd, &file->bytes));
  NNTC_TRY(nntc_extent_read(file, 0, start, (size_t)nntc_min(file->bytes, sizeof start)));
  /* A text may start with "BM" too, but has no zeros where the length of a bitmap's header has. */
  if (start[0] == 'B' && (file->bytes < (int64_t)sizeof start || start[sizeof start - 1])) return NNTC_OK;
  for (size_t i = 0; i < NNTC_COUNT(formats); i++) {
    if (strncmp(start, formats[i].magic, strlen(formats[i].magic)) == 0) *format = &formats[i];
  }
  if (!*format || (*format)->decode) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "this build reads no %s images; build with -D%s=enabled", (*format)->name,
                   (*format)->name);
}

nntc_status nntc_is_image(const char *path, bool *is_image) {
  nntc_extent file = {0};
  const image_format *format;
  const nntc_status status = open_image(path, &file, &format);
  nntc_close(&file.fd);
  *is_image = format;
  return status;
}

nntc_status nntc_image_read(const char *path, nntc_resampler *resampler) {
  nntc_stream file = {.packing = NNTC_UNPACKED};
  const image_format *format;
  nntc_status status = open_image(path, &file.from, &format);
  if (status == NNTC_OK) {
    status = format ? format->decode(&file, resampler) : NNTC_FAIL(NNTC_BAD_DATA, "not a PNG, JPEG or BMP image");
  }
  nntc_close(&file.from.fd);
  return status;
}

static nntc_status decode_mask(nntc_stream *file, const image_format *format, struct nntc_mask *mask) {
#ifdef NNTC_WITH_PNG
  if (format && format->decode == nntc_decode_png) return nntc_decode_png_mask(file, mask);
#endif
  return NNTC_FAIL(NNTC_BAD_DATA, "a mask must be a PNG");
}

nntc_status nntc_image_read_mask(const char *path, struct nntc_mask *mask) {
  nntc_stream file = {.packing = NNTC_UNPACKED};
  const image_format *format;
  nntc_status status = open_image(path, &file.from, &format);
  if (status == NNTC_OK) status = decode_mask(&file, format, mask);
  nntc_close(&file.from.fd);
  return status;
}
