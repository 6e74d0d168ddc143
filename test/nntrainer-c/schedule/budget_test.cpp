// A budget is kept, and the oracle for what it may not change is the same model without one.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <utility>

#include "test/support/distance.h"
#include "test/support/limited_context.h"
#include "test/support/random_network.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
#include "nntrainer-c/model/edit.h"
}

namespace {

size_t LeastBudget(Model &model) {
  size_t bytes = 0;
  EXPECT_OK(nntc_model_least_budget(model, &bytes));
  return bytes;
}

nntc_status SetBudget(Model &model, size_t bytes) {
  return nntc_model_set(model, "Model", "memory_budget", std::to_string(bytes).c_str());
}

const nntc_program &TrainingStep(Model &model) { return *nntc_compiled(model)->session.programs[NNTC_PHASE_TRAIN]; }

bool Rematerializes(const nntc_program &step) {
  const nntc_op *ops = step.graph.ops.items;
  return std::any_of(ops, ops + step.graph.ops.count, [](const nntc_op &op) { return op.is_recomputed; });
}

// Splitting the batch or a sequence, and other kernels, sum in another order. Nothing else may change a bit.
bool IsExact(const nntc_program &step) {
  return step.graph.micro_batches <= 1 && step.variant.time_chunks <= 1 && !step.variant.avoids_winograd &&
         !step.variant.avoids_fusion;
}

int Rounds(int usual) { return std::getenv("NNTC_ROUNDS") ? std::stoi(std::getenv("NNTC_ROUNDS")) : usual; }

struct StepResult {
  double loss;
  NamedArrays update;
};

// Trains on two smaller batches. A few of the networks diverge, which ends the list.
std::vector<StepResult> SmallerSteps(Model &model, int64_t batch) {
  std::vector<StepResult> results;
  for (const int64_t samples : {batch * 5 / 6, batch / 2}) {
    if (!samples) continue;
    const NamedArrays before = model.Weights();
    double loss = 0;
    const nntc_status status = model.TryStep(model.RandomBatch(NNTC_PORT_INPUT, samples, 3),
                                             model.RandomBatch(NNTC_PORT_LABEL, samples, 3), &loss);
    if (status == NNTC_NOT_FINITE) break;
    EXPECT_OK(status);
    results.push_back({loss, Update(before, model.Weights())});
  }
  return results;
}

TEST(Budget, IsKeptByRandomNetworksAndChangesNoResult) {
  const TempFolder folder;
  std::map<std::string, int> taken;
  for (uint32_t seed = 0; seed < static_cast<uint32_t>(Rounds(40)); seed++) {
    // Adam would blow rounding up wherever a gradient is nearly zero.
    std::string words = RandomNetwork(seed, true).words() + " [Model] batch_size=" + (seed % 5 ? "6" : "1") +
                        " [Optimizer] learning_rate=0.01";
    if (words.find("type=adam") != std::string::npos) words += " epsilon=0.01";
    if (seed % 3 == 0) words += " [Model] swap_dir=" + folder / "";
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << words);
    Model unlimited = Compiled(words);
    const size_t most = nntc_model_plan(unlimited)->pool_bytes, least = LeastBudget(unlimited);
    const int64_t batch = nntc_model_plan(unlimited)->batch_size;
    ASSERT_LE(least, most);
    const double losses[] = {unlimited.RandomStep(batch, 0), unlimited.RandomStep(batch, 1)};
    const Batch inputs = unlimited.RandomBatch(NNTC_PORT_INPUT, batch, 2), predictions = unlimited.Predict(inputs);
    const NamedArrays weights = unlimited.Weights();
    const std::vector<StepResult> smaller_steps = SmallerSteps(unlimited, batch);
    taken["smaller batches"] += !smaller_steps.empty();

    for (const size_t budget : {least, least + (most - least) * (1 + seed % 7) / 8}) {
      SCOPED_TRACE(testing::Message() << "budget " << budget);
      Model model = Compiled(words + " [Model] memory_budget=" + std::to_string(budget));
      const nntc_plan_info *plan = nntc_model_plan(model);
      const nntc_program &step = TrainingStep(model);
      const double tolerance = IsExact(step) ? 0 : 1e-3;
      for (uint32_t i = 0; i < 2; i++) ASSERT_NEAR(model.RandomStep(batch, i), losses[i], tolerance * losses[i]);
      ASSERT_LE(Distance(model.Weights(), weights), tolerance);
      ASSERT_LE(Distance(model.Predict(inputs)[0], predictions[0]), 1e-3);
      const std::vector<StepResult> got = SmallerSteps(model, batch);
      ASSERT_EQ(got.size(), smaller_steps.size());
      for (size_t i = 0; i < got.size(); i++) {
        EXPECT_NEAR(got[i].loss, smaller_steps[i].loss, 1e-3 * smaller_steps[i].loss);
        EXPECT_LE(Distance(got[i].update, smaller_steps[i].update), 1e-2);
      }
      ASSERT_LE(plan->pool_bytes, budget);
      taken["recomputing alone"] += IsExact(step) && Rematerializes(step) && !plan->swap_bytes;
      taken["paging"] += IsExact(step) && plan->swap_bytes;
      taken["micro-batches"] += step.variant.micro_batches > 1;
      taken["chunks"] += step.variant.time_chunks > 1;
    }
    EXPECT_FAILS(SetBudget(unlimited, least - 1), NNTC_NO_MEMORY, "needs " + std::to_string(least));
  }
  for (const auto &[measure, count] : taken) EXPECT_GT(count, 0) << measure;
  EXPECT_EQ(folder.Names(), Strings{});
}

