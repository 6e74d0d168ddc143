/* Imported networks in a build with neither -Donnx nor -Dtext. No file opens there, so no node is ever imported. */
#include "nntrainer-c/frontends/ini/imported.h"

const nntc_layer_type nntc_imported_layer = {.name = "backbone"};
const nntc_layer_type nntc_imported_input_layer = {.name = "input"};
const nntc_layer_type nntc_imported_output_layer = {.name = "output"};

/* Opening the file fails with the name of the option that its format needs. */
nntc_status nntc_parse_imported(nntc_network *network, nntc_node node, nntc_settings *settings, nntc_region *region) {
  nntc_open_backbone *file;
  const nntc_status status = nntc_backbones_open(settings->document, node.section, (nntc_texts){0}, &file);
  return node.section->line ? nntc_locate_error(status, node.section, NULL) : status;
}

nntc_status nntc_open_first_imported(const nntc_document *document, nntc_region *work, nntc_open_backbone **file) {
  *file = NULL;
  return NNTC_OK;
}

nntc_logits nntc_logits_behind(nntc_graph *g, nntc_value y, int activation) { return (nntc_logits){y}; }

/* The rest are called only for imported nodes. */

nntc_status nntc_add_imported_outputs(nntc_network *network, size_t index, const nntc_document *document,
                                      nntc_region *region) {
  return NNTC_OK;
}

nntc_status nntc_list_imported_layers(const nntc_network *network, const nntc_document *document, nntc_region *region,
                                      nntc_module *module) {
  return NNTC_OK;
}

void nntc_describe_imported_port(const nntc_node *node, nntc_port *port) {}

nntc_value nntc_convert_for_reader(nntc_builder *b, const nntc_node *reader, size_t input, const nntc_node *source,
                                   nntc_value x) {
  return x;
}
