// Losses are means over the samples that have a label, with no cap and no dead gradient.
#include <algorithm>
#include <cmath>

#include "test/support/model.h"
#include "test/support/status.h"

namespace losses {

// The logits are the input plus a weight of zeros, which a step at the rate 1 turns into minus their gradient.
Model OnLogits(const std::string &loss, const std::string &shape, const std::string &more = "") {
  return Compiled("[Model] batch_size=4 loss=" + loss +
                  " [Optimizer] type=sgd learning_rate=1 [x] type=input input_shape=" + shape +
                  " [w] type=weight weight_initializer=zeros dim=" + shape +
                  " [y] type=add input_layers=x,w activation=softmax " + more);
}

// The total over rows of three, in double.
double Total(const std::vector<double> &logits, const Floats &labels, bool is_divergence) {
  double total = 0;
  for (size_t i = 0; i < logits.size(); i++) {
    const double *row = &logits[i / 3 * 3];
    const double log_p = logits[i] - std::log(std::exp(row[0]) + std::exp(row[1]) + std::exp(row[2]));
    if (labels[i] != 0) total += labels[i] * ((is_divergence ? std::log(labels[i]) : 0) - log_p);
  }
  return total;
}

// Five samples of two rows. The second has no label, the third has one row of padding, and the last sums to 1.5.
const Floats kLogits = {1, 2, 3, 0, -200, 1, 5, 6, 7, 1, 1, 1, 3, 0, 1, 9, 0, 0, 0, 120, 0, 1, 0, 2, 0, 1, 0, 2, 1, 0};
const Floats kLabels = {0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0.25, 0.75, 0,
                        0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 1,    0.5,  0};

TEST(Losses, MatchTheirDefinitionAndItsFiniteDifferences) {
  const Floats x(kLogits.begin() + 6, kLogits.end()), labels(kLabels.begin() + 6, kLabels.end());
  for (const std::string loss : {"cross", "kld"}) {
    for (const bool is_tight : {false, true}) {
      SCOPED_TRACE(loss + (is_tight ? " in micro-batches" : ""));
      Model model = OnLogits(loss, "1:2:3");
      if (is_tight) {
        size_t least;
        ASSERT_OK(nntc_model_least_budget(model, &least));
        ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(least).c_str()));
      }
      const auto mean = [&](size_t element, double shift) {
        std::vector<double> logits(x.begin(), x.end());
        for (size_t i = element; i < logits.size(); i += 6) logits[i] += shift;
        return Total(logits, labels, loss == "kld") / 3;
      };
      EXPECT_NEAR(model.Step({x}, {labels}), mean(0, 0), 1e-4);
      const Floats moved = model.Weights()["w.weight"].values;
      for (size_t i = 0; i < 6; i++) EXPECT_NEAR(-moved[i], (mean(i, 1e-4) - mean(i, -1e-4)) / 2e-4, 1e-5) << i;
    }
  }
}

TEST(Losses, MicroBatchesLeaveUnlabeledSamplesOutOfTheMean) {
  const std::string words =
      "[Model] batch_size=8 loss=kld [Optimizer] type=sgd learning_rate=1 [a] type=fully_connected input_shape=1:16:2 "
      "unit=64 activation=tanh [b] type=fully_connected unit=2 activation=softmax";
  Model plain = Compiled(words), tight = Compiled(words);
  size_t least;
  ASSERT_OK(nntc_model_least_budget(tight, &least));
  ASSERT_OK(nntc_model_set(tight, "Model", "memory_budget", std::to_string(least).c_str()));
  ASSERT_THAT(nntc_model_plan(tight)->measures,
              testing::AnyOf(testing::HasSubstr("micro"), testing::HasSubstr("slice")));
  const Batch x = plain.RandomBatch(NNTC_PORT_INPUT, 8, 1);
  Floats labels(size_t{8} * 32);
  for (size_t i = size_t{5} * 32; i < labels.size(); i += 2) labels[i] = 1;
  EXPECT_NEAR(tight.Step(x, {labels}), plain.Step(x, {labels}), 1e-4);
  EXPECT_THAT(tight.Weights()["b.bias"].values,
              testing::Pointwise(testing::FloatNear(1e-4), plain.Weights()["b.bias"].values));
}

