#include "nntrainer-c/train/spill_buffer.h"

#include <assert.h>
#include <string.h>

#include "nntrainer-c/formats/io.h"

nntc_status nntc_spill_open(nntc_spill_buffer *spill, const nntc_context *context, size_t bytes, bool in_memory,
                            const char *folder) {
  nntc_spill_buffer opened = {context, bytes};
  if (in_memory) {
    opened.memory = nntc_allocate(context, bytes ? bytes : 1);
    if (!opened.memory) return NNTC_NO_MEMORY;
  } else {
    NNTC_TRY_IN(nntc_scratch_file_open(context, nntc_temporary_folder(folder), &opened.file),
                "a temporary file (set TMPDIR or swap_dir to move it)");
  }
  *spill = opened;
  return NNTC_OK;
}

void nntc_spill_close(nntc_spill_buffer *spill) {
  if (!nntc_spill_is_open(spill)) return;
  nntc_release(spill->context, spill->memory);
  nntc_scratch_file_close(spill->file);
  *spill = (nntc_spill_buffer){0};
}

nntc_status nntc_spill_read(const nntc_spill_buffer *spill, size_t offset, void *data, size_t bytes) {
  if (spill->memory) {
    assert(offset + bytes <= spill->bytes);
    memcpy(data, spill->memory + offset, bytes);
    return NNTC_OK;
  }
  NNTC_TRY_IN(nntc_read_at(spill->file->fd, (int64_t)offset, data, bytes), "a temporary file");
  return NNTC_OK;
}

nntc_status nntc_spill_write(const nntc_spill_buffer *spill, size_t offset, const void *data, size_t bytes) {
  if (spill->memory) {
    assert(offset + bytes <= spill->bytes);
    memcpy(spill->memory + offset, data, bytes);
    return NNTC_OK;
  }
  NNTC_TRY(nntc_scratch_file_unshare(spill->file));
  NNTC_TRY_IN(nntc_write_at(spill->file->fd, (int64_t)offset, data, bytes), "a temporary file");
  return NNTC_OK;
}

nntc_status nntc_spill_move_to_file(nntc_spill_buffer *spill, const char *folder) {
  if (!spill->memory) return NNTC_OK;
  nntc_spill_buffer file;
  NNTC_TRY(nntc_spill_open(&file, spill->context, spill->bytes, false, folder));
  const nntc_status status = nntc_spill_write(&file, 0, spill->memory, spill->bytes);
  if (status != NNTC_OK) {
    nntc_spill_close(&file);
    return status;
  }
  nntc_spill_close(spill);
  *spill = file;
  return NNTC_OK;
}
