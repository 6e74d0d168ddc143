#include "nntrainer-c/config/settings.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "nntrainer-c/data/array_header.h"
#include "nntrainer-c/files/io.h"

static const char *const losses[] = {
    [NNTC_LOSS_NONE] = "none", [NNTC_LOSS_MSE] = "mse", [NNTC_LOSS_CROSS] = "cross", [NNTC_LOSS_KLD] = "kld", NULL};

/* NNTrainer's "<weights>-<activations>". */
static nntc_status parse_tensor_type_key(const nntc_key *key, char *text, nntc_region *region, void *config) {
  nntc_model_config *model = config;
  char *activations = strchr(text, '-');
  if (!activations) return NNTC_FAIL(NNTC_BAD_MODEL, "give the dtypes of weights and activations, such as QINT8-FP32");
  *activations++ = '\0';
  nntc_format format;
  NNTC_TRY(nntc_parse_format(region->context, nntc_trim(activations), &format));
  NNTC_TRY(nntc_parse_format_key(key, nntc_trim(text), region, &model->model_tensor_type));
  model->activation_type = format.dtype;
  if (format.dtype != &nntc_dtype_fp32) {
    nntc_log(region->context, "%s: activations are computed in fp32, not %s", key->name, format.dtype->name);
  }
  return NNTC_OK;
}

const nntc_key nntc_model_keys[] = {
    {NNTC_KEY_TEXT(nntc_model_config, type), .help = "Has no effect, as in NNTrainer."},
    {NNTC_KEY_INT(nntc_model_config, epochs), .bounds = &nntc_positive, .fallback = "1",
     .help = "Passes over [train_set]."},
    {NNTC_KEY_INT(nntc_model_config, batch_size), .bounds = &nntc_positive, .fallback = "1",
     .help = "Samples in a step."},
    {NNTC_KEY_CHOICE(nntc_model_config, loss), .choices = losses, .fallback = "none",
     .help = "Put behind each output that is not a loss layer. cross takes over the output's softmax or sigmoid."},
    {NNTC_KEY_INT(nntc_model_config, seed), .bounds = &(const nntc_bounds){0, 0x1p63, "at least 0"}, .fallback = "0",
     .help = "Decides the initial weights, the shuffling and dropout."},
    {NNTC_KEY_INT(nntc_model_config, threads), .bounds = &(const nntc_bounds){1, NNTC_MAX_THREADS, "from 1 to 64"},
     .help = "Default: one for each available core, up to 8."},
    {NNTC_KEY_BYTES(nntc_model_config, memory_budget), .bounds = &nntc_positive,
     .help = "A model whose pool would be larger is refused before it is allocated."},
    {NNTC_KEY_BOOL(nntc_model_config, memory_optimization), .fallback = "true",
     .help = "Lets tensors reuse each other's memory. It never changes a result."},
    {NNTC_KEY_REAL(nntc_model_config, clip_grad_by_norm), .bounds = &nntc_non_negative,
     .help = "Scales gradients down so that their joint norm is at most this. It replaces the layers' own values."},
    {NNTC_KEY_BOOL(nntc_model_config, drop_last), .fallback = "false", .help = "Sets drop_last in every dataset."},
    {NNTC_KEY_TEXT(nntc_model_config, save_path),
     .help = "Weights are saved here after each epoch, and on an early stop."},
    {NNTC_KEY_TEXT(nntc_model_config, save_best_path),
     .help = "Weights are saved here when the accuracy on [valid_set] rises, or stays while the loss falls."},
    {NNTC_KEY_FORMAT(nntc_model_config, save_dtype), .help = "Matrices and filters are saved in it."},
    {NNTC_KEY_FORMAT(nntc_model_config, frozen_dtype), .help = "Frozen matrices and filters stay in it in memory."},
    {.name = "model_tensor_type",
     .parse = parse_tensor_type_key,
     .help =
         "Such as QINT8-FP32. The first part is the weight_dtype of layers that get no other. Activations stay fp32."},
    {NNTC_KEY_BOOL(nntc_model_config, continue_train), .fallback = "false",
     .help = "Training goes on with the counters and moments of an earlier run, or of a loaded .bin file."},
    {NNTC_KEY_TEXTS(nntc_model_config, input_layers), .help = "The order of the inputs. It must list them all."},
    {NNTC_KEY_TEXTS(nntc_model_config, label_layers), .help = "The order of the labels. It must list them all."},
    {0},
};

const nntc_key nntc_data_keys[] = {
    {NNTC_KEY_CHOICE(nntc_data_config, type), .choices = nntc_array_format_names, .required = true,
     .help = "The format of the inputs. Either may be gzipped."},
    {NNTC_KEY_TEXT(nntc_data_config, path), .required = true, .help = "The inputs; a list if the model has several."},
    {NNTC_KEY_TEXT(nntc_data_config, label_path), .required = true,
     .help = "Likewise the labels: class indices, or values shaped like the output."},
    {NNTC_KEY_BOOL(nntc_data_config, shuffle), .help = "A new order for each epoch. Default: true for [train_set]."},
    {NNTC_KEY_BOOL(nntc_data_config, drop_last), .fallback = "false", .help = "Leaves out a last, smaller batch."},
    {NNTC_KEY_INT(nntc_data_config, buffer_size), .bounds = &nntc_positive, .help = "Has no effect."},
    {0},
};

const char *const nntc_split_sections[NNTC_SPLITS] = {"train_set", "valid_set", "test_set"};

static const char model_name[] = "Model", optimizer_name[] = "Optimizer", schedule_name[] = "LearningRateScheduler";

