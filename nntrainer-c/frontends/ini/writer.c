#include "nntrainer-c/frontends/ini/writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/properties.h"
#include "base/text.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/output.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/ini/expand.h"
#include "nntrainer-c/frontends/ini/reader.h"
#include "nntrainer-c/frontends/ini/settings.h"

typedef struct {
  nntc_region region;
  const nntc_document *document;
  nntc_output output;
  char folder[PATH_MAX];
  nntc_document written, read_back;
} writer;

/* What lies under the new file's folder stays relative, so that the folder can be moved. */
static const char *rebase(writer *w, const char *path, bool for_reading) {
  path = nntc_resolve_path(w->document, path, for_reading, &w->region);
  if (path) path = nntc_absolute_path(path, &w->region);
  const size_t length = strlen(w->folder);
  return path && strncmp(path, w->folder, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

/* Only the compiled model knows if a comma separates files, so a file of that whole name settles it. */
static nntc_status rebase_data_paths(writer *w, bool may_be_list, const char **value) {
  const char *whole = nntc_resolve_path(w->document, *value, true, &w->region);
  if (!whole) return NNTC_NO_MEMORY;
  nntc_texts paths = {value, 1};
  if (may_be_list && nntc_is_missing(whole)) {
    NNTC_TRY(nntc_key_assign(&(nntc_key){.parse = nntc_parse_texts_key}, *value, &w->region, &paths));
  }
  const char **rebased = NNTC_NEW(&w->region, const char *, paths.count);
  if (!rebased) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < paths.count; i++) {
    if (!(rebased[i] = rebase(w, paths.items[i], true))) return NNTC_NO_MEMORY;
  }
  *value = nntc_join_texts((nntc_texts){rebased, paths.count}, ", ", &w->region);
  return *value ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status rebase_backbone(writer *w, const char **value) {
  if (nntc_is_held_backbone(w->document, *value)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "it was read from a buffer, a descriptor or a bundle, so it has no path to write");
  }
  *value = rebase(w, *value, true);
  return *value ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status value_to_write(writer *w, const nntc_section *section, const nntc_entry *entry, const char **value) {
  *value = entry->value;
  if (nntc_same_name(entry->key, NNTC_BACKBONE_KEY)) return rebase_backbone(w, value);
  if (!**value || !nntc_section_is_reserved(section) || !nntc_key_is_path(entry->key)) return NNTC_OK;
  if (!nntc_same_name(section->name, NNTC_MODEL_SECTION)) {
    return rebase_data_paths(w, nntc_section_find(section, "label_path") != NULL, value);
  }
  *value = rebase(w, *value, false);
  return *value ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status write_line(writer *w, const char *const *parts, size_t count) {
  for (size_t i = 0; i < count; i++) NNTC_TRY(nntc_atomic_file_append(&w->output.file, parts[i], strlen(parts[i])));
  return nntc_atomic_file_append(&w->output.file, "\n", 1);
}

static nntc_status write_section(writer *w, const nntc_section *section) {
  nntc_section *written;
  NNTC_TRY(nntc_document_add_section(&w->written, section->name, 0, &written));
  NNTC_TRY(write_line(w, (const char *[]){w->output.file.bytes ? "\n[" : "[", section->name, "]"}, 3));
  for (size_t i = 0; i < section->entries.count; i++) {
    const char *key = section->entries.items[i].key, *value;
    NNTC_TRY(nntc_locate_error(value_to_write(w, section, &section->entries.items[i], &value), section, key));
    NNTC_TRY(nntc_document_add_entry(&w->written, written, (nntc_entry){key, value}));
    const bool is_plain = !strpbrk(value, "#;") && !strspn(value, "'\"") && !nntc_ends_with(value, "\\");
    const char *quote = is_plain ? "" : strchr(value, '\'') ? "\"" : "'";
    NNTC_TRY(write_line(w, (const char *[]){key, " = ", quote, value, quote}, 5));
  }
  return NNTC_OK;
}

/* A call can set what no INI line can say, such as a line break. Reading the file back finds every such case. */
static nntc_status check_by_reading(writer *w) {
  NNTC_TRY_IN(nntc_ini_read(&w->read_back, nntc_file_at(w->output.file.temporary_path)),
              "the text would not load again");
  for (size_t i = 0; i < w->written.sections.count; i++) {
    const nntc_section *section = &w->written.sections.items[i],
                       *duplicate = nntc_document_find(&w->read_back, section->name);
    for (size_t e = 0; e < section->entries.count; e++) {
      const nntc_entry *entry = &section->entries.items[e],
                       *found = duplicate ? nntc_section_find(duplicate, entry->key) : NULL;
      if (found && strcmp(found->value, entry->value) == 0) continue;
      return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "an INI file cannot hold this"), section, entry->key);
    }
  }
  return NNTC_OK;
}

static nntc_status write_file(writer *w, const nntc_document *source) {
  NNTC_TRY(nntc_document_expand(source, &w->region, &w->document));
  NNTC_TRY(nntc_check_not_a_backbone(source->backbones, w->output.path));
  NNTC_TRY(nntc_output_open(&w->output));
  if (!realpath(w->output.file.temporary_path, w->folder)) return NNTC_FAIL_SYSTEM("cannot create");
  *strrchr(w->folder, '/') = '\0';
  for (size_t i = 0; i < w->document->sections.count; i++) {
    const nntc_section *section = &w->document->sections.items[i];
    const nntc_entry *type = nntc_section_is_reserved(section) ? nntc_section_find(section, "type") : NULL;
    if (!type || !nntc_same_name(type->value, NNTC_GENERATOR_TYPE)) NNTC_TRY(write_section(w, section));
  }
  NNTC_TRY(check_by_reading(w));
  return nntc_output_commit(&w->output);
}

nntc_status nntc_ini_write(const nntc_document *document, const char *path) {
  const nntc_region empty = {.context = document->region.context};
  writer w = {empty, .output = {empty.context, path, NNTC_OUTPUT_INI}, .written.region = empty,
              .read_back.region = empty};
  const nntc_status status = write_file(&w, document);
  if (status != NNTC_OK) nntc_error_context("saving %s", path);
  nntc_output_close(&w.output);
  nntc_document_clear(&w.read_back);
  nntc_document_clear(&w.written);
  nntc_region_release(&w.region);
  return status;
}
