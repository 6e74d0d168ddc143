#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/ml/model.h"
#include "base/text.h"

enum { TRAINING_LOSS = 101, VALIDATION_LOSS, VALIDATION_ACCURACY };

static const char row_format[] = "%-24s %-24s %-18s %s\n";

static const char *inputs_of(const nntc_ml_model *model, size_t index) {
  const nntc_section *section = model->layers.items[index]->object.keys.sections.items;
  const nntc_entry *listed = nntc_section_find(section, "input_layers");
  if (listed) return listed->value;
  const nntc_layer_type *type;
  if (nntc_find_layer_type(&model->context, nntc_ml_type_of(&model->layers.items[index]->object), &type) != NNTC_OK)
    return "?";
  const bool is_source = !index || nntc_section_find(section, "input_shape") || type->needs_no_input;
  return is_source ? "" : model->layers.items[index - 1]->name;
}

static nntc_shape_text output_shape(const nntc_ml_model *model, const nntc_ml_layer *layer) {
  size_t node;
  if (!model->trainer.model ||
      !nntc_name_index_find(&nntc_network_of(model->trainer.model)->by_name, layer->name, &node)) {
    return (nntc_shape_text){"?"};
  }
  return nntc_shape_format(&model->trainer.model->description.layers[node].output);
}

static void print_layer(FILE *out, const nntc_ml_model *model, size_t index, ml_train_summary_type_e level) {
  const nntc_ml_layer *layer = model->layers.items[index];
  const nntc_section *section = layer->object.keys.sections.items;
  (void)fprintf(out, row_format, layer->name, nntc_ml_type_of(&layer->object), output_shape(model, layer).text,
                inputs_of(model, index));
  for (size_t i = 0; level >= ML_TRAIN_SUMMARY_LAYER && i < section->entries.count; i++) {
    (void)fprintf(out, "  %s = %s\n", section->entries.items[i].key, section->entries.items[i].value);
  }
  if (level < ML_TRAIN_SUMMARY_TENSOR || !model->trainer.model) return;
  const nntc_parameter *weight;
  for (size_t i = 0; (weight = nntc_ml_weight_at(model, layer, i)); i++) {
    (void)fprintf(out, "  weight %s: %s %s%s\n", weight->spec.nntrainer.name,
                  nntc_shape_format(&weight->spec.nntrainer.shape).text, weight->tensor.dtype->name,
                  nntc_parameter_is_trained(weight) ? "" : ", not trained");
  }
}

static void print_metrics(FILE *out, const char *name, const nntc_metrics *metrics) {
  if (metrics->samples) (void)fprintf(out, "%s loss: %g\n", name, metrics->loss);
  if (metrics->has_accuracy) (void)fprintf(out, "%s accuracy: %g%%\n", name, 100 * metrics->accuracy);
}

static void print_summary(FILE *out, const nntc_ml_model *model, int level) {
  if (level >= TRAINING_LOSS) {
    const double numbers[] = {model->training_loss, model->validation.loss, 100 * model->validation.accuracy};
    (void)fprintf(out, "%g\n", numbers[level - TRAINING_LOSS]);
    return;
  }
  (void)fprintf(out, row_format, "layer", "type", "output", "inputs");
  for (size_t i = 0; i < model->layers.count; i++) print_layer(out, model, i, (ml_train_summary_type_e)level);
  for (size_t i = 0; i < model->notices.count; i++) (void)fprintf(out, "notice: %s\n", model->notices.items[i]);
  if (*model->pending_notice) (void)fprintf(out, "notice: %s\n", model->pending_notice);
  if (level < ML_TRAIN_SUMMARY_TENSOR) return;
  (void)fprintf(out, "training loss: %g\n", model->training_loss);
  print_metrics(out, "validation", &model->validation);
  print_metrics(out, "test", &model->test);
}

int ml_train_model_get_summary(ml_train_model_h model, ml_train_summary_type_e verbosity, char **summary) {
  const nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(summary);
  const int level = (int)verbosity;
  *summary = NULL;
  if (level < 0 || level > VALIDATION_ACCURACY || (level > ML_TRAIN_SUMMARY_TENSOR && level < TRAINING_LOSS)) {
    return NNTC_ML_REFUSE("%s: there is no level %d", __func__, level);
  }
  size_t length;
  FILE *out = open_memstream(summary, &length);
  if (!out) return NNTC_FAIL(ML_ERROR_OUT_OF_MEMORY, "out of memory");
  const nntc_locale_guard guard = nntc_enter_c_locale();
  errno = 0;
  print_summary(out, m, level);
  nntc_leave_c_locale(guard);
  const bool failed = ferror(out) || errno == ENOMEM; /* glibc marks no error on such a stream, nor on closing it. */
  if (fclose(out) == 0 && !failed && *summary) return ML_ERROR_NONE;
  free(*summary);
  *summary = NULL;
  return NNTC_FAIL(ML_ERROR_OUT_OF_MEMORY, "out of memory");
}