const char *nntc_reserved_name_like(const char *name) {
  nntc_suggestion suggestion = {.unknown = name};
  nntc_suggestion_offer(&suggestion, model_name);
  nntc_suggestion_offer(&suggestion, optimizer_name);
  nntc_suggestion_offer(&suggestion, schedule_name);
  for (int split = 0; split < NNTC_SPLITS; split++) nntc_suggestion_offer(&suggestion, nntc_split_sections[split]);
  return suggestion.nearest;
}

bool nntc_section_is_reserved(const nntc_section *section) {
  const char *nearest = nntc_reserved_name_like(section->name);
  return nearest && nntc_same_name(nearest, section->name);
}

const char *nntc_resolve_path(const nntc_document *document, const char *path, bool for_reading, nntc_region *region) {
  if (path[0] == '/' || !document->folder) return path;
  const char *beside_ini = nntc_region_join(region, document->folder, "/", path);
  if (!beside_ini || !for_reading || access(path, F_OK) != 0) return beside_ini;
  if (access(beside_ini, F_OK) != 0) return path;
  if (!nntc_is_same_file(path, beside_ini)) {
    nntc_log(region->context, "reading %s, not the %s of the working directory", beside_ini, path);
  }
  return beside_ini;
}

/* The `type` key selects the table that the rest of its section is checked against. */
typedef struct {
  const char *type;
} typed_section;

static const nntc_key type_keys[] = {{NNTC_KEY_TEXT(typed_section, type)}, {0}};

static nntc_status parse_optimizer(nntc_settings *settings, const nntc_section *section, nntc_region *region) {
  const nntc_entry *type = nntc_section_find(section, "type");
  nntc_optimizer *optimizer = &settings->optimizer;
  NNTC_TRY(nntc_blame(nntc_find_optimizer_type(type ? type->value : "adam", &optimizer->type), section, "type"));
  nntc_schedule_config *rate = &settings->schedule.config;
  const nntc_key_group groups[] = {
      {type_keys, &(typed_section){0}}, {nntc_optimizer_rate_keys, rate}, {optimizer->type->keys, &optimizer->config}};
  NNTC_TRY(nntc_section_parse(section, groups, NNTC_COUNT(groups), region));

  if (!nntc_section_find(section, "learning_rate")) rate->learning_rate = optimizer->type->default_learning_rate;
  if ((rate->decay_rate > 0) != (rate->decay_steps > 0)) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "give both decay_rate and decay_steps, or neither"), section, NULL);
  }
  return nntc_find_schedule_type(rate->decay_steps ? "exponential" : "constant", &settings->schedule.type);
}

static nntc_status parse_schedule(nntc_settings *settings, const nntc_section *section, const nntc_section *optimizer,
                                  nntc_region *region) {
  nntc_schedule *schedule = &settings->schedule;
  if (schedule->config.decay_steps) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "it conflicts with [%s]", section->name), optimizer, "decay_steps");
  }
  if (optimizer && nntc_section_find(optimizer, "learning_rate")) {
    nntc_log(region->context, "[%s] learning_rate has no effect, because [%s] sets the rate", optimizer->name,
             section->name);
  }
  const nntc_entry *type = nntc_section_find(section, "type");
  if (!type) return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "the key 'type' is required"), section, NULL);
  NNTC_TRY(nntc_blame(nntc_find_schedule_type(type->value, &schedule->type), section, "type"));
  const nntc_key_group groups[] = {{type_keys, &(typed_section){0}}, {schedule->type->keys, &schedule->config}};
  NNTC_TRY(nntc_section_parse(section, groups, NNTC_COUNT(groups), region));
  return schedule->type->check ? nntc_blame(schedule->type->check(&schedule->config), section, NULL) : NNTC_OK;
}

static nntc_status parse_data(nntc_settings *settings, nntc_split split, nntc_region *region) {
  nntc_data_config *data = &settings->data[split];
  data->section = nntc_document_find(settings->document, nntc_split_sections[split]);
  if (!data->section) return NNTC_OK;
  data->shuffle = split == NNTC_TRAIN_SET;
  NNTC_TRY(nntc_section_parse(data->section, &(nntc_key_group){nntc_data_keys, data}, 1, region));
  data->drop_last |= settings->model.drop_last;
  return NNTC_OK;
}

static nntc_status resolve_destination(const nntc_document *document, const char **path, nntc_region *region) {
  if (!*path) return NNTC_OK;
  *path = nntc_resolve_path(document, *path, false, region);
  return *path ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_settings_parse(nntc_settings *settings, const nntc_document *document, nntc_region *region) {
  *settings = (nntc_settings){.document = document, .model_section = nntc_document_find(document, model_name)};
  if (!settings->model_section) {
    return nntc_blame_document(NNTC_FAIL(NNTC_BAD_MODEL, "there is no [Model] section"), document);
  }
  NNTC_TRY(
      nntc_section_parse(settings->model_section, &(nntc_key_group){nntc_model_keys, &settings->model}, 1, region));
  NNTC_TRY(resolve_destination(document, &settings->model.save_path, region));
  NNTC_TRY(resolve_destination(document, &settings->model.save_best_path, region));

  const nntc_section *optimizer = nntc_document_find(document, optimizer_name);
  const nntc_section *schedule = nntc_document_find(document, schedule_name);
  if (optimizer) NNTC_TRY(parse_optimizer(settings, optimizer, region));
  if (schedule) NNTC_TRY(parse_schedule(settings, schedule, optimizer, region));
  for (int split = 0; split < NNTC_SPLITS; split++) NNTC_TRY(parse_data(settings, (nntc_split)split, region));
  return NNTC_OK;
}
