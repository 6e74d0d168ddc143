#include "nntrainer-c/files/renaming.h"

#include <string.h>

#include "base/text.h"

nntc_status nntc_check_renames(nntc_texts renames) {
  for (size_t i = 0; i < renames.count; i++) {
    const char *rule = renames.items[i], *colon = strrchr(rule, ':');
    if (colon && colon > rule && (rule[0] == '.') == (colon[1] == '.') && !strpbrk(rule, " \t")) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not a pair such as features.0:conv1, module: or .gamma:.weight", rule);
  }
  return NNTC_OK;
}

static bool starts_with(const char *text, const char *start, size_t length) {
  size_t same = 0;
  while (same < length && nntc_lower(text[same]) == nntc_lower(start[same])) same++;
  return same == length;
}

/* The first rule that matches whole parts of the name applies. Returns null when out of memory. */
static const char *apply(const char *name, nntc_texts renames, bool at_end, nntc_region *region) {
  const size_t length = strlen(name);
  for (size_t i = 0; i < renames.count; i++) {
    const char *rule = renames.items[i], *ours = strrchr(rule, ':') + 1;
    const size_t theirs = (size_t)(ours - 1 - rule);
    if ((rule[0] == '.') != at_end || theirs > length) continue;
    if (at_end && starts_with(name + length - theirs, rule, theirs)) {
      const char *start = nntc_region_text(region, name, length - theirs);
      return start ? nntc_region_join(region, start, "", ours) : NULL;
    }
    if (!at_end && starts_with(name, rule, theirs) && (!name[theirs] || name[theirs] == '.')) {
      return nntc_region_join(region, ours, "", name + theirs + (!*ours && name[theirs]));
    }
  }
  return name;
}

nntc_status nntc_rename_tensors(nntc_weight_file *file, nntc_texts renames, const nntc_name_index *ours) {
  if (!renames.count) return NNTC_OK;
  file->by_name = (nntc_name_index){0};
  for (size_t i = 0, other; i < file->stored_count; i++) {
    const char *stored = file->tensors[i].info.name, *name = stored;
    if (!file->info.format_version || !nntc_name_index_find(ours, name, &other)) {
      name = apply(name, renames, false, &file->region);
      if (name) name = apply(name, renames, true, &file->region);
      if (!name) return NNTC_NO_MEMORY;
    }
    if (nntc_name_index_find(&file->by_name, name, &other)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "under [Model] rename, '%s' and '%s' are both '%s'",
                       file->tensors[other].info.name, stored, name);
    }
    NNTC_TRY(nntc_name_index_add(&file->by_name, &file->region, name, i));
  }
  return NNTC_OK;
}
