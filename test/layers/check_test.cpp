// Every built-in layer type and the examples' own go through the layer check, which must also catch faulty layers.
#include <cstdlib>
#include <set>
#include <sstream>

#include "Applications/CustomLayer/layers.h"
#include "nntc/layer_test.hpp"
#include "test/support/model.h"
#include "test/support/status.h"

extern "C" {
#include "layers/layer.h"
}

namespace {

using testing::HasSubstr;

// Shapes are C:H:W. An input's may follow a letter: c is constant, p positive, and i indices from 0 to 2.
struct Row {
  const char *type, *keys, *inputs, *outputs;
};

const Row kRows[] = {
    {"input", "", "2:2:3", "2:2:3"},
    {"input", "normalization=true|standardization=true", "c2:2:3", "2:2:3"},
    {"weight", "dim=2:1:3", "", "2:1:3"},
    {"tensor", "dim=2:1:3|value=2", "", "2:1:3"},
    {"fully_connected", "unit=3|activation=tanh", "2:2:4", "2:2:3"},
    {"fully_connected", "unit=2|disable_bias=true|flatten=true|weight_regularizer=l2norm", "1:2:32", "1:1:4"},
    {"fully_connected", "unit=3|lora_rank=2|lora_alpha=3", "1:1:4", "1:1:3"},
    {"fully_connected", "unit=3|distribute=true|activation=softmax", "1:2:4", "1:2:3"},
    {"embedding", "in_dim=4|out_dim=3", "i1:1:4", "1:4:3"},
    {"conv2d", "filters=4|kernel_size=2,3|stride=2,1|dilation=1,2|padding=same|groups=2", "2:3:4", "4:2:4"},
    {"conv1d", "filters=3|kernel_size=2|dilation=2|padding=causal", "2:1:5", "3:1:5"},
    {"depthwiseconv2d", "filters=4|kernel_size=2,2|stride=1,2", "2:3:4", "4:2:2"},
    {"conv2dtranspose", "filters=3|kernel_size=2,3|stride=2,1|dilation=2,1|padding=1", "2:2:3", "3:3:3"},
    {"pooling2d", "pooling=max|pool_size=2,2|padding=same", "2:2:3", "2:2:3"},
    {"pooling2d", "pooling=average|pool_size=2,2|stride=2,1|padding=1,0,0,1", "2:3:3", "2:2:3"},
    {"pooling2d", "pooling=global_max", "2:2:3", "2:1:1"},
    {"pooling2d", "pooling=global_average", "2:2:3", "2:1:1"},
    {"upsample2d", "upsample=nearest|kernel_size=2,3", "2:2:1", "2:4:3"},
    {"upsample2d", "upsample=bilinear|kernel_size=3,2", "1:2:3", "1:6:6"},
    {"batch_normalization", "activation=relu", "2:2:3", "2:2:3"},
    {"batch_normalization", "axis=2|trainable=false", "2:2:3", "2:2:3"},
    {"batch_normalization", "distribute=true", "1:2:3", "1:2:3"},
    {"layer_normalization", "axis=3", "1:2:5", "1:2:5"},
    {"layer_normalization", "axis=3,1", "2:2:3", "2:2:3"},
    {"group_normalization", "groups=2|activation=relu", "4:2:3", "4:2:3"},
    {"exp", "", "1:2:3", "1:2:3"},
    {"log", "", "p1:2:3", "1:2:3"},
    {"abs", "", "1:2:3", "1:2:3"},
    {"rmsnorm", "", "2:2:3", "2:2:3"},
    {"activation", "activation=softmax", "2:2:3", "2:2:3"},
    {"activation", "activation=mish", "1:2:3", "1:2:3"},
    {"activation", "activation=relu6", "1:2:3", "1:2:3"},
    {"mel_spectrogram", "sample_rate=800|mel_bins=3|n_fft=16", "c2:1:20", "2:3:3"},
    {"sequence_length", "", "i1:1:4", "1:1:1"},
    {"reduce_max", "axis=2", "2:3:2", "2:1:2"},
    {"preprocess_crop", "size=2,3|padding=1|min_scale=0.5|move_label=false", "c2:3:4", "2:2:3"},
    {"preprocess_noise", "stddev=0.1,0.3", "2:3:3", "2:3:3"},
    {"preprocess_gain", "gain_db=6", "2:3:3", "2:3:3"},
    {"preprocess_mask", "time_mask=2|frequency_mask=2|masks=2", "2:5:4", "2:5:4"},
    {"preprocess_mask", "time_mask=3|mask_value=2", "2:1:6", "2:1:6"},
    {"dropout", "dropout_rate=0.4", "1:2:3 2:1:2", "1:2:3 2:1:2"},
    {"rnn", "unit=3|hidden_state_activation=gelu|dropout_rate=0.3", "1:3:2", "1:1:3"},
    {"rnn", "unit=2|bidirectional=true|return_sequences=true|disable_bias=true", "1:3:2", "1:3:4"},
    {"lstm", "unit=3|return_sequences=true|dropout_rate=0.3|integrate_bias=true", "1:3:2", "1:3:3"},
    {"lstm", "unit=2|bidirectional=true|recurrent_activation=tanh|hidden_state_activation=swish", "1:3:2", "1:1:4"},
    {"lstm", "unit=2|bidirectional=true|final_states=true", "1:3:2", "1:1:4"},
    {"gru", "unit=3|return_sequences=true|dropout_rate=0.3", "1:3:2", "1:3:3"},
    {"gru", "unit=2|reset_after=false|bidirectional=true|final_states=true|dropout_rate=0.3", "1:3:2", "1:1:4"},
    {"rnncell", "unit=3|dropout_rate=0.3", "1:1:2 1:1:3", "1:1:3"},
    {"lstmcell", "unit=3", "1:1:2 1:1:3 1:1:3", "1:1:3 1:1:3"},
    {"grucell", "unit=3|integrate_bias=true", "1:1:2 1:1:3", "1:1:3"},
    {"grucell", "unit=3|reset_after=false|distribute=true", "1:2:2 1:2:3", "1:2:3"},
    {"zoneout_lstmcell", "unit=3|hidden_state_zoneout_rate=0.5|cell_state_zoneout_rate=0.3", "1:1:2 1:1:3 1:1:3",
     "1:1:3 1:1:3"},
    {"zoneout_lstmcell", "unit=2|test=true|max_timestep=2|timestep=1", "1:1:2 1:1:2 1:1:2", "1:1:2 1:1:2"},
    {"attention", "", "1:2:3 1:4:3", "1:2:3"},
    {"attention", "scaled_dot_product=true|causal_mask=true", "2:3:2 2:3:2 2:3:2", "2:3:2"},
    {"multi_head_attention", "num_heads=2|dropout_rate=0.3|return_attention_weight=after", "1:2:4 1:3:2 1:3:3 1:2:3",
     "1:2:4 1:2:3"},
    {"multi_head_attention",
     "num_heads=2|projected_key_dim=1|projected_value_dim=3|output_shape=2|disable_bias=true|"
     "return_attention_weight=before|average_attention_weight=false",
     "1:2:3 1:3:2 1:3:2", "1:2:2 2:2:3"},
    {"multi_head_attention", "num_heads=4|num_key_value_heads=2|projected_key_dim=2|causal_mask=true|rope_theta=100",
     "1:3:3 1:3:2 1:3:2 1:3:3", "1:3:3"},
    {"multi_head_attention", "num_heads=2|num_key_value_heads=1|projected_value_dim=3|dropout_rate=0.3",
     "1:2:4 1:3:2 1:3:3", "1:2:4"},
    {"rotary_embedding", "num_heads=2|rope_theta=50|first_position=2", "2:3:8", "2:3:8"},
    {"positional_encoding", "max_timestep=4", "1:3:5", "1:3:5"},
    {"mol_attention", "unit=3|mol_k=2", "1:1:2 1:4:2 1:1:2", "1:1:2 1:1:2"},
    {"mol_attention", "unit=2|mol_k=2", "1:1:2 1:3:2 1:1:2 i1:1:1", "1:1:2"},
    {"flatten", "end_dimension=2", "2:2:3", "1:4:3"},
    {"reshape", "target_shape=3:2:2", "2:2:3", "3:2:2"},
    {"permute", "direction=2,3,1", "2:3:4", "3:4:2"},
    {"transpose", "", "2:3:1", "3:2:1"},
    {"channel_shuffle", "split_number=2", "6:1:2", "6:1:2"},
    {"concat", "axis=2", "2:1:2 2:2:2 c2:1:2", "2:4:2"},
    {"split", "axis=3|split_number=2", "2:1:4", "2:1:2 2:1:2"},
    {"slice", "axis=2|start_index=2|end_index=4", "2:4:2", "2:2:2"},
    {"gather", "axis=2", "2:3:2 i1:4:2", "2:4:2"},
    {"multiout", "", "1:2:3", "1:2:3 1:2:3"},
    {"identity", "", "1:2:3 2:1:1", "1:2:3 2:1:1"},
    {"addition", "", "2:2:3 2:1:1 1:1:3", "2:2:3"},
    {"add", "", "2:2:3 1:2:1", "2:2:3"},
    {"subtract", "", "2:2:3 2:1:3", "2:2:3"},
    {"multiply", "", "2:2:3 1:2:3", "2:2:3"},
    {"divide", "", "2:2:3 p2:1:1", "2:2:3"},
    {"floor_div", "", "1:2:3 p1:1:3", "1:2:3"},
    {"floor_mod", "", "1:2:3 p1:1:3", "1:2:3"},
    {"swiglu", "", "1:2:3 1:2:3", "1:2:3"},
    {"matmul", "", "2:2:3 2:3:2", "2:2:2"},
    {"matmul", "", "2:2:3 1:3:1", "2:2:1"},
    {"negative", "", "1:2:3", "1:2:3"},
    {"pow", "exponent=3", "1:2:3", "1:2:3"},
    {"pow", "exponent=-0.5", "p1:2:3", "1:2:3"},
    {"sqrt", "", "p1:2:3", "1:2:3"},
    {"sin", "", "1:2:3", "1:2:3"},
    {"cos", "", "1:2:3", "1:2:3"},
    {"tan", "", "1:2:3", "1:2:3"},
    {"floor", "", "1:2:3", "1:2:3"},
    {"ceil", "", "1:2:3", "1:2:3"},
    {"clip", "min=-0.3|max=0.4", "1:2:3", "1:2:3"},
    {"reduce_sum", "axis=2", "2:3:2", "2:1:2"},
    {"reduce_mean", "", "2:3:2", "1:1:1"},
    {"preprocess_flip", "", "c2:2:3", "2:2:3"},
    {"preprocess_translate", "random_translate=0.5", "c2:2:3", "2:2:3"},
    {"preprocess_l2norm", "", "1:1:5", "1:1:5"},
    {"cast", "tensor_dtype=fp32", "1:2:3", "1:2:3"},
    {"cast", "tensor_dtype=bf16", "c1:2:3", "1:2:3"},  // Its gradient ignores the rounding on purpose.
    {"mse", "distribute=true", "1:2:3", "1:2:3"},
    {"l1", "", "1:2:3", "1:2:3"},
    {"huber", "", "1:2:3", "1:2:3"},
    {"cross_softmax", "", "1:2:3", "1:2:3"},
    {"cross_sigmoid", "", "1:2:3", "1:2:3"},
    {"cross", "", "1:2:3", "1:2:3"},
    {"kld", "", "p1:2:3", "1:2:3"},
    {"constant_derivative", "", "c1:2:3", "1:2:3"},
    {"centroid_knn", "num_class=3", "c1:1:4", "1:1:3"},
    {"rezero", "unit=2", "1:2:3", "1:2:3"},
    {"snake", "amplitude=2", "1:2:3", "1:2:3"},
    {"snake", "distribute=true", "c1:2:3", "1:2:3"},
    {"snake", "trainable=false", "1:2:3", "1:2:3"},
};

std::vector<nntc_check_input> ParseInputs(const std::string &words) {
  std::vector<nntc_check_input> inputs;
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    nntc_check_input input = {{4, {3}}};
    if (word[0] == 'c') input.kind = NNTC_CHECK_CONSTANT;
    if (word[0] == 'p') input = {input.shape, NNTC_CHECK_VARIABLE, 0.5, 1.5};
    if (word[0] == 'i') input = {input.shape, NNTC_CHECK_INDICES, 0, 3};
    std::istringstream sizes(word.substr(word[0] > '9'));
    for (int axis = 1; axis < 4; axis++) (sizes >> input.shape.dims[axis]).ignore();
    inputs.push_back(input);
  }
  return inputs;
}

