// A module that is written in code, with no INI text, trained through a store and a session under every budget.
#include "test/graph/step.h"

extern "C" {
#include "nntrainer-c/runtime/budget.h"
}

namespace {

constexpr int64_t kSamples = 8, kWidth = 16, kSteps = 4;

// What the module does while its batch lies along axis 2.
enum Variant { kSoftmaxWithinSamples, kSoftmaxAcrossSamples, kMeanAcrossSamples, kWeightByPlace };

nntc_value Weight(nntc_trace *trace, const char *name, const Shape &shape) {
  nntc_parameter_spec spec = {};
  nntc_parameter parameter = {.spec = &spec};
  parameter.layer = "net";
  spec.name = name;
  spec.shape = shape;
  spec.role = NNTC_ROLE_VECTOR;
  spec.initializer = NNTC_LECUN_NORMAL;
  spec.nntrainer.shape = Shape{1, 1, 4, 4};
  return nntc_declare_parameter(trace->graph, &trace->parameters, "net", parameter);
}

nntc_value ApplyVariant(nntc_trace *trace, Variant variant, nntc_value h) {
  nntc_graph *g = trace->graph;
  if (variant == kSoftmaxWithinSamples) return nntc_softmax_along(g, h, 0);
  if (variant == kSoftmaxAcrossSamples) return nntc_softmax_along(g, h, 2);
  if (variant == kMeanAcrossSamples) {
    return nntc_binary(g, NNTC_SUB, h, nntc_reduce_axes(g, NNTC_MEAN, h, NNTC_AXIS(2)));
  }
  return nntc_multiply(g, h, nntc_slice(g, Weight(trace, "by_place", {kSamples, 1, 1}), 0, 0, trace->sizes.batch));
}

void Forward(const nntc_module *module, nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  const int64_t batch = trace->sizes.batch;
  g->layer = "net";
  const nntc_value x = trace->inputs[0] = nntc_graph_add_batch(g, Shape{batch, 3, 4, 5, 2}, &nntc_dtype_fp32);
  const nntc_value lengths = trace->inputs[1] = nntc_graph_add_batch(g, Shape{batch, 3, 4, 1, 1}, &nntc_dtype_int32);
  const nntc_value is_valid = nntc_compare(g, NNTC_LESS, nntc_arange_int32(g, Shape{5, 1}, 0, 1), lengths);
  const nntc_axes swap = {{2, 1, 0, 3, 4}};
  nntc_value h = nntc_permute(g, nntc_where(g, is_valid, x, nntc_scalar(g, 0)), swap);
  h = nntc_batch_matmul(g, h, false, Weight(trace, "up", {3, 1, 2, kWidth}), false);
  h = nntc_activate(g, nntc_add(g, Weight(trace, "bias", {kWidth}), h), NNTC_TANH);
  h = nntc_multiply(g, h, ApplyVariant(trace, static_cast<Variant>(module->options), h));
  h = nntc_batch_matmul(g, h, false, Weight(trace, "down", {kWidth, 2}), false);
  const nntc_value y = nntc_reduce_axes(g, NNTC_SUM, nntc_permute(g, h, swap), NNTC_AXIS(3));
  trace->outputs[0] = trace->layer_outputs[0] = y;
  if (trace->phase == NNTC_PHASE_PREDICT) return;
  trace->labels[0] = nntc_graph_add_batch(g, nntc_shape_of(g, y), &nntc_dtype_fp32);
  trace->loss = nntc_mean_squared_error(g, y, trace->labels[0]);
}

class Training {
 public:
  explicit Training(Variant variant) {
    for (nntc_port &port : ports_) port.info.layer = "net";
    nntc_module &module = compiler_.module;
    module.forward = Forward;
    module.options = variant;
    module.max_sizes = {kSamples};
    module.ports[NNTC_PORT_INPUT] = {ports_, 2};
    module.ports[NNTC_PORT_LABEL] = {ports_ + 2, 1};
    module.ports[NNTC_PORT_OUTPUT] = {ports_ + 3, 1};
    module.layers = &layer_;
    module.layer_count = 1;
    module.layer_order = &order_;
    const nntc_context *context = nntc_context_or_default(nullptr);
    EXPECT_OK(nntc_module_infer_shapes(&module, context, NNTC_PHASE_TRAIN));
    EXPECT_OK(nntc_store_init(&store_, context, 7));
    EXPECT_OK(nntc_find_optimizer_type("sgd", &compiler_.optimizer.type));
    EXPECT_OK(nntc_device_choose(&compiler_.device, nullptr, 1, true));
    compiler_.reuses_memory = true;
    compiler_.store = &store_;
  }
  Training(const Training &) = delete;
  ~Training() {
    nntc_session_release(&session);
    nntc_store_release(&store_);
  }

