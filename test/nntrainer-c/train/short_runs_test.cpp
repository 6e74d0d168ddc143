// A model is usable after a handful of steps, and one run does not repeat another's random numbers.
#include <set>

#include "test/support/classifier.h"

namespace {

using testing::FloatNear;
using testing::Pointwise;

class ShortRuns : public testing::Test {
 protected:
  // Far from the initial statistics of 0 and 1.
  static Array OffsetInputs(int64_t samples) {
    Array inputs = RandomArray({samples, 4}, 2);
    for (float &value : inputs.values) value = 50 + 20 * value;
    return inputs;
  }

  std::string Words() const {
    return "[Model] batch_size=16 epochs=8 loss=cross [Optimizer] type=adam learning_rate=0.02" +
           Dataset(folder, "train_set", inputs, LargestOfThree(inputs)) +
           "[fc] type=fully_connected input_shape=4 unit=8 [bn] type=batch_normalization activation=relu "
           "[o] type=fully_connected unit=3 activation=softmax ";
  }

  // The mean and biased variance of fc's outputs over the samples from `first` to `last`.
  std::pair<Floats, Floats> TrueStatistics(const NamedArrays &weights, int64_t first, int64_t last) const {
    std::pair<Floats, Floats> result;
    for (int unit = 0; unit < 8; unit++) {
      double sum = 0, squares = 0;
      for (int64_t sample = first; sample < last; sample++) {
        double y = weights.at("fc.bias").values[unit];
        for (int i = 0; i < 4; i++) {
          y += double{weights.at("fc.weight").values[4 * unit + i]} * inputs.values[4 * sample + i];
        }
        sum += y;
        squares += y * y;
      }
      const double mean = sum / static_cast<double>(last - first);
      result.first.push_back(mean);
      result.second.push_back(squares / static_cast<double>(last - first) - mean * mean);
    }
    return result;
  }

  void ExpectTrueStatistics(const NamedArrays &weights) const {
    const auto [mean, variance] = TrueStatistics(weights, 0, inputs.shape[0]);
    EXPECT_THAT(weights.at("bn.running_mean").values, Pointwise(FloatNear(1e-3), mean));
    EXPECT_THAT(weights.at("bn.running_var").values, Pointwise(FloatNear(1e-2), variance));
  }

  std::pair<Batch, Batch> BatchAt(int64_t first) const {
    Floats labels(size_t{16} * 3);
    for (int64_t i = 0; i < 16; i++) labels[3 * i + static_cast<int>(LargestOfThree(inputs).values[first + i])] = 1;
    return {{Floats(&inputs.values[4 * first], &inputs.values[4 * (first + 16)])}, {labels}};
  }

