// Reading, checking and combining descriptions; changing a run's settings; generators; NNTrainer's conventions.
#include <cmath>
#include <filesystem>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

const std::string kLinear =
    "[Model] loss=mse batch_size=2 [Optimizer] type=sgd learning_rate=0.125 [fc] type=fully_connected input_shape=1 "
    "unit=1 disable_bias=true weight_initializer=zeros ";

std::string WordsOf(nntc_model *model) {
  std::string words;
  for (size_t i = 0; const nntc_section_info *section = nntc_model_section(model, i); i++) {
    words += std::string(i ? " [" : "[") + section->name + "]";
    for (size_t k = 0; const nntc_key_info *key = nntc_model_key(model, section->name, k); k++) {
      words += std::string(" ") + key->key + "=" + key->value;
    }
  }
  return words;
}

Model Read(const std::string &path) {
  Model model;
  EXPECT_OK(nntc_model_read_ini(model, path.c_str()));
  return model;
}

// Samples x = 1, 2, ... with the label 3x.
struct Counter {
  int samples = 3, calls = 0;
  std::function<int()> hook = [] { return 0; };

  static int Generate(float **inputs, float **labels, bool *last, void *user_data) {
    Counter &self = *static_cast<Counter *>(user_data);
    const int x = self.calls++ % self.samples + 1;
    inputs[0][0] = static_cast<float>(x) / 4;
    labels[0][0] = 3 * inputs[0][0];
    *last = x == self.samples;
    return self.hook();
  }
};

// One epoch of gradient descent for kLinear over those samples.
double Descend(double w, int samples, int batch) {
  for (int first = 1; first <= samples; first += batch) {
    const int count = std::min(batch, samples - first + 1);
    double gradient = 0;
    for (int i = first; i < first + count; i++) gradient += 2 * (w - 3) * i * i / 16 / count;
    w -= 0.125 * gradient;
  }
  return w;
}

float WeightOf(nntc_model *model) {
  float w = -1;
  EXPECT_OK(nntc_model_get_weight(model, "fc.weight", &w, 1));
  return w;
}

TEST(Description, ListsSectionsAndKeysWithTheirLines) {
  const TempFolder folder;
  const std::string path = folder.Write("m.ini", IniText("[Model] loss=mse [DataSet] TrainData=a [fc] unit=2"));
  Model model = Read(path);
  model.Set("[fc] type=fully_connected");
  EXPECT_EQ(WordsOf(model), "[Model] loss=mse [DataSet] traindata=a [fc] unit=2 type=fully_connected");
  EXPECT_EQ(nntc_model_section(model, 1)->kind, NNTC_SECTION_DATASET);
  const nntc_section_info *fc = nntc_model_section(model, 2);
  EXPECT_EQ(std::tuple(fc->kind, std::string(fc->file), fc->line), std::tuple(NNTC_SECTION_LAYER, path, 5));
  EXPECT_EQ(nntc_model_key(model, "FC", 0)->line, 6);
  EXPECT_EQ(nntc_model_key(model, "fc", 1)->line, 0);
  EXPECT_STREQ(nntc_model_get(model, "model", "LOSS"), "mse");
  EXPECT_FALSE(nntc_model_get(model, "Model", "epochs") || nntc_model_get(model, "absent", "loss") ||
               nntc_model_get(nullptr, "Model", "loss") || nntc_model_key(model, nullptr, 0) ||
               nntc_model_section(nullptr, 0));
}

TEST(Description, KnowsASectionsKindByItsName) {
  EXPECT_EQ(nntc_section_kind_of("model"), NNTC_SECTION_MODEL);
  EXPECT_EQ(nntc_section_kind_of("Optimizers"), NNTC_SECTION_OPTIMIZER);
  EXPECT_EQ(nntc_section_kind_of("LearningRateScheduler"), NNTC_SECTION_SCHEDULER);
  EXPECT_EQ(nntc_section_kind_of("TEST_SET"), NNTC_SECTION_DATASET);
  EXPECT_EQ(nntc_section_kind_of("dataset"), NNTC_SECTION_LAYER);
}

