#include "nntrainer-c/frontends/ini/document.h"

#include <string.h>

#include "base/properties.h"
#include "base/text.h"
#include "nntrainer-c/formats/io.h"

enum { MAX_KEYS_IN_A_SECTION = 200 };

void nntc_document_clear(nntc_document *document) {
  nntc_region_release(&document->region);
  *document = (nntc_document){
      .region = document->region, .is_nntrainer = document->is_nntrainer, .backbones = document->backbones};
}

/* NNTrainer's manual has the plural. */
const char *nntc_canonical_section_name(const char *name) {
  return nntc_same_name(name, NNTC_OPTIMIZER_SECTION "s") ? NNTC_OPTIMIZER_SECTION : name;
}

nntc_section *nntc_document_find(const nntc_document *document, const char *name) {
  size_t at;
  return nntc_name_index_find(&document->by_name, nntc_canonical_section_name(name), &at)
             ? &document->sections.items[at]
             : NULL;
}

nntc_entry *nntc_section_find(const nntc_section *section, const char *key) {
  for (size_t i = 0; i < section->entries.count; i++) {
    if (nntc_same_name(section->entries.items[i].key, key)) return &section->entries.items[i];
  }
  return NULL;
}

nntc_status nntc_check_section_count(size_t count) {
  if (count <= NNTC_MAX_SECTIONS) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "too many layers: the limit is %d sections in all", NNTC_MAX_SECTIONS);
}

nntc_status nntc_check_length(const char *what, size_t bytes, size_t most) {
  return bytes <= most ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s is too long: the limit is %zu bytes", what, most);
}

static char *copy_trimmed(nntc_document *document, const char *text) {
  char *copy = nntc_region_text(&document->region, text, strlen(text));
  return copy ? nntc_trim(copy) : NULL;
}

nntc_status nntc_document_add_section(nntc_document *document, const char *name, int line, nntc_section **section) {
  const nntc_section *duplicate = nntc_document_find(document, name);
  if (duplicate) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "duplicate section [%s]; the first is on line %d", name, duplicate->line);
  }
  if (!*name) return NNTC_FAIL(NNTC_BAD_MODEL, "a section has no name");
  const size_t at = document->sections.count;
  NNTC_TRY(nntc_check_section_count(at + 1));
  NNTC_TRY(nntc_check_length("the name", strlen(name), NNTC_MAX_NAME_BYTES));

  name = nntc_canonical_section_name(name);
  const char *copy = nntc_region_text(&document->region, name, strlen(name));
  if (!copy) return NNTC_NO_MEMORY;
  NNTC_TRY(NNTC_APPEND(&document->region, &document->sections, (nntc_section){copy, document->file, .line = line}));
  const nntc_status indexed = nntc_name_index_add(&document->by_name, &document->region, copy, at);
  if (indexed != NNTC_OK) document->sections.count--;
  *section = &document->sections.items[at];
  return indexed;
}

nntc_status nntc_document_add_entry(nntc_document *document, nntc_section *section, nntc_entry entry) {
  const nntc_entry *duplicate = nntc_section_find(section, entry.key);
  if (duplicate) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "duplicate key '%s'; the first is on line %d", entry.key, duplicate->line);
  }
  if (section->entries.count == MAX_KEYS_IN_A_SECTION) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "too many keys in [%s]: the limit is %d", section->name, MAX_KEYS_IN_A_SECTION);
  }
  NNTC_TRY(nntc_check_length("the key", strlen(entry.key), NNTC_MAX_NAME_BYTES));
  NNTC_TRY(nntc_check_length("the value", strlen(entry.value), NNTC_MAX_LINE_BYTES));
  entry.key = copy_trimmed(document, entry.key);
  entry.value = copy_trimmed(document, entry.value);
  return entry.key && entry.value ? NNTC_APPEND(&document->region, &section->entries, entry) : NNTC_NO_MEMORY;
}

static nntc_status copy_if_given(nntc_document *document, const char *text, const char **copy) {
  *copy = text ? nntc_region_text(&document->region, text, strlen(text)) : NULL;
  return text && !*copy ? NNTC_NO_MEMORY : NNTC_OK;
}

nntc_status nntc_document_copy_section(nntc_document *document, const nntc_section *from, nntc_section **section) {
  NNTC_TRY(nntc_document_add_section(document, from->name, from->line, section));
  if (!from->file || !document->file || strcmp(from->file, document->file) != 0) {
    NNTC_TRY(copy_if_given(document, from->file, &(*section)->file));
  }
  for (size_t i = 0; i < from->entries.count; i++) {
    NNTC_TRY(nntc_document_add_entry(document, *section, from->entries.items[i]));
  }
  return NNTC_OK;
}

nntc_status nntc_document_replace_section(nntc_document *document, const char *name, const nntc_section *from) {
  nntc_section copy = {name, .line = from->line};
  NNTC_TRY(copy_if_given(document, from->file, &copy.file));
  for (size_t i = 0; i < from->entries.count; i++) {
    NNTC_TRY(nntc_document_add_entry(document, &copy, from->entries.items[i]));
  }
  nntc_section *place = nntc_document_find(document, name);
  if (!place) NNTC_TRY(nntc_document_add_section(document, name, 0, &place));
  copy.name = place->name;
  *place = copy;
  return NNTC_OK;
}

nntc_status nntc_document_copy_location(nntc_document *document, const nntc_document *from) {
  const char *file, *folder;
  NNTC_TRY(copy_if_given(document, from->file, &file));
  NNTC_TRY(copy_if_given(document, from->folder, &folder));
  document->file = file;
  document->folder = folder;
  return NNTC_OK;
}

