#include <math.h>
#include <string.h>

#include "nntrainer-c/params/base_checksum.h"
#include "nntrainer-c/params/bundled_weights.h"
#include "nntrainer-c/params/copy_codes.h"
#include "nntrainer-c/params/lora_merge.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/params/weights.h"
#include "tensor/dtypes/block_codec.h"

typedef struct {
  nntc_region region;
  const nntc_parameters *parameters;
  const nntc_save_request *request;
  nntc_weight_sources files;
  nntc_source *sources; /* By parameter. That of an adapter which the files lack has no function. */
  NNTC_LIST(nntc_file_entry) entries;
  nntc_band_cache band;
  nntc_metadata origins;
  nntc_output output;
} saver;

static bool is_checkpoint(const nntc_save_request *request) {
  return request->extras && request->extras->is_checkpoint;
}

static nntc_status find_sources(saver *s) {
  const nntc_parameters *parameters = s->parameters;
  nntc_paths from = s->request->from;
  from.known_files = s->request->known_files;
  if (from.is_conversion) {
    NNTC_TRY(nntc_weight_sources_open(&s->files, s->region.context, parameters, from, false));
    NNTC_TRY(nntc_weight_sources_verify(&s->files, parameters, from, false));
  }
  s->sources = NNTC_NEW(&s->region, nntc_source, parameters->list.count);
  if (!s->sources) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < parameters->list.count; i++) {
    s->sources[i] =
        from.is_conversion ? s->files.by_parameter[i].values : nntc_source_of_parameter(&parameters->list.items[i]);
  }
  return NNTC_OK;
}

static bool takes_adapters(const nntc_save_request *request, const nntc_parameter *parameter) {
  return (request->flags & NNTC_SAVE_MERGE_LORA) && nntc_has_adapters(parameter);
}

static bool has_at_most_4_bits(const nntc_dtype *dtype) {
  if (dtype->codec) return dtype->codec->grid.max_code - dtype->codec->grid.min_code < 16;
  return dtype->quantizer && 2 * (int64_t)dtype->block_bytes <= dtype->block_elements;
}

/* Nothing averages out the errors of a row that is looked up, so an embedding keeps 8 bits unless its layer has a key.
 */
static nntc_format widen_embedding(const nntc_parameter *parameter, nntc_format format) {
  const nntc_dtype *own = parameter->storage->own.dtype;
  if (parameter->spec->role != NNTC_ROLE_EMBEDDING || !has_at_most_4_bits(format.dtype)) return format;
  if (own && has_at_most_4_bits(own)) return format;
  return (nntc_format){format.dtype->codec ? &nntc_dtype_q8_0 : &nntc_dtype_qint8};
}

/* Merging into a quantized base would round most of the adapter away, so by default the sum stays fp32. */
static nntc_format format_for(const saver *s, const nntc_parameter *parameter) {
  const nntc_save_request *request = s->request;
  const nntc_format fp32 = {.dtype = &nntc_dtype_fp32};
  if (request->file_format.type || !nntc_role_is_quantized(parameter->spec->role)) return fp32;
  if (parameter->storage->saved.dtype) return parameter->storage->saved;
  if (request->format.dtype)
    return s->parameters->activations ? request->format : widen_embedding(parameter, request->format);
  return takes_adapters(request, parameter) ? fp32 : nntc_declared_format(parameter);
}

static const nntc_weight_sources *files_of(const saver *s) { return s->request->from.is_conversion ? &s->files : NULL; }

/* PyTorch's load_state_dict wants a tied weight under each of its names, so a whole model in floats repeats it. */
static nntc_status append_under_each_name(saver *s, nntc_file_entry entry, nntc_texts tied_names) {
  NNTC_TRY(NNTC_APPEND(&s->region, &s->entries, entry));
  const bool is_whole_model = !s->request->extras && !(s->request->flags & NNTC_SAVE_TRAINED_ONLY);
  if (!is_whole_model || !nntc_dtype_is_float(entry.tensor.dtype)) return NNTC_OK;
  for (size_t i = 0; i < tied_names.count; i++) {
    entry.name = tied_names.items[i];
    NNTC_TRY(NNTC_APPEND(&s->region, &s->entries, entry));
  }
  return NNTC_OK;
}

static bool is_omitted_base(const saver *s, size_t index) {
  if (!nntc_is_base(s->parameters, files_of(s), index)) return false;
  if (!is_checkpoint(s->request)) return s->request->flags & NNTC_SAVE_TRAINED_ONLY;
  return s->parameters->list.items[index].base_location != NNTC_IN_NO_FILE;
}

