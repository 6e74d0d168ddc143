#include "tensor/kernels/conv/winograd_plan.h"

#include "tensor/kernels/conv/filter_blocks.h"
#include "tensor/kernels/gemm.h"

enum { MIN_CHANNELS = 16, MIN_BF16_CHANNELS = 64, CHANNELS_OF_LARGE_FILTER = 128, USUAL_BATCH = 10 };

/* Transforming one number of a plane costs about this many multiply-adds. */
enum { IMAGE_COST = 7, FILTER_COST = 5 };
static const double BF16_COST = 0.65; /* Of a multiply-add. */

/* Speed is flat around these sizes, so they lean towards less scratch. */
enum { PLANE_FLOATS = 13312 };                                 /* The budget of a, b and the sums together. */
enum { HELD_DEPTH = 128, HELD_FLOATS = 8192, HELD_ROWS = 12 }; /* Where the filter is transformed once. */
enum { IMAGE_ROWS = 48, IMAGE_COLUMNS = 32, IMAGE_DEPTH = 64 };
enum { FILTER_ROWS = 64, FILTER_COLUMNS = 64, FILTER_DEPTH = 32 };

static int64_t tiled_side(const nntc_conv *conv, const nntc_window_axis *axis) {
  return conv->direction == NNTC_CONV_INPUT_GRADIENT ? axis->in : axis->out;
}

static double products_off_padding(const nntc_window_axis *axis) {
  int64_t count = 0;
  for (int64_t tap = 0; tap < axis->kernel; tap++) {
    const nntc_range outputs = nntc_window_outputs_inside(axis, tap);
    count += nntc_length(outputs);
  }
  return (double)count;
}

/* With fewer channels the transforms take most of the time, so rounding would gain little. */
static bool multiplies_in_bf16(const nntc_device *device, const nntc_conv *conv) {
  return device->bf16 && device->bf16_winograd && nntc_min(conv->in_channels, conv->out_channels) >= MIN_BF16_CHANNELS;
}

int nntc_winograd_tile_for(const nntc_device *device, const nntc_conv *conv) {
  const nntc_window_axis *y = &conv->window.y, *x = &conv->window.x;
  if (conv->groups > 1 || !nntc_window_is_plain_3x3(&conv->window)) return 0;
  if (nntc_min(conv->in_channels, conv->out_channels) < MIN_CHANNELS) return 0;

  /* In multiply-adds for each sample, which bears a share of transforming the filter. */
  const bool counts_batch = conv->direction == NNTC_CONV_FILTER_GRADIENT &&
                            nntc_min(conv->in_channels, conv->out_channels) >= CHANNELS_OF_LARGE_FILTER;
  const double filter_share = (double)FILTER_COST / (double)(counts_batch ? conv->batch : USUAL_BATCH);
  const double pairs = (double)conv->in_channels * (double)conv->out_channels;
  const double per_plane = (multiplies_in_bf16(device, conv) ? BF16_COST : 1) * pairs +
                           IMAGE_COST * (double)(conv->in_channels + conv->out_channels);
  /* It must save a tenth of what the direct method multiplies. */
  double least = 0.9 * (device->bf16 ? BF16_COST : 1) * pairs * products_off_padding(y) * products_off_padding(x);
  int best = 0;
  for (int tile = 2; tile <= 4; tile += 2) {
    const int64_t tiles = nntc_ceil_div(tiled_side(conv, y), tile) * nntc_ceil_div(tiled_side(conv, x), tile);
    const double cost = (tile + 2) * (tile + 2) * ((double)tiles * per_plane + pairs * filter_share);
    if (cost < least) {
      least = cost;
      best = tile;
    }
  }
  return best;
}

typedef struct {
  int64_t rows, columns, depth;
} block_limits;

static block_limits limits_for(const nntc_winograd_plan *plan, bool for_filter) {
  const int64_t width = plan->panel_width;
  if (for_filter) {
    return (block_limits){nntc_even_block(plan->rows, FILTER_ROWS, plan->row_unit),
                          nntc_even_block(plan->columns, FILTER_COLUMNS, width), nntc_min(plan->depth, FILTER_DEPTH)};
  }
  if (plan->depth <= HELD_DEPTH) {
    return (block_limits){nntc_min(plan->rows, HELD_ROWS),
                          nntc_even_block(plan->columns, nntc_min(HELD_FLOATS / plan->depth, HELD_DEPTH), width),
                          plan->depth};
  }
  return (block_limits){nntc_min(plan->rows, IMAGE_ROWS), nntc_even_block(plan->columns, IMAGE_COLUMNS, width),
                        nntc_even_block(plan->depth, IMAGE_DEPTH, NNTC_WINOGRAD_PACKED_DEPTH)};
}

static void choose_blocks(nntc_winograd_plan *plan, block_limits most, bool for_filter) {
  plan->block_rows = nntc_even_block(plan->rows, most.rows, plan->row_unit);
  plan->row_parts = nntc_ceil_div(plan->rows, plan->block_rows);
  plan->block_columns = most.columns;
  plan->block_depth = most.depth;
  plan->a_step = nntc_scratch_floats(for_filter ? plan->block_rows : plan->block_depth);
  plan->a_plane = nntc_plane_floats(plan->a_step * (for_filter ? plan->block_depth : plan->block_rows));
  plan->b_plane = nntc_plane_floats(plan->block_depth * plan->block_columns);
  plan->sums_plane = nntc_plane_floats(plan->block_rows * plan->block_columns);
}

