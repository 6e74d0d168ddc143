/* An op type carries all of its own rules: dtypes, shape, batch axis, gradient, layout, scratch and how to run. */
#ifndef NNTC_GRAPH_OP_H
#define NNTC_GRAPH_OP_H

#include <assert.h>

#include "graph/integer/rule.h"
#include "nntc/layer.h"
#include "tensor/kernels/device.h"
#include "tensor/tensor.h"

enum { NNTC_MAX_INPUTS = 8, NNTC_MAX_OUTPUTS = 4 };

typedef struct nntc_graph nntc_graph;
typedef struct nntc_op_type nntc_op_type;
typedef struct nntc_pager nntc_pager;

/* Operands index the graph's values. 0 is no value, so one that is left out is absent. */
typedef struct {
  const nntc_op_type *type;
  nntc_value in[NNTC_MAX_INPUTS], out[NNTC_MAX_OUTPUTS];
  const void *params;
  bool relu;          /* A ReLU is fused into this op, or into the op that it is the gradient of. */
  const char *layer;  /* The layer that emitted the op, or null. */
  bool is_recomputed; /* The op rematerializes a value that was freed. */
} nntc_op;

/* All that varies from one step to the next, apart from tensors. */
typedef struct {
  uint64_t seed;
  int64_t index; /* The number of optimizer steps before this one. */
  double learning_rate;
  int64_t micro_batch, micro_batches; /* The index and count of micro-batches. Outside their loop the index is 0. */
  nntc_pager *pager;
  const int64_t *skipped_steps; /* Indexed by parameter: the steps that it skipped while frozen. It may be null. */
  /* Indexed by parameter: how running statistics are updated. Null selects the moving average. */
  struct nntc_average *averages;
  /* These count the whole batch. Losses leave unlabeled samples out of their means. */
  int64_t samples, unlabeled_samples;
  const size_t **not_finite; /* An update that would overflow points it at its parameter's index. May be null. */
  /* These are for generation. The position is that of the step's first token, and otherwise 0. */
  const struct nntc_kv_cache *cache;
  int64_t position;
} nntc_step;

/* An op with its operands looked up. An absent operand has no dtype and no data. While planning, none has data. */
typedef struct {
  const nntc_tensor *in[NNTC_MAX_INPUTS], *out[NNTC_MAX_OUTPUTS];
  const void *params;
  bool relu;
  const nntc_device *device;
  const nntc_step *step;
  void *scratch;
  void *packed; /* The op's packed weights, or null if it must do without. */
} nntc_call;

/* What an op would keep of its weights between steps, in the form that its kernel reads. */
typedef struct {
  size_t bytes;    /* 0 for nothing. */
  uint64_t format; /* It differs wherever the same inputs would be packed differently. */
} nntc_packed_form;

typedef enum NNTC_ONE_BYTE {
  NNTC_NEEDS_ROW_MAJOR,
  NNTC_NEEDS_CHANNELS_LAST,
  NNTC_NEEDS_ONE_LAYOUT, /* Any layout will do, so long as all operands share it. */
} nntc_layout_need;

typedef enum NNTC_ONE_BYTE {
  NNTC_NO_RELU,
  NNTC_FUSES_RELU,
  NNTC_FUSES_RELU_AND_ITS_GRADIENT, /* Its gradient rule takes the gradient of the ReLU's output. */
} nntc_relu_fusion;

/* A set of inputs or outputs. */
typedef uint8_t nntc_operands;
static_assert(NNTC_MAX_INPUTS <= 8, "nntc_operands has a bit for each input");
#define NNTC_OPERAND(index) (1U << (index))
#define NNTC_ALL_OPERANDS UINT8_MAX
#define NNTC_ALL_BUT(index) (NNTC_ALL_OPERANDS ^ NNTC_OPERAND(index))

