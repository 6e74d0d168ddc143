/* Runs a session's program on the batch that it has been given. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/memory_ops.h"
#include "nntrainer-c/runtime/session.h"
#include "nntrainer-c/runtime/statistics.h"
#include "nntrainer-c/runtime/targets.h"

/* A state of up to this size is backed up before each step, at negligible cost. */
enum { SMALL_STATE_BYTES = 4096 };
enum { DEFAULT_LOOKAHEAD = 8 };

/* A few samples of each batch show the scale, at negligible cost. */
enum { SAMPLES_CHECKED = 4, MAX_SCALE_RATIO = 16 };

static float max_magnitude(const nntc_program *program, const float *values, int64_t count) {
  float low = 0, high = 0;
  program->device.kernels->update_min_max(&low, &high, false, values, count);
  return -low > high ? -low : high;
}

/* Samples of zeros say nothing about the scale, so they are ignored. */
static void widen(nntc_input_range *range, float magnitude) {
  if (magnitude > 0 && (magnitude < range->least || range->most == 0)) range->least = magnitude;
  if (magnitude > range->most) range->most = magnitude;
}

static bool are_far_apart(nntc_input_range a, nntc_input_range b) {
  return a.most > 0 && b.most > 0 && (a.least > MAX_SCALE_RATIO * b.most || b.least > MAX_SCALE_RATIO * a.most);
}

/* Warns of inputs on another scale than those that the weights were trained on, such as pixels up to 255 after pixels
 * up to 1. Returns the schema's input ranges, widened by those of the batch. */
static nntc_input_ranges check_input_ranges(const nntc_session *session, const nntc_program *program) {
  nntc_store *store = nntc_session_store(session);
  const nntc_ports ports = program->ports[NNTC_PORT_INPUT];
  nntc_input_ranges ranges = store->schema.input_ranges;
  /* After its first step, a run would be compared with itself. */
  const bool compares = program->phase != NNTC_PHASE_TRAIN || !store->state.steps;
  for (size_t i = 0; !program->takes_features && i < ports.count && i < NNTC_WATCHED_INPUTS; i++) {
    const nntc_port *port = &ports.items[i];
    if (port->is_mask || port->indices || port->dtype != &nntc_dtype_fp32) continue;
    const float *values = nntc_program_floats(program, program->inputs[i]);
    nntc_input_range batch = {0}, *trained = &ranges.of[i];
    for (int64_t row = 0; row < program->sizes.batch && row < SAMPLES_CHECKED; row++) {
      widen(&batch, max_magnitude(program, values + row * port->info.elements, port->info.elements));
    }
    if (compares && !store->has_warned_of_input_range && are_far_apart(batch, *trained)) {
      nntc_warn(store->context,
                "samples for layer '%s' reach a magnitude of %.3g, but the weights were trained on samples that "
                "reach %.3g to %.3g; scale them as in training",
                port->info.layer, batch.most, trained->least, trained->most);
      store->has_warned_of_input_range = true;
    }
    widen(trained, batch.least);
    widen(trained, batch.most);
  }
  return ranges;
}

bool nntc_sample_has_label(const nntc_program *program, int64_t sample) {
  const nntc_ports ports = program->ports[NNTC_PORT_LABEL];
  for (size_t i = 0; i < ports.count; i++) {
    if (ports.items[i].label != NNTC_LABEL_CATEGORICAL) return true;
    if (nntc_has_class_label(nntc_tensor_of(&program->graph, program->labels[i]), sample)) return true;
  }
  return false;
}

static double loss_weight(const nntc_program *program, int64_t labeled_samples) {
  const nntc_port *port = program->ports[NNTC_PORT_LABEL].items;
  const bool is_weighted = port->class_weights && port->label == NNTC_LABEL_CATEGORICAL;
  if (!is_weighted && !nntc_port_has_class_indices(port)) return (double)labeled_samples;
  return nntc_total_label_weight(nntc_tensor_of(&program->graph, program->labels[0]),
                                 is_weighted ? port->class_weights->values : NULL, nntc_port_classes(port));
}

static nntc_pager pager_for(nntc_session *session) {
  const int64_t lookahead = session->memory.lookahead ? session->memory.lookahead : DEFAULT_LOOKAHEAD;
  const nntc_state *state = &nntc_session_store(session)->state;
  return (nntc_pager){{&state->pool.file, &session->arena_file}, &state->parameters, (size_t)lookahead};
}