nntc_status nntc_document_commit(nntc_document *document, nntc_document *draft, nntc_status status) {
  if (status != NNTC_OK) {
    nntc_document_clear(draft);
    return status;
  }
  nntc_document_clear(document);
  *document = *draft;
  return NNTC_OK;
}

nntc_status nntc_document_copy_origin(nntc_document *document, const nntc_document *from) {
  document->is_nntrainer = from->is_nntrainer;
  document->is_bare_network = from->is_bare_network;
  document->backbones = from->backbones;
  memcpy(document->generators, from->generators, sizeof from->generators);
  return nntc_document_copy_location(document, from);
}

nntc_status nntc_document_copy(nntc_document *document, const nntc_document *from) {
  NNTC_TRY(nntc_document_copy_origin(document, from));
  for (size_t i = 0; i < from->sections.count; i++) {
    NNTC_TRY(nntc_document_copy_section(document, &from->sections.items[i], &(nntc_section *){0}));
  }
  return NNTC_OK;
}

nntc_status nntc_document_set(nntc_document *document, const char *section_name, const char *key, const char *value) {
  nntc_section *section = nntc_document_find(document, section_name);
  nntc_entry *old = section ? nntc_section_find(section, key) : NULL;
  if (!value) {
    if (old) memmove(old, old + 1, (size_t)(section->entries.items + --section->entries.count - old) * sizeof *old);
    return NNTC_OK;
  }
  NNTC_TRY(nntc_check_length("the value", strlen(value), NNTC_MAX_LINE_BYTES));
  if (!section) NNTC_TRY(nntc_document_add_section(document, section_name, 0, &section));
  if (!old) return nntc_document_add_entry(document, section, (nntc_entry){key, value, 0});
  value = copy_trimmed(document, value);
  if (value) *old = (nntc_entry){old->key, value, 0};
  return value ? NNTC_OK : NNTC_NO_MEMORY;
}

void nntc_error_at(const nntc_section *section, const char *key) {
  const nntc_entry *entry = key ? nntc_section_find(section, key) : NULL;
  const int line = entry ? entry->line : section->line;
  nntc_error_context("[%s]%s%s", section->name, key ? " " : "", key ? key : "");
  if (line) nntc_error_context("%s:%d", section->file, line);
}

static nntc_status check_key_is_known(const nntc_entry *entry, const nntc_key_group *groups, size_t group_count) {
  for (size_t i = 0; i < group_count; i++) {
    if (nntc_key_find(groups[i].keys, entry->key)) return NNTC_OK;
  }
  nntc_suggestion suggestion = {.unknown = entry->key};
  for (size_t i = 0; i < group_count; i++) {
    for (const nntc_key *key = groups[i].keys; key && key->name; key++) nntc_suggestion_offer(&suggestion, key->name);
  }
  return nntc_fail_unknown("key", &suggestion);
}

static nntc_status assign_key(const nntc_section *section, const nntc_key *key, void *config, nntc_region *region) {
  const nntc_entry *entry = nntc_section_find(section, key->name);
  const nntc_entry *by_alias = key->alias ? nntc_section_find(section, key->alias) : NULL;
  if (entry && by_alias) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it is another name for '%s', which is given too", key->name),
                             section, key->alias);
  }
  if (by_alias) entry = by_alias;
  if (entry) return nntc_locate_error(nntc_key_assign(key, entry->value, region, config), section, entry->key);
  if (key->required) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the key '%s' is required", key->name), section, NULL);
  }
  return key->default_value ? nntc_key_assign(key, key->default_value, region, config) : NNTC_OK;
}

/* Unknown keys come first: a misspelt key says more than the required one that it leaves missing. */
nntc_status nntc_section_parse(const nntc_section *section, const nntc_key_group *groups, size_t group_count,
                               nntc_region *region) {
  for (size_t i = 0; i < section->entries.count; i++) {
    const nntc_entry *entry = &section->entries.items[i];
    const nntc_section at_its_line = {section->name, section->file, .line = entry->line};
    NNTC_TRY(nntc_locate_error(check_key_is_known(entry, groups, group_count), &at_its_line, NULL));
  }
  for (size_t i = 0; i < group_count; i++) {
    for (const nntc_key *key = groups[i].keys; key && key->name; key++) {
      NNTC_TRY(assign_key(section, key, groups[i].config, region));
    }
  }
  return NNTC_OK;
}

const char *nntc_resolve_path(const nntc_document *document, const char *path, bool for_reading, nntc_region *region) {
  if (path[0] == '/' || !document->folder) return path;
  const char *beside_ini = nntc_region_join(region, document->folder, "/", path);
  if (!beside_ini || !for_reading || nntc_is_missing(path)) return beside_ini;
  if (nntc_is_missing(beside_ini)) return path;
  if (!nntc_is_same_file(path, beside_ini)) {
    nntc_warn(region->context, "reading %s, not the %s of the working directory", beside_ini, path);
  }
  return beside_ini;
}

nntc_status nntc_section_from_properties(nntc_section *section, const char *text, nntc_region *region) {
  char *rest = nntc_region_text(region, text, strlen(text));
  if (!rest) return NNTC_NO_MEMORY;
  while (rest && *(rest += strspn(rest, " \t\r\n|"))) {
    char *key, *value;
    NNTC_TRY(nntc_take_property(&rest, &key, &value));
    if (nntc_section_find(section, key)) return NNTC_FAIL(NNTC_BAD_MODEL, "duplicate key '%s'", key);
    NNTC_TRY(NNTC_APPEND(region, &section->entries, (nntc_entry){key, value}));
  }
  return NNTC_OK;
}
