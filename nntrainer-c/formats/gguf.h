/* Reads the header of a GGUF file, of version 2 or 3. Text, lists and tensors stay in the file until they are asked
 * for. Messages leave out the file's name. */
#ifndef NNTC_FORMATS_GGUF_H
#define NNTC_FORMATS_GGUF_H

#include "base/name_index.h"
#include "nntrainer-c/formats/extent.h"
#include "tensor/tensor.h"

#define NNTC_GGUF_MAGIC "GGUF"

typedef struct {
  const char *key;
  uint32_t type; /* GGUF's number for its type, or for that of a list's items. */
  bool is_list, is_text;
  int64_t count;         /* Of a list's items; else 1. */
  int64_t offset, bytes; /* Of all the items. */
  double number;         /* Unless it is a list or text. */
} nntc_gguf_value;

typedef struct {
  const char *name;
  nntc_shape shape;        /* As in PyTorch: the reverse of the file's order. */
  uint32_t type;           /* ggml's number for its dtype. */
  const nntc_dtype *dtype; /* Null if we lack it. */
  int64_t offset;          /* In the extent. */
} nntc_gguf_tensor;

/* Starts zeroed, which is closed. */
typedef struct {
  nntc_extent extent;
  NNTC_LIST(nntc_gguf_value) values;
  NNTC_LIST(nntc_gguf_tensor) tensors;
  nntc_name_index by_key;
  int64_t metadata_bytes; /* From the start of the file. */
} nntc_gguf;

/* Returns whether the file starts as GGUF does. One that cannot be read does not. */
bool nntc_is_gguf(const nntc_file *file);

/* The result refers to the region. Close its extent even after a failure. */
nntc_status nntc_gguf_open(const nntc_file *file, nntc_region *region, nntc_gguf *gguf);

/* The same without the tensors, so the file may end after its metadata. */
nntc_status nntc_gguf_open_metadata(const nntc_file *file, nntc_region *region, nntc_gguf *gguf);

/* Returns null if there is no such key. */
const nntc_gguf_value *nntc_gguf_find(const nntc_gguf *gguf, const char *key);

/* These leave the result as it is if there is no such key, and fail if its value is of another kind. */
nntc_status nntc_gguf_read_real(const nntc_gguf *gguf, const char *key, double *number);
nntc_status nntc_gguf_read_size(const nntc_gguf *gguf, const char *key, int64_t *size); /* From 0 to INT32_MAX. */
nntc_status nntc_gguf_read_text(const nntc_gguf *gguf, const char *key, nntc_region *region, const char **text);

/* Fails, naming its dtype, if the tensor has one that we lack. */
nntc_status nntc_gguf_check_readable(const nntc_gguf_tensor *tensor);

/* Reads the items of a list in turn. Start one with {&gguf->extent, value->offset}. */
typedef struct {
  const nntc_extent *extent;
  int64_t at, buffer_begin, buffer_end;
  unsigned char buffer[8192];
} nntc_gguf_cursor;

nntc_status nntc_gguf_next_number(nntc_gguf_cursor *cursor, uint32_t type, double *number);

/* The text lies in the workspace, with a null behind it. */
nntc_status nntc_gguf_next_text(nntc_gguf_cursor *cursor, nntc_workspace *workspace, char **text, size_t *length);

#endif
