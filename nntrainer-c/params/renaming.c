#include "nntrainer-c/params/renaming.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/params/peft.h"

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

/* A rule may start with PEFT's prefix or leave it out. Returns null when out of memory. */
static const char *rename_tensor(nntc_weight_file *file, const char *stored, nntc_texts renames,
                                 const nntc_name_index *ours) {
  const bool is_ours = nntc_name_index_find(ours, stored, &(size_t){0});
  if (file->info.format_version && is_ours) return stored;
  const char *name = apply(stored, renames, false, &file->region);
  const bool is_renamed = name != stored;
  if (name && !nntc_name_index_find(ours, name, &(size_t){0})) name = nntc_strip_peft_name(name, &file->region);
  if (name && !is_renamed) name = apply(name, renames, false, &file->region);
  return name ? apply(name, renames, true, &file->region) : NULL;
}

nntc_status nntc_rename_tensors(nntc_weight_file *file, nntc_texts renames, const nntc_name_index *ours,
                                const char **names) {
  file->by_name = (nntc_name_index){0};
  for (size_t i = 0, other; i < file->stored_count; i++) {
    const char *stored = file->tensors[i].info.name;
    names[i] = rename_tensor(file, stored, renames, ours);
    if (!names[i]) return NNTC_NO_MEMORY;
    if (nntc_name_index_find(&file->by_name, names[i], &other)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "%s'%s' and '%s' are both '%s'", renames.count ? "under [Model] rename, " : "",
                       file->tensors[other].info.name, stored, names[i]);
    }
    NNTC_TRY(nntc_name_index_add(&file->by_name, &file->region, names[i], i));
  }
  for (size_t i = 0, other; i < file->aliases.count; i++) {
    const char *name = rename_tensor(file, file->aliases.items[i].name, renames, ours);
    if (!name) return NNTC_NO_MEMORY;
    if (nntc_name_index_find(&file->by_name, name, &other)) continue;
    NNTC_TRY(nntc_name_index_add(&file->by_name, &file->region, name, file->aliases.items[i].tensor));
  }
  return NNTC_OK;
}
