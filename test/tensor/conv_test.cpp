// Convolution in all three directions. The tile and depthwise kernels are tested through it.
#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/conv/conv.h"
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

// The oracle is the plain convolution of an image that was normalized before.
TEST(Convolution, NormalizesADepthwiseLayersInputAsItReads) {
  const int64_t channels = 37, pixels = 18;
  Dice dice(7);
  const Floats x = dice.Uniform(pixels * channels), dy = dice.Uniform(x.size()), filter = dice.Uniform(9 * channels);
  const Floats mean = dice.Uniform(channels), scale = dice.Uniform(channels), shift = dice.Uniform(channels);
  const nntc_normalization by = {channels, mean.data(), scale.data(), shift.data(), true, 0.5};
  for (const Device &device : AllDevices()) {
    Floats normalized(x.size());
    device.kernels->normalize(&by, normalized.data(), x.data(), pixels);
    for (const nntc_conv_direction direction : {NNTC_CONV_FORWARD, NNTC_CONV_FILTER_GRADIENT}) {
      const auto run = [&](const Floats &image, const nntc_normalization *prologue) {
        Floats result = Poisoned(direction == NNTC_CONV_FORWARD ? x.size() : filter.size());
        nntc_conv conv = {direction,
                          {Same3(2).Window(), Same3(9).Window()},
                          1,
                          channels,
                          channels,
                          channels,
                          image.data(),
                          dy.data(),
                          filter.data(),
                          nullptr,
                          result.data()};
        conv.prologue = prologue;
        nntc_conv_depthwise.run(&device, &conv, Scratch(nntc_conv_depthwise.scratch_bytes(&device, &conv)).data());
        return result;
      };
      EXPECT_EQ(run(x, &by), run(normalized, nullptr)) << "direction " << direction << " on " << device.Name();
    }
  }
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
