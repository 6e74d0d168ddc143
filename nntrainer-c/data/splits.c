#include "nntrainer-c/data/splits.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/data/classes.h"
#include "nntrainer-c/data/detect_kind.h"
#include "nntrainer-c/data/hold_out.h"
#include "nntrainer-c/formats/array_header.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/frontends/ini/imported.h"

/* With one file the whole text is the path, commas and all. */
static nntc_status list_paths(const nntc_splits *splits, const char *text, size_t count, nntc_region *region,
                              const char *const **list) {
  nntc_texts listed = {&text, 1};
  if (!text) return NNTC_OK;
  if (count > 1) NNTC_TRY(nntc_key_assign(&(nntc_key){.parse = nntc_parse_texts_key}, text, region, &listed));
  if (listed.count != count) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the model needs %zu files, not %zu", count, listed.count);
  }
  const char **paths = NNTC_NEW(region, const char *, count);
  if (!paths) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    paths[i] = nntc_resolve_path(splits->settings->document, listed.items[i], true, region);
    if (!paths[i]) return NNTC_NO_MEMORY;
  }
  *list = paths;
  return NNTC_OK;
}

static nntc_status list_source_paths(const nntc_splits *splits, const nntc_data_config *config, bool with_labels,
                                     nntc_region *region, nntc_data_source *source) {
  const size_t files = source->kind->files == NNTC_ONE_FILE ? 1 : source->input_ports.count;
  NNTC_TRY(nntc_locate_error(list_paths(splits, config->path, files, region, &source->input_paths), config->section,
                             "path"));
  if (!with_labels) return NNTC_OK;
  return nntc_locate_error(
      list_paths(splits, config->label_path, source->label_ports.count, region, &source->label_paths), config->section,
      "label_path");
}

/* Tells a text dataset where to look for its tokenizer. */
static nntc_status locate_tokenizer(const nntc_splits *splits, nntc_region *region, nntc_data_source *source) {
  const nntc_document *document = splits->settings->document;
  if (source->kind != &nntc_data_text) return NNTC_OK;
  source->bundle = splits->store->bundle;
  if (source->options->tokenizer) {
    source->tokenizer_path = nntc_resolve_path(document, source->options->tokenizer, true, region);
    if (!source->tokenizer_path) return NNTC_NO_MEMORY;
  }
  nntc_open_backbone *backbone;
  NNTC_TRY(nntc_open_first_imported(document, region, &backbone));
  if (!backbone || backbone->request->lacks_weights) return NNTC_OK;
  source->backbone_path = backbone->pretrained.path;
  source->backbone_file = &backbone->request->file;
  return NNTC_OK;
}

nntc_status nntc_splits_text_source(const nntc_splits *splits, nntc_region *region, nntc_data_source *source) {
  *source = (nntc_data_source){&nntc_data_text, .options = &nntc_default_data_options};
  for (int split = NNTC_SPLITS; split--;) {
    const nntc_data_config *config = &splits->configs[split];
    if (config->section && nntc_data_kind_at(config->type) == &nntc_data_text) source->options = &config->options;
  }
  return locate_tokenizer(splits, region, source);
}

static bool trains(const nntc_splits *splits) { return splits->store->state.parameters.for_training; }

/* An inference model keeps the schema that was loaded with its weights. */
static bool may_fit_schema(const nntc_splits *splits) { return trains(splits) || !splits->store->schema.is_loaded; }

static double hold_out_share(const nntc_splits *splits) {
  return splits->configs[NNTC_VALID_SET].section ? 0 : nntc_hold_out_share(splits->settings);
}

/* An array in an archive is named after a colon. */
static bool is_absent(const char *path, nntc_region *work) {
  const char *colon = strrchr(path, ':');
  const char *archive = colon ? nntc_region_text(work, path, (size_t)(colon - path)) : path;
  return archive && nntc_is_missing(path) && nntc_is_missing(archive);
}

