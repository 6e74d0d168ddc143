#ifndef NNTC_FRONTENDS_INI_READER_H
#define NNTC_FRONTENDS_INI_READER_H

#include "nntc/file.h"
#include "nntrainer-c/frontends/ini/document.h"

/* Fills an empty document, which a failure leaves empty. */
nntc_status nntc_ini_read(nntc_document *document, nntc_file file);

#endif
