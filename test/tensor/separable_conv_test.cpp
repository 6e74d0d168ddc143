// A MobileNet block in one pass, against three naive convolutions in double.
#include <algorithm>

#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "tensor/kernels/conv/separable.h"
}

namespace separable_conv {

using Doubles = std::vector<double>;

struct Block {
  int64_t batch, height, width;
  int64_t inputs, channels, outputs;  // Without inputs there is no expansion.
  int64_t stride = 1, padding = 1;
  int64_t first_kernel = 1, first_stride = 1;
};

nntc_window_axis AxisOver(int64_t in, int64_t kernel, int64_t stride, int64_t before, int64_t after) {
  return {in, (before + in + after - kernel) / stride + 1, kernel, stride, 1, before};
}

// It owns the data of one convolution.
struct Stage {
  Stage(Dice &dice, int64_t batch, int64_t groups, int64_t in, int64_t out, nntc_window window) {
    const int64_t depth = nntc_window_taps(&window) * in / groups;
    filter = dice.Uniform(out * depth, -2 / std::sqrt(depth), 2 / std::sqrt(depth));
    terms = dice.Uniform(2 * out);
    scales = dice.Flip() ? &terms[out] : nullptr;
    const float lows[] = {-1, 0, -INFINITY};
    epilogue = {.low = lows[dice.Between(0, 2)], .high = dice.Flip() ? 1.5F : INFINITY};
    conv = {NNTC_CONV_FORWARD, window, batch, groups, in, out};
    conv.filter = filter.data();
    conv.bias = dice.Flip() ? terms.data() : nullptr;
  }

  double Sum(const Doubles &x, int64_t pixel, int64_t out) const {
    const nntc_window_axis &ys = conv.window.y, &xs = conv.window.x;
    const int64_t ins = conv.in_channels / conv.groups, taps = ys.kernel * xs.kernel;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
      const int64_t row = pixel / xs.out % ys.out * ys.stride + tap / xs.kernel - ys.before;
      const int64_t column = pixel % xs.out * xs.stride + tap % xs.kernel - xs.before;
      if (row < 0 || row >= ys.in || column < 0 || column >= xs.in) continue;
      const double *from = &x[((pixel / xs.out / ys.out * ys.in + row) * xs.in + column) * conv.in_channels];
      const float *weights = &filter[(out * taps + tap) * ins];
      for (int64_t in = 0; in < ins; in++) sum += from[conv.groups > 1 ? out : in] * weights[in];
    }
    return sum * (scales ? scales[out] : 1) + (conv.bias ? conv.bias[out] : 0);
  }

  Doubles Apply(const Doubles &x) const {
    Doubles y(conv.batch * nntc_window_out_pixels(&conv.window) * conv.out_channels);
    for (int64_t i = 0; i < std::ssize(y); i++) {
      const double sum = Sum(x, i / conv.out_channels, i % conv.out_channels);
      y[i] = std::clamp<double>(sum + (epilogue.residual ? epilogue.residual[i] : 0), epilogue.low, epilogue.high);
    }
    return y;
  }

  Floats filter, terms;
  const float *scales;
  nntc_epilogue epilogue;
  nntc_conv conv;
};

std::deque<Stage> StagesOf(const Block &b, Dice &dice) {
  std::deque<Stage> stages;
  nntc_window window = {{.out = b.height}, {.out = b.width}};
  const auto add = [&](int64_t groups, int64_t in, int64_t out, int64_t kernel, int64_t stride, int64_t before) {
    window = {AxisOver(window.y.out, kernel, stride, before, kernel / 2),
              AxisOver(window.x.out, kernel, stride, before, kernel / 2)};
    stages.emplace_back(dice, b.batch, groups, in, out, window);
  };
  if (b.inputs) add(1, b.inputs, b.channels, b.first_kernel, b.first_stride, b.first_kernel / 2);
  add(b.channels, b.channels, b.channels, 3, b.stride, b.padding);
  add(1, b.channels, b.outputs, 1, 1, 0);
  return stages;
}

