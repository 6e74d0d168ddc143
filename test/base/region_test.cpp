// Regions, and the lists and name indices that live in them.
#include <algorithm>
#include <numeric>
#include <string>

#include "test/support/floats.h"
#include "test/support/limited_context.h"
#include "test/support/status.h"

extern "C" {
#include "base/name_index.h"
}

namespace {

class Region : public testing::Test {
 protected:
  ~Region() override { nntc_region_release(&region); }

  LimitedContext context;
  nntc_region region = {.context = &context};
};

TEST_F(Region, BlocksAreZeroedAlignedAndApart) {
  Dice dice(1);
  std::vector<std::pair<unsigned char *, int64_t>> blocks;
  for (int mark = 1; mark < 200; mark++) {
    const int64_t bytes = dice.Between(0, mark % 20 ? 300 : 20000);  // Now and then more than a whole chunk.
    unsigned char *block = NNTC_NEW(&region, unsigned char, bytes);
    ASSERT_NE(block, nullptr);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block) % alignof(max_align_t), 0u);
    ASSERT_EQ(std::count(block, block + bytes, 0), bytes);
    std::fill_n(block, bytes, mark);
    blocks.emplace_back(block, bytes);
  }
  int mark = 1;
  for (auto [block, bytes] : blocks) ASSERT_EQ(std::count(block, block + bytes, mark++), bytes);
}

TEST_F(Region, RefusesASizeThatOverflows) {
  EXPECT_EQ(nntc_region_allocate(&region, SIZE_MAX / 2 + 2, 2), nullptr);
  EXPECT_EQ(nntc_region_allocate(&region, SIZE_MAX, 1), nullptr);
  EXPECT_THAT(nntc_last_error(), testing::HasSubstr("out of memory"));
}

TEST_F(Region, CopiesAndJoinsText) {
  EXPECT_STREQ(nntc_region_text(&region, "weights", 6), "weight");
  EXPECT_STREQ(nntc_region_join(&region, "fc1", ".", "bias"), "fc1.bias");
}

TEST_F(Region, CanBeUsedAgainAfterAFailureOrARelease) {
  context.grants_left = 0;
  EXPECT_EQ(nntc_region_join(&region, "a", ".", "b"), nullptr);
  context.grants_left = 2;
  EXPECT_NE(NNTC_NEW(&region, int, 1), nullptr);
  nntc_region_release(&region);
  EXPECT_EQ(context.live_blocks, 0);
  EXPECT_NE(NNTC_NEW(&region, int, 1), nullptr);
}

TEST_F(Region, MayLiveInItsOwnMemory) {
  nntc_region outer = {.context = &context};
  nntc_region *inner = NNTC_NEW(&outer, nntc_region, 1);
  *inner = outer;
  ASSERT_NE(NNTC_NEW(inner, char, 100000), nullptr);
  nntc_region_release(inner);
  EXPECT_EQ(context.live_blocks, 0);
}

TEST_F(Region, AListKeepsItsItemsWhenItGrowsAndWhenItCannot) {
  context.grants_left = 3;
  NNTC_LIST(size_t) list = {};
  size_t appended = 0;
  while (NNTC_APPEND(&region, &list, appended) == NNTC_OK) appended++;
  ASSERT_GT(appended, 1000u);
  std::vector<size_t> expected(appended);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(std::vector(list.items, list.items + list.count), expected);
}

using NameIndex = Region;

TEST_F(NameIndex, FindsInAnyCaseAllThatWasAddedBeforeMemoryRanOut) {
  context.grants_left = 4;
  nntc_name_index index = {};
  size_t position, added = 0;
  EXPECT_FALSE(nntc_name_index_find(&index, "layer0", &position));

  std::vector<std::string> names(5000);
  for (size_t i = 0; i < names.size(); i++) names[i] = "layer" + std::to_string(i);
  while (nntc_name_index_add(&index, &region, names.at(added).c_str(), added) == NNTC_OK) added++;
  ASSERT_GT(added, 200u);

  for (size_t i = 0; i < names.size(); i++) {
    const bool found = nntc_name_index_find(&index, ("LAYER" + std::to_string(i)).c_str(), &position);
    ASSERT_EQ(found ? position : SIZE_MAX, i < added ? i : SIZE_MAX);
  }
}

}  // namespace
