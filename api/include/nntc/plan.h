/* What compiling decided. The model owns these structs, and later releases may add fields at their ends.
 * Each function returns null for a model that is not compiled, and for an index past the last.
 * Changing the budget changes the plan, and invalidates its strings and of the buffers' structs.
 * The wording of measures, and the names of ops and buffers, are for people to read, and vary between releases. */
#ifndef NNTC_PLAN_H
#define NNTC_PLAN_H

#include <stdbool.h>

#include "nntc/model.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_plan_info {
  size_t pool_bytes;        /* State, arena and packed weights. */
  size_t state_bytes;       /* Weights, statistics and optimizer moments. */
  size_t arena_bytes;       /* Everything that lives for less than a step. */
  size_t lower_bound_bytes; /* The peak live memory, which no placement can beat. */
  size_t no_reuse_bytes;    /* What the pool would take if no two buffers shared memory. */
  int64_t batch_size;
  int32_t op_count; /* Ops in one step. */
  int32_t threads;
  const char *isa;         /* "portable", "avx2", "avx512" or "neon". */
  const char *gemm;        /* "builtin" or "openblas". */
  const char *activations; /* Null unless the model uses integers; else their dtype, and perhaps more words. */
  const char *measures;    /* What was done to save memory, such as "9 ops recomputed, 4 micro-batches"; or "". */
  double extra_work;       /* Its estimated cost, as a share of a step without it. */
  size_t swap_bytes;       /* In files. If the state is there, state_bytes is 0. */
  size_t overhead_bytes; /* What a budget must hold beside the pool, to compile and load a very large model; else 0. */
  size_t packed_bytes;   /* Copies of weights that speed up inference. They take only what a budget or block leaves. */
  size_t cache_bytes;    /* The part of the arena that generation's key-value cache takes; 0 until that is planned. */
} nntc_plan_info;

typedef struct nntc_layer_info {
  const char *name;
  const char *type;
  nntc_shape output; /* For a whole batch. */
  int64_t parameters;
  int64_t trainable_parameters;
  size_t state_bytes;
  size_t output_bytes;
  const char *backbone; /* For a layer of an imported network, the section that imports it; else null. */
} nntc_layer_info;

/* A byte range of the pool, and the ops during which it is in use. */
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

/* An input, label or output of the model. */
typedef struct nntc_port_info {
  const char *layer;
  nntc_shape shape; /* Of one sample: channels, height, width. */
  int64_t elements;
  const char *dtype; /* As the model holds it: "fp32", "int32" or "bool". Calls convert from and to it. */

  /* These are for the ports of an imported network. */
  bool is_imported;   /* The layer is the file's name for the port, and the shape has the file's axes but the batch. */
  bool is_int64;      /* The file declares int64, which the model holds as int32. */
  bool is_unbatched;  /* The file has no batch axis. The shape is a whole tensor's, for nntc_model_run_once. */
  uint32_t free_axes; /* Bit i is set if neither the file nor a key states the size of axis i. It follows the data. */
} nntc_port_info;

typedef enum nntc_port_kind { NNTC_PORT_INPUT = 0, NNTC_PORT_LABEL = 1, NNTC_PORT_OUTPUT = 2 } nntc_port_kind;

NNTC_API const nntc_plan_info *nntc_model_plan(const nntc_model *model);
NNTC_API const nntc_layer_info *nntc_model_layer(const nntc_model *model, size_t index);
NNTC_API const nntc_buffer_info *nntc_model_buffer(const nntc_model *model, size_t index);
NNTC_API const nntc_port_info *nntc_model_port(const nntc_model *model, nntc_port_kind kind, size_t index);

/* Gives the index of the port with that name, which is its place in the calls that take an array or a tensor for each.
 * A name that matches exactly comes before one that differs in case. */
NNTC_API nntc_status nntc_model_find_port(const nntc_model *model, nntc_port_kind kind, const char *name,
                                          size_t *index);

/* The smallest [Model] memory_budget that the model can keep. Every larger one works too. */
NNTC_API nntc_status nntc_model_least_budget(nntc_model *model, size_t *bytes);

/* Frees the arena and the packed weights. The state stays, and the next step allocates the arena again. */
NNTC_API nntc_status nntc_model_release_arena(nntc_model *model);

/* Puts the pool into the application's block, which has pool_bytes or more, is aligned to 64 bytes and outlives the
 * model. It may be smaller by up to packed_bytes. Call it after compiling, before anything needs the weights. */
NNTC_API nntc_status nntc_model_use_memory(nntc_model *model, void *block, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
