/* The writer of recurrences. As in PyTorch's files, the weights keep their order of gates, and nodes reorder them. */
#include "nntrainer-c/frontends/onnx/export/exporter.h"

enum { GATES, WEIGHT, FIRST_STATE, BIAS, LENGTHS = NNTC_MAX_INPUTS - 1 };
enum { HIDDEN = 1, LAST_STATE = 3 };

static const struct {
  const char *op_type;
  int gates, order[4]; /* Gate i of ONNX is our gate order[i]. */
} cells[] = {[NNTC_RNN] = {"RNN", 1}, [NNTC_LSTM] = {"LSTM", 4, {0, 3, 1, 2}}, [NNTC_GRU] = {"GRU", 3, {1, 0, 2}}};

typedef struct {
  nntc_exporter *e;
  const nntc_op *op;
  const nntc_rnn_settings *settings;
  nntc_size samples, steps, units, gates;
  nntc_symbol *hidden, *states[2]; /* The states are h and, for an LSTM, c. */
} recurrence;

/* These are the activations that ONNX Runtime has for all three operators. */
static const char *activation_name(nntc_activation activation) {
  if (activation == NNTC_RELU) return "Relu";
  if (activation == NNTC_SIGMOID) return "Sigmoid";
  return activation == NNTC_TANH ? "Tanh" : NULL;
}

static nntc_symbol *block_of(const recurrence *r, nntc_symbol *x, int axis, int index) {
  const int64_t units = r->settings->cell.units;
  return nntc_slice_node(r->e->b, x, axis, index * units, (index + 1) * units);
}

static nntc_symbol *concatenated(nntc_graph_builder *b, nntc_symbol *const *parts, size_t count, int axis) {
  return count == 1 ? parts[0] : nntc_with_int(b, nntc_append_node(b, "Concat", parts, count), "axis", axis);
}

/* Joins one or two tensors with their gates in ONNX's order, behind an axis for the direction. */
static nntc_symbol *in_onnx_order(const recurrence *r, nntc_symbol *first, nntc_symbol *second) {
  nntc_graph_builder *b = r->e->b;
  const int gates = cells[r->settings->kind].gates, count = second ? 2 * gates : gates;
  nntc_symbol *parts[8] = {0};
  for (int i = 0; i < count; i++) {
    nntc_symbol *x = i < gates ? first : second;
    parts[i] = gates == 1 ? x : block_of(r, x, 0, cells[r->settings->kind].order[i % gates]);
  }
  nntc_symbol *joined = concatenated(b, parts, (size_t)count, 0);
  return NNTC_NODE(b, "Unsqueeze", joined, NNTC_INTS(b, 0));
}

static nntc_symbol *bias_or_zeros(const recurrence *r, nntc_value bias) {
  if (bias) return nntc_operand_as(r->e, bias, NNTC_DIMS(r->gates));
  return nntc_zeros(nntc_new_initializer(r->e->b, NULL, NNTC_ONNX_FLOAT, NNTC_SHAPE(r->gates->in_trace[0])));
}

static nntc_symbol *identity_matrix(const recurrence *r) {
  nntc_graph_builder *b = r->e->b;
  nntc_symbol *columns = nntc_range_symbol(r->e, r->gates), *rows = NNTC_NODE(b, "Unsqueeze", columns, NNTC_INTS(b, 1));
  return nntc_cast_node(b, NNTC_NODE(b, "Equal", rows, columns), NNTC_ONNX_FLOAT);
}

/* Gives each first state in those dimensions, whose last is that of h and c together. */
static void read_first_states(recurrence *r, nntc_dims dims) {
  const bool has_two = r->settings->kind == NNTC_LSTM;
  nntc_symbol *state = nntc_operand_as(r->e, r->op->in[FIRST_STATE], dims);
  r->states[0] = state && has_two ? block_of(r, state, dims.rank - 1, 0) : state;
  r->states[1] = state && has_two ? block_of(r, state, dims.rank - 1, 1) : NULL;
}

static nntc_size state_width(const recurrence *r) {
  return nntc_fixed_size(r->e, r->settings->cell.units * (r->settings->kind == NNTC_LSTM ? 2 : 1));
}

static void set_attributes(const recurrence *r, nntc_symbol *y) {
  nntc_graph_builder *b = r->e->b;
  const nntc_rnn_settings *p = r->settings;
  const char *hidden = activation_name(p->cell.hidden);
  const char *names[] = {activation_name(p->cell.gate), hidden, hidden};
  nntc_with_int(b, y, "hidden_size", p->cell.units);
  if (p->reverse) nntc_with_string(b, y, "direction", "reverse");
  if (p->kind == NNTC_GRU) nntc_with_int(b, y, "linear_before_reset", p->reset_after);
  if (p->cell.hidden == NNTC_TANH && (p->kind == NNTC_RNN || p->cell.gate == NNTC_SIGMOID)) return;
  nntc_with_strings(b, y, "activations", names + (p->kind == NNTC_RNN), (int)nntc_max(cells[p->kind].gates - 1, 1));
}

