// Integer models from end to end. The oracle for one layer is the float layer, given the same rounded inputs and
// weights.
#include <cmath>

#include "nntrainer.h"
#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

const char *const kTypes[] = {"qint8", "uint8", "qint16"};

// Worked out from docs/integer.md.
struct Grid {
  Grid(const std::string &type, const Floats &range, const std::string &rule = "") {
    const bool wide = type == "qint16";
    scale = static_cast<float>(wide ? std::max(-range[0], range[1]) / 32767. : (double{range[1]} - range[0]) / 255);
    low = wide ? -32768 : -std::round(-range[0] / scale);
    if (rule == "whole") scale = std::max(1., std::round(scale));
    if (rule == "tanh") scale = wide ? 0x1p-15 : 0x1p-7, low = wide ? -32768 : -128;
    if (rule == "sigmoid") scale = wide ? 0x1p-15 : 0x1p-8, low = wide ? -32768 : 0;
    if (rule == "softmax") scale = wide ? 1 / 32767.f : type == "uint8" ? 1 / 255.f : 0x1p-8f, low = wide ? -32768 : 0;
    high = low + (wide ? 65535 : 255);
  }
  double Code(double x) const { return std::clamp(std::round(x / scale), low, high); }
  double scale, low, high;
};

class IntegerModel : public testing::Test {
 protected:
  nntc_status Quantize(const Model &model, const char *type, const Batch &samples, int64_t count,
                       nntc_integer_options options = {}) {
    std::vector<const float *> inputs;
    for (const Floats &port : samples) inputs.push_back(port.data());
    options.struct_size = sizeof options;
    options.activations = type;
    options.inputs = inputs.data();
    options.samples = count;
    return nntc_model_quantize(model, &options, path.c_str());
  }
  Model Loaded(const std::string &words, nntc_mode mode = NNTC_INFERENCE) {
    Model model = Compiled(words, mode);
    EXPECT_OK(model.Load({path}));
    return model;
  }
  Floats Stored(const std::string &name) { return ReadTensor(path, name).Values(); }

  static Batch Samples(const Model &model, int64_t count, float low = -2, float high = 3) {
    Batch batch = model.RandomBatch(NNTC_PORT_INPUT, count, 1);
    for (Floats &port : batch) {
      for (float &x : port) x = low + x * (high - low);
    }
    return batch;
  }
  // Normalization's scales take both signs.
  static void Randomize(Model &model) {
    NamedArrays weights = model.Weights();
    uint32_t seed = 0;
    for (auto &[name, array] : weights) {
      array = RandomArray(array.shape, seed++);
      for (float &x : array.values) x += name.ends_with("running_var") ? 0.2f : -0.5f;
    }
    if (!weights.empty()) model.SetWeights(weights);
  }
  static double RelativeError(const Floats &actual, const Floats &expected) {
    double signal = 0, noise = 0;
    for (size_t i = 0; i < expected.size(); i++) {
      signal += std::pow(expected[i], 2), noise += std::pow(actual.at(i) - expected[i], 2);
    }
    return std::sqrt(noise / signal);
  }

  TempFolder folder;
  const std::string path = folder / "integer", other_path = folder / "other";
};

