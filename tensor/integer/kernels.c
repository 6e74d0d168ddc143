#include "tensor/integer/kernels.h"

#include "tensor/kernels/device.h"

const nntc_integer_tile *nntc_supported_tile(int64_t lanes, size_t index) {
#ifdef NNTC_X86_KERNELS
  lanes = nntc_min(lanes, nntc_supported_kernels(0)->lanes);
  if (lanes >= 16 && __builtin_cpu_supports("avx512vnni") && index-- == 0) return &nntc_tile_avx512_vnni;
  if (lanes >= 8 && index-- == 0) return &nntc_code_kernels_avx2.pairs;
#endif
  return index == 0 ? &nntc_code_kernels_portable.pairs : NULL;
}
