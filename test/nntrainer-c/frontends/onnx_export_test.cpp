// Exported files are read here by the format's specification, and run by the importer. benchmarks/onnx_export.py runs
// the same models in ONNX Runtime.
#include <fstream>
#include <sstream>

#include "test/support/imported.h"
#include "test/support/limited_context.h"
#include "test/support/ops_run.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
#include "nntrainer-c/model/export.h"
}

namespace onnx_file {
namespace exported {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

uint64_t TakeVarint(const std::string &bytes, size_t &at) {
  uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.at(at++));
    number |= static_cast<uint64_t>(byte & 127) << shift;
    if (byte < 128) return number;
  }
}

// The values of one field of a message. Numbers come as text.
Strings FieldsOf(const std::string &message, uint64_t tag) {
  Strings values;
  for (size_t at = 0; at < message.size();) {
    const uint64_t key = TakeVarint(message, at), number = key % 8 == 5 ? 4 : TakeVarint(message, at);
    if (key / 8 == tag) values.push_back(key % 8 ? message.substr(at, number) : std::to_string(number));
    if (key % 8) at += number;
  }
  return values;
}

std::string FieldAt(std::string message, const std::vector<uint64_t> &tags) {
  for (uint64_t tag : tags) message = FieldsOf(message, tag).at(0);
  return message;
}

struct File {
  std::string bytes;

  Strings Operators() const {
    Strings types;
    for (const std::string &node : FieldsOf(FieldAt(bytes, {7}), 1)) types.push_back(FieldAt(node, {4}));
    return types;
  }

  // Such as "x 1 batch 3", with the element type after the name. The tag is 11 for inputs, and 12 for outputs.
  Strings Ports(uint64_t tag) const {
    Strings ports;
    for (const std::string &port : FieldsOf(FieldAt(bytes, {7}), tag)) {
      std::string text = FieldAt(port, {1}) + " " + FieldAt(port, {2, 1, 1});
      for (const std::string &size : FieldsOf(FieldAt(port, {2, 1, 2}), 1)) {
        text += " " + (size.empty() ? "any" : FieldAt(size, {FieldsOf(size, 1).empty() ? 2U : 1U}));
      }
      ports.push_back(text);
    }
    return ports;
  }

  std::map<std::string, int> InitializerTypes() const {
    std::map<std::string, int> types;
    for (const std::string &t : FieldsOf(FieldAt(bytes, {7}), 5)) types[FieldAt(t, {8})] = std::stoi(FieldAt(t, {2}));
    return types;
  }

  std::string Metadata(const std::string &key) const {
    for (const std::string &entry : FieldsOf(bytes, 14)) {
      if (FieldAt(entry, {1}) == key) return FieldAt(entry, {2});
    }
    return "missing";
  }
};

std::map<std::string, std::string> ListedModels() {
  std::ifstream lines(NNTC_SOURCE_DIR "/test/nntrainer-c/frontends/export_models.txt");
  std::map<std::string, std::string> models;
  for (std::string name, words; lines >> name && std::getline(lines, words);) {
    if (name != "#") models[name] = words + " ";
  }
  return models;
}

Model WithRandomWeights(const std::string &words, const nntc_context *context = nullptr) {
  Model model = Compiled("[Model] batch_size=4 " + words, NNTC_INFERENCE, context);
  for (size_t i = 0; const nntc_weight_info *weight = nntc_model_weight(model, i); i++) {
    const std::string name = weight->name;
    const bool is_positive = name.find("running_var") != name.npos || name.find("num_samples") != name.npos;
    const Floats values = Dice(i + 1).Uniform(weight->elements, is_positive ? 0.5 : -0.7, 0.7);
    Must(nntc_model_set_weight(model, name.c_str(), values.data(), static_cast<int64_t>(values.size())));
  }
  return model;
}

