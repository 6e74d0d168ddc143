#include "nntrainer-c/runtime/execute.h"

#include <assert.h>
#include <string.h>

#include "base/float_mode.h"
#include "graph/ops/memory_ops.h"
#include "memory/mapping.h"
#include "tensor/quant/groups.h"

static void bind_buffers(nntc_program *program, unsigned char *arena) {
  nntc_graph *g = &program->graph;
  const nntc_buffers *buffers = &program->buffers;
  for (size_t i = 0; i < buffers->list.count; i++) {
    const nntc_buffer *buffer = &buffers->list.items[i];
    if (g->values.items[buffer->value].kind == NNTC_VALUE_STATE_COPY) {
      nntc_place_tensor(nntc_tensor_of(g, buffer->value), arena + buffer->offset);
    } else if (buffer->value) {
      nntc_tensor_of(g, buffer->value)->data = arena + buffer->offset;
    } else {
      program->scratch[buffer->request.first] = arena + buffer->offset;
    }
  }
  for (size_t i = 0; i < buffers->in_file.count; i++) {
    nntc_tensor_of(g, buffers->in_file.items[i].value)->data = program->bound_file + buffers->in_file.items[i].offset;
  }
}

void nntc_program_bind(nntc_program *program, const nntc_parameters *parameters, unsigned char *arena) {
  nntc_graph *g = &program->graph;

  bind_buffers(program, arena);
  for (size_t value = 1; value < g->values.count; value++) {
    const nntc_value_info *home = &g->values.items[program->buffers.home[value]];
    const nntc_tensor *memory =
        home->kind == NNTC_VALUE_STATE ? &parameters->list.items[home->parameter].tensor : &home->tensor;
    nntc_tensor *tensor = &g->values.items[value].tensor;
    tensor->data = memory->data;
    tensor->scales = memory->scales;
    tensor->zero_points = memory->zero_points;
  }
  program->bound_arena = arena;
}

nntc_call nntc_program_call(const nntc_program *program, size_t index) {
  nntc_call call = nntc_graph_call(&program->graph, &program->graph.ops.items[index]);
  call.device = &program->device;
  call.scratch = program->scratch[index];
  return call;
}

static void poison_dead_buffers(const nntc_program *program, int32_t time) {
  for (size_t i = 0; i < program->buffers.list.count; i++) {
    const nntc_buffer *buffer = &program->buffers.list.items[i];
    if (buffer->request.last == time) memset(program->bound_arena + buffer->offset, 0xff, buffer->request.bytes);
  }
}

static double operand_bytes(const nntc_tensor *const *operands, int count) {
  double bytes = 0;
  for (int i = 0; i < count; i++) bytes += operands[i]->dtype ? (double)nntc_tensor_bytes(operands[i]) : 0;
  return bytes;
}

static void report_op(const nntc_program *program, size_t index, int64_t start, nntc_hooks hooks,
                      uint64_t callers_mode) {
  if (nntc_hooks_are_stopped(hooks)) return;
  const double seconds = 1e-9 * (double)(nntc_now_nanoseconds() - start);
  const nntc_op *op = &program->graph.ops.items[index];
  const nntc_call call = nntc_program_call(program, index);
  const nntc_op_info info = {
      .index = (int32_t)index,
      .name = op->type->name,
      .layer = op->layer ? op->layer : "",
      .seconds = seconds,
      .flop = op->type->flop ? op->type->flop(&call) : 0,
      .bytes = operand_bytes(call.in, NNTC_MAX_INPUTS) + operand_bytes(call.out, NNTC_MAX_OUTPUTS)};
  nntc_set_float_mode(callers_mode);
  hooks.on_op(hooks.user_data, &info);
  nntc_set_float_mode(NNTC_FLOAT_MODE_FAST);
}

/* Once a weight is packed, the pages that are mapped from its file need not stay in memory. */
static void use_packed_weight(const nntc_program *program, size_t index, nntc_call *call) {
  nntc_packed_weight *weight = program->packing ? program->packing[index].weight : NULL;
  const nntc_op *op = &program->graph.ops.items[index];
  const nntc_store *store = program->store;
  if (!weight || !nntc_use_packed_weight(weight, store->generation, program->bound_arena, op->type, call)) return;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_value_info *value = &program->graph.values.items[op->in[in]];
    if (value->kind != NNTC_VALUE_STATE || !(op->type->packed_inputs & NNTC_OPERAND(in))) continue;
    const nntc_parameter *parameter = &store->state.parameters.list.items[value->parameter];
    if (parameter->mapping)
      nntc_mapping_release_pages(parameter->mapping, parameter->tensor.data, nntc_tensor_bytes(&parameter->tensor));
  }
}

static bool is_packed_already(const nntc_program *program, size_t index) {
  const nntc_packing_request *reader = program->packing ? program->packing[index].reader : NULL;
  return reader && nntc_weight_is_packed(reader->weight, program->store->generation);
}

static nntc_status run_op(nntc_program *program, size_t index, const nntc_step *step) {
  const nntc_op_list *ops = &program->graph.ops;
  const nntc_op *op = &ops->items[index];
  nntc_call call = nntc_program_call(program, index);
  nntc_pager *pager = step->pager;
  if (pager && index + pager->lookahead < ops->count && ops->items[index + pager->lookahead].type == &nntc_op_page_in) {
    const nntc_call later = nntc_program_call(program, index + pager->lookahead);
    nntc_prefetch_page(pager, &later);
  }
  if (pager && op->type->updated_inputs) pager->has_updated = true;
  call.step = step;
  use_packed_weight(program, index, &call);
  if (op->type->run) op->type->run(&call);
  const nntc_status status = op->type->check ? op->type->check(&call) : (pager ? pager->status : NNTC_OK);
  if (status != NNTC_OK && op->layer) nntc_error_context("layer '%s'", op->layer);
  return status;
}

nntc_status nntc_program_run(nntc_program *program, const nntc_step *step, nntc_hooks hooks) {
  if (nntc_hooks_are_stopped(hooks)) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  const uint64_t callers_mode = nntc_float_mode();
  nntc_set_float_mode(NNTC_FLOAT_MODE_FAST);
  nntc_status status = NNTC_OK;
  nntc_step now = *step;
  assert(program->scratch && program->graph.micro_batches >= 1);
  now.micro_batches = program->graph.micro_batches;
  for (size_t i = 0, loop_begin = 0; i < program->graph.ops.count && status == NNTC_OK; i++) {
    const nntc_op_type *type = program->graph.ops.items[i].type;
    if (type == &nntc_op_micro_batch_begin) loop_begin = i;
    if (type == &nntc_op_micro_batch_end) {
      now.micro_batch = (now.micro_batch + 1) % now.micro_batches;
      if (now.micro_batch) {
        i = loop_begin;
        continue;
      }
    }
    if (hooks.before_op && !hooks.before_op(hooks.user_data, i)) break;
    if (is_packed_already(program, i)) continue;
    const int64_t start = hooks.on_op ? nntc_now_nanoseconds() : 0;
    status = run_op(program, i, &now);
    if (hooks.on_op && status == NNTC_OK && !type->is_view) report_op(program, i, start, hooks, callers_mode);
    if (hooks.poison) poison_dead_buffers(program, (int32_t)i);
  }
  nntc_set_float_mode(callers_mode);
  return status;
}
