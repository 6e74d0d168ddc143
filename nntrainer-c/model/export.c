#include "nntrainer-c/model/export.h"

#include "base/text.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/frontends/onnx/export/export.h"
#include "nntrainer-c/model/destinations.h"
#include "nntrainer-c/model/peft_export.h"

#ifdef NNTC_WITH_ONNX
static void find_declarations(const nntc_network *network, nntc_declared_port *inputs, nntc_declared_port *outputs) {
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    if (node->type != &nntc_imported_input_layer) continue;
    nntc_declared_port *port = &inputs[node->input_port];
    port->onnx_type = nntc_backbone_of(node->imported)->inputs.items[node->imported_port].onnx_type;
    if (!node->imported->is_unbatched) port->batch_axis = node->imported->inputs[node->imported_port].batch_axis;
  }
  for (size_t i = 0; i < network->outputs.count; i++) {
    const nntc_node *node = &network->nodes.items[network->outputs.items[i]];
    if (node->type != &nntc_imported_output_layer) continue;
    outputs[i].onnx_type = nntc_backbone_of(node->imported)->outputs.items[node->imported_port].onnx_type;
    const bool is_flattened = network->nodes.items[node->inputs.items[0].node].common.flatten;
    if (is_flattened || node->imported->is_unbatched) continue;
    outputs[i].batch_axis = node->imported->outputs[node->imported_port].batch_axis;
  }
}

static nntc_status write_onnx(nntc_compiled_model *model, const char *path, nntc_export_options options,
                              nntc_region *work) {
  const nntc_ports *ports = nntc_module_of(model)->ports;
  const char *data_path = nntc_region_join(work, path, "", NNTC_ONNX_DATA_SUFFIX);
  nntc_declared_port *inputs =
      NNTC_NEW(work, nntc_declared_port, ports[NNTC_PORT_INPUT].count + ports[NNTC_PORT_OUTPUT].count);
  if (!data_path || !inputs) return NNTC_NO_MEMORY;
  NNTC_TRY_IN(nntc_check_destination(model, data_path, NULL), "%s", data_path);
  nntc_declared_port *outputs = inputs + ports[NNTC_PORT_INPUT].count;
  find_declarations(nntc_network_of(model), inputs, outputs);
  const int64_t limit = options.max_inline_bytes ? options.max_inline_bytes : NNTC_ONNX_MAX_INLINE_BYTES;
  return nntc_export_onnx(&(nntc_export_request){&model->session.compiler, path, inputs, outputs, limit});
}
#else
static nntc_status write_onnx(nntc_compiled_model *model, const char *path, nntc_export_options options,
                              nntc_region *work) {
  return NNTC_FAIL(NNTC_BAD_CALL, "this build has no ONNX support; configure it with -Donnx=enabled");
}
#endif

/* A bundle has no function, since it is saved as weights are. */
static const struct {
  const char *name, *ending; /* A folder has no ending. */
  nntc_status (*write)(nntc_compiled_model *model, const char *path, nntc_export_options options, nntc_region *work);
} formats[] = {{"onnx", ".onnx", write_onnx}, {"safetensors", ".safetensors"}, {"peft", NULL, nntc_export_peft}};

static nntc_status find_format(const char *path, const char *format, size_t *index) {
  char names[64] = "";
  for (*index = 0; *index < NNTC_COUNT(formats); ++*index) {
    if (!format && !formats[*index].ending) continue;
    if (format ? nntc_same_name(format, formats[*index].name) : nntc_ends_with(path, formats[*index].ending)) {
      return NNTC_OK;
    }
    nntc_list_item(names, sizeof names, " or ", format ? formats[*index].name : formats[*index].ending);
  }
  if (format) return NNTC_FAIL(NNTC_BAD_CALL, "there is no format '%s'; use %s", format, names);
  return NNTC_FAIL(NNTC_BAD_CALL, "its ending names no format; use %s", names);
}

bool nntc_exports_bundle(const char *path, const char *format) {
  size_t index;
  return find_format(path, format, &index) == NNTC_OK && !formats[index].write;
}

static nntc_status export_to(nntc_compiled_model *model, const char *path, nntc_export_options options) {
  size_t format;
  NNTC_TRY(find_format(path, options.format, &format));
  NNTC_TRY(nntc_check_destination(model, path, NULL));
  NNTC_TRY(nntc_ini_check_phase(model->description.ini, NNTC_PHASE_PREDICT));
  NNTC_TRY(nntc_splits_complete_schema(nntc_splits_of(model), (nntc_paths){0}, false, false));
  NNTC_TRY(nntc_session_start(&model->session));
  nntc_region work = {.context = model->context};
  const nntc_status status = formats[format].write(model, path, options, &work);
  nntc_region_release(&work);
  return status;
}

nntc_status nntc_export_model(nntc_compiled_model *model, const char *path, nntc_export_options options) {
  NNTC_TRY_IN(export_to(model, path, options), "exporting to %s", path);
  return NNTC_OK;
}
