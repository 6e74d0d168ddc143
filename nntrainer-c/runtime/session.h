/* A session runs a module: programs over one store and one arena. To change how a model runs, make a new session. */
#ifndef NNTC_RUNTIME_SESSION_H
#define NNTC_RUNTIME_SESSION_H

#include "memory/pool.h"
#include "nntc/plan.h"
#include "nntrainer-c/passes/chunk_logits.h"
#include "nntrainer-c/runtime/execute.h"

/* The programs for the largest sizes stay, by phase. The others follow them, the most recently used first. */
enum { NNTC_MAX_SIZE_PROGRAMS = NNTC_PHASE_PREDICT + 1, NNTC_PROGRAM_SLOTS = NNTC_MAX_SIZE_PROGRAMS + 64 };

typedef struct {
  int64_t budget;       /* In bytes; 0 for none. */
  const char *swap_dir; /* Null forbids paging. */
  int64_t lookahead;    /* Paged tensors are prefetched this many ops ahead; 0 for the default. */
} nntc_memory_options;

/* A session holds no pointer to itself, so it can be moved. */
typedef struct {
  nntc_region region;
  nntc_compiler compiler; /* The module, and the options that it is compiled with. */
  nntc_memory_options memory;
  const nntc_hooks *hooks; /* The application's callbacks. */

  nntc_program *programs[NNTC_PROGRAM_SLOTS];
  nntc_program *whole_program;    /* The last that nntc_session_prepare_whole compiled, or null. */
  nntc_program *prefill, *decode; /* For generation. They are null until it is planned. */
  nntc_plan_info plan;            /* The memory plan, as the public API reports it. */
  nntc_buffer_info *buffers;      /* Each is filled in when it is asked for. */
  size_t buffer_count;
  size_t *layer_output_bytes;

  bool pages_parameters;              /* They live in a swap file, and each step pages them in and out. */
  nntc_pool arena;                    /* Every program reuses it, and it holds nothing between steps. */
  nntc_packed_weights packed_weights; /* They lie behind the arena, in its pool. */
  nntc_swap arena_file;               /* Holds the values that a step pages out. */
  size_t arena_file_bytes;
  bool has_threads;

  nntc_tensor *inputs, *labels; /* By port: where the prepared program takes its samples. */
  int64_t labeled_samples;      /* The number in the last batch. */
  double loss_weight;           /* What its loss is a mean over: those samples, or the total weight of its labels. */

  struct nntc_average *averages; /* By parameter: how the next program updates running statistics. */
  bool has_batch_norm;           /* Some batch normalization is not frozen. */
  int64_t min_batch_size;        /* At the largest length: 2 if batch normalization would otherwise see one value. */
} nntc_session;

/* Compiles the programs for the largest sizes, within the budget. It takes no memory for tensors yet. The hooks must
 * outlive the session. A failure leaves nothing to release. */
nntc_status nntc_session_create(nntc_session *session, const nntc_compiler *compiler, nntc_memory_options memory,
                                const nntc_hooks *hooks);
void nntc_session_release(nntc_session *session);

static inline nntc_store *nntc_session_store(const nntc_session *session) { return session->compiler.store; }
static inline bool nntc_session_trains(const nntc_session *session) { return session->compiler.optimizer.type != NULL; }

/* Only predictions hold all the logits of a large vocabulary. So the plan leaves them out, and each size is fitted to
 * the budget when it is first used. */
static inline bool nntc_session_fits_on_demand(const nntc_session *session, nntc_phase phase) {
  return phase == NNTC_PHASE_PREDICT && !session->compiler.integer.type &&
         nntc_module_has_large_vocabulary(&session->compiler.module);
}

static inline nntc_phase nntc_session_main_phase(const nntc_session *session) {
  if (nntc_session_trains(session)) return NNTC_PHASE_TRAIN;
  return nntc_session_fits_on_demand(session, NNTC_PHASE_PREDICT) ? NNTC_PHASE_EVALUATE : NNTC_PHASE_PREDICT;
}

/* One session of a store is active at a time. Suspending gives back the arena and the threads. Resuming moves the
 * parameters, if they have memory, to where this session's plan has them. */
void nntc_session_suspend(nntc_session *session);
nntc_status nntc_session_resume(nntc_session *session);

/* Makes the parameters accessible. On first use it allocates and initializes them, and starts the threads. If they are
 * paged, it releases the arena, which discards the last step's results. Whoever changes a parameter must call it
 * first, and again after any step, since it marks the packed weights as stale. */
nntc_status nntc_session_start(nntc_session *session);

/* Like nntc_session_start, but initializes nothing, and accepts parameters that a failure has left inconsistent. */
nntc_status nntc_session_start_to_load(nntc_session *session);

/* Finds or compiles a program, and sets `inputs` and `labels`. These stay valid until the next call. It allocates only
 * for a phase and sizes that are not in the cache. */
nntc_status nntc_session_prepare(nntc_session *session, nntc_phase phase, nntc_sizes sizes, nntc_program **program);

/* Does the same to predict with the session's module in its unbatched form, for the shapes that its input ports have.
 * The program refers to those ports. */
nntc_status nntc_session_prepare_whole(nntc_session *session, const nntc_module *module, nntc_program **program);

/* Binds a program to the arena of a session that has started. nntc_session_prepare includes this. */
nntc_status nntc_session_bind(nntc_session *session, nntc_program *program);

/* Runs a program that does not train. */
nntc_status nntc_session_run(nntc_session *session, nntc_program *program);

/* Runs a step of generation, whose first token is at that position. */
nntc_status nntc_session_run_with_cache(nntc_session *session, nntc_program *program, const struct nntc_kv_cache *cache,
                                        int64_t position);

/* Takes an optimizer step. It fails with NNTC_NOT_FINITE if an update would make a weight or a moment NaN or infinite:
 * that update stops short of it, and the later ones are skipped. The earlier updates are undone too if all parameters
 * together take at most 4 KiB. */
nntc_status nntc_session_train(nntc_session *session, nntc_program *program, double learning_rate);

/* Runs a program without callbacks or the check of its inputs' scale, and with a seed and step index of 0. */
nntc_status nntc_session_run_silently(nntc_session *session, nntc_program *program);

/* The same with one hook. */
nntc_status nntc_session_run_observed(nntc_session *session, nntc_program *program, nntc_before_op_fn *before_op,
                                      void *self);

/* Whether a sample that a program has been given has a label that is not padding, for any output. */
bool nntc_sample_has_label(const nntc_program *program, int64_t sample);

#endif