std::string Tower(int blocks, const std::string &keys = "") {
  std::string words =
      "[Model] loss=mse batch_size=8 threads=2 [Optimizer] type=adam learning_rate=0.003 [in] type=input "
      "input_shape=3:24:24";
  for (int i = 0; i < blocks; i++) {
    const std::string n = std::to_string(i);
    words += " [conv" + n + "] type=conv2d filters=16 kernel_size=3,3 padding=same" + keys + " [norm" + n +
             "] type=batch_normalization activation=relu" + keys + " [drop" + n + "] type=dropout dropout_rate=0.1";
  }
  return words +
         " [pool] type=pooling2d pooling=max pool_size=8,8 stride=8,8 flatten=true [out] type=fully_connected unit=3";
}

TEST(Budget, CanChangeBetweenStepsWithoutChangingABit) {
  const TempFolder folder;
  LimitedContext context;
  const std::string words = Tower(5) + " [Model] winograd=false swap_dir=" + folder / "";
  Model steady = Compiled(words), model = Compiled(words, NNTC_TRAINING, &context);
  const size_t most = nntc_model_plan(model)->pool_bytes, least = LeastBudget(model);
  uint32_t step = 0;
  for (const size_t budget : {most / 2, least, most, least}) {
    ASSERT_OK(SetBudget(model, budget));
    EXPECT_LE(nntc_model_plan(model)->pool_bytes, budget);
    EXPECT_FAILS(SetBudget(model, least - 1), NNTC_NO_MEMORY, "too few");
    for (int i = 0; i < 2; i++, step++) {
      ASSERT_EQ(model.RandomStep(8, step), steady.RandomStep(8, step));
      const int held = context.live_blocks;
      ASSERT_OK(nntc_model_release_arena(model));
      EXPECT_EQ(context.live_blocks, held - 1);
    }
  }
  EXPECT_EQ(nntc_model_plan(model)->state_bytes, 0u);
  ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", nullptr));
  EXPECT_EQ(nntc_model_plan(model)->pool_bytes, most);
  EXPECT_EQ(model.Weights(), steady.Weights());
}

TEST(Budget, LosesNothingToAFullDisk) {
  const TempFolder folder;
  const std::string words = Tower(3) + " [Model] swap_dir=" + folder / "";
  Model steady = Compiled(words), model = Compiled(words);
  ASSERT_EQ(model.RandomStep(8, 0), steady.RandomStep(8, 0));
  const size_t least = LeastBudget(model);
  Model fresh = Compiled(words + " memory_budget=" + std::to_string(least));

  rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  const rlimit little = {20000, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &little);
  const nntc_status changing = SetBudget(model, least);
  const nntc_status starting =
      fresh.TryStep(fresh.RandomBatch(NNTC_PORT_INPUT, 8, 0), fresh.RandomBatch(NNTC_PORT_LABEL, 8, 0));
  setrlimit(RLIMIT_FSIZE, &usual);
  (void)std::signal(SIGXFSZ, handler);

  EXPECT_EQ(changing, NNTC_IO_ERROR);
  EXPECT_FAILS(starting, NNTC_IO_ERROR, "swap file");
  EXPECT_EQ(model.RandomStep(8, 1), steady.RandomStep(8, 1));
  EXPECT_TRUE(std::isfinite(fresh.RandomStep(8, 0)));
  EXPECT_EQ(folder.Names(), Strings{});
}

