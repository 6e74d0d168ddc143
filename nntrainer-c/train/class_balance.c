#include "nntrainer-c/train/class_balance.h"

#include <string.h>

static nntc_ports labels_of(const nntc_compiled_model *model) { return nntc_module_of(model)->ports[NNTC_PORT_LABEL]; }

static bool is_balanced(const nntc_port *port) { return port->class_weights && port->class_weights->occurrences; }

/* All balanced outputs are counted together, so the first speaks for all. Returns null if there is none. */
static const nntc_class_weights *first_balanced(const nntc_compiled_model *model) {
  const nntc_ports ports = labels_of(model);
  for (size_t i = 0; i < ports.count; i++) {
    if (is_balanced(&ports.items[i])) return ports.items[i].class_weights;
  }
  return NULL;
}

static bool needs_counting(const nntc_compiled_model *model) {
  const nntc_class_weights *weights = first_balanced(model);
  return weights && !weights->is_counted;
}

static void count_port(const nntc_port *port, const nntc_tensor *labels, int64_t samples) {
  double *occurrences = port->class_weights->occurrences;
  const nntc_class_layout layout = nntc_port_class_layout(port);
  for (int64_t i = 0; i < samples * port->info.elements; i++) {
    if (nntc_port_has_class_indices(port)) {
      const int32_t label = ((const int32_t *)labels->data)[i];
      if (label >= 0 && label < layout.classes) occurrences[label]++;
      continue;
    }
    const int64_t class_index = i / layout.stride % layout.classes;
    const float label = nntc_floats(labels)[i];
    if (port->label == NNTC_LABEL_BINARY) {
      occurrences[2 * class_index] += 1 - label;
      occurrences[2 * class_index + 1] += label;
    } else {
      occurrences[class_index] += label;
    }
  }
}

static void count_samples(const nntc_program *program, int64_t samples) {
  const nntc_ports ports = program->ports[NNTC_PORT_LABEL];
  for (size_t i = 0; i < ports.count; i++) {
    if (!is_balanced(&ports.items[i])) continue;
    count_port(&ports.items[i], nntc_tensor_of(&program->graph, program->labels[i]), samples);
  }
}

/* A class that does not occur gets the mean weight of the labels, which is 1. */
static void balance(float *weights, const double *occurrences, size_t classes) {
  double total = 0, present = 0;
  for (size_t i = 0; i < classes; i++) {
    total += occurrences[i];
    present += occurrences[i] > 0;
  }
  for (size_t i = 0; i < classes; i++)
    weights[i] = occurrences[i] > 0 ? (float)(total / (present * occurrences[i])) : 1;
}

static void update_weights(const nntc_compiled_model *model, bool is_counted) {
  const nntc_ports ports = labels_of(model);
  for (const nntc_port *port = ports.items; port < ports.items + ports.count; port++) {
    if (!is_balanced(port)) continue;
    nntc_class_weights *weights = port->class_weights;
    const size_t classes = port->label == NNTC_LABEL_BINARY ? 2 : weights->count;
    for (size_t at = 0; at < weights->count; at += classes) {
      balance(weights->values + at, weights->occurrences + at, classes);
    }
    weights->is_counted = is_counted;
  }
}

void nntc_balance_reset(const nntc_compiled_model *model) {
  const nntc_ports ports = labels_of(model);
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_class_weights *weights = ports.items[i].class_weights;
    if (is_balanced(&ports.items[i])) memset(weights->occurrences, 0, weights->count * sizeof(double));
  }
  update_weights(model, false);
}

static nntc_status count_dataset(const nntc_loader *loader) {
  const nntc_session *session = &loader->model->session;
  const nntc_dataset *dataset = loader->dataset;
  nntc_program *program;
  NNTC_TRY(nntc_prepare_program(loader->model, loader->phase, nntc_dataset_sizes(dataset, dataset->source.batch_size),
                                &program));
  for (int64_t sample = 0; sample < dataset->samples; sample++) {
    NNTC_TRY(nntc_loader_check_cancelled(loader));
    NNTC_TRY(nntc_dataset_read_labels(dataset, sample, session->inputs, session->labels));
    count_samples(program, 1);
  }
  return NNTC_OK;
}

nntc_status nntc_balance_over_dataset(const nntc_loader *training) {
  if (!needs_counting(training->model) || !training->dataset->samples) return NNTC_OK;
  nntc_balance_reset(training->model);
  const nntc_status status = count_dataset(training);
  if (status == NNTC_OK) {
    update_weights(training->model, true);
  } else {
    nntc_balance_reset(training->model);
  }
  return status;
}

void nntc_balance_over_batch(const nntc_compiled_model *model, const nntc_program *program) {
  if (!needs_counting(model)) return;
  count_samples(program, program->sizes.batch);
  update_weights(model, false);
}

static bool has_occurrences(const nntc_class_weights *weights) {
  for (size_t i = 0; i < weights->count; i++) {
    if (weights->occurrences[i] > 0) return true;
  }
  return false;
}

nntc_status nntc_balance_for_evaluation(nntc_compiled_model *model) {
  if (!needs_counting(model) || has_occurrences(first_balanced(model))) return NNTC_OK;
  nntc_loader training;
  nntc_status status = nntc_loader_open(&training, model, NNTC_TRAIN_SET, NNTC_PHASE_EVALUATE);
  if (status == NNTC_OK) status = nntc_balance_over_dataset(&training);
  if (status == NNTC_OK || status == NNTC_NO_MEMORY || status == NNTC_CANCELLED) return status;
  nntc_warn(model->context, "the loss weighs all classes equally, since the training labels cannot be counted: %s",
            nntc_error_message());
  return NNTC_OK;
}
