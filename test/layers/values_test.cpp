// What a layer's keys do to its values, against numbers worked out by hand or in plain loops.
#include <algorithm>
#include <cmath>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

const std::string kTrainable = "[Model] batch_size=2 loss=mse [Optimizer] type=sgd learning_rate=1 ";

auto IsNear(const Floats &expected) { return testing::Pointwise(testing::FloatNear(1e-5f), expected); }

Floats Output(const std::string &layers, const Floats &input) {
  return Compiled(kTrainable + layers).Predict({input})[0];
}

struct Moments {
  double mean = 0, variance = 0;
};

Moments MomentsOf(const Floats &values) {
  Moments moments;
  for (double value : values) moments.mean += value / values.size();
  for (double value : values) moments.variance += std::pow(value - moments.mean, 2) / values.size();
  return moments;
}

TEST(Padding, GoesWhereEachSyntaxSays) {
  // The filter adds 1 to its top left cell, so the result is the padded image less its last row and column, plus 1.
  const std::pair<const char *, Floats> cases[] = {
      {"valid", {2}},
      {"same", {2, 3, 4, 5}},  // The odd cell goes after.
      {"1", {1, 1, 1, 1, 2, 3, 1, 4, 5}},
      {"1,0", {1, 2, 4}},
      {"0,1", {1, 2, 3}},
      {"1,0,0,2", {1, 1, 1, 2, 3, 1}},
      {"0,1,2,0", {1, 1, 2, 1, 1, 4}},
  };
  for (const auto &[padding, expected] : cases) {
    Model model =
        Compiled(kTrainable + "[conv] type=conv2d input_shape=2:2 filters=1 kernel_size=2,2 padding=" + padding);
    model.SetWeights({{"conv.weight", {{1, 1, 2, 2}, {1, 0, 0, 0}}}, {"conv.bias", {{1}, {1}}}});
    EXPECT_EQ(model.Predict({{1, 2, 3, 4}})[0], expected) << padding;
  }
}

TEST(Padding, NeverCountsInPooling) {
  const std::string pool = "[pool] type=pooling2d input_shape=2:2 pool_size=2,2 padding=same pooling=";
  EXPECT_THAT(Output(pool + "max", {-1, -2, -3, -4}), IsNear({-1, -2, -3, -4}));
  EXPECT_THAT(Output(pool + "average", {1, 2, 3, 4}), IsNear({2.5, 3, 3.5, 4}));
}

TEST(Input, NormalizationCanSpanTheWholeBatch) {
  const std::string input = "[in] type=input input_shape=2 normalization=true per_sample=false";
  EXPECT_THAT(Output(input, {-2, 0, 2, 6}), IsNear({0, 0.25, 0.5, 1}));
  EXPECT_THAT(Output(input, {3, 3, 3, 3}), IsNear({0, 0, 0, 0}));
}

TEST(Input, StandardizationGivesEachSampleAVarianceOfItsSizeOrOfOne) {
  const std::string input = "[in] type=input input_shape=2:2 standardization=true ";
  const Floats samples = {1, 3, 1, 3, 50, 50, 10, 10};
  EXPECT_THAT(Output(input + "unit_variance=false", samples), IsNear({-2, 2, -2, 2, 2, 2, -2, -2}));
  EXPECT_THAT(Output(input, samples), IsNear({-1, 1, -1, 1, 1, 1, -1, -1}));
  EXPECT_THAT(Output(input, {7, 7, 7, 7}), IsNear({0, 0, 0, 0}));
}

TEST(Shaping, KeepsTheLogicalOrderOfChannelsLastImages) {
  // Pooling single cells changes no value, but has the image stored channels last.
  const std::string pool = " type=pooling2d pooling=max pool_size=1,1 ", first = "[first] input_shape=2:3:4" + pool;
  const Floats images = RandomArray({2, 2, 3, 4}, 0).values;
  EXPECT_EQ(Output(first + "flatten=true", images), images);
  EXPECT_EQ(Output(first + "[flat] type=flatten start_dimension=2 [second]" + pool, images), images);
  EXPECT_EQ(Output(first + "[turned] type=reshape target_shape=4:2:3 [second]" + pool, images), images);
}

