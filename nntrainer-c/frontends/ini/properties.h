/* Keys written on one line: "unit=3 | activation=relu". */
#ifndef NNTC_FRONTENDS_INI_PROPERTIES_H
#define NNTC_FRONTENDS_INI_PROPERTIES_H

#include "nntrainer-c/frontends/ini/document.h"

/* Adds them to a section that belongs to no document. */
nntc_status nntc_section_from_properties(nntc_section *section, const char *text, nntc_region *region);

#endif
