// A length that varies up to max_length. The oracle is the same model with a number in place of the word `length`.
#include <cmath>
#include <regex>

#include "test/support/floats.h"
#include "test/support/model.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/schedule/length_buckets.h"
#include "nntrainer-c/schedule/smaller_sizes.h"
}

namespace {

constexpr int64_t kBatchSize = 4, kTokens = 11;

struct Network {
  std::string name, layers;
  int64_t max_length, least_length;
};

void PrintTo(const Network &network, std::ostream *out) { *out << network.name; }

const Network kTransformer = {
    "Transformer",
    "[Model] input_layers=ids,mask [ids] type=input input_shape=1:1:length [mask] type=input "
    "input_shape=1:length:length [emb] type=embedding input_layers=ids in_dim=11 out_dim=8"
    " [pos] type=positional_encoding [att] type=multi_head_attention input_layers=pos,pos,pos,mask num_heads=2"
    " dropout_rate=0.1 [sum] type=addition input_layers=pos,att [norm] type=layer_normalization axis=3"
    " [fc] type=fully_connected unit=11 [loss] type=cross_softmax",
    12, 1};

const Network kNetworks[] = {
    kTransformer,
    {"CausalAttention",
     "[in] type=input input_shape=1:length:6 [q] type=fully_connected unit=6 [att] type=attention input_layers=q,in"
     " causal_mask=true [mean] type=reduce_mean axis=2 [fc] type=fully_connected unit=3 [loss] type=cross_softmax",
     9, 1},
    {"Recurrent",
     "[in] type=input input_shape=length:3 [a] type=lstm unit=6 return_sequences=true [b] type=gru unit=5"
     " bidirectional=true final_states=true [loss] type=mse",
     9, 1},
    {"Convolutional",
     "[in] type=input input_shape=3:1:length [a] type=conv1d filters=5 kernel_size=3 activation=relu"
     " [pool] type=pooling2d pooling=max pool_size=1,2 stride=1,2 [b] type=conv1d filters=4 kernel_size=3 stride=2"
     " padding=same [mean] type=pooling2d pooling=global_average [flat] type=flatten [loss] type=mse",
     21, 4},
    {"ShrinkingOutput",
     "[in] type=input input_shape=1:length:2 [turn] type=permute direction=3,1,2 [a] type=conv1d filters=3"
     " kernel_size=2 disable_bias=true [norm] type=batch_normalization [loss] type=mse",
     7, 2},
    {"Distributed",
     "[in] type=input input_shape=1:length:4 [fc] type=fully_connected unit=5 distribute=true activation=tanh"
     " [sum] type=reduce_sum axis=2 [gate] type=multiply input_layers=fc,sum [loss] type=mse",
     6, 1},
    {"FrozenBackbone",
     "[Model] cache_features=true [in] type=input input_shape=1:length:4 [a] type=lstm unit=3 return_sequences=true"
     " trainable=false [fc] type=fully_connected unit=3 [loss] type=cross_softmax",
     5, 1},
};

const std::string kSettings = "[Model] batch_size=4 epochs=2 threads=1 [Optimizer] type=sgd learning_rate=0.05 ";

std::string Varying(const Network &network) {
  return kSettings + network.layers + " [Model] max_length=" + std::to_string(network.max_length) + " ";
}

std::string Fixed(const Network &network, int64_t length) {
  return kSettings + std::regex_replace(network.layers, std::regex("length"), std::to_string(length)) + " ";
}

size_t LeastBudgetOf(const std::string &words) {
  size_t bytes = 0;
  EXPECT_OK(nntc_model_least_budget(Compiled(words), &bytes));
  return bytes;
}

std::string WithLeastBudget(const std::string &words) {
  return words + " [Model] memory_budget=" + std::to_string(LeastBudgetOf(words)) + " ";
}

// Files of samples that are shaped for a model of fixed length.
class Samples {
 public:
  Samples(Model &fixed, int64_t count, uint32_t seed) {
    for (size_t i = 0; const nntc_port_info *port = nntc_model_port(fixed, NNTC_PORT_INPUT, i); i++) {
      Array array = RandomArray(ShapeOf(*port, count), seed + i);
      for (float &value : array.values) value = port->layer == std::string("ids") ? std::floor(value * kTokens) : value;
      inputs_.push_back(folder_.Write("x" + std::to_string(i) + ".npy", Npy(array)));
    }
    const nntc_port_info *output = nntc_model_port(fixed, NNTC_PORT_OUTPUT, 0);
    Array labels = RandomArray(ShapeOf(*output, count), seed + 9);
    if (nntc_module_of(nntc_compiled(fixed))->ports[NNTC_PORT_LABEL].items->label == NNTC_LABEL_CATEGORICAL) {
      const int64_t classes = labels.shape.back();
      labels.shape.pop_back();
      labels = RandomArray(labels.shape, seed + 9);
      for (float &value : labels.values) value = std::floor(value * classes);
    }
    labels_ = folder_.Write("y.npy", Npy(labels));
  }

