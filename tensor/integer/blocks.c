#include "tensor/integer/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "tensor/kernels/gemm.h"

enum {
  CODES_PACKED_AT_ONCE = 512,
  FEW_CHANNELS = 8,
  EXPANSION = 7,    /* About the channels of a depthwise convolution over those of the block's input, plus one. */
  CHUNK_CELLS = 4,  /* Unfolding copies this many at once. */
  OUTPUT_COST = 32, /* The cost of one output, in multiply-adds. */
  PACKING_COST = 4, /* The cost of packing, in output pixels. */
};

/* What a lone tap strides past need not be staged. */
static nntc_window_axis without_skipped(nntc_window_axis axis) {
  if (axis.kernel > 1 || axis.before) return axis;
  axis.in = nntc_ceil_div(axis.in, axis.stride);
  axis.stride = 1;
  return axis;
}

static int64_t staged_height(const nntc_blocking *b, int64_t rows) { return nntc_window_extent(&b->window.y, rows); }

static int64_t taps_per_cell(const nntc_integer_tile *tile) {
  return tile->interleaves_taps ? tile->codes_per_cell : 1;
}

nntc_blocking nntc_find_panels(const nntc_device *device, const nntc_code_product *p, const nntc_integer_tile *tile) {
  nntc_blocking b = {.product = p,
                     .device = device,
                     .tile = tile,
                     .window = {without_skipped(p->window.y), without_skipped(p->window.x)},
                     .is_depthwise = nntc_product_is_depthwise(p),
                     .image_unit = 1};
  b.groups = b.is_depthwise ? 1 : p->groups;
  b.inputs = p->in_channels / b.groups;
  b.outputs = p->out_channels / b.groups;
  const nntc_window_axis *x = &p->window.x;
  b.unfolds_rows = p->groups == 1 && !b.is_depthwise && b.inputs < FEW_CHANNELS && x->kernel > 1 && x->dilation == 1 &&
                   b.inputs % (tile->codes_per_cell * tile->cells_at_once);
  if (b.unfolds_rows) b.window.x = (nntc_window_axis){x->out, x->out, .kernel = 1, .stride = 1, .dilation = 1};
  const int64_t pixel_codes = b.unfolds_rows ? b.inputs * x->kernel : b.inputs;
  b.pixel_cells = nntc_round_up(nntc_ceil_div(pixel_codes, tile->codes_per_cell), tile->cells_at_once);
  b.width = nntc_window_extent(&b.window.x, b.window.x.out);
  b.panels = nntc_ceil_div(b.outputs, tile->columns);
  b.overlaps_panels = tile->depthwise_3x3 && b.outputs > tile->columns && b.outputs % tile->columns &&
                      b.outputs % tile->codes_per_cell == 0;
  const int64_t taps = nntc_window_taps(&b.window);
  b.panel_cells = (b.is_depthwise ? nntc_ceil_div(taps, taps_per_cell(tile)) : taps * b.pixel_cells) * tile->columns;
  return b;
}

static void fit_blocks(nntc_blocking *b, int64_t block_bytes, int64_t sharers) {
  const nntc_window_axis *y = &b->window.y;
  const int64_t rows_that_fit = block_bytes / (b->width * b->pixel_cells * (int64_t)sizeof(int32_t));
  const int64_t images_that_fit = rows_that_fit / staged_height(b, y->out), batch = b->product->batch;
  if (nntc_window_out_pixels(&b->window) == 1 && images_that_fit >= NNTC_CODE_TILE_ROWS) {
    b->image_unit = NNTC_CODE_TILE_ROWS;
  }
  b->images = nntc_clamp(images_that_fit / b->image_unit * b->image_unit, 1,
                         nntc_round_up(nntc_ceil_div(batch, sharers), b->image_unit));
  b->rows = images_that_fit ? y->out : nntc_even_block(y->out, nntc_max(rows_that_fit / y->stride, 2), 1);
  b->bands = nntc_ceil_div(y->out, b->rows);
  b->blocks = b->bands * nntc_ceil_div(batch, b->images);
}

