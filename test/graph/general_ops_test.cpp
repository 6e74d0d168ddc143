// The ops that take any rank, against naive loops in double, over seeded shapes, axes, dtypes and layouts.
#include <functional>

#include "test/graph/random_shapes.h"

extern "C" {
#include "graph/ops/axis_ops.h"
#include "graph/ops/guards.h"
}

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint64_t kSeeds = 150;

struct Operand {
  Shape shape;
  Floats values;
  const nntc_dtype *dtype;
  double At(const Index &index, int rank) const { return values[Ravel(shape, index, rank)]; }
};

// Integers are few, so that ties and zeros occur.
Operand RandomOperand(Dice &dice, const Shape &shape, const nntc_dtype *dtype = &nntc_dtype_fp32) {
  Operand x = {shape, dice.Uniform(shape.Elements(), -3, 3), dtype};
  for (float &value : x.values) {
    if (dtype == &nntc_dtype_int32) value = static_cast<float>(dice.Between(-5, 5));
    if (dtype == &nntc_dtype_bool) value = dice.Flip();
  }
  return x;
}

const nntc_dtype *RandomDtype(Dice &dice) {
  const nntc_dtype *dtypes[] = {&nntc_dtype_fp32, &nntc_dtype_int32, &nntc_dtype_bool};
  return dtypes[dice.Between(0, 2)];
}

Shape CommonShape(const std::vector<Shape> &shapes) {
  Shape common = {};
  for (const Shape &shape : shapes) common.rank = std::max(common.rank, shape.rank);
  std::fill_n(common.dims, common.rank, 1);
  for (const Shape &shape : shapes) {
    for (int back = 1; back <= shape.rank; back++) {
      common.dims[common.rank - back] = std::max(common.dims[common.rank - back], shape.dims[shape.rank - back]);
    }
  }
  return common;
}

Floats ResultAsFloats(const Step &s) {
  const auto *y = nntc_tensor_of(s.g, s.g->results.items[0]);
  const int64_t count = nntc_tensor_elements(y);
  const auto convert = [&](const auto *data) { return Floats(data, data + count); };
  if (y->dtype == &nntc_dtype_int32) return convert(static_cast<const int32_t *>(y->data));
  if (y->dtype == &nntc_dtype_bool) return convert(static_cast<const uint8_t *>(y->data));
  return convert(static_cast<const float *>(y->data));
}

using Emit = std::function<nntc_value(nntc_graph *g, const Values &x)>;

// Each operand lies in a seeded layout, and the op runs on a seeded device.
void Check(Dice &dice, const std::vector<Operand> &operands, const Emit &emit, const Shape &shape,
           const nntc_dtype *dtype, const std::function<Exact(const Index &)> &formula, double roundings = 4) {
  Step s;
  Values x;
  for (const Operand &operand : operands) {
    const nntc_value floats = s.Input(operand.shape, operand.values, static_cast<Home>(dice.Between(0, 2)));
    x.push_back(nntc_cast(s.g, floats, operand.dtype));
  }
  const nntc_value y = emit(s.g, x);
  ASSERT_OK(s.Compile(AllDevices()[dice.Between(0, static_cast<int64_t>(AllDevices().size()) - 1)], {y}));
  ASSERT_OK(s.Run());
  ASSERT_STREQ(nntc_shape_format(&nntc_tensor_of(s.g, y)->shape).text, nntc_shape_format(&shape).text);
  ASSERT_STREQ(nntc_tensor_of(s.g, y)->dtype->name, dtype->name);
  Exacts expected;
  for (int64_t i = 0; i < shape.Elements(); i++) expected.push_back(formula(Unravel(shape, i)));
  ASSERT_TRUE(Matches(ResultAsFloats(s), expected, dtype == &nntc_dtype_fp32 ? roundings : 0));
}

void CheckAddition(Dice &dice, const Shape &full, const nntc_dtype *dtype) {
  const Operand a = RandomOperand(dice, Shrunk(dice, full), dtype), b = RandomOperand(dice, Shrunk(dice, full), dtype);
  const Shape shape = CommonShape({a.shape, b.shape});
  Check(
      dice, {a, b}, [](nntc_graph *g, const Values &x) { return nntc_add(g, x[0], x[1]); }, shape, dtype,
      [&](const Index &i) {
        return SumOf({a.At(i, shape.rank), b.At(i, shape.rank)});
      });
}

TEST(GeneralOps, AdditionBroadcastsInBothDirections) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    CheckAddition(dice, RandomShape(dice, 0), dice.Flip() ? &nntc_dtype_fp32 : &nntc_dtype_int32);
  });
}

