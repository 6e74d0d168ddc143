// [Model] lora_targets on a transformer, against the run in peft_run/ that record_peft.py recorded.
#include <algorithm>
#include <fstream>
#include <iterator>

#include "test/support/floats.h"
#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

using testing::ElementsAre;

const std::string kFolder = std::string(NNTC_SOURCE_DIR) + "/test/api/peft_run/";
const std::string kBase = kFolder + "base.safetensors";
const std::string kLora = " [Model] lora_targets=q_proj,v_proj,up lora_rank=2 lora_alpha=6 train=head ";

std::string Transformer(int length = 5) {
  return "[Model] batch_size=4 loss=mse "
         "[Optimizer] type=adamw learning_rate=0.02 weight_decay=0.1 torch_ref=true "
         "[in] type=input input_shape=1:" +
         std::to_string(length) +
         ":8 [first] type=multi_head_attention num_heads=2 input_layers=in,in,in "
         "[sum] type=addition input_layers=in,first [norm] type=layer_normalization axis=3 "
         "[up] type=fully_connected unit=12 activation=relu [down] type=fully_connected unit=8 "
         "[block] type=addition input_layers=norm,down "
         "[second] type=multi_head_attention num_heads=2 input_layers=block,block,block "
         "[head] type=fully_connected unit=3 ";
}

NamedArrays ReadArrays(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  return ParseSafetensors({std::istreambuf_iterator<char>(file), {}});
}

NamedArrays WithoutPeftPrefix(const NamedArrays &arrays) {
  NamedArrays renamed;
  for (const auto &[name, array] : arrays) renamed[name.substr(std::string("base_model.model.").size())] = array;
  return renamed;
}

// Within about 1e-4 of the largest magnitude.
testing::AssertionResult IsClose(const Floats &actual, const Floats &expected) {
  if (expected.empty()) return testing::AssertionFailure() << "nothing is expected";
  double largest = 0;
  for (const float value : expected) largest = std::max<double>(largest, std::abs(value));
  Exacts exacts;
  for (const float value : expected) exacts.emplace_back(value, largest);
  return Matches(actual, exacts, 800);
}

void ExpectClose(const NamedArrays &actual, const NamedArrays &expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto &[name, array] : expected) {
    ASSERT_TRUE(actual.count(name)) << name;
    EXPECT_EQ(actual.at(name).shape, array.shape) << name;
    EXPECT_TRUE(IsClose(actual.at(name).values, array.values)) << name;
  }
}

Strings AdaptedMatrices(const std::string &words) {
  Strings names;
  for (const auto &[name, array] : Compiled(words).Weights()) {
    if (name.ends_with(".lora_A.weight")) names.push_back(name.substr(0, name.find(".lora_A")));
  }
  return names;
}

class LoraTargets : public testing::Test {
 protected:
  Floats Step(const std::string &name, size_t step) const {
    const Array &all = run.at(name);
    const size_t size = all.values.size() / all.shape[0];
    return {all.values.begin() + step * size, all.values.begin() + (step + 1) * size};
  }

  // Returns the losses.
  Floats Train(Model &model) const {
    Floats losses;
    for (size_t i = 0; i < run.at("losses").values.size(); i++) {
      losses.push_back(static_cast<float>(model.Step({Step("inputs", i)}, {Step("labels", i)})));
    }
    return losses;
  }

  Model Trained(const std::string &keys = "") const {
    Model model = Compiled(Transformer() + kLora + keys);
    EXPECT_OK(model.Load({kBase, kFolder + "start"}));
    Train(model);
    return model;
  }

  Floats PredictLonger(const std::string &keys, const Strings &paths) const {
    Model model = Compiled(Transformer(9) + keys, NNTC_INFERENCE);
    EXPECT_OK(model.Load(paths));
    return model.Predict({run.at("longer").values})[0];
  }

  const NamedArrays run = ReadArrays(kFolder + "run.safetensors");
  const NamedArrays trained = WithoutPeftPrefix(ReadArrays(kFolder + "trained/adapter_model.safetensors"));
  const TempFolder folder;
  const std::string path = folder / "weights";
};

TEST_F(LoraTargets, TrainAsPeftDoes) {
  Model model = Compiled(Transformer() + kLora);
  ASSERT_OK(model.Load({kBase, kFolder + "start"}));
  EXPECT_TRUE(IsClose(Train(model), run.at("losses").values));
  ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
  ExpectClose(ReadArrays(path), trained);

  const NamedArrays weights = model.Weights();
  for (const auto &[name, array] : ReadArrays(kBase)) {
    if (name.starts_with("head.")) continue;
    EXPECT_EQ(weights.at(name), array) << name;
  }
}