TEST(Losses, EvaluateAlikeInBatchesOfAnySize) {
  const TempFolder folder;
  const std::string data = Dataset(folder, "test_set", {{5, 1, 2, 3}, kLogits}, {{5, 1, 2, 3}, kLabels});
  for (const std::string loss : {"cross", "kld"}) {
    for (const std::string batch : {"1", "2", "3", "8"}) {
      SCOPED_TRACE(loss + " in batches of " + batch);
      const nntc_metrics metrics =
          OnLogits(loss, "1:2:3", data + " [Model] batch_size=" + batch).Evaluate(NNTC_TEST_SET);
      EXPECT_NEAR(metrics.loss, Total({kLogits.begin(), kLogits.end()}, kLabels, loss == "kld") / 4, 1e-4);
      EXPECT_DOUBLE_EQ(metrics.accuracy, 4.0 / 7);
    }
  }
}

TEST(Losses, LabelsOfZerosMoveNoWeight) {
  for (const std::string loss : {"cross", "kld"}) {
    Model model = OnLogits(loss, "3");
    EXPECT_EQ(model.Step({{1, 2, 3}}, {{0, 0, 0}}), 0);
    EXPECT_EQ(model.Weights()["w.weight"].values, Floats(3));
  }
  Model neighbors =
      Compiled("[Model] batch_size=2 [Optimizer] type=sgd [k] type=centroid_knn input_shape=1 num_class=2");
  neighbors.Step({{3, 100}}, {{1, 0, 0, 0}});
  EXPECT_EQ(neighbors.Weights()["k.map"].values, Floats({3, 0}));
}

TEST(Losses, KldHasAGradientWhereAProbabilityUnderflows) {
  for (const std::string more : {"", "flatten=true", "[then] type=identity", "activation=sigmoid"}) {
    Model model = OnLogits("kld", "1:2:2", more);
    EXPECT_NEAR(model.Step({{-200, 0, 0, 0}}, {{1, 0, 0, 0}}), 200, 1e-3) << more;
    EXPECT_NEAR(model.Weights()["w.weight"].values[0], 1, 1e-6) << more;
  }
  Model plain = OnLogits("kld", "2", "activation=none");
  EXPECT_NEAR(plain.Step({{1e-30, 0}}, {{1, 0}}), 30 * std::log(10), 1e-4);
  EXPECT_THAT(plain.Weights()["w.weight"].values, testing::ElementsAre(testing::FloatEq(1e30), 0));
}

const std::string kPixels =
    "[Model] batch_size=8 loss=cross [Optimizer] type=sgd learning_rate=1 [x] type=input input_shape=3:2:4 ";

Dims LabelShape(const std::string &words, nntc_mode mode) {
  const Model model = Compiled(words, mode);
  const nntc_shape shape = nntc_model_port(model, NNTC_PORT_LABEL, 0)->shape;
  return {shape.dims, shape.dims + shape.rank};
}

TEST(Losses, FindTheClassAxis) {
  const std::pair<std::string, Dims> cases[] = {
      {"[y] type=conv2d filters=5 kernel_size=1", {1, 2, 4}},
      {"[y] type=upsample2d upsample=bilinear kernel_size=2", {1, 4, 8}},
      {"[y] type=pooling2d pooling=global_average", {1, 1, 1}},
      {"[y] type=fully_connected unit=5 [z] type=dropout dropout_rate=0.5", {3, 2, 1}},
      {"[y] type=conv2d filters=5 kernel_size=1 flatten=true", {1, 1, 1}},
      {"[y] type=conv2d filters=5 kernel_size=1 [Model] class_axis=-1", {5, 2, 1}},
      {"[y] type=permute direction=2,3,1 [Model] class_axis=3", {2, 4, 1}}};
  for (const auto &[words, shape] : cases) {
    for (const nntc_mode mode : {NNTC_TRAINING, NNTC_INFERENCE})
      EXPECT_EQ(LabelShape(kPixels + words, mode), shape) << words;
  }
}

