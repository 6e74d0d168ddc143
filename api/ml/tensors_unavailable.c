/* The ml_tensors functions of a build without -Dnntrainer. */
#include "api/ml/unavailable.h"

int ml_tensors_info_create(ml_tensors_info_h *info) { return nntc_ml_refuse(); }
int ml_tensors_info_create_extended(ml_tensors_info_h *info) { return nntc_ml_refuse(); }
int ml_tensors_info_destroy(ml_tensors_info_h info) { return nntc_ml_refuse(); }
int ml_tensors_info_validate(ml_tensors_info_h info, bool *valid) { return nntc_ml_refuse(); }
int ml_tensors_info_clone(ml_tensors_info_h dest, ml_tensors_info_h src) { return nntc_ml_refuse(); }
int ml_tensors_info_set_count(ml_tensors_info_h info, unsigned int count) { return nntc_ml_refuse(); }
int ml_tensors_info_get_count(ml_tensors_info_h info, unsigned int *count) { return nntc_ml_refuse(); }
int ml_tensors_info_set_tensor_name(ml_tensors_info_h info, unsigned int index, const char *name) {
  return nntc_ml_refuse();
}
int ml_tensors_info_get_tensor_name(ml_tensors_info_h info, unsigned int index, char **name) {
  return nntc_ml_refuse();
}
int ml_tensors_info_set_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e type) {
  return nntc_ml_refuse();
}
int ml_tensors_info_get_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e *type) {
  return nntc_ml_refuse();
}
int ml_tensors_info_set_tensor_dimension(ml_tensors_info_h info, unsigned int index,
                                         const ml_tensor_dimension dimension) {
  return nntc_ml_refuse();
}
int ml_tensors_info_get_tensor_dimension(ml_tensors_info_h info, unsigned int index, ml_tensor_dimension dimension) {
  return nntc_ml_refuse();
}
int ml_tensors_info_get_tensor_size(ml_tensors_info_h info, int index, size_t *data_size) { return nntc_ml_refuse(); }
int ml_tensors_data_create(ml_tensors_info_h info, ml_tensors_data_h *data) { return nntc_ml_refuse(); }
int ml_tensors_data_destroy(ml_tensors_data_h data) { return nntc_ml_refuse(); }
int ml_tensors_data_get_tensor_data(ml_tensors_data_h data, unsigned int index, void **raw_data, size_t *data_size) {
  return nntc_ml_refuse();
}
int ml_tensors_data_set_tensor_data(ml_tensors_data_h data, unsigned int index, const void *raw_data,
                                    size_t data_size) {
  return nntc_ml_refuse();
}