static int64_t threads_for(const nntc_blocking *b) {
  const nntc_code_product *p = b->product;
  const int64_t pixels = p->batch * nntc_window_out_pixels(&p->window) + PACKING_COST;
  const int64_t work = nntc_product_work(pixels, p->out_channels, nntc_product_depth(p) + OUTPUT_COST);
  return nntc_threads_for(b->device->thread_count, p->panels ? NNTC_PACKED_WORK_FACTOR * work : work);
}

void nntc_cut_product(nntc_blocking *b, int64_t block_bytes) {
  /* Threads take their own images if there are too few panels to share. */
  const int64_t threads = b->device->thread_count;
  fit_blocks(b, block_bytes, b->groups * b->panels < 4 * threads && b->panels % threads ? threads : 1);
  nntc_share_panels(b);
}

/* Panels that overlap write the same codes, so they stay with one task. */
static int64_t most_parts(const nntc_blocking *b) { return b->overlaps_panels ? 1 : b->panels; }

/* Sharing out a block's panels costs only staging it again. */
void nntc_share_panels(nntc_blocking *b) {
  const int64_t threads = threads_for(b), blocks = b->groups * b->blocks;
  b->parts = blocks % threads == 0 || blocks >= 8 * threads ? 1 : nntc_min(threads, most_parts(b));
  b->threads = threads > 1 ? b->device->threads : NULL;
}

/* A thread that takes the same pixels in op after op finds them in its own cache, but must read all the weights. So
 * threads share out the panels only where those are larger than the activations. */
void nntc_cut_packed_product(nntc_blocking *b, int64_t block_bytes) {
  const nntc_code_product *p = b->product;
  fit_blocks(b, block_bytes, 1);
  const int64_t threads = threads_for(b), pixels = p->batch * nntc_window_out_pixels(&p->window);
  const int64_t image_parts = b->blocks / b->bands, most_image_parts = nntc_ceil_div(p->batch, b->image_unit);
  const bool has_equal_shares = b->panels % threads == 0 || b->panels >= 2 * threads;
  /* A depthwise filter's channels come from the expansion before it, whose panels are large where pixels are few. */
  const bool has_large_panels =
      b->is_depthwise ? !b->overlaps_panels && EXPANSION * p->batch * nntc_window_in_pixels(&p->window) < b->inputs
                      : b->panels * b->panel_cells * 4 > 2 * pixels * (b->inputs + b->outputs);
  b->threads = threads > 1 ? b->device->threads : NULL;
  b->parts = 1;
  if (b->groups >= threads) return;
  if ((has_large_panels && has_equal_shares) || most_image_parts * b->window.y.out < threads) {
    b->parts = nntc_min(threads, most_parts(b));
  } else if (b->bands == 1 && most_image_parts >= threads) {
    b->blocks = nntc_min(nntc_round_up(image_parts, threads), most_image_parts);
  } else {
    b->bands = nntc_min(nntc_round_up(b->bands, threads), b->window.y.out);
    b->blocks = b->bands * p->batch; /* A block's outputs must follow each other, so a band is of one image. */
  }
}

/* One padded row of the image, before it is unfolded. */
static int64_t line_cells(const nntc_blocking *b) {
  const nntc_window_axis *x = &b->product->window.x;
  if (!b->unfolds_rows) return 0;
  return nntc_window_extent(x, x->out) * b->inputs / b->tile->codes_per_cell + (int64_t)2 * CHUNK_CELLS;
}

/* A depthwise tile may read a panel's width past the last pixel. The line comes last. */
static size_t staged_bytes(const nntc_blocking *b) {
  return nntc_cell_bytes(b->images * staged_height(b, b->rows) * b->width * b->pixel_cells + b->tile->columns +
                         line_cells(b));
}

size_t nntc_reserve_slots(nntc_blocking *b, size_t spare_bytes) {
  b->slot_bytes = staged_bytes(b) + nntc_align(spare_bytes, NNTC_VECTOR_ALIGNMENT);
  return b->slot_bytes * (size_t)b->device->thread_count;
}

