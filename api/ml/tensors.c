/* The ml_tensors functions. */
#include <string.h>

#include "api/ml/objects.h"
#include "base/sizes.h"

enum { PLAIN_RANK_LIMIT = 4 };

typedef struct {
  const char *name;
  ml_tensor_type_e type;
  ml_tensor_dimension dimension;
} tensor_info;

typedef struct {
  nntc_ml_object object;
  unsigned rank_limit, count;
  tensor_info tensors[ML_TENSOR_SIZE_LIMIT];
} info_list;

typedef struct {
  nntc_ml_object object;
  unsigned count;
  struct {
    void *bytes;
    size_t size;
  } tensors[ML_TENSOR_SIZE_LIMIT];
} data_list;

static int create_info(ml_tensors_info_h *info, unsigned rank_limit) {
  NNTC_ML_REQUIRE_GIVEN(info);
  nntc_ml_object *object;
  const nntc_status status = nntc_ml_create(NNTC_ML_INFO, sizeof(info_list), &object);
  if (status != NNTC_OK) return nntc_ml_return_handle(status, object, info);
  info_list *list = (info_list *)object;
  list->rank_limit = rank_limit;
  for (int i = 0; i < ML_TENSOR_SIZE_LIMIT; i++) list->tensors[i].type = ML_TENSOR_TYPE_UNKNOWN;
  return nntc_ml_return_handle(status, object, info);
}

int ml_tensors_info_create(ml_tensors_info_h *info) { return create_info(info, PLAIN_RANK_LIMIT); }
int ml_tensors_info_create_extended(ml_tensors_info_h *info) { return create_info(info, ML_TENSOR_RANK_LIMIT); }
int ml_tensors_info_destroy(ml_tensors_info_h info) { return nntc_ml_destroy_unattached(info, NNTC_ML_INFO); }

/* 0 for a tensor that lacks its type or dimensions, has a gap in those, or is too large. */
static size_t size_of(const tensor_info *tensor) {
  static const size_t element_bytes[ML_TENSOR_TYPE_UNKNOWN + 1] = {4, 4, 2, 2, 1, 1, 8, 4, 8, 8, 2, 0};
  size_t bytes = tensor->dimension[0] ? element_bytes[tensor->type] : 0;
  for (int axis = 0; axis < ML_TENSOR_RANK_LIMIT; axis++) {
    if (!tensor->dimension[axis]) continue;
    if ((axis && !tensor->dimension[axis - 1]) || !nntc_checked_bytes(tensor->dimension[axis], bytes, &bytes)) return 0;
  }
  return bytes;
}

static bool is_valid(const info_list *list) {
  bool valid = list->count > 0;
  for (unsigned i = 0; valid && i < list->count; i++) valid = size_of(&list->tensors[i]) > 0;
  return valid;
}

static const info_list *find_valid(ml_tensors_info_h info) {
  const info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  return list && !is_valid(list) ? NNTC_FAIL(NULL, "there are no tensors, or one lacks its type or dimensions") : list;
}

static tensor_info *find_tensor(ml_tensors_info_h info, unsigned index) {
  info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  if (!list) return NULL;
  return index < list->count ? &list->tensors[index]
                             : NNTC_FAIL(NULL, "there is no tensor %u among %u", index, list->count);
}

int ml_tensors_info_validate(ml_tensors_info_h info, bool *valid) {
  const info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  NNTC_ML_REQUIRE_FOUND(list);
  NNTC_ML_REQUIRE_GIVEN(valid);
  *valid = is_valid(list);
  return ML_ERROR_NONE;
}

int ml_tensors_info_clone(ml_tensors_info_h dest, ml_tensors_info_h src) {
  info_list *to = nntc_ml_find(dest, NNTC_ML_INFO);
  NNTC_ML_REQUIRE_FOUND(to);
  const info_list *from = find_valid(src);
  NNTC_ML_REQUIRE_FOUND(from);
  to->rank_limit = from->rank_limit;
  to->count = from->count;
  int code = ML_ERROR_NONE;
  for (unsigned i = 0; !code && to != from && i < from->count; i++) {
    to->tensors[i] = from->tensors[i];
    to->tensors[i].name = NULL;
    code = ml_tensors_info_set_tensor_name(dest, i, from->tensors[i].name);
  }
  return code;
}

int ml_tensors_info_set_count(ml_tensors_info_h info, unsigned int count) {
  info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  NNTC_ML_REQUIRE_FOUND(list);
  if (!count || count > ML_TENSOR_SIZE_LIMIT) {
    return NNTC_ML_REFUSE("there may be 1 to %d tensors, not %u", ML_TENSOR_SIZE_LIMIT, count);
  }
  list->count = count;
  return ML_ERROR_NONE;
}

int ml_tensors_info_get_count(ml_tensors_info_h info, unsigned int *count) {
  const info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  NNTC_ML_REQUIRE_FOUND(list);
  NNTC_ML_REQUIRE_GIVEN(count);
  *count = list->count;
  return ML_ERROR_NONE;
}

int ml_tensors_info_set_tensor_name(ml_tensors_info_h info, unsigned int index, const char *name) {
  tensor_info *tensor = find_tensor(info, index);
  NNTC_ML_REQUIRE_FOUND(tensor);
  nntc_ml_object *object = nntc_ml_find(info, NNTC_ML_INFO);
  const char *copy = name ? nntc_region_text(&object->region, name, strlen(name)) : NULL;
  if (name && !copy) return ML_ERROR_OUT_OF_MEMORY;
  tensor->name = copy;
  return ML_ERROR_NONE;
}

