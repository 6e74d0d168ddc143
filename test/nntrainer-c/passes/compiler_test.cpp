// The ops that a training step is made of, and the verifier that guards the passes.
#include "test/support/model.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
#include "nntrainer-c/passes/passes.h"
}

namespace {

using testing::Contains;
using testing::Not;

const std::string kChain =
    "[Model] batch_size=2 loss=mse [Optimizer] type=sgd "
    "[conv] type=conv2d input_shape=2:4:4 filters=3 kernel_size=2,2 [bn] type=batch_normalization activation=relu "
    "[hidden] type=fully_connected unit=5 [last] type=fully_connected unit=2 ";

nntc_graph &GraphOf(nntc_model *model, nntc_phase phase = NNTC_PHASE_TRAIN) {
  return model->trainer.model->session.programs[phase]->graph;
}

// Each op as "layer:type", in the order in which they run.
Strings OpsOf(const nntc_graph &g) {
  Strings ops;
  for (size_t i = 0; i < g.ops.count; i++) {
    const nntc_op &op = g.ops.items[i];
    ops.push_back(std::string(op.layer ? op.layer : "") + ":" + op.type->name);
  }
  return ops;
}

Strings OpsOf(const nntc_graph &g, const std::string &layer) {
  Strings ops = OpsOf(g);
  std::erase_if(ops, [&](const std::string &op) { return !op.starts_with(layer + ":"); });
  return ops;
}

// The first of that name.
nntc_op *Op(const nntc_graph &g, const std::string &name) {
  const Strings ops = OpsOf(g);
  const auto found = std::find(ops.begin(), ops.end(), name);
  if (found == ops.end()) throw std::runtime_error("no " + name + " in " + testing::PrintToString(ops));
  return g.ops.items + (found - ops.begin());
}

void MoveToFront(nntc_graph &g, nntc_op *op) { std::rotate(g.ops.items, op, op + 1); }
void MoveToBack(nntc_graph &g, nntc_op *op) { std::rotate(op, op + 1, g.ops.items + g.ops.count); }

TEST(Verifier, CatchesEachBrokenPromise) {
  const std::pair<const char *, void (*)(nntc_graph &)> cases[] = {
      {"reads a value before it is made", [](nntc_graph &g) { MoveToFront(g, Op(g, "last:linear")); }},
      {"assigns a value twice", [](nntc_graph &g) { Op(g, "last:linear")->out[0] = Op(g, "hidden:linear")->out[0]; }},
      {"updates what is not state", [](nntc_graph &g) { Op(g, "last:sgd")->in[0] = Op(g, "last:linear")->out[0]; }},
      {"reads state that is overwritten", [](nntc_graph &g) { Op(g, "conv:sgd")->in[3] = Op(g, "last:sgd")->in[0]; }},
      {"can fail after state is written", [](nntc_graph &g) { MoveToBack(g, Op(g, "last:require_finite")); }},
      {"its shape rule refuses", [](nntc_graph &g) { Op(g, "last:loss")->in[1] = Op(g, "hidden:linear")->out[0]; }},
      {"its shape rule does not give",
       [](nntc_graph &g) { nntc_tensor_of(&g, Op(g, "conv:conv2d")->out[0])->shape.dims[3]++; }},
      {"in the wrong layout",
       [](nntc_graph &g) { nntc_tensor_of(&g, Op(g, "conv:conv2d")->out[0])->layout = NNTC_ROW_MAJOR; }},
      {"result 0 reads a value before it is made", [](nntc_graph &g) { g.ops.count = 1; }},
  };
  for (const auto &[complaint, damage] : cases) {
    SCOPED_TRACE(complaint);
    const Model model = Compiled(kChain);
    nntc_graph &g = GraphOf(model);
    nntc_verify(&g, NNTC_SCHEDULED);
    ASSERT_OK(g.status);
    damage(g);
    nntc_verify(&g, NNTC_SCHEDULED);
    EXPECT_FAILS(g.status, NNTC_BAD_MODEL, complaint);
  }
}

TEST(Freezing, MakesAPrefixRunJustWhatInferenceRuns) {
  const Model frozen = Compiled(kChain + "[conv] trainable=false [bn] trainable=false [hidden] trainable=false");
  const Model trained = Compiled(kChain);
  for (const char *layer : {"conv", "bn", "hidden"}) {
    const Strings inference = OpsOf(GraphOf(frozen, NNTC_PHASE_PREDICT), layer);
    EXPECT_EQ(OpsOf(GraphOf(frozen), layer), inference);
    EXPECT_GT(OpsOf(GraphOf(trained), layer).size(), inference.size());
  }
  EXPECT_THAT(OpsOf(GraphOf(frozen)), Contains("last:sgd"));
}

TEST(Freezing, LeavesAMiddleLayerOnlyTheGradientOfItsInput) {
  EXPECT_THAT(OpsOf(GraphOf(Compiled(kChain + "[hidden] trainable=false")), "hidden"),
              testing::AllOf(Contains("hidden:linear_gradient").Times(1), Not(Contains("hidden:sgd"))));
}

TEST(Freezing, SavesTheMomentsOfTheFrozenWeights) {
  const std::string adam = kChain + "[Optimizer] type=adam [hidden] unit=16 disable_bias=true ";
  EXPECT_EQ(
      nntc_model_plan(Compiled(adam))->state_bytes - nntc_model_plan(Compiled(adam + "trainable=false"))->state_bytes,
      2 * sizeof(float) * 16 * 3);
}

TEST(Updates, RunBeforeTheBackwardPassGoesOn) {
  const Model model = Compiled(kChain);
  const nntc_graph &g = GraphOf(model);
  EXPECT_LT(Op(g, "last:require_finite"), Op(g, "bn:update_statistics"));
  EXPECT_LT(Op(g, "last:sgd"), Op(g, "hidden:linear_gradient"));
  EXPECT_LT(Op(g, "hidden:sgd"), Op(g, "conv:conv2d_gradient"));
}

TEST(Updates, WaitForTheWholeBackwardPassUnderClipping) {
  const Model model = Compiled(kChain + "[Model] clip_grad_by_norm=1");
  const nntc_graph &g = GraphOf(model);
  for (const char *update : {"last:sgd", "hidden:sgd", "bn:sgd", "bn:update_statistics", "conv:sgd"}) {
    EXPECT_GT(Op(g, update), Op(g, "conv:conv2d_gradient")) << update;
  }
}

TEST(Fusion, FoldsAReluIntoTheOpBeforeIt) {
  const Model model = Compiled(kChain);
  EXPECT_TRUE(Op(GraphOf(model), "bn:batch_norm")->relu);
  EXPECT_THAT(OpsOf(GraphOf(model)), Not(Contains("bn:activation")));
}

TEST(Fusion, SparesAValueThatAnotherLayerReads) {
  Model model = Compiled(
      "[Model] batch_size=2 [fc] type=fully_connected input_shape=1 unit=1 weight_initializer=ones "
      "[relu] type=activation activation=relu [sum] type=addition input_layers=fc,relu",
      NNTC_INFERENCE);
  EXPECT_EQ(model.Predict({{-3, 4}})[0], Floats({-3, 8}));
}

}  // namespace
