#include "nntrainer-c/schedule/program.h"

#include "nntrainer-c/frontends/ini/lower.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/passes/quantization/rewrite.h"
#include "nntrainer-c/schedule/compress_activations.h"

static nntc_status blame_current_layer(const nntc_graph *g, const nntc_blueprint *blueprint) {
  const nntc_document *document = blueprint->settings.document;
  const nntc_section *section = g->layer ? nntc_document_find(document, g->layer) : NULL;
  return section ? nntc_locate_error(g->status, section, g->key_at_fault)
                 : nntc_locate_error_in_file(g->status, document);
}

/* Callers size their arrays by the first program, but a custom layer could build anything in the next. */
static void keep_to_first_shapes(nntc_program *program, nntc_blueprint *blueprint) {
  nntc_graph *g = &program->graph;
  const size_t count = blueprint->network.nodes.count;
  if (g->status == NNTC_OK && !blueprint->sample_shapes) {
    blueprint->sample_shapes = NNTC_NEW(blueprint->parameters.region, nntc_shape, count);
    if (!blueprint->sample_shapes) g->status = NNTC_NO_MEMORY;
  }
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    nntc_shape shape = nntc_shape_of(g, program->node_outputs[i]), *first = &blueprint->sample_shapes[i];
    shape.dims[0] = 1;
    if (!first->rank) *first = shape;
    if (nntc_shape_equal(&shape, first)) continue;
    g->layer = blueprint->network.nodes.items[i].name;
    (void)NNTC_GRAPH_FAIL(g, "a sample's shape must not depend on the mode or the batch size, but it is %s and %s",
                          nntc_shape_format(first).text, nntc_shape_format(&shape).text);
  }
}

void nntc_program_compact(nntc_program *program) {
  nntc_graph *g = &program->graph, moved = *g;
  if (g->status != NNTC_OK) return;
  nntc_region fresh = {.context = program->work.context};
  if (NNTC_RESERVE(&fresh, &moved.values, g->values.count + g->values.count / 2) != NNTC_OK ||
      !NNTC_MOVE_LIST(&fresh, &moved.ops) || !NNTC_MOVE_LIST(&fresh, &moved.results) ||
      !NNTC_MOVE_LIST(&fresh, &moved.training_layers)) {
    nntc_region_release(&fresh);
    g->status = NNTC_NO_MEMORY;
    return;
  }
  nntc_region_release(&program->work);
  program->work = fresh;
  *g = moved;
}

static nntc_status build(nntc_program *program, nntc_blueprint *blueprint) {
  nntc_graph *g = &program->graph;
  const nntc_network *network = &blueprint->network;
  nntc_parameter_scope parameters = {.table = &blueprint->parameters};
  program->work.context = program->region.context;
  NNTC_TRY(nntc_graph_init(g, &program->work));
  g->params_region = &program->region;
  g->slices = nntc_max(program->variant.slices, 1);
  program->input_count = network->inputs.count;
  program->label_count = network->label_count;
  program->inputs = NNTC_NEW(&program->region, nntc_value, network->inputs.count);
  program->labels = NNTC_NEW(&program->region, nntc_value, network->label_count);
  program->node_outputs = NNTC_NEW(&program->region, nntc_value, network->nodes.count);
  if (!program->inputs || !program->labels || !program->node_outputs) return NNTC_NO_MEMORY;

  const nntc_value loss = nntc_lower_network(program, blueprint, &parameters);
  keep_to_first_shapes(program, blueprint);
  nntc_verify(g, NNTC_WELL_FORMED);
  if (blueprint->integer.type) nntc_relu_before_dropout(g);
  nntc_fuse(g);
  nntc_rewrite_in_integers(program, blueprint, &parameters);
  nntc_pool_before_normalizing(g);
  nntc_verify(g, NNTC_WELL_FORMED);
  const int64_t slices = g->slices;
  if (program->variant.slices == 1) g->slices = 2; /* A loop over one slice ends as any other does. */
  if (program->phase == NNTC_PHASE_TRAIN) nntc_lower_updates(g, loss, &blueprint->settings.optimizer, &parameters);
  g->slices = slices;
  nntc_program_compact(program);
  nntc_finish_graph(g);
  program->lowered_fingerprint = nntc_graph_fingerprint(g);
  nntc_program_compact(program);
  nntc_compress_activations(program, &blueprint->settings.model);
  nntc_program_compact(program);
  NNTC_TRY(blame_current_layer(g, blueprint));
  if (!blueprint->parameters.is_complete) blueprint->graph_bytes = nntc_graph_bytes(g);
  blueprint->parameters.is_complete = true;
  return NNTC_OK;
}

nntc_status nntc_program_finish(nntc_program *program, const nntc_blueprint *blueprint) {
  nntc_graph *g = &program->graph;
  g->layer = NULL;
  nntc_verify(g, NNTC_SCHEDULED);
  NNTC_TRY(blame_current_layer(g, blueprint));

  nntc_region *region = &program->region;
  nntc_buffers *buffers = &program->buffers;
  NNTC_TRY(nntc_graph_copy(g, g, region));
  buffers->home = nntc_region_copy(region, buffers->home, g->values.count * sizeof *buffers->home);
  program->calls = NNTC_NEW(region, nntc_call, g->ops.count);
  if (!buffers->home || !program->calls || !NNTC_MOVE_LIST(region, &buffers->list) ||
      !NNTC_MOVE_LIST(region, &buffers->in_file)) {
    return NNTC_NO_MEMORY;
  }
  nntc_region_release(&program->work);
  if (program->slice_twin) nntc_region_release(&program->slice_twin->work);
  return NNTC_OK;
}

nntc_status nntc_program_draft(nntc_blueprint *blueprint, nntc_phase phase, int64_t batch, nntc_variant variant,
                               nntc_program **program) {
  const nntc_context *context = blueprint->parameters.region->context;
  blueprint->quiet = *context;
  blueprint->quiet.log = NULL;
  nntc_region region = {.context = variant.is_trial ? &blueprint->quiet : context};
  *program = NNTC_NEW(&region, nntc_program, 1);
  if (!*program) return NNTC_NO_MEMORY;
  **program = (nntc_program){region, phase, batch, variant, blueprint->device};
  (*program)->device.winograd &= !variant.is_lean;
  const nntc_status status = build(*program, blueprint);
  if (status != NNTC_OK) {
    nntc_program_destroy(*program);
    *program = NULL;
  }
  return status;
}

static void release(nntc_program *program) {
  if (!program) return;
  nntc_region_release(&program->work);
  nntc_region_release(&program->region);
}

void nntc_program_destroy(nntc_program *program) {
  if (program) release(program->slice_twin);
  release(program);
}
