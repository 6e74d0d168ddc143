#include <string.h>

#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/params/weights.h"

typedef struct {
  nntc_weight_sources sources;
  nntc_workspace qparams, fitting;
  bool partial, resumes;
  size_t encoded; /* Weights that are held neither in fp32 nor as their file has them. */
} loader;

/* A dry run changes nothing, and leaves the workspaces large enough that the real thing allocates nothing. */
static nntc_status load_tensor(loader *l, const nntc_weight_source *from, const nntc_parameter *parameter,
                               bool is_dry_run) {
  const nntc_source source = from->values;
  const nntc_stored_tensor *stored = from->source.stored;
  const nntc_raw_tensor *into = &parameter->tensor;
  if (from->positional && from->file->format->can_copy_tensor(from->positional, into)) {
    return from->file->format->copy_tensor(from->positional, into, is_dry_run);
  }
  if (into->dtype == &nntc_dtype_fp32) return nntc_parameter_stream(parameter, source, !is_dry_run);

  /* In the same format the bytes are taken as they are, since quantizing twice could lose more. */
  if (stored && nntc_same_format(&stored->tensor, into) && !stored->zero_points == !into->zero_points) {
    if (is_dry_run) return nntc_parameter_stream(parameter, source, false);
    NNTC_TRY(nntc_read_qparams(stored, into));
    return nntc_read_payload(stored, into);
  }
  if (stored && nntc_widens_exactly(&stored->tensor, into)) {
    if (is_dry_run) return nntc_parameter_stream(parameter, source, false);
    NNTC_TRY(nntc_elements_read(&stored->scales->elements, 0, nntc_scale_count(into), into->scales));
    return nntc_encode_stream(into, source, NULL, NULL);
  }
  if (!is_dry_run) return nntc_fill_from(into, source, &l->fitting);
  l->encoded++;
  nntc_raw_tensor trial = *into;
  return nntc_encode_to_sink(&trial, source, (nntc_sink){0}, &l->qparams, &l->fitting, NULL);
}

static size_t last_adapter_file(const nntc_parameters *parameters) {
  size_t last = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (parameters->list.items[i].adapter_file > last) last = parameters->list.items[i].adapter_file;
  }
  return last;
}

static void record_source(nntc_parameter *parameter, const nntc_weight_source *from, size_t file_number) {
  parameter->provenance = from->positional ? from->file->format->provenance : NNTC_LOADED_OR_SET;
  parameter->origin = nntc_keeps_origin(parameter) ? from->origin : (nntc_weight_checksum){0};
  parameter->was_trained = from->was_trained;
  parameter->adapter_file = from->file->needs_base ? file_number : 0;
}

static nntc_status load_all(loader *l, const nntc_parameters *parameters, bool is_dry_run) {
  const bool resets = !l->partial && !l->sources.keeps_base;
  const size_t first_number = last_adapter_file(parameters) + 1;
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_weight_source *from = &l->sources.by_parameter[i];
    nntc_parameter *parameter = &parameters->list.items[i];
    const bool is_moment = parameter->spec.role == NNTC_ROLE_OPTIMIZER_STATE;
    if (is_moment && !l->resumes) continue;
    /* Moments come with steps taken. Adapters trained on the old weights must not linger over a new base. */
    if (is_moment && !(from->values.read && l->sources.progress.steps)) {
      if (!is_dry_run) memset(parameter->tensor.data, 0, nntc_tensor_bytes(&parameter->tensor));
    } else if (from->values.read) {
      NNTC_TRY_IN(load_tensor(l, from, parameter, is_dry_run), "%s: tensor '%s'", from->path,
                  from->source.stored ? from->source.stored->info.name : parameter->name);
      if (!is_dry_run) record_source(parameter, from, first_number + (size_t)(from->file - l->sources.files));
    } else if ((parameter->spec.role == NNTC_ROLE_ADAPTER || parameter->spec.is_optional) && resets && !is_dry_run) {
      NNTC_TRY(nntc_initialize_parameter(parameter, parameters->seed, &l->fitting));
      parameter->origin = (nntc_weight_checksum){0};
      parameter->adapter_file = 0;
    }
    /* A checksum has shown that a file was trained over these very values. */
    if (!is_dry_run) parameter->is_accepted |= from->as_trained.is_known;
    nntc_parameter_release_pages(parameter);
  }
  return NNTC_OK;
}

/* Whether the last weight of the network is left as it was, as when a partial load is for a new head. */
static bool leaves_head(const nntc_weight_sources *sources, const nntc_parameters *parameters) {
  for (size_t i = parameters->uses.count; i--;) {
    const size_t index = parameters->uses.items[i].parameter;
    const nntc_parameter *parameter = &parameters->list.items[index];
    if (!nntc_role_is_quantized(parameter->spec.role)) continue;
    return !sources->by_parameter[index].values.read && parameter->provenance == NNTC_INITIALIZED &&
           !sources->keeps_base;
  }
  return false;
}

static nntc_status load_schema(nntc_weight_sources *sources, const nntc_parameters *parameters, nntc_schema *schema) {
  const nntc_source_metadata data = sources->schema, ranges = sources->input_ranges;
  if (data.text) NNTC_TRY_IN(nntc_schema_parse(schema, data.text), "%s", data.path);
  if (leaves_head(sources, parameters)) schema->classes.count = 0;
  schema->is_revision_1 &= !nntc_schema_is_empty(schema);
  /* Weights without a schema go by [train_set], in the way that they always have. Only foreign ones have no history. */
  for (size_t i = 0; !data.text && i < sources->file_count; i++) {
    const nntc_weight_file *file = sources->files[i].safetensors;
    const bool trains = parameters->list.count && parameters->list.items[0].storage.for_training;
    schema->is_revision_1 |= !file || (file->info.format_version && !trains);
  }
  if (ranges.text)
    NNTC_TRY_IN(nntc_input_ranges_parse(&schema->input_ranges, &sources->region, ranges.text), "%s", ranges.path);
  return NNTC_OK;
}

nntc_status nntc_weights_load(const nntc_context *context, nntc_parameters *parameters, nntc_paths paths, bool partial,
                              nntc_run_progress *progress, nntc_schema *schema) {
  loader l = {.qparams.context = context, .fitting.context = context, .partial = partial};
  paths.into_model = true;
  nntc_status status = nntc_weight_sources_open(&l.sources, context, parameters, paths, partial);
  l.resumes = progress && l.sources.progress.is_known;
  if (status == NNTC_OK) status = load_schema(&l.sources, parameters, schema);
  if (status == NNTC_OK) status = load_all(&l, parameters, true);
  if (status == NNTC_OK) {
    status = load_all(&l, parameters, false);
    parameters->is_inconsistent |= status != NNTC_OK;
  }
  if (status == NNTC_OK && progress && l.resumes) *progress = l.sources.progress;
  if (status == NNTC_OK) nntc_weight_sources_log_unused(&l.sources);
  if (status == NNTC_OK && l.encoded) {
    nntc_warn(context,
              "%zu of the weights are rounded to the dtype that the model holds them in, and a save keeps that loss",
              l.encoded);
  }
  nntc_weight_sources_close(&l.sources);
  nntc_workspace_release(&l.qparams);
  nntc_workspace_release(&l.fitting);
  return status;
}
