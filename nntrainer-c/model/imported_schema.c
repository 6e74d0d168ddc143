#include "nntrainer-c/model/imported_schema.h"

#include "nntrainer-c/frontends/ini/imported.h"

/* A new head has classes of its own. */
static nntc_status adopt(nntc_compiled_model *model, const nntc_imported *imported, nntc_schema *schema) {
  const nntc_network *network = nntc_network_of(model);
  NNTC_TRY_IN(nntc_schema_parse(schema, nntc_backbone_of(imported)->schema), "%s", imported->file->pretrained.path);
  if (network->nodes.items[network->outputs.items[0]].imported != imported || imported->output.count) {
    schema->classes.count = 0;
  }
  nntc_splits_adopt_schema(nntc_splits_of(model), schema);
  return NNTC_OK;
}

nntc_status nntc_adopt_imported_schema(nntc_compiled_model *model) {
  const nntc_network *network = nntc_network_of(model);
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    if (node->type != &nntc_imported_input_layer || node->input_port || !nntc_backbone_of(node->imported)->schema)
      continue;
    nntc_schema schema = {.region.context = model->context};
    const nntc_status status = adopt(model, node->imported, &schema);
    nntc_schema_clear(&schema);
    return status;
  }
  return NNTC_OK;
}
