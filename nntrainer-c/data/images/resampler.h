/* Resizes an image into a sample as its rows arrive, in any order, so that the image is never in memory whole. */
#ifndef NNTC_DATA_IMAGES_RESAMPLER_H
#define NNTC_DATA_IMAGES_RESAMPLER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/context.h"
#include "nntc/plan.h"

/* How one axis of the image, as it is stored, falls on the sample. */
typedef struct {
  int64_t pixels, cells;
  int64_t stride;     /* From one cell to the next in a plane; negative where the image is mirrored. */
  double start, step; /* Cell i is centred on start + (i + 0.5) * step, in pixels. */
  float *gains;       /* The factor that normalizes each cell's filter weights. */
} nntc_resampler_axis;

/* The caller sets the first group, and a decoder calls the functions below in their order. */
typedef struct {
  int64_t channels, height, width; /* 1 channel is grey, and 3 are red, green and blue. */
  bool stretches;                  /* Else the middle of the image is cropped to the sample's proportions. */
  float *planes;                   /* The output, with values from 0 to 1. */
  nntc_workspace *memory;
  bool is_channels_last; /* Then the output is in HWC order, rather than in planes. */

  int64_t image_height, image_width; /* As it is shown. */
  nntc_resampler_axis across, down;
  int64_t corner;            /* The place in a plane of the first stored pixel. */
  float *colours;            /* The decoded colours of one row. */
  unsigned char *row_buffer; /* The decoder's buffer for one row, of 8 bytes per pixel. */
} nntc_resampler;

/* Sets the size and the order of the output to those of an input, or fails if that cannot take images. */
nntc_status nntc_resampler_take_shape(nntc_resampler *resampler, const nntc_port_info *input);

/* Returns the orientation, 1 to 8, of EXIF data that starts at its TIFF header; the default is 1. */
int nntc_exif_orientation(const unsigned char *exif, size_t bytes);

/* Maps an image of that size onto the sample. Each axis's step is then its downscaling factor. */
nntc_status nntc_resampler_fit(nntc_resampler *resampler, int64_t width, int64_t height, int orientation);

/* Allocates and clears the buffers. The decoder delivers the image downscaled by the divisor, rounded up. */
nntc_status nntc_resampler_begin(nntc_resampler *resampler, int divisor);

/* One row of grey or RGB pixels. An alpha channel is composited over white. */
typedef struct {
  const unsigned char *bytes;
  int channels;
  bool is_wide;       /* 16 bits, big-endian. */
  int64_t y, x, step; /* The pixels are those at x, x + step and so on. */
  bool is_bgr;        /* Blue comes first. */
} nntc_pixel_row;

void nntc_resampler_add(nntc_resampler *resampler, nntc_pixel_row row);

/* Standardizes one channel of the finished output. */
void nntc_resampler_normalize(const nntc_resampler *resampler, int64_t channel, float mean, float deviation);

#endif