// Fills the inputs as export_models.txt says, in the shapes that the file declares.
std::vector<Array> InputsFor(const File &file, int64_t batch, int64_t length) {
  std::vector<Array> inputs;
  for (const std::string &port : file.Ports(11)) {
    std::istringstream words(port);
    std::string name, type;
    Dims shape;
    words >> name >> type;
    for (std::string size; words >> size;)
      shape.push_back(size == "batch" ? batch : size == "length" ? length : std::stoll(size));
    const bool is_whole = name == "ids" || name == "count";
    const double low = name == "ids" ? 0 : name == "count" ? 1 : name == "positive" ? 0.5 : -2;
    inputs.push_back(Drawn(shape, inputs.size() + 7, low, is_whole ? low + 3 : name == "positive" ? 1.5 : 2));
    for (float &value : inputs.back().values) value = is_whole ? std::floor(value) : value;
  }
  return inputs;
}

Floats AllOutputs(const Model &model, const std::vector<Array> &inputs) {
  std::vector<::Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const Array &input : inputs) tensors.push_back(::Tensor::Of(input.shape, input.values));
  const std::vector<nntc_tensor *> pointers(tensors.begin(), tensors.end());
  std::vector<nntc_tensor *> made(model.PortNames(NNTC_PORT_OUTPUT).size());
  Must(nntc_model_run(model, pointers.data(), made.data()));
  Floats all;
  for (const ::Tensor &output : std::vector<::Tensor>(made.begin(), made.end())) {
    for (float value : output.Values()) all.push_back(value);
  }
  return all;
}

class OnnxExport : public testing::Test {
 protected:
  File Export(const Model &model) {
    Must(nntc_model_export(model, path.c_str(), nullptr));
    return {folder.Read("model.onnx")};
  }

  Model Reimported(const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) const {
    Model model;
    const nntc_file file = nntc_file_at(path.c_str());
    Must(nntc_model_read(model, &file));
    model.Set("[Model] batch_size=5 " + words);
    model.Compile(mode);
    return model;
  }

  // The batch size and the length are not those that the model was compiled for.
  void ExpectRoundTrip(const Model &model, double tolerance = 2e-5) {
    const File file = Export(model);
    const char *longest = nntc_model_get(model, "Model", "max_length");
    const Model imported = Reimported(longest ? "max_length=" + std::string(longest) : "");
    for (int64_t batch : {1, 5}) {
      const std::vector<Array> inputs = InputsFor(file, batch, longest ? std::stoll(longest) - batch : 0);
      const Floats expected = AllOutputs(model, inputs);
      float largest = 0;
      for (float value : expected) largest = std::max(largest, std::abs(value));
      EXPECT_THAT(AllOutputs(imported, inputs), testing::Pointwise(testing::FloatNear(tolerance * largest), expected));
    }
  }

  void Quantize(Model &model, const char *activations) {
    const char *longest = nntc_model_get(model, "Model", "max_length");
    const std::vector<Array> samples = InputsFor(Export(model), 16, longest ? std::stoll(longest) : 0);
    std::vector<const float *> pointers;
    pointers.reserve(samples.size());
    for (const Array &input : samples) pointers.push_back(input.values.data());
    nntc_integer_options options = {sizeof options, activations};
    options.inputs = pointers.data();
    options.samples = 16;
    options.flags = NNTC_INTEGER_FORCE | NNTC_INTEGER_UNIFORM;
    const TempFolder other;
    Must(nntc_model_quantize(model, &options, (other / "integer").c_str()));
    Must(model.Load({other / "integer"}));
  }

  const TempFolder folder;
  const std::string path = folder / "model.onnx";
  const std::map<std::string, std::string> models = ListedModels();
};

TEST_F(OnnxExport, EveryTypeOfLayerIsAmongTheModels) {
  for (size_t i = 0; const nntc_layer_type *type = nntc_layer_type_at(i); i++) {
    EXPECT_THAT(models, Contains(testing::Pair(testing::_, HasSubstr("type=" + std::string(type->name) + " "))))
        << type->name << " needs a model in export_models.txt";
  }
}

