/* Four lanes in plain C, which the compiler maps to whatever the target's baseline has. See vector.h. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_VECTOR_PORTABLE_H
#define NNTC_TENSOR_KERNELS_SIMD_VECTOR_PORTABLE_H

#define ISA_NAME "portable"
#define ISA_KERNELS nntc_kernels_portable
enum { LANES = 4, TILE_VECTORS = 2, SQUARE = 4 };

typedef float vfloat __attribute__((vector_size(16)));
typedef int32_t vint __attribute__((vector_size(16)));

INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return a * b + c; }
INLINE vfloat vmax(vfloat a, vfloat b) { return (vfloat)(((a > b) & (vint)a) | (~(a > b) & (vint)b)); }
INLINE vfloat vmin(vfloat a, vfloat b) { return (vfloat)(((a < b) & (vint)a) | (~(a < b) & (vint)b)); }

INLINE vfloat vsqrt(vfloat v) {
  for (int lane = 0; lane < LANES; lane++) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
}

INLINE bool vany_nan(vfloat v) { return __builtin_isunordered(v[0], v[1]) || __builtin_isunordered(v[2], v[3]); }

INLINE vfloat vload_part(const float *from, int64_t count) {
  return (vfloat){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void vstore_part(float *to, vfloat v, int64_t count) {
  to[0] = v[0];
  if (count > 1) to[1] = v[1];
  if (count > 2) to[2] = v[2];
}

INLINE vint vload_bytes(const uint8_t *from) { return (vint){from[0], from[1], from[2], from[3]}; }

INLINE void vstore_bytes(uint8_t *to, vint v) {
  for (int lane = 0; lane < LANES; lane++) to[lane] = (uint8_t)v[lane];
}

INLINE void transpose_square(float *restrict to, int64_t to_step, const float *restrict from, int64_t from_step) {
  for (int column = 0; column < SQUARE; column++) {
    for (int row = 0; row < SQUARE; row++) to[column * to_step + row] = from[row * from_step + column];
  }
}

#endif
