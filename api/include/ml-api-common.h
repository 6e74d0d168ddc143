/* Error codes and tensor handles of the machine learning API that nntrainer.h builds on. */
#ifndef NNTC_ML_API_COMMON_H
#define NNTC_ML_API_COMMON_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nntc/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Every function returns one of these. After a failure, nntc_last_error() names the cause. */
typedef enum {
  ML_ERROR_NONE = 0,
  ML_ERROR_INVALID_PARAMETER = -EINVAL, /* A bad handle, key, value or model, or a missing file. */
  ML_ERROR_PERMISSION_DENIED = -EACCES,
  ML_ERROR_OUT_OF_MEMORY = -ENOMEM,
  ML_ERROR_UNKNOWN = -1073741824,       /* Weights or samples do not fit, a write failed, or training diverged. */
  ML_ERROR_NOT_SUPPORTED = -1073741822, /* A compiled model takes no layers or optimizer, or -Dnntrainer is off. */

  /* Never returned. */
  ML_ERROR_TIMED_OUT = -1073741823,
  ML_ERROR_TRY_AGAIN = -EAGAIN,
  ML_ERROR_STREAMS_PIPE = -86,
  ML_ERROR_IO_ERROR = -EIO
} ml_error_e;

#define ML_TENSOR_RANK_LIMIT 16
#define ML_TENSOR_SIZE_LIMIT 256

typedef enum {
  ML_TENSOR_TYPE_INT32 = 0,
  ML_TENSOR_TYPE_UINT32 = 1,
  ML_TENSOR_TYPE_INT16 = 2,
  ML_TENSOR_TYPE_UINT16 = 3,
  ML_TENSOR_TYPE_INT8 = 4,
  ML_TENSOR_TYPE_UINT8 = 5,
  ML_TENSOR_TYPE_FLOAT64 = 6,
  ML_TENSOR_TYPE_FLOAT32 = 7,
  ML_TENSOR_TYPE_INT64 = 8,
  ML_TENSOR_TYPE_UINT64 = 9,
  ML_TENSOR_TYPE_FLOAT16 = 10,
  ML_TENSOR_TYPE_UNKNOWN = 11
} ml_tensor_type_e;

typedef void *ml_tensors_info_h; /* The names, types and dimensions of up to ML_TENSOR_SIZE_LIMIT tensors. */
typedef void *ml_tensors_data_h; /* Their bytes. */
typedef unsigned int ml_tensor_dimension[ML_TENSOR_RANK_LIMIT]; /* Zeros follow the last axis. */

/* Only the extended form keeps more than 4 axes. */
NNTC_API int ml_tensors_info_create(ml_tensors_info_h *info);
NNTC_API int ml_tensors_info_create_extended(ml_tensors_info_h *info);
NNTC_API int ml_tensors_info_destroy(ml_tensors_info_h info);

/* Valid means that there are tensors, and that each has a type and dimensions. Cloning needs a valid source. */
NNTC_API int ml_tensors_info_validate(ml_tensors_info_h info, bool *valid);
NNTC_API int ml_tensors_info_clone(ml_tensors_info_h dest, ml_tensors_info_h src);

NNTC_API int ml_tensors_info_set_count(ml_tensors_info_h info, unsigned int count);
NNTC_API int ml_tensors_info_get_count(ml_tensors_info_h info, unsigned int *count);

/* A name may be null. Free the copy that you get. */
NNTC_API int ml_tensors_info_set_tensor_name(ml_tensors_info_h info, unsigned int index, const char *name);
NNTC_API int ml_tensors_info_get_tensor_name(ml_tensors_info_h info, unsigned int index, char **name);

NNTC_API int ml_tensors_info_set_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e type);
NNTC_API int ml_tensors_info_get_tensor_type(ml_tensors_info_h info, unsigned int index, ml_tensor_type_e *type);
NNTC_API int ml_tensors_info_set_tensor_dimension(ml_tensors_info_h info, unsigned int index,
                                                  const ml_tensor_dimension dimension);
NNTC_API int ml_tensors_info_get_tensor_dimension(ml_tensors_info_h info, unsigned int index,
                                                  ml_tensor_dimension dimension);

/* In bytes. The index -1 gives the total. */
NNTC_API int ml_tensors_info_get_tensor_size(ml_tensors_info_h info, int index, size_t *data_size);

/* The data starts as zeros, and does not need the info afterwards. */
NNTC_API int ml_tensors_data_create(ml_tensors_info_h info, ml_tensors_data_h *data);
NNTC_API int ml_tensors_data_destroy(ml_tensors_data_h data);

/* The first lends the handle's own bytes. The second copies in at most as many as the tensor has. */
NNTC_API int ml_tensors_data_get_tensor_data(ml_tensors_data_h data, unsigned int index, void **raw_data,
                                             size_t *data_size);
NNTC_API int ml_tensors_data_set_tensor_data(ml_tensors_data_h data, unsigned int index, const void *raw_data,
                                             size_t data_size);

#ifdef __cplusplus
}
#endif
#endif