TEST(Description, ExpandsBackbonesAndOldKeysOrChangesNothing) {
  const TempFolder folder;
  folder.Write("b.ini", IniText("[a] type=identity"));
  Model model =
      Read(folder.Write("m.ini", IniText("[Model] optimizer=sgd epochs=x [DataSet] TrainData=d [b] backbone=b.ini")));
  const std::string before = WordsOf(model);
  EXPECT_FAILS(nntc_model_expand(model), NNTC_BAD_MODEL, "m.ini:3: [Model] epochs");
  EXPECT_EQ(WordsOf(model), before);
  model.Set("[Model] epochs=2");
  ASSERT_OK(nntc_model_expand(model));
  EXPECT_EQ(WordsOf(model),
            "[Model] epochs=2 [Optimizer] type=sgd [train_set] type=file path=d [a] type=identity trainable=true");
  EXPECT_FAILS(nntc_model_expand(Compiled(kLinear)), NNTC_BAD_CALL, "compiled");
}

TEST(Description, CopiedSectionsReplaceWholeAndKeepTheirLinesAndFolder) {
  const TempFolder folder;
  const Model file = Read(folder.Write("m.ini", IniText("[Model] loss=mse save_path=w [x] type=pow unit=2")));
  Model model;
  model.Set(kLinear + Dataset(folder, "train_set", RandomArray({2, 1}, 1), RandomArray({2, 1}, 2)));
  ASSERT_OK(nntc_model_copy_section(model, "Model", file, "Model"));
  EXPECT_THAT(WordsOf(model), testing::StartsWith("[Model] loss=mse save_path=w [Optimizer]"));
  EXPECT_FAILS(nntc_model_copy_section(model, "y", file, "absent"), NNTC_BAD_CALL, "[absent]");
  model.Compile();
  ASSERT_OK(model.Train());
  EXPECT_TRUE(std::filesystem::exists(folder / "w"));
  EXPECT_FAILS(nntc_model_copy_section(model, "fc", file, "x"), NNTC_BAD_CALL, "already compiled");

  Model other;
  other.Set(kLinear);
  ASSERT_OK(nntc_model_copy_section(other, "y", file, "x"));
  EXPECT_FAILS(nntc_model_compile(other, NNTC_TRAINING), NNTC_BAD_MODEL, "m.ini:6: [y]");
}

TEST(Description, ChecksOneKeyOfEachKindOfSection) {
  const struct {
    nntc_section_kind kind;
    const char *type, *key, *good, *bad;
  } cases[] = {{NNTC_SECTION_LAYER, "conv2d", "filters", "3", "0"},
               {NNTC_SECTION_LAYER, "conv2d", "trainable", "false", "maybe"},
               {NNTC_SECTION_MODEL, nullptr, "batch_size", "3", "-1"},
               {NNTC_SECTION_OPTIMIZER, "adam", "beta1", "0.5", "2"},
               {NNTC_SECTION_OPTIMIZER, "adam", "type", "sgd", "none"},
               {NNTC_SECTION_SCHEDULER, "constant", "learning_rate", "1", "x"},
               {NNTC_SECTION_DATASET, nullptr, "shuffle", "true", "3"}};
  for (const auto &c : cases) {
    EXPECT_OK(nntc_check_key(nullptr, c.kind, c.type, c.key, c.good, nullptr)) << c.key;
    EXPECT_EQ(nntc_check_key(nullptr, c.kind, c.type, c.key, c.bad, nullptr), NNTC_BAD_MODEL) << c.key;
  }
  nntc_key_names names;
  ASSERT_OK(nntc_check_key(nullptr, NNTC_SECTION_DATASET, nullptr, "DIR_PATH", "a", &names));
  EXPECT_STREQ(names.name, "path");
  EXPECT_STREQ(names.alias, "dir_path");
  EXPECT_FAILS(nntc_check_key(nullptr, NNTC_SECTION_LAYER, "conv2d", "filtres", "1", nullptr), NNTC_BAD_MODEL,
               "'filters'");
  EXPECT_FAILS(nntc_check_key(nullptr, NNTC_SECTION_OPTIMIZER, "sgd", "beta1", "0.5", nullptr), NNTC_BAD_MODEL,
               "beta1");
  EXPECT_FAILS(nntc_check_key(nullptr, NNTC_SECTION_LAYER, "conv9", nullptr, nullptr, nullptr), NNTC_BAD_MODEL,
               "conv9");
  EXPECT_FAILS(nntc_check_key(nullptr, NNTC_SECTION_LAYER, nullptr, "unit", "1", nullptr), NNTC_BAD_CALL, "type");
  EXPECT_TRUE(nntc_layer_type_is_source(nullptr, "tensor"));
  EXPECT_FALSE(nntc_layer_type_is_source(nullptr, "conv2d") || nntc_layer_type_is_source(nullptr, "conv9"));
}

