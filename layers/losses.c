/* A loss layer is a model output that also takes a label of the same shape. */
#include "layers/layer.h"

static nntc_value mse_lower(nntc_builder *b, const void *config) {
  if (b->label) b->loss = nntc_mean_squared_error(b->graph, b->inputs[0], b->label);
  return b->inputs[0];
}

const nntc_layer_type nntc_layer_mse = {
    .name = "mse",
    .help = "Outputs its input. The loss is the mean squared error over all elements.",
    .label = NNTC_LABEL_ANY,
    .lower = mse_lower,
};

static nntc_value cross_softmax_lower(nntc_builder *b, const void *config) {
  if (nntc_shape_of(b->graph, b->inputs[0]).dims[3] == 1) {
    return NNTC_REFUSE(b,
                       "a softmax over a width of 1 is always 1 and learns nothing; flatten first, or use a sigmoid");
  }
  const nntc_value probabilities = nntc_softmax(b->graph, b->inputs[0]);
  if (b->label) b->loss = nntc_softmax_cross_entropy(b->graph, b->inputs[0], probabilities, b->label);
  return probabilities;
}

const nntc_layer_type nntc_layer_cross_softmax = {
    .name = "cross_softmax",
    .help =
        "Outputs the softmax along the width. The loss is the cross-entropy, summed over a sample and averaged "
        "over the batch.",
    .label = NNTC_LABEL_ONE_OF_MANY,
    .lower = cross_softmax_lower,
};

static nntc_value cross_sigmoid_lower(nntc_builder *b, const void *config) {
  const nntc_value probabilities = nntc_activate(b->graph, b->inputs[0], NNTC_SIGMOID);
  if (b->label) b->loss = nntc_sigmoid_cross_entropy(b->graph, b->inputs[0], probabilities, b->label);
  return probabilities;
}

const nntc_layer_type nntc_layer_cross_sigmoid = {
    .name = "cross_sigmoid",
    .help = "Outputs the sigmoid. The loss is the binary cross-entropy, averaged over all elements.",
    .label = NNTC_LABEL_YES_OR_NO,
    .lower = cross_sigmoid_lower,
};
