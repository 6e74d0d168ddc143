/* Attention as files spell it out: softmax(scale * query * key^T + mask) * value, perhaps with dropout. */
#include <float.h>
#include <math.h>

#include "nntrainer-c/frontends/onnx/patterns.h"

/* Multiplies the scale by a captured factor or its reciprocal. It fails for one that is not a single number. */
static bool take_factor(const nntc_onnx_call *c, char letter, const nntc_onnx_value *x, bool divides, double *scale) {
  double factor = 1;
  if (nntc_onnx_captured(c, letter)->kind && !nntc_onnx_captured_number(c, letter, x, &factor)) return false;
  *scale *= divides ? 1 / factor : factor;
  return true;
}

/* Any other factor of the query or the key stays an op of its own. */
static const nntc_onnx_value *unscaled(const nntc_onnx_call *c, char operand, char factor,
                                       const nntc_onnx_value *scaled, double *scale) {
  const nntc_onnx_value *x = nntc_onnx_captured(c, operand);
  return take_factor(c, factor, x, false, scale) ? x : scaled;
}

static bool has_last_axis(const nntc_onnx_call *softmax) {
  const int64_t axis = nntc_onnx_int(softmax, "axis", softmax->opset < 13 ? 1 : -1);
  return axis == -1 || axis == softmax->in[0].shape.rank - 1;
}

static bool have_same_leading_axes(const nntc_onnx_value *a, const nntc_onnx_value *b) {
  return a->shape.rank == b->shape.rank && nntc_onnx_is_float(a->type) &&
         memcmp(a->shape.dims, b->shape.dims, (size_t)(a->shape.rank - 2) * sizeof *a->shape.dims) == 0;
}

/* No score survives being added to this. */
static bool hides(double addend) { return addend <= -FLT_MAX / 4; }

/* Returns whether a constant hides exactly the keys behind each query. For a condition, `shown` keeps a score. */
static bool is_causal(const nntc_onnx_value *mask, const nntc_shape *scores, double shown) {
  const int64_t keys = nntc_shape_last(scores), queries = scores->dims[scores->rank - 2];
  if (!nntc_onnx_is_constant(mask) || mask->shape.rank < 2 || nntc_shape_last(&mask->shape) != keys ||
      mask->shape.dims[mask->shape.rank - 2] != queries) {
    return false;
  }
  for (int64_t i = nntc_onnx_elements(mask); i--;) {
    const double element = nntc_onnx_real_at(mask, i);
    const bool is_hidden = mask->type == NNTC_ONNX_BOOL ? element != shown : hides(element);
    if (i % keys > i / keys % queries ? !is_hidden : element != shown) return false;
  }
  return true;
}

/* Turns Where into an addend. A finite filler would give a row that is wholly hidden a gradient, so it must be causal.
 */
static bool read_condition(const nntc_onnx_call *c, const nntc_onnx_value *scores, nntc_attention *settings,
                           nntc_value *mask) {
  nntc_graph *g = c->g;
  const bool shows_if_true = nntc_onnx_captured(c, 'c')->kind;
  const nntc_onnx_value *condition = nntc_onnx_captured(c, shows_if_true ? 'c' : 'n');
  double filler;
  if (!condition->kind) return true;
  if (!nntc_onnx_captured_number(c, 'F', scores, &filler) || !hides(filler)) return false;
  settings->causal = is_causal(condition, &scores->shape, shows_if_true);
  if (settings->causal) return true;
  if (!isinf(filler)) return false;
  const nntc_value choices[] = {nntc_scalar(g, -INFINITY), nntc_scalar(g, 0)};
  *mask = nntc_where(g, nntc_onnx_emit(c, condition), choices[shows_if_true], choices[!shows_if_true]);
  return true;
}

static bool read_mask(const nntc_onnx_call *c, const nntc_onnx_value *scores, nntc_attention *settings,
                      nntc_value *mask) {
  const nntc_onnx_value *addend = nntc_onnx_captured(c, 'm');
  if (!read_condition(c, scores, settings, mask)) return false;
  if (!addend->kind || nntc_onnx_is_filled_with(addend, 0)) return true;
  if (is_causal(addend, &scores->shape, 0)) {
    settings->causal = true;
  } else {
    *mask = nntc_add(c->g, *mask, nntc_onnx_emit(c, addend));
  }
  return true;
}

/* The last of two leading axes is that of the heads. Any other leading axes are all taken as samples. */
static nntc_shape in_four_axes(const nntc_shape *shape) {
  if (shape->rank == 4) return *shape;
  return NNTC_SHAPE(nntc_shape_product(shape, 0, shape->rank - 2), 1, shape->dims[shape->rank - 2],
                    nntc_shape_last(shape));
}

