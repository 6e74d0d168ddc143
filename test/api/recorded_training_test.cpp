// Replays the runs that record_training.py recorded: losses, schedules and optimizers against PyTorch, and metrics
// against scikit-learn.
#include <fstream>
#include <iterator>
#include <sstream>

#include "test/support/model.h"
#include "test/support/status.h"

namespace recorded_training {

std::string Recorded(const std::string &name) {
  std::ifstream file(std::string(NNTC_SOURCE_DIR) + "/test/api/recorded_training/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

NamedArrays Under(const NamedArrays &arrays, const std::string &prefix) {
  NamedArrays found;
  for (const auto &[name, array] : arrays) {
    if (name.rfind(prefix, 0) == 0) found[name.substr(prefix.size())] = array;
  }
  return found;
}

// Returns whether the run took micro-batches.
bool Replay(const std::string &words, NamedArrays recording, bool is_tight) {
  const TempFolder folder;
  Model model = Compiled(words + " " + Dataset(folder, "train_set", recording["x"], recording["y"]) +
                         " shuffle=false " + Dataset(folder, "test_set", recording["x"], recording["y"]));
  size_t least = 0;
  EXPECT_OK(nntc_model_least_budget(model, &least));
  EXPECT_OK(nntc_model_set(model, "Model", "memory_budget", is_tight ? std::to_string(least).c_str() : nullptr));
  model.SetWeights(Under(recording, "start/"));
  EXPECT_OK(model.Train());
  NamedArrays weights = model.Weights();
  for (const auto &[name, array] : Under(recording, "end/")) {
    EXPECT_THAT(weights[name].values, testing::Pointwise(testing::FloatNear(2e-5), array.values)) << name;
  }

  model.Evaluate(NNTC_TEST_SET);
  NamedArrays expected = Under(recording, "metric/");
  size_t count = 0;
  for (const nntc_metric_info *metric; (metric = nntc_model_metric(model, NNTC_LAST_EVALUATION, count)); count++) {
    EXPECT_THAT(expected[metric->name].values, testing::ElementsAre(testing::FloatNear(metric->value, 2e-5)))
        << metric->name;
  }
  EXPECT_EQ(count, expected.size());
  return std::string(nntc_model_plan(model)->measures).find("micro") != std::string::npos;
}

TEST(RecordedTraining, MatchesPyTorchAndScikitLearn) {
  const NamedArrays tensors = ParseSafetensors(Recorded("tensors.safetensors"));
  std::istringstream lines(Recorded("models.txt"));
  Strings micro_batched;
  for (std::string name, words; lines >> name && std::getline(lines, words);) {
    for (const bool is_tight : {false, true}) {
      SCOPED_TRACE(name + (is_tight ? " under the least budget" : ""));
      EXPECT_NO_THROW(if (Replay(words, Under(tensors, name + "/"), is_tight)) micro_batched.push_back(name));
    }
  }
  EXPECT_THAT(micro_batched, testing::IsSupersetOf({"weighted_sequence", "pixels", "stated_axis", "sigmoid_pixels",
                                                    "l1", "balanced_softmax", "sparse", "sparse_shared"}));
}

}  // namespace recorded_training
