// Integer ports, and the calls that take tensors. The oracles are naive loops in double, and the calls on arrays.
#include <cmath>

#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

constexpr int64_t kWords = 7, kLength = 3, kClasses = 5;

// The embedding's rows are the logits.
std::string Tagger(const std::string &keys = "") {
  return "[Model] loss=cross batch_size=4 [Optimizer] type=sgd learning_rate=0.5 [in] type=input input_shape=3 "
         "[table] type=embedding in_dim=7 out_dim=5 " +
         keys;
}

const Floats kIds = {0, 1, 2, 3, 3, 6, 5, 4, 0, 1, 1, 2};
const Floats kTags = {4, -100, 0, -100, -100, -100, 1, 2, 3, 0, -100, 4};

struct Naive {
  double loss = 0, accuracy = 0;
  std::vector<double> gradient;
};

Naive CrossEntropy(const Floats &table, const Floats &ids, const Floats &tags) {
  const auto counted = static_cast<double>(tags.size() - std::count(tags.begin(), tags.end(), -100));
  Naive naive{.gradient = std::vector<double>(table.size())};
  for (size_t i = 0; i < ids.size(); i++) {
    if (tags[i] == -100) continue;
    const auto first = static_cast<int64_t>(ids[i]) * kClasses, tag = static_cast<int64_t>(tags[i]);
    const float *row = &table[first];
    double sum = 0;
    for (int64_t c = 0; c < kClasses; c++) sum += std::exp(double{row[c]});
    naive.loss += (std::log(sum) - row[tag]) / counted;
    naive.accuracy += (std::max_element(row, row + kClasses) - row == tag) / counted;
    for (int64_t c = 0; c < kClasses; c++) {
      naive.gradient[first + c] += (std::exp(double{row[c]}) / sum - (c == tag)) / counted;
    }
  }
  return naive;
}

Floats OneHot(const Floats &tags, int64_t classes) {
  Floats rows(tags.size() * classes);
  for (size_t i = 0; i < tags.size(); i++) {
    if (tags[i] >= 0) rows[i * classes + static_cast<size_t>(tags[i])] = 1;
  }
  return rows;
}

Floats TableOf(Model &model) { return model.Weights().at("table.weight").values; }

nntc_status TryStep(Model &model, nntc_tensor *input, nntc_tensor *label, double *loss = nullptr) {
  return nntc_model_train_tensors(model, &input, &label, loss);
}

nntc_status TryRun(Model &model, nntc_tensor *input, nntc_tensor *output) {
  AcceptInitialWeights(model);
  const nntc_tensor *given = output;
  const nntc_status status = nntc_model_run(model, &input, &output);
  if (status != NNTC_OK) {
    EXPECT_EQ(output, given);
  }
  if (!given) nntc_tensor_destroy(output);
  return status;
}

Tensor OutputOf(Model &model, nntc_tensor *input) {
  AcceptInitialWeights(model);
  nntc_tensor *output = nullptr;
  EXPECT_OK(nntc_model_run(model, &input, &output));
  return Tensor(output);
}

TEST(Ports, TellTheirDtypes) {
  for (const nntc_mode mode : {NNTC_TRAINING, NNTC_INFERENCE}) {
    const Model model = Compiled(Tagger(), mode);
    EXPECT_STREQ(nntc_model_port(model, NNTC_PORT_INPUT, 0)->dtype, "int32");
    EXPECT_STREQ(nntc_model_port(model, NNTC_PORT_LABEL, 0)->dtype, "int32");
    EXPECT_EQ(nntc_model_port(model, NNTC_PORT_LABEL, 0)->elements, kLength);
    EXPECT_STREQ(nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->dtype, "fp32");
  }
  const Model floats = Compiled(Tagger("activation=softmax [in] activation=relu"));
  EXPECT_STREQ(nntc_model_port(floats, NNTC_PORT_INPUT, 0)->dtype, "fp32");
  EXPECT_STREQ(nntc_model_port(floats, NNTC_PORT_LABEL, 0)->dtype, "fp32");
}

TEST(Ports, NNTrainersConventionsHaveNoClassIndices) {
  Model model;
  ASSERT_OK(nntc_model_use_nntrainer_conventions(model));
  model.Set(Tagger());
  EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, "softmax or sigmoid");
}

