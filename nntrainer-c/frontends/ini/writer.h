#ifndef NNTC_FRONTENDS_INI_WRITER_H
#define NNTC_FRONTENDS_INI_WRITER_H

#include "nntrainer-c/frontends/ini/document.h"

/* Writes the expanded description, with paths that hold from the new file's folder. Generators are left out. */
nntc_status nntc_ini_write(const nntc_document *document, const char *path);

#endif
