/* The INI front end: a description, parsed into settings and a module. */
#ifndef NNTC_FRONTENDS_INI_MODEL_H
#define NNTC_FRONTENDS_INI_MODEL_H

#include "graph/module.h"
#include "nntrainer-c/frontends/ini/network.h"
#include "nntrainer-c/passes/fine_tuning.h"
#include "nntrainer-c/passes/quantization/setup.h"

typedef struct {
  nntc_region region; /* Holds this struct itself. */
  nntc_settings settings;
  nntc_network network;
  nntc_module module;
  unsigned used_formulas[NNTC_FORMULA_NNTRAINER + 1]; /* Those that the layers use, by what their keys state. */
} nntc_ini_model;

/* Parses the reserved sections. The result is independent of the document. */
nntc_status nntc_ini_model_create(const nntc_document *document, nntc_ini_model **ini);
void nntc_ini_model_destroy(nntc_ini_model *ini);

/* Parses the layers, and makes the module. */
nntc_status nntc_ini_model_build(nntc_ini_model *ini, nntc_mode mode);

/* Fails if the description lacks the loss or the optimizer that the phase needs. */
nntc_status nntc_ini_check_phase(const nntc_ini_model *ini, nntc_phase phase);

/* Returns the formulas of layers whose result would change under these. */
unsigned nntc_ini_changed_formulas(const nntc_ini_model *ini, nntc_formulas formulas);

/* Sessions that exist keep the formulas that they have. Going back to earlier formulas cannot fail. */
nntc_status nntc_ini_set_formulas(nntc_ini_model *ini, nntc_formulas formulas);

/* Returns the checksums of what the layers compute, under the present formulas. */
static inline nntc_metadata nntc_ini_computations(const nntc_ini_model *ini) {
  return ini->network.computations_under[ini->settings.formulas.nntrainer & NNTC_LAYER_FORMULAS];
}

/* These return the options that the keys of [Model] select. */
nntc_integer_setup nntc_ini_integer_setup(const nntc_ini_model *ini, nntc_mode mode);
nntc_fine_tuning nntc_ini_fine_tuning(const nntc_ini_model *ini);

#endif
