/* Attention by a mixture of logistic distributions, whose means only move forward. */
#include "layers/layer.h"

typedef struct {
  nntc_weight_config weights;
  int64_t unit, mol_k;
} mol_config;

static const nntc_key mol_keys[] = {
    {NNTC_KEY_INT(mol_config, unit), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("Width of the hidden layer.")},
    {NNTC_KEY_INT(mol_config, mol_k), .bounds = &nntc_positive, .required = true,
     NNTC_HELP("Number of distributions.")},
    {0},
};

enum { QUERY, VALUE, STATE, LENGTH };

static nntc_value in_fp32(nntc_builder *b, nntc_parameter_spec spec) {
  spec.nntrainer.type = NNTC_NNTRAINER_FP32;
  return nntc_weight(b, spec);
}

/* Gives the mixture's mean offsets, scales and weights, concatenated along the width. */
static nntc_value mixture_of(nntc_builder *b, const mol_config *c) {
  const nntc_parameter_spec hidden = nntc_matrix_spec(&c->weights, (nntc_weight_names){"fc.weight", "fc_w"}, c->unit,
                                                      nntc_input_shape(b, QUERY).dims[3]);
  nntc_parameter_spec bias = nntc_bias_spec(&c->weights, (nntc_weight_names){"fc.bias", "fc_bias"}, c->unit);
  bias.l2 = hidden.l2;
  const nntc_value weight = in_fp32(b, hidden);
  const nntc_value features =
      nntc_activate(b->graph, nntc_linear(b->graph, b->inputs[QUERY], weight, in_fp32(b, bias)), NNTC_TANH);
  const nntc_parameter_spec out =
      nntc_matrix_spec(&c->weights, (nntc_weight_names){"proj.weight", "fc_proj_w"}, 3 * c->mol_k, c->unit);
  return nntc_linear(b->graph, features, in_fp32(b, out), 0);
}

static nntc_value mol_lower(nntc_builder *b, const void *config) {
  const mol_config *c = config;
  nntc_graph *g = b->graph;
  const nntc_shape value = nntc_input_shape(b, VALUE);
  const int64_t samples = value.dims[0], steps = value.dims[2], k = c->mol_k;
  nntc_require_shape(b, QUERY, "the query", NNTC_SHAPE(samples, 1, 1, value.dims[3]));
  nntc_require_shape(b, VALUE, "the value", NNTC_SHAPE(samples, 1, steps, value.dims[3]));
  nntc_require_shape(b, STATE, "the state", NNTC_SHAPE(samples, 1, 1, k));
  if (b->input_count > LENGTH) nntc_require_shape(b, LENGTH, "the length", NNTC_SHAPE(samples, 1, 1, 1));
  if (c->weights.disable_bias) return NNTC_REFUSE(b, "mol_attention always has its bias");

  const nntc_value mixture = mixture_of(b, c);
  const nntc_value means = nntc_add(g, b->inputs[STATE], nntc_unary(g, NNTC_EXP, nntc_slice(g, mixture, 3, 0, k), 0));
  const nntc_value scales =
      nntc_unary(g, NNTC_ADD_SCALAR, nntc_unary(g, NNTC_EXP, nntc_slice(g, mixture, 3, k, k), 0), 1e-8);
  const nntc_value mixture_weights = nntc_softmax(g, nntc_slice(g, mixture, 3, 2 * k, k));

  /* A step's score is the mass between the edges on either side of it. */
  const nntc_value edges = nntc_broadcast_to(g, nntc_arange(g, NNTC_SHAPE(1, 1, steps + 1, 1), 0.5f, 1),
                                             NNTC_SHAPE(samples, 1, steps + 1, k));
  const nntc_value distances = nntc_binary(g, NNTC_DIV, nntc_binary(g, NNTC_SUB, edges, means), scales);
  const nntc_value cdf = nntc_activate(g, distances, NNTC_SIGMOID), upper = nntc_slice(g, cdf, 2, 1, steps);
  const nntc_value masses = nntc_binary(g, NNTC_SUB, upper, nntc_slice(g, cdf, 2, 0, steps));
  nntc_value scores = nntc_batch_matmul(g, mixture_weights, false, masses, true);
  if (b->input_count > LENGTH) {
    /* NNTrainer takes the length as a uint32, so programs written for it pass those bits. */
    const nntc_value lengths =
        nntc_broadcast_to(g, nntc_unary(g, NNTC_AS_COUNT, b->inputs[LENGTH], 0), NNTC_SHAPE(samples, 1, 1, steps));
    const nntc_value room = nntc_binary(g, NNTC_SUB, lengths, nntc_arange(g, NNTC_SHAPE(1, 1, 1, steps), 1, 1));
    scores = nntc_multiply(g, scores, nntc_unary(g, NNTC_STEP, room, 0));
  }
  nntc_add_output(b, means);
  return nntc_batch_matmul(g, scores, false, b->inputs[VALUE], false);
}

const nntc_layer_type nntc_mol_attention_layers[] = {
    {.name = "mol_attention",
     NNTC_HELP("Mixture-of-logistics attention. The inputs are query 1:1:D, value 1:T:D, state 1:1:mol_k and perhaps a "
               "length. The outputs are the context and the new state."),
     .config_size = sizeof(mol_config),
     .keys = mol_keys,
     .has_weight_keys = true,
     .min_inputs = 3,
     .max_inputs = 4,
     .lower = mol_lower},
    {0},
};
