/* The networks that a model imports from files of other formats. Each is opened once and stays open, so that
 * recompiling the model never meets another file under the same name. */
#ifndef NNTC_FRONTENDS_INI_BACKBONE_FILES_H
#define NNTC_FRONTENDS_INI_BACKBONE_FILES_H

#include "layers/backbone.h"
#include "nntrainer-c/formats/bundle.h"
#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer-c/params/pretrained.h"

#define NNTC_BACKBONE_KEY "backbone"

typedef struct {
  nntc_pretrained pretrained; /* The weights, as the parameter store sees them. */
  nntc_backbone *backbone;
  const nntc_backbone_request *request;
  nntc_file_stamp *stamps;   /* By file of the backbone. */
  const char *prefix;        /* It goes before the names of its weights. Null unless they collide. */
  nntc_shape *given_samples; /* By input: a sample of the last data that it was sized for, or a rank of 0. */
} nntc_open_backbone;

/* Start one with {.region.context = context}. */
typedef struct nntc_backbones {
  nntc_region region;
  NNTC_LIST(nntc_open_backbone *) list;
  /* A model file that came as a buffer or a descriptor: a copy or a duplicate, under a name that stands for its path.
   * It has no name if there is none. */
  nntc_file held;
  nntc_bundle *bundle; /* Null unless the model was read from one. */
} nntc_backbones;

static inline const nntc_bundle *nntc_bundle_of(const nntc_document *document) {
  return document->backbones ? document->backbones->bundle : NULL;
}

/* The first leaves the held file and the bundle, so that the model can be compiled again. */
void nntc_backbones_close(nntc_backbones *backbones);
void nntc_backbones_release(nntc_backbones *backbones);

/* Returns whether the section's backbone is a file to import, rather than an INI file to splice in. */
bool nntc_section_imports(const nntc_section *section);

/* Returns whether that value of the key `backbone` means the held file, or a graph in the bundle. */
bool nntc_is_held_backbone(const nntc_document *document, const char *written);

/* Fails unless the `backbone` key of such a section names a file of a known format. */
nntc_status nntc_check_backbone_format(const nntc_document *document, const char *written, nntc_region *region);

/* Opens the section's file, or finds it open. */
nntc_status nntc_backbones_open(const nntc_document *document, const nntc_section *section, nntc_texts outputs,
                                nntc_open_backbone **opened);

/* Copies the graph that a section imports, without its weights, into the region. The ending tells its format. */
nntc_status nntc_backbones_copy_graph(const nntc_backbones *backbones, const char *section, nntc_region *region,
                                      nntc_file *graph, const char **ending);

/* Fails if the path is the bundle, or a file that a backbone reads. The backbones may be null. */
nntc_status nntc_check_not_a_backbone(const nntc_backbones *backbones, const char *path);

/* Fills an empty document from an INI file or a bundle, or with one section that imports a file of another format. */
nntc_status nntc_read_model_file(nntc_document *document, nntc_file file);

#endif