TEST(GeneralOps, ThreadsShareBroadcastRowsOfAnyLength) {
  ForEachSeed(40, [](Dice &dice) { CheckAddition(dice, {5, 7, 3, 1201}, &nntc_dtype_fp32); });
  ForEachSeed(40, [](Dice &dice) { CheckAddition(dice, {5, 7, 301, 11}, &nntc_dtype_fp32); });
}

double BinaryFormula(nntc_binary_op how, double a, double b, bool integers) {
  if (how == NNTC_SUB) return a - b;
  if (how == NNTC_MUL) return a * b;
  if (how == NNTC_MAXIMUM) return std::max(a, b);
  if (how == NNTC_MINIMUM) return std::min(a, b);
  if (how == NNTC_POW) return integers ? (a == 0 && b < 0 ? 0 : std::trunc(std::pow(a, b))) : std::pow(a, b);
  if (integers && b == 0) return 0;
  if (how == NNTC_FMOD) return std::fmod(a, b);
  if (how == NNTC_DIV) return integers ? std::trunc(a / b) : a / b;
  return how == NNTC_FLOOR_DIV ? std::floor(a / b) : a - b * std::floor(a / b);
}

TEST(GeneralOps, BinaryOpsBroadcastInBothDirections) {
  for (auto how : {NNTC_SUB, NNTC_MUL, NNTC_DIV, NNTC_FLOOR_DIV, NNTC_FLOOR_MOD, NNTC_MAXIMUM, NNTC_MINIMUM, NNTC_POW,
                   NNTC_FMOD}) {
    SCOPED_TRACE(testing::Message() << "op " << how);
    ForEachSeed(kSeeds, [&](Dice &dice) {
      const bool integers = dice.Flip();
      const nntc_dtype *dtype = integers ? &nntc_dtype_int32 : &nntc_dtype_fp32;
      const Shape full = RandomShape(dice, 0);
      Operand a = RandomOperand(dice, Shrunk(dice, full), dtype);
      for (float &value : a.values) value = how == NNTC_POW && !integers ? std::fabs(value) : value;
      const Operand b = RandomOperand(dice, Shrunk(dice, full), dtype);
      const Shape shape = CommonShape({a.shape, b.shape});
      Check(
          dice, {a, b}, [&](nntc_graph *g, const Values &x) { return nntc_binary(g, how, x[0], x[1]); }, shape, dtype,
          [&](const Index &i) { return BinaryFormula(how, a.At(i, shape.rank), b.At(i, shape.rank), integers); });
    });
  }
}

TEST(GeneralOps, ComparisonsGiveBool) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const nntc_dtype *dtype = RandomDtype(dice);
    const Shape full = RandomShape(dice, 0);
    const Operand a = RandomOperand(dice, Shrunk(dice, full), dtype),
                  b = RandomOperand(dice, Shrunk(dice, full), dtype);
    const Shape shape = CommonShape({a.shape, b.shape});
    for (int how = NNTC_EQUAL; how <= NNTC_LOGICAL_OR; how++) {
      const auto emit = [&](nntc_graph *g, const Values &x) {
        return nntc_compare(g, static_cast<nntc_comparison>(how), x[0], x[1]);
      };
      Check(dice, {a, b}, emit, shape, &nntc_dtype_bool, [&](const Index &i) {
        const double u = a.At(i, shape.rank), v = b.At(i, shape.rank);
        const bool results[] = {u == v, u != v, (u < v), u <= v, (u > v), u >= v, u * v != 0, u * u + v * v != 0};
        return results[how];
      });
    }
    Check(
        dice, {a}, [](nntc_graph *g, const Values &x) { return nntc_logical_not(g, x[0]); }, a.shape, &nntc_dtype_bool,
        [&](const Index &i) { return a.At(i, a.shape.rank) == 0; });
  });
}

TEST(GeneralOps, WhereBroadcastsAllThreeOperands) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const nntc_dtype *dtype = RandomDtype(dice);
    const Shape full = RandomShape(dice, 0);
    const Operand c = RandomOperand(dice, Shrunk(dice, full), &nntc_dtype_bool);
    const Operand a = RandomOperand(dice, Shrunk(dice, full), dtype),
                  b = RandomOperand(dice, Shrunk(dice, full), dtype);
    const Shape shape = CommonShape({c.shape, a.shape, b.shape});
    Check(
        dice, {c, a, b}, [](nntc_graph *g, const Values &x) { return nntc_where(g, x[0], x[1], x[2]); }, shape, dtype,
        [&](const Index &i) { return (c.At(i, shape.rank) != 0 ? a : b).At(i, shape.rank); }, 0);
  });
}

