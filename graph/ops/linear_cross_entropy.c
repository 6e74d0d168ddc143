/* Only the rows that have a label are multiplied, by a chunk of classes at a time, so an encoded weight is decoded once
 * for each product. The gradient of x is softmax(logits) * weight - weight[label]. An online softmax, as in
 * FlashAttention, sums that in the same pass as the loss. Only the gradient of the weight computes the logits again. */
#include "graph/ops/linear_cross_entropy.h"

#include <math.h>
#include <string.h>

#include "graph/ops/ops.h"
#include "tensor/float_loops.h"
#include "tensor/kernels/encoded_weights.h"
#include "tensor/kernels/int16.h"
#include "tensor/quant/groups.h"

enum { X, WEIGHT, BIAS, LABELS, MEAN_WEIGHT, LOG_SUMS_IN, DY };
enum { LOSS, PREDICTED, LOG_SUMS, DX };
enum { WEIGHT_GRADIENT, BIAS_GRADIENT };
enum { CHUNK_CLASSES = 768 };

/* What is known of a row that has a label, from the chunks so far. */
typedef struct {
  int64_t index, label, best;
  double log_sum; /* The logarithm of the sum of the exponentials of its logits. */
  float best_logit, label_logit;
  float kept, added; /* The shares in that sum of the earlier chunks and of the last. */
} labeled_row;

typedef struct {
  const nntc_call *call;
  int64_t count, width, classes; /* The count is that of the labeled rows. */
  nntc_range chunk;
  labeled_row *rows;
  float *x, *logits, *partial, *sums; /* The last two are this chunk's and all chunks' softmax * weight. */
  void *gemm_scratch;
  nntc_packer whole_weight;
} entropy_job;

typedef enum { LOGITS_PRODUCT, INPUT_PRODUCT, WEIGHT_PRODUCT, PRODUCTS } product;

static void pack_chunk_as_columns(const void *source, const nntc_kernels *kernels, const nntc_panels *panels,
                                  int64_t row, int64_t column, float *scratch) {
  const entropy_job *job = source;
  job->whole_weight.pack(job->whole_weight.source, kernels, panels, row, job->chunk.begin + column, scratch);
}

static void pack_chunk_as_rows(const void *source, const nntc_kernels *kernels, const nntc_panels *panels, int64_t row,
                               int64_t column, float *scratch) {
  const entropy_job *job = source;
  job->whole_weight.pack(job->whole_weight.source, kernels, panels, job->chunk.begin + row, column, scratch);
}

static float *floats_from(const nntc_tensor *tensor, int64_t first) {
  return tensor->data ? nntc_floats(tensor) + first : NULL;
}

static nntc_gemm gemm_of(entropy_job *job, product which) {
  const nntc_call *call = job->call;
  const int64_t classes = nntc_length(job->chunk), first = job->chunk.begin * job->width;
  const nntc_matrix x = {job->x, job->width, 1}, logits = {job->logits, classes, 1};
  if (which == WEIGHT_PRODUCT) {
    return (nntc_gemm){classes,    job->width,
                       job->count, nntc_transposed(logits),
                       x,          .c = floats_from(call->out[WEIGHT_GRADIENT], first)};
  }
  const bool is_encoded = nntc_weight_is_encoded(call->in[WEIGHT]);
  const nntc_matrix weight = {is_encoded ? NULL : floats_from(call->in[WEIGHT], first), job->width, 1};
  nntc_gemm gemm = {job->count, job->width, classes, logits, weight, .c = job->partial};
  if (which == LOGITS_PRODUCT) {
    gemm = (nntc_gemm){job->count, classes, job->width, x, nntc_transposed(weight), .c = job->logits};
    gemm.bias = floats_from(call->in[BIAS], job->chunk.begin);
  }
  if (!is_encoded) return gemm;
  job->whole_weight = nntc_encoded_matrix_packer(call->device->kernels, call->in[WEIGHT], which == LOGITS_PRODUCT);
  gemm.b_packer = job->whole_weight;
  gemm.b_packer.pack = which == LOGITS_PRODUCT ? pack_chunk_as_columns : pack_chunk_as_rows;
  gemm.b_packer.source = job;
  return gemm;
}

static bool multiplies_in_int16(const entropy_job *job, const nntc_gemm *gemm, product which) {
  return which != WEIGHT_PRODUCT && nntc_int16_product_suits(job->call->device, gemm, job->call->in[WEIGHT]);
}

