/* The files that a model takes as backbones. Each is read once, however often it is included, so what they would
 * multiply to is known, and refused if need be, before any layer is copied. */
#ifndef NNTC_FRONTENDS_INI_INCLUDES_H
#define NNTC_FRONTENDS_INI_INCLUDES_H

#include "nntrainer-c/frontends/ini/document.h"

typedef struct nntc_included_file nntc_included_file;

/* A layer, or a section that stands for a backbone. */
typedef struct {
  const nntc_section *section;
  const nntc_included_file *backbone;
} nntc_include_item;

struct nntc_included_file {
  nntc_document document; /* Empty for the model's own. */
  NNTC_LIST(nntc_include_item) parts;
  size_t layers, text_bytes; /* Totals that include every copy of every backbone. */
  int levels;                /* The nesting depth of its backbones. */
  bool is_open;              /* Its backbones are being read. */
};

typedef struct {
  nntc_region region;
  const nntc_document *source;
  nntc_included_file top;
  NNTC_LIST(nntc_included_file *) files;
  nntc_name_index by_identity;
} nntc_includes;

/* Reads all included files. The caller releases them, even after a failure. */
nntc_status nntc_includes_read(nntc_includes *includes, const nntc_document *source);
void nntc_includes_release(nntc_includes *includes);

#endif