TEST(RunSettings, ANewBatchSizeKeepsTheWeightsAndTheGivenSamples) {
  const float x[] = {0.25, 0.5, 0.75}, y[] = {0.75, 1.5, 2.25};
  const float *inputs[] = {x}, *labels[] = {y};
  const TempFolder folder;
  Model model = Compiled(kLinear + "[train_set] type=application shuffle=false");
  ASSERT_OK(nntc_model_set_samples(model, NNTC_TRAIN_SET, 3, inputs, labels));
  ASSERT_OK(nntc_model_set_samples(model, NNTC_VALID_SET, 3, inputs, labels));
  ASSERT_OK(model.Train());
  model.Set("[Model] batch_size=3 save_path=" + folder / "w");
  EXPECT_EQ(nntc_model_plan(model)->batch_size, 3);
  ASSERT_OK(model.Train());
  const double expected = Descend(Descend(0, 3, 2), 3, 3);
  EXPECT_NEAR(ParseSafetensors(folder.Read("w")).at("fc.weight").values[0], expected, 1e-6);
  EXPECT_EQ(model.Evaluate(NNTC_VALID_SET).samples, 3);

  model.Set("[Model] batch_size=2 drop_last=true");
  ASSERT_OK(model.Train());
  EXPECT_NEAR(WeightOf(model), Descend(expected, 2, 2), 1e-6);
}

TEST(RunSettings, ADatasetsKeysChangeAndARefusalChangesNothing) {
  const TempFolder folder;
  Model model = Compiled(kLinear + Dataset(folder, "test_set", RandomArray({2, 1}, 1), RandomArray({2, 1}, 2)));
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).samples, 2);
  const std::string five = folder.Write("five.npy", Npy(RandomArray({5, 1}, 3)));
  model.Set("[test_set] path=" + five + " label_path=" + five);
  const std::string before = WordsOf(model);
  EXPECT_FAILS(nntc_model_set(model, "test_set", "shuffle", "3"), NNTC_BAD_MODEL, "shuffle");
  EXPECT_FAILS(nntc_model_set(model, "Model", "batch_size", "0"), NNTC_BAD_MODEL, "batch_size");
  EXPECT_FAILS(nntc_model_set(model, "Model", "loss", "cross"), NNTC_BAD_CALL, "already compiled");
  EXPECT_FAILS(nntc_model_set(model, "fc", "batch_size", "1"), NNTC_BAD_CALL, "already compiled");
  EXPECT_EQ(WordsOf(model), before);
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).samples, 5);
}

TEST(RunSettings, AreRefusedWhileTheModelTrains) {
  Counter counter;
  Model model = Compiled(kLinear);
  ASSERT_OK(nntc_model_set_generator(model, NNTC_TRAIN_SET, Counter::Generate, &counter));
  ASSERT_OK(model.Train([&](const nntc_progress &) {
    EXPECT_FAILS(nntc_model_set(model, "Model", "batch_size", "1"), NNTC_BAD_CALL, "training");
    EXPECT_FAILS(nntc_model_set_generator(model, NNTC_TRAIN_SET, Counter::Generate, nullptr), NNTC_BAD_CALL,
                 "training");
    return true;
  }));
  EXPECT_NEAR(WeightOf(model), Descend(0, 3, 2), 1e-6);
}

TEST(Generators, ReplaceFilesBeforeOrAfterCompilingAndAreCopiedWithTheirSection) {
  Counter first, second = {5};
  Model model;
  model.Set(kLinear + "[train_set] type=npy path=absent label_path=absent");
  ASSERT_OK(nntc_model_set_generator(model, NNTC_TRAIN_SET, Counter::Generate, &first));
  model.Compile();
  ASSERT_OK(model.Train());
  {
    Model holder;
    ASSERT_OK(nntc_model_set_generator(holder, NNTC_TEST_SET, Counter::Generate, &second));
    ASSERT_OK(nntc_model_copy_section(model, "train_set", holder, "test_set"));
  }
  ASSERT_OK(model.Train());
  EXPECT_NEAR(WeightOf(model), Descend(Descend(0, 3, 2), 5, 2), 1e-6);
  EXPECT_EQ(std::pair(first.calls, second.calls), std::pair(3, 5));
  second.hook = [] { return 7; };
  EXPECT_FAILS(model.Train(), NNTC_BAD_CALL, "returned 7");
  EXPECT_FAILS(nntc_model_set_generator(model, NNTC_TRAIN_SET, nullptr, nullptr), NNTC_BAD_CALL, "null");
}