/* The dtypes that an input may have. Encoded stands for all others: those of weights, moments and quantized codes. */
enum {
  NNTC_TAKES_FP32 = 1,
  NNTC_TAKES_INT32 = 2,
  NNTC_TAKES_BOOL = 4,
  NNTC_TAKES_ENCODED = 8,
  NNTC_TAKES_NUMBER = NNTC_TAKES_FP32 | NNTC_TAKES_INT32,
  NNTC_TAKES_PLAIN = NNTC_TAKES_NUMBER | NNTC_TAKES_BOOL,
  NNTC_TAKES_WEIGHT = NNTC_TAKES_FP32 | NNTC_TAKES_ENCODED,
  NNTC_TAKES_ANY = NNTC_TAKES_PLAIN | NNTC_TAKES_ENCODED,
};

enum { NNTC_NO_BATCH, NNTC_BATCH_AXIS, NNTC_BATCH_MEAN };

/* How a value depends on the batch. Where an axis holds it, index i of that axis belongs to the sample
 * i / repeat % samples, so the batch may have been merged with axes on either side. */
typedef struct {
  uint8_t kind, axis;
  int32_t repeat;
} nntc_batch_dim;

typedef struct {
  const nntc_call *call;
  int64_t samples;
  unsigned shared;
  nntc_batch_dim in[NNTC_MAX_INPUTS], out[NNTC_MAX_OUTPUTS];
} nntc_batch_query;

/* What an op does with the batch axis. An op with no rule is taken to mix samples, and is never micro-batched. Ops that
 * only gradient rules emit need none. */
typedef struct {
  bool (*rule)(nntc_batch_query *q); /* Sets q->out, or returns false if the op mixes samples. */
  nntc_operands shared;              /* Inputs that serve all samples, as weights do. They must not hold the batch. */
  bool is_affine;                    /* It may take a mean over the batch, such as a loss. */
} nntc_batch_rule;

struct nntc_op_type {
  const char *name;
  uint8_t dtypes[NNTC_MAX_INPUTS]; /* Indexed by input. An entry that is left out accepts only fp32. */
  nntc_batch_rule batch;

  /* Sets the outputs' shapes, or fails. Output 0 arrives as fp32 in the shape of input 0, and the others absent. */
  nntc_status (*infer)(const nntc_call *call, nntc_tensor *out);
  /* Emits ops that give dx[i] for input i from dy[j] for output j. Those that nobody needs are pruned. */
  void (*gradient)(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx);
  size_t (*scratch_bytes)(const nntc_call *call); /* The result must not grow when the batch shrinks. */
  /* Counts the FLOPs of its products by the direct method. It may be null. */
  double (*flop)(const nntc_call *call);
  void (*run)(const nntc_call *call);
  /* Replaces `run` for an op that can stop the step. No state is written until all such ops have passed. */
  nntc_status (*check)(const nntc_call *call);

  /* `pack` fills call->packed from the packed inputs alone, and may use the scratch. Running gives the same bits with
   * and without packed weights. The packing must not depend on the batch size. */
  nntc_packed_form (*packing)(const nntc_call *call);
  void (*pack)(const nntc_call *call);
  /* If it is set, output 0 follows from the inputs and from what this hashes, and so can be a packed input too. */
  uint64_t (*hash_params)(const void *params);

  nntc_integer_rule integer;
  nntc_integer_rule (*integer_for)(const void *params); /* Replaces `integer` where the rule depends on the params. */

  uint16_t params_size;
  nntc_layout_need layout;
  nntc_relu_fusion relu;
  nntc_operands packed_inputs;
  nntc_operands in_place;            /* Inputs whose memory output 0 may take over. */
  nntc_operands optional_outputs;    /* Outputs that it skips when they are absent. */
  nntc_operands compressible_inputs; /* Inputs that may be saved in saved_dtype, with its rounding error. */
  uint8_t updated_inputs; /* This many leading inputs are state, and output i is the next version of input i. */
  uint8_t core_axes;      /* The number of trailing axes that are not broadcast: 2 for matrices. */
  bool broadcasts;        /* It reads its inputs by strides where they have the size 1, so it needs no copy of them. */
  bool is_view;           /* Output 0 is input 0 under another shape, and nothing runs. */
  bool spans_micro_batches; /* Its output accumulates over all micro-batches. */
  bool stops_gradient;
  bool is_only_packed; /* Output 0 has one reader, which packs it. From then on the op is skipped. */
};