TEST(GeneralOps, MatrixProductsBroadcastTheirLeadingAxes) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Shape leading = RandomShape(dice, 0, 24, 4), of_a = Shrunk(dice, leading), of_b = Shrunk(dice, leading);
    const int64_t m = dice.Between(1, 5), k = dice.Between(1, 5), n = dice.Between(1, 5);
    const bool turns_a = dice.Flip(), turns_b = dice.Flip();
    const Operand a = RandomOperand(dice, turns_a ? Appended(of_a, {k, m}) : Appended(of_a, {m, k}));
    const Operand b = RandomOperand(dice, turns_b ? Appended(of_b, {n, k}) : Appended(of_b, {k, n}));
    const Shape shape = Appended(CommonShape({of_a, of_b}), {m, n});
    const auto emit = [&](nntc_graph *g, const Values &x) {
      return nntc_batch_matmul(g, x[0], turns_a, x[1], turns_b);
    };
    Check(dice, {a, b}, emit, shape, &nntc_dtype_fp32, [&](const Index &at) {
      const int row = shape.rank - 2, column = shape.rank - 1;
      Exact sum;
      for (int64_t depth = 0; depth < k; depth++) {
        Index i = at, j = at;
        i[column] = j[row] = depth;
        if (turns_a) std::swap(i[row], i[column]);
        if (turns_b) std::swap(j[row], j[column]);
        sum += a.At(i, shape.rank) * b.At(j, shape.rank);
      }
      return sum;
    });
  });
}

TEST(GeneralOps, AVectorIsARowOnTheLeftAndAColumnOnTheRight) {
  Dice dice(1);
  const Operand v = RandomOperand(dice, {3}), m = RandomOperand(dice, {2, 3, 3});
  const auto emit = [](nntc_graph *g, const Values &x) { return nntc_batch_matmul(g, x[0], false, x[1], false); };
  const auto dot = [&](const float *other, int64_t step) {
    return SumOf(
        {double{v.values[0]} * other[0], double{v.values[1]} * other[step], double{v.values[2]} * other[2 * step]});
  };
  Check(dice, {v, m}, emit, {2, 3}, &nntc_dtype_fp32,
        [&](const Index &i) { return dot(&m.values[i[0] * 9 + i[1]], 3); });
  Check(dice, {m, v}, emit, {2, 3}, &nntc_dtype_fp32,
        [&](const Index &i) { return dot(&m.values[i[0] * 9 + i[1] * 3], 1); });
  Check(dice, {v, v}, emit, {}, &nntc_dtype_fp32, [&](const Index &) { return dot(v.values.data(), 1); });
}

TEST(GeneralOps, BroadcastOperandsAreNotCopied) {
  Step s;
  const auto input = [&](const Shape &shape) { return s.Input(shape, Floats(shape.Elements(), 1)); };
  const nntc_value sum = nntc_add(s.g, input({4, 1, 1, 5}), input({3, 1}));
  const nntc_value chosen = nntc_where(s.g, nntc_compare(s.g, NNTC_LESS, input({5}), sum), sum, input({}));
  const nntc_value y = nntc_batch_matmul(s.g, nntc_multiply(s.g, input({5}), chosen), false, input({2, 5, 6}), false);
  ASSERT_OK(s.Compile(AllDevices().front(), {y}));
  ASSERT_OK(s.Run());
  EXPECT_EQ(s.Result(0), Floats(size_t{4} * 2 * 3 * 6, 10));
  for (size_t i = 0; i < s.g->ops.count; i++) EXPECT_STRNE(s.g->ops.items[i].type->name, "broadcast");
}

TEST(GeneralOps, LongRowsHaveTheirExtremesAndRoundToEven) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    Operand a = RandomOperand(dice, {dice.Between(64, 99)}, &nntc_dtype_fp32);
    for (float &x : a.values)
      x = std::ldexp(static_cast<float>(dice.Between(-99999, 99999)), static_cast<int>(dice.Between(-3, 9)));
    const nntc_reducer reducer = dice.Flip() ? NNTC_MIN : NNTC_MAX;
    const auto [low, high] = std::minmax_element(a.values.begin(), a.values.end());
    const float extreme = reducer == NNTC_MIN ? *low : *high;
    const auto reduce = [&](nntc_graph *g, const Values &x) { return nntc_reduce_axes(g, reducer, x[0], 1); };
    Check(
        dice, {a}, reduce, {1}, a.dtype, [&](const Index &) -> Exact { return extreme; }, 0);
    const auto round = [](nntc_graph *g, const Values &x) { return nntc_unary(g, NNTC_ROUND, x[0], 0); };
    Check(
        dice, {a}, round, a.shape, a.dtype, [&](const Index &i) -> Exact { return std::nearbyint(a.values[i[0]]); }, 0);
  });
}