TEST_F(LoraTargets, TrainAsPeftDoesUnderEveryBudget) {
  const size_t unlimited = nntc_model_plan(Compiled(Transformer() + kLora))->pool_bytes;
  int met = 0;
  for (size_t budget = unlimited - 1; met < 6; met++) {
    const std::string keys = "[Model] memory_budget=" + std::to_string(budget);
    if (TryCompiling(Transformer() + kLora + keys) != NNTC_OK) break;
    SCOPED_TRACE(keys);
    Model model = Trained(keys);
    ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
    ExpectClose(ReadArrays(path), trained);
    budget = nntc_model_plan(model)->pool_bytes * 15 / 16;
  }
  EXPECT_GE(met, 2);
}

TEST_F(LoraTargets, AnAdapterTrainedAtOneLengthRunsAtAnother) {
  ASSERT_OK(Trained().Save(path, NNTC_SAVE_TRAINED_ONLY));
  EXPECT_TRUE(IsClose(PredictLonger(kLora, {kBase, path}), run.at("predictions").values));
}

TEST_F(LoraTargets, TrainAndRunAtSeveralLengthsWithinOnePlan) {
  const Array samples = {{24, 1, 5, 8}, run.at("inputs").values}, labels = {{24, 1, 5, 3}, run.at("labels").values};
  Model model = Compiled(Transformer() + kLora + "max_length=12 epochs=1 [in] input_shape=1:length:8" +
                         Dataset(folder, "train_set", samples, labels) + " shuffle=false");
  ASSERT_OK(model.Load({kBase, kFolder + "start"}));
  ASSERT_OK(model.Train());
  const std::string longer = folder.Write("longer.npy", Npy({{4, 1, 9, 8}, run.at("longer").values}));
  const std::string predictions = folder / "predictions.npy";
  const char *const input = longer.c_str(), *const output = predictions.c_str();
  ASSERT_OK(nntc_model_predict_files(model, &input, &output));
  EXPECT_TRUE(IsClose(ParseNpy(folder.Read("predictions.npy")).values, run.at("predictions").values));
}

TEST_F(LoraTargets, PeftsFolderLoadsUnderAnyAlpha) {
  for (const std::string alpha : {"lora_alpha=6", "lora_alpha=1"}) {
    EXPECT_TRUE(IsClose(PredictLonger(kLora + alpha, {kBase, kFolder + "trained"}), run.at("predictions").values));
  }
}

TEST_F(LoraTargets, MergeAsPeftDoes) {
  ASSERT_OK(Trained().Save(path, NNTC_SAVE_MERGE_LORA));
  ExpectClose(ReadArrays(path), ReadArrays(kFolder + "merged.safetensors"));
}

TEST_F(LoraTargets, TrainOverAQuantizedBaseAsOverItsValuesInFloats) {
  const std::string in_int8 = "[Model] frozen_dtype=qint8", rounded = folder / "rounded";
  Model quantized = Compiled(Transformer() + kLora + in_int8);
  ASSERT_OK(quantized.Load({kBase, kFolder + "start"}));
  ASSERT_OK(nntc_model_save_weights(quantized, rounded.c_str(), "fp32", 0));
  EXPECT_NE(ReadArrays(rounded).at("first.q_proj.weight"), ReadArrays(kBase).at("first.q_proj.weight"));
  EXPECT_EQ(ReadArrays(rounded).at("head.weight"), ReadArrays(kBase).at("head.weight"));
  Model floats = Compiled(Transformer() + kLora);
  ASSERT_OK(floats.Load({rounded}));
  EXPECT_TRUE(IsClose(Train(quantized), Train(floats)));

  const std::string merged = folder / "merged";
  const char *const sources[] = {kBase.c_str(), path.c_str()};
  ASSERT_OK(quantized.Save(path, NNTC_SAVE_TRAINED_ONLY));
  ASSERT_OK(nntc_model_convert_weights(Compiled(Transformer() + kLora + in_int8), sources, 2, merged.c_str(), "fp32",
                                       NNTC_SAVE_MERGE_LORA));
  EXPECT_TRUE(IsClose(PredictLonger("", {merged}), PredictLonger(kLora + in_int8, {kBase, path})));
}

TEST_F(LoraTargets, AModelThatWouldDropAnAdapterNamesItsTarget) {
  EXPECT_FAILS(Compiled(Transformer() + kLora + "lora_targets=q_proj,up").Load({kBase, kFolder + "trained"}),
               NNTC_BAD_DATA, "add first.v_proj to [Model] lora_targets, with lora_rank = 2");
}

