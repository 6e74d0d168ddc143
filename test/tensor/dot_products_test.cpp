// The dot products that read weights in place, against the dtypes' own decoders and a sum in double.
#include <cmath>
#include <random>

#include "test/support/devices.h"

extern "C" {
#include "tensor/dtypes/dtype.h"
#include "tensor/kernels/dot_products.h"
}

namespace dot_products {
namespace {

FOR_EVERY_TABLE(DotProducts);

// Random bytes reach every code and scale. Blocks that decode to huge or undefined values are drawn again.
void FillRandomly(const nntc_dtype *dtype, std::mt19937 &random, uint8_t *bytes, float *values, int64_t count) {
  for (int64_t at = 0; at < count; at += dtype->block_elements, bytes += dtype->block_bytes) {
    do {
      for (size_t i = 0; i < dtype->block_bytes; i++) bytes[i] = static_cast<uint8_t>(random());
      dtype->decode(nullptr, values + at, bytes, dtype->block_elements);
    } while (!std::all_of(values + at, values + at + dtype->block_elements, [](float v) { return std::abs(v) < 8; }));
  }
}

TEST_P(DotProducts, AreExactToRoundingInEveryFormat) {
  std::mt19937 random(1);
  nntc_device device = {};
  device.kernels = &kernels;
  for (const char *name : {"fp32", "fp16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"}) {
    nntc_tensor weight = {};
    ASSERT_OK(nntc_find_dtype(nntc_context_or_default(nullptr), name, &weight.dtype));
    const int64_t unit = weight.dtype->block_elements;
    for (const int64_t columns : {1, 5, 30}) {
      // The narrow floats have no kernel at the first depth.
      for (const int64_t depth : {unit > 1 ? unit : 13, 3 * std::max<int64_t>(unit, 32)}) {
        SCOPED_TRACE(testing::Message() << name << ", " << columns << " by " << depth);
        const int64_t rows = 1 + columns % 3;
        std::vector<uint8_t> bytes(nntc_dtype_bytes(weight.dtype, columns * depth));
        std::vector<float> values(columns * depth), x(rows * depth), y(rows * columns, NAN);
        FillRandomly(weight.dtype, random, bytes.data(), values.data(), columns * depth);
        for (float &value : x) value = std::normal_distribution<float>()(random);
        weight.shape = {2, {columns, depth}};
        weight.data = bytes.data();
        nntc_gemm gemm = {};
        gemm.rows = rows;
        gemm.columns = columns;
        gemm.depth = depth;
        gemm.a = {x.data(), depth, 1};
        gemm.c = y.data();
        std::vector<float> scratch(nntc_dot_products_scratch_bytes(&weight, rows) / sizeof(float), NAN);
        nntc_dot_products_run(&device, &gemm, &weight, scratch.data());
        for (int64_t at = 0; at < rows * columns; at++) {
          double sum = 0, magnitude = 0;
          for (int64_t i = 0; i < depth; i++) {
            const double product = static_cast<double>(x[at / columns * depth + i]) * values[at % columns * depth + i];
            sum += product;
            magnitude += std::abs(product);
          }
          ASSERT_NEAR(y[at], sum, 1e-6 * magnitude) << "output " << at;
        }
      }
    }
  }
}

}  // namespace
}  // namespace dot_products