TEST(GeneralOps, ReductionsTakeAnyAxes) {
  for (nntc_reducer reducer : {NNTC_SUM, NNTC_MEAN, NNTC_MIN, NNTC_MAX}) {
    ForEachSeed(kSeeds, [&](Dice &dice) {
      const nntc_dtype *dtype = reducer == NNTC_MEAN ? &nntc_dtype_fp32 : RandomDtype(dice);
      if (reducer == NNTC_SUM && dtype == &nntc_dtype_bool) dtype = &nntc_dtype_int32;
      const Operand a = RandomOperand(dice, RandomShape(dice, 0), dtype);
      const auto axes = static_cast<unsigned>(dice.Between(0, (1 << a.shape.rank) - 1));
      Shape shape = a.shape;
      for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = axes >> axis & 1 ? 1 : shape.dims[axis];
      std::vector<Floats> groups(shape.Elements());
      for (int64_t i = 0; i < a.shape.Elements(); i++) {
        groups[Ravel(shape, Unravel(a.shape, i), shape.rank)].push_back(a.values[i]);
      }
      const auto emit = [&](nntc_graph *g, const Values &x) { return nntc_reduce_axes(g, reducer, x[0], axes); };
      Check(dice, {a}, emit, shape, dtype, [&](const Index &i) -> Exact {
        const Floats &group = groups[Ravel(shape, i, shape.rank)];
        if (reducer == NNTC_MIN) return *std::min_element(group.begin(), group.end());
        if (reducer == NNTC_MAX) return *std::max_element(group.begin(), group.end());
        Exact sum;
        for (double value : group) sum += reducer == NNTC_MEAN ? value / static_cast<double>(group.size()) : value;
        return sum;
      });
    });
  }
}

TEST(GeneralOps, SoftmaxTakesAnyAxis) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Operand a = RandomOperand(dice, RandomShape(dice, 1));
    const int rank = a.shape.rank, axis = static_cast<int>(dice.Between(0, rank - 1));
    const auto formula = [&](const Index &at) {
      double total = 0;
      Index i = at;
      for (i[axis] = 0; i[axis] < a.shape.dims[axis]; i[axis]++) total += std::exp(a.At(i, rank));
      return std::exp(a.At(at, rank)) / total;
    };
    const auto emit = [&](nntc_graph *g, const Values &x) { return nntc_softmax_along(g, x[0], axis); };
    Check(dice, {a}, emit, a.shape, &nntc_dtype_fp32, formula, 12);
  });
}

TEST(GeneralOps, PermuteMovesAnyDtype) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Shape from = RandomShape(dice, 0);
    const Operand a = RandomOperand(dice, from, RandomDtype(dice));
    const nntc_axes order = RandomOrder(dice, from.rank);
    Shape shape = from;
    for (int axis = 0; axis < from.rank; axis++) shape.dims[axis] = from.dims[order.items[axis]];
    const auto formula = [&](const Index &at) {
      Index i = {};
      for (int axis = 0; axis < from.rank; axis++) i[order.items[axis]] = at[axis];
      return a.At(i, from.rank);
    };
    Check(
        dice, {a}, [&](nntc_graph *g, const Values &x) { return nntc_permute(g, x[0], order); }, shape, a.dtype,
        formula, 0);
  });
}

TEST(GeneralOps, BroadcastToMovesAnyDtype) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Shape shape = RandomShape(dice, 0), from = Shrunk(dice, shape);
    const Operand a = RandomOperand(dice, from, RandomDtype(dice));
    Check(
        dice, {a}, [&](nntc_graph *g, const Values &x) { return nntc_broadcast_to(g, x[0], shape); }, shape, a.dtype,
        [&](const Index &i) { return a.At(i, shape.rank); }, 0);
  });
}

