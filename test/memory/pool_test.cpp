#include <numeric>
#include <vector>

#include <filesystem>

#include "test/support/files.h"
#include "test/support/limited_context.h"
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
    std::iota(contents.begin(), contents.end(), 1);
    ASSERT_OK(nntc_pool_place(&pool, contents.size(), nullptr, {}));
    std::memcpy(pool.data, contents.data(), contents.size());
  }
  void TearDown() override { nntc_pool_release(&pool); }

  void ExpectContents() {
    EXPECT_EQ(std::vector<unsigned char>(pool.data, pool.data + pool.bytes), contents);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pool.data) % 64, 0u);
  }

  LimitedContext context;
  nntc_pool pool = {.context = &context};
  std::vector<unsigned char> contents = std::vector<unsigned char>(192);
};

TEST_F(Pool, KeepsItsContentsOnTheWayToAFileAndBack) {
  const TempFolder folder;
  ASSERT_OK(nntc_pool_place(&pool, contents.size(), (folder / "").c_str(), {}));
  EXPECT_EQ(pool.data, pool.file.start);
  ExpectContents();

  alignas(64) unsigned char block[192];
  ASSERT_OK(nntc_pool_place(&pool, contents.size(), nullptr, {block, sizeof block}));
  EXPECT_EQ(pool.data, block);
  EXPECT_EQ(context.live_blocks, 0);
  ExpectContents();
}

TEST_F(Pool, StaysInItsFileIfTheBlockIsTooSmall) {
  const TempFolder folder;
  alignas(64) unsigned char block[128];
  ASSERT_OK(nntc_pool_place(&pool, contents.size(), (folder / "").c_str(), {}));
  EXPECT_FAILS(nntc_pool_place(&pool, contents.size(), nullptr, {block, sizeof block}), NNTC_NO_MEMORY,
               "64 bytes more");
  ExpectContents();
}

TEST_F(Pool, AllocatesNothingForASizeThatFits) {
  context.grants_left = 0;
  EXPECT_OK(nntc_pool_reserve(&pool, contents.size(), {}));
  EXPECT_OK(nntc_pool_reserve(&pool, 1, {}));
  ExpectContents();
}

TEST_F(Pool, GivesUpItsBlockBeforeItGrows) {
  context.grants_left = 0;
  EXPECT_FAILS(nntc_pool_reserve(&pool, contents.size() + 1, {}), NNTC_NO_MEMORY, "out of memory");
  EXPECT_EQ(pool.bytes, 0u);
  EXPECT_EQ(context.live_blocks, 0);
}

TEST_F(Pool, RefusesMoreThanTheMachineHas) {
  if (sizeof(size_t) < 8) GTEST_SKIP() << "the largest pool may well fit";
  EXPECT_FAILS(nntc_pool_reserve(&pool, NNTC_MAX_BYTES, {}), NNTC_NO_MEMORY, "this machine has");
}

TEST_F(Pool, RefusesMoreThanTheDiskHasWithoutFillingIt) {
  const TempFolder folder;
  const uintmax_t too_many = std::filesystem::space(folder / "").capacity + 1;
  if (too_many > SIZE_MAX) GTEST_SKIP() << "no swap file is that large";
  EXPECT_FAILS(nntc_pool_place(&pool, too_many, (folder / "").c_str(), {}), NNTC_IO_ERROR, "the disk has");
  ExpectContents();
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
