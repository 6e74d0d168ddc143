// ONNX's operators without weights, against ONNX Runtime's recorded results and against finite differences.
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "test/graph/step.h"
#include "test/support/imported.h"

extern "C" {
#include "nntrainer-c/frontends/onnx/import.h"
#include "nntrainer-c/frontends/onnx/operator.h"
}

namespace {
namespace onnx_operators {

using namespace onnx_file;
using testing::ElementsAre;
using testing::HasSubstr;

// The ops of a file, for inputs that are floats until the file casts them.
class Traced : public Step {
 public:
  Traced(const OnnxFile &file, const std::vector<Array> &arrays) : bytes_(file.Bytes()) {
    const nntc_backbone_request request = {nntc_file_in_buffer(bytes_.data(), bytes_.size())};
    if (!nntc_graph_set_status(g, nntc_onnx_open(g->region->context, &request, &backbone_))) return;
    for (const Array &array : arrays) x.push_back(Input(Shape(array.shape), array.values));
    table.region = g->region;
    table.is_provisional = true;
    nntc_parameter_scope scope = {.table = &table};
    nntc_builder builder = {.graph = g, .parameters = &scope, .name = "", .inputs = x.data(), .input_count = x.size()};
    Values layer_outputs(backbone_->layers.count);
    y.resize(backbone_->outputs.count);
    backbone_->forward(backbone_, &builder, y.data(), layer_outputs.data());
  }
  ~Traced() {
    if (backbone_) backbone_->close(backbone_);
  }

  nntc_status Compute(const Values &results) {
    NNTC_TRY(g->status);
    NNTC_TRY(Compile(AllDevices().back(), results));
    return Run();
  }

  std::vector<double> Numbers(size_t result) const {
    const auto *tensor = nntc_tensor_of(g, g->results.items[result]);
    const auto convert = [&](const auto *data) {
      return std::vector<double>(data, data + nntc_tensor_elements(tensor));
    };
    if (tensor->dtype == &nntc_dtype_int32) return convert(static_cast<const int32_t *>(tensor->data));
    if (tensor->dtype == &nntc_dtype_bool) return convert(static_cast<const uint8_t *>(tensor->data));
    return convert(static_cast<const float *>(tensor->data));
  }

  Values x, y;
  nntc_parameters table = {};