TEST(GeneralOps, SliceAndConcatTakeAnyAxisAndDtype) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const nntc_dtype *dtype = RandomDtype(dice);
    Shape shape = RandomShape(dice, 1);
    const int rank = shape.rank, axis = static_cast<int>(dice.Between(0, rank - 1));
    const Operand a = RandomOperand(dice, shape, dtype);
    shape.dims[axis] = dice.Between(1, 3);
    const Operand b = RandomOperand(dice, shape, dtype);
    const int64_t in_a = a.shape.dims[axis], begin = dice.Between(0, in_a - 1), size = dice.Between(1, in_a - begin);
    shape.dims[axis] += size;
    const auto emit = [&](nntc_graph *g, const Values &x) {
      const nntc_value parts[] = {nntc_slice(g, x[0], axis, begin, size), x[1]};
      return nntc_concat(g, parts, 2, axis);
    };
    const auto formula = [&](Index i) {
      const bool is_first = i[axis] < size;
      i[axis] += is_first ? begin : -size;
      return (is_first ? a : b).At(i, rank);
    };
    Check(dice, {a, b}, emit, shape, dtype, formula, 0);
  });
}

TEST(GeneralOps, LogAbsAndErfMatchTheCLibrary) {
  Dice dice(1);
  const Operand a = RandomOperand(dice, {50});
  const auto emit = [](nntc_graph *g, const Values &x) {
    return nntc_add(g, nntc_unary(g, NNTC_LOG, nntc_unary(g, NNTC_ABS, x[0], 0), 0), nntc_unary(g, NNTC_ERF, x[0], 0));
  };
  Check(dice, {a}, emit, a.shape, &nntc_dtype_fp32, [&](const Index &i) {
    return SumOf({std::log(std::fabs(a.At(i, 1))), std::erf(a.At(i, 1))});
  });
}

std::vector<int32_t> Integers(const std::function<nntc_value(Step &)> &emit) {
  Step s;
  const nntc_value y = emit(s);
  if (s.Compile(AllDevices().front(), {y}) != NNTC_OK || s.Run() != NNTC_OK) return {};
  const auto *data = static_cast<const int32_t *>(nntc_tensor_of(s.g, y)->data);
  return {data, data + nntc_tensor_elements(nntc_tensor_of(s.g, y))};
}

TEST(GeneralOps, ACastCutsTowardZeroAndSaturates) {
  const auto cast = [](Step &s) {
    return nntc_cast(s.g, s.Input({6}, {1.9f, -1.9f, 3e9f, -INFINITY, NAN, -0.5f}), &nntc_dtype_int32);
  };
  EXPECT_THAT(Integers(cast), ElementsAre(1, -1, INT32_MAX, INT32_MIN, 0, 0));
  const auto through_bool = [](Step &s) {
    return nntc_cast(s.g, nntc_cast(s.g, s.Input({3}, {0.25f, -0.0f, -7}), &nntc_dtype_bool), &nntc_dtype_int32);
  };
  EXPECT_THAT(Integers(through_bool), ElementsAre(1, 0, 1));
}

TEST(GeneralOps, IntegersAreExactBeyondWhatAFloatHoldsAndWrapAround) {
  const auto sum = [](Step &s) {
    return nntc_add(s.g, nntc_arange_int32(s.g, Shape{3}, INT32_MAX - 2, 1), nntc_arange_int32(s.g, Shape{}, 1, 0));
  };
  EXPECT_THAT(Integers(sum), ElementsAre(INT32_MAX - 1, INT32_MAX, INT32_MIN));
  const auto quotient = [](Step &s) {
    return nntc_binary(s.g, NNTC_DIV, nntc_arange_int32(s.g, Shape{}, INT32_MIN, 0),
                       nntc_arange_int32(s.g, Shape{3}, -1, 1));
  };
  EXPECT_THAT(Integers(quotient), ElementsAre(INT32_MIN, 0, INT32_MIN));
}

TEST(GeneralOps, NoGradientFlowsThroughIntegers) {
  Step s;
  const nntc_value x = s.Input({3}, {2.5f, -1.5f, 0.5f}), only_compared = s.Input({3}, {1, 1, 1});
  const nntc_value whole = nntc_cast(s.g, nntc_cast(s.g, x, &nntc_dtype_int32), &nntc_dtype_fp32);
  const nntc_value y =
      nntc_where(s.g, nntc_compare(s.g, NNTC_NOT_EQUAL, x, only_compared), nntc_multiply(s.g, x, whole), x);
  const nntc_value sources[] = {x, only_compared};
  nntc_value gradients[2];
  nntc_differentiate(s.g, nntc_sum_to(s.g, y, Shape{}), sources, 2, gradients);
  EXPECT_EQ(gradients[1], 0);
  ASSERT_OK(s.Compile(AllDevices().front(), {gradients[0]}));
  ASSERT_OK(s.Run());
  EXPECT_THAT(s.Result(0), ElementsAre(2, -1, 0));
}