TEST_F(IntegerModel, EachOpIsWithinOneStepOfItsFloatFormOnTheGridOfItsRule) {
  const std::string conv = "type=conv2d filters=6 kernel_size=3,3 padding=same ",
                    two = "[Model] input_layers=a,b [b] type=input input_shape=3:5:4 [y] input_layers=a,b type=";
  const std::string norm = "type=batch_normalization ",
                    pool = "[y] type=pooling2d pool_size=3,2 stride=2,2 padding=1,1 pooling=";
  const std::pair<std::string, std::string> cases[] = {
      {"[y] " + conv, ""},
      {"[y] " + conv + "groups=3 stride=2,1 activation=relu6", ""},
      {"[c] " + conv + "[n] " + norm + "activation=relu [y] type=clip min=-1 max=0.4", ""},
      {"[y] type=depthwiseconv2d kernel_size=2,3 activation=relu", ""},
      {"[r] type=reshape target_shape=6:1:10 [y] type=conv1d filters=2 kernel_size=3", "late"},
      {"[y] type=fully_connected unit=7", ""},
      {"[c] type=fully_connected unit=7 [y] " + norm + "axis=3 activation=relu", ""},
      {"[y] " + norm + "activation=relu6", ""},
      {"[y] type=clip min=0.5 max=1", ""},
      {two + "addition activation=relu", ""},
      {two + "subtract [a] input_shape=3:5:4", ""},
      {two + "multiply [b] input_shape=3:1:1", ""},
      {two + "concat axis=1", ""},
      {two + "concat axis=3 input_layers=a,b,a", ""},
      {two + "floor_div", "whole"},
      {two + "floor_mod", "whole"},
      {"[y] type=floor", "whole"},
      {"[y] type=ceil", "whole"},
      {"[y] type=activation activation=gelu", ""},
      {"[y] type=negative", ""},
      {"[y] type=activation activation=sigmoid", "sigmoid"},
      {"[y] type=activation activation=tanh", "tanh"},
      {"[y] type=activation activation=softmax", "softmax"},
      {pool + "max", "input"},
      {pool + "average", "input"},
      {"[p] type=pooling2d pooling=global_max [y] type=upsample2d upsample=nearest kernel_size=2,2", "input"},
      {"[p] type=pooling2d pooling=max pool_size=2,2 [q] type=permute direction=3,1,2 [y] type=slice axis=2 "
       "start_index=2 end_index=3",
       "input"},
  };
  for (const auto &[layers, rule] : cases) {
    for (const std::string type : kTypes) {
      SCOPED_TRACE(layers + " in " + type);
      const std::string words = "[Model] batch_size=5 [a] type=input input_shape=3:5:4 " + layers;
      Model model = Compiled(words, NNTC_INFERENCE);
      Randomize(model);
      Batch inputs = Samples(model, 7);
      // Divisors stay clear of zero, and the second input has another scale.
      for (size_t i = 0; inputs.size() > 1 && i < inputs[1].size(); i++) {
        inputs[1][i] = 1.7f * inputs[1][i] + (inputs[1][i] < 0 ? -0.1f : 0.1f);
      }
      ASSERT_OK(Quantize(model, type.c_str(), inputs, 7, {.flags = NNTC_INTEGER_UNIFORM | NNTC_INTEGER_FORCE}));
      const Floats actual = Loaded(words).Predict(inputs)[0];

      const Strings names = rule == "late" ? Strings{"r"} : model.PortNames(NNTC_PORT_INPUT);
      for (size_t port = 0; port < inputs.size(); port++) {
        const Grid grid(type, Stored(layers.ends_with("3:1:1") && port ? "y.range" : names[port] + ".range"));
        for (float &x : inputs[port]) x = static_cast<float>(grid.Code(x) * grid.scale);
      }
      const Floats expected = Loaded(words + " [Model] activation_dtype=fp32").Predict(inputs)[0];
      const bool observed = rule.empty() || rule == "whole" || rule == "late";
      const Grid grid(type, Stored(!observed ? "a.range" : layers.ends_with("3:1:1") ? "y.range2" : "y.range"), rule);
      size_t differing = 0;
      for (size_t i = 0; i < expected.size(); i++) {
        ASSERT_NEAR(actual[i] / grid.scale, grid.Code(actual[i]), 0.01) << i;
        ASSERT_NEAR(grid.Code(actual[i]), grid.Code(expected[i]), 1) << i;
        differing += grid.Code(actual[i]) != grid.Code(expected[i]);
      }
      EXPECT_LE(differing, expected.size() / (type == "qint16" || layers.ends_with("average") ? 2 : 20));
    }
  }
}