/* A thread's tasks follow each other, so it keeps to one part of the panels. */
nntc_block nntc_block_of_task(const nntc_blocking *b, int64_t task, int slot) {
  const int64_t index = task % b->blocks, part = task / b->blocks;
  const nntc_range images = nntc_share(b->product->batch, b->image_unit, index / b->bands, b->blocks / b->bands);
  const nntc_range rows = nntc_share(b->window.y.out, 1, index % b->bands, b->bands);
  char *memory = b->scratch + (size_t)slot * b->slot_bytes;
  return (nntc_block){.group = part / b->parts,
                      .first_image = images.begin,
                      .images = nntc_length(images),
                      .first_row = rows.begin,
                      .rows = nntc_length(rows),
                      .height = staged_height(b, nntc_length(rows)),
                      .panels = nntc_share(b->panels, 1, part % b->parts, b->parts),
                      .staged = (int32_t *)memory,
                      .spare = memory + staged_bytes(b)};
}

static void pad(const nntc_blocking *b, int32_t *from, const int32_t *to) {
  if (from < to) memset(from, nntc_staged_zero(b), (size_t)(to - from) * sizeof *from);
}

/* Each pixel's last chunk runs on into the next pixel, which is written later. */
static void unfold_row(const nntc_blocking *b, nntc_code_copy copy, int32_t *target, const void *row, int32_t *line) {
  const nntc_window_axis *x = &b->product->window.x;
  const int64_t pixel_bytes = b->inputs * (int64_t)copy.to_bytes, step = x->stride * pixel_bytes,
                cells = b->pixel_cells;
  copy.length = nntc_min(x->in, nntc_window_extent(x, x->out) - x->before) * b->inputs;
  if (copy.length > 0) b->tile->kernels->copy(&copy, (char *)line + x->before * pixel_bytes, row, 1);
  const char *from = (const char *)line;
  for (const int32_t *end = target + x->out * cells; target < end; target += cells, from += step) {
    for (int64_t i = 0; i < cells; i += CHUNK_CELLS)
      memcpy(target + i, from + i * sizeof *line, CHUNK_CELLS * sizeof *line);
  }
}

void nntc_stage_block(const nntc_blocking *b, const nntc_block *block) {
  const nntc_code_product *p = b->product;
  const nntc_window *w = &b->window, *whole = &p->window;
  const int64_t down = whole->y.stride / w->y.stride, across = whole->x.stride / w->x.stride;
  const int64_t row_cells = b->width * b->pixel_cells, top = nntc_window_source(&w->y, block->first_row, 0);
  const nntc_code_copy copy = {.length = b->inputs,
                               .to_step = b->pixel_cells * b->tile->codes_per_cell,
                               .from_step = across * p->in_channels,
                               .to_bytes = sizeof(int32_t) / (size_t)b->tile->codes_per_cell,
                               .from_bytes = p->bytes,
                               .add = nntc_staged_zero(b) - p->zero_point};
  /* Images of one pixel are copied as one row. */
  const bool is_row = nntc_product_is_dense(p);
  const int64_t pixels = is_row ? block->images : nntc_min(w->x.in, b->width - w->x.before);
  int32_t *done = block->staged, *line = (int32_t *)block->spare - line_cells(b);
  pad(b, line, (int32_t *)block->spare);
  for (int64_t image = 0; pixels > 0 && image < (is_row ? 1 : block->images); image++) {
    for (int64_t y = nntc_max(top, 0); y < nntc_min(top + block->height, w->y.in); y++) {
      const int64_t pixel = ((block->first_image + image) * whole->y.in + y * down) * whole->x.in;
      const int64_t source = pixel * p->in_channels + block->group * b->inputs;
      int32_t *target = block->staged + (image * block->height + y - top) * row_cells + w->x.before * b->pixel_cells;
      pad(b, done, target);
      const char *from = (const char *)p->x + (size_t)source * p->bytes;
      if (b->unfolds_rows) {
        unfold_row(b, copy, target, from, line);
      } else {
        b->tile->kernels->copy(&copy, target, from, pixels);
      }
      done = target + pixels * b->pixel_cells;
    }
  }
  pad(b, done, block->staged + block->images * block->height * row_cells);
}

static int64_t channels_at_once(const nntc_blocking *b) {
  return nntc_round_up(nntc_ceil_div(CODES_PACKED_AT_ONCE, nntc_window_taps(&b->product->window)), 16);
}

