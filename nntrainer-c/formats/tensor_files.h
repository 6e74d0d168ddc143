/* Public tensors in files. nntc/weights.h says what each function does. */
#ifndef NNTC_FORMATS_TENSOR_FILES_H
#define NNTC_FORMATS_TENSOR_FILES_H

#include "nntc/weights.h"

nntc_status nntc_save_tensors(const char *path, const char *const *names, const nntc_tensor *const *tensors,
                              size_t count);
nntc_status nntc_read_tensor(const nntc_weight_file *file, const char *name, nntc_tensor **tensor);

#endif
