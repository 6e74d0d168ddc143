#include "nntrainer-c/passes/quantization/fuse_qdq.h"

#include <math.h>
#include <string.h>

#include "graph/integer/ops.h"
#include "graph/ops/literal.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

/* This bounds the recursion through ops that only move codes. */
enum { MAX_MOVES = 16 };

typedef struct {
  nntc_quantized_value value; /* Its codes are absent if there are none. */
  nntc_encoding encoding;
  nntc_code_type type;
} codes;

typedef struct {
  const nntc_op *producer;
  codes exact;   /* They stand for just this value. */
  codes rounded; /* They were last made by rounding it. */
  bool needs_gradient;
} value_state;

typedef struct {
  nntc_graph *g;
  value_state *values;
} fuser;

static bool is_named(const nntc_op *op, const char *name) { return op && strcmp(op->type->name, name) == 0; }

static bool same_encoding(const nntc_encoding *a, const nntc_encoding *b) {
  return a->scale == b->scale && a->zero_point == b->zero_point && a->codes.min == b->codes.min &&
         a->codes.max == b->codes.max;
}

static nntc_value emit_encoding(nntc_graph *g, nntc_encoding encoding) {
  return nntc_literal(
      g, &(nntc_tensor){NNTC_SHAPE(sizeof encoding / sizeof(int32_t)), &nntc_dtype_int32, .data = &encoding});
}

/* Gives the codes that stand for just this value. Ops that only pick elements are repeated on their input's codes. */
static codes exact_codes(fuser *f, nntc_value value, int moves) {
  value_state *state = &f->values[value];
  const nntc_op *op = state->producer;
  if (state->exact.value.codes || !op || op->out[0] != value || moves == MAX_MOVES) return state->exact;
  const nntc_integer_rule rule = nntc_integer_rule_of(op);
  if (rule.kernel != NNTC_INTEGER_MOVE && rule.kernel != NNTC_INTEGER_MAX_POOL) return state->exact;
  codes x = exact_codes(f, op->in[0], moves + 1);
  if (!x.value.codes) return x;
  const nntc_integer_request request = {*op, rule, {x.value}, x.value.encoding};
  x.value.codes = op->type->is_view ? nntc_reshape(f->g, x.value.codes, nntc_shape_of(f->g, value))
                                    : nntc_integer_methods[rule.kernel].emit(f->g, &request);
  state->exact = x;
  return x;
}

static bool is_integer_weight(const nntc_graph *g, nntc_value value) {
  const nntc_tensor *weight = nntc_tensor_of(g, value);
  return nntc_value_is_weight(g, value) && weight->dtype == &nntc_dtype_qint8 && !weight->scheme.axis &&
         !weight->scheme.group_size;
}

/* The parts are placed in order, so the chain is followed to its start first. */
static nntc_value concatenate(fuser *f, const nntc_op *last, const codes *result) {
  size_t count = 0;
  for (const nntc_op *op = last; op; op = f->values[op->in[1]].producer) {
    if (op->type != last->type || exact_codes(f, op->in[0], 0).type != result->type) return 0;
    count++;
  }
  const nntc_op **parts = nntc_pass_array(f->g, count, sizeof(const nntc_op *));
  size_t at = count;
  for (const nntc_op *op = last; parts && op; op = f->values[op->in[1]].producer) parts[--at] = op;
  nntc_value whole = 0;
  for (size_t i = 0; parts && i < count; i++) {
    const nntc_integer_request request = {*parts[i], .in = {exact_codes(f, parts[i]->in[0], 0).value, {whole}},
                                          .encoding = result->value.encoding};
    whole = nntc_integer_concat(f->g, &request);
  }
  return whole;
}

/* Gives the op's output as the result's codes, or no value if it has no kernel for its inputs. The kernel of softmax
 * has an encoding of its own, and that of average pooling keeps its input's. */
static nntc_value run_kernel(fuser *f, const nntc_op *op, const codes *result) {
  const nntc_integer_rule rule = nntc_integer_rule_of(op);
  const nntc_integer_method *method = &nntc_integer_methods[rule.kernel];
  if (rule.kernel == NNTC_INTEGER_CONCAT) return concatenate(f, op, result);
  if (!method->emit || rule.kernel == NNTC_INTEGER_SOFTMAX) return 0;
  if (method->has_weight && !is_integer_weight(f->g, op->in[1])) return 0;
  nntc_integer_request request = {*op, rule, .encoding = result->value.encoding};
  for (int in = 0; in < method->activations; in++) {
    const codes x = exact_codes(f, op->in[in], 0);
    if (x.type != result->type) return 0;
    if (rule.range == NNTC_RANGE_OF_INPUT && !same_encoding(&x.encoding, &result->encoding)) return 0;
    request.in[in] = x.value;
  }
  return method->emit(f->g, &request);
}

