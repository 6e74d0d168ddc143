#include "api/guard.h"

#include "api/handles.h"

nntc_status nntc_guard_enter(nntc_guard_scope *scope, nntc_model *model, const char *function, bool only_reads) {
  nntc_guard *guard = &model->guard;
  if (guard->is_destroyed) return NNTC_FAIL(NNTC_BAD_CALL, "%s: the model has been destroyed", function);
  if (guard->is_busy && !only_reads) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s: the model is in the middle of a call; only a progress callback may use it",
                     function);
  }
  *scope = (nntc_guard_scope){model, guard->is_busy};
  guard->depth++;
  guard->is_busy = true;
  if (nntc_compiled(model)) nntc_compiled(model)->hooks.is_stopped = &guard->is_destroyed;
  return NNTC_OK;
}

void nntc_guard_leave(nntc_guard_scope *scope) {
  if (!scope->model) return;
  nntc_guard *guard = &scope->model->guard;
  guard->is_busy = scope->was_busy;
  guard->depth--;
  if (guard->is_destroyed) nntc_model_destroy(scope->model);
}

bool nntc_guard_progress(void *guarded, const nntc_progress *progress) {
  const nntc_guarded_progress *callback = guarded;
  nntc_guard *guard = &callback->model->guard;
  if (!callback->on_step || guard->is_destroyed) return true;
  guard->is_busy = false;
  const bool continues = callback->on_step(callback->user_data, progress);
  guard->is_busy = true;
  return continues;
}

nntc_status nntc_guard_generate(void *guarded, float **inputs, float **labels, bool *last) {
  const nntc_guarded_generator *generator = guarded;
  nntc_guard *guard = generator->guard;
  if (guard->is_destroyed) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  guard->generator_depth = guard->depth;
  const int code = generator->make(inputs, labels, last, generator->user_data);
  guard->generator_depth = 0;
  return code ? NNTC_FAIL(NNTC_BAD_CALL, "the generator returned %d", code) : NNTC_OK;
}
