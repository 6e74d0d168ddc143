#include "nntrainer-c/data/config.h"

#include <string.h>

const nntc_key nntc_data_keys[] = {
    {NNTC_KEY_CHOICE(nntc_data_config, type), NNTC_CHOICES(nntc_data_kind_names), .required = true,
     NNTC_HELP("The [format](data.md) of the samples.")},
    {NNTC_KEY_TEXT(nntc_data_config, path), .alias = "dir_path",
     NNTC_HELP("The file or folder. For npy and idx, that of the inputs; a list if the model has several.")},
    {NNTC_KEY_TEXT(nntc_data_config, label_path),
     NNTC_HELP("For npy and idx, the file or files of the labels: class indices, or values shaped like the output. "
               "For dir, a folder of [masks](recipes.md#segmentation).")},
    {NNTC_KEY_BOOL(nntc_data_config, shuffle),
     NNTC_HELP("Reshuffles the samples in each epoch. Default: true for [train_set].")},
    {NNTC_KEY_BOOL(nntc_data_config, drop_last), .default_value = "false",
     NNTC_HELP("Drops the last batch if it is incomplete.")},
    {NNTC_KEY_INT(nntc_data_config, buffer_size), .bounds = &nntc_positive, NNTC_HELP("Has no effect.")},
    {0},
};

static nntc_status check_presence(const nntc_data_config *data, const char *key, bool is_given, bool is_needed) {
  if (is_given == is_needed) return NNTC_OK;
  if (is_needed) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the key '%s' is required", key), data->section, NULL);
  }
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "type = %s takes none", nntc_data_kind_names[data->type]),
                           data->section, key);
}

static bool takes_option(const nntc_data_kind *kind, const nntc_key *key) {
  bool takes = strcmp(key->name, "classes") == 0;
  for (size_t i = 0; kind->keys && kind->keys[i]; i++) takes |= strcmp(kind->keys[i], key->name) == 0;
  return takes;
}

/* Options that a section leaves out are those of [train_set], so that all sets are prepared alike. */
static nntc_status parse_data_keys(nntc_data_config *data, const nntc_data_config *training, nntc_region *region) {
  const nntc_key_group groups[] = {{nntc_data_keys, data}, {nntc_data_option_keys, &data->options}};
  data->options = data == training || !training->section ? nntc_default_data_options : training->options;
  NNTC_TRY(nntc_section_parse(data->section, groups, NNTC_COUNT(groups), region));
  data->options.header_row_is_hint = !nntc_section_find(data->section, "header_row");
  for (size_t i = 0; i < data->section->entries.count; i++) {
    const char *name = data->section->entries.items[i].key;
    const nntc_key *key = nntc_key_find(nntc_data_option_keys, name);
    if (key && !takes_option(nntc_data_kind_at(data->type), key)) return check_presence(data, name, true, false);
  }
  return NNTC_OK;
}

static nntc_status parse_split(nntc_data_config *configs, nntc_split split, const nntc_settings *settings,
                               nntc_region *region) {
  nntc_data_config *data = &configs[split];
  *data = (nntc_data_config){nntc_document_find(settings->document, nntc_split_sections[split])};
  if (!data->section) return NNTC_OK;
  data->shuffle = split == NNTC_TRAIN_SET;
  NNTC_TRY(parse_data_keys(data, &configs[NNTC_TRAIN_SET], region));
  data->drop_last |= settings->model.drop_last;
  data->generator = settings->document->generators[split];
  const nntc_data_files files = nntc_data_kind_at(data->type)->files;
  NNTC_TRY(check_presence(data, "path", data->path, files != NNTC_NO_FILES));
  if (nntc_data_kind_at(data->type) == &nntc_data_dir) return NNTC_OK; /* Only masks have a label_path. */
  if (split == NNTC_TRAIN_SET && !data->label_path) return NNTC_OK;    /* Calibration needs no labels. */
  return check_presence(data, "label_path", data->label_path, files == NNTC_FILE_PER_PORT);
}

nntc_status nntc_data_configs_parse(nntc_data_config configs[NNTC_SPLITS], const nntc_settings *settings,
                                    nntc_region *region) {
  for (int split = 0; split < NNTC_SPLITS; split++) NNTC_TRY(parse_split(configs, (nntc_split)split, settings, region));
  return NNTC_OK;
}
