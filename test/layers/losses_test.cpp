// Losses are means over the samples that have a label, with no cap and no dead gradient.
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

}  // namespace losses
