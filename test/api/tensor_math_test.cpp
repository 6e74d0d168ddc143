// Arithmetic on float tensors, against loops in double.
#include "test/support/tensors.h"

namespace {

// Operands come in a random dtype and order of memory, and results in a random layout.
class TensorMath : public testing::Test {
 protected:
  nntc_layout AnyLayout() { return kLayouts[dice.Flip()]; }
  Tensor Result(const Dims &dims) { return Tensor::Of(dims, Poisoned(CountOf(dims))).As("fp32", AnyLayout()); }

  Tensor Operand(Dims dims) {
    const bool sliced = !dims.empty() && dice.Flip();
    if (sliced) dims.back()++;
    const nntc_layout layout = AnyLayout();
    const Tensor whole = Tensor::Random(dims, ++seed).As(kFloatDtypes[dice.Between(0, 2)], layout);
    return sliced ? whole.Slice(static_cast<int32_t>(dims.size()) - 1, 1, dims.back()) : whole;
  }

  // A shape that broadcasts to the given one.
  Dims Narrowed(Dims dims) {
    for (int64_t &size : dims) size = dice.Between(0, 2) ? size : 1;
    while (!dims.empty() && dims[0] == 1 && dice.Flip()) dims.erase(dims.begin());
    return dims;
  }

  Dice dice{1};
  uint64_t seed = 0;
  const std::vector<Dims> shapes = {{}, {5}, {2, 1100}, {1100, 2}, {2, 3, 5, 7}, {2, 1, 3, 2, 2, 3}};
};

TEST_F(TensorMath, CombineBroadcastsBothOperands) {
  for (int trial = 0; trial < 96; trial++) {
    const Dims &dims = shapes[trial / 4 % shapes.size()], a_dims = Narrowed(dims), b_dims = Narrowed(dims);
    const Tensor a = Operand(a_dims), b = Operand(b_dims), result = Result(dims);
    const auto op = static_cast<nntc_operator>(trial % 4);
    ASSERT_OK(nntc_tensor_combine(result, a, op, b));
    const Floats left = a.Values(), right = b.Values();
    Exacts expected;
    for (int64_t i = 0; i < CountOf(dims); i++) {
      const Dims at = IndexOf(i, dims);
      const double x = left[PositionOf(at, a_dims)], y = right[PositionOf(at, b_dims)];
      const double results[] = {x + y, x - y, x * y, x / y};
      expected.emplace_back(results[op]);
    }
    ASSERT_TRUE(Matches(result.Values(), expected, 1)) << "trial " << trial;
  }
}

TEST_F(TensorMath, ReduceFoldsTheAxesWhereTheResultHasSizeOne) {
  for (int trial = 0; trial < 144; trial++) {
    const Dims &dims = shapes[trial / 4 % shapes.size()];
    Dims kept = Narrowed(dims);
    if (!kept.empty()) kept.insert(kept.begin(), dims.size() - kept.size(), 1);
    const Tensor x = Operand(dims), result = Result(kept);
    const auto reducer = static_cast<nntc_reducer>(trial % 4);
    ASSERT_OK(nntc_tensor_reduce(result, reducer, x));
    const Floats values = x.Values();
    std::vector<Floats> groups(CountOf(kept));
    for (int64_t i = 0; i < CountOf(dims); i++) groups[PositionOf(IndexOf(i, dims), kept)].push_back(values[i]);
    Exacts expected;
    for (const Floats &group : groups) {
      Exact sum, mean;
      for (double value : group) sum += value, mean += value / static_cast<double>(group.size());
      const auto [least, most] = std::minmax_element(group.begin(), group.end());
      expected.push_back(Exacts{sum, mean, *least, *most}[reducer]);
    }
    ASSERT_TRUE(Matches(result.Values(), expected, 16)) << "trial " << trial;
  }
}

TEST_F(TensorMath, ArgmaxFindsTheFirstLargest) {
  for (const Dims &dims : shapes) {
    for (size_t axis = 0; axis < dims.size(); axis++) {
      const Tensor x = Operand(dims).As("bf16", AnyLayout());  // Coarse enough for ties.
      Dims kept = dims;
      kept[axis] = 1;
      Dims actual(CountOf(kept), -1), expected(actual.size());
      Floats largest(actual.size(), -INFINITY);
      for (int64_t i = 0; i < CountOf(dims); i++) {
        const Dims at = IndexOf(i, dims);
        const int64_t slot = PositionOf(at, kept);
        if (x.At(at) > largest[slot]) largest[slot] = x.At(at), expected[slot] = at[axis];
      }
      ASSERT_OK(nntc_tensor_argmax(x, static_cast<int32_t>(axis), actual.data(), actual.size()));
      EXPECT_EQ(actual, expected);
    }
  }
}

TEST_F(TensorMath, ANanWinsEveryReduction) {
  const Tensor x = Tensor::Of({1, NAN, 9, NAN}), result("fp32", {1});
  for (nntc_reducer reducer : {NNTC_SUM, NNTC_MEAN, NNTC_MIN, NNTC_MAX}) {
    ASSERT_OK(nntc_tensor_reduce(result, reducer, x));
    EXPECT_TRUE(std::isnan(result.At({0}))) << reducer;
  }
  int64_t index;
  ASSERT_OK(nntc_tensor_argmax(x, 0, &index, 1));
  EXPECT_EQ(index, 1);
}

TEST_F(TensorMath, MatmulBroadcastsTheLeadingAxes) {
  const auto with_matrix = [](Dims batch, int64_t rows, int64_t columns) {
    batch.insert(batch.end(), {rows, columns});
    return batch;
  };
  const Dims sizes = {1, 2, 7, 19};
  for (int trial = 0; trial < 48; trial++) {
    const int64_t m = sizes[dice.Between(0, 3)], n = sizes[dice.Between(0, 3)], depth = sizes[trial % 4];
    const Dims batch = dice.Flip() ? Dims{2, 3} : Dims{}, dims = with_matrix(batch, m, n);
    const Dims a_dims = with_matrix(Narrowed(batch), m, depth), b_dims = with_matrix(Narrowed(batch), depth, n);
    const Tensor a = Operand(a_dims), b = Operand(b_dims), result = Result(dims);
    ASSERT_OK(nntc_tensor_matmul(result, a, b));
    const Floats left = a.Values(), right = b.Values();
    Exacts expected(CountOf(dims));
    for (int64_t i = 0; i < CountOf(dims); i++) {
      Dims row = IndexOf(i, dims), column = row;
      row.end()[-1] = column.end()[-2] = 0;
      const float *x = &left[PositionOf(row, a_dims)], *y = &right[PositionOf(column, b_dims)];
      for (int64_t k = 0; k < depth; k++) expected[i] += double{x[k]} * y[k * n];
    }
    ASSERT_TRUE(Matches(result.Values(), expected)) << "trial " << trial;
  }
}

TEST_F(TensorMath, AResultMayOverlapItsOperands) {
  const Tensor x = Tensor::Of({2, 2}, {1, 2, 3, 4});
  ASSERT_OK(nntc_tensor_matmul(x, x, x.Transpose({1, 0})));
  EXPECT_EQ(x.Values(), (Floats{5, 11, 11, 25}));
  ASSERT_OK(nntc_tensor_combine(x, x, NNTC_SUBTRACT, x.Slice(0, 0, 1)));
  EXPECT_EQ(x.Values(), (Floats{0, 0, 6, 14}));
  ASSERT_OK(nntc_tensor_reduce(x.Slice(0, 1, 2), NNTC_SUM, x.Transpose({1, 0})));
  EXPECT_EQ(x.Values(), (Floats{0, 0, 0, 20}));
}

TEST_F(TensorMath, RandomFillsHaveTheirMomentsWhateverTheLayout) {
  const Dims dims = {4, 5, 25, 20};
  // Between 1 and 4, or around 1 with a deviation of 4.
  for (const auto &[fill, mean, variance] :
       {std::tuple{&nntc_tensor_fill_uniform, 2.5, 0.75}, {&nntc_tensor_fill_normal, 1, 16}}) {
    const Tensor first("fp32", dims), second("fp32", dims, NNTC_NHWC);
    ASSERT_OK(fill(first, 1, 4, 7));
    ASSERT_OK(fill(second, 1, 4, 7));
    EXPECT_EQ(first.Values(), second.Values());
    ASSERT_OK(fill(second, 1, 4, 8));
    EXPECT_NE(first.Values(), second.Values());
    double sum = 0, squares = 0;
    for (double value : first.Values()) sum += value, squares += std::pow(value - mean, 2);
    EXPECT_NEAR(sum / 1e4, mean, 0.04 * std::sqrt(variance));
    EXPECT_NEAR(squares / 1e4, variance, 0.06 * variance);
    EXPECT_FAILS(fill(first.As("qint8"), 1, 4, 7), NNTC_BAD_CALL, "quantized");
  }
}

TEST_F(TensorMath, RefusesShapesThatDoNotFitAndQuantizedOperands) {
  const Tensor x("fp32", {2, 3}), pair("fp32", {2});
  int64_t index;
  EXPECT_FAILS(nntc_tensor_combine(x, x, NNTC_ADD, pair), NNTC_BAD_CALL, "does not broadcast");
  EXPECT_FAILS(nntc_tensor_combine(x, x, NNTC_ADD, x.As("qint8")), NNTC_BAD_CALL, "quantized");
  EXPECT_FAILS(nntc_tensor_reduce(Tensor("fp32", {1, 2}), NNTC_SUM, x), NNTC_BAD_CALL, "2:3");
  EXPECT_FAILS(nntc_tensor_reduce(Tensor("fp32", {3}), NNTC_SUM, x), NNTC_BAD_CALL, "keep all 2 axes");
  EXPECT_FAILS(nntc_tensor_matmul(x, x, x), NNTC_BAD_CALL, "does not give");
  EXPECT_FAILS(nntc_tensor_argmax(x, 0, &index, 1), NNTC_BAD_CALL, "3 indices");
}

}  // namespace
