/* Convolution of integer codes, on channels-last images with out:in:h:w filters. A dense layer is a convolution of
 * images of one pixel. Weights stay in their file's order, and are packed either once or as they are needed. */
#ifndef NNTC_TENSOR_INTEGER_PRODUCT_H
#define NNTC_TENSOR_INTEGER_PRODUCT_H

#include "tensor/integer/kernels.h"
#include "tensor/kernels/device.h"

/* Large, so that a bias keeps its fractions of an input step. */
enum { NNTC_IMPLIED_WEIGHT = 127 };

typedef struct {
  const nntc_integer_tile *tile;
  nntc_window window;
  int64_t batch, groups;
  int64_t in_channels, out_channels; /* These count the channels of all groups. */
  size_t bytes;                      /* The size of one element of x or y. */

  /* Planning reads none of these. */
  const void *x;
  int32_t zero_point;    /* The zero point of x, which is 0 for 16-bit codes. */
  const int8_t *weights; /* A depthwise filter may be null, and then all its codes are NNTC_IMPLIED_WEIGHT. */
  const nntc_channel *channels;
  nntc_code_range codes;
  void *y;
  const char *panels; /* What nntc_product_pack made of the same weights, channels and zero point, or null. */
} nntc_code_product;

/* The products that add up to one output. */
static inline int64_t nntc_product_depth(const nntc_code_product *p) {
  return p->in_channels / p->groups * nntc_window_taps(&p->window);
}

/* Whether its sums and biases take 64 bits rather than 32. */
bool nntc_product_is_wide(const nntc_code_product *product);

size_t nntc_product_scratch_bytes(const nntc_device *device, const nntc_code_product *product);
size_t nntc_product_packed_bytes(const nntc_code_product *product);
void nntc_product_pack(const nntc_device *device, const nntc_code_product *product, void *panels, void *scratch);
void nntc_product_run(const nntc_device *device, const nntc_code_product *product, void *scratch);

#endif
