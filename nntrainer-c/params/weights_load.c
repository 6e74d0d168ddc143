#include <string.h>
#include <sys/stat.h>

#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/params/weights.h"

/* A store that has values takes a dry run, and then the same pass for real. An empty one has nothing to lose, and takes
 * a single pass that checks as it writes. */
typedef enum { DRY_RUN, AFTER_DRY_RUN, SINGLE_PASS } load_mode;

typedef struct {
  int fd;
  nntc_mapping *mapping; /* Null if the system cannot map the file. */
} mapped_file;

typedef struct {
  nntc_store *store;
  nntc_paths paths;
  nntc_weight_sources sources;
  nntc_workspace qparams, fitting;
  NNTC_LIST(mapped_file) own_files; /* The model's own files, as far as they hold weights that can stay there. */
  bool partial, resumes;
  size_t encoded; /* Weights that are held neither in fp32 nor as their file has them. */
} loader;

static bool has_same_format(const nntc_weight_source *from, const nntc_tensor *into) {
  const nntc_stored_tensor *stored = from->source.stored;
  return nntc_is_verbatim(from) && nntc_same_format(&stored->tensor, into) &&
         !stored->zero_points == !into->zero_points;
}

static bool can_map(const loader *l, const nntc_weight_source *from, const nntc_parameter *parameter) {
  if (!has_same_format(from, &parameter->tensor) || !nntc_store_can_map(l->store, parameter)) return false;
  const nntc_weight_file *file = from->file->safetensors;
  const nntc_elements *elements = &from->source.stored->elements;
  /* The pool guarantees no more alignment than this. */
  if (((uintptr_t)elements->memory + (uint64_t)elements->offset) % sizeof(float)) return false;
  if (file->in_memory) return !parameter->is_in_file;
  return l->paths.maps && !elements->memory && !elements->reader && !file->has_slots;
}

/* Maps the files that hold a weight which can stay there. One that the system cannot map is read instead. */
static nntc_status map_files(loader *l) {
  const nntc_parameters *parameters = &l->store->state.parameters;
  for (nntc_source_file *file = l->sources.files; file < nntc_base_files(&l->sources) + l->sources.base_file_count;
       file++) {
    bool is_wanted = false;
    for (size_t i = 0; i < parameters->list.count && !is_wanted; i++) {
      const nntc_weight_source *from = &l->sources.by_parameter[i];
      is_wanted = from->file == file && can_map(l, from, &parameters->list.items[i]);
    }
    if (!is_wanted) continue;
    file->mapping = nntc_mapping_retain(file->safetensors->in_memory);
    if (file->mapping) continue;
    const nntc_extent *extent = &file->safetensors->extent;
    NNTC_TRY(nntc_mapping_open(l->store->context, extent->fd, extent->start, extent->bytes, &file->mapping));
    if (!file->mapping) nntc_warn(l->store->context, "%s: it cannot be mapped, so it is read into memory", file->path);
  }
  return NNTC_OK;
}