/* The operator includes the product of the inputs. If that is no dense layer in floats, the gates are its inputs. */
static void write_operator(recurrence *r) {
  nntc_exporter *e = r->e;
  nntc_graph_builder *b = e->b;
  const nntc_op *op = r->op, *dense = e->values[op->in[GATES]].producer;
  if (dense && (!nntc_op_is_linear(dense) || dense->relu)) dense = NULL;
  const nntc_value source = dense ? dense->in[0] : op->in[GATES];
  nntc_size one = nntc_fixed_size(e, 1);

  nntc_symbol *x = nntc_operand_as(e, source, NNTC_DIMS(r->samples, r->steps, nntc_dims_of(e, source).dims[3]));
  nntc_symbol *in[7] = {nntc_transpose_node(b, x, (nntc_axes){{1, 0, 2}}, 3)};
  in[1] = in_onnx_order(r, dense ? nntc_operand_without(e, dense->in[1], 0) : identity_matrix(r), NULL);
  in[2] = in_onnx_order(r, nntc_operand_without(e, op->in[WEIGHT], 0), NULL);
  if (op->in[BIAS] || (dense && dense->in[2])) {
    nntc_symbol *input_bias = bias_or_zeros(r, dense ? dense->in[2] : 0);
    in[3] = in_onnx_order(r, input_bias, bias_or_zeros(r, op->in[BIAS]));
  }
  if (op->in[LENGTHS])
    in[4] = nntc_cast_node(b, nntc_operand_as(e, op->in[LENGTHS], NNTC_DIMS(r->samples)), NNTC_ONNX_INT32);
  read_first_states(r, NNTC_DIMS(one, r->samples, state_width(r)));
  in[5] = r->states[0];
  in[6] = r->states[1];

  nntc_symbol *y = nntc_append_node(b, cells[r->settings->kind].op_type, in, NNTC_COUNT(in));
  set_attributes(r, y);
  for (int i = 0; i < (r->settings->kind == NNTC_LSTM ? 2 : 1); i++) {
    r->states[i] = nntc_with_dims(nntc_next_output(b, y), NNTC_DIMS(one, r->samples, r->units));
  }
  r->hidden = nntc_transpose_node(b, NNTC_NODE(b, "Squeeze", y, NNTC_INTS(b, 1)), (nntc_axes){{1, 0, 2}}, 3);
}

static nntc_symbol *state_product(const recurrence *r, nntc_symbol *h) {
  nntc_symbol *weight = nntc_operand_without(r->e, r->op->in[WEIGHT], 0);
  nntc_symbol *bias = nntc_operand_as(r->e, r->op->in[BIAS], NNTC_DIMS(r->gates));
  return nntc_with_int(r->e->b, NNTC_NODE(r->e->b, "Gemm", h, weight, bias), "transB", 1);
}

static nntc_symbol *gate(const recurrence *r, nntc_symbol *sums, int index) {
  return nntc_write_activation(r->e->b, block_of(r, sums, 1, index), r->settings->cell.gate);
}

/* Gives the next states, from the product of one step's inputs. */
static void write_step(const recurrence *r, nntc_symbol *a, nntc_symbol **next) {
  nntc_graph_builder *b = r->e->b;
  const nntc_activation activation = r->settings->cell.hidden;
  nntc_symbol *h = r->states[0], *u = state_product(r, h), *sums = NNTC_NODE(b, "Add", a, u);
  if (r->settings->kind == NNTC_RNN) {
    next[0] = nntc_write_activation(b, sums, activation);
  } else if (r->settings->kind == NNTC_LSTM) {
    nntc_symbol *candidate = nntc_write_activation(b, block_of(r, sums, 1, 2), activation);
    nntc_symbol *kept = NNTC_NODE(b, "Mul", gate(r, sums, 1), r->states[1]);
    next[1] = NNTC_NODE(b, "Add", kept, NNTC_NODE(b, "Mul", gate(r, sums, 0), candidate));
    nntc_symbol *shown = nntc_write_activation(b, next[1], activation);
    next[0] = NNTC_NODE(b, "Mul", gate(r, sums, 3), shown);
  } else {
    nntc_symbol *reset = gate(r, sums, 0), *update = gate(r, sums, 1);
    nntc_symbol *recalled = r->settings->reset_after
                                ? NNTC_NODE(b, "Mul", reset, block_of(r, u, 1, 2))
                                : block_of(r, state_product(r, NNTC_NODE(b, "Mul", reset, h)), 1, 2);
    nntc_symbol *candidate = nntc_write_activation(b, NNTC_NODE(b, "Add", block_of(r, a, 1, 2), recalled), activation);
    next[0] = NNTC_NODE(b, "Add", candidate, NNTC_NODE(b, "Mul", update, NNTC_NODE(b, "Sub", h, candidate)));
  }
}

