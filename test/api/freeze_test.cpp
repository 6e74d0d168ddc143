// [Model] train and freeze.
#include <set>

#include "test/support/floats.h"
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::string kSgd = "[Model] batch_size=4 loss=mse [Optimizer] type=sgd learning_rate=0.1 ";
const std::string kNet = kSgd +
                         "[conv] type=conv2d input_shape=2:4:4 filters=3 kernel_size=2,2 "
                         "[bn] type=batch_normalization activation=tanh flatten=true "
                         "[fc1] type=fully_connected unit=5 activation=tanh [fc2] type=fully_connected unit=2 ";

// The weights that a step changes.
Strings Moved(Model &model) {
  const NamedArrays before = model.Weights();
  model.RandomStep(4, 1);
  Strings names;
  for (const auto &[name, array] : model.Weights()) {
    if (!(array == before.at(name))) names.push_back(name);
  }
  return names;
}

Strings Moved(const std::string &words) {
  Model model = Compiled(words);
  return Moved(model);
}

TEST(Freezing, PatternsMatchWeightsAndLayers) {
  EXPECT_THAT(Moved(kNet + "[Model] train=fc2"), ElementsAre("fc2.bias", "fc2.weight"));
  EXPECT_THAT(Moved(kNet + "[Model] train=FC?.bias,conv.w*"), ElementsAre("conv.weight", "fc1.bias", "fc2.bias"));
  EXPECT_THAT(Moved(kNet + "[Model] freeze=conv,bn.*,fc[1]"), ElementsAre("fc2.bias", "fc2.weight"));
  EXPECT_THAT(Moved(kNet + "[Model] freeze=*"), IsEmpty());
}

TEST(Freezing, FreezeOutranksTrainWhichOutranksTrainable) {
  EXPECT_THAT(Moved(kNet + "[Model] train=fc* freeze=*.bias"), ElementsAre("fc1.weight", "fc2.weight"));
  EXPECT_THAT(Moved(kNet + "[Model] train=fc1 [fc1] trainable=false [fc2] trainable=true"),
              ElementsAre("fc1.bias", "fc1.weight"));
  EXPECT_THAT(Moved(kNet + "[Model] freeze=conv,bn [fc1] trainable=false"), ElementsAre("fc2.bias", "fc2.weight"));
}

TEST(Freezing, AdaptersTrainUnlessFreezeMatchesThem) {
  EXPECT_THAT(Moved(kNet + "[Model] lora_targets=fc1 train=fc1"), ElementsAre("fc1.bias", "fc1.lora_B.weight"));
  EXPECT_THAT(Moved(kNet + "[Model] train=fc2.bias [fc1] lora_rank=2"), ElementsAre("fc1.lora_B.weight", "fc2.bias"));
  Model model = Compiled(kNet + "[Model] lora_targets=fc1,fc2 freeze=fc1,*.lora_A.weight");
  model.RandomStep(4, 2);
  EXPECT_THAT(Moved(model), ElementsAre("fc2.lora_B.weight"));
}

TEST(Freezing, APatternThatMatchesNothingIsRefusedWithNearNames) {
  const std::pair<const char *, const char *> refusals[] = {
      {"train=fc2,cnov", "train: 'cnov' matches no weight; did you mean 'conv'?"},
      {"freeze=cnov.*", "freeze: 'cnov.*' matches no weight; did you mean 'conv'?"},
      {"train=fc1.wieght", "did you mean 'fc1.weight'?"},
      {"train=bias", "did you mean '*.bias'?"},
      {"freeze=classifier.*", "the model has conv.weight, conv.bias"}};
  for (const auto &[keys, message] : refusals) {
    EXPECT_FAILS(TryCompiling(kNet + "[Model] " + keys), NNTC_BAD_MODEL, message);
  }
}

TEST(Freezing, ASharedWeightGoesByTheNameOfAnyOfItsLayers) {
  const std::string shared = kSgd +
                             "[a] type=fully_connected input_shape=3 unit=3 [b] type=fully_connected unit=3 "
                             "shared_from=a [c] type=fully_connected unit=2 [Model] ";
  EXPECT_THAT(Moved(shared + "train=b"), ElementsAre("a.bias", "a.weight"));
  EXPECT_THAT(Moved(shared + "freeze=b.weight,c"), ElementsAre("a.bias"));
}

