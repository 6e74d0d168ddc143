/* A model's sections as a bundle holds them: in JSON, and without any key that names another file. */
#ifndef NNTC_FRONTENDS_INI_BUNDLE_SECTIONS_H
#define NNTC_FRONTENDS_INI_BUNDLE_SECTIONS_H

#include "nntrainer-c/frontends/ini/settings.h"
#include "nntrainer-c/params/weights.h"

typedef struct {
  bool is_wanted;
  const char *dtype; /* That in which the matrices are saved, or null if the merged ones are in fp32. */
} nntc_lora_merge;

/* Adds the sections of a compiled model, and the graphs of the networks that it imports, to what a file will hold. */
nntc_status nntc_write_bundle_sections(const nntc_settings *settings, nntc_lora_merge merge, nntc_region *region,
                                       nntc_file_extras *extras);

/* Fills an empty document from a bundle, which its backbones then hold. After a failure the caller clears both. */
nntc_status nntc_read_bundle_sections(nntc_document *document, nntc_file file);

#endif
