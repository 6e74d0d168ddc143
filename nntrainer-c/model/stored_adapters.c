#include "nntrainer-c/model/stored_adapters.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/params/peft.h"

enum { TARGETS, RANK, ALPHA, LORA_KEYS };
static const char *const lora_keys[LORA_KEYS] = {"lora_targets", "lora_rank", "lora_alpha"};

typedef struct {
  nntc_region region;
  NNTC_LIST(char) targets; /* Each name is followed by a comma. */
  int64_t rank;
  double scale; /* It is 0 for a file of PEFT, whose own configuration scales it as it loads. */
} stored_adapters;

static nntc_status add_adapters(const nntc_weight_file *file, stored_adapters *found) {
  for (const nntc_stored_tensor *tensor = file->tensors; tensor < file->tensors + file->stored_count; tensor++) {
    const char *name = nntc_strip_peft_name(tensor->info.name, &found->region);
    if (!name) return NNTC_NO_MEMORY;
    if (!nntc_ends_with(name, "." NNTC_LORA_UP) || tensor->info.shape.rank != 2) continue;
    const size_t length = nntc_adapted_layer_length(name);
    for (size_t i = 0; i < length; i++) NNTC_TRY(NNTC_APPEND(&found->region, &found->targets, name[i]));
    NNTC_TRY(NNTC_APPEND(&found->region, &found->targets, ','));
    found->rank = tensor->info.shape.dims[1];
    found->scale = tensor->lora_scale;
  }
  return NNTC_OK;
}

static nntc_status find_adapters(nntc_paths files, stored_adapters *found) {
  for (size_t i = 0; i < files.count; i++) {
    nntc_weight_file *file;
    nntc_status status = nntc_safetensors_open_unverified(found->region.context, nntc_paths_at(&files, i), &file);
    if (status == NNTC_NO_MEMORY) return status;
    if (status != NNTC_OK) continue;
    status = add_adapters(file, found);
    nntc_safetensors_close(file);
    NNTC_TRY(status);
  }
  return NNTC_OK;
}

static nntc_status set_keys(nntc_document *document, stored_adapters *found) {
  char rank[24], alpha[32];
  found->targets.items[found->targets.count - 1] = '\0';
  (void)snprintf(rank, sizeof rank, "%" PRId64, found->rank);
  const nntc_locale_guard locale = nntc_enter_c_locale();
  (void)snprintf(alpha, sizeof alpha, "%.9g", found->scale * (double)found->rank);
  nntc_leave_c_locale(locale);
  NNTC_TRY(nntc_document_set(document, NNTC_MODEL_SECTION, lora_keys[TARGETS], found->targets.items));
  NNTC_TRY(nntc_document_set(document, NNTC_MODEL_SECTION, lora_keys[RANK], rank));
  return found->scale > 0 ? nntc_document_set(document, NNTC_MODEL_SECTION, lora_keys[ALPHA], alpha) : NNTC_OK;
}

static bool has_lora_keys(const nntc_document *document) {
  const nntc_section *section = nntc_document_find(document, NNTC_MODEL_SECTION);
  for (size_t i = 0; section && i < LORA_KEYS; i++) {
    if (nntc_section_find(section, lora_keys[i])) return true;
  }
  return false;
}

nntc_status nntc_set_lora_keys_from_files(nntc_document *document, nntc_paths files, bool *are_set) {
  *are_set = false;
  if (!document->is_bare_network || has_lora_keys(document)) return NNTC_OK;
  stored_adapters found = {.region.context = document->region.context};
  nntc_status status = find_adapters(files, &found);
  if (status == NNTC_OK && found.targets.count) {
    status = set_keys(document, &found);
    *are_set = status == NNTC_OK;
    if (!*are_set) nntc_remove_lora_keys(document);
  }
  nntc_region_release(&found.region);
  return status;
}

void nntc_remove_lora_keys(nntc_document *document) {
  for (size_t i = 0; i < LORA_KEYS; i++) (void)nntc_document_set(document, NNTC_MODEL_SECTION, lora_keys[i], NULL);
}