size_t nntc_packing_bytes(const nntc_blocking *b) {
  if (b->is_depthwise || b->unfolds_rows) return 0;
  return nntc_cell_bytes((channels_at_once(b) * nntc_window_taps(&b->product->window) / 4 + 1) * b->tile->columns);
}

/* Packs the filters of those channels, with b->pixel_cells rows for each tap, and sums each one's codes. */
static void pack_filters(const nntc_blocking *b, nntc_range channels, int32_t *panel, int32_t *column_sums,
                         void *scratch) {
  const nntc_integer_tile *tile = b->tile;
  const int64_t taps = nntc_window_taps(&b->product->window), depth = b->inputs * taps, step = channels_at_once(b);
  const int64_t columns = nntc_length(channels), padded = b->pixel_cells * tile->codes_per_cell;
  int32_t *cells = (int32_t *)scratch + tile->columns;
  for (int64_t first = 0; first < padded; first += step) {
    const nntc_filter_cells filter = {.cells = cells,
                                      .channels = nntc_min(step, padded - first),
                                      .taps = taps,
                                      .columns = tile->columns,
                                      .codes_per_cell = tile->codes_per_cell,
                                      .tap_step = b->pixel_cells};
    const int8_t *codes = b->product->weights + channels.begin * depth + first * taps;
    const int64_t count = nntc_min(step, b->inputs - first) * taps;
    if (columns < tile->columns || count < filter.channels * taps) memset(scratch, 0, nntc_packing_bytes(b));
    if (depth % 4 == 0) { /* Moving floats changes no bits. */
      b->device->kernels->transpose((float *)cells, tile->columns, (const float *)codes, depth / 4, columns, count / 4);
    }
    for (int64_t column = 0; depth % 4 && column < columns; column++) {
      for (int64_t k = 0; k < count; k += 4) {
        memcpy(cells + k / 4 * tile->columns + column, codes + column * depth + k, (size_t)nntc_min(count - k, 4));
      }
    }
    tile->kernels->pack(&filter, panel + first / tile->codes_per_cell * tile->columns, column_sums);
  }
}

/* Puts a code at that place in a cell of zeros. */
static void insert_code(const nntc_integer_tile *tile, int32_t *cell, int64_t place, int32_t code) {
  const int64_t bits = tile->codes_per_cell == 2 ? 16 : 8;
  *cell |= (int32_t)(((uint32_t)code & ((1U << bits) - 1)) << place * bits);
}

static void pack_unfolded(const nntc_blocking *b, nntc_range channels, int32_t *panel, int32_t *column_sums) {
  const nntc_window *w = &b->product->window;
  const nntc_integer_tile *tile = b->tile;
  const int64_t depth = nntc_product_depth(b->product);
  const int8_t *weights = b->product->weights + channels.begin * depth;
  memset(panel, 0, (size_t)b->panel_cells * sizeof *panel);
  for (int64_t k = 0; k < depth; k++) {
    const int64_t y = k / w->x.kernel % w->y.kernel, at = k % w->x.kernel * b->inputs + k / nntc_window_taps(w);
    int32_t *cells = panel + (y * b->pixel_cells + at / tile->codes_per_cell) * tile->columns;
    for (int64_t c = 0, place = at % tile->codes_per_cell; c < nntc_length(channels); c++) {
      column_sums[c] += weights[c * depth + k];
      insert_code(tile, &cells[c], place, weights[c * depth + k]);
    }
  }
}

/* Interleaving n taps spreads every 4n channels over n vectors, so the columns have that order. */
static void pack_depthwise(const nntc_blocking *b, nntc_range channels, int32_t *panel, int32_t *column_sums) {
  const int64_t taps = nntc_window_taps(&b->product->window), columns = b->tile->columns, n = taps_per_cell(b->tile);
  const int8_t *weights = b->product->weights;
  memset(panel, 0, (size_t)b->panel_cells * sizeof *panel);
  for (int64_t c = 0; c < nntc_length(channels); c++) {
    int32_t *cell = panel + c / 4 % n * (columns / n) + c / (4 * n) * 4 + c % 4;
    for (int64_t first = 0; first < taps; first += n, cell += columns) {
      for (int64_t tap = first; tap < nntc_min(first + n, taps); tap++) {
        const int32_t code = weights ? weights[(channels.begin + c) * taps + tap] : NNTC_IMPLIED_WEIGHT;
        column_sums[c] += code;
        insert_code(b->tile, cell, tap - first, code);
      }
    }
  }
}