TEST(Ports, LogitsTrainAsCrossEntropyLossWhateverFormTheLabelsHave) {
  const Tensor ids = Tensor::Of({4, kLength}, kIds), tags = Tensor::Of({4, kLength}, kTags);
  const Tensor one_hot = Tensor::Of({4, kLength, kClasses}, OneHot(kTags, kClasses));
  const std::vector<std::function<nntc_status(Model &, double *)>> steps = {
      [&](Model &m, double *loss) { return TryStep(m, ids.As("int64"), tags.As("int64"), loss); },
      [&](Model &m, double *loss) { return TryStep(m, ids.As("fp16"), tags.As("int32"), loss); },
      [&](Model &m, double *loss) { return TryStep(m, ids.As("int32"), one_hot.As("bool"), loss); },
      [&](Model &m, double *loss) { return m.TryStep({kIds}, {kTags}, loss); },
  };
  for (const auto &step : steps) {
    Model model = Compiled(Tagger());
    const Floats before = TableOf(model);
    const Naive naive = CrossEntropy(before, kIds, kTags);
    double loss;
    ASSERT_OK(step(model, &loss));
    EXPECT_NEAR(loss, naive.loss, 1e-6);
    const Floats after = TableOf(model);
    for (size_t i = 0; i < before.size(); i++) EXPECT_NEAR(after[i], before[i] - 0.5 * naive.gradient[i], 1e-6);

    ASSERT_OK(TryStep(model, ids, Tensor::Of({4, kLength}, Floats(12, -100)), &loss));
    EXPECT_EQ(loss, 0);
    EXPECT_EQ(TableOf(model), after);
  }
}

TEST(Ports, CrossEntropyHoldsForAnyWidthAndForHugeLogits) {
  for (const int64_t classes : {2, 15, 16, 17, 1000}) {
    Model model =
        Compiled("[Model] loss=cross batch_size=1 [Optimizer] type=sgd learning_rate=1 [in] type=input input_shape=" +
                 std::to_string(classes) + " [scale] type=layer_normalization axis=3");
    const Floats x = Dice(classes).Uniform(classes);
    model.SetWeights({{"scale.weight", {{classes}, Floats(classes, 300)}}});
    const Floats logits = model.Predict({x})[0];
    const auto label = std::min_element(logits.begin(), logits.end()) - logits.begin();
    const double largest = *std::max_element(logits.begin(), logits.end());
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest);
    const double expected = std::log(sum) + largest - logits[label];
    EXPECT_NEAR(model.Step({x}, {{static_cast<float>(label)}}), expected, 1e-6 * expected);
  }
}

TEST(Ports, EveryKindOfDatasetGivesTheMeanOverCountedLabels) {
  const TempFolder folder;
  const Floats one_hot = OneHot(kTags, kClasses);
  std::string table, raw;
  for (size_t sample = 0; sample < 4; sample++) {
    for (const Floats *cells : {&kIds, &kTags}) {
      for (size_t i = 0; i < kLength; i++) {
        table += std::to_string(static_cast<int>((*cells)[sample * kLength + i])) + ",";
      }
    }
    table.back() = '\n';
    raw.append(reinterpret_cast<const char *>(&kIds[sample * kLength]), kLength * sizeof(float));
    raw.append(reinterpret_cast<const char *>(&one_hot[sample * kLength * kClasses]),
               kLength * kClasses * sizeof(float));
  }
  const std::string arrays =
      " type=npy path=" + folder.Write("x.npy", Npy({{4, kLength}, kIds}, "<i8")) + " label_path=";
  for (const std::string &keys : {
           arrays + folder.Write("tags.npy", Npy({{4, kLength}, kTags}, "<i8")),
           arrays + folder.Write("hot.npy", Npy({{4, kLength, kClasses}, one_hot})),
           " type=csv label_column=4,5,6 path=" + folder.Write("all.csv", table),
           " type=file path=" + folder.Write("all.dat", raw),
       }) {
    SCOPED_TRACE(keys);
    Model uneven = Compiled(Tagger("[Model] batch_size=3 [test_set]" + keys));
    const Floats before = TableOf(uneven);
    const Naive naive = CrossEntropy(before, kIds, kTags);
    const nntc_metrics metrics = uneven.Evaluate(NNTC_TEST_SET);
    EXPECT_NEAR(metrics.loss, naive.loss, 1e-6);
    EXPECT_TRUE(metrics.has_accuracy);
    EXPECT_NEAR(metrics.accuracy, naive.accuracy, 1e-9);

    Model model = Compiled(Tagger("[Model] epochs=1 [train_set]" + keys + " [test_set]" + keys));
    ASSERT_OK(model.Train());
    const Floats after = TableOf(model);
    for (size_t i = 0; i < before.size(); i++) EXPECT_NEAR(after[i], before[i] - 0.5 * naive.gradient[i], 1e-6);
    EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).accuracy, CrossEntropy(after, kIds, kTags).accuracy, 1e-9);
  }
}

