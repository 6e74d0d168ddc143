/* The direct method, in which each output pixel is one row of a tile. */
#include <assert.h>
#include <string.h>

#include "tensor/integer/blocks.h"

enum {
  ROWS = NNTC_CODE_TILE_ROWS,
  ROWS_AT_ONCE = 8 * ROWS,
  STRIP_ROWS = 3 * ROWS_AT_ONCE,
  FEW_ROWS = 3,
  SMALL_BLOCK = 192 << 10, /* In bytes of staged input. */
  LARGE_BLOCK = 672 << 10,
  CACHED_BLOCK = 12 << 10,
  PACKED_BLOCK = 96 << 10,
};

/* How many products a 32-bit sum can take. */
static int64_t safe_depth(const nntc_code_product *p) {
  return NNTC_NARROW_SUM_LIMIT / ((int64_t)128 * (p->bytes == 1 ? 256 : 32768));
}

bool nntc_product_is_wide(const nntc_code_product *p) { return p->bytes > 1 || nntc_product_depth(p) > safe_depth(p); }

/* Where a 1 by 1 filter keeps every pixel, each pixel can count as an image. */
static nntc_code_product flattened(nntc_code_product p) {
  const nntc_window *w = &p.window;
  const nntc_window_axis one = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};
  if (nntc_window_taps(w) * w->y.stride * w->x.stride > 1 || w->y.in != w->y.out || w->x.in != w->x.out) return p;
  p.batch *= nntc_window_in_pixels(w);
  p.window = (nntc_window){one, one};
  return p;
}

static const nntc_integer_tile *tile_for(const nntc_code_product *p) {
  const bool wide = nntc_product_is_wide(p);
  if (!nntc_product_is_depthwise(p)) return wide ? &p->tile->kernels->pairs : p->tile;
  return !wide && p->tile->depthwise ? p->tile->depthwise : &p->tile->kernels->depthwise;
}

typedef struct {
  nntc_blocking blocking;
  bool by_dots;        /* So few rows that each is multiplied with the weights as they are. */
  bool reads_in_place; /* The tile has a kernel for this window that needs nothing staged. */
  int64_t runs, run_cells;
  size_t starts_bytes, panel_bytes, bytes;
} direct_plan;

static direct_plan plan_for(const nntc_device *device, const nntc_code_product *p, bool is_packed) {
  const nntc_window *w = &p->window;
  const nntc_integer_tile *tile = tile_for(p);
  direct_plan plan = {0};
  plan.by_dots = !nntc_product_is_depthwise(p) && nntc_window_taps(w) == 1 &&
                 p->batch * nntc_window_out_pixels(w) <= FEW_ROWS && (!is_packed || tile->codes_per_cell == 2);
  plan.reads_in_place = tile->depthwise_3x3 && nntc_window_is_usual_3x3(w);
  plan.blocking = nntc_find_panels(device, p, plan.by_dots ? &p->tile->kernels->pairs : tile);
  nntc_blocking *b = &plan.blocking;
  if (is_packed) {
    /* Where blocks do not overlap, one strip is enough, and it may fit the first-level cache. */
    const int64_t strip_bytes = STRIP_ROWS * b->pixel_cells * (int64_t)sizeof(int32_t);
    nntc_cut_packed_product(
        b, nntc_product_is_dense(p) ? nntc_clamp(strip_bytes, CACHED_BLOCK, SMALL_BLOCK) : PACKED_BLOCK);
  } else {
    /* Each block packs the filter again, so a large filter gets large blocks. */
    nntc_cut_product(b, nntc_clamp(nntc_product_depth(p) * p->out_channels, SMALL_BLOCK, LARGE_BLOCK));
  }

  w = &b->window;
  const bool rows_are_runs = !b->is_depthwise && w->x.dilation == 1;
  plan.runs = rows_are_runs ? w->y.kernel : nntc_window_taps(w);
  plan.run_cells = b->is_depthwise ? 1 : b->pixel_cells * (rows_are_runs ? w->x.kernel : 1);
  plan.starts_bytes = nntc_cell_bytes(2 * plan.runs);
  const bool packs = !is_packed && !plan.by_dots;
  plan.panel_bytes = packs ? nntc_panel_bytes(b) : 0;
  plan.bytes = nntc_reserve_slots(b, plan.starts_bytes + plan.panel_bytes + (packs ? nntc_packing_bytes(b) : 0));
  return plan;
}

