#include "nntrainer-c/data/dataset.h"

#include <inttypes.h>
#include <math.h>

#include "nntrainer-c/data/array.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/given.h"
#include "nntrainer-c/formats/io.h"

const char *const nntc_data_kind_names[] = {"npy", "idx", "csv", "dir", "file", "generator", "application", NULL};

const nntc_data_kind *nntc_data_kind_at(int index) {
  static const nntc_data_kind *const kinds[] = {&nntc_data_npy,        &nntc_data_idx,  &nntc_data_csv,
                                                &nntc_data_dir,        &nntc_data_file, &nntc_data_generator,
                                                &nntc_data_application};
  _Static_assert(NNTC_COUNT(kinds) + 1 == NNTC_COUNT(nntc_data_kind_names), "each kind has a name");
  return kinds[index];
}

/* Training would go on without a sign, and learn too little. */
static void report_labels(const nntc_dataset *dataset) {
  const nntc_port *port = dataset->source.label_ports.items;
  const nntc_context *context = dataset->region.context;
  const float low = dataset->first_labels.low, high = dataset->first_labels.high;
  const int64_t classes = nntc_class_capacity(port), named = (int64_t)dataset->source.schema->classes.count;
  if (named && named < classes) {
    nntc_warn(context, "[train_set] names %" PRId64 " of the %" PRId64 " classes of layer '%s'", named, classes,
              port->info.layer);
  } else if (low <= high && dataset->samples > 1) {
    const nntc_interval given = dataset->has_classes ? (nntc_interval){0, (float)(classes - 1)} : port->output_range;
    const bool leaves_classes =
        dataset->has_classes ? low > 0 || high < given.high : port->label != NNTC_LABEL_ANY && low == high;
    if (!leaves_classes && low >= given.low && high <= given.high) return;
    nntc_warn(context, "the labels of [train_set] run from %g to %g, but layer '%s' gives %g to %g", low, high,
              port->info.layer, given.low, given.high);
  }
}

static nntc_status allocate_row(nntc_dataset *dataset, size_t index, const nntc_port *port) {
  dataset->rows[index] = NNTC_NEW(&dataset->region, float, (size_t)port->info.elements);
  return dataset->rows[index] ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_dataset_init(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source) {
  *dataset = (nntc_dataset){region, *source, .first_labels = {INFINITY, -INFINITY}};
  dataset->rows = NNTC_NEW(&dataset->region, float *, source->input_ports.count + source->label_ports.count);
  if (!dataset->rows) return NNTC_NO_MEMORY;
  for (size_t i = 0, inputs = source->input_ports.count; i < inputs + source->label_ports.count; i++) {
    const nntc_port *port = i < inputs ? &source->input_ports.items[i] : &source->label_ports.items[i - inputs];
    if (port->dtype != &nntc_dtype_fp32) NNTC_TRY(allocate_row(dataset, i, port));
  }
  return NNTC_OK;
}

nntc_status nntc_dataset_open(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source) {
  nntc_status status = nntc_dataset_init(dataset, region, source);
  if (status == NNTC_OK) status = nntc_keep_listed_classes(dataset);
  if (status == NNTC_OK) status = source->kind->open(dataset);
  if (status == NNTC_OK) status = nntc_check_class_indices(dataset);
  if (status == NNTC_OK && source->trains && source->label_ports.count) report_labels(dataset);
  if (status != NNTC_OK) nntc_dataset_close(dataset);
  return status;
}

void nntc_dataset_close(nntc_dataset *dataset) {
  if (dataset->state && dataset->source.kind->close) dataset->source.kind->close(dataset);
  nntc_region_release(&dataset->region);
  *dataset = (nntc_dataset){0};
}

nntc_status nntc_dataset_set_length(nntc_dataset *dataset, int64_t length) {
  nntc_data_source *source = &dataset->source;
  nntc_module *module = NNTC_NEW(&dataset->region, nntc_module, 1);
  if (!module) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_module_at_length(source->module, length, &dataset->region, module));
  source->module = module;
  source->input_ports.items = module->ports[NNTC_PORT_INPUT].items;
  source->label_ports.items = module->ports[NNTC_PORT_LABEL].items;
  return NNTC_OK;
}

