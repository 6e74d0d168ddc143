#include <string.h>

#include "api/ml/model.h"
#include "base/sizes.h"
#include "base/text.h"

static const struct {
  int type;
  const char *keyword;
} keywords[] = {
    {ML_TRAIN_LAYER_TYPE_INPUT, "input"},
    {ML_TRAIN_LAYER_TYPE_FC, "fully_connected"},
    {ML_TRAIN_LAYER_TYPE_BN, "batch_normalization"},
    {ML_TRAIN_LAYER_TYPE_CONV2D, "conv2d"},
    {ML_TRAIN_LAYER_TYPE_POOLING2D, "pooling2d"},
    {ML_TRAIN_LAYER_TYPE_FLATTEN, "flatten"},
    {ML_TRAIN_LAYER_TYPE_ACTIVATION, "activation"},
    {ML_TRAIN_LAYER_TYPE_ADDITION, "addition"},
    {ML_TRAIN_LAYER_TYPE_CONCAT, "concat"},
    {ML_TRAIN_LAYER_TYPE_MULTIOUT, "multiout"},
    {ML_TRAIN_LAYER_TYPE_EMBEDDING, "embedding"},
    {ML_TRAIN_LAYER_TYPE_RNN, "rnn"},
    {ML_TRAIN_LAYER_TYPE_LSTM, "lstm"},
    {ML_TRAIN_LAYER_TYPE_SPLIT, "split"},
    {ML_TRAIN_LAYER_TYPE_GRU, "gru"},
    {ML_TRAIN_LAYER_TYPE_PERMUTE, "permute"},
    {ML_TRAIN_LAYER_TYPE_DROPOUT, "dropout"},
    {ML_TRAIN_LAYER_TYPE_BACKBONE_NNSTREAMER, "backbone_nnstreamer"},
    {ML_TRAIN_LAYER_TYPE_CENTROID_KNN, "centroid_knn"},
    {ML_TRAIN_LAYER_TYPE_CONV1D, "conv1d"},
    {ML_TRAIN_LAYER_TYPE_LSTMCELL, "lstmcell"},
    {ML_TRAIN_LAYER_TYPE_GRUCELL, "grucell"},
    {ML_TRAIN_LAYER_TYPE_RNNCELL, "rnncell"},
    {ML_TRAIN_LAYER_TYPE_ZONEOUTLSTMCELL, "zoneout_lstmcell"},
    {ML_TRAIN_LAYER_TYPE_ATTENTION, "attention"},
    {ML_TRAIN_LAYER_TYPE_MOL_ATTENTION, "mol_attention"},
    {ML_TRAIN_LAYER_TYPE_MULTI_HEAD_ATTENTION, "multi_head_attention"},
    {ML_TRAIN_LAYER_TYPE_LAYER_NORMALIZATION, "layer_normalization"},
    {ML_TRAIN_LAYER_TYPE_POSITIONAL_ENCODING, "positional_encoding"},
    {ML_TRAIN_LAYER_TYPE_IDENTITY, "identity"},
    {ML_TRAIN_LAYER_TYPE_SWIGLU, "swiglu"},
    {ML_TRAIN_LAYER_TYPE_WEIGHT, "weight"},
    {ML_TRAIN_LAYER_TYPE_ADD, "add"},
    {ML_TRAIN_LAYER_TYPE_SUBTRACT, "subtract"},
    {ML_TRAIN_LAYER_TYPE_MULTIPLY, "multiply"},
    {ML_TRAIN_LAYER_TYPE_DIVIDE, "divide"},
    {ML_TRAIN_LAYER_TYPE_TRANSPOSE, "transpose"},
    {ML_TRAIN_LAYER_TYPE_CONV2D_TRANSPOSE, "conv2dtranspose"},
    {ML_TRAIN_LAYER_TYPE_POW, "pow"},
    {ML_TRAIN_LAYER_TYPE_SQRT, "sqrt"},
    {ML_TRAIN_LAYER_TYPE_SINE, "sin"},
    {ML_TRAIN_LAYER_TYPE_COSINE, "cos"},
    {ML_TRAIN_LAYER_TYPE_TANGENT, "tan"},
    {ML_TRAIN_LAYER_TYPE_MATMUL, "matmul"},
    {ML_TRAIN_LAYER_TYPE_CHANNEL_SHUFFLE, "channel_shuffle"},
    {ML_TRAIN_LAYER_TYPE_NEG, "negative"},
    {ML_TRAIN_LAYER_TYPE_GATHER, "gather"},
    {ML_TRAIN_LAYER_TYPE_REDUCE_SUM, "reduce_sum"},
    {ML_TRAIN_LAYER_TYPE_SLICE, "slice"},
    {ML_TRAIN_LAYER_TYPE_CAST, "cast"},
    {ML_TRAIN_LAYER_TYPE_REDUCE_MEAN, "reduce_mean"},
    {ML_TRAIN_LAYER_TYPE_RESHAPE, "reshape"},
    {ML_TRAIN_LAYER_TYPE_UPSAMPLE2D, "upsample2d"},
    {ML_TRAIN_LAYER_TYPE_PREPROCESS_FLIP, "preprocess_flip"},
    {ML_TRAIN_LAYER_TYPE_PREPROCESS_TRANSLATE, "preprocess_translate"},
    {ML_TRAIN_LAYER_TYPE_PREPROCESS_L2NORM, "preprocess_l2norm"},
    {ML_TRAIN_LAYER_TYPE_LOSS_MSE, "mse"},
    {ML_TRAIN_LAYER_TYPE_LOSS_CROSS_ENTROPY_SIGMOID, "cross_sigmoid"},
    {ML_TRAIN_LAYER_TYPE_LOSS_CROSS_ENTROPY_SOFTMAX, "cross_softmax"},
    {ML_TRAIN_LAYER_TYPE_RMSNORM, "rmsnorm"},
    {ML_TRAIN_LAYER_EXPERIMENTAL, "time_dist"},
    {ML_TRAIN_LAYER_EXPERIMENTAL + 1, "backbone_tflite"},
    {ML_TRAIN_LAYER_EXPERIMENTAL + 2, "constant_derivative"},
};

