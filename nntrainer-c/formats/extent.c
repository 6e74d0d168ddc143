#include "nntrainer-c/formats/extent.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/sizes.h"
#include "nntrainer-c/formats/elements.h"
#include "nntrainer-c/formats/io.h"

static nntc_status open_descriptor(const nntc_file *file, nntc_extent *extent) {
  struct stat info;
  if (fstat(file->fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot read");
  if (!S_ISREG(info.st_mode)) return NNTC_FAIL(NNTC_IO_ERROR, "is not a regular file; read it into a buffer");
  if (file->offset < 0 || file->length < -1) return NNTC_FAIL(NNTC_BAD_CALL, "its offset or length is negative");
  const int64_t rest = info.st_size - file->offset;
  if (rest < 0 || file->length > rest) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its offset and length pass the end of the file, at %" PRId64 " bytes",
                     (int64_t)info.st_size);
  }
  *extent = (nntc_extent){.fd = file->fd, .start = file->offset, .bytes = file->length < 0 ? rest : file->length};
  return NNTC_OK;
}

nntc_status nntc_extent_open(const nntc_file *file, nntc_extent *extent) {
  *extent = (nntc_extent){.fd = -1, .owns_fd = file->kind == NNTC_AT_PATH};
  if (file->kind == NNTC_AT_PATH && file->name) return nntc_open_for_reading(file->name, &extent->fd, &extent->bytes);
  if (file->kind == NNTC_IN_DESCRIPTOR) return open_descriptor(file, extent);
  const bool is_buffer = file->kind == NNTC_IN_BUFFER || file->kind == NNTC_IN_LASTING_BUFFER;
  extent->memory = is_buffer ? file->data : NULL;
  extent->reader = file->kind == NNTC_IN_CALLBACK ? file->data : NULL;
  if (!(extent->memory || (extent->reader && extent->reader->read)) || file->length < 0 || file->offset) {
    return NNTC_FAIL(NNTC_BAD_CALL, "its path, data or function is null, or its kind, offset or length is wrong");
  }
  extent->bytes = file->length;
  return NNTC_OK;
}

void nntc_extent_close(nntc_extent *extent) {
  if (extent->owns_fd) nntc_close(&extent->fd);
  *extent = (nntc_extent){0};
}

nntc_status nntc_extent_read(const nntc_extent *extent, int64_t offset, void *buffer, size_t bytes) {
  if (offset + (int64_t)bytes > extent->bytes) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
  const nntc_elements all = {extent->fd, extent->start, .memory = extent->memory, .reader = extent->reader};
  return nntc_elements_read_bytes(&all, offset, buffer, bytes);
}

nntc_status nntc_extent_checksum(const nntc_extent *extent, int64_t offset, uint32_t *crc) {
  Bytef chunk[1 << 14];
  for (int64_t at = offset, count; at < extent->bytes; at += count) {
    count = nntc_min(extent->bytes - at, sizeof chunk);
    NNTC_TRY(nntc_extent_read(extent, at, chunk, (size_t)count));
    *crc = (uint32_t)crc32(*crc, chunk, (uInt)count);
  }
  return NNTC_OK;
}

const char *nntc_file_name(const nntc_file *file) {
  if (file->name) return file->name;
  if (file->kind == NNTC_IN_CALLBACK) return "(callback)";
  return file->kind == NNTC_IN_DESCRIPTOR ? "(descriptor)" : "(buffer)";
}
