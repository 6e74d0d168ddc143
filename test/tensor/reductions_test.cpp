// The kernels that reduce: by column for normalization, by row for softmax, and over everything for the losses.
#include <algorithm>

#include "test/support/devices.h"
#include "test/support/floats.h"

namespace {

// Rows are summed in bands of 16.
template <typename Check>
void ForEachShape(const std::vector<int64_t> &widths, Check check) {
  for (int64_t rows : {1, 2, 15, 16, 17, 67}) {
    for (int64_t columns : widths) {
      SCOPED_TRACE(testing::Message() << rows << " x " << columns);
      Dice dice(rows * 1000 + columns);
      check(dice, rows, columns);
      if (testing::Test::HasFailure()) return;
    }
  }
}

struct Moments {
  Moments(const Floats &x, size_t columns) : mean(columns), spread(columns) {
    const double rows = static_cast<double>(x.size()) / columns;
    for (size_t i = 0; i < x.size(); i++) mean[i % columns] += x[i] / rows;
    for (size_t i = 0; i < x.size(); i++) spread[i % columns] += std::pow(x[i] - mean[i % columns].value, 2);
  }

  Exacts mean, spread;
};

struct Normalization {
  Normalization(Dice &dice, int64_t columns)
      : mean(dice.Uniform(columns)),
        scale(dice.Uniform(columns, -2, 2)),
        shift(dice.Uniform(columns)),
        by{columns, mean.data(), scale.data(), shift.data(), dice.Flip()} {}

  double Centered(float x, int64_t c) const { return double{x} - mean[c]; }
  Exact BeforeRelu(float x, int64_t c) const { return SumOf({Centered(x, c) * scale[c], shift[c]}); }
  double ThroughRelu(float dy, float x, int64_t c) const { return by.relu && BeforeRelu(x, c).value <= 0 ? 0 : dy; }