TEST(Freezing, RunningStatisticsFollowTheirWeightsUnlessTheyAreNamed) {
  Model by_name = Compiled(kNet + "[Model] freeze=bn.weight,bn.bias"), by_key = Compiled(kNet + "[bn] trainable=false");
  EXPECT_EQ(Moved(by_name), Moved(by_key));
  EXPECT_EQ(by_name.Weights(), by_key.Weights());
  EXPECT_THAT(Moved(kNet + "[Model] train=bn.bias"), ElementsAre("bn.bias", "bn.running_mean", "bn.running_var"));
  EXPECT_THAT(Moved(kNet + "[Model] train=bn freeze=*.running_mean"), ElementsAre("bn.bias", "bn.weight"));
  EXPECT_THAT(Moved(kNet + "[Model] train=*.running_var,fc2.bias"),
              ElementsAre("bn.running_mean", "bn.running_var", "fc2.bias"));
}

TEST(Freezing, AFrozenBatchNormalizationTrainsOnSingleSamples) {
  const std::string single = kSgd +
                             "[Model] batch_size=1 [fc] type=fully_connected input_shape=3 unit=2 "
                             "[bn] type=batch_normalization ";
  EXPECT_FAILS(TryCompiling(single), NNTC_BAD_MODEL, "cannot train on one value per channel");
  EXPECT_OK(TryCompiling(single + "[Model] freeze=bn"));
}

TEST(Freezing, ClassMeansLearnOnlyIfTheyTrain) {
  const std::string knn =
      "[Model] batch_size=4 [Optimizer] type=sgd [fc] type=fully_connected input_shape=3 unit=3 "
      "[knn] type=centroid_knn num_class=2 [Model] ";
  EXPECT_THAT(Moved(knn + "train=knn"), ElementsAre("knn.map", "knn.num_samples"));
  EXPECT_THAT(Moved(knn + "freeze=knn"), IsEmpty());
}

// Under SGD, a weight's first update does not depend on which others train.
TEST(Freezing, AnySubsetMovesAsInTheWholeModel) {
  const std::string layers[] = {kNet, kSgd +
                                          "[in] type=input input_shape=1:3:4 [lstm] type=lstm unit=4 "
                                          "return_sequences=true [norm] type=layer_normalization axis=3 "
                                          "[attention] type=multi_head_attention input_layers=norm,norm,norm "
                                          "[gru] type=gru unit=2 "};
  for (uint32_t seed = 0; seed < 24; seed++) {
    Model whole = Compiled(layers[seed % 2]);
    const NamedArrays before = whole.Weights();
    whole.RandomStep(4, seed);
    const NamedArrays after = whole.Weights();

    Dice dice(seed);
    std::set<std::string> trained;
    std::string keys = "[Model] train=";
    for (const auto &[name, array] : before) {
      if (!trained.empty() && !name.starts_with("bn.running") && dice.Flip()) continue;
      keys += (trained.empty() ? "" : ",") + name;
      trained.insert(name);
    }
    SCOPED_TRACE(keys);
    Model part = Compiled(layers[seed % 2] + keys);
    part.RandomStep(4, seed);
    for (const auto &[name, array] : part.Weights()) {
      if (trained.count(name)) {
        EXPECT_THAT(array.values, testing::Pointwise(testing::FloatNear(1e-6f), after.at(name).values)) << name;
      } else {
        EXPECT_EQ(array, before.at(name)) << name;
      }
    }
  }
}

// All that goes by what is frozen must treat the two ways of freezing alike.
class FreezingByName : public testing::Test {
 protected:
  const TempFolder folder;
  const std::string net =
      kNet + Dataset(folder, "train_set", RandomArray({12, 32}, 1), RandomArray({12, 2}, 2)) + " [Model] epochs=3 ";
  const std::string by_name = net + "train=fc* ";
  const std::string by_key = net + "[conv] trainable=false [bn] trainable=false [Model] ";
  const std::string base = folder / "base", path = folder / "weights";
};

TEST_F(FreezingByName, TrainsAndSavesAsTrainableDoes) {
  for (const std::string keys : {"", "frozen_dtype=qint8", "clip_grad_by_norm=0.01", "cache_features=true"}) {
    SCOPED_TRACE(keys);
    NamedArrays saved[2];
    size_t state_bytes[2];
    for (const int i : {0, 1}) {
      Model model = Compiled((i ? by_name : by_key) + keys);
      ASSERT_OK(model.Train());
      ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
      saved[i] = ParseSafetensors(folder.Read("weights"));
      state_bytes[i] = nntc_model_layer(model, 0)->state_bytes;
    }
    EXPECT_EQ(saved[1].size(), 4u);
    EXPECT_EQ(saved[0], saved[1]);
    EXPECT_EQ(state_bytes[0], state_bytes[1]);
  }
}

