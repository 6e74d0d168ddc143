#include "nntrainer-c/train/gradient_check/harness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer-c/model/batches.h"

typedef struct {
  char text[48];
} numbered;

static numbered name_of(const char *stem, size_t index, const char *ending) {
  numbered name;
  (void)snprintf(name.text, sizeof name.text, "%s%zu%s", stem, index, ending);
  return name;
}

static nntc_status append_to(nntc_document *document, const char *section, const char *key, const char *item) {
  const nntc_entry *old = nntc_section_find(nntc_document_find(document, section), key);
  const char *list = old ? nntc_region_join(&document->region, old->value, ",", item) : item;
  return list ? nntc_document_set(document, section, key, list) : NNTC_NO_MEMORY;
}

static nntc_status describe_layer(nntc_document *document, const nntc_layer_check *check) {
  nntc_section keys = {.name = NNTC_HARNESS_LAYER};
  if (check->keys) NNTC_TRY(nntc_section_from_properties(&keys, check->keys, &document->region));
  NNTC_TRY(nntc_document_set(document, NNTC_HARNESS_LAYER, "type", check->type));
  for (size_t i = 0; i < keys.entries.count; i++) {
    NNTC_TRY(nntc_document_set(document, NNTC_HARNESS_LAYER, keys.entries.items[i].key, keys.entries.items[i].value));
  }
  for (size_t i = 0; i < check->input_count; i++) {
    const nntc_check_input *input = &check->inputs[i];
    const bool is_parameter = input->kind == NNTC_CHECK_VARIABLE;
    const numbered name = name_of("input", i, "");
    if (input->shape.rank != 4 || input->shape.dims[0] != check->inputs[0].shape.dims[0]) {
      return NNTC_FAIL(NNTC_BAD_CALL, "input %zu needs 4 axes, and the batch size of input 0", i);
    }
    NNTC_TRY(nntc_document_set(document, name.text, "type", is_parameter ? "weight" : "input"));
    NNTC_TRY(nntc_document_set(document, name.text, is_parameter ? "dim" : "input_shape",
                               nntc_shape_format(&input->shape).text));
    NNTC_TRY(append_to(document, NNTC_HARNESS_LAYER, "input_layers", name.text));
    if (!is_parameter) NNTC_TRY(append_to(document, "Model", "input_layers", name.text));
  }
  return NNTC_OK;
}

static nntc_status describe(nntc_document *document, const nntc_layer_check *check, nntc_harness_options options) {
  const nntc_layer_type *type;
  NNTC_TRY(nntc_find_layer_type(document->region.context, check->type, &type));
  if (!type->needs_no_input) NNTC_TRY(nntc_check_input_count(type, check->input_count));
  NNTC_TRY(nntc_document_set(document, "Model", "batch_size", name_of("", (size_t)nntc_harness_batch(check), "").text));
  NNTC_TRY(nntc_document_set(document, "Model", "memory_optimization", options.without_reuse ? "false" : "true"));
  NNTC_TRY(nntc_document_set(document, "Model", "threads", "1"));
  NNTC_TRY(nntc_document_set(document, "Optimizer", "type", "sgd"));

  if (options.isa) NNTC_TRY(nntc_document_set(document, "Model", "isa", options.isa));
  NNTC_TRY(describe_layer(document, check));
  if (type == &nntc_loss_layers[NNTC_CROSS_ROW]) {
    NNTC_TRY(nntc_document_set(document, "input0", "activation", "softmax"));
  }
  if (options.weight_dtype) {
    NNTC_TRY(nntc_document_set(document, NNTC_HARNESS_LAYER, "weight_dtype", options.weight_dtype));
  }
  for (size_t i = 0; !type->label && i < check->output_count; i++) {
    const numbered name = name_of("output", i, "");
    NNTC_TRY(nntc_document_set(document, name.text, "type", "mse"));
    NNTC_TRY(nntc_document_set(document, name.text, "input_layers", name_of(NNTC_HARNESS_LAYER "(", i, ")").text));
    NNTC_TRY(append_to(document, "Model", "label_layers", name.text));
  }
  return NNTC_OK;
}

static void fill(float *values, int64_t count, const char *name, nntc_check_input how) {
  const bool usual = how.low == 0 && how.high == 0;
  const double low = usual ? -1 : how.low, high = usual ? 1 : how.high;
  for (int64_t i = 0; i < count; i++) {
    const double value = low + (high - low) * nntc_random_uniform(nntc_hash_name(name), (uint64_t)i);
    values[i] = (float)(how.kind == NNTC_CHECK_INDICES ? floor(value) : value);
  }
}

static nntc_check_input range_for(const nntc_layer_check *check, const char *layer) {
  for (size_t i = 0; i < check->input_count; i++) {
    if (nntc_same_name(layer, name_of("input", i, "").text)) return check->inputs[i];
  }
  return (nntc_check_input){0};
}

static void make_rows_sum_to_one(float *values, int64_t count, int64_t width) {
  for (float *row = values; row < values + count; row += width) {
    const float sum = (float)nntc_default_kernels()->sum(row, width);
    for (int64_t i = 0; i < width; i++) row[i] /= sum;
  }
}

