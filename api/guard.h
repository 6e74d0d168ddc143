/* Protects a model from the calls that its own callbacks make. */
#ifndef NNTC_API_GUARD_H
#define NNTC_API_GUARD_H

#include "nntc/nntc.h"

typedef struct {
  int depth;         /* Public calls that are under way. */
  bool is_busy;      /* The innermost of them is not waiting for a progress callback. */
  bool is_destroyed; /* The outermost call frees the model as it returns. */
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

#endif