// The indices feed a trained embedding, so they are cached beside the frozen branch's features, as are the labels.
TEST(Ports, CachedFeaturesKeepIntegers) {
  const TempFolder folder;
  const std::string words =
      Tagger(
          "[x] type=input input_shape=1:3:2 [frozen] type=fully_connected unit=5 trainable=false "
          "[sum] type=addition input_layers=table,frozen [Model] input_layers=in,x batch_size=3 epochs=3 ") +
      "[train_set] type=npy path=" + folder.Write("ids.npy", Npy({{4, kLength}, kIds}, "<i4")) + "," +
      folder.Write("x.npy", Npy(RandomArray({4, kLength, 2}, 1))) +
      " label_path=" + folder.Write("tags.npy", Npy({{4, kLength}, kTags}, "<i4")) + " [Model] cache_features=";
  Floats tables[2];
  int backbone_ops[2] = {};
  for (const bool caches : {false, true}) {
    Model model = Compiled(words + (caches ? "true" : "false"));
    const auto count = [](void *ops, const nntc_op_info *op) {
      *static_cast<int *>(ops) += !strcmp(op->layer, "frozen");
    };
    ASSERT_OK(nntc_model_observe(model, count, &backbone_ops[caches]));
    ASSERT_OK(model.Train());
    tables[caches] = TableOf(model);
  }
  EXPECT_LT(backbone_ops[true], backbone_ops[false]);
  EXPECT_THAT(tables[true], testing::Pointwise(testing::FloatNear(1e-6), tables[false]));
}

TEST(Ports, LogitsLearnNamedClassesAsASoftmaxDoes) {
  const TempFolder folder;
  const std::string words =
      "[Model] loss=cross batch_size=2 epochs=3 [Optimizer] type=sgd learning_rate=0.5 [train_set] type=csv path=" +
      folder.Write("t.csv", "1,0,cat\n0,1,dog\n1,1,eel\n0,2,dog\n") +
      " [in] type=input input_shape=2 [table] type=fully_connected unit=3";
  Model logits = Compiled(words), softmax = Compiled(words + " activation=softmax");
  ASSERT_OK(logits.Train());
  ASSERT_OK(softmax.Train());
  EXPECT_STREQ(nntc_model_class_name(logits, 2), "eel");
  EXPECT_THAT(TableOf(logits), testing::Pointwise(testing::FloatNear(1e-6), TableOf(softmax)));
}

// Normalizing across the batch keeps the step whole, so that the loss lies outside the micro-batches.
TEST(Ports, IgnoredLabelsWeighTheSameUnderEveryBudget) {
  const std::string wide =
      "[Model] loss=cross batch_size=8 [Optimizer] type=sgd learning_rate=0.1 [in] type=input input_shape=1:3:4 "
      "[wide] type=fully_connected unit=2048 activation=tanh trainable=false [narrow] type=fully_connected unit=4 "
      "trainable=false ";
  const Tensor x = Tensor::Random({8, 3, 4}, 1);
  Floats tags(24, -100);
  for (const int at : {0, 1, 2, 4, 20}) tags[at] = static_cast<float>(at % kClasses);
  for (const char *mixing : {"", " [in] normalization=true per_sample=false"}) {
    for (const char *activation : {"", " activation=softmax"}) {
      const std::string words = wide + "[table] type=fully_connected unit=5" + activation + mixing;
      SCOPED_TRACE(words);
      Model unlimited = Compiled(words);
      size_t least;
      ASSERT_OK(nntc_model_least_budget(unlimited, &least));
      double expected, loss;
      ASSERT_OK(TryStep(unlimited, x, Tensor::Of({8, 3}, tags), &expected));
      Model model = Compiled(words + " [Model] memory_budget=" + std::to_string(least));
      ASSERT_LT(nntc_model_plan(model)->arena_bytes, nntc_model_plan(unlimited)->arena_bytes / 2);
      ASSERT_OK(TryStep(model, x, Tensor::Of({8, 3}, tags), &loss));
      EXPECT_NEAR(loss, expected, 1e-5);
      EXPECT_THAT(TableOf(model), testing::Pointwise(testing::FloatNear(1e-5), TableOf(unlimited)));
    }
  }
}