TEST(GeneralOps, ActivationsTakeTheirParameters) {
  ForEachSeed(20, [](Dice &dice) {
    const Operand x = RandomOperand(dice, RandomShape(dice, 1));
    const float alpha = dice.Uniform(1, -2, 2)[0];
    const auto check = [&](const Emit &emit, const std::function<double(double)> &formula) {
      Check(dice, {x}, emit, x.shape, x.dtype,
            [&](const Index &i) { return Exact(formula(x.At(i, x.shape.rank)), 6); });
    };
    check([&](nntc_graph *g, const Values &v) { return nntc_leaky_relu(g, v[0], alpha); },
          [&](double a) { return a > 0 ? a : alpha * a; });
    check([&](nntc_graph *g, const Values &v) { return nntc_elu(g, v[0], alpha); },
          [&](double a) { return a > 0 ? a : alpha * std::expm1(a); });
    check([&](nntc_graph *g, const Values &v) { return nntc_prelu(g, v[0], nntc_scalar(g, alpha)); },
          [&](double a) { return a > 0 ? a : alpha * a; });
    check([&](nntc_graph *g, const Values &v) { return nntc_hard_sigmoid(g, v[0], alpha, 0.25); },
          [&](double a) { return std::clamp(alpha * a + 0.25, 0.0, 1.0); });
  });
}

TEST(GeneralOps, GroupNormalizationMatchesItsFormula) {
  ForEachSeed(40, [](Dice &dice) {
    Shape shape = RandomShape(dice, 2);
    const int64_t groups = dice.Between(1, 3);
    shape.dims[1] *= groups;
    const Operand x = RandomOperand(dice, shape), gamma = RandomOperand(dice, {shape.dims[1]});
    const Operand beta = RandomOperand(dice, {shape.dims[1]});
    const int64_t size = shape.Elements() / shape.dims[0] / groups;
    Check(
        dice, {x, gamma, beta},
        [&](nntc_graph *g, const Values &v) { return nntc_group_norm(g, v[0], v[1], v[2], groups, 0.5); }, shape,
        x.dtype,
        [&](const Index &i) {
          const float *group = &x.values[Ravel(shape, i, shape.rank) / size * size];
          double mean = 0, variance = 0;
          for (int64_t k = 0; k < size; k++) mean += group[k] / static_cast<double>(size);
          for (int64_t k = 0; k < size; k++) variance += std::pow(group[k] - mean, 2) / static_cast<double>(size);
          const double normal = (x.At(i, shape.rank) - mean) / std::sqrt(variance + 0.5);
          return Exact(normal * gamma.values[i[1]] + beta.values[i[1]], 10);
        });
  });
}

// Walks from the start of the axis to the index, and turns or stops at the ends. It gives -1 for a zero.
int64_t WalkTo(int64_t index, int64_t length, nntc_pad_mode outside) {
  if (outside == NNTC_PAD_ZEROS) return index >= 0 && index < length ? index : -1;
  int64_t at = 0, direction = index < 0 ? -1 : 1;
  for (int64_t steps = std::abs(index); steps && length > 1; steps--) {
    if (at + direction >= 0 && at + direction < length) {
      at += direction;
    } else if (outside == NNTC_PAD_REFLECT) {
      direction = -direction;
      at += direction;
    } else if (outside == NNTC_PAD_WRAP) {
      at = length - 1 - at;
    }
  }
  return at;
}

// Now and then it is large enough for several blocks and threads.
Shape ShapeForAxisOps(Dice &dice) { return dice.Between(0, 9) ? RandomShape(dice, 1) : Shape{3, 37, 5, 17}; }

TEST(GeneralOps, AnIndexMapSlicesPadsAndShuffles) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Operand x = RandomOperand(dice, ShapeForAxisOps(dice), RandomDtype(dice));
    const int axis = static_cast<int>(dice.Between(0, x.shape.rank - 1));
    const nntc_index_map map = {dice.Between(-4, 4), dice.Between(-2, 2), dice.Between(0, 1) * dice.Between(1, 3),
                                dice.Between(-1, 3), static_cast<nntc_pad_mode>(dice.Between(0, 3))};
    Shape shape = x.shape;
    shape.dims[axis] = dice.Between(1, 9);
    const auto emit = [&](nntc_graph *g, const Values &v) {
      return nntc_take_by_map(g, v[0], axis, shape.dims[axis], map);
    };
    Check(dice, {x}, emit, shape, x.dtype, [&](Index i) {
      const auto [cycles, phase] = std::div(i[axis], map.period ? map.period : INT64_MAX);
      i[axis] = WalkTo(map.first + phase * map.step + cycles * map.period_step, x.shape.dims[axis], map.outside);
      return i[axis] < 0 ? 0 : x.At(i, shape.rank);
    });
  });
}

