// Metrics, the choice of the best epoch by any of them, and balanced class weights. The recorded runs in test/api hold
// their values to scikit-learn's.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "test/support/model.h"
#include "test/support/status.h"

namespace metrics {

using Values = std::map<std::string, double>;

Values Measured(nntc_model *model, nntc_evaluation evaluation) {
  Values values;
  const nntc_metric_info *metric;
  for (size_t i = 0; (metric = nntc_model_metric(model, evaluation, i)); i++) values[metric->name] = metric->value;
  return values;
}

void Give(nntc_model *model, nntc_split split, int64_t count, const Floats &x, const Floats &y) {
  const float *inputs = x.data(), *labels = y.data();
  ASSERT_OK(nntc_model_set_samples(model, split, count, &inputs, &labels));
}

// From the ranks of the positives, where equal scores share their mean rank.
double RankAuc(const Floats &scores, const Floats &labels) {
  Floats sorted = scores;
  std::sort(sorted.begin(), sorted.end());
  double ranks = 0, positives = 0;
  for (size_t i = 0; i < scores.size(); i++) {
    if (labels[i] == 0) continue;
    const auto [first, end] = std::equal_range(sorted.begin(), sorted.end(), scores[i]);
    ranks += static_cast<double>((first - sorted.begin()) + (end - sorted.begin()) + 1) / 2;
    positives++;
  }
  return (ranks - positives * (positives + 1) / 2) / positives / (static_cast<double>(scores.size()) - positives);
}

TEST(Metrics, AucIsExactUpTo65536ScoresAndWithinAThousandthBeyond) {
  for (const int64_t count : {65536, 100000}) {
    for (const std::string kind : {"mixed", "sorted", "narrow", "tied"}) {
      SCOPED_TRACE(testing::Message() << count << " " << kind);
      Floats x = RandomArray({count}, 1).values, y = RandomArray({count}, 2).values;
      for (float &label : y) label = label < 0.02f;
      if (kind == "sorted") std::sort(y.begin(), y.end());
      for (int64_t i = 0; i < count; i++) {
        x[i] = (x[i] + 0.3f * y[i]) * (kind == "narrow" ? 1e-3f : 4);
        if (kind == "tied") x[i] = std::round(x[i]);
      }
      Model model =
          Compiled("[Model] batch_size=4096 loss=cross threads=1 [x] type=input input_shape=1 activation=sigmoid",
                   NNTC_INFERENCE);
      Give(model, NNTC_TEST_SET, count, x, y);
      model.Evaluate(NNTC_TEST_SET);
      EXPECT_NEAR(Measured(model, NNTC_LAST_EVALUATION)["auc"], RankAuc(model.Predict({x})[0], y),
                  count == 65536 || kind == "tied" ? 1e-12 : 1e-3);
    }
  }
}

// Noisy labels and a high rate make the metrics disagree on the best epoch.
class Monitor : public testing::Test {
 protected:
  Model Make(const std::string &keys, bool classifies = true) {
    const Array x = RandomArray({90, 4}, 1);
    Array y = RandomArray({90}, 2);
    for (int i = 0; i < 90; i++) y.values[i] = std::floor(std::pow((x.values[4UL * i] + y.values[i]) / 2, 2) * 3);
    return Compiled(
        Dataset(folder, "train_set", x, y) +
        " [Model] epochs=12 batch_size=8 hold_out=0.5 keep_best=true loss=" + (classifies ? "cross" : "l1") +
        " [Optimizer] learning_rate=0.1 [a] type=fully_connected input_shape=4 unit=16 activation=tanh "
        "[b] type=fully_connected unit=" +
        (classifies ? "3 " : "1 ") + keys);
  }

