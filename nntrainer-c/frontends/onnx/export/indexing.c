/* Writers of the ops that pick elements by index, pad or resample. */
#include <math.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"

static nntc_symbol *write_embedding(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *indices = nntc_symbol_of(e, op->in[0]), *table = nntc_operand_without(e, op->in[1], 0);
  if (indices->dims.rank == NNTC_MAX_RANK) indices = nntc_operand_without(e, op->in[0], 0);
  nntc_dims dims = indices->dims;
  dims.dims[dims.rank++] = nntc_dims_of(e, op->in[1]).dims[1];
  return nntc_with_dims(NNTC_NODE(e->b, "Gather", table, indices), dims);
}

static nntc_symbol *write_gather(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *indices = nntc_operand_without(e, op->in[0], 0), *x = nntc_operand_without(e, op->in[1], 0);
  const int axis = ((const nntc_gather_params *)op->params)->axis;
  return nntc_with_int(e->b, NNTC_NODE(e->b, "GatherElements", x, indices), "axis", axis);
}

/* The amounts are listed for all axes, since ONNX Runtime's optimizer overlooks a list of some. */
nntc_symbol *nntc_pad_node(nntc_exporter *e, nntc_symbol *x, int axis, nntc_size before, nntc_size after,
                           const char *mode) {
  nntc_graph_builder *b = e->b;
  nntc_dims sides[] = {x->dims, x->dims}, padded = x->dims;
  int64_t fixed[2 * NNTC_MAX_RANK] = {0};
  for (int i = 0; i < padded.rank; i++) sides[0].dims[i] = sides[1].dims[i] = nntc_fixed_size(e, 0);
  sides[0].dims[axis] = before;
  sides[1].dims[axis] = after;
  fixed[axis] = before->in_trace[0];
  fixed[padded.rank + axis] = after->in_trace[0];
  nntc_symbol *pads = nntc_ints_literal(b, fixed, 2 * padded.rank);
  if (before->is_free || after->is_free) {
    nntc_symbol *starts = nntc_dims_symbol(e, &sides[0]);
    pads = nntc_with_int(b, NNTC_NODE(b, "Concat", starts, nntc_dims_symbol(e, &sides[1])), "axis", 0);
  }
  padded.dims[axis] = nntc_combine_sizes(e, nntc_combine_sizes(e, padded.dims[axis], '+', before), '+', after);
  return nntc_with_dims(nntc_with_string(b, NNTC_NODE(b, "Pad", x, pads), "mode", mode), padded);
}

/* An nntc_index_map in all traces, with the sizes of the axis in the input and in the output. */
typedef struct {
  nntc_size first, step, period, period_step, length, count;
  nntc_pad_mode outside;
} traced_map;

static bool is_slice(const nntc_exporter *e, const traced_map *map) {
  bool is_inside = nntc_size_is(map->period, 0) && !map->step->is_free && !nntc_size_is(map->step, 0);
  for (int i = 0; i < e->trace_count; i++) {
    const int64_t first = map->first->in_trace[i],
                  last = first + (map->count->in_trace[i] - 1) * map->step->in_trace[i];
    is_inside &= nntc_min(first, last) >= 0 && nntc_max(first, last) < map->length->in_trace[i];
  }
  return is_inside;
}

/* The end is counted from the back of the axis, where one before its start can be expressed. */
static nntc_symbol *strided_slice(nntc_exporter *e, nntc_symbol *x, int axis, const traced_map *map) {
  nntc_graph_builder *b = e->b;
  const int64_t step = map->step->in_trace[0];
  int64_t ends[NNTC_MAX_TRACES] = {0};
  bool reaches_end = true;
  for (int i = 0; i < e->trace_count; i++) {
    const int64_t next = map->first->in_trace[i] + map->count->in_trace[i] * step;
    reaches_end &= next < 0 || next >= map->length->in_trace[i];
    ends[i] = step > 0 ? next : next - map->length->in_trace[i];
  }
  nntc_symbol *starts = nntc_size_symbol(e, map->first), *axes = NNTC_INTS(b, axis), *steps = NNTC_INTS(b, step);
  nntc_symbol *end =
      reaches_end ? NNTC_INTS(b, step > 0 ? INT64_MAX : -INT64_MAX) : nntc_size_symbol(e, nntc_size_from(e, ends));
  return NNTC_NODE(b, "Slice", x, starts, end, axes, steps);
}

