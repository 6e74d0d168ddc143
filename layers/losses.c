/* A layer that takes a label is a model output, and the label has its shape unless it holds class indices. */
#include "layers/layer.h"

/* Adds the label, with any augmentation of its image applied. It gives no value if the program only predicts. */
static nntc_value add_label(nntc_builder *b, nntc_value output, nntc_target_kind kind) {
  if (!b->has_label) return 0;
  b->label = nntc_graph_add_batch(b->graph, nntc_shape_of(b->graph, output), &nntc_dtype_fp32);
  return nntc_augment_label(b->graph, output, b->label, kind);
}

/* Under distribute each row has a mean of its own, and those add up. */
static nntc_value sum_of_row_means(const nntc_builder *b, nntc_value mean) {
  return nntc_scale(b->graph, mean, b->distributed ? (float)nntc_input_shape(b, 0).dims[2] : 1);
}

static nntc_value mse_lower(nntc_builder *b, const void *config) {
  const nntc_value x = b->inputs[0];
  const nntc_value label = add_label(b, x, NNTC_TARGET_VALUES);
  if (label) b->loss = sum_of_row_means(b, nntc_mean_squared_error(b->graph, x, label));
  return x;
}

static nntc_value cross_softmax_lower(nntc_builder *b, const void *config) {
  if (nntc_input_shape(b, 0).dims[3] == 1) {
    return NNTC_REFUSE(b,
                       "a softmax over a width of 1 is always 1 and learns nothing; flatten first, or use a sigmoid");
  }
  const nntc_value probabilities = nntc_softmax(b->graph, b->inputs[0]);
  const nntc_value label = add_label(b, probabilities, NNTC_TARGET_SOFTMAX_CLASSES);
  if (label) b->loss = nntc_softmax_cross_entropy(b->graph, b->inputs[0], probabilities, label);
  return probabilities;
}

static nntc_value cross_sigmoid_lower(nntc_builder *b, const void *config) {
  const nntc_value probabilities = nntc_activate(b->graph, b->inputs[0], NNTC_SIGMOID);
  const nntc_value label = add_label(b, probabilities, NNTC_TARGET_SIGMOID_CLASSES);
  if (label) b->loss = sum_of_row_means(b, nntc_sigmoid_cross_entropy(b->graph, b->inputs[0], probabilities, label));
  return probabilities;
}

/* [Model] loss = cross, behind an output that has no softmax or sigmoid to take over. */
static nntc_value cross_logits_lower(nntc_builder *b, const void *config) {
  const nntc_shape x = nntc_input_shape(b, 0);
  if (x.dims[3] == 1) {
    return NNTC_REFUSE(
        b,
        "loss = cross needs logits for 2 classes or more along the width; flatten first, or use activation = sigmoid");
  }
  if (!b->has_label) return b->inputs[0];
  if (b->graph->has_augmentation && x.dims[1] * x.dims[2] > 1) {
    return NNTC_REFUSE(b, "class indices cannot move with an augmented image; end the layer in activation = softmax");
  }
  b->label = nntc_graph_add_batch(b->graph, NNTC_SHAPE(x.dims[0], x.dims[1], x.dims[2], 1), &nntc_dtype_int32);
  b->loss = nntc_cross_entropy(b->graph, b->inputs[0], b->label);
  return b->inputs[0];
}

static nntc_value kld_lower(nntc_builder *b, const void *config) {
  const nntc_value label = add_label(b, b->inputs[0], NNTC_TARGET_SOFTMAX_CLASSES);
  if (label) b->loss = nntc_kl_divergence(b->graph, b->inputs[0], label);
  return b->inputs[0];
}

static nntc_value constant_derivative_lower(nntc_builder *b, const void *config) {
  if (add_label(b, b->inputs[0], NNTC_TARGET_SOFTMAX_CLASSES)) {
    b->loss = nntc_constant_derivative(b->graph, b->inputs[0]);
  }
  return b->inputs[0];
}

typedef struct {
  int64_t num_class;
} centroid_config;

