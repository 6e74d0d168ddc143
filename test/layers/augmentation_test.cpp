// An augmentation that moves pixels moves a label that has pixels, and no other.
#include <cmath>
#include <numeric>
#include <set>

#include "test/support/budgets.h"
#include "test/support/tensors.h"

namespace augmentation {

const std::string kStart =
    "[Model] batch_size=8 loss=mse [Optimizer] type=sgd learning_rate=0 [in] type=input input_shape=2:4:6 ";
const std::string kFlip = "[flip] type=preprocess_flip ",
                  kShift = "[shift] type=preprocess_translate random_translate=0.4 ",
                  kCrop = "[crop] type=preprocess_crop padding=1,2 min_scale=0.5 ";

// Each of these models commutes with the movement, so its prediction is a perfect label if both move alike.
TEST(Augmentation, MovesALabelWithItsImage) {
  const std::string pointwise = "[conv] type=conv2d filters=3 kernel_size=1,1 ",
                    last = "[last] type=permute direction=2,3,1 ";
  for (const std::string &moves : {kFlip, kShift, kFlip + kShift, kCrop, kCrop + kFlip}) {
    for (const std::string &rest :
         {std::string(), pointwise, pointwise + "flatten=true", pointwise + last,
          last + "[dense] type=fully_connected unit=5", last + "[rows] type=reshape target_shape=1:24:2",
          last + "[both] type=concat axis=3 input_layers=last,last",
          last + "[one] type=slice axis=3 start_index=2 end_index=3", last + "[mean] type=reduce_mean axis=3",
          last + "[one] type=reduce_sum axis=3 [both] type=concat axis=3 input_layers=one,last",
          std::string("[turn] type=permute direction=2,1,3 [one] type=slice axis=2 start_index=1 end_index=2"),
          std::string("[turn] type=permute direction=3,1,2")}) {
      Model model = Compiled(kStart + moves + rest);
      const Batch x = model.RandomBatch(NNTC_PORT_INPUT, 8, 1);
      EXPECT_NEAR(model.Step(x, model.Predict(x)), 0, 1e-10) << moves << rest;
    }
  }
}

TEST(Augmentation, FlipsClassesOfPixelsAndLabelsOfAnotherResolution) {
  for (const std::string rest :
       {"[last] type=permute direction=2,3,1 activation=softmax [Model] loss=kld", "[columns] type=reduce_sum axis=2",
        "[pool] type=pooling2d pooling=max pool_size=2,2 stride=2,2"}) {
    Model model = Compiled(kStart + kFlip + rest);
    const Batch x = model.RandomBatch(NNTC_PORT_INPUT, 8, 1);
    EXPECT_NEAR(model.Step(x, model.Predict(x)), 0, 1e-5) << rest;
  }
}

// The dense layer outputs its bias, which equals the label as it was given.
double LossOfABias(const std::string &more, const Floats &bias, const Floats &label) {
  Model model = Compiled(kStart + kFlip + "flatten=true [dense] type=fully_connected weight_initializer=zeros unit=" +
                         std::to_string(bias.size()) + " " + more);
  model.SetWeights({{"dense.bias", {{static_cast<int64_t>(bias.size())}, bias}}});
  Floats labels;
  for (int sample = 0; sample < 8; sample++) labels.insert(labels.end(), label.begin(), label.end());
  return model.Step(model.RandomBatch(NNTC_PORT_INPUT, 8, 1), {labels});
}

TEST(Augmentation, MovesTheLabelOfADenseAutoencoderButNotClassesOrTargets) {
  const Floats image = RandomArray({48}, 2).values, targets = RandomArray({6}, 3).values;
  EXPECT_GT(LossOfABias("", image, image), 0.01);
  EXPECT_EQ(LossOfABias("[flip] move_label=false", image, image), 0);
  EXPECT_GT(LossOfABias("[image] type=reshape target_shape=2:4:6", image, image), 0.01);
  EXPECT_EQ(LossOfABias("", targets, targets), 0);
  Floats logits(48), first(48);
  logits[0] = 50;
  first[0] = 1;
  EXPECT_NEAR(LossOfABias("activation=softmax [Model] loss=cross", logits, first), 0, 1e-6);
}

TEST(Augmentation, LeavesSigmoidClassesThatAreAsManyAsTheValuesOfASignal) {
  const Floats logits = {50, 50, -50, 50, -50, -50, -50, -50}, classes = {1, 1, 0, 1, 0, 0, 0, 0};
  for (const std::string shape : {"1:1:8", "1:8:1", "2:1:4", "3:1:8"}) {
    const std::string more = "activation=sigmoid [Model] loss=cross [in] input_shape=" + shape;
    EXPECT_NEAR(LossOfABias(more, logits, classes), 0, 1e-6) << shape;
    EXPECT_GT(LossOfABias(more + " [flip] move_label=true", logits, classes), 1) << shape;
  }
}

TEST(Augmentation, AsksWhereOnlyTheShapesAgree) {
  const std::string dense = "flatten=true [dense] type=fully_connected ";
  for (const std::string &rest :
       {dense + "unit=8 [in] input_shape=1:1:8", dense + "unit=48 activation=sigmoid [Model] loss=cross",
        dense + "unit=24",
        dense + "unit=72 [map] type=reshape target_shape=4:6:3 activation=softmax [Model] loss=cross",
        std::string("[crop] type=slice axis=3 start_index=1 end_index=4")}) {
    SCOPED_TRACE(rest);
    Model model;
    model.Set(kStart + kFlip + rest);
    EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, "[flip] move_label");
    Compiled(kStart + kFlip + rest, NNTC_INFERENCE);
    Compiled(kStart + kFlip + rest + " [flip] move_label=true").RandomStep(8, 1);
  }
}

