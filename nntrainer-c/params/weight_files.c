#include "nntrainer-c/params/weight_files.h"

#include "nntrainer-c/formats/shards.h"

static nntc_status replace_indices(nntc_paths *paths, const nntc_context *context) {
  bool has_index = false;
  for (size_t i = 0; i < paths->count; i++) has_index |= nntc_is_shard_index(nntc_paths_at(paths, i));
  if (!has_index) return NNTC_OK;
  nntc_region region = {.context = context};
  paths->shards = NNTC_NEW(&region, nntc_region, 1);
  if (!paths->shards) return NNTC_NO_MEMORY;
  *paths->shards = region;
  nntc_file_list files = {0};
  for (size_t i = 0; i < paths->count; i++) {
    const nntc_file file = nntc_paths_at(paths, i);
    NNTC_TRY(nntc_is_shard_index(file) ? nntc_list_shards(file.name, paths->shards, &files)
                                       : NNTC_APPEND(paths->shards, &files, file));
  }
  paths->files = files.items;
  paths->count = files.count;
  return NNTC_OK;
}

nntc_status nntc_paths_open(nntc_paths *paths, const nntc_context *context) {
  if (!paths->count) return NNTC_OK;
  nntc_status status = replace_indices(paths, context);
  if (status == NNTC_OK)
    paths->opened = (nntc_weight_file **)nntc_allocate(context, paths->count * sizeof *paths->opened);
  if (status != NNTC_OK || !paths->opened) {
    if (paths->shards) nntc_region_release(paths->shards);
    return status == NNTC_OK ? NNTC_NO_MEMORY : status;
  }
  for (size_t i = 0; i < paths->count; i++) paths->opened[i] = NULL;
  for (size_t i = 0; i < paths->count; i++) {
    const nntc_file from = nntc_paths_at(paths, i);
    if (nntc_format_matches(paths->format, from)) continue;
    status = nntc_safetensors_open_unverified(context, from, &paths->opened[i]);
    if (status == NNTC_OK && nntc_safetensors_metadata(paths->opened[i], NNTC_UPDATE_KEY)) {
      status = NNTC_FAIL(NNTC_BAD_DATA, "%s is an update of federated learning, which is applied, not loaded",
                         nntc_file_name(&from));
    }
    if (status != NNTC_OK) return nntc_paths_close(paths, context, status);
  }
  return NNTC_OK;
}

nntc_status nntc_paths_verify(const nntc_paths *paths) {
  for (size_t i = 0; i < paths->count; i++) {
    const nntc_file from = nntc_paths_at(paths, i);
    if (paths->opened[i]) NNTC_TRY_IN(nntc_safetensors_verify(paths->opened[i]), "%s", nntc_file_name(&from));
  }
  return NNTC_OK;
}

nntc_status nntc_paths_close(nntc_paths *paths, const nntc_context *context, nntc_status status) {
  const bool may_be_damage = status == NNTC_BAD_DATA || status == NNTC_BAD_MODEL || status == NNTC_BAD_CALL;
  const nntc_status verified = may_be_damage ? nntc_paths_verify(paths) : NNTC_OK;
  for (size_t i = 0; i < paths->count; i++) nntc_safetensors_close(paths->opened[i]);
  nntc_release(context, (void *)paths->opened);
  paths->opened = NULL;
  if (paths->shards) nntc_region_release(paths->shards);
  return verified == NNTC_OK ? status : verified;
}
