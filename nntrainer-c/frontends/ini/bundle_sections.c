#include "nntrainer-c/frontends/ini/bundle_sections.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/properties.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"

#define NAMES_A_FILE "a bundle cannot refer to other files"

/* The switches swap to the working directory. */
static bool refers_to_file(const char *key) {
  return nntc_key_is_path(key) || nntc_same_name(key, "tokenizer") || nntc_same_name(key, "fsu") ||
         nntc_same_name(key, "memory_swap");
}

static bool reads_files(const nntc_section *section) {
  const nntc_entry *type = nntc_section_find(section, "type");
  if (nntc_same_name(section->name, NNTC_OLD_DATA_SECTION)) return nntc_section_is_reserved(section);
  return nntc_split_of_section(section->name) < NNTC_SPLITS && !(type && nntc_same_name(type->value, "application"));
}

typedef struct {
  const nntc_document *document;
  int64_t batch_size; /* Only a bare network leaves it out. */
  nntc_lora_merge merge;
  nntc_region *region;
  nntc_file_extras *extras;
} section_writer;

static bool is_left_out(const section_writer *w, const nntc_section *section, const char *key) {
  static const char *const unmerged_keys[] = {"lora_targets", "lora_rank", "lora_alpha", "model_tensor_type"};
  for (size_t i = 0; w->merge.is_wanted && i < NNTC_COUNT(unmerged_keys); i++) {
    if (nntc_same_name(key, unmerged_keys[i])) return true;
  }
  if (!nntc_section_is_reserved(section)) return false;
  if (nntc_same_name(key, "checkpoint_every")) return nntc_section_find(section, "checkpoint_path") != NULL;
  return refers_to_file(key) || nntc_same_name(key, "isa");
}

/* Gives the name of the attachment. */
static nntc_status attach_graph(const section_writer *w, const nntc_section *section, const char **name) {
  nntc_file graph;
  const char *ending;
  char number[24];
  NNTC_TRY(nntc_backbones_copy_graph(w->document->backbones, section->name, w->region, &graph, &ending));
  (void)snprintf(number, sizeof number, "%zu", w->extras->entries.count);
  *name = nntc_region_join(w->region, NNTC_ATTACHMENT_PREFIX "graph", number, ending);
  if (!*name) return NNTC_NO_MEMORY;
  nntc_file_entry entry;
  NNTC_TRY(nntc_attachment_of(*name, &graph, w->region, &entry));
  return NNTC_APPEND(w->region, &w->extras->entries, entry);
}

static nntc_status set_member(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value) == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory, or the text is not UTF-8");
}

static nntc_status write_key(const section_writer *w, const nntc_section *section, nntc_entry entry, json_t *keys) {
  /* Holding a merged matrix in the dtype of its base would round the adapter away. */
  const bool sets_held_dtype = nntc_same_name(entry.key, "frozen_dtype") || nntc_same_name(entry.key, "weight_dtype");
  if (w->merge.is_wanted && sets_held_dtype) entry.value = w->merge.dtype;
  if (!entry.value || is_left_out(w, section, entry.key)) return NNTC_OK;
  if (refers_to_file(entry.key)) return NNTC_FAIL(NNTC_BAD_MODEL, NAMES_A_FILE);
  if (nntc_same_name(entry.key, NNTC_BACKBONE_KEY)) NNTC_TRY(attach_graph(w, section, &entry.value));
  return set_member(keys, entry.key, json_string(entry.value));
}

/* How the training set is cut into batches holds for the application's samples too. */
static nntc_status write_batching(const nntc_section *dataset, json_t *sections) {
  if (nntc_split_of_section(dataset->name) != NNTC_TRAIN_SET) return NNTC_OK;
  const nntc_entry *shuffle = nntc_section_find(dataset, "shuffle"), *drop = nntc_section_find(dataset, "drop_last");
  if (!shuffle && !drop) return NNTC_OK;
  return set_member(sections, dataset->name,
                    json_pack("{s:s, s:s*, s:s*}", "type", "application", "shuffle", shuffle ? shuffle->value : NULL,
                              "drop_last", drop ? drop->value : NULL));
}

