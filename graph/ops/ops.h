/* The ops that layers and optimizers emit. Each family has a file, which also holds the ops of its gradients.
 * The general ops take any rank up to NNTC_MAX_RANK, and those that only move elements take fp32, int32 and bool. */
#ifndef NNTC_GRAPH_OPS_OPS_H
#define NNTC_GRAPH_OPS_OPS_H

#include "graph/graph.h"
#include "nntc/tensor_math.h"

/* reshape.c */
nntc_value nntc_reshape(nntc_graph *g, nntc_value x, nntc_shape shape);
/* Copies x into another layout. Only the layout pass emits it. */
nntc_value nntc_relayout(nntc_graph *g, nntc_value x, nntc_layout layout);
extern const nntc_op_type nntc_op_relayout;

/* permute.c. Axis i of the output is axis order.items[i] of the input. */
typedef struct {
  int items[NNTC_MAX_RANK];
} nntc_axes;

nntc_value nntc_permute(nntc_graph *g, nntc_value x, nntc_axes order);
nntc_axes nntc_inverse_permutation(nntc_axes order, int rank);

/* slice.c */
nntc_value nntc_slice(nntc_graph *g, nntc_value x, int axis, int64_t begin, int64_t size);
nntc_value nntc_concat(nntc_graph *g, const nntc_value *parts, size_t count, int axis);
/* Adds `padded` to `whole` within its slice alone, if the last op zero-padded a slice to make it. Otherwise it gives no
 * value. */
nntc_value nntc_add_if_padded_slice(nntc_graph *g, nntc_value whole, nntc_value padded);

/* broadcast.c, by NumPy's rules. */
nntc_value nntc_broadcast_to(nntc_graph *g, nntc_value x, nntc_shape shape);
/* Broadcasts the values to a common shape. The last `core_axes` axes keep their sizes. */
void nntc_broadcast_together(nntc_graph *g, nntc_value *values, int count, int core_axes);
extern const nntc_op_type nntc_op_broadcast;

/* reduce.c. The reduced axes stay, with the size 1. Sums take fp32 and int32, and means fp32. */
#define NNTC_AXIS(index) (1U << (index))
nntc_value nntc_reduce_axes(nntc_graph *g, nntc_reducer reducer, nntc_value x, unsigned axes);
nntc_value nntc_sum_to(nntc_graph *g, nntc_value x, nntc_shape shape); /* The shape must broadcast to that of x. */

/* logic.c. The operands are broadcast together. The two that are compared or chosen from have one dtype. */
typedef enum {
  NNTC_EQUAL,
  NNTC_NOT_EQUAL,
  NNTC_LESS,
  NNTC_LESS_EQUAL,
  NNTC_GREATER,
  NNTC_GREATER_EQUAL,
  NNTC_LOGICAL_AND,
  NNTC_LOGICAL_OR,
} nntc_comparison;

nntc_value nntc_compare(nntc_graph *g, nntc_comparison comparison, nntc_value a, nntc_value b);
nntc_value nntc_logical_not(nntc_graph *g, nntc_value x);
nntc_value nntc_where(nntc_graph *g, nntc_value condition, nntc_value if_true, nntc_value if_false);

/* constants.c */
nntc_value nntc_scalar(nntc_graph *g, float value);
nntc_value nntc_arange(nntc_graph *g, nntc_shape shape, float first, float step);
nntc_value nntc_arange_int32(nntc_graph *g, nntc_shape shape, int32_t first, int32_t step);
nntc_value nntc_sinusoids(nntc_graph *g, int64_t rows, int64_t width); /* The positional encoding. */

/* convert.c. A cast is among fp32, int32 and bool. To int32 it truncates and saturates, and NaN gives 0. */
nntc_value nntc_cast(nntc_graph *g, nntc_value x, const nntc_dtype *dtype);
/* Gives the weight in fp32, for an op that cannot read it encoded. */
nntc_value nntc_decoded(nntc_graph *g, nntc_value weight);
bool nntc_op_is_decode(const nntc_op *op);
/* Rounds x to the precision of a float dtype. The result is still fp32. */
nntc_value nntc_round_to(nntc_graph *g, nntc_value x, const nntc_dtype *dtype);

/* binary.c. The operands are broadcast together, and are both fp32 or both int32. Integers wrap around, their
 * quotient is truncated, and dividing them by zero gives 0. */
