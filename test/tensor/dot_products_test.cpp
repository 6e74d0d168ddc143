// The dot products that read weights in place, against the dtypes' own decoders and a sum in double.
#include <cmath>
#include <random>

#include "test/support/devices.h"

extern "C" {
#include "tensor/dtypes/dtype.h"
#include "tensor/kernels/dot_formats.h"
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
  const std::pair<nntc_dot_format, const char *> formats[] = {{NNTC_DOT_FP32, "fp32"}, {NNTC_DOT_FP16, "fp16"},
                                                              {NNTC_DOT_BF16, "bf16"}, {NNTC_DOT_Q8_0, "q8_0"},
                                                              {NNTC_DOT_Q4_0, "q4_0"}, {NNTC_DOT_Q6_K, "q6_k"}};
  std::mt19937 random(1);
  for (const auto &[format, name] : formats) {
    const nntc_dtype *dtype;
    ASSERT_OK(nntc_find_dtype(nntc_context_or_default(nullptr), name, &dtype));
    const int64_t unit = format == NNTC_DOT_FP32 ? 13 : std::max<int64_t>(dtype->block_elements, NNTC_DOT_BLOCK);
    for (const int64_t rows : {1, 2, 5, 8, 31}) {
      for (const int64_t depth : {unit, 3 * unit}) {
        SCOPED_TRACE(testing::Message() << name << ", " << rows << " by " << depth);
        std::vector<uint8_t> bytes(nntc_dtype_bytes(dtype, rows * depth));
        std::vector<float> weights(rows * depth), x(depth), y(rows, NAN);
        FillRandomly(dtype, random, bytes.data(), weights.data(), rows * depth);
        for (float &value : x) value = std::normal_distribution<float>()(random);
        const nntc_dot_products products = {format, bytes.data(), rows,    static_cast<int64_t>(bytes.size()) / rows,
                                            depth,  x.data(),     y.data()};
        kernels.dot_products(&products);
        for (int64_t row = 0; row < rows; row++) {
          double sum = 0, magnitude = 0;
          for (int64_t i = 0; i < depth; i++) {
            sum += static_cast<double>(x[i]) * weights[row * depth + i];
            magnitude += std::abs(static_cast<double>(x[i]) * weights[row * depth + i]);
          }
          ASSERT_NEAR(y[row], sum, 1e-6 * magnitude) << "row " << row;
        }
      }
    }
  }
}

}  // namespace
}  // namespace dot_products