nntc_status nntc_dataset_expect_one_hot(nntc_dataset *dataset, size_t label) {
  nntc_ports *ports = &dataset->source.label_ports;
  if (!dataset->index_labels) {
    nntc_port *copies = nntc_region_copy(&dataset->region, ports->items, ports->count * sizeof *ports->items);
    if (!copies) return NNTC_NO_MEMORY;
    dataset->index_labels = ports->items;
    ports->items = copies;
  }
  nntc_port *port = &ports->items[label];
  nntc_port_set_type(port, nntc_other_label_shape(port), &nntc_dtype_fp32);
  port->indices = 0;
  port->output_range = (nntc_interval){0, 1};
  return allocate_row(dataset, dataset->source.input_ports.count + label, port);
}

static nntc_status convert_input(const nntc_dataset *dataset, size_t index, int64_t sample, void *row) {
  const nntc_port *port = &dataset->source.input_ports.items[index];
  const float *values = dataset->rows[index];
  bool are_exact = true;
  for (int64_t i = 0; i < port->info.elements; i++) are_exact &= fabsf(values[i]) < NNTC_FIRST_INEXACT_FLOAT;
  if (!are_exact && dataset->source.kind->locate_input) {
    const nntc_elements stored = dataset->source.kind->locate_input(dataset, sample, index);
    if (nntc_elements_are_wide(&stored)) return nntc_fill_port_from_file(port, &stored, sample, row);
  }
  return nntc_fill_port_from_floats(port, values, port->info.elements, sample, row);
}

/* Floats are read straight into the batch. A port of another dtype has a row of its own to be converted from. */
static void point_rows_at_batches(nntc_ports ports, const nntc_tensor *batches, int64_t row, float **rows) {
  for (size_t i = 0; i < ports.count; i++) {
    if (ports.items[i].dtype == &nntc_dtype_fp32) rows[i] = nntc_sample_of(&batches[i], row);
  }
}

nntc_status nntc_dataset_read(const nntc_dataset *dataset, int64_t sample, int64_t row, const nntc_tensor *inputs,
                              const nntc_tensor *labels) {
  const nntc_data_source *source = &dataset->source;
  const nntc_ports label_ports = nntc_dataset_label_ports(dataset);
  float **label_rows = dataset->rows + source->input_ports.count;
  point_rows_at_batches(source->input_ports, inputs, row, dataset->rows);
  point_rows_at_batches(label_ports, labels, row, label_rows);
  NNTC_TRY(source->kind->read(dataset, sample, dataset->rows, label_rows));
  if (source->schema) NNTC_TRY(nntc_preprocess_row(source->schema, source->input_ports, dataset, sample, row, inputs));

  for (size_t i = 0; i < source->input_ports.count; i++) {
    const nntc_port *port = &source->input_ports.items[i];
    if (port->dtype != &nntc_dtype_fp32) {
      NNTC_TRY(convert_input(dataset, i, sample, nntc_sample_of(&inputs[i], row)));
    } else if (port->indices) {
      NNTC_TRY(nntc_check_indices(port, dataset->rows[i], sample));
    }
  }
  for (size_t i = 0; i < label_ports.count; i++) {
    if (label_ports.items[i].dtype == &nntc_dtype_fp32) continue;
    NNTC_TRY(nntc_fill_port_from_floats(&label_ports.items[i], label_rows[i],
                                        source->label_ports.items[i].info.elements, sample,
                                        nntc_sample_of(&labels[i], row)));
  }
  return NNTC_OK;
}

/* Pixels far outside 0..1 are already normalized, or run to 255. Noise and resampling may overshoot a little. */
static nntc_status normalize_image(const nntc_schema *schema, const nntc_port *port, int64_t sample, float *values) {
  const float overshoot = 0.1f;
  const nntc_reals mean = schema->mean, deviation = schema->deviation;
  const int64_t channels = (int64_t)nntc_max_bytes(mean.count, deviation.count), area = port->info.elements / channels;
  if (port->info.elements % channels) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the weights are for images of %" PRId64 " channels", channels);
  }
  for (int64_t channel = 0; channel < channels; channel++, values += area) {
    const float shift = mean.count ? (float)mean.items[(size_t)channel % mean.count] : 0;
    const float scale = deviation.count ? (float)deviation.items[(size_t)channel % deviation.count] : 1;
    for (int64_t i = 0; i < area; i++) {
      if (values[i] < -overshoot || values[i] > 1 + overshoot) {
        return NNTC_FAIL(NNTC_BAD_DATA,
                         "sample %" PRId64
                         " has the value %g, but layer '%s' takes pixels from 0 to 1; the model "
                         "applies its mean and deviation itself",
                         sample, values[i], port->info.layer);
      }
      values[i] = (values[i] - shift) / scale;
    }
  }
  return NNTC_OK;
}