nntc_status nntc_splits_measure(const nntc_splits *splits, const nntc_shape_request *request, nntc_region *work,
                                nntc_shape *shape) {
  const nntc_data_config *config = &splits->configs[NNTC_TRAIN_SET];
  if (!config->section || !nntc_data_kind_at(config->type)->measure) return NNTC_OK;
  nntc_schema schema = {.region.context = work->context};
  nntc_data_source source = {nntc_data_kind_at(config->type),
                             request->inputs,
                             .options = &config->options,
                             .schema = &schema,
                             .trains = true,
                             .hold_out = hold_out_share(splits),
                             .seed = (uint64_t)splits->settings->model.seed};
  NNTC_TRY(list_source_paths(splits, config, false, work, &source));
  if (!source.input_paths || is_absent(source.input_paths[0], work)) return NNTC_OK;
  const nntc_status status = source.kind->measure(&source, request, work, shape);
  nntc_schema_clear(&schema);
  return nntc_locate_error(status, config->section, NULL);
}

/* A last layer that has been trained, here or elsewhere, has settled what its outputs mean. */
static bool has_new_head(const nntc_splits *splits) {
  const nntc_parameters *parameters = &splits->store->state.parameters;
  const size_t uses = parameters->uses.count;
  if (uses && parameters->list.items[parameters->uses.items[uses - 1].parameter].pretrained) return false;
  return !splits->store->state.summary.steps;
}

static nntc_status open_section_as(nntc_splits *splits, nntc_split split, bool with_labels, nntc_dataset *dataset) {
  const nntc_data_config *config = &splits->configs[split];
  const nntc_ports inputs = splits->module->ports[NNTC_PORT_INPUT];
  const nntc_ports labels = with_labels ? splits->module->ports[NNTC_PORT_LABEL] : (nntc_ports){0};
  nntc_data_source source = {nntc_data_kind_at(config->type),
                             inputs,
                             labels,
                             .generator = config->generator,
                             .batch_size = splits->settings->model.batch_size,
                             .options = &config->options,
                             .module = splits->module,
                             .schema = &splits->store->schema,
                             .trains = with_labels && split == NNTC_TRAIN_SET && may_fit_schema(splits),
                             .hold_out = with_labels && split == NNTC_TRAIN_SET ? hold_out_share(splits) : 0,
                             .seed = splits->store->hold_out_seed,
                             .has_new_head = has_new_head(splits)};
  if (source.kind->files == NNTC_FILE_PER_PORT && labels.count && !config->label_path) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "label_path is missing; only calibration can do without labels"),
                             config->section, NULL);
  }
  nntc_region region = {.context = splits->store->context};

  nntc_status status = list_source_paths(splits, config, with_labels, &region, &source);
  if (status == NNTC_OK) status = locate_tokenizer(splits, &region, &source);
  if (status != NNTC_OK) {
    nntc_region_release(&region);
    return status;
  }
  return nntc_locate_error(nntc_dataset_open(dataset, region, &source), config->section, NULL);
}

static nntc_status open_section(nntc_splits *splits, nntc_split split) {
  nntc_dataset *dataset = &splits->datasets[split];
  /* A table has chosen its windows by what was to be held out when it opened. */
  const bool is_table = dataset->state && dataset->source.kind == &nntc_data_csv;
  if (is_table && split == NNTC_TRAIN_SET && dataset->source.hold_out != hold_out_share(splits))
    nntc_dataset_close(dataset);
  return dataset->state ? NNTC_OK : open_section_as(splits, split, true, dataset);
}

/* Fits the schema to [train_set], if that is a table or an image folder and exists, which after deployment it seldom
 * does. */
