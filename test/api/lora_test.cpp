// Low-rank adapters on fully_connected, over a float or a quantized base.
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

// Its parameter is the dtype of the base.
class Lora : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int64_t kIn = 32, kOut = 5, kRank = 2, kSamples = 3;
  static constexpr double kScale = 1.5;

  void SetUp() override {
    model.SetWeights({{"fc.weight", Compiled(plain).Weights().at("fc.weight")},
                      {"fc.bias", bias},
                      {"fc.lora_A.weight", down},
                      {"fc.lora_B.weight", up}});
    ASSERT_OK(model.Save(base_path));
    weight = ReadTensor(base_path, "fc.weight").Values();
  }

  double Output(int64_t sample, int64_t out) const {
    double y = bias.values[out];
    for (int64_t in = 0; in < kIn; in++) {
      double merged = weight[out * kIn + in];
      for (int64_t r = 0; r < kRank; r++) merged += kScale * up.values[out * kRank + r] * down.values[r * kIn + in];
      y += merged * inputs[0][sample * kIn + in];
    }
    return y;
  }

  void ExpectAdaptedOutputs(Model &of) const {
    Floats expected;
    for (int64_t i = 0; i < kSamples * kOut; i++) expected.push_back(static_cast<float>(Output(i / kOut, i % kOut)));
    EXPECT_TRUE(Matches(of.Predict(inputs)[0], Around(expected), 16));
  }

  const std::string plain =
      "[Model] batch_size=3 loss=mse [Optimizer] type=sgd learning_rate=0.5 "
      "[fc] type=fully_connected input_shape=32 unit=5 ";
  const std::string adapted = plain + "lora_rank=2 lora_alpha=3 [Model] frozen_dtype=" + GetParam();
  const TempFolder folder;
  const std::string base_path = folder / "base", path = folder / "weights";
  Model model = Compiled(adapted);
  const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, kSamples, 1);
  const Array bias = RandomArray({kOut}, 1), down = RandomArray({kRank, kIn}, 2), up = RandomArray({kOut, kRank}, 3);
  Floats weight;
};
INSTANTIATE_TEST_SUITE_P(, Lora, testing::Values("fp32", "qint8", "q4_0"));

TEST_P(Lora, AddsTheScaledProductOfItsAdapters) { ExpectAdaptedOutputs(model); }

TEST_P(Lora, AStepMovesTheAdaptersDownTheGradientAndNothingElse) {
  Exacts next_down(down.values.begin(), down.values.end()), next_up(up.values.begin(), up.values.end());
  for (int64_t i = 0; i < kSamples * kOut * kRank * kIn; i++) {
    const Dims at = IndexOf(i, {kSamples, kOut, kRank, kIn});
    const int64_t sample = at[0], out = at[1], r = at[2], in = at[3];
    // The labels are zero, and the learning rate cancels the 2 of the square.
    const double change = -Output(sample, out) / (kSamples * kOut) * kScale * inputs[0][sample * kIn + in];
    next_down[r * kIn + in] += change * up.values[out * kRank + r];
    next_up[out * kRank + r] += change * down.values[r * kIn + in];
  }
  model.Step(inputs, {Floats(kSamples * kOut)});
  ASSERT_OK(model.Save(path));
  EXPECT_TRUE(Matches(ReadTensor(path, "fc.lora_A.weight").Values(), next_down, 16));
  EXPECT_TRUE(Matches(ReadTensor(path, "fc.lora_B.weight").Values(), next_up, 16));
  EXPECT_EQ(ReadTensor(path, "fc.weight").Values(), weight);
  EXPECT_EQ(ReadTensor(path, "fc.bias").Values(), bias.values);
}

TEST_P(Lora, TheAdapterFileHoldsNothingElseAndLoadsOverABase) {
  ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
  EXPECT_EQ(ParseSafetensors(folder.Read("weights")),
            (NamedArrays{{"fc.lora_A.weight", down}, {"fc.lora_B.weight", up}}));
  const std::string base =
      folder.Write("plain", Safetensors({{"fc.weight", {{kOut, kIn}, weight}}, {"fc.bias", bias}}));
  Model fresh = Compiled(plain + "lora_rank=2 lora_alpha=3");
  ASSERT_OK(fresh.Load({base, path}));
  ExpectAdaptedOutputs(fresh);
}

TEST_P(Lora, MergingGivesAPlainLayerWithTheSameOutputs) {
  ASSERT_OK(model.Save(path, NNTC_SAVE_MERGE_LORA));
  Model merged = Compiled(plain);
  ASSERT_OK(merged.Load({path}));
  ExpectAdaptedOutputs(merged);

  const char *source = base_path.c_str();
  ASSERT_OK(nntc_model_convert_weights(Compiled(adapted), &source, 1, (folder / "converted").c_str(), nullptr,
                                       NNTC_SAVE_MERGE_LORA));
  EXPECT_EQ(ParseSafetensors(folder.Read("converted")), ParseSafetensors(folder.Read("weights")));
}

TEST_P(Lora, AdaptersAreRefusedUnderAnotherScale) {
  EXPECT_FAILS(Compiled(adapted + " [fc] lora_alpha=2").Load({base_path}), NNTC_BAD_DATA,
               "trained with lora_alpha / lora_rank = 1.5, but the model has 1");
}

TEST_P(Lora, LoadingABareBaseDropsTheAdapters) {
  Model bare = Compiled(plain + "trainable=false [Model] frozen_dtype=" + GetParam());
  ASSERT_OK(bare.Save(path));
  ASSERT_OK(model.Load({path}));
  EXPECT_EQ(model.Predict(inputs), bare.Predict(inputs));
  EXPECT_FAILS(bare.Save(path, NNTC_SAVE_MERGE_LORA), NNTC_BAD_MODEL, "nothing to merge");
}

}  // namespace
