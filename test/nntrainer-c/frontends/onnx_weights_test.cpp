// What trains in an imported model, under which names, and in which mode.
#include "test/support/imported.h"

namespace onnx_file {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Strings ChangedByAStep(Model &model, int64_t samples) {
  const NamedArrays before = model.Weights();
  model.RandomStep(samples, 1);
  Strings names;
  for (const auto &[name, after] : model.Weights()) {
    if (!(after == before.at(name))) names.push_back(name);
  }
  return names;
}

TEST(OnnxWeights, OnlyMarkedParametersTrainAndConstantsAreNotSaved) {
  const OnnxFile file = OnnxFile(20, "pytorch")
                            .Input("x", {kFree, 40})
                            .Marked("Token", "PARAMETER", Drawn({40}, 1))
                            .Marked("mean", "BUFFER", Drawn({40}, 2))
                            .Marked("basis.weight", "CONSTANT_TENSOR", Drawn({40, 40}, 3))
                            .Node("Add", {"x", "Token"}, {"a"})
                            .Node("Sub", {"a", "mean"}, {"b"})
                            .Node("MatMul", {"b", "basis.weight"}, {"y"})
                            .Output("y");
  Model model = ImportedToTrain(file, 2, "[Model] train=*");
  EXPECT_THAT(ChangedByAStep(model, 2), ElementsAre("Token"));
  EXPECT_THAT(model.Weights(), ElementsAre(testing::Key("Token"), testing::Key("mean")));

  const TempFolder folder;
  ASSERT_OK(model.Save(folder / "weights"));
  Model reloaded = Imported(file);
  ASSERT_OK(reloaded.Load({folder / "weights"}));
  EXPECT_TRUE(IsNear(RunOnce(reloaded, {Drawn({2, 40}, 4)}), RunOnce(model, {Drawn({2, 40}, 4)})));
}

TEST(OnnxWeights, WithoutMarksTheReadersDecide) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 3})
                            .Weight("std", Drawn({3}, 1, 1, 2))
                            .Weight("A", Drawn({3, 2}, 2))
                            .Weight("B", Drawn({2}, 3))
                            .Scalar("low", -0.1f)
                            .Scalar("high", 6)
                            .Node("Div", {"x", "std"}, {"a"})
                            .Node("MatMul", {"a", "A"}, {"b"})
                            .Node("Add", {"B", "b"}, {"c"})
                            .Node("Clip", {"c", "low", "high"}, {"y"})
                            .Output("y");
  Model model = ImportedToTrain(file, 8);
  EXPECT_THAT(ChangedByAStep(model, 8), ElementsAre("A", "B"));
}

TEST(OnnxWeights, WithoutMarksATokenTrainsAMaskDoesNotAndTheRestOnlyByName) {
  const OnnxFile file = OnnxFile(17, "pytorch")
                            .Input("x", {kFree, 3, 3})
                            .Weight("cls_token", Drawn({1, 1, 3}, 1))
                            .Weight("attn.bias", Drawn({1, 3, 3}, 2))
                            .Weight("pos_embed", Drawn({1, 3, 3}, 3))
                            .Node("Add", {"x", "cls_token"}, {"a"})
                            .Node("Mul", {"a", "attn.bias"}, {"b"})
                            .Node("Add", {"b", "pos_embed"}, {"y"})
                            .Output("y");
  for (const char *keys : {"", "[Model] train=*"}) {
    Model model = ImportedToTrain(file, 2, keys);
    EXPECT_THAT(ChangedByAStep(model, 2), ElementsAre("cls_token"));
  }
  Model named = ImportedToTrain(file, 2, "[Model] train=*,pos_embed");
  EXPECT_THAT(ChangedByAStep(named, 2), ElementsAre("cls_token", "pos_embed"));
}

std::string Mark(const std::string &name, const std::string &kind, const std::string &key, const std::string &value) {
  return BytesField(1, name) + EntryField(4, "pkg.torch.export.graph_signature.InputSpec.kind", kind) +
         EntryField(4, key, value);
}

OnnxFile Embedding(const std::string &name, const Array &table) {
  return OnnxFile(20, "pytorch")
      .Input("x", {kFree, 2}, kInt64)
      .Weight(name, table)
      .Node("Gather", {name, "x"}, {"h"})
      .Output("y");
}