typedef enum {
  NNTC_SUB,
  NNTC_MUL,
  NNTC_DIV,
  NNTC_FLOOR_DIV,
  NNTC_FLOOR_MOD,
  NNTC_MAXIMUM,
  NNTC_MINIMUM,
  NNTC_POW,
  NNTC_FMOD,       /* The remainder has the sign of a. */
  NNTC_MUL_NO_NAN, /* These two give 0 where a is 0, whatever b is. They serve gradients, and have none. */
  NNTC_DIV_NO_NAN,
} nntc_binary_op;

nntc_value nntc_scale(nntc_graph *g, nntc_value x, float factor);
nntc_value nntc_add(nntc_graph *g, nntc_value a, nntc_value b); /* Either may be absent, which gives the other. */
nntc_value nntc_binary(nntc_graph *g, nntc_binary_op how, nntc_value a, nntc_value b);

/* Wraps around on overflow. A negative power is truncated, as a quotient is. */
uint64_t nntc_integer_power(int64_t base, int64_t exponent);

static inline nntc_value nntc_multiply(nntc_graph *g, nntc_value a, nntc_value b) {
  return nntc_binary(g, NNTC_MUL, a, b);
}

/* unary.c */
typedef enum {
  NNTC_ADD_SCALAR,
  NNTC_POW_SCALAR,
  NNTC_SQRT,
  NNTC_EXP,
  NNTC_LOG,
  NNTC_ABS,
  NNTC_ERF,
  NNTC_SIN,
  NNTC_COS,
  NNTC_TAN,
  NNTC_FLOOR,
  NNTC_CEIL,
  NNTC_ROUND, /* Halves go to the even neighbour. */
  NNTC_SIGN,
  NNTC_STEP,     /* 1 from 0 upward. */
  NNTC_AS_COUNT, /* x itself, but a denormal is read as the uint32 that has its bits. */
} nntc_unary_op;

nntc_value nntc_unary(nntc_graph *g, nntc_unary_op function, nntc_value x, double k);

/* sums.c. The sum over all axes but one, which is 1 or the last. */
nntc_value nntc_sum_by_channel(nntc_graph *g, nntc_value x);
nntc_value nntc_sum_by_column(nntc_graph *g, nntc_value x);
/* Gives factor times the sum of squares, as a scalar that has no gradient. */
nntc_value nntc_sum_of_squares(nntc_graph *g, nntc_value x, double factor);

/* activation.c */
nntc_value nntc_activate(nntc_graph *g, nntc_value x, nntc_activation activation);
nntc_value nntc_activation_gradient(nntc_graph *g, nntc_value dy, nntc_value saved, nntc_activation activation);
nntc_value nntc_hard_sigmoid(nntc_graph *g, nntc_value x, float alpha, float beta); /* alpha * x + beta, within 0..1 */
bool nntc_op_is_relu(const nntc_op *op);
bool nntc_op_is_sigmoid(const nntc_op *op);
bool nntc_op_is_relu_gradient(const nntc_op *op);

/* leaky_relu.c */
nntc_value nntc_leaky_relu(nntc_graph *g, nntc_value x, float slope);
nntc_value nntc_elu(nntc_graph *g, nntc_value x, float alpha);
nntc_value nntc_prelu(nntc_graph *g, nntc_value x, nntc_value slope); /* The slope is broadcast. */

/* softmax.c. A row that is all minus infinity gives zeros. */
nntc_value nntc_softmax(nntc_graph *g, nntc_value x); /* Along the last axis. */
nntc_value nntc_softmax_along(nntc_graph *g, nntc_value x, int axis);
bool nntc_op_is_softmax(const nntc_op *op);

/* clip.c */
nntc_value nntc_clip(nntc_graph *g, nntc_value x, nntc_interval bounds);

/* dropout.c. Streams tell the layers of one step apart. */
nntc_value nntc_dropout(nntc_graph *g, nntc_value x, double rate, uint64_t stream);
bool nntc_op_is_dropout(const nntc_op *op);
uint64_t nntc_step_key(const nntc_step *step, uint64_t stream);
/* Returns the mask of consecutive elements from `first` on, for an op that applies dropout itself. */
nntc_dropout_mask nntc_dropout_mask_at(const nntc_step *step, uint64_t stream, double rate, int64_t first);

