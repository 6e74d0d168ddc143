/* Mirroring, shifting and cropping each image at random, and its label with it. It has no gradient. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "graph/ops/ops.h"

/* Where the height and the width of an image lie in a row-major sample. All zeros for a tensor that has no pixels. */
typedef struct {
  int64_t size[2], stride[2];
} pixel_axes;

typedef struct {
  nntc_augmentation how;
  pixel_axes axes;
} augment_params;

/* Output i reads between `first + i * direction` and its successor. A crop has no direction, and its output i covers
 * the input from `start + i * scale` on. */
typedef struct {
  int64_t first, direction, size;
  float fraction;
  double start, scale;
} axis_transform;

uint64_t nntc_sample_key(const nntc_call *call, uint64_t stream, int64_t sample) {
  const int64_t in_batch = call->step->micro_batch * call->in[0]->shape.dims[0] + sample;
  return nntc_random_bits(nntc_step_key(call->step, stream), (uint64_t)in_batch);
}

/* The start is a whole pixel of the image. The output's center, of the crop's size, stays within the padding. */
static axis_transform random_crop(const nntc_crop *crop, uint64_t key, int axis, int64_t size) {
  const int64_t side = crop->image[axis], before = (side - crop->size[axis]) / 2;
  const double scale = side > 1 ? crop->min_scale + (1 - crop->min_scale) * nntc_random_uniform(key, 4) : 1;
  const double low = ceil(-(double)before * scale) - (double)crop->padding[axis];
  const double high = floor((double)side - (double)(before + crop->size[axis]) * scale) + (double)crop->padding[axis];
  const double start = low + floor(nntc_random_uniform(key, (uint64_t)axis) * (high - low + 1));
  return (axis_transform){.size = size, .start = size > 1 ? start * (double)size / (double)side : 0, .scale = scale};
}

static axis_transform random_transform(const nntc_call *call, int64_t sample, int axis) {
  const augment_params *params = call->params;
  const nntc_augmentation *p = &params->how;
  const uint64_t key = nntc_sample_key(call, p->stream, sample);
  const int64_t size = params->axes.size[axis];
  if (p->crop.image[axis]) return random_crop(&p->crop, key, axis, size);
  if (p->flips[axis] && nntc_random_uniform(key, (uint64_t)axis) < 0.5) return (axis_transform){size - 1, -1, size};
  const double shift = (2 * nntc_random_uniform(key, 2 + (uint64_t)axis) - 1) * p->shift * (double)size;
  return (axis_transform){(int64_t)floor(shift), 1, size, (float)(shift - floor(shift))};
}

/* Beyond its edges the image continues as its own mirror image. */
static int64_t source_of(const axis_transform *along, int64_t i, int64_t next) {
  const int64_t period = 2 * along->size;
  const int64_t at = ((along->first + i * along->direction + next) % period + period) % period;
  return at < along->size ? at : period - 1 - at;
}

/* The two inputs that an output lies between. */
typedef struct {
  int64_t near, far;
  float fraction;
  bool is_outside;
} neighbors;

static inline neighbors neighbors_of(const axis_transform *along, int64_t i) {
  if (along->direction) return (neighbors){source_of(along, i, 0), source_of(along, i, 1), along->fraction};
  const double center = along->start + ((double)i + 0.5) * along->scale;
  if (center < 0 || center >= (double)along->size) return (neighbors){.is_outside = true};
  const double at = center > 0.5 ? center - 0.5 : 0;
  const int64_t near = (int64_t)at;
  return (neighbors){near, nntc_min(near + 1, along->size - 1), (float)(at - (double)near)};
}

static float lerp(float near, float far, float fraction) { return near + (far - near) * fraction; }