TEST(Generators, MayReadAndSaveTheWeightsButNotRunTheModel) {
  const TempFolder folder;
  Model model = Compiled(kLinear);
  Counter counter;
  float seen = -1;
  counter.hook = [&] {
    seen = WeightOf(model);
    EXPECT_OK(model.Save(folder / ("w" + std::to_string(counter.calls))));
    EXPECT_FAILS(model.TryStep({{1}}, {{1}}), NNTC_BAD_CALL, "middle of a call");
    return 0;
  };
  ASSERT_OK(nntc_model_set_generator(model, NNTC_TRAIN_SET, Counter::Generate, &counter));
  ASSERT_OK(model.Train());
  EXPECT_NEAR(seen, Descend(0, 2, 2), 1e-6);
  EXPECT_EQ(ParseSafetensors(folder.Read("w3")).at("fc.weight").values[0], seen);
}

TEST(Generators, AreNotCalledAgainOnceTheyHaveDestroyedTheModel) {
  Model described;
  described.Set(kLinear);
  nntc_model *model;
  ASSERT_OK(nntc_model_create(nullptr, &model));
  for (const char *name : {"Model", "Optimizer", "fc"}) {
    ASSERT_OK(nntc_model_copy_section(model, name, described, name));
  }
  Counter counter;
  counter.hook = [&] {
    nntc_model_destroy(model);
    return 0;
  };
  ASSERT_OK(nntc_model_set_generator(model, NNTC_TRAIN_SET, Counter::Generate, &counter));
  ASSERT_OK(nntc_model_compile(model, NNTC_TRAINING));
  EXPECT_EQ(nntc_model_train(model, nullptr, nullptr), NNTC_CANCELLED);
  EXPECT_EQ(counter.calls, 1);
}

TEST(Conventions, ChooseNNTrainersFormulasAndFiles) {
  const TempFolder folder;
  Model model;
  ASSERT_OK(nntc_model_use_nntrainer_conventions(model));
  model.Set(
      "[Model] batch_size=1 [in] type=input input_shape=2 standardization=true [fc] type=fully_connected unit=1 "
      "disable_bias=true weight_initializer=zeros");
  model.Compile(NNTC_INFERENCE);
  ASSERT_OK(nntc_model_set_weight(model, "fc.weight", Floats{0, 1}.data(), 2));
  EXPECT_NEAR(model.Predict({{1, 3}})[0][0], std::sqrt(2.0), 1e-4);  // NNTrainer's variance is n, not 1.
  ASSERT_OK(model.Save(folder / "plain"));
  EXPECT_EQ(folder.Read("plain").size(), 2 * sizeof(float));
  EXPECT_FAILS(nntc_model_use_nntrainer_conventions(model), NNTC_BAD_CALL, "compiled");
}

TEST(Conventions, ShowALayersWeightsAsNNTrainerHasThem) {
  Model model = Compiled(
      "[a] type=fully_connected input_shape=2 unit=2 trainable=false [b] type=fully_connected unit=2 shared_from=a "
      "trainable=false "
      "[c] type=fully_connected unit=3 [Model] loss=mse [Optimizer] type=sgd");
  model.SetWeights({{"c.weight", {{3, 2}, {1, 2, 3, 4, 5, 6}}}});
  const nntc_nntrainer_weight_info *info = nntc_model_nntrainer_weight(model, "c", 0);
  EXPECT_EQ(Dims(info->shape.dims, info->shape.dims + info->shape.rank), (Dims{1, 1, 2, 3}));
  EXPECT_TRUE(info->is_trained);
  EXPECT_STREQ(info->dtype, "fp32");
  Floats values(static_cast<size_t>(info->elements));
  ASSERT_OK(nntc_model_get_nntrainer_weight(model, "c", 0, values.data(), 6));
  EXPECT_EQ(values, (Floats{1, 3, 5, 2, 4, 6}));

  info = nntc_model_nntrainer_weight(model, "b", 1);
  EXPECT_EQ(std::string(info->layer) + ":" + info->name, "a:bias");
  EXPECT_FALSE(info->is_trained);
  EXPECT_FALSE(nntc_model_nntrainer_weight(model, "b", 2) || nntc_model_nntrainer_weight(model, "c", SIZE_MAX) ||
               nntc_model_nntrainer_weight(model, "absent", 0) || nntc_model_nntrainer_weight(nullptr, "c", 0));
  EXPECT_FAILS(nntc_model_get_nntrainer_weight(model, "c", 0, values.data(), 5), NNTC_BAD_CALL, "6 elements");
  EXPECT_FAILS(nntc_model_get_nntrainer_weight(model, "c", 2, values.data(), 6), NNTC_BAD_CALL, "no layer");
}

}  // namespace