TEST(Ports, ClassIndicesBecomeOneHotRowsForASoftmax) {
  Model tensors = Compiled(Tagger("activation=softmax")), arrays = Compiled(Tagger("activation=softmax"));
  double loss;
  ASSERT_OK(TryStep(tensors, Tensor::Of({4, kLength}, kIds), Tensor::Of({4, kLength}, kTags).As("int64"), &loss));
  EXPECT_EQ(loss, arrays.Step({kIds}, {OneHot(kTags, kClasses)}));
  EXPECT_EQ(TableOf(tensors), TableOf(arrays));
}

TEST(Ports, IndicesAboveWhatFloatsHoldStayExact) {
  const TempFolder folder;
  int32_t ids[] = {(1 << 24) + 1, 1 << 24};
  Model model = Compiled(
      "[Model] batch_size=2 [in] type=input input_shape=1 [table] type=embedding in_dim=16777218 out_dim=1 "
      "weight_initializer=zeros",
      NNTC_INFERENCE);
  Floats table((1 << 24) + 2);
  table.back() = 5;
  model.SetWeights({{"table.weight", {{(1 << 24) + 2, 1}, std::move(table)}}});
  const Tensor input = Tensor::From(nntc_tensor_wrap, nullptr, "int32", Shape({2}), NNTC_NCHW, &ids[0], sizeof ids);
  EXPECT_EQ(OutputOf(model, input).Values(), (Floats{5, 0}));
  EXPECT_FAILS(TryRun(model, input.As("fp32"), nullptr), NNTC_BAD_DATA, "may have been rounded");

  std::string npy = Npy({{2, 1}, {0, 0}}, "<i4");
  std::memcpy(npy.data() + npy.size() - sizeof ids, ids, sizeof ids);
  for (const std::string &path : {folder.Write("ids.npy", npy), folder.Write("ids.csv", "16777217\n16777216\n")}) {
    Floats rows;
    const char *paths[] = {path.c_str()};
    const auto keep = [](void *rows, const nntc_prediction *row) {
      static_cast<Floats *>(rows)->push_back(*row->values);
    };
    ASSERT_OK(nntc_model_predict_each(model, paths, nullptr, keep, &rows));
    EXPECT_EQ(rows, (Floats{5, 0})) << path;
  }
}

const char kImages[] =
    "[Model] loss=mse batch_size=2 [Optimizer] type=sgd learning_rate=0.1 [in] type=input input_shape=2:3:4 "
    "[conv] type=conv2d filters=3 kernel_size=2,2";

TEST(Ports, RunTakesAnyNumberOfSamplesInAnyLayoutOrView) {
  Model model = Compiled(kImages);
  const Tensor x = Tensor::Random({5, 2, 3, 4}, 1).As("bf16");
  const Floats expected = model.Predict({x.Values()})[0];
  const Tensor created = OutputOf(model, x);
  EXPECT_EQ(created.Sizes(), (Dims{5, 3, 2, 3}));
  EXPECT_EQ(created.Values(), expected);
  EXPECT_EQ(OutputOf(model, x.As("fp32", NNTC_NHWC)).Values(), expected);
  EXPECT_EQ(OutputOf(model, x.Transpose({3, 1, 2, 0}).As("fp32").Transpose({3, 1, 2, 0})).Values(), expected);
  const Tensor quantized = x.As("qint8");
  EXPECT_EQ(OutputOf(model, quantized).Values(), model.Predict({quantized.Values()})[0]);

  const Tensor larger("fp32", {5, 3, 2, 5}, NNTC_NHWC);
  ASSERT_OK(TryRun(model, x, larger.Slice(3, 1, 4)));
  EXPECT_EQ(larger.Slice(3, 1, 4).Values(), expected);
  EXPECT_EQ(larger.Slice(3, 4, 5).Values(), Floats(30, 0));
}

TEST(Ports, TensorsArePreprocessedAsArraysAre) {
  const TempFolder folder;
  Model model = Compiled(
      "[Model] loss=mse batch_size=2 [Optimizer] type=sgd learning_rate=0.1 [train_set] type=csv standardize=true "
      "path=" +
      folder.Write("t.csv", "10,1,0\n30,5,1\n") + " [in] type=input input_shape=2 [out] type=identity");
  EXPECT_EQ(OutputOf(model, Tensor::Of({3, 2}, {10, 5, 20, 3, 50, 1}).As("int32")).Values(),
            (Floats{-1, 1, 0, 0, 3, -1}));
}