TEST(Clip, AndRelu6KeepValuesWithinTheirBounds) {
  const std::string start = "[Model] batch_size=1 [y] input_shape=4 type=";
  const Batch x = {{-3, -0.5, 2, 9}};
  EXPECT_EQ(Compiled(start + "activation activation=relu6", NNTC_INFERENCE).Predict(x)[0], (Floats{0, 0, 2, 6}));
  EXPECT_EQ(Compiled(start + "clip min=-1", NNTC_INFERENCE).Predict(x)[0], (Floats{-1, -0.5, 2, 9}));
  EXPECT_EQ(Compiled(start + "clip max=1", NNTC_INFERENCE).Predict(x)[0], (Floats{-3, -0.5, 1, 1}));
}

TEST_F(IntegerModel, AveragesRoundAwayFromZero) {
  const std::string words =
      "[Model] batch_size=2 [a] type=input input_shape=1:5:4 [y] type=pooling2d pooling=average pool_size=1,4";
  const Batch codes = {{1, 2, 3, 4, -1, -2, -3, -4, 1, 2, 2, 2, -128, -127, -128, -127, 127, 127, 127, 127}};
  ASSERT_OK(Quantize(Compiled(words, NNTC_INFERENCE), "qint8", codes, 1, {.flags = NNTC_INTEGER_UNIFORM}));
  EXPECT_EQ(Loaded(words).Predict(codes)[0], (Floats{3, -3, 2, -128, 127}));
}

TEST_F(IntegerModel, ABiasOutweighsTinyWeightsWithoutOverflowing) {
  const std::string words = "[Model] batch_size=2 [y] type=fully_connected input_shape=3 unit=2";
  for (const char *type : kTypes) {
    for (float size : {1.f, 1e-6f}) {
      Model model = Compiled(words, NNTC_INFERENCE);
      model.SetWeights({{"y.weight", {{2, 3}, Floats(6, 1e-9f)}}, {"y.bias", {{2}, {1, 0.4f}}}});
      const Batch inputs = Samples(model, 8, 0, size);
      ASSERT_OK(Quantize(model, type, inputs, 8));
      const Floats outputs = Loaded(words).Predict(inputs)[0];
      EXPECT_NEAR(outputs[0], 1, 1e-6) << type;
      EXPECT_NEAR(outputs[1], 0.4, 2e-5) << type;
    }
  }
}

const std::string kNetwork =
    "[Model] batch_size=8 loss=mse [Optimizer] type=adam learning_rate=0.01 [in] type=input input_shape=2:8:8 "
    "[c1] type=conv2d filters=16 kernel_size=3,3 padding=same [n1] type=batch_normalization activation=relu "
    "[c2] type=conv2d filters=16 kernel_size=3,3 padding=same activation=tanh [sum] type=addition input_layers=n1,c2 "
    "[pool] type=pooling2d pooling=max pool_size=2,2 stride=2,2 flatten=true [drop] type=dropout dropout_rate=0.1 "
    "[head] type=fully_connected unit=3 ";
const std::string kFrozen = "[c1] trainable=false [n1] trainable=false [c2] trainable=false ";

