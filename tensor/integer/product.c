/* The direct method, in which each output pixel is one row of a tile. */
#include <string.h>

#include "tensor/integer/blocks.h"

enum {
  ROWS = NNTC_CODE_TILE_ROWS,
  ROWS_AT_ONCE = 8 * ROWS,
  FEW_ROWS = 3,
  SMALL_BLOCK = 192 << 10, /* In bytes of staged input. */
  LARGE_BLOCK = 672 << 10,
};

/* How many products a 32-bit sum can take. */
static int64_t safe_depth(const nntc_code_product *p) {
  return NNTC_NARROW_SUM_LIMIT / ((int64_t)128 * (p->bytes == 1 ? 256 : 32768));
}

bool nntc_product_is_wide(const nntc_code_product *p) { return p->bytes > 1 || nntc_product_depth(p) > safe_depth(p); }

typedef struct {
  nntc_blocking blocking;
  bool depthwise, wide;
  bool unpacked; /* So few rows that packing would cost more than multiplying. */
  int64_t runs, run_cells;
  size_t starts_bytes, panel_bytes, bytes;
} direct_plan;

static direct_plan plan_for(const nntc_device *device, const nntc_code_product *p) {
  const nntc_window *w = &p->window;
  const nntc_code_kernels *kernels = p->tile->kernels;
  direct_plan plan = {.depthwise = nntc_product_is_depthwise(p), .wide = nntc_product_is_wide(p)};
  const nntc_integer_tile *tile = plan.depthwise ? &kernels->depthwise : plan.wide ? &kernels->pairs : p->tile;
  plan.unpacked = !plan.depthwise && nntc_window_taps(w) == 1 && p->batch * nntc_window_out_pixels(w) <= FEW_ROWS;
  /* Each block packs the filter again, so a large filter gets large blocks. */
  const int64_t block_bytes = nntc_clamp(nntc_product_depth(p) * p->out_channels, SMALL_BLOCK, LARGE_BLOCK);
  plan.blocking = nntc_cut_product(device, p, plan.unpacked ? &kernels->pairs : tile, block_bytes);

  const nntc_blocking *b = &plan.blocking;
  const bool rows_are_runs = !plan.depthwise && w->x.dilation == 1;
  plan.runs = rows_are_runs ? w->y.kernel : nntc_window_taps(w);
  plan.run_cells = plan.depthwise ? 1 : b->pixel_cells * (rows_are_runs ? w->x.kernel : 1);
  plan.starts_bytes = nntc_cell_bytes(2 * plan.runs);
  plan.panel_bytes = plan.unpacked ? 0 : nntc_cell_bytes(plan.runs * plan.run_cells * b->tile->columns);
  const size_t packing_bytes = plan.depthwise || plan.unpacked ? 0 : nntc_packing_bytes(b);
  plan.bytes = nntc_reserve_slots(&plan.blocking, plan.starts_bytes + plan.panel_bytes + packing_bytes);
  return plan;
}

static void pack_depthwise(const nntc_blocking *b, nntc_range channels, int32_t *panel) {
  const int64_t taps = nntc_window_taps(&b->product->window), columns = b->tile->columns;
  const int8_t *weights = b->product->weights;
  memset(panel, 0, (size_t)(taps * columns) * sizeof *panel);
  for (int64_t c = channels.begin; c < channels.end; c++) {
    for (int64_t tap = 0; tap < taps; tap++) {
      panel[tap * columns + c - channels.begin] = weights ? (uint16_t)weights[c * taps + tap] : NNTC_IMPLIED_WEIGHT;
    }
  }
}

