/* Reads a layer's weights through NNStreamer's functions, as a program on Tizen does. */
#include "nntrainer.h"

int main(void) {
  ml_train_model_h model;
  ml_train_layer_h layer;
  ml_train_optimizer_h optimizer;
  ml_tensors_data_h weights;
  ml_tensors_info_h info;
  void *bias;
  size_t bytes;
  return ml_train_model_construct(&model) || ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_FC) ||
         ml_train_layer_set_property(layer, "name=fc", "input_shape=1:1:4", "unit=3", "bias_initializer=ones", NULL) ||
         ml_train_model_add_layer(model, layer) || ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_SGD) ||
         ml_train_model_set_optimizer(model, optimizer) ||
         ml_train_model_compile(model, "loss=mse", "batch_size=1", NULL) ||
         ml_train_model_get_weight(model, "fc", &weights, &info) ||
         ml_tensors_data_get_tensor_data(weights, 1, &bias, &bytes) || bytes != 3 * sizeof(float) ||
         ((float *)bias)[2] != 1 || ml_tensors_data_destroy(weights) || ml_tensors_info_destroy(info) ||
         ml_train_model_destroy(model);
}