/* A bundle leaves out what has only initial values, so that a model from it does not take those for trained ones. */
static bool is_omitted_as_initial(const saver *s, const nntc_parameter *parameter) {
  return (s->request->flags & NNTC_SAVE_MODEL) && !files_of(s) && parameter->provenance == NNTC_INITIALIZED &&
         !parameter->is_accepted && !parameter->was_trained;
}

/* A weight that came in 16 bits and has not changed loses nothing in them, so a bundle need not be twice as large. */
static nntc_status keep_narrow_floats(saver *s, const nntc_parameter *parameter, nntc_format *format) {
  const nntc_save_request *request = s->request;
  const bool is_chosen = request->format.dtype || parameter->storage->saved.dtype || format->dtype != &nntc_dtype_fp32;
  const bool is_unchanged = parameter->base_location == NNTC_IN_OWN_FILE && !parameter->was_trained &&
                            !takes_adapters(request, parameter) && !files_of(s);
  if (!(request->flags & NNTC_SAVE_MODEL) || is_chosen || !is_unchanged ||
      !nntc_role_is_quantized(parameter->spec->role))
    return NNTC_OK;
  const nntc_stored_tensor *bundled = nntc_find_bundled_weight(request->from.bundle, parameter);
  nntc_pretrained_weight own = {.stored.dtype = bundled ? bundled->tensor.dtype : NULL};
  if (!bundled && parameter->pretrained) {
    NNTC_TRY(parameter->pretrained->open_weight(parameter->pretrained, parameter, &s->region, &own));
  }
  if (own.stored.dtype == &nntc_dtype_fp16 || own.stored.dtype == &nntc_dtype_bf16) format->dtype = own.stored.dtype;
  return NNTC_OK;
}

/* Returns whether the entry takes the bytes of the weight as they are. */
static bool copies_codes(const saver *s, size_t index, nntc_file_entry *entry) {
  const nntc_parameter *parameter = &s->parameters->list.items[index];
  if (files_of(s)) {
    const nntc_weight_source *from = &s->files.by_parameter[index];
    if (entry->source.self == from->values.self) entry->encoder = nntc_code_copier(from, &entry->tensor);
    return entry->encoder.encode != NULL;
  }
  if (entry->tensor.dtype == &nntc_dtype_fp32 || !nntc_same_format(&entry->tensor, &parameter->tensor)) return false;
  *entry = (nntc_file_entry){parameter->name, parameter->tensor, .is_in_file = parameter->is_in_file};
  return true;
}

static nntc_status add_entry(saver *s, size_t index) {
  const nntc_parameter *parameter = &s->parameters->list.items[index];
  const uint32_t flags = s->request->flags;
  const bool is_adapter = parameter->spec->role == NNTC_ROLE_ADAPTER;
  const bool merges = takes_adapters(s->request, parameter);
  const bool merged_away = (flags & NNTC_SAVE_MERGE_LORA) && is_adapter;
  const bool untrained = is_omitted_base(s, index) && !merges;
  const bool is_left_out = parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE || parameter->spec->is_literal;
  s->output.contents.is_partial |= untrained;
  if (is_left_out || merged_away || untrained || is_omitted_as_initial(s, parameter)) return NNTC_OK;

  nntc_file_entry entry = {
      .name = parameter->name, .source = s->sources[index], .lora_scale = is_adapter ? parameter->spec->lora_scale : 0};
  if (!entry.source.read) return NNTC_OK;
  nntc_format format = format_for(s, parameter);
  NNTC_TRY(keep_narrow_floats(s, parameter, &format));
  entry.tensor = parameter->tensor;
  entry.tensor.layout = NNTC_ROW_MAJOR;
  if (!is_checkpoint(s->request)) NNTC_TRY(nntc_weight_in_format(s->region.context, parameter, &format, &entry.tensor));
  s->output.contents.summary.is_rounded |=
      entry.tensor.dtype != &nntc_dtype_fp32 || (!files_of(s) && parameter->tensor.dtype != &nntc_dtype_fp32);
  /* A merged matrix is a new weight, and no copy of its base. */
  if (!merges && !s->output.is_dry_run) {
    NNTC_TRY(nntc_record_origin(&s->parameters->list.items[index], files_of(s) ? &s->files.by_parameter[index] : NULL,
                                &entry.tensor, &s->region, &s->origins));
  }
  const bool is_rounded_anyway =
      !merges && entry.tensor.dtype != &nntc_dtype_fp32 && nntc_same_format(&entry.tensor, &parameter->tensor);
  if ((flags & NNTC_SAVE_MERGE_LORA) && files_of(s) && !is_rounded_anyway && !s->output.is_dry_run) {
    NNTC_TRY(nntc_round_as_trained(parameter, &s->files.by_parameter[index], &s->region, &s->sources[index]));
    entry.source = s->sources[index];
  }
  if (merges && !s->output.is_dry_run) {
    NNTC_TRY(nntc_merge_adapters(s->parameters, s->sources, index, &s->region, &entry.source));
  }
  const nntc_encoder_choice encoders = s->request->encoders;
  const bool is_copied = !merges && copies_codes(s, index, &entry);
  if (!is_copied && encoders.choose) NNTC_TRY(encoders.choose(encoders.self, parameter, &entry));
  if (nntc_is_transposed_in(parameter, entry.tensor.dtype)) {
    if (!entry.source.read) entry.source = s->sources[index];
    NNTC_TRY(nntc_transpose_source(&entry.source, &parameter->tensor.shape, &s->band, &s->region));
    entry.tensor.shape = nntc_outer_shape(parameter, entry.tensor.dtype);
  }
  return append_under_each_name(s, entry, parameter->spec->tied_names);
}

