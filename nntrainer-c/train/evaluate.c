#include "nntrainer-c/train/evaluate.h"

#include "nntrainer-c/model/model.h"
#include "nntrainer-c/train/class_balance.h"

static bool are_one_hot(const float *labels, int64_t elements, int64_t width) {
  for (int64_t at = 0; at < elements; at += width) {
    const int64_t hot = nntc_argmax_class(labels + at, width);
    for (int64_t i = 0; i < width; i++) {
      if (labels[at + i] != (float)(i == hot)) return false;
    }
  }
  return true;
}

/* The running totals of an evaluation. */
typedef struct {
  const nntc_port *port; /* The first label, from which accuracy is computed. */
  int64_t width;
  int64_t hits, rows; /* Only labeled rows count. */
  double loss, loss_weight;
  bool is_one_hot;
} totals;

static totals start_totals(const nntc_loader *loader) {
  const nntc_port *port = nntc_dataset_label_ports(loader->dataset).items;
  /* In multi-label classification, each label is scored separately. */
  const bool is_each_alone = port->label == NNTC_LABEL_BINARY && !loader->dataset->has_classes;
  const int64_t width = is_each_alone ? 1 : nntc_port_classes(port);
  /* NNTrainer's kinds of data cannot hold class indices, so there one-hot rows show a classifier. */
  return (totals){port, width, .is_one_hot = loader->dataset->source.kind->files != NNTC_FILE_PER_PORT && width > 1};
}

static void count_class_indices(totals *t, const nntc_program *program) {
  const float *outputs = nntc_program_result(program, NNTC_RESULT_OUTPUTS);
  const nntc_tensor *labels = nntc_program_result_tensor(program, NNTC_RESULT_FIRST_LABEL);
  const nntc_class_layout layout = nntc_port_rows(t->port);
  for (int64_t row = 0, rows = nntc_tensor_elements(labels); row < rows; row++) {
    const int64_t label = nntc_class_of_label(labels, row, t->width);
    if (label < 0) continue;
    t->rows++;
    const float *scores = outputs + nntc_row_start(layout, row);
    int64_t best = 0;
    for (int64_t i = 1; i < t->width; i++) best = scores[i * layout.stride] > scores[best * layout.stride] ? i : best;
    t->hits += best == label;
  }
}

static void count_batch(totals *t, const nntc_program *program, double loss_weight) {
  t->loss += loss_weight * *nntc_program_result(program, NNTC_RESULT_LOSS);
  t->loss_weight += loss_weight;
  if (nntc_port_has_class_indices(t->port)) {
    count_class_indices(t, program);
    return;
  }
  const float *outputs = nntc_program_result(program, NNTC_RESULT_OUTPUTS);
  const float *labels = nntc_program_result(program, NNTC_RESULT_FIRST_LABEL);
  const int64_t elements = program->sizes.batch * t->port->info.elements;
  t->is_one_hot = t->is_one_hot && are_one_hot(labels, elements, t->width);
  for (int64_t at = 0; at < elements; at += t->width) {
    if (t->port->label == NNTC_LABEL_CATEGORICAL && nntc_is_unlabeled(labels + at, t->width)) continue;
    t->rows++;
    t->hits += nntc_argmax_class(outputs + at, t->width) == nntc_argmax_class(labels + at, t->width);
  }
}

static nntc_metrics metrics_of(const totals *t, const nntc_loader *loader) {
  const bool has_classes = t->port->label != NNTC_LABEL_REAL || loader->dataset->has_classes || t->is_one_hot;
  const bool classifies = has_classes && t->rows;
  return (nntc_metrics){loader->samples, t->loss / t->loss_weight, classifies ? (double)t->hits / (double)t->rows : 0,
                        classifies};
}

static nntc_status evaluate(nntc_loader loader, nntc_prediction_callback callback, nntc_metrics *metrics) {
  const nntc_compiled_model *model = loader.model;
  const char *section = nntc_split_sections[loader.dataset - nntc_splits_of(model)->datasets];
  nntc_data_config in_order = *loader.config;
  in_order.shuffle = in_order.shuffle && !callback.on_row;
  loader.config = &in_order;
  totals t = start_totals(&loader);
  const bool shows_labels = t.width == nntc_port_classes(t.port);
  for (int64_t batch = 0; batch < loader.batches; batch++) {
    nntc_program *program;
    NNTC_TRY_IN(nntc_loader_run(&loader, batch, &program), "evaluating [%s]", section);
    if (!program) break;
    count_batch(&t, program, model->session.loss_weight);
    NNTC_TRY(
        nntc_report_predictions(callback, model, program, loader.dataset, batch * model->session.plan.batch_size,
                                shows_labels ? nntc_program_result_tensor(program, NNTC_RESULT_FIRST_LABEL) : NULL));
  }
  if (t.loss_weight == 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, "evaluating [%s]: no sample has a label, since all are %s", section,
                     nntc_port_has_class_indices(t.port) ? "-100" : "zeros");
  }
  *metrics = metrics_of(&t, &loader);
  return NNTC_OK;
}

nntc_status nntc_loader_evaluate(nntc_loader loader, nntc_metrics *metrics) {
  return evaluate(loader, (nntc_prediction_callback){0}, metrics);
}

nntc_status nntc_evaluate(nntc_compiled_model *model, nntc_split split, nntc_prediction_callback callback,
                          nntc_metrics *metrics) {
  nntc_loader loader;
  NNTC_TRY(nntc_loader_open(&loader, model, split, NNTC_PHASE_EVALUATE));
  NNTC_TRY(nntc_balance_for_evaluation(model));
  return evaluate(loader, callback, metrics);
}