TEST(Augmentation, IsRefusedWhereALabelWouldHaveToMoveInTwoWays) {
  Model model;
  model.Set(kStart + kFlip + kShift + "input_layers=in [sum] type=add input_layers=flip,shift");
  EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, "concatenate them");
}

// Returns what training makes of one sample, at each of several steps. A weight that is added to the layer's output
// moves to minus that output, since the label is zeros.
std::vector<Floats> InTraining(const std::string &keys, const std::string &shape, const Floats &x, int steps) {
  const std::string start = "[Model] batch_size=1 loss=mse [x] input_shape=" + shape + " type=" + keys;
  const Dims dims = Compiled(start, NNTC_INFERENCE).OutputShape("x");
  const int64_t size = dims[1] * dims[2] * dims[3];
  const std::string stays = keys.starts_with("preprocess_crop") ? " move_label=false" : "";
  Model model =
      Compiled(start + stays + " flatten=true [w] type=weight dim=" + std::to_string(size) +
               " [y] type=add input_layers=x,w [Optimizer] type=sgd learning_rate=" + std::to_string(size / 2.0));
  std::vector<Floats> outputs;
  for (int step = 0; step < steps; step++) {
    model.Step({x}, {Floats(size)});
    outputs.push_back(model.Weights()["w.weight"].values);
    for (float &value : outputs.back()) value = std::round(-value * 4096) / 4096;
  }
  return outputs;
}

Floats Ramp(size_t size) {
  Floats x(size);
  std::iota(x.begin(), x.end(), 1);
  return x;
}

std::set<Floats> AllCrops(const std::string &keys, const std::string &shape, size_t size) {
  const std::vector<Floats> crops = InTraining("preprocess_crop " + keys, shape, Ramp(size), 80);
  return {crops.begin(), crops.end()};
}

TEST(Augmentation, TakesEveryCropAndNoOther) {
  EXPECT_EQ(AllCrops("size=2", "1:1:5", 5), (std::set<Floats>{{1, 2}, {2, 3}, {3, 4}, {4, 5}}));
  EXPECT_EQ(AllCrops("padding=1", "1:1:3", 3), (std::set<Floats>{{0, 1, 2}, {1, 2, 3}, {2, 3, 0}}));
  EXPECT_EQ(AllCrops("size=2 padding=1", "1:1:3", 3), (std::set<Floats>{{0, 1}, {1, 2}, {2, 3}, {3, 0}}));
  EXPECT_EQ(AllCrops("size=1,2", "2:2:3", 12),
            (std::set<Floats>{{1, 2, 7, 8}, {2, 3, 8, 9}, {4, 5, 10, 11}, {5, 6, 11, 12}}));
}

TEST(Augmentation, EnlargesASmallerCrop) {
  std::set<double> slopes;
  for (const Floats &y : InTraining("preprocess_crop min_scale=0.5", "1:1:20", Ramp(20), 60)) {
    const double slope = (y[18] - y[1]) / 17;
    for (size_t i = 1; i < 19; i++) EXPECT_NEAR(y[i], y[1] + slope * (i - 1), 1e-3);
    EXPECT_THAT(y, testing::Each(testing::AllOf(testing::Ge(1), testing::Le(20))));
    slopes.insert(slope);
  }
  EXPECT_NEAR(*slopes.begin(), 0.53, 0.031);
  EXPECT_NEAR(*slopes.rbegin(), 0.97, 0.031);
}