static nntc_step begin_step(nntc_session *session, const nntc_program *program, nntc_pager *pager) {
  const nntc_store *store = nntc_session_store(session);
  nntc_step step = {.seed = nntc_store_run_seed(store, store->seed),
                    .index = store->state.steps,
                    .pager = session->plan.swap_bytes ? pager : NULL,
                    .skipped_steps = store->state.skipped_steps,
                    .averages = session->averages,
                    .samples = program->sizes.batch};
  const bool has_loss = program->phase == NNTC_PHASE_TRAIN || program->phase == NNTC_PHASE_EVALUATE;
  for (int64_t sample = 0; has_loss && sample < program->sizes.batch; sample++) {
    step.unlabeled_samples += !nntc_sample_has_label(program, sample);
  }
  session->labeled_samples = program->sizes.batch - step.unlabeled_samples;
  const bool has_labels = has_loss && program->ports[NNTC_PORT_LABEL].count;
  session->loss_weight = has_labels ? loss_weight(program, session->labeled_samples) : 0;
  return step;
}

nntc_status nntc_session_run(nntc_session *session, nntc_program *program) {
  NNTC_TRY(nntc_check_consistent(&nntc_session_store(session)->state.parameters));
  (void)check_input_ranges(session, program);
  nntc_pager pager = pager_for(session);
  const nntc_step step = begin_step(session, program, &pager);
  const nntc_schema *schema = &nntc_session_store(session)->schema;
  nntc_standardize_targets(schema, program);
  NNTC_TRY(nntc_program_run(program, &step, *session->hooks));
  nntc_restore_target_units(schema, program);
  return NNTC_OK;
}

nntc_status nntc_session_run_with_cache(nntc_session *session, nntc_program *program, const struct nntc_kv_cache *cache,
                                        int64_t position) {
  nntc_pager pager = pager_for(session);
  nntc_step step = begin_step(session, program, &pager);
  step.cache = cache;
  step.position = position;
  return nntc_program_run(program, &step, *session->hooks);
}

nntc_status nntc_session_run_silently(nntc_session *session, nntc_program *program) {
  return nntc_session_run_observed(session, program, NULL, NULL);
}

nntc_status nntc_session_run_observed(nntc_session *session, nntc_program *program, nntc_before_op_fn *before_op,
                                      void *self) {
  nntc_pager pager = pager_for(session);
  const nntc_step step = {.pager = session->plan.swap_bytes ? &pager : NULL, .averages = session->averages};
  const nntc_hooks hooks = {session->hooks->poison, .user_data = self, .before_op = before_op};
  const nntc_status status = nntc_program_run(program, &step, hooks);
  nntc_session_store(session)->generation++; /* Calibration changes weights and ranges between such runs. */
  return status;
}

static nntc_status run_updates(nntc_state *state, nntc_program *program, nntc_step step, nntc_hooks hooks) {
  const size_t *not_finite = NULL;
  const bool is_small = state->bytes <= SMALL_STATE_BYTES;
  unsigned char backup[SMALL_STATE_BYTES];
  if (is_small) memcpy(backup, state->pool.data, state->bytes);
  step.not_finite = &not_finite;
  NNTC_TRY(nntc_program_run(program, &step, hooks));
  if (!not_finite) return NNTC_OK;

  if (is_small) {
    memcpy(state->pool.data, backup, state->bytes);
  } else {
    nntc_mark_trained(state->parameters.list.items, state->parameters.list.count);
  }
  return NNTC_FAIL(NNTC_NOT_FINITE, "the gradient or the update of '%s' is NaN or infinite",
                   state->parameters.list.items[*not_finite].name);
}

nntc_status nntc_session_train(nntc_session *session, nntc_program *program, double learning_rate) {
  nntc_store *store = nntc_session_store(session);
  nntc_state *state = &store->state;
  NNTC_TRY(nntc_check_consistent(&state->parameters));
  const nntc_input_ranges ranges = check_input_ranges(session, program);
  state->summary = (nntc_training_summary){.steps = state->summary.steps};
  nntc_average_with_recent_steps(session);

  nntc_pager pager = pager_for(session);
  nntc_step step = begin_step(session, program, &pager);
  step.learning_rate = learning_rate;
  nntc_standardize_targets(&store->schema, program);
  const nntc_status status = run_updates(state, program, step, *session->hooks);
  state->parameters.is_inconsistent = pager.status != NNTC_OK && pager.has_updated;
  NNTC_TRY_IN(status, "training step %" PRId64, step.index + 1);

  nntc_restore_target_units(&store->schema, program);
  state->steps++;
  state->summary.steps++;
  store->schema.input_ranges = ranges;
  nntc_mark_trained(state->parameters.list.items, state->parameters.list.count);
  return NNTC_OK;
}
