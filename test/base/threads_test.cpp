#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>
#include <vector>

#include "test/support/limited_context.h"
#include "test/support/status.h"

extern "C" {
#include "base/threads.h"
}

namespace {

class Threads : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { ASSERT_OK(nntc_threads_create(&context, count, &threads)); }
  void TearDown() override { nntc_threads_destroy(threads); }

  template <typename Task>
  void RunTasks(int64_t tasks, const Task &task) {
    const auto call = [](const void *job, int64_t index, int slot) { (*static_cast<const Task *>(job))(index, slot); };
    nntc_threads_run(threads, tasks, call, &task);
  }

  // Returns only if every thread of the pool takes a task, since each task waits for all the others.
  template <typename Task>
  void RunOnEveryThread(const Task &task) {
    std::atomic<int> arrived = 0;
    RunTasks(count, [&](int64_t index, int) {
      for (arrived++; arrived < count;) std::this_thread::yield();
      task(index);
    });
  }

  const int count = GetParam();
  LimitedContext context;
  nntc_threads *threads = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, Threads, testing::Values(1, 2, 3, 8), testing::PrintToStringParamName());

TEST_P(Threads, RunEachTaskExactlyOnce) {
  for (int round = 0; round < 2000; round++) {
    std::vector<int> runs(round % 41);  // Not atomic: the results must be visible when the call returns.
    RunTasks(runs.size(), [&](int64_t task, int) { runs.at(task)++; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << "round " << round;
  }
}

TEST_P(Threads, NoTwoTasksHoldASlotAtOnce) {
  for (int tasks = 1; tasks <= 3 * count + 1; tasks++) {
    std::vector<std::atomic<bool>> held(std::min(tasks, count));
    RunTasks(tasks, [&](int64_t, int slot) {
      ASSERT_LT(static_cast<size_t>(slot), held.size());
      EXPECT_FALSE(held[slot].exchange(true)) << "slot " << slot << " of " << tasks << " tasks";
      std::this_thread::sleep_for(std::chrono::microseconds(200));  // Lets the other tasks overlap with this one.
      held[slot] = false;
    });
  }
}

TEST_P(Threads, AllWakeAfterFallingAsleep) {
  for (int round = 0; round < 3; round++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::atomic<int> done = 0;
    RunOnEveryThread([&](int64_t) { done++; });
    EXPECT_EQ(done, count);
  }
}

TEST_P(Threads, WorkInTheCallersFloatingPointMode) {
  for (int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::vector<int> rounded_up(count);
    std::fesetround(mode);
    RunOnEveryThread([&](int64_t task) {
      volatile float tiny = 1e-20f;
      rounded_up[task] = 1 + tiny > 1;
    });
    EXPECT_EQ(rounded_up, std::vector<int>(count, mode == FE_UPWARD));
  }
}

TEST_P(Threads, SplitCoversEachItemOnce) {
  const auto visit = [](const void *job, int64_t begin, int64_t end) {
    std::vector<int> &visits = **static_cast<std::vector<int> *const *>(job);
    for (int64_t i = begin; i < end; i++) visits.at(i)++;
  };
  for (int64_t items : {0, 1, 2, 7, 513, 10007}) {
    for (int64_t work_per_item : {1, 100, 1000000}) {
      std::vector<int> visits(items), *job = &visits;
      nntc_threads_split(threads, items, work_per_item, visit, &job);
      ASSERT_EQ(visits, std::vector<int>(items, 1)) << items << " items of work " << work_per_item;
    }
  }
}

TEST(ThreadPool, IsNullIfItCannotBeAllocated) {
  LimitedContext context(0);
  nntc_threads *threads;
  EXPECT_FAILS(nntc_threads_create(&context, 2, &threads), NNTC_NO_MEMORY, "out of memory");
  EXPECT_EQ(threads, nullptr);
}

}  // namespace
