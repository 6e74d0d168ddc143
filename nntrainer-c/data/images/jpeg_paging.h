/* libjpeg holds all the coefficients of a progressive image, at 3 to 6 bytes a pixel, however small it decodes it.
 * This keeps those of a large image in a temporary file instead. */
#ifndef NNTC_DATA_IMAGES_JPEG_PAGING_H
#define NNTC_DATA_IMAGES_JPEG_PAGING_H

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>

/* After stdio.h, which it needs. */
#include <jpeglib.h>

#include "nntrainer-c/formats/stream.h"

/* The decoder's client_data. */
typedef struct {
  nntc_stream *file;
  jmp_buf on_failure;
  nntc_status status; /* Set before jumping. */
  int fd;             /* Starts at -1, and is the caller's to close. */
  int64_t file_bytes;
  int orientation; /* 0 until EXIF data is met. */
} nntc_jpeg_client;

/* Enables paging for a large image. The JPEG header must have been read. */
void nntc_jpeg_page_coefficients(j_decompress_ptr decoder);

#endif