TEST(GeneralOps, TakingAndScatteringCountNegativeIndicesFromTheEnd) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Operand x = RandomOperand(dice, ShapeForAxisOps(dice), RandomDtype(dice));
    const int axis = static_cast<int>(dice.Between(0, x.shape.rank - 1));
    const int64_t length = x.shape.dims[axis];
    const bool sums = x.dtype == &nntc_dtype_fp32 && dice.Flip();
    Operand indices = RandomOperand(dice, {length}, &nntc_dtype_int32);
    for (float &index : indices.values) index = static_cast<float>(dice.Between(-length, length - 1));
    const auto index_at = [&](int64_t i) { return (static_cast<int64_t>(indices.values[i]) + length) % length; };
    const auto take = [&](nntc_graph *g, const Values &v) { return nntc_take(g, v[0], v[1], axis); };
    Check(dice, {x, indices}, take, x.shape, x.dtype, [&](Index i) {
      i[axis] = index_at(i[axis]);
      return x.At(i, x.shape.rank);
    });
    const auto scatter = [&](nntc_graph *g, const Values &v) {
      return nntc_scatter(g, v[0], v[1], axis, length, sums);
    };
    Check(dice, {x, indices}, scatter, x.shape, x.dtype, [&](const Index &i) {
      Exact total;
      Index from = i;
      for (from[axis] = 0; from[axis] < length; from[axis]++) {
        if (index_at(from[axis]) != i[axis]) continue;
        if (!sums) total = 0;
        total += x.At(from, x.shape.rank);
      }
      return total;
    });
  });
}

TEST(GeneralOps, CumulativeSumsRunEitherWay) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Operand x = RandomOperand(dice, ShapeForAxisOps(dice), dice.Flip() ? &nntc_dtype_fp32 : &nntc_dtype_int32);
    const int axis = static_cast<int>(dice.Between(0, x.shape.rank - 1));
    const bool exclusive = dice.Flip(), reverse = dice.Flip();
    const auto emit = [&](nntc_graph *g, const Values &v) { return nntc_cumsum(g, v[0], axis, exclusive, reverse); };
    Check(dice, {x}, emit, x.shape, x.dtype, [&](const Index &i) {
      Exact total;
      Index from = i;
      for (from[axis] = 0; from[axis] < x.shape.dims[axis]; from[axis]++) {
        if (from[axis] == i[axis] ? !exclusive : (from[axis] > i[axis]) == reverse) total += x.At(from, x.shape.rank);
      }
      return total;
    });
  });
}

TEST(GeneralOps, LinearResizingInterpolatesBetweenNeighbours) {
  ForEachSeed(kSeeds, [](Dice &dice) {
    const Operand x = RandomOperand(dice, ShapeForAxisOps(dice));
    const int axis = static_cast<int>(dice.Between(0, x.shape.rank - 1));
    Shape shape = x.shape;
    const double in = static_cast<double>(x.shape.dims[axis]),
                 out = static_cast<double>(shape.dims[axis] = dice.Between(2, 9));
    const bool aligns = dice.Flip();
    const nntc_resampling how = {NNTC_LINEAR, aligns ? NNTC_ALIGN_CORNERS : NNTC_HALF_PIXEL, NNTC_ROUND_DOWN,
                                 static_cast<float>(out / in)};
    const auto emit = [&](nntc_graph *g, const Values &v) {
      return nntc_resize(g, v[0], axis, shape.dims[axis], &how);
    };
    Check(dice, {x}, emit, shape, x.dtype, [&](Index i) {
      const double at =
          std::clamp(aligns ? i[axis] * (in - 1) / (out - 1) : (i[axis] + 0.5) * in / out - 0.5, 0.0, in - 1);
      Index next = i;
      i[axis] = static_cast<int64_t>(std::floor(at));
      next[axis] = static_cast<int64_t>(std::ceil(at));
      const double a = x.At(i, shape.rank), b = x.At(next, shape.rank);
      return Exact(a + (b - a) * (at - std::floor(at)), 6 * in);
    });
  });
}