/* One panel against some output pixels that follow each other. */
typedef struct {
  const direct_plan *plan;
  nntc_cell_walk walk;
  nntc_range channels;
  const int32_t *rows[ROWS_AT_ONCE];
  int64_t count, first_output;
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

static void multiply_unpacked(const strip *s) {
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
  int64_t totals[ROWS_AT_ONCE * NNTC_MAX_TILE_COLUMNS];
  memset(totals, 0, (size_t)count * sizeof *totals);
  for (int64_t run = 0; run < s->walk.runs; run += runs_at_once) {
    for (int64_t cell = 0; cell < run_cells; cell += safe_cells) {
      const int64_t start = s->walk.run_starts[run] + cell;
      const nntc_cell_walk piece = {cell ? &start : s->walk.run_starts + run,
                                    nntc_min(runs_at_once, s->walk.runs - run), nntc_min(safe_cells, run_cells - cell),
                                    s->walk.panel + (run * run_cells + cell) * tile->columns};
      multiply_rows(s, &piece, sums);
      for (int64_t i = 0; i < count; i++) totals[i] += sums[i];
    }
  }
  for (int64_t column = 0; column < nntc_length(s->channels); column++) {
    store_wide(s, (nntc_range){0, s->count}, column, totals + column, tile->columns);
  }
}

static void multiply_strip(strip *s, const nntc_requantizer *requantizer) {
  const nntc_code_product *p = s->plan->blocking.product;
  const nntc_integer_tile *tile = s->plan->blocking.tile;
  _Alignas(NNTC_VECTOR_ALIGNMENT) int32_t sums[ROWS_AT_ONCE * NNTC_MAX_TILE_COLUMNS];
  for (int64_t row = s->count; row % ROWS; row++) s->rows[row] = s->rows[0];
  if (s->plan->unpacked) {
    multiply_unpacked(s);
  } else if (s->plan->wide) {
    multiply_wide(s, sums);
  } else {
    multiply_rows(s, &s->walk, sums);
    int8_t *outputs[ROWS_AT_ONCE];
    for (int64_t row = 0; row < s->count; row++) {
      outputs[row] = (int8_t *)p->y + s->first_output + row * p->out_channels;
    }
    tile->kernels->requantize(requantizer, outputs, sums, tile->columns, s->count, nntc_length(s->channels));
  }
  s->first_output += s->count * p->out_channels;
  s->count = 0;
}

static void multiply_block(strip *s, const nntc_block *block, const nntc_requantizer *requantizer) {
  const nntc_blocking *b = &s->plan->blocking;
  const nntc_window w = b->window;
  const int32_t *staged = block->staged + (s->plan->depthwise ? s->channels.begin / 2 : 0);
  s->first_output =
      (block->first_image * w.y.out + block->first_row) * w.x.out * b->product->out_channels + s->channels.begin;
  for (int64_t image = 0; image < block->images; image++) {
    for (int64_t y = 0; y < block->rows; y++) {
      const int32_t *row = staged + (image * block->height + y * w.y.stride) * b->width * b->pixel_cells;
      for (int64_t x = 0, count, step = w.x.stride * b->pixel_cells; x < w.x.out; x += count) {
        count = nntc_min(w.x.out - x, ROWS_AT_ONCE - s->count);
        for (int64_t i = 0; i < count; i++) s->rows[s->count + i] = row + (x + i) * step;
        s->count += count;
        if (s->count == ROWS_AT_ONCE) multiply_strip(s, requantizer);
      }
    }
  }
  if (s->count) multiply_strip(s, requantizer);
}

static void run_task(const void *job, int64_t task, int slot) {
  const direct_plan *plan = job;
  const nntc_blocking *b = &plan->blocking;
  const nntc_window *w = &b->product->window;
  const nntc_block block = nntc_stage_block(b, task, slot);
  int64_t *starts = (int64_t *)block.spare;
  int32_t *panel = (int32_t *)(block.spare + plan->starts_bytes);
  for (int64_t run = 0, across = plan->runs / w->y.kernel; run < plan->runs; run++) {
    starts[run] = (run / across * w->y.dilation * b->width + run % across * w->x.dilation) * b->pixel_cells;
  }
  for (int64_t i = block.panels.begin; i < block.panels.end; i++) {
    strip s = {plan, {starts, plan->runs, plan->run_cells, panel}, nntc_panel_channels(b, block.group, i)};
    int32_t column_sums[NNTC_MAX_TILE_COLUMNS] = {0};
    nntc_requantizer requantizer;
    if (plan->depthwise) {
      pack_depthwise(b, s.channels, panel);
    } else if (!plan->unpacked) {
      nntc_pack_panel(b, s.channels, panel, column_sums, (char *)panel + plan->panel_bytes);
    }
    if (!plan->unpacked && !plan->wide) {
      nntc_fill_requantizer(b->product, s.channels, nntc_staged_zero(b), column_sums, &requantizer);
    }
    multiply_block(&s, &block, &requantizer);
  }
}

size_t nntc_product_scratch_bytes(const nntc_device *device, const nntc_code_product *product) {
  const size_t winograd = nntc_code_winograd_suits(product) ? nntc_code_winograd_scratch_bytes(device, product) : 0;
  return nntc_max_bytes(plan_for(device, product).bytes, winograd); /* A smaller batch may go the direct way. */
}

void nntc_product_run(const nntc_device *device, const nntc_code_product *product, void *scratch) {
  if (nntc_code_winograd_suits(product)) {
    nntc_code_winograd_run(device, product, scratch);
    return;
  }
  direct_plan plan = plan_for(device, product);
  plan.blocking.scratch = scratch;
  nntc_threads_run(plan.blocking.threads, nntc_task_count(&plan.blocking), run_task, &plan);
}
