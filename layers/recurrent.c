/* Recurrent layers over a sequence, and their cells, which take one step from a given state. */
#include <inttypes.h>
#include <stdio.h>

#include "layers/activation.h"
#include "layers/lengths.h"
#include "layers/recurrence.h"

typedef struct {
  nntc_weight_config weights;
  int64_t unit, max_timestep, timestep;
  int hidden_state_activation, recurrent_activation, final_states;
  double dropout_rate, hidden_state_zoneout_rate, cell_state_zoneout_rate;
  bool integrate_bias, return_sequences, bidirectional, reset_after, test;
  const char *lengths;
} recurrent_config;

#define KEY(kind, field) NNTC_KEY_##kind(recurrent_config, field)

/* clang-format off */
#define CELL_KEYS \
    {KEY(INT, unit), .bounds = &nntc_positive, .required = true, NNTC_HELP("Width of the state.")}, \
    {KEY(CHOICE, hidden_state_activation), NNTC_CHOICES(nntc_activation_names), .default_value = "tanh", \
     NNTC_HELP("For the new state. Any but softmax.")}, \
    {KEY(BOOL, integrate_bias), .default_value = "false", NNTC_HELP("One bias in place of two.")}
#define GATE_KEY \
    {KEY(CHOICE, recurrent_activation), NNTC_CHOICES(nntc_activation_names), .default_value = "sigmoid", \
     NNTC_HELP("For the gates. Any but softmax.")}
#define RESET_KEY \
    {KEY(BOOL, reset_after), .default_value = "true", \
     NNTC_HELP("The reset gate multiplies the state's product, as in PyTorch, rather than the state.")}
#define DROPOUT_KEY \
    {NNTC_KEY_DROPOUT(recurrent_config), NNTC_HELP("Dropout rate of the state at each step, output and feedback alike.")}
#define SEQUENCE_KEYS \
    {KEY(BOOL, return_sequences), .default_value = "false", NNTC_HELP("Outputs every step, not only the last.")}, \
    {KEY(BOOL, bidirectional), .default_value = "false", \
     NNTC_HELP("A second set of weights reads backward, and its output follows along the width.")}, \
    {KEY(FORMULA, final_states), \
     NNTC_HELP("Without return_sequences, the backward half has read all steps; with false, only the last. " \
               "Default: true, or [as the weights say](models.md#formulas).")}, \
    {NNTC_KEY_LENGTHS(recurrent_config), NNTC_LENGTHS_HELP("Later steps are skipped, and their outputs are zeros.")}, \
    {KEY(INT, max_timestep), .bounds = &nntc_positive, NNTC_HELP("Has no effect, but may not exceed the steps.")}
/* clang-format on */

static const nntc_key rnn_keys[] = {CELL_KEYS, DROPOUT_KEY, SEQUENCE_KEYS, {0}};
static const nntc_key lstm_keys[] = {CELL_KEYS, GATE_KEY, DROPOUT_KEY, SEQUENCE_KEYS, {0}};
static const nntc_key gru_keys[] = {CELL_KEYS, GATE_KEY, RESET_KEY, DROPOUT_KEY, SEQUENCE_KEYS, {0}};
static const nntc_key rnn_cell_keys[] = {CELL_KEYS, DROPOUT_KEY, {0}};
static const nntc_key lstm_cell_keys[] = {CELL_KEYS, GATE_KEY, DROPOUT_KEY, {0}};
static const nntc_key gru_cell_keys[] = {CELL_KEYS, GATE_KEY, RESET_KEY, DROPOUT_KEY, {0}};