static inline float *nntc_floats(const nntc_tensor *tensor) { return (float *)tensor->data; }

static inline nntc_tensor nntc_float_tensor(nntc_shape shape) {
  return (nntc_tensor){.shape = shape, .dtype = &nntc_dtype_fp32};
}

/* Returns the start of one sample in a tensor, or null for an absent tensor. */
static inline void *nntc_sample_of(const nntc_tensor *tensor, int64_t sample) {
  if (!tensor->data) return NULL;
  return (char *)tensor->data + (size_t)sample * (nntc_tensor_bytes(tensor) / (size_t)tensor->shape.dims[0]);
}

/* These split output 0 among the threads. `work` is the number of floats touched for each of its elements. */
void nntc_split_elements(const nntc_call *call, int64_t work, nntc_range_fn *run);
void nntc_split_rows(const nntc_call *call, int64_t work, nntc_range_fn *run);
void nntc_split_samples(const nntc_call *call, int64_t work, nntc_range_fn *run);

uint64_t nntc_hash_bytes(uint64_t hash, const void *data, size_t bytes);

/* Fails if an input has a dtype that the op does not take. */
nntc_status nntc_check_dtypes(const nntc_op_type *type, const nntc_call *call);

/* Returns whether the dtype is one that has no gradient. */
static inline bool nntc_dtype_is_discrete(const nntc_dtype *dtype) {
  return dtype == &nntc_dtype_int32 || dtype == &nntc_dtype_bool;
}

/* Batch rules that several ops share. The inputs must agree on the batch's axis, and the outputs keep it. */
bool nntc_batch_elementwise(nntc_batch_query *q);      /* The batch may be on any axis. */
bool nntc_batch_across(nntc_batch_query *q, int axis); /* The batch may be on any axis but `axis`. */
bool nntc_batch_rowwise(nntc_batch_query *q);          /* The batch may be on any axis but the last. */
bool nntc_batch_first_axis(nntc_batch_query *q);       /* The batch must be on axis 0. */
bool nntc_batch_per_sample(nntc_batch_query *q);       /* The samples must be contiguous along axis 0. */
bool nntc_batch_random(nntc_batch_query *q);           /* A per-sample op that draws random numbers. */
bool nntc_batch_loss(nntc_batch_query *q);             /* A per-sample op whose output 0 is a mean. */
bool nntc_batch_unaffected(nntc_batch_query *q);       /* No output holds the batch, as for a check. */

static inline bool nntc_holds_batch(nntc_batch_dim dim) { return dim.kind == NNTC_BATCH_AXIS; }

/* These build a batch axis for an op's own rule. They give NNTC_NO_BATCH where the sizes do not allow one. */
nntc_batch_dim nntc_batch_on_axis(int axis, int64_t repeat);
nntc_batch_dim nntc_batch_outermost(const nntc_shape *shape, int64_t samples);

/* Shape and gradient rules that several ops share. */
nntc_status nntc_infer_from_params(const nntc_call *call, nntc_tensor *out);  /* The params start with the shape. */
nntc_status nntc_infer_stated_shape(const nntc_call *call, nntc_tensor *out); /* It also keeps the dtype of input 0. */
nntc_status nntc_infer_same_shapes(const nntc_call *call, nntc_tensor *out);  /* Inputs 0 and 1 must agree. */
nntc_status nntc_infer_gradients(const nntc_call *call, nntc_tensor *out);    /* Output i is shaped as input i. */
void nntc_identity_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx);

#endif
