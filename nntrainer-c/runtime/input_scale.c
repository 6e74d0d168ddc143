#include "nntrainer-c/runtime/input_scale.h"

/* A few samples of each batch show the scale, and cost a step next to nothing. */
enum { SAMPLES_SEEN = 4, TIMES_TOO_FAR = 16 };

static float peak_of(const nntc_program *program, const float *values, int64_t count) {
  float low = 0, high = 0;
  program->device.kernels->update_min_max(&low, &high, false, values, count);
  return -low > high ? -low : high;
}

/* Zeros are the same on every scale. */
static void widen(nntc_input_range *range, float peak) {
  if (peak > 0 && (peak < range->least || range->most == 0)) range->least = peak;
  if (peak > range->most) range->most = peak;
}

static bool are_far_apart(nntc_input_range a, nntc_input_range b) {
  return a.most > 0 && b.most > 0 && (a.least > TIMES_TOO_FAR * b.most || b.least > TIMES_TOO_FAR * a.most);
}

nntc_input_ranges nntc_check_input_ranges(const nntc_session *session, const nntc_program *program) {
  nntc_store *store = nntc_session_store(session);
  const nntc_ports ports = program->ports[NNTC_PORT_INPUT];
  nntc_input_ranges peaks = store->schema.input_ranges;
  /* After its first step, a run would be compared with itself. */
  const bool compares = program->phase != NNTC_PHASE_TRAIN || !store->state.steps;
  for (size_t i = 0; !program->takes_features && i < ports.count && i < NNTC_WATCHED_INPUTS; i++) {
    const nntc_port *port = &ports.items[i];
    if (port->is_mask || port->indices || port->dtype != &nntc_dtype_fp32) continue;
    const float *values = nntc_program_floats(program, program->inputs[i]);
    nntc_input_range batch = {0}, *trained = &peaks.of[i];
    for (int64_t row = 0; row < program->sizes.batch && row < SAMPLES_SEEN; row++) {
      widen(&batch, peak_of(program, values + row * port->info.elements, port->info.elements));
    }
    if (compares && !store->has_reported_scale && are_far_apart(batch, *trained)) {
      nntc_warn(store->context,
                "samples for layer '%s' peak at %.3g, but the weights were trained on peaks of %.3g to %.3g; "
                "are they scaled alike?",
                port->info.layer, batch.most, trained->least, trained->most);
      store->has_reported_scale = true;
    }
    widen(trained, batch.least);
    widen(trained, batch.most);
  }
  return peaks;
}
