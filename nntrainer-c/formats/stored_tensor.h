/* The tensors of an open file: what the metadata says that they are, and reading them. */
#ifndef NNTC_FORMATS_STORED_TENSOR_H
#define NNTC_FORMATS_STORED_TENSOR_H

#include "nntc/weights.h"
#include "nntrainer-c/formats/elements.h"
#include "tensor/quant/stream.h"

typedef struct nntc_stored_tensor {
  /* The logical dtype and shape, and the size including the quantization parameters. */
  nntc_stored_tensor_info info;
  nntc_tensor tensor;     /* With no memory. Its dtype is null if we do not know it. */
  nntc_elements elements; /* In a file with a checksum they have a running CRC. */
  int64_t end;            /* The position in the file just after its payload. */
  const struct nntc_stored_tensor *scales, *zero_points;
  double lora_scale;                         /* 0 if the file states none. */
  bool is_qparam;                            /* It holds another tensor's scales or zero points. */
  bool has_too_many_axes;                    /* It cannot be read. Its shape has the rest joined to the last. */
  const char *key;                           /* The name that it is found by. */
  const struct nntc_stored_tensor *namesake; /* The next whose key differs only in case, or null. */
} nntc_stored_tensor;

/* Gives the named tensor the format that its metadata states, such as "qint4:group32 128:784", and finds its
 * quantization parameters.
 */
nntc_status nntc_apply_tensor_metadata(nntc_weight_file *file, const char *name, const char *text);

/* Reads whatever the running CRC of the payload has not seen yet. */
nntc_status nntc_complete_crc(const nntc_stored_tensor *stored);

/* Fails unless the tensor can be read as floats. */
nntc_status nntc_check_readable(const nntc_stored_tensor *stored);

/* These fill memory that a tensor of the same format has, and check what they read. */
nntc_status nntc_read_qparams(const nntc_stored_tensor *stored, const nntc_tensor *into);
nntc_status nntc_read_payload(const nntc_stored_tensor *stored, const nntc_tensor *into);

/* Holds the quantization parameters of one stored tensor at a time. Start one with {.memory.context = context}. */
typedef struct {
  nntc_workspace memory;
  const nntc_stored_tensor *owner;
  nntc_tensor tensor;
} nntc_qparams_cache;

typedef struct {
  const nntc_stored_tensor *stored;
  nntc_qparams_cache *cache;
} nntc_stored_source;

/* Returns a source of the tensor's dequantized values, in the order of the file. */
nntc_source nntc_source_of_stored(nntc_stored_source *source);

#endif
