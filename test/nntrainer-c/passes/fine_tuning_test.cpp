// Freezing and LoRA on a module that no INI text describes.
#include <algorithm>

#include "test/support/floats.h"
#include "test/support/model.h"
#include "test/support/shape.h"
#include "test/support/status.h"

extern "C" {
#include "nntrainer-c/params/lora_merge.h"
#include "nntrainer-c/params/values.h"
#include "nntrainer-c/runtime/session.h"
}

namespace {

constexpr int64_t kBatch = 3, kIn = 4, kOut = 5, kRank = 2;
constexpr double kScale = 1.5, kRate = 0.5;

// The ways to compute x W^T + b, which all must get the same adapters.
enum Product {
  kLinear,
  kRight,
  kRightTransposed,
  kLeft,
  kLeftTransposed,
  kLeftOfEachSample,
  kRightOfEachSample,
  kProducts
};

bool IsStoredTransposed(Product product) {
  return product == kRight || product == kLeftTransposed || product == kRightOfEachSample;
}

nntc_value Declare(nntc_trace *trace, const char *name, const Dims &dims) {
  nntc_parameter_spec spec = {};
  nntc_parameter parameter = {.spec = &spec};
  spec.name = name;
  spec.shape = Shape(dims);
  spec.role = dims.size() == 2 ? NNTC_ROLE_MATRIX : NNTC_ROLE_VECTOR;
  spec.nntrainer.shape = Shape({1, 1, 1, 1});
  return nntc_declare_parameter(trace->graph, &trace->parameters, "Encoder.0.Proj", parameter);
}

nntc_value Multiply(nntc_graph *g, Product product, nntc_value x, nntc_value weight) {
  if (product == kLinear) return nntc_linear(g, x, weight, 0);
  weight = nntc_decoded(g, weight);
  if (product == kRight || product == kRightTransposed) {
    return nntc_batch_matmul(g, x, false, weight, product != kRight);
  }
  if (product == kLeftOfEachSample || product == kRightOfEachSample) {
    const int64_t batch = nntc_shape_of(g, x).dims[0];
    const nntc_value columns = nntc_reshape(g, x, Shape({batch, kIn, 1}));
    const nntc_value y = product == kLeftOfEachSample ? nntc_batch_matmul(g, weight, false, columns, false)
                                                      : nntc_batch_matmul(g, columns, true, weight, false);
    return nntc_reshape(g, y, Shape({batch, kOut}));
  }
  return nntc_permute(g, nntc_batch_matmul(g, weight, product != kLeft, x, true), nntc_axes{{1, 0}});
}

void Forward(const nntc_module *module, nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  const Product product = static_cast<Product>(module->options);
  g->layer = module->layers[0].name;
  const nntc_value x = trace->inputs[0] = nntc_graph_add_batch(g, Shape({trace->sizes.batch, kIn}), &nntc_dtype_fp32);
  const nntc_value weight = Declare(trace, "weight", IsStoredTransposed(product) ? Dims{kIn, kOut} : Dims{kOut, kIn});
  const nntc_value bias = nntc_reshape(g, Declare(trace, "bias", {kOut}), Shape({1, kOut}));
  const nntc_value y = trace->outputs[0] = trace->layer_outputs[0] = nntc_add(g, Multiply(g, product, x, weight), bias);
  if (trace->phase == NNTC_PHASE_PREDICT) return;
  trace->labels[0] = nntc_graph_add_batch(g, nntc_shape_of(g, y), &nntc_dtype_fp32);
  trace->loss = nntc_mean_squared_error(g, y, trace->labels[0]);
}

class FineTuning : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    layer.name = "node";
    layer.type = "product";
    module.forward = Forward;
    module.options = GetParam();
    module.max_sizes = {kBatch};
    for (int kind = 0; kind <= NNTC_PORT_OUTPUT; kind++) {
      ports[kind].info.layer = layer.name;
      module.ports[kind] = {&ports[kind], 1};
    }
    module.layers = &layer;
    module.layer_count = 1;
    module.layer_order = &first;
    ASSERT_OK(nntc_module_infer_shapes(&module, context, NNTC_PHASE_TRAIN));
    ASSERT_OK(nntc_store_init(&store, context, 0));
  }

  void TearDown() override {
    nntc_session_release(&session);
    nntc_store_release(&store);
  }

  nntc_status Compile(const nntc_fine_tuning &options) {
    nntc_compiler compiler = {};
    compiler.module = module;
    compiler.fine_tuning = options;
    compiler.reuses_memory = true;
    compiler.store = &store;
    NNTC_TRY(nntc_find_optimizer_type("sgd", &compiler.optimizer.type));
    NNTC_TRY(nntc_device_choose(&compiler.device, nullptr, 1, true));
    NNTC_TRY(nntc_session_create(&session, &compiler, {}, &hooks));
    return nntc_session_start(&session);
  }

  nntc_parameter &Parameter(const std::string &name) {
    size_t index;
    if (!nntc_name_index_find(&store.state.parameters.by_name, ("Encoder.0.Proj." + name).c_str(), &index)) {
      throw std::runtime_error("there is no " + name);
    }
    return store.state.parameters.list.items[index];
  }

  Floats Get(const std::string &name) {
    Floats values(nntc_tensor_elements(&Parameter(name).tensor));
    nntc_parameter_read(&Parameter(name), 0, values.size(), values.data());
    return values;
  }

  Floats Randomize(const std::string &name) {
    const nntc_tensor &tensor = Parameter(name).tensor;
    Floats values = dice.Uniform(nntc_tensor_elements(&tensor));
    std::copy(values.begin(), values.end(), nntc_floats(&tensor));
    return values;
  }

  // The labels are zeros.
  void Step() {
    nntc_program *program;
    ASSERT_OK(nntc_session_prepare(&session, NNTC_PHASE_TRAIN, {kBatch}, &program));
    std::copy(x.begin(), x.end(), nntc_floats(&session.inputs[0]));
    std::fill_n(nntc_floats(&session.labels[0]), kBatch * kOut, 0.f);
    ASSERT_OK(nntc_session_train(&session, program, kRate));
  }

  static int64_t At(int64_t out, int64_t in) {
    return IsStoredTransposed(static_cast<Product>(GetParam())) ? in * kOut + out : out * kIn + in;
  }

  // What a step of SGD adds to each output, times its derivative.
  template <typename Weight>
  std::vector<double> Changes(const Weight &weight, const Floats &bias) const {
    std::vector<double> changes;
    for (int64_t sample = 0; sample < kBatch; sample++) {
      for (int64_t out = 0; out < kOut; out++) {
        double y = bias[out];
        for (int64_t in = 0; in < kIn; in++) y += weight[At(out, in)] * x[sample * kIn + in];
        changes.push_back(-kRate * 2 * y / (kBatch * kOut));
      }
    }
    return changes;
  }

  const nntc_context *context = nntc_context_or_default(nullptr);
  const size_t first = 0;
  nntc_port ports[NNTC_PORT_OUTPUT + 1] = {};
  nntc_module_layer layer = {};
  nntc_module module = {};
  nntc_store store = {};
  nntc_session session = {};
  nntc_hooks hooks = {};
  nntc_fine_tuning options = {};
  Dice dice{1};
  const Floats x = dice.Uniform(kBatch * kIn);
};
INSTANTIATE_TEST_SUITE_P(, FineTuning, testing::Range<int>(0, kProducts));

