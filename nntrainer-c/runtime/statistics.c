#include "nntrainer-c/runtime/statistics.h"

#include <math.h>

#include "graph/ops/running_statistics.h"

/* Early in a run the weights change fast, so the statistics stand for a third of the steps so far. From 9 batches on,
 * each step has the weight of PyTorch's default momentum. */
enum { STEPS_PER_KEPT_BATCH = 3, MAX_KEPT_BATCHES = 9 };

/* A layer declares its mean, its variance and then any scale, which knows how long the layer was frozen. */
enum { SCALE_AFTER_MEAN = 2 };

static bool is_trained_mean(const nntc_parameter *parameter) {
  return parameter->spec->is_running_mean && !parameter->frozen;
}

static bool keeps_moving_average(const nntc_session *session, const nntc_parameter *mean) {
  return nntc_session_store(session)->keeps_moving_averages || mean->provenance == NNTC_LOADED_FROM_BIN ||
         (mean->provenance == NNTC_LOADED_OR_SET && mean->spec->has_explicit_momentum);
}

nntc_status nntc_find_running_statistics(nntc_session *session) {
  const nntc_parameters *parameters = &nntc_session_store(session)->state.parameters;
  session->has_batch_norm = false;
  session->min_batch_size = 1;
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (!is_trained_mean(&parameters->list.items[i])) continue;
    session->has_batch_norm = true;
    if (parameters->list.items[i].spec->needs_two_samples) session->min_batch_size = 2;
  }
  session->averages = NNTC_NEW(&session->region, nntc_average, session->has_batch_norm ? parameters->list.count : 1);
  return session->averages ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status find_least_batch(const nntc_session *session, int64_t length, nntc_region *work, int64_t *least) {
  const nntc_module *module = &session->compiler.module;
  const nntc_parameters *stored = &nntc_session_store(session)->state.parameters;
  nntc_parameters declared = {.region = work};
  nntc_graph g;
  NNTC_TRY(nntc_graph_init(&g, work, work));
  nntc_trace trace = {&g, {.table = &declared}, NNTC_PHASE_PREDICT, {module->max_sizes.batch, length}};
  nntc_module_trace(module, &trace, work);
  for (size_t i = 0; i < declared.list.count; i++) {
    const nntc_parameter *parameter = &declared.list.items[i];
    size_t index;
    if (!parameter->spec->needs_two_samples || !nntc_name_index_find(&stored->by_name, parameter->name, &index)) {
      continue;
    }
    if (is_trained_mean(&stored->list.items[index])) *least = 2;
  }
  return nntc_module_locate(module, g.status, g.layer, g.error_key);
}

nntc_status nntc_least_training_batch(const nntc_session *session, int64_t length, int64_t *least) {
  *least = session->min_batch_size;
  if (!session->has_batch_norm || length == session->compiler.module.max_sizes.length) return NNTC_OK;
  const nntc_context silent = nntc_context_without_log(session->region.context);
  nntc_region work = {.context = &silent};
  const nntc_status status = find_least_batch(session, length, &work, least);
  nntc_region_release(&work);
  return status;
}

void nntc_average_with_recent_steps(nntc_session *session) {
  const nntc_parameters *parameters = &nntc_session_store(session)->state.parameters;
  for (size_t i = 0; session->has_batch_norm && i < parameters->list.count; i++) {
    const nntc_parameter *mean = &parameters->list.items[i];
    if (!is_trained_mean(mean)) continue;
    const nntc_state *state = &nntc_session_store(session)->state;
    const size_t scale = i + SCALE_AFTER_MEAN < parameters->list.count ? i + SCALE_AFTER_MEAN : i;
    const double steps = (double)(state->steps - state->skipped_steps[scale]);
    const double batches = fmin(steps / STEPS_PER_KEPT_BATCH, MAX_KEPT_BATCHES);
    session->averages[i] =
        (nntc_average){keeps_moving_average(session, mean) ? NNTC_MOVING_AVERAGE : NNTC_POOLED_STATISTICS,
                       batches * (double)session->compiler.module.max_sizes.batch};
  }
}

static bool is_recomputed(const nntc_session *session, const nntc_parameter *parameter) {
  return is_trained_mean(parameter) && !keeps_moving_average(session, parameter);
}

int64_t nntc_count_recomputed_layers(const nntc_session *session) {
  const nntc_parameters *parameters = &nntc_session_store(session)->state.parameters;
  int64_t layers = 0;
  for (size_t i = 0; i < parameters->list.count; i++) layers += is_recomputed(session, &parameters->list.items[i]);
  return layers;
}

void nntc_start_statistics_pass(nntc_session *session, int64_t settled, double prior) {
  const nntc_parameters *parameters = &nntc_session_store(session)->state.parameters;
  int64_t layer = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    session->averages[i] = (nntc_average){NNTC_KEEP_STATISTICS};
    if (!is_recomputed(session, &parameters->list.items[i])) continue;
    if (layer >= settled) session->averages[i] = (nntc_average){NNTC_POOLED_STATISTICS, layer > settled ? prior : 0};
    layer++;
  }
}
