/* An array file for each of the model's inputs and labels. All labels are checked on opening, before any is used. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/data/array.h"
#include "nntrainer-c/data/attention_masks.h"
#include "nntrainer-c/data/dataset.h"

/* The state is the arrays, the inputs first. */
static nntc_array *inputs_of(const nntc_dataset *dataset) { return dataset->state; }
static nntc_array *labels_of(const nntc_dataset *dataset) {
  return inputs_of(dataset) + dataset->source.input_ports.count;
}

static bool has_classes(const nntc_array *array, const nntc_port *port) {
  return nntc_port_has_class_indices(port) || array->sample_elements != port->info.elements;
}

static nntc_status check_label_values(const nntc_array *array, const nntc_port *port, int64_t first_sample,
                                      const float *values, int64_t count) {
  const bool indices = has_classes(array, port);
  for (int64_t i = 0; (indices || port->label != NNTC_LABEL_REAL) && i < count; i++) {
    NNTC_TRY_IN(nntc_check_label(port, indices, values[i]), "%s: sample %" PRId64, array->path,
                first_sample + i / array->sample_elements);
  }
  return NNTC_OK;
}

static nntc_status read_labels(const nntc_array *array, const nntc_port *port, int64_t first_sample, int64_t samples,
                               float *values) {
  const bool is_image = !has_classes(array, port) && nntc_shape_squeeze(&array->sample_shape).rank > 1;
  NNTC_TRY((is_image ? nntc_array_read_pixels : nntc_array_read)(array, first_sample, samples, values));
  return check_label_values(array, port, first_sample, values, samples * array->sample_elements);
}

static nntc_status check_all_labels(nntc_dataset *dataset, const nntc_array *array, const nntc_port *port) {
  const nntc_context *context = dataset->region.context;
  const int64_t at_once = nntc_ceil_div(NNTC_CHUNK_FLOATS, array->sample_elements);
  float *values = nntc_allocate(context, (size_t)(at_once * array->sample_elements) * sizeof *values);
  nntc_status status = values ? NNTC_OK : NNTC_NO_MEMORY;
  for (int64_t first = 0; status == NNTC_OK && first < array->samples; first += at_once) {
    const int64_t samples = nntc_min(at_once, array->samples - first);
    status = read_labels(array, port, first, samples, values);
    const bool is_seen = status == NNTC_OK && array == labels_of(dataset);
    for (int64_t i = 0; is_seen && i < samples * array->sample_elements; i++) {
      nntc_track_label_range(dataset, values[i]);
    }
  }
  nntc_release(context, values);
  return status;
}

/* Pixels that were converted to a wider dtype, but not divided, still show in their values. */
static nntc_status report_unscaled_pixels(const nntc_context *context, const nntc_array *array) {
  enum { MIN_PIXELS = 64, SAMPLED_PIXELS = 1024 };
  float values[SAMPLED_PIXELS], brightest = 0;
  const bool may_be_widened = !array->holds_bytes && array->sample_elements >= MIN_PIXELS;
  const int64_t count = may_be_widened ? nntc_min(array->sample_elements, SAMPLED_PIXELS) : 0;
  if (count) NNTC_TRY_IN(nntc_elements_read(&array->elements, 0, count, values), "%s", array->path);
  for (int64_t i = 0; i < count; i++) {
    if (!(values[i] >= 0 && values[i] <= 255) || values[i] != floorf(values[i])) return NNTC_OK;
    brightest = fmaxf(brightest, values[i]);
  }
  if (array->holds_bytes || brightest >= 128) {
    nntc_warn(context, "%s: its %s are used as they are, from 0 to 255; only idx pixels are scaled", array->path,
              array->holds_bytes ? "bytes" : "values");
  }
  return NNTC_OK;
}

/* The first input that has a length sets that of all the ports. */
static nntc_status find_length(nntc_dataset *dataset) {
  const nntc_ports inputs = dataset->source.input_ports;
  for (size_t i = 0; i < inputs.count; i++) {
    const nntc_port *port = &inputs.items[i];
    const nntc_array *array = &inputs_of(dataset)[i];
    if (!port->length_axes) continue;
    const int64_t length = nntc_port_length(port, &array->sample_shape);
    if (!length) {
      return NNTC_FAIL(NNTC_BAD_DATA, "%s: each of its %" PRId64 " samples has the shape %s, but layer '%s' takes %s",
                       array->path, array->samples, nntc_shape_format(&array->sample_shape).text, port->info.layer,
                       nntc_port_format_shape(port).text);
    }
    NNTC_TRY_IN(nntc_dataset_set_length(dataset, length), "%s", array->path);
    break;
  }
  return NNTC_OK;
}

static nntc_status match_to_port(nntc_dataset *dataset, nntc_array *array, const nntc_port *port, bool is_label) {
  const char *path = array->path;
  array->is_mask = port->is_mask;
  array->mask_conflict = port->mask_conflict;
  if (port->mask_conflict && array->elements.dtype == &nntc_dtype_bool) return nntc_refuse_mask_conflict(array);
  if (!dataset->samples) dataset->samples = array->samples;
  if (array->samples != dataset->samples) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s has %" PRId64 " samples, but %s has %" PRId64, path, array->samples,
                     inputs_of(dataset)->path, dataset->samples);
  }
  const nntc_shape other = nntc_other_label_shape(port);
  const bool fits = nntc_array_fits(array, &port->info.shape) || (is_label && nntc_array_fits(array, &other));
  if (!fits && nntc_port_has_class_indices(port) && port->info.elements > 1) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "%s: each of its %" PRId64
                     " samples has the shape %s, but layer '%s' takes class indices of shape "
                     "%s for logits of %s; if their classes lie along another axis, set [Model] class_axis",
                     path, array->samples, nntc_shape_format(&array->sample_shape).text, port->info.layer,
                     nntc_shape_format(&port->info.shape).text, nntc_shape_format(&other).text);
  }
  if (!fits) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s: each of its %" PRId64 " samples has the shape %s, but layer '%s' takes %s%s",
                     path, array->samples, nntc_shape_format(&array->sample_shape).text, port->info.layer,
                     is_label ? "class indices or labels of shape " : "",
                     nntc_shape_format(nntc_port_has_class_indices(port) ? &other : &port->info.shape).text);
  }
  if (!is_label && port->dtype == &nntc_dtype_fp32 && !port->indices && array->format == NNTC_ARRAY_NPY) {
    NNTC_TRY(report_unscaled_pixels(dataset->region.context, array));
  }
  return is_label ? check_all_labels(dataset, array, port) : NNTC_OK;
}

