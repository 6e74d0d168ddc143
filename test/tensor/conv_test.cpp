// Convolution in all three directions. The tile and depthwise kernels are tested through it.
#include <set>

#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/conv/fused.h"
}

namespace {

struct Axis {
  int64_t in, kernel, stride = 1, dilation = 1, before = 0, after = 0;

  int64_t Slack() const { return before + in + after - ((kernel - 1) * dilation + 1); }
  int64_t Out() const { return Slack() / stride + 1; }
  nntc_window_axis Window() const { return {in, Out(), kernel, stride, dilation, before}; }
};

std::ostream &operator<<(std::ostream &out, const Axis &a) {
  return out << "{in " << a.in << ", kernel " << a.kernel << ", stride " << a.stride << ", dilation " << a.dilation
             << ", padding " << a.before << "+" << a.after << "}";
}

Axis Same3(int64_t in, int64_t stride = 1) { return {in, 3, stride, 1, 1, 1}; }

// The padding is often wider than the kernel, and the stride too.
Axis RandomAxis(Dice &dice) {
  for (;;) {
    const Axis axis = {dice.Between(1, 9),
                       dice.Between(1, 4),
                       dice.Between(1, 3),
                       dice.Between(1, 3),
                       dice.Flip() * dice.Between(0, 5),
                       dice.Flip() * dice.Between(0, 5)};
    if (axis.Slack() >= 0) return axis;
  }
}

struct Layer {
  int64_t batch, groups, in_per_group, out_per_group;
  Axis y, x;
};

// Calls visit(x, filter, y) with the indices of each product that the layer adds up.
template <typename Visit>
void ForEachProduct(const Layer &l, Visit visit) {
  const int64_t height = l.y.Out(), width = l.x.Out(), taps = l.y.kernel * l.x.kernel;
  const int64_t ins = l.groups * l.in_per_group, outs = l.groups * l.out_per_group;
  for (int64_t pixel = 0; pixel < l.batch * height * width; pixel++) {
    for (int64_t tap = 0; tap < taps; tap++) {
      const int64_t y = pixel / width % height * l.y.stride + tap / l.x.kernel * l.y.dilation - l.y.before;
      const int64_t x = pixel % width * l.x.stride + tap % l.x.kernel * l.x.dilation - l.x.before;
      if (y < 0 || y >= l.y.in || x < 0 || x >= l.x.in) continue;
      const int64_t source = (pixel / width / height * l.y.in + y) * l.x.in + x;
      for (int64_t out = 0; out < outs; out++) {
        const int64_t first_in = source * ins + out / l.out_per_group * l.in_per_group;
        for (int64_t in = 0; in < l.in_per_group; in++) {
          visit(first_in + in, (out * taps + tap) * l.in_per_group + in, pixel * outs + out);
        }
      }
    }
  }
}

// Winograd's method mixes the terms of a whole tile, so its error does not shrink for a result that has few terms.
Exacts OnTheLargestScale(Exacts values) {
  double largest = 0;
  for (const Exact &exact : values) largest = std::max(largest, exact.scale);
  for (Exact &exact : values) exact.scale = largest;
  return values;
}

// Packing changes no bit, and an epilogue does to the result what the separate kernels would.
void CheckInference(const Device &device, const nntc_conv_method &method, nntc_conv conv, Floats expected) {
  const Scratch scratch(method.scratch_bytes(&device, &conv));
  const int64_t channels = conv.out_channels, count = static_cast<int64_t>(expected.size());
  Dice dice(count);
  const Floats terms = dice.Uniform(3 * channels), residual = dice.Uniform(count);
  Floats result = Poisoned(count), packed = Poisoned(method.pack ? method.packed_floats(&device, &conv) : 0);
  const nntc_normalization by = {channels, terms.data(), &terms[channels], &terms[2 * channels]};
  const bool normalizes = count % 3, adds = conv.groups == 1 && count % 5;
  const nntc_epilogue epilogue = {normalizes ? by.mean : nullptr,
                                  by.scale,
                                  by.shift,
                                  adds ? residual.data() : nullptr,
                                  result.data(),
                                  -0.5f,
                                  0.75f};
  if (normalizes) device.kernels->normalize(&by, expected.data(), expected.data(), count / channels);
  for (int64_t i = 0; i < count; i++) expected[i] = std::clamp(expected[i] + (adds ? residual[i] : 0), -0.5f, 0.75f);

  conv.result = result.data();
  conv.epilogue = &epilogue;
  if (!packed.empty()) {
    method.pack(&device, &conv, packed.data(), scratch.data());
    conv.packed_filter = packed.data();
  }
  method.run(&device, &conv, scratch.data());
  ASSERT_TRUE(result == expected) << "inference by " << method.name << " on " << device.Name();
}

void CheckDirection(nntc_conv conv, nntc_conv_direction direction, const Exacts &expected) {
  conv.direction = direction;
  for (const Device &device : AllDevices()) {
    const nntc_conv_method *method = nntc_conv_method_on(&device, &conv);
    if (device.blas && method != &nntc_conv_pointwise) continue;  // No other method calls OpenBLAS.
    const Scratch scratch(method->scratch_bytes(&device, &conv));
    Floats result = Poisoned(expected.size());
    conv.result = result.data();
    method->run(&device, &conv, scratch.data());
    ASSERT_TRUE(method == &nntc_conv_winograd ? Matches(result, OnTheLargestScale(expected), 16)
                                              : Matches(result, expected))
        << "direction " << direction << " by " << method->name << " on " << device.Name();
    if (direction == NNTC_CONV_FORWARD && method->applies_epilogue) CheckInference(device, *method, conv, result);
  }
}

void CheckLayer(const Layer &l, bool bias_and_relu = true) {
  SCOPED_TRACE(testing::Message() << "batch " << l.batch << ", " << l.groups << " groups of " << l.in_per_group
                                  << " to " << l.out_per_group << " channels, y " << l.y << ", x " << l.x);
  const int64_t ins = l.groups * l.in_per_group, outs = l.groups * l.out_per_group;
  Dice dice(ins + outs);
  const Floats x = dice.Uniform(l.batch * l.y.in * l.x.in * ins), bias = dice.Uniform(outs);
  const Floats dy = dice.Uniform(l.batch * l.y.Out() * l.x.Out() * outs);
  const Floats filter = dice.Uniform(outs * l.y.kernel * l.x.kernel * l.in_per_group);

  Exacts y(dy.size()), dx(x.size()), dfilter(filter.size());
  for (size_t i = 0; bias_and_relu && i < y.size(); i++) y[i] += bias[i % outs];
  ForEachProduct(l, [&](int64_t in, int64_t weight, int64_t out) {
    const double x_value = x[in], filter_value = filter[weight], dy_value = dy[out];
    y[out] += x_value * filter_value;
    dx[in] += dy_value * filter_value;
    dfilter[weight] += dy_value * x_value;
  });

  nntc_conv conv = {.window = {l.y.Window(), l.x.Window()},
                    .batch = l.batch,
                    .groups = l.groups,
                    .in_channels = ins,
                    .out_channels = outs,
                    .x = x.data(),
                    .dy = dy.data(),
                    .filter = filter.data()};
  CheckDirection(conv, NNTC_CONV_INPUT_GRADIENT, dx);
  CheckDirection(conv, NNTC_CONV_FILTER_GRADIENT, dfilter);
  conv.bias = bias_and_relu ? bias.data() : nullptr;
  conv.relu = bias_and_relu;
  CheckDirection(conv, NNTC_CONV_FORWARD, ReluIf(conv.relu, y));
}

void CheckRandomWindows(int64_t groups, int64_t in_per_group, int64_t out_per_group, int count) {
  Dice dice(groups * 10000 + in_per_group * 100 + out_per_group);
  for (int i = 0; i < count && !testing::Test::HasFailure(); i++) {
    CheckLayer({dice.Between(1, 3), groups, in_per_group, out_per_group, RandomAxis(dice), RandomAxis(dice)}, i % 2);
  }
}

TEST(Convolution, MatchesANaiveLoopOverRandomWindows) {
  CheckRandomWindows(1, 1, 1, 150);
  CheckRandomWindows(1, 3, 5, 100);
  for (int64_t channels : {8, 17, 33, 65}) {
    CheckRandomWindows(1, channels, 3, 10);
    CheckRandomWindows(1, 2, channels, 10);
  }
}

TEST(Convolution, KeepsGroupsApart) {
  CheckRandomWindows(2, 3, 5, 30);
  CheckRandomWindows(3, 9, 17, 10);
  CheckRandomWindows(4, 2, 1, 20);
}

TEST(Convolution, FiltersEachChannelAloneWhenDepthwise) {
  for (int64_t channels : {2, 4, 7, 8, 9, 16, 17, 33, 49, 64, 67}) CheckRandomWindows(channels, 1, 1, 10);
}

// The last tile of a row and the last vector of a pixel overlap those before them.
TEST(Convolution, TakesThreeByThreeDepthwiseFiltersInTiles) {
  Dice dice(9);
  for (int i = 0; i < 40 && !HasFailure(); i++) {
    const int64_t stride = dice.Between(1, 2), channels = dice.Between(16, i % 4 ? 33 : 80);
    const Axis y = {dice.Between(3, 11), 3, stride, 1, dice.Flip(), dice.Flip()};
    const Axis x = {3 * stride + i % 14, 3, stride, 1, dice.Flip(), dice.Flip()};
    CheckLayer({dice.Between(1, 2), channels, 1, 1, y, x}, i % 2);
  }
  CheckLayer({1, 16, 1, 1, Same3(1), Same3(3)});
  CheckLayer({2, 65, 1, 1, Same3(35, 2), Same3(31, 2)});  // Large enough to be prefetched.
}

TEST(Convolution, AllowsAChannelMultiplier) {
  CheckRandomWindows(5, 1, 2, 20);
  CheckRandomWindows(3, 1, 9, 10);
}

// A vector holds several groups, one, or a part of one.
TEST(Convolution, FillsVectorsWithNarrowGroups) {
  Dice dice(5);
  for (int i = 0; i < 40 && !HasFailure(); i++) {
    CheckRandomWindows(dice.Between(2, 9), dice.Between(1, 12), dice.Between(1, 12), 2);
  }
  for (int64_t width : {2, 3, 4, 5, 8, 16}) CheckRandomWindows(11, width, width, 2);
  for (int64_t taps = 5; taps <= 11; taps++) {
    for (int64_t width : {1, 2, 9}) CheckLayer({1, 17, width, width, {2, 2}, {12, taps, 1 + taps % 3 / 2, 1, 3, 2}});
  }
}

TEST(Convolution, CutsALargeDepthwiseImageIntoBlocks) {
  CheckLayer({1, 3, 1, 1, Same3(21), Same3(531)});
  CheckLayer({1, 9, 1, 1, Same3(61, 2), Same3(70, 2)});
  CheckLayer({1, 2, 2, 3, {19, 2, 1, 3}, {150, 5, 2, 1, 2, 2}}, false);
}

nntc_conv Describe(const Layer &l, nntc_conv_direction direction) {
  return {direction, {l.y.Window(), l.x.Window()}, l.batch,
          l.groups,  l.groups * l.in_per_group,    l.groups * l.out_per_group};
}

// The oracle is the same method on an image that was normalized before.
TEST(Convolution, NormalizesItsInputAsItReads) {
  std::set<const nntc_conv_method *> methods;
  for (const Layer &l :
       {Layer{1, 37, 1, 1, Same3(2), Same3(9)}, Layer{2, 13, 2, 2, {7, 5, 1, 1, 2, 2}, {9, 5, 1, 1, 2, 2}},
        Layer{1, 7, 3, 3, Same3(5, 2), Same3(9, 2)}, Layer{2, 3, 16, 19, Same3(7, 2), Same3(9, 2)}}) {
    const int64_t channels = l.groups * l.in_per_group, outs = l.groups * l.out_per_group,
                  pixels = l.batch * l.y.in * l.x.in;
    Dice dice(7);
    const Floats x = dice.Uniform(pixels * channels), dy = dice.Uniform(l.batch * l.y.Out() * l.x.Out() * outs);
    const Floats filter = dice.Uniform(outs * l.y.kernel * l.x.kernel * l.in_per_group),
                 terms = dice.Uniform(3 * channels);
    const nntc_normalization by = {channels, terms.data(), &terms[channels], &terms[2 * channels], true, 0.5};
    for (const Device &device : AllDevices()) {
      Floats normalized(x.size());
      device.kernels->normalize(&by, normalized.data(), x.data(), pixels);
      for (const nntc_conv_direction direction : {NNTC_CONV_FORWARD, NNTC_CONV_FILTER_GRADIENT}) {
        nntc_conv conv = Describe(l, direction);
        const nntc_conv_method *method = nntc_conv_method_for_prologue(&device, &conv);
        if (!method) continue;
        methods.insert(method);
        const auto run = [&](const Floats &image, const nntc_normalization *prologue) {
          Floats result = Poisoned(direction == NNTC_CONV_FORWARD ? dy.size() : filter.size());
          conv.x = image.data();
          conv.dy = dy.data();
          conv.filter = filter.data();
          conv.result = result.data();
          conv.prologue = prologue;
          method->run(&device, &conv, Scratch(method->scratch_bytes(&device, &conv)).data());
          return result;
        };
        EXPECT_EQ(run(x, &by), run(normalized, nullptr))
            << l.groups << " groups, direction " << direction << " on " << device.Name();
      }
    }
  }
  EXPECT_EQ(methods, (std::set{&nntc_conv_depthwise, &nntc_conv_thin}));
}

// A normalization whose terms and inputs are multiples of 1/8, so that it is exact and no ReLU is open by rounding.
struct ExactNorm {
  int64_t channels;
  Floats terms;  // The mean, scale, shift, coefficient and offset.
  int kind;      // 0 for none, then without a ReLU, with one, and with a ceiling.