  nntc_status Open(size_t budget) {
    return nntc_session_create(&session, &compiler_, {static_cast<int64_t>(budget)}, &hooks_);
  }

  // Every step takes the same samples, but the last takes fewer of them.
  nntc_status Train() {
    for (int64_t step = 0; step < kSteps; step++) {
      nntc_program *program;
      NNTC_TRY(nntc_session_prepare(&session, NNTC_PHASE_TRAIN, {step + 1 < kSteps ? kSamples : 6}, &program));
      Dice dice(1);
      for (const auto *tensor : {&session.inputs[0], &session.labels[0]}) {
        const Floats values = dice.Uniform(nntc_tensor_elements(tensor));
        std::copy(values.begin(), values.end(), nntc_floats(tensor));
      }
      std::generate_n(static_cast<int32_t *>(session.inputs[1].data), nntc_tensor_elements(&session.inputs[1]),
                      [&] { return static_cast<int32_t>(dice.Between(1, 5)); });
      NNTC_TRY(nntc_session_train(&session, program, 0.01));
      losses.push_back(*nntc_program_result(program, NNTC_RESULT_LOSS));
    }
    return NNTC_OK;
  }

  Floats Weights() const {
    Floats all;
    for (size_t i = 0; i < store_.state.parameters.list.count; i++) {
      const auto *tensor = &store_.state.parameters.list.items[i].tensor;
      all.insert(all.end(), nntc_floats(tensor), nntc_floats(tensor) + nntc_tensor_elements(tensor));
    }
    return all;
  }

  nntc_session session = {};
  Floats losses;

 private:
  nntc_port ports_[4] = {};
  nntc_module_layer layer_ = {"net", "module"};
  size_t order_ = 0;
  nntc_store store_ = {};
  nntc_compiler compiler_ = {};
  nntc_hooks hooks_ = {.poison = true};
};

class ModuleOfRank5 : public testing::TestWithParam<Variant> {};

TEST_P(ModuleOfRank5, GetsTheUnlimitedRunsWeightsUnderEveryBudget) {
  Training unlimited(GetParam());
  size_t least;
  ASSERT_OK(unlimited.Open(0));
  ASSERT_OK(nntc_session_least_budget(&unlimited.session, &least));
  ASSERT_OK(unlimited.Train());
  ASSERT_LT(unlimited.losses[2], 0.99 * unlimited.losses[0]);
  const size_t most = unlimited.session.plan.pool_bytes;
  ASSERT_LT(least, most);
  EXPECT_EQ(Training(GetParam()).Open(least - 1), NNTC_NO_MEMORY);

  bool was_micro_batched = false;
  for (size_t budget = least; budget < most + most / 32; budget += budget / 32) {
    Training limited(GetParam());
    ASSERT_OK(limited.Open(budget));
    SCOPED_TRACE(testing::Message() << "budget " << budget << ": " << limited.session.plan.measures);
    ASSERT_OK(limited.Train());
    EXPECT_LE(limited.session.plan.pool_bytes, budget);
    was_micro_batched |= limited.session.programs[NNTC_PHASE_TRAIN]->variant.micro_batches > 1;
    // Micro-batches sum the gradient in another order. Recomputing changes no bit.
    const float tolerance = GetParam() == kSoftmaxWithinSamples ? 5e-7f : 0;
    ASSERT_THAT(limited.Weights(), testing::Pointwise(testing::FloatNear(tolerance), unlimited.Weights()));
  }
  EXPECT_EQ(was_micro_batched, GetParam() == kSoftmaxWithinSamples);
}

INSTANTIATE_TEST_SUITE_P(, ModuleOfRank5,
                         testing::Values(kSoftmaxWithinSamples, kSoftmaxAcrossSamples, kMeanAcrossSamples,
                                         kWeightByPlace));

}  // namespace
