// When the library allocates, and what happens when it cannot.
#include <algorithm>
#include <filesystem>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

struct CountingAllocator {
  int allocations = 0, releases = 0;
  int attempts_before_failure = -1;  // Only that one attempt fails.
  size_t largest = 0;
  const nntc_allocator functions = {sizeof functions, Allocate, Release, this};

  int calls() const { return allocations + releases; }

  static void *Allocate(void *user_data, size_t bytes, size_t /*alignment*/) {
    auto *self = static_cast<CountingAllocator *>(user_data);
    if (self->attempts_before_failure-- == 0) return nullptr;
    self->allocations++;
    self->largest = std::max(self->largest, bytes);
    return ::operator new (bytes, std::align_val_t{64});
  }

  static void Release(void *user_data, void *block) {
    static_cast<CountingAllocator *>(user_data)->releases++;
    ::operator delete (block, std::align_val_t{64});
  }
};

ptrdiff_t OpenFiles() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

class Allocation : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(nntc_context_create(&allocator.functions, &context)); }
  void TearDown() override {
    nntc_context_destroy(context);
    EXPECT_EQ(allocator.releases, allocator.allocations);
  }

  const TempFolder folder;
  // Both sets end in a short batch.
  const std::string words =
      "[Model] batch_size=4 epochs=3 loss=cross threads=2 [Optimizer] type=adam "
      "[conv] type=conv2d input_shape=2:5:5 filters=3 kernel_size=3,3 [bn] type=batch_normalization activation=relu "
      "[drop] type=dropout dropout_rate=0.5 flatten=true [fc] type=fully_connected unit=2 activation=softmax" +
      Dataset(folder, "train_set", RandomArray({7, 2, 5, 5}, 0), {{7}, {0, 1, 1, 0, 1, 0, 0}}) +
      Dataset(folder, "valid_set", RandomArray({5, 2, 5, 5}, 1), {{5}, {0, 1, 1, 0, 1}});
  CountingAllocator allocator;
  nntc_context *context = nullptr;
};

TEST_F(Allocation, NoneHappensFromOneStepOfARunToTheNext) {
  Model model = Compiled(words, NNTC_TRAINING, context);
  std::vector<int> calls;
  ASSERT_OK(model.Train([&](const nntc_progress &) { return calls.push_back(allocator.calls()), true; }));
  ASSERT_EQ(calls.size(), 6u);
  EXPECT_GT(calls[0], 0);
  EXPECT_THAT(calls, testing::Each(calls[0]));
}

TEST_F(Allocation, ANewBatchSizeKeepsTheStateWithoutCopyingIt) {
  const std::string wide =
      "[Model] loss=mse threads=1 [Optimizer] type=adam [fc] type=fully_connected input_shape=256 unit=256 [Model] "
      "batch_size=";
  Model model = Compiled(wide + "2", NNTC_TRAINING, context), reference = Compiled(wide + "3");
  model.RandomStep(2, 0);
  reference.RandomStep(2, 0);
  allocator.largest = 0;
  ASSERT_OK(nntc_model_set(model, "Model", "batch_size", "3"));
  EXPECT_LT(allocator.largest, nntc_model_plan(model)->state_bytes / 4);
  model.RandomStep(3, 1);
  reference.RandomStep(3, 1);
  EXPECT_EQ(model.Weights()["fc.weight"].values, reference.Weights()["fc.weight"].values);
}

TEST_F(Allocation, NoneHappensForABatchSizeThatHasBeenMet) {
  Model model = Compiled(words, NNTC_TRAINING, context);
  const auto work = [&] {
    model.RandomStep(4, 0);
    model.RandomStep(3, 0);
    model.Predict(model.RandomBatch(NNTC_PORT_INPUT, 6, 0));
  };
  work();
  const int calls = allocator.calls();
  work();
  EXPECT_EQ(allocator.calls(), calls);
}

TEST_F(Allocation, OfThePoolWaitsForItsFirstUseAndHasThePlannedSize) {
  Model model = Compiled(words + "[Model] batch_size=4000", NNTC_TRAINING, context);
  const size_t planned = nntc_model_plan(model)->pool_bytes;
  EXPECT_LT(allocator.largest, planned / 4);
  model.RandomStep(1, 0);
  EXPECT_EQ(allocator.largest, planned - nntc_model_plan(model)->state_bytes);
}

nntc_status RunFromStartToEnd(const nntc_allocator &allocator, const TempFolder &folder) {
  const std::string start = folder / "start", samples = folder / "fortran.npy", results = folder / "results.npy";
  const char *weights = start.c_str(), *input = samples.c_str(), *output = results.c_str();
  nntc_context *context = nullptr;
  nntc_model *model = nullptr;
  nntc_status status = nntc_context_create(&allocator, &context);
  if (status == NNTC_OK) status = nntc_model_create(context, &model);
  if (status == NNTC_OK) status = nntc_model_read_ini(model, (folder / "model.ini").c_str());
  if (status == NNTC_OK) status = nntc_model_set(model, "Model", "epochs", "1");
  if (status == NNTC_OK) status = nntc_model_compile(model, NNTC_TRAINING);
  if (status == NNTC_OK) status = nntc_model_load_weights(model, &weights, 1, 0);
  if (status == NNTC_OK) status = nntc_model_train(model, nullptr, nullptr);
  if (status == NNTC_OK) status = nntc_model_predict_files(model, &input, &output);
  if (status == NNTC_OK) status = nntc_model_save_weights(model, (folder / "end").c_str(), nullptr, 0);
  nntc_model_destroy(model);
  nntc_context_destroy(context);
  return status;
}

TEST_F(Allocation, ThatFailsAtAnyPointIsReportedAndLeaksNothing) {
  folder.Write("model.ini", IniText(words));
  folder.Write("fortran.npy", Npy(RandomArray({6, 2, 5, 5}, 2), "<f4", true));
  ASSERT_OK(Compiled(words).Save(folder / "start"));
  CountingAllocator unbroken;
  ASSERT_OK(RunFromStartToEnd(unbroken.functions, folder));
  ASSERT_GT(unbroken.allocations, 10);
  const Strings names = folder.Names();
  const ptrdiff_t open_files = OpenFiles();

  for (int attempt = 0; attempt < unbroken.allocations; attempt++) {
    SCOPED_TRACE(testing::Message() << "attempt " << attempt);
    CountingAllocator failing = {.attempts_before_failure = attempt};
    EXPECT_FAILS(RunFromStartToEnd(failing.functions, folder), NNTC_NO_MEMORY, "memory");
    ASSERT_EQ(failing.releases, failing.allocations);
    ASSERT_EQ(OpenFiles(), open_files);
    ASSERT_EQ(folder.Names(), names);
  }
}

TEST_F(Allocation, ThatFailedLeavesAModelThatCanTryAgain) {
  Model unbroken = Compiled(words);
  ASSERT_OK(unbroken.Train());
  for (int attempt = 0;; attempt++) {
    SCOPED_TRACE(testing::Message() << "attempt " << attempt);
    Model model = Compiled(words, NNTC_TRAINING, context);
    allocator.attempts_before_failure = attempt;
    const nntc_status status = model.Train();
    allocator.attempts_before_failure = -1;
    if (status == NNTC_OK) break;
    ASSERT_OK(model.Train());
    ASSERT_EQ(model.Weights(), unbroken.Weights());
  }
}

}  // namespace