/* linear.c: along the last axis, with a weight of [out, in]. The bias may be absent. */
nntc_value nntc_linear(nntc_graph *g, nntc_value x, nntc_value weight, nntc_value bias);
bool nntc_op_is_linear(const nntc_op *op);
nntc_value nntc_weight_gradient(nntc_graph *g, nntc_value dy, nntc_value x);

/* matmul.c: over the last two axes, as in NumPy. The others are broadcast together. A vector counts as a row on the
 * left and as a column on the right, whatever its flag. */
nntc_value nntc_batch_matmul(nntc_graph *g, nntc_value a, bool transpose_a, nntc_value b, bool transpose_b);
/* Returns the transpose flags of a matmul's operands, or null for any other op. */
const bool *nntc_matmul_transposes_of(const nntc_op *op);

/* lookup.c. Indices are int32; floats are truncated. One that is out of range stops the step. */
nntc_value nntc_embed(nntc_graph *g, nntc_value indices, nntc_value table); /* Appends the axis of the row. */
nntc_value nntc_gather(nntc_graph *g, nntc_value x, nntc_value indices, int axis);

/* An embedding's sparse gradient: the indices and their rows. Both are absent if the gradient is dense. */
typedef struct {
  nntc_value indices, rows;
} nntc_sparse_rows;

nntc_sparse_rows nntc_sparse_gradient(const nntc_graph *g, nntc_value gradient);
/* Gives those of all lookups of a table, as a vector and a matrix. */
nntc_sparse_rows nntc_join_sparse_gradients(nntc_graph *g, nntc_value gradient);
/* Sums the joined rows that have the same index. The places that remain get the index -1 and zeros. */
nntc_sparse_rows nntc_coalesce_rows(nntc_graph *g, nntc_sparse_rows joined);

/* attention.c: softmax(scale * query * key^T + mask) * value. The heads lie side by side along the width of
 * N:1:T:W operands. The mask, N:heads:queries:keys, may be absent, and its heads and queries may be 1. */
typedef struct {
  int64_t heads;
  float scale;
  bool causal;
  double dropout_rate;
  uint64_t stream;
} nntc_attention;

nntc_value nntc_attend(nntc_graph *g, nntc_value query, nntc_value key, nntc_value value, nntc_value mask,
                       nntc_attention settings);

/* rnn.c. `gates`, N:1:T:G*U, is the product of the inputs. A state is N:1:1:U, or for an LSTM h and c side by
 * side. The bias and the first state may be absent. */
typedef enum { NNTC_RNN, NNTC_LSTM, NNTC_GRU } nntc_cell_kind;

typedef struct {
  nntc_cell_kind kind;
  nntc_cell cell;
  bool reset_after, reverse;
  double dropout_rate;
  uint64_t stream;
  int64_t first_time; /* The first time step of this chunk of the sequence. */
} nntc_rnn_settings;

typedef struct {
  nntc_value hidden, last_state;
} nntc_sequence;

nntc_sequence nntc_rnn(nntc_graph *g, nntc_value gates, nntc_value weight, nntc_value bias, nntc_value state,
                       const nntc_rnn_settings *settings);

/* window.c. Pairs are height and width. */
typedef struct {
  int64_t kernel[2], stride[2], dilation[2], before[2], after[2];
} nntc_window_config;

nntc_status nntc_window_over(const nntc_shape *image, const nntc_window_config *geometry, nntc_window *window);

/* conv.c: the filter is [out, in / groups, height, width], less the height if that is 1. The bias may be absent. */
nntc_value nntc_conv2d(nntc_graph *g, nntc_value x, nntc_value filter, nntc_value bias,
                       const nntc_window_config *geometry, int64_t groups);
/* If `conv` is a convolution that can also do the work of its output's only reader, lets it, and returns true. */
bool nntc_conv_absorb(nntc_graph *g, nntc_op *conv, const nntc_op *reader);
/* Whether the op is a convolution, or a filter's gradient, that can apply a batch normalization and its ReLU to input 0
 * as it reads that. The second function lets it, and gives it the normalization's inputs. */
bool nntc_conv_can_normalize_input(const nntc_op *op, const nntc_device *device);
void nntc_conv_normalize_input(nntc_graph *g, nntc_op *conv, const nntc_op *norm);
/* Here the filter is [in, out / groups, height, width], and the padding crops the output. */
nntc_value nntc_conv2d_transposed(nntc_graph *g, nntc_value x, nntc_value filter, const nntc_window_config *geometry,
                                  int64_t groups);

