/* One step of a model, for one phase, batch size and length: a flat list of ops over planned memory. */
#ifndef NNTC_SCHEDULE_PROGRAM_H
#define NNTC_SCHEDULE_PROGRAM_H

#include "graph/module.h"
#include "nntrainer-c/params/store.h"
#include "nntrainer-c/passes/fine_tuning.h"
#include "nntrainer-c/passes/optimizer.h"
#include "nntrainer-c/passes/quantization/setup.h"
#include "nntrainer-c/schedule/buffers.h"
#include "nntrainer-c/schedule/rematerialize.h"

/* What all programs of a session are compiled from. */
typedef struct {
  nntc_module module;
  nntc_optimizer optimizer; /* Its type is null for inference. */
  nntc_device device;
  nntc_fine_tuning fine_tuning;
  nntc_integer_setup integer;
  const nntc_dtype *saved_dtype; /* Of the activations that are saved for the backward pass. Null for fp32. */
  bool reuses_memory;

  nntc_store *store;  /* The first program fills its table of parameters, unless that is complete. */
  size_t graph_bytes; /* Of the first program's ops and values. */
} nntc_compiler;

/* The graph's results. Training keeps only the loss; predicting has no loss and no label. */
enum { NNTC_RESULT_LOSS, NNTC_RESULT_FIRST_LABEL, NNTC_RESULT_OUTPUTS };

/* Ways to lower the same step. Zeros give the plain one. */
typedef struct {
  int64_t micro_batches; /* Unless it is 0, the step loops over so many slices of the batch, and the layers see one. */
  int64_t time_chunks;   /* That recurrences are cut into. */
  bool avoids_winograd;  /* It does without the kernels that take much scratch. */
  bool is_silent;        /* It repeats no notices. */
  bool ignores_saved_dtype;
  const struct nntc_program *pattern; /* A draft for larger sizes, which then decides what is compressed. */
} nntc_variant;

typedef struct nntc_program {
  nntc_region region; /* Holds the program itself. */
  nntc_phase phase;
  nntc_sizes sizes;
  nntc_variant variant;
  nntc_device device;
  nntc_graph graph;
  nntc_region work;                       /* What compiling needs, until the program is finished. */
  nntc_value *inputs, *labels;            /* By port. */
  nntc_ports ports[NNTC_PORT_OUTPUT + 1]; /* The module's, with their shapes at this length. */
  size_t input_count, label_count;
  bool takes_features;                /* Its inputs are not the model's, but what a backbone made of them. */
  nntc_value *layer_outputs;          /* Good for their shapes only, and only in a plain draft. */
  struct nntc_program *micro_program; /* Which some of its ops were taken from. */
  nntc_range micro_batched_ops;       /* Those ops, by their places in the draft. */
  size_t range_count;                 /* The activation ranges that it uses, if the model runs or simulates integers. */
  uint64_t lowered_fingerprint;       /* Of the graph before any choice that depends on sizes. */

  /* Set when it is fitted to its arena. */
  nntc_remat_options eviction; /* Zeros if there was none. */
  nntc_buffers buffers;
  double extra_work;      /* Over that of the plain step, as a share of it. */
  bool is_under_pressure; /* It took more than the measures that are always on. */
                          /* Set when it is bound to memory. */
  void **scratch;         /* By op. */
  unsigned char *bound_arena, *bound_file;
  uint64_t bound_generation; /* Of the store. */
} nntc_program;

/* A scheduled graph, with no memory yet.  */
nntc_status nntc_program_lower(nntc_compiler *compiler, nntc_phase phase, nntc_sizes sizes, nntc_variant variant,
                               nntc_program **program);

/* Frees what earlier passes have left behind in a draft's work region, which then holds only the graph. */
void nntc_program_compact(nntc_program *program);

/* Makes one whose buffers are placed ready to be bound, and gives back the memory that compiling took. */
nntc_status nntc_program_finish(nntc_program *program, const nntc_compiler *compiler);

void nntc_program_destroy(nntc_program *program);

#endif