TEST(Budget, MicroBatchesAFrozenBackboneAndPagesItsQuantizedWeights) {
  const TempFolder folder;
  const std::string words =
      Tower(2, " trainable=false") + " [in] input_shape=3:64:64 [Model] frozen_dtype=uint4:group9 winograd=false";
  Model whole = Compiled(words + " memory_optimization=false batch_size=7"), micro_batched = Compiled(words);
  Model paged = Compiled(words + " swap_dir=" + folder / "");
  ASSERT_OK(SetBudget(paged, LeastBudget(paged)));
  EXPECT_GT(TrainingStep(micro_batched).graph.micro_batches, 1);
  EXPECT_EQ(TrainingStep(micro_batched).variant.micro_batches, 0);  // Only a part of the step is micro-batched.
  EXPECT_LT(nntc_model_plan(micro_batched)->arena_bytes, size_t{8} * 16 * 64 * 64 * sizeof(float));
  EXPECT_EQ(nntc_model_plan(paged)->state_bytes, 0u);
  for (uint32_t step = 0; step < 2; step++) {
    const double loss = whole.RandomStep(4, step);
    EXPECT_NEAR(micro_batched.RandomStep(4, step), loss, 1e-5 * loss);
    EXPECT_NEAR(paged.RandomStep(4, step), loss, 1e-5 * loss);
  }
  const Batch inputs = whole.RandomBatch(NNTC_PORT_INPUT, 8, 0);
  EXPECT_LE(Distance(micro_batched.Predict(inputs)[0], whole.Predict(inputs)[0]), 1e-5);
}

TEST(Budget, RecomputesAlongTimeWhenThereIsOneSample) {
  const std::string words =
      "[Model] loss=mse [Optimizer] type=sgd learning_rate=0.1 [lstm] type=lstm input_shape=512:4 unit=16 "
      "dropout_rate=0.2";
  Model unlimited = Compiled(words);
  Model model =
      Compiled(words + " [Model] memory_budget=" + std::to_string(nntc_model_plan(unlimited)->pool_bytes / 4));
  EXPECT_EQ(model.RandomStep(1, 0), unlimited.RandomStep(1, 0));
  EXPECT_LE(Distance(model.Weights(), unlimited.Weights()), 1e-6);
}

TEST(Budget, RunsInTheApplicationsBlock) {
  LimitedContext context;
  Model usual = Compiled(Tower(2)), model = Compiled(Tower(2), NNTC_TRAINING, &context);
  const size_t bytes = nntc_model_plan(model)->pool_bytes, granted = context.bytes_granted;
  void *block = nullptr;
  ASSERT_EQ(posix_memalign(&block, 64, bytes), 0);
  EXPECT_FAILS(nntc_model_use_memory(model, block, bytes - 1), NNTC_BAD_CALL, "smaller");
  ASSERT_OK(nntc_model_use_memory(model, block, bytes));
  EXPECT_EQ(model.RandomStep(8, 0), usual.RandomStep(8, 0));
  EXPECT_LT(context.bytes_granted - granted, 4096u);
  ASSERT_OK(SetBudget(model, bytes * 9 / 10));
  EXPECT_NEAR(model.RandomStep(8, 1), usual.RandomStep(8, 1), 1e-4);
  std::free(block);
}

TEST(Budget, HoldsAPrimeLastBatchWhenAnOutputIsAWeight) {
  const std::string words =
      "[Model] batch_size=8 [wide] type=fully_connected input_shape=24:8 unit=64 activation=tanh "
      "[out] type=reduce_sum [w] type=weight dim=1:1:4";
  Model unlimited = Compiled(words, NNTC_INFERENCE), model = Compiled(words, NNTC_INFERENCE);
  ASSERT_OK(SetBudget(model, nntc_model_plan(model)->pool_bytes / 2));
  const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, 7, 0);
  const Batch got = model.Predict(inputs), want = unlimited.Predict(inputs);
  for (size_t port = 0; port < 2; port++) EXPECT_LE(Distance(got.at(port), want.at(port)), 1e-5);
}

// This allocator keeps what is freed, as the C library's often does.
TEST(Budget, GivesTheArenasPagesBackToTheSystem) {
  struct Heap {
    size_t bytes = 64 << 20, used = 0, page = sysconf(_SC_PAGESIZE);
    char *start = static_cast<char *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    size_t ResidentBytes() const {
      std::vector<unsigned char> pages(bytes / page);
      EXPECT_EQ(mincore(start, bytes, pages.data()), 0);
      return page * std::count_if(pages.begin(), pages.end(), [](unsigned char flags) { return flags & 1; });
    }
  } heap;
  const auto allocate = [](void *self, size_t bytes, size_t) -> void * {
    Heap *h = static_cast<Heap *>(self);
    const size_t at = std::exchange(h->used, h->used + (bytes + 64) / 64 * 64);
    return h->used <= h->bytes ? h->start + at : nullptr;
  };
  const nntc_allocator allocator = {sizeof allocator, allocate, [](void *, void *) {}, &heap};
  nntc_context *context;
  ASSERT_OK(nntc_context_create(&allocator, &context));
  {
    Model model = Compiled(Tower(2), NNTC_TRAINING, context);
    const double loss = model.RandomStep(8, 0);
    const size_t before = heap.ResidentBytes();
    ASSERT_OK(nntc_model_release_arena(model));
    EXPECT_LT(heap.ResidentBytes(), before - nntc_model_plan(model)->arena_bytes / 2);
    EXPECT_LT(model.RandomStep(8, 0), loss);
  }
  nntc_context_destroy(context);
  munmap(heap.start, heap.bytes);
}

