/* Stands in for NNStreamer's libcapi-ml-common: the ml_tensors functions that the library calls. Like the real ones,
 * its handles are addresses, so it would crash on one of ours. */
#include <stdlib.h>

#include "ml-api-common.h"

typedef struct {
  unsigned count, elements[ML_TENSOR_SIZE_LIMIT];
  float *values[ML_TENSOR_SIZE_LIMIT];
} tensors;

int ml_tensors_info_create(ml_tensors_info_h *info) {
  *info = calloc(1, sizeof(tensors));
  return *info ? ML_ERROR_NONE : ML_ERROR_OUT_OF_MEMORY;
}

int ml_tensors_info_destroy(ml_tensors_info_h info) {
  free(info);
  return ML_ERROR_NONE;
}

int ml_tensors_info_set_count(ml_tensors_info_h info, unsigned int count) {
  ((tensors *)info)->count = count;
  return ML_ERROR_NONE;
}

int ml_tensors_info_set_tensor_name(ml_tensors_info_h info, unsigned int index, const char *name) { return 0; }
int ml_tensors_info_set_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e type) { return 0; }

int ml_tensors_info_set_tensor_dimension(ml_tensors_info_h info, unsigned int index,
                                         const ml_tensor_dimension dimension) {
  unsigned elements = 1;
  for (int axis = 0; dimension[axis]; axis++) elements *= dimension[axis];
  ((tensors *)info)->elements[index] = elements;
  return ML_ERROR_NONE;
}

int ml_tensors_data_create(ml_tensors_info_h info, ml_tensors_data_h *data) {
  tensors *made = malloc(sizeof *made);
  if (!made) return ML_ERROR_OUT_OF_MEMORY;
  *made = *(tensors *)info;
  for (unsigned i = 0; i < made->count; i++) made->values[i] = calloc(made->elements[i], sizeof(float));
  *data = made;
  return ML_ERROR_NONE;
}

int ml_tensors_data_destroy(ml_tensors_data_h data) {
  tensors *held = data;
  for (unsigned i = 0; i < held->count; i++) free(held->values[i]);
  free(held);
  return ML_ERROR_NONE;
}

int ml_tensors_data_get_tensor_data(ml_tensors_data_h data, unsigned int index, void **raw_data, size_t *data_size) {
  *raw_data = ((tensors *)data)->values[index];
  *data_size = ((tensors *)data)->elements[index] * sizeof(float);
  return ML_ERROR_NONE;
}
