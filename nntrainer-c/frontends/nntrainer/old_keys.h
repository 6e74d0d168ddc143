/* NNTrainer's older spelling of a description: [DataSet], and the optimizer's keys in [Model]. */
#ifndef NNTC_FRONTENDS_NNTRAINER_OLD_KEYS_H
#define NNTC_FRONTENDS_NNTRAINER_OLD_KEYS_H

#include "nntrainer-c/frontends/ini/document.h"

/* Gives the source itself if it has none of those, and else a copy in the region with the usual sections in their
 * place. Keys that a call set on a section that only arises here override that section's. */
nntc_status nntc_upgrade_old_keys(const nntc_document *source, nntc_region *region, const nntc_document **upgraded);

/* Returns whether the upgraded document would have that dataset section. */
bool nntc_document_has_split(const nntc_document *source, nntc_split split);

#endif