auto IsNear(const std::vector<double> &expected) {
  return testing::Pointwise(testing::FloatNear(2e-6f), Floats(expected.begin(), expected.end()));
}

TEST_P(FineTuning, AdaptersFollowTheirGradientAndMergeIntoTheirMatrix) {
  const char *target = "0.proj";
  options.lora_targets = {&target, 1};
  options.lora_rank = kRank;
  options.lora_alpha = kScale * kRank;
  ASSERT_OK(Compile(options));
  const Floats weight = Randomize("weight"), bias = Randomize("bias");
  const Floats down = Randomize("lora_A.weight"), up = Randomize("lora_B.weight");
  ASSERT_EQ(down.size(), kRank * kIn);
  ASSERT_EQ(up.size(), kOut * kRank);

  std::vector<double> merged(weight.begin(), weight.end());
  for (int64_t i = 0; i < kOut * kIn * kRank; i++) {
    const int64_t out = i / kRank / kIn, in = i / kRank % kIn, r = i % kRank;
    merged[At(out, in)] += kScale * up[out * kRank + r] * down[r * kIn + in];
  }
  const nntc_parameters *table = &store.state.parameters;
  std::vector<nntc_source> sources;
  for (size_t i = 0; i < table->list.count; i++) sources.push_back(nntc_source_of_parameter(&table->list.items[i]));
  nntc_region region = {};
  region.context = context;
  nntc_source source;
  Floats actual(weight.size());
  ASSERT_OK(nntc_merge_adapters(table, sources.data(), 0, &region, &source));
  EXPECT_OK(source.read(source.self, 0, actual.size(), actual.data()));
  nntc_region_release(&region);
  EXPECT_THAT(actual, IsNear(merged));

  const std::vector<double> changes = Changes(merged, bias);
  std::vector<double> next_down(down.begin(), down.end()), next_up(up.begin(), up.end());
  for (int64_t at = 0; at < kBatch * kOut; at++) {
    for (int64_t i = 0; i < kRank * kIn; i++) {
      const int64_t in_up = at % kOut * kRank + i / kIn;
      const double change = changes[at] * kScale * x[at / kOut * kIn + i % kIn];
      next_down[i] += change * up[in_up];
      next_up[in_up] += change * down[i];
    }
  }
  Step();
  EXPECT_THAT(Get("lora_A.weight"), IsNear(next_down));
  EXPECT_THAT(Get("lora_B.weight"), IsNear(next_up));
  EXPECT_EQ(Get("weight"), weight);
  EXPECT_EQ(Get("bias"), bias);
}

