/* Layer types of the application's own. nntc/layer.h says what each function does. */
#ifndef NNTC_FRONTENDS_INI_CUSTOM_LAYERS_H
#define NNTC_FRONTENDS_INI_CUSTOM_LAYERS_H

#include "layers/layer.h"

nntc_status nntc_register_layer(nntc_context *context, const nntc_layer_descriptor *descriptor);

/* Returns whether the builder has no error and the values are its own. Otherwise it fails the graph. */
bool nntc_custom_values_exist(nntc_builder *b, const nntc_value *values, size_t count);

const char *nntc_custom_text(nntc_builder *b, const char *key);
double nntc_custom_number(nntc_builder *b, const char *key);
nntc_value nntc_custom_weight(nntc_builder *b, const char *name, nntc_shape shape, const char *initializer);
nntc_value nntc_custom_sublayer(nntc_builder *b, const char *name, const char *type, const char *keys,
                                const nntc_value *inputs, size_t input_count);

#endif
