// The kernels behind quantizers and tensor arithmetic, on every table.
#include <algorithm>

#include "test/support/devices.h"
#include "test/support/floats.h"

namespace {

FOR_EVERY_TABLE(CodeKernels);

TEST_P(CodeKernels, MultiplyDivideAndSumMatchPlainLoops) {
  for (int64_t count : OddSizes()) {
    const Floats a = Dice(count).Uniform(count), b = Dice(0).Uniform(count, 1, 2);
    Floats products = Poisoned(count), quotients = a;
    kernels.multiply(products.data(), a.data(), b.data(), count);
    kernels.divide(quotients.data(), quotients.data(), b.data(), count);
    Exact sum;
    for (int64_t i = 0; i < count; i++) {
      ASSERT_EQ(products[i], a[i] * b[i]);
      ASSERT_EQ(quotients[i], a[i] / b[i]);
      sum += a[i];
    }
    EXPECT_TRUE(Matches({static_cast<float>(kernels.sum(a.data(), count))}, {sum})) << count;
  }
}

TEST_P(CodeKernels, WidenRangeSkipsNanAndSeesNoPadding) {
  for (int64_t count : OddSizes()) {
    for (float middle : {-5.f, 5.f}) {  // Away from the zeros that fill a last vector.
      Floats x = Dice(count).Uniform(count, middle - 1, middle + 1), lows(count, middle), highs = lows;
      x[count / 3] = NAN;
      float low = middle, high = middle;
      kernels.update_min_max(&low, &high, false, x.data(), count);
      kernels.update_min_max(lows.data(), highs.data(), true, x.data(), count);
      for (int64_t i = 0; i < count; i++) {
        ASSERT_EQ(lows[i], std::fmin(middle, x[i]));
        ASSERT_EQ(highs[i], std::fmax(middle, x[i]));
      }
      EXPECT_EQ(low, *std::min_element(lows.begin(), lows.end())) << count;
      EXPECT_EQ(high, *std::max_element(highs.begin(), highs.end())) << count;
    }
  }
}

TEST_P(CodeKernels, AllWithinFindsAnOutlierAnywhere) {
  for (int64_t count : OddSizes()) {
    Floats x(count, -2);
    EXPECT_TRUE(kernels.all_within(x.data(), count, 2));
    for (float &value : x) {
      for (float outlier : {2.001f, -2.001f, INFINITY, NAN, -NAN}) {
        value = outlier;
        ASSERT_FALSE(kernels.all_within(x.data(), count, 2)) << outlier << " among " << count;
      }
      value = 2;
    }
  }
}

template <typename Integer>
void ExpectNarrowAndWiden(const nntc_kernels &kernels, int64_t count) {
  using Limits = std::numeric_limits<Integer>;
  Dice dice(count);
  std::vector<Integer> integers(count), narrowed(count);
  for (Integer &integer : integers) integer = static_cast<Integer>(dice.Between(Limits::min(), Limits::max()));
  integers.front() = Limits::min(), integers.back() = Limits::max();
  const Floats codes(integers.begin(), integers.end());
  Floats widened = Poisoned(count);
  kernels.narrow(narrowed.data(), sizeof(Integer), codes.data(), count);
  kernels.widen(widened.data(), integers.data(), sizeof(Integer), Limits::is_signed, count);
  EXPECT_EQ(narrowed, integers);
  EXPECT_EQ(widened, codes);
}

TEST_P(CodeKernels, NarrowAndWidenAreCasts) {
  for (int64_t count : OddSizes()) {
    ExpectNarrowAndWiden<int8_t>(kernels, count);
    ExpectNarrowAndWiden<uint8_t>(kernels, count);
    ExpectNarrowAndWiden<int16_t>(kernels, count);
    ExpectNarrowAndWiden<uint16_t>(kernels, count);
  }
}

TEST_P(CodeKernels, AffineCodesRoundTiesAwayFromZeroThenClip) {
  // The size of a group, or 0 for a single one, and whether there are zero points.
  const std::pair<int64_t, bool> groupings[] = {{0, false}, {0, true}, {1, false}, {1, true}, {3, true}, {19, false}};
  for (int64_t count : OddSizes()) {
    Dice dice(count);
    Floats scales = dice.Uniform(count, 0.1, 1), x(count);
    std::vector<int32_t> zero_points(count);
    for (int32_t &zero_point : zero_points) zero_point = static_cast<int32_t>(dice.Between(-8, 7));
    for (float &value : x) value = static_cast<float>(dice.Between(-40, 40)) / 8;
    scales[0] = 0.5, x[0] = std::nextafter(0.25f, 0.f);  // Many ties, and the float just below one.
    for (const auto &[size, shifted] : groupings) {
      const nntc_run_qparams by = {scales.data(), shifted ? zero_points.data() : nullptr, size};
      Floats codes = Poisoned(count);
      kernels.affine_quantize(by, -8, 7, codes.data(), x.data(), count);
      Floats values = codes;
      kernels.affine_dequantize(by, values.data(), count);
      for (int64_t i = 0; i < count; i++) {
        const int64_t group = size ? i / size : 0;
        const float scale = scales[group], zero = shifted ? static_cast<float>(zero_points[group]) : 0;
        ASSERT_EQ(codes[i], std::clamp(std::round(x[i] / scale) + zero, -8.f, 7.f)) << i << " of " << count;
        ASSERT_EQ(values[i], (codes[i] - zero) * scale) << i << " of " << count;
      }
    }
  }
}

TEST_P(CodeKernels, StaircaseSignedSumAndTailSumMatchPlainLoops) {
  const float thresholds[] = {2, 3, 9.5}, levels[] = {7, -1, 4, 2}, scales[] = {8, 3, 0.5, 0.125};
  for (int64_t count : OddSizes()) {
    Dice dice(count);
    Floats codes(count), stairs = Poisoned(count);
    for (float &code : codes) code = static_cast<float>(dice.Between(0, 15));
    Floats sums = codes;
    kernels.staircase(thresholds, levels, 3, stairs.data(), codes.data(), count);
    kernels.signed_sum(scales, 4, sums.data(), count);
    for (int64_t i = 0; i < count; i++) {
      ASSERT_EQ(stairs[i], levels[std::upper_bound(thresholds, thresholds + 3, codes[i]) - thresholds]);
      float sum = 0;
      for (int plane = 0; plane < 4; plane++) {
        sum += static_cast<int>(codes[i]) >> plane & 1 ? scales[plane] : -scales[plane];
      }
      ASSERT_EQ(sums[i], sum);
    }
    for (float threshold : {0.f, 5.375f, 99.f}) {  // The zeros that fill a last vector must not count as reaching 0.
      double number = 0, sum = 0, expected_number = 0, expected_sum = 0;
      kernels.tail_sum(sums.data(), count, threshold, &number, &sum);
      for (float value : sums) {
        if (std::fabs(value) >= threshold) expected_number++, expected_sum += std::fabs(value);
      }
      EXPECT_EQ(number, expected_number) << threshold << " among " << count;
      EXPECT_EQ(sum, expected_sum) << threshold << " among " << count;
    }
  }
}

}  // namespace