TEST_F(IntegerModel, GivesTheSameBitsOnEveryInstructionSetInLessMemoryAndReportsItsNoise) {
  Model model = Compiled(kNetwork);
  const Batch inputs = Samples(model, 20);
  const Floats floats = model.Predict(inputs)[0];
  ASSERT_OK(model.Save(other_path));
  for (const char *type : kTypes) {
    ASSERT_OK(Quantize(model, type, inputs, 20));
    EXPECT_EQ(model.Predict(inputs)[0], floats);
    Model integer = Compiled(kNetwork, NNTC_INFERENCE);
    const nntc_plan_info *plan = nntc_model_plan(integer);
    const size_t float_state = plan->state_bytes;
    ASSERT_OK(integer.Load({path}));
    EXPECT_LT(plan->state_bytes, float_state / 2);
    const Floats outputs = integer.Predict(inputs)[0];
    EXPECT_EQ(
        Loaded(kNetwork + "[Model] isa=portable threads=3 batch_size=3 memory_optimization=false").Predict(inputs)[0],
        outputs);

    Strings names;
    for (size_t i = 0; nntc_model_quantized_layer(model, i); i++) {
      names.push_back(nntc_model_quantized_layer(model, i)->name);
    }
    ASSERT_EQ(names, (Strings{"n1", "c2", "sum", "pool", "head"}));
    EXPECT_NEAR(nntc_model_quantized_layer(model, 4)->signal_to_noise, -20 * std::log10(RelativeError(outputs, floats)),
                0.01);
    EXPECT_LT(RelativeError(outputs, floats), 0.03);

    ASSERT_OK(integer.Save(folder / "again"));
    EXPECT_EQ(folder.Read("again"), folder.Read("integer"));
    EXPECT_FAILS(integer.Load({folder.Write("few", Safetensors({{"c1.bias", RandomArray({16}, 0)}}))}), NNTC_BAD_DATA,
                 "is missing");
    EXPECT_EQ(integer.Predict(inputs)[0], outputs);
    ASSERT_OK(integer.Load({other_path}));
    EXPECT_EQ(integer.Predict(inputs)[0], floats);
  }
  EXPECT_FAILS(Compiled(kNetwork + "[Model] activation_dtype=qint8", NNTC_INFERENCE).Load({other_path}), NNTC_BAD_DATA,
               "'in.range' is missing");
}

TEST_F(IntegerModel, RobustCalibrationsLeaveOutAnOutlier) {
  const std::string words = "[Model] batch_size=100 [a] type=input input_shape=2000 [y] type=negative";
  Model model = Compiled(words, NNTC_INFERENCE);
  Batch inputs = Samples(model, 200, -1, 1);
  inputs[0][5] = 30;
  Floats highs;
  for (nntc_calibration method : {NNTC_CALIBRATE_MIN_MAX, NNTC_CALIBRATE_PERCENTILE, NNTC_CALIBRATE_LEAST_ERROR}) {
    ASSERT_OK(Quantize(model, "qint8", inputs, 200, {.calibration = method}));
    EXPECT_NEAR(Stored("a.range")[0], -1, 0.1);
    highs.push_back(Stored("a.range")[1]);
  }
  EXPECT_EQ(highs[0], 30);
  EXPECT_NEAR(highs[1], 1, 0.02);
  const double k = 4e5 / (12 * 255 * 255);  // The error is k (high + 1)^2 + (30 - high)^2.
  EXPECT_NEAR(highs[2], (30 - k) / (1 + k), 0.5);
  inputs[0][2001] = NAN;
  EXPECT_FAILS(Quantize(model, "qint8", inputs, 200), NNTC_BAD_DATA, "sample 1");
  EXPECT_FAILS(Quantize(model, "fp32", inputs, 200), NNTC_BAD_CALL, "qint8, uint8 or qint16");
}

TEST_F(IntegerModel, AnOpWithNoKernelIsNamedUnlessIslandsAreAllowed) {
  const std::string words =
      "[Model] batch_size=2 [a] type=fully_connected input_shape=6 unit=9 [odd] type=layer_normalization axis=3 [b] "
      "type=fully_connected unit=2 ";
  Model strict = Compiled(words, NNTC_INFERENCE),
        model = Compiled(words + "[Model] float_islands=true", NNTC_INFERENCE);
  const Batch inputs = Samples(model, 30);
  EXPECT_FAILS(Quantize(strict, "qint8", inputs, 30), NNTC_BAD_MODEL, "[odd]: layer_norm has no integer kernel");
  EXPECT_EQ(folder.Names(), Strings{});
  ASSERT_OK(Quantize(model, "qint8", inputs, 30));
  for (size_t i = 0; i < 3; i++) EXPECT_EQ(nntc_model_quantized_layer(model, i)->is_float_island, i == 1);
  EXPECT_LT(RelativeError(Loaded(words).Predict(inputs)[0], model.Predict(inputs)[0]), 0.03);
}

