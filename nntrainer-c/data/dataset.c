#include "nntrainer-c/data/dataset.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/tokens.h"
#include "nntrainer-c/data/app_dataset.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/formats/io.h"

const char *const nntc_data_kind_names[] = {"npy",       "idx",         "csv",   "dir",  "file",
                                            "generator", "application", "audio", "text", NULL};

const nntc_data_kind *nntc_data_kind_at(int index) {
  static const nntc_data_kind *const kinds[] = {&nntc_data_npy,         &nntc_data_idx,   &nntc_data_csv,
                                                &nntc_data_dir,         &nntc_data_file,  &nntc_data_generator,
                                                &nntc_data_application, &nntc_data_audio, &nntc_data_text};
  _Static_assert(NNTC_COUNT(kinds) + 1 == NNTC_COUNT(nntc_data_kind_names), "each kind has a name");
  assert(index >= 0 && (size_t)index < NNTC_COUNT(kinds));
  return kinds[index];
}

/* Warns of labels that miss classes or exceed the output's range, which would otherwise degrade training silently. */
static void report_labels(const nntc_dataset *dataset) {
  const nntc_port *port = dataset->source.label_ports.items;
  const nntc_context *context = dataset->region.context;
  const float low = dataset->first_labels.low, high = dataset->first_labels.high;
  const int64_t classes = nntc_class_capacity(port), named = (int64_t)dataset->source.schema->classes.count;
  /* No text uses all of its vocabulary. */
  const bool has_tokens = nntc_labels_are_tokens(dataset->source.input_ports, dataset->source.label_ports);
  if (named && named < classes) {
    nntc_warn(context, "[train_set] names %" PRId64 " of the %" PRId64 " classes of layer '%s'", named, classes,
              port->info.layer);
  } else if (low <= high && dataset->samples > 1 && !has_tokens) {
    const nntc_interval given = dataset->has_classes ? (nntc_interval){0, (float)(classes - 1)} : port->output_range;
    const bool leaves_classes =
        dataset->has_classes ? low > 0 || high < given.high : port->label != NNTC_LABEL_REAL && low == high;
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
    const bool is_cut = source->kind && source->kind->sample_length;
    if (port->dtype != &nntc_dtype_fp32 || is_cut) NNTC_TRY(allocate_row(dataset, i, port));
  }
  return NNTC_OK;
}

static nntc_status open_source(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source) {
  NNTC_TRY(nntc_dataset_init(dataset, region, source));
  NNTC_TRY(nntc_store_listed_classes(dataset));
  NNTC_TRY(source->kind->open(dataset));
  NNTC_TRY(nntc_check_class_indices(dataset));
  if (source->trains && source->label_ports.count) report_labels(dataset);
  return NNTC_OK;
}

nntc_status nntc_dataset_open(nntc_dataset *dataset, nntc_region region, const nntc_data_source *source) {
  const nntc_status status = open_source(dataset, region, source);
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
  const nntc_app_samples *given = are_exact ? NULL : nntc_app_samples_of(dataset);
  if (given && given->input_tensors) return nntc_fill_port_from_tensor(port, given->input_tensors[index], sample, row);
  const double *exact = dataset->source.kind->exact_input ? dataset->source.kind->exact_input(dataset, index) : NULL;
  if (!are_exact && exact) return nntc_fill_port_from_doubles(port, exact, sample, row);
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

static nntc_status convert_labels(const nntc_dataset *dataset, int64_t sample, int64_t row, const nntc_tensor *labels) {
  const nntc_data_source *source = &dataset->source;
  const nntc_ports label_ports = nntc_dataset_label_ports(dataset);
  float *const *label_rows = dataset->rows + source->input_ports.count;
  for (size_t i = 0; i < label_ports.count; i++) {
    if (label_ports.items[i].dtype == &nntc_dtype_fp32) continue;
    NNTC_TRY(nntc_fill_port_from_floats(&label_ports.items[i], label_rows[i],
                                        source->label_ports.items[i].info.elements, sample,
                                        nntc_sample_of(&labels[i], row)));
  }
  return NNTC_OK;
}

/* Fills one row of each port's batch with as much of a padded sample as that holds. */
static nntc_status cut_to_batches(nntc_ports ports, float *const *rows, int64_t sample, int64_t row,
                                  const nntc_tensor *batches) {
  for (size_t i = 0; i < ports.count; i++) {
    nntc_port port = ports.items[i];
    nntc_shape shape = {0};
    for (int axis = 1; axis < batches[i].shape.rank; axis++) shape.dims[shape.rank++] = batches[i].shape.dims[axis];
    nntc_port_set_type(&port, shape, port.dtype);
    assert(port.info.elements <= ports.items[i].info.elements);
    void *values = nntc_sample_of(&batches[i], row);
    if (port.dtype == &nntc_dtype_fp32) {
      memcpy(values, rows[i], (size_t)port.info.elements * sizeof(float));
    } else {
      NNTC_TRY(nntc_fill_port_from_floats(&port, rows[i], port.info.elements, sample, values));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_dataset_read(const nntc_dataset *dataset, int64_t sample, int64_t row, const nntc_tensor *inputs,
                              const nntc_tensor *labels) {
  const nntc_data_source *source = &dataset->source;
  assert(sample >= 0 && row >= 0);
  const nntc_ports label_ports = nntc_dataset_label_ports(dataset);
  float **label_rows = dataset->rows + source->input_ports.count;
  if (source->kind->sample_length) {
    NNTC_TRY(source->kind->read(dataset, sample, dataset->rows, label_rows));
    NNTC_TRY(cut_to_batches(source->input_ports, dataset->rows, sample, row, inputs));
    return cut_to_batches(label_ports, label_rows, sample, row, labels);
  }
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
  return convert_labels(dataset, sample, row, labels);
}

nntc_status nntc_dataset_read_labels(const nntc_dataset *dataset, int64_t sample, const nntc_tensor *inputs,
                                     const nntc_tensor *labels) {
  const nntc_data_source *source = &dataset->source;
  if (!source->kind->read_labels) return nntc_dataset_read(dataset, sample, 0, inputs, labels);
  float **label_rows = dataset->rows + source->input_ports.count;
  point_rows_at_batches(nntc_dataset_label_ports(dataset), labels, 0, label_rows);
  NNTC_TRY(source->kind->read_labels(dataset, sample, label_rows));
  return convert_labels(dataset, sample, 0, labels);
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
    const bool may_mean_ignored = nntc_port_has_class_indices(port) && (label == -1 || label == UINT8_MAX);
    const char *hint = may_mean_ignored ? " (-100 marks a label to ignore)" : "";
    return NNTC_FAIL(NNTC_BAD_DATA, "label %.8g is out of range: layer '%s' has the classes 0 to %" PRId64 "%s", label,
                     port->info.layer, classes - 1, label == (float)classes ? " (do the labels start at 1?)" : hint);
  }
  if (is_index && label >= NNTC_FIRST_INEXACT_FLOAT) {
    return NNTC_FAIL(NNTC_BAD_DATA, "label %.8g is too large: the limit is %d classes", label, 1 << 24);
  }
  if (is_index || port->label == NNTC_LABEL_REAL || (label >= 0 && label <= 1)) return NNTC_OK;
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
