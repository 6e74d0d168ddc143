/* Reads samples from a generator. Each batch is staged here, since its size selects the program. */
#include <string.h>

#include "nntrainer-c/data/dataset.h"

/* The staged batch of each port, inputs first. */
typedef struct {
  float **batches, **rows;
  size_t ports;
} staging;

static int64_t elements_at(const nntc_data_source *source, size_t port) {
  const size_t inputs = source->input_ports.count;
  return (port < inputs ? source->input_ports.items[port] : source->label_ports.items[port - inputs]).info.elements;
}

static nntc_status open_generator(nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  nntc_region *region = &dataset->region;
  if (!source->generator.make) {
    return NNTC_FAIL(
        NNTC_BAD_MODEL,
        "a generator is given by nntc_model_set_generator or ml_train_dataset_add_generator, not by a key");
  }
  const size_t ports = source->input_ports.count + source->label_ports.count;
  staging *staged = dataset->state = NNTC_NEW(region, staging, 1);
  if (!staged) return NNTC_NO_MEMORY;
  *staged = (staging){NNTC_NEW(region, float *, ports), NNTC_NEW(region, float *, ports), ports};
  if (!staged->batches || !staged->rows) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports; i++) {
    staged->batches[i] = NNTC_NEW(region, float, (size_t)(source->batch_size * elements_at(source, i)));
    if (!staged->batches[i]) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

static nntc_status fetch_batch(const nntc_dataset *dataset, int64_t *count, bool *ends) {
  const nntc_data_source *source = &dataset->source;
  const staging *staged = dataset->state;
  for (*count = 0, *ends = false; *count < source->batch_size && !*ends; ++*count) {
    for (size_t i = 0; i < staged->ports; i++) staged->rows[i] = staged->batches[i] + *count * elements_at(source, i);
    NNTC_TRY(
        source->generator.make(source->generator.self, staged->rows, staged->rows + source->input_ports.count, ends));
  }
  return NNTC_OK;
}

static nntc_status read_staged(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                               float *const *labels) {
  const nntc_data_source *source = &dataset->source;
  const staging *staged = dataset->state;
  const int64_t row = sample % source->batch_size;
  for (size_t i = 0, first_label = source->input_ports.count; i < staged->ports; i++) {
    const int64_t count = elements_at(source, i);
    float *values = i < first_label ? inputs[i] : labels[i - first_label];
    memcpy(values, staged->batches[i] + row * count, (size_t)count * sizeof(float));
  }
  NNTC_TRY_IN(nntc_check_row(source, sample, inputs, labels), "from the generator");
  return NNTC_OK;
}

const nntc_data_kind nntc_data_generator = {NNTC_GENERATOR_TYPE, NNTC_NO_FILES, open_generator, .read = read_staged,
                                            .fetch = fetch_batch};
