/* A 1 by 1 convolution whose filter stays in the cache beside a block of pixels. The products prefetch the next block,
 * so the passes between them do not wait for memory. */
#include <string.h>

#include "tensor/kernels/conv/fused.h"
#include "tensor/kernels/gemm.h"

enum {
  MAX_FILTER_FLOATS = 16384, /* With more, the passes over memory matter less than the matrix product's own blocking. */
  BLOCK_FLOATS = 24576,      /* On the side with more channels. */
  BLOCK_UNIT = 8 * NNTC_TILE_ROWS,
  MAX_BLOCK_PIXELS = 4 * BLOCK_UNIT,
};

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return nntc_conv_pointwise.suits(device, conv) && !device->bf16 && device->blas_choice == NNTC_BLAS_NEVER &&
         conv->in_channels * conv->out_channels <= MAX_FILTER_FLOATS &&
         nntc_max(conv->in_channels, conv->out_channels) <= BLOCK_FLOATS / BLOCK_UNIT;
}

static int64_t block_pixels(const nntc_conv *conv) {
  const int64_t pixels = BLOCK_FLOATS / nntc_max(conv->in_channels, conv->out_channels);
  const int64_t all = conv->batch * nntc_window_in_pixels(&conv->window);
  return nntc_min(nntc_clamp(nntc_round_up(pixels, BLOCK_UNIT), BLOCK_UNIT, MAX_BLOCK_PIXELS), all);
}

/* The filter, as the right operand of the product that gives the result. */
static nntc_panels filter_panels(const nntc_kernels *kernels, const nntc_conv *conv, const float *data) {
  const bool forward = conv->direction == NNTC_CONV_FORWARD;
  return nntc_panels_for(kernels, (float *)data, forward ? conv->in_channels : conv->out_channels,
                         forward ? conv->out_channels : conv->in_channels);
}

static int64_t packed_floats(const nntc_kernels *kernels, const nntc_conv *conv) {
  const nntc_panels panels = filter_panels(kernels, conv, NULL);
  return nntc_panels_floats(kernels, panels.depth, panels.columns);
}

static void pack(const nntc_kernels *kernels, const nntc_conv *conv, float *packed) {
  const nntc_panels panels = filter_panels(kernels, conv, packed);
  const nntc_matrix filter = {conv->filter, conv->in_channels, 1};
  kernels->pack(&panels, 0, panels.depth, conv->direction == NNTC_CONV_FORWARD ? nntc_transposed(filter) : filter);
}

/* A product reads its right operand in whole vectors, so a block has one to spare. */
static int64_t block_floats(const nntc_kernels *kernels, const nntc_conv *conv, int64_t channels) {
  return nntc_scratch_floats(block_pixels(conv) * channels + kernels->lanes);
}

static int64_t task_floats(const nntc_kernels *kernels, const nntc_conv *conv) {
  const int64_t x_floats = block_floats(kernels, conv, conv->in_channels);
  if (conv->direction == NNTC_CONV_FORWARD) return x_floats;
  return x_floats + block_floats(kernels, conv, conv->out_channels) + 2 * conv->in_channels;
}

/* In the filter's gradient the side with fewer channels is the right operand, which is read again and again. So for
 * more inputs than outputs, the gradient is summed transposed. */
static bool sums_transposed(const nntc_conv *conv) { return conv->in_channels > conv->out_channels; }

static void unpack(const nntc_kernels *kernels, const nntc_conv *conv, float *filter_gradient, const float *sum) {
  const int64_t in = conv->in_channels, out = conv->out_channels;
  if (sums_transposed(conv)) {
    kernels->transpose(filter_gradient, in, sum, out, in, out);
  } else {
    memcpy(filter_gradient, sum, (size_t)(in * out) * sizeof *sum);
  }
}

/* Some pixels of a task, and those that follow them. */
typedef struct {
  int64_t first, count, next_count;
} block;

static nntc_prefetch_range next_block_of(const float *image, int64_t channels, block at, bool for_writing) {
  if (!image || !at.next_count) return (nntc_prefetch_range){0};
  return (nntc_prefetch_range){image + (at.first + at.count) * channels, 1, at.next_count * channels, 0, for_writing};
}

