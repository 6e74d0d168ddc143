#include <algorithm>
#include <numeric>

#include "test/support/floats.h"
#include "test/support/limited_context.h"
#include "test/support/status.h"

extern "C" {
#include "base/sizes.h"
#include "memory/best_fit.h"
}

namespace {

constexpr int32_t kSteps = 24;

using Requests = std::vector<nntc_request>;

// Some have no bytes, as scratch may.
Requests RandomRequests(int seed) {
  Dice dice(seed);
  Requests requests(dice.Between(1, 40));
  for (nntc_request &request : requests) {
    request.bytes = dice.Flip() ? dice.Between(0, 8) : dice.Between(1, 200);
    request.alignment = size_t{1} << dice.Between(0, 6);
    request.first = dice.Between(0, kSteps - 1);
    request.last = dice.Flip() ? request.first : dice.Between(request.first, kSteps - 1);
  }
  return requests;
}

bool AliveAt(const nntc_request &request, int32_t step) { return request.first <= step && step <= request.last; }

struct Plan : nntc_placement {
  Plan(const nntc_planner &planner, const Requests &requests, int grants = INT_MAX)
      : nntc_placement{}, offsets(requests.size()) {
    LimitedContext context(grants);
    status = nntc_plan_offsets(&planner, &context, requests.data(), requests.size(), offsets.data(), this);
  }

