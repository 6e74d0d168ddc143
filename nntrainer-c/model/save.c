#include "nntrainer-c/model/save.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/frontends/ini/bundle_sections.h"
#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/frontends/nntrainer/bin_format.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/model/destinations.h"
#include "nntrainer-c/model/generation_config.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/model/reconfigure.h"

static nntc_status check_flags(const nntc_parameters *parameters, uint32_t flags) {
  bool has_adapters = false, has_trained = false;
  for (size_t i = 0; i < parameters->list.count; i++) {
    has_adapters |= parameters->list.items[i].spec->role == NNTC_ROLE_ADAPTER;
    has_trained |= !parameters->list.items[i].frozen || parameters->list.items[i].was_trained;
  }
  if ((flags & NNTC_SAVE_MERGE_LORA) && !has_adapters) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the model has no lora_targets and no lora_rank, so there is nothing to merge");
  }
  if ((flags & NNTC_SAVE_TRAINED_ONLY) && (flags & NNTC_SAVE_MODEL)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a bundle cannot leave out the frozen weights");
  }
  if ((flags & NNTC_SAVE_TRAINED_ONLY) && !has_trained) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "all weights are frozen, so there is nothing to save");
  }
  return NNTC_OK;
}

static nntc_status check_calibrated(const nntc_parameters *parameters) {
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    const nntc_interval *range = parameter->tensor.data;
    if (!parameter->spec->is_range || range->low < range->high) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' is not calibrated; take a training step, or quantize instead",
                     parameter->name);
  }
  return NNTC_OK;
}

static double largest_weight(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  float low = 0, high = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    const nntc_role role = parameter->spec->role;
    if (role == NNTC_ROLE_OPTIMIZER_STATE || role == NNTC_ROLE_STATISTIC ||
        parameter->tensor.dtype != &nntc_dtype_fp32) {
      continue;
    }
    model->session.compiler.device.kernels->update_min_max(&low, &high, false, parameter->tensor.data,
                                                           nntc_tensor_elements(&parameter->tensor));
    nntc_parameter_release_pages(parameter);
  }
  return fmaxf(-low, high);
}

/* A later save of this model to the path is in place if the first was. A mere copy starts no series of runs. */
static nntc_status mark_if_in_place(const nntc_compiled_model *model, const char *path,
                                    nntc_training_summary *summary) {
  const nntc_known_file *old;
  NNTC_TRY_IN(nntc_known_files_find_at(&model->store->known_files, path, &old), "saving %s", path);
  const bool is_unchanged = summary->model != 0;
  if (old && old->is_input) {
    summary->is_in_place |= !is_unchanged;
  } else {
    summary->is_in_place = old && old->summary.is_in_place;
  }
  return NNTC_OK;
}

static bool has_initial_weights(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->was_trained || parameter->provenance != NNTC_INITIALIZED) return false;
  }
  return true;
}

/* Gives the record and from->computations for a save, dry or not, of the weights in those files or else in the model.
 * For a .bin file, a model that has only its initial weights changes to NNTrainer's formulas; any other that needs a
 * standard formula is refused. */
static nntc_status formulas_to_save(nntc_compiled_model *model, nntc_paths *from, bool as_bin,
                                    nntc_formula_record *record) {
  nntc_ini_model *ini = model->description.ini;
  nntc_formulas formulas = ini->settings.formulas;
  if (from->count) NNTC_TRY(nntc_formulas_after_load(ini, *from, false, false, &formulas));
  if (as_bin && (from->count || !has_initial_weights(model))) NNTC_TRY(nntc_check_formulas_fit_bin(ini, formulas));
  if (as_bin && !from->count) {
    formulas.nntrainer = NNTC_ALL_FORMULAS;
    formulas.saves_bin = true;
    NNTC_TRY(nntc_reconfigure(model, (nntc_change){.formulas = &formulas}));
  }
  *record = nntc_formula_record_of(ini, formulas.nntrainer);
  return nntc_layer_checksums(nntc_network_of(model), formulas.nntrainer, &ini->region, &from->computations);
}