using Build = std::function<nntc_value(nntc_builder *, nntc_value)>;

class LayerCheck : public nntc::LayerTest {
 protected:
  void SetUp() override {
    LayerTest::SetUp();
    static const nntc_layer_key keys[] = {{"size", "many"}};
    const auto relay = [](void *to, nntc_builder *b) { return (*static_cast<Build *>(to))(b, nntc_build_input(b, 0)); };
    const nntc_layer_descriptor mine = {sizeof mine, "mine", keys, 1, 1, 2, relay, &build};
    for (const auto *layer : {&rezero_layer, &snake_layer, &mine}) ASSERT_OK(nntc_context_add_layer(context(), layer));
  }

  testing::AssertionResult Passes(const Row &row) const {
    std::vector<nntc_shape> outputs;
    for (const nntc_check_input &output : ParseInputs(row.outputs)) outputs.push_back(output.shape);
    return Check(row.type, row.keys, ParseInputs(row.inputs), outputs);
  }

  Build build;  // Of the type "mine".
};

TEST_F(LayerCheck, IsPassedByEveryLayerType) {
  std::set<std::string> checked;
  for (const Row &row : kRows) {
    EXPECT_TRUE(Passes(row)) << row.keys;
    checked.insert(row.type);
  }
  for (size_t i = 0; const nntc_layer_type *type = nntc_layer_type_at(i); i++) {
    EXPECT_TRUE(checked.count(type->name)) << type->name << " needs a row in kRows";
  }
}