/* Our op has the heads side by side, as they were before the file took them apart. */
static nntc_value join_heads(const nntc_onnx_call *c, const nntc_onnx_value *x, nntc_axes order) {
  nntc_graph *g = c->g;
  const nntc_value by_step = nntc_permute(g, nntc_reshape(g, nntc_onnx_emit(c, x), in_four_axes(&x->shape)), order);
  const nntc_shape shape = nntc_shape_of(g, by_step);
  return nntc_reshape(g, by_step, NNTC_SHAPE(shape.dims[0], 1, shape.dims[1], shape.dims[2] * shape.dims[3]));
}

/* The op reads one row of the mask for all queries, and one mask for all heads. */
static nntc_value shape_mask(const nntc_onnx_call *c, nntc_value mask, const nntc_shape *scores) {
  if (!mask) return 0;
  const nntc_shape own = nntc_shape_with_rank(&nntc_tensor_of(c->g, mask)->shape, scores->rank);
  nntc_shape shape = *scores;
  shape.dims[shape.rank - 2] = own.dims[shape.rank - 2];
  if (shape.rank == 4) shape.dims[1] = own.dims[1];
  return nntc_reshape(c->g, nntc_broadcast_to(c->g, mask, shape), in_four_axes(&shape));
}

static nntc_onnx_value fuse_attention(nntc_onnx_call *c) {
  static const nntc_axes by_step = {{0, 2, 1, 3}}, key_by_step = {{0, 3, 1, 2}};
  nntc_graph *g = c->g;
  const nntc_onnx_call product = nntc_onnx_captured_call(c, 'p'), softmax = nntc_onnx_captured_call(c, 's');
  const nntc_onnx_call dropout = nntc_onnx_captured_call(c, 'o');
  if (!product.node || !softmax.node) return (nntc_onnx_value){0};
  double scale = 1;
  const nntc_onnx_value *query = unscaled(c, 'q', 'A', &product.in[0], &scale),
                        *key = unscaled(c, 'k', 'B', &product.in[1], &scale);
  const nntc_onnx_value *value = &c->in[1], *scores = nntc_onnx_captured_output(c, 'p'),
                        *guard = nntc_onnx_captured(c, 'Z');
  const int rank = query->shape.rank;
  const bool fits = rank >= 3 && have_same_leading_axes(key, query) && have_same_leading_axes(value, query) &&
                    nntc_onnx_is_float(c->in[0].type) && nntc_shape_equal(&c->in[0].shape, &scores->shape) &&
                    value->shape.dims[rank - 2] == nntc_shape_last(&key->shape) && has_last_axis(&softmax) &&
                    (!guard->kind || nntc_onnx_is_filled_with(guard, 0)) && take_factor(c, 'D', scores, true, &scale) &&
                    take_factor(c, 'E', scores, false, &scale);
  const nntc_shape heads = fits ? in_four_axes(&value->shape) : (nntc_shape){0};
  nntc_attention settings = {heads.dims[1], (float)scale};
  nntc_value mask = 0;
  if (!fits || !read_mask(c, scores, &settings, &mask)) return (nntc_onnx_value){0};
  if (dropout.node) {
    settings.dropout_rate = nntc_onnx_dropout_rate(&dropout);
    settings.stream = nntc_onnx_random_stream(&dropout);
  }
  const nntc_value queries = join_heads(c, query, by_step), keys = join_heads(c, key, key_by_step),
                   values = join_heads(c, value, by_step);
  nntc_value y = nntc_attend(g, queries, keys, values, shape_mask(c, mask, &scores->shape), settings);
  y = nntc_reshape(g, y, NNTC_SHAPE(heads.dims[0], query->shape.dims[rank - 2], heads.dims[1], heads.dims[3]));
  nntc_shape result = query->shape;
  result.dims[rank - 1] = heads.dims[3];
  return nntc_onnx_dynamic(c, value->type, nntc_reshape(g, nntc_permute(g, y, by_step), result));
}

#define SCORES "Div?(Mul?(p:MatMul([Mul(q,A)|*q],[Mul(k,B)|*k]),E),D)"
#define SOFTMAX "s:Softmax(Cast?(Add?([Where(*c," SCORES ",F)|Where(*n,F," SCORES ")|" SCORES "],*m)))"
/* PyTorch replaces the NaN of a row that is wholly hidden with 0, as our op does. */
#define WEIGHTS "o:Dropout?(Cast?([Where(IsNaN(s:Softmax(_)),Z," SOFTMAX ")|" SOFTMAX "]))"

const nntc_onnx_fusion nntc_onnx_attention_fusions[] = {
    {"Attention", "MatMul(" WEIGHTS ",_)", fuse_attention},
    {0},
};
