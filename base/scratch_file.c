#include "base/scratch_file.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/forks.h"
#include "base/io.h"
#include "base/sizes.h"

static nntc_status ask_application(const nntc_context *context, int *fd) {
  struct stat info;
  *fd = context->create_swap_file(context->swap_data);
  if (*fd < 0) return NNTC_FAIL(NNTC_IO_ERROR, "the application gave no file");
  if (fstat(*fd, &info) == 0 && S_ISREG(info.st_mode) && !info.st_size) return NNTC_OK;
  nntc_close(fd);
  return NNTC_FAIL(NNTC_BAD_CALL, "the application's descriptor is not that of an empty, regular file");
}

static nntc_status create(const nntc_scratch_file *file, int *fd) {
  if (file->context->create_swap_file) return ask_application(file->context, fd);
  *fd = nntc_create_nameless(file->folder);
  return *fd < 0 ? NNTC_FAIL_SYSTEM("cannot create a file in %s", file->folder) : NNTC_OK;
}

nntc_status nntc_scratch_file_open(const nntc_context *context, const char *folder, nntc_scratch_file **file) {
  const size_t folder_bytes = strlen(folder) + 1;
  *file = nntc_allocate(context, sizeof **file + folder_bytes);
  if (!*file) return NNTC_NO_MEMORY;
  **file = (nntc_scratch_file){context, .fork_count = nntc_fork_count()};
  memcpy((*file)->folder, folder, folder_bytes);
  const nntc_status status = create(*file, &(*file)->fd);
  if (status == NNTC_OK) return NNTC_OK;
  nntc_release(context, *file);
  *file = NULL;
  return status;
}

void nntc_scratch_file_close(nntc_scratch_file *file) {
  if (!file) return;
  if (file->map) munmap(file->map, file->mapped_bytes);
  nntc_close(&file->fd);
  nntc_release(file->context, file);
}

/* A mapping that exists is replaced in place. */
static nntc_status map(nntc_scratch_file *file, int fd, size_t bytes) {
  void *start = mmap(file->map, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (file->map ? MAP_FIXED : 0), fd, 0);
  if (start == MAP_FAILED) return NNTC_FAIL_SYSTEM("cannot map it");
  file->map = start;
  file->mapped_bytes = bytes;
  return NNTC_OK;
}

nntc_status nntc_scratch_file_map(nntc_scratch_file *file, size_t bytes) { return map(file, file->fd, bytes); }

static nntc_status copy_and_remap(nntc_scratch_file *file, int *copy) {
  NNTC_TRY(create(file, copy));
  NNTC_TRY(nntc_copy_file(file->fd, *copy));
  return file->map ? map(file, *copy, file->mapped_bytes) : NNTC_OK;
}

nntc_status nntc_scratch_file_unshare(nntc_scratch_file *file) {
  if (!file) return NNTC_OK;
  const unsigned fork_count = nntc_fork_count();
  if (file->fork_count == fork_count) return NNTC_OK;
  int copy;
  const nntc_status status = copy_and_remap(file, &copy);
  if (status != NNTC_OK) {
    nntc_error_context("copying a temporary file after a fork");
    nntc_close(&copy);
    return status;
  }
  nntc_close(&file->fd);
  file->fd = copy;
  file->fork_count = fork_count;
  return NNTC_OK;
}