// The square of x. With a factor of 2, its backward function is right.
nntc_value Square(nntc_builder *b, nntc_value x, float coefficient, bool has_backward = true, nntc_shape shape = {}) {
  nntc_op_descriptor op = {sizeof op, nullptr, nullptr, &coefficient, sizeof coefficient};
  op.forward = [](const void *, const nntc_operand *in, const nntc_operand *y) {
    for (int64_t i = 0; i < nntc_shape_elements(&y->shape); i++) y->data[i] = in->data[i] * in->data[i];
  };
  op.backward = [](const void *params, const nntc_operand *in, const nntc_operand *dy, const nntc_operand *dx) {
    const float factor = *static_cast<const float *>(params);
    for (int64_t i = 0; i < nntc_shape_elements(&dy->shape); i++) dx->data[i] = factor * in->data[i] * dy->data[i];
  };
  if (!has_backward) op.backward = nullptr;
  if (!shape.rank) shape = nntc_build_shape(b, x);
  return nntc_build_op(b, &op, &x, 1, &shape);
}

// Reverses the batch, and so does its gradient.
nntc_value Reversed(nntc_builder *b, nntc_value x, bool claims_independence) {
  nntc_op_descriptor op = {sizeof op};
  op.samples_are_independent = claims_independence;
  op.backward = [](const void *, const nntc_operand *, const nntc_operand *dy, const nntc_operand *dx) {
    const int64_t samples = dy->shape.dims[0], size = nntc_shape_elements(&dy->shape) / samples;
    for (int64_t i = 0; i < samples * size; i++) dx->data[i] = dy->data[(samples - 1 - i / size) * size + i % size];
  };
  op.forward = [](const void *, const nntc_operand *in, const nntc_operand *y) {
    const int64_t samples = y->shape.dims[0], size = nntc_shape_elements(&y->shape) / samples;
    for (int64_t i = 0; i < samples * size; i++) y->data[i] = in->data[(samples - 1 - i / size) * size + i % size];
  };
  const nntc_shape shape = nntc_build_shape(b, x);
  return nntc_build_op(b, &op, &x, 1, &shape);
}