OnnxFile TiedHead(const std::string &name, const Array &table, const std::string &tied_names) {
  return Embedding(name, table)
      .Add(13, Mark(name, "PARAMETER", "nntc.tied_names", tied_names))
      .Node("Transpose", {name}, {"t"})
      .Node("MatMul", {"h", "t"}, {"y"});
}

TEST(OnnxWeights, ATiedWeightGoesByEachOfItsNames) {
  const Array table = Drawn({5, 3}, 1), other = Drawn({5, 3}, 2);
  const OnnxFile file = TiedHead("head.weight", table, "embed.weight\nshared.weight");
  Model model = ImportedToTrain(file, 1, "[Model] train=embed");
  EXPECT_EQ(nntc_model_weight(model, 0)->tied_name_count, 2u);
  EXPECT_FALSE(nntc_model_weight(model, 0)->is_frozen);
  const TempFolder folder;
  ASSERT_OK(model.Save(folder / "all"));
  for (const std::string name : {"head.weight", "embed.weight", "shared.weight"}) {
    Model single = Imported(TiedHead(name, other, ""));
    ASSERT_OK(single.Load({folder / "all"}));
    EXPECT_EQ(single.Weights().at(name), table);
    ASSERT_OK(single.Save(folder / name));
    for (const std::string &path : {folder / name, folder / "all"}) {
      model.SetWeights({{name, other}});
      EXPECT_EQ(model.Weights().at("head.weight"), other);
      ASSERT_OK(model.Load({path}));
      EXPECT_EQ(model.Weights().at("head.weight"), table);
    }
  }
  EXPECT_FAILS(TryImporting(TiedHead("a", table, "b\nb")), NNTC_BAD_MODEL, "'b' is also the name");
}

TEST(OnnxWeights, ATransposedCopyOfAnEmbeddingIsTiedToItAgain) {
  const int64_t rows = 3000, columns = 100;
  const Array table = Drawn({rows, columns}, 1);
  Array copy = Filled({columns, rows}, 0);
  for (int64_t i = 0; i < rows * columns; i++) copy.values[i % columns * rows + i / columns] = table.values[i];
  const auto exported = [&] {
    return Embedding("embed.weight", table)
        .Weight("onnx::MatMul_9", copy)
        .Node("MatMul", {"h", "onnx::MatMul_9"}, {"y"}, Named("/head/MatMul"));
  };
  Model model = ImportedToTrain(exported(), 1), original = ImportedToTrain(TiedHead("embed.weight", table, ""), 1);
  for (Model *each : {&model, &original}) each->Step({{7, 2999}}, {Floats(2 * rows, 1)});
  EXPECT_EQ(nntc_model_weight(model, 1), nullptr);
  EXPECT_TRUE(IsNear(model.Weights().at("embed.weight"), original.Weights().at("embed.weight")));
  EXPECT_EQ(model.Weights().at("head.weight"), model.Weights().at("embed.weight"));

  copy.values.back() += 1;
  EXPECT_NE(nntc_model_weight(Imported(exported()), 1), nullptr);
}

TEST(OnnxWeights, ALearnedInitialStateKeepsTheSamplesApart) {
  const OnnxFile file =
      OnnxFile(20, "pytorch")
          .Input("x", {kFree, 3, 2})
          .Marked("h0", "PARAMETER", Drawn({2, 1, 2}, 1))
          .Marked("W", "PARAMETER", Drawn({2, 6, 2}, 2))
          .Marked("R", "PARAMETER", Drawn({2, 6, 2}, 3))
          .List("one", {1})
          .Node("Shape", {"x"}, {"batch"}, Int("end", 1))
          .Node("Concat", {"one", "batch", "one"}, {"shape"}, Int("axis", 0))
          .Node("Expand", {"h0", "shape"}, {"first"})
          .Node("Transpose", {"x"}, {"steps"}, Ints("perm", {1, 0, 2}))
          .Node("GRU", {"steps", "W", "R", "", "", "first"}, {"", "last"}, Text("direction", "bidirectional"))
          .Node("Transpose", {"last"}, {"y"}, Ints("perm", {1, 0, 2}))
          .Output("y");
  LoggingContext context;
  ImportedToTrain(file, 4, "", context);
  EXPECT_THAT(context.log, testing::Not(HasSubstr("mixes")));
  ExpectStepFollowsGradient(file, {Drawn({4, 3, 2}, 4)}, {"h0"});
}

