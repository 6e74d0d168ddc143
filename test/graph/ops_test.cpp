// What ops add to their kernels: layouts, sharing among threads, constants, and the shapes that they refuse.
#include <algorithm>
#include <functional>

#include "test/graph/step.h"

namespace {

// Large enough that threads share even the cheapest op, in unequal parts.
const Shape kLarge = {7, 19, 29, 31};
const Shape kSmall = {2, 3, 2, 5};

size_t ChannelOf(const Shape &shape, size_t index) { return index / (shape.dims[2] * shape.dims[3]) % shape.dims[1]; }

// Runs the op on every table and thread count, with its input in either layout.
void CheckOp(const Shape &shape, const Floats &x, const std::function<Values(Step &, nntc_value)> &emit,
             const std::vector<Exacts> &expected, double roundings = 4) {
  for (const Device &device : AllDevices()) {
    if (device.blas) continue;
    Step s;
    ASSERT_OK(s.Compile(device, emit(s, s.Input(shape, x, device.thread_count == 2 ? kBatch : kChannelsLastState))));
    ASSERT_OK(s.Run());
    for (size_t i = 0; i < expected.size(); i++) {
      ASSERT_TRUE(Matches(s.Result(i), expected[i], roundings)) << "result " << i << " on " << device.Name();
    }
  }
}

TEST(Ops, SumsCoverEveryElementOnce) {
  const Floats x = Dice(1).Uniform(kLarge.Elements());
  Exacts by_channel(kLarge.dims[1]), by_column(kLarge.dims[3]), squares(1);
  for (size_t i = 0; i < x.size(); i++) {
    by_channel[ChannelOf(kLarge, i)] += x[i];
    by_column[i % by_column.size()] += x[i];
    squares[0] += 0.5 * x[i] * x[i];
  }
  const auto sums = [](Step &s, nntc_value x) {
    return Values{nntc_sum_by_channel(s.g, x), nntc_sum_by_column(s.g, x), nntc_sum_of_squares(s.g, x, 0.5)};
  };
  CheckOp(kLarge, x, sums, {by_channel, by_column, squares});
}

TEST(Ops, BatchNormalizationUsesTheBiasedVarianceOfTheWholeBatch) {
  constexpr double kEpsilon = 0.1;
  const int64_t channels = kLarge.dims[1];
  const double per_channel = static_cast<double>(kLarge.Elements()) / channels;
  Dice dice(1);
  const Floats gamma = dice.Uniform(channels), beta = dice.Uniform(channels);
  Floats x = dice.Uniform(kLarge.Elements());
  for (size_t i = 0; i < x.size(); i++) x[i] += 4.0 * i / x.size();  // So that each thread finds another mean.

  Exacts mean(channels), variance(channels), y;
  for (size_t i = 0; i < x.size(); i++) mean[ChannelOf(kLarge, i)] += x[i] / per_channel;
  for (size_t i = 0; i < x.size(); i++) {
    variance[ChannelOf(kLarge, i)] += std::pow(x[i] - mean[ChannelOf(kLarge, i)].value, 2) / per_channel;
  }
  for (size_t i = 0; i < x.size(); i++) {
    const size_t c = ChannelOf(kLarge, i);
    const double scale = gamma[c] / std::sqrt(variance[c].value + kEpsilon);
    y.push_back(SumOf({x[i] * scale, -mean[c].value * scale, beta[c]}));
  }
  const auto normalize = [&](Step &s, nntc_value x) {
    const nntc_statistics of_x = nntc_batch_statistics(s.g, x);
    return Values{of_x.mean, of_x.variance,
                  nntc_batch_norm(s.g, x, of_x, s.Input({channels}, gamma), s.Input({channels}, beta), kEpsilon)};
  };
  CheckOp(kLarge, x, normalize, {mean, variance, y}, 20);  // The square root of the 394 bands that are merged.
}

TEST(Ops, AdditionBroadcastsAxesOfSizeOne) {
  const Floats a = Dice(1).Uniform(kSmall.Elements()), b = Dice(2).Uniform(int64_t{3} * 5);
  Exacts sum;
  for (size_t i = 0; i < a.size(); i++) sum.push_back(double{a[i]} + b[ChannelOf(kSmall, i) * 5 + i % 5]);
  CheckOp(kSmall, a, [&](Step &s, nntc_value x) { return Values{nntc_add(s.g, x, s.Input({1, 3, 1, 5}, b))}; }, {sum});
}

TEST(Ops, ReshapeKeepsTheLogicalOrder) {
  const Floats x = Dice(1).Uniform(kLarge.Elements());
  const auto flatten = [](Step &s, nntc_value x) {
    return Values{nntc_reshape(s.g, x, Shape{7, 1, 1, int64_t{19} * 29 * 31})};
  };
  CheckOp(kLarge, x, flatten, {Exacts(x.begin(), x.end())}, 0);
}

TEST(Ops, PreprocessingRescalesTheBatchAndStandardizesEachSample) {
  const Floats x = {1, 2, 3, 6, 5, 5, 5, 5};
  const double deviation = std::sqrt(3.5);
  const auto preprocess = [](Step &s, nntc_value x) {
    return Values{nntc_rescale_to_unit(s.g, x, false), nntc_standardize(s.g, x, true), nntc_standardize(s.g, x, false)};
  };
  CheckOp({2, 2, 1, 2}, x, preprocess,
          {{0, 0.2, 0.4, 1, 0.8, 0.8, 0.8, 0.8},
           {-2 / deviation, -1 / deviation, 0, 3 / deviation, 0, 0, 0, 0},
           {-4 / deviation, -2 / deviation, 0, 6 / deviation, 0, 0, 0, 0}});
}

TEST(Ops, SoftmaxCrossEntropyAveragesOverSamplesAndTheOtherLossesOverElements) {
  const Shape shape = {2, 2, 1, 3};
  const Floats x = Dice(1).Uniform(12, -3, 3), label = {0, 1, 0, 1, 0, 0, 0.25, 0.25, 0.5, 0, 0, 1};
  Exact squared, softmax, sigmoid;
  for (size_t i = 0; i < x.size(); i++) {
    const double logit = x[i], p = 1 / (1 + std::exp(-logit));
    double row_total = 0;
    for (size_t j = 0; j < 3; j++) row_total += std::exp(double{x[i / 3 * 3 + j]});
    squared += std::pow(logit - label[i], 2) / 12;
    softmax += -label[i] * std::log(std::exp(logit) / row_total) / 2;
    sigmoid += -(label[i] * std::log(p) + (1 - label[i]) * std::log(1 - p)) / 12;
  }
  const auto losses = [&](Step &s, nntc_value x) {
    const nntc_value target = s.Input(shape, label);
    return Values{nntc_mean_squared_error(s.g, x, target),
                  nntc_softmax_cross_entropy(s.g, x, nntc_softmax(s.g, x), target),
                  nntc_sigmoid_cross_entropy(s.g, x, nntc_activate(s.g, x, NNTC_SIGMOID), target)};
  };
  CheckOp(shape, x, losses, {Exacts{squared}, Exacts{softmax}, Exacts{sigmoid}});
}

Floats DropoutMask(const Device &device, Home home, nntc_step step, uint64_t stream) {
  Step s;
  const nntc_value ones = s.Input(kLarge, Floats(kLarge.Elements(), 1), home);
  EXPECT_OK(s.Compile(device, {nntc_dropout(s.g, ones, 0.5, stream)}));
  EXPECT_OK(s.Run(step));
  return s.Result(0);
}

TEST(Dropout, DoesNotDependOnLayoutTableOrThreads) {
  const Floats expected = DropoutMask(AllDevices().front(), kBatch, {5, 6}, 7);
  for (const Device &device : AllDevices()) {
    if (device.blas) continue;
    EXPECT_TRUE(DropoutMask(device, kBatch, {5, 6}, 7) == expected) << device.Name();
    EXPECT_TRUE(DropoutMask(device, kChannelsLastState, {5, 6}, 7) == expected) << device.Name();
  }
}

TEST(Dropout, IsIndependentAcrossSeedsStepsStreamsAndSamples) {
  const Device &device = AllDevices().front();
  const Floats mask = DropoutMask(device, kBatch, {5, 6}, 7);
  Floats next_sample = mask;
  std::rotate(next_sample.begin(), next_sample.begin() + mask.size() / kLarge.dims[0], next_sample.end());
  for (const Floats &other : {DropoutMask(device, kBatch, {6, 6}, 7), DropoutMask(device, kBatch, {5, 7}, 7),
                              DropoutMask(device, kBatch, {5, 6}, 8), next_sample}) {
    double agreeing = 0;
    for (size_t i = 0; i < mask.size(); i++) agreeing += mask[i] == other[i];
    EXPECT_NEAR(agreeing, mask.size() / 2.0, 4 * std::sqrt(mask.size() / 4.0));
  }
}

// The gradient is row-major and the state is not, and the last device has several threads.
struct UpdateStep : Step {
  nntc_value State(double low) { return Input(kLarge, dice.Uniform(kLarge.Elements(), low, 1), kChannelsLastState); }