TEST_F(OnnxExport, EachModelComesBackWithItsPredictions) {
  for (const auto &[name, words] : models) {
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(ExpectRoundTrip(WithRandomWeights(words)));
  }
}

// A rounding that falls the other way moves the outputs by a few of their 255 steps.
TEST_F(OnnxExport, IntegerModelsComeBackWithTheirPredictions) {
  for (const char *name :
       {"mlp", "images", "enlarged", "arithmetic", "routing", "lstm", "adapters", "text", "signal"}) {
    for (const char *activations : {"qint8", "qint16"}) {
      SCOPED_TRACE(name + (" in " + std::string(activations)));
      Model model = WithRandomWeights("float_islands=true " + models.at(name));
      Quantize(model, activations);
      EXPECT_NO_THROW(ExpectRoundTrip(model, activations == std::string("qint8") ? 0.02 : 0.001));
    }
  }
}

TEST_F(OnnxExport, AnIntegerKernelIsOneOperatorBetweenRoundings) {
  Model model = WithRandomWeights(
      "[x] type=input input_shape=2:4:4 [c] type=conv2d filters=6 kernel_size=3,3 disable_bias=true "
      "[n] type=batch_normalization activation=relu");
  Quantize(model, "qint8");
  const File file = Export(model);
  EXPECT_THAT(file.Operators(), ElementsAre("QuantizeLinear", "DequantizeLinear", "DequantizeLinear",
                                            "DequantizeLinear", "Conv", "QuantizeLinear", "DequantizeLinear"));
  EXPECT_EQ(file.InitializerTypes().at("c.weight"), kInt8);
  EXPECT_EQ(file.InitializerTypes().at("n.bias"), kInt32);
  ExpectRoundTrip(model, 0.005);
  const Model imported = Reimported();
  EXPECT_EQ(OpsRunBy(imported, [&] { AllOutputs(imported, InputsFor(file, 2, 0)); }).count("integer_conv2d"), 1);
}

TEST_F(OnnxExport, AModelThatTrainsWithSimulatedIntegersIsQdqToo) {
  Model model = Compiled(
      "[Model] batch_size=5 loss=mse activation_dtype=qint8 [Optimizer] type=sgd learning_rate=0.1 "
      "[x] type=input input_shape=6 [a] type=fully_connected unit=5 activation=relu [y] type=fully_connected unit=3");
  model.RandomStep(5, 1);
  ExpectRoundTrip(model, 0.02);
  EXPECT_EQ(Export(model).InitializerTypes().at("a.weight"), kInt8);
}

TEST_F(OnnxExport, PortsHaveTheAxesThatPyTorchWouldGiveThem) {
  const std::vector<Strings> rows = {{"mlp", "x 1 batch 6", "l 1 batch 3"},
                                     {"one_layer", "y 1 batch 3", "y_1 1 batch 1"},
                                     {"augmented", "x 1 batch 1 4 4", "y 1 batch 2"},
                                     {"lstm", "x 1 batch 4 3", "y 1 batch 4"},
                                     {"signal", "x 1 batch 2 length", "c 1 batch 3 any"},
                                     {"text", "ids 7 batch length", "each 1 batch length 3"}};
  for (const Strings &row : rows) {
    const File file = Export(WithRandomWeights(models.at(row[0])));
    EXPECT_THAT(file.Ports(11), ElementsAre(row[1]));
    EXPECT_THAT(file.Ports(12), Contains(row[2]));
  }
}

TEST_F(OnnxExport, LayersBecomeTheStandardOperators) {
  EXPECT_THAT(Export(WithRandomWeights(models.at("mlp"))).Operators(),
              ElementsAre("Gemm", "Relu", "BatchNormalization", "Gemm", "Softmax"));
  EXPECT_THAT(Export(WithRandomWeights(models.at("steps"))).Operators(),
              testing::IsSupersetOf({"LSTM", "LSTM", "GRU"}));
  EXPECT_THAT(Export(WithRandomWeights(models.at("text"))).Operators(),
              testing::IsSupersetOf({"Gather", "LayerNormalization", "Gelu", "ReduceMean"}));
}

