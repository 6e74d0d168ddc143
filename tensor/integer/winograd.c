/* Winograd's method, for tiles that widen codes to 16 bits anyway: a quarter of the products, and the same sums.
 * Each square of outputs becomes one row of 36 planes. Their sums wrap, and come back exact in their low 26 bits, so
 * the input channels are taken in shares whose sums cannot need more. */
#include <string.h>

#include "tensor/integer/blocks.h"

enum {
  ROWS = NNTC_CODE_TILE_ROWS,
  SIDE = NNTC_PLANE_SIDE,
  SQUARE = NNTC_SQUARE_SIDE,
  PLANES = SIDE * SIDE,
  CHANNEL_UNIT = 16,
  CHANNELS_AT_ONCE = 128, /* Below 2^25 / (9 * 128 * 128). */
  MAX_SQUARES = 96,
  BLOCK_BYTES = 1400 << 10,
};

static int64_t squares_along(const nntc_window_axis *axis) { return nntc_ceil_div(axis->out, SQUARE); }
static int64_t squares_of_image(const nntc_window *w) { return squares_along(&w->y) * squares_along(&w->x); }

bool nntc_code_winograd_suits(const nntc_code_product *p) {
  const nntc_window *w = &p->window;
  return p->tile->codes_per_cell == 2 && !nntc_product_is_wide(p) && nntc_window_is_plain_3x3(w) && p->groups == 1 &&
         p->in_channels % CHANNEL_UNIT == 0 && p->batch * squares_of_image(w) >= 3 &&
         6 * squares_of_image(w) <= nntc_window_out_pixels(w);
}

typedef struct {
  nntc_blocking blocking;           /* Its blocks are runs of squares, and none is staged. */
  int64_t squares, block_squares;   /* The second is a whole number of tiles. */
  int64_t image_step, filter_step;  /* The cells from plane to plane, which keep them apart in the cache. */
  size_t panel, filter, sums, rest; /* Places in a task's scratch, behind the image's planes. */
} winograd_plan;

static winograd_plan plan_for(const nntc_device *device, const nntc_code_product *p) {
  winograd_plan plan = {nntc_find_panels(device, p, p->tile), p->batch * squares_of_image(&p->window)};
  nntc_blocking *b = &plan.blocking;
  const int64_t columns = p->tile->columns, line = NNTC_VECTOR_ALIGNMENT / sizeof(int32_t);
  const int64_t fitting = nntc_clamp(BLOCK_BYTES / (p->in_channels * 2 * PLANES) / ROWS, 1, MAX_SQUARES / ROWS) * ROWS;
  plan.block_squares = nntc_min(fitting, nntc_round_up(plan.squares, ROWS));
  b->blocks = nntc_ceil_div(plan.squares, plan.block_squares);
  if (b->blocks > device->thread_count) b->blocks = nntc_round_up(b->blocks, device->thread_count);
  nntc_share_panels(b);
  plan.image_step = nntc_round_up(plan.block_squares * b->pixel_cells, 2 * line) + line;
  plan.filter_step = nntc_min(b->pixel_cells, CHANNELS_AT_ONCE / 2) * columns + line;
  plan.panel = nntc_cell_bytes(PLANES * plan.image_step);
  plan.filter = plan.panel + nntc_panel_bytes(b);
  plan.sums = plan.filter + nntc_cell_bytes(PLANES * plan.filter_step);
  plan.rest = plan.sums + nntc_cell_bytes(plan.block_squares * SQUARE * SQUARE * columns);
  b->slot_bytes =
      plan.rest + nntc_max_bytes(nntc_packing_bytes(b), nntc_cell_bytes(columns * ROWS * PLANES + b->inputs));
  return plan;
}

typedef struct {
  int64_t image, y, x;
} corner;

static corner corner_of(const nntc_window *w, int64_t square) {
  const int64_t across = squares_along(&w->x), down = squares_along(&w->y);
  return (corner){square / across / down, square / across % down * SQUARE, square % across * SQUARE};
}

static void transform_input_tiles(const winograd_plan *plan, nntc_range squares, int32_t *planes, int8_t *padding) {
  const nntc_code_product *p = plan->blocking.product;
  const nntc_window *w = &p->window;
  memset(padding, p->zero_point, (size_t)p->in_channels);
  for (int64_t square = squares.begin; square < squares.end; square++, planes += plan->blocking.pixel_cells) {
    const corner at = corner_of(w, square);
    const int8_t *pixels[PLANES];
    for (int i = 0; i < PLANES; i++) {
      const int64_t y = at.y + i / SIDE - w->y.before, x = at.x + i % SIDE - w->x.before;
      const bool inside = y >= 0 && y < w->y.in && x >= 0 && x < w->x.in;
      pixels[i] = inside ? (const int8_t *)p->x + ((at.image * w->y.in + y) * w->x.in + x) * p->in_channels : padding;
    }
    p->tile->kernels->transform_input(planes, plan->image_step, pixels, p->in_channels);
  }
}

