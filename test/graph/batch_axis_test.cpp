// What the ops declare about the batch axis and their dtypes, against what they are seen to do.
#include <functional>

#include "test/graph/random_shapes.h"

extern "C" {
#include "graph/batch_axis.h"
#include "graph/ops/axis_ops.h"
}

namespace {

using testing::HasSubstr;

constexpr int64_t kSamples = 3;

nntc_value Weight(Step &s, Dice &dice, const Shape &shape) {
  return s.Input(shape, dice.Uniform(shape.Elements()), kRowMajorState);
}

// Two neighbouring axes are merged, or divide their elements anew.
Shape Regrouped(Dice &dice, const Shape &from, int first) {
  if (first + 1 == from.rank) return from;
  Shape to = {};
  for (int axis = 0; axis < first; axis++) to = Appended(to, {from.dims[axis]});
  const int64_t a = from.dims[first], b = from.dims[first + 1];
  to = dice.Flip() ? Appended(to, {a * b}) : Appended(to, {b, a});
  for (int axis = first + 2; axis < from.rank; axis++) to = Appended(to, {from.dims[axis]});
  return to;
}

nntc_value RandomOp(Step &s, Dice &dice, nntc_value x) {
  nntc_graph *g = s.g;
  const Shape shape = nntc_shape_of(g, x);
  const int axis = static_cast<int>(dice.Between(0, shape.rank - 1));
  const int64_t width = shape.dims[shape.rank - 1];
  const nntc_value twice[] = {x, nntc_scale(g, x, 2)};
  switch (dice.Between(0, 15)) {
    case 0: return nntc_softmax_along(g, x, axis);
    case 1: return nntc_reduce_axes(g, dice.Flip() ? NNTC_SUM : NNTC_MAX, x, NNTC_AXIS(axis));
    case 2: return nntc_slice(g, x, axis, shape.dims[axis] / 2, (shape.dims[axis] + 1) / 2);
    case 3: return nntc_concat(g, twice, 2, axis);
    case 4: return nntc_multiply(g, Weight(s, dice, Shrunk(dice, shape)), x);
    case 5: return nntc_batch_matmul(g, x, false, Weight(s, dice, {width, 2}), false);
    case 6: return nntc_batch_matmul(g, Weight(s, dice, {2, width}), false, x, true);
    case 7: return shape.rank > 1 ? nntc_batch_matmul(g, x, false, x, true) : x;
    case 8: return nntc_layer_norm(g, x, Weight(s, dice, {width}), 0, 1, false);
    case 9: return nntc_reshape(g, x, Regrouped(dice, shape, axis));
    case 10: return nntc_cumsum(g, x, axis, false, false);
    case 11: return nntc_take_by_map(g, x, axis, shape.dims[axis], {1, 1, 0, 0, NNTC_PAD_WRAP});
    case 12: return nntc_take(g, Weight(s, dice, {2, 3}), nntc_clip(g, nntc_scale(g, x, 4), {-2, 2}), 1);
    default: return nntc_permute(g, x, RandomOrder(dice, shape.rank));
  }
}

bool AnyOpMixes(const nntc_graph *g, const nntc_batch_map &map) {
  return std::any_of(map.mixes, map.mixes + g->ops.count, [](bool mixes) { return mixes; });
}

Floats OutputFor(Step &s, nntc_value x, const std::vector<const Floats *> &samples) {
  s.inputs[x].clear();
  for (const Floats *sample : samples) s.inputs[x].insert(s.inputs[x].end(), sample->begin(), sample->end());
  EXPECT_OK(s.Run());
  return s.Result(0);
}

// Where no op is said to mix samples, a sample's result must be the same at another place, among other samples.
TEST(BatchAxis, ASampleGivesTheSameResultAnywhereUnlessAnOpIsSaidToMix) {
  int kept_apart = 0, moved = 0;
  for (uint64_t seed = 1; seed <= 1500; seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    Step s;
    Shape shape = RandomShape(dice, 2, 100);
    shape.dims[0] = kSamples;
    const nntc_value x = s.Input(shape, {});
    nntc_value y = nntc_scale(s.g, x, 0.5f);
    for (int64_t ops = dice.Between(1, 4); ops; ops--) y = RandomOp(s, dice, y);
    ASSERT_OK(s.Compile(AllDevices().front(), {y}));
    nntc_batch_map map;
    ASSERT_TRUE(nntc_map_batch(s.g, &map));
    if (AnyOpMixes(s.g, map)) continue;
    const nntc_batch_dim dim = map.dims[y];
    ASSERT_TRUE(nntc_holds_batch(dim));
    kept_apart++;
    moved += dim.axis != 0 || dim.repeat != 1;

    std::vector<Floats> samples(5);
    for (Floats &sample : samples) sample = dice.Uniform(shape.Elements() / kSamples);
    const Floats first = OutputFor(s, x, {&samples[0], &samples[1], &samples[2]});
    const Floats last = OutputFor(s, x, {&samples[3], &samples[4], &samples[0]});
    const Shape result = nntc_shape_of(s.g, y);
    for (int64_t i = 0; i < result.Elements(); i++) {
      Index index = Unravel(result, i);
      if (index[dim.axis] / dim.repeat % kSamples != 0) continue;
      index[dim.axis] += int64_t{2} * dim.repeat;
      ASSERT_NEAR(last[Ravel(result, index, result.rank)], first[i], 1e-5 * (1 + std::fabs(first[i])));
    }
  }
  EXPECT_GT(kept_apart, 500);
  EXPECT_GT(moved, 100);
}

// Says where the output has the batch of an input of shape 3:4:2.
std::string Follow(const std::function<nntc_value(Step &s, nntc_value x)> &emit) {
  Step s;
  const nntc_value y = emit(s, s.Input({kSamples, 4, 2}, {}));
  nntc_batch_map map;
  if (!nntc_map_batch(s.g, &map)) return nntc_last_error();
  if (AnyOpMixes(s.g, map)) return "mixes";
  if (!nntc_holds_batch(map.dims[y])) return map.dims[y].kind == NNTC_BATCH_MEAN ? "mean" : "none";
  return "axis " + std::to_string(map.dims[y].axis) + " by " + std::to_string(map.dims[y].repeat);
}

#define FOLLOW(call) Follow([](Step &s, [[maybe_unused]] nntc_value x) { return call; })

nntc_value Transposed(Step &s, nntc_value x) { return nntc_permute(s.g, x, {{1, 0, 2}}); }
nntc_value Shared(Step &s, const Shape &shape) { return s.Input(shape, Floats(shape.Elements()), kRowMajorState); }
nntc_value Loss(Step &s, nntc_value x) { return nntc_mean_squared_error(s.g, x, s.Input(nntc_shape_of(s.g, x), {})); }

TEST(BatchAxis, IsMovedAndMergedButNotSplit) {
  EXPECT_EQ(FOLLOW(Transposed(s, x)), "axis 1 by 1");
  EXPECT_EQ(FOLLOW(nntc_reshape(s.g, x, Shape({12, 2}))), "axis 0 by 4");
  EXPECT_EQ(FOLLOW(nntc_reshape(s.g, Transposed(s, x), Shape({4, 6}))), "axis 1 by 2");
  EXPECT_EQ(FOLLOW(nntc_reshape(s.g, x, Shape({2, 12}))), "mixes");
  EXPECT_EQ(FOLLOW(nntc_softmax_along(s.g, Transposed(s, x), 0)), "axis 1 by 1");
  EXPECT_EQ(FOLLOW(nntc_softmax_along(s.g, Transposed(s, x), 1)), "mixes");
}

TEST(BatchAxis, AWeightMayNotVaryAlongIt) {
  EXPECT_EQ(FOLLOW(nntc_add(s.g, x, Shared(s, {4, 2}))), "axis 0 by 1");
  EXPECT_EQ(FOLLOW(nntc_add(s.g, x, Shared(s, {3, 1, 1}))), "mixes");
}

TEST(BatchAxis, DropoutNeedsTheSamplesInOrder) {
  EXPECT_EQ(FOLLOW(nntc_dropout(s.g, x, 0.5, 1)), "axis 0 by 1");
  EXPECT_EQ(FOLLOW(nntc_dropout(s.g, Transposed(s, x), 0.5, 1)), "mixes");
  EXPECT_EQ(FOLLOW(nntc_dropout(s.g, Shared(s, {4, 2}), 0.5, 1)), "mixes");
}

TEST(BatchAxis, ALossMayOnlyBeScaledAndAdded) {
  EXPECT_EQ(FOLLOW(nntc_add(s.g, nntc_scale(s.g, Loss(s, x), 2), nntc_scalar(s.g, 1))), "mean");
  EXPECT_EQ(FOLLOW(nntc_unary(s.g, NNTC_SQRT, Loss(s, x), 0)), "mixes");
  EXPECT_EQ(FOLLOW(nntc_add(s.g, x, Loss(s, x))), "mixes");
}

nntc_value EmitPlain(Step &s, const nntc_op_type *type, nntc_value x) {
  nntc_op op = {};
  op.type = type;
  op.in[0] = x;
  return nntc_emit_op(s.g, op).out[0];
}

TEST(BatchAxis, AnOpThatDeclaresNothingMixesSamples) {
  static const nntc_op_type silent = {"silent"};
  EXPECT_EQ(FOLLOW(EmitPlain(s, &silent, x)), "mixes");
}

TEST(Verifier, FindsABatchRuleThatTheShapesContradict) {
  nntc_op_type wrong = {"wrong"};
  wrong.batch.rule = [](nntc_batch_query *q) {
    q->out[0] = nntc_batch_on_axis(1, 1);
    return true;
  };
  Step s;
  EmitPlain(s, &wrong, s.Input({kSamples, 4}, {}));
  nntc_verify(s.g, NNTC_WELL_FORMED);
  ASSERT_EQ(s.g->status, NNTC_BAD_MODEL);
  EXPECT_THAT(nntc_last_error(), HasSubstr("(wrong) has an output that cannot hold the batch"));
}

TEST(Verifier, FindsAnInputWhoseDtypeAPassHasChanged) {
  Step s;
  const nntc_value x = s.Input({kSamples, 4}, {});
  nntc_softmax(s.g, x);
  nntc_tensor_of(s.g, x)->dtype = &nntc_dtype_int32;
  nntc_verify(s.g, NNTC_WELL_FORMED);
  ASSERT_EQ(s.g->status, NNTC_BAD_MODEL);
  EXPECT_THAT(nntc_last_error(), HasSubstr("(softmax) has an input of a dtype that it does not take"));
}

}  // namespace