/* Over several blocks of the depth, the sums of a whole band must be kept, which limits its width. */
static void choose_tasks(nntc_winograd_plan *plan, bool for_filter) {
  const int64_t blocks = nntc_ceil_div(plan->columns, plan->block_columns);
  const int64_t room = nntc_max((PLANE_FLOATS - plan->a_plane - plan->b_plane) / plan->sums_plane, 1);
  plan->bands = plan->depth > plan->block_depth ? nntc_ceil_div(blocks, room) : for_filter ? 1 : blocks;
  plan->depth_parts = 1;
  if (for_filter && plan->row_parts * blocks <= plan->slots * 2) {
    plan->depth_parts =
        nntc_clamp(plan->slots / (plan->row_parts * plan->bands), 1, nntc_ceil_div(plan->depth, plan->block_depth));
  }
  const int64_t others = plan->row_parts * plan->depth_parts, panels = nntc_ceil_div(plan->columns, plan->panel_width);
  /* With few tasks, there are more bands until the threads get equal shares. */
  while (plan->bands < panels && others * plan->bands < 4 * plan->slots && others * plan->bands % plan->slots) {
    plan->bands++;
  }
  plan->tasks = others * plan->bands;
}

static void size_scratch(nntc_winograd_plan *plan, const nntc_kernels *kernels, const nntc_conv *conv,
                         block_limits most) {
  const bool for_filter = conv->direction == NNTC_CONV_FILTER_GRADIENT;
  const int64_t blocks = nntc_ceil_div(plan->columns, most.columns), sums = nntc_plane_floats(most.rows * most.columns);
  const int64_t operands = nntc_plane_floats(plan->a_step * (for_filter ? most.depth : most.rows)) + plan->b_plane;
  const int64_t plane =
      plan->depth > most.depth ? nntc_clamp(PLANE_FLOATS, operands + sums, operands + blocks * sums) : operands + sums;
  plan->cell_floats = nntc_scratch_floats(nntc_max(plan->a_step, plan->block_columns));
  const int64_t block_floats = plan->panel_width * nntc_window_taps(&conv->window) * NNTC_WINOGRAD_PACKED_DEPTH;
  plan->packed_floats = for_filter ? 0 : block_floats + nntc_filter_block_scratch_floats(kernels, conv);
  plan->slot_floats = plan->planes * plane + 2 * plan->cell_floats + plan->packed_floats;
  plan->partial_filters =
      for_filter && plan->row_parts * blocks <= plan->slots * 2 ? nntc_max(plan->slots / plan->row_parts - 1, 0) : 0;
}

nntc_winograd_plan nntc_plan_winograd(const nntc_device *device, const nntc_conv *conv) {
  const bool for_filter = conv->direction == NNTC_CONV_FILTER_GRADIENT, forward = conv->direction == NNTC_CONV_FORWARD;
  nntc_winograd_plan plan = {.tile = nntc_winograd_tile_for(device, conv) == 4 ? 4 : 2};
  plan.bf16 = multiplies_in_bf16(device, conv) ? device->bf16 : NULL;
  plan.planes = (plan.tile + 2) * (plan.tile + 2);
  plan.tiles_down = nntc_ceil_div(tiled_side(conv, &conv->window.y), plan.tile);
  plan.tiles_across = nntc_ceil_div(tiled_side(conv, &conv->window.x), plan.tile);
  const int64_t tiles = conv->batch * plan.tiles_down * plan.tiles_across;
  plan.rows = for_filter ? conv->out_channels : tiles;
  plan.columns = forward ? conv->out_channels : conv->in_channels;
  plan.depth = for_filter ? tiles : forward ? conv->in_channels : conv->out_channels;
  plan.panel_width = nntc_panels_for(device->kernels, NULL, 0, plan.columns).width;
  plan.row_unit = for_filter ? device->kernels->lanes : 1;
  const int64_t work = nntc_product_work((tiles + NNTC_TILE_ROWS) * plan.planes, conv->in_channels, conv->out_channels);
  plan.slots = nntc_tasks_for(device->thread_count, work) > 1 ? device->thread_count : 1;

  const block_limits most = limits_for(&plan, for_filter);
  choose_blocks(&plan, most, for_filter);
  choose_tasks(&plan, for_filter);
  size_scratch(&plan, device->kernels, conv, most);
  return plan;
}

nntc_winograd_task nntc_winograd_task_at(const nntc_winograd_plan *plan, int64_t index) {
  const int64_t band = index / plan->row_parts % plan->bands, part = index / plan->row_parts / plan->bands;
  return (nntc_winograd_task){.rows = nntc_share(plan->rows, plan->row_unit, index % plan->row_parts, plan->row_parts),
                              .columns = nntc_share(plan->columns, plan->panel_width, band, plan->bands),
                              .depth = nntc_share(plan->depth, 1, part, plan->depth_parts),
                              .depth_part = part};
}
