// Every gradient rule against finite differences, through the passes that a real model goes through.
#include <algorithm>
#include <functional>

#include "test/graph/random_shapes.h"

extern "C" {
#include "graph/ops/axis_ops.h"
}

namespace {

using Function = std::function<nntc_value(Step &step, const Values &x)>;

// The function, applied to seeded inputs, followed by the mean squared distance from a seeded label.
struct Problem : Step {
  Problem(const std::vector<Shape> &shapes, const Function &function, int first_home) {
    Dice dice(1);
    for (const Shape &shape : shapes) {
      x.push_back(Input(shape, dice.Uniform(shape.Elements()), static_cast<Home>((first_home + x.size()) % 3)));
    }
    y = function(*this, x);
    const Shape shape = nntc_shape_of(g, y);
    label = Input(shape, dice.Uniform(shape.Elements()));
  }

  Floats Output() {
    EXPECT_OK(Run());
    return Result(0);
  }

  // Afterwards result i is the gradient of the loss with respect to x[i].
  void RunBackward(const Device &device) {
    const nntc_value loss = nntc_mean_squared_error(g, y, label);
    Values gradients(x.size());
    nntc_fuse(g);
    nntc_pool_before_normalizing(g);
    nntc_differentiate(g, loss, x.data(), x.size(), gradients.data());
    ASSERT_OK(Compile(device, gradients));
    ASSERT_THAT(gradients, testing::Not(testing::Contains(0)));
    ASSERT_OK(Run());
  }

