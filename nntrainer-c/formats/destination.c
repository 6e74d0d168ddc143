#include "nntrainer-c/formats/destination.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/sizes.h"

enum { MAX_CALLBACK_BYTES = 1 << 20 };

const char *nntc_destination_name(const nntc_destination *to) {
  if (to->path) return to->path;
  return to->write ? "(callback)" : "(descriptor)";
}

static nntc_status check_writable(int fd, bool reads_too, int64_t *bytes) {
  struct stat info;
  const int flags = fcntl(fd, F_GETFL);
  if (flags < 0 || fstat(fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot write");
  if (!S_ISREG(info.st_mode)) return NNTC_FAIL(NNTC_IO_ERROR, "is not a regular file; save to a callback");
  *bytes = info.st_size;
  const int access = flags & O_ACCMODE;
  if (!(flags & O_APPEND) && (access == O_RDWR || (access == O_WRONLY && !reads_too))) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "it must be open for %swriting, and not for appending",
                   reads_too ? "reading and " : "");
}

nntc_status nntc_stream_output_open(nntc_stream_output *output, const nntc_destination *to, bool is_checkpoint,
                                    int64_t bytes) {
  *output = (nntc_stream_output){*to, is_checkpoint, .place.bytes = bytes};
  if (to->write) return NNTC_OK;
  nntc_extent file = {to->fd};
  NNTC_TRY(check_writable(to->fd, is_checkpoint, &file.bytes));
  if (is_checkpoint) {
    NNTC_TRY(nntc_slots_choose_next(&file, bytes, &output->place));
  } else if (file.bytes) {
    return NNTC_FAIL(NNTC_IO_ERROR, "its file is not empty, and a failure would lose what it holds; give a new one");
  }
  return nntc_check_space(to->fd, (uint64_t)nntc_max(output->place.offset + bytes - file.bytes, 0));
}

static nntc_status call_back(const nntc_destination *to, int64_t offset, const void *bytes, size_t count) {
  if (to->write(to->user_data, offset, bytes, count)) return NNTC_OK;
  return NNTC_FAIL(NNTC_IO_ERROR, "the application's function could not write it");
}

nntc_status nntc_stream_output_write(nntc_stream_output *output, int64_t offset, const void *bytes, size_t count) {
  const nntc_destination *to = &output->to;
  if (!to->write) {
    if (!offset && output->is_checkpoint) NNTC_TRY(nntc_slots_begin(to->fd, &output->place));
    output->is_unfinished = !output->is_checkpoint;
    return nntc_write_at(to->fd, output->place.offset + offset, bytes, count);
  }
  for (size_t done = 0; done < count; done += MAX_CALLBACK_BYTES) {
    const size_t part = count - done < MAX_CALLBACK_BYTES ? count - done : MAX_CALLBACK_BYTES;
    NNTC_TRY(call_back(to, offset + (int64_t)done, (const char *)bytes + done, part));
  }
  return NNTC_OK;
}

nntc_status nntc_stream_output_commit(nntc_stream_output *output) {
  const nntc_destination *to = &output->to;
  if (to->write) return call_back(to, output->place.bytes, "", 0);
  NNTC_TRY(output->is_checkpoint ? nntc_slots_commit(to->fd, &output->place) : nntc_sync_file(to->fd));
  output->is_unfinished = false;
  return NNTC_OK;
}

/* An emptied file lets the save be tried again. */
void nntc_stream_output_close(nntc_stream_output *output) {
  if (output->is_unfinished && ftruncate(output->to.fd, 0) == 0) output->is_unfinished = false;
}

nntc_status nntc_destination_keep(const nntc_context *context, const nntc_destination *to, nntc_destination **kept) {
  const size_t path_bytes = to->path ? strlen(to->path) + 1 : 0;
  nntc_destination *copy = *kept = nntc_allocate(context, sizeof *copy + path_bytes);
  if (!copy) return NNTC_NO_MEMORY;
  *copy = (nntc_destination){to->path ? memcpy(copy + 1, to->path, path_bytes) : NULL, -1, to->write, to->user_data};
  if (to->path || to->write) return NNTC_OK;
  copy->fd = fcntl(to->fd, F_DUPFD_CLOEXEC, 0);
  if (copy->fd >= 0) return NNTC_OK;
  const nntc_status status = NNTC_FAIL_SYSTEM("cannot keep the descriptor open");
  nntc_release(context, copy);
  *kept = NULL;
  return status;
}

void nntc_destination_release(const nntc_context *context, nntc_destination *kept) {
  if (kept) nntc_close(&kept->fd);
  nntc_release(context, kept);
}