TEST_F(IntegerModel, IndicesAreNeverRounded) {
  const std::string embed = " [e] type=embedding in_dim=2000 out_dim=3 ";
  for (const std::string &layers :
       {"[j] type=concat axis=3 input_layers=a,a" + embed, "[j] type=addition input_layers=a,a" + embed,
        "[n] type=negative [j] type=permute direction=1,3,2 input_layers=a [r] type=flatten" + embed +
            "[z] type=subtract input_layers=n,n [y] type=addition input_layers=e,z",
        std::string("[w] type=weight dim=1:1:2000 [j] type=addition input_layers=a,a [e] type=gather axis=3 "
                    "input_layers=w,j")}) {
    const std::string words =
        "[Model] batch_size=4 float_islands=true [a] type=input input_shape=3 " + layers + " [out] type=negative";
    Model model = Compiled(words, NNTC_INFERENCE);
    Randomize(model);
    Batch inputs = Samples(model, 9, 0, 999);
    for (float &x : inputs[0]) x = std::floor(x);
    ASSERT_OK(Quantize(model, "qint8", inputs, 9));
    EXPECT_LT(RelativeError(Loaded(words).Predict(inputs)[0], model.Predict(inputs)[0]), 0.02) << layers;
  }
}

TEST_F(IntegerModel, AFloatHeadTrainsOnAnIntegerBackbone) {
  const std::string words = kNetwork + kFrozen + "[drop] dropout_rate=0 ";
  const Model base = Compiled(kNetwork);
  const Batch inputs = Samples(base, 8), labels = base.RandomBatch(NNTC_PORT_LABEL, 8, 2);
  ASSERT_OK(Quantize(base, "qint8", inputs, 8));
  Model model = Loaded(words, NNTC_TRAINING);

  // The head alone, on the features of the integer model, learns the same.
  const Batch features = Loaded(kNetwork.substr(0, kNetwork.find("[drop]"))).Predict(inputs);
  Model head = Compiled(
      "[Model] batch_size=8 loss=mse [Optimizer] type=adam learning_rate=0.01 [head] type=fully_connected "
      "input_shape=256 unit=3");
  ASSERT_OK(head.Load({path}));
  for (int step = 0; step < 5; step++) EXPECT_EQ(model.Step(inputs, labels), head.Step(features, labels));

  ASSERT_OK(model.Save(other_path, NNTC_SAVE_TRAINED_ONLY));
  Model deployed = Compiled(words, NNTC_INFERENCE);
  ASSERT_OK(deployed.Load({path, other_path}));
  EXPECT_EQ(deployed.Predict(inputs), head.Predict(features));

  ASSERT_OK(Quantize(Compiled(kNetwork + "[Model] seed=7"), "qint8", inputs, 8));
  EXPECT_FAILS(deployed.Load({path, other_path}), NNTC_BAD_DATA, "trained on another base");
}

TEST_F(IntegerModel, TheBackboneEndsBeforeALayerWhoseNormalizationTrains) {
  for (const std::string between : {"", "[d] type=dropout dropout_rate=0.01 "}) {
    const std::string words =
        "[Model] batch_size=4 loss=mse [Optimizer] type=sgd learning_rate=0.01 [a] type=conv2d input_shape=2:3:3 "
        "filters=3 kernel_size=2,2 trainable=false [c] type=conv2d filters=3 kernel_size=1,1 trainable=false " +
        between + "[n] type=batch_normalization";
    Model floats = Compiled(words);
    const Batch inputs = Samples(floats, 4), labels = floats.RandomBatch(NNTC_PORT_LABEL, 4, 2);
    ASSERT_OK(Quantize(floats, "qint8", inputs, 4));
    Model model = Loaded(words, NNTC_TRAINING);
    EXPECT_NEAR(model.Step(inputs, labels), floats.Step(inputs, labels), 0.02);
    ASSERT_OK(model.Save(path));
    EXPECT_EQ(Stored("a.range2").size(), 2u);
    EXPECT_LT(RelativeError(Loaded(words).Predict(inputs)[0], model.Predict(inputs)[0]), 0.02);
  }
}

