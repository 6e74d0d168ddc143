/* Splices in the layers of other INI files. They keep their names, unless one is taken: then it gains a number, and
 * the files that mean that layer are made to say so. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/config/expand.h"
#include "nntrainer-c/config/ini.h"
#include "nntrainer-c/config/settings.h"
#include "nntrainer-c/files/io.h"

enum { DEEPEST_NESTING = 16 };

/* One copy of one file. Its indexes lead from names as written to sections of the result. */
typedef struct scope {
  struct scope *outer;
  const char *path;
  const nntc_entry *trainable; /* Forced on its layers. */
  int depth;
  nntc_name_index own, spliced;
} scope;

typedef struct {
  size_t section;
  const scope *home;
} placed_layer;

typedef struct {
  nntc_document *to;
  nntc_region work;
  NNTC_LIST(placed_layer) layers;
  size_t next_number;
} splicer;

static nntc_status free_name(splicer *s, const char *wanted, const char **name) {
  for (*name = wanted; *name && nntc_document_find(s->to, *name);) {
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", s->next_number++);
    *name = nntc_region_join(&s->work, wanted, "", number);
  }
  return *name ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status place_layer(splicer *s, scope *home, const nntc_section *layer) {
  const size_t at = s->to->sections.count;
  const char *written = nntc_region_text(&s->work, layer->name, strlen(layer->name));
  nntc_section renamed = *layer, *copy;
  NNTC_TRY(free_name(s, written, &renamed.name));
  NNTC_TRY(nntc_document_copy_section(s->to, &renamed, &copy));
  if (home->trainable) NNTC_TRY(nntc_document_set(s->to, copy->name, "trainable", home->trainable->value));

  NNTC_TRY(nntc_name_index_add(&home->own, &s->work, written, at));
  for (scope *outer = home->outer; outer; outer = outer->outer) {
    if (nntc_name_index_find(&outer->spliced, written, &(size_t){0})) continue;
    NNTC_TRY(nntc_name_index_add(&outer->spliced, &s->work, written, at));
  }
  return NNTC_APPEND(&s->work, &s->layers, (placed_layer){at, home});
}

static nntc_status check_backbone(const scope *inner) {
  if (!nntc_ends_with(inner->path, ".ini")) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s backbones are not supported; describe the network in an .ini file",
                     nntc_ends_with(inner->path, ".tflite") ? "TFLite" : "NNStreamer");
  }
  for (const scope *outer = inner->outer; outer; outer = outer->outer) {
    if (outer->path && nntc_is_same_file(outer->path, inner->path)) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "%s includes itself", inner->path);
    }
  }
  if (inner->depth <= DEEPEST_NESTING) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "backbones are nested too deeply: the limit is %d", DEEPEST_NESTING);
}

static nntc_status add_layers(splicer *s, scope *home, const nntc_document *file);

static nntc_status splice_file(splicer *s, scope *inner) {
  NNTC_TRY(check_backbone(inner));
  const size_t before = s->layers.count;
  nntc_document file = {.region.context = s->work.context};
  nntc_status status = nntc_ini_read(&file, nntc_file_at(inner->path));
  if (status == NNTC_OK) status = add_layers(s, inner, &file);
  nntc_document_clear(&file);
  if (status == NNTC_OK && s->layers.count == before) return NNTC_FAIL(NNTC_BAD_MODEL, "%s has no layers", inner->path);
  return status;
}

static nntc_status add_backbone(splicer *s, scope *home, const nntc_section *section, const nntc_entry *backbone) {
  static const nntc_entry by_default = {.value = "true"};
  const nntc_entry *trainable = nntc_section_find(section, "trainable");
  for (size_t i = 0; i < section->entries.count; i++) {
    const nntc_entry *entry = &section->entries.items[i];
    if (entry == backbone || entry == trainable) continue;
    nntc_log(s->work.context, "[%s] %s has no effect on a backbone", section->name, entry->key);
  }
  if (trainable) {
    const nntc_key flag = {.parse = nntc_parse_bool_key};
    NNTC_TRY(nntc_blame(nntc_key_assign(&flag, trainable->value, &s->work, &(bool){0}), section, trainable->key));
  }
  scope *inner = NNTC_NEW(&s->work, scope, 1);
  const char *path = nntc_resolve_path(s->to, backbone->value, true, &s->work);
  if (!inner || !path) return NNTC_NO_MEMORY;
  *inner = (scope){home, path,
                   home->trainable ? home->trainable
                   : trainable     ? trainable
                                   : &by_default,
                   home->depth + 1};
  return nntc_blame(splice_file(s, inner), home->outer ? &(nntc_section){section->name} : section, backbone->key);
}

static nntc_status add_layers(splicer *s, scope *home, const nntc_document *file) {
  for (size_t i = 0; i < file->sections.count; i++) {
    const nntc_section *section = &file->sections.items[i];
    if (nntc_section_is_reserved(section) || nntc_section_is_override(section)) continue;
    const nntc_entry *backbone = nntc_section_find(section, "backbone");
    NNTC_TRY(backbone ? add_backbone(s, home, section, backbone) : place_layer(s, home, section));
  }
  return NNTC_OK;
}

/* A file means its own layer of that name, or else one that it splices in, or else what its outer file would mean. */
static const char *name_meant(const splicer *s, const scope *home, const char *written) {
  for (size_t at; home; home = home->outer) {
    if (nntc_name_index_find(&home->own, written, &at) || nntc_name_index_find(&home->spliced, written, &at)) {
      return s->to->sections.items[at].name;
    }
  }
  return written;
}

static nntc_status follow_renaming(splicer *s, const scope *home, const nntc_section *section, const char *key) {
  nntc_entry *entry = section ? nntc_section_find(section, key) : NULL;
  if (!entry) return NNTC_OK;
  nntc_texts connections;
  const nntc_key list = {.parse = nntc_parse_texts_key};
  NNTC_TRY(nntc_blame(nntc_key_assign(&list, entry->value, &s->work, &connections), section, key));
  const char *value = "";
  for (size_t i = 0; value && i < connections.count; i++) {
    const char *connection = connections.items[i], *output = connection + strcspn(connection, "(");
    char *written = nntc_region_text(&s->work, connection, (size_t)(output - connection));
    const char *meant =
        written ? nntc_region_join(&s->work, name_meant(s, home, nntc_trim(written)), "", output) : NULL;
    value = meant ? nntc_region_join(&s->work, value, i ? "," : "", meant) : NULL;
  }
  if (value) value = nntc_region_text(&s->to->region, value, strlen(value));
  if (value) entry->value = value;
  return value ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status splice(splicer *s, const nntc_document *source, scope *top) {
  NNTC_TRY(add_layers(s, top, source));
  if (!s->next_number) return NNTC_OK;
  for (size_t i = 0; i < s->layers.count; i++) {
    const placed_layer *layer = &s->layers.items[i];
    NNTC_TRY(follow_renaming(s, layer->home, &s->to->sections.items[layer->section], "input_layers"));
    NNTC_TRY(follow_renaming(s, layer->home, &s->to->sections.items[layer->section], "shared_from"));
  }
  const nntc_section *model = nntc_document_find(s->to, NNTC_MODEL_SECTION);
  NNTC_TRY(follow_renaming(s, top, model, "input_layers"));
  return follow_renaming(s, top, model, "label_layers");
}

nntc_status nntc_splice_layers(const nntc_document *source, nntc_document *expanded) {
  splicer s = {expanded, .work.context = expanded->region.context};
  const nntc_status status = splice(&s, source, &(scope){.path = source->file});
  nntc_region_release(&s.work);
  return status;
}
