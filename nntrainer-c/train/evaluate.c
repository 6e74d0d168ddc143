#include "nntrainer-c/train/evaluate.h"

#include "nntrainer-c/model/model.h"
#include "nntrainer-c/train/class_balance.h"
#include "nntrainer-c/train/metrics.h"

typedef struct {
  nntc_loader loader;
  nntc_prediction_callback callback;
  const nntc_model_config *keys; /* They choose the metrics. Null leaves only the loss and the accuracy. */
} evaluation;

static nntc_status start_totals(const nntc_loader *loader, const nntc_model_config *keys, nntc_metric_totals *totals) {
  nntc_workspace *memory = &loader->model->metric_memory;
  memory->context = loader->model->context;
  return nntc_metrics_start(totals, keys, loader->dataset, loader->dataset->samples ? loader->samples : 0, memory);
}

nntc_status nntc_loader_reserve_metrics(const nntc_loader *loader) {
  return start_totals(loader, &nntc_settings_of(loader->model)->model, &(nntc_metric_totals){0});
}

/* The loss of a batch is a mean, so it weighs as much as the labels that it is a mean over. */
static nntc_status run_batches(evaluation *e, nntc_scores *scores) {
  nntc_loader *loader = &e->loader;
  const nntc_compiled_model *model = loader->model;
  const char *section = nntc_split_sections[loader->dataset - nntc_splits_of(model)->datasets];
  nntc_metric_totals totals;
  NNTC_TRY(start_totals(loader, e->keys, &totals));
  const bool shows_labels = !totals.is_binary || nntc_port_classes(totals.port) == 1;
  double loss = 0, loss_weight = 0;
  for (int64_t batch = 0; batch < loader->batches; batch++) {
    nntc_program *program;
    NNTC_TRY_IN(nntc_loader_run(loader, batch, &program), "evaluating [%s]", section);
    if (!program) break;
    const nntc_tensor *labels = nntc_program_result_tensor(program, NNTC_RESULT_FIRST_LABEL);
    loss += model->session.loss_weight * *nntc_program_result(program, NNTC_RESULT_LOSS);
    loss_weight += model->session.loss_weight;
    const nntc_tensor *outputs = nntc_program_result_tensor(program, NNTC_RESULT_OUTPUTS);
    if (outputs->dtype == &nntc_dtype_int32) {
      nntc_metrics_add_classes(&totals, outputs->data, labels);
      continue;
    }
    nntc_metrics_add(&totals, nntc_floats(outputs), labels);
    NNTC_TRY(nntc_report_predictions(e->callback, model, program, loader->dataset,
                                     batch * model->session.plan.batch_size, shows_labels ? labels : NULL));
  }
  if (loss_weight == 0 && !totals.rows) {
    return NNTC_FAIL(NNTC_BAD_DATA, "evaluating [%s]: no sample has a label, since all are %s", section,
                     nntc_port_has_class_indices(totals.port) ? "-100" : "zeros");
  }
  *scores = (nntc_scores){loader->samples, {loss_weight > 0 ? loss / loss_weight : 0}, {true}};
  nntc_metrics_finish(&totals, scores);
  return NNTC_OK;
}

static nntc_status evaluate(evaluation e, nntc_scores *scores) {
  nntc_data_config in_order = *e.loader.config;
  in_order.shuffle = in_order.shuffle && !e.callback.on_row;
  e.loader.config = &in_order;
  return run_batches(&e, scores);
}

nntc_status nntc_loader_evaluate(nntc_loader loader, nntc_scores *scores) {
  return evaluate((evaluation){loader, .keys = &nntc_settings_of(loader.model)->model}, scores);
}

nntc_status nntc_loader_evaluate_briefly(nntc_loader loader, nntc_scores *scores) {
  return evaluate((evaluation){loader}, scores);
}

nntc_status nntc_evaluate(nntc_compiled_model *model, nntc_split split, nntc_prediction_callback callback,
                          nntc_scores *scores) {
  nntc_loader loader;
  NNTC_TRY(nntc_loader_open(&loader, model, split, NNTC_PHASE_EVALUATE));
  NNTC_TRY(nntc_check_metrics(nntc_settings_of(model), loader.dataset));
  NNTC_TRY(nntc_balance_for_evaluation(model));
  return evaluate((evaluation){loader, callback, &nntc_settings_of(model)->model}, scores);
}