static void transform_plane(float *y, const float *x, const axis_transform *down, const axis_transform *across,
                            const int64_t stride[2]) {
  for (int64_t row = 0; row < down->size; row++) {
    const neighbors rows = neighbors_of(down, row);
    const float *upper = x + rows.near * stride[0], *lower = x + rows.far * stride[0];
    for (int64_t column = 0; column < across->size; column++) {
      const neighbors columns = neighbors_of(across, column);
      const int64_t left = columns.near * stride[1], right = columns.far * stride[1];
      const float value = lerp(lerp(upper[left], upper[right], columns.fraction),
                               lerp(lower[left], lower[right], columns.fraction), rows.fraction);
      y[row * stride[0] + column * stride[1]] = rows.is_outside || columns.is_outside ? 0 : value;
    }
  }
}

static int64_t nearest(neighbors pair) { return pair.fraction < 0.5f ? pair.near : pair.far; }

static void transform_classes(int32_t *y, const int32_t *x, const axis_transform *down, const axis_transform *across,
                              const int64_t stride[2]) {
  for (int64_t row = 0; row < down->size; row++) {
    const neighbors rows = neighbors_of(down, row);
    for (int64_t column = 0; column < across->size; column++) {
      const neighbors columns = neighbors_of(across, column);
      const int32_t index = x[nearest(rows) * stride[0] + nearest(columns) * stride[1]];
      y[row * stride[0] + column * stride[1]] = rows.is_outside || columns.is_outside ? NNTC_IGNORE_INDEX : index;
    }
  }
}

static void transform_at(const nntc_call *call, int64_t at, const axis_transform *down, const axis_transform *across) {
  const int64_t *stride = ((const augment_params *)call->params)->axes.stride;
  if (call->in[0]->dtype == &nntc_dtype_int32) {
    transform_classes((int32_t *)call->out[0]->data + at, (const int32_t *)call->in[0]->data + at, down, across,
                      stride);
  } else {
    transform_plane(nntc_floats(call->out[0]) + at, nntc_floats(call->in[0]) + at, down, across, stride);
  }
}

/* The other axes may lie inside, between and outside the two of the pixels. */
static void augment_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const pixel_axes *axes = &((const augment_params *)call->params)->axes;
  const int64_t spans[2] = {axes->size[0] * axes->stride[0], axes->size[1] * axes->stride[1]};
  const int minor = spans[1] < spans[0], major = !minor;
  const int64_t size = nntc_shape_product(&call->in[0]->shape, 1, call->in[0]->shape.rank);
  for (int64_t sample = begin; sample < end; sample++) {
    const axis_transform down = random_transform(call, sample, 0), across = random_transform(call, sample, 1);
    for (int64_t outer = sample * size; outer < (sample + 1) * size; outer += spans[major]) {
      for (int64_t middle = outer; middle < outer + axes->stride[major]; middle += spans[minor]) {
        for (int64_t at = middle; at < middle + axes->stride[minor]; at++) transform_at(call, at, &down, &across);
      }
    }
  }
}

static void augment_run(const nntc_call *call) { nntc_split_samples(call, 32, augment_samples); }

static nntc_status augment_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

static const nntc_op_type augment = {
    .name = "augmentation",
    .params_size = sizeof(augment_params),
    .dtypes = {NNTC_TAKES_NUMBER},
    .infer = augment_infer,
    .run = augment_run,
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .batch = {nntc_batch_random},
};

/* An axis of size 1 gets the stride 1. */
static pixel_axes last_two_axes(nntc_shape shape) {
  return (pixel_axes){{shape.dims[2], shape.dims[3]}, {shape.dims[2] > 1 ? shape.dims[3] : 1, 1}};
}

nntc_value nntc_augment(nntc_graph *g, nntc_value x, nntc_augmentation augmentation) {
  g->has_augmentation = true;
  return NNTC_EMIT(g, &augment, .in = {x},
                   .params = &(augment_params){augmentation, last_two_axes(nntc_shape_of(g, x))});
}

static bool is_named(const nntc_op *op, const char *name) { return strcmp(op->type->name, name) == 0; }

