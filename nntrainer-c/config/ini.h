#ifndef NNTC_CONFIG_INI_H
#define NNTC_CONFIG_INI_H

#include "nntc/file.h"
#include "nntrainer-c/config/document.h"

/* Fills an empty document, which a failure leaves empty. */
nntc_status nntc_ini_read(nntc_document *document, nntc_file file);

#endif