  static Floats Eighths(Dice &dice, int64_t count) {
    Floats values(count);
    for (float &value : values) value = dice.Between(-12, 12) / 8.0f;
    return values;
  }
  ExactNorm(Dice &dice, int64_t channels)
      : channels(channels), terms(Eighths(dice, 5 * channels)), kind(dice.Between(0, 3)) {}

  double Term(int row, int64_t i) const { return terms[row * channels + i % channels]; }
  double Linear(const Floats &x, int64_t i) const { return (x[i] - Term(0, i)) * Term(1, i) + Term(2, i); }
  bool IsOpen(const Floats &x, int64_t i) const {
    return kind < 2 || (Linear(x, i) > 0 && (kind == 2 || Linear(x, i) < 1));
  }
  double Output(const Floats &x, int64_t i) const {
    return !kind ? x[i] : IsOpen(x, i) ? Linear(x, i) : Linear(x, i) > 0;
  }
  double InputGradient(const Floats &x, const Floats &dy, int64_t i) const {
    return !kind ? dy[i] : (IsOpen(x, i) * dy[i] + (x[i] - Term(0, i)) * Term(3, i) + Term(4, i)) * Term(1, i);
  }
  nntc_normalization_gradient For(const Floats &x) const {
    const float *t = terms.data();
    return {{channels, t, t + channels, t + 2 * channels, kind >= 2, kind == 3 ? 1.0f : 0},
            t + 3 * channels,
            t + 4 * channels,
            x.data()};
  }
};

void CheckFusedLayer(const Layer &l, Dice &dice) {
  const int64_t ins = l.groups * l.in_per_group, outs = l.groups * l.out_per_group,
                pixels = l.batch * l.y.Out() * l.x.Out();
  const ExactNorm before(dice, ins), behind(dice, outs);
  SCOPED_TRACE(testing::Message() << "batch " << l.batch << ", " << ins << " to " << outs << " channels, y " << l.y
                                  << ", x " << l.x << ", normalizations " << before.kind << " and " << behind.kind);
  const Floats x = ExactNorm::Eighths(dice, l.batch * l.y.in * l.x.in * ins),
               saved_y = ExactNorm::Eighths(dice, pixels * outs);
  const Floats dy = ExactNorm::Eighths(dice, pixels * outs), bias = dice.Uniform(outs, -100, 100);
  const Floats filter = dice.Uniform(outs * l.y.kernel * l.x.kernel * l.in_per_group);
  const bool has_bias = dice.Flip();

  std::vector<double> input(x.size()), gradient(dy.size());
  for (size_t i = 0; i < x.size(); i++) input[i] = before.Output(x, i);
  for (size_t i = 0; i < dy.size(); i++) gradient[i] = behind.InputGradient(saved_y, dy, i);
  Exacts y(dy.size()), dx(x.size()), dfilter(filter.size()), sums(ins), centered_sums(ins), mean(outs), variance(outs);
  for (size_t i = 0; has_bias && i < y.size(); i++) y[i] += bias[i % outs];
  ForEachProduct(l, [&](int64_t in, int64_t weight, int64_t out) {
    y[out] += input[in] * filter[weight];
    dx[in] += gradient[out] * filter[weight];
    dfilter[weight] += gradient[out] * input[in];
  });
  const auto add = [](Exact &sum, const Exact &term, double factor) {
    sum = {sum.value + term.value * factor, sum.scale + term.scale * std::fabs(factor)};
  };
  for (size_t i = 0; i < x.size(); i++) {
    add(sums[i % ins], dx[i], before.IsOpen(x, i));
    add(centered_sums[i % ins], dx[i], before.IsOpen(x, i) * (x[i] - before.Term(0, i)));
  }
  for (size_t i = 0; i < y.size(); i++) add(mean[i % outs], y[i], 1.0 / pixels);
  for (size_t i = 0; i < y.size(); i++) {
    const double distance = y[i].value - mean[i % outs].value;
    add(variance[i % outs], {distance * distance, (std::fabs(distance) + 1e-3) * (y[i].scale + mean[i % outs].scale)},
        1.0 / pixels);
  }

  const nntc_normalization_gradient input_norm = before.For(x), output_norm = behind.For(saved_y);
  for (const Device &device : AllDevices()) {
    SCOPED_TRACE(device.Name());
    for (const bool forward : {true, false}) {
      Floats result = Poisoned(forward ? y.size() : x.size()), filter_gradient = Poisoned(filter.size());
      Floats first = Poisoned(forward ? outs : ins), second = first;
      nntc_fused_conv fused = {Describe(l, forward ? NNTC_CONV_FORWARD : NNTC_CONV_INPUT_GRADIENT),
                               first.data(),
                               second.data(),
                               behind.kind ? &output_norm : nullptr,
                               filter_gradient.data(),
                               first.data(),
                               second.data()};
      fused.conv.x = x.data();
      fused.conv.dy = dy.data();
      fused.conv.filter = filter.data();
      fused.conv.bias = forward && has_bias ? bias.data() : nullptr;
      fused.conv.result = result.data();
      fused.conv.prologue = before.kind ? &input_norm.by : nullptr;
      if (device.blas) continue;
      ASSERT_TRUE(nntc_fused_conv_suits(&device, &fused.conv));
      nntc_fused_conv_run(&device, &fused, Scratch(nntc_fused_conv_scratch_bytes(&device, &fused.conv)).data());
      ASSERT_TRUE(Matches(result, forward ? y : dx));
      ASSERT_TRUE(forward || Matches(filter_gradient, dfilter));
      if (!forward && !before.kind) continue;
      ASSERT_TRUE(Matches(first, forward ? mean : sums, 16));
      ASSERT_TRUE(Matches(second, forward ? variance : centered_sums, 16));
    }
  }
}

TEST(FusedConvolution, MatchesANaiveLoopWhenDepthwise) {
  Dice dice(11);
  for (int trial = 0; trial < 80 && !HasFailure(); trial++) {
    const int64_t stride = 1 + trial % 2;
    const auto axis = [&] { return Axis{dice.Between(1, 9), 3, stride, 1, dice.Between(0, 2), dice.Between(0, 2)}; };
    const Layer l = {dice.Between(1, 3), 16 * dice.Between(1, 2), 1, 1, axis(), axis()};
    if (l.y.Slack() >= 0 && l.x.Slack() >= 0) CheckFusedLayer(l, dice);
  }
  // Tasks start in the middle of samples.
  for (const int64_t stride : {1, 2})
    CheckFusedLayer({3, 16, 1, 1, Same3(23 * stride, stride), Same3(25 * stride, stride)}, dice);
}

TEST(FusedConvolution, MatchesANaiveLoopWhenPointwise) {
  Dice dice(12);
  for (int trial = 0; trial < 30 && !HasFailure(); trial++) {
    CheckFusedLayer({dice.Between(1, 2),
                     1,
                     dice.Between(1, 70),
                     dice.Between(1, 70),
                     {dice.Between(1, 5), 1},
                     {dice.Between(1, 7), 1}},
                    dice);
  }
  // Several tasks of several blocks.
  CheckFusedLayer({3, 1, 8, 66, {15, 1}, {14, 1}}, dice);
  CheckFusedLayer({3, 1, 64, 16, {13, 1}, {15, 1}}, dice);
}

TEST(Convolution, SumsTheFilterGradientOfWideGroupsInBands) {
  CheckLayer({3, 2, 5, 17, Same3(23, 2), Same3(27, 2)}, false);
  CheckLayer({1, 3, 8, 18, Same3(13), {11, 2, 1, 2, 3, 0}}, false);
}

TEST(Convolution, HandlesOneByOneFilters) {
  for (int64_t channels : {1, 7, 16, 65}) {
    CheckLayer({2, 1, channels, 19, {5, 1}, {3, 1}});
    CheckLayer({2, 1, 19, channels, {5, 1}, {3, 1}}, false);
  }
}

TEST(Convolution, CutsALargeOneByOneFilterIntoBlocks) {
  for (int64_t pixels : {1, 2, 31}) CheckLayer({1, 1, 270, pixels % 2 ? 304 : 290, {1, 1}, {pixels, 1}}, false);
  for (int64_t pixels : {9, 15, 22}) CheckLayer({1, 1, 7, 16 * (pixels % 4), {1, 1}, {pixels, 1}}, false);
}

TEST(Convolution, DoesNotTakeAPaddedOrStridedOneByOneForAMatrixProduct) {
  CheckLayer({2, 1, 3, 5, {5, 1, 2}, {4, 1, 2}});
  CheckLayer({2, 1, 3, 5, {4, 1, 1, 1, 1, 0}, {4, 1}});
  CheckLayer({2, 1, 3, 5, {3, 1, 2, 1, 1, 1}, {3, 1, 2, 1, 1, 1}});  // As many outputs as inputs.
}

TEST(Convolution, CutsALargeFilterIntoBlocks) {
  const Axis five = {3, 5, 1, 1, 2, 2};
  CheckLayer({1, 1, 221, 19, five, five});
  CheckLayer({1, 1, 19, 221, five, five});
  CheckLayer({1, 2, 75, 70, Same3(3, 2), Same3(3)});
  CheckLayer({1, 523, 1, 1, {9, 9}, {10, 9}});
}

TEST(Convolution, RunsAlongThePixelsOfFewChannels) {
  Dice dice(3);
  for (int i = 0; i < 30 && !HasFailure(); i++) {
    Axis y = RandomAxis(dice), x = RandomAxis(dice);
    y.stride = x.stride = 1, x.in += 9;
    CheckLayer({2, 1, dice.Between(1, 7), dice.Between(1, 7), y, x}, i % 2);
  }
  CheckLayer({1, 1, 2, 6, Same3(23), Same3(99)});  // Several bands.
  CheckLayer({1, 1, 5, 2, {25, 5}, {99, 2}});
}

TEST(Convolution, TakesThreeByThreeFiltersByWinogradsMethod) {
  const Axis bare = {7, 3}, lopsided = {6, 3, 1, 1, 0, 4}, wide = {5, 3, 1, 1, 3, 1};
  CheckLayer({4, 1, 16, 16, Same3(8), Same3(8)});  // Several tasks, but too little work for a second thread.
  CheckLayer({3, 1, 33, 35, Same3(7), Same3(11)});
  CheckLayer({2, 1, 32, 48, bare, lopsided}, false);
  CheckLayer({1, 1, 50, 67, wide, Same3(8)});
  CheckLayer({5, 1, 41, 32, Same3(12), Same3(12)});  // Several blocks of tiles.
  CheckLayer({4, 1, 131, 139, Same3(4), Same3(4)});  // Several blocks of channels.
  CheckLayer({2, 1, 67, 49, Same3(2), Same3(18)});   // Small tiles.
}

// Blocks are cut differently for each batch. For the largest, the direct methods are the oracle.
TEST(Convolution, KeepsWinogradsScratchSmallAndItsBitsAtAnyBatchSize) {
  Dice dice(1);
  for (int trial = 0; trial < 200; trial++) {
    const nntc_kernels *kernels = AllKernels()[trial % AllKernels().size()];
    const nntc_device device = {.kernels = kernels, .thread_count = trial % 5 ? 2 : 7, .winograd = true};
    const nntc_window_axis axis = Same3(dice.Between(4, 30)).Window();
    nntc_conv conv = {static_cast<nntc_conv_direction>(dice.Between(0, 2)),
                      {axis, axis},
                      1,
                      1,
                      dice.Between(32, 600),
                      dice.Between(32, 600)};
    for (size_t before = 0; conv.batch < 70; conv.batch++) {
      const size_t bytes = nntc_conv_method_on(&device, &conv)->scratch_bytes(&device, &conv);
      ASSERT_GE(bytes, before) << "trial " << trial << ", batch " << conv.batch;
      ASSERT_LE(before = bytes, device.thread_count * 2.2 * (1 << 20)) << "trial " << trial << ", batch " << conv.batch;
    }
  }

  const int64_t side = 8, channels = 200, sample = side * side * channels;
  const nntc_window_axis axis = Same3(side).Window();
  const Floats x = dice.Uniform(17 * sample), filter = dice.Uniform(channels * 9 * channels);
  const auto run = [&](nntc_conv_direction direction, int64_t batch, const nntc_conv_method &method) {
    const Device &device = AllDevices()[AllDevices().size() / AllKernels().size() - 1];
    Floats result = Poisoned(direction == NNTC_CONV_FILTER_GRADIENT ? filter.size() : batch * sample);
    const nntc_conv conv = {direction, {axis, axis}, batch,         1,       channels,     channels,
                            x.data(),  x.data(),     filter.data(), nullptr, result.data()};
    method.run(&device, &conv, Scratch(method.scratch_bytes(&device, &conv)).data());
    return result;
  };
  for (const nntc_conv_direction direction : {NNTC_CONV_FORWARD, NNTC_CONV_INPUT_GRADIENT, NNTC_CONV_FILTER_GRADIENT}) {
    const bool for_filter = direction == NNTC_CONV_FILTER_GRADIENT;
    const Floats all = run(direction, 17, nntc_conv_winograd),
                 one = run(direction, for_filter ? 17 : 1, nntc_conv_winograd);
    const Floats direct = run(direction, 17, for_filter ? nntc_conv_patches : nntc_conv_direct);
    for (size_t i = 0; i < all.size(); i++) ASSERT_NEAR(all[i], direct[i], 1e-3) << "direction " << direction;
    EXPECT_TRUE(for_filter || std::equal(one.begin(), one.end(), all.begin())) << "direction " << direction;
  }
}

TEST(Convolution, CoversTheImageWhenThreadsShareItsPixels) {
  CheckLayer({5, 1, 3, 9, Same3(29), Same3(31)});
  CheckLayer({5, 1, 5, 7, Same3(47, 2), Same3(45, 2)}, false);
  CheckLayer({5, 19, 1, 1, Same3(29), Same3(31)});
  CheckLayer({5, 1, 11, 17, {29, 1}, {31, 1}});
}

}  // namespace
