/* Rewrites a description without its shorthands: backbones are spliced in, and NNTrainer's older sections and keys
 * become the usual ones. Keys that a call set on a section that only arises here, override that section's. */
#ifndef NNTC_FRONTENDS_INI_EXPAND_H
#define NNTC_FRONTENDS_INI_EXPAND_H

#include "nntrainer-c/frontends/ini/document.h"

/* The result lives in the region, owes nothing to the source, and cannot be changed. */
nntc_status nntc_document_expand(const nntc_document *source, nntc_region *region, const nntc_document **expanded);

/* Whether the result would have that dataset section. */
bool nntc_document_has_split(const nntc_document *source, nntc_split split);

/* Its stage in backbones.c: appends the layer sections. */
nntc_status nntc_splice_layers(const nntc_document *source, nntc_document *expanded);

/* A section that calls made, which cannot stand alone. */
static inline bool nntc_section_is_override(const nntc_section *section) {
  return !section->line && !nntc_section_find(section, "type") && !nntc_section_find(section, "backbone");
}

#endif