TEST(OnnxWeights, ALargeMaskMayHoldMinusInfinity) {
  Array mask = Filled({2000}, -INFINITY);
  mask.values[7] = 0;
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 2000})
                            .Marked("mask", "BUFFER", mask)
                            .Node("Add", {"x", "mask"}, {"a"})
                            .Node("Softmax", {"a"}, {"y"})
                            .Output("y");
  EXPECT_EQ(RunOnce(file, {Drawn({1, 2000}, 1)}).values[7], 1);
}

// The columns' scales differ so much that only a scale for each output keeps the small ones.
Array InByOut(int64_t in, int64_t out) {
  Array matrix = Drawn({in, out}, 5);
  for (size_t i = 0; i < matrix.values.size(); i += out) matrix.values[i] *= 1000;
  return matrix;
}

OnnxFile Conv1dLayer(const Array &matrix) {
  return OnnxFile()
      .Input("x", {kFree, matrix.shape[0]})
      .Weight("fc.weight", matrix)
      .Node("Gemm", {"x", "fc.weight"}, {"y"})
      .Output("y");
}

TEST(OnnxWeights, AMatrixOfInByOutKeepsItsShapeInFilesAndInTheApi) {
  for (const Dims &shape : {Dims{3, 3}, Dims{5, 300}, Dims{300, 5}}) {
    const Array matrix = Drawn(shape, 1), other = Drawn(shape, 2), x = Drawn({2, shape[0]}, 3);
    Model model = ImportedToTrain(Conv1dLayer(matrix), 2);
    EXPECT_EQ(model.Weights().at("fc.weight"), matrix);
    EXPECT_EQ(nntc_model_weight(model, 0)->shape.dims[1], shape[1]);
    model.SetWeights({{"fc.weight", other}});
    EXPECT_TRUE(IsNear(RunOnce(model, {x}), RunOnce(Conv1dLayer(other), {x})));
    Floats read(other.values.size());
    ASSERT_OK(nntc_model_get_weight(model, "fc.weight", read.data(), CountOf(shape)));
    EXPECT_EQ(read, other.values);
  }
  ExpectStepFollowsGradient(Conv1dLayer(Drawn({3, 2}, 1)), {Drawn({4, 3}, 2)}, {"fc.weight"});
}

TEST(OnnxWeights, AMatrixOfInByOutIsQuantizedByOutput) {
  const Array matrix = InByOut(8, 8), x = Drawn({1, 8}, 1);
  const Floats exact = RunOnce(Conv1dLayer(matrix), {x}).values;
  const TempFolder folder;
  ASSERT_OK(nntc_model_save_weights(Imported(Conv1dLayer(matrix)), (folder / "int8").c_str(), "qint8", 0));
  Model loaded = Imported(Conv1dLayer(Drawn({8, 8}, 2)));
  ASSERT_OK(loaded.Load({folder / "int8"}));
  const Model frozen = Imported(Conv1dLayer(matrix), "[Model] frozen_dtype=qint8 freeze=*");
  for (const Floats &rounded : {RunOnce(loaded, {x}).values, RunOnce(frozen, {x}).values}) {
    EXPECT_NE(rounded, exact);
    for (size_t i = 1; i < exact.size(); i++) EXPECT_NEAR(rounded[i], exact[i], 0.03);
  }
}

TEST(OnnxWeights, AMatrixWithoutANameGetsPyTorchsAndTakesAdapters) {
  const OnnxFile file = OnnxFile(11, "pytorch")
                            .Input("x", {kFree, 2, 3})
                            .Weight("onnx::MatMul_7", {{3, 1}, {1, 2, 3}})
                            .Node("MatMul", {"x", "onnx::MatMul_7"}, {"y"}, Named("/layers/layers.0/query/MatMul"))
                            .Output("y");
  Model model = ImportedToTrain(file, 2, "[Model] lora_targets=query lora_rank=1");
  EXPECT_EQ(model.Weights().at("layers.0.query.weight"), (Array{{1, 3}, {1, 2, 3}}));
  EXPECT_THAT(ChangedByAStep(model, 2), ElementsAre("layers.0.query.lora_B.weight"));
}

