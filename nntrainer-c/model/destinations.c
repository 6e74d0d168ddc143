#include "nntrainer-c/model/destinations.h"

#include <stdio.h>
#include <string.h>

#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"

static const char holds_data[] = "it holds a dataset of the model";

/* A raw data file has no header to know it by. A key may hold one path with commas in it, or a list. */
static nntc_status check_not_listed(const nntc_document *document, const char *text, const char *path,
                                    nntc_region *work) {
  nntc_texts listed = {0};
  if (!text) return NNTC_OK;
  const nntc_key list_key = {.parse = nntc_parse_texts_key};
  if (strchr(text, ',') && nntc_key_assign(&list_key, text, work, &listed) == NNTC_NO_MEMORY) return NNTC_NO_MEMORY;
  for (size_t i = 0; i <= listed.count; i++) {
    const char *data = nntc_resolve_path(document, i ? listed.items[i - 1] : text, true, work);
    NNTC_TRY(data ? nntc_check_distinct(data, path, holds_data) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

static nntc_status check_not_in_datasets(const nntc_document *document, const nntc_data_config *configs,
                                         const char *path, nntc_region *work) {
  for (int split = 0; split < NNTC_SPLITS; split++) {
    NNTC_TRY(check_not_listed(document, configs[split].path, path, work));
    NNTC_TRY(check_not_listed(document, configs[split].label_path, path, work));
  }
  return NNTC_OK;
}

static nntc_status check_not_a_model_file(const nntc_compiled_model *model, const char *path) {
  const nntc_document *document = nntc_settings_of(model)->document;
  const nntc_data_config *configs = nntc_splits_of(model)->configs;
  NNTC_TRY(nntc_check_not_a_backbone(document->backbones, path));
  if (document->file && !nntc_bundle_of(document))
    NNTC_TRY(nntc_check_distinct(document->file, path, "it is the model's INI file"));
  nntc_region work = {.context = &model->store->silent}; /* Opening the dataset logs the warnings. */
  const nntc_status status = check_not_in_datasets(document, configs, path, &work);
  nntc_region_release(&work);
  return status;
}

bool nntc_is_same_destination(const char *a, const char *b) {
  char folders[2][PATH_MAX];
  const char *names[] = {a, b};
  for (int i = 0; i < 2; i++) {
    const char *path = names[i], *slash = strrchr(path, '/');
    if (slash) names[i] = slash + 1;
    (void)snprintf(folders[i], PATH_MAX, "%.*s.", (int)(names[i] - path), path);
  }
  if (strcmp(a, b) == 0 || nntc_is_same_file(a, b)) return true;
  return strcmp(names[0], names[1]) == 0 && nntc_is_same_file(folders[0], folders[1]);
}

nntc_status nntc_check_destination(const nntc_compiled_model *model, const char *path, const char *const *own_key) {
  static const char *const names[] = {"save_path", "save_best_path", "checkpoint_path"};
  const nntc_model_config *keys = &nntc_settings_of(model)->model;
  const char *const *paths[] = {&keys->save_path, &keys->save_best_path, &keys->checkpoint_path};
  for (size_t i = 0; i < NNTC_COUNT(paths); i++) {
    if (paths[i] == own_key || !*paths[i] || !nntc_is_same_destination(*paths[i], path)) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "it is also the %s, which needs a file of its own", names[i]);
  }
  return check_not_a_model_file(model, path);
}