TEST_F(IntegerModel, ADropoutMayPartAFrozenLayerFromItsRelu) {
  for (const std::string between : {"", "[f] type=flatten ", "[e] type=dropout dropout_rate=0.2 "}) {
    const std::string words =
        "[Model] batch_size=4 loss=mse [Optimizer] type=sgd learning_rate=0.01 [a] type=fully_connected "
        "input_shape=1:2:3 unit=8 trainable=false " +
        between +
        "[d] type=dropout dropout_rate=0.3 [r] type=activation activation=relu [y] type=fully_connected unit=2";
    Model floats = Compiled(words);
    const Batch inputs = Samples(floats, 4), labels = floats.RandomBatch(NNTC_PORT_LABEL, 4, 2);
    ASSERT_OK(Quantize(floats, "qint8", inputs, 4));
    Model model = Loaded(words, NNTC_TRAINING);
    for (int step = 0; step < 3; step++) {
      EXPECT_NEAR(model.Step(inputs, labels) / floats.Step(inputs, labels), 1, 0.02) << between;
    }
    EXPECT_LT(RelativeError(model.Predict(inputs)[0], floats.Predict(inputs)[0]), 0.03) << between;
  }
}

TEST_F(IntegerModel, AHeadGrowsOnAnIntegerBackboneWhoseExtentIsFixed) {
  const Model base = Compiled(kNetwork);
  const Batch inputs = Samples(base, 1);
  ASSERT_OK(Quantize(base, "qint8", inputs, 1));
  Model model = Loaded(kNetwork + kFrozen, NNTC_TRAINING);
  const Floats before = model.Predict(inputs)[0];
  const char *const head = "head", *const inner = "c2";
  EXPECT_FAILS(nntc_model_set_trainable(model, &head, 1, false), NNTC_BAD_CALL, "freeze layers before loading");
  EXPECT_FAILS(nntc_model_set_trainable(model, &inner, 1, true), NNTC_BAD_CALL, "would lose 'c2.range'");
  ASSERT_OK(nntc_model_add_classes(model, head, 1));
  const Floats after = model.Predict(inputs)[0];
  ASSERT_EQ(after.size(), 4u);
  EXPECT_LT(RelativeError(after, before), 1e-6);
}

TEST_F(IntegerModel, TheNntrainerApiKeepsTheBackboneInIntegersAtAnotherBatchSize) {
  const std::string words =
      "[Model] batch_size=4 loss=mse [Optimizer] type=sgd learning_rate=0.1 [train_set] type=file path=" +
      folder.Write("data", std::string(sizeof(float) * 4 * (3 + 2), '\0')) +
      " [a] type=fully_connected input_shape=3 unit=5 trainable=false [y] type=fully_connected unit=2";
  const Model base = Compiled(words);
  ASSERT_OK(Quantize(base, "qint8", Samples(base, 4), 4));
  const std::string ini = folder.Write("m.ini", IniText(words)),
                    tuned = folder.Write("tuned.safetensors", folder.Read("integer"));
  ml_train_model_h model;
  ASSERT_EQ(ml_train_model_construct_with_conf(ini.c_str(), &model), 0) << nntc_last_error();
  EXPECT_EQ(ml_train_model_compile(model, nullptr), 0) << nntc_last_error();
  EXPECT_EQ(ml_train_model_load(model, tuned.c_str(), ML_TRAIN_MODEL_FORMAT_BIN), 0) << nntc_last_error();
  EXPECT_EQ(ml_train_model_run(model, "batch_size=2", nullptr), 0) << nntc_last_error();
  EXPECT_EQ(ml_train_model_save(model, tuned.c_str(), ML_TRAIN_MODEL_FORMAT_BIN), 0) << nntc_last_error();
  EXPECT_EQ(ml_train_model_destroy(model), 0);
  EXPECT_EQ(ReadTensor(tuned, "a.range2").Values(), Stored("a.range2"));
}

