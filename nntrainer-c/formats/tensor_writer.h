/* Writing tensors of any dtype to a safetensors file, atomically and a chunk at a time. */
#ifndef NNTC_FORMATS_TENSOR_WRITER_H
#define NNTC_FORMATS_TENSOR_WRITER_H

#include "nntrainer-c/formats/output.h"
#include "tensor/quant/stream.h"

typedef struct nntc_file_entry {
  const char *name;
  /* With a source, it is only the format in which that is encoded, and a NaN or infinity is an error, so that it cannot
   * replace good weights. Without one, its bytes and parameters are written as they are. */
  nntc_tensor tensor;
  nntc_source source;
  float lora_scale;     /* For an adapter. */
  bool is_in_file;      /* Its bytes are paged state, which must not pile up in memory. */
  bool is_attachment;   /* Its bytes are a file's, and no codes. */
  nntc_encoder encoder; /* If it has a function, that encodes the source. */

  /* Filled in by writing. */
  uint64_t bytes; /* With its parameters. */
  nntc_distortion distortion;
} nntc_file_entry;

/* Opens, writes and commits the output. The metadata ends with a null key, and items with no text are left out. The
 * list may be null. */
nntc_status nntc_write_tensors(nntc_output *output, nntc_file_entry *entries, size_t count,
                               const nntc_metadata_entry *metadata);

#endif
