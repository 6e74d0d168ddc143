// The numbers that each dtype gives, and the calls that quantizing refuses.
#include <random>

#include "test/support/tensors.h"

namespace {

using Bytes = std::vector<uint8_t>;

Tensor Dequantized(const Tensor &source, const std::string &dtype = "fp32") {
  Tensor target(dtype, source.Sizes(), source.Info().layout);
  Must(nntc_tensor_dequantize(target, source));
  return target;
}

// The step that spreads a dtype's codes over the values and zero.
double StepFor(const std::string &dtype, const Floats &values) {
  const double low = std::fmin(0, *std::min_element(values.begin(), values.end()));
  const double high = std::fmax(0, *std::max_element(values.begin(), values.end()));
  const double codes = std::exp2(std::stoi(dtype.substr(4)));
  const double step = dtype[0] == 'u' ? (high - low) / (codes - 1) : std::fmax(high, -low) / (codes / 2 - 1);
  return std::fmax(step, dtype == "uint8" ? 1e-5 : 1e-8);
}

void ExpectWithinHalfAStep(const Floats &actual, const Floats &values, double step) {
  ASSERT_FALSE(values.empty());
  ASSERT_EQ(actual.size(), values.size());
  for (size_t i = 0; i < values.size(); i++) {
    ASSERT_NEAR(actual[i], values[i], step / 2 + 2 * FLT_EPSILON * std::fabs(values[i])) << "element " << i;
  }
}

TEST(Affine, ChannelScalesApplyInBothLayouts) {
  const float scales[] = {1.5, 1, 0.5}, rows[3][4] = {{1.5, 3, 4.5, 6}, {6, 7, 8, 9}, {5.5, 6, 6.5, 7}};
  const Dims dims = {1, 3, 4, 5};
  for (nntc_layout layout : kLayouts) {
    const Tensor codes("qint8:axis1", dims, layout);
    Floats expected;
    for (int64_t i = 0; i < CountOf(dims); i++) {
      const Dims at = IndexOf(i, dims);
      ASSERT_OK(nntc_tensor_set(codes, at.data(), static_cast<float>(5 * at[1] + at[2] + 1)));
      expected.push_back(rows[at[1]][at[2]]);
    }
    ASSERT_OK(nntc_tensor_set_scales(codes, scales, nullptr, 3));
    for (const std::string &dtype : kFloatDtypes) EXPECT_EQ(Dequantized(codes, dtype).Values(), expected) << dtype;
  }
}

TEST(Affine, EveryTypeReturnsWithinHalfAStepAndKeepsZero) {
  for (int64_t width : {1, 14, 33}) {
    Dice dice(width);
    const std::vector<Floats> cases = {
        {-127.5, 0, 127.5},          {-100, 0, 127.5}, {-3, 1, 2},          dice.Uniform(width, 1, 3),
        dice.Uniform(width, -3, -1), Floats(width, 0), Floats(width, 0.1f), Floats(width, 1e-38f)};
    for (const std::string &dtype : kAffineDtypes) {
      for (const Floats &values : cases) {
        SCOPED_TRACE(dtype + " of " + testing::PrintToString(values));
        const Tensor source = Tensor::Of(values), codes(dtype, source.Sizes());
        ASSERT_OK(nntc_tensor_quantize(codes, source));
        ExpectWithinHalfAStep(Dequantized(codes).Values(), values, StepFor(dtype, values));
        ASSERT_OK(nntc_tensor_fill(codes, 0));
        EXPECT_THAT(codes.Values(), testing::Each(0));
      }
    }
  }
}

struct Scheme {
  std::string suffix;
  int axis;  // -1 for the whole tensor.
  int64_t group;
};

// Row-major positions, by the number of the scale that they share. Groups follow the order of memory.
std::map<int64_t, Dims> MembersOfGroups(const Dims &dims, nntc_layout layout, const Scheme &scheme) {
  const Dims order = layout == NNTC_NCHW ? Dims{0, 1, 2, 3} : Dims{0, 2, 3, 1};
  std::map<int64_t, Dims> members;
  for (int64_t i = 0; i < CountOf(dims); i++) {
    const Dims at = IndexOf(i, dims);
    int64_t row = 0, column = 0, width = 1;
    for (int64_t axis : order) {
      column = column * dims[axis] + at[axis], width *= dims[axis];
      if (axis == scheme.axis) row = column, column = 0, width = 1;
    }
    const int64_t channel = scheme.axis < 0 ? 0 : at[scheme.axis], size = scheme.group;
    members[size ? row * ((width + size - 1) / size) + column / size : channel].push_back(i);
  }
  return members;
}

Floats Pick(const Floats &values, const Dims &positions) {
  Floats picked;
  for (int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

void ExpectGroupsFitted(const Tensor &source, const std::string &dtype, const Scheme &scheme) {
  const Tensor codes(dtype + scheme.suffix, source.Sizes(), source.Info().layout);
  ASSERT_OK(nntc_tensor_quantize(codes, source));
  const Floats values = source.Values(), decoded = Dequantized(codes).Values(), scales = codes.Scales();
  const auto groups = MembersOfGroups(source.Sizes(), source.Info().layout, scheme);
  ASSERT_EQ(scales.size(), groups.size());
  for (const auto &[group, members] : groups) {
    const double step = StepFor(dtype, Pick(values, members));
    ASSERT_FLOAT_EQ(scales[group], step) << "group " << group;
    ExpectWithinHalfAStep(Pick(decoded, members), Pick(values, members), step);
  }
}

TEST(Affine, EachGroupGetsTheScaleOfItsOwnValues) {
  const Scheme schemes[] = {{":tensor", -1},         {"", 0},
                            {":axis1", 1},           {":axis2", 2},
                            {":axis3", 3},           {":group32", 0, 32},
                            {":group9999", 0, 9999}, {":axis1:group4", 1, 4}};
  uint64_t seed = 0;
  for (nntc_layout layout : kLayouts) {
    for (const std::string &dtype : kAffineDtypes) {
      for (const Scheme &scheme : schemes) {
        const std::string &from = kFloatDtypes[++seed % kFloatDtypes.size()];
        SCOPED_TRACE(testing::Message() << from << " to " << dtype << scheme.suffix << ", layout " << layout);
        ExpectGroupsFitted(Tensor::Random({3, 19, 3, 7}, seed).As(from, layout), dtype, scheme);
      }
    }
  }
}

TEST(Affine, ParametersAreThoseOfSamsungOne) {
  const struct {
    const char *dtype;
    float low, high, scale;
    int32_t zero_point;
  } cases[] = {{"uint8", -1, 3, 0.0156862754, 64}, {"uint8", -1, 1, 0.00784313772, 128},
               {"uint8", 2, 5, 0.0196078438, 0},   {"uint8", -4, -1, 0.0156862754, 255},
               {"uint8", 0, 0, 1e-5, 0},           {"uint8", -0.001, -0.001, 1e-5, 100},
               {"qint8", -1, 3, 0.0236220472, 0},  {"qint16", -1, 3, 9.15555283e-5, 0},
               {"qint16", 0, 0, 1e-8, 0}};
  for (const auto &c : cases) {
    SCOPED_TRACE(testing::Message() << c.dtype << " from " << c.low << " to " << c.high);
    const Tensor codes = Tensor::Of({c.low, c.high}).As(c.dtype);
    EXPECT_EQ(codes.Scales(), Floats{c.scale});
    EXPECT_EQ(codes.Info().zero_points ? *codes.Info().zero_points : 0, c.zero_point);
  }
}

TEST(Affine, TheZeroPointIsAddedBeforeClipping) {
  const Tensor source = Tensor::Of({-1e30, -3, -0.25, 0.25, 0.75, 1e30});
  const float scale = 0.5;
  const int32_t zero_point = 5;
  const std::pair<std::string, Bytes> cases[] = {{"uint8", {0, 0, 4, 6, 7, 255}},
                                                 {"qint8", {0x80, 0xff, 4, 6, 7, 127}},
                                                 {"uint4", {0x00, 0x64, 0xf7}},
                                                 {"qint4", {0xf8, 0x64, 0x77}}};
  for (const auto &[dtype, bytes] : cases) {
    const Tensor codes(dtype, {6});
    ASSERT_OK(nntc_tensor_quantize_with(codes, source, &scale, &zero_point, 1));
    EXPECT_EQ(codes.Bytes(), bytes) << dtype;
  }
}

TEST(Dtypes, ArePackedAndReportTheirPadding) {
  const std::tuple<std::string, size_t, int64_t> cases[] = {
      {"fp32", 132, 0}, {"fp16", 66, 0},  {"BF16", 66, 0},  {"qint16", 66, 0}, {"uint16", 66, 0},
      {"qint8", 33, 0}, {"uint8", 33, 0}, {"qint4", 17, 1}, {"uint4", 17, 1},  {"q8_0", 68, 31},
      {"q4_0", 36, 31}, {"bcq1", 5, 7},   {"bcq2", 10, 7},  {"bcq3", 15, 7},   {"bcq4", 20, 7}};
  for (const auto &[dtype, bytes, padding] : cases) {
    const Tensor tensor = Tensor::Of({3, 11}, Floats(33, 2)).As(dtype);
    EXPECT_EQ(tensor.Info().bytes, bytes) << dtype;
    EXPECT_EQ(tensor.Info().padding, padding) << dtype;
    EXPECT_THAT(tensor.Values(), testing::Each(testing::FloatNear(2, 1e-3))) << dtype;
  }
}

TEST(Dtypes, HalvesRoundToNearestEven) {
  const std::tuple<std::string, float, float> cases[] = {
      {"fp16", 2049, 2048},         {"fp16", 2051, 2052},          {"fp16", 2049.001, 2050},
      {"fp16", 65519, 65504},       {"fp16", 65520, INFINITY},     {"fp16", 0x1p-24, 0x1p-24},
      {"fp16", 0x1p-25, 0},         {"fp16", 0x1.01p-25, 0x1p-24}, {"fp16", 0x3p-25, 0x1p-23},
      {"fp16", 0x7ffp-25, 0x1p-14}, {"fp16", INFINITY, INFINITY},  {"bf16", 257, 256},
      {"bf16", 259, 260},           {"bf16", 257.001, 258},        {"bf16", FLT_MAX, INFINITY},
      {"bf16", 0x1p-134, 0},        {"bf16", 0x3p-134, 0x1p-132}};
  for (const auto &[dtype, value, rounded] : cases) {
    const Array actual = {{}, Tensor::Of({value, -value}).As(dtype).Values()};
    EXPECT_EQ(actual, (Array{{}, {rounded, -rounded}})) << dtype << " of " << value;
  }
  // Cutting off the first payload would give infinity, and rounding up the second would give zero.
  const Tensor nans = Tensor::Of({__builtin_nansf("1"), __builtin_nanf("0x3fffff")});
  for (const char *dtype : {"fp16", "bf16"}) EXPECT_THAT(nans.As(dtype).Values(), testing::Each(testing::IsNan()));
}

TEST(Blocks, HaveTheBytesOfGgml) {
  Floats ramp;
  for (int i = -16; i < 16; i++) ramp.push_back(static_cast<float>(i));
  // Zeros follow the values that are listed.
  const std::tuple<std::string, Floats, Bytes, Floats> cases[] = {
      {"q4_0",
       ramp,
       {0, 0x40, 0x80, 0x91, 0x91, 0xa2, 0xa2, 0xb3, 0xb3, 0xc4, 0xc4, 0xd5, 0xd5, 0xe6, 0xe6, 0xf7, 0xf7, 0xf8},
       {-16, -14, -14, -12}},
      {"q4_0", {1, -1, 0.3, -0.3}, {0, 0xb0, 0x80, 0x8f, 0x86, 0x8a}, {1, -0.875, 0.25, -0.25}},
      {"q4_0", {}, {0, 0x80}, {0, 0, 0, 0}},
      {"q8_0", {127, 2.5, -2.5, 0.49}, {0, 0x3c, 0x7f, 0x03, 0xfd}, {127, 3, -3, 0}},
      {"q8_0", {1, -1, 0.3, -0.3}, {0x08, 0x20, 0x7f, 0x81, 0x26, 0xda}, {0.999939, -0.999939, 0.299194, -0.299194}}};
  for (auto [dtype, values, bytes, decoded] : cases) {
    const Tensor block = Tensor::Of({32}, values).As(dtype);
    bytes.resize(dtype == "q4_0" ? 18 : 34, dtype == "q4_0" ? 0x88 : 0);
    EXPECT_EQ(block.Bytes(), bytes);
    EXPECT_THAT(block.Slice(0, 0, 4).Values(), testing::Pointwise(testing::FloatNear(1e-6), decoded));
  }
}

TEST(BinaryCode, RefinesTheWorkedExampleToItsOptimum) {
  const Tensor source = Tensor::Of({10, 4, -3, 1, -1, 6, -2, 1});
  EXPECT_EQ(source.As("bcq1").Scales(), Floats{3.5});
  EXPECT_TRUE(Matches(source.As("bcq2").Scales(), {5, 3}));
  EXPECT_TRUE(Matches(source.As("bcq2").Values(), {8, 2, -2, 2, -2, 8, -2, 2}));
}

TEST(BinaryCode, EachPlaneCutsTheErrorOnGaussianRows) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  Floats values(16384);
  for (float &value : values) value = normal(random);
  for (const auto &[dtype, limit] : {std::pair{"bcq1", 0.39}, {"bcq2", 0.135}, {"bcq3", 0.05}, {"bcq4", 0.02}}) {
    const Floats decoded = Dequantized(Tensor::Of({16, 1024}, values).As(dtype)).Values();
    double noise = 0, signal = 0;
    for (size_t i = 0; i < values.size(); i++) {
      noise += std::pow(decoded[i] - values[i], 2), signal += std::pow(values[i], 2);
    }
    EXPECT_LE(noise / signal, limit) << dtype;
  }
}

TEST(Quantize, RefusesWrongTensors) {
  const Tensor floats = Tensor::Random({2, 3}, 1), codes = floats.As("qint8");
  nntc_tensor *empty = nullptr;
  EXPECT_FAILS(nntc_tensor_create(nullptr, "qint8", Shape({2, 0}), NNTC_NCHW, &empty), NNTC_BAD_CALL, "empty");
  EXPECT_FAILS(nntc_tensor_quantize(empty, floats), NNTC_BAD_CALL, "target");
  EXPECT_FAILS(nntc_tensor_quantize(Tensor("uint8", {2, 3}), codes), NNTC_BAD_CALL, "source must be float");
  EXPECT_FAILS(nntc_tensor_quantize(Tensor("fp16", {2, 3}), floats), NNTC_BAD_CALL, "target must be quantized");
  EXPECT_FAILS(nntc_tensor_quantize(Tensor("qint8", {2, 4}), floats), NNTC_BAD_CALL, "2:4 and 2:3 differ");
  EXPECT_FAILS(nntc_tensor_quantize(codes.Slice(0, 0, 1), floats.Slice(0, 0, 1)), NNTC_BAD_CALL, "whole tensor");
}

TEST(Quantize, RefusesWrongParameters) {
  const Tensor floats = Tensor::Random({2, 3}, 1), codes("uint8", {2, 3});
  const float scales[] = {1, 1, 1};
  const int32_t zero_points[] = {0, 0, 256};
  EXPECT_FAILS(nntc_tensor_quantize_with(codes, floats, nullptr, zero_points, 2), NNTC_BAD_CALL, "scales");
  EXPECT_FAILS(nntc_tensor_quantize_with(codes, floats, scales, nullptr, 2), NNTC_BAD_CALL, "zero points are missing");
  EXPECT_FAILS(nntc_tensor_quantize_with(codes, floats, scales, zero_points, 3), NNTC_BAD_CALL, "2 scales, not 3");
  EXPECT_FAILS(nntc_tensor_quantize_with(codes, floats, scales, zero_points + 1, 2), NNTC_BAD_CALL, "is 256");
  for (float bad : {0.f, -1.f, NAN, INFINITY}) {
    EXPECT_FAILS(nntc_tensor_quantize_with(codes, floats, Floats{1, bad}.data(), zero_points, 2), NNTC_BAD_CALL,
                 "scale 1");
  }
}

TEST(Quantize, RefusesValuesThatAreNotFiniteAndKeepsTheTarget) {
  for (const char *dtype : {"qint8", "uint4", "q8_0", "q4_0", "bcq2"}) {
    for (float bad : {NAN, INFINITY, -INFINITY}) {
      const Tensor floats = Tensor::Random({3000}, 1), codes = floats.As(dtype);
      const Floats before = codes.Values();
      ASSERT_OK(nntc_tensor_fill(floats, 1));
      ASSERT_OK(nntc_tensor_fill(floats.Slice(0, 2999, 3000), bad));
      EXPECT_FAILS(nntc_tensor_quantize(codes, floats), NNTC_BAD_DATA, "element 2999");
      EXPECT_EQ(codes.Values(), before) << dtype;
    }
  }
  EXPECT_FAILS(nntc_tensor_quantize(Tensor("q4_0", {1}), Tensor::Of(Floats{1e6})), NNTC_BAD_DATA, "too large");
}

TEST(Quantize, NeverTurnsFiniteValuesInfinite) {
  for (const std::string &dtype : kFormats) {
    const Tensor codes(dtype, {1, 2});
    const nntc_status status = nntc_tensor_quantize(codes, Tensor::Of({1, 2}, {-FLT_MAX, FLT_MAX}));
    EXPECT_TRUE(status != NNTC_OK || (std::isfinite(codes.At({0, 0})) && std::isfinite(codes.At({0, 1})))) << dtype;
  }
}

TEST(Dequantize, RefusesWrongTensors) {
  const Dims dims = {1, 2, 3, 4};
  const Tensor floats = Tensor::Random(dims, 1), codes = floats.As("qint8");
  EXPECT_FAILS(nntc_tensor_dequantize(floats, floats.As("fp16")), NNTC_BAD_CALL, "source must be quantized");
  EXPECT_FAILS(nntc_tensor_dequantize(floats, Tensor("qint8", dims)), NNTC_BAD_CALL, "no scales");
  EXPECT_FAILS(nntc_tensor_dequantize(Tensor("uint8", dims), codes), NNTC_BAD_CALL, "target must be float");
  EXPECT_FAILS(nntc_tensor_dequantize(Tensor("fp32", {1, 2, 4, 3}), codes), NNTC_BAD_CALL, "shapes");
  EXPECT_FAILS(nntc_tensor_dequantize(Tensor("fp32", dims, NNTC_NHWC), codes), NNTC_BAD_CALL, "layouts differ");
}

}  // namespace
