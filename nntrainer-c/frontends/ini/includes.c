#include "nntrainer-c/frontends/ini/includes.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/ini/expand.h"
#include "nntrainer-c/frontends/ini/reader.h"
#include "nntrainer-c/frontends/ini/settings.h"

enum { MAX_NESTING = 16, MAX_TEXT_BYTES = 64 << 20 };

/* A file may have many paths. One that is missing is new each time, and reading it will say what is wrong. */
static nntc_status find_or_add(nntc_includes *all, const char *path, nntc_included_file **file) {
  struct stat info;
  char identity[40];
  size_t at;
  const bool exists = stat(path, &info) == 0;
  const int length = snprintf(identity, sizeof identity, "%llx:%llx", exists ? (unsigned long long)info.st_dev : 0,
                              exists ? (unsigned long long)info.st_ino : 0);
  if (exists && nntc_name_index_find(&all->by_identity, identity, &at)) {
    *file = all->files.items[at];
    return NNTC_OK;
  }
  const char *kept = nntc_region_text(&all->region, identity, (size_t)length);
  *file = NNTC_NEW(&all->region, nntc_included_file, 1);
  if (!kept || !*file) return NNTC_NO_MEMORY;
  (*file)->document.region.context = all->region.context;
  NNTC_TRY(nntc_name_index_add(&all->by_identity, &all->region, kept, all->files.count));
  return NNTC_APPEND(&all->region, &all->files, *file);
}

static nntc_status list_parts(nntc_includes *all, nntc_included_file *file, const nntc_document *document, int depth);

static nntc_status include(nntc_includes *all, const char *written, int depth, const nntc_included_file **included) {
  const char *path = nntc_resolve_path(all->source, written, true, &all->region);
  nntc_included_file *file;
  if (!path) return NNTC_NO_MEMORY;
  NNTC_TRY(find_or_add(all, path, &file));
  *included = file;
  if (file->is_open) return NNTC_FAIL(NNTC_BAD_MODEL, "%s includes itself", path);
  if (depth + file->levels > MAX_NESTING) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "backbones are nested too deeply: the limit is %d", MAX_NESTING);
  }
  if (file->layers) return NNTC_OK;
  file->is_open = true;
  NNTC_TRY(nntc_ini_read(&file->document, nntc_file_at(path)));
  NNTC_TRY(list_parts(all, file, &file->document, depth));
  file->is_open = false;
  return file->layers ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s has no layers", path);
}

static nntc_status check_keys(nntc_region *region, const nntc_section *section) {
  for (const nntc_entry *e = section->entries.items; e < section->entries.items + section->entries.count; e++) {
    if (nntc_same_name(e->key, "trainable")) {
      const nntc_key flag = {.parse = nntc_parse_bool_key};
      NNTC_TRY(nntc_locate_error(nntc_key_assign(&flag, e->value, region, &(bool){0}), section, e->key));
    } else if (!nntc_same_name(e->key, "backbone")) {
      nntc_warn(region->context, "[%s] %s has no effect on a backbone", section->name, e->key);
    }
  }
  return NNTC_OK;
}

static nntc_status add_backbone(nntc_includes *all, nntc_included_file *file, const char *written, int depth,
                                const nntc_included_file **inner) {
  NNTC_TRY(include(all, written, depth + 1, inner));
  file->layers += (*inner)->layers;
  file->text_bytes += (*inner)->text_bytes;
  if ((*inner)->levels >= file->levels) file->levels = (*inner)->levels + 1;
  NNTC_TRY(nntc_check_section_count(file->layers));
  if (file->text_bytes <= MAX_TEXT_BYTES) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "the backbones are too large: the limit is %d MiB in all", MAX_TEXT_BYTES >> 20);
}

static nntc_status list_parts(nntc_includes *all, nntc_included_file *file, const nntc_document *document, int depth) {
  file->text_bytes = document->file_bytes;
  for (size_t i = 0; i < document->sections.count; i++) {
    nntc_include_item part = {&document->sections.items[i]};
    if (nntc_section_is_reserved(part.section) || nntc_section_is_override(part.section)) continue;
    const nntc_entry *backbone = nntc_section_find(part.section, "backbone");
    if (nntc_section_imports(part.section)) {
      const nntc_status status = nntc_check_backbone_format(all->source, backbone->value, &all->region);
      NNTC_TRY(nntc_locate_error(status, part.section, backbone->key));
    } else if (backbone) {
      /* The whole chain of files would crowd the cause out of the message. */
      const nntc_section *blamed = depth ? &(nntc_section){part.section->name} : part.section;
      NNTC_TRY(check_keys(&all->region, part.section));
      NNTC_TRY(
          nntc_locate_error(add_backbone(all, file, backbone->value, depth, &part.backbone), blamed, backbone->key));
    }
    file->layers += !part.backbone;
    NNTC_TRY(NNTC_APPEND(&all->region, &file->parts, part));
  }
  return NNTC_OK;
}

nntc_status nntc_includes_read(nntc_includes *includes, const nntc_document *source) {
  *includes = (nntc_includes){.region.context = source->region.context, .source = source};
  nntc_included_file *own;
  if (source->folder) {
    NNTC_TRY(find_or_add(includes, source->file, &own));
    own->is_open = true;
  }
  return list_parts(includes, &includes->top, source, 0);
}

void nntc_includes_release(nntc_includes *includes) {
  for (size_t i = 0; i < includes->files.count; i++) nntc_document_clear(&includes->files.items[i]->document);
  nntc_region_release(&includes->region);
}
