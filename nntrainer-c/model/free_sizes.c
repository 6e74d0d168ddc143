#include "nntrainer-c/model/free_sizes.h"

#include "nntrainer-c/data/array.h"
#include "nntrainer-c/frontends/ini/imported.h"

/* Whoever opens the data reports what is wrong with it. */
static nntc_status ignore_bad_data(nntc_status status) { return status == NNTC_NO_MEMORY ? status : NNTC_OK; }

/* Images are resized to whatever the model takes. */
static bool has_own_sizes(const nntc_data_config *config) {
  return config->section && nntc_data_kind_at(config->type) != &nntc_data_dir;
}

/* Gives the largest sample of the datasets that are closed, or leaves a rank of 0. */
static nntc_status measure_datasets(const nntc_splits *splits, const nntc_shape_request *request, nntc_region *work,
                                    nntc_shape *largest) {
  for (int split = 0; split < NNTC_SPLITS; split++) {
    if (!has_own_sizes(&splits->configs[split]) || splits->datasets[split].state) continue;
    nntc_splits one = {splits->settings, .store = splits->store, .configs = {splits->configs[split]}};
    nntc_shape sample = {0};
    NNTC_TRY(ignore_bad_data(nntc_splits_measure(&one, request, work, &sample)));
    if (!largest->rank) *largest = sample;
    for (int axis = 0; axis < sample.rank && sample.rank == largest->rank; axis++) {
      largest->dims[axis] = nntc_max(largest->dims[axis], sample.dims[axis]);
    }
  }
  return NNTC_OK;
}

/* A window of a table runs along the axis that is free. */
static nntc_window_layout window_layout_of(const nntc_shape *declared) {
  if (declared->rank < 3) return NNTC_FLAT_WINDOW;
  return nntc_shape_last(declared) < 0 ? NNTC_CHANNELS_FIRST : NNTC_TIME_FIRST;
}

static bool has_free_size(const nntc_shape *declared) {
  int free_sizes = 0;
  for (int axis = 0; axis < declared->rank; axis++) free_sizes += declared->dims[axis] < 0;
  return free_sizes > (declared->dims[0] < 0 && declared->rank != 3); /* A sequence may have its length first. */
}

static nntc_status give_first_sizes(const nntc_splits *splits, nntc_paths weights, nntc_open_backbone *file,
                                    nntc_region *work) {
  const nntc_backbone *backbone = file->backbone;
  const nntc_ports ports = {NNTC_NEW(work, nntc_port, backbone->inputs.count), backbone->inputs.count};
  if (!ports.items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < ports.count; i++) {
    ports.items[i] =
        (nntc_port){.info.layer = backbone->inputs.items[i].name, .indices = backbone->inputs.items[i].indices};
  }
  for (size_t i = 0; i < ports.count; i++) {
    const nntc_shape *declared = &backbone->inputs.items[i].shape;
    const nntc_shape_request request = {ports, i, window_layout_of(declared)};
    nntc_shape *sample = &file->given_samples[i];
    if (!has_free_size(declared)) continue;
    NNTC_TRY(measure_datasets(splits, &request, work, sample));
    if (sample->rank) continue;
    NNTC_TRY(ignore_bad_data(nntc_find_input_shape(&(nntc_splits){splits->settings},
                                                   &(nntc_shape_sources){.weights = weights}, &request, work, sample)));
  }
  return NNTC_OK;
}

nntc_status nntc_give_first_sizes(const nntc_splits *splits, nntc_paths weights) {
  const nntc_document *document = splits->settings->document;
  const nntc_context silent = nntc_context_without_log(document->region.context);
  nntc_region work = {.context = &silent};
  nntc_open_backbone *file;
  nntc_status status = nntc_open_first_imported(document, &work, &file);
  if (status == NNTC_OK && file) status = give_first_sizes(splits, weights, file, &work);
  nntc_region_release(&work);
  return status;
}

static nntc_status measure_file(const char *path, const nntc_context *context, nntc_shape *sample) {
  nntc_array array = {0};
  const nntc_status status = nntc_array_open(&array, context, path);
  if (status == NNTC_OK) *sample = array.sample_shape;
  nntc_array_close(&array);
  return ignore_bad_data(status);
}

static nntc_status measure(const nntc_compiled_model *model, nntc_sized_data data, size_t index,
                           const nntc_shape *declared, nntc_region *work, nntc_shape *sample) {
  const nntc_shape_request request = {nntc_module_of(model)->ports[NNTC_PORT_INPUT], index, window_layout_of(declared)};
  if (data.paths) return data.paths[index] ? measure_file(data.paths[index], work->context, sample) : NNTC_OK;
  if (!data.tensors) return measure_datasets(nntc_splits_of(model), &request, work, sample);
  if (data.tensors[index]) *sample = nntc_shape_without_first(&data.tensors[index]->shape);
  return NNTC_OK;
}

typedef struct {
  bool is_longer, has_other_size;
} size_needs;