static void multiply(entropy_job *job, product which) {
  const nntc_gemm gemm = gemm_of(job, which);
  if (multiplies_in_int16(job, &gemm, which)) {
    const nntc_weight_operand chunk = {job->call->in[WEIGHT], job->chunk.begin, which == LOGITS_PRODUCT};
    nntc_int16_product_run(job->call->device, &gemm, chunk, job->gemm_scratch);
  } else {
    nntc_gemm_run(job->call->device, &gemm, job->gemm_scratch);
  }
}

static bool is_gradient(const nntc_call *call) { return call->in[DY]->dtype != NULL; }
static bool gives_dx(const nntc_call *call) { return !is_gradient(call) && call->out[DX]->dtype; }

static void *take_floats(const nntc_call *call, size_t *used, int64_t count) {
  void *start = call->scratch ? (char *)call->scratch + *used : NULL;
  *used += (size_t)nntc_scratch_floats(count) * sizeof(float);
  return start;
}

/* Lays out the scratch as if every row had a label, and returns its size up to that of the products. */
static size_t lay_out(const nntc_call *call, entropy_job *job) {
  const int64_t rows = nntc_tensor_elements(call->in[LABELS]), *dims = call->in[WEIGHT]->shape.dims;
  size_t used = 0;
  *job = (entropy_job){call, rows, dims[1], dims[0]};
  job->rows = take_floats(call, &used, rows * (int64_t)(sizeof(labeled_row) / sizeof(float)));
  job->x = take_floats(call, &used, rows * job->width);
  job->logits = take_floats(call, &used, rows * nntc_min(job->classes, CHUNK_CLASSES));
  job->partial = take_floats(call, &used, gives_dx(call) ? rows * job->width : 0);
  job->sums = take_floats(call, &used, gives_dx(call) ? rows * job->width : 0);
  job->gemm_scratch = take_floats(call, &used, 0);
  return used;
}

static nntc_range chunk_at(const entropy_job *job, int64_t first) {
  return (nntc_range){first, nntc_min(first + CHUNK_CLASSES, job->classes)};
}

static size_t scratch_bytes(const nntc_call *call) {
  entropy_job job;
  const size_t own = lay_out(call, &job);
  const nntc_range chunks[] = {chunk_at(&job, 0), chunk_at(&job, (job.classes - 1) / CHUNK_CLASSES * CHUNK_CLASSES)};
  size_t most = 0;
  for (size_t i = 0; i < NNTC_COUNT(chunks) * PRODUCTS; i++) {
    const product which = (product)(i % PRODUCTS);
    if (which != LOGITS_PRODUCT && !(which == INPUT_PRODUCT ? gives_dx(call) : is_gradient(call))) continue;
    job.chunk = chunks[i / PRODUCTS];
    const nntc_gemm gemm = gemm_of(&job, which);
    most = nntc_max_bytes(most, multiplies_in_int16(&job, &gemm, which)
                                    ? nntc_int16_product_scratch_bytes(call->device, &gemm)
                                    : nntc_gemm_scratch_bytes(call->device, &gemm));
  }
  return own + most;
}

static double flop(const nntc_call *call) {
  const double products = gives_dx(call) || is_gradient(call) ? 2 : 1;
  return products * 2 * (double)nntc_tensor_elements(call->in[LABELS]) * (double)nntc_tensor_elements(call->in[WEIGHT]);
}

static void gather_labeled_rows(const nntc_call *call, entropy_job *job) {
  const int32_t *labels = call->in[LABELS]->data;
  (void)lay_out(call, job);
  job->count = 0;
  for (int64_t i = 0, rows = nntc_tensor_elements(call->in[LABELS]); i < rows; i++) {
    if (labels[i] == NNTC_IGNORE_INDEX) continue;
    memcpy(job->x + job->count * job->width, nntc_floats(call->in[X]) + i * job->width,
           (size_t)job->width * sizeof(float));
    job->rows[job->count++] = (labeled_row){i, labels[i], .log_sum = -INFINITY, .best_logit = -INFINITY};
  }
}

/* The results of micro-batches are averaged, so each takes an equal part of the weight of the batch's labels. */
static double mean_factor(const nntc_call *call) {
  const double total = *nntc_floats(call->in[MEAN_WEIGHT]) * (double)nntc_tensor_elements(call->in[LABELS]);
  return total > 0 ? 1 / total : 0;
}

static float largest_of(const nntc_kernels *kernels, const float *x, int64_t count) {
  float low = INFINITY, high = -INFINITY;
  kernels->update_min_max(&low, &high, false, x, count);
  return high;
}