TEST(Addition, BroadcastsLaterInputsAlongAxesOfSizeOne) {
  Model model = Compiled(kTrainable +
                         "[Model] input_layers=x,channels,columns [x] type=input input_shape=2:2:2 "
                         "[channels] type=input input_shape=2:1:1 [columns] type=input input_shape=2 "
                         "[sum] type=addition input_layers=x,channels,columns");
  EXPECT_EQ(model.Predict({{1, 2, 3, 4, 5, 6, 7, 8}, {10, 20}, {100, 200}})[0],
            Floats({111, 212, 113, 214, 125, 226, 127, 228}));
}

TEST(BatchNorm, KeepsOneRunningStatisticForEachIndexOfItsAxis) {
  const struct {
    const char *keys;
    size_t size, stride;  // Of that axis.
  } cases[] = {{"input_shape=2:3:4", 2, 12},
               {"input_shape=1:6:4", 4, 1},
               {"input_shape=2:3:4 axis=2", 3, 4},
               {"input_shape=2:3:4 axis=3", 4, 1},
               {"input_shape=1:6:4 axis=1", 1, 24}};
  for (const auto &[keys, size, stride] : cases) {
    SCOPED_TRACE(keys);
    Model model =
        Compiled(kTrainable + "[Optimizer] learning_rate=0 [bn] type=batch_normalization momentum=0.75 " + keys);
    const Floats x = RandomArray({48}, 1).values;
    model.SetWeights(model.Weights());  // An explicit momentum holds over loaded statistics.
    model.Step({x}, {x});

    Batch by_index(size);
    for (size_t i = 0; i < x.size(); i++) by_index[i / stride % size].push_back(x[i]);
    Floats mean, variance, y;
    for (const Floats &values : by_index) {
      mean.push_back(0.25 * MomentsOf(values).mean);
      variance.push_back(0.75 + 0.25 * MomentsOf(values).variance);
    }
    for (size_t i = 0; i < x.size(); i++) {
      y.push_back((x[i] - mean[i / stride % size]) / std::sqrt(variance[i / stride % size] + 0.001));
    }
    EXPECT_THAT(model.Weights()["bn.running_mean"].values, IsNear(mean));
    EXPECT_THAT(model.Weights()["bn.running_var"].values, IsNear(variance));
    EXPECT_THAT(model.Predict({x})[0], IsNear(y));
  }
}

TEST(BatchNorm, WhenFrozenUsesItsRunningStatisticsAndPassesGradientsOn) {
  Model model = Compiled(kTrainable +
                         "[fc] type=fully_connected input_shape=1 unit=1 disable_bias=true weight_initializer=ones "
                         "[bn] type=batch_normalization epsilon=1 trainable=false");
  model.SetWeights({{"bn.running_mean", {{1}, {1}}}, {"bn.running_var", {{1}, {3}}}});
  NamedArrays expected = model.Weights();
  // y = (w x - 1) / 2 is 1 and 2, so the gradient of w is the mean of y x, which is 6.5.
  EXPECT_EQ(model.Step({{3, 5}}, {{0, 0}}), 2.5);
  expected["fc.weight"].values = {1 - 6.5};
  EXPECT_EQ(model.Weights(), expected);
}

const std::string kDropout = kTrainable + "[drop] type=dropout input_shape=20000 dropout_rate=0.75 ";
const Batch kOnes = {Floats(20000, 1)}, kZeros = {Floats(20000, 0)};

