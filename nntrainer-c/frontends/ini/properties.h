/* Keys written on one line: "unit=3 | activation=relu". */
#ifndef NNTC_FRONTENDS_INI_PROPERTIES_H
#define NNTC_FRONTENDS_INI_PROPERTIES_H

#include "nntrainer-c/frontends/ini/document.h"

/* Cuts the first one off the text, in place. The text becomes null after the last. */
nntc_status nntc_take_property(char **text, char **key, char **value);

/* Adds them to a section that belongs to no document. */
nntc_status nntc_section_from_properties(nntc_section *section, const char *text, nntc_region *region);

#endif
