#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

extern "C" {
#include "base/random.h"
}

namespace {

// Pearson's test: the counts may stray from equal shares by what chance allows, to 4.5 standard deviations.
template <typename Outcome>
void ExpectEven(const std::map<Outcome, int> &counts, size_t outcomes) {
  ASSERT_EQ(counts.size(), outcomes);
  double share = 0, chi_squared = 0;
  for (const auto &[outcome, count] : counts) share += static_cast<double>(count) / outcomes;
  for (const auto &[outcome, count] : counts) chi_squared += std::pow(count - share, 2) / share;
  EXPECT_LT(chi_squared, outcomes - 1 + 4.5 * std::sqrt(2.0 * (outcomes - 1)));
}

int Tenth(double fraction) { return static_cast<int>(std::floor(10 * fraction)); }

TEST(Random, UniformNumbersAreIndependentOfTheNextIndexAndTheNextKey) {
  std::map<std::pair<int, int>, int> along_index, along_key;
  for (uint64_t i = 0; i < 40000; i += 2) {
    along_index[{Tenth(nntc_random_uniform(0, i)), Tenth(nntc_random_uniform(0, i + 1))}]++;
    along_key[{Tenth(nntc_random_uniform(i, 0)), Tenth(nntc_random_uniform(i + 1, 0))}]++;
  }
  ExpectEven(along_index, 100);
  ExpectEven(along_key, 100);
}

TEST(Random, NormalNumbersFollowTheNormalDistribution) {
  std::map<int, int> percentiles;
  for (uint64_t i = 0; i < 50000; i++) percentiles[50 * std::erfc(nntc_random_normal(1, i) / std::sqrt(2))]++;
  ExpectEven(percentiles, 100);
}

std::vector<int64_t> Order(uint64_t key, int64_t count) {
  std::vector<int64_t> order(count);
  for (int64_t i = 0; i < count; i++) order[i] = nntc_random_order(key, count, i);
  return order;
}

TEST(RandomOrder, HoldsEveryItemOnce) {
  for (int64_t count : {1, 2, 3, 63, 64, 65, 255, 256, 257, 1000, 4097, 60000}) {
    std::vector<int64_t> order = Order(count, count), expected(count);
    std::sort(order.begin(), order.end());
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(order, expected) << count << " items";
  }
}

TEST(RandomOrder, MakesEveryOrderOfAFewItemsEquallyLikely) {
  for (auto [count, orders] : {std::pair{2, 2}, {3, 6}, {4, 24}, {5, 120}}) {
    SCOPED_TRACE(testing::Message() << count << " items");
    std::map<std::vector<int64_t>, int> seen;
    for (uint64_t key = 0; key < 12000; key++) seen[Order(key, count)]++;
    ExpectEven(seen, orders);
  }
}

TEST(RandomOrder, ScattersNeighboursAmongManyItems) {
  for (int64_t count : {int64_t{60000}, int64_t{1} << 40}) {
    std::map<std::pair<int, int>, int> pairs;
    const auto tenth_at = [&](int64_t i) { return Tenth(static_cast<double>(nntc_random_order(7, count, i)) / count); };
    for (int64_t i = 0; i < 20000; i += 2) pairs[{tenth_at(i), tenth_at(i + 1)}]++;
    ExpectEven(pairs, 100);
  }
}

}  // namespace
