/* The bf16 kernels of a build without -Dbf16. */
#include "tensor/kernels/bf16.h"

const nntc_bf16_kernels *nntc_bf16_kernels_for(const nntc_kernels *kernels) { return NULL; }
