/* Lowers layers to ops. A failure is recorded in the graph, whose `layer` names where it occurred. */
#ifndef NNTC_FRONTENDS_INI_LOWER_H
#define NNTC_FRONTENDS_INI_LOWER_H

#include "nntrainer-c/frontends/ini/model.h"

/* The forward function of an nntc_ini_model. The module's options are the set of NNTrainer's formulas that hold. */
void nntc_lower_network(const nntc_module *module, nntc_trace *trace);

#endif