static nntc_status fit_schema(nntc_splits *splits) {
  const nntc_settings *settings = splits->settings;
  const nntc_data_config *config = &splits->configs[NNTC_TRAIN_SET];
  if (!config->section || !nntc_data_kind_at(config->type)->keys || splits->datasets[NNTC_TRAIN_SET].state) {
    return NNTC_OK;
  }
  nntc_region work = {.context = nntc_context_or_default(NULL)}; /* Opening the dataset logs the warnings. */
  const char *path = nntc_resolve_path(settings->document, config->path, true, &work);
  const bool is_missing = path && nntc_is_missing(path);
  nntc_region_release(&work);
  return is_missing ? NNTC_OK : open_section(splits, NNTC_TRAIN_SET);
}

/* The keys determine the preprocessing, so the folder need not exist. */
nntc_status nntc_splits_fit_image_preprocessing(nntc_splits *splits) {
  const nntc_data_config *config = &splits->configs[NNTC_TRAIN_SET];
  const nntc_data_options *options = &config->options;
  nntc_schema *schema = &splits->store->schema;
  if (!config->section || nntc_data_kind_at(config->type) != &nntc_data_dir || schema->resize) return NNTC_OK;
  if (!may_fit_schema(splits)) return NNTC_OK;
  if (options->mean.count) NNTC_TRY(nntc_schema_keep_reals(schema, &schema->mean, options->mean));
  if (options->deviation.count) NNTC_TRY(nntc_schema_keep_reals(schema, &schema->deviation, options->deviation));
  schema->resize = nntc_resize_names[options->resize == NNTC_STRETCH ? NNTC_STRETCH : NNTC_CROP];
  schema->is_revision_1 &= !schema->is_loaded;
  return NNTC_OK;
}

nntc_status nntc_splits_fit_preprocessing(nntc_splits *splits) {
  const nntc_data_config *config = &splits->configs[NNTC_TRAIN_SET];
  NNTC_TRY(nntc_splits_fit_image_preprocessing(splits));
  if (!config->options.standardize || splits->store->schema.column_mean.count || !may_fit_schema(splits)) {
    return NNTC_OK;
  }
  return open_section(splits, NNTC_TRAIN_SET);
}

nntc_status nntc_splits_open(nntc_splits *splits, nntc_split split) {
  if (split != NNTC_TRAIN_SET && !splits->datasets[split].state) {
    /* Training may yet add classes that this set has too. */
    if (may_fit_schema(splits)) NNTC_TRY(fit_schema(splits));
    NNTC_TRY(nntc_splits_fit_preprocessing(splits));
  }
  NNTC_TRY(nntc_splits_fit_image_preprocessing(splits));
  return open_section(splits, split);
}

nntc_status nntc_splits_open_unlabeled(nntc_splits *splits, nntc_dataset *dataset) {
  NNTC_TRY(nntc_splits_fit_image_preprocessing(splits));
  return open_section_as(splits, NNTC_TRAIN_SET, false, dataset);
}

/* A [train_set] that cannot be read stops only a training run that has yet to start. */
static nntc_status fit_schema_for_saving(nntc_splits *splits) {
  const nntc_texts listed = splits->configs[NNTC_TRAIN_SET].options.classes;
  nntc_schema *schema = &splits->store->schema;
  const size_t capacity = (size_t)nntc_class_capacity(splits->module->ports[NNTC_PORT_OUTPUT].items);
  if (schema->is_loaded && schema->classes.count) return NNTC_OK;
  if (!schema->classes.count && listed.count <= capacity) {
    NNTC_TRY(nntc_schema_keep_texts(schema, &schema->classes, listed));
  }
  NNTC_TRY(nntc_splits_fit_image_preprocessing(splits));
  const nntc_status status = may_fit_schema(splits) ? fit_schema(splits) : NNTC_OK;
  const bool is_unreadable = status == NNTC_BAD_DATA || status == NNTC_BAD_MODEL;
  if (!is_unreadable || (trains(splits) && !splits->store->state.steps)) return status;
  nntc_warn(splits->store->context, "nothing about [train_set] is saved: %s", nntc_error_message());
  return NNTC_OK;
}

