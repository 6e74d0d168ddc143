/* A compiled model: its programs, its pool and how far it has trained. */
#ifndef NNTC_RUNTIME_SESSION_H
#define NNTC_RUNTIME_SESSION_H

#include "memory/pool.h"
#include "nntrainer-c/formats/output.h"
#include "nntrainer-c/params/weights.h"
#include "nntrainer-c/runtime/execute.h"
#include "nntrainer-c/runtime/report.h"

/* Those for full batches stay. Those for smaller ones take turns in the other slots. */
enum { NNTC_FULL_BATCH_PROGRAMS = NNTC_PHASE_PREDICT + 1, NNTC_PROGRAM_SLOTS = NNTC_FULL_BATCH_PROGRAMS + 6 };

typedef struct {
  int64_t steps, epochs;
  int64_t epoch_steps, epoch_samples; /* Within the epoch that is under way. */
  double epoch_loss;                  /* Summed over its samples. */
} nntc_position;

typedef struct {
  nntc_region region; /* Holds the engine itself. */
  nntc_blueprint blueprint;
  nntc_mode mode;
  nntc_report report;
  size_t *state_offsets;
  size_t state_bytes, arena_file_bytes;
  bool pages_state;
  nntc_pool pool;
  nntc_program *programs[NNTC_PROGRAM_SLOTS];
  size_t smaller_programs_made;
  float **batch_inputs, **batch_labels; /* By port: where the prepared program takes its samples. */

  nntc_position position;
  int64_t *missed_steps;         /* By parameter: the steps before it was unfrozen, which its moments have not seen. */
  struct nntc_average *averages; /* By parameter: how the next program updates running statistics. */
  bool has_batch_norm;           /* That trains. */
  bool trains_for_bin;           /* The run saves to a .bin path, so running statistics are NNTrainer's. */
  int64_t least_batch;           /* That can train: 2 if batch normalization would otherwise see one value. */
  nntc_training_summary summary; /* Of the weights as they are. */
  nntc_known_files *known_files;
  bool is_training, has_reported_scale;
  nntc_dataset datasets[NNTC_SPLITS];
  nntc_schema *schema;
  nntc_metrics metrics;   /* Of the last evaluation. */
  nntc_save_report saved; /* By the last save. */
  nntc_hooks hooks;
} nntc_engine;

/* The engine owes nothing to the document afterwards. */
nntc_status nntc_engine_create(const nntc_document *document, nntc_mode mode, nntc_engine **engine);
void nntc_engine_destroy(nntc_engine *engine);

/* The part of creating it that follows from the parsed blueprint. */
nntc_status nntc_engine_compile_programs(nntc_engine *engine);

static inline nntc_phase nntc_engine_main_phase(const nntc_engine *engine) {
  return engine->mode == NNTC_TRAINING ? NNTC_PHASE_TRAIN : NNTC_PHASE_PREDICT;
}

/* Call it before touching the parameters. On first use it gives them memory and initial values, and starts the threads.
 * If they are paged, the arena makes way for them, and so the last step's results are gone. */
nntc_status nntc_engine_start(nntc_engine *engine);

/* The same, but it takes parameters that are torn too. */
nntc_status nntc_engine_start_to_load(nntc_engine *engine);

/* Points the parameters at the pool's state. */
void nntc_engine_bind_parameters(nntc_engine *engine);

/* That of a run in which no weight has missed a step. */
void nntc_engine_set_position(nntc_engine *engine, nntc_position position);

/* Decides a run's dropout masks and order of samples. It follows from [Model] seed and from the steps that the weights
 * took in earlier runs, so that no run repeats another's. */
uint64_t nntc_engine_run_seed(const nntc_engine *engine);

/* Forgets the position and zeroes the moments. */
void nntc_engine_restart_training(nntc_engine *engine);

/* For when the steps of an unfinished epoch would now stand for other samples. */
static inline void nntc_engine_restart_epoch(nntc_engine *engine) {
  engine->position = (nntc_position){.steps = engine->position.steps, .epochs = engine->position.epochs};
}

/* Finds or compiles a program and sets batch_inputs and batch_labels. All is valid until the next call.
 * It allocates only for a phase and batch size that it has not met lately. */
nntc_status nntc_engine_prepare(nntc_engine *engine, nntc_phase phase, int64_t batch, nntc_program **program);

/* The part of that which gives a program the arena of an engine that has started. */
nntc_status nntc_engine_bind_program(nntc_engine *engine, nntc_program *program);

/* A training program that succeeds counts as a step. */
nntc_status nntc_engine_run(nntc_engine *engine, nntc_program *program);

#endif
