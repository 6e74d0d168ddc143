// After a fork, the parent and the child each get the results of a model that never forked.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "nntrainer.h"
#include "test/support/model.h"
#include "test/support/scoped_variable.h"
#include "test/support/status.h"

namespace {

// Waits for its turn, and then runs `body`. An alarm ends it if it hangs.
class Child {
 public:
  explicit Child(const std::function<bool()> &body) {
    if (pipe(turn_) != 0 || (pid_ = fork()) < 0) throw std::runtime_error("cannot fork");
    if (pid_) return;
    alarm(60);
    char byte;
    close(turn_[1]);
    _exit(read(turn_[0], &byte, 1) == 0 && body() ? 0 : 1);
  }

  bool Succeeds() {
    int status = -1;
    close(turn_[0]);
    close(turn_[1]);
    return waitpid(pid_, &status, 0) == pid_ && status == 0;
  }

 private:
  int turn_[2];
  pid_t pid_;
};

const std::string kLayers =
    " [Optimizer] type=adam learning_rate=0.01 [a] type=fully_connected input_shape=8 unit=512 activation=tanh"
    " [b] type=fully_connected unit=128 activation=tanh [c] type=fully_connected unit=2";

TEST(Fork, AChildRunsAndDestroysAModelWithThreads) {
  for (const char *gemm : {"builtin", NNTC_WITH_OPENBLAS ? "openblas" : "builtin"}) {
    const ScopedVariable backend("NNTC_GEMM", gemm);
    const std::string words = "[Model] loss=mse batch_size=64 threads=3" + kLayers;
    Model reference = Compiled(words), model = Compiled(words);
    ASSERT_EQ(model.RandomStep(64, 0), reference.RandomStep(64, 0));
    reference.RandomStep(64, 1);
    usleep(20000);  // The workers go to sleep.
    EXPECT_TRUE(Child([&] {
                  model = Model();
                  return true;
                }).Succeeds());
    EXPECT_TRUE(Child([&] {
                  model.RandomStep(64, 1);
                  const bool is_right = model.Weights() == reference.Weights();
                  model = Model();
                  return is_right;
                }).Succeeds());
    model.RandomStep(64, 1);
    EXPECT_EQ(model.Weights(), reference.Weights());
  }
}

class ForkWithFiles : public testing::Test {
 protected:
  // Under its least budget, all that can be in a file is.
  Model Paged(const std::string &more) {
    Model model = Compiled("[Model] loss=mse batch_size=4 epochs=3 threads=1 swap_dir=" + folder / "" + kLayers + " " +
                           data + " " + more);
    size_t least = 0;
    EXPECT_OK(nntc_model_least_budget(model, &least));
    EXPECT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(least).c_str()));
    EXPECT_EQ(nntc_model_plan(model)->state_bytes, 0u);
    EXPECT_OK(nntc_model_train_steps(model, 5, nullptr, nullptr));
    return model;
  }

  static NamedArrays Finished(Model &model) {
    EXPECT_OK(nntc_model_train_steps(model, 100, nullptr, nullptr));
    return model.Weights();
  }

  static bool Spoil(Model &model) {
    NamedArrays weights = model.Weights();
    for (auto &[name, array] : weights) std::fill(array.values.begin(), array.values.end(), 0.25f);
    model.SetWeights(weights);
    return nntc_model_train_steps(model, 100, nullptr, nullptr) == NNTC_OK;
  }

  const TempFolder folder;
  const std::string data = Dataset(folder, "train_set", RandomArray({16, 8}, 0), RandomArray({16, 2}, 1)) + " " +
                           Dataset(folder, "valid_set", RandomArray({8, 8}, 2), RandomArray({8, 2}, 3));
  const Strings variants = {"", "[Model] keep_best=true pull_to_base=0.1",
                            "[Model] cache_features=true [a] trainable=false"};
};

TEST_F(ForkWithFiles, AChildChangesNothingOfItsParent) {
  for (const std::string &more : variants) {
    Model reference = Paged(more), model = Paged(more);
    EXPECT_TRUE(Child([&] { return Spoil(model); }).Succeeds()) << more;
    EXPECT_TRUE(Finished(model) == Finished(reference)) << more;
  }
}

TEST_F(ForkWithFiles, AParentChangesNothingOfItsChild) {
  for (const std::string &more : variants) {
    Model reference = Paged(more), model = Paged(more);
    const NamedArrays expected = Finished(reference);
    Child child([&] { return Finished(model) == expected; });
    EXPECT_TRUE(Spoil(model)) << more;
    EXPECT_TRUE(child.Succeeds()) << more;
  }
}

TEST_F(ForkWithFiles, BothGoOnFromTheMiddleOfAStep) {
  Model reference = Paged(""), model = Paged("");
  const NamedArrays expected = Finished(reference);
  pid_t child = -1;
  const auto fork_once = [](void *pid, const nntc_op_info *op) {
    if (*static_cast<pid_t *>(pid) < 0 && op->index > 10) *static_cast<pid_t *>(pid) = fork();
  };
  ASSERT_OK(nntc_model_observe(model, fork_once, &child));
  const bool is_right = Finished(model) == expected;
  if (!child) _exit(!is_right);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_TRUE(is_right);
  EXPECT_EQ(status, 0);
}

TEST(Fork, AChildGetsNoLockThatAnotherThreadHeld) {
  std::atomic<bool> stops = false;
  const auto look_up = [] { return ml_train_model_destroy(nullptr) == ML_ERROR_INVALID_PARAMETER; };
  std::thread other([&] {
    while (!stops) look_up();
  });
  for (int round = 0; round < 50; round++) EXPECT_TRUE(Child(look_up).Succeeds());
  stops = true;
  other.join();
}

}  // namespace
