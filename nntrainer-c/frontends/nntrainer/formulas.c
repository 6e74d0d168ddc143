#include "nntrainer-c/frontends/nntrainer/formulas.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

static bool is_bin_path(const char *path) { return path && nntc_ends_with(path, ".bin"); }

nntc_formulas nntc_initial_formulas(const nntc_settings *settings) {
  const nntc_model_config *model = &settings->model;
  const bool saves_bin =
      settings->document->is_nntrainer || is_bin_path(model->save_path) || is_bin_path(model->save_best_path);
  return (nntc_formulas){.nntrainer = saves_bin ? NNTC_ALL_FORMULAS : 0, .saves_bin = saves_bin};
}

/* The formulas of layers that lack the key. */
static unsigned unstated(const nntc_ini_model *ini) { return ini->used_formulas[NNTC_FORMULA_UNSTATED]; }

typedef struct {
  unsigned stated, nntrainer;
  bool has_reverse_weights;
} file_formulas;

static nntc_status parse_record(const char *text, file_formulas *file) {
  for (unsigned formula = 1; formula & NNTC_ALL_FORMULAS; formula *= 2) {
    const char *name = nntc_formula_name(formula);
    const size_t length = strlen(name);
    if (strncmp(text, name, length) != 0) continue;
    const bool is_standard = strncmp(text + length, "=true", strlen("=true")) == 0;
    if (!is_standard && strncmp(text + length, "=false", strlen("=false")) != 0) break;
    text += length + strlen(is_standard ? "=true" : "=false");
    text += *text == ' ';
    file->stated |= formula;
    if (!is_standard) file->nntrainer |= formula;
  }
  return *text ? NNTC_FAIL(NNTC_BAD_DATA, "it records an unknown formula: '%.40s'", text) : NNTC_OK;
}

static nntc_status read_formulas(const nntc_weight_file *file, file_formulas *found) {
  const char *record = nntc_safetensors_metadata(file, NNTC_FORMULAS_KEY);
  const unsigned implied = file->info.format_version && !record ? NNTC_ALL_FORMULAS : 0;
  *found = (file_formulas){implied, implied};
  for (size_t i = 0; i < file->stored_count; i++) {
    found->has_reverse_weights |= strstr(file->tensors[i].info.name, "_reverse") != NULL;
  }
  if (record) NNTC_TRY_IN(parse_record(record, found), "%s", file->path);
  return NNTC_OK;
}

static void take(nntc_formulas *formulas, const file_formulas *file, unsigned which) {
  formulas->nntrainer = (formulas->nntrainer & ~which) | (file->nntrainer & which);
  formulas->from_files |= which;
}

nntc_status nntc_apply_formula_record(const char *text, nntc_formulas *formulas) {
  file_formulas record = {0};
  NNTC_TRY(parse_record(text, &record));
  take(formulas, &record, record.stated);
  return NNTC_OK;
}

/* All files must agree on the formulas of the inputs. For bidirectional layers the last file with their weights
 * decides; if that is from elsewhere, a file that was trained over it does. */
nntc_status nntc_formulas_after_load(const nntc_ini_model *ini, nntc_paths paths, bool partial, bool has_trained,
                                     nntc_formulas *formulas) {
  const nntc_settings *settings = &ini->settings;
  const bool saves_bin = settings->formulas.saves_bin;
  const unsigned trained = partial && has_trained ? NNTC_ALL_FORMULAS : 0;
  *formulas = partial ? settings->formulas : (nntc_formulas){saves_bin ? NNTC_ALL_FORMULAS : 0, .saves_bin = saves_bin};
  bool lacks_final_states = !partial;
  for (size_t i = 0; i < paths.count; i++) {
    const nntc_file from = nntc_paths_at(&paths, i);
    file_formulas file = {NNTC_ALL_FORMULAS, NNTC_ALL_FORMULAS, true};
    if (paths.opened[i]) NNTC_TRY(read_formulas(paths.opened[i], &file));
    const unsigned of_inputs = file.stated & (NNTC_UNIT_VARIANCE | NNTC_PER_SAMPLE);
    const unsigned settled = (formulas->from_files | trained) & unstated(ini);
    const unsigned conflicts = of_inputs & settled & (file.nntrainer ^ formulas->nntrainer);
    if (conflicts) {
      return NNTC_FAIL(NNTC_BAD_DATA, "%s: it and the other weights differ in %s; set that key on the input layer",
                       nntc_file_name(&from), nntc_formula_name(conflicts));
    }
    take(formulas, &file, of_inputs | (file.nntrainer & NNTC_DECLARED_ORDER));
    lacks_final_states |= file.has_reverse_weights;
    if (lacks_final_states && (file.stated & NNTC_FINAL_STATES)) {
      take(formulas, &file, NNTC_FINAL_STATES);
      lacks_final_states = false;
    }
  }
  if (!lacks_final_states || !(unstated(ini) & NNTC_FINAL_STATES) || settings->document->is_nntrainer) return NNTC_OK;
  const nntc_file last = nntc_paths_at(&paths, paths.count - 1);
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "%s: weights from elsewhere do not tell what a bidirectional layer outputs; set its final_states to "
                   "true for h_n, or to false for output[:, -1]",
                   nntc_file_name(&last));
}

/* Readers of versions 1 and 2 take NNTrainer's formula for every layer that lacks the key. */
nntc_formula_record nntc_formula_record_of(const nntc_ini_model *ini, unsigned nntrainer) {
  const unsigned *used = ini->used_formulas;
  const nntc_network *network = &ini->network;
  const bool has_ambiguous_order = network->has_ambiguous_inputs || network->has_ambiguous_labels;
  const unsigned by_default = unstated(ini) | (has_ambiguous_order ? nntrainer & NNTC_DECLARED_ORDER : 0);
  const unsigned falses = (by_default & nntrainer) | (~by_default & used[NNTC_FORMULA_NNTRAINER]);
  nntc_formula_record record = {.version = unstated(ini) & ~nntrainer ? "3" : NULL};
  for (unsigned formula = 1; formula & NNTC_ALL_FORMULAS; formula *= 2) {
    if (!(formula & (by_default | falses | used[NNTC_FORMULA_STANDARD]))) continue;
    char word[32];
    (void)snprintf(word, sizeof word, "%s=%s", nntc_formula_name(formula), formula & falses ? "false" : "true");
    nntc_list_item(record.text, sizeof record.text, " ", word);
  }
  return record;
}

nntc_status nntc_check_formulas_fit_bin(const nntc_ini_model *ini, nntc_formulas formulas) {
  const unsigned standard = unstated(ini) & ~formulas.nntrainer;
  if (!standard) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL,
                   "a .bin file cannot record that the weights need %s = true; name it .safetensors, or set that key",
                   nntc_formula_name(standard));
}
