/* The filter gradient as a matrix product: dy transposed, times the image's patches. The patches are unfolded a few
 * at a time as the product packs them, so no unfolded image ever exists. */
#include <string.h>

#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/gemm.h"

enum { PATCHES_AT_ONCE = 32 };

/* A matrix with a row for each output pixel, and a column for each tap and input channel of one group. */
typedef struct {
  const nntc_conv *conv;
  const float *x; /* It points at the group's first channel. */
  int64_t channels;
} patches;

/* Columns whose sources are adjacent in the image: part of one tap, or of one row of the filter. */
typedef struct {
  int64_t tap_y, first_tap_x, last_tap_x, channel, length;
  nntc_range whole; /* The outputs in a row for which none of it is padding. */
} column_run;

static column_run run_at(const patches *source, int64_t column, int64_t limit) {
  const nntc_window_axis *axis = &source->conv->window.x;
  const int64_t tap = column / source->channels;
  column_run run = {
      .tap_y = tap / axis->kernel, .first_tap_x = tap % axis->kernel, .channel = column % source->channels};
  const bool taps_adjoin = axis->dilation == 1 && source->conv->groups == 1;
  run.length = nntc_min((taps_adjoin ? axis->kernel - run.first_tap_x : 1) * source->channels - run.channel, limit);
  run.last_tap_x = run.first_tap_x + (run.channel + run.length - 1) / source->channels;
  run.whole = (nntc_range){nntc_window_outputs_inside(axis, run.first_tap_x).begin,
                           nntc_window_outputs_inside(axis, run.last_tap_x).end};
  return run;
}

/* Copies one run of the patches in one row of outputs. `line` is the image row that it reads, or null for padding. */
static void unfold_row(const patches *source, const nntc_kernels *kernels, const column_run *run, const float *line,
                       nntc_range outputs, float *to, int64_t to_step) {
  const nntc_window_axis *axis = &source->conv->window.x;
  const int64_t pixel = source->conv->in_channels;
  for (int64_t out = outputs.begin, count; out < outputs.end; out += count, to += count * to_step) {
    const int64_t at = nntc_window_source(axis, out, run->first_tap_x) * pixel + run->channel;
    if (line && out >= run->whole.begin && out < run->whole.end) {
      count = nntc_min(run->whole.end, outputs.end) - out;
      kernels->copy_rows(to, to_step, line + at, axis->stride * pixel, count, run->length);
      continue;
    }
    count = 1;
    const int64_t begin = nntc_max(-at, 0), end = line ? nntc_min(axis->in * pixel - at, run->length) : 0;
    memset(to, 0, (size_t)run->length * sizeof *to);
    if (begin < end) kernels->copy_rows(to + begin, 0, line + at + begin, 0, 1, end - begin);
  }
}

static void unfold_run(const patches *source, const nntc_kernels *kernels, const column_run *run, nntc_range rows,
                       float *to, int64_t to_step) {
  const nntc_window *window = &source->conv->window;
  const int64_t line_floats = window->x.in * source->conv->in_channels, first_line = rows.begin / window->x.out;
  int64_t out_x = rows.begin % window->x.out, out_y = first_line % window->y.out, sample = first_line / window->y.out;
  for (int64_t left = nntc_length(rows); left > 0; out_x = 0) {
    const int64_t count = nntc_min(window->x.out - out_x, left), y = nntc_window_source(&window->y, out_y, run->tap_y);
    const float *line = y >= 0 && y < window->y.in ? source->x + (sample * window->y.in + y) * line_floats : NULL;
    unfold_row(source, kernels, run, line, (nntc_range){out_x, out_x + count}, to, to_step);
    to += count * to_step;
    left -= count;
    if (++out_y == window->y.out) {
      out_y = 0;
      sample++;
    }
  }
}

/* Runs go from left to right, so each overwrites what copy_rows spilled past the one before. */
static void pack_patches(const void *context, const nntc_kernels *kernels, const nntc_panels *panels, int64_t row,
                         int64_t column, float *scratch) {
  const int64_t step = panels->columns + kernels->lanes;
  for (int64_t done = 0; done < panels->depth; done += PATCHES_AT_ONCE) {
    const nntc_range rows = {row + done, row + nntc_min(done + PATCHES_AT_ONCE, panels->depth)};
    for (int64_t at = 0; at < panels->columns;) {
      const column_run run = run_at(context, column + at, panels->columns - at);
      unfold_run(context, kernels, &run, rows, scratch + at, step);
      at += run.length;
    }
    kernels->pack(panels, done, nntc_length(rows), (nntc_matrix){scratch, step, 1});
  }
}

static nntc_gemm gemm_of_one_group(const nntc_conv *conv) {
  return (nntc_gemm){.rows = conv->out_channels / conv->groups,
                     .columns = nntc_window_taps(&conv->window) * (conv->in_channels / conv->groups),
                     .depth = conv->batch * nntc_window_out_pixels(&conv->window),
                     .a = {conv->dy, 1, conv->out_channels},
                     .b_packer = {.pack = pack_patches, .scratch_rows = PATCHES_AT_ONCE},
                     .c = conv->result};
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return conv->direction == NNTC_CONV_FILTER_GRADIENT;
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const nntc_gemm gemm = gemm_of_one_group(conv);
  return nntc_gemm_scratch_bytes(device, &gemm);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  patches source = {conv, conv->x, conv->in_channels / conv->groups};
  nntc_gemm gemm = gemm_of_one_group(conv);
  gemm.b_packer.source = &source;
  for (int64_t group = 0; group < conv->groups; group++) {
    nntc_gemm_run(device, &gemm, scratch);
    source.x += source.channels;
    gemm.a.data += gemm.rows;
    gemm.c += gemm.rows * gemm.columns;
  }
}

const nntc_conv_method nntc_conv_patches = {"patches", suits, scratch_bytes, run};