/* A step of padding keeps the states, and gives zeros. */
static nntc_symbol *advance(recurrence *r, nntc_symbol *gates, nntc_symbol *lengths, int64_t step) {
  nntc_graph_builder *b = r->e->b;
  nntc_symbol *time = nntc_int_literal(b, step), *next[2] = {0};
  write_step(r, nntc_with_int(b, NNTC_NODE(b, "Gather", gates, time), "axis", 1), next);
  nntc_symbol *counts = lengths ? NNTC_NODE(b, "Less", time, lengths) : NULL;
  for (int i = 0; i < 2 && next[i]; i++)
    r->states[i] = counts ? NNTC_NODE(b, "Where", counts, next[i], r->states[i]) : next[i];
  nntc_symbol *h = counts ? NNTC_NODE(b, "Where", counts, next[0], nntc_float_literal(b, 0)) : next[0];
  return NNTC_NODE(b, "Unsqueeze", h, NNTC_INTS(b, 1));
}

static void write_unrolled(recurrence *r) {
  nntc_exporter *e = r->e;
  nntc_graph_builder *b = e->b;
  const int64_t steps = r->steps->in_trace[0];
  if (r->steps->is_free) {
    nntc_builder_fail(b, "with a free length, ONNX's %s takes only the activations sigmoid, tanh and relu",
                      cells[r->settings->kind].op_type);
  }
  nntc_symbol **rows = nntc_builder_allocate(b, (size_t)steps, sizeof(nntc_symbol *));
  if (!rows) return;
  const nntc_dims state = NNTC_DIMS(r->samples, r->units);
  nntc_symbol *gates = nntc_operand_as(e, r->op->in[GATES], NNTC_DIMS(r->samples, r->steps, r->gates));
  nntc_symbol *lengths = nntc_operand_as(e, r->op->in[LENGTHS], NNTC_DIMS(r->samples, nntc_fixed_size(e, 1)));
  read_first_states(r, NNTC_DIMS(r->samples, state_width(r)));
  if (!r->states[0]) {
    nntc_symbol *zero = nntc_float_literal(b, 0);
    r->states[0] = r->states[1] = NNTC_NODE(b, "Expand", zero, nntc_dims_symbol(e, &state));
  }
  for (int64_t i = 0; i < steps; i++) {
    const int64_t step = r->settings->reverse ? steps - 1 - i : i;
    rows[step] = advance(r, gates, lengths, step);
  }
  r->hidden = concatenated(b, rows, (size_t)steps, 1);
  for (int i = 0; i < 2 && r->states[i]; i++) nntc_with_dims(r->states[i], state);
}

/* Output 0 only serves the gradient. */
static nntc_symbol *write_rnn(nntc_exporter *e, const nntc_op *op) {
  const nntc_rnn_settings *p = op->params;
  const nntc_dims gates = nntc_dims_of(e, op->in[GATES]);
  recurrence r = {e, op, p, gates.dims[0], gates.dims[2], nntc_fixed_size(e, p->cell.units), gates.dims[3]};
  const bool has_operator = activation_name(p->cell.hidden) && (p->kind == NNTC_RNN || activation_name(p->cell.gate));
  (has_operator ? write_operator : write_unrolled)(&r);
  if (e->b->status != NNTC_OK || !r.states[0]) return &e->b->placeholder;

  nntc_dims dims = r.states[0]->dims;
  dims.dims[dims.rank - 1] = state_width(&r);
  nntc_symbol *state = concatenated(e->b, r.states, p->kind == NNTC_LSTM ? 2 : 1, dims.rank - 1);
  if (op->out[LAST_STATE]) e->values[op->out[LAST_STATE]].symbol = nntc_with_dims(state, dims);
  if (op->out[HIDDEN])
    e->values[op->out[HIDDEN]].symbol = nntc_with_dims(r.hidden, NNTC_DIMS(r.samples, r.steps, r.units));
  return &e->b->placeholder;
}

const nntc_op_writer_row nntc_recurrent_writers[] = {{"rnn", write_rnn}, {0}};