/* Whether loading a .bin file would bring the same classes back. It numbers folders in byte order. */
static bool are_classes_described(const nntc_splits *splits, nntc_texts classes) {
  const nntc_texts listed = splits->configs[NNTC_TRAIN_SET].options.classes;
  bool are_listed = listed.count >= classes.count, are_sorted = true;
  for (size_t i = 0; i < classes.count; i++) {
    are_listed = are_listed && strcmp(listed.items[i], classes.items[i]) == 0;
    are_sorted &= !i || strcmp(classes.items[i - 1], classes.items[i]) < 0;
  }
  return are_listed || (are_sorted && nntc_classes_are_indices(classes));
}

static nntc_status check_fits_bin(const nntc_splits *splits, const nntc_schema *schema) {
  const bool stretches = nntc_stretches_images(&nntc_default_data_options, schema);
  if (schema->column_mean.count || schema->mean.count || schema->deviation.count || stretches) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a .bin file cannot hold the %s; name it .safetensors",
                     schema->column_mean.count ? "standardization" : "image preprocessing");
  }
  if (!nntc_table_encoding_is_plain(&schema->table)) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "a .bin file cannot hold the table's categories, dates or windows; name it .safetensors");
  }
  if (are_classes_described(splits, schema->classes)) return NNTC_OK;
  return NNTC_FAIL(
      NNTC_BAD_CALL,
      "a .bin file cannot hold class names; name it .safetensors, or list them in order under [train_set] classes");
}

/* Leaves the schema empty if no file has one. */
static nntc_status read_last_schema(nntc_paths from, nntc_schema *schema) {
  for (size_t i = from.count; i-- && nntc_schema_is_empty(schema);) {
    const nntc_weight_file *file = from.opened[i];
    const char *text = file ? nntc_safetensors_metadata(file, NNTC_SCHEMA_KEY) : NULL;
    if (text) NNTC_TRY_IN(nntc_schema_parse(schema, text), "%s", file->path);
  }
  return NNTC_OK;
}

/* The last schema in the files is the one to save. Without any, the model's own is completed. */
static nntc_status complete_schema(nntc_splits *splits, nntc_paths from, bool as_bin, bool is_dry_run,
                                   nntc_schema *stored) {
  NNTC_TRY(read_last_schema(from, stored));
  if (!nntc_schema_is_empty(stored)) return as_bin ? check_fits_bin(splits, stored) : NNTC_OK;
  nntc_schema *schema = &splits->store->schema;
  for (size_t i = 0; i < from.count && nntc_schema_is_empty(schema); i++) {
    schema->is_revision_1 |= nntc_format_matches(from.format, nntc_paths_at(&from, i));
  }
  if (is_dry_run && trains(splits)) NNTC_TRY(fit_schema(splits));
  NNTC_TRY(fit_schema_for_saving(splits));
  return as_bin ? check_fits_bin(splits, schema) : NNTC_OK;
}

nntc_status nntc_splits_complete_schema(nntc_splits *splits, nntc_paths from, bool as_bin, bool is_dry_run) {
  if (is_dry_run && !as_bin) return NNTC_OK;
  nntc_schema stored = {.region.context = splits->store->context};
  const nntc_status status = complete_schema(splits, from, as_bin, is_dry_run, &stored);
  nntc_schema_clear(&stored);
  return status;
}

nntc_status nntc_splits_set_samples(nntc_splits *splits, nntc_split split, const nntc_app_samples *samples) {
  static const nntc_section unwritten[NNTC_SPLITS] = {{"train_set"}, {"valid_set"}, {"test_set"}};
  const nntc_settings *settings = splits->settings;
  nntc_data_config *config = &splits->configs[split];
  nntc_dataset dataset = {0};
  if (samples->count) {
    const nntc_data_source source = {&nntc_data_application,
                                     splits->module->ports[NNTC_PORT_INPUT],
                                     splits->module->ports[NNTC_PORT_LABEL],
                                     .batch_size = settings->model.batch_size,
                                     .options = &nntc_default_data_options,
                                     .module = splits->module,
                                     .schema = &splits->store->schema};
    nntc_app_samples given = *samples;
    given.splits = splits;
    NNTC_TRY(nntc_open_app_samples(&dataset, splits->store->context, &source, &given));
  }
  nntc_dataset_close(&splits->datasets[split]);
  splits->datasets[split] = dataset;
  if (config->section && config->section != &unwritten[split]) return NNTC_OK;
  *config = (nntc_data_config){.section = samples->count ? &unwritten[split] : NULL,
                               .shuffle = split == NNTC_TRAIN_SET,
                               .drop_last = settings->model.drop_last,
                               .options = nntc_default_data_options};
  return NNTC_OK;
}