/* One panel against some output pixels that follow each other. */
typedef struct {
  const direct_plan *plan;
  nntc_cell_walk walk;
  nntc_range channels;
  const int32_t *const *rows;
  int64_t count, first_output, output_ahead;
} strip;

static void store_wide(const strip *s, nntc_range rows, int64_t column, const int64_t *sums, int64_t step) {
  const nntc_code_product *p = s->plan->blocking.product;
  const nntc_channel channel = p->channels[s->channels.begin + column];
  const nntc_code_range codes = p->codes;
  const int64_t first = s->first_output + column, width = p->out_channels;
  const size_t bytes = p->bytes;
  void *y = p->y;
  for (int64_t row = rows.begin; row < rows.end; row++, sums += step) {
    const int64_t code = nntc_multiply_wide(channel.multiplier, *sums + channel.bias) + channel.offset;
    nntc_set_code(y, bytes, first + row * width, nntc_clamp(code, codes.min, codes.max));
  }
}

static void multiply_by_dots(const strip *s) {
  const nntc_blocking *b = &s->plan->blocking;
  const int64_t step = safe_depth(b->product);
  for (int64_t c = s->channels.begin; c < s->channels.end; c++) {
    for (int64_t row = 0; row < s->count; row++) {
      int64_t sum = 0;
      for (int64_t k = 0; k < b->inputs; k += step) {
        sum += b->tile->kernels->dot((const int16_t *)s->rows[row] + k, b->product->weights + c * b->inputs + k,
                                     nntc_min(step, b->inputs - k));
      }
      store_wide(s, (nntc_range){row, row + 1}, c - s->channels.begin, &sum, 0);
    }
  }
}

static void multiply_rows(const strip *s, const nntc_cell_walk *walk, int32_t *sums) {
  const nntc_integer_tile *tile = s->plan->blocking.tile;
  for (int64_t row = 0; row < s->count; row += ROWS) tile->multiply(walk, s->rows + row, sums + row * tile->columns);
}

/* The tile takes the depth in pieces that cannot overflow: several short runs, or part of a long one. */
static void multiply_wide(const strip *s, int32_t *sums) {
  const nntc_integer_tile *tile = s->plan->blocking.tile;
  const int64_t safe_cells = safe_depth(s->plan->blocking.product) / 2, run_cells = s->walk.run_cells;
  const int64_t runs_at_once = nntc_max(safe_cells / run_cells, 1), count = s->count * tile->columns;
  assert(s->count > 0);
  int64_t totals[ROWS_AT_ONCE * NNTC_MAX_TILE_COLUMNS];
  memset(totals, 0, (size_t)count * sizeof *totals);
  for (int64_t run = 0; run < s->walk.runs; run += runs_at_once) {
    for (int64_t cell = 0; cell < run_cells; cell += safe_cells) {
      const int64_t start = s->walk.run_starts[run] + cell;
      const nntc_cell_walk piece = {cell ? &start : s->walk.run_starts + run,
                                    nntc_min(runs_at_once, s->walk.runs - run), nntc_min(safe_cells, run_cells - cell),
                                    s->walk.panel + (run * run_cells + cell) * tile->columns, s->walk.first_cell};
      multiply_rows(s, &piece, sums);
      for (int64_t i = 0; i < count; i++) totals[i] += sums[i];
    }
  }
  for (int64_t column = 0; column < nntc_length(s->channels); column++) {
    store_wide(s, (nntc_range){0, s->count}, column, totals + column, tile->columns);
  }
}