/* Leaves the mapping null if the weight must be read. Paged weights stay in the file unasked, so it is then watched. */
static nntc_status map_own_file(loader *l, const nntc_weight_source *from, const nntc_parameter *parameter,
                                nntc_mapping **mapping) {
  const nntc_file *range = &from->pretrained->range;
  if (!(l->paths.maps || parameter->is_in_file) ||
      !nntc_pretrained_is_stored_as(from->pretrained, &parameter->tensor) || range->kind != NNTC_IN_DESCRIPTOR ||
      range->offset % (int64_t)sizeof(float) || from->pretrained->row_order ||
      !nntc_store_can_map(l->store, parameter)) {
    return NNTC_OK;
  }
  for (size_t i = 0; i < l->own_files.count; i++) {
    if (l->own_files.items[i].fd != range->fd) continue;
    *mapping = l->own_files.items[i].mapping;
    return NNTC_OK;
  }
  struct stat info;
  if (fstat(range->fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot read");
  NNTC_TRY(NNTC_APPEND(&l->sources.region, &l->own_files, (mapped_file){range->fd}));
  NNTC_TRY(nntc_mapping_open(l->store->context, range->fd, 0, info.st_size, mapping));
  l->own_files.items[l->own_files.count - 1].mapping = *mapping;
  if (!*mapping) nntc_warn(l->store->context, "%s: it cannot be mapped, so it is read into memory", from->path);
  return *mapping && !l->paths.maps ? nntc_mapping_watch(*mapping, range->fd) : NNTC_OK;
}

static nntc_status read_from_memory(void *self, int64_t first, int64_t count, float *values) {
  nntc_parameter_read(self, first, count, values);
  return NNTC_OK;
}

/* Checks the values of a parameter whose bytes were copied without a dry run. */
static nntc_status check_in_memory(nntc_weight_source *from, nntc_parameter *parameter) {
  nntc_checksummed_source wrapper;
  nntc_source values = {read_from_memory, parameter};
  /* A positional file may round its products of codes and scales otherwise. */
  if (!from->positional || parameter->tensor.dtype == &nntc_dtype_fp32) {
    values = nntc_checksum_while_reading(parameter, from, values, &wrapper);
  }
  return nntc_parameter_stream(parameter, values, false);
}

static nntc_status map_tensor(loader *l, const nntc_weight_source *from, nntc_mapping *mapping,
                              nntc_parameter *parameter, nntc_source values, load_mode mode) {
  const nntc_stored_tensor *stored = from->source.stored;
  if (mode != AFTER_DRY_RUN) NNTC_TRY(nntc_parameter_stream(parameter, values, false));
  if (mode == DRY_RUN) return NNTC_OK;
  const int64_t offset = stored ? stored->elements.offset : from->pretrained->range.offset;
  nntc_store_map(l->store, parameter, mapping, nntc_mapping_at(mapping, offset));
  return stored ? nntc_read_qparams(stored, &parameter->tensor) : NNTC_OK;
}

static nntc_status read_own_payload(const nntc_pretrained_weight *weight, const nntc_tensor *into) {
  nntc_extent extent;
  NNTC_TRY(nntc_extent_open(&weight->range, &extent));
  const int64_t runs = weight->row_order ? into->shape.dims[0] : 1;
  const size_t bytes = nntc_tensor_bytes(into) / (size_t)runs;
  nntc_status status = NNTC_OK;
  for (int64_t i = 0; i < runs && status == NNTC_OK; i++) {
    const int64_t offset = weight->row_order ? weight->row_order[i] * (int64_t)bytes : 0;
    status = nntc_extent_read(&extent, offset, (char *)into->data + (size_t)i * bytes, bytes);
  }
  nntc_extent_close(&extent);
  return status;
}

/* A dry run changes nothing, and leaves the workspaces large enough that the pass after it allocates nothing. */
static nntc_status load_tensor(loader *l, nntc_weight_source *from, nntc_parameter *parameter, load_mode mode) {
  nntc_checksummed_source wrapper;
  const nntc_source values = nntc_checksum_while_reading(parameter, from, from->values, &wrapper);
  const nntc_stored_tensor *stored = from->source.stored;
  const nntc_tensor *into = &parameter->tensor;
  nntc_mapping *mapping = can_map(l, from, parameter) ? from->file->mapping : NULL;
  if (from->pretrained) NNTC_TRY(map_own_file(l, from, parameter, &mapping));
  if (mapping) return map_tensor(l, from, mapping, parameter, values, mode);
  if (mode != DRY_RUN) nntc_store_unmap(l->store, parameter, false);
  if (mode == SINGLE_PASS && !parameter->is_in_file) nntc_populate_pages(into->data, nntc_tensor_bytes(into));

  if (from->positional && from->file->format->can_copy_tensor(from->positional, into)) {
    NNTC_TRY(from->file->format->copy_tensor(from->positional, into, mode == DRY_RUN));
    return mode == SINGLE_PASS ? check_in_memory(from, parameter) : NNTC_OK;
  }
  if (into->dtype == &nntc_dtype_fp32) return nntc_parameter_stream(parameter, values, mode != DRY_RUN);

  /* In the same format the bytes are taken as they are, since quantizing twice could lose more. */
  if (has_same_format(from, into)) {
    if (mode == DRY_RUN) return nntc_parameter_stream(parameter, values, false);
    NNTC_TRY(nntc_read_qparams(stored, into));
    NNTC_TRY(nntc_read_payload(stored, into));
    return mode == SINGLE_PASS ? check_in_memory(from, parameter) : NNTC_OK;
  }
  if (from->pretrained && nntc_pretrained_is_stored_as(from->pretrained, into)) {
    if (mode == DRY_RUN) return nntc_parameter_stream(parameter, values, false);
    NNTC_TRY(read_own_payload(from->pretrained, into));
    return mode == SINGLE_PASS ? check_in_memory(from, parameter) : NNTC_OK;
  }
  if (stored && nntc_widens_exactly(&stored->tensor, into)) {
    if (mode == DRY_RUN) return nntc_parameter_stream(parameter, values, false);
    NNTC_TRY(nntc_elements_read(&stored->scales->elements, 0, nntc_scale_count(into), into->scales));
    return nntc_encode_stream(into, values, NULL, NULL);
  }
  if (from->pretrained && from->pretrained->stored.scales && nntc_same_format(&from->pretrained->stored, into)) {
    if (mode == DRY_RUN) return nntc_parameter_stream(parameter, values, false);
    memcpy(into->scales, from->pretrained->stored.scales, nntc_qparams_bytes(into));
    return nntc_encode_stream(into, values, NULL, NULL);
  }
  const bool is_only_transposed = stored && stored->tensor.dtype == into->dtype && nntc_dtype_is_float(into->dtype);
  /* No save replaces an imported file, so rounding its weights loses nothing. */
  if (mode != AFTER_DRY_RUN && !is_only_transposed && !from->pretrained) l->encoded++;
  if (mode != DRY_RUN) return nntc_fill_from(into, values, &l->fitting);
  nntc_tensor trial = *into;
  return nntc_encode_to_sink(&trial, values, (nntc_sink){0}, &l->qparams, &l->fitting, NULL);
}

/* A file supplies the optimizer's moments only if its run has taken steps. */
static bool is_supplied(const loader *l, const nntc_weight_source *from, const nntc_parameter *parameter) {
  return from->values.read &&
         (parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE || (l->resumes && l->sources.progress.steps));
}

/* Whether a parameter that no file supplies starts afresh. Adapters of the old weights must not linger over a new base.
 */
static bool is_reset(const loader *l, const nntc_parameter *parameter) {
  if (parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE) return l->resumes;
  const bool is_optional = parameter->spec->role == NNTC_ROLE_ADAPTER || parameter->spec->is_optional;
  return is_optional && !l->partial && !l->sources.keeps_base;
}

/* An adapter that is reset over a matrix from a .bin file starts as NNTrainer's does. */
static int initializer_after_load(const loader *l, size_t index) {
  const nntc_parameters *parameters = &l->store->state.parameters;
  const nntc_parameter *parameter = &parameters->list.items[index];
  if (parameter->spec->role != NNTC_ROLE_ADAPTER || !is_reset(l, parameter)) return parameter->spec->initializer;
  const nntc_weight_source *matrix = &l->sources.by_parameter[parameter->lora.matrix];
  const bool is_over_bin = matrix->positional && matrix->file->format->provenance == NNTC_LOADED_FROM_BIN;
  return nntc_adapter_initializer(index != parameter->lora.down,
                                  parameters->adapters_start_as_nntrainer || is_over_bin);
}

static nntc_status load_all(loader *l, load_mode mode) {
  const nntc_parameters *parameters = &l->store->state.parameters;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_weight_source *from = &l->sources.by_parameter[i];
    nntc_parameter *parameter = &parameters->list.items[i];
    if (is_supplied(l, from, parameter)) {
      NNTC_TRY_IN(load_tensor(l, from, parameter, mode), "%s: tensor '%s'", from->path,
                  from->source.stored ? from->source.stored->info.name : parameter->name);
    } else if (mode == SINGLE_PASS || (mode == AFTER_DRY_RUN && is_reset(l, parameter))) {
      nntc_store_unmap(l->store, parameter, false);
      nntc_parameter_spec spec = *parameter->spec;
      spec.initializer = initializer_after_load(l, i);
      nntc_parameter fresh = *parameter;
      fresh.spec = &spec;
      NNTC_TRY(nntc_initialize_parameter(&fresh, parameters->seed, &l->fitting));
    }
    nntc_parameter_release_pages(parameter);
  }
  return NNTC_OK;
}

static size_t last_adapter_file(const nntc_parameters *parameters) {
  size_t last = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (parameters->list.items[i].adapter_file > last) last = parameters->list.items[i].adapter_file;
  }
  return last;
}

