// Tracing ONNX files: fusions, the batch size, and the operators that have weights.
#include "test/support/imported.h"

namespace onnx_file {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

// A group is not fused if one of its inner values is an output, so the plain operators serve as the oracle.
void ExpectFused(OnnxFile file, const std::string &inner, const std::vector<Array> &inputs, const Strings &ops) {
  std::vector<Dims> shapes;
  shapes.reserve(inputs.size());
  for (const Array &input : inputs) shapes.push_back(input.shape);
  EXPECT_EQ(TracedOps(file, shapes), ops);
  const Array fused = RunOnce(file, inputs);
  EXPECT_NE(TracedOps(file.Output(inner), shapes), ops);
  EXPECT_TRUE(IsNear(fused, RunOnce(file, inputs)));
}

OnnxFile SpelledGelu(float half) {
  return OnnxFile()
      .Input("x", {kFree, 5})
      .Scalar("half", half)
      .Scalar("one", 1)
      .Node("Add", {"e", "one"}, {"gate"})
      .Node("Mul", {"half", "x"}, {"h"})
      .Node("Mul", {"gate", "h"}, {"y"})
      .Output("y");
}

TEST(OnnxFusion, BothFormsOfGelu) {
  const auto exact = [](float half) {
    return SpelledGelu(half).Scalar("root", 1.4142135f).Node("Div", {"x", "root"}, {"d"}).Node("Erf", {"d"}, {"e"});
  };
  ExpectFused(exact(0.5f), "e", {Drawn({2, 5}, 1, -3, 3)}, {"activation"});
  EXPECT_THAT(TracedOps(exact(0.51f), {{2, 5}}), Not(Contains("activation")));
  const OnnxFile approximate = SpelledGelu(0.5f)
                                   .Scalar("three", 3)
                                   .Scalar("k", 0.044715f)
                                   .Scalar("s", 0.7978846f)
                                   .Node("Pow", {"x", "three"}, {"cube"})
                                   .Node("Mul", {"cube", "k"}, {"a"})
                                   .Node("Add", {"a", "x"}, {"b"})
                                   .Node("Mul", {"b", "s"}, {"c"})
                                   .Node("Tanh", {"c"}, {"e"});
  ExpectFused(approximate, "e", {Drawn({2, 5}, 1, -3, 3)}, {"activation"});
}

OnnxFile SpelledLayerNorm(int64_t axis) {
  return OnnxFile(11)
      .Input("x", {kFree, 4, 4})
      .Scalar("two", 2)
      .Scalar("eps", 0.01f)
      .Weight("G", Drawn({4}, 1))
      .Weight("B", Drawn({4}, 2))
      .Node("ReduceMean", {"x"}, {"m"}, Ints("axes", {axis}))
      .Node("Sub", {"x", "m"}, {"d"})
      .Node("Pow", {"d", "two"}, {"p"})
      .Node("ReduceMean", {"p"}, {"v"}, Ints("axes", {axis}))
      .Node("Add", {"v", "eps"}, {"e"})
      .Node("Sqrt", {"e"}, {"s"})
      .Node("Div", {"d", "s"}, {"n"})
      .Node("Mul", {"n", "G"}, {"g"})
      .Node("Add", {"g", "B"}, {"y"})
      .Output("y");
}

TEST(OnnxFusion, LayerNormalizationOverTheLastAxis) {
  ExpectFused(SpelledLayerNorm(-1), "s", {Drawn({2, 4, 4}, 3)}, {"layer_norm"});
  ExpectStepFollowsGradient(SpelledLayerNorm(-1), {Drawn({2, 4, 4}, 3)}, {"G", "B"});
  EXPECT_THAT(TracedOps(SpelledLayerNorm(1), {{2, 4, 4}}), Not(Contains("layer_norm")));
}

TEST(OnnxFusion, Relu6BehindBatchNormalizationTrainsTheSame) {
  OnnxFile file;
  file.Input("x", {kFree, 19, 4, 4})
      .Weight("w", Drawn({19, 19, 1, 1}, 1))
      .Weight("g", Drawn({19}, 2, -9, 9))
      .Weight("b", Drawn({19}, 3))
      .Weight("mean", Filled({19}, 0))
      .Weight("var", Filled({19}, 1))
      .Scalar("zero", 0)
      .Scalar("six", 6)
      .Node("Conv", {"x", "w"}, {"c"})
      .Node("BatchNormalization", {"c", "g", "b", "mean", "var"}, {"n"})
      .Node("Clip", {"z", "zero", "six"}, {"r"})
      .Node("MaxPool", {"r"}, {"y"}, Ints("kernel_shape", {2, 1}) + Ints("strides", {2, 1}))
      .Output("y");
  Model fused = ImportedToTrain(OnnxFile(file).Node("Identity", {"n"}, {"z"}), 3);
  Model apart = ImportedToTrain(file.Node("Neg", {"n"}, {"minus"}).Node("Neg", {"minus"}, {"z"}), 3);
  EXPECT_LT(nntc_model_plan(fused)->op_count, nntc_model_plan(apart)->op_count - 4);
  EXPECT_NEAR(fused.RandomStep(3, 1), apart.RandomStep(3, 1), 1e-5);
  for (const auto &[name, weight] : fused.Weights()) EXPECT_TRUE(IsNear(weight, apart.Weights().at(name))) << name;
}

TEST(OnnxFusion, GroupNormalizationAsPyTorchSpellsIt) {
  const OnnxFile file = OnnxFile(20, "pytorch")
                            .Input("x", {kFree, 4, 2, 3})
                            .List("grouped", {0, 2, -1})
                            .Weight("val_1", Filled({2}, 1))
                            .Weight("val_2", Filled({2}, 0))
                            .Weight("val_3", Drawn({4, 1, 1}, 1))
                            .Weight("val_4", Drawn({4, 1, 1}, 2))
                            .Node("Reshape", {"x", "grouped"}, {"a"})
                            .Node("InstanceNormalization", {"a", "val_1", "val_2"}, {"b"})
                            .Node("Shape", {"x"}, {"shape"})
                            .Node("Reshape", {"b", "shape"}, {"c"})
                            .Node("Mul", {"c", "val_3"}, {"d"})
                            .Node("Add", {"d", "val_4"}, {"y"})
                            .Output("y");
  ExpectFused(file, "b", {Drawn({2, 4, 2, 3}, 3)}, {"group_norm"});
  EXPECT_THAT(Imported(file).Weights(), ElementsAre(testing::Key("val_3"), testing::Key("val_4")));
}

// As nn.MultiheadAttention is exported: the steps come first, and the batch is merged with the heads. The nodes that
// lead from "scaled" to "scores" are left to the caller.
OnnxFile Attention(int64_t batch) {
  const int64_t samples = batch == kFree ? -1 : batch, heads = batch == kFree ? -1 : 2 * batch;
  OnnxFile file;
  file.Input("x", {batch, 3, 4})
      .Weight("in.weight", Drawn({12, 4}, 1))
      .List("thirds", {4, 4, 4})
      .List("by_head", {3, heads, 2})
      .List("by_sample", {samples, 2, 3, 2})
      .List("joined", {3, samples, 4})
      .Scalar("root", 1.5f)
      .Scalar("zero", 0)
      .Node("Transpose", {"x"}, {"t"}, Ints("perm", {1, 0, 2}))
      .Node("Transpose", {"in.weight"}, {"w"})
      .Node("MatMul", {"t", "w"}, {"p"})
      .Node("Split", {"p", "thirds"}, {"q", "k", "v"}, Int("axis", 2));
  for (const std::string name : {"q", "k", "v"}) {
    file.Node("Reshape", {name, "by_head"}, {name + "1"})
        .Node("Transpose", {name + "1"}, {name + "2"}, Ints("perm", {1, 0, 2}))
        .Node("Reshape", {name + "2", "by_sample"}, {name + "3"});
  }
  return file.Node("Transpose", {"k3"}, {"k4"}, Ints("perm", {0, 1, 3, 2}))
      .Node("MatMul", {"q3", "k4"}, {"products"})
      .Node("Div", {"products", "root"}, {"scaled"})
      .Node("Softmax", {"scores"}, {"s"})
      .Node("IsNaN", {"s"}, {"nan"})
      .Node("Where", {"nan", "zero", "s"}, {"weights"})
      .Node("MatMul", {"weights", "v3"}, {"o"})
      .Node("Transpose", {"o"}, {"o1"}, Ints("perm", {2, 0, 1, 3}))
      .Node("Reshape", {"o1", "joined"}, {"o2"})
      .Node("Transpose", {"o2"}, {"y"}, Ints("perm", {1, 0, 2}))
      .Output("y");
}

TEST(OnnxFusion, AttentionNeedsNoTranspose) {
  const Array x = Drawn({2, 3, 4}, 2);
  const Strings ops = {"linear", "slice", "slice", "slice", "attention"};
  ExpectFused(Attention(kFree).Node("Identity", {"scaled"}, {"scores"}), "s", {x}, ops);
  const OnnxFile causal = Attention(kFree)
                              .Initializer(Tensor("shown", kBool, {3, 3}, std::string("\1\0\0\1\1\0\1\1\1", 9)))
                              .Scalar("hidden", -FLT_MAX)
                              .Node("Where", {"shown", "scaled", "hidden"}, {"scores"});
  ExpectFused(causal, "s", {x}, ops);
  ExpectStepFollowsGradient(causal, {x}, {"in.weight"});
  const Array padding = {{2, 1, 1, 3}, {0, 0, -INFINITY, 0.5f, -INFINITY, 0}};
  ExpectFused(Attention(kFree).Input("mask", {kFree, 1, 1, 3}).Node("Add", {"mask", "scaled"}, {"scores"}), "s",
              {x, padding}, ops);
}

Array SampleOf(const Array &batch, int64_t first, int64_t count) {
  Dims shape = batch.shape;
  const int64_t each = CountOf(shape) / shape[0];
  shape[0] = count;
  return {shape, Floats(batch.values.begin() + first * each, batch.values.begin() + (first + count) * each)};
}

OnnxFile WithClassToken(int64_t batch) {
  return OnnxFile()
      .Input("x", {batch, 3, 4})
      .Marked("token", "PARAMETER", Drawn({1, 1, 4}, 1))
      .List("tokens", {batch, 1, 4})
      .List("flat", {batch, -1})
      .Node("Expand", {"token", "tokens"}, {"t"})
      .Node("Concat", {"t", "x"}, {"c"}, Int("axis", 1))
      .Node("Reshape", {"c", "flat"}, {"y"})
      .Output("y");
}

TEST(OnnxBatch, AFixedSizeIsFreedWhereSamplesStayApart) {
  const Array x = Drawn({6, 3, 4}, 2);
  for (const int64_t fixed : {1, 2}) {
    for (const OnnxFile &file : {Attention(fixed).Node("Identity", {"scaled"}, {"scores"}), WithClassToken(fixed)}) {
      const Model model = Imported(file);
      const Array together = RunOnce(model, {x});
      for (int64_t first = 0; first < 6; first += fixed) {
        EXPECT_TRUE(IsNear(SampleOf(together, first, fixed), RunOnce(model, {SampleOf(x, first, fixed)}))) << fixed;
      }
      EXPECT_TRUE(IsNear(SampleOf(together, 3, 1), RunOnce(model, {SampleOf(x, 3, 1)}))) << fixed;
    }
  }
}

TEST(OnnxBatch, AFixedSizeStaysWhereSamplesWouldMix) {
  const auto graph = [] { return OnnxFile().Input("x", {1, 3}).List("zero", {0}).Output("y"); };
  for (const OnnxFile &file :
       {graph().Node("Softmax", {"x"}, {"y"}, Int("axis", 0)),
        graph().Node("ReduceMean", {"x"}, {"m"}).Node("Sub", {"x", "m"}, {"y"}),
        graph().Node("Gather", {"x", "zero"}, {"y"}), graph().Node("Gemm", {"x", "x"}, {"y"}, Int("transB", 1))}) {
    EXPECT_OK(TryImporting(file));
    EXPECT_FAILS(TryImporting(file, "[Model] batch_size=3"), NNTC_BAD_MODEL, "batch size of 1");
  }
}

OnnxFile DividedBySize(int64_t axis) {
  return OnnxFile()
      .Input("x", {kFree, 64})
      .Weight("w", Drawn({64, 64}, 1))
      .Integers("axis", {}, {axis})
      .Node("Shape", {"x"}, {"shape"})
      .Node("Gather", {"shape", "axis"}, {"size"})
      .Node("Cast", {"size"}, {"n"}, Int("to", kFloat))
      .Node("MatMul", {"x", "w"}, {"h"})
      .Node("Div", {"h", "n"}, {"y"})
      .Output("y");
}

TEST(OnnxBatch, ArithmeticWithTheBatchSizeRulesOutMicroBatches) {
  Model whole = ImportedToTrain(DividedBySize(0), 512);
  size_t least;
  ASSERT_OK(nntc_model_least_budget(whole, &least));
  Model tight = ImportedToTrain(DividedBySize(0), 512, "[Model] memory_budget=" + std::to_string(least));
  EXPECT_NEAR(tight.RandomStep(512, 1), whole.RandomStep(512, 1), 1e-6);
  EXPECT_TRUE(IsNear(tight.Weights().at("w"), whole.Weights().at("w")));

  ASSERT_OK(nntc_model_least_budget(ImportedToTrain(DividedBySize(1), 512), &least));
  const Model split = ImportedToTrain(DividedBySize(1), 512, "[Model] memory_budget=" + std::to_string(least));
  EXPECT_THAT(nntc_model_plan(split)->measures, testing::HasSubstr("micro-batches"));
}

struct Convolution {
  Dims input, filter, strides, dilations, pads, output;
  int64_t groups;
  bool is_transposed;
};

// Visits each pair of an element of the strided side and a tap of the filter.
Array Convolve(const Convolution &c, const Array &x, const Array &filter, const Array &bias) {
  Array y = Filled(c.output, 0);
  const Dims &strided = c.is_transposed ? c.input : c.output, &dense = c.is_transposed ? c.output : c.input;
  for (int64_t i = 0; i < CountOf(strided); i++) {
    for (int64_t j = 0; j < CountOf(c.filter); j++) {
      const Dims at = IndexOf(i, strided), tap = IndexOf(j, c.filter);
      Dims other = {at[0], tap[0] / (c.filter[0] / c.groups) * c.filter[1] + tap[1]};
      bool meets = tap[0] == at[1];
      for (size_t axis = 0; axis < c.strides.size(); axis++) {
        other.push_back(at[2 + axis] * c.strides[axis] + tap[2 + axis] * c.dilations[axis] - c.pads[axis]);
        meets &= other.back() >= 0 && other.back() < dense[2 + axis];
      }
      if (!meets) continue;
      const int64_t k = PositionOf(other, dense);
      y.values[c.is_transposed ? k : i] += filter.values[j] * x.values[c.is_transposed ? i : k];
    }
  }
  for (int64_t i = 0; i < CountOf(c.output); i++) y.values[i] += bias.values[IndexOf(i, c.output)[1]];
  return y;
}

TEST(OnnxOperators, ConvolutionsOfAnyGeometry) {
  for (uint64_t seed = 0; seed < 40; seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    Convolution c = {.groups = dice.Between(1, 2), .is_transposed = dice.Flip()};
    const int64_t axes = dice.Between(1, c.is_transposed ? 2 : 3);
    c.filter = {c.groups * dice.Between(1, 2), dice.Between(1, 2)};
    c.input = {2, c.is_transposed ? c.filter[0] : c.filter[1] * c.groups};
    c.output = {2, c.is_transposed ? c.filter[1] * c.groups : c.filter[0]};
    c.pads.resize(2 * axes);
    Dims extra;
    for (int64_t axis = 0; axis < axes; axis++) {
      const int64_t in = dice.Between(3, 4), stride = dice.Between(1, 3), dilation = dice.Between(1, 2),
                    kernel = dice.Between(1, 2);
      c.pads[axis] = dice.Between(0, 1);
      c.pads[axes + axis] = dice.Between(0, 1);
      const int64_t padding = c.pads[axis] + c.pads[axes + axis], extent = (kernel - 1) * dilation + 1;
      extra.push_back(dice.Between(0, stride - 1));
      c.input.push_back(in);
      c.filter.push_back(kernel);
      c.strides.push_back(stride);
      c.dilations.push_back(dilation);
      c.output.push_back(c.is_transposed ? (in - 1) * stride + extent + extra.back() - padding
                                         : (in + padding - extent) / stride + 1);
    }
    const Array x = Drawn(c.input, seed), filter = Drawn(c.filter, seed + 1), bias = Drawn({c.output[1]}, seed + 2);
    const std::string attributes = Int("group", c.groups) + Ints("strides", c.strides) +
                                   Ints("dilations", c.dilations) + Ints("pads", c.pads) +
                                   (c.is_transposed ? Ints("output_padding", extra) : "");
    const OnnxFile file = OnnxFile()
                              .Input("x", c.input)
                              .Weight("w", filter)
                              .Weight("b", bias)
                              .Node(c.is_transposed ? "ConvTranspose" : "Conv", {"x", "w", "b"}, {"y"}, attributes)
                              .Output("y");
    EXPECT_TRUE(IsNear(RunOnce(file, {x}), Convolve(c, x, filter, bias)));
    ExpectStepFollowsGradient(file, {x}, {"w", "b"});
  }
}

// One step of one sample, by the formulas of ONNX's specification.
void TakeStep(const std::string &type, const float *w, const float *r, const float *b, const float *x,
              std::vector<double> &h, std::vector<double> &c) {
  const auto sigmoid = [](double a) { return 1 / (1 + std::exp(-a)); };
  const int gates = type == "LSTM" ? 4 : type == "GRU" ? 3 : 1;
  std::vector<double> from_x, from_h;
  for (int row = 0; row < 2 * gates; row++) {
    from_x.push_back(b[row] + w[size_t{3} * row] * x[0] + w[3 * row + 1] * x[1] + w[3 * row + 2] * x[2]);
    from_h.push_back(b[2 * gates + row] + r[size_t{2} * row] * h[0] + r[2 * row + 1] * h[1]);
  }
  for (int i = 0; i < 2; i++) {
    const auto gate = [&](int index) { return from_x[2 * index + i] + from_h[2 * index + i]; };
    if (type == "RNN") h[i] = std::tanh(gate(0));
    if (type == "GRU")
      h[i] += (1 - sigmoid(gate(0))) * (std::tanh(from_x[4 + i] + sigmoid(gate(1)) * from_h[4 + i]) - h[i]);
    if (type != "LSTM") continue;
    c[i] = sigmoid(gate(2)) * c[i] + sigmoid(gate(0)) * std::tanh(gate(3));
    h[i] = sigmoid(gate(1)) * std::tanh(c[i]);
  }
}

TEST(OnnxOperators, RecurrencesInBothDirectionsWithStatesAndLengths) {
  for (const auto &[type, rows] : std::map<std::string, int64_t>{{"RNN", 2}, {"GRU", 6}, {"LSTM", 8}}) {
    SCOPED_TRACE(type);
    const Array x = Drawn({2, 4, 3}, 1), first = Drawn({2, 2, 2}, 2), lengths = {{2}, {4, 2}};
    const Array w = Drawn({2, rows, 3}, 3), r = Drawn({2, rows, 2}, 4), b = Drawn({2, 2 * rows}, 5);
    Array expected = Filled({2, 4, 2, 2}, 0);
    for (int sample = 0; sample < 2; sample++) {
      for (int way = 0; way < 2; way++) {
        std::vector<double> h(&first.values[4 * sample + 2 * way], &first.values[4 * sample + 2 * way] + 2), c(2);
        for (int steps = static_cast<int>(lengths.values[sample]), i = 0; i < steps; i++) {
          const int at = 4 * sample + (way ? steps - 1 - i : i);
          TakeStep(type, &w.values[way * rows * 3], &r.values[way * rows * 2], &b.values[way * rows * 2],
                   &x.values[size_t{3} * at], h, c);
          std::copy(h.begin(), h.end(), &expected.values[4 * at + 2 * way]);
        }
      }
    }
    const std::string attributes =
        Text("direction", "bidirectional") + Int("layout", 1) + (type == "GRU" ? Int("linear_before_reset", 1) : "");
    const OnnxFile file = OnnxFile()
                              .Input("x", {kFree, 4, 3})
                              .Input("lengths", {kFree}, kInt32)
                              .Input("h", {kFree, 2, 2})
                              .Weight("W", w)
                              .Weight("R", r)
                              .Weight("B", b)
                              .Node(type, {"x", "W", "R", "B", "lengths", "h"}, {"y"}, attributes)
                              .Output("y");
    EXPECT_TRUE(IsNear(RunOnce(file, {x, lengths, first}), expected));
    ExpectStepFollowsGradient(file, {x, lengths, first}, {"W", "R", "B"});
  }
}

TEST(OnnxOperators, GatesThatPyTorchReorderedAreReadInPlace) {
  OnnxFile file;
  file.Input("x", {kFree, 4, 3})
      .List("zero", {0})
      .List("thirds", {2, 2, 2})
      .Weight("ih", Drawn({6, 3}, 1))
      .Weight("hh", Drawn({6, 2}, 2));
  for (const std::string name : {"ih", "hh"}) {
    file.Node("Split", {name, "thirds"}, {name + "r", name + "z", name + "n"})
        .Node("Concat", {name + "z", name + "r", name + "n"}, {name + "1"}, Int("axis", 0))
        .Node("Unsqueeze", {name + "1", "zero"}, {name + "2"});
  }
  file.Node("Transpose", {"x"}, {"t"}, Ints("perm", {1, 0, 2}))
      .Node("GRU", {"t", "ih2", "hh2"}, {"g"})
      .Node("Transpose", {"g"}, {"y"}, Ints("perm", {2, 0, 1, 3}))
      .Output("y");
  EXPECT_THAT(TracedOps(file, {{2, 4, 3}}), ElementsAre("linear", "rnn"));
  ExpectStepFollowsGradient(file, {Drawn({2, 4, 3}, 3)}, {"ih", "hh"});
}

}  // namespace
}  // namespace onnx_file