static const nntc_key zoneout_keys[] = {
    CELL_KEYS,
    GATE_KEY,
    {KEY(REAL, hidden_state_zoneout_rate), .bounds = &nntc_zero_to_one, .default_value = "0",
     NNTC_HELP("In training, the probability that an element of h keeps its old value.")},
    {KEY(REAL, cell_state_zoneout_rate), .bounds = &nntc_zero_to_one, .default_value = "0",
     NNTC_HELP("In training, the probability that an element of c keeps its old value.")},
    {KEY(BOOL, test), .default_value = "false",
     NNTC_HELP("Takes the two masks from weights, in which 1 selects the new value.")},
    {KEY(INT, max_timestep), .bounds = &nntc_positive, .default_value = "1",
     NNTC_HELP("The steps that those masks cover.")},
    {KEY(INT, timestep), .bounds = &nntc_non_negative, .default_value = "0", NNTC_HELP("This cell's step.")},
    {0},
};

enum { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, BIAS_H };
typedef enum { ONE_STEP, FORWARD, BACKWARD } direction;

static nntc_value declare(nntc_builder *b, const recurrent_config *c, direction way, int which) {
  static const char *const nntrainer_names[][BIAS_H + 1] = {
      {"weight_ih", "weight_hh", "bias_ih", "bias_hh", "bias_h"},
      {"reverse_weight_ih", "reverse_weight_hh", "reverse_bias_ih", "reverse_bias_hh", "reverse_bias_h"}};
  static const char *const suffixes[] = {[ONE_STEP] = "", [FORWARD] = "_l0", [BACKWARD] = "_l0_reverse"};
  static const int64_t gates[] = {[NNTC_RNN] = 1, [NNTC_LSTM] = 4, [NNTC_GRU] = 3};
  const nntc_cell_kind kind = (nntc_cell_kind)b->type->variant;
  char name[32];
  (void)snprintf(name, sizeof name, "%s%s", nntrainer_names[0][which == BIAS_H ? BIAS_IH : which], suffixes[way]);
  const nntc_weight_names names = {name, nntrainer_names[way == BACKWARD][which]};
  const int64_t rows = gates[kind] * c->unit, in = which == WEIGHT_IH ? nntc_input_shape(b, 0).dims[3] : c->unit;
  nntc_parameter_spec spec =
      which < BIAS_IH ? nntc_matrix_spec(&c->weights, names, rows, in) : nntc_bias_spec(&c->weights, names, rows);
  if (kind == NNTC_GRU) spec.nntrainer.swapped_rows = c->unit;
  if (kind != NNTC_LSTM || b->type->keys == zoneout_keys) spec.nntrainer.type = NNTC_NNTRAINER_FP32;
  return which < BIAS_IH ? nntc_weight(b, spec) : nntc_bias(b, &c->weights, spec);
}

static nntc_recurrence make_cell(nntc_builder *b, const recurrent_config *c, direction way) {
  if (c->hidden_state_activation == NNTC_SOFTMAX || c->recurrent_activation == NNTC_SOFTMAX) {
    (void)NNTC_REFUSE(b, "softmax is not element-wise, so it cannot be a cell's activation");
  }
  if (c->hidden_state_activation == NNTC_RELU6 || c->recurrent_activation == NNTC_RELU6) {
    (void)NNTC_REFUSE(b, "relu6 cannot be a cell's activation");
  }
  nntc_recurrence recurrence = {
      {.kind = (nntc_cell_kind)b->type->variant,
       .cell = {c->unit, (nntc_activation)c->recurrent_activation, (nntc_activation)c->hidden_state_activation},
       .reset_after = c->reset_after,
       .reverse = way == BACKWARD,
       .dropout_rate = nntc_dropout_rate(b, c->dropout_rate),
       .stream = nntc_random_stream(b, way)}};
  recurrence.weight_ih = declare(b, c, way, WEIGHT_IH);
  recurrence.weight_hh = nntc_decoded(b->graph, declare(b, c, way, WEIGHT_HH));
  recurrence.bias_ih = declare(b, c, way, c->integrate_bias ? BIAS_H : BIAS_IH);
  recurrence.bias_hh = c->integrate_bias ? 0 : declare(b, c, way, BIAS_HH);
  if (!c->reset_after) { /* Then only their sum matters. */
    recurrence.bias_ih = nntc_add(b->graph, recurrence.bias_ih, recurrence.bias_hh);
    recurrence.bias_hh = 0;
  }
  return recurrence;
}

