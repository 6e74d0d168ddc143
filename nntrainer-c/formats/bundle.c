#include "nntrainer-c/formats/bundle.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"

enum { MAX_ATTACHMENT_BYTES = 1 << 30 };

bool nntc_is_safetensors(const nntc_file *file) {
  if (file->name && nntc_ends_with(file->name, ".safetensors")) return true;
  char start[sizeof(uint64_t) + 1];
  nntc_extent extent;
  if (nntc_extent_open(file, &extent) != NNTC_OK) return false;
  const nntc_status status = nntc_extent_read(&extent, 0, start, sizeof start);
  nntc_extent_close(&extent);
  return status == NNTC_OK && memcmp(start + sizeof(uint32_t), "\0\0\0\0{", sizeof(uint32_t) + 1) == 0;
}

/* Weights that do not train then stay in the copy, so that they are in memory once. */
static nntc_status open_copy(const nntc_context *context, nntc_file from, nntc_weight_file **file) {
  const char *name = nntc_file_name(&from);
  nntc_extent extent;
  nntc_mapping *copy;
  NNTC_TRY_IN(nntc_extent_open(&from, &extent), "%s", name);
  if ((uint64_t)extent.bytes > SIZE_MAX / 2) return NNTC_FAIL(NNTC_NO_MEMORY, "%s: it is too large for memory", name);
  NNTC_TRY(nntc_mapping_allocate(context, (size_t)extent.bytes + 1, &copy));
  nntc_status status = nntc_extent_read(&extent, 0, copy->start, (size_t)extent.bytes);
  if (status == NNTC_OK) {
    status = nntc_safetensors_open(context, (nntc_file){NNTC_IN_BUFFER, -1, name, copy->start, 0, extent.bytes}, file);
  } else {
    nntc_error_context("%s", name);
  }
  if (status == NNTC_OK) (*file)->in_memory = nntc_mapping_retain(copy);
  nntc_mapping_release(copy);
  return status;
}

static nntc_status open_duplicate(const nntc_context *context, nntc_file from, nntc_weight_file **file) {
  from.fd = fcntl(from.fd, F_DUPFD_CLOEXEC, 0);
  if (from.fd < 0) return NNTC_FAIL_SYSTEM("%s: cannot keep it open", nntc_file_name(&from));
  const nntc_status status = nntc_safetensors_open(context, from, file);
  if (status == NNTC_OK) {
    (*file)->extent.owns_fd = true;
  } else {
    nntc_close(&from.fd);
  }
  return status;
}

static nntc_status open_lastingly(const nntc_context *context, nntc_file from, nntc_weight_file **file) {
  if (from.kind == NNTC_IN_DESCRIPTOR) return open_duplicate(context, from, file);
  if (from.kind == NNTC_IN_BUFFER || from.kind == NNTC_IN_CALLBACK) return open_copy(context, from, file);
  return nntc_safetensors_open(context, from, file);
}

static nntc_status describe_bundle(nntc_weight_file *file, nntc_bundle **bundle) {
  if (!nntc_safetensors_metadata(file, NNTC_MODEL_KEY)) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "it holds weights but no model; open the model that they are for and load them, or join the two "
                     "with nntc export");
  }
  nntc_bundle opened = {file};
  NNTC_TRY(nntc_stamp_file(file->extent.fd, &opened.stamp));
  *bundle = nntc_region_copy(&file->region, &opened, sizeof opened);
  return *bundle ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_bundle_open(const nntc_context *context, nntc_file from, nntc_bundle **bundle) {
  nntc_weight_file *file = NULL;
  *bundle = NULL;
  NNTC_TRY(open_lastingly(context, from, &file));
  const nntc_status status = describe_bundle(file, bundle);
  if (status == NNTC_OK) return NNTC_OK;
  nntc_error_context("%s", file->path);
  nntc_safetensors_close(file);
  return status;
}

void nntc_bundle_close(nntc_bundle *bundle) {
  if (bundle) nntc_safetensors_close(bundle->file);
}

nntc_status nntc_bundle_check_unchanged(const nntc_bundle *bundle) {
  nntc_file_stamp now;
  NNTC_TRY_IN(nntc_stamp_file(bundle->file->extent.fd, &now), "%s", bundle->file->path);
  if (memcmp(&now, &bundle->stamp, sizeof now) == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s: it has been overwritten since it was opened; open the model again",
                   bundle->file->path);
}

bool nntc_is_attachment(const char *name) {
  return strncmp(name, NNTC_ATTACHMENT_PREFIX, strlen(NNTC_ATTACHMENT_PREFIX)) == 0;
}

bool nntc_bundle_find_attachment(const nntc_bundle *bundle, const char *name, nntc_file *file) {
  const nntc_stored_tensor *stored =
      bundle && nntc_is_attachment(name) ? nntc_safetensors_find(bundle->file, name) : NULL;
  if (!stored) return false;
  const nntc_elements *at = &stored->elements;
  const int64_t bytes = stored->end - at->offset;
  *file = at->memory ? nntc_file_in_buffer(at->memory + at->offset, (size_t)bytes)
                     : nntc_file_in_descriptor(at->fd, at->offset, bytes);
  file->name = bundle->file->path;
  return true;
}

static nntc_status copy_attachment(const nntc_extent *extent, nntc_region *region, nntc_tensor *bytes) {
  if (!extent->bytes || extent->bytes > MAX_ATTACHMENT_BYTES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is empty, or larger than %d MiB", MAX_ATTACHMENT_BYTES >> 20);
  }
  *bytes = (nntc_tensor){NNTC_SHAPE(extent->bytes), &nntc_dtype_uint8,
                         .data = nntc_region_allocate_uncleared(region, (size_t)extent->bytes, 1)};
  return bytes->data ? nntc_extent_read(extent, 0, bytes->data, (size_t)extent->bytes) : NNTC_NO_MEMORY;
}

nntc_status nntc_attachment_of(const char *name, const nntc_file *file, nntc_region *region, nntc_file_entry *entry) {
  nntc_extent extent;
  *entry = (nntc_file_entry){name, .is_attachment = true};
  NNTC_TRY_IN(nntc_extent_open(file, &extent), "%s", nntc_file_name(file));
  const nntc_status status = copy_attachment(&extent, region, &entry->tensor);
  nntc_extent_close(&extent);
  NNTC_TRY_IN(status, "%s", nntc_file_name(file));
  return NNTC_OK;
}
