#include "nntrainer-c/data/app_dataset.h"

#include <inttypes.h>
#include <string.h>

static nntc_status keep_arrays(nntc_region *region, const nntc_ports *ports, const char *what,
                               const float *const **arrays) {
  for (size_t i = 0; i < ports->count; i++) {
    if ((*arrays)[i]) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "the %s for layer '%s' is null", what, ports->items[i].info.layer);
  }
  *arrays = nntc_region_copy(region, *arrays, ports->count * sizeof **arrays);
  return *arrays ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status keep(nntc_dataset *dataset, const nntc_app_samples *samples) {
  const nntc_ports *inputs = &dataset->source.input_ports, *labels = &dataset->source.label_ports;
  nntc_app_samples *kept = dataset->state = nntc_region_copy(&dataset->region, samples, sizeof *samples);
  if (!kept) return NNTC_NO_MEMORY;
  if (samples->make) return NNTC_OK;
  NNTC_TRY(keep_arrays(&dataset->region, inputs, "input", &kept->inputs));
  return keep_arrays(&dataset->region, labels, "label", &kept->labels);
}

nntc_status nntc_open_app_samples(nntc_dataset *dataset, const nntc_context *context, const nntc_data_source *source,
                                  const nntc_app_samples *samples) {
  nntc_status status = nntc_dataset_init(dataset, (nntc_region){.context = context}, source);
  dataset->samples = samples->count;
  if (status == NNTC_OK) status = keep(dataset, samples);
  if (status != NNTC_OK) nntc_dataset_close(dataset);
  return status;
}

const nntc_app_samples *nntc_app_samples_of(const nntc_dataset *dataset) {
  return dataset->source.kind == &nntc_data_application ? dataset->state : NULL;
}

/* Without arrays the rows are cleared, so that a function need only set the hot element of a label. */
static void fill_rows(const nntc_ports *ports, const float *const *arrays, int64_t sample, float *const *rows) {
  for (size_t i = 0; i < ports->count; i++) {
    const int64_t count = ports->items[i].info.elements;
    if (arrays) {
      memcpy(rows[i], arrays[i] + sample * count, (size_t)count * sizeof(float));
    } else {
      memset(rows[i], 0, (size_t)count * sizeof(float));
    }
  }
}

static nntc_status read_app_sample(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                                   float *const *labels) {
  const nntc_data_source *source = &dataset->source;
  const nntc_app_samples *given = dataset->state;
  if (given->is_stopped && *given->is_stopped) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  fill_rows(&source->input_ports, given->inputs, sample, inputs);
  fill_rows(&source->label_ports, given->labels, sample, labels);
  if (given->make && !given->make(given->user_data, sample, inputs, labels)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the application's function gave no sample %" PRId64, sample);
  }
  return nntc_check_row(source, sample, inputs, labels);
}

static nntc_status refuse_to_open(nntc_dataset *dataset) {
  return NNTC_FAIL(NNTC_BAD_CALL, "no samples have been given by nntc_model_set_samples or _set_sample_function");
}

const nntc_data_kind nntc_data_application = {
    .name = "application", .files = NNTC_NO_FILES, .open = refuse_to_open, .read = read_app_sample};
