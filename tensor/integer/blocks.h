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
  int64_t image_unit;              /* Blocks start at multiples of this many images. */
  int64_t bands, blocks, panels, parts;
  int64_t panel_cells;
  bool is_depthwise;
  bool overlaps_panels; /* The last panel is made whole by starting within the one before it. */
  bool unfolds_rows; /* A staged pixel holds all that one row of taps meets, so few channels still fill their cells. */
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

/* Lays out the staged pixels and the panels, but cuts no blocks yet. */
nntc_blocking nntc_find_panels(const nntc_device *device, const nntc_code_product *product,
                               const nntc_integer_tile *tile);

/* These cut blocks of about that many staged bytes: for tasks that pack their own panels, and for packed weights. */
void nntc_cut_product(nntc_blocking *b, int64_t block_bytes);
void nntc_cut_packed_product(nntc_blocking *b, int64_t block_bytes);

/* Sets the threads, and the parts for when the blocks alone would leave threads idle. */
void nntc_share_panels(nntc_blocking *b);

/* Sets slot_bytes, given the method's needs, and returns the scratch of all tasks together. */
size_t nntc_reserve_slots(nntc_blocking *b, size_t spare_bytes);

static inline int64_t nntc_task_count(const nntc_blocking *b) { return b->groups * b->blocks * b->parts; }

/* What a staged code is where the input is zero. */
static inline int32_t nntc_staged_zero(const nntc_blocking *b) {
  return b->tile->codes_per_cell == 2 ? 0 : b->product->zero_point + b->tile->left_offset;
}

nntc_block nntc_block_of_task(const nntc_blocking *b, int64_t task, int slot);
void nntc_stage_block(const nntc_blocking *b, const nntc_block *block);

/* One panel's output channels, counted over all groups. */
static inline nntc_range nntc_panel_channels(const nntc_blocking *b, int64_t group, int64_t panel) {
  const int64_t first = group * b->outputs, columns = b->tile->columns;
  const int64_t at = b->overlaps_panels ? nntc_min(panel * columns, b->outputs - columns) : panel * columns;
  return (nntc_range){first + at, first + nntc_min(at + columns, b->outputs)};
}

typedef struct {
  nntc_requantizer requantizer;
  const int32_t *uncentered_bias; /* The bias for inputs that keep their zero point, as Winograd's do. */
  const int32_t *cells;
  bool needs_64_bits; /* Some input could make a sum and its bias overflow 32. */
} nntc_code_panel;

/* Packs the filters, biases and multipliers of those channels into nntc_panel_bytes, with nntc_packing_bytes of
 * scratch. */
size_t nntc_panel_bytes(const nntc_blocking *b);
size_t nntc_packing_bytes(const nntc_blocking *b);
void nntc_pack_panel(const nntc_blocking *b, nntc_range channels, void *memory, void *scratch);
nntc_code_panel nntc_read_panel(const nntc_blocking *b, const void *memory);

/* Returns the offset of one of the product's packed panels. */
static inline size_t nntc_panel_offset(const nntc_blocking *b, int64_t group, int64_t panel) {
  return (size_t)(group * b->panels + panel) * nntc_panel_bytes(b);
}

/* winograd.c. It reads the same panels as the direct method. */
bool nntc_code_winograd_suits(const nntc_code_product *product);
size_t nntc_code_winograd_scratch_bytes(const nntc_device *device, const nntc_code_product *product);
void nntc_code_winograd_run(const nntc_device *device, const nntc_code_product *product, void *scratch);

/* Whether its images are single pixels, without padding. */
static inline bool nntc_product_is_dense(const nntc_code_product *p) {
  const nntc_window *w = &p->window;
  return nntc_window_in_pixels(w) * nntc_window_out_pixels(w) * nntc_window_taps(w) * w->y.stride * w->x.stride == 1 &&
         !w->y.before && !w->x.before;
}

static inline bool nntc_product_is_depthwise(const nntc_code_product *p) {
  return p->groups == p->in_channels && p->groups == p->out_channels;
}

static inline size_t nntc_cell_bytes(int64_t cells) {
  return nntc_align((size_t)cells * sizeof(int32_t), NNTC_VECTOR_ALIGNMENT);
}

#endif
