/* The operators that select parts of a tensor, pad it or write into it. */
#include <inttypes.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"

/* Larger pads, steps and repeats cannot be meant, and sums of smaller ones cannot overflow. */
static const int64_t LARGEST_SIZE = INT64_C(1) << 48;

static nntc_onnx_value slice_axis(const nntc_onnx_call *c, nntc_onnx_value x, int axis, nntc_range given,
                                  int64_t step) {
  const int64_t length = x.shape.dims[axis], backward = step < 0;
  if (!step) return NNTC_ONNX_REFUSE(c, "a step is 0");
  if (!length) return x;
  step = nntc_clamp(step, -length, length);
  const int64_t first = nntc_clamp(given.begin < 0 ? given.begin + length : given.begin, 0, length - backward);
  const int64_t end = nntc_clamp(given.end < 0 ? given.end + length : given.end, -backward, length - backward);
  const int64_t span = backward ? first - end : end - first;
  const int64_t size = span > 0 ? (span - 1) / (backward ? -step : step) + 1 : 0;
  return nntc_onnx_take_by_map(c, x, axis, size, (nntc_index_map){first, step});
}

static nntc_onnx_value trace_slice(nntc_onnx_call *c) {
  nntc_onnx_value x = c->in[0];
  const nntc_onnx_list starts = nntc_onnx_list_of(c, c->in[1], "starts"), ends = nntc_onnx_list_of(c, c->in[2], "ends");
  const nntc_onnx_list axes = nntc_onnx_axes(c, c->in[3], x.shape.rank, starts.count);
  const nntc_onnx_list steps = nntc_onnx_list_of(c, c->in[4], "steps");
  if (ends.count != starts.count || axes.count != starts.count || (steps.count && steps.count != starts.count)) {
    return NNTC_ONNX_REFUSE(c, "starts, ends, axes and steps must be equally long");
  }
  for (int i = 0; i < starts.count; i++) {
    x = slice_axis(c, x, (int)axes.items[i], (nntc_range){starts.items[i], ends.items[i]},
                   steps.count ? steps.items[i] : 1);
  }
  return x;
}

/* The parts have the listed sizes if those are present. Otherwise they have the size `each`, but for the last. */
static void split(const nntc_onnx_call *c, int axis, const nntc_onnx_value *sizes, int64_t each, nntc_onnx_value *parts,
                  size_t count) {
  const int64_t length = c->in[0].shape.dims[axis];
  bool fits = !sizes || nntc_onnx_elements(sizes) == (int64_t)count;
  int64_t begin = 0;
  for (size_t i = 0; fits && i < count; i++) {
    const int64_t size = sizes ? nntc_onnx_integer_at(sizes, (int64_t)i) : nntc_min(each, length - begin);
    fits = size >= 0 && size <= length - begin;
    if (!fits) break;
    parts[i] = nntc_onnx_slice(c, c->in[0], axis, begin, size);
    begin += size;
  }
  if (fits && begin == length) return;
  (void)NNTC_GRAPH_FAIL(c->g, "the sizes do not split an axis of size %" PRId64 " into %zu parts", length, count);
}

static nntc_onnx_value trace_split(nntc_onnx_call *c) {
  const nntc_onnx_value sizes = nntc_onnx_input_or_attribute(c, 1, "split");
  const int64_t count = (int64_t)c->output_count;
  int axis;
  if (!nntc_onnx_axis_attribute(c, 0, c->in[0].shape.rank, &axis)) return (nntc_onnx_value){0};
  if (!count || nntc_onnx_int(c, "num_outputs", count) != count) {
    return NNTC_ONNX_REFUSE(c, "num_outputs is not the number of its outputs");
  }
  const int64_t length = c->in[0].shape.dims[axis];
  split(c, axis, sizes.kind == NNTC_ONNX_ABSENT ? NULL : &sizes, length / count + (length % count != 0), c->out,
        c->output_count);
  return c->out[0];
}

