/* Warns about networks that are valid, but probably not what was meant. */
#ifndef NNTC_FRONTENDS_INI_LINT_H
#define NNTC_FRONTENDS_INI_LINT_H

#include "nntrainer-c/frontends/ini/network.h"
#include "tensor/integer/fixed_point.h"

void nntc_lint(const nntc_network *network, const nntc_settings *settings, const nntc_context *context);

/* Whether a layer outputs the values of its one input, but for its activation and outside training. */
bool nntc_is_pass_through(const nntc_node *node);

/* Returns the layer whose activation gives the values that an output's loss takes, or null. */
const nntc_node *nntc_last_activated(const nntc_network *network, const nntc_node *output);

/* Returns the range of an activation function. */
nntc_interval nntc_activation_range(int activation);

#endif