/* Adds one share of the input channels, given in cells, to the sums of that many squares. */
static void multiply_planes(const winograd_plan *plan, char *memory, const int32_t *panel, nntc_range cells,
                            int64_t squares) {
  const nntc_blocking *b = &plan->blocking;
  const nntc_integer_tile *tile = b->tile;
  const int64_t columns = tile->columns, tile_sums = ROWS * columns;
  int32_t *filter = (int32_t *)(memory + plan->filter), *products = (int32_t *)(memory + plan->rest);
  tile->kernels->transform_filter(filter, plan->filter_step, panel + cells.begin * columns, b->pixel_cells * columns,
                                  nntc_length(cells) * columns);
  for (int64_t first = 0; first < squares; first += ROWS) {
    const int32_t *rows[ROWS];
    for (int i = 0; i < ROWS; i++) rows[i] = (int32_t *)memory + nntc_min(first + i, squares - 1) * b->pixel_cells;
    nntc_code_tile_fn *multiply =
        squares - first <= NNTC_FEW_CODE_ROWS && tile->multiply_few ? tile->multiply_few : tile->multiply;
    for (int64_t plane = 0; plane < PLANES; plane++) {
      const int64_t start = plane * plan->image_step + cells.begin;
      const nntc_cell_walk walk = {&start, 1, nntc_length(cells), filter + plane * plan->filter_step};
      multiply(&walk, rows, products + plane * tile_sums);
    }
    for (int64_t i = first; i < nntc_min(first + ROWS, squares); i++) {
      tile->kernels->transform_output((int32_t *)(memory + plan->sums) + i * SQUARE * SQUARE * columns,
                                      products + (i - first) * columns, tile_sums, columns, cells.begin != 0);
    }
  }
}

static void store_squares(const nntc_code_product *p, const nntc_requantizer *requantizer, nntc_range squares,
                          nntc_range channels, const int32_t *sums) {
  const nntc_window *w = &p->window;
  for (int64_t square = squares.begin; square < squares.end; square++) {
    const corner at = corner_of(w, square);
    int8_t *outputs[SQUARE * SQUARE], unused[NNTC_MAX_TILE_COLUMNS];
    for (int i = 0; i < SQUARE * SQUARE; i++) {
      const int64_t y = at.y + i / SQUARE, x = at.x + i % SQUARE, pixel = (at.image * w->y.out + y) * w->x.out + x;
      outputs[i] = y < w->y.out && x < w->x.out ? (int8_t *)p->y + pixel * p->out_channels + channels.begin : unused;
    }
    p->tile->kernels->requantize(requantizer, outputs, sums, p->tile->columns, NNTC_COUNT(outputs),
                                 nntc_length(channels));
    sums += NNTC_COUNT(outputs) * p->tile->columns;
  }
}

static void run_task(const void *job, int64_t task, int slot) {
  const winograd_plan *plan = job;
  const nntc_blocking *b = &plan->blocking;
  const nntc_range squares = nntc_share(plan->squares, ROWS, task / b->parts, b->blocks);
  const nntc_range panels = nntc_share(b->panels, 1, task % b->parts, b->parts);
  char *memory = b->scratch + (size_t)slot * b->slot_bytes;
  transform_input_tiles(plan, squares, (int32_t *)memory, (int8_t *)memory + plan->rest);
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    const nntc_range channels = nntc_panel_channels(b, 0, panel);
    if (!b->product->panels) nntc_pack_panel(b, channels, memory + plan->panel, memory + plan->rest);
    nntc_code_panel packed = nntc_read_panel(
        b, b->product->panels ? b->product->panels + nntc_panel_offset(b, 0, panel) : memory + plan->panel);
    packed.requantizer.bias = packed.uncentered_bias;
    for (int64_t cell = 0; cell < b->pixel_cells; cell += CHANNELS_AT_ONCE / 2) {
      multiply_planes(plan, memory, packed.cells,
                      (nntc_range){cell, nntc_min(cell + CHANNELS_AT_ONCE / 2, b->pixel_cells)}, nntc_length(squares));
    }
    store_squares(b->product, &packed.requantizer, squares, channels, (int32_t *)(memory + plan->sums));
  }
}

size_t nntc_code_winograd_scratch_bytes(const nntc_device *device, const nntc_code_product *product) {
  return plan_for(device, product).blocking.slot_bytes * (size_t)device->thread_count;
}

void nntc_code_winograd_run(const nntc_device *device, const nntc_code_product *product, void *scratch) {
  winograd_plan plan = plan_for(device, product);
  plan.blocking.scratch = scratch;
  nntc_threads_run(plan.blocking.threads, nntc_task_count(&plan.blocking), run_task, &plan);
}
