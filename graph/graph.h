/* A list of pure ops over values that are assigned once. */
#ifndef NNTC_GRAPH_GRAPH_H
#define NNTC_GRAPH_GRAPH_H

#include "base/region.h"
#include "graph/op.h"

typedef enum {
  NNTC_VALUE_ACTIVATION,
  NNTC_VALUE_GRADIENT,
  NNTC_VALUE_BATCH,      /* Filled before the first op. */
  NNTC_VALUE_STATE,      /* A version of a parameter, which outlives the step. */
  NNTC_VALUE_STATE_COPY, /* In the arena, of state that lies in a swap file. */
  NNTC_VALUE_PAGED_OUT,  /* In a swap file. */
} nntc_value_kind;

typedef struct {
  nntc_tensor tensor;
  size_t parameter; /* For state. */
  nntc_value_kind kind;
  nntc_value next_version; /* A later one, of state that is updated. A further update starts from the last. */
  const char *layer;
} nntc_value_info;

typedef NNTC_LIST(nntc_op) nntc_op_list;
typedef NNTC_LIST(nntc_value) nntc_value_list;

/* A graph keeps its first error and ignores later calls, which then give no value. So a run of calls reads like its
 * formula, with one look at `status` at the end. */
struct nntc_graph {
  nntc_region *region;            /* Holds the ops, and what passes leave behind. */
  nntc_region *persistent_region; /* Holds the values and the params of ops. */
  NNTC_LIST(nntc_value_info) values;
  nntc_op_list ops;
  nntc_value_list results; /* Read after the last op, in row-major order. An entry may be absent. */
  nntc_status status;
  const char *error_key;                   /* Of the current layer, or else of the model, if a failure lies there. */
  int64_t micro_batches;                   /* The number of times that the micro-batch loop runs. */
  bool has_augmentation;                   /* So labels may have to move with their images. */
  bool has_long_sequence;                  /* A recurrence could be taken in pieces. */
  NNTC_LIST(const char *) training_layers; /* Those whose forward pass is another in training, as with dropout. */

  /* Stamped on whatever is added. */
  const char *layer;
  nntc_value_kind kind;
};

/* The two regions may be the same. */
nntc_status nntc_graph_init(nntc_graph *g, nntc_region *region, nntc_region *persistent_region);

/* One that can be rewritten without harm to the first, whose ops' params it shares. */
nntc_status nntc_graph_copy(nntc_graph *copy, const nntc_graph *g, nntc_region *region);

/* Keeps the first failure, and says whether all is still well. */
bool nntc_graph_set_status(nntc_graph *g, nntc_status status);

/* The same for a fault in the model. It evaluates to no value, for `return NNTC_GRAPH_FAIL(g, ...)`. */
#define NNTC_GRAPH_FAIL(g, ...) ((g)->status == NNTC_OK ? (g)->status = NNTC_FAIL(NNTC_BAD_MODEL, __VA_ARGS__), 0 : 0)

/* Fails, and returns false, unless x has that axis. */
bool nntc_require_axis(nntc_graph *g, nntc_value x, int axis);

/* Values that no op makes. */
nntc_value nntc_graph_add_batch(nntc_graph *g, nntc_shape shape, const nntc_dtype *dtype);
nntc_value nntc_graph_add_state(nntc_graph *g, nntc_tensor tensor, size_t parameter);
nntc_value nntc_graph_add_like(nntc_graph *g, nntc_value value);

/* For passes: appends an op that has its outputs and params already. */
void nntc_append_op(nntc_graph *g, nntc_op op);

/* Appends an op, copying its params, and returns it with its outputs filled in. */
nntc_op nntc_emit_op(nntc_graph *g, nntc_op op);

/* NNTC_EMIT(g, &type, .in = {x, y}, .params = &params) gives output 0. */
#define NNTC_EMIT(g, ...) (nntc_emit_op((g), (nntc_op){.type = __VA_ARGS__}).out[0])

nntc_call nntc_graph_call(const nntc_graph *g, const nntc_op *op);

/* The op whose output 0 is the value, or null. Valid until the next op is added. */
const nntc_op *nntc_producer_of(const nntc_graph *g, nntc_value value);

/* Valid until the next value is added. */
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

/* For passes: a zeroed array, or null once the graph has failed. */
static inline void *nntc_pass_array(nntc_graph *g, size_t count, size_t each) {
  void *array = g->status == NNTC_OK ? nntc_region_allocate(g->region, count, each) : NULL;
  if (!array) nntc_graph_set_status(g, NNTC_NO_MEMORY);
  return array;
}

#define NNTC_PER_VALUE(g, type) ((type *)nntc_pass_array((g), (g)->values.count, sizeof(type)))

/* For each value, the one whose memory it is a view of, or itself. Null once the graph has failed. */
nntc_value *nntc_find_view_bases(nntc_graph *g);

/* An op that must run although nothing reads from it. */
static inline bool nntc_op_has_effect(const nntc_op *op) { return op->type->updated_inputs || op->type->check; }

#endif