  std::string Section(const std::string &name) const {
    std::string paths;
    for (const std::string &path : inputs_) paths += (paths.empty() ? "" : ",") + path;
    return " [" + name + "] type=npy path=" + paths + " label_path=" + labels_ + " ";
  }

  nntc_status TryPredict(Model &model) const {
    std::vector<const char *> paths;
    for (const std::string &path : inputs_) paths.push_back(path.c_str());
    const std::string output = folder_ / "out.npy";
    const char *outputs[] = {output.c_str()};
    AcceptInitialWeights(model);
    return nntc_model_predict_files(model, paths.data(), outputs);
  }

  Array Predict(Model &model) const {
    if (TryPredict(model) != NNTC_OK) throw std::runtime_error(nntc_last_error());
    return ParseNpy(folder_.Read("out.npy"));
  }

 private:
  static Dims ShapeOf(const nntc_port_info &port, int64_t count) {
    Dims shape = {count};
    shape.insert(shape.end(), port.shape.dims, port.shape.dims + port.shape.rank);
    return shape;
  }

  TempFolder folder_;
  Strings inputs_;
  std::string labels_;
};

Samples SamplesAt(const Network &network, int64_t length, int64_t count = kBatchSize + 1) {
  Model fixed = Compiled(Fixed(network, length));
  return Samples(fixed, count, length);
}

void ExpectNear(const Floats &actual, const Floats &expected, float tolerance) {
  ASSERT_FALSE(expected.empty());
  EXPECT_THAT(actual, testing::Pointwise(testing::FloatNear(tolerance), expected));
}

void ExpectSameWeights(Model &model, Model &expected, float tolerance) {
  const NamedArrays weights = model.Weights(), expected_weights = expected.Weights();
  ASSERT_EQ(weights.size(), expected_weights.size());
  for (const auto &[name, array] : expected_weights) {
    SCOPED_TRACE(name);
    ExpectNear(weights.at(name).values, array.values, tolerance);
  }
}

nntc_session *SessionOf(Model &model) { return &nntc_compiled(model)->session; }

class EveryLength : public testing::TestWithParam<Network> {};
INSTANTIATE_TEST_SUITE_P(Lengths, EveryLength, testing::ValuesIn(kNetworks), testing::PrintToStringParamName());

TEST_P(EveryLength, PredictsAsAModelOfThatLength) {
  const Network &network = GetParam();
  const size_t least = LeastBudgetOf(Varying(network));
  Model unlimited = Compiled(Varying(network)), tight = Compiled(WithLeastBudget(Varying(network)));
  for (int64_t length = network.least_length; length <= network.max_length; length++) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    Model fixed = Compiled(Fixed(network, length));
    const Samples samples(fixed, kBatchSize + 1 + length % 3, length);
    const Floats expected = samples.Predict(fixed).values;
    EXPECT_EQ(samples.Predict(unlimited).values, expected);
    ExpectNear(samples.Predict(tight).values, expected, 1e-5);
  }
  EXPECT_LE(nntc_model_plan(tight)->pool_bytes, least);
}

