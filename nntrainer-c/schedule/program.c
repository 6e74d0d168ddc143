#include "nntrainer-c/schedule/program.h"

#include "graph/ops/ops.h"
#include "nntrainer-c/passes/chunk_logits.h"
#include "nntrainer-c/passes/fuse_updates.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/passes/quantization/fuse_qdq.h"
#include "nntrainer-c/passes/quantization/rewrite.h"
#include "nntrainer-c/schedule/compress_activations.h"
#include "tensor/kernels/int16.h"

static nntc_status located_status(const nntc_graph *g, const nntc_compiler *compiler) {
  return nntc_module_locate(&compiler->module, g->status, g->layer, g->error_key);
}

static void add_regularizers(nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  for (size_t i = 0; i < trace->parameters.values.count && g->status == NNTC_OK; i++) {
    const nntc_parameter *parameter = &trace->parameters.table->list.items[i];
    if (parameter->spec->l2 == 0 || !nntc_parameter_is_trained(parameter)) continue;
    g->layer = parameter->layer;
    trace->loss =
        nntc_add(g, trace->loss, nntc_sum_of_squares(g, trace->parameters.values.items[i], parameter->spec->l2 / 2));
    nntc_require_finite(g, trace->loss, "the regularized loss");
  }
}

static nntc_status set_results(const nntc_module *module, const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  NNTC_TRY(NNTC_APPEND(g->region, &g->results, trace->loss));
  if (trace->phase == NNTC_PHASE_TRAIN) return NNTC_OK;
  NNTC_TRY(NNTC_APPEND(g->region, &g->results, trace->loss ? trace->labels[0] : 0));
  for (size_t i = 0; i < module->ports[NNTC_PORT_OUTPUT].count; i++) {
    NNTC_TRY(NNTC_APPEND(g->region, &g->results, trace->outputs[i]));
  }
  return NNTC_OK;
}

static nntc_trace trace_forward(nntc_program *program, const nntc_compiler *compiler) {
  const nntc_module *module = &compiler->module;
  nntc_graph *g = &program->graph;
  nntc_trace trace = {.graph = g,
                      .parameters.table = &compiler->store->state.parameters,
                      .phase = program->phase,
                      .sizes = {program->sizes.batch / g->micro_batches, program->sizes.length},
                      .time_chunks = program->variant.time_chunks};
  nntc_trace_for_fine_tuning(module, &compiler->fine_tuning, &trace, &program->region);
  if (trace.loss) add_regularizers(&trace);
  if (g->status != NNTC_OK) return trace;

  g->layer = NULL;
  g->status = set_results(module, &trace);
  nntc_graph_set_status(g, nntc_trace_ports(module, &trace, &program->region, program->ports));
  program->inputs = trace.inputs;
  program->labels = trace.labels;
  program->layer_outputs = trace.layer_outputs;
  program->input_count = module->ports[NNTC_PORT_INPUT].count;
  program->label_count = module->ports[NNTC_PORT_LABEL].count;
  return trace;
}

const nntc_program *nntc_program_reference(const nntc_program *program) {
  const nntc_program *larger = program->variant.reference;
  return larger && larger->lowered_fingerprint == program->lowered_fingerprint ? larger : program;
}

void nntc_program_compact(nntc_program *program) {
  nntc_graph *g = &program->graph, moved = *g;
  if (g->status != NNTC_OK) return;
  nntc_region fresh = {.context = program->work.context};
  if (!NNTC_MOVE_LIST(&fresh, &moved.results) || !NNTC_MOVE_LIST(&fresh, &moved.training_layers) ||
      !NNTC_TRANSFER_LIST(&fresh, &program->work, &moved.ops)) {
    nntc_region_release(&fresh);
    g->status = NNTC_NO_MEMORY;
    return;
  }
  nntc_region_release(&program->work);
  program->work = fresh;
  *g = moved;
}

static size_t count_ranges(const nntc_parameter_scope *parameters) {
  size_t count = 0;
  for (size_t i = 0; i < parameters->values.count; i++) {
    count += parameters->values.items[i] && parameters->table->list.items[i].spec->is_range;
  }
  return count;
}

/* Evaluating a large vocabulary needs only the predicted classes. */
static void chunk_logits(nntc_program *program, const nntc_compiler *compiler) {
  nntc_graph *g = &program->graph;
  if (compiler->integer.type || g->status != NNTC_OK) return;
  const bool drops_logits =
      program->phase == NNTC_PHASE_EVALUATE && nntc_module_has_large_vocabulary(&compiler->module);
  nntc_chunk_logits(g, drops_logits ? &g->results.items[NNTC_RESULT_OUTPUTS] : NULL);
}

/* Whether most of the weights are held in about a byte each or less, and are enough for their products to take most of
 * a step. Their own error is then far larger than that of products in 16-bit integers. */
static bool has_large_quantized_base(const nntc_parameters *parameters) {
  enum { MIN_ELEMENTS = 1 << 23, MAX_BITS = 9 };
  int64_t quantized = 0, others = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    if (!nntc_role_is_quantized(parameter->spec->role)) continue;
    const nntc_dtype *dtype = parameter->tensor.dtype;
    const bool is_quantized = (int64_t)dtype->block_bytes * 8 <= MAX_BITS * dtype->block_elements;
    *(is_quantized ? &quantized : &others) += nntc_tensor_elements(&parameter->tensor);
  }
  return quantized >= MIN_ELEMENTS && quantized > others;
}

