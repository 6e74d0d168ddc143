/* A layer that takes a label is a model output, and the label has its shape unless it holds class indices. The output
 * may have any rank. */
#include <string.h>

#include "layers/layer.h"

/* Adds the label, with any augmentation of its image applied. It gives no value if the program only predicts. */
static nntc_value add_label(nntc_builder *b, nntc_value output, nntc_target_kind kind) {
  if (!b->has_label) return 0;
  b->label = nntc_graph_add_batch(b->graph, nntc_shape_of(b->graph, output), &nntc_dtype_fp32);
  return nntc_augment_label(b->graph, output, b->label, kind);
}

static bool is_named(const nntc_op *op, const char *name) { return op && strcmp(op->type->name, name) == 0; }

/* Returns the last op that gave x the meaning of its axes, passing over views and elementwise ops. It may be null. */
static const nntc_op *find_shaping_op(const nntc_graph *g, nntc_value x) {
  const nntc_op *op = nntc_producer_of(g, x);
  for (; op; op = nntc_producer_of(g, op->in[0])) {
    const nntc_shape from = nntc_shape_of(g, op->in[0]), to = nntc_shape_of(g, op->out[0]);
    if (is_named(op, "linear") || is_named(op, "conv2d") || is_named(op, "permute")) break;
    if (!op->type->is_view && !nntc_shape_equal(&from, &to)) break;
  }
  return op;
}

enum { AMBIGUOUS_AXIS = -1 };

/* A dense layer gives its classes last, and a convolution gives them on the channels. Otherwise the shape decides. */
static int default_class_axis(const nntc_graph *g, nntc_value x, bool needs_two_classes) {
  const nntc_shape shape = nntc_shape_of(g, x);
  const int last = shape.rank - 1;
  if (shape.rank <= 2) return last;
  const nntc_op *source = find_shaping_op(g, x);
  const nntc_shape made = nntc_shape_of(g, source ? source->out[0] : 0);
  if (is_named(source, "linear") && nntc_shape_last(&made) == shape.dims[last]) return last;

  const bool is_vector = nntc_shape_product(&shape, 1, last) == 1;
  const bool has_filters = is_named(source, "conv2d") || is_named(source, "conv2d_transposed");
  if (has_filters && made.dims[1] == shape.dims[1] && !(is_vector && needs_two_classes)) return 1;
  if (is_vector || shape.rank == 3 || (shape.dims[1] == 1 && needs_two_classes)) return last;
  if (!is_named(source, "permute") || shape.dims[last] == 1) return 1;
  return needs_two_classes ? AMBIGUOUS_AXIS : last;
}

/* Returns the axis of the input's classes or targets, and records it for the port. It is 0 after a failure. */
static int choose_class_axis(nntc_builder *b, bool needs_two_classes) {
  const nntc_shape x = nntc_input_shape(b, 0);
  const int stated = b->loss_options.class_axis;
  if (stated >= x.rank || stated <= -x.rank) {
    return NNTC_REFUSE(b, "[Model] class_axis is %d, but the output has the shape %s, with the batch as axis 0", stated,
                       nntc_shape_format(&x).text);
  }
  const int axis = stated ? (stated + x.rank) % x.rank : default_class_axis(b->graph, b->inputs[0], needs_two_classes);
  if (axis == AMBIGUOUS_AXIS && needs_two_classes) {
    return NNTC_REFUSE(b, "it is unclear which axis of %s has the classes; set [Model] class_axis = 1 or %d",
                       nntc_shape_format(&x).text, x.rank - 1);
  }
  b->axes_after_classes = x.rank - 1 - axis;
  return axis;
}

/* Under distribute each row has a mean of its own, and those add up. */
static nntc_value sum_of_row_means(const nntc_builder *b, nntc_value mean) {
  const nntc_shape x = nntc_input_shape(b, 0);
  return nntc_scale(b->graph, mean, b->distributed && x.rank == 4 ? (float)x.dims[2] : 1);
}

static nntc_value add_targets(nntc_builder *b) {
  (void)choose_class_axis(b, false);
  return add_label(b, b->inputs[0], NNTC_TARGET_VALUES);
}