TEST_P(EveryLength, TrainsAndValidatesAsAModelOfThatLength) {
  const Network &network = GetParam();
  const std::string tight_words = WithLeastBudget(Varying(network));
  for (int64_t length = network.least_length; length <= network.max_length; length++) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    const Samples training = SamplesAt(network, length, kBatchSize + 1 + length % 3);
    Model fixed = Compiled(Fixed(network, length) + training.Section("train_set"));
    const NamedArrays initial = fixed.Weights();
    ASSERT_OK(fixed.Train());
    ASSERT_FALSE(fixed.Weights() == initial);

    const int64_t other_length = network.max_length + network.least_length - length;
    const Samples validation = SamplesAt(network, other_length);
    Model other = Compiled(Fixed(network, other_length) + validation.Section("valid_set"));
    other.SetWeights(fixed.Weights());
    const nntc_metrics expected = other.Evaluate(NNTC_VALID_SET);

    for (const bool is_tight : {false, true}) {
      SCOPED_TRACE(is_tight ? "at the least budget" : "unlimited");
      Model model = Compiled((is_tight ? tight_words : Varying(network)) + training.Section("train_set") +
                             validation.Section("valid_set"));
      nntc_metrics last = {};
      ASSERT_OK(model.Train([&](const nntc_progress &progress) {
        if (progress.validation) last = *progress.validation;
        return true;
      }));
      ExpectSameWeights(model, fixed, is_tight ? 1e-4 : 0);
      EXPECT_NEAR(last.loss, expected.loss, 1e-4 * expected.loss);
      EXPECT_EQ(last.accuracy, expected.accuracy);
    }
  }
}

void ExpectAllSizesFit(const std::string &words, int64_t least_length) {
  const size_t least = LeastBudgetOf(words);
  Model model = Compiled(words);
  EXPECT_FAILS(nntc_model_set(model, "Model", "memory_budget", std::to_string(least - 1).c_str()), NNTC_NO_MEMORY,
               "too few");
  ASSERT_OK(nntc_model_set(model, "Model", "memory_budget", std::to_string(least).c_str()));
  for (int phase = 0; phase < NNTC_MAX_SIZE_PROGRAMS; phase++) {
    const nntc_program *full = SessionOf(model)->programs[phase];
    for (int64_t length = least_length; full && length <= full->sizes.length; length++) {
      for (int64_t batch = 1; batch <= full->sizes.batch; batch++) {
        SCOPED_TRACE(testing::Message() << "phase " << phase << ", batch " << batch << ", length " << length);
        nntc_program *program;
        ASSERT_OK(nntc_session_fit_smaller(SessionOf(model), full->phase, {batch, length}, &program));
        nntc_program_destroy(program);
      }
    }
  }
  EXPECT_LE(nntc_model_plan(model)->pool_bytes, least);
}

TEST_P(EveryLength, FitsTheLeastBudgetWithEveryBatchSize) {
  const TempFolder folder;
  ExpectAllSizesFit(Varying(GetParam()), GetParam().least_length);
  ExpectAllSizesFit(Varying(GetParam()) + "swap_dir=" + folder / "", GetParam().least_length);
}

// Such a convolution changes to a kernel with more scratch at some of the shorter lengths.
TEST(Lengths, FitTheLeastBudgetWhereShorterOnesTakeMoreScratch) {
  for (const int max_length : {17, 33, 50}) {
    SCOPED_TRACE(max_length);
    ExpectAllSizesFit(kSettings + "[Model] batch_size=1 max_length=" + std::to_string(max_length) +
                          " [in] type=input input_shape=2:1:length [a] type=conv1d filters=5 kernel_size=3 padding=same"
                          " [b] type=conv1d filters=7 kernel_size=5 padding=same [loss] type=mse",
                      1);
  }
}

// Some of these lengths need a larger arena than the longest, which micro-batches would avoid.
TEST(Lengths, AreNotMicroBatchedWhereMemoryIsAmple) {
  const Network &network = kNetworks[3];
  for (const std::string budget : {"", "memory_budget=64MiB"}) {
    Model model = Compiled(Varying(network) + budget);
    for (int64_t length = network.least_length; length < network.max_length; length++) {
      SCOPED_TRACE(testing::Message() << budget << " length " << length);
      nntc_program *program;
      ASSERT_OK(nntc_session_prepare(SessionOf(model), NNTC_PHASE_TRAIN, {kBatchSize, length}, &program));
      EXPECT_LE(program->variant.micro_batches, 1);
    }
  }
}

