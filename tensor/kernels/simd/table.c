/* Compiled once per instruction set, each time into another table. */
#include "tensor/kernels/simd/product.h"
#include "tensor/kernels/simd/tile.h"

/* A table that few CPUs pick has room to specialize and unroll only the matrix products above. */
#ifdef NNTC_ONLY_PRODUCTS_UNROLLED
#undef INLINE
#undef UNROLL
#undef UNROLL_FULLY
#define INLINE static inline
#define UNROLL
#define UNROLL_FULLY
#endif

#include "tensor/kernels/simd/activation.h"
#include "tensor/kernels/simd/cells.h"
#include "tensor/kernels/simd/codes.h"
#include "tensor/kernels/simd/columns.h"
#include "tensor/kernels/simd/copy.h"
#include "tensor/kernels/simd/depthwise.h"
#include "tensor/kernels/simd/depthwise_3x3.h"
#include "tensor/kernels/simd/dot.h"
#include "tensor/kernels/simd/dropout.h"
#include "tensor/kernels/simd/elementwise.h"
#include "tensor/kernels/simd/epilogue.h"
#include "tensor/kernels/simd/fused_depthwise.h"
#include "tensor/kernels/simd/pooling.h"
#include "tensor/kernels/simd/prefetching_product.h"
#include "tensor/kernels/simd/reduce.h"
#include "tensor/kernels/simd/rows.h"
#include "tensor/kernels/simd/signs.h"
#include "tensor/kernels/simd/softmax.h"
#include "tensor/kernels/simd/streaming.h"
#include "tensor/kernels/simd/update.h"
#include "tensor/kernels/simd/winograd.h"

// clang-format off
#define KERNELS \
  .lanes = LANES, \
  .panel_width = PANEL_WIDTH, \
  .tile = tile, \
  .depthwise = depthwise, \
  .depthwise_filter_gradient = depthwise_filter_gradient, \
  .depthwise_3x3 = depthwise_3x3, \
  .fused_depthwise = fused_depthwise, \
  .fused_depthwise_gradients = fused_depthwise_gradients, \
  .product = product, \
  .prefetching_product = prefetching_product, \
  .streaming_product = streaming_product, \
  .dot_products = dot_products, \
  .winograd_transform = winograd_transform, \
  .winograd_inverse_transform = winograd_inverse_transform, \
  .pack = pack, \
  .copy_rows = copy_rows, \
  .transpose = transpose, \
  .add = add, \
  .scaled_difference = scaled_difference, \
  .multiply = multiply, \
  .divide = divide, \
  .chain_rule = chain_rule, \
  .activation_gradient = activation_gradient, \
  .pack_relu_mask = pack_relu_mask, \
  .masked_relu_gradient = masked_relu_gradient, \
  .dropout = dropout, \
  .softmax = softmax, \
  .log_loss = log_loss, \
  .softmax_gradient = softmax_gradient, \
  .sum = sum_all, \
  .update_min_max = update_min_max, \
  .all_within = all_within, \
  .squared_distance = squared_distance, \
  .sigmoid_cross_entropy = sigmoid_cross_entropy, \
  .column_sums = column_sums, \
  .column_moments = column_moments, \
  .normalize = normalize, \
  .finish = finish, \
  .normalize_sums = normalize_sums, \
  .normalize_gradient = normalize_gradient, \
  .normalize_rows = normalize_rows, \
  .normalize_rows_gradient = normalize_rows_gradient, \
  .lstm_step = lstm_step, \
  .lstm_step_gradient = lstm_step_gradient, \
  .gru_reset = gru_reset, \
  .gru_reset_gradient = gru_reset_gradient, \
  .gru_blend = gru_blend, \
  .gru_blend_gradient = gru_blend_gradient, \
  .max_pool = max_pool, \
  .average_pool = average_pool, \
  .pool_gradient = pool_gradient, \
  .global_max_gradient = global_max_gradient, \
  .sgd = sgd, \
  .adam = adam, \
  .narrow = narrow, \
  .widen = widen, \
  .affine_quantize = affine_quantize, \
  .affine_dequantize = affine_dequantize, \
  .staircase = staircase, \
  .signed_sum = signed_sum, \
  .tail_sum = tail_sum,
// clang-format on

const nntc_kernels ISA_KERNELS = {.name = ISA_NAME, .activate = activate, KERNELS};

/* NEON is part of AArch64's baseline, so there the portable table needs no copies of its own. */
#ifdef NNTC_ALSO_PORTABLE
const nntc_kernels nntc_kernels_portable = {.name = "portable", .activate = nntc_unfused_activate, KERNELS};
#endif