/* Turns logits into their softmax, and returns the logarithm of the sum of their exponentials. */
static double normalize(const nntc_kernels *kernels, float *logits, int64_t count, float largest) {
  kernels->softmax(logits, logits, 1, count);
  return largest - log((double)largest_of(kernels, logits, count));
}

static bool has_label(nntc_range chunk, const labeled_row *row) {
  return row->label >= chunk.begin && row->label < chunk.end;
}

static void merge_chunk(const void *context, int64_t begin, int64_t end) {
  const entropy_job *job = context;
  const nntc_kernels *kernels = job->call->device->kernels;
  const int64_t count = nntc_length(job->chunk);
  for (int64_t i = begin; i < end; i++) {
    labeled_row *row = &job->rows[i];
    float *logits = job->logits + i * count;
    const float largest = largest_of(kernels, logits, count);
    if (has_label(job->chunk, row)) row->label_logit = logits[row->label - job->chunk.begin];
    for (int64_t at = 0; largest > row->best_logit && at < count; at++) {
      if (logits[at] != largest) continue;
      row->best = job->chunk.begin + at;
      row->best_logit = largest;
    }
    const double earlier = row->log_sum, latest = normalize(kernels, logits, count, largest);
    row->log_sum = fmax(earlier, latest) + log1p(exp(-fabs(earlier - latest)));
    row->kept = (float)exp(earlier - row->log_sum);
    row->added = (float)exp(latest - row->log_sum);
  }
}

static void merge_partial(const void *context, int64_t begin, int64_t end) {
  const entropy_job *job = context;
  const int64_t width = job->width;
  for (int64_t i = begin; i < end; i++) {
    nntc_axpby(job->sums + i * width, job->rows[i].kept, job->partial + i * width, job->rows[i].added, width);
  }
}

static void split_rows(const entropy_job *job, int64_t work, nntc_range_fn *run) {
  nntc_threads_split(job->call->device->threads, job->count, work, run, job);
}

static void write_dx(const entropy_job *job) {
  const nntc_call *call = job->call;
  const float factor = (float)mean_factor(call);
  memset(call->out[DX]->data, 0, nntc_tensor_bytes(call->out[DX]));
  for (int64_t i = 0; i < job->count; i++) {
    float *dx = nntc_floats(call->out[DX]) + job->rows[i].index * job->width;
    nntc_tensor_decode(call->in[WEIGHT], job->rows[i].label * job->width, job->width, dx);
    call->device->kernels->scaled_difference(dx, job->sums + i * job->width, dx, job->width, factor);
  }
}

static void write_results(const entropy_job *job) {
  const nntc_call *call = job->call;
  int32_t *predicted = call->out[PREDICTED]->data;
  float *log_sums = call->out[LOG_SUMS]->data;
  if (predicted) memcpy(predicted, call->in[LABELS]->data, nntc_tensor_bytes(call->in[LABELS]));
  if (log_sums) memset(log_sums, 0, nntc_tensor_bytes(call->out[LOG_SUMS]));
  double sum = 0;
  for (const labeled_row *row = job->rows; row < job->rows + job->count; row++) {
    sum += row->log_sum - row->label_logit;
    if (predicted) predicted[row->index] = (int32_t)row->best;
    if (log_sums) log_sums[row->index] = (float)row->log_sum;
  }
  *nntc_floats(call->out[LOSS]) = (float)(sum * mean_factor(call));
}

static void loss_run(const nntc_call *call) {
  entropy_job job;
  gather_labeled_rows(call, &job);
  if (gives_dx(call)) memset(job.sums, 0, (size_t)(job.count * job.width) * sizeof(float));
  for (int64_t first = 0; job.count && first < job.classes; first += CHUNK_CLASSES) {
    job.chunk = chunk_at(&job, first);
    multiply(&job, LOGITS_PRODUCT);
    split_rows(&job, 8 * nntc_length(job.chunk), merge_chunk);
    if (!gives_dx(call)) continue;
    multiply(&job, INPUT_PRODUCT);
    split_rows(&job, 3 * job.width, merge_partial);
  }
  if (gives_dx(call)) write_dx(&job);
  write_results(&job);
}

static void logits_to_gradients(const void *context, int64_t begin, int64_t end) {
  const entropy_job *job = context;
  const nntc_call *call = job->call;
  const nntc_kernels *kernels = call->device->kernels;
  const int64_t count = nntc_length(job->chunk);
  const double scale = mean_factor(call) * *nntc_floats(call->in[DY]);
  for (int64_t i = begin; i < end; i++) {
    const labeled_row *row = &job->rows[i];
    float *logits = job->logits + i * count;
    const double log_sum = normalize(kernels, logits, count, largest_of(kernels, logits, count));
    const float share = (float)(scale * exp(log_sum - nntc_floats(call->in[LOG_SUMS_IN])[row->index]));
    nntc_scale_floats(logits, logits, count, share);
    if (has_label(job->chunk, row)) logits[row->label - job->chunk.begin] -= (float)scale;
  }
}