nntc_value Weight(nntc_builder *b, nntc_shape shape, const char *initializer = "ones") {
  return nntc_build_weight(b, "w", &shape, initializer);
}

nntc_value Times(nntc_builder *b, nntc_value x, nntc_value factor) {
  const nntc_value pair[] = {x, factor};
  return nntc_build_layer(b, "times", "multiply", nullptr, pair, 2);
}

TEST_F(LayerCheck, IsPassedByMatricesNestedLayersAndSeveralOutputs) {
  build = [](nntc_builder *b, nntc_value x) {
    const nntc_value pair[] = {nntc_build_layer(b, "inner", "rezero", "unit=2|activation=tanh", &x, 1),
                               Weight(b, {2, {3, 2}})};
    const nntc_value normalized = nntc_build_layer(b, "bn", "batch_normalization", nullptr, &x, 1);
    nntc_build_output(b, Square(b, Times(b, normalized, nntc_build_input(b, 1)), 2));
    return nntc_build_layer(b, "product", "matmul", nullptr, pair, 2);
  };
  EXPECT_TRUE(Passes({"mine", "", "1:2:3 1:1:3", "1:2:2 1:2:3"}));
  build = [](nntc_builder *b, nntc_value x) { return Reversed(b, x, false); };
  EXPECT_TRUE(Passes({"mine", "", "1:2:3", "1:2:3"}));
}