static nntc_status fill_report(const saver *s, nntc_save_report *report) {
  for (size_t i = 0; i < s->entries.count; i++) {
    const nntc_file_entry *entry = &s->entries.items[i];
    const nntc_format_text format = nntc_format_of(&entry->tensor);
    const char *dtype = nntc_region_text(&report->region, format.text, strlen(format.text));
    const char *name = nntc_region_text(&report->region, entry->name, strlen(entry->name));
    if (!dtype || !name) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(&report->region, &report->tensors,
                         (nntc_saved_tensor_info){name, dtype, .shape = entry->tensor.shape}));
  }
  return NNTC_OK;
}

static nntc_status check_fits_format(const nntc_parameters *parameters, const nntc_save_request *request) {
  const char *name = request->file_format.type->name;
  if (request->flags & NNTC_SAVE_TRAINED_ONLY) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a %s file has no names, so it cannot leave weights out; use .safetensors", name);
  }
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_dtype *own = parameters->list.items[i].storage->saved.dtype, *dtype = own ? own : request->format.dtype;
    if (!dtype || dtype == &nntc_dtype_fp32) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "a %s file is written in fp32, not %s; use .safetensors", name, dtype->name);
  }
  return NNTC_OK;
}

static nntc_status write_positional(saver *s) {
  const nntc_parameters *parameters = s->parameters;
  const bool as_trained = !s->request->from.is_conversion && !(s->request->flags & NNTC_SAVE_MERGE_LORA);
  nntc_source *sources = NNTC_NEW(&s->region, nntc_source, parameters->list.count);
  if (!sources) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < parameters->list.count; i++) {
    if (parameters->list.items[i].spec->role == NNTC_ROLE_OPTIMIZER_STATE) sources[i] = s->sources[i];
  }
  for (size_t i = 0, parameter; i < s->entries.count; i++) {
    nntc_file_entry *entry = &s->entries.items[i];
    if (nntc_name_index_find(&parameters->by_name, entry->name, &parameter)) sources[parameter] = entry->source;
    entry->bytes = nntc_tensor_bytes(&entry->tensor);
  }
  const nntc_weight_format format = s->request->file_format;
  const nntc_run_progress progress = as_trained ? s->request->progress : (nntc_run_progress){0};
  return format.type->write(format.config, &s->output, parameters, sources, progress);
}