static bool takes_sound(const nntc_splits *splits) {
  const nntc_ports inputs = splits->module->ports[NNTC_PORT_INPUT];
  bool takes = splits->store->schema.sample_rate || (inputs.count && inputs.items->sample_rate);
  for (const nntc_data_config *config = splits->configs; config < splits->configs + NNTC_SPLITS; config++) {
    takes |= config->section && nntc_data_kind_at(config->type) == &nntc_data_audio;
  }
  return takes;
}

nntc_data_options nntc_splits_options_for(const nntc_splits *splits, const nntc_data_kind *kind) {
  nntc_data_options options = nntc_default_data_options;
  for (int split = NNTC_SPLITS - 1; split >= 0; split--) {
    const nntc_data_config *config = &splits->configs[split];
    if (config->section && nntc_data_kind_at(config->type) == kind) options = config->options;
  }
  options.separator = NNTC_AUTO;
  options.header_row_is_hint = true;
  options.window_label = NNTC_AUTO;
  return options;
}

static nntc_status open_with_options(const nntc_splits *splits, nntc_data_source source,
                                     const nntc_data_options *options, nntc_dataset *dataset) {
  nntc_region region = {.context = splits->store->context};
  source.options = nntc_region_copy(&region, options, sizeof *options);
  const nntc_status status = source.options ? locate_tokenizer(splits, &region, &source) : NNTC_NO_MEMORY;
  if (status == NNTC_OK) return nntc_dataset_open(dataset, region, &source);
  nntc_region_release(&region);
  return status;
}

/* Weights from elsewhere know no categories, so a table that cannot be read as numbers gets them from [train_set]. */
static nntc_status open_to_predict(nntc_splits *splits, nntc_data_source source, const nntc_data_options *options,
                                   nntc_dataset *dataset) {
  const nntc_schema *schema = &splits->store->schema;
  const nntc_status status = open_with_options(splits, source, options, dataset);
  if (status != NNTC_BAD_DATA || source.kind != &nntc_data_csv || schema->is_loaded || schema->table.count)
    return status;
  NNTC_TRY(fit_schema(splits));
  return open_with_options(splits, source, options, dataset);
}

nntc_status nntc_splits_open_text(nntc_splits *splits, const char *text, nntc_dataset *dataset) {
  static const char *const name = "the text";
  NNTC_TRY(nntc_splits_fit_preprocessing(splits));
  nntc_data_options options = nntc_splits_options_for(splits, &nntc_data_csv);
  options.header_row = NNTC_ANY_ROW;
  options.stride = options.window || splits->store->schema.table.window;
  const nntc_data_source source = {
      &nntc_data_csv,           splits->module->ports[NNTC_PORT_INPUT], .input_paths = &name,
      .module = splits->module, .schema = &splits->store->schema,       .text = text};
  return open_to_predict(splits, source, &options, dataset);
}

static bool is_one_file(const nntc_data_source *source) {
  for (size_t i = 1; i < source->input_ports.count; i++) {
    if (strcmp(source->input_paths[i], source->input_paths[0]) != 0) return false;
  }
  return true;
}