static nntc_value mse_lower(nntc_builder *b, const void *config) {
  const nntc_value x = b->inputs[0], label = add_targets(b);
  if (label) b->loss = sum_of_row_means(b, nntc_mean_squared_error(b->graph, x, label));
  return x;
}

static nntc_value l1_lower(nntc_builder *b, const void *config) {
  const nntc_value x = b->inputs[0], label = add_targets(b);
  if (label) b->loss = sum_of_row_means(b, nntc_mean_absolute_error(b->graph, x, label));
  return x;
}

static nntc_value huber_lower(nntc_builder *b, const void *config) {
  const nntc_value x = b->inputs[0], label = add_targets(b);
  if (label) b->loss = sum_of_row_means(b, nntc_huber_loss(b->graph, x, label, b->loss_options.huber_delta));
  return x;
}

static nntc_value cross_softmax_lower(nntc_builder *b, const void *config) {
  const nntc_shape x = nntc_input_shape(b, 0);
  if (x.rank < 2 || nntc_shape_last(&x) == 1) {
    return NNTC_REFUSE(b,
                       "a softmax over a width of 1 is always 1 and learns nothing; flatten first, or use a sigmoid");
  }
  if (b->loss_options.class_axis && choose_class_axis(b, true) != x.rank - 1) {
    return NNTC_REFUSE(b, "a softmax is along the last axis; remove it to use [Model] class_axis");
  }
  const nntc_value probabilities = nntc_softmax(b->graph, b->inputs[0]);
  const nntc_value label = add_label(b, probabilities, NNTC_TARGET_SOFTMAX_CLASSES);
  if (!label) return probabilities;
  const nntc_value target = nntc_weighted_target(b->graph, label, b->loss_options.weighting);
  b->loss = nntc_softmax_cross_entropy(b->graph, b->inputs[0], probabilities, target);
  return probabilities;
}

static nntc_value cross_sigmoid_lower(nntc_builder *b, const void *config) {
  const int axis = choose_class_axis(b, false);
  const nntc_value probabilities = nntc_activate(b->graph, b->inputs[0], NNTC_SIGMOID);
  const nntc_value label = add_label(b, probabilities, NNTC_TARGET_SIGMOID_CLASSES);
  if (!label) return probabilities;
  b->loss = sum_of_row_means(b, nntc_weighted_sigmoid_cross_entropy(b->graph, b->inputs[0], probabilities, label, axis,
                                                                    b->loss_options.weighting));
  return probabilities;
}

/* [Model] loss = cross, behind an output that has no softmax or sigmoid to take over. */
static nntc_value cross_logits_lower(nntc_builder *b, const void *config) {
  const nntc_value logits = b->inputs[0];
  const int axis = choose_class_axis(b, true);
  nntc_shape rows = nntc_input_shape(b, 0);
  if (!axis || rows.dims[axis] == 1) {
    return NNTC_REFUSE(b,
                       "loss = cross needs logits for 2 classes or more, but axis %d of %s has 1; use activation = "
                       "sigmoid, or set [Model] class_axis",
                       axis, nntc_shape_format(&rows).text);
  }
  if (!b->has_label) return logits;
  rows.dims[axis] = 1;
  nntc_value label = b->label = nntc_graph_add_batch(b->graph, rows, &nntc_dtype_int32);
  if (nntc_shape_product(&rows, 1, rows.rank) > 1) {
    label = nntc_augment_label(b->graph, logits, label,
                               b->axes_after_classes ? NNTC_TARGET_VALUES : NNTC_TARGET_SOFTMAX_CLASSES);
  }
  b->loss = nntc_cross_entropy(b->graph, logits, label, axis, b->loss_options.weighting);
  return logits;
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
  const int64_t classes = ((const centroid_config *)config)->num_class, features = nntc_shape_product(&x, 1, x.rank);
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
    [NNTC_L1_ROW] = {.name = "l1",
                     NNTC_HELP("Outputs its input. The loss is the mean absolute error over all elements."),
                     .label = NNTC_LABEL_REAL,
                     .lower = l1_lower},
    [NNTC_HUBER_ROW] = {.name = "huber",
                        NNTC_HELP("Outputs its input. The loss is PyTorch's HuberLoss, with [Model] huber_delta."),
                        .label = NNTC_LABEL_REAL,
                        .lower = huber_lower},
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