/* upsample.c */
nntc_value nntc_upsample(nntc_graph *g, nntc_value x, const int64_t factors[2], bool bilinear);

/* pool.c. Max pooling sends the gradient to the first of equal maxima; the global kind splits it among them. */
nntc_value nntc_max_pool(nntc_graph *g, nntc_value x, const nntc_window_config *geometry);
nntc_value nntc_average_pool(nntc_graph *g, nntc_value x, const nntc_window_config *geometry);
nntc_value nntc_global_max_pool(nntc_graph *g, nntc_value x);
nntc_value nntc_global_average_pool(nntc_graph *g, nntc_value x);
const nntc_pooling *nntc_max_pooling_of(const nntc_op *op);               /* Null for another kind of op. */
nntc_status nntc_max_pool_infer(const nntc_call *call, nntc_tensor *out); /* The params start with a pooling. */

/* batch_norm.c: one statistic for each index of axis 1. */
typedef struct {
  nntc_value mean, variance;
  bool of_this_batch; /* Then the gradient accounts for how they depend on x. */
} nntc_statistics;

nntc_statistics nntc_batch_statistics(nntc_graph *g, nntc_value x);
nntc_value nntc_batch_norm(nntc_graph *g, nntc_value x, nntc_statistics statistics, nntc_value gamma, nntc_value beta,
                           double epsilon);
bool nntc_op_normalizes_by_batch(const nntc_op *op);
/* Fuses a ReLU that stops at the ceiling into the op, if that is a batch normalization. Returns whether it has. */
bool nntc_fuse_bounded_relu(nntc_graph *g, nntc_op *op, float ceiling);
float nntc_batch_norm_ceiling(const nntc_op *op); /* Infinity if it has none. */
/* Computes max pooling of a batch normalization's output, but pools first. */
nntc_value nntc_pool_then_normalize(nntc_graph *g, const nntc_op *norm, const nntc_pooling *pooling);

/* pool_before_norm.c, which serves the above. */
nntc_value nntc_pool_before_norm(nntc_graph *g, nntc_value x, const nntc_pooling *pooling, nntc_statistics statistics,
                                 nntc_value gamma, double epsilon);

/* layer_norm.c: over as many trailing elements as gamma has. beta may be absent. */
nntc_value nntc_layer_norm(nntc_graph *g, nntc_value x, nntc_value gamma, nntc_value beta, double epsilon,
                           bool centered);

/* group_norm.c: over each sample's groups of consecutive channels, which lie along axis 1. gamma and beta are vectors
 * with an element for each channel, and may be absent. A group for each channel is instance normalization. */
typedef struct {
  int64_t groups;
  double epsilon;
} nntc_group_normalization;

nntc_value nntc_group_norm(nntc_graph *g, nntc_value x, nntc_value gamma, nntc_value beta, int64_t groups,
                           double epsilon);

/* centroids.c. The means are [classes, features]. */
nntc_value nntc_centroid_scores(nntc_graph *g, nntc_value means, nntc_value counts, nntc_value x);
void nntc_update_centroids(nntc_graph *g, nntc_value means, nntc_value counts, nntc_value x, nntc_value label);

/* augment.c. Pairs are height and width. */
typedef struct {
  int64_t image[2];   /* They are zeros if there is no crop. */
  int64_t size[2];    /* The crop lands in the output's center, which the caller slices out. */
  int64_t padding[2]; /* How far it may reach beyond the image. There it finds zeros, or NNTC_IGNORE_INDEX. */
  double min_scale;   /* Its sides are scaled by this to 1, and it is enlarged again. */
} nntc_crop;

typedef struct {
  bool flips[2]; /* Whether the height and the width may be reversed. */
  double shift;  /* The largest shift, as a fraction of each side. */
  nntc_crop crop;
  uint64_t stream;
  enum { NNTC_LABEL_MOVES_IF_ALIGNED, NNTC_LABEL_MOVES, NNTC_LABEL_STAYS } label;
} nntc_augmentation;

nntc_value nntc_augment(nntc_graph *g, nntc_value x, nntc_augmentation augmentation);
/* Returns the key of the random numbers of one sample of input 0, which micro-batching does not change. */
uint64_t nntc_sample_key(const nntc_call *call, uint64_t stream, int64_t sample);