int64_t BytesResidentFromFiles() {
  int64_t all, resident, shared;
  std::ifstream("/proc/self/statm") >> all >> resident >> shared;
  return shared * sysconf(_SC_PAGESIZE);
}

TEST(Budget, KeepsPagedStateOutOfMemoryWhenTheBatchSizeChanges) {
  const TempFolder folder;
  std::string words = "[Model] loss=mse memory_budget=5MiB swap_dir=" + folder / "" +
                      " [Optimizer] type=adam [in] type=input input_shape=512";
  for (const char *name : {"[a]", "[b]", "[c]", "[d]"}) {
    words += std::string(" ") + name + " type=fully_connected unit=512";
  }
  Model model = Compiled(words);
  model.RandomStep(1, 0);
  nntc_model *handle = model;
  const int64_t before = BytesResidentFromFiles();
  ASSERT_OK(nntc_document_set(&handle->document, "Model", "batch_size", "2"));
  ASSERT_OK(nntc_update_run_settings(nntc_compiled(handle), &handle->document));
  EXPECT_LT(BytesResidentFromFiles() - before, 6 << 20);  // Half of the state.
}

NamedArrays ChangeAfter(Model &model, int steps) {
  const NamedArrays before = model.Weights();
  for (int step = 0; step < steps; step++) model.RandomStep(8, step % 2);
  return Update(before, model.Weights());
}

TEST(Compression, OfSavedActivationsTakeLessAndBarelyChangeTheGradient) {
  // Behind a normalization a ReLU would gate by the rounded values, and a few flipped gates would hide all else.
  std::string words = Tower(6);
  for (int i = 0; i < 6; i++) {
    words += " [conv" + std::to_string(i) + "] activation=relu [norm" + std::to_string(i) + "] activation=none";
  }
  words += " [Optimizer] type=sgd learning_rate=0.1 [Model] winograd=false saved_dtype=";
  Model exact = Compiled(words + "fp32");
  const NamedArrays change = ChangeAfter(exact, 1);
  for (const auto &[dtype, share, error] :
       {std::tuple{"fp16", 0.8, 0.002}, {"bf16", 0.8, 0.01}, {"qint8", 0.55, 0.03}}) {
    Model model = Compiled(words + dtype);
    EXPECT_LT(nntc_model_plan(model)->arena_bytes, share * nntc_model_plan(exact)->arena_bytes) << dtype;
    const double distance = Distance(ChangeAfter(model, 1), change);
    EXPECT_TRUE(distance > 0 && distance < error) << dtype << " " << distance;
  }
  Model model = Compiled(words + "fp16");
  Batch huge = model.RandomBatch(NNTC_PORT_INPUT, 8, 0);
  huge[0][5] = 1e6;
  EXPECT_FAILS(model.TryStep(huge, model.RandomBatch(NNTC_PORT_LABEL, 8, 0)), NNTC_NOT_FINITE, "saved_dtype");
}

// Rounding to the nearest code would keep the second moment from ever decaying, which only a long run shows.
TEST(Compression, OfMomentsTakeLessAndFollowAdam) {
  const std::string words =
      "[Model] loss=mse batch_size=8 [fc] type=fully_connected input_shape=130 unit=4 [Optimizer] learning_rate=1e-5 "
      "moment_dtype=";
  Model exact = Compiled(words + "fp32");
  const NamedArrays change = ChangeAfter(exact, 2000);
  for (const auto &[dtype, share] : {std::pair{"bf16", 0.7}, {"qint8", 0.62}}) {
    Model model = Compiled(words + dtype);
    EXPECT_LT(nntc_model_plan(model)->state_bytes, share * nntc_model_plan(exact)->state_bytes) << dtype;
    EXPECT_LT(Distance(ChangeAfter(model, 2000), change), 0.15) << dtype;
  }
}

}  // namespace
