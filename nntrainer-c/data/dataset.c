#include "nntrainer-c/data/dataset.h"

#include <inttypes.h>
#include "nntrainer-c/data/array.h"

const char *const nntc_data_kind_names[] = {"npy", "idx", "file", "generator", NULL};

const nntc_data_kind *nntc_data_kind_at(int index) {
  static const nntc_data_kind *const kinds[] = {&nntc_data_npy, &nntc_data_idx, &nntc_data_file, &nntc_data_generator};
  _Static_assert(NNTC_COUNT(kinds) + 1 == NNTC_COUNT(nntc_data_kind_names), "each kind has a name");
  return kinds[index];
}

nntc_status nntc_dataset_open(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source) {
  *dataset = (nntc_dataset){region, *source};
  const nntc_status status = source->kind->open(dataset);
  if (status != NNTC_OK) nntc_dataset_close(dataset);
  return status;
}

void nntc_dataset_close(nntc_dataset *dataset) {
  if (dataset->state && dataset->source.kind->close) dataset->source.kind->close(dataset);
  nntc_region_release(&dataset->region);
  *dataset = (nntc_dataset){0};
}

nntc_status nntc_dataset_read(const nntc_dataset *dataset, int64_t sample, int64_t row, float *const *inputs,
                              float *const *labels) {
  return dataset->source.kind->read(dataset, sample, row, inputs, labels);
}

int64_t nntc_find_improbable(const float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (!(values[i] >= 0 && values[i] <= 1)) return i;
  }
  return -1;
}

nntc_status nntc_check_samples(const nntc_port *port, bool is_label, int64_t first_sample, int64_t samples,
                               const float *values) {
  const int64_t size = port->info.elements;
  const bool bounded = is_label && port->label != NNTC_LABEL_ANY;
  const int64_t bad = bounded ? nntc_find_improbable(values, samples * size)
                              : nntc_find_unusable(values, samples * size, port->is_mask);
  if (bad < 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the %s for layer '%s': sample %" PRId64 ": element %" PRId64 " is %g%s",
                   is_label ? "label" : "input", port->info.layer, first_sample + bad / size, bad % size, values[bad],
                   bounded ? ", which is out of range: it takes values from 0 to 1" : "");
}

nntc_status nntc_check_row(const nntc_data_source *source, int64_t sample, int64_t row, float *const *inputs,
                           float *const *labels) {
  for (size_t i = 0; i < source->input_ports.count; i++) {
    const nntc_port *port = &source->input_ports.items[i];
    NNTC_TRY(nntc_check_samples(port, false, sample, 1, inputs[i] + row * port->info.elements));
  }
  for (size_t i = 0; i < source->label_ports.count; i++) {
    const nntc_port *port = &source->label_ports.items[i];
    NNTC_TRY(nntc_check_samples(port, true, sample, 1, labels[i] + row * port->info.elements));
  }
  return NNTC_OK;
}
