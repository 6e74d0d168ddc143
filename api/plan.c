#include "api/handles.h"
#include "nntrainer-c/runtime/budget.h"

static const nntc_report *report_of(const nntc_model *model) {
  return model && model->engine ? &model->engine->report : NULL;
}

const nntc_plan_info *nntc_model_plan(const nntc_model *model) {
  const nntc_report *report = report_of(model);
  return report ? &report->plan : NULL;
}

const nntc_layer_info *nntc_model_layer(const nntc_model *model, size_t index) {
  const nntc_report *report = report_of(model);
  return report && index < report->layers.count ? &report->layers.items[index] : NULL;
}

const nntc_buffer_info *nntc_model_buffer(const nntc_model *model, size_t index) {
  const nntc_report *report = report_of(model);
  return report && index < report->buffers.count ? &report->buffers.items[index] : NULL;
}

const nntc_port_info *nntc_model_port(const nntc_model *model, nntc_port_kind kind, size_t index) {
  const nntc_report *report = report_of(model);
  if (!report || (size_t)kind >= NNTC_COUNT(report->ports) || index >= report->ports[kind].count) return NULL;
  return &report->ports[kind].items[index].info;
}

nntc_status nntc_model_least_budget(nntc_model *model, size_t *bytes) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(bytes);
  NNTC_ENTER_TO_READ(model);
  return nntc_engine_least_budget(model->engine, bytes);
}

nntc_status nntc_model_release_arena(nntc_model *model) {
  NNTC_ENTER_COMPILED(model);
  nntc_pool_release_arena_memory(&model->engine->pool);
  return NNTC_OK;
}

nntc_status nntc_model_use_memory(nntc_model *model, void *block, size_t bytes) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(block && (uintptr_t)block % NNTC_VECTOR_ALIGNMENT == 0, "the block is null, or not aligned to 64 bytes");
  NNTC_REQUIRE(!model->engine->pool.state, "the model has its pool already");
  NNTC_REQUIRE(bytes >= model->engine->report.plan.pool_bytes, "the block is smaller than the plan's pool_bytes");
  model->engine->pool.lent = block;
  model->engine->pool.lent_bytes = bytes;
  return NNTC_OK;
}
