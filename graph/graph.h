/* A list of pure ops over values that are assigned once. */
#ifndef NNTC_GRAPH_GRAPH_H
#define NNTC_GRAPH_GRAPH_H

#include "base/region.h"
#include "graph/op.h"

typedef enum {
  NNTC_VALUE_ACTIVATION,
  NNTC_VALUE_GRADIENT,
  NNTC_VALUE_BATCH,      /* An input or a label, which is filled before the first op. */
  NNTC_VALUE_STATE,      /* A version of a parameter, which outlives the step. */
  NNTC_VALUE_STATE_COPY, /* A copy in the arena of state that lives in a swap file. */
  NNTC_VALUE_PAGED_OUT,  /* A value that has been spilled to a swap file. */
} nntc_value_kind;

typedef struct {
  nntc_tensor tensor;
  size_t parameter; /* The parameter's index, if the value is state. */
  nntc_value_kind kind;
  nntc_value next_version; /* A later version of updated state. A further update starts from the last. */
  const char *layer;
} nntc_value_info;

typedef NNTC_LIST(nntc_op) nntc_op_list;
typedef NNTC_LIST(nntc_value) nntc_value_list;

/* A graph keeps its first error and ignores later calls, which then give no value. So a run of calls reads like its
 * formula, with one look at `status` at the end. */
struct nntc_graph {
  nntc_region *region;            /* Holds the ops and the temporary arrays of passes. */
  nntc_region *persistent_region; /* Holds the values and the params of ops. */
  NNTC_LIST(nntc_value_info) values;
  nntc_op_list ops;
  nntc_value_list results; /* These values are read after the last op, in row-major order. An entry may be absent. */
  nntc_status status;
  const char *error_key;                   /* The layer key or model key that caused the failure, or null. */
  int64_t micro_batches;                   /* The number of times that the micro-batch loop runs. */
  bool has_augmentation;                   /* The graph augments images, so labels may need the same transform. */
  bool is_unbatched;                       /* Its inputs are whole tensors, and no axis counts as the batch. */
  bool has_long_sequence;                  /* A recurrent layer has enough steps to be split into time chunks. */
  NNTC_LIST(const char *) training_layers; /* The layers whose forward pass differs in training, as dropout's does. */

  /* New ops and values are tagged with this layer and this kind. */
  const char *layer;
  nntc_value_kind kind;
};

/* Initializes an empty graph. The two regions may be the same. */
nntc_status nntc_graph_init(nntc_graph *g, nntc_region *region, nntc_region *persistent_region);

/* Makes a copy that can be rewritten without changing the original. The two share their ops' params. */
nntc_status nntc_graph_copy(nntc_graph *copy, const nntc_graph *g, nntc_region *region);

/* Records the first failure, and returns whether the graph is still free of errors. */
bool nntc_graph_set_status(nntc_graph *g, nntc_status status);

/* Records an error in the model. It evaluates to no value, for `return NNTC_GRAPH_FAIL(g, ...)`. */
#define NNTC_GRAPH_FAIL(g, ...) ((g)->status == NNTC_OK ? nntc_graph_fail((g), __VA_ARGS__), nntc_assume_failed(g) : 0)
void nntc_graph_fail(nntc_graph *g, const char *format, ...) NNTC_PRINTF(2, 3) NNTC_COLD;

/* Tells the compiler and the analyzer what nntc_graph_fail has done. */
__attribute__((always_inline)) static inline nntc_value nntc_assume_failed(const nntc_graph *g) {
  if (g->status != NNTC_BAD_MODEL) __builtin_unreachable();
  return 0;
}

/* Fails, and returns false, unless x has that axis. */
bool nntc_require_axis(nntc_graph *g, nntc_value x, int axis);

/* These add leaf values, which no op produces. */
nntc_value nntc_graph_add_batch(nntc_graph *g, nntc_shape shape, const nntc_dtype *dtype);
nntc_value nntc_graph_add_state(nntc_graph *g, nntc_tensor tensor, size_t parameter);
nntc_value nntc_graph_add_like(nntc_graph *g, nntc_value value);

/* Appends an op that already has its outputs and params, as a pass does when it rewrites the graph. */
void nntc_append_op(nntc_graph *g, nntc_op op);

/* Appends an op, copying its params, and returns it with its outputs filled in. */
nntc_op nntc_emit_op(nntc_graph *g, nntc_op op) NNTC_COLD;

/* NNTC_EMIT(g, &type, .in = {x, y}, .params = &params) gives output 0. */
nntc_value nntc_emit(nntc_graph *g, const nntc_op *op) NNTC_COLD;
#define NNTC_EMIT(g, ...) nntc_emit((g), &(nntc_op){.type = __VA_ARGS__})

nntc_call nntc_graph_call(const nntc_graph *g, const nntc_op *op);

/* Returns the op whose output 0 is the value, or null. The pointer is valid until the next op is added. */
const nntc_op *nntc_producer_of(const nntc_graph *g, nntc_value value);

/* Returns the value's tensor. The pointer is valid until the next value is added. */
static inline nntc_tensor *nntc_tensor_of(const nntc_graph *g, nntc_value value) {
  return &g->values.items[value].tensor;
}

static inline nntc_shape nntc_shape_of(const nntc_graph *g, nntc_value value) {
  return nntc_tensor_of(g, value)->shape;
}

static inline bool nntc_value_is_weight(const nntc_graph *g, nntc_value value) {
  return g->values.items[value].kind == NNTC_VALUE_STATE || g->values.items[value].kind == NNTC_VALUE_STATE_COPY;
}

/* An encoded weight has one order, which the ops that take it know. */
static inline bool nntc_value_has_layout(const nntc_graph *g, nntc_value value) {
  const nntc_value_info *info = &g->values.items[value];
  return nntc_layout_matters(&info->tensor.shape) &&
         (!nntc_value_is_weight(g, value) || info->tensor.dtype == &nntc_dtype_fp32 ||
          nntc_dtype_is_discrete(info->tensor.dtype));
}

/* Allocates a zeroed array for a pass. Returns null once the graph has failed. */
static inline void *nntc_pass_array(nntc_graph *g, size_t count, size_t each) {
  void *array = g->status == NNTC_OK ? nntc_region_allocate(g->region, count, each) : NULL;
  if (!array) nntc_graph_set_status(g, NNTC_NO_MEMORY);
  return array;
}

#define NNTC_PER_VALUE(g, type) ((type *)nntc_pass_array((g), (g)->values.count, sizeof(type)))

/* Maps each value to the base that it is a view of, or to itself. Returns null once the graph has failed. */
nntc_value *nntc_find_view_bases(nntc_graph *g);

/* Returns whether the op has a side effect, and so must run even if nothing reads its outputs. */
static inline bool nntc_op_has_effect(const nntc_op *op) { return op->type->updated_inputs || op->type->check; }

#endif