TEST(Lengths, HaveTheSameProgramWhicheverRanBefore) {
  const Network &network = kNetworks[3];
  const auto fingerprint = [](Model &model, int64_t length) -> uint64_t {
    nntc_program *program = nullptr;
    EXPECT_OK(nntc_session_prepare(SessionOf(model), NNTC_PHASE_TRAIN, {kBatchSize, length}, &program));
    return program ? nntc_graph_fingerprint(&program->graph) : 0;
  };
  Model used = Compiled(Varying(network));
  for (int64_t length = network.max_length; length >= network.least_length; length--) {
    Model fresh = Compiled(Varying(network));
    EXPECT_EQ(fingerprint(used, length), fingerprint(fresh, length)) << "length " << length;
  }
}

// Each of the 16 chunks that the sequence is cut into has one, two or three steps.
TEST(Lengths, FitTheLeastBudgetOfALongRecurrence) {
  ExpectAllSizesFit(kSettings +
                        "[Model] batch_size=1 max_length=37 [in] type=input input_shape=length:3 [a] type=rnn unit=24 "
                        "[loss] type=mse",
                    1);
}

// The request leaves no room for a program of its own, so that only the reused plan can serve.
TEST_P(EveryLength, CanReuseThePlanOfItsBucket) {
  const Network &network = GetParam();
  Model model = Compiled(WithLeastBudget(Varying(network)));
  nntc_session *session = SessionOf(model);
  for (const nntc_phase phase : {NNTC_PHASE_TRAIN, NNTC_PHASE_PREDICT}) {
    for (int64_t longest = network.max_length, next; longest; longest = next) {
      ASSERT_OK(nntc_next_length_bucket(&session->compiler, phase, longest, &next));
      nntc_program *plan;
      ASSERT_OK(nntc_session_fit_smaller(session, phase, {kBatchSize, longest}, &plan));
      for (int64_t length = std::max(next + 1, network.least_length); length < longest; length++) {
        SCOPED_TRACE(testing::Message() << "phase " << phase << ", length " << length << " of " << longest);
        const nntc_fit_request request = {phase, {kBatchSize, length}};
        nntc_program *&slot = session->programs[NNTC_MAX_SIZE_PROGRAMS];
        nntc_program_destroy(slot);
        ASSERT_OK(nntc_fit_smaller_sizes(&session->compiler, &request, plan, &slot));
        ASSERT_TRUE(slot);
        if (phase == NNTC_PHASE_TRAIN) continue;
        Model fixed = Compiled(Fixed(network, length));
        const Samples samples(fixed, kBatchSize, length);
        ExpectNear(samples.Predict(model).values, samples.Predict(fixed).values, 1e-5);
      }
      nntc_program_destroy(plan);
    }
  }
}

TEST_P(EveryLength, RunsWeightsThatWereTrainedAtAnother) {
  const Network &network = GetParam();
  const TempFolder folder;
  const Samples training = SamplesAt(network, network.least_length + 1);
  const Samples longer = SamplesAt(network, network.max_length + 3);
  Model trained = Compiled(Varying(network) + training.Section("train_set"));
  ASSERT_OK(trained.Train());
  ASSERT_OK(trained.Save(folder / "w.safetensors"));
  Model model = Compiled(Varying(network) + "max_length=40", NNTC_INFERENCE);
  ASSERT_OK(model.Load({folder / "w.safetensors"}));
  Model fixed = Compiled(Fixed(network, network.max_length + 3), NNTC_INFERENCE);
  fixed.SetWeights(trained.Weights());
  EXPECT_EQ(longer.Predict(model).values, longer.Predict(fixed).values);
}