/* Returns null unless the map only adds to the ends of the axis. */
static nntc_symbol *padding(nntc_exporter *e, nntc_symbol *x, int axis, const traced_map *map) {
  static const char *const modes[] = {
      [NNTC_PAD_ZEROS] = "constant", [NNTC_PAD_REFLECT] = "reflect", [NNTC_PAD_EDGE] = "edge"};
  nntc_size before = nntc_combine_sizes(e, nntc_fixed_size(e, 0), '-', map->first);
  nntc_size after = nntc_combine_sizes(e, nntc_combine_sizes(e, map->count, '-', map->length), '-', before);
  bool pads = nntc_size_is(map->period, 0) && nntc_size_is(map->step, 1) && map->outside != NNTC_PAD_WRAP;
  for (int i = 0; i < e->trace_count; i++) {
    pads &= nntc_min(before->in_trace[i], after->in_trace[i]) >= 0;
    pads &= map->outside != NNTC_PAD_REFLECT ||
            nntc_max(before->in_trace[i], after->in_trace[i]) < map->length->in_trace[i];
  }
  return pads ? nntc_pad_node(e, x, axis, before, after, modes[map->outside]) : NULL;
}

static nntc_symbol *with_size(nntc_exporter *e, const char *op_type, nntc_symbol *x, nntc_size size) {
  return NNTC_NODE(e->b, op_type, x, nntc_size_symbol(e, size));
}

static nntc_symbol *unbounded_indices(nntc_exporter *e, const traced_map *map) {
  nntc_symbol *i = nntc_range_symbol(e, map->count);
  const bool has_period = !nntc_size_is(map->period, 0);
  nntc_symbol *indices = with_size(e, "Mul", has_period ? with_size(e, "Mod", i, map->period) : i, map->step);
  if (has_period) {
    nntc_symbol *offsets = with_size(e, "Mul", with_size(e, "Div", i, map->period), map->period_step);
    indices = NNTC_NODE(e->b, "Add", indices, offsets);
  }
  return with_size(e, "Add", indices, map->first);
}

/* Zeros are read from one that is added at each end of the axis. */
static nntc_symbol *gather_by_formula(nntc_exporter *e, nntc_symbol *x, int axis, const traced_map *map) {
  nntc_size zero = nntc_fixed_size(e, 0), one = nntc_fixed_size(e, 1);
  nntc_size last = nntc_combine_sizes(e, map->length, map->outside == NNTC_PAD_ZEROS ? '+' : '-', one);
  nntc_symbol *indices = unbounded_indices(e, map);
  if (map->outside == NNTC_PAD_ZEROS) {
    x = nntc_pad_node(e, x, axis, one, one, "constant");
    indices = with_size(e, "Add", indices, one);
  }
  if (map->outside == NNTC_PAD_WRAP) {
    indices = with_size(e, "Mod", indices, map->length);
  } else if (map->outside == NNTC_PAD_REFLECT) {
    nntc_size cycle = nntc_combine_sizes(e, nntc_combine_sizes(e, last, '+', last), '>', one);
    nntc_symbol *phase = with_size(e, "Mod", indices, cycle);
    indices = NNTC_NODE(e->b, "Min", phase, NNTC_NODE(e->b, "Sub", nntc_size_symbol(e, cycle), phase));
  } else {
    indices = with_size(e, "Min", with_size(e, "Max", indices, zero), last);
  }
  return nntc_with_int(e->b, NNTC_NODE(e->b, "Gather", x, indices), "axis", axis);
}

