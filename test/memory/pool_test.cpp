#include <numeric>
#include <vector>

#include <filesystem>

#include "test/support/files.h"
#include "test/support/rationed_context.h"
#include "test/support/status.h"

extern "C" {
#include "base/machine.h"
#include "base/sizes.h"
#include "memory/pool.h"
}

namespace {

class Pool : public testing::Test {
 protected:
  void SetUp() override {
    std::iota(state.begin(), state.end(), 1);
    ASSERT_OK(nntc_pool_place_state(&pool, state.size(), nullptr));
    ASSERT_OK(Reserve(100));
    std::memcpy(pool.state, state.data(), state.size());
  }
  void TearDown() override { nntc_pool_release(&pool); }

  nntc_status Reserve(size_t bytes) { return nntc_pool_reserve_arena(&pool, bytes, nullptr, 0); }

  void ExpectStateBesideArenaOf(size_t arena_bytes) {
    ASSERT_EQ(pool.arena_bytes, arena_bytes);
    if (arena_bytes) std::memset(pool.arena, 0, arena_bytes);
    EXPECT_EQ(std::vector<unsigned char>(pool.state, pool.state + pool.state_bytes), state);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pool.state) % 64, 0u);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pool.arena) % 64, 0u);
    EXPECT_EQ(context.live_blocks, arena_bytes ? 2 : 1);
  }

  RationedContext context;
  nntc_pool pool = {.context = &context};
  std::vector<unsigned char> state = std::vector<unsigned char>(192);
};

TEST_F(Pool, KeepsItsStateWhenTheArenaGrows) {
  ASSERT_OK(Reserve(5000));
  ExpectStateBesideArenaOf(5000);
}

TEST_F(Pool, AllocatesNothingForAnArenaThatFits) {
  context.grants_left = 0;
  EXPECT_OK(Reserve(100));
  EXPECT_OK(Reserve(1));
  ExpectStateBesideArenaOf(100);
}

TEST_F(Pool, KeepsItsStateWhenItCannotGrow) {
  context.grants_left = 0;
  EXPECT_FAILS(Reserve(101), NNTC_NO_MEMORY, "out of memory");
  ExpectStateBesideArenaOf(0);
}

TEST_F(Pool, RefusesMoreThanTheMachineHas) {
  if (sizeof(size_t) < 8) GTEST_SKIP() << "the largest pool may well fit";
  EXPECT_FAILS(Reserve(NNTC_MAX_BYTES), NNTC_NO_MEMORY, "this machine has");
  ExpectStateBesideArenaOf(0);
}

TEST_F(Pool, RefusesMoreThanTheDiskHasWithoutFillingIt) {
  const TempFolder folder;
  const uintmax_t too_many = std::filesystem::space(folder / "").capacity + 1;
  if (too_many > SIZE_MAX) GTEST_SKIP() << "no swap file is that large";
  EXPECT_FAILS(nntc_pool_reserve_arena(&pool, 100, (folder / "").c_str(), too_many), NNTC_IO_ERROR, "the disk has");
  ExpectStateBesideArenaOf(100);
}

// Each file that is added to a mock of /proc and /sys changes the answer.
TEST(Machine, SparesTheLeastThatItAndItsControlGroupsLeave) {
  const TempFolder root;
  const std::tuple<std::string, const char *, uint64_t> files[] = {
      {"proc/meminfo", "MemTotal:   900 kB\nMemFree: 1 kB\nMemAvailable:    500 kB\nSwapFree:  1 kB\n", 501 * 1024},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n", 501 * 1024},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "90000\n", 91024},
      {"sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss_huge 2\ntotal_rss 10000\n", 81024},
      {"proc/self/cgroup", "1:cpu:/other\n0::/apps/ours\n", 81024},
      {"sys/fs/cgroup/apps/ours/memory.max", "max\n", 81024},
      {"sys/fs/cgroup/memory.max", "70000\n", 71024},
      {"sys/fs/cgroup/apps/memory.max", "60000\n", 61024},
      {"sys/fs/cgroup/apps/memory.stat", "anon 10000\nfile 40000\n", 51024},
      {"sys/fs/cgroup/apps/ours/memory.swap.max", "0\n", 50000},
      {"sys/fs/cgroup/apps/memory.stat", "anon 60001\n", 0}};
  EXPECT_GT(nntc_machine_spare_bytes((root / "").c_str()), 1u << 26) << "without them, all of the memory";
  for (const auto &[name, text, spare] : files) {
    std::filesystem::create_directories(std::filesystem::path(root / name).parent_path());
    root.Write(name, text);
    EXPECT_EQ(nntc_machine_spare_bytes((root / "").c_str()), spare) << name << ": " << text;
  }
}

}  // namespace
