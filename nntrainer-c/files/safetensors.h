/* The safetensors container: a length, a JSON header, then the tensors back to back. docs/files.md has our additions.
 */
#ifndef NNTC_FILES_SAFETENSORS_H
#define NNTC_FILES_SAFETENSORS_H

#include "base/name_index.h"
#include "nntc/weights.h"
#include "nntrainer-c/files/elements.h"
#include "tensor/tensor.h"

enum { NNTC_FORMAT_VERSION = 1, NNTC_CHECKSUM_DIGITS = 8 };
#define NNTC_METADATA_KEY "__metadata__"
#define NNTC_VERSION_KEY "nntc.format_version"
#define NNTC_CHECKSUM_KEY "nntc.checksum"
/* The CRC-32 of the whole file, taken while its own digits are still these zeros. */
#define NNTC_CHECKSUM_PREFIX "crc32:"
#define NNTC_BLANK_CHECKSUM NNTC_CHECKSUM_PREFIX "00000000"

typedef struct {
  nntc_stored_tensor_info info;
  nntc_elements elements; /* Its dtype is null if we do not know it. */
} nntc_stored_tensor;

struct nntc_weight_file {
  nntc_region region;
  int fd;
  nntc_weight_file_info info;
  nntc_stored_tensor *tensors;
  nntc_name_index by_name;
};

/* Checks the whole structure, and the checksum if there is one. */
nntc_status nntc_safetensors_open(const nntc_context *context, const char *path, nntc_weight_file **file);
void nntc_safetensors_close(nntc_weight_file *file);

typedef struct {
  const char *name;
  const nntc_tensor *tensor;
} nntc_named_tensor;

/* Writes fp32 tensors in row-major order, atomically. A NaN or infinity is an error, so it cannot replace good weights.
 */
nntc_status nntc_safetensors_write(const char *path, const nntc_named_tensor *tensors, size_t count);

/* Fails for a name that promises another format. */
nntc_status nntc_safetensors_check_name(const char *path);

#endif