static void gradient_run(const nntc_call *call) {
  const nntc_tensor *of_weight = call->out[WEIGHT_GRADIENT], *of_bias = call->out[BIAS_GRADIENT];
  entropy_job job;
  gather_labeled_rows(call, &job);
  if (of_weight->data && !job.count) memset(of_weight->data, 0, nntc_tensor_bytes(of_weight));
  if (of_bias->data) memset(of_bias->data, 0, nntc_tensor_bytes(of_bias));
  for (int64_t first = 0; job.count && first < job.classes; first += CHUNK_CLASSES) {
    job.chunk = chunk_at(&job, first);
    const int64_t count = nntc_length(job.chunk);
    multiply(&job, LOGITS_PRODUCT);
    split_rows(&job, 8 * count, logits_to_gradients);
    if (of_weight->data) multiply(&job, WEIGHT_PRODUCT);
    float *sums = floats_from(of_bias, first);
    for (int64_t i = 0; sums && i < job.count; i++) {
      call->device->kernels->add(sums, sums, job.logits + i * count, count, false);
    }
  }
}

static nntc_status gradient_infer(const nntc_call *call, nntc_tensor *out) {
  out[WEIGHT_GRADIENT] = nntc_float_tensor(call->in[WEIGHT]->shape);
  out[BIAS_GRADIENT] = nntc_float_tensor(NNTC_SHAPE(call->in[WEIGHT]->shape.dims[0]));
  return NNTC_OK;
}

static const nntc_op_type gradient_op = {
    .name = "linear_cross_entropy_gradient",
    .dtypes = {[WEIGHT] = NNTC_TAKES_WEIGHT, [LABELS] = NNTC_TAKES_INT32},
    .infer = gradient_infer,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = gradient_run,
    .optional_outputs = NNTC_OPERAND(WEIGHT_GRADIENT) | NNTC_OPERAND(BIAS_GRADIENT),
};

static void emit_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value *in = op->in;
  const nntc_op back = nntc_emit_op(
      g, (nntc_op){&gradient_op, {in[X], in[WEIGHT], in[BIAS], in[LABELS], in[MEAN_WEIGHT], op->out[LOG_SUMS], dy[0]}});
  dx[WEIGHT] = back.out[WEIGHT_GRADIENT];
  dx[BIAS] = back.out[BIAS_GRADIENT];
  dx[X] = nntc_multiply(g, op->out[DX], dy[0]);
}

static nntc_status loss_infer(const nntc_call *call, nntc_tensor *out) {
  out[LOSS] = nntc_float_tensor((nntc_shape){0});
  out[PREDICTED] = (nntc_tensor){call->in[LABELS]->shape, &nntc_dtype_int32};
  out[LOG_SUMS] = nntc_float_tensor(call->in[LABELS]->shape);
  out[DX] = nntc_float_tensor(call->in[X]->shape);
  return NNTC_OK;
}

static const nntc_op_type loss_op = {
    .name = "linear_cross_entropy",
    .dtypes = {[WEIGHT] = NNTC_TAKES_WEIGHT, [LABELS] = NNTC_TAKES_INT32},
    .batch = {nntc_batch_loss, .shared = NNTC_OPERAND(WEIGHT) | NNTC_OPERAND(BIAS)},
    .infer = loss_infer,
    .gradient = emit_gradient,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = loss_run,
    .optional_outputs = NNTC_OPERAND(PREDICTED) | NNTC_OPERAND(LOG_SUMS) | NNTC_OPERAND(DX),
};

bool nntc_op_is_linear_cross_entropy(const nntc_op *op) { return op->type == &loss_op; }

nntc_op nntc_linear_cross_entropy(nntc_graph *g, const nntc_op *linear, const nntc_op *cross_entropy) {
  const nntc_value labels = cross_entropy->in[1], mean_weight = cross_entropy->in[2];
  nntc_shape rows = nntc_shape_of(g, labels);
  rows.dims[rows.rank - 1] = nntc_shape_of(g, linear->in[WEIGHT]).dims[1];
  const nntc_value x = nntc_reshape(g, linear->in[X], rows);
  return nntc_emit_op(g, (nntc_op){&loss_op, {x, linear->in[WEIGHT], linear->in[BIAS], labels, mean_weight}});
}