int ml_tensors_info_get_tensor_name(ml_tensors_info_h info, unsigned int index, char **name) {
  const tensor_info *tensor = find_tensor(info, index);
  NNTC_ML_REQUIRE_FOUND(tensor);
  NNTC_ML_REQUIRE_GIVEN(name);
  *name = tensor->name ? strdup(tensor->name) : NULL;
  return tensor->name && !*name ? NNTC_FAIL(ML_ERROR_OUT_OF_MEMORY, "out of memory") : ML_ERROR_NONE;
}

int ml_tensors_info_set_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e type) {
  tensor_info *tensor = find_tensor(info, index);
  NNTC_ML_REQUIRE_FOUND(tensor);
  if ((size_t)type >= ML_TENSOR_TYPE_UNKNOWN) return NNTC_ML_REFUSE("there is no tensor type %d", (int)type);
  tensor->type = type;
  return ML_ERROR_NONE;
}

int ml_tensors_info_get_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e *type) {
  const tensor_info *tensor = find_tensor(info, index);
  NNTC_ML_REQUIRE_FOUND(tensor);
  NNTC_ML_REQUIRE_GIVEN(type);
  *type = tensor->type;
  return ML_ERROR_NONE;
}

int ml_tensors_info_set_tensor_dimension(ml_tensors_info_h info, unsigned int index,
                                         const ml_tensor_dimension dimension) {
  tensor_info *tensor = find_tensor(info, index);
  NNTC_ML_REQUIRE_FOUND(tensor);
  NNTC_ML_REQUIRE_GIVEN(dimension);
  const info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  for (unsigned axis = 0; axis < ML_TENSOR_RANK_LIMIT; axis++) {
    tensor->dimension[axis] = axis < list->rank_limit ? dimension[axis] : 0;
  }
  return ML_ERROR_NONE;
}

int ml_tensors_info_get_tensor_dimension(ml_tensors_info_h info, unsigned int index, ml_tensor_dimension dimension) {
  const tensor_info *tensor = find_tensor(info, index);
  NNTC_ML_REQUIRE_FOUND(tensor);
  NNTC_ML_REQUIRE_GIVEN(dimension);
  memcpy(dimension, tensor->dimension, sizeof tensor->dimension);
  return ML_ERROR_NONE;
}

int ml_tensors_info_get_tensor_size(ml_tensors_info_h info, int index, size_t *data_size) {
  const info_list *list = nntc_ml_find(info, NNTC_ML_INFO);
  NNTC_ML_REQUIRE_FOUND(list);
  NNTC_ML_REQUIRE_GIVEN(data_size);
  if (index < -1 || index >= (int)list->count) {
    return NNTC_ML_REFUSE("there is no tensor %d among %u", index, list->count);
  }
  *data_size = 0;
  for (int i = 0; i < (int)list->count; i++) *data_size += index == -1 || index == i ? size_of(&list->tensors[i]) : 0;
  return ML_ERROR_NONE;
}

static nntc_status create_data(const info_list *described, nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create(NNTC_ML_DATA, sizeof(data_list), object));
  data_list *list = (data_list *)*object;
  list->count = described->count;
  for (unsigned i = 0; i < list->count; i++) {
    list->tensors[i].size = size_of(&described->tensors[i]);
    list->tensors[i].bytes = nntc_region_allocate(&list->object.region, 1, list->tensors[i].size);
    if (!list->tensors[i].bytes) return NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

int ml_tensors_data_create(ml_tensors_info_h info, ml_tensors_data_h *data) {
  const info_list *described = find_valid(info);
  NNTC_ML_REQUIRE_FOUND(described);
  NNTC_ML_REQUIRE_GIVEN(data);
  nntc_ml_object *object;
  const nntc_status status = create_data(described, &object);
  return nntc_ml_return_handle(status, object, data);
}

int ml_tensors_data_destroy(ml_tensors_data_h data) { return nntc_ml_destroy_unattached(data, NNTC_ML_DATA); }

int ml_tensors_data_get_tensor_data(ml_tensors_data_h data, unsigned int index, void **raw_data, size_t *data_size) {
  const data_list *list = nntc_ml_find(data, NNTC_ML_DATA);
  NNTC_ML_REQUIRE_FOUND(list);
  NNTC_ML_REQUIRE_GIVEN(raw_data);
  NNTC_ML_REQUIRE_GIVEN(data_size);
  if (index >= list->count) return NNTC_ML_REFUSE("there is no tensor %u among %u", index, list->count);
  *raw_data = list->tensors[index].bytes;
  *data_size = list->tensors[index].size;
  return ML_ERROR_NONE;
}

int ml_tensors_data_set_tensor_data(ml_tensors_data_h data, unsigned int index, const void *raw_data,
                                    size_t data_size) {
  NNTC_ML_REQUIRE_GIVEN(raw_data);
  void *bytes;
  size_t size;
  const int code = ml_tensors_data_get_tensor_data(data, index, &bytes, &size);
  if (code) return code;
  if (!data_size || data_size > size) {
    return NNTC_ML_REFUSE("the tensor takes 1 to %zu bytes, not %zu", size, data_size);
  }
  memmove(bytes, raw_data, data_size);
  return ML_ERROR_NONE;
}
