/* Two stores hold a weight that neither trains only once, in bytes that both have mapped. */
#ifndef NNTC_PARAMS_SHARING_H
#define NNTC_PARAMS_SHARING_H

#include "nntrainer-c/params/store.h"

/* Gives a store whose memory is allocated the weights of another, and zeroes its optimizer's state. Stores of different
 * weights are refused, and stay as they are. */
nntc_status nntc_store_share(nntc_store *store, nntc_store *from);

#endif
