/* What the methods of an integer product share: cutting it into tasks, and putting its operands in a tile's layout. */
#ifndef NNTC_TENSOR_INTEGER_BLOCKS_H
#define NNTC_TENSOR_INTEGER_BLOCKS_H

#include "tensor/integer/product.h"

/* A task stages a block of the input, which is a few images or a band of one, and takes it through some panels.
 * Staged pixels include the padding, so that no tap needs a test. */
typedef struct {
  const nntc_code_product *product;
  const nntc_device *device;
  const nntc_integer_tile *tile;
  nntc_window window;              /* Over the staged image, which lacks the pixels that a lone tap strides past. */
  int64_t groups, inputs, outputs; /* The last two within a group. A depthwise filter counts as one group. */
  int64_t pixel_cells, width;      /* The cells of a staged pixel, and the pixels of a staged row. */
  int64_t images, rows;            /* The images and output rows of a full block. */
  int64_t bands, blocks, panels, parts;
  nntc_threads *threads; /* Null for little work. */
  size_t slot_bytes;     /* A task's scratch, which starts with its staged block. */
  char *scratch;
} nntc_blocking;

typedef struct {
  int64_t group, first_image, images, first_row, rows;
  int64_t height; /* The height of each staged image. */
  nntc_range panels;
  int32_t *staged;
  char *spare; /* The method's own scratch. */
} nntc_block;

nntc_blocking nntc_cut_product(const nntc_device *device, const nntc_code_product *product,
                               const nntc_integer_tile *tile, int64_t block_bytes);

/* Sets the threads, and the parts for when the blocks alone would leave threads idle. */
void nntc_share_panels(nntc_blocking *b);

/* Sets slot_bytes, given the method's needs, and returns the scratch of all tasks together. */
size_t nntc_reserve_slots(nntc_blocking *b, size_t spare_bytes);

static inline int64_t nntc_task_count(const nntc_blocking *b) { return b->groups * b->blocks * b->parts; }

/* What a staged code is where the input is zero. */
static inline int32_t nntc_staged_zero(const nntc_blocking *b) {
  return b->tile->codes_per_cell == 2 ? 0 : b->product->zero_point + b->tile->left_offset;
}

nntc_block nntc_stage_block(const nntc_blocking *b, int64_t task, int slot);

/* One panel's output channels, counted over all groups. */
static inline nntc_range nntc_panel_channels(const nntc_blocking *b, int64_t group, int64_t panel) {
  const int64_t first = group * b->outputs, at = panel * b->tile->columns;
  return (nntc_range){first + at, first + nntc_min(at + b->tile->columns, b->outputs)};
}

/* Packs the filters of those channels, with b->pixel_cells rows for each tap, and sums each one's codes. */
size_t nntc_packing_bytes(const nntc_blocking *b);
void nntc_pack_panel(const nntc_blocking *b, nntc_range channels, int32_t *panel, int32_t *column_sums, void *scratch);

/* `zero` is the code that the tile sees where the input is zero. */
void nntc_fill_requantizer(const nntc_code_product *product, nntc_range channels, int32_t zero,
                           const int32_t *column_sums, nntc_requantizer *requantizer);

/* winograd.c */
bool nntc_code_winograd_suits(const nntc_code_product *product);
size_t nntc_code_winograd_scratch_bytes(const nntc_device *device, const nntc_code_product *product);
void nntc_code_winograd_run(const nntc_device *device, const nntc_code_product *product, void *scratch);

static inline bool nntc_product_is_depthwise(const nntc_code_product *p) {
  return p->groups == p->in_channels && p->groups == p->out_channels;
}

static inline size_t nntc_cell_bytes(int64_t cells) {
  return nntc_align((size_t)cells * sizeof(int32_t), NNTC_VECTOR_ALIGNMENT);
}

#endif
