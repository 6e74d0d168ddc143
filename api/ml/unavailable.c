/* The ml_train functions of a build without -Dnntrainer. */
#include "api/ml/unavailable.h"

int ml_train_model_construct(ml_train_model_h *model) { return nntc_ml_refuse(); }
int ml_train_model_construct_with_conf(const char *model_conf, ml_train_model_h *model) { return nntc_ml_refuse(); }
int ml_train_model_destroy(ml_train_model_h model) { return nntc_ml_refuse(); }
int ml_train_model_add_layer(ml_train_model_h model, ml_train_layer_h layer) { return nntc_ml_refuse(); }
int ml_train_model_get_layer(ml_train_model_h model, const char *layer_name, ml_train_layer_h *layer) {
  return nntc_ml_refuse();
}
int ml_train_model_set_optimizer(ml_train_model_h model, ml_train_optimizer_h optimizer) { return nntc_ml_refuse(); }
int ml_train_model_set_dataset(ml_train_model_h model, ml_train_dataset_h dataset) { return nntc_ml_refuse(); }
int ml_train_model_compile(ml_train_model_h model, ...) { return nntc_ml_refuse(); }
int ml_train_model_run(ml_train_model_h model, ...) { return nntc_ml_refuse(); }
int ml_train_model_get_summary(ml_train_model_h model, ml_train_summary_type_e verbosity, char **summary) {
  return nntc_ml_refuse();
}
int ml_train_model_get_input_tensors_info(ml_train_model_h model, ml_tensors_info_h *info) { return nntc_ml_refuse(); }
int ml_train_model_get_output_tensors_info(ml_train_model_h model, ml_tensors_info_h *info) { return nntc_ml_refuse(); }
int ml_train_model_get_weight(ml_train_model_h model, const char *layer_name, ml_tensors_data_h *weight,
                              ml_tensors_info_h *info) {
  return nntc_ml_refuse();
}
int ml_train_model_save(ml_train_model_h model, const char *file_path, ml_train_model_format_e format) {
  return nntc_ml_refuse();
}
int ml_train_model_load(ml_train_model_h model, const char *file_path, ml_train_model_format_e format) {
  return nntc_ml_refuse();
}
int ml_train_layer_create(ml_train_layer_h *layer, ml_train_layer_type_e type) { return nntc_ml_refuse(); }
int ml_train_layer_destroy(ml_train_layer_h layer) { return nntc_ml_refuse(); }
int ml_train_layer_set_property(ml_train_layer_h layer, ...) { return nntc_ml_refuse(); }
int ml_train_optimizer_create(ml_train_optimizer_h *optimizer, ml_train_optimizer_type_e type) {
  return nntc_ml_refuse();
}
int ml_train_optimizer_destroy(ml_train_optimizer_h optimizer) { return nntc_ml_refuse(); }
int ml_train_optimizer_set_property(ml_train_optimizer_h optimizer, ...) { return nntc_ml_refuse(); }
int ml_train_optimizer_set_lr_scheduler(ml_train_optimizer_h optimizer, ml_train_lr_scheduler_h lr_scheduler) {
  return nntc_ml_refuse();
}
int ml_train_lr_scheduler_create(ml_train_lr_scheduler_h *lr_scheduler, ml_train_lr_scheduler_type_e type) {
  return nntc_ml_refuse();
}
int ml_train_lr_scheduler_destroy(ml_train_lr_scheduler_h lr_scheduler) { return nntc_ml_refuse(); }
int ml_train_lr_scheduler_set_property(ml_train_lr_scheduler_h lr_scheduler, ...) { return nntc_ml_refuse(); }
int ml_train_dataset_create(ml_train_dataset_h *dataset) { return nntc_ml_refuse(); }
int ml_train_dataset_destroy(ml_train_dataset_h dataset) { return nntc_ml_refuse(); }
int ml_train_dataset_add_generator(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ml_train_datagen_cb cb,
                                   void *user_data) {
  return nntc_ml_refuse();
}
int ml_train_dataset_add_file(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, const char *file) {
  return nntc_ml_refuse();
}
int ml_train_dataset_set_property_for_mode(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ...) {
  return nntc_ml_refuse();
}
int ml_train_dataset_create_with_generator(ml_train_dataset_h *dataset, ml_train_datagen_cb train_cb,
                                           ml_train_datagen_cb valid_cb, ml_train_datagen_cb test_cb) {
  return nntc_ml_refuse();
}
int ml_train_dataset_create_with_file(ml_train_dataset_h *dataset, const char *train_file, const char *valid_file,
                                      const char *test_file) {
  return nntc_ml_refuse();
}
int ml_train_dataset_set_property(ml_train_dataset_h dataset, ...) { return nntc_ml_refuse(); }
int ml_train_model_compile_with_single_param(ml_train_model_h model, const char *single_param) {
  return nntc_ml_refuse();
}
int ml_train_model_run_with_single_param(ml_train_model_h model, const char *single_param) { return nntc_ml_refuse(); }
int ml_train_layer_set_property_with_single_param(ml_train_layer_h layer, const char *single_param) {
  return nntc_ml_refuse();
}
int ml_train_optimizer_set_property_with_single_param(ml_train_optimizer_h optimizer, const char *single_param) {
  return nntc_ml_refuse();
}
int ml_train_lr_scheduler_set_property_with_single_param(ml_train_lr_scheduler_h lr_scheduler,
                                                         const char *single_param) {
  return nntc_ml_refuse();
}
int ml_train_dataset_set_property_for_mode_with_single_param(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode,
                                                             const char *single_param) {
  return nntc_ml_refuse();
}