/* A wide product allows for the largest weights and biases. Few channels have them. */
static bool could_overflow(const nntc_code_product *p, int64_t channel) {
  const int64_t depth = nntc_product_depth(p), largest_code = p->bytes == 1 ? UINT8_MAX : -INT16_MIN;
  const int64_t room = (INT32_MAX - llabs(p->channels[channel].bias)) / largest_code;
  if (depth * -INT8_MIN <= room) return false;
  int64_t magnitudes = p->weights ? 0 : INT64_MAX;
  for (int64_t k = 0; p->weights && k < depth && magnitudes <= room; k++)
    magnitudes += abs(p->weights[channel * depth + k]);
  return magnitudes >= room;
}

/* A packed panel has a cache line of flags, the requantizer's arrays, and then the cells. */
enum { IS_UNUSUAL, NEEDS_64_BITS, FLAG_CELLS = NNTC_VECTOR_ALIGNMENT / sizeof(int32_t) };
enum { UNCENTERED_BIAS, BIAS, OFFSET, MANTISSA, EXPONENT, TERMS };
_Static_assert((int)TERMS == NNTC_PANEL_TERMS, "the tiles prefetch whole panels");

size_t nntc_panel_bytes(const nntc_blocking *b) {
  return nntc_cell_bytes(FLAG_CELLS + TERMS * b->tile->columns + b->panel_cells);
}

void nntc_pack_panel(const nntc_blocking *b, nntc_range channels, void *memory, void *scratch) {
  const nntc_code_product *p = b->product;
  const int64_t columns = b->tile->columns, zero = nntc_staged_zero(b);
  int32_t *flags = memory, *terms = flags + FLAG_CELLS, *cells = terms + TERMS * columns;
  int32_t column_sums[NNTC_MAX_TILE_COLUMNS] = {0};
  if (b->is_depthwise) {
    pack_depthwise(b, channels, cells, column_sums);
  } else if (b->unfolds_rows) {
    pack_unfolded(b, channels, cells, column_sums);
  } else {
    pack_filters(b, channels, cells, column_sums, scratch);
  }
  flags[IS_UNUSUAL] = flags[NEEDS_64_BITS] = false;
  for (int64_t i = 0; i < columns; i++) {
    const nntc_channel channel = i < nntc_length(channels) ? p->channels[channels.begin + i] : (nntc_channel){0};
    const int32_t exponent = channel.multiplier.mantissa ? channel.multiplier.exponent : -2;
    terms[BIAS * columns + i] = (int32_t)(channel.bias - zero * column_sums[i]);
    terms[UNCENTERED_BIAS * columns + i] = (int32_t)(channel.bias - (int64_t)p->zero_point * column_sums[i]);
    terms[OFFSET * columns + i] = channel.offset;
    terms[MANTISSA * columns + i] = channel.multiplier.mantissa;
    terms[EXPONENT * columns + i] = exponent;
    flags[IS_UNUSUAL] |= exponent > -2 || abs(channel.offset) > NNTC_USUAL_OFFSET;
  }
  if (!nntc_product_is_wide(p)) return;
  for (int64_t c = channels.begin; c < channels.end && !flags[NEEDS_64_BITS]; c++)
    flags[NEEDS_64_BITS] = could_overflow(p, c);
}

nntc_code_panel nntc_read_panel(const nntc_blocking *b, const void *memory) {
  const int64_t columns = b->tile->columns;
  const int32_t *flags = memory, *terms = flags + FLAG_CELLS;
  return (nntc_code_panel){{terms + BIAS * columns, terms + OFFSET * columns, terms + MANTISSA * columns,
                            terms + EXPONENT * columns, b->product->codes, b->product->bytes, flags[IS_UNUSUAL]},
                           terms + UNCENTERED_BIAS * columns,
                           terms + TERMS * columns,
                           flags[NEEDS_64_BITS]};
}