// A reduction over one step is no op at all, so such a model has other ranges at that length.
TEST_P(EveryLength, IsCalibratedAndRunInIntegersAsAModelOfThatLength) {
  const Network &network = GetParam();
  const TempFolder folder;
  const std::string path = folder / "varying.safetensors", fixed_path = folder / "fixed.safetensors";
  const int64_t calibrated = network.max_length - 2;
  const Samples training = SamplesAt(network, calibrated, 30);
  const std::string keys = training.Section("train_set") + "[Model] float_islands=true";
  Model model = Compiled(Varying(network) + keys, NNTC_INFERENCE);
  Model fixed = Compiled(Fixed(network, calibrated) + keys, NNTC_INFERENCE);
  nntc_integer_options options = {sizeof options, "qint8"};
  options.flags = NNTC_INTEGER_FORCE;
  AcceptInitialWeights(model);
  AcceptInitialWeights(fixed);
  ASSERT_OK(nntc_model_quantize(model, &options, path.c_str()));
  ASSERT_OK(nntc_model_quantize(fixed, &options, fixed_path.c_str()));
  EXPECT_EQ(nntc_model_quantization(model)->output_error, nntc_model_quantization(fixed)->output_error);

  ASSERT_OK(model.Load({path}));
  for (int64_t length = network.least_length; length <= network.max_length; length++) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    Model other = Compiled(Fixed(network, length) + keys, NNTC_INFERENCE);
    const Samples samples(other, kBatchSize, length);
    if (length == 1 && (network.name == "CausalAttention" || network.name == "Distributed")) {
      EXPECT_FAILS(other.Load({fixed_path}), NNTC_BAD_DATA, "range' is missing");
      EXPECT_FAILS(samples.TryPredict(model), NNTC_BAD_DATA, "at a length of 1 the model runs other ops");
      continue;
    }
    ASSERT_OK(other.Load({fixed_path}));
    EXPECT_EQ(samples.Predict(model).values, samples.Predict(other).values);
  }
}

TEST(Lengths, AnAdapterThatWasTrainedAtOneRunsAtAnother) {
  const TempFolder folder;
  const std::string base = folder / "base.safetensors", adapter = folder / "adapter.safetensors";
  const std::string lora = " [Model] lora_targets=q_proj,v_proj lora_rank=2 [Optimizer] learning_rate=0.5 ";
  const Samples training = SamplesAt(kTransformer, 5);
  Model plain = Compiled(Varying(kTransformer));
  AcceptInitialWeights(plain);
  ASSERT_OK(plain.Save(base));
  Model trained = Compiled(Varying(kTransformer) + lora + training.Section("train_set"));
  ASSERT_OK(trained.Load({base}));
  ASSERT_OK(trained.Train());
  ASSERT_OK(trained.Save(adapter, NNTC_SAVE_TRAINED_ONLY));

  Model model = Compiled(Varying(kTransformer) + lora, NNTC_INFERENCE);
  ASSERT_OK(model.Load({base, adapter}));
  for (const int64_t length : {1, 3, 12}) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    Model fixed = Compiled(Fixed(kTransformer, length) + lora, NNTC_INFERENCE);
    fixed.SetWeights(trained.Weights());
    const Samples samples(fixed, kBatchSize, length);
    const Floats adapted = samples.Predict(model).values;
    EXPECT_EQ(adapted, samples.Predict(fixed).values);
    EXPECT_NE(adapted, samples.Predict(plain).values);
  }
}

TEST(Lengths, TheProgramThatWasUsedLeastRecentlyGoes) {
  Model model = Compiled(Varying(kTransformer) + "max_length=100");
  const auto prepare = [&](int64_t length) {
    nntc_program *program;
    EXPECT_OK(nntc_session_prepare(SessionOf(model), NNTC_PHASE_PREDICT, {kBatchSize, length}, &program));
    return program;
  };
  const nntc_program *often_used = prepare(1);
  for (int64_t length = 2; length < 100; length++) {
    prepare(length);
    ASSERT_EQ(prepare(1), often_used);
  }
  std::vector<int64_t> kept, expected = {1};
  for (int slot = NNTC_MAX_SIZE_PROGRAMS; slot < NNTC_PROGRAM_SLOTS; slot++) {
    kept.push_back(SessionOf(model)->programs[slot]->sizes.length);
  }
  for (int64_t length = 99; expected.size() < kept.size(); length--) expected.push_back(length);
  EXPECT_EQ(kept, expected);
}

TEST(Lengths, AnOutputFileKeepsALengthOfOne) {
  Model model = Compiled(Varying(kTransformer));
  EXPECT_EQ(SamplesAt(kTransformer, 1, 3).Predict(model).shape, (Dims{3, 1, kTokens}));
  EXPECT_EQ(SamplesAt(kTransformer, 5, 3).Predict(model).shape, (Dims{3, 5, kTokens}));
}