 private:
  const std::string bytes_;
  nntc_backbone *backbone_ = nullptr;
};

struct Operand {
  std::string kind;
  Type type;
  Array array;
  Dims integers;
};

struct IntegerAttribute {
  bool is_list;
  Dims numbers;
};

struct Case {
  std::string name, attributes;
  std::map<std::string, IntegerAttribute> integer_attributes;
  int opset, line;
  std::vector<Operand> inputs, outputs;
};

Operand ReadOperand(const std::string &kind, std::istream &words) {
  int type = 0, rank = 0;
  words >> type >> rank;
  Operand operand = {kind, static_cast<Type>(type), {Dims(rank), {}}, {}};
  for (int64_t &size : operand.array.shape) words >> size;
  for (std::string word; words >> word;) {
    operand.array.values.push_back(std::strtof(word.c_str(), nullptr));
    operand.integers.push_back(std::strtoll(word.c_str(), nullptr, 10));
  }
  return operand;
}

void ReadAttribute(const std::string &kind, std::istream &words, Case *c) {
  std::string name, rest;
  std::getline(words >> name >> std::ws, rest);
  if (kind == "str" || kind == "float") {
    c->attributes += kind == "str" ? Text(name, rest) : Float(name, std::stof(rest));
    return;
  }
  std::istringstream numbers(rest);
  c->integer_attributes[name] = {kind == "list", Dims(std::istream_iterator<int64_t>(numbers), {})};
}

std::vector<Case> RecordedCases() {
  std::ifstream file(NNTC_SOURCE_DIR "/test/nntrainer-c/frontends/recorded/onnx_operators.txt");
  std::vector<Case> cases;
  int number = 1;
  for (std::string line, kind; std::getline(file, line); number++) {
    std::istringstream words(line);
    words >> kind;
    if (kind == "node") {
      cases.emplace_back().line = number;
      words >> cases.back().name >> cases.back().opset;
    } else if (kind == "input" || kind == "setting" || kind == "absent") {
      cases.back().inputs.push_back(ReadOperand(kind, words));
    } else if (kind == "output") {
      cases.back().outputs.push_back(ReadOperand(kind, words));
    } else {
      ReadAttribute(kind, words, &cases.back());
    }
  }
  return cases;
}

std::string ConstantOf(const Operand &operand) {
  std::string raw = operand.type == kFloat ? Raw(operand.array.values) : "";
  const size_t bytes = operand.type == kFloat ? 0 : operand.type == kInt64 ? 8 : operand.type == kInt32 ? 4 : 1;
  for (int64_t integer : operand.integers) raw += Raw(Dims{integer}).substr(0, bytes);
  return TensorAttribute("value", onnx_file::Tensor("", operand.type, operand.array.shape, raw));
}

// Input i is a constant if it is a setting, or if bit i of `constants` is set. A first input is never read.
Traced Trace(const Case &c, unsigned constants) {
  OnnxFile file(c.opset);
  file.Input("unread", {1});
  std::vector<Array> arrays = {{{1}, {0}}};
  Strings inputs, outputs;
  for (const Operand &operand : c.inputs) {
    const bool is_constant = operand.kind == "setting" || (constants >> inputs.size() & 1);
    inputs.push_back(operand.kind == "absent" ? "" : "x" + std::to_string(inputs.size()));
    if (operand.kind == "absent") continue;
    if (is_constant) {
      file.Node("Constant", {}, {inputs.back()}, ConstantOf(operand));
    } else {
      file.Input(inputs.back(), operand.array.shape, operand.type);
      arrays.push_back(operand.array);
    }
  }
  for (const Operand &operand : c.outputs) {
    outputs.push_back("y" + std::to_string(outputs.size()));
    file.Output(outputs.back(), operand.type);
  }
  std::string attributes = c.attributes;
  for (const auto &[name, value] : c.integer_attributes)
    attributes += value.is_list ? Ints(name, value.numbers) : Int(name, value.numbers.at(0));
  return Traced(file.Node(c.name, inputs, outputs, attributes), arrays);
}

void CheckOutputs(const Case &c, unsigned constants) {
  SCOPED_TRACE(testing::Message() << c.name << " on line " << c.line << ", with the constants " << constants);
  Traced traced = Trace(c, constants);
  ASSERT_OK(traced.Compute(traced.y));
  for (size_t i = 0; i < c.outputs.size(); i++) {
    const Array &expected = c.outputs[i].array;
    const auto *y = nntc_tensor_of(traced.g, traced.y[i]);
    ASSERT_EQ(Dims(y->shape.dims, y->shape.dims + y->shape.rank), expected.shape);
    ASSERT_EQ(y->dtype, nntc_onnx_compute_dtype(c.outputs[i].type));
    const std::vector<double> numbers = traced.Numbers(i);
    for (size_t at = 0; at < numbers.size(); at++) {
      ASSERT_NEAR(numbers[at], expected.values[at], 1e-5 * (1 + std::fabs(expected.values[at]))) << "element " << at;
    }
  }
}

TEST(OnnxOperators, GiveOnnxRuntimesResultsWhicheverInputsAreConstants) {
  const std::vector<Case> cases = RecordedCases();
  ASSERT_GE(cases.size(), 200U);
  for (const Case &c : cases) {
    const unsigned choices = c.name == "PRelu" ? 2 : 1U << c.inputs.size();  // A constant slope is a weight.
    for (unsigned constants = 0; constants < choices; constants++) CheckOutputs(c, constants);
  }
}

// The loss is a sum of the outputs with unequal factors.
Floats Factors(size_t count) { return Dice(count).Uniform(count, 0.5, 1.5); }

nntc_value LossOf(Traced &traced) {
  nntc_value loss = 0;
  for (nntc_value y : traced.y) {
    const Shape shape = nntc_shape_of(traced.g, y);
    const nntc_value terms = nntc_multiply(traced.g, y, traced.Input(shape, Factors(shape.Elements())));
    loss = nntc_add(traced.g, loss, nntc_sum_to(traced.g, terms, Shape{}));
  }
  return loss;
}

double LossAt(Traced &traced, float &element, float value, double *magnitude) {
  const float before = std::exchange(element, value);
  EXPECT_OK(traced.Run());
  element = before;
  double loss = 0;
  for (size_t i = 0; i < traced.y.size(); i++) {
    const std::vector<double> y = traced.Numbers(i);
    const Floats factors = Factors(y.size());
    for (size_t at = 0; at < y.size(); at++) {
      loss += y[at] * factors[at];
      *magnitude = std::max(*magnitude, std::fabs(y[at]));
    }
  }
  return loss;
}

// A derivative lies between the differences to either side, also at a kink. It returns how many it has checked.
int CheckGradients(const Case &c) {
  SCOPED_TRACE(testing::Message() << c.name << " on line " << c.line);
  constexpr float kStep = 0x1p-7;
  Traced forward = Trace(c, 0), backward = Trace(c, 0);
  Values gradients(backward.x.size());
  nntc_differentiate(backward.g, LossOf(backward), backward.x.data(), backward.x.size(), gradients.data());
  EXPECT_OK(forward.Compute(forward.y));
  EXPECT_OK(backward.Compute(gradients));
  int checked = 0;
  size_t input = 0;
  for (const Operand &operand : c.inputs) {
    if (operand.kind != "input" || !++input || operand.type != kFloat || testing::Test::HasFatalFailure()) continue;
    Floats &x = forward.inputs[forward.x[input]];
    const Floats gradient = gradients[input] ? backward.Result(input) : Floats(x.size());
    for (size_t at = 0; at < x.size(); at++) {
      double magnitude = 1;
      const double center = LossAt(forward, x[at], x[at], &magnitude);
      const double left = (center - LossAt(forward, x[at], x[at] - kStep, &magnitude)) / kStep;
      const double right = (LossAt(forward, x[at], x[at] + kStep, &magnitude) - center) / kStep;
      if (std::isnan(left + right)) continue;  // A negative base has only whole powers.
      const double slack = 3e-4 * magnitude;
      EXPECT_GE(gradient[at], std::min(left, right) - slack) << "element " << at << " of input " << input;
      EXPECT_LE(gradient[at], std::max(left, right) + slack) << "element " << at << " of input " << input;
      checked++;
    }
  }
  return checked;
}

TEST(OnnxOperators, HaveTheGradientsThatFiniteDifferencesGive) {
  int checked = 0;
  for (const Case &c : RecordedCases()) {
    if (c.outputs[0].type == kFloat) checked += CheckGradients(c);
  }
  EXPECT_GT(checked, 1500);
}

TEST(OnnxOperators, RefuseToTrainThroughAQuantizer) {
  for (const Case &c : RecordedCases()) {
    if (c.name != "QuantizeLinear" && c.name != "DynamicQuantizeLinear") continue;
    Traced traced = Trace(c, 0);
    traced.y = {nntc_cast(traced.g, traced.y[0], &nntc_dtype_fp32)};
    nntc_value gradient;
    nntc_differentiate(traced.g, LossOf(traced), &traced.x[1], 1, &gradient);
    EXPECT_EQ(traced.g->status, NNTC_BAD_MODEL);
    EXPECT_THAT(nntc_last_error(), HasSubstr("no weight before it can be trained"));
  }
}

TEST(OnnxOperators, MultiplyIntegersExactlyPastWhatFloatsHold) {
  constexpr int64_t kDepth = 1001;
  const auto file = OnnxFile()
                        .Input("a", {1, kDepth}, kUint8)
                        .Input("b", {kDepth, 1}, kInt8)
                        .Input("za", {}, kUint8)
                        .Input("zb", {}, kInt8)
                        .Node("MatMulInteger", {"a", "b", "za", "zb"}, {"y"})
                        .Output("y", kInt32);
  Traced traced(file,
                {{{1, kDepth}, Floats(kDepth, 255)}, {{kDepth, 1}, Floats(kDepth, 127)}, {{}, {0}}, {{}, {-128}}});
  ASSERT_OK(traced.Compute(traced.y));
  EXPECT_THAT(traced.Numbers(0), ElementsAre(kDepth * 255 * 255));
}

constexpr int64_t kRows = 64, kWidth = 40;

// Neither spans its type's range, so scales that were fitted to them would change them.
int TableAt(int64_t row, int64_t column) { return static_cast<int>(100 + (row * 7 + column * 3) % 101); }
int MatrixAt(int64_t row, int64_t column) { return static_cast<int>((row * 5 + column * 11) % 91 - 60); }

std::string BytesOf(int64_t rows, int (*element)(int64_t, int64_t)) {
  std::string bytes;
  for (int64_t i = 0; i < rows * kWidth; i++) bytes += static_cast<char>(element(i / kWidth, i % kWidth));
  return bytes;
}

OnnxFile Embedding() {
  return OnnxFile()
      .Input("ids", {kFree}, kInt64)
      .Initializer(onnx_file::Tensor("table", kUint8, {kRows, kWidth}, BytesOf(kRows, TableAt)))
      .Initializer(onnx_file::Tensor("matrix", kInt8, {kWidth, kWidth}, BytesOf(kWidth, MatrixAt)))
      .Node("Gather", {"table", "ids"}, {"codes"});
}

TEST(OnnxOperators, QuantizedWeightsStayTheBytesThatTheyAre) {
  const Model model = Imported(Embedding().Node("MatMulInteger", {"codes", "matrix"}, {"y"}).Output("y", kInt32));
  const Dims ids = {3, kRows - 1};
  Floats expected;
  for (int64_t i = 0; i < 2 * kWidth; i++) {
    int sum = 0;
    for (int64_t k = 0; k < kWidth; k++) sum += TableAt(ids[i / kWidth], k) * MatrixAt(k, i % kWidth);
    expected.push_back(static_cast<float>(sum));
  }
  EXPECT_EQ(RunOnce(model, {{{2}, {3, -1}}}).values, expected);
  EXPECT_LT(nntc_model_plan(model)->state_bytes, 2U * (kRows + kWidth) * kWidth);
}

TEST(OnnxOperators, OnlyWeightsBehindTheLastQuantizerTrain) {
  OnnxFile file = Embedding();
  file.Scalar("scale", 0.01f)
      .Node("DequantizeLinear", {"codes", "scale"}, {"x"})
      .Weight("before.bias", Drawn({kWidth}, 1))
      .Node("Add", {"x", "before.bias"}, {"shifted"})
      .Node("DynamicQuantizeLinear", {"shifted"}, {"q", "step", "zero"})
      .Node("DequantizeLinear", {"q", "step", "zero"}, {"rounded"})
      .Weight("after.bias", Drawn({kWidth}, 2))
      .Node("Add", {"rounded", "after.bias"}, {"y"})
      .Output("y");
  EXPECT_EQ(TryImporting(file, "[Model] loss=mse", NNTC_TRAINING), NNTC_BAD_MODEL);
  EXPECT_THAT(nntc_last_error(), HasSubstr("freeze those weights"));

  Model model = ImportedToTrain(file, 1, "[Model] freeze=before.*");
  const Floats y = RunOnce(model, {{{1}, {5}}}).values, before = model.Weights().at("after.bias").values;
  model.Step({{5}}, {Floats(kWidth)});
  const Floats after = model.Weights().at("after.bias").values;
  for (size_t i = 0; i < y.size(); i++) EXPECT_NEAR(before[i] - after[i], 2 * y[i] / kWidth, 1e-6);
}

TEST(OnnxOperators, FoldInt64ExactlyAndStopWhereItWouldWrapAtRunTime) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  const auto file = OnnxFile()
                        .Input("x", {1}, kInt64)
                        .List("large", {kOdd + 40000})
                        .List("odd", {kOdd})
                        .Node("Sub", {"large", "odd"}, {"factor"})
                        .Node("Min", {"x", "large"}, {"least"})
                        .Node("Mul", {"least", "factor"}, {"y"})
                        .Output("y", kInt64);
  Traced traced(file, {{{1}, {-53687}}});
  ASSERT_OK(traced.Compute(traced.y));
  EXPECT_THAT(traced.Numbers(0), ElementsAre(-2147480000));
  traced.inputs[traced.x[0]] = {53688};
  EXPECT_EQ(traced.Run(), NNTC_BAD_DATA);
  EXPECT_THAT(nntc_last_error(), HasSubstr("does not fit int32"));