/* Gives the sample that the port should have room for. A length never shrinks. */
static nntc_shape sample_for(const nntc_port *port, const nntc_shape *given, size_needs *needs) {
  const nntc_shape *present = &port->info.shape;
  nntc_shape pattern = *present, fitted;
  for (int axis = 0; axis < pattern.rank; axis++) {
    if ((port->info.free_axes | port->length_axes) & NNTC_AXIS(axis)) pattern.dims[axis] = NNTC_FREE_SIZE;
  }
  if (!given->rank || !nntc_fit_sample(given, &pattern, &fitted)) return *present;
  for (int axis = 0; axis < pattern.rank; axis++) {
    const bool is_length = port->length_axes & NNTC_AXIS(axis);
    if (!(port->info.free_axes & NNTC_AXIS(axis)) || fitted.dims[axis] < (is_length ? present->dims[axis] : 1)) {
      fitted.dims[axis] = present->dims[axis];
    }
    *(is_length ? &needs->is_longer : &needs->has_other_size) |= fitted.dims[axis] != present->dims[axis];
  }
  return fitted;
}

/* The application's samples and the statistics of columns are laid out for the present sizes. Only tensors know their
 * own length. */
static bool may_change(const nntc_compiled_model *model, size_needs needs) {
  const nntc_splits *splits = nntc_splits_of(model);
  if (model->store->schema.column_mean.count) return false;
  for (int split = 0; split < NNTC_SPLITS; split++) {
    const nntc_app_samples *samples = nntc_app_samples_of(&splits->datasets[split]);
    if (splits->configs[split].generator.make) return false;
    if (samples && (needs.has_other_size || !samples->input_tensors)) return false;
  }
  return needs.is_longer || needs.has_other_size;
}

static nntc_status find_samples(const nntc_compiled_model *model, nntc_sized_data data, const nntc_imported *imported,
                                nntc_region *work, nntc_shape *samples, size_needs *needs) {
  const nntc_network *network = nntc_network_of(model);
  for (size_t i = 0; i < network->inputs.count; i++) {
    const nntc_node *node = &network->nodes.items[network->inputs.items[i]];
    const nntc_port *port = &nntc_module_of(model)->ports[NNTC_PORT_INPUT].items[i];
    nntc_shape given = {0};
    if (node->imported != imported || !port->info.free_axes) continue;
    NNTC_TRY(
        measure(model, data, i, &nntc_backbone_of(imported)->inputs.items[node->imported_port].shape, work, &given));
    samples[node->imported_port] = sample_for(port, &given, needs);
  }
  return NNTC_OK;
}

static void swap_samples(const nntc_open_backbone *file, nntc_shape *others) {
  for (size_t i = 0; i < file->backbone->inputs.count; i++) {
    const nntc_shape own = file->given_samples[i];
    file->given_samples[i] = others[i];
    others[i] = own;
  }
}

static bool has_free_axes(const nntc_module *module) {
  const nntc_ports inputs = module->ports[NNTC_PORT_INPUT];
  for (size_t i = 0; i < inputs.count; i++) {
    if (inputs.items[i].info.free_axes) return true;
  }
  return false;
}

/* It allocates nothing for tensors that fit, so that a step need not. */
static bool tensors_fit(const nntc_module *module, nntc_tensor *const *tensors) {
  const nntc_ports inputs = module->ports[NNTC_PORT_INPUT];
  size_needs needs = {0};
  for (size_t i = 0; i < inputs.count && tensors[i]; i++) {
    const nntc_shape given = nntc_shape_without_first(&tensors[i]->shape);
    (void)sample_for(&inputs.items[i], &given, &needs);
  }
  return !needs.is_longer && !needs.has_other_size;
}

nntc_status nntc_begin_size_change(const nntc_compiled_model *model, nntc_sized_data data, nntc_size_change *change) {
  const nntc_module *module = nntc_module_of(model);
  const nntc_imported *imported = nntc_network_of(model)->nodes.items[0].imported;
  *change = (nntc_size_change){.region.context = &model->store->silent};
  if (!imported || model->is_training || !has_free_axes(module)) return NNTC_OK;
  if (data.tensors && tensors_fit(module, data.tensors)) return NNTC_OK;

  size_needs needs = {0};
  change->previous = NNTC_NEW(&change->region, nntc_shape, nntc_backbone_of(imported)->inputs.count);
  const nntc_status status = change->previous
                                 ? find_samples(model, data, imported, &change->region, change->previous, &needs)
                                 : NNTC_NO_MEMORY;
  if (status != NNTC_OK || !may_change(model, needs)) {
    nntc_region_release(&change->region);
    return status;
  }
  change->file = imported->file;
  swap_samples(change->file, change->previous);
  return NNTC_OK;
}

nntc_status nntc_end_size_change(nntc_size_change *change, nntc_status status) {
  if (status != NNTC_OK) {
    swap_samples(change->file, change->previous);
    nntc_error_context("compiling for the sizes of the data");
  }
  nntc_region_release(&change->region);
  return status;
}