TEST_F(OnnxExport, WeightsKeepTheirNamesAndDtypesAndAdaptersAreMerged) {
  const File small = Export(WithRandomWeights(models.at("weight_dtypes")));
  const std::map<std::string, int> expected = {{"c.weight", kInt8},    {"a.weight", kInt8},     {"b.weight", kUint8},
                                               {"d.weight", kFloat16}, {"e.weight", kBfloat16}, {"y.weight", kFloat}};
  EXPECT_THAT(small.InitializerTypes(), testing::IsSupersetOf(expected));
  EXPECT_EQ(FieldAt(small.bytes, {8, 2}), "21");
  const File merged = Export(WithRandomWeights(models.at("adapters")));
  EXPECT_THAT(merged.InitializerTypes(), Not(Contains(testing::Key(HasSubstr("lora")))));
  EXPECT_EQ(FieldAt(merged.bytes, {8, 2}), "20");
}

TEST_F(OnnxExport, TheFileTrainsAsTheModelDoes) {
  const std::string training = "[Model] batch_size=5 loss=mse [Optimizer] type=sgd learning_rate=0.1 ";
  for (const char *name : {"lstm", "gru", "heads", "norms"}) {
    SCOPED_TRACE(name);
    Model model = Compiled(training + models.at(name));
    AcceptInitialWeights(model);
    Export(model);
    Model imported = Reimported(training, NNTC_TRAINING);
    const Batch inputs = model.RandomBatch(NNTC_PORT_INPUT, 5, 1), labels = model.RandomBatch(NNTC_PORT_LABEL, 5, 2);
    EXPECT_NEAR(imported.Step(inputs, labels), model.Step(inputs, labels), 1e-5);
    const NamedArrays expected = model.Weights(), actual = imported.Weights();
    ASSERT_EQ(actual.size(), expected.size());
    for (const auto &[weight, array] : expected) {
      if (weight.find("running_") != weight.npos) continue;
      EXPECT_EQ(actual.at(weight).shape, array.shape) << weight;
      EXPECT_THAT(actual.at(weight).values, testing::Pointwise(testing::FloatNear(1e-5f), array.values)) << weight;
    }
  }
}

TEST_F(OnnxExport, AsABackboneTheFileTrainsWithAdamByDefault) {
  Export(WithRandomWeights(models.at("lstm")));
  const std::string words = "[Model] batch_size=5 loss=mse [net] backbone=" + path;
  Model plain = Compiled(words), stated = Compiled(words + " [Optimizer] type=adam");
  plain.RandomStep(5, 1);
  stated.RandomStep(5, 1);
  EXPECT_EQ(plain.Weights(), stated.Weights());
  EXPECT_NE(plain.Weights(), Reimported().Weights());
}

void SetDoubles(const Model &model, const char *entry, const std::vector<double> &values) {
  Must(nntc_model_set_entry(model, entry, values.data(), values.size() * sizeof(double)));
}

TEST_F(OnnxExport, ImagesAreNormalizedInsideAndClassesAreNamed) {
  const Model model =
      WithRandomWeights("[x] type=input input_shape=2:1:2 [f] type=flatten [y] type=activation activation=softmax");
  SetDoubles(model, "image_mean", {0.5, 0.25});
  SetDoubles(model, "image_deviation", {0.5, 0.125});
  const char names[] = "cat\0d\"og\0emu\0fox";
  Must(nntc_model_set_entry(model, "classes", names, sizeof names));
  EXPECT_EQ(Export(model).Metadata("classes"), R"(["cat","d\"og","emu","fox"])");
  const Floats y = RunOnce(Reimported(), {{{1, 2, 2}, {0.5f, 1, 0.5f, 0}}}).values;
  const double sum = 1 + std::exp(1) + std::exp(2) + std::exp(-2);
  EXPECT_THAT(y, testing::Pointwise(testing::FloatNear(1e-6f),
                                    {1 / sum, std::exp(1) / sum, std::exp(2) / sum, std::exp(-2) / sum}));
}