/* A checkpoint relies on no other, which the next replaces, nor on what was trained over a base, which loads only
 * whole.
 */
static nntc_base_location base_location_of(const nntc_parameter *parameter, const nntc_weight_source *from) {
  if (from->file->is_own) return NNTC_IN_OWN_FILE;
  if (from->file->needs_base || parameter->spec->role == NNTC_ROLE_ADAPTER) return NNTC_IN_NO_FILE;
  const nntc_weight_file *file = from->file->safetensors;
  return file && nntc_safetensors_has_metadata(file, NNTC_RUN_KEY_PREFIX) ? NNTC_IN_NO_FILE : NNTC_IN_WEIGHT_FILE;
}

static void record_source(nntc_parameter *parameter, const nntc_weight_source *from, size_t file_number) {
  parameter->provenance = from->positional ? from->file->format->provenance : NNTC_LOADED_OR_SET;
  parameter->origin = nntc_keeps_origin(parameter) ? from->origin : (nntc_weight_checksum){0};
  parameter->was_trained = from->was_trained;
  parameter->base_location = base_location_of(parameter, from);
  parameter->base_file = parameter->base_location == NNTC_IN_WEIGHT_FILE ? from->file->known_number : 0;
  parameter->adapter_file = nntc_is_indivisible(from->file) ? file_number : 0;
}

