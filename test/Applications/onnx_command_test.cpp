// The command on an ONNX file in place of an INI file.
#include <filesystem>

#include "test/support/command.h"
#include "test/support/onnx_models.h"

namespace onnx_command_test {
namespace {

using namespace onnx_models;
using testing::HasSubstr;
using testing::Not;

size_t CountLines(const std::string &text) { return std::count(text.begin(), text.end(), '\n'); }

// Each of its blocks has a matrix and an activation.
std::string Deep(int stages, int blocks, bool has_names) {
  OnnxFile file;
  std::string x = "x";
  for (int i = 0; i < stages * blocks; i++) {
    const std::string id = std::to_string(i);
    const std::string weight = has_names ? "stage" + std::to_string(i / blocks) + "." + id + ".weight" : "w" + id;
    Array matrix = Uniform({4, 4}, i, -0.02, 0.02);
    for (int at = 0; at < 16; at += 5) matrix.values[at] += 1;
    file.Weight(weight, matrix).Node("Gemm", {x, weight}, {"h" + id}, Int("transB", 1));
    file.Node("Relu", {"h" + id}, {x = "a" + id});
  }
  return file.Input("x", {kFree, 4}).Output(x).Bytes();
}

class OnnxCommand : public CommandTest {
 protected:
  OnnxCommand() {
    folder.Write("net.onnx", Cnn());
    folder.Write("x.npy", Npy(RandomArray({32, 3, 6, 6}, 1)));
    folder.Write("y.npy", Npy(Indices({32}, 4, 2), "<i8"));
    folder.Write("rows.npy", Npy(RandomArray({32, 4}, 3)));
  }