// The mean of the second column is no float, and lies thousands of deviations from zero.
TEST_F(OnnxExport, ATablesColumnsAndTargetKeepTheirUnits) {
  const std::string table = folder.Write("table.csv", "a,b,price\n1,1000000,250\n2,1000001,900\n7,1000001,400\n");
  Model model = Compiled(
      "[Model] batch_size=3 epochs=2 loss=mse [Optimizer] type=sgd learning_rate=0.1 [train_set] type=csv "
      "standardize=true path=" +
      table + " [x] type=input input_shape=2 [y] type=fully_connected unit=1");
  ASSERT_OK(model.Train());
  EXPECT_EQ(Export(model).Metadata("columns"), R"(["a","b"])");
  const Array x = {{2, 2}, {1, 1000000, 5, 1000002}};
  const Floats expected = AllOutputs(model, {x});
  EXPECT_GT(std::abs(expected[0]), 20);
  EXPECT_THAT(AllOutputs(Reimported(), {x}), testing::Pointwise(testing::FloatNear(0.01f), expected));
}

TEST_F(OnnxExport, NanStandsForAMissingCellInEitherLayoutOfAWindow) {
  const std::string table = folder.Write("table.csv", "a,city,y\n1,Oslo,2\n2,Bern,9\n9,Oslo,4\n");
  const struct {
    const char *shape;
    Array missing, filled;
  } layouts[] = {
      {"1:2:3", {{1, 2, 3}, {NAN, 1, 0, 7, NAN, NAN}}, {{1, 2, 3}, {4, 1, 0, 7, 0, 1}}},
      {"3:1:2", {{1, 3, 2}, {NAN, 7, 1, NAN, 0, NAN}}, {{1, 3, 2}, {4, 7, 1, 0, 0, 1}}},
  };
  for (const auto &[shape, missing, filled] : layouts) {
    Model model = Compiled(
        "[Model] batch_size=2 loss=mse [Optimizer] type=sgd [train_set] type=csv window=2 standardize=true path=" +
        table + " [x] type=input flatten=true input_shape=" + shape + " [y] type=fully_connected unit=1");
    ASSERT_OK(model.Train());
    Export(model);
    EXPECT_THAT(RunOnce(Reimported(), {missing}).values,
                testing::Pointwise(testing::FloatNear(1e-4f), AllOutputs(model, {filled})));
  }
}

TEST_F(OnnxExport, AMaskedRowGivesZerosRatherThanNan) {
  const Model model = WithRandomWeights(models.at("heads"));
  std::vector<Array> inputs = InputsFor(Export(model), 2, 0);
  std::fill_n(inputs[2].values.begin(), 7, -INFINITY);
  EXPECT_THAT(RunOnce(Reimported(), inputs).values,
              testing::Pointwise(testing::FloatNear(1e-5f), AllOutputs(model, inputs)));
}

// The importer folds what follows from sizes, and the export must make it follow them again.
TEST_F(OnnxExport, AnImportedFileKeepsItsFreeSizesAndItsAxes) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, kFree, 2})
                            .Integers("zero", {}, {0})
                            .Integers("one", {}, {1})
                            .List("last", {-1})
                            .List("step", {-2})
                            .List("far", {-1000})
                            .List("axis", {1})
                            .Weight("w", Drawn({2, 3}, 1))
                            .Node("Shape", {"x"}, {"shape"})
                            .Node("Gather", {"shape", "zero"}, {"batch"})
                            .Node("Gather", {"shape", "one"}, {"length"})
                            .Node("Range", {"zero", "length", "one"}, {"steps"})
                            .Node("Unsqueeze", {"steps", "last"}, {"column"})
                            .Node("Cast", {"column"}, {"positions"}, Int("to", kFloat))
                            .Node("Cast", {"batch"}, {"samples"}, Int("to", kFloat))
                            .Node("Sin", {"positions"}, {"table"})
                            .Node("Add", {"x", "table"}, {"a"})
                            .Node("Add", {"a", "samples"}, {"b"})
                            .Node("Slice", {"b", "last", "far", "axis", "step"}, {"c"})
                            .Node("MatMul", {"c", "w"}, {"d"})
                            .Node("Transpose", {"d"}, {"y"}, Ints("perm", {1, 0, 2}))
                            .Output("y");
  const Model model = Imported(file, "[Model] batch_size=4 max_length=10");
  EXPECT_THAT(Export(model).Ports(12), ElementsAre("y 1 any batch 3"));
  Model imported = Reimported("max_length=10");
  for (const Dims &shape : {Dims{9, 7, 2}, Dims{1, 10, 2}, Dims{2, 1, 2}}) {
    EXPECT_TRUE(IsNear(RunOnce(imported, {Drawn(shape, 1)}), RunOnce(model, {Drawn(shape, 1)})));
  }
  EXPECT_EQ(imported.Weights().at("w"), Drawn({2, 3}, 1));
}

