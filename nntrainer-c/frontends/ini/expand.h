/* Rewrites a description with its backbones spliced in. Keys that a call set on a layer that only arises here override
 * that layer's. */
#ifndef NNTC_FRONTENDS_INI_EXPAND_H
#define NNTC_FRONTENDS_INI_EXPAND_H

#include "nntrainer-c/frontends/ini/document.h"

/* Expands the backbones. The result lives in the region, is independent of the source, and is read-only. */
nntc_status nntc_document_expand(const nntc_document *source, nntc_region *region, const nntc_document **expanded);

/* Applies any rewrite in the same way. It is given as a function that fills an empty document. */
typedef nntc_status nntc_rewrite_fn(const nntc_document *source, nntc_document *to);
nntc_status nntc_document_rewrite(const nntc_document *source, nntc_rewrite_fn *rewrite, nntc_region *region,
                                  const nntc_document **result);

/* Appends the section, or sets its keys on the one that has its name. */
nntc_status nntc_merge_section(const nntc_section *section, nntc_document *to);

/* Appends the layer sections, with those of backbones spliced in. It is defined in backbones.c. */
nntc_status nntc_splice_layers(const nntc_document *source, nntc_document *expanded);

/* Returns whether the section was made by API calls and only overrides keys of another. */
static inline bool nntc_section_is_override(const nntc_section *section) {
  return !section->line && !nntc_section_find(section, "type") && !nntc_section_find(section, "backbone");
}

#endif