  Traced cast(OnnxFile().Input("x", {1}).Node("Cast", {"x"}, {"y"}, Int("to", kInt64)).Output("y", kInt64),
              {{{1}, {0x1p31f}}});
  EXPECT_EQ(cast.Compute(cast.y), NNTC_BAD_DATA);
}

TEST(OnnxOperators, SplitIntoSequencesAndDropEmptyTensors) {
  const auto file = OnnxFile()
                        .Input("x", {2, 3})
                        .Integers("last", {}, {-1})
                        .List("two", {2})
                        .Node("SplitToSequence", {"x"}, {"columns"}, Int("axis", 1) + Int("keepdims", 0))
                        .Node("SequenceAt", {"columns", "last"}, {"column"})
                        .Node("Slice", {"column", "two", "two"}, {"nothing"})
                        .Node("Neg", {"nothing"}, {"still_nothing"})
                        .Node("Concat", {"still_nothing", "column"}, {"y"}, Int("axis", 0))
                        .Output("y");
  Traced traced(file, {{{2, 3}, {1, 2, 3, 4, 5, 6}}});
  ASSERT_OK(traced.Compute(traced.y));
  EXPECT_THAT(traced.Numbers(0), ElementsAre(3, 6));
}

TEST(OnnxOperators, KeepTheLogarithmOfAProbabilityNearOneAlsoWhereItIsSpeltOut) {
  const auto file = OnnxFile()
                        .Input("x", {2})
                        .Node("LogSoftmax", {"x"}, {"y"})
                        .Node("ReduceMax", {"x"}, {"largest"})
                        .Node("Sub", {"x", "largest"}, {"shifted"})
                        .Node("Exp", {"shifted"}, {"powers"})
                        .Node("ReduceSum", {"powers"}, {"sum"})
                        .Node("Log", {"sum"}, {"log"})
                        .Node("Sub", {"shifted", "log"}, {"spelt"})
                        .Output("y")
                        .Output("spelt");
  Traced traced(file, {{{2}, {-20, 0}}});
  ASSERT_OK(traced.Compute(traced.y));
  for (size_t i : {0, 1}) EXPECT_NEAR(traced.Numbers(i)[1], -std::exp(-20), 1e-14);
}

TEST(OnnxOperators, GemmTakesVectorsAndBatchesOfMatrices) {
  const auto file = OnnxFile(29)
                        .Input("v", {2})
                        .Input("a", {2, 2, 1})
                        .Input("b", {1, 2})
                        .Node("Gemm", {"v", "b"}, {"y"}, Int("transB", 1))
                        .Node("Gemm", {"a", "b"}, {"z"}, Int("transA", 1) + Int("transB", 1))
                        .Output("y")
                        .Output("z");
  Traced traced(file, {{{2}, {1, 2}}, {{2, 2, 1}, {3, 4, 5, 6}}, {{1, 2}, {10, 1}}});
  ASSERT_OK(traced.Compute(traced.y));
  EXPECT_THAT(traced.Numbers(0), ElementsAre(12));
  EXPECT_THAT(traced.Numbers(1), ElementsAre(34, 56));
}

TEST(OnnxOperators, ShuffleChannelsInOneOp) {
  const auto file = OnnxFile()
                        .Input("x", {1, 6, 1, 2})
                        .List("groups", {1, 2, 3, 1, 2})
                        .List("image", {1, 6, 1, 2})
                        .Node("Reshape", {"x", "groups"}, {"split"})
                        .Node("Transpose", {"split"}, {"swapped"}, Ints("perm", {0, 2, 1, 3, 4}))
                        .Node("Reshape", {"swapped", "image"}, {"y"})
                        .Output("y");
  Traced traced(file, {{{1, 6, 1, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}}});
  ASSERT_OK(traced.Compute(traced.y));
  EXPECT_THAT(traced.Numbers(0), ElementsAre(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11));
  EXPECT_EQ(traced.g->ops.count, 1U);
}

TEST(OnnxOperators, PadSliceAndResizeAnIntegerModelsCodes) {
  const auto file = OnnxFile()
                        .Input("x", {kFree, 2, 4, 4})
                        .Weight("w", Drawn({3, 2, 1, 1}, 1, 0.2, 1))
                        .Node("Conv", {"x", "w"}, {"c"})
                        .List("pads", {0, 0, 1, 0, 0, 0, 0, 2})
                        .Node("Pad", {"c", "pads"}, {"zeros"})
                        .Node("Pad", {"zeros", "pads"}, {"mirrored"}, Text("mode", "reflect"))
                        .Weight("scales", {{4}, {1, 1, 1.5, 0.75}})
                        .Node("Resize", {"mirrored", "", "scales"}, {"resized"})
                        .List("last", {-1})
                        .List("end", {-99})
                        .List("step", {-2})
                        .Node("Slice", {"resized", "last", "end", "last", "step"}, {"s"})
                        .Node("LeakyRelu", {"s"}, {"y"}, Float("alpha", 0.25))
                        .Output("y");
  const Array x = Drawn({8, 2, 4, 4}, 2, -0.5, 1);
  const float *inputs = x.values.data();
  nntc_integer_options options = {sizeof options};
  options.activations = "qint8";
  options.inputs = &inputs;
  options.samples = 8;
  const TempFolder folder;
  Model floats = Imported(file), integers = Imported(file);
  ASSERT_OK(nntc_model_quantize(floats, &options, (folder / "integer").c_str()));
  ASSERT_OK(integers.Load({folder / "integer"}));
  const Floats expected = floats.Predict({x.values})[0], actual = integers.Predict({x.values})[0];
  EXPECT_NE(actual, expected);
  EXPECT_THAT(actual, testing::Pointwise(testing::FloatNear(0.04f), expected));
}

TEST(OnnxOperators, GiveInt64WhereTheFileDeclaresIt) {
  const Model model =
      Imported(OnnxFile().Input("x", {1, 3}).Node("ArgMax", {"x"}, {"y"}, Int("axis", 1)).Output("y", kInt64));
  const ::Tensor x = ::Tensor::Of({1, 3}, {1, 5, 2});
  nntc_tensor *input = x, *output = nullptr;
  ASSERT_OK(nntc_model_run_once(model, &input, &output));
  const ::Tensor y(output);
  EXPECT_STREQ(y.Info().dtype, "int64");
  EXPECT_THAT(y.Values(), ElementsAre(1));
}

TEST(OnnxOperators, MayDeclareAnOldOpsetOnlyIfTheyHaveNotChangedSince) {
  EXPECT_OK(TryImporting(OnnxFile(7).Input("x", {2}, kBool).Node("And", {"x", "x"}, {"y"}).Output("y", kBool)));
  EXPECT_EQ(TryImporting(OnnxFile(7).Input("x", {2}).Node("Clip", {"x"}, {"y"}).Output("y")), NNTC_BAD_MODEL);
}

TEST(OnnxOperators, SurviveAbsurdSettings) {
  const Dims extremes = {0, 1, -1, 2, -2, 7, -7, INT32_MAX, INT32_MIN, int64_t{1} << 40, INT64_MAX, INT64_MIN};
  const std::vector<Case> cases = RecordedCases();
  Dice dice(1);
  const auto extreme = [&] { return extremes[dice.Between(0, static_cast<int64_t>(extremes.size()) - 1)]; };
  int refused = 0, ran = 0;
  for (int round = 0; round < 4000; round++) {
    Case c = cases[round % cases.size()];
    SCOPED_TRACE(testing::Message() << c.name << " in round " << round);
    const unsigned constants = static_cast<unsigned>(dice.Between(0, 15));
    for (Operand &operand : c.inputs) {
      if (dice.Between(0, 5) == 0) operand = cases[dice.Between(0, 199)].inputs[0];
      for (int64_t &integer : operand.integers) integer = dice.Between(0, 5) ? integer : extreme();
    }
    for (auto &[name, list] : c.integer_attributes) {
      for (int64_t &integer : list.numbers) integer = dice.Between(0, 3) ? integer : extreme();
    }
    Traced traced = Trace(c, c.name == "PRelu" ? 0 : constants);
    refused += traced.g->status != NNTC_OK;
    const auto is_large = [](const nntc_value_info &value) { return nntc_tensor_elements(&value.tensor) > 100000; };
    const nntc_value_info *values = traced.g->values.items;
    if (traced.g->status != NNTC_OK || std::any_of(values, values + traced.g->values.count, is_large)) continue;
    EXPECT_THAT(traced.Compute(traced.y), testing::AnyOf(NNTC_OK, NNTC_BAD_DATA)) << nntc_last_error();
    ran++;
  }
  EXPECT_GT(refused, 500);
  EXPECT_GT(ran, 500);
}

std::set<std::string> NamesIn(const std::filesystem::path &path, const std::regex &pattern) {
  std::ifstream file(path);
  std::set<std::string> names;
  for (std::string line; std::getline(file, line);) {
    for (std::sregex_iterator match(line.begin(), line.end(), pattern), end; match != end; ++match)
      names.insert((*match)[1]);
  }
  return names;
}

TEST(OnnxOperators, AreThoseThatTheManualLists) {
  const std::regex row(R"re(\{"(\w+)", trace_)re"), first_column(R"(`([A-Z]\w+)`(?=[^|]*\|[^|]*\|$))");
  std::set<std::string> implemented = {"Constant"};  // The reader turns it into an initializer.
  for (const auto &entry :
       std::filesystem::directory_iterator(NNTC_SOURCE_DIR "/nntrainer-c/frontends/onnx/operators")) {
    for (const std::string &name : NamesIn(entry, row)) {
      if (nntc_onnx_find_operator(name.c_str())) implemented.insert(name);
    }
  }
  EXPECT_GT(implemented.size(), 100U);
  EXPECT_EQ(NamesIn(NNTC_SOURCE_DIR "/docs/onnx-operators.md", first_column), implemented);
}

TEST(OnnxOperators, RefuseByNameWhatTheyLack) {
  const auto refusal = [](const std::string &name, const Strings &inputs, const std::string &attributes,
                          const Strings &outputs = {"y"}) {
    OnnxFile file;
    file.Input("x", {1, 1, 2, 2}).List("zero", {0}).List("seven", {7}).List("sizes", {1, 1, 4, 4});
    const Traced traced(file.Node(name, inputs, outputs, attributes).Output("y"), {{{1, 1, 2, 2}, Floats(4)}});
    EXPECT_EQ(traced.g->status, NNTC_BAD_MODEL) << name;
    EXPECT_THAT(nntc_last_error(), HasSubstr(name));
    return std::string(nntc_last_error());
  };
  EXPECT_THAT(refusal("Relu", {"x"}, Float("ceiling", 6)), HasSubstr("ceiling"));
  EXPECT_THAT(refusal("Cast", {"x"}, Int("to", 8)), HasSubstr("string"));
  EXPECT_THAT(refusal("Add", {"x", "zero"}, ""), HasSubstr("float32 and int64 differ"));
  EXPECT_THAT(refusal("Div", {"seven", "zero"}, ""), HasSubstr("divided by zero"));
  EXPECT_THAT(refusal("Gather", {"x", "seven"}, Int("axis", 2)), HasSubstr("index 7 is out of range"));
  EXPECT_THAT(refusal("Slice", {"x", "zero", "seven", "zero", "zero"}, ""), HasSubstr("a step is 0"));
  EXPECT_THAT(refusal("Unsqueeze", {"x", "sizes"}, ""), HasSubstr("more than 6 axes"));
  EXPECT_THAT(refusal("Pad", {"x", "sizes"}, Text("mode", "symmetric")), HasSubstr("symmetric"));
  EXPECT_THAT(refusal("Einsum", {"x"}, Text("equation", "abii->ab")), HasSubstr("repeats a label"));
  EXPECT_THAT(refusal("MaxPool", {"x"}, Ints("kernel_shape", {2, 2}), {"maxima", "y"}), HasSubstr("Indices"));
  EXPECT_THAT(refusal("Resize", {"x", "", "", "sizes"}, Text("coordinate_transformation_mode", "tf_half_pixel_for_nn")),
              HasSubstr("tf_half_pixel_for_nn"));
}

}  // namespace onnx_operators
}  // namespace
