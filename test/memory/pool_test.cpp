#include <numeric>
#include <vector>

#include "test/support/rationed_context.h"
#include "test/support/status.h"

extern "C" {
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

}  // namespace