  Floats mean, scale, shift;
  nntc_normalization by;
};

FOR_EVERY_TABLE(Columns);

TEST_P(Columns, SumsMatchANaiveLoop) {
  ForEachShape(OddSizes(), [&](Dice &dice, int64_t rows, int64_t columns) {
    const Floats x = dice.Uniform(rows * columns);
    Exacts expected(columns);
    for (int64_t i = 0; i < rows * columns; i++) expected[i % columns] += x[i];
    Floats sums = Poisoned(columns);
    kernels.column_sums(sums.data(), x.data(), rows, columns);
    EXPECT_TRUE(Matches(sums, expected));
  });
}

TEST_P(Columns, MomentsMatchTwoPasses) {
  ForEachShape(OddSizes(), [&](Dice &dice, int64_t rows, int64_t columns) {
    const Floats x = dice.Uniform(rows * columns);
    const Moments expected(x, columns);
    Floats mean = Poisoned(columns), spread = Poisoned(columns);
    kernels.column_moments(mean.data(), spread.data(), x.data(), rows, columns, 0);
    // Distances are taken from the first row, which may lie several deviations from the mean.
    EXPECT_TRUE(Matches(mean, expected.mean, 8));
    EXPECT_TRUE(Matches(spread, expected.spread, 32));
  });
}

TEST_P(Columns, MomentsSurviveAMeanFarFromZero) {
  constexpr int64_t kRows = 1001;
  constexpr double kMean = 1e4;
  const int64_t columns = kernels.lanes + 1;
  const Floats x = Dice(1).Uniform(kRows * columns, kMean - 1, kMean + 1);
  const Moments expected(x, columns);
  Floats mean = Poisoned(columns), spread = Poisoned(columns);
  kernels.column_moments(mean.data(), spread.data(), x.data(), kRows, columns, 0);
  EXPECT_TRUE(Matches(mean, expected.mean));
  // A float mean is itself only this good. Summing raw squares would lose kMean * kMean roundings, which is all.
  EXPECT_TRUE(Matches(spread, expected.spread, kMean));
}

TEST_P(Columns, NormalizeMatchesItsFormula) {
  ForEachShape(OddSizes(), [&](Dice &dice, int64_t rows, int64_t columns) {
    const Normalization n(dice, columns);
    const Floats x = dice.Uniform(rows * columns);
    Exacts expected(x.size());
    for (size_t i = 0; i < x.size(); i++) expected[i] = n.BeforeRelu(x[i], i % columns);
    Floats y = Poisoned(x.size());
    kernels.normalize(&n.by, y.data(), x.data(), rows);
    EXPECT_TRUE(Matches(y, ReluIf(n.by.relu, expected)));
  });
}

TEST_P(Columns, NormalizeGradientsCountOnlyWhatTheReluLetThrough) {
  ForEachShape(OddSizes(), [&](Dice &dice, int64_t rows, int64_t columns) {
    const Normalization n(dice, columns);
    const Floats x = dice.Uniform(rows * columns), dy = dice.Uniform(rows * columns);
    const Floats coefficient = dice.Uniform(columns), offset = dice.Uniform(columns);
    Exacts expected_sums(columns), expected_centered(columns), expected_dx(x.size());
    for (size_t i = 0; i < x.size(); i++) {
      const int64_t c = i % columns;
      const double g = n.ThroughRelu(dy[i], x[i], c), centered = n.Centered(x[i], c), scale = n.scale[c];
      expected_sums[c] += g;
      expected_centered[c] += g * centered;
      expected_dx[i] = SumOf({g * scale, centered * coefficient[c] * scale, offset[c] * scale});
    }

    Floats sums = Poisoned(columns), centered = Poisoned(columns), dx = Poisoned(x.size());
    kernels.normalize_sums(&n.by, sums.data(), centered.data(), dy.data(), x.data(), rows);
    kernels.normalize_gradient(&n.by, coefficient.data(), offset.data(), dx.data(), dy.data(), x.data(), rows);
    EXPECT_TRUE(Matches(sums, expected_sums));
    EXPECT_TRUE(Matches(centered, expected_centered));
    EXPECT_TRUE(Matches(dx, expected_dx));
  });
}

FOR_EVERY_TABLE(Softmax);

TEST_P(Softmax, MatchesItsFormulaWhereverTheLogitsLie) {
  ForEachShape(OddSizes(), [&](Dice &dice, int64_t rows, int64_t columns) {
    const double center = 1000 * dice.Between(-1, 1);  // Either end is beyond the range of an exponential.
    const Floats x = dice.Uniform(rows * columns, center - 2, center + 2);
    std::vector<double> totals(rows);
    Exacts expected(x.size());
    for (size_t i = 0; i < x.size(); i++) totals[i / columns] += std::exp(x[i] - center);
    for (size_t i = 0; i < x.size(); i++) expected[i] = std::exp(x[i] - center) / totals[i / columns];
    Floats y = Poisoned(x.size());
    kernels.softmax(y.data(), x.data(), rows, columns);
    EXPECT_TRUE(Matches(y, expected, 6));
  });
}

TEST_P(Softmax, KeepsTheRelativeAccuracyOfSmallProbabilities) {
  Floats x = Dice(1).Uniform(4001, -80, -20);
  x[7] = 0;
  double total = 0;
  for (double logit : x) total += std::exp(logit);
  Floats y = Poisoned(x.size());
  kernels.softmax(y.data(), x.data(), 1, x.size());
  for (size_t i = 0; i < x.size(); i++) ASSERT_NEAR(y[i] * total / std::exp(double{x[i]}), 1, 3 * FLT_EPSILON) << x[i];
}

TEST_P(Softmax, SpreadsANanOverItsRow) {
  const int64_t columns = 5 * kernels.lanes + 1;
  for (int64_t at = 0; at < columns; at++) {
    Floats x = Dice(at).Uniform(columns, -200, 200);
    x[at] = NAN;
    kernels.softmax(x.data(), x.data(), 1, columns);
    for (float y : x) ASSERT_TRUE(std::isnan(y)) << "column " << at;
  }
}

TEST_P(Softmax, GivesNothingToAMaskedLogit) {
  Floats x = {-INFINITY, 3, -FLT_MAX, 3};
  kernels.softmax(x.data(), x.data(), 1, x.size());
  EXPECT_EQ(x, (Floats{0, 0.5, 0, 0.5}));
}

TEST_P(Softmax, GradientAppliesTheJacobian) {
  ForEachShape({1, kernels.lanes - 1, kernels.lanes, 2 * kernels.lanes + 1},
               [&](Dice &dice, int64_t rows, int64_t columns) {
                 const Floats y = dice.Uniform(rows * columns, 0, 2.0 / columns), dy = dice.Uniform(rows * columns);
                 Exacts expected(y.size());
                 for (int64_t i = 0; i < rows * columns; i++) {
                   expected[i] += double{dy[i]} * y[i];
                   for (int64_t j = i - i % columns, end = j + columns; j < end; j++) {
                     expected[i] += -double{dy[j]} * y[j] * y[i];
                   }
                 }
                 Floats dx = Poisoned(y.size());
                 kernels.softmax_gradient(dx.data(), dy.data(), y.data(), rows, columns);
                 EXPECT_TRUE(Matches(dx, expected));
               });
}

FOR_EVERY_TABLE(LossSums);

TEST_P(LossSums, StayAccurateAtAnyLength) {
  std::vector<int64_t> counts = OddSizes();
  counts.insert(counts.end(), {1023, 1024, 1025, 200003});
  for (int64_t count : counts) {
    Dice dice(count);
    const Floats x = dice.Uniform(count, -8, 8), label = dice.Uniform(count, 0, 1);
    double squares = 0, distance = 0;
    Exact entropy;
    for (int64_t i = 0; i < count; i++) {
      const double logit = x[i];
      squares += logit * logit;
      distance += std::pow(logit - label[i], 2);
      entropy += std::log1p(std::exp(logit));
      entropy += -logit * label[i];
    }
    const Floats actual = {static_cast<float>(kernels.squared_distance(x.data(), nullptr, count)),
                           static_cast<float>(kernels.squared_distance(x.data(), label.data(), count)),
                           static_cast<float>(kernels.sigmoid_cross_entropy(x.data(), label.data(), count))};
    ASSERT_TRUE(Matches(actual, {squares, distance, entropy})) << count << " elements";
  }
}

TEST_P(LossSums, SigmoidCrossEntropyIsFiniteForSaturatedLogits) {
  const Floats logits = {1000, -1000, 1000, -1000}, labels = {1, 0, 0, 1};
  EXPECT_EQ(kernels.sigmoid_cross_entropy(logits.data(), labels.data(), logits.size()), 2000);
}

}  // namespace