OnnxFile TwoNormalizations(const std::string &producer, const std::string &second_scale) {
  return OnnxFile(20, producer)
      .Input("x", {kFree, 3})
      .Node("LayerNormalization", {"x", "a.weight"}, {"h"}, InModule("a"))
      .Node("LayerNormalization", {"h", second_scale}, {"z"}, InModule("b"))
      .Node("Mul", {"z", "val_0"}, {"y"})
      .Output("y");
}

TEST(OnnxWeights, MergedWeightsAreSeparatedButSharedOnesAreNot) {
  const Array ones = Filled({3}, 1);
  Model optimized = ImportedToTrain(
      TwoNormalizations("pytorch", "a.weight").Marked("a.weight", "PARAMETER", ones).Scalar("val_0", 2), 2);
  EXPECT_THAT(ChangedByAStep(optimized, 2), ElementsAre("a.weight", "b.weight"));
  Model scripted = ImportedToTrain(TwoNormalizations("pytorch", "b.weight")
                                       .Weight("a.weight", ones)
                                       .Node("Identity", {"a.weight"}, {"b.weight"})
                                       .Scalar("val_0", 2),
                                   2);
  EXPECT_THAT(ChangedByAStep(scripted, 2), ElementsAre("a.weight", "b.weight"));
  Model shared = ImportedToTrain(TwoNormalizations("pytorch", "a.weight")
                                     .Marked("a.weight", "PARAMETER", ones)
                                     .Marked("val_0", "CONSTANT_TENSOR", {{}, {2}}),
                                 2);
  EXPECT_THAT(ChangedByAStep(shared, 2), ElementsAre("a.weight"));
}

TEST(OnnxWeights, AnExportForInferenceGetsOneWarningAndOnlyInTraining) {
  const OnnxFile file = OnnxFile(17, "pytorch")
                            .Input("x", {kFree, 1, 2, 2})
                            .Weight("onnx::Conv_1", Drawn({1, 1, 1, 1}, 1))
                            .Weight("onnx::Conv_2", Drawn({1}, 2))
                            .Node("Conv", {"x", "onnx::Conv_1", "onnx::Conv_2"}, {"y"})
                            .Output("y");
  LoggingContext context;
  RunOnce(Imported(file, "", context), {Drawn({1, 1, 2, 2}, 3)});
  EXPECT_THAT(context.log, IsEmpty());
  Model model = ImportedToTrain(file, 4, "", context);
  model.RandomStep(4, 1);
  model.RandomStep(3, 1);
  EXPECT_THAT(context.log,
              testing::AllOf(HasSubstr("folded into their convolutions (1)"), HasSubstr("optimize=False")));
  EXPECT_EQ(std::count(context.log.begin(), context.log.end(), '\n'), 1) << context.log;
}

TEST(OnnxWeights, NoGradientPassesDetachOrReachesThePaddingRow) {
  const std::string call =
      "%embedding = call_function[target=torch.ops.aten.embedding.default](args = (%p_table, %x, 1), kwargs = {})";
  const OnnxFile file = OnnxFile(20, "pytorch")
                            .Input("x", {kFree, 3}, kInt64)
                            .Marked("table", "PARAMETER", Filled({3, 1}, 2))
                            .Node("Gather", {"table", "x"}, {"rows"}, EntryField(9, "pkg.torch.onnx.fx_node", call))
                            .Node("Identity", {"rows"}, {"detached"}, Named("node_detach_1"))
                            .Node("Add", {"rows", "detached"}, {"y"})
                            .Output("y");
  Model model = ImportedToTrain(file, 1);
  model.Step({{0, 1, 2}}, {{1, 1, 7}});
  EXPECT_TRUE(IsNear(model.Weights().at("table"), {{3, 1}, {0, 2, 4}}));
}

