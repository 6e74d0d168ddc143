#include "tensor/kernels/encoded_weights.h"

#include <string.h>

#include "tensor/quant/groups.h"

enum { ROWS_AT_ONCE = 8, RUN_FLOATS = 256 };

static int64_t row_length(const nntc_tensor *weight) {
  return nntc_shape_product(&weight->shape, 1, weight->shape.rank);
}

static void decode_rows(const nntc_tensor *weight, int64_t row, int64_t rows, int64_t column, int64_t columns,
                        float *to) {
  for (int64_t i = 0; i < rows; i++) {
    nntc_tensor_decode(weight, (row + i) * row_length(weight) + column, columns, to + i * columns);
  }
}

static void pack_as_is(const void *weight, const nntc_kernels *kernels, const nntc_panels *panels, int64_t row,
                       int64_t column, float *scratch) {
  for (int64_t done = 0; done < panels->depth; done += ROWS_AT_ONCE) {
    const int64_t rows = nntc_min(panels->depth - done, ROWS_AT_ONCE);
    decode_rows(weight, row + done, rows, column, panels->columns, scratch);
    kernels->pack(panels, done, rows, (nntc_matrix){scratch, panels->columns, 1});
  }
}

static nntc_panels one_panel(const nntc_panels *panels, int64_t column) {
  return (nntc_panels){panels->data + column * panels->depth, panels->depth,
                       nntc_min(panels->width, panels->columns - column), panels->width};
}

static void pack_transposed(const void *weight, const nntc_kernels *kernels, const nntc_panels *panels, int64_t row,
                            int64_t column, float *scratch) {
  for (int64_t at = 0; at < panels->columns; at += panels->width) {
    const nntc_panels panel = one_panel(panels, at);
    for (int64_t done = 0; done < panels->depth; done += RUN_FLOATS) {
      const int64_t depth = nntc_min(panels->depth - done, RUN_FLOATS);
      decode_rows(weight, column + at, panel.columns, row + done, depth, scratch);
      kernels->pack(&panel, done, depth, (nntc_matrix){scratch, 1, depth});
    }
  }
}

nntc_packer nntc_encoded_matrix_packer(const nntc_kernels *kernels, const nntc_tensor *weight, bool transposed) {
  if (!transposed) return (nntc_packer){pack_as_is, weight, .scratch_rows = ROWS_AT_ONCE};
  return (nntc_packer){pack_transposed, weight,
                       .scratch_floats = kernels->panel_width * nntc_min(row_length(weight), RUN_FLOATS)};
}

static int64_t taps_of(const nntc_tensor *filter) { return nntc_shape_product(&filter->shape, 2, filter->shape.rank); }

static int64_t inputs_at_once(const nntc_tensor *filter) {
  return nntc_clamp(RUN_FLOATS / taps_of(filter), 1, filter->shape.dims[1]);
}

int64_t nntc_encoded_filter_scratch_floats(const nntc_kernels *kernels, const nntc_tensor *filter) {
  return nntc_scratch_floats(kernels->panel_width * inputs_at_once(filter) * taps_of(filter));
}

/* The taps of one output and input are neighbours in the filter, and each goes to its own range of the panel. */
static void pack_filter_panel(const nntc_kernels *kernels, const nntc_panels *panel, nntc_filter_part part,
                              float *scratch) {
  const int64_t taps = taps_of(part.filter), tap_step = part.depth * panel->width;
  if (panel->columns % kernels->lanes) memset(panel->data, 0, (size_t)(taps * tap_step) * sizeof(float));
  for (int64_t done = 0, count; done < part.depth; done += count) {
    count = part.columns_are_outputs ? nntc_min(part.depth - done, inputs_at_once(part.filter)) : 1;
    if (part.columns_are_outputs) {
      decode_rows(part.filter, part.first_out, panel->columns, (part.first_in + done) * taps, count * taps, scratch);
    } else {
      decode_rows(part.filter, part.first_out + done, 1, part.first_in * taps, panel->columns * taps, scratch);
    }
    for (int64_t i = 0; i < count; i++) {
      kernels->transpose(panel->data + (done + i) * panel->width, tap_step, scratch + i * taps, count * taps,
                         panel->columns, taps);
    }
  }
}

void nntc_pack_encoded_filter(const nntc_kernels *kernels, const nntc_panels *panels, nntc_filter_part part,
                              float *scratch) {
  for (int64_t at = 0; at < panels->columns; at += panels->width) {
    const nntc_panels panel = one_panel(panels, at);
    pack_filter_panel(kernels, &panel, part, scratch);
    *(part.columns_are_outputs ? &part.first_out : &part.first_in) += panels->width;
  }
}
