// ggml's block dtypes, against what test/api/record_gguf.py recorded from ggml and from the gguf package.
#include <cmath>
#include <fstream>
#include <iterator>

#include "test/support/files.h"
#include "test/support/status.h"

extern "C" {
#include "tensor/dtypes/dtype.h"
}

namespace block_dtypes {
namespace {

std::string Recorded(const std::string &name) {
  std::ifstream file(std::string(NNTC_SOURCE_DIR) + "/test/api/gguf_files/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class BlockDtype : public testing::TestWithParam<const nntc_dtype *> {
 protected:
  Floats Decoded(const void *bytes, size_t count) const {
    Floats values(count);
    nntc_dtype_read(dtype, bytes, 0, static_cast<int64_t>(count), values.data());
    return values;
  }

  Floats Rounded(const Floats &values) const {
    std::vector<uint16_t> bytes(values.size(), 0xffff);
    nntc_dtype_write(dtype, bytes.data(), 0, static_cast<int64_t>(values.size()), values.data());
    return Decoded(bytes.data(), values.size());
  }

  const nntc_dtype *const dtype = GetParam();
  const NamedArrays recorded = ParseSafetensors(Recorded("blocks.safetensors"));
};

INSTANTIATE_TEST_SUITE_P(Ggml, BlockDtype,
                         testing::Values(&nntc_dtype_q4_1, &nntc_dtype_q5_0, &nntc_dtype_q5_1, &nntc_dtype_q4_k,
                                         &nntc_dtype_q5_k, &nntc_dtype_q6_k),
                         [](const auto &test) { return test.param->name; });

TEST_P(BlockDtype, DecodesAsTheGgufPackageDoes) {
  const std::string bytes = Recorded(std::string(dtype->name) + ".blocks");
  const Floats &expected = recorded.at(dtype->name).values;
  ASSERT_EQ(bytes.size(), nntc_dtype_bytes(dtype, static_cast<int64_t>(expected.size())));
  EXPECT_EQ(Decoded(bytes.data(), expected.size()), expected);
}

TEST_P(BlockDtype, EncodesWithNoMoreErrorThanGgml) {
  const Array &exact = recorded.at("values");
  const Floats ours = Rounded(exact.values), &theirs = recorded.at(dtype->name).values;
  for (int64_t row = 0, at = 0; row < exact.shape[0]; row++) {
    double our_error = 0, their_error = 0;
    for (int64_t i = 0; i < exact.shape[1]; i++, at++) {
      our_error += std::pow(ours[at] - exact.values[at], 2);
      their_error += std::pow(theirs[at] - exact.values[at], 2);
    }
    EXPECT_LE(our_error, their_error) << "row " << row;
  }
}

TEST_P(BlockDtype, EncodesConstantsAndExtremes) {
  for (const float value : {0.F, 1e-42F, -1e-30F, 0.37F, -5.F, dtype->largest, -dtype->largest}) {
    for (const float other : {value, 0.F, -value}) {
      Floats values(256, value);
      values[7] = other;
      const Floats rounded = Rounded(values);
      for (size_t i = 0; i < values.size(); i++) {
        ASSERT_NEAR(rounded[i], values[i], 0.13 * std::abs(value) + 1e-20) << value << " and " << other << " at " << i;
      }
    }
  }
}

}  // namespace
}  // namespace block_dtypes
