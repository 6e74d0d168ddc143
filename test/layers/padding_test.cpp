// With `lengths`, padding changes nothing. The oracle is the same model, without the key, on each sample by itself.
#include "test/support/budgets.h"
#include "test/support/tensors.h"

namespace padding {

using testing::HasSubstr;

constexpr int64_t kSteps = 9, kWidth = 4;
const Dims kLengths = {4, 9, 1, 7};

// The dense layer's gradient depends on that of each step, and its bias makes the padding's rows other than zeros.
std::string Words(std::string layers, bool has_lengths) {
  for (size_t at; (at = layers.find("LENGTHS")) != layers.npos;) layers.replace(at, 7, has_lengths ? "lengths=n" : "");
  return "[Model] loss=mse batch_size=4 threads=2 max_length=9 [Optimizer] type=sgd learning_rate=1 " +
         std::string(has_lengths ? "[Model] input_layers=x,n [n] type=input input_shape=1 " : "") +
         "[x] type=input input_shape=1:length:4 [in] type=fully_connected unit=4 bias_initializer=ones " + layers;
}

// Returns the loss, and leaves the prediction from before the step.
double StepOnOne(Model &model, Floats x, Floats label, Floats *prediction) {
  const nntc_shape shape = {3, {1, static_cast<int64_t>(x.size()) / kWidth, kWidth}};
  const nntc_shape label_shape = {2, {1, static_cast<int64_t>(label.size())}};
  nntc_tensor *tensors[3];
  prediction->resize(label.size());
  Must(nntc_tensor_wrap(nullptr, "fp32", &shape, NNTC_NCHW, x.data(), 4 * x.size(), &tensors[0]));
  Must(nntc_tensor_wrap(nullptr, "fp32", &label_shape, NNTC_NCHW, label.data(), 4 * label.size(), &tensors[1]));
  Must(nntc_tensor_wrap(nullptr, "fp32", &label_shape, NNTC_NCHW, prediction->data(), 4 * label.size(), &tensors[2]));
  double loss = 0;
  EXPECT_OK(nntc_model_run(model, &tensors[0], &tensors[2]));
  EXPECT_OK(nntc_model_train_tensors(model, &tensors[0], &tensors[1], &loss));
  for (nntc_tensor *tensor : tensors) nntc_tensor_destroy(tensor);
  return loss;
}

void ExpectAsUnpadded(const std::string &layers) {
  SCOPED_TRACE(layers);
  Model padded = Compiled(Words(layers, true)), alone = Compiled(Words(layers, false));
  Batch inputs = {RandomArray({4, kSteps, kWidth}, 1).values, Floats(kLengths.begin(), kLengths.end())};
  for (int64_t i = 0; i < 4 * kSteps * kWidth; i++) {
    if (i / kWidth % kSteps >= kLengths[i / kWidth / kSteps]) inputs[0][i] *= i % 3 ? 500 : -500;
  }
  const Batch labels = padded.RandomBatch(NNTC_PORT_LABEL, 4, 2);
  const int64_t outputs = static_cast<int64_t>(labels[0].size()) / 4;
  const NamedArrays start = padded.Weights();
  NamedArrays mean_update = Update(start, start);
  Floats predictions;
  double mean_loss = 0;
  for (int64_t sample = 0; sample < 4; sample++) {
    const auto x = inputs[0].begin() + sample * kSteps * kWidth;
    const auto label = labels[0].begin() + sample * outputs;
    Floats prediction;
    alone.SetWeights(start);
    mean_loss += StepOnOne(alone, {x, x + kLengths[sample] * kWidth}, {label, label + outputs}, &prediction) / 4;
    predictions.insert(predictions.end(), prediction.begin(), prediction.end());
    for (const auto &[name, update] : Update(start, alone.Weights())) {
      for (size_t i = 0; i < update.values.size(); i++) mean_update[name].values[i] += update.values[i] / 4;
    }
  }
  EXPECT_LE(Distance(padded.Predict(inputs)[0], predictions), 1e-5);
  EXPECT_NEAR(padded.Step(inputs, labels), mean_loss, 1e-5 * mean_loss);
  EXPECT_LE(Distance(Update(start, padded.Weights()), mean_update), 1e-4);
}

TEST(Padding, ChangesNothingInRecurrentLayers) {
  for (const std::string type : {"rnn", "lstm", "gru", "gru reset_after=false"}) {
    for (const std::string keys :
         {"", "bidirectional=true final_states=true", "bidirectional=true final_states=false",
          "bidirectional=true return_sequences=true [sum] type=reduce_sum axis=2",
          "return_sequences=true [second] type=lstm unit=2 bidirectional=true final_states=true LENGTHS"}) {
      ExpectAsUnpadded("[first] type=" + type + " unit=3 LENGTHS " + keys);
    }
  }
}

TEST(Padding, ChangesNothingInAttention) {
  const std::string mean = " LENGTHS [mean] type=reduce_mean axis=2 LENGTHS";
  ExpectAsUnpadded("[look] type=multi_head_attention num_heads=2 input_layers=in,in,in" + mean);
  ExpectAsUnpadded("[look] type=attention input_layers=in,in" + mean);
  ExpectAsUnpadded("[look] type=attention input_layers=in,in causal_mask=true" + mean);
  ExpectAsUnpadded(
      "[q] type=weight dim=1:2:4 [look] type=multi_head_attention num_heads=2 input_layers=q,in,in LENGTHS "
      "flatten=true");
  ExpectAsUnpadded(
      "[score] type=fully_connected unit=1 [mask] type=permute direction=1,3,2 "
      "[look] type=multi_head_attention num_heads=2 input_layers=in,in,in,mask" +
      mean);
}

TEST(Padding, ChangesNothingInPoolingAndReductions) {
  for (const std::string type : {"reduce_sum axis=2", "reduce_mean axis=2", "reduce_max axis=2", "reduce_mean",
                                 "reduce_max", "pooling2d pooling=global_max", "pooling2d pooling=global_average"}) {
    ExpectAsUnpadded("[pool] type=" + type + " LENGTHS");
  }
  for (const std::string type :
       {"reduce_mean axis=3", "pooling2d pooling=global_max", "pooling2d pooling=global_average"}) {
    ExpectAsUnpadded("[signal] type=permute direction=3,1,2 [pool] type=" + type + " LENGTHS flatten=true");
  }
}

TEST(Padding, ThatFillsASampleGivesZeros) {
  for (const std::string layer : {"lstm unit=2 bidirectional=true", "reduce_mean", "reduce_max",
                                  "attention input_layers=in,in", "pooling2d pooling=global_max"}) {
    Model model = Compiled(Words("[y] type=" + layer + " LENGTHS", true));
    const Batch inputs = {RandomArray({kSteps, kWidth}, 1).values, {0}};
    const NamedArrays start = model.Weights();
    EXPECT_THAT(model.Predict(inputs)[0], testing::Each(0)) << layer;
    model.Step(inputs, model.RandomBatch(NNTC_PORT_LABEL, 1, 1));
    EXPECT_EQ(Distance(model.Weights(), start), 0) << layer;
  }
}

TEST(Padding, IsCountedFromTokenIdsAndFromRows) {
  const std::string start = "[Model] batch_size=2 [x] type=input input_shape=";
  Model ids = Compiled(start +
                           "1:1:4 [n] type=sequence_length padding_value=2 [e] type=embedding in_dim=3 out_dim=2 "
                           "input_layers=x [y] type=gru unit=1 lengths=n [count] type=identity input_layers=n "
                           "[both] type=concat axis=3 input_layers=count,y",
                       NNTC_INFERENCE);
  EXPECT_STREQ(nntc_model_port(ids, NNTC_PORT_INPUT, 0)->dtype, "int32");
  const Floats y = ids.Predict({{0, 2, 1, 2, 2, 2, 2, 2, 1, 1, 1, 0}})[0];
  EXPECT_EQ((Floats{y[0], y[2], y[4]}), (Floats{3, 0, 4}));
  const Floats values = {0, 0, 1, -1, 0, 0};
  EXPECT_EQ(Compiled(start + "1:3:2 [n] type=sequence_length", NNTC_INFERENCE).Predict({values})[0], Floats{2});
  EXPECT_EQ(Compiled(start + "2:1:3 [n] type=sequence_length", NNTC_INFERENCE).Predict({values})[0], Floats{3});
}

TEST(Padding, ChangesNothingUnderABudget) {
  std::string measures;
  for (const std::string layers :
       {"[a] type=lstm unit=16 bidirectional=true return_sequences=true lengths=n dropout=0.2 "
        "[b] type=gru unit=16 bidirectional=true lengths=n",
        "[a] type=multi_head_attention num_heads=2 input_layers=in,in,in lengths=n [b] type=reduce_max axis=2 "
        "lengths=n"}) {
    Batch inputs = {RandomArray({4, 48, 2}, 1).values};
    const Dims lengths = {48, 1, 17, 30};
    for (int64_t i = 0; i < int64_t{4} * 48 * 2; i++) inputs[0][i] *= i / 2 % 48 < lengths[i / 96];
    const std::string words =
        "[Model] loss=mse batch_size=4 threads=1 [Optimizer] type=sgd learning_rate=1 [x] type=input "
        "input_shape=1:48:2 [n] type=sequence_length [in] type=fully_connected unit=16 input_layers=x " +
        layers + " [y] type=fully_connected unit=1";
    measures += ExpectTheSameStepUnderBudgets(words, inputs, {{1, 2, 3, 4}});
  }
  EXPECT_THAT(measures, testing::AllOf(HasSubstr("micro-batches"), HasSubstr("chunks"), HasSubstr("recomputed")));
}

TEST(Padding, RefusesWhatIsNoLength) {
  Model model = Compiled(Words("[y] type=gru unit=1 LENGTHS", true));
  const NamedArrays start = model.Weights();
  for (const float length : {-1.0F, 2.5F, 10.0F}) {
    EXPECT_FAILS(model.TryStep({Floats(kSteps * kWidth, 1), {length}}, {{1}}), NNTC_BAD_DATA, "from 0 to 9");
  }
  EXPECT_EQ(model.Weights(), start);
  for (const auto &[layer, message] :
       std::map<std::string, std::string>{{"gru unit=1 lengths=x", "one number for each sample"},
                                          {"gru unit=1 lengths=nn", "unknown layer 'nn'"},
                                          {"gru unit=1 lengths=n(1)", "no output 1"},
                                          {"gru unit=1 lengths=y", "y -> y"},
                                          {"reduce_sum distribute=true LENGTHS", "distribute"},
                                          {"pooling2d pooling=max pool_size=1,1 LENGTHS", "global_max"}}) {
    EXPECT_FAILS(TryCompiling(Words("[y] type=" + layer, true)), NNTC_BAD_MODEL, message);
  }
}

}  // namespace padding