TEST_F(LoraTargets, MatchWholePartsAtTheEndOfAName) {
  const auto adapted = [](const std::string &targets) {
    return AdaptedMatrices(Transformer() + "[Model] lora_targets=" + targets);
  };
  EXPECT_THAT(adapted("k_proj"), ElementsAre("first.k_proj", "second.k_proj"));
  EXPECT_THAT(adapted("Second.out_proj,down"), ElementsAre("down", "second.out_proj"));
  EXPECT_THAT(adapted("q_proj,first.q_proj"), ElementsAre("first.q_proj", "second.q_proj"));
}

TEST_F(LoraTargets, ThatCannotBeAdaptedAreRefusedWithThoseThatCan) {
  const std::string possible = "; the possible targets are q_proj, k_proj, v_proj, out_proj, up, down, head";
  const std::pair<std::string, std::string> refusals[] = {
      {"lora_targets=q_proj,proj", "lora_targets: 'proj' matches no matrix" + possible},
      {"lora_targets=first", "'first' matches no matrix" + possible},
      {"lora_targets=norm", "'norm' matches 'norm.weight', which no matrix product reads" + possible},
      {"lora_targets=up train=up.weight", "'up.weight' has LoRA adapters, so it stays frozen"},
      {"lora_rank=4", "lora_rank: it needs lora_targets"},
      {"lora_alpha=4", "lora_alpha: it needs lora_targets"}};
  for (const auto &[keys, message] : refusals) {
    EXPECT_FAILS(TryCompiling(Transformer() + "[Model] " + keys), NNTC_BAD_MODEL, message);
  }
}

TEST_F(LoraTargets, HavePeftsDefaultRankAndAlpha) {
  const std::string targets = Transformer() + "[Model] lora_targets=up ";
  ASSERT_OK(Compiled(targets).Save(path));
  EXPECT_EQ(ReadArrays(path).at("up.lora_A.weight").shape, (Dims{8, 8}));
  EXPECT_OK(Compiled(Transformer() + "[up] lora_rank=8 lora_alpha=8").Load({path}));
  ASSERT_OK(Compiled(targets + "lora_rank=2").Save(path));
  EXPECT_OK(Compiled(Transformer() + "[up] lora_rank=2 lora_alpha=8").Load({path}));
}

TEST_F(LoraTargets, LeaveALayerItsOwnRankAndOutrankItsTrainable) {
  Model model = Compiled(Transformer() + "[Model] lora_targets=up,down lora_rank=2 [up] lora_rank=3 trainable=false");
  ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
  const NamedArrays adapters = ReadArrays(path);
  EXPECT_EQ(adapters.size(), 4u);
  EXPECT_EQ(adapters.at("up.lora_B.weight").shape, (Dims{12, 3}));
  EXPECT_EQ(adapters.at("down.lora_B.weight").shape, (Dims{8, 2}));
}

TEST_F(LoraTargets, GiveASharedMatrixOnePairThatAllItsLayersUse) {
  const std::string shared = Transformer() + "[second] shared_from=first ";
  const std::string adapted = shared + "[Model] lora_targets=second.v_proj";
  EXPECT_THAT(AdaptedMatrices(adapted), ElementsAre("first.v_proj"));
  Model model = Compiled(adapted), merged = Compiled(shared);
  Train(model);
  ASSERT_OK(model.Save(path, NNTC_SAVE_MERGE_LORA));
  ASSERT_OK(merged.Load({path}));
  EXPECT_TRUE(IsClose(merged.Predict({Step("inputs", 0)})[0], model.Predict({Step("inputs", 0)})[0]));
}

TEST_F(LoraTargets, ReachTheInputMatrixOfARecurrentLayer) {
  const std::string lstm =
      "[Model] batch_size=4 loss=mse [Optimizer] type=sgd learning_rate=1 "
      "[rnn] type=lstm input_shape=1:5:8 unit=3 return_sequences=true ";
  const std::string adapted = lstm + "[Model] lora_targets=weight_ih_l0", adapter = folder / "adapter";
  EXPECT_FAILS(TryCompiling(lstm + "[Model] lora_targets=weight_hh_l0"), NNTC_BAD_MODEL,
               "no matrix product reads; the possible targets are weight_ih_l0");
  Model model = Compiled(adapted), loaded = Compiled(adapted), merged = Compiled(lstm);
  ASSERT_OK(merged.Save(path));
  const Batch inputs = {Step("inputs", 0)}, before = merged.Predict(inputs);
  Train(model);
  ASSERT_OK(model.Save(adapter, NNTC_SAVE_TRAINED_ONLY));
  ASSERT_OK(loaded.Load({path, adapter}));
  ASSERT_OK(loaded.Save(path, NNTC_SAVE_MERGE_LORA));
  ASSERT_OK(merged.Load({path}));
  EXPECT_TRUE(IsClose(merged.Predict(inputs)[0], model.Predict(inputs)[0]));
  EXPECT_FALSE(IsClose(before[0], model.Predict(inputs)[0]));
}