static nntc_onnx_value trace_split_to_sequence(nntc_onnx_call *c) {
  const nntc_onnx_value *sizes = &c->in[1];
  const bool has_sizes = sizes->kind != NNTC_ONNX_ABSENT, is_list = has_sizes && sizes->shape.rank;
  const bool keeps_axis = nntc_onnx_int(c, "keepdims", 1) || has_sizes;
  const int64_t each = has_sizes && !is_list ? nntc_onnx_integer_at(sizes, 0) : 1;
  int axis;
  if (!nntc_onnx_axis_attribute(c, 0, c->in[0].shape.rank, &axis)) return (nntc_onnx_value){0};
  if (each < 1) return NNTC_ONNX_REFUSE(c, "the size of a part must be positive");
  const int64_t length = c->in[0].shape.dims[axis];
  const int64_t count = is_list ? nntc_onnx_elements(sizes) : length / each + (length % each != 0);
  if (count > UINT16_MAX) return NNTC_ONNX_REFUSE(c, "sequences of more than %d tensors are not supported", UINT16_MAX);
  nntc_onnx_value *parts = nntc_onnx_allocate(c, (size_t)count + 1, sizeof *parts);
  if (!parts) return (nntc_onnx_value){0};
  split(c, axis, is_list ? sizes : NULL, each, parts, (size_t)count);
  for (int64_t i = 0; !keeps_axis && i < count; i++) parts[i] = nntc_onnx_remove_axes(c, parts[i], NNTC_AXIS(axis));
  return (nntc_onnx_value){NNTC_ONNX_SEQUENCE, c->in[0].type, .items = parts, .count = (size_t)count};
}

static nntc_onnx_value trace_sequence_at(nntc_onnx_call *c) {
  const nntc_onnx_value position = nntc_onnx_reshape(c, c->in[1], (nntc_shape){0});
  const nntc_onnx_value index = nntc_onnx_wrap_indices(c, position, (int64_t)c->in[0].count);
  return nntc_onnx_failed(c) ? index : c->in[0].items[nntc_onnx_integer_at(&index, 0)];
}

/* Negative pads crop, before the other end is padded. */
static nntc_onnx_value pad_axis(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t before, int64_t after,
                                nntc_pad_mode mode) {
  const int64_t length = x.shape.dims[axis];
  if (!before && !after) return x;
  if (nntc_min(before, after) < -LARGEST_SIZE || nntc_max(nntc_max(before, after), length) > LARGEST_SIZE ||
      length + before + after < 0) {
    return NNTC_ONNX_REFUSE(c, "the pads %" PRId64 " and %" PRId64 " do not suit an axis of size %" PRId64, before,
                            after, length);
  }
  const int64_t size = length + before + after;
  if (mode == NNTC_PAD_ZEROS) return nntc_onnx_take_or_fill(c, x, axis, size, (nntc_index_map){-before, 1}, c->in[2]);
  const int64_t kept = length + nntc_min(before, 0) + nntc_min(after, 0);
  if (kept < 1) return NNTC_ONNX_REFUSE(c, "an empty axis can be padded only with a constant");
  x = nntc_onnx_slice(c, x, axis, -nntc_min(before, 0), kept);
  return nntc_onnx_take_by_map(c, x, axis, size, (nntc_index_map){-nntc_max(before, 0), 1, .outside = mode});
}

static nntc_onnx_value trace_pad(nntc_onnx_call *c) {
  static const char *const modes[] = {[NNTC_PAD_ZEROS] = "constant",
                                      [NNTC_PAD_REFLECT] = "reflect",
                                      [NNTC_PAD_EDGE] = "edge",
                                      [NNTC_PAD_WRAP] = "wrap",
                                      NULL};
  nntc_onnx_value x = c->in[0];
  const nntc_pad_mode mode = (nntc_pad_mode)nntc_onnx_choice(c, "mode", modes);
  const nntc_onnx_list pads = nntc_onnx_list_of(c, c->in[1], "pads");
  const nntc_onnx_list axes = nntc_onnx_axes(c, c->in[3], x.shape.rank, x.shape.rank);
  if (pads.count != 2 * axes.count)
    return NNTC_ONNX_REFUSE(c, "'pads' must have two entries for each of %d axes", axes.count);
  for (int i = axes.count; i-- && !nntc_onnx_failed(c);) {
    x = pad_axis(c, x, (int)axes.items[i], pads.items[i], pads.items[axes.count + i], mode);
  }
  return x;
}

/* An axis of size 1 is broadcast, since copies along it may then stand for the samples of a batch. */
static nntc_onnx_value trace_tile(nntc_onnx_call *c) {
  nntc_onnx_value x = c->in[0];
  const nntc_onnx_list repeats = nntc_onnx_list_of(c, c->in[1], "repeats");
  if (repeats.count != x.shape.rank) return NNTC_ONNX_REFUSE(c, "'repeats' must have an entry for each axis");
  for (int axis = repeats.count; axis-- && !nntc_onnx_failed(c);) {
    nntc_shape shape = x.shape;
    if (repeats.items[axis] < 0 || !nntc_checked_multiply(shape.dims[axis], repeats.items[axis], &shape.dims[axis])) {
      return NNTC_ONNX_REFUSE(c, "cannot repeat an axis %" PRId64 " times", repeats.items[axis]);
    }
    const nntc_index_map cycle = {.step = 1, .outside = NNTC_PAD_WRAP};
    x = x.shape.dims[axis] == 1 ? nntc_onnx_expand(c, x, shape)
                                : nntc_onnx_take_by_map(c, x, axis, shape.dims[axis], cycle);
  }
  return x;
}

