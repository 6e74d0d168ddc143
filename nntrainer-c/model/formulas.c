#include "nntrainer-c/model/formulas.h"

#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/model/reconfigure.h"

static bool has_initial_weights(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (parameter->was_trained || parameter->provenance != NNTC_INITIALIZED) return false;
  }
  return true;
}

nntc_status nntc_formulas_to_save(nntc_compiled_model *model, nntc_paths *from, bool as_bin,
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
