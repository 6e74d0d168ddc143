/* The integer op for each kind of kernel that a float op can name. */
#include "graph/integer/ops.h"

const nntc_integer_method nntc_integer_methods[NNTC_INTEGER_KERNELS] = {
    [NNTC_INTEGER_CONV] = {nntc_integer_product, 1, .has_weight = true, .takes_clamp = true},
    [NNTC_INTEGER_LINEAR] = {nntc_integer_product, 1, .has_weight = true, .takes_clamp = true},
    [NNTC_INTEGER_NORMALIZE] = {nntc_integer_product, 1, .takes_clamp = true},
    [NNTC_INTEGER_ADD] = {nntc_integer_combine, 2, .takes_clamp = true},
    [NNTC_INTEGER_SUBTRACT] = {nntc_integer_combine, 2, .takes_clamp = true},
    [NNTC_INTEGER_MULTIPLY] = {nntc_integer_combine, 2, .takes_clamp = true},
    [NNTC_INTEGER_FLOOR_DIVIDE] = {nntc_integer_divide, 2},
    [NNTC_INTEGER_FLOOR_MOD] = {nntc_integer_divide, 2},
    [NNTC_INTEGER_CLAMP] = {nntc_integer_table, 1, .takes_clamp = true},
    [NNTC_INTEGER_TABLE] = {nntc_integer_table, 1},
    [NNTC_INTEGER_MAX_POOL] = {nntc_integer_pool, 1},
    [NNTC_INTEGER_AVERAGE_POOL] = {nntc_integer_pool, 1},
    [NNTC_INTEGER_SOFTMAX] = {nntc_integer_softmax, 1},
    [NNTC_INTEGER_CONCAT] = {nntc_integer_concat, 1},
    [NNTC_INTEGER_MOVE] = {nntc_integer_rearrange, 1},
};
