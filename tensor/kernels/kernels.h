/* The single-threaded float kernels. simd/ implements them once, and is compiled once per instruction set.
 * Unless told to accumulate, a kernel never reads its output, so stale bytes there are harmless. */
#ifndef NNTC_TENSOR_KERNELS_KERNELS_H
#define NNTC_TENSOR_KERNELS_KERNELS_H

#include "tensor/kernels/depthwise_job.h"
#include "tensor/kernels/window.h"

typedef struct nntc_dot_products nntc_dot_products; /* See dot_formats.h. */
typedef struct nntc_fused_row nntc_fused_row;       /* See conv/fused_depthwise.h. */

/* One of the two steps is 1. */
typedef struct {
  const float *data;
  int64_t row_step, column_step;
} nntc_matrix;

static inline nntc_matrix nntc_matrix_at(nntc_matrix matrix, int64_t row, int64_t column) {
  matrix.data += row * matrix.row_step + column * matrix.column_step;
  return matrix;
}

static inline nntc_matrix nntc_transposed(nntc_matrix matrix) {
  return (nntc_matrix){matrix.data, matrix.column_step, matrix.row_step};
}

/* The right operand of a product, packed as strips of `width` columns, each `depth` rows deep. Where the columns
 * end inside a vector, zeros fill it. */
typedef struct {
  float *data;
  int64_t depth, columns, width;
} nntc_panels;

enum { NNTC_TILE_ROWS = 6 };
enum { NNTC_SIGN_BLOCK = 512 }; /* Signs are packed for this many elements together. */

typedef struct {
  int64_t count;
  int64_t a_step, b_step; /* In floats. */
} nntc_tile_loop;

/* c[row][column] = the sum of a[row][i] * b[j][column] as i and j run through three nested loops. A convolution
 * uses the outer two for the rows and columns of its filter. */
typedef struct {
  nntc_panels b; /* With a depth of 1, it is a plain matrix whose rows are `width` apart. */
  nntc_tile_loop outer, inner;
  int64_t depth, a_step; /* The innermost loop, along which b advances by one row. */
  const float *bias;     /* One bias for each column, or null. */
  bool accumulate, relu;
  /* If not 0, the floats from each row to that of a later tile, which is prefetched meanwhile. */
  int64_t a_ahead, c_ahead;
} nntc_tile_job;

typedef void nntc_tile_fn(const nntc_tile_job *job, const float *const *a, float *const *c, int64_t rows);

/* Memory to be prefetched: `count` runs of so many floats, whose starts are `step` apart. */
typedef struct {
  const float *data;
  int64_t count, floats, step;
  bool for_writing;
} nntc_prefetch_range;

/* One of `parts` near-equal pieces. */
static inline nntc_prefetch_range nntc_split_prefetch_range(nntc_prefetch_range runs, int64_t part, int64_t parts) {
  const int64_t each = nntc_ceil_div(runs.count, parts), first = part * each;
  if (first >= runs.count) return (nntc_prefetch_range){0};
  return (nntc_prefetch_range){runs.data + first * runs.step, nntc_min(each, runs.count - first), runs.floats,
                               runs.step, runs.for_writing};
}

/* result = (result - mean) * scale + shift + residual, kept within low and high. It rounds as the separate kernels do.
 */
typedef struct nntc_epilogue {
  const float *mean, *scale, *shift; /* By column. All three may be null. */
  const float *residual;             /* It is laid out as the result is, or null. */
  const float *result;
  float low, high;
} nntc_epilogue;

/* c = a * b + bias, or c += that, and then perhaps ReLU. Nothing is packed, so all three should fit the cache.
 * Column j of b starts at b + j / panel_width * panel_step + j % panel_width, which serves packed panels and, with a
 * panel_step of panel_width, a plain matrix. Its rows are read in whole vectors, even past the last column. */
typedef struct {
  int64_t rows, columns, depth;
  nntc_matrix a; /* Here the steps may be any. */
  const float *b;
  int64_t b_step, panel_step;
  float *c;
  int64_t c_step;
  const float *bias; /* One bias for each column, or null. */
  bool accumulate, relu;
  nntc_prefetch_range ahead[2]; /* What will be wanted next, which is brought into the cache meanwhile. */
  /* It may be null, and takes only whole vectors of columns. For it, c starts at first_column. */
  const nntc_epilogue *epilogue;
  int64_t first_column;
} nntc_product;