TEST_P(FineTuning, AFrozenMatrixTakesFrozenDtypeAndTheRestIsClipped) {
  const char *pattern = "encoder.*.weight";
  options.freeze = {&pattern, 1};
  options.frozen_dtype.dtype = &nntc_dtype_qint8;
  options.clip_grad_by_norm = 0.01;
  ASSERT_OK(Compile(options));
  EXPECT_EQ(Parameter("weight").tensor.dtype, &nntc_dtype_qint8);
  const Floats weight = Get("weight"), bias = Randomize("bias");

  const std::vector<double> changes = Changes(weight, bias);
  std::vector<double> next(kOut);
  for (size_t i = 0; i < changes.size(); i++) next[i % kOut] += changes[i];
  double squares = 0;
  for (const double change : next) squares += change * change;
  for (int64_t i = 0; i < kOut; i++) next[i] = bias[i] + next[i] / std::sqrt(squares) * kRate * 0.01;
  Step();
  EXPECT_THAT(Get("bias"), IsNear(next));
  EXPECT_EQ(Get("weight"), weight);
}

TEST_P(FineTuning, ALayersNameMatchesWeightsThatAreNotNamedAfterIt) {
  const char *pattern = "node";
  options.freeze = {&pattern, 1};
  ASSERT_OK(Compile(options));
  EXPECT_TRUE(Parameter("weight").frozen);
  EXPECT_TRUE(Parameter("bias").frozen);
}

// As a language model's head does, it multiplies by the table that it looks its tokens up in.
void ForwardTied(const nntc_module *module, nntc_trace *trace) {
  Forward(module, trace);
  const nntc_value table = trace->parameters.values.items[0];
  nntc_embed(trace->graph, nntc_reshape(trace->graph, trace->inputs[0], Shape({trace->sizes.batch, 1, 1, kIn})), table);
}

TEST_P(FineTuning, AMatrixThatAnEmbeddingSharesCannotBeMerged) {
  const char *target = "proj";
  options.lora_targets = {&target, 1};
  module.forward = ForwardTied;
  ASSERT_OK(Compile(options));
  nntc_source merged;
  EXPECT_FAILS(nntc_merge_adapters(&store.state.parameters, nullptr, 0, &session.region, &merged), NNTC_BAD_MODEL,
               "as a tied embedding is");
}

}  // namespace