TEST(GeneralOps, ABadIndexOrAnOverflowStopsTheStep) {
  Step s;
  const nntc_value x = s.Input({1}, {3});
  const nntc_value integers = nntc_cast(s.g, x, &nntc_dtype_int32), square = nntc_multiply(s.g, integers, integers);
  nntc_require_no_overflow(s.g, square, nntc_multiply(s.g, x, x), 0x1p30f);
  const nntc_value y = nntc_take(s.g, nntc_arange(s.g, Shape{50000}, 0, 1), integers, 0);
  ASSERT_OK(s.Compile(AllDevices().front(), {y}));
  s.inputs[x] = {-46340};
  ASSERT_OK(s.Run());
  EXPECT_THAT(s.Result(0), ElementsAre(3660));
  s.inputs[x] = {46341};
  EXPECT_EQ(s.Run(), NNTC_BAD_DATA);
  EXPECT_THAT(nntc_last_error(), HasSubstr("does not fit int32"));

  Step other;
  const nntc_value picked = nntc_take(other.g, other.Input({3}, Floats(3)), other.Input({1}, {-4}), 0);
  ASSERT_OK(other.Compile(AllDevices().front(), {picked}));
  EXPECT_EQ(other.Run(), NNTC_BAD_DATA);
  EXPECT_THAT(nntc_last_error(), HasSubstr("the index -4 is out of range: it must be from -3 to 2"));
}

TEST(GeneralOps, EqualMaximaShareTheGradient) {
  Step s;
  const nntc_value x = s.Input({4}, {3, 1, 3, 2});
  const nntc_value floored = nntc_sum_to(s.g, nntc_binary(s.g, NNTC_MAXIMUM, x, nntc_scalar(s.g, 2)), Shape{1});
  const nntc_value both = nntc_add(s.g, nntc_reduce_axes(s.g, NNTC_MAX, x, NNTC_AXIS(0)), floored);
  nntc_value gradient;
  nntc_differentiate(s.g, nntc_reshape(s.g, both, Shape{}), &x, 1, &gradient);
  ASSERT_OK(s.Compile(AllDevices().front(), {gradient}));
  ASSERT_OK(s.Run());
  EXPECT_THAT(s.Result(0), ElementsAre(1.5, 0, 1.5, 0.5));
}

TEST(GeneralOps, RefuseWhatTheyCannotCompute) {
  const auto refusal = [](const Emit &emit) {
    Step s;
    const nntc_value x = s.Input({2, 3}, Floats(6));
    EXPECT_EQ(emit(s.g, {x, nntc_cast(s.g, x, &nntc_dtype_int32), s.Input({2}, Floats(2)), s.Input({}, {0})}), 0);
    EXPECT_EQ(s.g->status, NNTC_BAD_MODEL);
    return std::string(nntc_last_error());
  };
  enum { kFloats, kIntegers, kPair, kScalar };
#define REFUSAL(call) refusal([](nntc_graph *g, const Values &x) { return call; })
  EXPECT_THAT(REFUSAL(nntc_add(g, x[kFloats], x[kPair])), HasSubstr("2:3 and 2 differ"));
  EXPECT_THAT(REFUSAL(nntc_add(g, x[kFloats], x[kIntegers])), HasSubstr("fp32 and int32 differ"));
  EXPECT_THAT(REFUSAL(nntc_concat(g, x.data(), 2, 0)), HasSubstr("fp32 and int32 differ"));
  EXPECT_THAT(REFUSAL(nntc_softmax(g, x[kIntegers])), HasSubstr("softmax does not take int32"));
  EXPECT_THAT(REFUSAL(nntc_where(g, x[kFloats], x[kFloats], x[kFloats])), HasSubstr("where does not take fp32"));
  EXPECT_THAT(REFUSAL(nntc_softmax_along(g, x[kFloats], 2)), HasSubstr("no axis 2"));
  EXPECT_THAT(REFUSAL(nntc_slice(g, x[kFloats], 1, 1, 3)), HasSubstr("do not fit an axis of size 3"));
  EXPECT_THAT(REFUSAL(nntc_permute(g, x[kFloats], nntc_axes{})), HasSubstr("axis 0 is listed twice"));
  EXPECT_THAT(REFUSAL(nntc_reduce_axes(g, NNTC_SUM, x[kFloats], NNTC_AXIS(2))), HasSubstr("lacks an axis"));
  EXPECT_THAT(REFUSAL(nntc_reduce_axes(g, NNTC_MEAN, x[kIntegers], 1)), HasSubstr("mean of int32"));
  EXPECT_THAT(REFUSAL(nntc_batch_matmul(g, x[kFloats], false, x[kFloats], false)), HasSubstr("cannot multiply"));
  EXPECT_THAT(REFUSAL(nntc_batch_matmul(g, x[kScalar], false, x[kFloats], false)), HasSubstr("no axis 0"));
  EXPECT_THAT(REFUSAL(nntc_cast(g, x[kFloats], &nntc_dtype_fp16)), HasSubstr("not fp16"));
#undef REFUSAL
}

}  // namespace
