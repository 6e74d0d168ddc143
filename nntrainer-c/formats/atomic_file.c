#include "nntrainer-c/formats/atomic_file.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sizes.h"
#include "nntrainer-c/formats/io.h"

/* All processes try the same few names first, so that each clears away what a killed one has left. */
enum { SHARED_NAMES = 8, NAME_ATTEMPTS = 1000, MAX_LINKS = 40 };

/* The length of the path up to and including its last slash. */
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

static bool is_file_at(int fd, const char *path) {
  struct stat opened, named;
  return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

/* A writer holds a lock on its file, so one that has none was left by a process that was killed. */
static void remove_if_abandoned(const char *path) {
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && is_file_at(fd, path)) unlink(path);
  nntc_close(&fd);
}

/* Locks the new file, and checks that no other writer has removed it as abandoned. Where locks are unsupported, no
 * writer removes it. */
static bool lock_temporary(const nntc_atomic_file *file) {
  if (flock(file->fd, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  errno = 0;
  return is_file_at(file->fd, file->temporary_path) || nntc_system_is_at_fault();
}

static nntc_status create_beside(nntc_atomic_file *file) {
  for (int attempt = 0; attempt < NAME_ATTEMPTS && !file->is_open; attempt++) {
    const long owner = attempt < SHARED_NAMES ? 0 : (long)getpid();
    const int length = snprintf(file->temporary_path, sizeof file->temporary_path, "%.*s.nntc-%ld-%d.tmp",
                                folder_length(file->path), file->path, owner, attempt);
    if (length >= (int)sizeof file->temporary_path) return NNTC_FAIL(NNTC_IO_ERROR, "the path is too long");
    remove_if_abandoned(file->temporary_path);
    NNTC_UNINTERRUPTED(file->fd, open(file->temporary_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file->fd < 0 && errno != EEXIST) break;
    file->is_open = file->fd >= 0 && lock_temporary(file);
    if (!file->is_open) nntc_close(&file->fd);
  }
  return file->is_open ? NNTC_OK : NNTC_FAIL_SYSTEM("cannot create");
}

/* Through symbolic links it is the target that is written, whether or not it exists yet. */
static nntc_status follow_links(nntc_atomic_file *file, const char *path) {
  char target[PATH_MAX];
  bool fits = snprintf(file->path, PATH_MAX, "%s", path) < PATH_MAX;
  for (int links = 0; fits && links < MAX_LINKS; links++) {
    const ssize_t length = readlink(file->path, target, sizeof target - 1);
    if (length < 0) return nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("cannot create") : NNTC_OK;
    const int folder = target[0] == '/' ? 0 : folder_length(file->path);
    fits = folder + length < PATH_MAX;
    if (fits) (void)snprintf(file->path + folder, (size_t)length + 1, "%.*s", (int)length, target);
  }
  return NNTC_FAIL(NNTC_IO_ERROR, "the path is too long");
}

/* Only root may give a file away, and not every file system has owners or permissions. */
static nntc_status copy_owner_and_mode(int fd, const struct stat *old) {
  if (fchown(fd, old->st_uid, old->st_gid) != 0 &&
      (nntc_system_is_at_fault() || fchown(fd, (uid_t)-1, old->st_gid) != 0) && nntc_system_is_at_fault()) {
    return NNTC_FAIL_SYSTEM("cannot replace");
  }
  return fchmod(fd, old->st_mode & 0777) != 0 && nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("cannot replace")
                                                                           : NNTC_OK;
}

nntc_status nntc_atomic_file_open(nntc_atomic_file *file, const char *path) {
  file->is_open = false;
  file->bytes = 0;
  file->backup_path[0] = '\0';
  if (!*path) return NNTC_FAIL(NNTC_IO_ERROR, "the path is empty");
  struct stat existing;
  const bool exists = stat(path, &existing) == 0;
  if (!exists && errno != ENOENT) return NNTC_FAIL_SYSTEM("cannot create");
  if (exists && !S_ISREG(existing.st_mode)) {
    return NNTC_FAIL(NNTC_IO_ERROR, "%s", S_ISDIR(existing.st_mode) ? "is a directory" : "is not a regular file");
  }
  if (exists && access(path, W_OK) != 0) return NNTC_FAIL_SYSTEM("cannot replace");

  NNTC_TRY(follow_links(file, path));
  NNTC_TRY(create_beside(file));
  const nntc_status status = exists ? copy_owner_and_mode(file->fd, &existing) : NNTC_OK;
  if (status != NNTC_OK) nntc_atomic_file_close(file);
  return status;
}

nntc_status nntc_atomic_file_append(nntc_atomic_file *file, const void *data, size_t bytes) {
  NNTC_TRY(nntc_write_at(file->fd, file->bytes, data, bytes));
  file->bytes += (int64_t)bytes;
  return NNTC_OK;
}

/* Makes the rename last through a power cut. Some file systems cannot, and the file is whole either way. */
static void sync_folder(const char *path) {
  char folder[PATH_MAX];
  (void)snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
  int fd = open(folder, O_RDONLY | O_CLOEXEC);
  if (fd >= 0) (void)nntc_sync_file(fd);
  nntc_close(&fd);
}

static nntc_status have_same_bytes(int first, int second, int64_t bytes, bool *same) {
  char chunks[2][1 << 13];
  *same = true;
  for (int64_t at = 0; *same && at < bytes; at += (int64_t)sizeof chunks[0]) {
    const size_t count = (size_t)nntc_min(bytes - at, sizeof chunks[0]);
    NNTC_TRY(nntc_read_at(first, at, chunks[0], count));
    NNTC_TRY(nntc_read_at(second, at, chunks[1], count));
    *same = memcmp(chunks[0], chunks[1], count) == 0;
  }
  return NNTC_OK;
}

static nntc_status drop_needless_backup(nntc_atomic_file *file) {
  struct stat info;
  int old;
  int64_t bytes;
  bool same = false;
  if (fstat(file->fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot write");
  NNTC_TRY(nntc_open_for_reading(file->path, &old, &bytes));
  const nntc_status status = bytes == info.st_size ? have_same_bytes(old, file->fd, bytes, &same) : NNTC_OK;
  nntc_close(&old);
  if (same) file->backup_path[0] = '\0';
  return status;
}

static nntc_status copy_to_backup(const nntc_atomic_file *file, int *old, int *backup) {
  struct stat info;
  NNTC_TRY(nntc_open_for_reading(file->path, old, &(int64_t){0}));
  if (fstat(*old, &info) != 0) return NNTC_FAIL_SYSTEM("cannot read");
  NNTC_UNINTERRUPTED(*backup, open(file->backup_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, info.st_mode & 0777));
  if (*backup < 0) return NNTC_FAIL_SYSTEM("cannot create");
  NNTC_TRY(nntc_copy_file(*old, *backup));
  return nntc_sync_file(*backup);
}

/* The destination exists at every moment. So where there are no hard links, as on Android, the old file is copied. */
static nntc_status replace_with_backup(const nntc_atomic_file *file) {
  int old = -1, backup = -1;
  unlink(file->backup_path);
  nntc_status status = link(file->path, file->backup_path) == 0 ? NNTC_OK : copy_to_backup(file, &old, &backup);
  nntc_close(&old);
  nntc_close(&backup);
  if (status != NNTC_OK) {
    nntc_error_context("cannot keep the old file as %s", file->backup_path);
  } else if (rename(file->temporary_path, file->path) != 0) {
    status = NNTC_FAIL_SYSTEM("cannot replace");
  }
  if (status != NNTC_OK) unlink(file->backup_path);
  return status;
}

nntc_status nntc_atomic_file_commit(nntc_atomic_file *file) {
  assert(file->is_open);
  NNTC_TRY(nntc_sync_file(file->fd));
  if (*file->backup_path) NNTC_TRY(drop_needless_backup(file));
  if (*file->backup_path) {
    NNTC_TRY(replace_with_backup(file));
  } else if (rename(file->temporary_path, file->path) != 0) {
    return NNTC_FAIL_SYSTEM("cannot replace");
  }
  file->is_open = false;
  nntc_close(&file->fd);
  sync_folder(file->path);
  return NNTC_OK;
}

void nntc_atomic_file_close(nntc_atomic_file *file) {
  if (!file->is_open) return;
  file->is_open = false;
  unlink(file->temporary_path); /* The lock is still held, so the name is still ours. */
  nntc_close(&file->fd);
}
