/* Weight initializers. */
#ifndef NNTC_GRAPH_INITIALIZER_H
#define NNTC_GRAPH_INITIALIZER_H

#include <stdbool.h>

/* An initializer is an index into this list, which ends with null. Those that layers name are also here. */
enum { NNTC_ZEROS = 0, NNTC_ONES = 1, NNTC_LECUN_NORMAL = 3 };
extern const char *const nntc_initializer_names[];

/* One matrix of a LoRA pair starts at zero, so that the pair adds nothing: B in PEFT, and A in NNTrainer. */
int nntc_adapter_initializer(bool is_up, bool as_nntrainer);

#endif