static pixel_axes permuted_axes(pixel_axes axes, const nntc_axes *order, const nntc_shape *from, const nntc_shape *to) {
  pixel_axes moved = {{axes.size[0], axes.size[1]}, {axes.size[0] == 1, axes.size[1] == 1}};
  for (int axis = 1; axis < to->rank; axis++) {
    const int64_t stride = nntc_shape_product(from, order->items[axis] + 1, from->rank);
    for (int i = 0; i < 2; i++) {
      if (axes.size[i] == 1 || to->dims[axis] != axes.size[i] || stride != axes.stride[i]) continue;
      moved.stride[i] = nntc_shape_product(to, axis + 1, to->rank);
    }
  }
  return moved.stride[0] && moved.stride[1] ? moved : (pixel_axes){0};
}

/* A product over the last axis keeps the pixels only if it is applied to each by itself. */
static pixel_axes projected_axes(pixel_axes axes, int64_t old_width, int64_t width) {
  for (int i = 0; i < 2; i++) {
    if (axes.size[i] == 1) continue;
    if (axes.stride[i] % old_width) return (pixel_axes){0};
    axes.stride[i] = axes.stride[i] / old_width * width;
  }
  return axes;
}

/* One axis changes its size. If that is an axis of pixels, they stay aligned only if the op covers it evenly. */
static pixel_axes resized_axes(pixel_axes axes, const nntc_shape *from, int axis, int64_t size, bool resamples) {
  const int64_t inner = nntc_shape_product(from, axis + 1, from->rank), old_size = from->dims[axis];
  for (int i = 0; i < 2; i++) {
    if (axes.size[i] == 1 || inner % (axes.size[i] * axes.stride[i]) == 0) continue;
    if (axes.stride[i] % (inner * old_size) == 0) {
      axes.stride[i] = axes.stride[i] / old_size * size;
    } else if (resamples && axes.stride[i] == inner && axes.size[i] == old_size) {
      axes.size[i] = size;
      axes.stride[i] = size > 1 ? inner : 1;
    } else {
      return (pixel_axes){0};
    }
  }
  return axes;
}

/* A convolution mixes its channels as a dense layer does. */
static bool mixes_pixels(const nntc_op *op, const nntc_shape *from, pixel_axes axes) {
  if (is_named(op, "conv2d") || is_named(op, "conv2d_transposed")) {
    return nntc_max(axes.size[0] * axes.stride[0], axes.size[1] * axes.stride[1]) > from->dims[2] * from->dims[3];
  }
  return is_named(op, "matmul") || is_named(op, "attention") || is_named(op, "rnn") || is_named(op, "gather") ||
         is_named(op, "embedding");
}

/* The samples of a waveform become the frames, which run along the height. */
static pixel_axes framed_axes(pixel_axes axes, const nntc_shape *from, const nntc_shape *to) {
  if (axes.size[0] > 1 || axes.size[1] != from->dims[3]) return (pixel_axes){0};
  return (pixel_axes){{1, to->dims[2]}, {1, to->dims[2] > 1 ? to->dims[3] : 1}};
}

/* Returns the pixel axes of an op's output, given those of one of its inputs. */
static pixel_axes axes_after(const nntc_graph *g, const nntc_op *op, int input, pixel_axes axes) {
  nntc_shape from = nntc_shape_of(g, op->in[input]);
  const nntc_shape to = nntc_shape_of(g, op->out[0]);
  if (!axes.size[0] || mixes_pixels(op, &from, axes)) return (pixel_axes){0};
  if (from.dims[0] != to.dims[0]) return (pixel_axes){0};
  if (is_named(op, "permute")) return permuted_axes(axes, op->params, &from, &to);
  if (is_named(op, "linear")) return projected_axes(axes, nntc_shape_last(&from), nntc_shape_last(&to));
  if (is_named(op, "mel_spectrogram")) return framed_axes(axes, &from, &to);
  if (op->type->is_view) return axes;
  if (from.rank != to.rank) return (pixel_axes){0};
  const bool resamples = !is_named(op, "slice") && !is_named(op, "place");
  for (int axis = 1; axis < to.rank && axes.size[0]; axis++) {
    if (from.dims[axis] != to.dims[axis]) axes = resized_axes(axes, &from, axis, to.dims[axis], resamples);
    from.dims[axis] = to.dims[axis];
  }
  return axes;
}

