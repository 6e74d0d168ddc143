#include "nntrainer-c/runtime/stash.h"

#include <string.h>

#include "nntrainer-c/files/io.h"

nntc_status nntc_stash_open(nntc_stash *stash, const nntc_context *context, size_t bytes, bool in_memory,
                            const char *folder) {
  nntc_stash opened = {context, bytes};
  if (in_memory) {
    opened.memory = nntc_allocate(context, bytes ? bytes : 1);
    if (!opened.memory) return NNTC_NO_MEMORY;
  } else {
    NNTC_TRY_IN(nntc_scratch_file_open(context, nntc_temporary_folder(folder), &opened.file),
                "a temporary file (set TMPDIR or swap_dir to move it)");
  }
  *stash = opened;
  return NNTC_OK;
}

void nntc_stash_close(nntc_stash *stash) {
  if (!nntc_stash_is_open(stash)) return;
  nntc_release(stash->context, stash->memory);
  nntc_scratch_file_close(stash->file);
  *stash = (nntc_stash){0};
}

nntc_status nntc_stash_read(const nntc_stash *stash, size_t offset, void *data, size_t bytes) {
  if (stash->memory) return memcpy(data, stash->memory + offset, bytes), NNTC_OK;
  NNTC_TRY_IN(nntc_read_at(stash->file->fd, (int64_t)offset, data, bytes), "a temporary file");
  return NNTC_OK;
}

nntc_status nntc_stash_write(const nntc_stash *stash, size_t offset, const void *data, size_t bytes) {
  if (stash->memory) return memcpy(stash->memory + offset, data, bytes), NNTC_OK;
  NNTC_TRY(nntc_scratch_file_unshare(stash->file));
  NNTC_TRY_IN(nntc_write_at(stash->file->fd, (int64_t)offset, data, bytes), "a temporary file");
  return NNTC_OK;
}

nntc_status nntc_stash_move_to_file(nntc_stash *stash, const char *folder) {
  if (!stash->memory) return NNTC_OK;
  nntc_stash file;
  NNTC_TRY(nntc_stash_open(&file, stash->context, stash->bytes, false, folder));
  const nntc_status status = nntc_stash_write(&file, 0, stash->memory, stash->bytes);
  nntc_stash_close(status == NNTC_OK ? stash : &file);
  if (status == NNTC_OK) *stash = file;
  return status;
}