TEST_F(LayerCheck, NamesTheFaultOfALayer) {
  using B = nntc_builder *;
  const std::pair<Build, const char *> cases[] = {
      {[](B b, int x) { return Square(b, x, 2.05); }, "of 'input0.weight': its gradient is"},
      {[](B b, int x) { return Square(b, x, 0); }, "but finite differences give"},
      {[](B b, int x) { return Square(b, x, NAN); }, "checking mine"},
      {[](B b, int x) { return Reversed(b, x, true); }, "samples_are_independent is claimed, but with sample 0 alone"},
      {[](B b, int x) {
         return Times(b, x, Square(b, Weight(b, {1, {3}}), -2));
       },
       "of 'tested.w': its gradient is"},
      {[](B b, int x) { return nntc_build_layer(b, "t", "transpose", "", &x, 1); }, "3:2:1:3 rather than 3:1:2:3"},
      {[](B b, int x) {
         return nntc_build_shape(b, x).dims[0] > 1 ? x : nntc_build_layer(b, "f", "flatten", "", &x, 1);
       },
       "must not depend on"},
      {[](B b, int x) { return nntc_build_is_training(b) ? x : nntc_build_layer(b, "s", "reduce_sum", "", &x, 1); },
       "must not depend on"},
      {[](B b, int x) { return Square(b, x, 2, false); }, "no backward function"},
      {[](B b, int) {
         return Weight(b, {1, {3}});
       },
       "does not keep the batch size"},
      {[](B b, int x) {
         return Times(b, x, Weight(b, {1, {0}}));
       },
       "nntc_build_weight"},
      {[](B b, int x) {
         return Times(b, x, Weight(b, {2, {-1, -3}}));
       },
       "nntc_build_weight"},
      {[](B b, int x) {
         return Times(b, x, Weight(b, {1, {3}}, "one"));
       },
       "'one' is not one of"},
      {[](B b, int x) {
         return nntc_build_is_training(b) ? x : Times(b, x, Weight(b, {1, {3}}));
       },
       "in every mode"},
      {[](B b, int x) { return nntc_build_number(b, "size") > 0 ? x : 0; }, "size"},
      {[](B b, int x) { return *nntc_build_text(b, "colour") + x; }, "not among its keys"},
      {[](B b, int x) { return nntc_build_layer(b, "again", "mine", "", &x, 1); }, "nest deeper"},
      {[](B b, int x) { return nntc_build_layer(b, "loss", "mse", "", &x, 1); }, "takes a label"},
      {[](B b, int x) { return nntc_build_layer(b, "fc", "fully_connected", "units=2", &x, 1); },
       "did you mean 'unit'"},
      {[](B b, int x) {
         return Square(b, x, 2, true, {4, {3, 1, -2, -3}});
       },
       "nntc_build_op"},
      {[](B b, int) { return nntc_build_op(b, nullptr, nullptr, 0, nullptr); }, "nntc_build_op"},
      {[](B b, int) { return nntc_build_refuse(b, "100%s wrong"); }, "100%s wrong"},
      {[](B, int) { return 12345; }, "did not give it"},
  };
  for (const auto &[faulty, complaint] : cases) {
    build = faulty;
    EXPECT_THAT(Passes({"mine", "", "1:2:3", "1:2:3"}).message(), HasSubstr(complaint));
  }
  EXPECT_THAT(Passes({"sin", "", "1:2:3", "1:2:3 1:2:3"}).message(), HasSubstr("no output 1"));
  EXPECT_THAT(Passes({"sin", "", "", "1:2:3"}).message(), HasSubstr("takes one input, not 0"));
}

