#include "nntrainer-c/frontends/onnx/export/exporter.h"
#include "nntrainer-c/frontends/onnx/export/file.h"

static nntc_op_writer *find_writer(const nntc_op *op) {
  static const nntc_op_writer_row *const tables[] = {
      nntc_elementwise_writers,   nntc_shaping_writers,  nntc_product_writers,  nntc_window_writers,
      nntc_normalization_writers, nntc_indexing_writers, nntc_constant_writers, nntc_recurrent_writers,
      nntc_qdq_writers,           nntc_audio_writers};
  for (size_t i = 0; i < NNTC_COUNT(tables); i++) {
    for (const nntc_op_writer_row *row = tables[i]; row->op; row++) {
      if (nntc_op_is_named(op, row->op)) return row->write;
    }
  }
  return NULL;
}

static void write_op(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  nntc_op_writer *write = find_writer(op);
  nntc_symbol *y = write ? write(e, op) : NULL;
  if (!y) {
    const nntc_module *module = &e->request->compiler->module;
    const char *type = op->layer ? module->layers[nntc_module_find_layer(module, op->layer)].type : "";
    nntc_builder_fail(b, "this %s layer has a %s op, which ONNX has no operator for", type, op->type->name);
  }
  if (!y || y == &b->placeholder) return;
  if (!y->has_dims) nntc_with_dims(y, nntc_dims_of(e, op->out[0]));
  e->values[op->out[0]].symbol = op->relu ? nntc_with_dims(NNTC_NODE(b, "Relu", y), y->dims) : y;
}

static nntc_status write_graph(nntc_exporter *e) {
  nntc_graph_builder *b = e->b;
  int64_t batches[NNTC_MAX_TRACES] = {0}, lengths[NNTC_MAX_TRACES] = {0};
  for (int i = 0; i < e->trace_count; i++) {
    batches[i] = e->traces[i]->trace.sizes.batch;
    lengths[i] = e->traces[i]->trace.sizes.length;
  }
  b->batch = nntc_size_from(e, batches);
  b->length = nntc_size_from(e, lengths);
  nntc_write_inputs(e);
  NNTC_TRY(b->status);
  for (size_t i = 0; i < e->g->ops.count; i++) {
    b->scope = e->g->ops.items[i].layer;
    write_op(e, &e->g->ops.items[i]);
    NNTC_TRY(nntc_module_locate(&e->request->compiler->module, b->status, b->scope, NULL));
  }
  b->scope = NULL;
  nntc_write_outputs(e);
  return b->status;
}

static nntc_status add_names(nntc_graph_builder *b, const char *key, nntc_texts names) {
  if (!names.count) return NNTC_OK;
  json_t *array = json_array();
  for (size_t i = 0; array && i < names.count; i++) {
    if (json_array_append_new(array, json_string(names.items[i])) == 0) continue;
    json_decref(array);
    array = NULL;
  }
  const char *text;
  NNTC_TRY(nntc_json_to_text(array, b->region, &text));
  return NNTC_APPEND(b->region, &b->metadata, (nntc_key_and_value){key, text});
}

/* The statistics are in the graph, so the schema's text has only what comes before the inputs. */
static nntc_status add_metadata(nntc_graph_builder *b, const nntc_schema *schema) {
  nntc_schema rest = *schema;
  rest.mean = rest.deviation = rest.column_mean = rest.column_deviation = (nntc_reals){0};
  rest.target_mean = rest.target_deviation = (nntc_reals){0};
  const char *text;
  NNTC_TRY(add_names(b, "classes", schema->classes));
  NNTC_TRY(add_names(b, "columns", schema->columns));
  NNTC_TRY(nntc_schema_format(&rest, b->region, &text));
  return text ? NNTC_APPEND(b->region, &b->metadata, (nntc_key_and_value){NNTC_SCHEMA_KEY, text}) : NNTC_OK;
}

/* Merging would change a weight that another op reads too, or the values that an integer model has ranges for. */
static bool can_merge_adapters(const nntc_compiler *compiler) {
  const nntc_parameters *parameters = &compiler->store->state.parameters;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (nntc_has_adapters(parameter) && parameter->lora.has_other_readers) return false;
  }
  return !compiler->integer.type;
}

static nntc_status translate(nntc_exporter *e) {
  NNTC_TRY(nntc_trace_for_export(e));
  NNTC_TRY(write_graph(e));
  NNTC_TRY(add_metadata(e->b, &e->request->compiler->store->schema));
  nntc_builder_prune(e->b);
  return NNTC_OK;
}

static nntc_status translate_and_write(const nntc_export_request *request, const nntc_port *image,
                                       bool *is_translated) {
  nntc_store *store = request->compiler->store;
  nntc_region region = {.context = &store->silent};
  nntc_graph_builder b = {&region, .opset = NNTC_EXPORT_OPSET};
  nntc_exporter e = {&b,
                     request,
                     &store->state.parameters,
                     can_merge_adapters(request->compiler),
                     image,
                     .band.memory.context = store->context};
  for (int axis = 0; axis < NNTC_MAX_RANK; axis++) b.placeholder.dims.dims[axis] = &e.placeholder;
  nntc_status status = translate(&e);
  *is_translated = status == NNTC_OK;
  if (*is_translated) status = nntc_write_onnx_file(&b, request);
  nntc_workspace_release(&e.band.memory);
  nntc_region_release(&region);
  return status;
}

nntc_status nntc_export_onnx(const nntc_export_request *request) {
  const nntc_port *image = nntc_find_free_image(request->compiler);
  bool is_translated;
  const nntc_status status = translate_and_write(request, image, &is_translated);
  if (!image || is_translated || status == NNTC_NO_MEMORY) return status;
  nntc_warn(request->compiler->store->context, "the export takes only samples of %s, since with free sides: %s",
            nntc_shape_format(&image->info.shape).text, nntc_last_error());
  return translate_and_write(request, NULL, &is_translated);
}
