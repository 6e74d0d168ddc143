#include "nntrainer-c/runtime/targets.h"

#include <math.h>

static bool is_standardized(const nntc_schema *schema, const nntc_program *program, nntc_port_kind kind) {
  const nntc_ports ports = program->ports[kind];
  if (!schema->target_mean.count || !ports.count || program->gives_features) return false;
  return ports.items->dtype == &nntc_dtype_fp32 && (size_t)ports.items->info.elements == schema->target_mean.count;
}

static bool has_standardized_labels(const nntc_schema *schema, const nntc_program *program) {
  const bool has_loss = program->phase == NNTC_PHASE_TRAIN || program->phase == NNTC_PHASE_EVALUATE;
  return has_loss && is_standardized(schema, program, NNTC_PORT_LABEL);
}

static size_t batch_elements(const nntc_schema *schema, const nntc_program *program) {
  return (size_t)program->sizes.batch * schema->target_mean.count;
}

static float *result_of(const nntc_program *program, size_t index) {
  return nntc_floats(nntc_program_result_tensor(program, index));
}

void nntc_standardize_targets(const nntc_schema *schema, const nntc_program *program) {
  if (!has_standardized_labels(schema, program)) return;
  float *labels = nntc_program_floats(program, program->labels[0]);
  for (size_t i = 0; i < batch_elements(schema, program); i++) {
    const size_t target = i % schema->target_mean.count;
    labels[i] = (float)((labels[i] - schema->target_mean.items[target]) / schema->target_deviation.items[target]);
  }
}

static void restore(const nntc_schema *schema, const nntc_program *program, size_t result) {
  float *values = result_of(program, result);
  for (size_t i = 0; i < (size_t)nntc_tensor_elements(nntc_program_result_tensor(program, result)); i++) {
    const size_t target = i % schema->target_mean.count;
    values[i] = (float)(values[i] * schema->target_deviation.items[target] + schema->target_mean.items[target]);
  }
}

/* Each target's share of the loss grows with a power of its deviation. A training step keeps no outputs, so there the
 * shares count as equal, which is exact for one target. */
static double loss_factor(const nntc_schema *schema, const nntc_program *program) {
  const double power = program->ports[NNTC_PORT_LABEL].items->has_absolute_loss ? 1 : 2;
  const bool has_outputs = program->phase == NNTC_PHASE_EVALUATE;
  const float *outputs = has_outputs ? result_of(program, NNTC_RESULT_OUTPUTS) : NULL;
  const float *labels = has_outputs ? result_of(program, NNTC_RESULT_FIRST_LABEL) : NULL;
  const size_t targets = schema->target_mean.count;
  double restored = 0, standardized = 0;
  for (size_t i = 0; i < (has_outputs ? batch_elements(schema, program) : targets); i++) {
    const double share = has_outputs ? pow(fabs((double)outputs[i] - labels[i]), power) : 1;
    standardized += share;
    restored += share * pow(schema->target_deviation.items[i % targets], power);
  }
  return standardized > 0 ? restored / standardized : 1;
}

void nntc_restore_target_units(const nntc_schema *schema, const nntc_program *program) {
  if (has_standardized_labels(schema, program)) {
    float *loss = result_of(program, NNTC_RESULT_LOSS);
    *loss = (float)(*loss * loss_factor(schema, program));
    if (program->phase == NNTC_PHASE_EVALUATE) restore(schema, program, NNTC_RESULT_FIRST_LABEL);
  }
  if (program->phase != NNTC_PHASE_EVALUATE && program->phase != NNTC_PHASE_PREDICT) return;
  if (!is_standardized(schema, program, NNTC_PORT_OUTPUT)) return;
  restore(schema, program, NNTC_RESULT_OUTPUTS);
}