  Values x;
  nntc_value y, label;
};

// The derivatives of the loss to either side of one element. The derivative lies between them where the loss is smooth,
// and is one of them next to a kink, so ReLU and max pooling need no specially chosen inputs.
struct Bracket {
  double low, high;
};

Bracket BracketDerivative(Problem &problem, const Floats &y, nntc_value source, size_t index) {
  constexpr float kStep = 0x1p-10;
  const Floats &label = problem.inputs[problem.label];
  float &x = problem.inputs[source][index];
  const float center = x;
  Bracket bracket = {INFINITY, -INFINITY};
  for (float moved_to : {center - kStep, center + kStep}) {
    x = moved_to;
    const Floats moved = problem.Output();
    double derivative = 0, rounding = 0;
    for (size_t i = 0; i < y.size(); i++) {
      if (moved[i] == y[i]) continue;
      const double weight = 2 * (double{y[i]} - label[i]) / y.size() / (double{moved_to} - center);
      derivative += weight * (double{moved[i]} - y[i]);
      rounding = std::hypot(rounding, weight * 4 * FLT_EPSILON * (1 + std::fabs(y[i])));
    }
    EXPECT_TRUE(std::isfinite(derivative));
    bracket.low = std::min(bracket.low, derivative - rounding);
    bracket.high = std::max(bracket.high, derivative + rounding);
  }
  x = center;
  return bracket;
}

std::vector<Bracket> BracketDerivatives(Problem &problem, nntc_value source) {
  const Floats y = problem.Output();
  std::vector<Bracket> brackets;
  for (size_t i = 0; i < problem.inputs[source].size(); i++) {
    brackets.push_back(BracketDerivative(problem, y, source, i));
  }
  return brackets;
}

testing::AssertionResult LiesIn(const Floats &gradient, const std::vector<Bracket> &brackets) {
  if (gradient.size() != brackets.size()) return testing::AssertionFailure() << "the size is " << gradient.size();
  // An output that moves by less than its last bit goes unseen, as in a saturated activation.
  double slack = 0;
  for (auto [low, high] : brackets) slack = std::max(slack, 2e-4 * std::fabs(low + high) / 2);
  for (size_t i = 0; i < gradient.size(); i++) {
    const auto [low, high] = brackets[i];
    if (gradient[i] >= low - slack && gradient[i] <= high + slack) continue;
    return testing::AssertionFailure() << "element " << i << " is " << gradient[i] << ", outside " << low << " to "
                                       << high;
  }
  return testing::AssertionSuccess();
}

// The differences come from an unfused forward pass. Each input takes a turn as a batch and as state of each layout.
void CheckGradients(const std::vector<Shape> &shapes, const Function &function) {
  const Device portable(&nntc_kernels_portable, 1, NNTC_BLAS_NEVER);
  Problem forward(shapes, function, kBatch);
  ASSERT_OK(forward.Compile(portable, {forward.y}));
  std::vector<std::vector<Bracket>> brackets;
  for (nntc_value source : forward.x) brackets.push_back(BracketDerivatives(forward, source));

  for (const Device &device : AllDevices()) {
    Problem problem(shapes, function, /*first_home=*/device.thread_count);
    ASSERT_NO_FATAL_FAILURE(problem.RunBackward(device));
    for (size_t i = 0; i < shapes.size(); i++) {
      ASSERT_TRUE(LiesIn(problem.Result(i), brackets[i])) << "of input " << i << " on " << device.Name();
    }
  }
}

void CheckAlsoWithRelu(const std::vector<Shape> &shapes, const Function &function) {
  CheckGradients(shapes, function);
  SCOPED_TRACE("with a ReLU behind it");
  CheckGradients(shapes, [&](Step &s, const Values &x) { return nntc_activate(s.g, function(s, x), NNTC_RELU); });
}

const Shape kImage = {2, 3, 5, 4};
constexpr nntc_window_config kSame = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
constexpr nntc_window_config kHalve = {{2, 2}, {2, 2}, {1, 1}};
constexpr nntc_window_config kLopsided = {{3, 2}, {2, 1}, {1, 1}, {2, 0}, {1, 1}};

TEST(Gradient, OfEveryActivation) {
  for (int activation = NNTC_RELU; activation <= NNTC_HARD_SWISH; activation++) {
    SCOPED_TRACE(testing::Message() << "activation " << activation);
    CheckGradients({kImage}, [&](Step &s, const Values &x) {
      return nntc_activate(s.g, x[0], static_cast<nntc_activation>(activation));
    });
  }
}

TEST(Gradient, OfActivationsWithParameters) {
  for (float alpha : {0.2f, -0.5f, 3.f}) {
    CheckGradients({kImage}, [&](Step &s, const Values &x) { return nntc_leaky_relu(s.g, x[0], alpha); });
    CheckGradients({kImage}, [&](Step &s, const Values &x) { return nntc_elu(s.g, x[0], alpha); });
    CheckGradients({kImage}, [&](Step &s, const Values &x) { return nntc_hard_sigmoid(s.g, x[0], alpha, 0.4f); });
  }
  CheckGradients({kImage, {3, 1, 1}}, [](Step &s, const Values &x) { return nntc_prelu(s.g, x[0], x[1]); });
}

TEST(Gradient, OfPowersAndRemainders) {
  for (auto how : {NNTC_POW, NNTC_FMOD}) {
    CheckGradients({{3, 4}, {4}}, [&](Step &s, const Values &x) {
      const nntc_value a = nntc_unary(s.g, NNTC_ADD_SCALAR, x[0], how == NNTC_POW ? 2 : -5);
      return nntc_binary(s.g, how, a, nntc_unary(s.g, NNTC_ADD_SCALAR, x[1], 2));
    });
  }
}

TEST(Gradient, OfOpsAlongAnAxis) {
  ForEachSeed(24, [](Dice &dice) {
    const Shape shape = RandomShape(dice, 1, 40);
    const int axis = static_cast<int>(dice.Between(0, shape.rank - 1));
    const int64_t length = shape.dims[axis], size = dice.Between(1, 7);
    const bool first = dice.Flip(), second = dice.Flip();
    const nntc_index_map map = {-2, 1, 0, 0, static_cast<nntc_pad_mode>(dice.Between(0, 3))};
    const nntc_resampling how = {static_cast<nntc_filter>(dice.Between(0, 2)),
                                 static_cast<nntc_coordinates>(dice.Between(0, 5)),
                                 NNTC_ROUND_DOWN,
                                 static_cast<float>(size) / static_cast<float>(length),
                                 -0.75f,
                                 {0.2f, 1.3f},
                                 first,
                                 second};
    CheckGradients({shape}, [&](Step &s, const Values &x) { return nntc_take_by_map(s.g, x[0], axis, size + 2, map); });
    CheckGradients({shape}, [&](Step &s, const Values &x) { return nntc_resize(s.g, x[0], axis, size, &how); });
    CheckGradients({shape}, [&](Step &s, const Values &x) { return nntc_cumsum(s.g, x[0], axis, first, second); });
    CheckGradients({shape}, [&](Step &s, const Values &x) {
      const nntc_value taken = nntc_take(s.g, x[0], s.Input({3}, {0, -1, 0}), axis);
      return nntc_scatter(s.g, taken, s.Input({3}, {1, -1, first ? 1.f : 2.f}), axis, 4, first);
    });
  });
}

TEST(Gradient, OfGroupNormalization) {
  for (int64_t groups : {1, 2, 6}) {
    CheckAlsoWithRelu({{2, 6, 3, 2}, {6}, {6}},
                      [&](Step &s, const Values &x) { return nntc_group_norm(s.g, x[0], x[1], x[2], groups, 1e-3); });
  }
  CheckGradients({{2, 4, 5}}, [](Step &s, const Values &x) { return nntc_group_norm(s.g, x[0], 0, 0, 2, 1e-3); });
}

TEST(Gradient, OfBinaryOpsThatBroadcastInBothDirections) {
  ForEachSeed(25, [](Dice &dice) {
    const Shape full = RandomShape(dice, 0, 48), a = Shrunk(dice, full), b = Shrunk(dice, full);
    CheckAlsoWithRelu({a, b}, [](Step &s, const Values &x) { return nntc_add(s.g, x[0], x[1]); });
    for (nntc_binary_op how : {NNTC_SUB, NNTC_MUL, NNTC_DIV, NNTC_MAXIMUM, NNTC_MINIMUM}) {
      SCOPED_TRACE(testing::Message() << "op " << how);
      CheckGradients({a, b}, [&](Step &s, const Values &x) {
        return nntc_binary(s.g, how, x[0], how == NNTC_DIV ? nntc_unary(s.g, NNTC_ADD_SCALAR, x[1], 2) : x[1]);
      });
    }
  });
}

TEST(Gradient, OfWhere) {
  ForEachSeed(25, [](Dice &dice) {
    const Shape full = RandomShape(dice, 0, 48), a = Shrunk(dice, full), b = Shrunk(dice, full), c = Shrunk(dice, full);
    const Floats signs = dice.Uniform(c.Elements());
    CheckGradients({a, b}, [&](Step &s, const Values &x) {
      return nntc_where(s.g, nntc_compare(s.g, NNTC_LESS, s.Input(c, signs), nntc_scalar(s.g, 0)), x[0], x[1]);
    });
  });
}

TEST(Gradient, OfMatrixProductsThatBroadcast) {
  ForEachSeed(25, [](Dice &dice) {
    const Shape leading = RandomShape(dice, 0, 12, 4), a = Shrunk(dice, leading), b = Shrunk(dice, leading);
    const bool turns_a = dice.Flip(), turns_b = dice.Flip();
    CheckGradients(
        {turns_a ? Appended(a, {3, 2}) : Appended(a, {2, 3}), turns_b ? Appended(b, {4, 3}) : Appended(b, {3, 4})},
        [&](Step &s, const Values &x) { return nntc_batch_matmul(s.g, x[0], turns_a, x[1], turns_b); });
  });
}

TEST(Gradient, OfReductionsAndSoftmaxAlongAnyAxis) {
  ForEachSeed(25, [](Dice &dice) {
    const Shape shape = RandomShape(dice, 1, 48);
    const int axis = static_cast<int>(dice.Between(0, shape.rank - 1));
    const auto axes = static_cast<unsigned>(dice.Between(1, (1 << shape.rank) - 1));
    CheckGradients({shape}, [&](Step &s, const Values &x) { return nntc_softmax_along(s.g, x[0], axis); });
    for (nntc_reducer reducer : {NNTC_SUM, NNTC_MEAN, NNTC_MIN, NNTC_MAX}) {
      CheckGradients({shape}, [&](Step &s, const Values &x) { return nntc_reduce_axes(s.g, reducer, x[0], axes); });
    }
  });
}

TEST(Gradient, OfPermuteSliceAndConcatAlongAnyAxis) {
  ForEachSeed(25, [](Dice &dice) {
    const Shape shape = RandomShape(dice, 1, 48);
    const int axis = static_cast<int>(dice.Between(0, shape.rank - 1));
    const nntc_axes order = RandomOrder(dice, shape.rank);
    CheckGradients({shape, shape}, [&](Step &s, const Values &x) {
      const nntc_value parts[] = {x[0], nntc_slice(s.g, x[1], axis, shape.dims[axis] / 2, 1), x[1]};
      return nntc_permute(s.g, nntc_concat(s.g, parts, 3, axis), order);
    });
  });
}

TEST(Gradient, OfLogAbsAndErf) {
  for (nntc_unary_op function : {NNTC_LOG, NNTC_ABS, NNTC_ERF}) {
    CheckGradients({{20}}, [&](Step &s, const Values &x) {
      return nntc_unary(s.g, function, nntc_unary(s.g, NNTC_ADD_SCALAR, x[0], function == NNTC_LOG ? 2 : 0), 0);
    });
  }
}

TEST(Gradient, OfSoftmax) {
  CheckGradients({{2, 2, 3, 19}}, [](Step &s, const Values &x) { return nntc_softmax(s.g, x[0]); });
}

TEST(Gradient, OfAdditionWithAndWithoutBroadcasting) {
  for (const Shape &b : {kImage, Shape{1, 3, 1, 1}, Shape{2, 1, 5, 1}, Shape{1, 1, 1, 4}, Shape{1, 1, 1, 1}}) {
    SCOPED_TRACE(nntc_shape_format(&b).text);
    CheckAlsoWithRelu({kImage, b}, [](Step &s, const Values &x) { return nntc_add(s.g, x[0], x[1]); });
  }
}

TEST(Gradient, OfScaling) {
  CheckGradients({kImage}, [](Step &s, const Values &x) { return nntc_scale(s.g, x[0], -1.5f); });
}

TEST(Gradient, OfReshape) {
  CheckGradients({kImage}, [](Step &s, const Values &x) { return nntc_reshape(s.g, x[0], Shape{2, 10, 2, 3}); });
}

TEST(Gradient, OfDropout) {
  CheckGradients({kImage}, [](Step &s, const Values &x) { return nntc_dropout(s.g, x[0], 0.4, 1); });
}

TEST(Gradient, OfLinear) {
  CheckAlsoWithRelu({{2, 2, 2, 9}, {17, 9}, {17}},
                    [](Step &s, const Values &x) { return nntc_linear(s.g, x[0], x[1], x[2]); });
  CheckGradients({{1, 1, 1, 1}, {1, 1}}, [](Step &s, const Values &x) { return nntc_linear(s.g, x[0], x[1], 0); });
}

TEST(Gradient, OfConvolution) {
  const struct {
    const char *name;
    int64_t filters, groups;
    nntc_window_config sliding;
  } layers[] = {{"plain", 5, 1, kSame},
                {"lopsided", 3, 1, kLopsided},
                {"dilated", 3, 1, {{2, 2}, {1, 2}, {3, 2}, {0, 3}, {1, 0}}},
                {"pointwise", 9, 1, {{1, 1}, {1, 1}, {1, 1}}},
                {"grouped", 6, 2, kSame},
                {"depthwise", 4, 4, kLopsided},
                {"multiplied", 8, 4, kHalve}};
  for (const auto &l : layers) {
    SCOPED_TRACE(l.name);
    const Shape filter = {l.filters, 4 / l.groups, l.sliding.kernel[0], l.sliding.kernel[1]};
    CheckAlsoWithRelu({{2, 4, 5, 4}, filter, {l.filters}}, [&](Step &s, const Values &x) {
      return nntc_conv2d(s.g, x[0], x[1], x[2], &l.sliding, l.groups);
    });
  }
}

TEST(Gradient, OfPooling) {
  for (auto pool : {nntc_max_pool, nntc_average_pool}) {
    for (const nntc_window_config &sliding : {kSame, kHalve, kLopsided}) {
      CheckGradients({kImage}, [&](Step &s, const Values &x) { return pool(s.g, x[0], &sliding); });
    }
  }
  for (auto pool : {nntc_global_max_pool, nntc_global_average_pool}) {
    CheckGradients({kImage}, [&](Step &s, const Values &x) { return pool(s.g, x[0]); });
  }
}

TEST(Gradient, OfMaxPoolingOverMoreCellsThanAByteCanNumber) {
  const nntc_window_config sliding = {{17, 19}, {1, 1}, {1, 1}};
  CheckGradients({{1, 1, 17, 19}}, [&](Step &s, const Values &x) {
    Floats lift_last(size_t{17} * 19);
    lift_last.back() = 2;
    return nntc_max_pool(s.g, nntc_add(s.g, x[0], s.Input({1, 1, 17, 19}, lift_last)), &sliding);
  });
}

nntc_value NormalizeByBatch(Step &s, nntc_value x, nntc_value gamma, nntc_value beta) {
  return nntc_batch_norm(s.g, x, nntc_batch_statistics(s.g, x), gamma, beta, 1e-3);
}

TEST(Gradient, OfBatchNormalizationFollowsTheBatchStatistics) {
  for (const Shape &shape : {kImage, Shape{7, 17, 1, 1}}) {
    CheckAlsoWithRelu({shape, {shape.dims[1]}, {shape.dims[1]}},
                      [](Step &s, const Values &x) { return NormalizeByBatch(s, x[0], x[1], x[2]); });
  }
}

TEST(Gradient, OfBatchNormalizationHoldsRunningStatisticsFixed) {
  CheckAlsoWithRelu({kImage, {3}, {3}}, [](Step &s, const Values &x) {
    const nntc_statistics running = {s.Input({3}, {0.1, -0.2, 0.3}), s.Input({3}, {0.5, 1, 2})};
    return nntc_batch_norm(s.g, x[0], running, x[1], x[2], 1e-3);
  });
}

TEST(Gradient, OfTheLosses) {
  const Shape shape = {2, 1, 1, 3};
  const Floats label = {0, 1, 0, 0.25, 0.25, 0.5};
  CheckGradients({shape},
                 [&](Step &s, const Values &x) { return nntc_mean_squared_error(s.g, x[0], s.Input(shape, label)); });
  CheckGradients({shape}, [&](Step &s, const Values &x) {
    return nntc_softmax_cross_entropy(s.g, x[0], nntc_softmax(s.g, x[0]), s.Input(shape, label));
  });
  CheckGradients({shape}, [&](Step &s, const Values &x) {
    return nntc_sigmoid_cross_entropy(s.g, x[0], nntc_activate(s.g, x[0], NNTC_SIGMOID), s.Input(shape, label));
  });
}

TEST(Gradient, AddsUpOverEveryReaderOfAValue) {
  CheckGradients({kImage, {3, 3, 3, 3}}, [](Step &s, const Values &x) {
    const nntc_value once = nntc_conv2d(s.g, x[0], x[1], 0, &kSame, 1);
    const nntc_value rectified = nntc_activate(s.g, once, NNTC_RELU);  // Must not be fused: `once` is read again.
    const nntc_value twice = nntc_conv2d(s.g, rectified, x[1], 0, &kSame, 1);
    return nntc_add(s.g, nntc_add(s.g, twice, once), nntc_add(s.g, x[0], x[0]));
  });
}

TEST(Gradient, FlowsThroughAResidualBlockInMixedLayouts) {
  CheckGradients({kImage, {3, 3, 3, 3}, {3}, {3}, {5, 12}, {5}}, [](Step &s, const Values &x) {
    nntc_value y = NormalizeByBatch(s, nntc_conv2d(s.g, x[0], x[1], 0, &kSame, 1), x[2], x[3]);
    y = nntc_activate(s.g, nntc_add(s.g, nntc_dropout(s.g, y, 0.25, 1), x[0]), NNTC_RELU);
    y = nntc_reshape(s.g, nntc_max_pool(s.g, y, &kHalve), Shape{2, 1, 1, 12});
    return nntc_linear(s.g, y, x[4], x[5]);
  });
}

int CountOps(const Step &s, const std::string &name) {
  const nntc_op *ops = s.g->ops.items;
  return static_cast<int>(
      std::count_if(ops, ops + s.g->ops.count, [&](const nntc_op &op) { return op.type->name == name; }));
}

// It has a squeeze-and-excite gate, a channel shuffle, and a linear layer on the channels as ConvNeXt has.
TEST(Gradient, FlowsThroughMobileBlocksWithoutTransposingImages) {
  const auto block = [](Step &s, const Values &x) {
    nntc_value y = nntc_activate(s.g, nntc_average_pool(s.g, x[0], &kSame), NNTC_HARD_SWISH);
    y = nntc_multiply(s.g, y, nntc_activate(s.g, nntc_global_average_pool(s.g, y), NNTC_HARD_SIGMOID));
    y = nntc_take_by_map(s.g, y, 1, 6, {0, 3, 2, 1, NNTC_PAD_EDGE});
    nntc_value tokens = nntc_permute(s.g, nntc_reshape(s.g, y, Shape{2, 6, 12}), {{0, 2, 1}});
    tokens = nntc_reshape(s.g, nntc_linear(s.g, tokens, x[1], 0), Shape{2, 3, 4, 6});
    y = nntc_add(s.g, nntc_permute(s.g, tokens, {{0, 3, 1, 2}}), y);
    return nntc_global_average_pool(s.g, nntc_multiply(s.g, y, y));
  };
  const std::vector<Shape> shapes = {{2, 6, 3, 4}, {6, 6}};
  CheckGradients(shapes, block);
  Problem problem(shapes, block, kBatch);
  ASSERT_NO_FATAL_FAILURE(problem.RunBackward(AllDevices().front()));
  EXPECT_EQ(CountOps(problem, "relayout"), 2) << "one for the input, and one for its gradient";
  EXPECT_EQ(CountOps(problem, "permute"), 0);
}

Exacts AtTheScaleOfTheLargest(const Floats &values) {
  float largest = 0;
  for (float value : values) largest = std::max(largest, std::fabs(value));
  Exacts exacts;
  for (float value : values) exacts.emplace_back(value, largest);
  return exacts;
}

// At this size one element moves the loss by less than the rounding of a batch mean does, so differences are of no use.
// The tests above vouch for one thread, and it vouches for the others.
TEST(Gradient, IsTheSameWhenThreadsShareTheOps) {
  const auto block = [](Step &s, const Values &x) {
    nntc_value y = nntc_conv2d(s.g, x[0], x[1], 0, &kSame, 9);
    y = NormalizeByBatch(s, nntc_activate(s.g, y, NNTC_TANH), x[2], x[3]);
    y = nntc_add(s.g, nntc_dropout(s.g, y, 0.25, 1), nntc_softmax(s.g, nntc_max_pool(s.g, x[0], &kSame)));
    return nntc_add(s.g, nntc_average_pool(s.g, y, &kHalve), nntc_global_max_pool(s.g, x[0]));
  };
  const std::vector<Shape> shapes = {{7, 9, 35, 33}, {9, 1, 3, 3}, {9}, {9}};
  Problem alone(shapes, block, kBatch);
  ASSERT_NO_FATAL_FAILURE(alone.RunBackward(AllDevices().front()));

  for (const Device &device : AllDevices()) {
    if (device.blas) continue;
    Problem shared(shapes, block, /*first_home=*/device.thread_count);
    ASSERT_NO_FATAL_FAILURE(shared.RunBackward(device));
    for (size_t i = 0; i < shapes.size(); i++) {
      // Only the order of the sums differs, but each runs over 8,000 pixels.
      EXPECT_TRUE(Matches(shared.Result(i), AtTheScaleOfTheLargest(alone.Result(i)), 32))
          << "of input " << i << " on " << device.Name();
    }
  }
}

TEST(Gradient, OfGroupNormalizationOfLargeImagesIsThatOfLayerNormalization) {
  const std::vector<Shape> shapes = {{2, 6, 150, 151}};
  Problem groups(
      shapes, [](Step &s, const Values &x) { return nntc_group_norm(s.g, x[0], 0, 0, 2, 1e-3); }, kBatch);
  const auto by_rows = [&](Step &s, const Values &x) {
    const Shape row = {shapes[0].Elements() / 4};
    return nntc_layer_norm(s.g, x[0], s.Input(row, Floats(row.Elements(), 1)), 0, 1e-3, true);
  };
  Problem rows(shapes, by_rows, kBatch);
  ASSERT_NO_FATAL_FAILURE(groups.RunBackward(AllDevices().back()));
  ASSERT_NO_FATAL_FAILURE(rows.RunBackward(AllDevices().back()));
  EXPECT_TRUE(Matches(groups.Result(0), AtTheScaleOfTheLargest(rows.Result(0)), 64));
}

}  // namespace
