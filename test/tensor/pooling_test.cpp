#include <algorithm>

#include "test/support/devices.h"
#include "test/support/floats.h"

namespace {

// Windows may overlap, tile or leave gaps, but none holds only padding.
nntc_window_axis RandomWindowAxis(Dice &dice) {
  for (;;) {
    const int64_t in = dice.Between(1, 9), kernel = dice.Between(1, 4);
    const int64_t stride = dice.Flip() ? kernel : dice.Between(1, 4), before = dice.Between(0, kernel - 1);
    const int64_t slack = before + in + dice.Between(0, kernel - 1) - kernel;
    if (slack >= 0) return {in, slack / stride + 1, kernel, stride, 1, before};
  }
}

int64_t Inputs(const nntc_pooling &p) { return p.window.y.in * p.window.x.in * p.channels; }
int64_t Outputs(const nntc_pooling &p) { return p.window.y.out * p.window.x.out * p.channels; }

// The indices of the inputs in one output's window, in reading order.
std::vector<int64_t> CellsOf(const nntc_pooling &p, int64_t output) {
  const nntc_window_axis &y = p.window.y, &x = p.window.x;
  const int64_t pixel = output / p.channels;
  const int64_t top = pixel / x.out * y.stride - y.before, left = pixel % x.out * x.stride - x.before;
  std::vector<int64_t> cells;
  for (int64_t row = top; row < top + y.kernel; row++) {
    for (int64_t column = left; column < left + x.kernel; column++) {
      if (row < 0 || row >= y.in || column < 0 || column >= x.in) continue;
      cells.push_back((row * x.in + column) * p.channels + output % p.channels);
    }
  }
  return cells;
}

// Full of ties, and all below zero, so that padding would win if it counted.
Floats FewNegativeLevels(Dice &dice, int64_t count) {
  Floats values(count);
  for (float &value : values) value = dice.Between(-4, -1);
  return values;
}

void CheckMaxPool(const nntc_kernels &kernels, const nntc_pooling &p, const Floats &x) {
  const Floats dy = Dice(1).Uniform(Outputs(p));
  Floats expected_y(Outputs(p));
  Exacts expected_dx(Inputs(p));
  for (int64_t i = 0; i < Outputs(p); i++) {
    const std::vector<int64_t> cells = CellsOf(p, i);
    const int64_t first_largest =
        *std::max_element(cells.begin(), cells.end(), [&](auto a, auto b) { return x[a] < x[b]; });
    expected_y[i] = x[first_largest];
    expected_dx[first_largest] += dy[i];
  }

  const Scratch argmax(Outputs(p) * (p.wide_argmax ? sizeof(float) : 1));
  for (void *wanted_winners : {static_cast<void *>(nullptr), argmax.data()}) {
    Floats y = Poisoned(Outputs(p));
    kernels.max_pool(&p, y.data(), wanted_winners, x.data());
    ASSERT_EQ(y, expected_y);
  }
  Floats dx = Poisoned(Inputs(p));
  kernels.pool_gradient(&p, dx.data(), dy.data(), argmax.data());
  ASSERT_TRUE(Matches(dx, expected_dx));
}

FOR_EVERY_TABLE(Pooling);

TEST_P(Pooling, MaxSendsTheGradientToTheFirstOfEqualMaxima) {
  for (int seed = 0; seed < 200; seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    const nntc_pooling p = {
        {RandomWindowAxis(dice), RandomWindowAxis(dice)}, dice.Between(1, 2 * kernels.lanes + 1), dice.Flip()};
    ASSERT_NO_FATAL_FAILURE(CheckMaxPool(kernels, p, FewNegativeLevels(dice, Inputs(p))));
  }
}

TEST_P(Pooling, ArgmaxReachesTheLastElementOfALargeWindow) {
  for (int64_t side : {16, 17}) {  // 256 cells are the most that a byte can number.
    SCOPED_TRACE(testing::Message() << "side " << side);
    const nntc_window_axis axis = {side + 1, 2, side, 1, 1, 0};
    const nntc_pooling p = {{axis, axis}, kernels.lanes + 1, side > 16};
    Floats x = Dice(side).Uniform(Inputs(p));
    CheckMaxPool(kernels, p, x);
    std::sort(x.begin(), x.end());
    CheckMaxPool(kernels, p, x);
  }
}

TEST_P(Pooling, MaxPassesOnANanFromAnyCellToItsChannelAlone) {
  const nntc_window_axis axis = {2, 1, 2, 2, 1, 0};
  const nntc_pooling p = {{axis, axis}, kernels.lanes + 1};
  for (int64_t at = 0; at < Inputs(p); at++) {
    Floats x = Dice(at).Uniform(Inputs(p)), y(p.channels);
    x[at] = NAN;
    kernels.max_pool(&p, y.data(), nullptr, x.data());
    for (int64_t c = 0; c < p.channels; c++) ASSERT_EQ(std::isnan(y[c]), c == at % p.channels) << "NaN at " << at;
  }
}

TEST_P(Pooling, AverageLeavesThePaddingOutOfTheCount) {
  for (int seed = 0; seed < 200; seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    const nntc_pooling p = {{RandomWindowAxis(dice), RandomWindowAxis(dice)}, dice.Between(1, 2 * kernels.lanes + 1)};
    const Floats x = dice.Uniform(Inputs(p)), dy = dice.Uniform(Outputs(p));
    Exacts expected_y(Outputs(p)), expected_dx(Inputs(p));
    for (int64_t i = 0; i < Outputs(p); i++) {
      const std::vector<int64_t> cells = CellsOf(p, i);
      for (int64_t cell : cells) {
        expected_y[i] += double{x[cell]} / cells.size();
        expected_dx[cell] += double{dy[i]} / cells.size();
      }
    }

    Floats y = Poisoned(Outputs(p)), dx = Poisoned(Inputs(p));
    kernels.average_pool(&p, y.data(), x.data());
    kernels.pool_gradient(&p, dx.data(), dy.data(), nullptr);
    ASSERT_TRUE(Matches(y, expected_y));
    ASSERT_TRUE(Matches(dx, expected_dx));
  }
}

TEST_P(Pooling, GlobalMaxSplitsTheGradientAmongEqualMaxima) {
  Dice dice(1);
  for (int64_t channels : OddSizes()) {
    const int64_t pixels = dice.Between(1, 9), count = pixels * channels;
    const Floats x = FewNegativeLevels(dice, count), dy = dice.Uniform(channels);
    Floats y(channels, -INFINITY), dx = Poisoned(count);
    std::vector<double> ties(channels);
    Exacts expected(count);
    for (int64_t i = 0; i < count; i++) y[i % channels] = std::max(y[i % channels], x[i]);
    for (int64_t i = 0; i < count; i++) ties[i % channels] += x[i] == y[i % channels];
    for (int64_t i = 0; i < count; i++) {
      expected[i] = x[i] == y[i % channels] ? dy[i % channels] / ties[i % channels] : 0;
    }

    kernels.global_max_gradient(dx.data(), dy.data(), x.data(), y.data(), pixels, channels);
    ASSERT_TRUE(Matches(dx, expected, 1)) << channels << " channels";
  }
}

}  // namespace