static nntc_status set_name(nntc_ml_layer *layer, const char *name) {
  char *copy = nntc_region_text(&layer->object.region, name, strlen(name));
  if (!copy) return NNTC_NO_MEMORY;
  for (char *at = copy; *at; at++) *at = nntc_lower(*at);
  layer->name = copy;
  return NNTC_OK;
}

static nntc_status set_on_layer(void *self, nntc_key_names key, const char *value) {
  nntc_ml_layer *layer = self;
  nntc_ml_model *model = (nntc_ml_model *)layer->object.owner;
  if (strcmp(key.name, "name") != 0 || (model && model->compiled)) return nntc_ml_set_on_object(self, key, value);
  if (model) NNTC_TRY(nntc_ml_index_layer(model, layer, value));
  return set_name(layer, value);
}

/* Puts "model.ini:12: [section] key" before the message of a failure. The key may be null. */
static nntc_status locate_error(nntc_status status, const nntc_section_info *section, int line, const char *key) {
  if (status == NNTC_OK) return status;
  nntc_error_context("[%s]%s%s", section->name, key ? " " : "", key ? key : "");
  if (line) nntc_error_context("%s:%d", section->file, line);
  return status;
}

static nntc_status check_section(const nntc_model *file, const nntc_section_info *section) {
  const char *type = nntc_model_get(file, section->name, "type");
  if (!type) return locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the key 'type' is required"), section, section->line, NULL);
  const nntc_key_info *entry;
  for (size_t i = 0; (entry = nntc_model_key(file, section->name, i)); i++) {
    if (!nntc_same_name(entry->key, "type")) continue;
    NNTC_TRY(locate_error(nntc_check_key(NULL, NNTC_SECTION_LAYER, type, NULL, NULL, NULL), section, entry->line,
                          entry->key));
  }
  for (size_t i = 0; (entry = nntc_model_key(file, section->name, i)); i++) {
    const nntc_status status = nntc_check_key(NULL, NNTC_SECTION_LAYER, type, entry->key, entry->value, NULL);
    NNTC_TRY(locate_error(status, section, entry->line, NULL));
  }
  return NNTC_OK;
}

static nntc_status append_copy(nntc_ml_model *model, const nntc_model *file, const nntc_section_info *section,
                               nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create(NNTC_ML_LAYER, sizeof(nntc_ml_layer), object));
  nntc_ml_layer *layer = (nntc_ml_layer *)*object;
  NNTC_TRY(nntc_model_copy_section(layer->object.description, NNTC_ML_LAYER_SECTION, file, section->name));
  NNTC_TRY(set_name(layer, section->name));
  return locate_error(nntc_ml_append_layer(model, layer), section, section->line, NULL);
}

nntc_status nntc_ml_append_section(nntc_ml_model *model, const nntc_model *file, const nntc_section_info *section) {
  NNTC_TRY(check_section(file, section));
  nntc_ml_object *object;
  const nntc_status status = append_copy(model, file, section, &object);
  if (status != NNTC_OK) nntc_ml_destroy(object);
  return status;
}

static nntc_status create_layer(const char *type, nntc_ml_object **object) {
  NNTC_TRY(nntc_check_key(NULL, NNTC_SECTION_LAYER, type, NULL, NULL, NULL));
  return nntc_ml_create_typed(NNTC_ML_LAYER, sizeof(nntc_ml_layer), type, object);
}

int ml_train_layer_create(ml_train_layer_h *layer, ml_train_layer_type_e type) {
  NNTC_ML_REQUIRE_GIVEN(layer);
  for (size_t i = 0; i < NNTC_COUNT(keywords); i++) {
    if (keywords[i].type != (int)type) continue;
    nntc_ml_object *object = NULL;
    const nntc_status status = create_layer(keywords[i].keyword, &object);
    return nntc_ml_return_handle(status, object, layer);
  }
  return NNTC_ML_REFUSE("%s: there is no layer type %d", __func__, (int)type);
}

int ml_train_layer_destroy(ml_train_layer_h layer) { return nntc_ml_destroy_unattached(layer, NNTC_ML_LAYER); }

int ml_train_layer_set_property(ml_train_layer_h layer, ...) {
  nntc_ml_object *object = nntc_ml_find(layer, NNTC_ML_LAYER);
  NNTC_ML_REQUIRE_FOUND(object);
  const nntc_ml_target target = {NNTC_SECTION_LAYER, nntc_ml_type_of(object), set_on_layer, object};
  va_list texts;
  va_start(texts, layer);
  const nntc_status status = nntc_ml_set_list(target, texts);
  va_end(texts);
  return nntc_ml_code(status);
}

int ml_train_layer_set_property_with_single_param(ml_train_layer_h layer, const char *single_param) {
  return ml_train_layer_set_property(layer, single_param, NULL);
}
