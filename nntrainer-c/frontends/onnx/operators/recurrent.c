/* LSTM, GRU and RNN. Our op has the samples first and PyTorch's order of gates. */
#include "base/sizes.h"
#include "base/text.h"
#include "graph/ops/lengths.h"
#include "graph/ops/params.h"
#include "layers/recurrence.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

enum { X, W, R, B, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum { MAX_GATES = 4 };

static const struct {
  int gates, order[MAX_GATES]; /* Our gate i is ONNX's gate order[i]. */
  int activations;             /* For each direction. */
} cells[] = {[NNTC_RNN] = {1, {0}, 1}, [NNTC_LSTM] = {4, {0, 2, 3, 1}, 3}, [NNTC_GRU] = {3, {1, 0, 2}, 2}};

typedef struct {
  nntc_onnx_call *c;
  nntc_rnn_settings settings;
  int64_t directions, samples, steps, features, units;
  bool is_batch_first;
} recurrence;

/* A run of consecutive elements in a value. */
typedef struct {
  nntc_value value;
  int64_t first;
} run;

/* Follows a run back through the slices and concatenations with which PyTorch reorders its gates. */
static run find_source(nntc_onnx_tracer *t, run at, int64_t count) {
  for (;;) {
    const nntc_op op = nntc_onnx_producer(t, at.value);
    const bool is_slice = nntc_onnx_op_is(&op, "slice");
    if (nntc_onnx_op_is(&op, "reshape") || nntc_op_is_decode(&op)) {
      at.value = op.in[0];
      continue;
    }
    if (!is_slice && !nntc_onnx_op_is(&op, "place")) return at;
    const nntc_part_params *part = op.params;
    const nntc_shape shape = nntc_shape_of(t->g, op.in[0]);
    if (nntc_shape_product(&shape, 0, part->axis) != 1) return at;
    const int64_t begin = part->begin * nntc_shape_product(&shape, part->axis + 1, shape.rank);
    const int64_t end = begin + nntc_shape_elements(&shape);
    if (is_slice) {
      at = (run){op.in[0], at.first + begin};
    } else if (at.first >= begin && at.first + count <= end) {
      at = (run){op.in[0], at.first - begin};
    } else if (op.in[1] && (at.first >= end || at.first + count <= begin)) {
      at.value = op.in[1];
    } else {
      return at;
    }
  }
}

/* Gives the index-th group of gates of an input in our order. Where that is one of PyTorch's weights, it is the weight
 * itself, perhaps encoded. */
static nntc_value gates_of(const recurrence *r, int input, int64_t index, nntc_shape shape) {
  nntc_graph *g = r->c->g;
  const nntc_value all = nntc_onnx_emit(r->c, &r->c->in[input]);
  if (!all) return 0;
  const int gates = cells[r->settings.kind].gates;
  const int64_t size = nntc_shape_elements(&shape) / gates;
  const nntc_value flat = nntc_reshape(g, all, NNTC_SHAPE(nntc_onnx_elements(&r->c->in[input])));
  nntc_value parts[MAX_GATES], whole = 0;
  for (int gate = 0; gate < gates; gate++) {
    const int64_t first = (index * gates + cells[r->settings.kind].order[gate]) * size;
    const run source = find_source(r->c->tracer, (run){all, first}, size);
    whole = source.first == gate * size && (!gate || source.value == whole) ? source.value : 0;
    parts[gate] = nntc_slice(g, flat, 0, first, size);
  }
  if (whole && nntc_shape_equal(&nntc_tensor_of(g, whole)->shape, &shape)) return whole;
  return nntc_reshape(g, nntc_concat(g, parts, (size_t)gates, 0), shape);
}

static nntc_activation activation_of(const recurrence *r, int64_t direction, int index, nntc_activation otherwise) {
  static const struct {
    const char *name;
    nntc_activation activation;
  } known[] = {{"Sigmoid", NNTC_SIGMOID},
               {"Tanh", NNTC_TANH},
               {"Relu", NNTC_RELU},
               {"Softplus", NNTC_SOFTPLUS},
               {"Elu", NNTC_ELU}};
  if (!nntc_onnx_has(r->c, "activations")) return otherwise;
  const nntc_onnx_texts *names = &nntc_onnx_find_attribute(r->c->node, "activations")->texts;
  const size_t at = (size_t)(direction * cells[r->settings.kind].activations + index);
  const char *name = at < names->count ? names->items[at] : "";
  for (size_t i = 0; i < NNTC_COUNT(known); i++) {
    if (nntc_same_name(name, known[i].name)) return known[i].activation;
  }
  return NNTC_GRAPH_FAIL(r->c->g, "the activation '%s' is not supported", name);
}

static nntc_cell cell_of(const recurrence *r, int64_t direction) {
  const nntc_cell_kind kind = r->settings.kind;
  const nntc_cell cell = {r->units, kind == NNTC_RNN ? NNTC_SIGMOID : activation_of(r, direction, 0, NNTC_SIGMOID),
                          activation_of(r, direction, kind != NNTC_RNN, NNTC_TANH)};
  if (kind == NNTC_LSTM && activation_of(r, direction, 2, NNTC_TANH) != cell.hidden) {
    (void)NNTC_GRAPH_FAIL(r->c->g, "the second and third activations must be the same");
  }
  return cell;
}

static bool starts_at_zero(const nntc_onnx_value *state) { return !state->kind || nntc_onnx_is_filled_with(state, 0); }

/* A learned state is broadcast to the samples, and the source of that does not tie a sample to its place. */
static nntc_value emit_state(const recurrence *r, const nntc_onnx_value *state) {
  nntc_graph *g = r->c->g;
  const nntc_value all = nntc_onnx_emit(r->c, state);
  const nntc_op producer = nntc_onnx_producer(r->c->tracer, all);
  const int axis = !r->is_batch_first;
  if (producer.type != &nntc_op_broadcast || nntc_shape_of(g, producer.in[0]).dims[axis] != 1) return all;
  nntc_shape one = state->shape;
  one.dims[axis] = 1;
  return nntc_broadcast_to(g, producer.in[0], one);
}

/* A state for one sample serves all, as that of a file with a fixed batch size must. */
static nntc_value first_state(const recurrence *r, int64_t direction) {
  const nntc_onnx_call *c = r->c;
  const size_t count = r->settings.kind == NNTC_LSTM ? 2 : 1;
  if (starts_at_zero(&c->in[FIRST_H]) && starts_at_zero(&c->in[FIRST_C])) return 0;
  nntc_value parts[2];
  for (size_t i = 0; i < count; i++) {
    const nntc_onnx_value *state = &c->in[FIRST_H + i];
    const int64_t samples = state->shape.dims[!r->is_batch_first];
    const nntc_shape expected =
        r->is_batch_first ? NNTC_SHAPE(samples, r->directions, r->units) : NNTC_SHAPE(r->directions, samples, r->units);
    if (starts_at_zero(state)) {
      parts[i] = nntc_scalar(c->g, 0);
    } else if (nntc_shape_equal(&state->shape, &expected)) {
      parts[i] = nntc_slice(c->g, emit_state(r, state), r->is_batch_first, direction, 1);
      const int64_t distinct = nntc_shape_of(c->g, parts[i]).dims[!r->is_batch_first];
      parts[i] = nntc_reshape(c->g, parts[i], NNTC_SHAPE(distinct, 1, 1, r->units));
    } else {
      return NNTC_GRAPH_FAIL(c->g, "an initial state has the wrong shape, %s", nntc_shape_format(&state->shape).text);
    }
    parts[i] = nntc_broadcast_to(c->g, parts[i], NNTC_SHAPE(r->samples, 1, 1, r->units));
  }
  return nntc_concat(c->g, parts, count, 3);
}

static nntc_sequence run_direction(const recurrence *r, int64_t direction, nntc_value x, nntc_value lengths) {
  nntc_graph *g = r->c->g;
  const int64_t rows = cells[r->settings.kind].gates * r->units;
  nntc_recurrence of = {r->settings, .lengths = lengths};
  of.settings.cell = cell_of(r, direction);
  of.settings.reverse |= direction == 1;
  of.weight_ih = gates_of(r, W, direction, NNTC_SHAPE(rows, r->features));
  of.weight_hh = nntc_decoded(g, gates_of(r, R, direction, NNTC_SHAPE(rows, r->units)));
  of.bias_ih = gates_of(r, B, 2 * direction, NNTC_SHAPE(rows));
  of.bias_hh = gates_of(r, B, 2 * direction + 1, NNTC_SHAPE(rows));
  if (!of.settings.reset_after) { /* Then only their sum matters. */
    of.bias_ih = nntc_add(g, of.bias_ih, of.bias_hh);
    of.bias_hh = 0;
  }
  return nntc_run_recurrence(r->c->tracer->b, of, x, first_state(r, direction));
}

static nntc_value lengths_of(const recurrence *r) {
  const nntc_onnx_call *c = r->c;
  if (!c->in[LENGTHS].kind || nntc_onnx_is_filled_with(&c->in[LENGTHS], (double)r->steps)) return 0;
  const nntc_value floats = nntc_cast(c->g, nntc_onnx_emit(c, &c->in[LENGTHS]), &nntc_dtype_fp32);
  return nntc_checked_lengths(c->g, nntc_reshape(c->g, floats, NNTC_SHAPE(r->samples, 1, 1, 1)), r->steps);
}

static bool has_shape(const nntc_onnx_call *c, int input, nntc_shape expected) {
  if (!c->in[input].kind || nntc_shape_equal(&c->in[input].shape, &expected)) return true;
  return NNTC_GRAPH_FAIL(c->g, "input %d has the shape %s, but it must be %s", input,
                         nntc_shape_format(&c->in[input].shape).text, nntc_shape_format(&expected).text);
}

static bool read_recurrence(recurrence *r) {
  static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
  const nntc_onnx_call *c = r->c;
  const nntc_shape *x = &c->in[X].shape;
  const int direction = nntc_onnx_choice(c, "direction", directions);
  r->settings = (nntc_rnn_settings){(nntc_cell_kind)c->variant, .reverse = direction == 1};
  r->settings.reset_after = c->variant == NNTC_GRU && nntc_onnx_int(c, "linear_before_reset", 0);
  r->is_batch_first = nntc_onnx_int(c, "layout", 0);
  r->directions = direction == 2 ? 2 : 1;
  r->samples = x->dims[!r->is_batch_first];
  r->steps = x->dims[r->is_batch_first];
  r->features = x->dims[2];
  r->units = nntc_shape_last(&c->in[R].shape);
  if (x->rank != 3 || !r->units || !nntc_onnx_elements(&c->in[X]))
    return NNTC_GRAPH_FAIL(c->g, "its input must have 3 axes, and neither it nor its state may be empty");
  if (nntc_onnx_int(c, "hidden_size", r->units) != r->units)
    return NNTC_GRAPH_FAIL(c->g, "hidden_size does not fit its weights");
  if (c->variant == NNTC_LSTM && nntc_onnx_int(c, "input_forget", 0))
    return NNTC_GRAPH_FAIL(c->g, "input_forget is not supported");
  if (!starts_at_zero(&c->in[PEEPHOLES])) return NNTC_GRAPH_FAIL(c->g, "peepholes are not supported");
  const int64_t rows = cells[c->variant].gates * r->units;
  return nntc_onnx_require_floats(c, LENGTHS) && has_shape(c, W, NNTC_SHAPE(r->directions, rows, r->features)) &&
         has_shape(c, R, NNTC_SHAPE(r->directions, rows, r->units)) &&
         has_shape(c, B, NNTC_SHAPE(r->directions, 2 * rows));
}

static nntc_onnx_value trace_recurrence(nntc_onnx_call *c) {
  static const nntc_axes swap_first_two = {{1, 0, 2}};
  nntc_graph *g = c->g;
  recurrence r = {c};
  if (!read_recurrence(&r)) return (nntc_onnx_value){0};
  nntc_value x = nntc_onnx_emit(c, &c->in[X]);
  if (!r.is_batch_first) x = nntc_permute(g, x, swap_first_two);
  x = nntc_reshape(g, x, NNTC_SHAPE(r.samples, 1, r.steps, r.features));

  const nntc_value lengths = lengths_of(&r);
  nntc_value hidden[2] = {0}, last[2][2] = {{0}};
  const int states = r.settings.kind == NNTC_LSTM ? 2 : 1;
  for (int64_t direction = 0; direction < r.directions && !nntc_onnx_failed(c); direction++) {
    const nntc_sequence sequence = run_direction(&r, direction, x, lengths);
    hidden[direction] = sequence.hidden;
    for (int i = 0; i < states; i++) last[i][direction] = nntc_slice(g, sequence.last_state, 3, i * r.units, r.units);
  }
  for (int i = 0; i < states; i++) {
    nntc_value state = nntc_concat(g, last[i], (size_t)r.directions, 3);
    state = nntc_reshape(g, state, NNTC_SHAPE(r.samples, r.directions, r.units));
    c->out[1 + i] =
        nntc_onnx_dynamic(c, c->in[X].type, r.is_batch_first ? state : nntc_permute(g, state, swap_first_two));
  }
  nntc_value y = nntc_concat(g, hidden, (size_t)r.directions, 3);
  y = nntc_reshape(g, y, NNTC_SHAPE(r.samples, r.steps, r.directions, r.units));
  return nntc_onnx_dynamic(c, c->in[X].type, r.is_batch_first ? y : nntc_permute(g, y, (nntc_axes){{1, 2, 0, 3}}));
}

const nntc_onnx_operator nntc_onnx_recurrent_operators[] = {
    {"GRU", trace_recurrence, 3, 6, NNTC_GRU},
    {"LSTM", trace_recurrence, 3, 8, NNTC_LSTM},
    {"RNN", trace_recurrence, 3, 6, NNTC_RNN},
    {0},
};
