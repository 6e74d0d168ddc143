/* The logits of many classes can be larger than all other activations together, so a program that only needs their
 * cross-entropy computes them in chunks. */
#ifndef NNTC_PASSES_CHUNK_LOGITS_H
#define NNTC_PASSES_CHUNK_LOGITS_H

#include "graph/module.h"

enum { NNTC_MAX_UNCHUNKED_CLASSES = 4096 };

/* Whether a sample of the label has several class indices, each for a row of more classes than that. */
static inline bool nntc_label_has_large_vocabulary(const nntc_port *label) {
  return nntc_port_has_class_indices(label) && !label->axes_after_classes && label->info.elements > 1 &&
         label->indices > NNTC_MAX_UNCHUNKED_CLASSES;
}

static inline bool nntc_module_has_large_vocabulary(const nntc_module *module) {
  const nntc_ports labels = module->ports[NNTC_PORT_LABEL];
  return labels.count && nntc_label_has_large_vocabulary(labels.items);
}

/* Fuses each linear op of that many outputs with the cross-entropy that alone reads it. The logits may also be the
 * graph's result at `output`, which may be null. That then becomes the predicted classes, in int32. */
void nntc_chunk_logits(nntc_graph *g, nntc_value *output);

#endif