static nntc_status fill_ports(nntc_harness *harness, nntc_port_kind kind, float ***arrays) {
  const nntc_ports *ports = &nntc_module_of(harness->model)->ports[kind];
  *arrays = NNTC_NEW(&harness->document.region, float *, ports->count);
  for (size_t i = 0; *arrays && i < ports->count; i++) {
    const nntc_port *port = &ports->items[i];
    const int64_t count = harness->model->session.plan.batch_size * port->info.elements;
    float *values = (*arrays)[i] = NNTC_NEW(&harness->document.region, float, (size_t)count);
    if (!values) return NNTC_NO_MEMORY;
    fill(values, count, port->info.layer,
         kind == NNTC_PORT_LABEL ? (nntc_check_input){.high = 1} : range_for(harness->check, port->info.layer));
    if (port->label == NNTC_LABEL_CATEGORICAL && kind == NNTC_PORT_LABEL) {
      make_rows_sum_to_one(values, count, nntc_shape_last(&port->info.shape));
    }
  }
  return *arrays ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status make_room_for_outputs(nntc_harness *harness) {
  const nntc_ports *ports = &nntc_module_of(harness->model)->ports[NNTC_PORT_OUTPUT];
  const int64_t batch = harness->model->session.plan.batch_size;
  for (size_t i = 0; i < ports->count; i++) harness->output_floats += (size_t)(batch * ports->items[i].info.elements);
  float *next = harness->all_outputs = NNTC_NEW(&harness->document.region, float, harness->output_floats);
  harness->outputs = NNTC_NEW(&harness->document.region, float *, ports->count);
  if (!next || !harness->outputs) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports->count; next += batch * ports->items[i++].info.elements) harness->outputs[i] = next;
  return NNTC_OK;
}

/* Weights that start as zeros or ones would hide faults. */
static void randomize_weights(const nntc_harness *harness) {
  const nntc_parameters *parameters = nntc_parameters_of(harness->model);
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->spec->role == NNTC_ROLE_STATISTIC || parameter->tensor.dtype != &nntc_dtype_fp32) continue;
    fill(parameter->tensor.data, nntc_tensor_elements(&parameter->tensor), parameter->name,
         range_for(harness->check, parameter->layer));
  }
}

nntc_status nntc_harness_open(nntc_harness *harness, const nntc_context *context, const nntc_layer_check *check,
                              nntc_harness_options options) {
  *harness = (nntc_harness){check, .document.region.context = context};
  NNTC_TRY(describe(&harness->document, check, options));
  NNTC_TRY(nntc_compiled_model_create(&harness->document, options.mode, &(nntc_shape_sources){0}, &harness->model));
  NNTC_TRY(nntc_session_start(&harness->model->session));
  harness->model->hooks.poison = true;
  randomize_weights(harness);
  harness->start = nntc_region_copy(&harness->document.region, nntc_state_of(harness->model)->pool.data,
                                    nntc_state_of(harness->model)->bytes);
  if (!harness->start) return NNTC_NO_MEMORY;
  NNTC_TRY(fill_ports(harness, NNTC_PORT_INPUT, &harness->inputs));
  NNTC_TRY(fill_ports(harness, NNTC_PORT_LABEL, &harness->labels));
  return make_room_for_outputs(harness);
}

void nntc_harness_close(nntc_harness *harness) {
  nntc_compiled_model_destroy(harness->model);
  nntc_document_clear(&harness->document);
  *harness = (nntc_harness){0};
}

void nntc_harness_rewind(nntc_harness *harness) {
  memcpy(nntc_state_of(harness->model)->pool.data, harness->start, nntc_state_of(harness->model)->bytes);
  nntc_store_reset_optimizer(harness->model->store);
  nntc_state_of(harness->model)->summary.steps = 0; /* So the next step draws the same random numbers. */
}

static void copy_to_front(float *samples, int64_t size, int64_t sample) {
  memmove(samples, samples + sample * size, (size_t)size * sizeof *samples);
}

void nntc_harness_copy_to_front(nntc_harness *harness, int64_t sample) {
  const nntc_ports *ports = &nntc_module_of(harness->model)->ports[NNTC_PORT_INPUT];
  for (size_t i = 0; i < ports->count; i++) copy_to_front(harness->inputs[i], ports->items[i].info.elements, sample);
  const nntc_parameters *parameters = nntc_parameters_of(harness->model);
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (strcmp(parameter->layer, NNTC_HARNESS_LAYER) == 0) continue;
    copy_to_front(parameter->tensor.data, nntc_shape_product(&parameter->spec->shape, 1, 4), sample);
  }
}

nntc_status nntc_harness_step(nntc_harness *harness, int64_t samples, double *loss) {
  nntc_program *program;
  NNTC_TRY(nntc_stage_training_batch(harness->model, samples, (const float *const *)harness->inputs,
                                     (const float *const *)harness->labels, &program));
  NNTC_TRY(nntc_session_train(&harness->model->session, program, 1));
  if (loss) *loss = *nntc_program_result(program, NNTC_RESULT_LOSS);
  return NNTC_OK;
}

nntc_status nntc_harness_predict(nntc_harness *harness, int64_t samples) {
  return nntc_predict(harness->model, samples, (const float *const *)harness->inputs, harness->outputs);
}