static nntc_value last_step(nntc_graph *g, nntc_value x, nntc_value lengths) {
  const int64_t steps = nntc_shape_of(g, x).dims[2];
  if (!lengths) return nntc_slice(g, x, 2, steps - 1, 1);
  const nntc_value is_last = nntc_compare(g, NNTC_EQUAL, nntc_arange_int32(g, NNTC_SHAPE(steps, 1), 1, 1), lengths);
  return nntc_reduce_axes(g, NNTC_SUM, nntc_where(g, is_last, x, nntc_scalar(g, 0)), NNTC_AXIS(2));
}

static nntc_value run_direction(nntc_builder *b, const recurrent_config *c, direction way, nntc_value lengths) {
  nntc_recurrence recurrence = make_cell(b, c, way);
  recurrence.lengths = lengths;
  nntc_value x = b->inputs[0];
  if (way == BACKWARD && !c->return_sequences && !nntc_uses_standard_formula(b, NNTC_FINAL_STATES, c->final_states)) {
    x = last_step(b->graph, x, lengths);
  }
  const nntc_sequence sequence = nntc_run_recurrence(b, recurrence, x, 0);
  return c->return_sequences ? sequence.hidden : nntc_slice(b->graph, sequence.last_state, 3, 0, c->unit);
}

static nntc_value sequence_lower(nntc_builder *b, const void *config) {
  const recurrent_config *c = config;
  const nntc_shape x = nntc_input_shape(b, 0);
  if (!nntc_require_layout(b, 0, "the sequence", NNTC_LAYOUT_SEQUENCE)) return 0;
  if (c->max_timestep > x.dims[2] && !b->is_shortened) {
    return NNTC_REFUSE(b, "max_timestep exceeds the input's %" PRId64 " steps", x.dims[2]);
  }
  if (c->final_states == NNTC_FORMULA_STANDARD && (!c->bidirectional || c->return_sequences)) {
    return NNTC_REFUSE(b, "final_states needs bidirectional = true and return_sequences = false");
  }
  if (x.dims[2] == 1 && !b->parameters->table->is_complete) {
    nntc_warn(b->graph->region->context, "[%s] gets a sequence of one step; T steps are 1:T:W", b->name);
  }
  const nntc_value lengths = nntc_layer_lengths(b, x.dims[2]);
  nntc_value halves[2] = {run_direction(b, c, FORWARD, lengths)};
  if (c->bidirectional) halves[1] = run_direction(b, c, BACKWARD, lengths);
  return nntc_concat(b->graph, halves, c->bidirectional ? 2 : 1, 3);
}

/* Gives h, and for an LSTM c. */
static void take_step(nntc_builder *b, const recurrent_config *c, nntc_value states[2]) {
  nntc_graph *g = b->graph;
  const nntc_shape x = nntc_input_shape(b, 0);
  const size_t count = b->input_count - 1;
  nntc_require_layout(b, 0, "one step", NNTC_LAYOUT_VECTOR);
  for (size_t i = 1; i <= count; i++) nntc_require_shape(b, i, "the state", NNTC_SHAPE(x.dims[0], 1, 1, c->unit));
  const nntc_recurrence recurrence = make_cell(b, c, ONE_STEP);
  const nntc_value state =
      nntc_run_cell(g, &recurrence, b->inputs[0], nntc_concat(g, b->inputs + 1, count, 3)).last_state;
  for (size_t i = 0; i < count; i++) states[i] = nntc_slice(g, state, 3, (int64_t)i * c->unit, c->unit);
}

static nntc_value cell_lower(nntc_builder *b, const void *config) {
  nntc_value states[2] = {0};
  take_step(b, config, states);
  nntc_add_output(b, states[1]);
  return states[0];
}

