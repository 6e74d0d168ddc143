/* What compiling decided. The model owns these structs, and later releases may add fields at their ends.
 * Each function returns null for a model that is not compiled, and for an index past the last. */
#ifndef NNTC_PLAN_H
#define NNTC_PLAN_H

#include "nntc/model.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_plan_info {
  size_t pool_bytes;        /* State plus arena. */
  size_t state_bytes;       /* Weights, statistics and optimizer moments. */
  size_t arena_bytes;       /* Everything that lives for less than a step. */
  size_t lower_bound_bytes; /* The most bytes alive at once, which no placement can beat. */
  size_t no_reuse_bytes;    /* What the pool would take if no two buffers shared memory. */
  int64_t batch_size;
  int32_t op_count; /* Ops in one step. */
  int32_t threads;
  const char *isa;  /* "portable", "avx2" or "avx512". */
  const char *gemm; /* "builtin" or "openblas". */
} nntc_plan_info;

typedef struct nntc_layer_info {
  const char *name;
  const char *type;
  nntc_shape output; /* For a whole batch. */
  int64_t parameters;
  int64_t trainable_parameters;
  size_t state_bytes;
  size_t output_bytes;
} nntc_layer_info;

/* A stretch of the pool, and the ops during which it is in use. */
typedef struct nntc_buffer_info {
  const char *name;  /* A weight's name, or the op that first writes the buffer. */
  const char *layer; /* Empty if it belongs to the whole model. */
  const char *role;  /* "weight", "moment", "batch", "activation", "gradient" or "scratch". */
  const char *dtype;
  size_t offset;
  size_t bytes;
  int32_t first_op;
  int32_t last_op;
} nntc_buffer_info;

/* A place where samples enter or results leave. */
typedef struct nntc_port_info {
  const char *layer;
  nntc_shape shape; /* Of one sample: channels, height, width. */
  int64_t elements;
} nntc_port_info;

typedef enum nntc_port_kind { NNTC_PORT_INPUT = 0, NNTC_PORT_LABEL = 1, NNTC_PORT_OUTPUT = 2 } nntc_port_kind;

NNTC_API const nntc_plan_info *nntc_model_plan(const nntc_model *model);
NNTC_API const nntc_layer_info *nntc_model_layer(const nntc_model *model, size_t index);
NNTC_API const nntc_buffer_info *nntc_model_buffer(const nntc_model *model, size_t index);
NNTC_API const nntc_port_info *nntc_model_port(const nntc_model *model, nntc_port_kind kind, size_t index);

#ifdef __cplusplus
}
#endif
#endif
