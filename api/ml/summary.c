#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/ml/model.h"
#include "base/text.h"

enum { TRAINING_LOSS = 101, VALIDATION_LOSS, VALIDATION_ACCURACY };

static const char row_format[] = "%-24s %-24s %-18s %s\n";

static const char *inputs_of(const nntc_ml_model *model, size_t index) {
  const nntc_ml_object *layer = &model->layers.items[index]->object;
  const char *listed = nntc_model_get(layer->description, NNTC_ML_LAYER_SECTION, "input_layers");
  if (listed) return listed;
  const bool is_source = !index || nntc_model_get(layer->description, NNTC_ML_LAYER_SECTION, "input_shape") ||
                         nntc_layer_type_is_source(NULL, nntc_ml_type_of(layer));
  return is_source ? "" : model->layers.items[index - 1]->name;
}

typedef struct {
  char text[NNTC_MAX_RANK * sizeof "-9223372036854775808"];
} shape_text;

static shape_text format_shape(const nntc_shape *shape) {
  shape_text result = {""};
  for (int axis = 0; axis < shape->rank; axis++) {
    const size_t used = strlen(result.text);
    (void)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, axis ? ":" : "", shape->dims[axis]);
  }
  return result;
}

static void print_layer(FILE *out, const nntc_ml_model *model, size_t index, ml_train_summary_type_e level) {
  const nntc_ml_layer *layer = model->layers.items[index];
  const nntc_layer_info *compiled = nntc_model_layer(model->compiled, index);
  const shape_text output = compiled ? format_shape(&compiled->output) : (shape_text){"?"};
  (void)fprintf(out, row_format, layer->name, nntc_ml_type_of(&layer->object), output.text, inputs_of(model, index));
  if (level < ML_TRAIN_SUMMARY_LAYER) return;
  const nntc_key_info *entry;
  for (size_t i = 0; (entry = nntc_model_key(layer->object.description, NNTC_ML_LAYER_SECTION, i)); i++) {
    (void)fprintf(out, "  %s = %s\n", entry->key, entry->value);
  }
  if (level < ML_TRAIN_SUMMARY_TENSOR) return;
  const nntc_nntrainer_weight_info *weight;
  for (size_t i = 0; (weight = nntc_model_nntrainer_weight(model->compiled, layer->name, i)); i++) {
    (void)fprintf(out, "  weight %s: %s %s%s\n", weight->name, format_shape(&weight->shape).text, weight->dtype,
                  weight->is_trained ? "" : ", not trained");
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
  for (size_t i = 0; i < model->warnings.count; i++) (void)fprintf(out, "notice: %s\n", model->warnings.items[i]);
  if (*model->pending_warning) (void)fprintf(out, "notice: %s\n", model->pending_warning);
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