/* The sums of up to ROWS_AT_ONCE rows wait in memory to be requantized. */
static void multiply_then_requantize(const strip *s, const nntc_code_panel *panel) {
  const nntc_code_product *p = s->plan->blocking.product;
  const nntc_integer_tile *tile = s->plan->blocking.tile;
  _Alignas(NNTC_VECTOR_ALIGNMENT) int32_t sums[ROWS_AT_ONCE * NNTC_MAX_TILE_COLUMNS];
  if (panel->needs_64_bits) {
    multiply_wide(s, sums);
    return;
  }
  multiply_rows(s, &s->walk, sums);
  int8_t *outputs[ROWS_AT_ONCE];
  for (int64_t row = 0; row < s->count; row++)
    outputs[row] = (int8_t *)p->y + (s->first_output + row * p->out_channels) * (int64_t)p->bytes;
  tile->kernels->requantize(&panel->requantizer, outputs, sums, tile->columns, s->count, nntc_length(s->channels));
}

static void multiply_panel(strip s, const void *memory, int64_t next_panel) {
  const nntc_blocking *b = &s.plan->blocking;
  const nntc_code_panel panel = nntc_read_panel(b, memory);
  const int64_t width = b->product->out_channels;
  s.walk.panel = panel.cells;
  if (b->tile->multiply_to_codes && !panel.requantizer.is_unusual) {
    b->tile->multiply_to_codes(&(nntc_code_strip){s.walk, &panel.requantizer, s.rows, s.count, nntc_length(s.channels),
                                                  (int8_t *)b->product->y + s.first_output, width, s.output_ahead,
                                                  next_panel});
    return;
  }
  for (int64_t left = s.count; left > 0; left -= ROWS_AT_ONCE) {
    s.count = nntc_min(left, ROWS_AT_ONCE);
    multiply_then_requantize(&s, &panel);
    s.rows += s.count;
    s.first_output += s.count * width;
  }
}

/* Some panels that are packed back to back, and a block that is to go through them. */
typedef struct {
  const direct_plan *plan;
  const nntc_block *block;
  nntc_range panels;
  const char *memory;
  int64_t end_pixel; /* Where the outputs of this thread's share of the tasks end, roughly. */
} pass;

/* The next cache line of the same pixel, or after the last one the first of a pixel in the next strip. */
static int64_t output_ahead(const pass *through, nntc_range channels, int64_t count, int64_t first_pixel) {
  const nntc_blocking *b = &through->plan->blocking;
  const int64_t first = nntc_panel_channels(b, through->block->group, through->panels.begin).begin;
  const int64_t end = nntc_panel_channels(b, through->block->group, through->panels.end - 1).end;
  if (channels.begin + NNTC_VECTOR_ALIGNMENT < end) return NNTC_VECTOR_ALIGNMENT;
  const bool is_last = first_pixel + count >= through->end_pixel;
  return is_last ? 0 : count * b->product->out_channels + first - channels.begin;
}

static void multiply_strip(const pass *through, const int32_t **rows, int64_t count, int64_t first_pixel) {
  const direct_plan *plan = through->plan;
  const nntc_blocking *b = &plan->blocking;
  const size_t panel_bytes = nntc_panel_bytes(b);
  assert(count > 0);
  for (int64_t row = count; row % NNTC_STRIP_UNIT; row++) rows[row] = rows[0];
  for (int64_t i = through->panels.begin; i < through->panels.end; i++) {
    const nntc_range channels = nntc_panel_channels(b, through->block->group, i);
    const int64_t first_cell = b->tile->codes_per_cell == 2 ? channels.begin / 2 : channels.begin / 4;
    const strip s = {plan,
                     {(const int64_t *)through->block->spare, plan->runs, plan->run_cells, NULL, first_cell},
                     channels,
                     rows,
                     count,
                     first_pixel * b->product->out_channels + channels.begin,
                     output_ahead(through, channels, count, first_pixel)};
    if (plan->by_dots) {
      multiply_by_dots(&s);
      continue;
    }
    const size_t done = (size_t)(i - through->panels.begin);
    multiply_panel(s, through->memory + done * panel_bytes, i + 1 < through->panels.end ? (int64_t)panel_bytes : 0);
  }
}

