/* What tells a language model from other classifiers. */
#ifndef NNTC_GRAPH_TOKENS_H
#define NNTC_GRAPH_TOKENS_H

#include "graph/module.h"

/* Whether the first label holds indices into the vocabulary that the first input indexes. */
static inline bool nntc_labels_are_tokens(nntc_ports inputs, nntc_ports labels) {
  if (!inputs.count || !labels.count || !nntc_port_has_class_indices(labels.items)) return false;
  return !labels.items->axes_after_classes && labels.items->indices == inputs.items->indices &&
         labels.items->info.elements == inputs.items->info.elements;
}

#endif