  std::vector<size_t> offsets;
  nntc_status status;
};

template <typename Check>
void ForRandomPlans(Check check) {
  for (const nntc_planner *planner : {&nntc_planner_best_fit, &nntc_planner_no_reuse, &nntc_planner_search}) {
    for (int seed = 0; seed < 200 && !testing::Test::HasFailure(); seed++) {
      SCOPED_TRACE(testing::Message() << planner->name << ", seed " << seed);
      const Requests requests = RandomRequests(seed);
      const Plan plan(*planner, requests);
      ASSERT_OK(plan.status);
      check(requests, plan);
    }
  }
}

TEST(Planner, NoByteHasTwoOwnersAtOnce) {
  ForRandomPlans([](const Requests &requests, const Plan &plan) {
    for (int32_t step = 0; step < kSteps; step++) {
      std::vector<int> owner(plan.bytes, -1);
      for (size_t i = 0; i < requests.size(); i++) {
        if (!AliveAt(requests[i], step)) continue;
        ASSERT_LE(plan.offsets[i] + requests[i].bytes, plan.bytes) << "request " << i;
        for (size_t at = plan.offsets[i]; at < plan.offsets[i] + requests[i].bytes; at++) {
          ASSERT_EQ(owner[at], -1) << "request " << i << " takes byte " << at << " at step " << step;
          owner[at] = static_cast<int>(i);
        }
      }
    }
  });
}

// A long program with few buffers alive at a time takes a faster route, which must lead to the same places.
TEST(Planner, PlacesEpisodesThatFollowEachOtherAsItDoesOneAlone) {
  for (int seed = 0; seed < 10; seed++) {
    Requests episode = RandomRequests(seed), series;
    for (nntc_request &request : episode) request.bytes++;
    for (int32_t start = 0; start < 200 * kSteps; start += kSteps) {
      for (nntc_request request : episode) {
        request.first += start;
        request.last += start;
        series.push_back(request);
      }
    }
    const Plan alone(nntc_planner_best_fit, episode), all(nntc_planner_best_fit, series);
    ASSERT_OK(all.status);
    for (size_t i = 0; i < series.size(); i++) ASSERT_EQ(all.offsets[i], alone.offsets[i % episode.size()]) << seed;
  }
}

// Lives are nested as in training, or cross, or are short; and small sizes leave many narrow gaps.
TEST(Planner, KeepsManyLiveRequestsApartWhenItPlacesThemInBatches) {
  constexpr int32_t kTimes = 2000;
  for (int seed = 0; seed < 6; seed++) {
    Dice dice(seed);
    Requests requests(3500);
    std::vector<double> priorities;
    for (nntc_request &request : requests) {
      const int32_t first = dice.Between(0, kTimes / 2), ends[] = {kTimes - first, first + 300, first};
      request = {static_cast<size_t>(dice.Between(0, 200)), size_t{1} << dice.Between(0, 6), first,
                 ends[seed % 2 ? dice.Between(0, 2) : 0]};
      priorities.push_back(dice.Between(0, 9));
    }
    LimitedContext context;
    nntc_region region = {&context};
    std::vector<size_t> offsets(requests.size()), by_offset(requests.size());
    ASSERT_OK(nntc_fill_gaps(&region, NNTC_FILL_IN_BATCHES, requests.data(), priorities.data(), requests.size(),
                             offsets.data()));
    nntc_region_release(&region);
    std::iota(by_offset.begin(), by_offset.end(), 0);
    std::sort(by_offset.begin(), by_offset.end(), [&](size_t a, size_t b) { return offsets[a] < offsets[b]; });
    for (auto low = by_offset.begin(); low != by_offset.end(); low++) {
      const nntc_request &a = requests[*low];
      ASSERT_EQ(offsets[*low] % a.alignment, 0u) << seed;
      for (auto high = low + 1; high != by_offset.end() && offsets[*high] < offsets[*low] + a.bytes; high++) {
        const nntc_request &b = requests[*high];
        ASSERT_TRUE(!b.bytes || a.last < b.first || b.last < a.first) << seed << ": " << *low << " and " << *high;
      }
    }
  }
}

TEST(Planner, AlignsEveryRequest) {
  ForRandomPlans([](const Requests &requests, const Plan &plan) {
    for (size_t i = 0; i < requests.size(); i++) {
      ASSERT_EQ(plan.offsets[i] % requests[i].alignment, 0u) << "request " << i;
    }
  });
}

TEST(Planner, AlignsForVectorsOnlyWhatFillsOne) {
  EXPECT_EQ(nntc_alignment_for(60, 4), 4u);
  EXPECT_EQ(nntc_alignment_for(64, 1), 64u);
}

TEST(Planner, TheLowerBoundIsThePeakLiveMemory) {
  ForRandomPlans([](const Requests &requests, const Plan &plan) {
    size_t busiest = 0;
    for (int32_t step = 0; step < kSteps; step++) {
      size_t alive = 0;
      for (const nntc_request &request : requests) alive += AliveAt(request, step) ? request.bytes : 0;
      busiest = std::max(busiest, alive);
    }
    EXPECT_EQ(plan.lower_bound_bytes, busiest);
    EXPECT_GE(plan.bytes, busiest);
  });
}

TEST(Planner, NoReuseSharesNothingEvenAcrossTime) {
  const Requests requests = RandomRequests(1);
  const Plan plan(nntc_planner_no_reuse, requests);
  ASSERT_OK(plan.status);
  for (size_t i = 1; i < requests.size(); i++) EXPECT_GE(plan.offsets[i], plan.offsets[i - 1] + requests[i - 1].bytes);
  EXPECT_EQ(plan.bytes, plan.no_reuse_bytes);
}

// The activations of a training step die in the reverse order of their birth, so a stack wastes nothing.
TEST(Planner, BestFitReachesTheLowerBoundOnNestedLifespans) {
  for (int seed = 0; seed < 50; seed++) {
    Dice dice(seed);
    Requests requests;
    for (int32_t layer = 0; layer < kSteps / 2; layer++) {
      requests.push_back({static_cast<size_t>(64 * dice.Between(1, 9)), 64, layer, kSteps - 1 - layer});
      requests.push_back({static_cast<size_t>(64 * dice.Between(1, 20)), 64, layer, layer});
    }
    const Plan plan(nntc_planner_best_fit, requests);
    ASSERT_OK(plan.status);
    ASSERT_EQ(plan.bytes, plan.lower_bound_bytes) << "seed " << seed;
  }
}

TEST(Planner, NeedsNoBytesForNoRequests) {
  const Plan plan(nntc_planner_best_fit, {});
  EXPECT_OK(plan.status);
  EXPECT_EQ(plan.bytes, 0u);
}

TEST(Planner, RefusesSizesThatCouldOverflow) {
  EXPECT_OK(Plan(nntc_planner_best_fit, {{NNTC_MAX_BYTES, 64}}).status);
  EXPECT_FAILS(Plan(nntc_planner_best_fit, {{NNTC_MAX_BYTES, 64}, {1, 1}}).status, NNTC_NO_MEMORY, "too large");
  EXPECT_FAILS(Plan(nntc_planner_best_fit, {{64, 64}, {SIZE_MAX - 10, 1}}).status, NNTC_NO_MEMORY, "too large");
}

TEST(Planner, LeaksNothingWhicheverAllocationFails) {
  const Requests requests(1500, {64, 64});  // Enough that each working array takes a block of its own.
  int grants = 0;
  for (nntc_status status; (status = Plan(nntc_planner_best_fit, requests, grants).status) != NNTC_OK; grants++) {
    ASSERT_EQ(status, NNTC_NO_MEMORY);
    ASSERT_LT(grants, 100);
  }
  EXPECT_GT(grants, 1);
}

}  // namespace