static nntc_status write_sections(const section_writer *w, json_t *sections) {
  for (size_t i = 0; i < w->document->sections.count; i++) {
    const nntc_section *section = &w->document->sections.items[i];
    if (reads_files(section)) {
      NNTC_TRY(write_batching(section, sections));
      continue;
    }
    json_t *keys = json_object();
    NNTC_TRY(set_member(sections, section->name, keys));
    for (size_t at = 0; at < section->entries.count; at++) {
      const nntc_entry *e = &section->entries.items[at];
      NNTC_TRY(nntc_locate_error(write_key(w, section, *e, keys), section, e->key));
    }
    const bool is_model = nntc_same_name(section->name, NNTC_MODEL_SECTION);
    if (!is_model || w->document->is_bare_network || nntc_section_find(section, "batch_size")) continue;
    NNTC_TRY(set_member(keys, "batch_size", json_sprintf("%" PRId64, w->batch_size)));
  }
  return NNTC_OK;
}

nntc_status nntc_write_bundle_sections(const nntc_settings *settings, nntc_lora_merge merge, nntc_region *region,
                                       nntc_file_extras *extras) {
  json_t *sections = json_object();
  const section_writer w = {settings->document, settings->model.batch_size, merge, region, extras};
  const nntc_status status = write_sections(&w, sections);
  if (status != NNTC_OK) {
    json_decref(sections);
    return status;
  }
  const char *text;
  NNTC_TRY(nntc_json_to_text(sections, region, &text));
  NNTC_TRY(NNTC_APPEND(region, &extras->metadata, (nntc_metadata_entry){NNTC_MODEL_KEY, text}));
  return NNTC_APPEND(region, &extras->metadata, (nntc_metadata_entry){NNTC_VERSION_KEY, NNTC_BUNDLE_VERSION});
}

static nntc_status fail_malformed(void) { return NNTC_FAIL(NNTC_BAD_DATA, "its " NNTC_MODEL_KEY " is malformed"); }

/* The name stays harmless if the section is copied to a model that takes it for a path. */
static bool is_attached_graph(const nntc_document *document, const char *name) {
  return nntc_is_held_backbone(document, name) && !strchr(name, '/') && !nntc_ends_with(name, ".ini");
}

/* It looks at the keys as the document has them, which is without spaces around them. */
static nntc_status check_self_contained(const nntc_document *document, const nntc_section *section) {
  if (reads_files(section)) return nntc_locate_error(NNTC_FAIL(NNTC_BAD_DATA, NAMES_A_FILE), section, NULL);
  for (size_t at = 0; at < section->entries.count; at++) {
    const nntc_entry *e = &section->entries.items[at];
    const bool is_backbone = nntc_same_name(e->key, NNTC_BACKBONE_KEY);
    if (is_backbone ? is_attached_graph(document, e->value) : !refers_to_file(e->key)) continue;
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_DATA, NAMES_A_FILE), section, e->key);
  }
  return NNTC_OK;
}

static nntc_status read_sections(nntc_document *document, json_t *sections) {
  if (!json_object_size(sections)) return fail_malformed();
  for (void *at = json_object_iter(sections); at; at = json_object_iter_next(sections, at)) {
    json_t *keys = json_object_iter_value(at);
    nntc_section *section;
    if (!json_is_object(keys)) return fail_malformed();
    NNTC_TRY(nntc_document_add_section(document, json_object_iter_key(at), 0, &section));
    for (void *key = json_object_iter(keys); key; key = json_object_iter_next(keys, key)) {
      const nntc_entry entry = {json_object_iter_key(key), json_string_value(json_object_iter_value(key))};
      NNTC_TRY(entry.value ? nntc_document_add_entry(document, section, entry) : fail_malformed());
    }
    NNTC_TRY(check_self_contained(document, section));
  }
  return NNTC_OK;
}

/* The document gets no folder, so paths that are set later start from the working directory. */
nntc_status nntc_read_bundle_sections(nntc_document *document, nntc_file file) {
  NNTC_TRY(nntc_bundle_open(document->region.context, file, &document->backbones->bundle));
  const nntc_weight_file *opened = document->backbones->bundle->file;
  const char *text = nntc_safetensors_metadata(opened, NNTC_MODEL_KEY);
  json_t *sections;
  NNTC_TRY(nntc_document_copy_location(document, &(nntc_document){.file = opened->path}));
  NNTC_TRY_IN(nntc_json_parse(text, strlen(text), &sections), "%s: " NNTC_MODEL_KEY, opened->path);
  const nntc_status status = read_sections(document, sections);
  json_decref(sections);
  const nntc_section *model = nntc_document_find(document, NNTC_MODEL_SECTION);
  document->is_bare_network = model && !nntc_section_find(model, "batch_size");
  return nntc_locate_error_in_file(status, document);
}