// Such a table for each sample, as transformers makes its masks, is folded only where it is small.
TEST_F(OnnxExport, AConstantThatIsFoldedAtSomeSizesLeavesThemFree) {
  const Model model = Imported(OnnxFile()
                                   .Input("x", {kFree, kFree, kFree})
                                   .Integers("zero", {}, {0})
                                   .Integers("one", {}, {1})
                                   .Node("Shape", {"x"}, {"shape"})
                                   .Node("Gather", {"shape", "one"}, {"length"})
                                   .Node("Range", {"zero", "length", "one"}, {"steps"})
                                   .Node("Cast", {"steps"}, {"positions"}, Int("to", kFloat))
                                   .Node("Expand", {"positions", "shape"}, {"table"})
                                   .Node("Neg", {"table"}, {"negated"})
                                   .Node("Sub", {"x", "negated"}, {"y"})
                                   .Output("y"),
                               "[Model] max_length=128");
  EXPECT_THAT(Export(model).Ports(11), ElementsAre("x 1 batch length length"));
  EXPECT_THAT(RunOnce(Reimported(), {Filled({1, 2, 2}, 5)}).values, ElementsAre(5, 6, 5, 6));
}

TEST_F(OnnxExport, AnImportedPortKeepsItsType) {
  const Model model = Imported(OnnxFile()
                                   .Input("x", {kFree, 2}, kUint8)
                                   .Node("Cast", {"x"}, {"floats"}, Int("to", kFloat))
                                   .Node("Sqrt", {"floats"}, {"roots"})
                                   .Node("Cast", {"roots"}, {"y"}, Int("to", kFloat16))
                                   .Output("y", kFloat16));
  const File file = Export(model);
  EXPECT_THAT(file.Ports(11), ElementsAre("x 2 batch 2"));
  EXPECT_THAT(file.Ports(12), ElementsAre("y 10 batch 2"));
  EXPECT_THAT(RunOnce(Reimported(), {{{1, 2}, {4, 225}}}).values, ElementsAre(2, 15));
}

TEST_F(OnnxExport, AnImportedImageKeepsItsFreeSides) {
  const std::string window = Ints("kernel_shape", {3, 3}) + Ints("strides", {2, 2}), pads = Ints("pads", {1, 1, 1, 1});
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 2, kAny, kAny})
                            .Weight("w", Drawn({3, 2, 3, 3}, 1))
                            .Node("Conv", {"x", "w"}, {"a"}, pads)
                            .Node("MaxPool", {"a"}, {"b"}, window + Int("ceil_mode", 1))
                            .Node("AveragePool", {"b"}, {"c"}, window + pads)
                            .Node("AveragePool", {"c"}, {"d"}, window + pads + Int("count_include_pad", 1))
                            .Node("Shape", {"a"}, {"sizes"})
                            .Node("Resize", {"d", "", "", "sizes"}, {"y"}, Text("mode", "linear"))
                            .Output("y");
  const Model model = Imported(file);
  EXPECT_THAT(Export(model).Ports(11), ElementsAre("x 1 batch 2 height width"));
  const Model imported = Reimported();
  for (int64_t height = 9; height < 18; height++) {
    const Array x = Drawn({2, 2, height, 40 - height}, 1);
    EXPECT_TRUE(IsNear(RunOnce(imported, {x}), RunOnce(model, {x}))) << height;
  }
  EXPECT_THAT(Export(Imported(file, "[net] input_shape=2:20:30")).Ports(11), ElementsAre("x 1 batch 2 20 30"));
}