TEST(Augmentation, AddsGaussianNoise) {
  const std::vector<Floats> noises = InTraining("preprocess_noise stddev=0.5", "1:1:9999", Floats(9999), 2);
  double mean = 0, variance = 0, within = 0, with_next = 0, across_steps = 0;
  for (size_t i = 0; i < 9999; i++) {
    const double value = noises[0][i];
    mean += value / 9999;
    variance += value * value / 9999;
    within += (std::abs(value) < 0.5) / 9999.0;
    with_next += value * noises[0][(i + 1) % 9999] / 9999;
    across_steps += value * noises[1][i] / 9999;
  }
  EXPECT_NEAR(mean, 0, 0.02);
  EXPECT_NEAR(variance, 0.25, 0.015);
  EXPECT_NEAR(within, 0.683, 0.02);
  EXPECT_NEAR(with_next, 0, 0.01);
  EXPECT_NEAR(across_steps, 0, 0.01);

  std::set<double> deviations;
  for (const Floats &y : InTraining("preprocess_noise stddev=1,3", "1:1:2000", Floats(2000), 40)) {
    deviations.insert(std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / 2000));
  }
  EXPECT_NEAR(*deviations.begin(), 1.05, 0.2);
  EXPECT_NEAR(*deviations.rbegin(), 2.95, 0.25);
}

TEST(Augmentation, DrawsAGainInDecibels) {
  for (const auto &[keys, low] : std::map<std::string, double>{{"6", -6}, {"-14,6", -14}}) {
    std::set<double> gains;
    for (const Floats &y : InTraining("preprocess_gain gain_db=" + keys, "2", {1, -3}, 100)) {
      EXPECT_NEAR(y[1], -3 * y[0], 1e-3);
      gains.insert(20 * std::log10(y[0]));
    }
    EXPECT_NEAR(*gains.begin(), low + 0.5, 0.51);
    EXPECT_NEAR(*gains.rbegin(), 5.5, 0.51);
  }
}

TEST(Augmentation, MasksBandsOfTimeAndFrequency) {
  std::set<Floats> expected;  // Up to 1 of 3 rows and up to 2 of 4 columns hold the mean.
  for (const int rows : {0b000, 0b001, 0b010, 0b100}) {
    for (const int columns : {0b0000, 0b0001, 0b0010, 0b0100, 0b1000, 0b0011, 0b0110, 0b1100}) {
      Floats y = Ramp(12);
      for (int i = 0; i < 12; i++) y[i] = (rows >> i / 4 | columns >> i % 4) & 1 ? 6.5F : y[i];
      expected.insert(y);
    }
  }
  const auto frames = InTraining("preprocess_mask time_mask=1 frequency_mask=2", "1:3:4", Ramp(12), 600);
  EXPECT_EQ(std::set<Floats>(frames.begin(), frames.end()), expected);
  const auto signals = InTraining("preprocess_mask time_mask=1 masks=2 mask_value=-1", "2:1:2", Ramp(4), 60);
  EXPECT_EQ(std::set<Floats>(signals.begin(), signals.end()),
            (std::set<Floats>{{1, 2, 3, 4}, {-1, 2, -1, 4}, {1, -1, 3, -1}, {-1, -1, -1, -1}}));
}

const std::string kPerturb =
    "[noise] type=preprocess_noise stddev=0,0.2 [gain] type=preprocess_gain gain_db=6 "
    "[mask] type=preprocess_mask time_mask=2 frequency_mask=2 ";

TEST(Augmentation, LeavesPredictionsAloneButForTheCenterCrop) {
  Model model = Compiled(kStart + kCrop + "size=1,3 padding=0,2 move_label=false " + kPerturb + "frequency_mask=0");
  EXPECT_EQ(model.Predict({Ramp(48)})[0], (Floats{8, 9, 10, 32, 33, 34}));
}

TEST(Augmentation, KeepsWeightFilesValidUnlessItCropsInInference) {
  const TempFolder folder;
  const std::string conv = "[conv] type=conv2d filters=1 kernel_size=1,1";
  Model trained = Compiled(kStart + kCrop + kPerturb + conv);
  trained.RandomStep(8, 1);
  ASSERT_OK(trained.Save(folder / "weights"));
  for (const std::string crop : {"", "[crop] type=preprocess_crop size=3 "}) {
    const LoggingContext context;
    ASSERT_OK(Compiled(kStart + crop + conv + " [Optimizer] learning_rate=1", NNTC_INFERENCE, context)
                  .Load({folder / "weights"}));
    EXPECT_EQ(context.log.empty(), crop.empty()) << context.log;
  }
}