static nntc_status detect_one_hot(nntc_dataset *dataset, size_t label) {
  const nntc_port *port = &dataset->source.label_ports.items[label];
  const nntc_array *array = &labels_of(dataset)[label];
  if (!nntc_port_has_class_indices(port) || nntc_array_fits(array, &port->info.shape)) return NNTC_OK;
  const nntc_shape one_hot = nntc_other_label_shape(port);
  return nntc_array_fits(array, &one_hot) ? nntc_dataset_expect_one_hot(dataset, label) : NNTC_OK;
}

static nntc_status open_arrays(nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  dataset->state = NNTC_NEW(&dataset->region, nntc_array, source->input_ports.count + source->label_ports.count);
  if (!dataset->state) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < source->input_ports.count; i++) {
    NNTC_TRY(nntc_array_open(&inputs_of(dataset)[i], dataset->region.context, source->input_paths[i]));
  }
  NNTC_TRY(find_length(dataset));

  const nntc_ports inputs = source->input_ports, labels = source->label_ports;
  for (size_t i = 0; i < inputs.count; i++) {
    nntc_array *array = &inputs_of(dataset)[i];
    NNTC_TRY(match_to_port(dataset, array, &inputs.items[i], false));
    /* The formats scale bytes differently, so a mix-up must not pass. */
    const char *format = nntc_array_format_names[array->format];
    if (source->kind->name && strcmp(source->kind->name, format) != 0) {
      return NNTC_FAIL(NNTC_BAD_DATA, "type = %s, but %s is in the %s format", source->kind->name, array->path, format);
    }
  }
  for (size_t i = 0; i < labels.count; i++) {
    NNTC_TRY(nntc_array_open(&labels_of(dataset)[i], dataset->region.context, source->label_paths[i]));
    NNTC_TRY(detect_one_hot(dataset, i));
    NNTC_TRY(match_to_port(dataset, &labels_of(dataset)[i], &source->label_ports.items[i], true));
  }
  dataset->has_classes = labels.count && has_classes(labels_of(dataset), source->label_ports.items);
  return NNTC_OK;
}

static void close_arrays(nntc_dataset *dataset) {
  const size_t count = dataset->source.input_ports.count + dataset->source.label_ports.count;
  for (size_t i = 0; i < count; i++) nntc_array_close(&inputs_of(dataset)[i]);
}

/* Works in place, from the last row back, so that no index is overwritten before it is read. */
static void expand_to_one_hot(float *values, int64_t rows, int64_t classes) {
  for (int64_t row = rows - 1; row >= 0; row--) {
    const int64_t index = (int64_t)values[row];
    memset(values + row * classes, 0, (size_t)classes * sizeof *values);
    values[row * classes + index] = 1;
  }
}

static nntc_status read_arrays(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                               float *const *labels) {
  for (size_t i = 0; i < dataset->source.input_ports.count; i++) {
    const nntc_array *array = &inputs_of(dataset)[i];
    NNTC_TRY(nntc_array_read_pixels(array, sample, 1, inputs[i]));
  }
  for (size_t i = 0; i < dataset->source.label_ports.count; i++) {
    const nntc_port *port = &dataset->source.label_ports.items[i];
    const nntc_array *array = &labels_of(dataset)[i];
    float *values = labels[i];
    NNTC_TRY(
        read_labels(array, port, sample, 1, values)); /* The labels are checked again, as the file may have changed. */
    if (array->sample_elements == port->info.elements) continue;
    expand_to_one_hot(values, array->sample_elements, nntc_port_classes(port));
  }
  return NNTC_OK;
}

static nntc_elements locate_input(const nntc_dataset *dataset, int64_t sample, size_t port) {
  const nntc_array *array = &inputs_of(dataset)[port];
  nntc_elements elements = array->elements;
  elements.offset += sample * array->sample_elements * (int64_t)elements.dtype->block_bytes;
  return elements;
}

static nntc_status measure(const nntc_data_source *source, const nntc_shape_request *request, nntc_region *work,
                           nntc_shape *shape) {
  nntc_array array = {0};
  const nntc_status status = nntc_array_open(&array, work->context, source->input_paths[request->port]);
  *shape = array.sample_shape.rank ? array.sample_shape : NNTC_SHAPE(1);
  nntc_array_close(&array);
  return status;
}

const nntc_data_kind nntc_data_npy = {"npy",       NNTC_FILE_PER_PORT,           open_arrays,       close_arrays,
                                      read_arrays, .locate_input = locate_input, .measure = measure};
const nntc_data_kind nntc_data_idx = {"idx",       NNTC_FILE_PER_PORT,           open_arrays,       close_arrays,
                                      read_arrays, .locate_input = locate_input, .measure = measure};
const nntc_data_kind nntc_data_arrays = {NULL,         NNTC_FILE_PER_PORT, open_arrays,
                                         close_arrays, read_arrays,        .locate_input = locate_input};
