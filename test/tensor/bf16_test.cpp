// Products and convolutions in bf16, on the CPU's own instructions where it has them, and otherwise emulated.
#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/gemm.h"

extern const nntc_bf16_kernels nntc_bf16_avx512_emulated;
}

namespace {

std::vector<nntc_device> Bf16Devices() {
  std::vector<nntc_device> devices;
  for (const Device &device : AllDevices()) {
    if (device.thread_count == 2 || (device.blas && device.thread_count > 1)) continue;
    nntc_device copy = device;
    copy.winograd = true;
    copy.bf16 = nntc_bf16_kernels_for(device.kernels);
#ifdef NNTC_X86_KERNELS
    if (device.kernels->lanes == 16 && copy.bf16 == &nntc_bf16_emulated) copy.bf16 = &nntc_bf16_avx512_emulated;
#endif
    devices.push_back(copy);
  }
  return devices;
}

std::string NameOfBf16(const nntc_device &device) {
  return std::string(device.bf16->name) + " on " + device.kernels->name + ", threads " +
         std::to_string(device.thread_count);
}

// To 8 significant bits, with ties to even.
Floats InBf16(Floats values) {
  for (float &value : values) {
    int exponent;
    const double fraction = std::frexp(value, &exponent);
    value = static_cast<float>(std::ldexp(std::nearbyint(fraction * 256), exponent - 8));
  }
  return values;
}

void CheckBf16Product(int64_t rows, int64_t columns, int64_t depth, int options) {
  SCOPED_TRACE(testing::Message() << rows << " x " << columns << " x " << depth << ", options " << options);
  const bool transposes_a = options & 1, transposes_b = options & 2, has_bias = options & 4, relu = options & 8;
  Dice dice(rows + columns + depth);
  const Floats a = dice.Uniform(rows * depth), b = dice.Uniform(depth * columns), bias = dice.Uniform(columns);
  nntc_gemm gemm = {rows, columns, depth, {a.data(), depth, 1}, {b.data(), columns, 1}};
  if (transposes_a) gemm.a = {a.data(), 1, rows};
  if (transposes_b) gemm.b = {b.data(), 1, depth};
  gemm.bias = has_bias ? bias.data() : nullptr;
  gemm.relu = relu;

  const Floats left = InBf16(a), right = InBf16(b);
  Exacts expected(rows * columns);
  for (int64_t i = 0; i < rows * columns; i++) {
    if (has_bias) expected[i] += bias[i % columns];
    for (int64_t k = 0; k < depth; k++) {
      expected[i] += static_cast<double>(left[i / columns * gemm.a.row_step + k * gemm.a.column_step]) *
                     right[k * gemm.b.row_step + i % columns * gemm.b.column_step];
    }
  }
  expected = ReluIf(relu, expected);
  for (const nntc_device &device : Bf16Devices()) {
    Floats c = Poisoned(rows * columns);
    gemm.c = c.data();
    const Scratch scratch(nntc_gemm_scratch_bytes(&device, &gemm));
    nntc_gemm_run(&device, &gemm, scratch.data());
    ASSERT_TRUE(Matches(c, expected, 8)) << NameOfBf16(device);
  }
}

TEST(Bf16, MultipliesRoundedOperandsAtEveryEdgeOfATile) {
  Dice dice(1);
  for (int64_t rows : {1, 3, 4, 6, 7, 12, 17, 25}) {
    for (int64_t columns : {1, 4, 7, 12, 16, 17, 32, 47, 48, 64, 65, 131}) {
      for (int64_t depth : {1, 2, 17, 32, 51}) {
        ASSERT_NO_FATAL_FAILURE(CheckBf16Product(rows, columns, depth, static_cast<int>(dice.Between(0, 15))));
      }
    }
  }
}

TEST(Bf16, AddsTheBiasOnceAndAppliesReluLastAcrossDepthBlocks) {
  for (int transposes = 0; transposes < 4; transposes++) {
    CheckBf16Product(7, 19, 777, 12 + transposes);
    CheckBf16Product(7, 19, 3001, 4 + transposes);
    CheckBf16Product(301, 70, 45, 12 + transposes);
  }
}

// Attention calls the kernels so, with a depth of any size, and with only the first rows of its panels.
TEST(Bf16, TakesAnyDepthAtOnceAndIgnoresLaterRowsOfThePanels) {
  constexpr int64_t kRows = 14, kColumns = 21, kPacked = 1400, kDepth = 1301;
  Dice dice(2);
  const Floats a = InBf16(dice.Uniform(kRows * kDepth)), b = InBf16(dice.Uniform(kPacked * kColumns));
  const Floats start = dice.Uniform(kRows * kColumns);
  for (const nntc_matrix left : {nntc_matrix{a.data(), kDepth, 1}, nntc_matrix{a.data(), 1, kRows}}) {
    Exacts expected(start.begin(), start.end());
    for (int64_t i = 0; i < kRows * kColumns; i++) {
      for (int64_t k = 0; k < kDepth; k++) {
        expected[i] += static_cast<double>(a[i / kColumns * left.row_step + k * left.column_step]) *
                       b[k * kColumns + i % kColumns];
      }
    }
    for (const nntc_device &device : Bf16Devices()) {
      Floats packed = Poisoned(nntc_panels_floats(device.kernels, kPacked, kColumns)), c = start;
      const nntc_panels panels = nntc_panels_for(device.kernels, packed.data(), kPacked, kColumns);
      device.kernels->pack(&panels, 0, kPacked, {b.data(), kColumns, 1});
      nntc_convert_panels(device.bf16, &panels);
      nntc_product product = {kRows, kColumns, kDepth, left, panels.data, panels.width, panels.width * kPacked};
      product.c = c.data();
      product.c_step = kColumns;
      product.accumulate = true;
      device.bf16->product(device.kernels, &product);
      ASSERT_TRUE(Matches(c, expected, 8)) << NameOfBf16(device);
    }
  }
}

TEST(Bf16, KeepsANanInItsOwnRowEvenThroughRelu) {
  const Floats a = {1, NAN, 2, 3, 4, 5}, b = {1, 1, 1};
  for (const nntc_device &device : Bf16Devices()) {
    Floats c(2);
    nntc_gemm gemm = {2, 1, 3, {a.data(), 3, 1}, {b.data(), 1, 3}};
    gemm.c = c.data();
    gemm.relu = true;
    const Scratch scratch(nntc_gemm_scratch_bytes(&device, &gemm));
    nntc_gemm_run(&device, &gemm, scratch.data());
    EXPECT_TRUE(std::isnan(c[0])) << NameOfBf16(device);
    EXPECT_EQ(c[1], 12) << NameOfBf16(device);
  }
}

// A convolution of two square images, with its exact results in all three directions.
struct Bf16Convolution {
  Bf16Convolution(int64_t ins, int64_t outs, int64_t side, int64_t kernel, int64_t stride, int64_t dilation = 1) {
    const int64_t before = kernel / 2 * dilation, out_side = (side - 1) / stride + 1, taps = kernel * kernel;
    const nntc_window_axis axis = {side, out_side, kernel, stride, dilation, before};
    conv = {.window = {axis, axis}, .batch = 2, .groups = 1, .in_channels = ins, .out_channels = outs};
    Dice dice(ins + outs + side);
    x = dice.Uniform(2 * side * side * ins);
    dy = dice.Uniform(2 * out_side * out_side * outs);
    filter = dice.Uniform(outs * taps * ins);
    const Floats rounded_x = InBf16(x), rounded_dy = InBf16(dy), rounded_filter = InBf16(filter);
    Exacts &y = expected[NNTC_CONV_FORWARD] = Exacts(dy.size());
    Exacts &dx = expected[NNTC_CONV_INPUT_GRADIENT] = Exacts(x.size());
    Exacts &dfilter = expected[NNTC_CONV_FILTER_GRADIENT] = Exacts(filter.size());
    for (int64_t i = 0; i < 2 * out_side * out_side * taps; i++) {
      const int64_t pixel = i / taps, tap = i % taps;
      const int64_t row = pixel / out_side % out_side * stride + tap / kernel * dilation - before;
      const int64_t column = pixel % out_side * stride + tap % kernel * dilation - before;
      if (row < 0 || row >= side || column < 0 || column >= side) continue;
      for (int64_t j = 0; j < ins * outs; j++) {
        const int64_t in = ((pixel / out_side / out_side * side + row) * side + column) * ins + j % ins;
        const int64_t out = pixel * outs + j / ins, weight = (j / ins * taps + tap) * ins + j % ins;
        y[out] += static_cast<double>(rounded_x[in]) * rounded_filter[weight];
        dx[in] += static_cast<double>(rounded_dy[out]) * rounded_filter[weight];
        dfilter[weight] += static_cast<double>(rounded_dy[out]) * rounded_x[in];
      }
    }
  }