static nntc_onnx_value trace_trilu(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  const nntc_comparison side = nntc_onnx_int(c, "upper", 1) ? NNTC_GREATER_EQUAL : NNTC_LESS_EQUAL;
  if (x.shape.rank < 2) return NNTC_ONNX_REFUSE(c, "it takes matrices");
  if (!nntc_onnx_elements(&x)) return x;
  const nntc_onnx_value k = c->in[1].kind == NNTC_ONNX_ABSENT ? nntc_onnx_scalar(c, NNTC_ONNX_INT64, 0)
                                                              : nntc_onnx_reshape(c, c->in[1], (nntc_shape){0});
  const nntc_onnx_value rows = nntc_onnx_arange(c, NNTC_SHAPE(x.shape.dims[x.shape.rank - 2], 1));
  const nntc_onnx_value columns = nntc_onnx_arange(c, NNTC_SHAPE(nntc_shape_last(&x.shape)));
  const nntc_onnx_value is_kept = nntc_onnx_compare(c, side, nntc_onnx_binary(c, NNTC_SUB, columns, rows), k);
  return nntc_onnx_where(c, is_kept, x, nntc_onnx_scalar(c, x.type, 0));
}

static nntc_onnx_value trace_gather(nntc_onnx_call *c) {
  int axis;
  if (!nntc_onnx_axis_attribute(c, 0, c->in[0].shape.rank, &axis)) return (nntc_onnx_value){0};
  return nntc_onnx_take(c, c->in[0], c->in[1], axis);
}

static nntc_onnx_value trace_gather_elements(nntc_onnx_call *c) {
  nntc_onnx_value x = c->in[0];
  const nntc_shape shape = c->in[1].shape;
  int axis;
  if (!nntc_onnx_axis_attribute(c, 0, x.shape.rank, &axis)) return (nntc_onnx_value){0};
  for (int other = 0; other < NNTC_MAX_RANK && !nntc_onnx_failed(c); other++) {
    const bool is_cut = other != axis && other < shape.rank;
    if (shape.rank != x.shape.rank || (is_cut && shape.dims[other] > x.shape.dims[other])) {
      return NNTC_ONNX_REFUSE(c, "indices of shape %s do not suit the shape %s", nntc_shape_format(&shape).text,
                              nntc_shape_format(&c->in[0].shape).text);
    }
    if (is_cut) x = nntc_onnx_slice(c, x, other, 0, shape.dims[other]);
  }
  const nntc_onnx_value indices = nntc_onnx_wrap_indices(c, c->in[1], x.shape.dims[axis]);
  if (!nntc_onnx_folds(c, nntc_onnx_all_constant(c) && nntc_onnx_is_constant(&x), &shape)) {
    const nntc_onnx_value numbers = nntc_onnx_cast(c, x, x.type == NNTC_ONNX_BOOL ? NNTC_ONNX_INT32 : x.type);
    const nntc_value source = nntc_onnx_emit(c, &numbers);
    const nntc_value y = nntc_gather(c->g, source, nntc_onnx_emit(c, &indices), axis);
    return nntc_onnx_cast(c, nntc_onnx_dynamic(c, numbers.type, y), x.type);
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_failed(c) ? NULL : nntc_onnx_new_constant(c, x.type, shape, &y);
  const int64_t step = nntc_shape_product(&shape, axis + 1, shape.rank);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    const int64_t line = i / step / shape.dims[axis] * x.shape.dims[axis];
    elements[i] = nntc_onnx_at(&x, (line + nntc_onnx_integer_at(&indices, i)) * step + i % step);
  }
  return y;
}

/* The last axis of input 1 holds tuples of indices into the axes of input 0 that follow its batch axes. This merges
 * all those axes of input 0 into one, and gives the tuples as indices along it. */
