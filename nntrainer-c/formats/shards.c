#include "nntrainer-c/formats/shards.h"

#include <string.h>

#include "base/name_index.h"
#include "base/text.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/formats/text_file.h"

enum { MAX_INDEX_BYTES = 4 << 20 };

bool nntc_is_shard_index(nntc_file file) {
  return file.kind == NNTC_AT_PATH && file.name && nntc_ends_with(file.name, ".safetensors.index.json");
}

static nntc_status append_shards(const char *index, json_t *map, nntc_region *region, nntc_file_list *shards) {
  const char *slash = strrchr(index, '/');
  const char *folder = nntc_region_text(region, index, slash ? (size_t)(slash - index) + 1 : 0);
  nntc_name_index listed = {0};
  if (!folder) return NNTC_NO_MEMORY;
  if (!json_object_size(map)) return NNTC_FAIL(NNTC_BAD_DATA, "weight_map is missing or empty");
  for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
    const char *name = json_string_value(json_object_iter_value(at));
    if (!name || strchr(name, '/')) {
      return NNTC_FAIL(NNTC_BAD_DATA, "the shard of '%s' must be a file of this folder", json_object_iter_key(at));
    }
    if (nntc_name_index_find(&listed, name, &(size_t){0})) continue;
    const char *path = nntc_region_join(region, folder, "", name);
    NNTC_TRY(path ? nntc_name_index_add(&listed, region, name, 0) : NNTC_NO_MEMORY);
    NNTC_TRY(NNTC_APPEND(region, shards, nntc_file_at(path)));
  }
  return NNTC_OK;
}

nntc_status nntc_list_shards(const char *index, nntc_region *region, nntc_file_list *shards) {
  const nntc_file file = nntc_file_at(index);
  nntc_region work = {.context = region->context};
  char *text;
  json_t *json = NULL;
  nntc_status status = nntc_read_text_file(&file, MAX_INDEX_BYTES, &work, &text);
  if (status == NNTC_OK) status = nntc_json_parse(text, strlen(text), &json);
  if (status == NNTC_OK) status = append_shards(index, json_object_get(json, "weight_map"), region, shards);
  json_decref(json);
  nntc_region_release(&work);
  NNTC_TRY_IN(status, "%s", index);
  return NNTC_OK;
}