  Dice dice{1};
  const nntc_value weight = State(-1), first = State(-1), second = State(0.01);
  const nntc_value gradient = Input(kLarge, dice.Uniform(kLarge.Elements()));
};

TEST(Updates, SgdClipsOnlyAboveTheLimitAndDecaysAfterwards) {
  constexpr double kRate = 0.1, kMomentum = 0.9, kDecay = 0.3, kMaxNorm = 2;
  for (float norm : {1, 8}) {
    UpdateStep s;
    const nntc_update update = {s.weight, s.gradient, nntc_scalar(s.g, norm * norm), kMaxNorm, kDecay};
    nntc_sgd_update(s.g, &update, s.first, kMomentum);
    const Floats &w = s.inputs[s.weight], &velocity = s.inputs[s.first], &g = s.inputs[s.gradient];
    const double clip = norm > kMaxNorm ? kMaxNorm / (norm + 1e-6) : 1;
    Exacts expected;
    for (size_t i = 0; i < w.size(); i++) {
      expected.push_back(SumOf({w[i], -kRate * kMomentum * velocity[i], -kRate * clip * g[i], -kRate * kDecay * w[i]}));
    }
    ASSERT_OK(s.Compile(AllDevices().back(), {}));
    ASSERT_OK(s.Run({.learning_rate = kRate}));
    EXPECT_TRUE(Matches(w, expected)) << "norm " << norm;
  }
}

TEST(Updates, AdamCorrectsItsBiasAndPlacesEpsilonAsAsked) {
  constexpr double kRate = 0.1;
  for (auto [torch_ref, steps] : {std::pair{false, 1}, {false, 20}, {true, 1}, {true, 20}}) {
    const nntc_adam_settings adam = {0.9, 0.999, 0.01, 0.2, torch_ref};
    UpdateStep s;
    const nntc_update update = {s.weight, s.gradient};
    nntc_adam_update(s.g, &update, s.first, s.second, &adam);
    const Floats &w = s.inputs[s.weight], &first = s.inputs[s.first], &second = s.inputs[s.second],
                 &g = s.inputs[s.gradient];
    const double c1 = 1 - std::pow(adam.beta1, steps), c2 = std::sqrt(1 - std::pow(adam.beta2, steps));
    Exacts expected;
    for (size_t i = 0; i < w.size(); i++) {
      const double root = std::sqrt(adam.beta2 * second[i] + (1 - adam.beta2) * g[i] * g[i]);
      const double rate = kRate / c1 * (torch_ref ? 1 / (root / c2 + adam.epsilon) : c2 / (root + adam.epsilon));
      expected.push_back(SumOf(
          {w[i] * (1 - kRate * adam.weight_decay), -rate * adam.beta1 * first[i], -rate * (1 - adam.beta1) * g[i]}));
    }
    ASSERT_OK(s.Compile(AllDevices().back(), {}));
    ASSERT_OK(s.Run({.index = steps - 1, .learning_rate = kRate}));
    EXPECT_TRUE(Matches(w, expected)) << "torch_ref " << torch_ref << ", step " << steps;
  }
}

TEST(Updates, WaitForTheCheckEvenIfEmittedBeforeIt) {
  Step s;
  const nntc_value running = s.Input({2}, {4, 8}, kRowMajorState), loss = s.Input({1}, {NAN});
  nntc_running_average(s.g, running, s.Input({2}, {0, 4}), 0.75);
  nntc_require_finite(s.g, loss, "the loss");
  ASSERT_OK(s.Compile(AllDevices().front(), {}));

  EXPECT_FAILS(s.Run(), NNTC_NOT_FINITE, "the loss is NaN");
  EXPECT_EQ(s.inputs[running], (Floats{4, 8}));
  s.inputs[loss] = {1};
  EXPECT_OK(s.Run());
  EXPECT_EQ(s.inputs[running], (Floats{3, 7}));
}

void ExpectRefusal(const char *message, const std::function<nntc_value(nntc_graph *, nntc_value)> &emit) {
  Step s;
  const nntc_value x = nntc_graph_add_batch(s.g, kSmall, &nntc_dtype_fp32);
  EXPECT_EQ(emit(s.g, x), 0) << message;
  EXPECT_EQ(nntc_reshape(s.g, x, Shape{7}), 0);  // A second mistake must not replace the first.
  EXPECT_FAILS(s.g->status, NNTC_BAD_MODEL, message);
}

TEST(Graph, KeepsTheFirstShapeError) {
  static constexpr nntc_window_config kTall = {{3, 1}, {1, 1}, {1, 1}}, kOverpadded = {{1, 1}, {1, 1}, {1, 1}, {1, 0}};
  ExpectRefusal("cannot reshape 2:3:2:5 to 61", [](auto g, auto x) { return nntc_reshape(g, x, Shape{61}); });
  ExpectRefusal("2:3:2:5 and 2:3:2:4 differ", [](auto g, auto x) {
    return nntc_add(g, x, nntc_graph_add_batch(g, Shape{2, 3, 2, 4}, &nntc_dtype_fp32));
  });
  ExpectRefusal("a weight of shape 5:4", [](auto g, auto x) {
    return nntc_linear(g, x, nntc_graph_add_batch(g, Shape{5, 4}, &nntc_dtype_fp32), 0);
  });
  ExpectRefusal("larger than its input", [](auto g, auto x) { return nntc_max_pool(g, x, &kTall); });
  ExpectRefusal("nothing but padding", [](auto g, auto x) { return nntc_average_pool(g, x, &kOverpadded); });
  ExpectRefusal("a filter of shape 2:1:1:1", [](auto g, auto x) {
    return nntc_conv2d(g, x, nntc_graph_add_batch(g, Shape{2, 1, 1, 1}, &nntc_dtype_fp32), 0, &kOverpadded, 2);
  });
}

// The unfused ops, which have tests of their own, are the oracle. Some of gamma is negative, and some is zero.
TEST(PoolingBeforeNormalizing, GivesTheSameOutputAndGradients) {
  const struct {
    int64_t channels, side, kernel, padding;
    bool relu;
  } cases[] = {{3, 6, 2, 0, true}, {35, 7, 2, 0, false}, {17, 9, 3, 1, true}, {32, 24, 2, 0, true}};
  for (const auto &c : cases) {
    const auto results = [&](const Device &device, bool fuse) {
      Step step;
      nntc_graph *g = step.g;
      Dice dice(1);
      const Shape image = {5, c.channels, c.side, c.side};
      Floats scales = dice.Uniform(c.channels);
      scales[1] = 0;
      const Values in = {step.Input(image, dice.Uniform(image.Elements())), step.Input({c.channels}, scales),
                         step.Input({c.channels}, dice.Uniform(c.channels, 0.1, 1))};
      nntc_value y = nntc_batch_norm(g, in[0], nntc_batch_statistics(g, in[0]), in[1], in[2], 1e-3);
      const nntc_window_config window = {
          {c.kernel, c.kernel}, {2, 2}, {1, 1}, {c.padding, c.padding}, {c.padding, c.padding}};
      y = nntc_max_pool(g, c.relu ? nntc_activate(g, y, NNTC_RELU) : y, &window);
      const Shape pooled = nntc_shape_of(g, y);
      const nntc_value loss = nntc_mean_squared_error(g, y, step.Input(pooled, dice.Uniform(pooled.Elements())));
      if (fuse) {
        nntc_fuse(g);
        nntc_pool_before_normalizing(g);
      }
      Values out = {0, 0, 0, y};
      nntc_differentiate(g, loss, in.data(), in.size(), out.data());
      EXPECT_OK(step.Compile(device, out));
      EXPECT_OK(step.Run());
      EXPECT_EQ(std::any_of(g->ops.items, g->ops.items + g->ops.count,
                            [](const nntc_op &op) { return nntc_max_pooling_of(&op); }),
                !fuse);
      return std::vector<Floats>{step.Result(0), step.Result(1), step.Result(2), step.Result(3)};
    };
    for (const Device &device : AllDevices()) {
      if (device.blas || device.thread_count == 2) continue;
      SCOPED_TRACE(device.Name() + ", channels " + std::to_string(c.channels));
      const std::vector<Floats> fused = results(device, true), plain = results(device, false);
      EXPECT_EQ(fused[3], plain[3]);
      for (int i = 0; i < 3; i++) {
        Exacts expected;
        const float largest = std::max(*std::max_element(plain[i].begin(), plain[i].end()),
                                       -*std::min_element(plain[i].begin(), plain[i].end()));
        for (float value : plain[i]) expected.emplace_back(value, largest);
        EXPECT_TRUE(Matches(fused[i], expected, 16)) << "gradient " << i;
      }
    }
  }
}

}  // namespace