static void narrow(nntc_encoding *encoding, nntc_interval clamp) {
  encoding->codes = nntc_clamped_codes(encoding->scale, encoding->zero_point, clamp, encoding->codes);
}

/* Gives the codes that rounding x would. Views and clamps before the rounding are part of the kernel before them. */
static nntc_value fused_codes(fuser *f, nntc_value x, codes result) {
  const nntc_op *op = f->values[x].producer;
  const nntc_encoding given = result.encoding;
  for (; op && !f->values[x].exact.value.codes; op = f->values[x].producer) {
    const nntc_integer_rule rule = nntc_integer_rule_of(op);
    if (op->relu) narrow(&result.encoding, (nntc_interval){0, INFINITY});
    if (rule.kernel == NNTC_INTEGER_CLAMP) {
      narrow(&result.encoding, rule.clamp);
    } else if (!op->type->is_view) {
      break;
    }
    x = op->in[0];
  }
  if (!same_encoding(&result.encoding, &given)) result.value.encoding = emit_encoding(f->g, result.encoding);
  const codes exact = exact_codes(f, x, 0);
  if (!exact.value.codes) return op && op->out[0] == x ? run_kernel(f, op, &result) : 0;
  if (same_encoding(&exact.encoding, &result.encoding)) return exact.value.codes;
  return exact.type == result.type ? nntc_emit_requantize(f->g, exact.value, result.value.encoding) : 0;
}

/* The op's output is now dequantized, so that its readers need no change. */
static nntc_code_type fuse_rounding(fuser *f, const nntc_op *op) {
  nntc_graph *g = f->g;
  const nntc_value x = op->in[0];
  codes result = {{0, op->in[1]}};
  memcpy(&result.encoding, ((const nntc_tensor *)f->values[op->in[1]].producer->params)->data, sizeof result.encoding);
  result.type = result.encoding.codes.max > INT8_MAX ? NNTC_QINT16_CODES : NNTC_QINT8_CODES;
  if (same_encoding(&f->values[x].rounded.encoding, &result.encoding)) {
    result = f->values[x].rounded;
  } else {
    const nntc_value fused = fused_codes(f, x, result);
    result.value.codes =
        fused ? nntc_reshape(g, fused, nntc_shape_of(g, x)) : nntc_emit_quantize(g, result.type, x, op->in[1]);
  }
  f->values[x].rounded = f->values[op->out[0]].exact = result;
  if (nntc_emit_dequantize(g, result.value)) g->ops.items[g->ops.count - 1].out[0] = op->out[0];
  return result.type;
}

static bool has_rounding(const nntc_graph *g) {
  for (size_t i = 0; i < g->ops.count; i++) {
    if (is_named(&g->ops.items[i], "fake_quantize")) return true;
  }
  return false;
}

static void mark_trained_weights(const nntc_trace *trace, value_state *values) {
  for (size_t i = 0; trace->phase == NNTC_PHASE_TRAIN && i < trace->parameters.values.count; i++) {
    const nntc_value value = trace->parameters.values.items[i];
    if (value) values[value].needs_gradient = nntc_parameter_is_trained(&trace->parameters.table->list.items[i]);
  }
}

nntc_code_type nntc_fuse_qdq(const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  nntc_code_type narrowest = NNTC_FLOAT_CODES;
  fuser f = {g, has_rounding(g) ? NNTC_PER_VALUE(g, value_state) : NULL};
  if (!f.values) return narrowest;
  mark_trained_weights(trace, f.values);
  const nntc_op_list ops = nntc_take_ops(g);
  for (size_t i = 0; i < ops.count && g->status == NNTC_OK; i++) {
    const nntc_op *op = &ops.items[i];
    bool needs_gradient = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) needs_gradient |= f.values[op->in[in]].needs_gradient;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (op->out[out]) f.values[op->out[out]] = (value_state){op, .needs_gradient = needs_gradient};
    }
    if (needs_gradient || !is_named(op, "fake_quantize") || !is_named(f.values[op->in[1]].producer, "literal")) {
      nntc_append_op(g, *op);
      continue;
    }
    g->layer = op->layer;
    const nntc_code_type type = fuse_rounding(&f, op);
    if (!narrowest || type < narrowest) narrowest = type;
  }
  if (g->status == NNTC_OK) g->layer = NULL;
  return narrowest;
}
