#include "nntrainer-c/frontends/ini/settings.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/ini/expand.h"

const char *const nntc_split_sections[NNTC_SPLITS] = {"train_set", "valid_set", "test_set"};

int nntc_split_of_section(const char *name) {
  int split = 0;
  while (split < NNTC_SPLITS && !nntc_same_name(name, nntc_split_sections[split])) split++;
  return split;
}

const char *nntc_reserved_name_like(const char *name) {
  nntc_suggestion suggestion = {.unknown = name};
  nntc_suggestion_offer(&suggestion, NNTC_MODEL_SECTION);
  nntc_suggestion_offer(&suggestion, NNTC_OPTIMIZER_SECTION);
  nntc_suggestion_offer(&suggestion, NNTC_SCHEDULE_SECTION);
  nntc_suggestion_offer(&suggestion, NNTC_OLD_DATA_SECTION);
  for (int split = 0; split < NNTC_SPLITS; split++) nntc_suggestion_offer(&suggestion, nntc_split_sections[split]);
  return suggestion.nearest;
}

bool nntc_section_is_reserved(const nntc_section *section) {
  const char *nearest = nntc_reserved_name_like(section->name);
  if (!nearest || !nntc_same_name(nearest, section->name)) return false;
  /* A layer may be called "dataset". */
  return !nntc_same_name(nearest, NNTC_OLD_DATA_SECTION) || nntc_section_find(section, "TrainData") ||
         !nntc_section_find(section, "type");
}

/* The `type` key selects the table that the rest of its section is checked against. */
typedef struct {
  const char *type;
} typed_section;

static const nntc_key type_keys[] = {{NNTC_KEY_TEXT(typed_section, type)}, {0}};

static nntc_status parse_schedule_keys(nntc_schedule *schedule, const nntc_section *section, nntc_key_group others,
                                       nntc_region *region) {
  const nntc_key_group groups[] = {{type_keys, &(typed_section){0}}, {schedule->type->keys, &schedule->config}, others};
  NNTC_TRY(nntc_section_parse(section, groups, NNTC_COUNT(groups), region));
  return schedule->type->check ? nntc_locate_error(schedule->type->check(&schedule->config), section, NULL) : NNTC_OK;
}

/* NNTrainer saves numbers with six decimals, which turns its own default epsilon into an impossible zero. */
static void restore_epsilon(const nntc_section *section, const nntc_optimizer_type *type, const nntc_context *context) {
  nntc_entry *entry = nntc_section_find(section, "epsilon");
  const nntc_key *key = nntc_key_find(type->keys, "epsilon");
  if (!entry || !key || strcmp(entry->value, "0.000000") != 0) return;
  nntc_warn(context, "[%s] epsilon was rounded to zero when it was saved; using %s", section->name, key->default_value);
  entry->value = key->default_value;
}

static nntc_status parse_optimizer(nntc_settings *settings, const nntc_section *section, nntc_region *region) {
  const nntc_entry *type = nntc_section_find(section, "type");
  nntc_optimizer *optimizer = &settings->optimizer;
  NNTC_TRY(nntc_locate_error(nntc_find_optimizer_type(type ? type->value : "adam", &optimizer->type), section, "type"));
  restore_epsilon(section, optimizer->type, region->context);

  /* NNTrainer saves a scheduler's keys here, without its type. */
  if (nntc_section_find(section, "max_learning_rate")) {
    return nntc_locate_error(
        NNTC_FAIL(NNTC_BAD_MODEL, "it belongs in [" NNTC_SCHEDULE_SECTION "], with type = cosine or linear"), section,
        "max_learning_rate");
  }
  if (nntc_section_find(section, "iteration") && !nntc_document_find(settings->document, NNTC_SCHEDULE_SECTION)) {
    NNTC_TRY(nntc_find_schedule_type("step", &settings->schedule.type));
    return parse_schedule_keys(&settings->schedule, section,
                               (nntc_key_group){optimizer->type->keys, &optimizer->config}, region);
  }
  nntc_schedule_config *rate = &settings->schedule.config;
  const nntc_key_group groups[] = {
      {type_keys, &(typed_section){0}}, {nntc_optimizer_rate_keys, rate}, {optimizer->type->keys, &optimizer->config}};
  NNTC_TRY(nntc_section_parse(section, groups, NNTC_COUNT(groups), region));

  if (!nntc_section_find(section, "learning_rate")) rate->learning_rate = optimizer->type->default_learning_rate;
  if ((float)rate->learning_rate == 0 && !nntc_document_find(settings->document, NNTC_SCHEDULE_SECTION)) {
    nntc_warn(region->context, "[%s] learning_rate is 0, so the weights will not change", section->name);
  }
  if ((rate->decay_rate > 0) != (rate->decay_steps > 0)) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "give both decay_rate and decay_steps, or neither"), section,
                             NULL);
  }
  return nntc_find_schedule_type(rate->decay_steps ? "exponential" : "constant", &settings->schedule.type);
}