// Each pixel's logits are the input, which is sure of its label. Any other label would have a loss of about 50.
TEST(Augmentation, MovesClassIndicesAndIgnoresThoseBeyondACrop) {
  const Floats noise = RandomArray({8, 24}, 1).values;
  Floats logits(size_t{8} * 48), classes(size_t{8} * 24);
  for (size_t i = 0; i < classes.size(); i++) {
    classes[i] = noise[i] > 0.5;
    logits[i / 24 * 48 + (noise[i] > 0.5 ? 24 : 0) + i % 24] = 50;
  }
  for (const std::string rest : {"[Model] class_axis=1", "[last] type=permute direction=2,3,1 [Model] class_axis=3"}) {
    Model model = Compiled(kStart + kFlip + kCrop + "min_scale=1 " + rest + " loss=cross");
    EXPECT_NEAR(model.Step({logits}, {classes}), 0, 1e-6) << rest;
    Model still = Compiled(kStart + kCrop + "move_label=false " + rest + " loss=cross");
    EXPECT_GT(still.Step({logits}, {classes}), 5) << rest;
  }
}

TEST(Augmentation, MovesTheLabelsOfFramesWithTheirWaveform) {
  const std::string words =
      "[Model] batch_size=1 loss=mse [Optimizer] type=sgd [crop] type=preprocess_crop input_shape=1:1:159 padding=64 "
      "[mel] type=mel_spectrogram sample_rate=800 n_fft=16 hop_length=8 mel_bins=3 ";
  Model model =
      Compiled(words + "[y] type=fully_connected unit=2 weight_initializer=zeros [Optimizer] learning_rate=0");
  std::set<double> frames;  // The loss counts the frames whose label is still inside.
  for (int step = 0; step < 20; step++) frames.insert(20 * model.Step({Floats(159)}, {Floats(40, 1)}));
  for (const double count : frames) EXPECT_NEAR(count, std::round(count), 1e-4);
  EXPECT_GT(frames.size(), 4U);
  EXPECT_GE(*frames.begin(), 11.9);
}

TEST(Augmentation, RefusesACropThatALabelCannotFollowOrThatDoesNotFit) {
  for (const auto &[keys, message] : std::map<std::string, std::string>{{"size=3", "only as large as the crop"},
                                                                        {"size=5", "height is 4"},
                                                                        {"padding=1,6", "width is 6"},
                                                                        {"size=1,2,3", "one number or two"},
                                                                        {"min_scale=1", "set size"}}) {
    EXPECT_FAILS(TryCompiling(kStart + "[crop] type=preprocess_crop " + keys), NNTC_BAD_MODEL, message);
  }
  Compiled(kStart + kCrop + "size=3 flatten=true [y] type=fully_connected unit=9 [Model] loss=cross")
      .Step({Floats(48)}, {{8}});
}

const std::string kConv = "type=conv2d filters=16 kernel_size=1,1 activation=tanh ";

TEST(Augmentation, DrawsTheSameUnderABudget) {
  const std::string words = kStart + "input_shape=1:16:16 " + kCrop + "[a] " + kConv + kPerturb + "[b] " + kConv +
                            "[y] type=conv2d filters=3 kernel_size=1,1 [Model] loss=cross threads=1 "
                            "[Optimizer] learning_rate=1";
  Floats classes = RandomArray({8, 256}, 2).values;
  for (float &index : classes) index = std::floor(index * 2.99F);
  std::string measures = ExpectTheSameStepUnderBudgets(words, {RandomArray({8, 256}, 1).values}, {classes});
  EXPECT_THAT(measures, testing::AllOf(testing::HasSubstr("micro-batches"), testing::HasSubstr("recomputed")));
}

TEST(Augmentation, DrawsAnewForCachedFeatures) {
  const TempFolder folder;
  const std::string words = kStart + "[frozen] " + kConv + "trainable=false " + kCrop + kPerturb + "[y] " + kConv +
                            "[Optimizer] learning_rate=0.1 [Model] epochs=3 " +
                            Dataset(folder, "train_set", RandomArray({12, 2, 4, 6}, 1), RandomArray({12, 16, 4, 6}, 2));
  Model cached = Compiled(words + " [Model] cache_features=true"),
        plain = Compiled(words + " [Model] cache_features=false");
  const NamedArrays start = plain.Weights();
  int frozen_runs = 0;
  const auto count = [](void *runs, const nntc_op_info *op) {
    *static_cast<int *>(runs) += std::string(op->layer) == "frozen" && std::string(op->name) == "conv2d";
  };
  ASSERT_OK(nntc_model_observe(cached, count, &frozen_runs));
  ASSERT_OK(cached.Train());
  ASSERT_OK(plain.Train());
  EXPECT_EQ(frozen_runs, 2);
  EXPECT_LE(Distance(Update(start, cached.Weights()), Update(start, plain.Weights())), 1e-4);
}

}  // namespace augmentation