TEST(Losses, RefuseKeysThatDoNotFit) {
  const std::pair<std::string, std::string> cases[] = {
      {"[y] type=permute direction=2,3,1", "set [Model] class_axis = 1 or 3"},
      {"[y] type=conv2d filters=1 kernel_size=1", "use activation = sigmoid"},
      {"[Model] class_axis=4", "class_axis is 4"},
      {"[Model] class_axis=0", "axis 0 is the batch"},
      {"activation=softmax [Model] class_axis=1", "a softmax is along the last axis"},
      {"[Model] class_weights=1,2", "it has 2 numbers, but layer 'x' has 3 classes"},
      {"[Model] class_weights=0,0,0", "at least one must be above 0"},
      {"[Model] class_weights=auto", "give 'balanced'"},
      {"[Model] class_weights=balanced loss=mse", "it needs loss = cross"},
      {"[Model] label_smoothing=0.1 loss=kld", "it needs loss = cross"},
      {"[Model] huber_delta=2", "it needs loss = huber"}};
  for (const auto &[words, complaint] : cases) EXPECT_FAILS(TryCompiling(kPixels + words), NNTC_BAD_MODEL, complaint);
}

TEST(Losses, PixelsArePredictedAlongTheChannelsAndTakeOneHotPlanes) {
  const TempFolder folder;
  const Array x = RandomArray({5, 3, 2, 4}, 1);
  Array one_hot = {{5, 3, 2, 4}, Floats(120)};
  std::vector<Floats> expected;
  for (int pixel = 0; pixel < 40; pixel++) {
    const float *first = &x.values[pixel / 8 * 24 + pixel % 8];
    const int label = pixel % 4 == 3 ? -1 : pixel % 3;
    if (label >= 0) one_hot.values[pixel / 8 * 24 + label * 8 + pixel % 8] = 1;
    expected.push_back({first[0], first[8], first[16], static_cast<float>(label)});
  }
  std::vector<Floats> rows;
  const nntc_prediction_fn keep = [](void *kept, const nntc_prediction *row) {
    Floats &values = static_cast<std::vector<Floats> *>(kept)->emplace_back(row->values, row->values + row->width);
    EXPECT_EQ(row->best, std::max_element(values.begin(), values.end()) - values.begin());
    values.push_back(static_cast<float>(row->label));
  };
  const nntc_metrics *metrics;
  const Model model = Compiled(kPixels + Dataset(folder, "test_set", x, one_hot), NNTC_INFERENCE);
  ASSERT_OK(nntc_model_evaluate_each(model, NNTC_TEST_SET, keep, &rows, &metrics));
  EXPECT_EQ(rows, expected);
}

// A translation changes how many pixels each class has, and so the weight of the batch's labels.
TEST(Losses, MicroBatchesWeighTheLabelsAsTheyHaveMoved) {
  const std::string words =
      kPixels +
      "input_shape=3:8:8 [t] type=preprocess_translate random_translate=0.4 [f] type=preprocess_flip "
      "[a] type=conv2d filters=64 kernel_size=1 activation=tanh [b] type=conv2d filters=3 "
      "kernel_size=1 [Model] class_weights=1,9,3";
  Model plain = Compiled(words), tight = Compiled(words);
  size_t least;
  ASSERT_OK(nntc_model_least_budget(tight, &least));
  ASSERT_OK(nntc_model_set(tight, "Model", "memory_budget", std::to_string(least).c_str()));
  const Batch x = plain.RandomBatch(NNTC_PORT_INPUT, 8, 1);
  Floats labels(512);
  for (size_t i = 0; i < labels.size(); i++) {
    const size_t label = i % 64 / (23 + i / 64);
    labels[i] = i % 8 == 0 ? -100 : static_cast<float>(label);
  }
  int64_t losses = 0;
  const nntc_op_fn count = [](void *calls, const nntc_op_info *op) {
    *static_cast<int64_t *>(calls) += std::string(op->name) == "cross_entropy";
  };
  ASSERT_OK(nntc_model_observe(tight, count, &losses));
  EXPECT_NEAR(tight.Step(x, {labels}), plain.Step(x, {labels}), 1e-5);
  EXPECT_GT(losses, 1);
  EXPECT_THAT(tight.Weights()["b.bias"].values,
              testing::Pointwise(testing::FloatNear(1e-5), plain.Weights()["b.bias"].values));
}

}  // namespace losses