static nntc_status parse_schedule(nntc_settings *settings, const nntc_section *section, const nntc_section *optimizer,
                                  nntc_region *region) {
  nntc_schedule *schedule = &settings->schedule;
  if (schedule->config.decay_steps) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it conflicts with [%s]", section->name), optimizer,
                             "decay_steps");
  }
  if (optimizer && nntc_section_find(optimizer, "learning_rate")) {
    nntc_warn(region->context, "[%s] learning_rate has no effect, because [%s] sets the rate", optimizer->name,
              section->name);
  }
  const nntc_entry *type = nntc_section_find(section, "type");
  if (!type) return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the key 'type' is required"), section, NULL);
  NNTC_TRY(nntc_locate_error(nntc_find_schedule_type(type->value, &schedule->type), section, "type"));
  return parse_schedule_keys(schedule, section, (nntc_key_group){0}, region);
}

static nntc_status check_rates(const nntc_schedule *schedule, const nntc_section *optimizer,
                               const nntc_section *scheduler) {
  if (schedule->config.warmup_steps && schedule->config.warmup_epochs > 0) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "give warmup_steps or warmup_epochs, not both"),
                             scheduler ? scheduler : optimizer, NULL);
  }
  if (!schedule->config.learning_rate_for.count || nntc_schedule_base_rate(schedule) > 0) return NNTC_OK;
  return nntc_locate_error(
      NNTC_FAIL(NNTC_BAD_MODEL, "it needs a learning rate above 0; to train only some weights, set [Model] train"),
      optimizer, "learning_rate_for");
}

static nntc_status resolve_destination(const nntc_document *document, const char **path, nntc_region *region) {
  if (!*path) return NNTC_OK;
  *path = nntc_resolve_path(document, *path, false, region);
  return *path ? NNTC_OK : NNTC_NO_MEMORY;
}

/* A model that imports a network has the default optimizer, as that file has by itself. */
static const nntc_section *find_optimizer(const nntc_document *document) {
  static const nntc_section defaults = {.name = NNTC_OPTIMIZER_SECTION};
  const nntc_section *stated = nntc_document_find(document, NNTC_OPTIMIZER_SECTION);
  for (size_t i = 0; !stated && i < document->sections.count; i++) {
    if (nntc_section_imports(&document->sections.items[i])) return &defaults;
  }
  return stated;
}

nntc_status nntc_settings_parse(nntc_settings *settings, const nntc_document *document, nntc_region *region) {
  NNTC_TRY(nntc_document_expand(document, region, &document));
  *settings = (nntc_settings){.document = document, .model_section = nntc_document_find(document, NNTC_MODEL_SECTION)};
  for (size_t i = 0; !settings->model_section && i < document->sections.count; i++) {
    const nntc_section *section = &document->sections.items[i];
    const char *reserved = nntc_reserved_name_like(section->name);
    if (!reserved || strcmp(reserved, NNTC_MODEL_SECTION) != 0) continue;
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "did you mean [Model]?"), section, NULL);
  }
  if (!settings->model_section) {
    return nntc_locate_error_in_file(NNTC_FAIL(NNTC_BAD_MODEL, "there is no [Model] section"), document);
  }
  NNTC_TRY(
      nntc_section_parse(settings->model_section, &(nntc_key_group){nntc_model_keys, &settings->model}, 1, region));
  NNTC_TRY(resolve_destination(document, &settings->model.save_path, region));
  NNTC_TRY(resolve_destination(document, &settings->model.save_best_path, region));
  NNTC_TRY(resolve_destination(document, &settings->model.checkpoint_path, region));
  if (settings->model.fsu && !settings->model.swap_dir) {
    settings->model.swap_dir = settings->model.fsu_path ? settings->model.fsu_path : ".";
  }
  NNTC_TRY(resolve_destination(document, &settings->model.swap_dir, region));

  const nntc_section *optimizer = find_optimizer(document);
  const nntc_section *schedule = nntc_document_find(document, NNTC_SCHEDULE_SECTION);
  if (optimizer) NNTC_TRY(parse_optimizer(settings, optimizer, region));
  if (schedule) NNTC_TRY(parse_schedule(settings, schedule, optimizer, region));
  return check_rates(&settings->schedule, optimizer, schedule);
}