TEST_F(FreezingByName, CachesTheFeaturesBeforeTheFirstAdapter) {
  NamedArrays weights[2];
  int convolutions[2] = {};
  for (const int caches : {0, 1}) {
    Model model = Compiled(net + "lora_targets=fc1 cache_features=" + (caches ? "true" : "false"));
    const auto count = [](void *total, const nntc_op_info *op) {
      *static_cast<int *>(total) += op->layer == std::string("conv");
    };
    ASSERT_OK(nntc_model_observe(model, count, &convolutions[caches]));
    ASSERT_OK(model.Train());
    weights[caches] = model.Weights();
  }
  EXPECT_LT(2 * convolutions[1], convolutions[0]);
  for (const auto &[name, array] : weights[0]) {
    EXPECT_THAT(weights[1].at(name).values, testing::Pointwise(testing::FloatNear(1e-6f), array.values)) << name;
  }
}

TEST_F(FreezingByName, RunsAnIntegerBackboneAsTrainableDoes) {
  Model floats = Compiled(net);
  ASSERT_OK(floats.Train());
  ASSERT_OK(floats.Save(path));
  nntc_integer_options options = {};
  options.struct_size = sizeof options;
  options.activations = "qint8";
  Model inference = Compiled(net + "float_islands=true", NNTC_INFERENCE);
  ASSERT_OK(inference.Load({path}));
  ASSERT_OK(nntc_model_quantize(inference, &options, base.c_str()));
  NamedArrays saved[3];
  for (const int i : {0, 1, 2}) {
    Model model = Compiled(i ? by_name : by_key);
    ASSERT_OK(model.Load({i < 2 ? base : path}));
    ASSERT_OK(model.Train());
    ASSERT_OK(nntc_model_save_weights(model, (folder / "head").c_str(), "fp32", NNTC_SAVE_TRAINED_ONLY));
    saved[i] = ParseSafetensors(folder.Read("head"));
  }
  EXPECT_EQ(saved[0], saved[1]);
  EXPECT_NE(saved[1], saved[2]);
}

TEST_F(FreezingByName, ACheckpointResumesOnlyIfTheSameWeightsTrain) {
  Model whole = Compiled(by_name), first = Compiled(by_name + "epochs=1");
  ASSERT_OK(whole.Train());
  ASSERT_OK(first.Train());
  ASSERT_OK(nntc_model_save_checkpoint(first, path.c_str()));
  Model rest = Compiled(net + "freeze=conv,bn");
  ASSERT_OK(nntc_model_resume(rest, path.c_str()));
  ASSERT_OK(rest.Train());
  for (const auto &[name, array] : whole.Weights()) {
    EXPECT_THAT(rest.Weights().at(name).values, testing::Pointwise(testing::FloatNear(1e-6f), array.values)) << name;
  }
  for (const std::string keys : {"", "train=fc2"}) {
    EXPECT_FAILS(nntc_model_resume(Compiled(net + keys), path.c_str()), NNTC_BAD_DATA,
                 "train, freeze or lora_targets differed");
  }
}

TEST_F(FreezingByName, ChangesInACompiledModelThroughItsKeys) {
  Model model = Compiled(net + "train=fc2");
  const char *const layer = "fc1";
  EXPECT_FAILS(nntc_model_set_trainable(model, &layer, 1, true), NNTC_BAD_CALL, "change train or freeze");
  EXPECT_FAILS(nntc_model_set(model, "Model", "train", "fc3"), NNTC_BAD_MODEL, "matches no weight");
  EXPECT_THAT(Moved(model), ElementsAre("fc2.bias", "fc2.weight"));

  const NamedArrays before = model.Weights();
  ASSERT_OK(nntc_model_set(model, "Model", "train", "fc1.bias"));
  EXPECT_EQ(model.Weights(), before);
  EXPECT_THAT(Moved(model), ElementsAre("fc1.bias"));
  ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
  EXPECT_EQ(ParseSafetensors(folder.Read("weights")).size(), 3u);  // What was trained before is no part of the base.

  ASSERT_OK(nntc_model_set(model, "Model", "train", nullptr));
  EXPECT_OK(nntc_model_set_trainable(model, &layer, 1, false));
}

}  // namespace