  Array Predicted(const std::string &arguments) {
    const Outcome outcome = Nntc("predict " + arguments + " --output out.npy");
    if (outcome.status) throw std::runtime_error(outcome.err);
    return ParseNpy(folder.Read("out.npy"));
  }
};

TEST_F(OnnxCommand, OptionsTrainAsTheKeysOfAnIniFileDo) {
  const Outcome trained = Nntc(
      "train net.onnx --data x.npy --labels y.npy --valid-data x.npy --valid-labels y.npy --epochs 2 --optimizer sgd "
      "--learning-rate 0.5 --train fc.* --save a.safetensors --json");
  EXPECT_EQ(trained.Number("steps"), 4);
  EXPECT_THAT(trained.err, Not(HasSubstr("warning")));
  const std::string data = " type=npy path=x.npy label_path=y.npy ";
  folder.Write("net.ini", IniText("[Model] loss=cross batch_size=16 epochs=2 train=fc.* [Optimizer] type=sgd "
                                  "learning_rate=0.5 [net] backbone=net.onnx [train_set]" +
                                  data + "[valid_set]" + data));
  ASSERT_EQ(Nntc("train net.ini --save b.safetensors").status, 0);
  EXPECT_EQ(ParseSafetensors(folder.Read("a.safetensors")), ParseSafetensors(folder.Read("b.safetensors")));

  const double loss = Nntc("eval net.onnx --data x.npy --labels y.npy --load a.safetensors --json").Number("loss");
  EXPECT_EQ(loss, json_number_value(json_object_get(trained.Json("validation").get(), "loss")));
  EXPECT_NE(loss, Nntc("eval net.ini --json").Number("loss"));
}

TEST_F(OnnxCommand, EvaluatesItsOwnPredictionsWithoutLoading) {
  const Array logits = Predicted("net.onnx --input x.npy");
  ASSERT_EQ(logits.shape, (Dims{32, 4}));
  const Floats labels = Indices({32}, 4, 2).values;
  double loss = 0;
  for (size_t row = 0; row < 32; row++) {
    double sum = 0;
    for (size_t i = 0; i < 4; i++) sum += std::exp(logits.values[4 * row + i]);
    loss += (std::log(sum) - logits.values[4 * row + static_cast<size_t>(labels[row])]) / 32;
  }
  EXPECT_NEAR(Nntc("eval net.onnx --data x.npy --labels y.npy --json").Number("loss"), loss, 1e-5);
  EXPECT_NEAR(Nntc("eval net.onnx --data x.npy --labels out.npy --loss mse --json").Number("loss"), 0, 1e-10);
}

TEST_F(OnnxCommand, PredictsAtAnyLengthAndWithNoBatchAxis) {
  folder.Write("tagger.onnx", Tagger());
  folder.Write("ids.npy", Npy(Indices({3, 140}, 20, 1), "<i8"));
  EXPECT_EQ(Predicted("tagger.onnx --input ids.npy").shape, (Dims{3, 140, 5}));

  folder.Write("sum.onnx", OnnxFile().Input("a", {2, 2}).Node("ReduceSum", {"a"}, {"s"}).Output("s").Bytes());
  folder.Write("a.npy", Npy({{2, 2}, {1, 2, 3, 4}}));
  EXPECT_EQ(Predicted("sum.onnx --input a.npy"), (Array{{1, 1}, {10}}));
}

TEST_F(OnnxCommand, QuantizesTheFilesOwnWeights) {
  const Floats floats = Predicted("net.onnx --input x.npy").values;
  for (const std::string how : {"--dtype qint8", "--activations qint8 --data x.npy"}) {
    const Outcome outcome =
        Nntc("quantize net.onnx --valid-data x.npy --valid-labels y.npy --save q.safetensors " + how);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("after:  "));
    const Floats rounded = Predicted("net.onnx --input x.npy --load q.safetensors").values;
    EXPECT_THAT(rounded, testing::Pointwise(testing::FloatNear(0.03), floats));
    EXPECT_NE(rounded, floats);
    std::filesystem::remove(folder / "q.safetensors");
  }
}

TEST_F(OnnxCommand, HundredsOfLayersFitOneScreen) {
  folder.Write("named.onnx", Deep(5, 20, true));
  folder.Write("flat.onnx", Deep(5, 20, false));
  const Outcome by_block = Nntc("plan named.onnx"), by_type = Nntc("plan flat.onnx");
  EXPECT_THAT(by_block.out, testing::ContainsRegex("stage3 +40 layers +16:4 +320 "));
  EXPECT_THAT(by_type.out, testing::ContainsRegex("100 layers +Gemm +1,600 "));
  const Outcome quantized =
      Nntc("quantize named.onnx --activations qint16 --data rows.npy --force --save q.safetensors");
  EXPECT_THAT(quantized.out, HasSubstr("worst of")) << quantized.err;
  for (const Outcome &outcome : {by_block, by_type, quantized}) EXPECT_LE(CountLines(outcome.out), 40);
  EXPECT_GT(CountLines(Nntc("plan named.onnx --all").out), 200);
  EXPECT_GT(json_array_size(Nntc("plan named.onnx --json").Json("layers").get()), 200);
}

TEST_F(OnnxCommand, ARegressionIsPlannedAndTimedButNotTrainedAsAClassifier) {
  folder.Write("one.onnx", OnnxFile()
                               .Input("x", {kFree, 4})
                               .Weight("w", Uniform({4}, 1))
                               .Node("MatMul", {"x", "w"}, {"y"})
                               .Output("y")
                               .Bytes());
  folder.Write("values.npy", Npy(RandomArray({32}, 1)));
  EXPECT_EQ(Nntc("plan one.onnx").status, 0);
  EXPECT_EQ(Nntc("bench one.onnx --seconds 0.01").status, 0);
  const std::string training = "train one.onnx --data rows.npy --labels values.npy --json";
  const Outcome refused = Nntc(training);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("--loss"));
  EXPECT_EQ(Nntc(training + " --loss mse").Number("steps"), 2);
}

TEST_F(OnnxCommand, MistakesAreNamed) {
  folder.Write("cut.onnx", Cnn().substr(0, 300));
  const std::pair<const char *, const char *> cases[] = {
      {"train net.onnx", "train needs --data"},
      {"eval net.onnx", "eval needs --data"},
      {"train net.onnx --data x.npy", "train needs --labels"},
      {"train net.onnx --labels y.npy", "--labels needs --data"},
      {"train net.onnx --data x.npy --labels y.npy --save net.onnx", "it is the model's ONNX file"},
      {"quantize net.onnx --dtype qint8 --save w.bin", "use .safetensors"},
      {"plan cut.onnx", "cut.onnx: "}};
  for (const auto &[arguments, cause] : cases) {
    const Outcome outcome = Nntc(arguments);
    EXPECT_GT(outcome.status, 0) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_EQ(folder.Read("net.onnx"), Cnn());
}

}  // namespace
}  // namespace onnx_command_test