TEST_F(IntegerModel, TrainingSimulatesWhatIsSavedAndBeatsPlainQuantization) {
  const std::string four_bits =
      kNetwork +
      "[drop] dropout_rate=0.001 [n1] momentum=0.5 [Optimizer] learning_rate=0.001 [Model] save_dtype=qint4 ";
  Model plain = Compiled(four_bits);
  const Batch inputs = Samples(plain, 8), labels = plain.RandomBatch(NNTC_PORT_LABEL, 8, 2);
  for (int step = 0; step < 200; step++) plain.Step(inputs, labels);
  ASSERT_OK(nntc_model_save_weights(plain, other_path.c_str(), "fp32", 0));
  ASSERT_OK(Quantize(plain, "qint8", inputs, 8, {.flags = NNTC_INTEGER_FORCE}));
  const double plain_error = RelativeError(Loaded(kNetwork).Predict(inputs)[0], labels[0]);

  Model aware = Compiled(four_bits + "activation_dtype=qint8 [Optimizer] learning_rate=2e-5");
  ASSERT_OK(aware.Load({other_path}));
  float unused[3], *outputs = unused;
  const float *first = inputs[0].data();
  EXPECT_FAILS(nntc_model_predict(aware, 1, &first, &outputs), NNTC_BAD_DATA, "not calibrated");
  for (int step = 0; step < 200; step++) aware.Step(inputs, labels);
  ASSERT_OK(aware.Save(path));
  EXPECT_STREQ(ReadTensor(path, "c2.weight").Info().dtype, "qint4");
  const Floats integer = Loaded(kNetwork).Predict(inputs)[0];
  EXPECT_LT(RelativeError(integer, aware.Predict(inputs)[0]), 0.02);
  EXPECT_LT(RelativeError(integer, labels[0]), 0.7 * plain_error);
}

TEST_F(IntegerModel, ASimulationIsNeitherSavedUncalibratedNorResumedInFloats) {
  const std::string words = kNetwork + "[Model] activation_dtype=qint8";
  Model aware = Compiled(words), resumed = Compiled(words);
  EXPECT_FAILS(aware.Save(path), NNTC_BAD_CALL, "'in.range' is not calibrated");
  EXPECT_EQ(folder.Names(), Strings{});
  aware.RandomStep(8, 1);
  ASSERT_OK(nntc_model_save_checkpoint(aware, path.c_str()));
  EXPECT_FAILS(nntc_model_resume(Compiled(kNetwork), path.c_str()), NNTC_BAD_DATA, "its run simulates qint8");
  ASSERT_OK(nntc_model_resume(resumed, path.c_str()));
  EXPECT_EQ(resumed.RandomStep(8, 2), aware.RandomStep(8, 2));
}

TEST_F(IntegerModel, ASimulationThatIsResumedInOtherDtypesSaysSo) {
  const std::string words = kNetwork + "[Model] activation_dtype=qint8 save_dtype=qint4 ";
  Model aware = Compiled(words);
  aware.RandomStep(8, 1);
  ASSERT_OK(nntc_model_save_checkpoint(aware, path.c_str()));
  for (const std::string change : {"", "save_dtype=qint8", "activation_dtype=uint8", "[c2] save_dtype=qint8"}) {
    const LoggingContext context;
    ASSERT_OK(nntc_model_resume(Compiled(words + change, NNTC_TRAINING, context), path.c_str()));
    EXPECT_EQ(context.log.find("simulated another") != std::string::npos, !change.empty()) << change;
  }
}

TEST_F(IntegerModel, TrainingSimulatesAPoolingBehindANormalization) {
  const std::string words =
      "[Model] batch_size=4 loss=mse [Optimizer] learning_rate=1e-4 "
      "[c] type=conv2d input_shape=2:6:6 filters=4 kernel_size=3,3 [n] type=batch_normalization activation=relu "
      "momentum=0.5 [p] type=pooling2d pooling=max pool_size=2,2 stride=2,2 ";
  Model aware = Compiled(words + "[Model] activation_dtype=qint8");
  const Batch inputs = Samples(aware, 4), labels = aware.RandomBatch(NNTC_PORT_LABEL, 4, 2);
  for (int step = 0; step < 20; step++) aware.Step(inputs, labels);
  ASSERT_OK(aware.Save(path));
  EXPECT_LT(RelativeError(Loaded(words).Predict(inputs)[0], aware.Predict(inputs)[0]), 0.02);
}