static int64_t count_pixels(pixel_axes axes) { return axes.size[0] * axes.size[1]; }

/* The augmentations that a value depends on. */
typedef struct {
  const nntc_op *last; /* The latest augmentation that it depends on, or null. */
  bool has_several;    /* It joins images that moved in different ways. */
  pixel_axes axes;
} provenance;

static void trace_provenance(const nntc_graph *g, provenance *of) {
  for (const nntc_op *op = g->ops.items; op < g->ops.items + g->ops.count; op++) {
    provenance made = {0};
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      const provenance *input = &of[op->in[in]];
      if (!input->last) continue;
      made.has_several |= input->has_several || (made.last && made.last != input->last);
      made.last = input->last;
      const pixel_axes axes = axes_after(g, op, in, input->axes);
      if (count_pixels(axes) > count_pixels(made.axes)) made.axes = axes;
    }
    if (op->type == &augment) made = (provenance){op, made.has_several, ((const augment_params *)op->params)->axes};
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (op->out[out]) of[op->out[out]] = made;
      made.axes = (pixel_axes){0};
    }
  }
}

/* Where a label's pixels lie if it has any, and what becomes of them unless the user decides. */
typedef struct {
  pixel_axes axes;
  enum { AMBIGUOUS, MOVES, STAYS } decision;
} alignment;

/* A vector behind a dense layer can only be an image if it is as long as the input or as one of its channels. Where
 * the input is a single row or column, sigmoids are the classes of multi-label classification. */
static alignment align_vector(nntc_shape label, nntc_shape image, nntc_target_kind kind) {
  const int64_t elements = nntc_shape_product(&label, 1, 4), pixels = image.dims[2] * image.dims[3];
  const bool is_whole = elements == nntc_shape_product(&image, 1, 4),
             is_flat = image.dims[2] == 1 || image.dims[3] == 1;
  const bool is_one_class = kind == NNTC_TARGET_SOFTMAX_CLASSES && elements == label.dims[3];
  if (is_one_class || (!is_whole && elements != pixels)) return (alignment){.decision = STAYS};
  if (kind == NNTC_TARGET_SIGMOID_CLASSES) return (alignment){last_two_axes(image), is_flat ? STAYS : AMBIGUOUS};
  return (alignment){last_two_axes(image), is_whole && !is_flat ? MOVES : AMBIGUOUS};
}

/* Where the pixels were mixed on the way, as in an autoencoder, only the shapes are left to go by. */
static alignment align_label(nntc_shape label, nntc_shape image, pixel_axes traced, nntc_target_kind kind) {
  const bool has_classes = kind == NNTC_TARGET_SOFTMAX_CLASSES;
  const int64_t height = image.dims[2], width = image.dims[3], elements = nntc_shape_product(&label, 1, 4);
  if (label.dims[0] != image.dims[0] || height * width == 1) return (alignment){.decision = STAYS};
  const bool has_same_sides = label.dims[2] == height && label.dims[3] == width;
  const bool is_image = has_same_sides && height > 1 && width > 1;
  if (count_pixels(traced) > 1) {
    const bool has_pixels_for_classes = has_classes && !projected_axes(traced, label.dims[3], 1).size[0];
    return (alignment){traced, is_image || !has_pixels_for_classes ? MOVES : AMBIGUOUS};
  }
  if (is_image) return (alignment){last_two_axes(image), MOVES};

  if (elements == nntc_max(label.dims[1], nntc_max(label.dims[2], label.dims[3]))) {
    return align_vector(label, image, kind);
  }
  const bool is_channels_last = has_classes || (label.dims[1] == height && label.dims[2] == width && !has_same_sides);
  if (!is_channels_last) return (alignment){last_two_axes(label)};
  if (label.dims[1] * label.dims[2] == height * width) {
    return (alignment){{{height, width}, {height > 1 ? width * label.dims[3] : 1, width > 1 ? label.dims[3] : 1}}};
  }
  const pixel_axes rows = last_two_axes(NNTC_SHAPE(1, 1, label.dims[1], label.dims[2]));
  return (alignment){projected_axes(rows, 1, label.dims[3])};
}