  const TempFolder folder;
  Array inputs = OffsetInputs(120);
};

TEST_F(ShortRuns, StatisticsAreThoseOfThePresentWeightsWhereverTheModelIsSeen) {
  for (const char *keys : {"", "[bn] momentum=0.99", "[Model] keep_best=true hold_out=0", "[Model] memory_budget=20000",
                           "[train_set] shuffle=false drop_last=true"}) {
    SCOPED_TRACE(keys);
    Model model = Compiled(Words() + keys + " [Model] checkpoint_every=3 checkpoint_path=" + folder / "c" +
                           std::to_string(strlen(keys)));
    ASSERT_OK(nntc_model_train_steps(model, 17, nullptr, nullptr));
    ExpectTrueStatistics(model.Weights());
    ExpectTrueStatistics(ParseSafetensors(folder.Read("c" + std::to_string(strlen(keys)))));
    ASSERT_OK(model.Train());
    ExpectTrueStatistics(model.Weights());
    EXPECT_GT(model.Evaluate(NNTC_TRAIN_SET).accuracy, 0.9);
  }
}

TEST_F(ShortRuns, LookingAtTheModelChangesNoResult) {
  Model watched = Compiled(Words()), alone = Compiled(Words());
  ASSERT_OK(watched.Train([&](const nntc_progress &) { return watched.Evaluate(NNTC_TRAIN_SET).samples > 0; }));
  ASSERT_OK(alone.Train());
  EXPECT_EQ(watched.Weights(), alone.Weights());
}

TEST_F(ShortRuns, PretrainedStatisticsAreReplacedUnlessTheirMomentumIsGivenOrTheyAreFromABinFile) {
  Model source = Compiled(Words());
  source.SetWeights({{"bn.running_mean", {{8}, Floats(8, 1000)}}});
  ASSERT_OK(source.Save(folder / "w.safetensors"));
  ASSERT_OK(source.Save(folder / "w.bin"));
  const Floats batch_mean = TrueStatistics(source.Weights(), 0, 16).first;
  for (const auto &[file, keys, kept] :
       {std::tuple{"w.safetensors", "", 0.0}, {"w.safetensors", "[bn] momentum=0.9", 0.9}, {"w.bin", "", 0.99}}) {
    Model model = Compiled(Words() + "[train_set] shuffle=false " + keys);
    ASSERT_OK(model.Load({folder / file}));
    ASSERT_OK(nntc_model_train_steps(model, 1, nullptr, nullptr));
    Floats averaged;
    for (const float mean : batch_mean) averaged.push_back(kept * 1000 + (1 - kept) * mean);
    if (kept == 0) {
      ExpectTrueStatistics(model.Weights());
    } else {
      EXPECT_THAT(model.Weights()["bn.running_mean"].values, Pointwise(FloatNear(1e-3), averaged));
    }
  }
}

TEST_F(ShortRuns, ADryRunOfABinFileChangesNoResult) {
  Model asked = Compiled(Words()), alone = Compiled(Words());
  ASSERT_OK(nntc_model_save_weights(asked, (folder / "w.bin").c_str(), nullptr, NNTC_SAVE_DRY_RUN));
  ASSERT_OK(asked.Train());
  ASSERT_OK(alone.Train());
  EXPECT_EQ(asked.Weights(), alone.Weights());
}

TEST_F(ShortRuns, ABinFileAsSavePathKeepsTheMovingAverage) {
  Model model = Compiled(Words() + "[train_set] shuffle=false [Model] save_path=" + folder / "w.bin");
  Floats averaged = TrueStatistics(model.Weights(), 0, 16).first;
  for (float &mean : averaged) mean *= 0.01F;
  ASSERT_OK(nntc_model_train_steps(model, 1, nullptr, nullptr));
  EXPECT_THAT(model.Weights()["bn.running_mean"].values, Pointwise(FloatNear(1e-3), averaged));
}

TEST_F(ShortRuns, AResumedRunKeepsItsRuleForStatistics) {
  const std::string words = Words() + "[bn] momentum=0.9";
  Model first = Compiled(words), second = Compiled(words);
  ASSERT_OK(nntc_model_train_steps(first, 5, nullptr, nullptr));
  ASSERT_OK(nntc_model_save_checkpoint(first, (folder / "c").c_str()));
  ASSERT_OK(nntc_model_resume(second, (folder / "c").c_str()));
  ASSERT_OK(second.Train());
  ExpectTrueStatistics(second.Weights());
}

TEST_F(ShortRuns, StatisticsFollowTheCallersOwnBatches) {
  Model model = Compiled(Words() + "[Optimizer] learning_rate=1e-4");
  for (int64_t step = 0; step < 6; step++) model.Step(BatchAt(16 * step).first, BatchAt(16 * step).second);
  const NamedArrays weights = model.Weights();
  const auto [mean, variance] = TrueStatistics(weights, 0, 96);
  for (int unit = 0; unit < 8; unit++) {
    EXPECT_NEAR(weights.at("bn.running_mean").values[unit], mean[unit], 0.4 * std::sqrt(variance[unit]));
    EXPECT_NEAR(weights.at("bn.running_var").values[unit], variance[unit], 0.4 * variance[unit]);
  }
}

TEST_F(ShortRuns, AHeadOverCachedFeaturesGetsItsStatisticsToo) {
  Model model = Compiled(Words() + "[fc] trainable=false [Model] cache_features=true");
  ASSERT_OK(model.Train());
  ExpectTrueStatistics(model.Weights());
}

TEST_F(ShortRuns, BatchNormalizationOverOneValueIsRefused) {
  Model single;
  single.Set(Words() + "[Model] batch_size=1");
  EXPECT_FAILS(nntc_model_compile(single, NNTC_TRAINING), NNTC_BAD_MODEL, "one value per channel");
  EXPECT_OK(nntc_model_compile(single, NNTC_INFERENCE));

  Model model = Compiled(Words() + "[Model] batch_size=17 epochs=1");
  EXPECT_FAILS(model.TryStep({Floats(4)}, {{1, 0, 0}}), NNTC_BAD_DATA, "one value per channel");
  ASSERT_OK(model.Train());
  EXPECT_EQ(nntc_model_run_info(model)->steps, 7) << "the last of the 120 samples is dropped";
}

TEST_F(ShortRuns, AModelWithoutWeightsDoesNotPredict) {
  const float *input = inputs.values.data();
  float values[3], *output = values;
  const nntc_metrics *metrics;
  for (const nntc_mode mode : {NNTC_INFERENCE, NNTC_TRAINING}) {
    Model model = Compiled(Words(), mode);
    EXPECT_FAILS(nntc_model_predict(model, 1, &input, &output), NNTC_BAD_CALL, "no weights");
    EXPECT_EQ(nntc_model_evaluate(model, NNTC_TRAIN_SET, &metrics), mode == NNTC_TRAINING ? NNTC_OK : NNTC_BAD_CALL);
    model.SetWeights({{"o.bias", {{3}, {0, 1, 2}}}});
    EXPECT_FAILS(nntc_model_predict(model, 1, &input, &output), NNTC_BAD_CALL, "no weights");
    model.SetWeights(model.Weights());
    EXPECT_OK(nntc_model_predict(model, 1, &input, &output));
  }
}

// Sample i is one-hot, so a step changes the weights of those samples that are in its batch and not dropped.
TEST_F(ShortRuns, EachRunDrawsNewMasksAndANewOrder) {
  Array identity = {{8, 8}, Floats(64)};
  for (size_t i = 0; i < 8; i++) identity.values[9 * i] = 1;
  for (const char *keys : {"[Model] batch_size=8 [drop] dropout_rate=0.5", "[Model] batch_size=1"}) {
    const std::string words = "[Model] loss=mse [Optimizer] type=sgd learning_rate=0.01" +
                              Dataset(folder, "train_set", identity, {{8, 1}, Floats(8, 1)}) +
                              "[drop] type=dropout input_shape=8 [fc] type=fully_connected unit=1 disable_bias=true "
                              "weight_initializer=zeros " +
                              keys;
    const auto one_step = [](const nntc_progress &) { return false; };
    Model kept = Compiled(words);
    for (int run = 0; run < 60; run++) {
      Model reloaded = Compiled(words);
      if (run) {
        ASSERT_OK(reloaded.Load({folder / "w"}));
      }
      ASSERT_OK(reloaded.Train(one_step));
      ASSERT_OK(reloaded.Save(folder / "w"));
      ASSERT_OK(kept.Train(one_step));
    }
    EXPECT_THAT(kept.Weights()["fc.weight"].values, testing::Each(testing::Gt(0))) << keys;
    EXPECT_EQ(ParseSafetensors(folder.Read("w")), kept.Weights()) << keys;
  }
}

}  // namespace
