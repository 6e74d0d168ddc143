/* Splices in the layers of other INI files. They keep their names, unless one is taken: then it gains a number, and
 * the files that mean that layer are made to say so. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/expand.h"
#include "nntrainer-c/frontends/ini/includes.h"

/* One copy of one file. Its indexes lead from names as written to sections of the result. */
typedef struct scope {
  struct scope *outer;
  const nntc_entry *trainable; /* Overrides the key in all of its layers. */
  nntc_name_index own, spliced;
} scope;

typedef struct {
  size_t section;
  const scope *owner;
} placed_layer;

typedef struct {
  nntc_document *to;
  nntc_region work;
  NNTC_LIST(placed_layer) layers;
  size_t next_number;
} splicer;

static nntc_status unique_name(splicer *s, const char *wanted, const char **name) {
  for (*name = wanted; *name && nntc_document_find(s->to, *name);) {
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", s->next_number++);
    *name = nntc_region_join(&s->work, wanted, "", number);
  }
  return *name ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status place_layer(splicer *s, scope *owner, const nntc_section *layer) {
  const size_t at = s->to->sections.count;
  const char *written = layer->name;
  nntc_section renamed = *layer, *copy;
  NNTC_TRY(unique_name(s, written, &renamed.name));
  NNTC_TRY(nntc_document_copy_section(s->to, &renamed, &copy));
  if (owner->trainable) NNTC_TRY(nntc_document_set(s->to, copy->name, "trainable", owner->trainable->value));

  NNTC_TRY(nntc_name_index_add(&owner->own, &s->work, written, at));
  for (scope *outer = owner->outer; outer; outer = outer->outer) {
    if (nntc_name_index_find(&outer->spliced, written, &(size_t){0})) continue;
    NNTC_TRY(nntc_name_index_add(&outer->spliced, &s->work, written, at));
  }
  return NNTC_APPEND(&s->work, &s->layers, (placed_layer){at, owner});
}

static nntc_status add_layers(splicer *s, scope *owner, const nntc_included_file *file) {
  for (size_t i = 0; i < file->parts.count; i++) {
    const nntc_include_item *part = &file->parts.items[i];
    if (!part->backbone) {
      NNTC_TRY(place_layer(s, owner, part->section));
      continue;
    }
    static const nntc_entry by_default = {.value = "true"};
    const nntc_entry *trainable = owner->trainable ? owner->trainable : nntc_section_find(part->section, "trainable");
    scope *inner = NNTC_NEW(&s->work, scope, 1);
    if (!inner) return NNTC_NO_MEMORY;
    *inner = (scope){owner, trainable ? trainable : &by_default};
    NNTC_TRY(add_layers(s, inner, part->backbone));
  }
  return NNTC_OK;
}

/* Resolves a name to the file's own layer, else to one that it includes, else in the including file. */
static const char *resolve_name(const splicer *s, const scope *owner, const char *written) {
  for (size_t at; owner; owner = owner->outer) {
    if (nntc_name_index_find(&owner->own, written, &at) || nntc_name_index_find(&owner->spliced, written, &at)) {
      return s->to->sections.items[at].name;
    }
  }
  return written;
}

static nntc_status follow_renaming(splicer *s, const scope *owner, const nntc_section *section, const char *key) {
  nntc_entry *entry = section ? nntc_section_find(section, key) : NULL;
  if (!entry) return NNTC_OK;
  nntc_texts connections;
  const nntc_key list = {.parse = nntc_parse_texts_key};
  NNTC_TRY(nntc_locate_error(nntc_key_assign(&list, entry->value, &s->work, &connections), section, key));
  const char **resolved = NNTC_NEW(&s->work, const char *, connections.count);
  if (!resolved) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < connections.count; i++) {
    const char *connection = connections.items[i], *output = connection + strcspn(connection, "(");
    char *written = nntc_region_text(&s->work, connection, (size_t)(output - connection));
    resolved[i] = written ? nntc_region_join(&s->work, resolve_name(s, owner, nntc_trim(written)), "", output) : NULL;
    if (!resolved[i]) return NNTC_NO_MEMORY;
  }
  const char *value = nntc_join_texts((nntc_texts){resolved, connections.count}, ",", &s->to->region);
  if (value) entry->value = value;
  return value ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status splice(splicer *s, const nntc_included_file *source, scope *top) {
  NNTC_TRY(nntc_locate_error_in_file(add_layers(s, top, source), s->to));
  if (!s->next_number) return NNTC_OK;
  for (size_t i = 0; i < s->layers.count; i++) {
    const placed_layer *layer = &s->layers.items[i];
    NNTC_TRY(follow_renaming(s, layer->owner, &s->to->sections.items[layer->section], "input_layers"));
    NNTC_TRY(follow_renaming(s, layer->owner, &s->to->sections.items[layer->section], "shared_from"));
    NNTC_TRY(follow_renaming(s, layer->owner, &s->to->sections.items[layer->section], "lengths"));
  }
  const nntc_section *model = nntc_document_find(s->to, NNTC_MODEL_SECTION);
  NNTC_TRY(follow_renaming(s, top, model, "input_layers"));
  return follow_renaming(s, top, model, "label_layers");
}

nntc_status nntc_splice_layers(const nntc_document *source, nntc_document *expanded) {
  splicer s = {expanded, .work.context = expanded->region.context};
  nntc_includes includes;
  nntc_status status = nntc_includes_read(&includes, source);
  if (status == NNTC_OK) status = splice(&s, &includes.top, &(scope){0});
  nntc_includes_release(&includes);
  nntc_region_release(&s.work);
  return status;
}
