#include "tensor/integer/blocks.h"

#include <string.h>

#include "tensor/kernels/gemm.h"

enum {
  CODES_PACKED_AT_ONCE = 512,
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

nntc_blocking nntc_cut_product(const nntc_device *device, const nntc_code_product *p, const nntc_integer_tile *tile,
                               int64_t block_bytes) {
  nntc_blocking b = {.product = p,
                     .device = device,
                     .tile = tile,
                     .window = {without_skipped(p->window.y), without_skipped(p->window.x)},
                     .groups = nntc_product_is_depthwise(p) ? 1 : p->groups};
  const nntc_window *w = &b.window;
  b.inputs = p->in_channels / b.groups;
  b.outputs = p->out_channels / b.groups;
  b.pixel_cells = nntc_round_up(nntc_ceil_div(b.inputs, tile->codes_per_cell), tile->cells_at_once);
  b.width = nntc_window_extent(&w->x, w->x.out);
  b.panels = nntc_ceil_div(b.outputs, tile->columns);

  const int64_t rows_that_fit = block_bytes / (b.width * b.pixel_cells * (int64_t)sizeof(int32_t));
  const int64_t images_that_fit = rows_that_fit / staged_height(&b, w->y.out);
  /* Threads take their own images if there are too few panels to share. */
  const int64_t threads = device->thread_count;
  const int64_t sharers = b.groups * b.panels < 4 * threads && b.panels % threads ? threads : 1;
  b.images = nntc_clamp(images_that_fit, 1, nntc_ceil_div(p->batch, sharers));
  b.rows = images_that_fit ? w->y.out : nntc_even_block(w->y.out, nntc_max(rows_that_fit / w->y.stride, 2), 1);
  b.bands = nntc_ceil_div(w->y.out, b.rows);
  b.blocks = b.bands * nntc_ceil_div(p->batch, b.images);
  nntc_share_panels(&b);
  return b;
}

/* Sharing out a block's panels costs only staging it again. */
void nntc_share_panels(nntc_blocking *b) {
  const nntc_code_product *p = b->product;
  const int64_t depth = nntc_product_depth(p) + OUTPUT_COST;
  const int64_t work =
      nntc_product_work(p->batch * nntc_window_out_pixels(&p->window) + PACKING_COST, p->out_channels, depth);
  const int64_t threads = nntc_threads_for(b->device->thread_count, work);
  const int64_t blocks = b->groups * b->blocks;
  b->parts = blocks % threads == 0 || blocks >= 8 * threads ? 1 : nntc_min(threads, b->panels);
  b->threads = threads > 1 ? b->device->threads : NULL;
}

/* A depthwise tile may read a panel's width past the last pixel. */
static size_t staged_bytes(const nntc_blocking *b) {
  return nntc_cell_bytes(b->images * staged_height(b, b->rows) * b->width * b->pixel_cells + b->tile->columns);
}

size_t nntc_reserve_slots(nntc_blocking *b, size_t spare_bytes) {
  b->slot_bytes = staged_bytes(b) + nntc_align(spare_bytes, NNTC_VECTOR_ALIGNMENT);
  return b->slot_bytes * (size_t)b->device->thread_count;
}

static nntc_block block_of_task(const nntc_blocking *b, int64_t task, int slot) {
  const int64_t index = task / b->parts % b->blocks;
  const nntc_range images = nntc_share(b->product->batch, 1, index / b->bands, b->blocks / b->bands);
  char *memory = b->scratch + (size_t)slot * b->slot_bytes;
  nntc_block block = {.group = task / b->parts / b->blocks,
                      .first_image = images.begin,
                      .images = nntc_length(images),
                      .first_row = index % b->bands * b->rows,
                      .panels = nntc_share(b->panels, 1, task % b->parts, b->parts),
                      .staged = (int32_t *)memory,
                      .spare = memory + staged_bytes(b)};
  block.rows = nntc_min(b->rows, b->window.y.out - block.first_row);
  block.height = staged_height(b, block.rows);
  return block;
}

nntc_block nntc_stage_block(const nntc_blocking *b, int64_t task, int slot) {
  const nntc_block block = block_of_task(b, task, slot);
  const nntc_code_product *p = b->product;
  const nntc_window *w = &b->window, *whole = &p->window;
  const int64_t down = whole->y.stride / w->y.stride, across = whole->x.stride / w->x.stride;
  const int64_t row_cells = b->width * b->pixel_cells, top = nntc_window_source(&w->y, block.first_row, 0);
  const int64_t pixels = nntc_min(w->x.in, b->width - w->x.before);
  const nntc_code_copy copy = {.length = b->inputs,
                               .to_step = b->pixel_cells * b->tile->codes_per_cell,
                               .from_step = across * p->in_channels,
                               .to_bytes = sizeof(int32_t) / (size_t)b->tile->codes_per_cell,
                               .from_bytes = p->bytes,
                               .add = nntc_staged_zero(b) - p->zero_point};
  const int64_t cells = block.images * block.height * row_cells + b->tile->columns;
  memset(block.staged, nntc_staged_zero(b), nntc_cell_bytes(cells));
  for (int64_t row = 0; pixels > 0 && row < block.images * block.height; row++) {
    const int64_t image = block.first_image + row / block.height, y = top + row % block.height;
    if (y < 0 || y >= w->y.in) continue;
    const int64_t source = (image * whole->y.in + y * down) * whole->x.in * p->in_channels + block.group * b->inputs;
    b->tile->kernels->copy(&copy, block.staged + row * row_cells + w->x.before * b->pixel_cells,
                           (const char *)p->x + (size_t)source * p->bytes, pixels);
  }
  return block;
}

static int64_t channels_at_once(const nntc_blocking *b) {
  return nntc_round_up(nntc_ceil_div(CODES_PACKED_AT_ONCE, nntc_window_taps(&b->product->window)), 16);
}

size_t nntc_packing_bytes(const nntc_blocking *b) {
  return nntc_cell_bytes((channels_at_once(b) * nntc_window_taps(&b->product->window) / 4 + 1) * b->tile->columns);
}

void nntc_pack_panel(const nntc_blocking *b, nntc_range channels, int32_t *panel, int32_t *column_sums, void *scratch) {
  const nntc_integer_tile *tile = b->tile;
  const int64_t taps = nntc_window_taps(&b->product->window), depth = b->inputs * taps, step = channels_at_once(b);
  const int64_t columns = nntc_length(channels), padded = b->pixel_cells * tile->codes_per_cell;
  int32_t *cells = (int32_t *)scratch + tile->columns;
  memset(column_sums, 0, (size_t)tile->columns * sizeof *column_sums);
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

void nntc_fill_requantizer(const nntc_code_product *product, nntc_range channels, int32_t zero,
                           const int32_t *column_sums, nntc_requantizer *requantizer) {
  *requantizer = (nntc_requantizer){.codes = product->codes};
  for (int64_t i = 0; i < nntc_length(channels); i++) {
    const nntc_channel *channel = &product->channels[channels.begin + i];
    requantizer->bias[i] = (int32_t)(channel->bias - (int64_t)zero * column_sums[i]);
    requantizer->offset[i] = channel->offset;
    requantizer->mantissa[i] = channel->multiplier.mantissa;
    requantizer->exponent[i] = channel->multiplier.exponent;
    requantizer->enlarges |= channel->multiplier.exponent >= 0;
  }
}