static nntc_onnx_value merge_index_tuples(const nntc_onnx_call *c, int64_t batch_axes, nntc_onnx_value *merged) {
  const nntc_onnx_value x = c->in[0], tuples = c->in[1];
  const int last = tuples.shape.rank - 1;
  const int64_t length = nntc_shape_last(&tuples.shape);
  bool fits = batch_axes >= 0 && batch_axes <= last && length <= x.shape.rank - batch_axes;
  nntc_shape batch = nntc_shape_with_rank(&(nntc_shape){0}, tuples.shape.rank);
  for (int axis = 0; fits && axis < batch_axes; axis++) {
    batch.dims[axis] = x.shape.dims[axis];
    fits = tuples.shape.dims[axis] == x.shape.dims[axis];
  }
  if (!fits || !length) {
    return NNTC_ONNX_REFUSE(c, "indices of shape %s do not suit the shape %s", nntc_shape_format(&tuples.shape).text,
                            nntc_shape_format(&x.shape).text);
  }
  const int end = (int)(batch_axes + length);
  nntc_onnx_value offsets = nntc_onnx_arange(c, batch);
  for (int axis = (int)batch_axes; axis < end; axis++) {
    const nntc_onnx_value size = nntc_onnx_scalar(c, NNTC_ONNX_INT64, (double)x.shape.dims[axis]);
    const nntc_onnx_value index =
        nntc_onnx_wrap_indices(c, nntc_onnx_slice(c, tuples, last, axis - batch_axes, 1), x.shape.dims[axis]);
    offsets = nntc_onnx_binary(c, NNTC_ONNX_ADD, nntc_onnx_binary(c, NNTC_MUL, offsets, size), index);
  }
  nntc_shape shape = NNTC_SHAPE(nntc_shape_product(&x.shape, 0, end));
  nntc_onnx_append_sizes(c, &shape, x.shape.dims + end, x.shape.rank - end);
  *merged = nntc_onnx_reshape(c, x, shape);
  return nntc_onnx_remove_axes(c, offsets, NNTC_AXIS(last));
}

static nntc_onnx_value trace_gather_nd(nntc_onnx_call *c) {
  nntc_onnx_value merged = {0};
  const nntc_onnx_value offsets = merge_index_tuples(c, nntc_onnx_int(c, "batch_dims", 0), &merged);
  return nntc_onnx_take(c, merged, offsets, 0);
}

static nntc_onnx_value scatter(const nntc_onnx_call *c, nntc_onnx_value rows, nntc_value indices, int64_t size,
                               bool sums) {
  return nntc_onnx_dynamic(c, rows.type, nntc_scatter(c->g, nntc_onnx_emit(c, &rows), indices, 0, size, sums));
}

static nntc_onnx_value trace_scatter_nd(nntc_onnx_call *c) {
  static const char *const reductions[] = {"none", "add", NULL};
  const bool sums = nntc_onnx_choice(c, "reduction", reductions);
  nntc_onnx_value merged = {0};
  const nntc_onnx_value offsets = merge_index_tuples(c, 0, &merged);
  nntc_shape shape = merged.shape;
  shape.dims[0] = nntc_onnx_elements(&offsets);
  const nntc_onnx_value rows = nntc_onnx_reshape(c, c->in[2], shape);
  if (nntc_onnx_failed(c) || !nntc_onnx_elements(&rows)) return c->in[0];
  const nntc_value indices = nntc_onnx_emit(c, &offsets);
  const nntc_onnx_value updates = scatter(c, rows, indices, merged.shape.dims[0], sums);
  if (sums) return nntc_onnx_reshape(c, nntc_onnx_binary(c, NNTC_ONNX_ADD, merged, updates), c->in[0].shape);
  const nntc_shape column = nntc_onnx_line_shape(shape.rank, 0, shape.dims[0]);
  const nntc_onnx_value trues = nntc_onnx_expand(c, nntc_onnx_scalar(c, NNTC_ONNX_BOOL, 1), column);
  const nntc_onnx_value is_written = scatter(c, trues, indices, merged.shape.dims[0], false);
  return nntc_onnx_reshape(c, nntc_onnx_where(c, is_written, updates, merged), c->in[0].shape);
}

const nntc_onnx_operator nntc_onnx_indexing_operators[] = {
    {"Gather", trace_gather, 2, 2, .setting_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"GatherElements", trace_gather_elements, 2, 2, .setting_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"GatherND", trace_gather_nd, 2, 2, .setting_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"Pad", trace_pad, 2, 4, .constant_inputs = NNTC_OPERAND(1) | NNTC_OPERAND(3), .setting_inputs = NNTC_OPERAND(2)},
    {"ScatterND", trace_scatter_nd, 3, 3, .setting_inputs = NNTC_OPERAND(1)},
    {"SequenceAt", trace_sequence_at, 2, 2, .constant_inputs = NNTC_OPERAND(1), .sequence_inputs = NNTC_OPERAND(0),
     .only_moves = true},
    {"Slice", trace_slice, 3, 5, .constant_inputs = NNTC_ALL_BUT(0), .only_moves = true},
    {"Split", trace_split, 1, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"SplitToSequence", trace_split_to_sequence, 1, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"Tile", trace_tile, 2, 2, .constant_inputs = NNTC_OPERAND(1), .only_moves = true},
    {"Trilu", trace_trilu, 1, 2, .setting_inputs = NNTC_OPERAND(1)},
    {0},
};