static const nntc_key centroid_keys[] = {{NNTC_KEY_INT(centroid_config, num_class), .bounds = &nntc_positive,
                                          .required = true, NNTC_HELP("Number of classes.")},
                                         {0}};

static nntc_value class_statistic(nntc_builder *b, const char *name, nntc_shape shape, nntc_shape nntrainer_shape) {
  return nntc_weight(b, (nntc_parameter_spec){name, shape, NNTC_ROLE_STATISTIC,
                                              .nntrainer = {name, nntrainer_shape, .type = NNTC_NNTRAINER_FP32}});
}

static nntc_value centroid_lower(nntc_builder *b, const void *config) {
  const nntc_shape x = nntc_input_shape(b, 0);
  const int64_t classes = ((const centroid_config *)config)->num_class, features = nntc_shape_product(&x, 1, 4);
  if (b->distributed) return NNTC_REFUSE(b, "centroid_knn cannot be distributed");
  b->frozen = false; /* NNTrainer's models mark this layer trainable = false, and expect it to learn. */
  const nntc_value means =
      class_statistic(b, "map", NNTC_SHAPE(classes, features), NNTC_SHAPE(1, 1, classes, features));
  const nntc_value counts = class_statistic(b, "num_samples", NNTC_SHAPE(classes), NNTC_SHAPE(1, 1, 1, classes));
  const nntc_value scores = nntc_centroid_scores(b->graph, means, counts, b->inputs[0]);
  if (add_label(b, scores, NNTC_TARGET_SOFTMAX_CLASSES)) b->loss = nntc_scalar(b->graph, 0);
  if (b->training && !nntc_value_is_frozen(b->graph, b->parameters, means)) {
    nntc_update_centroids(b->graph, means, counts, b->inputs[0], b->label);
  }
  return scores;
}

const nntc_layer_type nntc_loss_layers[] = {
    [NNTC_MSE_ROW] = {.name = "mse",
                      NNTC_HELP("Outputs its input. The loss is the mean squared error over all elements."),
                      .label = NNTC_LABEL_REAL,
                      .lower = mse_lower},
    [NNTC_CROSS_SOFTMAX_ROW] = {.name = "cross_softmax",
                                NNTC_HELP("Outputs the softmax along the width. The loss is the cross-entropy, summed "
                                          "over a sample and averaged over the samples that have a label."),
                                .label = NNTC_LABEL_CATEGORICAL,
                                .lower = cross_softmax_lower},
    [NNTC_CROSS_SIGMOID_ROW] =
        {.name = "cross_sigmoid",
         NNTC_HELP("Outputs the sigmoid. The loss is the binary cross-entropy, averaged over all elements."),
         .label = NNTC_LABEL_BINARY,
         .lower = cross_sigmoid_lower},
    [NNTC_CROSS_ROW] = {.name = "cross",
                        NNTC_HELP(
                            "Becomes cross_softmax or cross_sigmoid, by fusing with the activation of its input."),
                        .label = NNTC_LABEL_CATEGORICAL,
                        .lower = cross_logits_lower},
    [NNTC_KLD_ROW] = {.name = "kld",
                      NNTC_HELP("Outputs its input, which holds probabilities. The loss is label * log(label / x), "
                                "summed and averaged as for cross_softmax."),
                      .label = NNTC_LABEL_CATEGORICAL,
                      .lower = kld_lower},
    {.name = "constant_derivative",
     NNTC_HELP("For tests: the loss is 1, and its gradient is 1 everywhere, whatever the label."),
     .label = NNTC_LABEL_REAL,
     .lower = constant_derivative_lower},
    {.name = "centroid_knn",
     NNTC_HELP(
         "Scores each class by minus the distance to its mean; one that has had no sample scores lowest. Training "
         "updates the means from the labels, even with trainable = false, and adds no loss."),
     .config_size = sizeof(centroid_config),
     .keys = centroid_keys,
     .label = NNTC_LABEL_CATEGORICAL,
     .lower = centroid_lower},
    {0},
};