Floats Convolve(const Device &device, std::deque<Stage> &stages, const Floats &x, int64_t batch, bool packs) {
  const nntc_conv &last = stages.back().conv;
  Floats y = Poisoned(batch * nntc_window_out_pixels(&last.window) * last.out_channels);
  nntc_separable_conv block = {};
  std::deque<Floats> packed;
  nntc_conv *first = block.stages + NNTC_STAGES - stages.size(), *conv = first;
  for (const Stage &stage : stages) {
    *conv = stage.conv;
    block.scales[conv - block.stages] = stage.scales;
    conv->batch = batch;
    conv->epilogue = &stage.epilogue;
    if (packs) {
      packed.push_back(Poisoned(nntc_separable_packed_floats(&device, conv)));
      nntc_separable_pack(&device, conv, stage.scales, packed.back().data());
      conv->packed_filter = packed.back().data();
    }
    conv++;
  }
  first->x = x.data();
  stages.back().epilogue.result = block.stages[NNTC_PROJECTION].result = y.data();
  nntc_separable_run(&device, &block, Scratch(nntc_separable_scratch_bytes(&device, &block)).data());
  return y;
}

// Neither packing nor the batch changes a bit.
void Check(const Block &b, uint64_t seed) {
  SCOPED_TRACE(testing::Message() << "seed " << seed << ", " << b.channels << " channels");
  Dice dice(seed);
  std::deque<Stage> stages = StagesOf(b, dice);
  const Floats x = dice.Uniform(b.batch * b.height * b.width * stages.front().conv.in_channels);
  const Floats residual = dice.Uniform(b.batch * nntc_window_out_pixels(&stages.back().conv.window) * b.outputs);
  if (seed % 2) stages.back().epilogue.residual = residual.data();
  Doubles image(x.begin(), x.end());
  for (const Stage &stage : stages) image = stage.Apply(image);
  Exacts expected;
  for (const double value : image) expected.emplace_back(value, 4 + std::fabs(value));

  for (const Device &device : AllDevices()) {
    if (device.blas) continue;
    const Floats all = Convolve(device, stages, x, b.batch, false), one = Convolve(device, stages, x, 1, true);
    ASSERT_TRUE(Matches(all, expected, 16)) << device.Name();
    ASSERT_TRUE(std::equal(one.begin(), one.end(), all.begin())) << device.Name();
  }
}

TEST(SeparableConvolution, MatchesNaiveLoopsOverRandomBlocks) {
  Dice dice(1);
  for (uint64_t seed = 0; seed < 40 && !HasFailure(); seed++) {
    Block b = {dice.Between(1, 3),   dice.Between(2, 12), dice.Between(6, 15), dice.Between(0, 5),
               dice.Between(16, 40), dice.Between(1, 33), dice.Between(1, 2),  dice.Flip()};
    if (b.inputs && seed % 3 == 0) {
      b.first_kernel = dice.Between(1, 4);
      b.first_stride = dice.Between(1, 2);
      b.height *= b.first_stride;
      b.width *= b.first_stride;
    }
    Check(b, seed);
  }
}

TEST(SeparableConvolution, PassesBandsOfALargeImageThroughARing) {
  Check({2, 37, 50, 2, 72, 3}, 1);
  Check({1, 41, 45, 3, 96, 8, 2}, 2);
  Check({1, 70, 9, 0, 16, 16}, 3);
  Check({1, 75, 20, 3, 16, 4, 1, 1, 3, 2}, 4);
}

TEST(SeparableConvolution, SharesOutTheChannelsOfASmallImage) {
  Check({2, 7, 7, 64, 384, 64}, 1);
  Check({1, 9, 13, 33, 421, 45, 2}, 2);
  Check({1, 5, 8, 80, 200, 66}, 3);
}

TEST(SeparableConvolution, NeedsNoMoreScratchForASmallerBatch) {
  Dice dice(2);
  for (int trial = 0; trial < 50; trial++) {
    const nntc_device device = {AllKernels()[trial % AllKernels().size()], static_cast<int>(dice.Between(1, 8))};
    const std::deque<Stage> stages = StagesOf(
        {1, dice.Between(2, 40), dice.Between(3, 40), dice.Between(1, 30), dice.Between(16, 200), dice.Between(1, 30)},
        dice);
    nntc_separable_conv block = {{stages[0].conv, stages[1].conv, stages[2].conv}};
    for (size_t before = 0; block.stages[0].batch < 40;) {
      const size_t bytes = nntc_separable_scratch_bytes(&device, &block);
      ASSERT_GE(bytes, before) << "trial " << trial << ", batch " << block.stages[0].batch;
      before = bytes;
      for (nntc_conv &stage : block.stages) stage.batch++;
    }
  }
}

}  // namespace separable_conv