static nntc_symbol *scatter(nntc_exporter *e, const nntc_op *op, nntc_symbol *x) {
  nntc_graph_builder *b = e->b;
  const nntc_take_params *p = op->params;
  const nntc_dims result = nntc_dims_of(e, op->out[0]);
  nntc_dims along = x->dims;
  for (int axis = 0; axis < along.rank; axis++) {
    if (axis != p->along.axis) along.dims[axis] = nntc_fixed_size(e, 1);
  }
  nntc_symbol *indices = nntc_operand_as(e, op->in[1], along);
  indices = NNTC_NODE(b, "Expand", indices, nntc_dims_symbol(e, &x->dims));
  const nntc_onnx_type type = nntc_computed_type(nntc_tensor_of(e->g, op->out[0])->dtype);
  nntc_symbol *zero = nntc_bytes_literal(b, type, (nntc_shape){0}, &(int64_t){0});
  nntc_symbol *y =
      NNTC_NODE(b, "ScatterElements", NNTC_NODE(b, "Expand", zero, nntc_dims_symbol(e, &result)), indices, x);
  nntc_with_string(b, y, "reduction", p->direction == NNTC_SCATTERS_SUMS ? "add" : "none");
  return nntc_with_int(b, y, "axis", p->along.axis);
}

static nntc_symbol *write_take(nntc_exporter *e, const nntc_op *op) {
  const nntc_take_params *p = op->params;
  const int axis = p->along.axis;
  nntc_symbol *x = nntc_operand_without(e, op->in[0], 0);
  if (p->direction != NNTC_GATHERS) return p->has_indices ? scatter(e, op, x) : NULL;
  if (p->has_indices) {
    return nntc_with_int(e->b, NNTC_NODE(e->b, "Gather", x, nntc_operand_without(e, op->in[1], 0)), "axis", axis);
  }
  const traced_map map = {nntc_size_in_params(e, op, &p->map.first),
                          nntc_size_in_params(e, op, &p->map.step),
                          nntc_size_in_params(e, op, &p->map.period),
                          nntc_size_in_params(e, op, &p->map.period_step),
                          nntc_dims_of(e, op->in[0]).dims[axis],
                          nntc_size_in_params(e, op, &p->along.size),
                          p->map.outside};
  if (is_slice(e, &map)) return strided_slice(e, x, axis, &map);
  nntc_symbol *padded = padding(e, x, axis, &map);
  return padded ? padded : gather_by_formula(e, x, axis, &map);
}