TEST(Lengths, FloatArraysHaveTheLargest) {
  const Network &network = kNetworks[2];
  Model model = Compiled(Varying(network)), fixed = Compiled(Fixed(network, network.max_length));
  EXPECT_EQ(model.RandomStep(3, 1), fixed.RandomStep(3, 1));
  const Batch inputs = fixed.RandomBatch(NNTC_PORT_INPUT, 5, 2);
  EXPECT_EQ(model.Predict(inputs), fixed.Predict(inputs));
}

using OwnedTensor = std::unique_ptr<nntc_tensor, void (*)(nntc_tensor *)>;

OwnedTensor TensorOf(const Array &array) {
  nntc_shape shape = {static_cast<int32_t>(array.shape.size())};
  std::copy(array.shape.begin(), array.shape.end(), shape.dims);
  nntc_tensor *tensor = nullptr;
  EXPECT_OK(nntc_tensor_create(nullptr, "fp32", &shape, NNTC_ROW_MAJOR, &tensor));
  std::copy(array.values.begin(), array.values.end(), static_cast<float *>(nntc_tensor_describe(tensor)->data));
  return {tensor, nntc_tensor_destroy};
}

nntc_status TryRun(Model &model, const Array &input, Array *output) {
  const OwnedTensor x = TensorOf(input);
  nntc_tensor *inputs[] = {x.get()}, *made = nullptr;
  AcceptInitialWeights(model);
  const nntc_status status = nntc_model_run(model, inputs, &made);
  if (status != NNTC_OK) return status;
  const OwnedTensor y(made, nntc_tensor_destroy);
  const nntc_tensor_info *info = nntc_tensor_describe(made);
  const auto *values = static_cast<const float *>(info->data);
  *output = {Dims(info->shape.dims, info->shape.dims + info->shape.rank),
             Floats(values, values + nntc_shape_elements(&info->shape))};
  return NNTC_OK;
}

nntc_status TryStep(Model &model, const Array &input, const Array &label, double *loss) {
  const OwnedTensor x = TensorOf(input), y = TensorOf(label);
  nntc_tensor *inputs[] = {x.get()}, *labels[] = {y.get()};
  return nntc_model_train_tensors(model, inputs, labels, loss);
}

const Network kTagger = {"Tagger",
                         "[in] type=input input_shape=1:length:3 [a] type=fully_connected unit=6 activation=relu [b] "
                         "type=fully_connected unit=2 [loss] type=mse",
                         8, 1};

TEST(Lengths, TensorsChooseTheirsInEachCall) {
  Model model = Compiled(Varying(kTagger));
  for (const int64_t length : {5, 1, 8, 2, 5, 7}) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    Model fixed = Compiled(Fixed(kTagger, length));
    fixed.SetWeights(model.Weights());
    const Array x = RandomArray({3, length, 3}, length), y = RandomArray({3, length, 2}, length + 20);
    double loss = 0;
    ASSERT_OK(TryStep(model, x, y, &loss));
    EXPECT_EQ(loss, fixed.Step({x.values}, {y.values}));
    ExpectSameWeights(model, fixed, 0);

    const Array many = RandomArray({kBatchSize + 2, length, 3}, length + 40);
    Array output;
    ASSERT_OK(TryRun(model, many, &output));
    EXPECT_EQ(output, (Array{{kBatchSize + 2, 1, length, 2}, fixed.Predict({many.values})[0]}));
  }
  Array output;
  EXPECT_FAILS(TryRun(model, RandomArray({2, 9, 3}, 0), &output), NNTC_BAD_DATA,
               "the length is 9, but max_length is 8");
  EXPECT_FAILS(TryRun(model, RandomArray({2, 2, 6}, 0), &output), NNTC_BAD_CALL, "must be N:1:length:3");
  EXPECT_FAILS(TryStep(model, RandomArray({2, 4, 3}, 0), RandomArray({2, 5, 2}, 0), nullptr), NNTC_BAD_CALL,
               "must be N:1:4:2");
}

