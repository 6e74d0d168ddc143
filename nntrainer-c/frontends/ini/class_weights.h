/* Gives [Model] class_weights to the outputs that have a cross-entropy. */
#ifndef NNTC_FRONTENDS_INI_CLASS_WEIGHTS_H
#define NNTC_FRONTENDS_INI_CLASS_WEIGHTS_H

#include "nntrainer-c/frontends/ini/model.h"

/* It needs the shapes of the ports. It also refuses the keys of a loss that no output has. */
nntc_status nntc_ini_set_class_weights(nntc_ini_model *ini);

/* Returns a checksum of the keys of [Model] that bear on a loss, or 0 if they are at their defaults. */
int64_t nntc_loss_checksum(const nntc_settings *settings);

#endif