static nntc_status write_file(saver *s) {
  const nntc_save_request *request = s->request;
  const char *schema = s->files.schema.text, *ranges = s->files.input_ranges.text;
  if (!schema) NNTC_TRY(nntc_schema_format(request->schema, &s->region, &schema));
  if (!request->from.is_conversion)
    NNTC_TRY(nntc_input_ranges_format(&request->schema->input_ranges, &s->region, &ranges));
  if (request->file_format.type) return write_positional(s);
  nntc_metadata metadata = s->origins;
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_ACTIVATIONS_KEY, s->parameters->activations}));
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_SCHEMA_KEY, schema}));
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_INPUT_RANGES_KEY, ranges}));
  const char *version;
  NNTC_TRY(nntc_schema_file_version(s->region.context, schema, &version));
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_VERSION_KEY, version}));
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_FORMULAS_KEY, request->formulas.text}));
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_VERSION_KEY, request->formulas.version}));
  const char *summary = nntc_summary_format(&s->output.contents.summary, &s->region);
  NNTC_TRY(summary ? NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){NNTC_SUMMARY_KEY, summary})
                   : NNTC_NO_MEMORY);
  for (size_t i = 0; i < request->from.computations.count; i++) {
    NNTC_TRY(NNTC_APPEND(&s->region, &metadata, request->from.computations.items[i]));
  }
  for (size_t i = 0; i < request->input_shapes.count; i++) {
    NNTC_TRY(NNTC_APPEND(&s->region, &metadata, request->input_shapes.items[i]));
  }
  if (((request->flags & NNTC_SAVE_TRAINED_ONLY) || s->output.contents.is_partial) && !s->output.is_dry_run) {
    NNTC_TRY(nntc_record_base_checksums(s->parameters, files_of(s), &s->region, &metadata));
  }
  for (size_t i = 0; request->extras && i < request->extras->metadata.count; i++) {
    NNTC_TRY(NNTC_APPEND(&s->region, &metadata, request->extras->metadata.items[i]));
  }
  NNTC_TRY(NNTC_APPEND(&s->region, &metadata, (nntc_metadata_entry){0}));
  return nntc_write_tensors(&s->output, s->entries.items, s->entries.count, metadata.items);
}

/* The report is allocated first, so that nothing can fail once the file is in place. */
static nntc_status save(saver *s, nntc_save_report *report) {
  const nntc_save_request *request = s->request;
  if (request->file_format.type) NNTC_TRY_IN(check_fits_format(s->parameters, request), "saving %s", request->path);
  NNTC_TRY(find_sources(s));
  for (size_t i = 0; i < s->parameters->list.count; i++) NNTC_TRY(add_entry(s, i));
  for (size_t i = 0; request->extras && i < request->extras->entries.count; i++) {
    NNTC_TRY(NNTC_APPEND(&s->region, &s->entries, request->extras->entries.items[i]));
  }
  if (s->output.is_dry_run) return write_file(s);
  NNTC_TRY(fill_report(s, report));
  NNTC_TRY(write_file(s));
  for (size_t i = 0; i < s->entries.count; i++) {
    const nntc_distortion *distortion = &s->entries.items[i].distortion;
    nntc_saved_tensor_info *info = &report->tensors.items[i];
    info->bytes = s->entries.items[i].bytes;
    info->largest_error = distortion->largest_error;
    info->relative_error = distortion->signal > 0 ? sqrt(distortion->noise / distortion->signal) : 0;
  }
  nntc_weight_sources_log_unused(&s->files);
  return NNTC_OK;
}

nntc_status nntc_weights_save(const nntc_parameters *parameters, const nntc_save_request *request,
                              nntc_save_report *report) {
  const bool is_dry_run = request->flags & NNTC_SAVE_DRY_RUN;
  nntc_context context = *report->region.context;
  if (is_dry_run) context.log = NULL; /* The save itself gives the warnings. */
  saver s = {.region.context = &context, .parameters = parameters, .request = request, .band.memory.context = &context};
  s.output = (nntc_output){
      .context = &context,
      .path = request->path,
      .format = request->file_format.type ? request->file_format.type->output_format : NNTC_OUTPUT_SAFETENSORS,
      .known = request->known_files,
      .is_dry_run = is_dry_run,
      .is_conversion = request->from.is_conversion,
      .contents = {.is_model = true,
                   .is_checkpoint = is_checkpoint(request),
                   .has_graph = request->flags & NNTC_SAVE_MODEL,
                   .run_steps = request->extras ? request->extras->run_steps : 0,
                   .has_summary = true,
                   .summary = request->summary},
      .stream = request->stream};
  if (!is_dry_run) {
    nntc_region_release(&report->region);
    *report = (nntc_save_report){.region = report->region};
  }
  const nntc_status status = save(&s, report);
  if (status != NNTC_OK && !is_dry_run) report->tensors.count = 0;
  nntc_weight_sources_close(&s.files);
  nntc_workspace_release(&s.band.memory);
  nntc_region_release(&s.region);
  return status;
}
