#include "nntrainer-c/data/app_dataset.h"

#include <inttypes.h>
#include <string.h>

#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/images/frames.h"
#include "tensor/views/handle.h"

static nntc_status keep_arrays(nntc_region *region, const nntc_ports *ports, const char *what,
                               const float *const **arrays) {
  for (size_t i = 0; i < ports->count; i++) {
    if ((*arrays)[i]) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "the %s for layer '%s' is null", what, ports->items[i].info.layer);
  }
  *arrays = nntc_region_copy(region, *arrays, ports->count * sizeof **arrays);
  return *arrays ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_view sample_of(const nntc_tensor *tensor, int64_t sample) {
  nntc_view view = *nntc_view_of(tensor);
  view.shape.dims[0] = 1;
  view.offset += sample * view.strides[0];
  return view;
}

nntc_status nntc_fill_port_from_tensor(const nntc_port *port, const nntc_tensor *tensor, int64_t sample, void *row) {
  const nntc_view view = sample_of(tensor, sample);
  return nntc_fill_port(port, &view, sample, row);
}

/* Checks every value, so that a bad sample does not stop training halfway. */
static nntc_status keep_tensors(nntc_dataset *dataset, nntc_ports ports, const nntc_tensor *const **tensors) {
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_port *port = &ports.items[i];
    void *row = nntc_allocate(dataset->region.context, (size_t)port->info.elements * sizeof(int64_t));
    nntc_status status = row ? NNTC_OK : NNTC_NO_MEMORY;
    for (int64_t sample = 0; status == NNTC_OK && sample < dataset->samples; sample++) {
      status = nntc_fill_port_from_tensor(port, (*tensors)[i], sample, row);
    }
    nntc_release(dataset->region.context, row);
    NNTC_TRY(status);
  }
  if (!ports.count) return NNTC_OK;
  *tensors = nntc_region_copy(&dataset->region, *tensors, ports.count * sizeof(nntc_tensor *));
  return *tensors ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status open_tensors(nntc_dataset *dataset, nntc_app_samples *kept) {
  const nntc_data_source *source = &dataset->source;
  if (kept->length != source->module->max_sizes.length) NNTC_TRY(nntc_dataset_set_length(dataset, kept->length));
  NNTC_TRY(keep_tensors(dataset, source->input_ports, &kept->input_tensors));
  NNTC_TRY(keep_tensors(dataset, source->label_ports, &kept->label_tensors));
  for (size_t i = 0; i < source->label_ports.count; i++) {
    const nntc_port *port = &source->label_ports.items[i];
    const bool is_like_port = nntc_tensor_elements(kept->label_tensors[i]) == kept->count * port->info.elements;
    if (i == 0) dataset->has_classes = nntc_port_has_class_indices(port) || !is_like_port;
    if (nntc_port_has_class_indices(port) && !is_like_port) NNTC_TRY(nntc_dataset_expect_one_hot(dataset, i));
  }
  return NNTC_OK;
}

static nntc_status keep_frames(nntc_dataset *dataset, nntc_app_samples *kept) {
  dataset->has_classes = true;
  kept->frames = nntc_region_copy(&dataset->region, kept->frames, (size_t)kept->count * sizeof *kept->frames);
  kept->classes = nntc_region_copy(&dataset->region, kept->classes, (size_t)kept->count * sizeof *kept->classes);
  return kept->frames && kept->classes ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status keep(nntc_dataset *dataset, const nntc_app_samples *samples) {
  const nntc_ports *inputs = &dataset->source.input_ports, *labels = &dataset->source.label_ports;
  nntc_app_samples *kept = dataset->state = nntc_region_copy(&dataset->region, samples, sizeof *samples);
  if (!kept) return NNTC_NO_MEMORY;
  if (samples->make) return NNTC_OK;
  if (samples->frames) return keep_frames(dataset, kept);
  if (samples->input_tensors) return open_tensors(dataset, kept);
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

/* A port of another dtype gets floats, which nntc_dataset_read converts. */
static nntc_status fill_rows_from_tensors(nntc_ports ports, const nntc_tensor *const *tensors, int64_t sample,
                                          float *const *rows) {
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_port *port = &ports.items[i];
    const nntc_view view = sample_of(tensors[i], sample);
    if (port->dtype == &nntc_dtype_fp32) {
      NNTC_TRY(nntc_fill_port(port, &view, sample, rows[i]));
    } else {
      nntc_view_read(&view, 0, port->info.elements, rows[i]);
    }
  }
  return NNTC_OK;
}

static nntc_status read_app_sample(const nntc_dataset *dataset, int64_t sample, float *const *inputs,
                                   float *const *labels) {
  const nntc_data_source *source = &dataset->source;
  const nntc_app_samples *given = dataset->state;
  if (given->is_stopped && *given->is_stopped) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  if (given->frames) {
    nntc_write_class_label(source->label_ports.items, given->classes[sample], labels[0]);
    return nntc_convert_frame(given->splits, 0, &given->frames[sample], inputs[0]);
  }
  if (given->input_tensors) {
    NNTC_TRY(fill_rows_from_tensors(source->input_ports, given->input_tensors, sample, inputs));
    return fill_rows_from_tensors(source->label_ports, given->label_tensors, sample, labels);
  }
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