typedef enum { NNTC_WINOGRAD_INPUT, NNTC_WINOGRAD_FILTER, NNTC_WINOGRAD_OUTPUT } nntc_winograd_part;

/* Returns the side of a part's square, for output tiles of side 2 or 4. */
static inline int nntc_winograd_side(nntc_winograd_part part, int tile) {
  return part == NNTC_WINOGRAD_INPUT ? tile + 2 : part == NNTC_WINOGRAD_FILTER ? 3 : tile;
}

/* A square of cells, each a run of `count` floats, and its (tile + 2)^2 planes, which have room for whole vectors. */
typedef struct {
  nntc_winograd_part part;
  int tile;
  float *planes;
  int64_t plane_step, count;
  const float *bias; /* For the output transform, like relu; may be null. */
  bool relu;
} nntc_winograd_square;

typedef enum {
  NNTC_IDENTITY,
  NNTC_RELU,
  NNTC_LEAKY_RELU,
  NNTC_SIGMOID,
  NNTC_TANH,
  NNTC_SWISH,
  NNTC_GELU,
  NNTC_TANH_GELU,
  NNTC_SIGMOID_GELU,
  NNTC_SOFTPLUS,
  NNTC_ELU,
  NNTC_SELU,
  NNTC_MISH,
  NNTC_HARD_SIGMOID, /* x / 6 + 1 / 2, clipped to 0..1 */
  NNTC_HARD_SWISH,
} nntc_activation;

/* Whether the derivative is computed from the output, which the next layer usually keeps anyway, or from the input. */
static inline bool nntc_derivative_from_output(nntc_activation activation) {
  return activation == NNTC_RELU || activation == NNTC_SIGMOID || activation == NNTC_TANH;
}

/* y = (x - mean) * scale + shift by column, then perhaps ReLU. */
typedef struct nntc_normalization {
  int64_t columns;
  const float *mean, *scale, *shift;
  bool relu;
  float ceiling; /* If it is not 0, the ReLU stops there, as ReLU6 does. */
} nntc_normalization;

/* What turns the gradient of a normalization's output into that of its input x; see normalize_gradient. */
typedef struct {
  nntc_normalization by;
  const float *coefficient, *offset, *x;
} nntc_normalization_gradient;

/* Some rows of a result, each of which points at the same column. */
typedef struct {
  float *const *rows;
  int64_t count, column, columns;
} nntc_result_block;

/* Each row to a mean square of 1, about its mean if it is centered; then y = that * gamma + beta by column. */
typedef struct {
  int64_t columns;
  const float *gamma, *beta; /* beta may be null. */
  float epsilon;
  bool centered;
} nntc_row_normalization;

typedef struct {
  int64_t units;
  nntc_activation gate, hidden;
} nntc_cell;

/* Element (row, column) has the random index first + row * row_step + column * column_step. */
typedef struct {
  uint64_t key;
  uint32_t first, row_step, column_step;
  float rate;
} nntc_dropout_mask;

/* The gradient g counts as g * clip + decay * weight. */
typedef struct {
  float clip, decay, learning_rate;
  float momentum;                                /* Adam's beta1. */
  float first_gain, beta2, second_gain, epsilon; /* Adam only: the gains are 1 - beta, rounded once. */
  float decay_factor;                            /* Adam only: the factor of decoupled weight decay. */
} nntc_update_step;

/* Pooling works on one channels-last image. */
typedef struct {
  nntc_window window;
  int64_t channels;
  bool wide_argmax;   /* The argmax indices are stored as fp32 rather than uint8. */
  const float *signs; /* If not null, cells are compared after multiplying by these: 1, 0 or -1 for each channel. */
  bool accumulate;    /* The gradient is added to dx. */
} nntc_pooling;

/* The parameters for a run of elements. */
typedef struct {
  const float *scales;
  const int32_t *zero_points; /* Null counts as zeros. */
  int64_t group_size; /* Every so many elements have their own. With 0, the first of each array serves them all. */
} nntc_run_qparams;