nntc_status nntc_splits_open_inputs(nntc_splits *splits, const char *const *paths, nntc_dataset *dataset) {
  nntc_data_source source = {.input_ports = splits->module->ports[NNTC_PORT_INPUT],
                             .input_paths = paths,
                             .module = splits->module,
                             .schema = &splits->store->schema};
  NNTC_TRY(nntc_detect_data_kind(paths[0], takes_sound(splits), &source.kind));
  const bool is_text = source.kind == &nntc_data_text;
  if ((source.kind == &nntc_data_csv || is_text) && !is_one_file(&source)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s holds all of the inputs, so name %s for each", is_text ? "a text" : "a table",
                     paths[0]);
  }
  const bool has_folders = source.kind == &nntc_data_dir || source.kind == &nntc_data_audio;
  if ((has_folders || is_text) && !splits->store->schema.is_loaded) NNTC_TRY(fit_schema(splits));
  NNTC_TRY(nntc_splits_fit_preprocessing(splits));
  nntc_data_options options = nntc_splits_options_for(splits, source.kind);
  const nntc_status status = open_to_predict(splits, source, &options, dataset);
  if (status != NNTC_BAD_DATA || !nntc_ends_with(nntc_error_message(), NNTC_NOT_AN_ARRAY)) return status;
  if (!splits->store->schema.table.count || !is_one_file(&source)) {
    nntc_error_append("nor is it a PNG, JPEG or BMP, a sound file, or named .csv, .tsv or .txt");
    return status;
  }

  /* A model that was trained on a table takes one under any name. */
  source.kind = &nntc_data_csv;
  options = nntc_splits_options_for(splits, source.kind);
  return open_to_predict(splits, source, &options, dataset);
}

void nntc_splits_close_described(nntc_splits *splits) {
  for (nntc_dataset *dataset = splits->datasets; dataset < splits->datasets + NNTC_SPLITS; dataset++) {
    if (dataset->state && dataset->source.kind->keys) nntc_dataset_close(dataset);
  }
}

void nntc_splits_adopt_schema(nntc_splits *splits, nntc_schema *schema) {
  const size_t inputs = (size_t)nntc_ports_elements(splits->module->ports[NNTC_PORT_INPUT]);
  const nntc_schema old = splits->store->schema;
  splits->store->schema.input_ranges = schema->input_ranges;
  splits->store->has_warned_of_input_range = false;
  if (nntc_schema_is_empty(schema)) {
    splits->store->schema.is_target_fixed |= schema->is_target_fixed;
    splits->store->schema.is_revision_1 |= schema->is_revision_1 && nntc_schema_is_empty(&splits->store->schema);
    return;
  }
  if (schema->classes.count > (size_t)nntc_class_capacity(splits->module->ports[NNTC_PORT_OUTPUT].items)) {
    schema->classes.count = 0;
  }
  if ((size_t)nntc_encoded_sample_elements(&schema->table) != inputs) schema->table = (nntc_table_encoding){0};
  if (schema->columns.count != (schema->table.count ? schema->table.count : inputs)) schema->columns.count = 0;
  if (schema->target_mean.count != (size_t)splits->module->ports[NNTC_PORT_OUTPUT].items->info.elements) {
    schema->target_mean.count = schema->target_deviation.count = 0;
  }
  if (schema->column_mean.count != inputs) schema->column_mean.count = schema->column_deviation.count = 0;
  schema->is_loaded = true;
  splits->store->schema = *schema;
  *schema = old;
  nntc_splits_close_described(splits);
}

const char *nntc_splits_class_name(const nntc_splits *splits, size_t index) {
  nntc_texts names = splits->store->schema.classes;
  for (int split = 0; !names.count && split < NNTC_SPLITS; split++) {
    names = splits->configs[split].options.classes;
  }
  return index < names.count ? names.items[index] : NULL;
}

void nntc_splits_close(nntc_splits *splits) {
  for (int split = 0; split < NNTC_SPLITS; split++) nntc_dataset_close(&splits->datasets[split]);
  nntc_workspace_release(&splits->frame_rows);
}
