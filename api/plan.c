#include "api/handles.h"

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