TEST(Lengths, QuantizationAwareTrainingCalibratesOnAShorterFirstBatch) {
  const std::string keys = "[Model] activation_dtype=qint8";
  Model model = Compiled(Varying(kTagger) + keys), fixed = Compiled(Fixed(kTagger, 3) + keys);
  const Array x = RandomArray({kBatchSize, 3, 3}, 1), y = RandomArray({kBatchSize, 3, 2}, 2);
  double loss = 0;
  ASSERT_OK(TryStep(model, x, y, &loss));
  EXPECT_EQ(loss, fixed.Step({x.values}, {y.values}));
  ExpectSameWeights(model, fixed, 0);
}

nntc_status TryCompile(const std::string &words) {
  Model model;
  model.Set(words);
  return nntc_model_compile(model, NNTC_INFERENCE);
}

TEST(Lengths, DescriptionsThatCannotVaryAreRefused) {
  const std::string in = "[Model] max_length=9 [in] type=input input_shape=1:length:4 ";
  EXPECT_FAILS(TryCompile("[Model] threads=1 [in] type=input input_shape=1:length:4"), NNTC_BAD_MODEL,
               "set [Model] max_length");
  EXPECT_FAILS(TryCompile(in + "input_shape=1:9:4"), NNTC_BAD_MODEL, "such as 1:length:32");
  EXPECT_FAILS(TryCompile(in + "input_shape=length:1:2:4"), NNTC_BAD_MODEL, "is the batch");
  EXPECT_FAILS(TryCompile(in + "input_shape=1:lengths:4"), NNTC_BAD_MODEL, "'lengths' is not a whole number");
  EXPECT_FAILS(TryCompile(in + "flatten=true [fc] type=fully_connected unit=2"), NNTC_BAD_MODEL,
               "'fc.weight' would depend on the length: 2:36 at 9, but 2:32 at 8");
  EXPECT_FAILS(TryCompile(in + "[pool] type=pooling2d pooling=max pool_size=4,1 stride=4,1 flatten=true"
                               " [fc] type=fully_connected unit=2"),
               NNTC_BAD_MODEL, "'fc.weight' would depend on the length");
  EXPECT_FAILS(TryCompile(in + "[norm] type=layer_normalization axis=2,3"), NNTC_BAD_MODEL, "depend on the length");
  EXPECT_FAILS(TryCompile(in + "[to] type=reshape target_shape=1:4:9"), NNTC_BAD_MODEL, "no length below max_length");
  EXPECT_OK(TryCompile(in + "input_shape=[Length:4] [fc] type=fully_connected unit=2 input_layers=in"
                            " input_shape=1:length:4 [rnn] type=lstm unit=2 max_timestep=9"));
}

TEST(Lengths, DataThatDoesNotFitIsRefused) {
  const TempFolder folder;
  Model model = Compiled(Varying(kTransformer));
  EXPECT_FAILS(SamplesAt(kTransformer, 13).TryPredict(model), NNTC_BAD_DATA, "the length is 13, but max_length is 12");

  const auto predict = [&](Model &predictor, const std::vector<Dims> &shapes) {
    Strings paths;
    std::vector<const char *> names;
    for (const Dims &shape : shapes) {
      paths.push_back(folder.Write(std::to_string(paths.size()) + ".npy", Npy(RandomArray(shape, 0))));
    }
    for (const std::string &path : paths) names.push_back(path.c_str());
    AcceptInitialWeights(predictor);
    return nntc_model_predict_each(predictor, names.data(), nullptr, nullptr, nullptr);
  };
  EXPECT_FAILS(predict(model, {{2, 5}, {2, 6, 6}}), NNTC_BAD_DATA, "layer 'mask' takes 1:5:5");
  Model recurrent = Compiled(Varying(kNetworks[2])), convolutional = Compiled(Varying(kNetworks[3]));
  EXPECT_FAILS(predict(recurrent, {{2, 5, 6}}), NNTC_BAD_DATA, "layer 'in' takes 1:length:3");
  EXPECT_FAILS(predict(recurrent, {{2, 1, 6}}), NNTC_BAD_DATA, "layer 'in' takes 1:length:3");
  EXPECT_FAILS(predict(convolutional, {{2, 3, 2}}), NNTC_BAD_DATA, "does not take a length of 2");
}

}  // namespace