static void record_sources(const loader *l) {
  const nntc_parameters *parameters = &l->store->state.parameters;
  const size_t first_number = last_adapter_file(parameters) + 1;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_weight_source *from = &l->sources.by_parameter[i];
    nntc_parameter *parameter = &parameters->list.items[i];
    if (is_supplied(l, from, parameter)) {
      record_source(parameter, from, first_number + (size_t)(from->file - l->sources.files));
    } else if (is_reset(l, parameter)) {
      parameter->spec->initializer = initializer_after_load(l, i);
      parameter->origin = (nntc_weight_checksum){0};
      parameter->adapter_file = 0;
      nntc_forget_base(parameter);
    }
    /* A checksum has shown that a file was trained over these very values. */
    parameter->is_accepted |= from->as_trained.is_known;
  }
}

/* Whether the last weight of the network is left as it was, as when a partial load is for a new head. */
static bool keeps_initial_head(const nntc_weight_sources *sources, const nntc_parameters *parameters) {
  for (size_t i = parameters->uses.count; i--;) {
    const size_t index = parameters->uses.items[i].parameter;
    const nntc_parameter *parameter = &parameters->list.items[index];
    if (!nntc_role_is_quantized(parameter->spec->role)) continue;
    return !sources->by_parameter[index].values.read && parameter->provenance == NNTC_INITIALIZED &&
           !sources->keeps_base;
  }
  return false;
}

static nntc_status load_schema(nntc_weight_sources *sources, const nntc_parameters *parameters, nntc_schema *schema) {
  const nntc_source_metadata data = sources->schema, ranges = sources->input_ranges;
  if (data.text) NNTC_TRY_IN(nntc_schema_parse(schema, data.text), "%s", data.path);
  schema->is_target_fixed = !keeps_initial_head(sources, parameters);
  if (!schema->is_target_fixed) schema->classes.count = schema->target_mean.count = schema->target_deviation.count = 0;
  schema->is_revision_1 &= !nntc_schema_is_empty(schema);
  /* Weights without a schema go by [train_set], in the way that they always have. Only foreign ones have no history. */
  for (size_t i = 0; !data.text && i < sources->file_count; i++) {
    const nntc_weight_file *file = sources->files[i].safetensors;
    const bool trains = parameters->list.count && parameters->list.items[0].storage->for_training;
    schema->is_revision_1 |= !file || (file->info.format_version && !trains);
  }
  if (ranges.text) {
    NNTC_TRY_IN(nntc_input_ranges_parse(&schema->input_ranges, &sources->region, ranges.text), "%s", ranges.path);
  }
  return NNTC_OK;
}

static nntc_status load(loader *l, nntc_run_progress *progress, nntc_schema *schema) {
  const nntc_context *context = l->store->context;
  nntc_parameters *parameters = &l->store->state.parameters;
  NNTC_TRY(nntc_weight_sources_open(&l->sources, context, parameters, l->paths, l->partial));
  l->resumes = progress && l->sources.progress.is_known;
  NNTC_TRY(load_schema(&l->sources, parameters, schema));
  NNTC_TRY(map_files(l));
  NNTC_TRY(load_all(l, parameters->has_values ? DRY_RUN : SINGLE_PASS));
  NNTC_TRY(nntc_weight_sources_verify(&l->sources, parameters, l->paths, l->partial));
  if (parameters->has_values) {
    const nntc_status status = load_all(l, AFTER_DRY_RUN);
    parameters->is_inconsistent |= status != NNTC_OK;
    NNTC_TRY(status);
  }

  parameters->has_values = true;
  record_sources(l);
  if (progress && l->resumes) *progress = l->sources.progress;
  nntc_weight_sources_log_unused(&l->sources);
  nntc_report_other_rounding(&l->sources, parameters);
  if (l->encoded) {
    nntc_warn(context,
              "%zu of the weights are rounded to the dtype that the model holds them in, and a save keeps that loss",
              l->encoded);
  }
  return NNTC_OK;
}

nntc_status nntc_weights_load(nntc_store *store, nntc_paths paths, bool partial, nntc_run_progress *progress,
                              nntc_schema *schema) {
  const nntc_context *context = store->context;
  const nntc_parameters *parameters = &store->state.parameters;
  paths.into_model = true;
  paths.bundle = store->bundle;
  paths.known_files = &store->known_files;
  loader l = {store, paths, .qparams.context = context, .fitting.context = context, .partial = partial};
  const nntc_status status = load(&l, progress, schema);
  for (size_t i = 0; !parameters->has_values && i < parameters->list.count; i++) {
    nntc_store_unmap(store, &parameters->list.items[i], false);
  }
  for (size_t i = 0; i < l.own_files.count; i++) nntc_mapping_release(l.own_files.items[i].mapping);
  nntc_weight_sources_close(&l.sources);
  nntc_workspace_release(&l.qparams);
  nntc_workspace_release(&l.fitting);
  return status;
}