TEST_F(IntegerModel, AFailedAllocationLeaksNothingAndLeavesTheModelAsItWas) {
  const std::string words =
      "[Model] batch_size=2 threads=1 [a] type=fully_connected input_shape=4 unit=3 activation=relu [b] type=negative";
  LimitedContext context;
  Model model = Compiled(words, NNTC_INFERENCE, &context);
  const Batch inputs = Samples(model, 2), floats = model.Predict(inputs);
  nntc_status status = NNTC_NO_MEMORY;
  for (int grants = 0; status != NNTC_OK; grants++) {
    ASSERT_EQ(status, NNTC_NO_MEMORY) << nntc_last_error();
    ASSERT_EQ(model.Predict(inputs), floats);
    context.grants_left = grants;
    status = Quantize(model, "qint8", inputs, 2, {.calibration = NNTC_CALIBRATE_PERCENTILE});
    if (status == NNTC_OK) status = model.Load({path});
    context.grants_left = INT_MAX;
  }
  EXPECT_EQ(model.Predict(inputs), Loaded(words).Predict(inputs));
}

TEST_F(IntegerModel, AConstantIsQuantizedAsAWhole) {
  const std::string words =
      "[Model] batch_size=2 [a] type=input input_shape=3 [w] type=weight dim=1:1:3 [y] type=multiply input_layers=a,w";
  for (const char *type : kTypes) {
    Model model = Compiled(words, NNTC_INFERENCE);
    NamedArrays weights = model.Weights();
    weights.begin()->second.values = {-1, 0.3f, 3};
    model.SetWeights(weights);
    const Batch inputs = Samples(model, 9);
    ASSERT_OK(Quantize(model, type, inputs, 9));
    EXPECT_EQ(Stored("w.range"), (Floats{-1, 3}));
    EXPECT_LT(RelativeError(Loaded(words).Predict(inputs)[0], model.Predict(inputs)[0]),
              type == kTypes[2] ? 1e-4 : 0.01);
  }
}

TEST_F(IntegerModel, FewRowsMultiplyStraightFromEncodedWeights) {
  for (const std::string dtype : {"q8_0", "q4_0", "bcq1", "bcq3", "bcq4:group40"}) {
    for (const std::string isa : {"", " isa=portable threads=3"}) {
      const std::string words =
          "[y] type=fully_connected input_shape=416 unit=131 activation=relu bias_initializer=ones [Model] "
          "batch_size=3" +
          isa;
      Model held = Compiled(words + " [y] weight_dtype=" + dtype, NNTC_INFERENCE);
      ASSERT_OK(held.Save(path));
      const Batch inputs = Samples(held, 4);
      EXPECT_LT(RelativeError(held.Predict(inputs)[0], Loaded(words).Predict(inputs)[0]), 1e-6) << dtype << isa;
    }
  }
}

TEST(IntegerFile, OfVersionTwoStillGivesTheSameBits) {
  const std::string path = NNTC_SOURCE_DIR "/test/api/formats/version2.safetensors";
  Model model = Compiled(
      "[Model] batch_size=2 [c] type=conv2d input_shape=1:2:3 filters=2 kernel_size=2,2 [n] type=batch_normalization "
      "activation=relu flatten=true [y] type=fully_connected unit=3 activation=softmax",
      NNTC_INFERENCE);
  ASSERT_OK(model.Load({path}));
  EXPECT_EQ(model.Predict({{1, -1, 0.5, 2, 0, -2}})[0], (Floats{84 / 256.f, 123 / 256.f, 49 / 256.f}));
}

}  // namespace
