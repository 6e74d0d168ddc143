/* Prints the float and integer tables that this CPU and NNTC_ISA pick, and whether a step would flush denormals. */
#include <float.h>
#include <stdio.h>

#include "base/float_mode.h"
#include "tensor/integer/kernels.h"

int main(void) {
  const nntc_kernels *kernels = nntc_default_kernels();
  const float smallest = FLT_MIN, half = 0.5f;
  float product;
  const uint64_t mode = nntc_float_mode();
  nntc_set_float_mode(NNTC_FLOAT_MODE_FAST);
  kernels->multiply(&product, &smallest, &half, 1);
  nntc_set_float_mode(mode);
  printf("%s %s %s\n", kernels->name, nntc_integer_tile_for(kernels)->name, product == 0 ? "flushed" : "denormal");
}
