#include "nntrainer-c/runtime/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tensor/quant/groups.h"

static nntc_buffer_info describe_buffer(const nntc_graph *g, const nntc_buffer *buffer) {
  static const char *const roles[] = {[NNTC_VALUE_ACTIVATION] = "activation",
                                      [NNTC_VALUE_GRADIENT] = "gradient",
                                      [NNTC_VALUE_BATCH] = "batch",
                                      [NNTC_VALUE_STATE_COPY] = "weight"};
  const nntc_request *request = &buffer->request;
  const nntc_value_info *value = &g->values.items[buffer->value];
  const char *layer = buffer->value ? value->layer : g->ops.items[request->first].layer;
  return (nntc_buffer_info){
      .name = value->kind == NNTC_VALUE_BATCH ? "samples" : g->ops.items[request->first].type->name,
      .layer = layer ? layer : "",
      .role = buffer->value ? roles[value->kind] : "scratch",
      .dtype = (buffer->value ? value->tensor.dtype : &nntc_dtype_fp32)->name,
      .offset = buffer->offset,
      .bytes = request->bytes,
      .first_op = request->first,
      .last_op = request->last};
}

static nntc_buffer_info describe_parameter(const nntc_state *state, size_t index, int32_t last_op) {
  const nntc_parameter *parameter = &state->parameters.list.items[index];
  return (nntc_buffer_info){.name = parameter->name,
                            .layer = parameter->layer,
                            .role = parameter->spec->role == NNTC_ROLE_OPTIMIZER_STATE ? "moment" : "weight",
                            .dtype = parameter->tensor.dtype->name,
                            .offset = state->offsets[index],
                            .bytes = nntc_tensor_footprint(&parameter->tensor),
                            .last_op = last_op};
}

static size_t parameters_in_pool(const nntc_session *session) {
  return session->pages_parameters ? 0 : nntc_session_store(session)->state.parameters.list.count;
}

const nntc_buffer_info *nntc_session_buffer(const nntc_session *session, size_t index) {
  if (index >= session->buffer_count) return NULL;
  const nntc_program *program = session->programs[nntc_session_main_phase(session)];
  const int32_t last_op = (int32_t)nntc_max(session->plan.op_count - 1, 0);
  const size_t parameters = parameters_in_pool(session);
  nntc_buffer_info *info = &session->buffers[index];
  if (index < parameters) {
    *info = describe_parameter(&nntc_session_store(session)->state, index, last_op);
    return info;
  }
  *info = describe_buffer(&program->graph, &program->buffers.list.items[index - parameters]);
  info->offset += session->plan.state_bytes;
  info->last_op = (int32_t)nntc_min(info->last_op, last_op);
  return info;
}

/* Lists the memory optimizations that the program uses. Returns null when out of memory. */
static const char *describe_optimizations(nntc_program *program) {
  const nntc_graph *graph = &program->graph;
  int64_t recomputed = 0;
  for (size_t i = 0; i < graph->ops.count; i++) recomputed += graph->ops.items[i].is_recomputed;

  char text[192] = ", ", *end = text; /* It has room for every item. The first comma is cut off. */
  if (program->variant.avoids_winograd) end += sprintf(end, ", no Winograd");
  if (program->variant.avoids_fusion) end += sprintf(end, ", no fused convolutions");
  if (recomputed) end += sprintf(end, ", %" PRId64 " op%s recomputed", recomputed, recomputed == 1 ? "" : "s");
  if (program->variant.time_chunks > 1) {
    end += sprintf(end, ", sequences in %" PRId64 " chunks", program->variant.time_chunks);
  }
  if (graph->micro_batches > 1) {
    sprintf(end,
            program->variant.micro_batches > 1 ? ", %" PRId64 " micro-batches"
                                               : ", the widest layers in %" PRId64 " micro-batches",
            graph->micro_batches);
  }
  return nntc_region_text(&program->region, text + 2, strlen(text + 2));
}

nntc_status nntc_describe_plan(nntc_session *session) {
  const nntc_compiler *compiler = &session->compiler;
  nntc_program *program = session->programs[nntc_session_main_phase(session)];
  nntc_plan_info *plan = &session->plan;
  plan->batch_size = program->sizes.batch;
  plan->op_count = (int32_t)program->graph.ops.count;
  plan->threads = compiler->device.thread_count;
  plan->isa = compiler->device.kernels->name;
  plan->gemm = compiler->device.blas_choice == NNTC_BLAS_NEVER ? "builtin" : "openblas";
  plan->extra_work = program->extra_work;
  plan->measures = describe_optimizations(program);
  const bool uses_integers = compiler->integer.type != NNTC_FLOAT_CODES;
  plan->activations = uses_integers ? nntc_integer_setup_text(&compiler->integer, &program->region) : NULL;
  if (program->imported_codes) plan->activations = nntc_code_type_names[program->imported_codes];
  if (!plan->measures || (uses_integers && !plan->activations)) return NNTC_NO_MEMORY;
  session->buffer_count = parameters_in_pool(session) + program->buffers.list.count;
  session->buffers = nntc_region_allocate_uncleared(&session->region, session->buffer_count, sizeof *session->buffers);
  return session->buffers ? NNTC_OK : NNTC_NO_MEMORY;
}