TEST_F(LayerCheck, ABudgetDoesNotChangeTheDropoutOfAWeight) {
  build = [](nntc_builder *b, nntc_value x) {
    const nntc_value weight = Weight(b, {1, {64}});
    return Times(b, x, nntc_build_layer(b, "drop", "dropout", "dropout_rate=0.5", &weight, 1));
  };
  const std::string words =
      "[Model] batch_size=8 loss=mse [Optimizer] type=sgd learning_rate=0.1 "
      "[wide] type=fully_connected input_shape=24:2 unit=64 activation=tanh [m] type=mine [out] type=reduce_mean";
  Model model = Compiled(words, NNTC_TRAINING, context());
  size_t least = 0;
  ASSERT_OK(nntc_model_least_budget(model, &least));
  Model tight = Compiled(words + " [Model] memory_budget=" + std::to_string(least), NNTC_TRAINING, context());
  EXPECT_NEAR(tight.RandomStep(8, 0), model.RandomStep(8, 0), 1e-6);
}

TEST_F(LayerCheck, ATypeNeedsANameAndKeysOfItsOwn) {
  EXPECT_FAILS(nntc_context_add_layer(context(), &snake_layer), NNTC_BAD_CALL, "already");
  nntc_layer_descriptor layer = snake_layer;
  layer.name = "LSTM";
  EXPECT_FAILS(nntc_context_add_layer(context(), &layer), NNTC_BAD_CALL, "already");
  const nntc_layer_key keys[] = {{"rate"}, {"Rate"}, {"trainable"}};
  layer = {sizeof layer, "other", keys, 2, 1, 1, layer.build};
  EXPECT_FAILS(nntc_context_add_layer(context(), &layer), NNTC_BAD_CALL, "twice");
  layer.keys++;
  EXPECT_FAILS(nntc_context_add_layer(context(), &layer), NNTC_BAD_CALL, "every layer has the key 'trainable'");
}

TEST_F(LayerCheck, ARegisteredTypeTakesThePlaceOfOneOutsideTheCore) {
  for (const std::string name : {"abs", "EXP", "group_normalization", "huber", "l1", "log", "mel_spectrogram",
                                 "preprocess_crop", "preprocess_gain", "preprocess_mask", "preprocess_noise",
                                 "reduce_max", "rotary_embedding", "sequence_length"}) {
    nntc_layer_descriptor layer = {sizeof layer, name.c_str()};
    layer.build = [](void *, nntc_builder *b) { return Square(b, nntc_build_input(b, 0), 2); };
    ASSERT_OK(nntc_context_add_layer(context(), &layer));
    EXPECT_FAILS(nntc_context_add_layer(context(), &layer), NNTC_BAD_CALL, "already");
    Model model = Compiled("[Model] batch_size=1 [x] input_shape=2 type=" + name, NNTC_INFERENCE, context());
    const float x[] = {-3, 5}, *inputs[] = {x};
    float y[2] = {}, *outputs[] = {y};
    ASSERT_OK(nntc_model_predict(model, 1, inputs, outputs));
    EXPECT_THAT(y, testing::ElementsAre(9, 25)) << name;
  }
}

std::string OutputOf(const TempFolder &folder, const std::string &command) {
  EXPECT_EQ(std::system(("cd '" + folder / "" + "' && " + command + " >out").c_str()), 0) << command;
  return folder.Read("out");
}

TEST(Examples, TheCustomLayersLearnAWave) {
  const std::string out = OutputOf(TempFolder(), "\"$NNTC_CUSTOM_LAYER_EXAMPLE\"");
  EXPECT_LT(std::stod(out.substr(out.rfind(' '))), 0.01) << out;  // A straight line leaves about 0.4.
}

TEST(Examples, TheCharacterModelLearnsASentence) {
  const std::string sentence = "the cat saw that the dog saw the bird. ";
  const TempFolder folder;
  folder.Write("text", sentence + sentence + sentence);
  folder.Write("small.ini", IniText("[Model] batch_size=8 loss=cross [Optimizer] type=adam learning_rate=0.02 "
                                    "[e] type=embedding input_shape=16 in_dim=20 out_dim=8 "
                                    "[m] type=gru unit=32 return_sequences=true "
                                    "[next] type=fully_connected unit=20 activation=softmax"));
  const std::string program = "\"$NNTC_CHARACTER_EXAMPLE\" ";
  EXPECT_THAT(OutputOf(folder, program + "small.ini text 200"), HasSubstr(sentence + sentence + sentence));
  EXPECT_THAT(OutputOf(folder, program + "'" NNTC_SOURCE_DIR "/Applications/CharacterModel/lstm.ini' text 1"),
              HasSubstr("bits per character"));
}

}  // namespace