TEST_F(OnnxExport, SidesThatCannotStayFreeAreFixedWithAWarning) {
  LoggingContext context;
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 1, kAny, kAny})
                            .Weight("w", Drawn({int64_t{224} * 224, 1}, 1))
                            .Node("Flatten", {"x"}, {"row"})
                            .Node("MatMul", {"row", "w"}, {"y"})
                            .Output("y");
  EXPECT_THAT(Export(Imported(file, "", context)).Ports(11), ElementsAre("x 1 batch 1 224 224"));
  EXPECT_THAT(context.log, HasSubstr("takes only samples of 1:224:224"));
}

// A quarter of these averages lie halfway between two codes.
TEST_F(OnnxExport, AnIntegerAverageRoundsItsTiesAsTheKernelDoes) {
  Model model =
      WithRandomWeights("[x] type=input input_shape=3:8:8 [y] type=pooling2d pooling=average pool_size=2,2 stride=2,2");
  Quantize(model, "qint8");
  EXPECT_THAT(Export(model).Operators(), Contains("Sign"));
  ExpectRoundTrip(model, 1e-4);
}

TEST_F(OnnxExport, WhatDependsOnTheLengthInOtherWaysIsRefused) {
  const std::string input = "max_length=9 [x] type=input input_shape=1:length:2 ";
  const Model unrolled = WithRandomWeights(input + "[norm] type=batch_normalization distribute=true");
  EXPECT_FAILS(nntc_model_export(unrolled, path.c_str(), nullptr), NNTC_BAD_MODEL, "its ops differ from one length");
  const Model unusual = WithRandomWeights(input + "[cell] type=gru unit=2 hidden_state_activation=gelu");
  EXPECT_FAILS(nntc_model_export(unusual, path.c_str(), nullptr), NNTC_BAD_MODEL, "[cell]: with a free length");
  EXPECT_THAT(folder.Names(), testing::IsEmpty());
}

TEST_F(OnnxExport, AModelForOneBatchSizeSaysSo) {
  LoggingContext context;
  const Model model = WithRandomWeights(
      "[x] type=input input_shape=3 [w] type=weight dim=4:1:1:3 [y] type=add input_layers=x,w", context);
  EXPECT_THAT(Export(model).Ports(11), ElementsAre("x 1 4 3"));
  EXPECT_THAT(context.log, HasSubstr("takes only that size"));
}

TEST_F(OnnxExport, ACustomOpIsRefusedByName) {
  LoggingContext context;
  nntc_layer_descriptor layer = {sizeof layer, "secret"};
  layer.build = [](void *, nntc_builder *b) {
    const nntc_op_descriptor op = {sizeof op, [](const void *, const nntc_operand *, const nntc_operand *) {}};
    const nntc_value x = nntc_build_input(b, 0);
    const nntc_shape shape = nntc_build_shape(b, x);
    return nntc_build_op(b, &op, &x, 1, &shape);
  };
  ASSERT_OK(nntc_context_add_layer(context, &layer));
  const Model model = WithRandomWeights("[x] type=input input_shape=3 [mine] type=secret", context);
  EXPECT_FAILS(nntc_model_export(model, path.c_str(), nullptr), NNTC_BAD_MODEL, "this secret layer has a custom op");
  EXPECT_THAT(nntc_last_error(), HasSubstr("[mine]"));
}

