/* Reads text files, with any line ends and an optional byte-order mark. */
#ifndef NNTC_FORMATS_TEXT_FILE_H
#define NNTC_FORMATS_TEXT_FILE_H

#include "base/region.h"
#include "nntc/file.h"

/* Gives the whole file with LF line ends and no byte-order mark. It fails unless the file is UTF-8. */
nntc_status nntc_read_text_file(const nntc_file *file, size_t max_bytes, nntc_region *region, char **text);

#endif
