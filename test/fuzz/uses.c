/* Putting what was parsed to use. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "test/fuzz/harness.h"

enum { SAMPLES = 5, MOST_PORTS = 16, MOST_SAMPLES_READ = 64 };

nntc_model *fuzz_model(const char *words, nntc_mode mode) {
  nntc_model *model;
  char *text = strdup(words);
  CHECK(text);
  for (char *space = text; (space = strchr(space, ' '));) *space = '\n';
  const nntc_file file = nntc_file_in_buffer(text, strlen(text));
  CHECK(SUCCEEDS(nntc_model_create(fuzz_context(), &model)) && SUCCEEDS(nntc_model_read_ini_from(model, &file)));
  CHECK(SUCCEEDS(nntc_model_set(model, "Model", "threads", "1")) && SUCCEEDS(nntc_model_compile(model, mode)));
  free(text);
  return model;
}

bool fuzz_is_small(const nntc_model *model) {
  const nntc_plan_info *plan = nntc_model_plan(model);
  return plan->no_reuse_bytes <= 256 << 10 && plan->swap_bytes <= 256 << 10 && plan->op_count <= 1000 &&
         plan->batch_size <= 64 && !nntc_model_port(model, NNTC_PORT_INPUT, MOST_PORTS) &&
         !nntc_model_port(model, NNTC_PORT_OUTPUT, MOST_PORTS);
}

/* Zeros and ones are also indices and probabilities. */
static void fill(float *values, int64_t count, int64_t sample) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((i + sample) % 3 == 0);
}

static bool make_sample(void *sizes, int64_t index, float *const *inputs, float *const *labels) {
  const int64_t(*elements)[MOST_PORTS] = sizes;
  for (size_t i = 0; i < MOST_PORTS; i++) {
    if (elements[NNTC_PORT_INPUT][i]) fill(inputs[i], elements[NNTC_PORT_INPUT][i], index);
    if (elements[NNTC_PORT_LABEL][i]) labels[i][index % elements[NNTC_PORT_LABEL][i]] = 1;
  }
  return true;
}

static int64_t elements_of(const nntc_model *model, nntc_port_kind kind, size_t index) {
  const nntc_port_info *port = nntc_model_port(model, kind, index);
  return port ? port->elements : 0;
}

void fuzz_give_samples(nntc_model *model) {
  static int64_t elements[NNTC_PORT_LABEL + 1][MOST_PORTS];
  for (size_t i = 0; i < MOST_PORTS; i++) {
    elements[NNTC_PORT_INPUT][i] = elements_of(model, NNTC_PORT_INPUT, i);
    elements[NNTC_PORT_LABEL][i] = elements_of(model, NNTC_PORT_LABEL, i);
  }
  (void)SUCCEEDS(nntc_model_set_sample_function(model, NNTC_TRAIN_SET, SAMPLES, make_sample, elements));
}

void fuzz_train(nntc_model *model, int64_t steps) {
  fuzz_give_samples(model);
  (void)SUCCEEDS(nntc_model_train_steps(model, steps, NULL, NULL));
}

void fuzz_predict(nntc_model *model) {
  float *inputs[MOST_PORTS] = {0}, *outputs[MOST_PORTS] = {0};
  for (size_t i = 0; i < MOST_PORTS; i++) {
    const int64_t in = elements_of(model, NNTC_PORT_INPUT, i), out = elements_of(model, NNTC_PORT_OUTPUT, i);
    if (in) fill(inputs[i] = malloc((size_t)in * sizeof(float)), in, 0);
    if (out) outputs[i] = malloc((size_t)out * sizeof(float));
  }
  (void)SUCCEEDS(nntc_model_predict(model, 1, (const float *const *)inputs, outputs));
  for (size_t i = 0; i < MOST_PORTS; i++) {
    free(inputs[i]);
    free(outputs[i]);
  }
}

/* A row that is left unwritten shows as NaN. */
static void allocate_rows(nntc_ports ports, nntc_tensor *rows) {
  for (size_t i = 0; i < ports.count; i++) {
    rows[i] = nntc_port_tensor(&ports.items[i], 1);
    rows[i].data = malloc(nntc_tensor_bytes(&rows[i]));
    CHECK(rows[i].data);
    memset(rows[i].data, 0xff, nntc_tensor_bytes(&rows[i]));
  }
}

static uint32_t check_rows(nntc_ports ports, const nntc_tensor *rows, uint32_t crc) {
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_port *port = &ports.items[i];
    const float *values = rows[i].data;
    for (int64_t at = 0; port->dtype == &nntc_dtype_fp32 && at < port->info.elements; at++) {
      CHECK(port->label > NNTC_LABEL_REAL ? values[at] >= 0 && values[at] <= 1 : isfinite(values[at]));
    }
    crc = (uint32_t)crc32(crc, rows[i].data, (uInt)nntc_tensor_bytes(&rows[i]));
  }
  return crc;
}

static bool read_sample(const nntc_dataset *dataset, int64_t sample, uint32_t *crc) {
  const nntc_data_source *source = &dataset->source;
  nntc_tensor inputs[MOST_PORTS] = {0}, labels[MOST_PORTS] = {0};
  allocate_rows(source->input_ports, inputs);
  allocate_rows(source->label_ports, labels);
  const bool is_read = SUCCEEDS(nntc_dataset_read(dataset, sample, 0, inputs, labels));
  if (is_read) *crc = check_rows(source->label_ports, labels, check_rows(source->input_ports, inputs, *crc));
  for (size_t i = 0; i < MOST_PORTS; i++) {
    free(inputs[i].data);
    free(labels[i].data);
  }
  return is_read;
}

/* What training has learnt about the data must go into a weight file, and come back. */
static void check_schema(const nntc_schema *schema) {
  nntc_schema copy = {.region.context = fuzz_context()};
  const char *text, *again;
  CHECK(SUCCEEDS(nntc_schema_format(schema, &copy.region, &text)));
  if (text) {
    CHECK(SUCCEEDS(nntc_schema_parse(&copy, text)) && SUCCEEDS(nntc_schema_format(&copy, &copy.region, &again)));
    CHECK(strcmp(text, again) == 0);
  }
  nntc_schema_clear(&copy);
}

uint32_t fuzz_read_dataset(const nntc_data_source *source) {
  nntc_dataset dataset;
  nntc_status status;
  if (!SUCCEEDS(status = nntc_dataset_open(&dataset, (nntc_region){.context = fuzz_context()}, source))) {
    CHECK(status != NNTC_NO_MEMORY);
    return 0;
  }
  CHECK(dataset.samples > 0);
  if (source->trains) check_schema(source->schema);
  uint32_t crc = 0;
  bool is_read = true;
  for (int64_t i = 0; is_read && i < nntc_min(dataset.samples, MOST_SAMPLES_READ); i++) {
    is_read = read_sample(&dataset, i, &crc);
  }
  nntc_dataset_close(&dataset);
  return is_read ? crc | 1 : 0;
}