static nntc_symbol *with_resampling(nntc_graph_builder *b, nntc_symbol *y, const nntc_resampling *how) {
  static const char *const filters[] = {[NNTC_NEAREST] = "nearest", [NNTC_LINEAR] = "linear", [NNTC_CUBIC] = "cubic"};
  static const char *const roundings[] = {[NNTC_ROUND_HALF_DOWN] = "round_prefer_floor",
                                          [NNTC_ROUND_HALF_UP] = "round_prefer_ceil",
                                          [NNTC_ROUND_DOWN] = "floor",
                                          [NNTC_ROUND_UP] = "ceil"};
  static const char *const coordinates[] = {
      [NNTC_HALF_PIXEL] = "half_pixel",       [NNTC_HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric",
      [NNTC_ALIGN_CORNERS] = "align_corners", [NNTC_PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
      [NNTC_ASYMMETRIC] = "asymmetric",       [NNTC_CROP_AND_RESIZE] = "tf_crop_and_resize"};
  nntc_with_string(b, y, "mode", filters[how->filter]);
  if (how->filter == NNTC_NEAREST) nntc_with_string(b, y, "nearest_mode", roundings[how->rounding]);
  if (how->filter == NNTC_CUBIC) nntc_with_float(b, y, "cubic_coeff_a", how->cubic_coefficient);
  if (how->filter != NNTC_NEAREST && how->antialias) nntc_with_int(b, y, "antialias", 1);
  if (how->filter != NNTC_NEAREST && how->excludes_outside) nntc_with_int(b, y, "exclude_outside", 1);
  return nntc_with_string(b, y, "coordinate_transformation_mode", coordinates[how->coordinates]);
}

static nntc_symbol *write_upsample(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_upsample_params *p = op->params;
  const float scales[] = {1, 1, (float)p->factors[0], (float)p->factors[1]};
  const nntc_resampling nearest = {NNTC_NEAREST, NNTC_ASYMMETRIC, NNTC_ROUND_DOWN}, linear = {NNTC_LINEAR};
  nntc_symbol *x = nntc_operand_without(e, op->in[0], 0);
  nntc_symbol *y = NNTC_NODE(b, "Resize", x, NULL, nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(4), scales));
  return with_resampling(b, y, p->bilinear ? &linear : &nearest);
}

static bool resizes_alike(const nntc_resize_params *a, const nntc_resize_params *b) {
  const nntc_resampling *x = &a->how, *y = &b->how;
  return a->along.axis != b->along.axis && x->filter == y->filter && x->coordinates == y->coordinates &&
         x->rounding == y->rounding && x->cubic_coefficient == y->cubic_coefficient && x->antialias == y->antialias &&
         x->excludes_outside == y->excludes_outside;
}

/* Whether the op's scale is the same in all traces, and gives the size of the output as Resize computes it. */
static bool goes_by_scale(nntc_exporter *e, const nntc_op *op) {
  const nntc_resize_params *first = op->params;
  nntc_size length = nntc_dims_of(e, op->in[0]).dims[first->along.axis];
  for (int i = 0; i < e->trace_count; i++) {
    const nntc_resize_params *p = nntc_op_in_trace(e, op, i)->params;
    if (p->how.scale != first->how.scale) return false;
    if ((int64_t)((float)length->in_trace[i] * p->how.scale) != p->along.size) return false;
  }
  return true;
}

/* Ops that resize one axis after another become one node. */
static nntc_symbol *write_resize(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_dims result = nntc_dims_of(e, op->out[0]);
  const nntc_op *ops[] = {op, e->values[op->in[0]].producer};
  const int count = nntc_op_is_named(ops[1], "resize") && resizes_alike(op->params, ops[1]->params) ? 2 : 1;
  float scales[NNTC_MAX_RANK], region[2 * NNTC_MAX_RANK] = {0};
  for (int axis = 0; axis < result.rank; axis++) scales[axis] = region[result.rank + axis] = 1;
  bool has_scales = true;
  for (int i = 0; i < count; i++) {
    const nntc_resize_params *p = ops[i]->params;
    has_scales &= goes_by_scale(e, ops[i]);
    scales[p->along.axis] = p->how.scale;
    region[p->along.axis] = p->how.crop.low;
    region[result.rank + p->along.axis] = p->how.crop.high;
  }
  const nntc_resampling *how = &((const nntc_resize_params *)op->params)->how;
  nntc_symbol *in[4] = {nntc_operand_without(e, ops[count - 1]->in[0], 0)};
  if (how->coordinates == NNTC_CROP_AND_RESIZE) {
    in[1] = nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(2 * (int64_t)result.rank), region);
  }
  if (has_scales) {
    in[2] = nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(result.rank), scales);
  } else {
    in[3] = nntc_dims_symbol(e, &result);
  }
  return with_resampling(b, nntc_append_node(b, "Resize", in, NNTC_COUNT(in)), how);
}

const nntc_op_writer_row nntc_indexing_writers[] = {
    {"embedding", write_embedding}, {"gather", write_gather}, {"take", write_take},
    {"upsample", write_upsample},   {"resize", write_resize}, {0},
};