static void multiply_block(const pass *through) {
  const nntc_blocking *b = &through->plan->blocking;
  const nntc_block *block = through->block;
  const nntc_window *w = &b->window;
  const bool is_row = nntc_product_is_dense(b->product);
  const int64_t images = is_row ? 1 : block->images, width = is_row ? block->images : w->x.out;
  const int64_t strip_rows = nntc_even_block(images * block->rows * width, STRIP_ROWS, NNTC_STRIP_UNIT);
  const int64_t step = w->x.stride * b->pixel_cells;
  const int32_t *rows[STRIP_ROWS];
  int64_t filled = 0, first_pixel = (block->first_image * w->y.out + block->first_row) * w->x.out;
  for (int64_t image = 0; image < images; image++) {
    for (int64_t y = 0; y < block->rows; y++) {
      const int32_t *row = block->staged + (image * block->height + y * w->y.stride) * b->width * b->pixel_cells;
      for (int64_t x = 0, count; x < width; x += count) {
        count = nntc_min(width - x, strip_rows - filled);
        for (int64_t i = 0; i < count; i++) rows[filled + i] = row + (x + i) * step;
        filled += count;
        if (filled < strip_rows) continue;
        multiply_strip(through, rows, filled, first_pixel);
        first_pixel += filled;
        filled = 0;
      }
    }
  }
  if (filled) multiply_strip(through, rows, filled, first_pixel);
}

static int64_t end_of_share(const nntc_blocking *b, const nntc_block *block) {
  const nntc_window *w = &b->window;
  const int64_t pixels = b->product->batch * nntc_window_out_pixels(w);
  const int64_t share = nntc_ceil_div(pixels, b->threads && b->parts == 1 ? b->device->thread_count : 1);
  const int64_t middle =
      (block->first_image * w->y.out + block->first_row) * w->x.out + block->images * block->rows * w->x.out / 2;
  return nntc_round_up(middle + 1, share) - NNTC_STRIP_UNIT;
}

static void stage(const direct_plan *plan, const nntc_block *block) {
  const nntc_blocking *b = &plan->blocking;
  const nntc_window *w = &b->window;
  nntc_stage_block(b, block);
  int64_t *starts = (int64_t *)block->spare;
  for (int64_t y = 0, across = plan->runs / w->y.kernel; y < w->y.kernel; y++) {
    for (int64_t x = 0; x < across; x++) {
      *starts++ = (y * w->y.dilation * b->width + x * w->x.dilation) * b->pixel_cells;
    }
  }
}

/* Another core may have written the first and the last input row. A panel would wait for each of their lines. */
static void prefetch_edges(const nntc_blocking *b, const nntc_block *block) {
  const nntc_window *w = &b->window;
  const int64_t top = nntc_window_source(&w->y, block->first_row, 0), row_bytes = w->x.in * b->inputs;
  const int64_t edges[] = {top, top + block->height - 1};
  for (size_t i = 0; b->threads && i < NNTC_COUNT(edges); i++) {
    if (edges[i] <= 0 || edges[i] >= w->y.in - 1) continue;
    const char *row = (const char *)b->product->x + (block->first_image * w->y.in + edges[i]) * row_bytes;
    for (int64_t at = 0; at < row_bytes; at += NNTC_VECTOR_ALIGNMENT) __builtin_prefetch(row + at, 0, 2);
  }
}