/* How the loss interprets a label. The classes of a softmax lie along the last axis. */
typedef enum { NNTC_TARGET_VALUES, NNTC_TARGET_SOFTMAX_CLASSES, NNTC_TARGET_SIGMOID_CLASSES } nntc_target_kind;

/* Moves a label as the image that `output` was computed from has moved, if the output is aligned with it. Fails
 * if that cannot be decided. A label of int32 class indices has the size 1 on the axis of the classes. */
nntc_value nntc_augment_label(nntc_graph *g, nntc_value output, nntc_value label, nntc_target_kind kind);

/* preprocess.c. These have no gradient. */
/* It uses the minimum and maximum of each sample, or else those of the batch. */
nntc_value nntc_rescale_to_unit(nntc_graph *g, nntc_value x, bool per_sample);
/* Each sample to mean 0 and a standard deviation of 1, or of the square root of its size. */
nntc_value nntc_standardize(nntc_graph *g, nntc_value x, bool unit_variance);

/* custom.c */
nntc_value nntc_custom_op(nntc_graph *g, const nntc_op_descriptor *descriptor, const nntc_value *inputs, size_t count,
                          nntc_shape result);

/* How a cross-entropy weighs its classes and smooths its labels. Zeros do neither. */
typedef struct {
  const float *class_weights; /* They are read at each step, and must outlive the graph. */
  double smoothing;
} nntc_label_weighting;

/* loss.c. Each gives a scalar. The cross-entropies also take the probabilities that the logits stand for.
 * The softmax cross-entropy and the divergence are sums over each sample, averaged over those that have a label. */
nntc_value nntc_mean_squared_error(nntc_graph *g, nntc_value x, nntc_value label);
nntc_value nntc_mean_absolute_error(nntc_graph *g, nntc_value x, nntc_value label);
nntc_value nntc_huber_loss(nntc_graph *g, nntc_value x, nntc_value label, double delta);
nntc_value nntc_softmax_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label);
nntc_value nntc_sigmoid_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label);
/* Each index of the axis has two class weights: for the label 0, and for the label 1. */
nntc_value nntc_weighted_sigmoid_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities,
                                               nntc_value label, int axis, nntc_label_weighting weighting);
nntc_value nntc_kl_divergence(nntc_graph *g, nntc_value x, nntc_value label); /* Computes KL(label || x). */
nntc_value nntc_constant_derivative(nntc_graph *g, nntc_value x); /* 1, and so is its gradient everywhere. */

/* cross_entropy.c, as PyTorch's CrossEntropyLoss. The labels are int32, and shaped like the logits but for the size 1
 * on the axis of the classes. The mean is over those that are not NNTC_IGNORE_INDEX, and is 0 if all are. */
nntc_value nntc_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value labels, int axis,
                              nntc_label_weighting weighting);
/* Weighs and smooths rows of probabilities, so that nntc_softmax_cross_entropy gives that same weighted mean. */
nntc_value nntc_weighted_target(nntc_graph *g, nntc_value probabilities, nntc_label_weighting weighting);

/* update.c */
typedef struct {
  nntc_value weight, gradient;
  nntc_value squared_norm; /* The global norm for clipping, squared. It may be absent. */
  double max_norm;
  double decay;            /* Adds decay * weight to the gradient, after clipping. */
  nntc_sparse_rows sparse; /* The same gradient, for an optimizer that can leave the other rows alone. */
  size_t parameter;        /* The weight's index among the parameters. */
  nntc_value row_indices;  /* For Adam. If present, the gradient holds only these rows, coalesced. */
  double rate_factor;      /* On the step's learning rate; 0 for none. */
} nntc_update;

typedef struct {
  double beta1, beta2, epsilon, weight_decay;
  bool torch_ref, sparse_embeddings;
  const nntc_dtype *moment_dtype;
} nntc_adam_settings;

void nntc_sgd_update(nntc_graph *g, const nntc_update *update, nntc_value velocity, double momentum);
void nntc_adam_update(nntc_graph *g, const nntc_update *update, nntc_value first, nntc_value second,
                      const nntc_adam_settings *settings);
/* running = momentum * running + (1 - momentum) * latest */
void nntc_running_average(nntc_graph *g, nntc_value running, nntc_value latest, double momentum);

/* finite.c. Stops the step unless x is finite. `what` names it in the message, and must be a constant. */
void nntc_require_finite(nntc_graph *g, nntc_value x, const char *what);

#endif