TEST(Ports, TrueInABoolMaskHidesAScore) {
  Model model = Compiled(
      "[scores] type=input input_shape=2 [mask] type=input input_shape=2 [sum] type=addition "
      "input_layers=scores,mask activation=softmax [Model] input_layers=scores,mask",
      NNTC_INFERENCE);
  const Tensor scores = Tensor::Of({1, 2}, {1, 3}), flags = Tensor::Of({1, 2}, {0, 1}), output("fp32", {1, 2});
  const Tensor as_bool = flags.As("bool"), as_integers = flags.As("int32");
  nntc_tensor *inputs[] = {scores, as_bool}, *outputs[] = {output};
  ASSERT_OK(nntc_model_run(model, inputs, outputs));
  EXPECT_EQ(output.Values(), (Floats{1, 0}));
  inputs[1] = as_integers;
  EXPECT_FAILS(nntc_model_run(model, inputs, outputs), NNTC_BAD_DATA, "a mask of integers is ambiguous");
}

TEST(Ports, WrongTensorsAreRefusedWithWhatIsExpected) {
  Model model = Compiled(kImages);
  const Tensor x = Tensor::Random({3, 2, 3, 4}, 1);
  EXPECT_FAILS(TryRun(model, x.Transpose({0, 2, 3, 1}), nullptr), NNTC_BAD_CALL,
               "the input for layer 'in': its shape is 3:3:4:2, but must be N:2:3:4");
  EXPECT_FAILS(TryRun(model, nullptr, nullptr), NNTC_BAD_CALL, "it is null");
  EXPECT_FAILS(TryRun(model, Tensor("fp32", {}), nullptr), NNTC_BAD_CALL, "count the samples");
  EXPECT_FAILS(TryRun(model, Tensor("qint8", {1, 2, 3, 4}), nullptr), NNTC_BAD_CALL, "no scales");
  EXPECT_FAILS(TryRun(model, x, Tensor("fp32", {2, 3, 2, 3})), NNTC_BAD_CALL, "the first input has 3 samples");
  EXPECT_FAILS(TryRun(model, x, Tensor("int32", {3, 3, 2, 3})), NNTC_BAD_CALL, "give a tensor of floats");
  EXPECT_FAILS(TryRun(model, x, Tensor::From(nntc_tensor_view, x, 0, Shape({3, 3, 2, 3}))), NNTC_BAD_CALL,
               "shares memory");
  EXPECT_FAILS(TryStep(model, x, Tensor("fp32", {3, 3, 2, 3})), NNTC_BAD_CALL, "1 to 2 samples");
  ASSERT_OK(nntc_tensor_fill(x.Slice(0, 2, 3), NAN));
  EXPECT_FAILS(TryRun(model, x, nullptr), NNTC_BAD_DATA, "sample 2");

  Model tagger = Compiled(Tagger());
  const Floats before = TableOf(tagger);
  const Tensor ids = Tensor::Of({1, 3}, {0, 1, 2});
  EXPECT_FAILS(TryStep(tagger, ids, Tensor("int32", {1, 4})), NNTC_BAD_CALL,
               "N:1:3:5 like the output, or N:1:3:1 for class");
  for (const float bad : {-1.f, 1.5f, float{kWords}, NAN}) {
    const Tensor wrong = Tensor::Of({1, 3}, {0, bad, 0});
    EXPECT_FAILS(TryStep(tagger, wrong, ids), NNTC_BAD_DATA, "whole numbers below 7");
    EXPECT_FAILS(TryStep(tagger, ids, wrong), NNTC_BAD_DATA, "the classes 0 to 4");
  }
  EXPECT_FAILS(TryStep(tagger, ids, Tensor::Of({1, 3, 5}, Floats(15, 0.2f))), NNTC_BAD_DATA, "not one-hot");
  EXPECT_EQ(TableOf(tagger), before);
}

TEST(Ports, TensorsCalibrateSimulatedIntegersAsArraysDo) {
  const std::string words = kImages + std::string(" [Model] activation_dtype=qint8");
  Model tensors = Compiled(words), arrays = Compiled(words);
  const Tensor x = Tensor::Random({2, 2, 3, 4}, 1), y = Tensor::Random({2, 3, 2, 3}, 2);
  for (int step = 0; step < 2; step++) {
    double loss;
    ASSERT_OK(TryStep(tensors, x.As("fp32", NNTC_NHWC), y, &loss));
    EXPECT_EQ(loss, arrays.Step({x.Values()}, {y.Values()}));
  }
}

TEST(Ports, ArraysMayHoldFractionsOfIndices) {
  Model model = Compiled(Tagger());
  EXPECT_EQ(model.Predict({{0.9f, 2.5f, 6.99f}}), model.Predict({{0, 2, 6}}));
}

}  // namespace
