/* The paths that keys give. */
#ifndef NNTC_FRONTENDS_INI_PATHS_H
#define NNTC_FRONTENDS_INI_PATHS_H

#include "nntrainer-c/frontends/ini/document.h"

/* A relative path starts from the INI file's folder. A file to read that is not there is also sought in the working
 * directory, where NNTrainer looks. Returns null when out of memory. */
const char *nntc_resolve_path(const nntc_document *document, const char *path, bool for_reading, nntc_region *region);

#endif
