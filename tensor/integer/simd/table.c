/* The integer kernels, compiled once for each instruction set. */
#include "tensor/integer/simd/look_up.h"
#include "tensor/integer/simd/multipliers.h"
#include "tensor/integer/simd/packing.h"
#include "tensor/integer/simd/pooling.h"
#include "tensor/integer/simd/products.h"
#include "tensor/integer/simd/winograd.h"

#define TILE(function) \
  { ISA_NAME, function, COLUMNS, .codes_per_cell = 2, .cells_at_once = 1, .kernels = &ISA_KERNELS }

const nntc_code_kernels ISA_KERNELS = {
    .pairs = TILE(multiply_pairs),
    .depthwise = TILE(multiply_depthwise),
    .copy = copy,
    .pack = pack,
    .requantize = requantize,
    .transform_input = transform_input,
    .transform_filter = transform_filter,
    .transform_output = transform_output,
    .dot = dot,
    .combine = combine,
    .look_up = look_up,
    .max_pool = max_pool,
};