/* Completes the request with what the model knows of its weights, and saves. */
static nntc_status save(nntc_compiled_model *model, nntc_save_request *request, nntc_save_report *report) {
  NNTC_TRY_IN(formulas_to_save(model, &request->from, request->file_format.type != NULL, &request->formulas),
              "saving %s", request->path);
  nntc_training_summary *summary = &request->summary;
  const int64_t checksum = nntc_module_checksum(model);
  request->known_files = &model->store->known_files;
  *summary = nntc_state_of(model)->summary;
  if (request->from.is_conversion) {
    NNTC_TRY(nntc_register_input_files(model, request->from, summary));
  } else if (!summary->model && !(request->flags & NNTC_SAVE_DRY_RUN)) {
    summary->largest_weight = largest_weight(model);
  }
  if (!request->stream) NNTC_TRY(mark_if_in_place(model, request->path, summary));
  if (summary->model && summary->model != checksum) summary->training = summary->validation = (nntc_score){0};
  summary->model = checksum;

  nntc_region work = {.context = model->context};
  nntc_status status = nntc_record_input_shapes(nntc_module_of(model), &work, &request->input_shapes);
  if (status == NNTC_OK) status = nntc_weights_save(nntc_parameters_of(model), request, report);
  nntc_region_release(&work);
  return status;
}

#ifdef NNTC_WITH_TEXT
/* A tokenizer that lies near a network of images is not its own. */
static nntc_status attach_text_files(const nntc_compiled_model *model, nntc_region *work, nntc_file_extras *extras) {
  const nntc_ports inputs = nntc_module_of(model)->ports[NNTC_PORT_INPUT];
  nntc_data_source source;
  NNTC_TRY(nntc_splits_text_source(nntc_splits_of(model), work, &source));
  bool takes_text = source.options != &nntc_default_data_options || source.bundle;
  for (size_t i = 0; i < inputs.count; i++) takes_text |= inputs.items[i].indices || inputs.items[i].info.is_int64;
  if (!takes_text) return NNTC_OK;
  NNTC_TRY(nntc_attach_tokenizer(&source, work, extras));
  return nntc_attach_generation_config(&source, work, extras);
}
#else
static nntc_status attach_text_files(const nntc_compiled_model *model, nntc_region *work, nntc_file_extras *extras) {
  return NNTC_OK;
}
#endif

static nntc_status add_graph(const nntc_compiled_model *model, const char *dtype, uint32_t flags, nntc_region *work,
                             nntc_file_extras *extras) {
  const nntc_settings *settings = nntc_settings_of(model);
  const nntc_entry *save_dtype = nntc_section_find(settings->model_section, "save_dtype");
  const nntc_lora_merge merge = {flags & NNTC_SAVE_MERGE_LORA, !dtype && save_dtype ? save_dtype->value : dtype};
  NNTC_TRY(nntc_write_bundle_sections(settings, merge, work, extras));
  return attach_text_files(model, work, extras);
}

static nntc_status save_bundle(nntc_compiled_model *model, const char *dtype, nntc_save_request request) {
  nntc_region work = {.context = &model->store->silent};
  nntc_file_extras extras = {0};
  request.extras = &extras;
  nntc_status status = add_graph(model, dtype, request.flags, &work, &extras);
  if (status == NNTC_OK) {
    status = save(model, &request, &model->saved);
  } else {
    nntc_error_context("saving %s", request.path);
  }
  nntc_region_release(&work);
  const bool is_saved = status == NNTC_OK && !request.from.is_conversion && !(request.flags & NNTC_SAVE_DRY_RUN);
  const nntc_parameter *initial = is_saved ? nntc_find_initial_weight(model) : NULL;
  if (initial) {
    nntc_warn(model->context, "%s: it has no values for '%s', so it must train or load weights before it predicts",
              request.path, initial->name);
  }
  return status;
}

static nntc_status complete_and_save(nntc_compiled_model *model, const char *dtype, nntc_save_request *request) {
  const bool as_bin = request->file_format.type != NULL, is_dry_run = request->flags & NNTC_SAVE_DRY_RUN;
  NNTC_TRY_IN(nntc_splits_complete_schema(nntc_splits_of(model), request->from, as_bin, is_dry_run), "saving %s",
              request->path);
  if (!request->from.is_conversion && !is_dry_run) {
    NNTC_TRY(nntc_session_start(&model->session));
    NNTC_TRY_IN(check_calibrated(nntc_parameters_of(model)), "saving %s", request->path);
  }
  return request->flags & NNTC_SAVE_MODEL ? save_bundle(model, dtype, *request) : save(model, request, &model->saved);
}