/* Stored elements that are wider than fp32 take the place of the values. */
static nntc_status standardize(const nntc_schema *schema, int64_t column, const nntc_elements *stored,
                               const nntc_port *port, float *values) {
  const double *mean = schema->column_mean.items + column, *deviation = schema->column_deviation.items + column;
  const int64_t count = port->info.elements;
  double exact[1024];
  for (int64_t first = 0, run; first < count; first += run) {
    run = nntc_min(count - first, NNTC_COUNT(exact));
    if (nntc_elements_are_wide(stored)) {
      NNTC_TRY(nntc_elements_read_doubles(stored, first, run, exact));
    } else {
      for (int64_t i = 0; i < run; i++) exact[i] = values[first + i];
    }
    for (int64_t i = first; i < first + run; i++) values[i] = (float)((exact[i - first] - mean[i]) / deviation[i]);
  }
  const int64_t bad = nntc_find_unusable(values, count, port->is_mask);
  if (bad < 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "element %" PRId64 " is too large for fp32 once it is standardized", bad);
}

nntc_status nntc_preprocess_row(const nntc_schema *schema, nntc_ports inputs, const nntc_dataset *dataset,
                                int64_t sample, int64_t row, const nntc_tensor *batches) {
  const nntc_data_kind *kind = dataset ? dataset->source.kind : NULL;
  if (nntc_schema_normalizes_arrays(schema) && kind != &nntc_data_dir && inputs.items->dtype == &nntc_dtype_fp32) {
    NNTC_TRY(normalize_image(schema, inputs.items, sample, nntc_sample_of(&batches[0], row)));
    kind = NULL;
  }
  if (schema->column_mean.count && schema->column_mean.count != (size_t)nntc_ports_elements(inputs)) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "each column of the inputs is standardized by itself, so samples must have max_length");
  }
  const bool is_located = kind && kind->locate_input && !schema->is_revision_1;
  int64_t column = 0;
  for (size_t port = 0; schema->column_mean.count && port < inputs.count; port++) {
    const int64_t size = inputs.items[port].info.elements;
    const nntc_elements stored = is_located ? kind->locate_input(dataset, sample, port) : (nntc_elements){0};
    column += size;
    if (inputs.items[port].dtype != &nntc_dtype_fp32) continue;
    NNTC_TRY_IN(standardize(schema, column - size, &stored, &inputs.items[port], nntc_sample_of(&batches[port], row)),
                "sample %" PRId64, sample);
  }
  return NNTC_OK;
}

nntc_status nntc_read_ports(int fd, int64_t offset, nntc_ports ports, float *const *rows) {
  for (size_t i = 0; i < ports.count; i++) {
    const int64_t count = ports.items[i].info.elements;
    NNTC_TRY(nntc_read_at(fd, offset, rows[i], (size_t)count * sizeof(float)));
    offset += count * (int64_t)sizeof(float);
  }
  return NNTC_OK;
}

nntc_status nntc_check_label(const nntc_port *port, bool is_index, float label) {
  const int64_t classes = nntc_port_classes(port);
  if (nntc_port_has_class_indices(port) && label == NNTC_IGNORE_INDEX) return NNTC_OK;
  is_index |= nntc_port_has_class_indices(port);
  if (is_index && !(label >= 0 && label < (double)classes && label == floorf(label))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "label %.8g is out of range: layer '%s' has the classes 0 to %" PRId64 "%s", label,
                     port->info.layer, classes - 1, label == (float)classes ? " (do the labels start at 1?)" : "");
  }
  if (is_index && label >= NNTC_FIRST_INEXACT_FLOAT) {
    return NNTC_FAIL(NNTC_BAD_DATA, "label %.8g is too large: the limit is %d classes", label, 1 << 24);
  }
  if (is_index || port->label == NNTC_LABEL_ANY || (label >= 0 && label <= 1)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "label %g is out of range: layer '%s' takes values from 0 to 1", label,
                   port->info.layer);
}

nntc_status nntc_check_row(const nntc_data_source *source, int64_t sample, float *const *inputs, float *const *labels) {
  for (size_t i = 0; i < source->input_ports.count; i++) {
    const nntc_port *port = &source->input_ports.items[i];
    NNTC_TRY(nntc_check_samples(port, sample, 1, inputs[i]));
  }
  for (size_t i = 0; i < source->label_ports.count; i++) {
    const nntc_port *port = &source->label_ports.items[i];
    NNTC_TRY(nntc_check_samples(port, sample, 1, labels[i]));
  }
  return NNTC_OK;
}
