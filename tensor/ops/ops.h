/* The ops that layers and optimizers emit. Each family has a file, which also holds the ops of its gradients. */
#ifndef NNTC_TENSOR_OPS_OPS_H
#define NNTC_TENSOR_OPS_OPS_H

#include "tensor/ops/graph.h"

/* shaping.c */
nntc_value nntc_reshape(nntc_graph *g, nntc_value x, nntc_shape shape);
/* The same elements in another layout. Only the layout pass needs it. */
nntc_value nntc_relayout(nntc_graph *g, nntc_value x, nntc_layout layout);
extern const nntc_op_type nntc_op_relayout;

/* arithmetic.c */
nntc_value nntc_scalar(nntc_graph *g, float value);
nntc_value nntc_scale(nntc_graph *g, nntc_value x, float factor);
/* b is stretched along the axes where its size is 1. Either may be absent, which gives the other. */
nntc_value nntc_add(nntc_graph *g, nntc_value a, nntc_value b);

/* sums.c */
/* The sum over all axes but one, which is 1 or the last. */
nntc_value nntc_sum_by_channel(nntc_graph *g, nntc_value x);
nntc_value nntc_sum_by_column(nntc_graph *g, nntc_value x);
/* A scalar that has no gradient. */
nntc_value nntc_sum_of_squares(nntc_graph *g, nntc_value x, double factor);

/* activation.c */
nntc_value nntc_activate(nntc_graph *g, nntc_value x, nntc_activation activation);
nntc_value nntc_activation_gradient(nntc_graph *g, nntc_value dy, nntc_value saved, nntc_activation activation);
bool nntc_op_is_relu(const nntc_op *op);
nntc_value nntc_softmax(nntc_graph *g, nntc_value x); /* Along the last axis. */

/* dropout.c. Streams tell the layers of one step apart. */
nntc_value nntc_dropout(nntc_graph *g, nntc_value x, double rate, uint64_t stream);

/* linear.c: along the last axis, with a weight of [out, in]. The bias may be absent. */
nntc_value nntc_linear(nntc_graph *g, nntc_value x, nntc_value weight, nntc_value bias);

/* sliding.c. Pairs are height and width. */
typedef struct {
  int64_t kernel[2], stride[2], dilation[2], before[2], after[2];
} nntc_sliding;

nntc_status nntc_window_over(const nntc_shape *image, const nntc_sliding *sliding, nntc_window *window);

/* conv.c: the filter is [out, in / groups, height, width]. The bias may be absent. */
nntc_value nntc_conv2d(nntc_graph *g, nntc_value x, nntc_value filter, nntc_value bias, const nntc_sliding *sliding,
                       int64_t groups);

/* pool.c. Max pooling sends the gradient to the first of equal maxima; the global kind splits it among them. */
nntc_value nntc_max_pool(nntc_graph *g, nntc_value x, const nntc_sliding *sliding);
nntc_value nntc_average_pool(nntc_graph *g, nntc_value x, const nntc_sliding *sliding);
nntc_value nntc_global_max_pool(nntc_graph *g, nntc_value x);
nntc_value nntc_global_average_pool(nntc_graph *g, nntc_value x);

/* batch_norm.c: one statistic for each index of axis 1. */
typedef struct {
  nntc_value mean, variance;
  bool of_this_batch; /* Then the gradient accounts for how they depend on x. */
} nntc_statistics;

nntc_statistics nntc_batch_statistics(nntc_graph *g, nntc_value x);
nntc_value nntc_batch_norm(nntc_graph *g, nntc_value x, nntc_statistics statistics, nntc_value gamma, nntc_value beta,
                           double epsilon);

/* preprocess.c. These have no gradient. */
nntc_value nntc_rescale_to_unit(nntc_graph *g, nntc_value x); /* By the extremes of the whole batch. */
/* Each sample to mean 0 and a standard deviation of 1, or of the square root of its size. */
nntc_value nntc_standardize(nntc_graph *g, nntc_value x, bool unit_variance);

/* loss.c. Each gives a scalar. The cross-entropies also take the probabilities that the logits stand for. */
nntc_value nntc_mean_squared_error(nntc_graph *g, nntc_value x, nntc_value label);
nntc_value nntc_softmax_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label);
nntc_value nntc_sigmoid_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label);

/* update.c */
typedef struct {
  nntc_value weight, gradient;
  nntc_value squared_norm; /* Of all clipped gradients together, or absent. */
  double max_norm;
  double decay; /* Adds decay * weight to the gradient, after clipping. */
} nntc_update;

typedef struct {
  double beta1, beta2, epsilon, weight_decay;
  bool torch_ref;
} nntc_adam_settings;

void nntc_sgd_update(nntc_graph *g, const nntc_update *update, nntc_value velocity, double momentum);
void nntc_adam_update(nntc_graph *g, const nntc_update *update, nntc_value first, nntc_value second,
                      const nntc_adam_settings *settings);
/* running = momentum * running + (1 - momentum) * latest */
void nntc_running_average(nntc_graph *g, nntc_value running, nntc_value latest, double momentum);
/* Stops the step unless x is finite. `what` names it in the message, and must be a constant. */
void nntc_require_finite(nntc_graph *g, nntc_value x, const char *what);

#endif