TEST_F(OnnxExport, ItReplacesOnlyAnEarlierExport) {
  const Model model = WithRandomWeights(models.at("mlp"));
  const std::string foreign = OnnxFile(20, "pytorch").Input("x", {kFree, 1}).Output("x").Bytes();
  folder.Write("model.onnx", foreign);
  EXPECT_FAILS(nntc_model_export(model, path.c_str(), nullptr), NNTC_IO_ERROR, "no earlier export");
  EXPECT_EQ(folder.Read("model.onnx"), foreign);
  std::remove(path.c_str());

  const File first = Export(model);
  EXPECT_EQ(Export(model).bytes, first.bytes);
  EXPECT_NE(nntc_model_export(Reimported(), path.c_str(), nullptr), NNTC_OK);
  EXPECT_THAT(folder.Names(), ElementsAre("model.onnx"));
  EXPECT_EQ(folder.Read("model.onnx"), first.bytes);
}

TEST_F(OnnxExport, ItNeedsWeightsAndAFormat) {
  const std::string other = folder / "model";
  EXPECT_FAILS(
      nntc_model_export(Compiled("[Model] batch_size=1 " + models.at("mlp"), NNTC_INFERENCE), path.c_str(), nullptr),
      NNTC_BAD_CALL, "no weights yet");
  const Model model = WithRandomWeights(models.at("mlp"));
  EXPECT_FAILS(nntc_model_export(model, other.c_str(), nullptr), NNTC_BAD_CALL, "use .onnx");
  EXPECT_FAILS(nntc_model_export(model, path.c_str(), "tflite"), NNTC_BAD_CALL, "there is no format 'tflite'");
  EXPECT_OK(nntc_model_export(model, other.c_str(), "onnx"));
}

TEST_F(OnnxExport, ALargeModelHasItsWeightsInAFileOfTheirOwn) {
  const Model model = WithRandomWeights(
      "[x] type=input input_shape=70 [a] type=fully_connected unit=301 [y] type=fully_connected unit=9");
  for (int time = 0; time < 2; time++)
    ASSERT_OK(nntc_export_model(nntc_compiled(model), path.c_str(), {nullptr, 1000}));
  EXPECT_THAT(folder.Names(), ElementsAre("model.onnx", "model.onnx.data"));
  EXPECT_LT(folder.Read("model.onnx").size(), 4096);
  const Array x = Drawn({2, 70}, 1);
  EXPECT_TRUE(Matches(AllOutputs(Reimported(), {x}), Around(AllOutputs(model, {x}))));

  folder.Write("model.onnx.data", "someone else's");
  EXPECT_FAILS(nntc_export_model(nntc_compiled(model), path.c_str(), {nullptr, 1000}), NNTC_IO_ERROR,
               "model.onnx.data");
  EXPECT_EQ(folder.Read("model.onnx.data"), "someone else's");
}

TEST_F(OnnxExport, ItsMemoryDoesNotGrowWithTheWeights) {
  LimitedContext context;
  const Model model =
      WithRandomWeights("[x] type=input input_shape=1000 [y] type=fully_connected unit=1000 lora_rank=2", &context);
  const size_t before = context.bytes_granted;
  Export(model);
  EXPECT_LT(context.bytes_granted - before, 500000);
}

TEST_F(OnnxExport, EachFailureToAllocateLeavesNothingBehind) {
  for (const char *name : {"text", "lstm", "images"}) {
    LimitedContext context;
    Model model = WithRandomWeights("float_islands=true " + models.at(name), &context);
    if (name == std::string("images")) Quantize(model, "qint8");
    const File whole = Export(model);
    std::remove(path.c_str());
    nntc_status status = NNTC_NO_MEMORY;
    for (int grants = 0; status == NNTC_NO_MEMORY; grants++) {
      ASSERT_THAT(folder.Names(), testing::IsEmpty());
      context.grants_left = grants;
      status = nntc_model_export(model, path.c_str(), nullptr);
    }
    ASSERT_OK(status);
    EXPECT_EQ(folder.Read("model.onnx"), whole.bytes);
  }
}

}  // namespace
}  // namespace exported
}  // namespace onnx_file