/* Multiplies a block of x or of dy by the filter, into the result. */
static void multiply_by_filter(const nntc_fused_task *task, block at, const float *a) {
  const nntc_conv *conv = &task->fused->conv;
  const float *source = conv->direction == NNTC_CONV_FORWARD ? conv->x : conv->dy;
  const nntc_panels b = filter_panels(task->kernels, conv, task->packed_filter);
  task->kernels->prefetching_product(&(nntc_product){
      .rows = at.count,
      .columns = b.columns,
      .depth = b.depth,
      .a = {a, b.depth, 1},
      .b = b.data,
      .b_step = b.width,
      .panel_step = b.width * b.depth,
      .c = conv->result + at.first * b.columns,
      .c_step = b.columns,
      .bias = conv->bias,
      .ahead = {next_block_of(source, b.depth, at, false), next_block_of(conv->result, b.columns, at, true)}});
}

static const float *normalized_input(const nntc_fused_task *task, block at) {
  const nntc_conv *conv = &task->fused->conv;
  const float *x = conv->x + at.first * conv->in_channels;
  if (!conv->prologue) return x;
  task->kernels->normalize(conv->prologue, task->scratch, x, at.count);
  return task->scratch;
}

static void run_forward(const nntc_fused_task *task, block at, int64_t earlier_pixels) {
  const nntc_conv *conv = &task->fused->conv;
  multiply_by_filter(task, at, normalized_input(task, at));
  task->kernels->column_moments(task->sums[0], task->sums[1], conv->result + at.first * conv->out_channels, at.count,
                                conv->out_channels, earlier_pixels);
}

/* `room` is the scratch for the right operand, which is copied there if it cannot be read in whole vectors. */
static void add_to_filter_gradient(const nntc_fused_task *task, block at, nntc_matrix a, nntc_matrix b, float *room) {
  const nntc_fused_conv *fused = task->fused;
  const nntc_conv *conv = &fused->conv;
  if (b.row_step % task->kernels->lanes && b.data != room) {
    b.data = memcpy(room, b.data, (size_t)(at.count * b.row_step) * sizeof *room);
  }
  const float *y = fused->output_norm ? fused->output_norm->x : NULL;
  task->kernels->prefetching_product(&(nntc_product){.rows = a.row_step,
                                                     .columns = b.row_step,
                                                     .depth = at.count,
                                                     .a = nntc_transposed(a),
                                                     .b = b.data,
                                                     .b_step = b.row_step,
                                                     .panel_step = task->kernels->panel_width,
                                                     .c = task->filter_gradient,
                                                     .c_step = b.row_step,
                                                     .accumulate = true,
                                                     .ahead = {next_block_of(conv->x, conv->in_channels, at, false),
                                                               next_block_of(y, conv->out_channels, at, false)}});
}

static void run_backward(const nntc_fused_task *task, block at) {
  const nntc_kernels *kernels = task->kernels;
  const nntc_conv *conv = &task->fused->conv;
  const nntc_normalization_gradient *norm = task->fused->output_norm;
  const int64_t in = conv->in_channels, out = conv->out_channels;
  float *dy_room = task->scratch + block_floats(kernels, conv, in), *sums = dy_room + block_floats(kernels, conv, out);
  nntc_matrix dy = {conv->dy + at.first * out, out, 1};
  if (norm) {
    kernels->normalize_gradient(&norm->by, norm->coefficient, norm->offset, dy_room, dy.data, norm->x + at.first * out,
                                at.count);
    dy.data = dy_room;
  }
  multiply_by_filter(task, at, dy.data);
  if (conv->prologue) {
    kernels->normalize_sums(conv->prologue, sums, sums + in, conv->result + at.first * in, conv->x + at.first * in,
                            at.count);
    for (int64_t i = 0; i < 2; i++) kernels->add(task->sums[i], task->sums[i], sums + i * in, in, false);
  }
  const nntc_matrix x = {normalized_input(task, at), in, 1};
  if (sums_transposed(conv)) {
    add_to_filter_gradient(task, at, x, dy, dy_room);
  } else {
    add_to_filter_gradient(task, at, dy, x, task->scratch);
  }
}

static void run(const nntc_fused_task *task) {
  const nntc_conv *conv = &task->fused->conv;
  const int64_t width = conv->window.x.in, begin = task->lines.begin * width, end = task->lines.end * width;
  const int64_t most = block_pixels(conv);
  for (block at = {begin, nntc_min(most, end - begin)}; at.count; at = (block){at.first + at.count, at.next_count}) {
    at.next_count = nntc_min(most, end - at.first - at.count);
    if (conv->direction == NNTC_CONV_FORWARD) {
      run_forward(task, at, at.first - begin);
    } else {
      run_backward(task, at);
    }
  }
}

const nntc_fused_method nntc_fused_pointwise = {suits, packed_floats, task_floats, pack, run, unpack};