  const TempFolder folder;
};

TEST_F(Monitor, KeepsTheEpochThatIsBestByIt) {
  std::vector<int64_t> chosen;
  for (const std::string name : {"loss", "accuracy", "balanced_accuracy", "f1", "auc", "iou", "mae", "rmse", "r2"}) {
    SCOPED_TRACE(name);
    const bool is_error = name == "loss" || name == "mae" || name == "rmse";
    Model model = Make("[Model] monitor=" + name, name != "mae" && name != "rmse" && name != "r2");
    std::vector<Values> epochs(1);
    ASSERT_OK(model.Train([&](const nntc_progress &progress) {
      if (progress.validation) epochs.push_back(Measured(model, NNTC_LAST_VALIDATION));
      return true;
    }));
    epochs[0] = Measured(model, NNTC_FIRST_VALIDATION);
    const auto rank = [&](const Values &v) { return std::pair(is_error ? v.at(name) : -v.at(name), v.at("loss")); };
    const auto best =
        std::min_element(epochs.begin(), epochs.end(), [&](auto &a, auto &b) { return rank(a) < rank(b); });
    EXPECT_EQ(nntc_model_run_info(model)->best_epoch, best - epochs.begin());
    EXPECT_EQ(Measured(model, NNTC_BEST_VALIDATION), *best);
    chosen.push_back(best - epochs.begin());
  }
  EXPECT_NE(chosen[0], chosen[3]);
}

TEST_F(Monitor, ResumesAsIfNeverStopped) {
  const std::string keys =
      "[Model] monitor=f1 patience=5 class_weights=balanced label_smoothing=0.1 "
      "[LearningRateScheduler] type=cosine max_learning_rate=0.1 warmup_epochs=1.5";
  const std::string path = folder / "run.safetensors";
  Model whole = Make(keys);
  ASSERT_OK(whole.Train());
  for (const int64_t steps : {4, 20, 33}) {
    Model first = Make(keys), second = Make(keys);
    ASSERT_OK(nntc_model_train_steps(first, steps, nullptr, nullptr));
    ASSERT_OK(nntc_model_save_checkpoint(first, path.c_str()));
    ASSERT_OK(nntc_model_resume(second, path.c_str()));
    ASSERT_OK(second.Train());
    EXPECT_EQ(second.Weights(), whole.Weights());
    EXPECT_EQ(nntc_model_run_info(second)->epochs, nntc_model_run_info(whole)->epochs);
    EXPECT_EQ(nntc_model_run_info(second)->loss, nntc_model_run_info(whole)->loss);
    EXPECT_EQ(Measured(second, NNTC_BEST_VALIDATION), Measured(whole, NNTC_BEST_VALIDATION));
    EXPECT_EQ(Measured(second, NNTC_FIRST_VALIDATION), Measured(whole, NNTC_FIRST_VALIDATION));
  }
  EXPECT_FAILS(nntc_model_resume(Make(keys + " [Model] class_weights=1,2,3"), path.c_str()), NNTC_BAD_DATA,
               "different loss");
}

TEST_F(Monitor, RefusesAMetricThatCannotBeMeasured) {
  EXPECT_FAILS(Make("[Model] monitor=r2").Train(), NNTC_BAD_MODEL, "r2 does not suit layer 'b', whose metrics are");
  EXPECT_FAILS(Make("[Model] metrics=mae,f1", false).Train(), NNTC_BAD_MODEL, "f1 does not suit");
  Model model = Make("[Model] monitor=auc");
  const Floats x(8), y(2);
  Give(model, NNTC_VALID_SET, 2, x, y);
  EXPECT_FAILS(model.Train(), NNTC_BAD_DATA, "auc is undefined");
}

// The logits are the inputs, so the losses of the classes 0 and 1 are known.
const std::string kBalanced =
    "[Model] batch_size=4 loss=cross class_weights=balanced [Optimizer] type=sgd learning_rate=0 "
    "[x] type=input input_shape=2 [w] type=weight weight_initializer=zeros dim=2 [y] type=add input_layers=x,w";
const Floats kLogits = {1, 0, 1, 0, 1, 0, 1, 0};
const double kLossOf0 = std::log1p(std::exp(-1)), kLossOf1 = kLossOf0 + 1;

TEST(BalancedWeights, FollowTheTrainingSamples) {
  const Floats mostly_0 = {0, 0, 0, 1}, mostly_1 = {0, 1, 1, 1}, even = {0, 1, 0, 1};
  Model model = Compiled(kBalanced);
  Give(model, NNTC_TEST_SET, 4, kLogits, even);
  EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).loss, (kLossOf0 + kLossOf1) / 2, 1e-6);
  Give(model, NNTC_TRAIN_SET, 4, kLogits, mostly_0);
  EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).loss, (kLossOf0 + 3 * kLossOf1) / 4, 1e-6);
  Give(model, NNTC_TRAIN_SET, 4, kLogits, mostly_1);
  ASSERT_OK(model.Train());
  EXPECT_NEAR(nntc_model_run_info(model)->loss, (kLossOf0 + kLossOf1) / 2, 1e-6);
  EXPECT_NEAR(model.Evaluate(NNTC_TEST_SET).loss, (3 * kLossOf0 + kLossOf1) / 4, 1e-6);
}

TEST(BalancedWeights, CountSingleBatchesAsTheyCome) {
  Model model = Compiled(kBalanced);
  EXPECT_NEAR(model.Step({kLogits}, {{0, 0, 0, 0}}), kLossOf0, 1e-6);
  EXPECT_NEAR(model.Step({kLogits}, {{0, 1, 0, 1}}), (kLossOf0 + 3 * kLossOf1) / 4, 1e-6);
}

}  // namespace metrics