struct nntc_depthwise_rows;

typedef struct {
  const char *name;
  int64_t lanes, panel_width;

  nntc_tile_fn *tile;
  void (*depthwise)(const nntc_depthwise_job *job);
  /* Reads the targets as dy, and adds to the weights. */
  void (*depthwise_filter_gradient)(const nntc_depthwise_job *job);
  void (*depthwise_3x3)(const struct nntc_depthwise_rows *rows);
  void (*fused_depthwise)(const nntc_fused_row *job);
  void (*fused_depthwise_gradients)(const nntc_fused_row *job);
  void (*product)(const nntc_product *product);
  /* Gives the same bits, and suits a product that has much to prefetch. Each range must be one run. It takes no ReLU
   * or epilogue. */
  void (*prefetching_product)(const nntc_product *product);
  /* Gives the same bits, for few rows of a row-major a and a packed b that the near caches cannot hold. It takes no
   * ReLU. The panels are visited in either order, so that a product can start with those that the last one ended on. */
  void (*streaming_product)(const nntc_product *product, bool descending);
  void (*dot_products)(const nntc_dot_products *products);
  /* From cells to planes and back. A filter is transformed in whole vectors only, and an input is never transformed
   * back. */
  void (*winograd_transform)(const nntc_winograd_square *square, const float *const *cells);
  void (*winograd_inverse_transform)(const nntc_winograd_square *square, float *const *cells);
  /* Fills `rows` rows of the panels, starting at `first_row`. */
  void (*pack)(const nntc_panels *panels, int64_t first_row, int64_t rows, nntc_matrix source);
  /* May write up to a vector past the end of each row. */
  void (*copy_rows)(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows, int64_t columns);
  /* `from` has that many rows and columns. */
  void (*transpose)(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows, int64_t columns);

  /* Element-wise; an output may be one of the inputs. */
  void (*add)(float *y, const float *a, const float *b, int64_t count, bool relu);
  void (*scaled_difference)(float *y, const float *a, const float *b, int64_t count, float scale);
  void (*multiply)(float *y, const float *a, const float *b, int64_t count);
  void (*divide)(float *y, const float *a, const float *b, int64_t count);
  /* dy * b or dy / b, but 0 wherever dy is 0. */
  void (*chain_rule)(float *y, const float *dy, const float *b, int64_t count, bool divides);
  void (*activate)(nntc_activation activation, float *y, const float *x, int64_t count);
  void (*activation_gradient)(nntc_activation activation, float *dx, const float *dy, const float *saved,
                              int64_t count);
  void (*pack_relu_mask)(uint32_t *signs, const float *x, int64_t count);
  void (*masked_relu_gradient)(float *dx, const float *dy, const uint32_t *signs, int64_t count);
  void (*dropout)(float *y, const float *x, int64_t rows, int64_t columns, const nntc_dropout_mask *mask);
  void (*softmax)(float *y, const float *x, int64_t rows, int64_t columns);
  float (*log_loss)(const float *x, int64_t columns, int64_t label); /* Minus the log of one element of the softmax. */
  void (*softmax_gradient)(float *dx, const float *dy, const float *y, int64_t rows, int64_t columns);

  double (*sum)(const float *x, int64_t count);
  /* Until *low to *high holds x or, with `each`, until range i holds x[i]. NaN is skipped. */
  void (*update_min_max)(float *low, float *high, bool each, const float *x, int64_t count);
  bool (*all_within)(const float *x, int64_t count, float largest); /* False for a NaN. */
  /* A null b counts as zeros. */
  double (*squared_distance)(const float *a, const float *b, int64_t count);
  double (*sigmoid_cross_entropy)(const float *logits, const float *labels, int64_t count);

  void (*column_sums)(float *sums, const float *x, int64_t rows, int64_t columns);
  /* `m2` is the sum of squared distances from the mean. Both already hold so many earlier rows. */
  void (*column_moments)(float *mean, float *m2, const float *x, int64_t rows, int64_t columns, int64_t earlier_rows);
  void (*normalize)(const nntc_normalization *by, float *y, const float *x, int64_t rows);
  void (*finish)(const nntc_epilogue *by, const nntc_result_block *block);
  /* With g = dy where the ReLU let x through: the column sums of g and of g * (x - mean). */
  void (*normalize_sums)(const nntc_normalization *by, float *sums, float *centered_sums, const float *dy,
                         const float *x, int64_t rows);
  /* dx = (g + (x - mean) * coefficient + offset) * scale. */
  void (*normalize_gradient)(const nntc_normalization *by, const float *coefficient, const float *offset, float *dx,
                             const float *dy, const float *x, int64_t rows);

  void (*normalize_rows)(const nntc_row_normalization *by, float *y, const float *x, int64_t rows);
  /* dx may be null. */
  void (*normalize_rows_gradient)(const nntc_row_normalization *by, float *dx, float *gamma_sums, float *beta_sums,
                                  const float *dy, const float *x, int64_t rows);

  /* See simd/cells.h. Gates are in PyTorch's order, and states and their gradients change in place. */
  void (*lstm_step)(const nntc_cell *cell, float *saved, const float *a, const float *u, float *h, float *c);
  void (*lstm_step_gradient)(const nntc_cell *cell, float *da, const float *saved, const float *old_c, const float *c,
                             const float *dh, float *dc);
  /* Activates the first two gates, and multiplies the operand by the reset gate. */
  void (*gru_reset)(const nntc_cell *cell, float *saved, const float *a, const float *u, float *product,
                    const float *operand);
  void (*gru_reset_gradient)(const nntc_cell *cell, float *da, const float *saved, const float *d_product,
                             float *d_operand, const float *operand);
  /* Activates the third gate, and blends it into h. */
  void (*gru_blend)(const nntc_cell *cell, float *saved, const float *a, const float *u, float *h);
  void (*gru_blend_gradient)(const nntc_cell *cell, float *da, const float *saved, const float *old_h, float *dh);

  /* `argmax` may be null. */
  void (*max_pool)(const nntc_pooling *pooling, float *y, void *argmax, const float *x);
  void (*average_pool)(const nntc_pooling *pooling, float *y, const float *x);
  /* Computes the gradient of max pooling given its argmax, or of average pooling given null. */
  void (*pool_gradient)(const nntc_pooling *pooling, float *dx, const float *dy, const void *argmax);
  /* Splits dy equally among the pixels where x equals the channel's maximum y. */
  void (*global_max_gradient)(float *dx, const float *dy, const float *x, const float *y, int64_t pixels,
                              int64_t channels);

  /* `velocity` is null without momentum. */
  /* These stop and return false before they would write a weight or a moment that is not finite. */
  bool (*sgd)(const nntc_update_step *step, float *weight, float *velocity, const float *gradient, int64_t count);
  bool (*adam)(const nntc_update_step *step, float *weight, float *first, float *second, const float *gradient,
               int64_t count);

  /* Codes are whole numbers held in floats. These give the same bits on every instruction set. */
  void (*narrow)(void *to, size_t bytes_each, const float *codes, int64_t count); /* To 1 or 2 bytes. */
  void (*widen)(float *codes, const void *from, size_t bytes_each, bool is_signed, int64_t count);
  void (*affine_quantize)(nntc_run_qparams by, float low, float high, float *codes, const float *x, int64_t count);
  void (*affine_dequantize)(nntc_run_qparams by, float *codes_then_values, int64_t count);
  /* y = levels[i], where i counts the ascending thresholds that x reaches. */
  void (*staircase)(const float *thresholds, const float *levels, int steps, float *y, const float *x, int64_t count);
  /* The sum of the scales, each negated where the code lacks its bit. */
  void (*signed_sum)(const float *scales, int planes, float *codes_then_values, int64_t count);
  /* The number and the sum of the magnitudes that reach the threshold. Here the last bits do vary. */
  void (*tail_sum)(const float *x, int64_t count, float threshold, double *number, double *sum);
} nntc_kernels;

/* The best table that NNTC_ISA allows, for work outside any model. It is chosen once. */
const nntc_kernels *nntc_default_kernels(void);

void nntc_unfused_activate(nntc_activation activation, float *y, const float *x, int64_t count); /* On AArch64. */

extern const nntc_kernels nntc_kernels_portable, nntc_kernels_avx2, nntc_kernels_avx512;

#endif
