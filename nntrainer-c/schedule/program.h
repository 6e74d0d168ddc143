/* One step of a model, for one phase, batch size and length: a flat list of ops over planned memory. */
#ifndef NNTC_SCHEDULE_PROGRAM_H
#define NNTC_SCHEDULE_PROGRAM_H

#include "graph/module.h"
#include "nntrainer-c/params/store.h"
#include "nntrainer-c/passes/fine_tuning.h"
#include "nntrainer-c/passes/optimizer.h"
#include "nntrainer-c/passes/quantization/setup.h"
#include "nntrainer-c/passes/use_kv_cache.h"
#include "nntrainer-c/schedule/buffers.h"
#include "nntrainer-c/schedule/packed_weights.h"
#include "nntrainer-c/schedule/rematerialize.h"

/* What all programs of a session are compiled from. */
typedef struct {
  nntc_module module;
  nntc_optimizer optimizer; /* Its type is null for inference. */
  nntc_device device;
  nntc_fine_tuning fine_tuning;
  nntc_integer_setup integer;
  const nntc_dtype *saved_dtype; /* The dtype of activations that are saved for the backward pass; null for fp32. */
  bool reuses_memory;
  bool chooses_compute_dtype; /* Training may multiply in int16, though the device does not say so. */
  nntc_generation_stage generation;

  nntc_store *store;  /* The first program fills its table of parameters, unless that is complete. */
  size_t graph_bytes; /* The size of the first program's ops and values. */
} nntc_compiler;

/* The graph's results. Training keeps only the loss; predicting has no loss and no label. */
enum { NNTC_RESULT_LOSS, NNTC_RESULT_FIRST_LABEL, NNTC_RESULT_OUTPUTS };

/* Options for lowering a step. Zeros give the default variant. */
typedef struct {
  int64_t micro_batches; /* Unless it is 0, the whole step loops over this many micro-batches. */
  int64_t time_chunks;   /* Recurrences are split along time into this many chunks. */
  bool avoids_winograd;  /* Convolutions avoid Winograd's method, which takes much scratch. */
  bool avoids_fusion;    /* Convolutions stay ops of their own, which need less memory at once. */
  bool is_silent;        /* Lowering logs no warnings. */
  bool ignores_saved_dtype;
  const struct nntc_program *reference; /* If set, this program for larger sizes is followed where sizes matter. */
} nntc_variant;

typedef struct nntc_program {
  nntc_region region; /* Holds the program itself. */
  nntc_phase phase;
  nntc_sizes sizes;
  nntc_variant variant;
  nntc_device device;
  nntc_graph graph;
  nntc_region work;                       /* Holds temporary data until the program is finished. */
  nntc_value *inputs, *labels;            /* By port. */
  nntc_ports ports[NNTC_PORT_OUTPUT + 1]; /* The module's ports, with their shapes at this length. */
  size_t input_count, label_count;
  bool has_fused_convolutions;
  bool takes_features;                /* Its inputs are a backbone's outputs. */
  bool gives_features;                /* It runs only that backbone. */
  nntc_value *layer_outputs;          /* Only their shapes are valid, and only in the default variant. */
  struct nntc_program *micro_program; /* The same step for one micro-batch, which supplies micro_batched_ops. */
  nntc_range micro_batched_ops;       /* Indices into the op list as it was lowered. */
  size_t range_count;                 /* The activation ranges that it uses, if the model runs or simulates integers. */
  nntc_code_type imported_codes;      /* The type of the activations that a model's own file has quantized. */
  int64_t cache_floats;               /* For generation, what the key-value cache takes for each token. */
  uint64_t lowered_fingerprint;       /* The graph's hash before any choice that depends on sizes. */

  /* These are set when the program is fitted to its arena. */
  nntc_remat_options remat; /* Zeros if nothing is rematerialized. */
  nntc_buffers buffers;
  double extra_work;      /* The cost over that of the default variant, as a fraction of it. */
  bool is_under_pressure; /* The budget needed more than the optimizations that are always on. */

  nntc_packing_request *packing; /* By op. It is null in a model that trains. */

  /* These are set when the program is bound to memory. */
  const nntc_store *store;
  void **scratch; /* By op. */
  unsigned char *bound_arena, *bound_file;
  uint64_t bound_generation; /* The store's generation when the program was bound. */
} nntc_program;

/* Traces the module and runs the passes. The result is a scheduled graph whose buffers are not placed yet. */
nntc_status nntc_program_lower(nntc_compiler *compiler, nntc_phase phase, nntc_sizes sizes, nntc_variant variant,
                               nntc_program **program);

/* Returns the program whose sizes decide what is fused and compressed: the variant's reference if it was lowered to the
 * same ops, and else the program itself. */
const nntc_program *nntc_program_reference(const nntc_program *program);

/* Frees what earlier passes have left in the work region, which then holds only the graph. */
void nntc_program_compact(nntc_program *program);

/* Prepares a program whose buffers are placed for binding, and frees the memory that compiling took. */
nntc_status nntc_program_finish(nntc_program *program, const nntc_compiler *compiler);

void nntc_program_destroy(nntc_program *program);

#endif
