#include "nntrainer-c/formats/known_files.h"

#include <stdio.h>
#include <string.h>

#include "nntrainer-c/formats/io.h"

nntc_file_identity nntc_identity_of(const struct stat *info) {
  return (nntc_file_identity){(int64_t)info->st_dev, (int64_t)info->st_ino, info->st_size, info->st_mtime};
}

nntc_known_file *nntc_known_files_find(const nntc_known_files *known, nntc_file_identity identity) {
  for (size_t i = 0; known && i < known->list.count; i++) {
    if (memcmp(&known->list.items[i].identity, &identity, sizeof identity) == 0) return &known->list.items[i];
  }
  return NULL;
}

nntc_status nntc_known_files_find_at(const nntc_known_files *known, const char *path, const nntc_known_file **found) {
  struct stat info;
  *found = NULL;
  if (stat(path, &info) != 0) return nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("cannot examine %s", path) : NNTC_OK;
  *found = nntc_known_files_find(known, nntc_identity_of(&info));
  return NNTC_OK;
}

nntc_status nntc_known_files_add(nntc_known_files *known, nntc_file_identity identity, const char *path,
                                 size_t *number) {
  nntc_known_file *found = nntc_known_files_find(known, identity);
  if (!found) {
    NNTC_TRY(NNTC_APPEND(&known->region, &known->list, (nntc_known_file){identity}));
    found = &known->list.items[known->list.count - 1];
  }
  found->is_input = true;
  if (!path) return NNTC_OK;
  *number = (size_t)(found - known->list.items) + 1;
  if (found->path && strcmp(found->path, path) == 0) return NNTC_OK;
  const char *copy = nntc_region_text(&known->region, path, strlen(path));
  if (!copy) return NNTC_NO_MEMORY;
  found->path = copy;
  return NNTC_OK;
}

nntc_status nntc_known_files_add_input(nntc_known_files *known, nntc_file file, size_t *number) {
  struct stat info;
  char path[PATH_MAX + sizeof NNTC_PEFT_WEIGHTS];
  const bool has_path = file.kind == NNTC_AT_PATH && file.name;
  if (!has_path && file.kind != NNTC_IN_DESCRIPTOR) return NNTC_OK;
  if ((has_path ? stat(file.name, &info) : fstat(file.fd, &info)) != 0) {
    return nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("%s: cannot open", nntc_file_name(&file)) : NNTC_OK;
  }
  if (has_path && S_ISDIR(info.st_mode)) {
    (void)snprintf(path, sizeof path, "%s/" NNTC_PEFT_WEIGHTS, file.name);
    return stat(path, &info) == 0 ? nntc_known_files_add(known, nntc_identity_of(&info), NULL, NULL) : NNTC_OK;
  }
  if (!has_path || !number) return nntc_known_files_add(known, nntc_identity_of(&info), NULL, NULL);
  NNTC_TRY(nntc_real_folder(file.name, path));
  const char *slash = strrchr(file.name, '/');
  (void)snprintf(path + strlen(path), sizeof path - strlen(path), "/%s", slash ? slash + 1 : file.name);
  return nntc_known_files_add(known, nntc_identity_of(&info), path, number);
}

void nntc_known_files_start_run(nntc_known_files *known) {
  for (size_t i = 0; i < known->list.count; i++) known->list.items[i].is_of_this_run = false;
}

void nntc_known_files_resume_from(nntc_known_files *known, const nntc_weight_file *checkpoint) {
  struct stat info;
  nntc_known_file *found =
      fstat(checkpoint->extent.fd, &info) == 0 ? nntc_known_files_find(known, nntc_identity_of(&info)) : NULL;
  if (found) *found = (nntc_known_file){found->identity, .is_of_this_run = true};
}
