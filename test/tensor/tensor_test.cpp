// Dtypes, sizes and layouts.
#include <limits>
#include <numeric>

#include "test/support/floats.h"
#include "test/support/status.h"

extern "C" {
#include "base/sizes.h"
#include "tensor/tensor.h"
}

namespace {

template <typename T>
Floats Decode(const nntc_dtype &dtype, const std::vector<T> &source) {
  Floats values = Poisoned(source.size());
  dtype.decode(dtype.user_data, values.data(), source.data(), source.size());
  return values;
}

// IEEE 754's definition, for a 16-bit format with that many bits of fraction.
double ValueOf(uint16_t bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1, exponent = bits >> fraction_bits & top, bias = top / 2;
  const double sign = bits >> 15 ? -1 : 1, fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
  if (exponent == top) return fraction ? NAN : sign * INFINITY;
  return sign * (exponent ? std::ldexp(1 + fraction, exponent - bias) : std::ldexp(fraction, 1 - bias));
}

void CheckEveryBitPattern(const nntc_dtype &dtype, int fraction_bits) {
  std::vector<uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Floats values = Decode(dtype, patterns);
  for (uint16_t bits : patterns) {
    const double actual = values[bits], expected = ValueOf(bits, fraction_bits);
    const bool same = actual == expected && std::signbit(actual) == std::signbit(expected);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual) : same)
        << bits << " gives " << actual << ", not " << expected;
  }
}

TEST(Dtype, DecodesEveryFp16) { CheckEveryBitPattern(nntc_dtype_fp16, 10); }
TEST(Dtype, DecodesEveryBf16) { CheckEveryBitPattern(nntc_dtype_bf16, 7); }

template <typename T>
void CheckInteger(const nntc_dtype &dtype, const char *file_tag) {
  using Limits = std::numeric_limits<T>;
  const float lowest = Limits::is_signed ? -std::exp2(Limits::digits) : 0, highest = std::exp2(Limits::digits) - 1;
  EXPECT_EQ(Decode<T>(dtype, {Limits::min(), 1, 100, Limits::max()}), (Floats{lowest, 1, 100, highest})) << file_tag;
  EXPECT_EQ(nntc_dtype_with_file_tag(file_tag), &dtype);
  EXPECT_EQ(nntc_dtype_with_kind(Limits::is_signed ? 'i' : 'u', sizeof(T)), &dtype);
}

TEST(Dtype, DecodesIntegersOverTheirWholeRange) {
  CheckInteger<int8_t>(nntc_dtype_int8, "I8");
  CheckInteger<int16_t>(nntc_dtype_int16, "I16");
  CheckInteger<int32_t>(nntc_dtype_int32, "I32");
  CheckInteger<int64_t>(nntc_dtype_int64, "I64");
  CheckInteger<uint8_t>(nntc_dtype_uint8, "U8");
  CheckInteger<uint16_t>(nntc_dtype_uint16, "U16");
  CheckInteger<uint32_t>(nntc_dtype_uint32, "U32");
  CheckInteger<uint64_t>(nntc_dtype_uint64, "U64");
  EXPECT_EQ(Decode<uint8_t>(nntc_dtype_bool, {0, 1}), (Floats{0, 1}));
}

TEST(Dtype, DecodesWideFloats) {
  EXPECT_EQ(Decode<float>(nntc_dtype_fp32, {0.1f, -FLT_MAX}), (Floats{0.1f, -FLT_MAX}));
  EXPECT_EQ(Decode<double>(nntc_dtype_fp64, {0.1, -1e300, 1e-300}), (Floats{0.1f, -INFINITY, 0}));
}

TEST(Dtype, LookupPrefersFp16AndGivesNullForTheUnknown) {
  EXPECT_EQ(nntc_dtype_with_kind('f', 2), &nntc_dtype_fp16);
  EXPECT_EQ(nntc_dtype_with_kind('f', 3), nullptr);
  EXPECT_EQ(nntc_dtype_with_file_tag("F33"), nullptr);
}

nntc_status CheckSize(nntc_shape shape) {
  const nntc_tensor tensor = {.shape = shape, .dtype = &nntc_dtype_fp32};
  return nntc_tensor_check_size(&tensor);
}

TEST(Tensor, RefusesSizesThatAreEmptyOrOverflow) {
  const int64_t most = NNTC_MAX_BYTES / sizeof(float), wraps = int64_t{1} << 32;
  EXPECT_OK(CheckSize({0}));
  EXPECT_OK(CheckSize({1, {most}}));
  EXPECT_FAILS(CheckSize({1, {most + 1}}), NNTC_BAD_MODEL, "too large");
  EXPECT_FAILS(CheckSize({1, {int64_t{1} << 62}}), NNTC_BAD_MODEL, "too large");
  EXPECT_FAILS(CheckSize({2, {wraps, wraps}}), NNTC_BAD_MODEL, "4294967296:4294967296 is too large");
  EXPECT_FAILS(CheckSize({3, {0, wraps, wraps}}), NNTC_BAD_MODEL, "too large");
  EXPECT_FAILS(CheckSize({2, {-2, -3}}), NNTC_BAD_MODEL, "-2:-3");
  EXPECT_FAILS(CheckSize({2, {3, 0}}), NNTC_BAD_MODEL, "3:0 is empty");
}

// Where each row-major element lies in memory.
std::vector<int64_t> Positions(const nntc_tensor &tensor) {
  const int64_t channels = tensor.shape.dims[1], pixels = tensor.shape.dims[2] * tensor.shape.dims[3];
  std::vector<int64_t> positions;
  for (int64_t n = 0; n < tensor.shape.dims[0]; n++) {
    for (int64_t c = 0; c < channels; c++) {
      for (int64_t p = 0; p < pixels; p++) {
        positions.push_back(tensor.layout == NNTC_ROW_MAJOR ? positions.size() : (n * pixels + p) * channels + c);
      }
    }
  }
  return positions;
}

TEST(Tensor, ReadsAndWritesAnyRunInLogicalOrder) {
  for (int seed = 0; seed < 300; seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    const nntc_shape shape = {4, {dice.Between(1, 3), dice.Between(1, 4), dice.Between(1, 3), dice.Between(1, 3)}};
    const int64_t size = nntc_shape_elements(&shape), first = dice.Between(0, size - 1),
                  count = dice.Between(1, size - first);
    Floats memory = dice.Uniform(size), expected = memory, read = Poisoned(count);
    const nntc_tensor tensor = {shape, &nntc_dtype_fp32, dice.Flip() ? NNTC_ROW_MAJOR : NNTC_CHANNELS_LAST,
                                memory.data()};
    const std::vector<int64_t> positions = Positions(tensor);
    const Floats written = dice.Uniform(count);
    for (int64_t i = 0; i < count; i++) expected[positions[first + i]] = written[i];

    nntc_tensor_write(&tensor, first, count, written.data());
    nntc_tensor_read(&tensor, first, count, read.data());
    ASSERT_EQ(memory, expected);
    ASSERT_EQ(read, written);
  }
}

TEST(Tensor, FindsTheFirstElementThatIsNotFinite) {
  for (float bad : {NAN, INFINITY, -INFINITY}) {
    Floats values(37, FLT_MAX);
    EXPECT_EQ(nntc_find_not_finite(values.data(), values.size()), -1);
    for (int64_t at = values.size() - 1; at >= 0; at--) {
      values[at] = bad;
      ASSERT_EQ(nntc_find_not_finite(values.data(), values.size()), at);
    }
  }
}

}  // namespace
