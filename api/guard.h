/* Protects a model from the calls that its own callbacks make. */
#ifndef NNTC_API_GUARD_H
#define NNTC_API_GUARD_H

#include "nntc/nntc.h"

typedef struct {
  struct nntc_guard *guard;
  nntc_generator_fn make; /* Null if the split has none. */
  void *user_data;
} nntc_guarded_generator;

typedef struct nntc_guard {
  int depth;           /* Public calls that are under way. */
  bool is_busy;        /* The innermost of them is not waiting for a progress callback. */
  bool is_destroyed;   /* The outermost call frees the model as it returns. */
  int generator_depth; /* The depth at which a generator is running, or 0. */
  nntc_guarded_generator generators[NNTC_TEST_SET + 1];
} nntc_guard;

/* One public call. It has no model unless it has entered. */
typedef struct {
  nntc_model *model;
  bool was_busy;
} nntc_guard_scope;

nntc_status nntc_guard_enter(nntc_guard_scope *scope, nntc_model *model, const char *function, bool only_reads);
void nntc_guard_leave(nntc_guard_scope *scope);

#define NNTC_ENTER_AS(model, only_reads)                                         \
  __attribute__((cleanup(nntc_guard_leave))) nntc_guard_scope guard_scope = {0}; \
  NNTC_TRY(nntc_guard_enter(&guard_scope, (model), __func__, (only_reads)))

/* Starts every public function that can reach a callback, the log included. The model stays alive until the function
 * returns. A call from a callback is refused, unless that is the progress callback or the call only reads. */
#define NNTC_ENTER(model) NNTC_ENTER_AS(model, false)
#define NNTC_ENTER_TO_READ(model) NNTC_ENTER_AS(model, true)

/* The user data for nntc_guard_progress, which lets on_step call the model. */
typedef struct {
  nntc_model *model;
  nntc_progress_fn on_step; /* May be null. */
  void *user_data;
} nntc_guarded_progress;

bool nntc_guard_progress(void *guarded, const nntc_progress *progress);

/* Calls an nntc_guarded_generator, unless the model has been destroyed. */
nntc_status nntc_guard_generate(void *guarded, float **inputs, float **labels, bool *last);

/* Whether the caller is a generator. It runs between batches, where the weights are whole. */
static inline bool nntc_guard_is_in_generator(const nntc_guard *guard) {
  return guard->depth && guard->depth == guard->generator_depth;
}

#endif