static void choose_compute_dtype(nntc_program *program, const nntc_compiler *compiler) {
  if (program->phase != NNTC_PHASE_TRAIN) return;
  /* Its error is far below the noise of a batch, but would show in a prediction. */
  program->device.bf16_winograd = true;
  if (!compiler->chooses_compute_dtype || compiler->integer.type) return;
  program->device.int16 =
      nntc_int16_kernels_for(program->device.kernels) && has_large_quantized_base(&compiler->store->state.parameters);
}

static nntc_status build(nntc_program *program, nntc_compiler *compiler) {
  nntc_graph *g = &program->graph;
  program->work.context = program->region.context;
  NNTC_TRY(nntc_graph_init(g, &program->work, &program->region));
  g->micro_batches = nntc_max(program->variant.micro_batches, 1);

  nntc_trace trace = trace_forward(program, compiler);
  choose_compute_dtype(program, compiler);
  nntc_verify(g, NNTC_WELL_FORMED);
  if (compiler->integer.type) nntc_relu_before_dropout(g);
  nntc_fuse(g);
  chunk_logits(program, compiler);
  if (!compiler->integer.type) program->imported_codes = nntc_fuse_qdq(&trace);
  nntc_rewrite_in_integers(&compiler->module, &trace, &compiler->integer);
  program->range_count = count_ranges(&trace.parameters);
  nntc_fuse_bounded_relus(g);
  nntc_pool_before_normalizing(g);
  if (compiler->generation) {
    program->cache_floats = nntc_use_kv_cache(&trace, compiler->generation, compiler->device.thread_count);
  }
  nntc_skip_padding(g);
  nntc_verify(g, NNTC_WELL_FORMED);

  const int64_t micro_batches = g->micro_batches;
  /* A loop over one micro-batch needs its end marker too. */
  if (program->variant.micro_batches == 1) g->micro_batches = 2;
  if (program->phase == NNTC_PHASE_TRAIN) nntc_lower_updates(g, trace.loss, &compiler->optimizer, &trace.parameters);
  g->micro_batches = micro_batches;
  nntc_program_compact(program);
  program->has_fused_convolutions = nntc_finish_graph(g, &program->device, !program->variant.avoids_fusion);
  program->lowered_fingerprint = nntc_graph_fingerprint(g);
  nntc_program_compact(program);
  nntc_fuse_updates(g, &nntc_program_reference(program)->graph);
  nntc_compress_activations(program, compiler);
  nntc_program_compact(program);
  NNTC_TRY(located_status(g, compiler));

  if (!compiler->graph_bytes) compiler->graph_bytes = nntc_graph_bytes(g);
  compiler->store->state.parameters.is_complete = true;
  return NNTC_OK;
}

static void keep_only_params(nntc_program *program) {
  const nntc_graph *g = &program->graph;
  nntc_region_free(&program->region, g->values.items, g->values.capacity * sizeof *g->values.items);
  nntc_region_release(&program->work);
}

nntc_status nntc_program_finish(nntc_program *program, const nntc_compiler *compiler) {
  nntc_graph *g = &program->graph;
  g->layer = NULL;
  nntc_verify(g, NNTC_SCHEDULED);
  NNTC_TRY(located_status(g, compiler));

  nntc_region *region = &program->region;
  nntc_buffers *buffers = &program->buffers;
  if (!compiler->optimizer.type && compiler->integer.mode == NNTC_RUN_INTEGERS) {
    program->packing = NNTC_NEW(region, nntc_packing_request, g->ops.count);
    if (!program->packing) return NNTC_NO_MEMORY;
    nntc_request_packing(g, &program->device, program->packing);
    NNTC_TRY(g->status);
  }

  buffers->home = nntc_region_copy(region, buffers->home, g->values.count * sizeof *buffers->home);
  program->scratch = NNTC_NEW(region, void *, g->ops.count);
  if (!buffers->home || !program->scratch || !NNTC_MOVE_LIST(region, &g->results) ||
      !NNTC_TRANSFER_LIST(region, &program->work, &g->ops) ||
      !NNTC_TRANSFER_LIST(region, &program->work, &buffers->list) || !NNTC_MOVE_LIST(region, &buffers->in_file)) {
    return NNTC_NO_MEMORY;
  }
  nntc_region_release(&program->work);
  g->region = region;
  if (program->micro_program) keep_only_params(program->micro_program);
  return NNTC_OK;
}

nntc_status nntc_program_lower(nntc_compiler *compiler, nntc_phase phase, nntc_sizes sizes, nntc_variant variant,
                               nntc_program **program) {
  nntc_region region = {.context = variant.is_silent ? &compiler->store->silent : compiler->store->context};
  *program = NNTC_NEW(&region, nntc_program, 1);
  if (!*program) return NNTC_NO_MEMORY;
  **program = (nntc_program){region, phase, sizes, variant, compiler->device};
  (*program)->device.winograd &= !variant.avoids_winograd;
  const nntc_status status = build(*program, compiler);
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
  if (program) release(program->micro_program);
  release(program);
}