nntc_status nntc_save_weights(nntc_compiled_model *model, const char *path, nntc_save_options options) {
  nntc_paths from = options.from;
  const uint32_t flags = options.flags;
  const nntc_parameters *parameters = nntc_parameters_of(model);
  const nntc_settings *settings = nntc_settings_of(model);
  const bool as_bin = !options.stream && nntc_is_bin_file(settings, nntc_file_at(path));
  from.format = nntc_bin_format(settings);
  from.renames = settings->model.rename;
  from.bundle = model->store->bundle;
  nntc_save_request request = {
      path,
      settings->model.save_dtype,
      flags,
      from,
      .file_format = as_bin ? from.format : (nntc_weight_format){0},
      .progress = {nntc_session_trains(&model->session), options.epochs, nntc_state_of(model)->steps},
      .schema = &model->store->schema,
      .stream = options.stream,
      .encoders = options.encoders};
  if (options.dtype && nntc_parse_format(model->context, options.dtype, &request.format) != NNTC_OK) {
    return NNTC_BAD_CALL;
  }
  if (!options.stream && nntc_ends_with(path, ".gguf")) {
    return NNTC_FAIL(NNTC_BAD_CALL, "saving %s: GGUF files are only read; name it .safetensors", path);
  }
  if (as_bin && !nntc_bin_type.write) {
    return NNTC_FAIL(NNTC_BAD_CALL, "saving %s: this build writes no .bin files; build with -Dnntrainer=enabled", path);
  }
  if (as_bin && (flags & NNTC_SAVE_MODEL)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "saving %s: a .bin file cannot hold a graph; name it .safetensors", path);
  }
  if (as_bin && parameters->activations) {
    return NNTC_FAIL(NNTC_BAD_CALL, "saving %s: a .bin file cannot hold an integer model; name it .safetensors", path);
  }
  NNTC_TRY_IN(check_flags(parameters, flags), "saving %s", path);
  const nntc_model_config *keys = &settings->model;
  const bool is_best = keys->save_best_path && path == keys->save_best_path;
  const char *const *own_key = is_best ? &keys->save_best_path : &keys->save_path;
  if (!options.stream) NNTC_TRY_IN(nntc_check_destination(model, path, own_key), "saving %s", path);
  if (!from.is_conversion) return complete_and_save(model, options.dtype, &request);
  NNTC_TRY_IN(nntc_paths_open(&request.from, model->context), "saving %s", path);
  const nntc_status status = complete_and_save(model, options.dtype, &request);
  return nntc_paths_close(&request.from, model->context, status);
}

nntc_status nntc_save_weights_with_extras(nntc_compiled_model *model, const nntc_destination *to,
                                          const nntc_file_extras *extras, uint32_t flags) {
  const nntc_settings *settings = nntc_settings_of(model);
  const char *path = nntc_destination_name(to);
  nntc_save_request request = {path, .flags = flags, .schema = &model->store->schema, .extras = extras,
                               .stream = to->path ? NULL : to};
  if (to->path) NNTC_TRY_IN(nntc_check_destination(model, path, &settings->model.checkpoint_path), "saving %s", path);
  nntc_save_report report = {.region.context = model->context};
  const nntc_status status = save(model, &request, &report);
  nntc_region_release(&report.region);
  return status;
}

static nntc_status write_report(const nntc_compiled_model *model, nntc_output *output, const char *text) {
  NNTC_TRY(nntc_check_destination(model, output->path, NULL));
  NNTC_TRY(nntc_output_open(output));
  if (!text) return NNTC_OK;
  NNTC_TRY(nntc_atomic_file_append(&output->file, text, strlen(text)));
  return nntc_output_commit(output);
}

nntc_status nntc_save_text_report(const nntc_compiled_model *model, const char *path, const char *signature,
                                  const char *text) {
  nntc_output output = {model->context, path, NNTC_OUTPUT_REPORT, .signature = signature};
  const nntc_status status = write_report(model, &output, text);
  if (status != NNTC_OK) nntc_error_context("saving %s", path);
  nntc_output_close(&output);
  return status;
}