/* Returns false for a panel that needs the block to be staged. */
static bool multiply_in_place(const nntc_blocking *b, const nntc_block *block, nntc_range channels,
                              const void *memory) {
  const nntc_code_product *p = b->product;
  nntc_code_panel panel = nntc_read_panel(b, memory);
  if (panel.requantizer.is_unusual || nntc_length(channels) < b->tile->columns) return false;
  panel.requantizer.bias = panel.uncentered_bias;
  const bool is_first = channels.begin == block->panels.begin * b->tile->columns;
  const int64_t ahead = is_first ? p->window.x.out * b->outputs : NNTC_VECTOR_ALIGNMENT;
  for (int64_t image = block->first_image; image < block->first_image + block->images; image++) {
    const int8_t *x = (const int8_t *)p->x + image * nntc_window_in_pixels(&p->window) * b->inputs;
    int8_t *y = (int8_t *)p->y + image * nntc_window_out_pixels(&p->window) * b->outputs;
    b->tile->depthwise_3x3(&(nntc_code_rows){&p->window,
                                             &panel.requantizer,
                                             panel.cells,
                                             x + channels.begin,
                                             y + channels.begin,
                                             b->outputs,
                                             p->zero_point,
                                             {block->first_row, block->first_row + block->rows},
                                             ahead});
  }
  return true;
}

static void run_task(const void *job, int64_t task, int slot) {
  const direct_plan *plan = job;
  const nntc_blocking *b = &plan->blocking;
  const char *packed = b->product->panels;
  const nntc_block block = nntc_block_of_task(b, task, slot);
  bool is_staged = !plan->reads_in_place;
  if (is_staged) stage(plan, &block);
  if (!is_staged && b->bands <= b->device->thread_count) prefetch_edges(b, &block);
  if (plan->by_dots) {
    multiply_block(&(pass){plan, &block, block.panels});
    return;
  }
  if (packed && is_staged) {
    const char *first = packed + nntc_panel_offset(b, block.group, block.panels.begin);
    multiply_block(&(pass){plan, &block, block.panels, first, end_of_share(b, &block)});
    return;
  }
  char *own = block.spare + plan->starts_bytes;
  for (int64_t i = block.panels.begin; i < block.panels.end; i++) {
    const nntc_range channels = nntc_panel_channels(b, block.group, i);
    if (!packed) nntc_pack_panel(b, channels, own, own + plan->panel_bytes);
    const char *memory = packed ? packed + nntc_panel_offset(b, block.group, i) : own;
    if (plan->reads_in_place && multiply_in_place(b, &block, channels, memory)) continue;
    if (!is_staged) stage(plan, &block);
    is_staged = true;
    multiply_block(&(pass){plan, &block, {i, i + 1}, memory});
  }
}

size_t nntc_product_packed_bytes(const nntc_code_product *product) {
  const nntc_blocking b = nntc_find_panels(NULL, product, tile_for(product));
  return nntc_panel_offset(&b, b.groups, 0);
}

void nntc_product_pack(const nntc_device *device, const nntc_code_product *product, void *panels, void *scratch) {
  const nntc_blocking b = nntc_find_panels(device, product, tile_for(product));
  for (int64_t group = 0; group < b.groups; group++) {
    for (int64_t i = 0; i < b.panels; i++) {
      nntc_pack_panel(&b, nntc_panel_channels(&b, group, i), (char *)panels + nntc_panel_offset(&b, group, i), scratch);
    }
  }
}

/* It serves with and without packed weights, and a smaller batch, which may go another way. */
size_t nntc_product_scratch_bytes(const nntc_device *device, const nntc_code_product *product) {
  const nntc_code_product p = flattened(*product);
  const nntc_blocking b = nntc_find_panels(device, &p, tile_for(&p));
  const size_t direct = nntc_max_bytes(plan_for(device, &p, false).bytes, plan_for(device, &p, true).bytes);
  const size_t winograd = nntc_code_winograd_suits(&p) ? nntc_code_winograd_scratch_bytes(device, &p) : 0;
  return nntc_max_bytes(nntc_max_bytes(direct, winograd), nntc_packing_bytes(&b));
}

void nntc_product_run(const nntc_device *device, const nntc_code_product *product, void *scratch) {
  if (nntc_code_winograd_suits(product)) {
    nntc_code_winograd_run(device, product, scratch);
    return;
  }
  const nntc_code_product p = flattened(*product);
  direct_plan plan = plan_for(device, &p, p.panels != NULL);
  plan.blocking.scratch = scratch;
  nntc_threads_run(plan.blocking.threads, nntc_task_count(&plan.blocking), run_task, &plan);
}