static nntc_value stored_mask(nntc_builder *b, const recurrent_config *c, const char *name) {
  const nntc_shape shape = NNTC_SHAPE(c->max_timestep * b->full_batch, 1, 1, c->unit);
  const nntc_value masks =
      nntc_weight(b, (nntc_parameter_spec){name, shape, NNTC_ROLE_STATISTIC, NNTC_ONES,
                                           .nntrainer = {name, shape, .type = NNTC_NNTRAINER_FP32}});
  return nntc_slice(b->graph, masks, 0, c->timestep * b->full_batch, b->batch);
}

static nntc_value zoneout_lower(nntc_builder *b, const void *config) {
  static const char *const mask_names[] = {"hidden_state_zoneout_mask", "cell_state_zoneout_mask"};
  const recurrent_config *c = config;
  const double rates[] = {c->hidden_state_zoneout_rate, c->cell_state_zoneout_rate};
  nntc_graph *g = b->graph;
  if (c->test && c->timestep >= c->max_timestep) return NNTC_REFUSE(b, "timestep must be below max_timestep");
  nntc_value states[2] = {0};
  take_step(b, c, states);
  for (int i = 0; i < 2; i++) {
    const nntc_value old = b->inputs[1 + i], mask = c->test ? stored_mask(b, c, mask_names[i]) : 0;
    if ((!mask && rates[i] == 0) || !nntc_use_training_mode(b)) continue;
    const nntc_value change = nntc_binary(g, NNTC_SUB, states[i], old);
    const nntc_value kept = mask ? nntc_multiply(g, change, mask)
                                 : nntc_scale(g, nntc_dropout(g, change, rates[i], nntc_random_stream(b, (uint64_t)i)),
                                              (float)(1 - rates[i]));
    states[i] = nntc_add(g, old, kept);
  }
  nntc_add_output(b, states[1]);
  return states[0];
}

#define RECURRENT_LAYER(kind, its_keys) \
  .config_size = sizeof(recurrent_config), .keys = (its_keys), .has_weight_keys = true, .variant = (kind)

const nntc_layer_type nntc_recurrent_layers[] = {
    {.name = "rnn",
     NNTC_HELP("An Elman RNN over the height of 1:T:I, from a state of zeros. It gives 1:1:unit or 1:T:unit."),
     RECURRENT_LAYER(NNTC_RNN, rnn_keys),
     .lower = sequence_lower},
    {.name = "lstm",
     NNTC_HELP("A long short-term memory, with the shapes of rnn."),
     RECURRENT_LAYER(NNTC_LSTM, lstm_keys),
     .lower = sequence_lower},
    {.name = "gru",
     NNTC_HELP("A gated recurrent unit, with the shapes of rnn."),
     RECURRENT_LAYER(NNTC_GRU, gru_keys),
     .lower = sequence_lower},
    {.name = "rnncell",
     NNTC_HELP("One step of rnn, from the inputs x and h."),
     RECURRENT_LAYER(NNTC_RNN, rnn_cell_keys),
     .min_inputs = 2,
     .lower = cell_lower},
    {.name = "lstmcell",
     NNTC_HELP("One step of lstm, from the inputs x, h and c to the outputs h and c."),
     RECURRENT_LAYER(NNTC_LSTM, lstm_cell_keys),
     .min_inputs = 3,
     .lower = cell_lower},
    {.name = "grucell",
     NNTC_HELP("One step of gru, from the inputs x and h."),
     RECURRENT_LAYER(NNTC_GRU, gru_cell_keys),
     .min_inputs = 2,
     .lower = cell_lower},
    {.name = "zoneout_lstmcell",
     NNTC_HELP("An lstmcell that in training keeps parts of its old state."),
     RECURRENT_LAYER(NNTC_LSTM, zoneout_keys),
     .min_inputs = 3,
     .lower = zoneout_lower},
    {0},
};