TEST(OnnxModes, BatchNormalizationFollowsOurModeAndOnnxsMomentum) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {kFree, 1})
                            .Weight("g", {{1}, {2}})
                            .Weight("b", {{1}, {0}})
                            .Weight("mean", {{1}, {1}})
                            .Weight("var", {{1}, {4}})
                            .Node("BatchNormalization", {"x", "g", "b", "mean", "var"}, {"y"},
                                  Float("momentum", 0.75f) + Float("epsilon", 1e-9f) + Int("training_mode", 0))
                            .Output("y");
  Model model = ImportedToTrain(file, 2);
  EXPECT_TRUE(IsNear(RunOnce(model, {{{2, 1}, {2, 8}}}), {{2, 1}, {1, 7}}));
  EXPECT_NEAR(model.Step({{2, 8}}, {{-2, 2}}), 0, 1e-9);
  EXPECT_FLOAT_EQ(model.Weights().at("mean").values[0], 0.75 * 1 + 0.25 * 5);
  EXPECT_FLOAT_EQ(model.Weights().at("var").values[0], 0.75 * 4 + 0.25 * 18);  // The variance is the unbiased one.
}

TEST(OnnxModes, FrozenStatisticsNormalizeInTrainingToo) {
  const OnnxFile file = OnnxFile(20, "pytorch")
                            .Input("x", {kFree, 1})
                            .Marked("g", "PARAMETER", {{1}, {2}})
                            .Marked("b", "PARAMETER", {{1}, {0}})
                            .Weight("mean", {{1}, {1}})
                            .Weight("var", {{1}, {4}})
                            .Add(13, Mark("mean", "BUFFER", "nntc.requires_grad", "false"))
                            .Add(13, Mark("var", "BUFFER", "nntc.requires_grad", "false"))
                            .Node("BatchNormalization", {"x", "g", "b", "mean", "var"}, {"y"}, Float("epsilon", 1e-9f))
                            .Output("y");
  for (const char *keys : {"", "[Model] train=*"}) {
    Model model = ImportedToTrain(file, 2, keys);
    EXPECT_NEAR(model.Step({{2, 8}}, {{1, 7}}), 0, 1e-9);
    EXPECT_THAT(ChangedByAStep(model, 2), ElementsAre("b", "g"));
  }
}

OnnxFile ScaledInput(int64_t batch) {
  return OnnxFile()
      .Input("x", {batch, 4})
      .Marked("w", "PARAMETER", Filled({4}, 1))
      .Node("Mul", {"x", "w"}, {"h"})
      .Output("y");
}

OnnxFile StochasticDepth(int64_t batch, float divisor) {
  return ScaledInput(batch)
      .List("axes", {1})
      .Node("Constant", {}, {"p"}, Float("value_float", 0.25f))
      .Node("Constant", {}, {"d"}, Float("value_float", divisor))
      .Node("ReduceMean", {"h", "axes"}, {"column"})
      .Node("RandomUniformLike", {"column"}, {"r"})
      .Node("Less", {"r", "p"}, {"kept"})
      .Node("Cast", {"kept"}, {"ones"}, Int("to", kFloat))
      .Node("Div", {"ones", "d"}, {"mask"})
      .Node("Mul", {"h", "mask"}, {"y"});
}

// A quarter of the ones become 4, and the rest 0. Against a label of 0 that is a mean squared error of 4.
TEST(OnnxModes, DropoutAndStochasticDepthAreOnOnlyInTraining) {
  const OnnxFile dropout = ScaledInput(kFree).Scalar("ratio", 0.75f).Node("Dropout", {"h", "ratio"}, {"y"});
  const Array ones = Filled({2000, 4}, 1);
  for (const OnnxFile &file : {dropout, StochasticDepth(kFree, 0.25f), StochasticDepth(1, 0.25f)}) {
    Model model = ImportedToTrain(file, 2000);
    EXPECT_EQ(RunOnce(model, {ones}), ones);
    EXPECT_NEAR(model.Step({ones.values}, {Floats(8000)}), 4, 0.5);
  }
  EXPECT_FAILS(TryImporting(StochasticDepth(kFree, 1)), NNTC_BAD_MODEL, "only supported as dropout");
}

}  // namespace
}  // namespace onnx_file