TEST(Dropout, InTrainingKeepsAShareAndScalesItUp) {
  // A quarter of the values become 4. The mean square is then 4, and their mean square distance from 4 is 12.
  EXPECT_NEAR(Compiled(kDropout).Step(kOnes, kZeros), 4, 0.2);
  EXPECT_NEAR(Compiled(kDropout).Step(kOnes, {Floats(20000, 4)}), 12, 0.2);
  EXPECT_EQ(Compiled(kDropout + "dropout_rate=1").Step(kOnes, kZeros), 0);
  EXPECT_EQ(Compiled(kDropout + "dropout_rate=0.001").Step(kOnes, kOnes), 0);
}

TEST(Dropout, DrawsItsMaskFromTheSeedAndTheStep) {
  Model model = Compiled(kDropout);
  const double first = model.RandomStep(1, 0);
  EXPECT_NE(model.RandomStep(1, 0), first);
  EXPECT_EQ(Compiled(kDropout).RandomStep(1, 0), first);
  EXPECT_NE(Compiled(kDropout + "[Model] seed=1").RandomStep(1, 0), first);
}

TEST(Dropout, DoesNothingOutsideTraining) {
  const TempFolder folder;
  const Array ones = {{1, 20000}, kOnes[0]};
  Model model = Compiled(kDropout + Dataset(folder, "test_set", ones, ones));
  EXPECT_EQ(model.Predict(kOnes), kOnes);
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).loss, 0);
}

TEST(Initializers, HaveTheVarianceThatTheirFansGive) {
  const struct {
    const char *keys, *weight;
    double in, out;
  } layers[] = {
      {"type=fully_connected input_shape=50 unit=200 weight_initializer=", "l.weight", 50, 200},
      {"type=fully_connected input_shape=1 unit=9000 weight_initializer=", "l.weight", 9000, 9000},
      {"type=fully_connected input_shape=2 unit=9000 bias_initializer=", "l.bias", 9000, 9000},
      {"type=conv2d input_shape=20:3:2 filters=80 kernel_size=3,2 weight_initializer=", "l.weight", 120, 480},
      {"type=conv2d input_shape=50:200 filters=1 kernel_size=50,200 weight_initializer=", "l.weight", 50, 200},
  };
  for (const auto &[keys, weight, in, out] : layers) {
    const std::pair<std::string, double> variances[] = {
        {"lecun_normal", 1 / in}, {"lecun_uniform", 1 / in / 3},      {"xavier_normal", 2 / (in + out)},
        {"he_normal", 2 / in},    {"xavier_uniform", 2 / (in + out)}, {"he_uniform", 2 / in}};
    for (const auto &[name, variance] : variances) {
      SCOPED_TRACE(keys + name);
      const Floats values = Compiled(kTrainable + "[l] " + keys + name).Weights()[weight].values;
      const double deviation = std::sqrt(variance), largest = *std::max_element(values.begin(), values.end());
      EXPECT_NEAR(MomentsOf(values).mean / deviation, 0, 0.05);
      EXPECT_NEAR(MomentsOf(values).variance / variance, 1, 0.07);
      // A uniform value ends at the root of 3 deviations, and a normal one is not truncated.
      if (name.ends_with("uniform")) {
        EXPECT_NEAR(largest / deviation, std::sqrt(3), 0.01);
      } else {
        EXPECT_GT(largest / deviation, 3);
      }
    }
  }
}

TEST(Initializers, DependOnTheSeedAndTheNameButNotOnOtherLayers) {
  const std::string a = kTrainable + "[a] type=fully_connected input_shape=3 unit=3 ";
  const std::string b = "[b] type=fully_connected unit=3 ";
  NamedArrays weights = Compiled(a + b).Weights();
  EXPECT_NE(weights["a.weight"], weights["b.weight"]);
  EXPECT_EQ(weights["a.bias"].values, Floats(3, 0));
  EXPECT_EQ(Compiled(a + "[between] type=fully_connected unit=3 " + b).Weights()["b.weight"], weights["b.weight"]);
  EXPECT_NE(Compiled(a + b + "[Model] seed=1").Weights()["b.weight"], weights["b.weight"]);
}

}  // namespace