TEST_F(LoraTargets, CompileOrReportThatMemoryRanOut) {
  nntc_status status = NNTC_NO_MEMORY;
  for (int grants = 0; status == NNTC_NO_MEMORY; grants++) {
    LimitedContext context;
    Model model(&context);
    model.Set(Transformer() + kLora + "freeze=*.bias");
    context.grants_left = grants;
    status = nntc_model_compile(model, NNTC_TRAINING);
  }
  EXPECT_OK(status);
}

bool IsZero(const Array &array) { return array.values == Floats(array.values.size()); }

std::string Dense(int inputs, const std::string &keys) {
  return "[Model] loss=mse [Optimizer] type=sgd [fc] type=fully_connected unit=3 input_shape=" +
         std::to_string(inputs) + " " + keys;
}

// kaiming_uniform_(a = sqrt(5)) draws from -1 / sqrt(fan_in) to 1 / sqrt(fan_in), so the mean square is a third of the
// bound's.
TEST(NewAdapters, StartAsPeftsDo) {
  for (const int inputs : {1, 25}) {
    for (const char *keys : {"lora_rank=1000", "[Model] lora_targets=fc lora_rank=1000"}) {
      const NamedArrays weights = Compiled(Dense(inputs, keys)).Weights();
      EXPECT_TRUE(IsZero(weights.at("fc.lora_B.weight")));
      const Floats &down = weights.at("fc.lora_A.weight").values;
      double mean = 0, squares = 0, largest = 0;
      for (const float value : down) {
        const double unit = value * std::sqrt(inputs);
        mean += unit / down.size();
        squares += unit * unit / down.size();
        largest = std::max(largest, std::abs(unit));
      }
      EXPECT_NEAR(mean, 0, 0.06);
      EXPECT_NEAR(squares, 1. / 3, 0.03);
      EXPECT_NEAR(largest, 0.995, 0.0051);
    }
  }
}

TEST(NewAdapters, StartAsNNTrainersDoWhereBinFilesAreUsed) {
  const TempFolder folder;
  const auto has_nntrainers_start = [](const NamedArrays &weights) {
    return IsZero(weights.at("fc.lora_A.weight")) && !IsZero(weights.at("fc.lora_B.weight"));
  };
  EXPECT_TRUE(
      has_nntrainers_start(Compiled(Dense(4, "lora_rank=2 [Model] save_path=" + folder / "out.bin")).Weights()));

  ASSERT_OK(Compiled(Dense(4, "")).Save(folder / "base.bin"));
  ASSERT_OK(Compiled(Dense(4, "")).Save(folder / "base.safetensors"));
  Model model = Compiled(Dense(4, "lora_rank=2"));
  ASSERT_OK(model.Load({folder / "base.bin"}));
  EXPECT_TRUE(has_nntrainers_start(model.Weights()));
  ASSERT_OK(model.Load({folder / "base.safetensors"}));
  EXPECT_TRUE(IsZero(model.Weights().at("fc.lora_B.weight")));
}

TEST(NewAdapters, MayPredictOnlyWhileTheyAddNothing) {
  const TempFolder folder;
  const Floats ones(8, 1);
  const float *const inputs[] = {ones.data()};
  Floats result(3);
  float *const outputs[] = {result.data()};
  for (const bool is_bin : {false, true}) {
    const std::string base = folder / (is_bin ? "base.bin" : "base.safetensors");
    ASSERT_OK(Compiled(Dense(4, "")).Save(base));
    for (const bool sets_up : {false, true}) {
      Model model = Compiled(Dense(4, "lora_rank=2"), NNTC_INFERENCE);
      ASSERT_OK(model.Load({base}));
      EXPECT_OK(nntc_model_predict(model, 1, inputs, outputs));
      ASSERT_OK(nntc_model_set_weight(model, sets_up ? "fc.lora_B.weight" : "fc.lora_A.weight", ones.data(),
                                      sets_up ? 6 : 8));
      const bool keeps_zeros = sets_up == is_bin;
      EXPECT_EQ(nntc_model_predict(model, 1, inputs, outputs), keeps_zeros ? NNTC_OK : NNTC_BAD_CALL);
    }
  }
}

}  // namespace
