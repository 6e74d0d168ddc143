#include "nntrainer-c/frontends/ini/expand.h"

#include "base/text.h"
#include "nntrainer-c/frontends/ini/settings.h"

nntc_status nntc_merge_section(const nntc_section *section, nntc_document *to) {
  if (!nntc_document_find(to, section->name)) return nntc_document_copy_section(to, section, &(nntc_section *){0});
  for (size_t i = 0; i < section->entries.count; i++) {
    NNTC_TRY(nntc_document_set(to, section->name, section->entries.items[i].key, section->entries.items[i].value));
  }
  return NNTC_OK;
}

static nntc_status expand(const nntc_document *source, nntc_document *to) {
  const nntc_section *model = nntc_document_find(source, NNTC_MODEL_SECTION);
  NNTC_TRY(nntc_document_copy_origin(to, source));
  if (model) NNTC_TRY(nntc_merge_section(model, to));
  for (size_t i = 0; i < source->sections.count; i++) {
    const nntc_section *section = &source->sections.items[i];
    const bool is_model = nntc_same_name(section->name, NNTC_MODEL_SECTION);
    if (nntc_section_is_reserved(section) && !is_model) NNTC_TRY(nntc_merge_section(section, to));
  }
  NNTC_TRY(nntc_splice_layers(source, to));
  for (size_t i = 0; i < source->sections.count; i++) {
    const nntc_section *section = &source->sections.items[i];
    if (!nntc_section_is_reserved(section) && nntc_section_is_override(section)) {
      NNTC_TRY(nntc_merge_section(section, to));
    }
  }
  return NNTC_OK;
}

nntc_status nntc_document_rewrite(const nntc_document *source, nntc_rewrite_fn *rewrite, nntc_region *region,
                                  const nntc_document **result) {
  nntc_document *to = NNTC_NEW(region, nntc_document, 1);
  if (!to) return NNTC_NO_MEMORY;
  to->region = *region; /* The region is lent while the document grows. */
  const nntc_status status = rewrite(source, to);
  *region = to->region;
  to->region = (nntc_region){.context = region->context};
  *result = to;
  return status;
}

nntc_status nntc_document_expand(const nntc_document *source, nntc_region *region, const nntc_document **expanded) {
  return nntc_document_rewrite(source, expand, region, expanded);
}