/* Axes of size 1 follow the batch, and surplus ones are merged into the channels. */
static nntc_shape with_four_axes(nntc_shape shape) {
  const int rank = shape.rank;
  return NNTC_SHAPE(shape.dims[0], nntc_shape_product(&shape, 1, rank - 2), rank > 2 ? shape.dims[rank - 2] : 1,
                    rank > 1 ? shape.dims[rank - 1] : 1);
}

static bool moves_any(const nntc_augmentation *how, pixel_axes axes) {
  if (how->label == NNTC_LABEL_STAYS) return false;
  bool moves = false;
  for (int i = 0; i < 2; i++) moves |= axes.size[i] > 1 && (how->flips[i] || how->shift > 0 || how->crop.image[i] > 1);
  return moves;
}

/* Class indices lack the output's axis of classes. The result is all zeros if pixels lie along that. */
static pixel_axes axes_in_label(pixel_axes axes, nntc_shape output, nntc_shape label) {
  for (int axis = 1; axis < label.rank && axes.size[0]; axis++) {
    if (label.dims[axis] != output.dims[axis]) axes = resized_axes(axes, &output, axis, label.dims[axis], false);
  }
  return axes;
}

static bool check_label_can_move(nntc_graph *g, const nntc_op *op, alignment found, pixel_axes in_label) {
  const nntc_augmentation *how = op->params;
  if (how->crop.size[0] != how->crop.image[0] || how->crop.size[1] != how->crop.image[1]) {
    return NNTC_GRAPH_FAIL(
        g,
        "its label may have pixels, but is only as large as the crop; give [%s] padding or min_scale "
        "in place of size, or set its move_label = false",
        op->layer);
  }
  if (found.decision == AMBIGUOUS && how->label != NNTC_LABEL_MOVES) {
    return NNTC_GRAPH_FAIL(g,
                           "it is unclear whether its label has pixels that must move with the image; set [%s] "
                           "move_label = true if it has, or false if it holds classes or other targets",
                           op->layer);
  }
  return in_label.size[0] ||
         NNTC_GRAPH_FAIL(g, "its classes lie along an axis that [%s] moves, so class indices cannot follow", op->layer);
}

nntc_value nntc_augment_label(nntc_graph *g, nntc_value output, nntc_value label, nntc_target_kind kind) {
  if (!g->has_augmentation || g->status != NNTC_OK) return label;
  provenance *of = NNTC_NEW(g->region, provenance, g->values.count);
  if (!nntc_graph_set_status(g, of ? NNTC_OK : NNTC_NO_MEMORY) || !of) return 0;
  trace_provenance(g, of);
  if (!of[output].last) return label;
  const nntc_shape image = nntc_shape_of(g, of[output].last->in[0]);
  const alignment found = align_label(with_four_axes(nntc_shape_of(g, output)), image, of[output].axes, kind);
  const pixel_axes in_label = axes_in_label(found.axes, nntc_shape_of(g, output), nntc_shape_of(g, label));

  /* They are listed first, the latest first, since emitting may move the ops. */
  NNTC_LIST(augment_params) moves = {0};
  for (const nntc_op *op = of[output].last; op; op = of[op->in[0]].last) {
    const augment_params move = {((const augment_params *)op->params)->how, in_label};
    if (!moves_any(&move.how, found.axes)) continue;
    if (found.decision == STAYS && move.how.label != NNTC_LABEL_MOVES) continue;
    if (!check_label_can_move(g, op, found, in_label)) return 0;
    nntc_graph_set_status(g, NNTC_APPEND(g->region, &moves, move));
  }
  if (moves.count && of[output].has_several) {
    return NNTC_GRAPH_FAIL(g,
                           "its label has pixels, but it joins images that are moved apart; "
                           "concatenate them before the augmentation");
  }
  for (size_t i = moves.count; i--;) label = NNTC_EMIT(g, &augment, .in = {label}, .params = &moves.items[i]);
  return label;
}