  Floats Run(const nntc_device &device, nntc_conv_direction direction, const nntc_conv_method *method) {
    Floats result = Poisoned(expected[direction].size());
    conv.direction = direction;
    conv.x = x.data();
    conv.dy = dy.data();
    conv.filter = filter.data();
    conv.result = result.data();
    const Scratch scratch(method->scratch_bytes(&device, &conv));
    method->run(&device, &conv, scratch.data());
    return result;
  }

  nntc_conv conv;
  Floats x, dy, filter;
  Exacts expected[3];
};

// Odd channels start and end the runs of taps inside a pair. The large kernels have more runs than a strip holds.
TEST(Bf16, ConvolvesRoundedOperandsDirectly) {
  for (Bf16Convolution c :
       {Bf16Convolution(3, 17, 12, 7, 2), Bf16Convolution(5, 3, 7, 3, 1), Bf16Convolution(75, 70, 5, 3, 2),
        Bf16Convolution(3, 5, 9, 5, 1, 2), Bf16Convolution(9, 4, 11, 11, 1), Bf16Convolution(7, 16, 5, 1, 2)}) {
    for (const nntc_device &device : Bf16Devices()) {
      for (const auto direction : {NNTC_CONV_FORWARD, NNTC_CONV_INPUT_GRADIENT, NNTC_CONV_FILTER_GRADIENT}) {
        const nntc_conv_method *method =
            direction == NNTC_CONV_FILTER_GRADIENT ? &nntc_conv_patches : &nntc_conv_direct;
        ASSERT_TRUE(Matches(c.Run(device, direction, method), c.expected[direction], 8))
            << c.conv.in_channels << " channels, direction " << direction << ", " << NameOfBf16(device);
      }
    }
  }
}

TEST(Bf16, WinogradRoundsItsPlanesOnlyWhereAllowedAndThenWithinItsBound) {
  for (Bf16Convolution c :
       {Bf16Convolution(67, 70, 6, 3, 1), Bf16Convolution(16, 16, 12, 3, 1), Bf16Convolution(145, 130, 4, 3, 1)}) {
    for (nntc_device device : Bf16Devices()) {
      device.bf16_winograd = device.thread_count > 1;
      const bool rounds = device.bf16_winograd && c.conv.in_channels >= 64;
      for (const auto direction : {NNTC_CONV_FORWARD, NNTC_CONV_INPUT_GRADIENT, NNTC_CONV_FILTER_GRADIENT}) {
        const Floats result = c.Run(device, direction, &nntc_conv_winograd);
        double error = 0, size = 0;
        for (size_t i = 0; i < result.size(); i++) {
          error += std::pow(result[i] - c.expected[direction][i].value, 2);
          size += std::pow(c.expected[direction][i].value, 2);
        }
        // In fp32 it differs from the expected results only in that it does not round its operands.
        ASSERT_LT(std::sqrt(error / size), rounds ? 0.015 : 0.003)
            << c.conv.in_channels << " channels, direction " << direction << ", " << NameOfBf16(device);
      }
    }
  }
}

}  // namespace
