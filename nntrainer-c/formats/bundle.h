/* A bundle is a safetensors file that holds a whole model. Besides the weights it has the model's sections in its
 * metadata, and other files, its attachments, as tensors of bytes. docs/formats.md describes it. */
#ifndef NNTC_FORMATS_BUNDLE_H
#define NNTC_FORMATS_BUNDLE_H

#include "base/file_stamp.h"
#include "nntrainer-c/formats/tensor_writer.h"

typedef struct nntc_bundle {
  nntc_weight_file *file;
  nntc_file_stamp stamp;
} nntc_bundle;

/* Returns whether the file is named or starts as safetensors is. One that cannot be read does not start so. */
bool nntc_is_safetensors(const nntc_file *file);

/* Verifies the file, and keeps it open or in memory, whatever becomes of what `from` refers to. Closing accepts null.
 */
nntc_status nntc_bundle_open(const nntc_context *context, nntc_file from, nntc_bundle **bundle);
void nntc_bundle_close(nntc_bundle *bundle);

/* Fails if the file has been written to since it was opened. */
nntc_status nntc_bundle_check_unchanged(const nntc_bundle *bundle);

/* Returns whether a tensor of that name is an attachment. */
bool nntc_is_attachment(const char *name);

/* Finds an attachment by its tensor's name. The result has the bundle's name, and lasts as long as the bundle. */
bool nntc_bundle_find_attachment(const nntc_bundle *bundle, const char *name, nntc_file *file);

/* Describes a copy of the file as an attachment under that tensor's name. The entry refers to the region. */
nntc_status nntc_attachment_of(const char *name, const nntc_file *file, nntc_region *region, nntc_file_entry *entry);

#endif
