#include "nntrainer-c/params/base_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/params/base_checksum.h"

/* Gives the folder that holds the file, which may be missing, or that holds its target if it is a symbolic link. */
static nntc_status find_folder(const char *path, char folder[PATH_MAX]) {
  if (!realpath(path, folder))
    return nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("cannot examine %s", path) : nntc_real_folder(path, folder);
  *strrchr(folder, '/') = '\0';
  return NNTC_OK;
}

/* Both are absolute and hold no dots or links. Returns null when out of memory. */
static const char *relative_path(const char *path, const char *folder, nntc_region *region) {
  size_t shared = 0;
  for (size_t i = 0;; i++) {
    if (path[i] == '/' && (folder[i] == '/' || !folder[i])) shared = i;
    if (!folder[i] || path[i] != folder[i]) break;
  }
  const char *relative = path + shared + 1;
  for (const char *at = folder + shared; *at && relative; at++) {
    if (*at == '/') relative = nntc_region_join(region, "..", "/", relative);
  }
  return relative;
}

/* Leaves the text null if a later process could not get the weights from the file. */
static nntc_status locate(const nntc_known_files *known, const nntc_known_file *base, const char *checkpoint,
                          nntc_region *region, const char **text) {
  const nntc_known_file *present, *replaced = NULL;
  char folder[PATH_MAX];
  *text = NULL;
  NNTC_TRY(nntc_known_files_find_at(known, base->path, &present));
  if (checkpoint) NNTC_TRY(nntc_known_files_find_at(known, checkpoint, &replaced));
  if (present != base || replaced == base) return NNTC_OK;
  if (checkpoint) NNTC_TRY(find_folder(checkpoint, folder));
  const char *path = checkpoint ? relative_path(base->path, folder, region) : strrchr(base->path, '/') + 1;
  if (!path) return NNTC_NO_MEMORY;
  if (nntc_is_utf8(path)) *text = path;
  return NNTC_OK;
}

nntc_status nntc_record_base_files(nntc_store *store, const char *checkpoint, nntc_region *region,
                                   nntc_metadata *metadata) {
  const nntc_parameters *parameters = &store->state.parameters;
  const nntc_known_files *known = &store->known_files;
  const char *path = NULL;
  for (size_t i = 0, located = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    if (!parameter->base_file || !nntc_is_base(parameters, NULL, i)) continue;
    if (parameter->base_file != located) {
      located = parameter->base_file;
      NNTC_TRY(locate(known, &known->list.items[located - 1], checkpoint, region, &path));
    }
    if (!path) {
      nntc_forget_base(parameter);
      continue;
    }
    const char *key = nntc_region_join(region, NNTC_BASE_FILE_KEY_PREFIX, "", parameter->name);
    NNTC_TRY(key ? NNTC_APPEND(region, metadata, (nntc_metadata_entry){key, path}) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

/* Anything but a weight file counts as missing. It is examined first, since opening a device can have effects. */
static nntc_status open_base_file(nntc_weight_sources *s, const nntc_parameters *parameters, nntc_paths paths,
                                  nntc_source_file *file) {
  const nntc_file from = nntc_file_at(file->path);
  struct stat info;
  if (stat(file->path, &info) != 0) return nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("cannot open") : NNTC_OK;
  if (!S_ISREG(info.st_mode)) return NNTC_OK;
  if (!nntc_format_matches(paths.format, from)) {
    const nntc_status status = nntc_safetensors_open_unverified(s->region.context, from, &file->safetensors);
    if (status != NNTC_OK) return status == NNTC_BAD_DATA ? NNTC_OK : status;
  }
  NNTC_TRY(nntc_source_file_open(s, file, from, parameters, paths, &(nntc_run_progress){0}));
  file->needs_base = file->has_base_checksum = false;
  return NNTC_OK;
}

static nntc_status assign_base_file(nntc_weight_sources *s, const nntc_parameters *parameters, nntc_paths paths,
                                    const char *path, size_t index) {
  nntc_source_file *file = nntc_base_files(s), *end = file + s->base_file_count;
  while (file < end && strcmp(file->path, path) != 0) file++;
  s->base_file_of[index] = file;
  if (file < end) return NNTC_OK;
  s->base_file_count++;
  *file = (nntc_source_file){path, .is_base_file = true};
  return open_base_file(s, parameters, paths, file);
}

static nntc_status open_base_of(nntc_weight_sources *s, const nntc_parameters *parameters, nntc_paths paths,
                                size_t checkpoint, bool memory_serves) {
  const nntc_source_file *file = &s->files[checkpoint];
  const bool is_at_path = nntc_paths_at(&paths, checkpoint).kind == NNTC_AT_PATH;
  char folder[PATH_MAX];
  if (is_at_path) NNTC_TRY(find_folder(file->path, folder));
  for (size_t i = 0; i < parameters->list.count; i++) {
    nntc_parameter *parameter = &parameters->list.items[i];
    const char *path;
    bool is_needed;
    if (s->by_parameter[i].file || s->base_file_of[i]) continue;
    NNTC_TRY(nntc_find_weight_metadata(s, file->safetensors, NNTC_BASE_FILE_KEY_PREFIX, parameter->name, &path));
    if (!path) continue;
    NNTC_TRY(nntc_needs_base_weight(s, file, parameter, memory_serves, &is_needed));
    if (!is_needed) continue;
    if (is_at_path) {
      path = nntc_region_join(&s->region, folder, "/", path);
      NNTC_TRY_IN(path ? assign_base_file(s, parameters, paths, path, i) : NNTC_NO_MEMORY, "its base");
    }
    const nntc_source_file *base = s->base_file_of[i];
    if (!s->missing_base && !(base && (base->safetensors || base->positional))) s->missing_base = path;
  }
  return NNTC_OK;
}

nntc_status nntc_open_base_files(nntc_weight_sources *sources, const nntc_parameters *parameters, nntc_paths paths,
                                 bool partial) {
  const bool memory_serves = sources->into_model && parameters->has_values && (partial || sources->keeps_base);
  for (size_t i = paths.count; i--;) {
    if (!paths.opened[i] || !nntc_safetensors_has_metadata(paths.opened[i], NNTC_BASE_FILE_KEY_PREFIX)) continue;
    NNTC_TRY_IN(open_base_of(sources, parameters, paths, i, memory_serves), "%s", sources->files[i].path);
  }
  return NNTC_OK;
}

static const char *metadata_of(const nntc_weight_file *file, const char *prefix, const nntc_parameter *parameter) {
  char key[NNTC_MESSAGE_BYTES];
  (void)snprintf(key, sizeof key, "%s%s", prefix, parameter->name);
  return nntc_safetensors_metadata(file, key);
}

bool nntc_has_base_in_other_dtype(const nntc_weight_file *file, const nntc_parameter *parameter) {
  const char *checksums = metadata_of(file, NNTC_BASE_KEY_PREFIX, parameter);
  const char *dtype = checksums ? strrchr(checksums, ' ') : NULL;
  return dtype && strcmp(dtype + 1, nntc_format_of(&parameter->tensor).text) != 0 &&
         metadata_of(file, NNTC_BASE_FILE_KEY_PREFIX, parameter);
}
