// Fixed-point arithmetic against worked examples, and the integer kernels against loops in 128-bit integers.
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "test/support/devices.h"

extern "C" {
#include "tensor/integer/product.h"

extern const nntc_integer_tile nntc_tile_avx512_vnni_emulated, nntc_tile_avx_vnni_emulated;
}

namespace {

using Pair = std::pair<int32_t, int32_t>;
constexpr nntc_code_range kInt8 = {-128, 127}, kUint8 = {0, 255}, kInt16 = {-32768, 32767};
constexpr nntc_interval kNoClamp = {-INFINITY, INFINITY};

Pair Of(nntc_multiplier m) { return {m.mantissa, m.exponent}; }
int32_t Apply(double real, int64_t x) { return nntc_multiplier_apply(nntc_multiplier_from_real(real), x); }

// The product is upper * 2^32 + lower, since 32-bit targets have no integer of 128 bits.
int64_t ExactProduct(nntc_multiplier m, int64_t x, nntc_code_range limits, int32_t offset = 0) {
  const int64_t partial = (x & UINT32_MAX) * m.mantissa;
  const int64_t upper = (x >> 32) * m.mantissa + (partial >> 32), lower = partial & UINT32_MAX;
  const int shift = 30 - m.exponent;
  int64_t halves;
  if (shift >= 32) {
    halves = upper >> (shift - 32);
  } else {
    const int64_t saturating = int64_t{16} << shift;
    halves = std::clamp(upper, -saturating, saturating) * (int64_t{1} << (32 - shift)) + (lower >> shift);
  }
  return std::clamp<int64_t>(((halves + 1) >> 1) + offset, limits.min, limits.max);
}

TEST(FixedPoint, MultipliersMatchTheWorkedExamples) {
  const std::pair<double, Pair> examples[] = {{0, {0, 0}},
                                              {0.25, {1 << 30, -1}},
                                              {0.1, {1717986918, -3}},
                                              {1, {1 << 30, 1}},
                                              {1.5, {1610612736, 1}},
                                              {0.0003, {1319413953, -11}},
                                              {1 - 0x1p-33, {1 << 30, 1}},
                                              {0x1p-32, {1 << 30, -31}},
                                              {0x1p-33, {0, 0}},
                                              {0x1p30, {INT32_MAX, 30}},
                                              {INFINITY, {INT32_MAX, 30}},
                                              {NAN, {0, 0}},
                                              {-0.1, {-1717986918, -3}},
                                              {double{0.02f} * 0.005f / 0.03f, {1832519339, -8}},
                                              {0.02f / (2.0 * 0.05f), {1717986854, -2}},
                                              {2.0 * 0.05f / (0x1p20 * 0.06f), {1789569773, -19}}};
  for (const auto &[real, expected] : examples) EXPECT_EQ(Of(nntc_multiplier_from_real(real)), expected) << real;
  EXPECT_EQ(Of(nntc_multiplier_from_real_flushed(9.99e-7)), Pair(0, 0));
  EXPECT_EQ(Of(nntc_multiplier_from_real_flushed(1e-6)), Pair(1125899907, -19));

  const std::tuple<int64_t, double, int32_t> products[] = {{1000, 0.1, 100},
                                                           {1, 0.25, 0},
                                                           {5, 0.25, 1},
                                                           {6, 0.25, 2},
                                                           {-6, 0.25, -1},
                                                           {-3, 0.5, -1},
                                                           {7, 1.5, 11},
                                                           {100000000, 0.0003, 30000},
                                                           {5000000000, 3e-6, 15000},
                                                           {INT64_MAX, 1, INT32_MAX},
                                                           {INT64_MIN, 1e-9, INT32_MIN}};
  for (const auto &[x, real, expected] : products) EXPECT_EQ(Apply(real, x), expected) << x << " * " << real;

  std::mt19937_64 random(1);
  for (int i = 0; i < 20000; i++) {
    const nntc_multiplier m =
        nntc_multiplier_from_real(std::ldexp(static_cast<int32_t>(random()), static_cast<int>(random() % 66) - 64));
    const int64_t x = static_cast<int64_t>(random()) >> random() % 64;
    ASSERT_EQ(nntc_multiplier_apply(m, x), ExactProduct(m, x, {INT32_MIN, INT32_MAX})) << x;
  }
}

TEST(FixedPoint, RangesAndParametersMatchTheWorkedExamples) {
  const std::tuple<float, float, Pair, Pair> clamps[] = {{-INFINITY, INFINITY, {-128, 127}, {-128, 127}},
                                                         {0, INFINITY, {-128, 127}, {-10, 127}},
                                                         {0, 6, {-128, -8}, {-10, 127}},
                                                         {-1, 1, {-128, -108}, {-60, 40}}};
  nntc_code_range range;
  for (const auto &[low, high, first, second] : clamps) {
    ASSERT_OK(nntc_activation_code_range(0.05f, -128, low, high, kInt8, &range));
    EXPECT_EQ(Pair(range.min, range.max), first);
    ASSERT_OK(nntc_activation_code_range(0.02f, -10, low, high, kInt8, &range));
    EXPECT_EQ(Pair(range.min, range.max), second);
  }
  const struct {
    float low, high;
    nntc_code_range limits;
    bool symmetric;
    nntc_affine expected;
  } fits[] = {{-1, 3, kUint8, false, {0.0156862754f, 64, -1.003922f, 2.996078f}},
              {-1, 1, kUint8, false, {0.00784313772f, 128, -1.003922f, 0.9960784f}},
              {2, 5, kUint8, false, {0.0196078438f, 0, 0, 5}},
              {-4, -1, kUint8, false, {0.0156862754f, 255, -4, 0}},
              {0, 0, kUint8, false, {1e-5f, 0, 0, 0.00255f}},
              {-0.001f, -0.001f, kUint8, false, {1e-5f, 100, -0.001f, 0.00155f}},
              {-1, 3, kInt8, false, {0.0156862754f, -64, -1.003922f, 2.996078f}},
              {-1, 3, kInt8, true, {0.0236220472f, 0, -3, 3}},
              {-1, 3, kInt16, true, {9.15555283e-5f, 0, -3, 3}},
              {0, 0, kInt16, true, {1e-8f, 0, -0.00032767f, 0.00032767f}}};
  nntc_affine affine;
  for (const auto &fit : fits) {
    ASSERT_OK(nntc_affine_from_range(fit.low, fit.high, fit.limits, fit.symmetric, &affine));
    EXPECT_EQ(affine.scale, fit.expected.scale);
    EXPECT_EQ(affine.zero_point, fit.expected.zero_point);
    EXPECT_NEAR(affine.min, fit.expected.min, 100 * affine.scale * 1e-6 + 1e-6 * -affine.min);
    EXPECT_NEAR(affine.max, fit.expected.max, 100 * affine.scale * 1e-6 + 1e-6 * affine.max);
  }
  EXPECT_FAILS(nntc_affine_from_range(1, NAN, kInt8, false, &affine), NNTC_BAD_CALL, "finite");
  EXPECT_FAILS(nntc_affine_from_range(0, 1, kUint8, true, &affine), NNTC_BAD_CALL, "both signs");
  EXPECT_FAILS(nntc_activation_code_range(0, 0, 0, 1, kInt8, &range), NNTC_BAD_CALL, "scale");

  // uint8's zero points are held less 128.
  const std::tuple<nntc_range_rule, nntc_code_type, float, float, int> rules[] = {
      {NNTC_RANGE_SIGMOID, NNTC_QINT8_CODES, 1, 256, -128}, {NNTC_RANGE_SIGMOID, NNTC_UINT8_CODES, 1, 256, -128},
      {NNTC_RANGE_SIGMOID, NNTC_QINT16_CODES, 1, 32768, 0}, {NNTC_RANGE_TANH, NNTC_QINT8_CODES, 1, 128, 0},
      {NNTC_RANGE_TANH, NNTC_UINT8_CODES, 1, 128, 0},       {NNTC_RANGE_TANH, NNTC_QINT16_CODES, 1, 32768, 0},
      {NNTC_RANGE_SOFTMAX, NNTC_QINT8_CODES, 1, 256, -128}, {NNTC_RANGE_SOFTMAX, NNTC_UINT8_CODES, 1, 255, -128},
      {NNTC_RANGE_SOFTMAX, NNTC_QINT16_CODES, 1, 32767, 0}, {NNTC_RANGE_INTEGRAL, NNTC_QINT16_CODES, 1, 1, 0},
      {NNTC_RANGE_INTEGRAL, NNTC_QINT8_CODES, 4, 1, -128}};
  for (const auto &[rule, type, above, below, zero_point] : rules) {
    const nntc_encoding encoding = nntc_encoding_for(type, rule, {0, 1000}, kNoClamp);
    EXPECT_EQ(encoding.scale, above / below) << rule << " " << type;
    EXPECT_EQ(encoding.zero_point, zero_point) << rule << " " << type;
  }
}

std::vector<const nntc_integer_tile *> AllTiles() {
  std::vector<const nntc_integer_tile *> tiles;
  while (const nntc_integer_tile *next = nntc_supported_tile(INT64_MAX, tiles.size())) tiles.push_back(next);
#ifdef NNTC_X86_KERNELS
  if (tiles.front()->kernels == &nntc_code_kernels_avx2) {
    tiles.insert(tiles.end(), {&nntc_tile_avx512_vnni_emulated, &nntc_tile_avx_vnni_emulated});
  }
#endif
  return tiles;
}

// Codes of either width, in memory of just their size.
struct Codes {
  Codes(int64_t count, size_t bytes_each) : bytes(bytes_each), memory(count * bytes_each) {}
  int32_t operator[](int64_t i) const {
    const int8_t *at = memory.data() + i * bytes;
    return bytes == 1 ? at[0] : (at[0] & 255) + 256 * at[1];
  }
  void Randomize(std::mt19937 &random) {
    for (int8_t &byte : memory) byte = static_cast<int8_t>(random());
  }
  size_t bytes;
  std::vector<int8_t> memory;
};

struct Geometry {
  int64_t batch, height, width, in, out, groups = 1, kernel = 1, stride = 1, dilation = 1, padding = 0;
  nntc_window_axis Axis(int64_t size) const {
    return {size, (size + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1, kernel, stride, dilation, padding};
  }
};

std::vector<int8_t> Multiply(const nntc_device &device, nntc_code_product p, bool packed = false) {
  Codes y(p.batch * p.window.y.out * p.window.x.out * p.out_channels, p.bytes);
  const std::unique_ptr<void, void (*)(void *)> scratch(aligned_alloc(64, nntc_product_scratch_bytes(&device, &p)),
                                                        free);
  std::memset(scratch.get(), 0x55, nntc_product_scratch_bytes(&device, &p));
  const std::unique_ptr<char, void (*)(void *)> panels(
      static_cast<char *>(aligned_alloc(64, nntc_product_packed_bytes(&p))), free);
  if (packed) {
    nntc_product_pack(&device, &p, panels.get(), scratch.get());
    p.panels = panels.get();
  }
  p.y = y.memory.data();
  nntc_product_run(&device, &p, scratch.get());
  return y.memory;
}

int64_t NaiveSum(const nntc_code_product &p, const Codes &x, int64_t pixel, int64_t channel) {
  const nntc_window_axis &v = p.window.y, &h = p.window.x;
  const int64_t inputs = p.in_channels / p.groups, first = channel / (p.out_channels / p.groups) * inputs;
  int64_t sum = 0;
  for (int64_t tap = 0, taps = v.kernel * h.kernel; tap < taps; tap++) {
    const int64_t row = pixel / h.out % v.out * v.stride + tap / h.kernel * v.dilation - v.before;
    const int64_t column = pixel % h.out * h.stride + tap % h.kernel * h.dilation - h.before;
    if (row < 0 || row >= v.in || column < 0 || column >= h.in) continue;
    const int64_t at = ((pixel / h.out / v.out * v.in + row) * h.in + column) * p.in_channels + first;
    for (int64_t i = 0; i < inputs; i++) {
      sum += int64_t{x[at + i] - p.zero_point} * p.weights[(channel * inputs + i) * taps + tap];
    }
  }
  return sum;
}

// Extreme codes would saturate 16-bit sums of bytes, and overflow a sum that is too narrow.
void ExpectExactProducts(const Geometry &s, size_t bytes, bool extreme, uint32_t seed) {
  std::mt19937 random(seed);
  const int64_t depth = s.in / s.groups * s.kernel * s.kernel;
  Codes x(s.batch * s.height * s.width * s.in, bytes), weights(s.out * depth, 1);
  x.Randomize(random);
  weights.Randomize(random);
  if (extreme) std::fill(x.memory.begin(), x.memory.end(), seed % 2 ? 127 : -128);
  if (extreme) std::fill(weights.memory.begin(), weights.memory.end(), -128);
  const int32_t zero_point = bytes == 2 ? 0 : extreme ? ~x[0] : static_cast<int8_t>(random());
  const nntc_code_range codes = bytes == 2 ? kInt16 : nntc_code_range{-120, 127};
  std::vector<nntc_channel> channels(s.out);
  for (nntc_channel &channel : channels) {
    const double real = (extreme ? 0.002 / static_cast<double>(depth) : 0.004 / std::sqrt(depth)) *
                        (1 + static_cast<double>(random() % 99) / 99);
    // Tiles that requantize in registers leave multipliers of a quarter or more to the general kernel.
    const int32_t far_offsets[] = {0, -200, 8000, seed % 2 ? -8000 : -40000};
    const double odd[] = {1, 1, 1, -1, 0, 1e-6, seed % 3 ? 30 : 1e3, seed % 3 ? 1 : 1e9};
    channel = {static_cast<int16_t>(random()), nntc_multiplier_from_real(real * odd[extreme ? 0 : random() % 8]),
               static_cast<int32_t>(random() % 9) + (seed % 5 ? 0 : far_offsets[random() % 4])};
  }
  nntc_code_product p = {nullptr,
                         {s.Axis(s.height), s.Axis(s.width)},
                         s.batch,
                         s.groups,
                         s.in,
                         s.out,
                         bytes,
                         x.memory.data(),
                         zero_point,
                         weights.memory.data(),
                         channels.data(),
                         codes};
  std::vector<int8_t> expected;
  for (int64_t i = 0; i < s.batch * p.window.y.out * p.window.x.out * s.out; i++) {
    const nntc_channel &c = channels[i % s.out];
    const int64_t code = ExactProduct(c.multiplier, NaiveSum(p, x, i / s.out, i % s.out) + c.bias, codes, c.offset);
    for (size_t byte = 0; byte < bytes; byte++) expected.push_back(static_cast<int8_t>(code >> 8 * byte));
  }
  for (const nntc_integer_tile *tile : AllTiles()) {
    p.tile = tile;
    for (const Device *device : {&AllDevices().front(), &AllDevices().back()}) {
      for (const bool packed : {false, true}) {
        ASSERT_TRUE(Multiply(*device, p, packed) == expected) << tile->name << ", " << device->Name() << ", seed "
                                                              << seed << ", bytes " << bytes << ", packed " << packed;
      }
    }
  }
}

TEST(IntegerKernels, ProductsAreExactOnEveryTile) {
  const Geometry geometries[] = {
      {1, 1, 1, 67, 5},     // Too few rows to pack.
      {29, 1, 1, 530, 70},  // Dense.
      {4, 1, 1, 33000, 2},  // Too deep for 32 bits.
      {2, 1, 1, 33001, 2},
      {2, 9, 7, 3, 17, 1, 7, 2, 1, 3},      // A first layer.
      {1, 40, 41, 1, 40, 1, 3, 1, 1, 4},    // One channel, in bands, with wide padding.
      {2, 4, 3, 5, 9, 1, 2, 3, 1, 3},       // Few channels, of which the stride meets only padding.
      {1, 7, 6, 6, 9, 3, 3, 1, 2, 2},       // Grouped and dilated.
      {2, 6, 5, 37, 37, 37, 3, 2, 1, 1},    // Depthwise.
      {1, 24, 20, 70, 70, 70, 5, 1, 1, 2},  // Depthwise, in a band for each thread.
      {1, 14, 15, 24, 112},                 // Pointwise, with threads that share out the pixels...
      {1, 1, 7, 400, 256},                  // ...or the panels.
      {2, 12, 12, 24, 24, 1, 2},            // Fewer images than threads.
      {2, 5, 6, 5, 20, 1, 1, 2},            // A lone tap with a stride...
      {3, 1, 1, 5, 20, 1, 1, 3, 1, 1},      // ...that meets only padding.
      {1, 5, 5, 4, 8, 4, 3, 1, 1, 4},       // Two filters for each channel, and windows of nothing but padding.
      {1, 18, 18, 2, 2, 2, 17},             // More taps than one 32-bit sum of 16-bit codes takes.
      {1, 90, 90, 16, 1, 1, 2, 3},          // Several bands.
      {3, 7, 10, 16, 19, 1, 3, 1, 1, 1},    // Winograd's method, with partial squares...
      {3, 6, 6, 272, 3, 1, 3},              // ...in several shares of channels...
      {1, 44, 40, 16, 2, 1, 3, 1, 1, 1},    // ...and in several blocks.
  };
  uint32_t seed = 0;
  for (const Geometry &geometry : geometries) {
    for (size_t bytes : {1, 1, 1, 2}) ExpectExactProducts(geometry, bytes, false, seed++);
    for (size_t bytes : {1, 1, 2}) ExpectExactProducts(geometry, bytes, true, seed++);
  }
  std::mt19937 random(2);
  const auto upto = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int i = 0; i < 40; i++) {  // Depthwise, by 3 by 3 filters that read the image in place.
    const int64_t channels = 14 + 2 * upto(20), padding = upto(2) - 1;
    ExpectExactProducts({upto(2), 2 - 2 * padding + upto(9), 2 - 2 * padding + upto(9), channels, channels, channels, 3,
                         upto(2), 1, padding},
                        1, i % 4 == 0, seed++);
  }
  for (int i = 0; i < 60; i++) {
    const int64_t groups = upto(3);
    ExpectExactProducts({upto(3), 4 + upto(4), 4 + upto(4), groups * upto(9), groups * upto(9), groups, upto(3),
                         upto(2), upto(2), upto(3) - 1},
                        upto(2), false, seed++);
  }
}

TEST(IntegerKernels, TheWorkedConvolutionGivesSix) {
  const int8_t x[] = {10, -20, 127}, weights[] = {50, -127, 3};
  const nntc_encoding output = {0.03f, -5, kInt8};
  const nntc_channel channel = nntc_channel_for(double{0.02f} * 0.005f, 0.01, &output, NNTC_NARROW_SUM_LIMIT);
  EXPECT_EQ(channel.bias, 100);
  const nntc_window_axis one = {1, 1, 1, 1, 1};
  EXPECT_THAT(
      Multiply(AllDevices().front(), {AllTiles()[0], {one, one}, 1, 1, 3, 1, 1, x, -3, weights, &channel, kInt8}),
      testing::ElementsAre(6));
}

TEST(IntegerKernels, SumsAndProductsOfElementsAreExactOnEveryTable) {
  const nntc_code_arithmetic worked = {
      nntc_multiplier_from_real(0x1p19 * 0.02f / 0.05f), {1789569773, -19}, 19, 10, -3, {0.06f, -5, kInt8}, 1};
  const int8_t coarse[] = {-20, -128, 127}, fine[] = {50, -128, 127};
  std::mt19937 random(3);
  for (const nntc_integer_tile *tile : AllTiles()) {
    int8_t sums[3];
    tile->kernels->combine(&worked, sums, coarse, fine, 3);
    EXPECT_THAT(sums, testing::ElementsAre(-12, -128, 127));
    for (int trial = 0; trial < 400; trial++) {
      const bool wide = trial % 2;
      const int shift = wide ? 14 : 19, count = 1 + trial % 37;
      const auto real = [&](int exponent, int spread) {
        return nntc_multiplier_from_real(
            std::ldexp(static_cast<int32_t>(random()), exponent - 31 - static_cast<int>(random() % spread)));
      };
      const auto zero = [&] { return wide ? 0 : static_cast<int8_t>(random()); };
      const nntc_code_arithmetic c = {trial % 8 < 2 ? nntc_multiplier_from_real(1 << shift) : real(shift, 24),
                                      real(3, 26),
                                      shift,
                                      zero(),
                                      zero(),
                                      {1, zero(), wide ? kInt16 : kInt8},
                                      size_t{1} + wide,
                                      trial % 3 == 0};
      Codes a(count, c.bytes), b = a, y = a;
      a.Randomize(random);
      b.Randomize(random);
      tile->kernels->combine(&c, y.memory.data(), a.memory.data(), b.memory.data(), count);
      for (int i = 0; i < count; i++) {
        const int64_t u = a[i] - c.a_zero, v = b[i] - c.b_zero;
        const int64_t x = c.is_product ? u * v : u * (1 << shift) + ExactProduct(c.of_b, v, {INT32_MIN, INT32_MAX});
        ASSERT_EQ(y[i], ExactProduct(c.result, x, c.output.codes, c.output.zero_point)) << tile->name << " " << trial;
      }
    }
  }
}

TEST(IntegerKernels, LookUpEveryCodeOnEveryTable) {
  std::mt19937 random(4);
  Codes table(256, 1), x(256 + 37, 1), y = x;
  table.Randomize(random);
  std::iota(x.memory.begin(), x.memory.end(), 0);
  for (const nntc_integer_tile *tile : AllTiles()) {
    y.Randomize(random);
    tile->kernels->look_up(y.memory.data(), x.memory.data(), table.memory.data(), 256 + 37);
    for (int i = 0; i < 256 + 37; i++) ASSERT_EQ(y[i], table[x[i] + 128]) << tile->name << " " << i;
  }
}

TEST(IntegerKernels, MaxPoolingIsExactOnEveryTable) {
  std::mt19937 random(5);
  const nntc_window_axis axis = {3, 2, 3, 2, 1, 1};  // Each window has two cells inside.
  for (const nntc_integer_tile *tile : AllTiles()) {
    for (const int64_t channels : {5, 16, 32, 45}) {
      Codes x(9 * channels, 1), y(2 * channels, 1);
      x.Randomize(random);
      const nntc_pooling pooling = {{axis, axis}, channels};
      tile->kernels->max_pool(&pooling, 1, y.memory.data(), x.memory.data(), 1);
      for (int64_t i = 0; i < 2 * channels; i++) {
        const int64_t at = 3 * channels + i;
        ASSERT_EQ(y[i], std::max({x[at], x[at + channels], x[at + 3 * channels], x[at + 4 * channels]})) << tile->name;
      }
    }
  }
}

}  // namespace
