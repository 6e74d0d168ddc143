// An imported network as part of a model: against its INI twin, or against arithmetic done by hand.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/onnx_models.h"

namespace imported_test {
namespace {

using namespace onnx_models;
using ::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;

const std::string kTrains = "[Model] loss=cross batch_size=4 threads=1 [Optimizer] type=sgd learning_rate=0.1 ";

testing::AssertionResult Near(const Floats &actual, const Floats &expected) {
  return Matches(actual, Around(expected), 200);
}

// An imported network averages unbiased variances, as PyTorch does, and an INI layer biased ones. They are below 1, and
// of 144 values.
constexpr float kBesselShare = 1.0f / 143;

// In fp32, whatever dtype the model holds them in.
NamedArrays WeightsOf(Model &model) {
  NamedArrays weights;
  for (size_t i = 0; const nntc_weight_info *info = nntc_model_weight(model, i); i++) {
    Array &array =
        weights[info->name] = {{info->shape.dims, info->shape.dims + info->shape.rank}, Floats(info->elements)};
    Must(nntc_model_get_weight(model, info->name, array.values.data(), info->elements));
  }
  return weights;
}

void TakeRunningVariance(Model &twin, Model &model) {
  twin.SetWeights({{"bn.running_var", WeightsOf(model).at("bn.running_var")}});
}

void ExpectSameWeights(const NamedArrays &actual, const NamedArrays &expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto &[name, array] : expected) {
    ASSERT_TRUE(actual.count(name)) << name;
    EXPECT_EQ(actual.at(name).shape, array.shape) << name;
    if (name == "bn.running_var") {
      EXPECT_THAT(actual.at(name).values, testing::Pointwise(testing::FloatNear(kBesselShare), array.values));
    } else {
      EXPECT_TRUE(Near(actual.at(name).values, array.values)) << name;
    }
  }
}

Dims SizesOf(const nntc_shape &shape) { return {shape.dims, shape.dims + shape.rank}; }
Tensor TensorOf(const Array &array) { return Tensor::Of(array.shape, array.values); }

using RunFunction = nntc_status (*)(nntc_model *, nntc_tensor *const *, nntc_tensor **);

nntc_status TryRun(Model &model, const std::vector<Tensor> &inputs, std::vector<Tensor> *results = nullptr,
                   RunFunction run = nntc_model_run_once) {
  const std::vector<nntc_tensor *> given(inputs.begin(), inputs.end());
  std::vector<nntc_tensor *> outputs(model.PortNames(NNTC_PORT_OUTPUT).size());
  const nntc_status status = run(model, given.data(), outputs.data());
  for (nntc_tensor *output : outputs) {
    EXPECT_EQ(output != nullptr, status == NNTC_OK);
    const Tensor owned(output);
    if (results) results->push_back(owned);
  }
  return status;
}

std::vector<Tensor> RunOn(Model &model, const std::vector<Tensor> &inputs, RunFunction run = nntc_model_run_once) {
  std::vector<Tensor> results;
  Must(TryRun(model, inputs, &results, run));
  return results;
}

class Imported : public testing::Test {
 protected:
  std::string Net(const std::string &bytes = Cnn(), const std::string &name = "net") {
    return "[" + name + "] backbone=" + folder.Write(name + ".onnx", bytes) + " ";
  }

  static Model Read(nntc_file file, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE,
                    const nntc_context *context = nullptr) {
    Model model(context);
    Must(nntc_model_read(model, &file));
    model.Set(words);
    model.Compile(mode);
    return model;
  }

  Model Open(const std::string &bytes, const std::string &words = "", nntc_mode mode = NNTC_INFERENCE) {
    return Read(nntc_file_at(folder.Write("net.onnx", bytes).c_str()), words, mode, context);
  }

  static Model Twin(const std::string &words, const NamedArrays &weights = CnnWeights()) {
    Model twin = Compiled(words);
    twin.SetWeights(weights);
    return twin;
  }

  // Takes the same steps with both.
  void ExpectSameTraining(Model &model, Model &twin) {
    for (int step = 0; step < 3; step++) EXPECT_NEAR(model.Step(images, labels), twin.Step(images, labels), 1e-5);
    ExpectSameWeights(WeightsOf(model), WeightsOf(twin));
    TakeRunningVariance(twin, model);
    EXPECT_TRUE(Near(model.Predict(images)[0], twin.Predict(images)[0]));
  }

  // Its weights are aligned, in a file of their own.
  std::string WriteWithExternalData(const Array &matrix) {
    folder.Write("net.data", Raw(matrix.values));
    const std::string external =
        TensorHead("w", kFloat, matrix.shape) + EntryField(13, "location", "net.data") + NumberField(14, 1);
    return OnnxFile()
        .Input("x", {kFree, matrix.shape[1]})
        .Initializer(external)
        .Node("Gemm", {"x", "w"}, {"y"}, Int("transB", 1))
        .Output("y")
        .Bytes();
  }

  std::string Data(const std::string &section = "train_set") {
    return Dataset(folder, section, RandomArray({24, 3, 6, 6}, 5), Indices({24}, 4, 6)) + " ";
  }

  TempFolder folder;
  LoggingContext context;
  const Batch images = {RandomArray({4, 3, 6, 6}, 1).values}, labels = {{0, 3, 1, 2}};
};

TEST_F(Imported, PredictsAsItsTwinFromAPathABufferOrADescriptor) {
  const Floats expected = Twin(kTrains + kCnnTwin).Predict(images)[0];
  Model at_path = Open(Cnn()), by_content = Read(nntc_file_at(folder.Write("nameless", Cnn()).c_str()));
  std::string bytes = Cnn();
  Model in_buffer = Read(nntc_file_in_buffer(bytes.data(), bytes.size()));
  const int fd = open(folder.Write("archive", "abc" + bytes + "def").c_str(), O_RDONLY);
  Model in_descriptor = Read(nntc_file_in_descriptor(fd, 3, static_cast<int64_t>(bytes.size())));
  close(fd);
  std::fill(bytes.begin(), bytes.end(), 0);

  for (Model *model : {&at_path, &by_content, &in_buffer, &in_descriptor}) {
    EXPECT_TRUE(Near(RunOn(*model, {Tensor::Of({4, 3, 6, 6}, images[0])}, nntc_model_run)[0].Values(), expected));
  }
  EXPECT_THAT(at_path.PortNames(NNTC_PORT_INPUT), ElementsAre("Image"));
  EXPECT_THAT(SizesOf(nntc_model_port(at_path, NNTC_PORT_OUTPUT, 0)->shape), ElementsAre(4));
  EXPECT_EQ(context.log, "");
}

TEST_F(Imported, TheSameCallReadsAnIniFile) {
  const std::string text = IniText(kTrains + Net());
  EXPECT_EQ(Read(nntc_file_in_buffer(text.data(), text.size())).Weights(), CnnWeights());
}

TEST_F(Imported, TrainsAsItsTwinUnderEveryWayOfFreezing) {
  for (const std::string keys :
       {"", "train=fc.*", "freeze=conv", "train=fc frozen_dtype=qint8", "clip_grad_by_norm=0.1", "train=fc,bn.bias"}) {
    SCOPED_TRACE(keys);
    Model model = Compiled(kTrains + Net() + "[Model] " + keys), twin = Twin(kTrains + kCnnTwin + "[Model] " + keys);
    ExpectSameTraining(model, twin);
  }
}

TEST_F(Imported, TrainsAsItsTwinWithinItsLeastBudget) {
  for (const std::string &keys : Strings{"freeze=bn", "swap_dir=" + folder / ""}) {
    SCOPED_TRACE(keys);
    Model model = Compiled(kTrains + Net() + "[Model] " + keys), twin = Twin(kTrains + kCnnTwin + "[Model] " + keys);
    const size_t free_bytes = nntc_model_plan(model)->pool_bytes;
    size_t least;
    ASSERT_OK(nntc_model_least_budget(model, &least));
    model.Set("[Model] memory_budget=" + std::to_string(least));
    EXPECT_LT(nntc_model_plan(model)->pool_bytes, free_bytes);
    ExpectSameTraining(model, twin);
  }
}

TEST_F(Imported, ANewHeadTrainsBehindAnInnerValueAndMayTakeTheNameOfTheOldOne) {
  NamedArrays weights = CnnWeights();
  weights.erase("fc.weight");
  weights.erase("fc.bias");
  for (const std::string value : {"features", "pooled"}) {
    const std::string head = " [fc] type=fully_connected unit=6 ";
    Model model = Compiled(kTrains + Net() + "output=" + value + head);
    Model twin = Twin(kTrains + kCnnFeatures + head, weights);
    EXPECT_FAILS(TryRun(model, {Tensor::Random({1, 3, 6, 6}, 1)}), NNTC_BAD_CALL, "no weights yet for 'fc.weight'");
    ExpectSameTraining(model, twin);
  }
  EXPECT_FAILS(TryCompiling(kTrains + Net() + "[fc] type=fully_connected unit=4"), NNTC_BAD_MODEL, "rename one");
}

TEST_F(Imported, LayersFeedIt) {
  const std::string front = kTrains + "[gain] type=conv2d input_shape=3:6:6 filters=3 kernel_size=1,1 ";
  Model model = Compiled(front + Net(Cnn({kFree, 3, kFree, kFree})));
  Model twin = Twin(front + kCnnTwin + "[conv] input_layers=gain");
  ExpectSameTraining(model, twin);
  EXPECT_FAILS(TryCompiling(front + "filters=2 " + Net()), NNTC_BAD_MODEL,
               "'Image' takes samples of 3:6:6, but gets 2:6:6");
}

TEST_F(Imported, AxesOfSizeOneAreAddedAndDroppedWhereItMeetsLayers) {
  const std::string doubler = OnnxFile().Input("x", {kFree, 2, 3}).Node("Add", {"x", "x"}, {"y"}).Output("y").Bytes();
  for (const std::string shape : {"1:2:3", "2:1:3", "2:3:1"}) {
    const std::string words = "[Model] batch_size=2 [in] type=input input_shape=" + shape + " " + Net(doubler);
    Model model = Compiled(words + "[after] type=identity", NNTC_INFERENCE);
    EXPECT_THAT(model.OutputShape("after"), ElementsAre(2, 1, 2, 3));
    EXPECT_THAT(model.Predict({{1, 2, 3, 4, 5, 6}})[0], ElementsAre(2, 4, 6, 8, 10, 12));
  }
  Model signal = Compiled("[Model] seed=1 " + Net(doubler) + "[c] type=conv1d filters=5 kernel_size=3", NNTC_INFERENCE);
  EXPECT_THAT(signal.OutputShape("c"), ElementsAre(1, 5, 1, 1));
}

TEST_F(Imported, CrossEntropyTakesTheLogitsOfAFinalSoftmaxOrSigmoid) {
  Model softmax = Compiled(kTrains + Net(CnnBody().Node("Softmax", {"logits"}, {"p"}).Output("p").Bytes()));
  Model twin = Twin(kTrains + kCnnTwin + "activation=softmax");
  const Batch one_hot = {{1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0}};
  for (int step = 0; step < 2; step++) EXPECT_NEAR(softmax.Step(images, labels), twin.Step(images, one_hot), 1e-5);
  TakeRunningVariance(twin, softmax);
  EXPECT_TRUE(Near(softmax.Predict(images)[0], twin.Predict(images)[0]));

  Model sigmoid = Compiled(kTrains + Net(CnnBody().Node("Sigmoid", {"logits"}, {"p"}).Output("p").Bytes()));
  twin = Twin(kTrains + kCnnTwin + "activation=sigmoid");
  for (int step = 0; step < 2; step++) EXPECT_NEAR(sigmoid.Step(images, one_hot), twin.Step(images, one_hot), 1e-5);
  TakeRunningVariance(twin, sigmoid);
  EXPECT_TRUE(Near(sigmoid.Predict(images)[0], twin.Predict(images)[0]));
}

TEST_F(Imported, ASoftmaxOverTheChannelsOfAnImageIsNotAppliedTwiceEither) {
  Model probabilities =
      Compiled(kTrains + Net(CnnBody().Node("Softmax", {"c"}, {"p"}, Int("axis", 1)).Output("p").Bytes()));
  const Array pixels = Indices({4, 36}, 8, 1);
  const Floats p = probabilities.Predict(images)[0];
  double loss = 0;
  for (size_t i = 0; i < size_t{4} * 36; i++)
    loss -= std::log(p[(i / 36 * 8 + size_t(pixels.values[i])) * 36 + i % 36]) / (4 * 36);
  EXPECT_NEAR(probabilities.Step(images, {pixels.values}), loss, 1e-5);
}

TEST_F(Imported, TheLossIsForTheFirstOutputUnlessLabelLayersNamesAnother) {
  Model first = Compiled(kTrains + Net(CnnBody().Output("logits").Output("features").Bytes()));
  EXPECT_THAT(first.PortNames(NNTC_PORT_OUTPUT), ElementsAre("logits", "features"));
  EXPECT_THAT(first.PortNames(NNTC_PORT_LABEL), ElementsAre("logits"));
  const double loss = Twin(kTrains + kCnnTwin).Step(images, labels);
  EXPECT_NEAR(first.Step(images, labels), loss, 1e-5);

  const std::string swapped = Net(CnnBody().Output("features").Output("logits").Bytes());
  for (const std::string name : {"net(1)", "logits"}) {
    EXPECT_NEAR(Compiled(kTrains + swapped + "[Model] label_layers=" + name).Step(images, labels), loss, 1e-5);
  }
  EXPECT_NEAR(Compiled(kTrains + swapped + "[head] type=identity input_layers=net(1)").Step(images, labels), loss,
              1e-5);
}

TEST_F(Imported, PortsHaveTheFilesNamesOrderAndDtypes) {
  Model model = Open(OnnxFile()
                         .Input("z", {kFree, 2})
                         .Input("Count", {kFree}, kInt64)
                         .Input("keep", {kFree, 2}, kBool)
                         .Scalar("zero", 0)
                         .Node("Add", {"Count", "Count"}, {"twice"})
                         .Node("Where", {"keep", "z", "zero"}, {"Kept"})
                         .Node("Not", {"keep"}, {"dropped"})
                         .Output("twice", kInt64)
                         .Output("Kept")
                         .Output("dropped", kBool)
                         .Bytes());
  EXPECT_THAT(model.PortNames(NNTC_PORT_INPUT), ElementsAre("z", "Count", "keep"));
  EXPECT_THAT(model.PortNames(NNTC_PORT_OUTPUT), ElementsAre("twice", "Kept", "dropped"));
  EXPECT_TRUE(nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->is_int64);
  EXPECT_FALSE(nntc_model_port(model, NNTC_PORT_OUTPUT, 1)->is_int64);

  const Array z = {{2, 2}, {1, 2, 3, 4}}, count = {{2}, {7, -9}}, keep = {{2, 2}, {1, 0, 0, 1}};
  const Batch expected = {{14, -18}, {1, 0, 0, 4}, {0, 1, 1, 0}};
  for (RunFunction run : {nntc_model_run, nntc_model_run_once}) {
    const auto outputs = RunOn(model, {TensorOf(z), TensorOf(count).As("int64"), TensorOf(keep).As("bool")}, run);
    for (size_t i = 0; i < 3; i++) EXPECT_EQ(outputs[i].Values(), expected[i]);
    EXPECT_STREQ(outputs[0].Info().dtype, run == nntc_model_run ? "int32" : "int64");
    EXPECT_STREQ(outputs[2].Info().dtype, "bool");
  }
  const Strings in = {folder.Write("z.npy", Npy(z)), folder.Write("count.npy", Npy(count, "<i8")),
                      folder.Write("keep.npy", Npy(keep, "|u1"))};
  const Strings out = {folder / "0.npy", folder / "1.npy", folder / "2.npy"};
  const char *inputs[] = {in[0].c_str(), in[1].c_str(), in[2].c_str()};
  const char *outputs[] = {out[0].c_str(), out[1].c_str(), out[2].c_str()};
  ASSERT_OK(nntc_model_predict_files(model, inputs, outputs));
  EXPECT_EQ(ParseNpy(folder.Read("0.npy")), (Array{{2}, expected[0]}));
  EXPECT_EQ(ParseNpy(folder.Read("2.npy")), (Array{{2, 2}, expected[2]}));
  Floats listed;
  const auto list = [](void *to, const nntc_prediction *row) { static_cast<Floats *>(to)->push_back(*row->values); };
  ASSERT_OK(nntc_model_predict_each(model, inputs, nullptr, list, &listed));
  EXPECT_EQ(listed, expected[0]);

  EXPECT_FAILS(TryRun(model, {TensorOf(z), Tensor::Of({2}, {1, 0x1p31f}).As("int64"), TensorOf(keep)}), NNTC_BAD_DATA,
               "'Count': element 1 is 2147483648");
  EXPECT_FAILS(TryRun(model, {TensorOf(z), Tensor::Of({2}, {1, 0.5}), TensorOf(keep)}), NNTC_BAD_DATA, "give integers");
  EXPECT_FAILS(TryRun(model, {TensorOf(z), Tensor::Of({1}, {1}), TensorOf(keep)}), NNTC_BAD_CALL, "has 1 samples");
  EXPECT_FAILS(TryRun(model, {Tensor::Of({4}, z.values), TensorOf(count), TensorOf(keep)}), NNTC_BAD_CALL,
               "must be N:2");
}

TEST_F(Imported, AFileWithNoBatchAxisRunsOnWholeTensors) {
  const std::string bytes = OnnxFile()
                                .Input("a", {2, 3})
                                .Input("b", {3})
                                .Input("k", {})
                                .Node("Div", {"a", "b"}, {"quotient"})
                                .Node("ReduceSum", {"b"}, {"sum"}, Int("keepdims", 0))
                                .Node("Mul", {"sum", "k"}, {"scalar"})
                                .Output("quotient")
                                .Output("scalar")
                                .Output("b")
                                .Bytes();
  Model model = Open(bytes);
  EXPECT_TRUE(nntc_model_port(model, NNTC_PORT_INPUT, 0)->is_unbatched);
  const std::vector<Tensor> inputs = {Tensor::Of({2, 3}, {1, 2, NAN, -1, INFINITY, 8}), Tensor::Of({0, 2, 4}),
                                      Tensor::Of({}, {0.5})};
  const auto outputs = RunOn(model, inputs);
  EXPECT_THAT(outputs[0].Values(), ElementsAre(INFINITY, 1, testing::IsNan(), -INFINITY, INFINITY, 2));
  EXPECT_EQ(outputs[1].Sizes(), Dims{});
  EXPECT_THAT(outputs[1].Values(), ElementsAre(3));
  EXPECT_THAT(outputs[2].Values(), ElementsAre(0, 2, 4));
  EXPECT_THAT(RunOn(model, inputs, nntc_model_run)[1].Values(), ElementsAre(3));
  EXPECT_FAILS(TryCompiling(kTrains + Net(bytes)), NNTC_BAD_MODEL, "has no batch axis");
}

TEST_F(Imported, AFileWithNoInputsRuns) {
  Model model = Open(OnnxFile().Scalar("k", -2).Node("Abs", {"k"}, {"y"}).Output("y").Bytes());
  EXPECT_THAT(RunOn(model, {})[0].Values(), ElementsAre(2));
}

TEST_F(Imported, RunningOnceNeverCutsIntoBatches) {
  Model model = Open(OnnxFile().Input("x", {kFree}).Node("Softmax", {"x"}, {"y"}).Output("y").Bytes());
  EXPECT_THAT(context.log, HasSubstr("mixes the samples of a batch"));
  for (int64_t count : {4, 2, 2}) {
    EXPECT_EQ(RunOn(model, {Tensor::Of(Floats(count, 3))})[0].Values(), Floats(count, 1.0f / count));
  }
}

TEST_F(Imported, AnIniModelRunsOnceOnMoreThanABatch) {
  Model twin = Twin("[Model] loss=cross max_length=9 [Optimizer] type=sgd " + kTaggerTwin, TaggerWeights());
  const Tensor ids = TensorOf(Indices({5, 7}, 20, 1));
  EXPECT_TRUE(Near(RunOn(twin, {ids})[0].Values(), RunOn(twin, {ids}, nntc_model_run)[0].Values()));
  EXPECT_FAILS(TryRun(twin, {TensorOf(Indices({1, 10}, 20, 1))}), NNTC_BAD_DATA, "max_length is 9");
}

// Each step of this network is the running sum of its sequence, whose steps lie along axis 0.
TEST_F(Imported, ABatchOnAxisOneComesFirstAtThePorts) {
  const std::string bytes = OnnxFile()
                                .Input("x", {kFree, kFree, 1})
                                .List("axes", {0})
                                .Node("ReduceSum", {"x", "axes"}, {"total"})
                                .Node("Add", {"x", "total"}, {"y"})
                                .Output("y")
                                .Bytes();
  Model model = Open(bytes);
  EXPECT_THAT(RunOn(model, {Tensor::Of({2, 3, 1}, {1, 2, 3, 10, 20, 30})}, nntc_model_run)[0].Values(),
              ElementsAre(7, 8, 9, 70, 80, 90));
  EXPECT_THAT(RunOn(model, {Tensor::Of({3, 2, 1}, {1, 10, 2, 20, 3, 30})})[0].Values(),
              ElementsAre(7, 70, 8, 80, 9, 90));
}

TEST_F(Imported, AFreeLengthFollowsTheTensors) {
  Model model = Compiled(kTrains + Net(Tagger()));
  Model twin = Twin(kTrains + kTaggerTwin + "[Model] max_length=300", TaggerWeights());
  for (int64_t length : {7, 200, 1, 300}) {
    const Tensor ids = TensorOf(Indices({3, length}, 20, length)), tags = TensorOf(Indices({3, length}, 5, 1));
    nntc_tensor *inputs[] = {ids}, *targets[] = {tags};
    double losses[2];
    ASSERT_OK(nntc_model_train_tensors(model, inputs, targets, &losses[0]));
    ASSERT_OK(nntc_model_train_tensors(twin, inputs, targets, &losses[1]));
    EXPECT_NEAR(losses[0], losses[1], 1e-5);
    EXPECT_TRUE(Near(RunOn(model, {ids})[0].Values(), RunOn(twin, {ids}, nntc_model_run)[0].Values()));
  }
  Model limited = Open(Tagger(), "[Model] max_length=5");
  EXPECT_FAILS(TryRun(limited, {TensorOf(Indices({1, 6}, 20, 1))}, nullptr, nntc_model_run), NNTC_BAD_DATA,
               "max_length is 5");
}

TEST_F(Imported, FreeSizesComeFromAKeyFromTheDataOrFromTheTensors) {
  std::string bytes = Cnn({kFree, 3, kFree, kFree});
  const std::string net = Net(bytes.replace(bytes.find("length"), 6, "height"));
  const auto sample = [](const Model &model) { return SizesOf(nntc_model_port(model, NNTC_PORT_INPUT, 0)->shape); };
  EXPECT_THAT(sample(Compiled(kTrains + net + "input_shape=3:5:9")), ElementsAre(3, 5, 9));
  EXPECT_THAT(sample(Compiled(kTrains + net + Data())), ElementsAre(3, 6, 6));
  EXPECT_FAILS(TryCompiling(kTrains + net + "input_shape=4:5:9"), NNTC_BAD_MODEL, "'Image' takes samples of 3:");

  Model model = Compiled(kTrains + net);
  const Tensor batch = Tensor::Of({4, 3, 6, 6}, images[0]);
  EXPECT_TRUE(Near(RunOn(model, {batch}, nntc_model_run)[0].Values(), Twin(kTrains + kCnnTwin).Predict(images)[0]));
  const Tensor wide = Tensor::Random({2, 3, 4, 11}, 1);
  EXPECT_TRUE(Near(RunOn(model, {wide}, nntc_model_run)[0].Values(), RunOn(model, {wide})[0].Values()));

  Model datasets;
  datasets.Set(Data());
  ASSERT_OK(nntc_model_copy_section(model, "train_set", datasets, "train_set"));
  Model twin = Twin(kTrains + kCnnTwin + Data());
  ASSERT_OK(model.Train());
  ASSERT_OK(twin.Train());
  ExpectSameWeights(model.Weights(), twin.Weights());
}

TEST_F(Imported, TheLongestDatasetSetsTheLength) {
  const std::string training = Dataset(folder, "train_set", Indices({8, 6}, 20, 1), Indices({8, 6}, 5, 2));
  const std::string test = Dataset(folder, "test_set", Indices({8, 150}, 20, 1), Indices({8, 150}, 5, 2));
  Model model = Compiled(kTrains + Net(Tagger()) + training + " " + test);
  EXPECT_THAT(SizesOf(nntc_model_port(model, NNTC_PORT_INPUT, 0)->shape), ElementsAre(150));
  ASSERT_OK(model.Train());
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).samples, 8);
}

TEST_F(Imported, LoraTrainsAsItsTwinAndItsAdapterNeedsNoOtherFile) {
  const std::string keys = "[Model] max_length=6 lora_targets=q_proj lora_rank=2 ";
  Model model = Compiled(kTrains + Net(Tagger()) + keys), twin = Twin(kTrains + kTaggerTwin + keys, TaggerWeights());
  const Batch ids = {Indices({4, 6}, 20, 1).values}, tags = {Indices({4, 6}, 5, 2).values};
  for (int step = 0; step < 3; step++) EXPECT_NEAR(model.Step(ids, tags), twin.Step(ids, tags), 1e-5);
  ExpectSameWeights(model.Weights(), twin.Weights());

  const std::string adapter = folder / "adapter.safetensors", merged = folder / "merged.safetensors";
  ASSERT_OK(model.Save(adapter, NNTC_SAVE_TRAINED_ONLY));
  EXPECT_EQ(ParseSafetensors(folder.Read("adapter.safetensors")).size(), 2);
  Model again = Open(Tagger(), keys);
  const char *sources[] = {adapter.c_str()};
  ASSERT_OK(nntc_model_convert_weights(again, sources, 1, merged.c_str(), nullptr, NNTC_SAVE_MERGE_LORA));
  ASSERT_OK(again.Load({adapter}));
  Model plain = Open(Tagger(), "[Model] max_length=6");
  ASSERT_OK(plain.Load({merged}));
  for (Model *loaded : {&again, &plain}) EXPECT_TRUE(Near(loaded->Predict(ids)[0], twin.Predict(ids)[0]));
}

TEST_F(Imported, AFileOfWhatWasTrainedFitsOnlyItsOwnBase) {
  const std::string head = "output=features trainable=false [head] type=fully_connected unit=4 ";
  Model model = Compiled(kTrains + Net() + head);
  model.Step(images, labels);
  const std::string path = folder / "head.safetensors";
  ASSERT_OK(model.Save(path, NNTC_SAVE_TRAINED_ONLY));
  EXPECT_EQ(ParseSafetensors(folder.Read("head.safetensors")).size(), 2);

  Model again = Compiled(kTrains + Net(Cnn(), "moved") + head, NNTC_INFERENCE);
  ASSERT_OK(again.Load({path}));
  EXPECT_EQ(again.Predict(images), model.Predict(images));
  Model other = Compiled(kTrains + Net(Cnn({kFree, 3, 6, 6}, CnnWeights(9)), "other") + head, NNTC_INFERENCE);
  EXPECT_FAILS(other.Load({path}), NNTC_BAD_DATA, "trained on another base");
}

TEST_F(Imported, ALoadGoesOnTopOfTheFilesWeights) {
  const Array bias = {{4}, {1, 2, 3, 4}};
  NamedArrays expected = CnnWeights();
  expected["fc.bias"] = bias;
  const std::string path = folder.Write("bias.safetensors", Safetensors({{"fc.bias", bias}}));
  Model model = Compiled(kTrains + Net());
  for (int time = 0; time < 2; time++) {
    ASSERT_OK(model.Load({path}));
    EXPECT_EQ(model.Weights(), expected);
    model.Step(images, labels);
  }
  expected = model.Weights();
  expected["fc.bias"] = bias;
  ASSERT_OK(model.Load({path}, NNTC_LOAD_PARTIAL));
  EXPECT_EQ(model.Weights(), expected);

  Model fresh = Open(Cnn());
  const std::string misnamed = folder.Write("misnamed", Safetensors({{"fc.bias", bias}, {"module.bn.bias", bias}}));
  EXPECT_FAILS(fresh.Load({misnamed}), NNTC_BAD_DATA, "rename");
  EXPECT_FAILS(fresh.Load({folder.Write("empty", Safetensors({}))}), NNTC_BAD_DATA, "none of the model's weights");
  ASSERT_OK(
      fresh.Load({folder.Write("misshapen", Safetensors({{"fc.bias", bias}, {"bn.bias", bias}}))}, NNTC_LOAD_PARTIAL));
  EXPECT_EQ(fresh.Weights().at("bn.bias"), CnnWeights().at("bn.bias"));
}

TEST_F(Imported, SavedNamesAreTheFilesUnlessTwoNetworksCollide) {
  const auto layer = [](const std::string &name, float factor) {
    return OnnxFile()
        .Input("x", {kFree, 1})
        .Weight(name, {{1, 1}, {factor}})
        .Node("Gemm", {"x", name}, {"y"}, Int("transB", 1))
        .Output("y")
        .Bytes();
  };
  const std::string first = "[Model] seed=1 " + Net(layer("Dense.Weight", 2), "a");
  Model distinct = Compiled(first + Net(layer("Other.Weight", 3), "b"), NNTC_INFERENCE);
  EXPECT_EQ(distinct.Weights(), (NamedArrays{{"Dense.Weight", {{1, 1}, {2}}}, {"Other.Weight", {{1, 1}, {3}}}}));
  Model chained = Compiled(first + Net(layer("Dense.Weight", 3), "c"), NNTC_INFERENCE);
  chained.Set("[Model] batch_size=2");
  EXPECT_EQ(chained.Weights(), (NamedArrays{{"a.Dense.Weight", {{1, 1}, {2}}}, {"c.Dense.Weight", {{1, 1}, {3}}}}));
  EXPECT_THAT(chained.Predict({{5}})[0], ElementsAre(30));

  Model parallel = Compiled(first + Net(layer("Dense.Weight", 3), "d") + "input_shape=1", NNTC_INFERENCE);
  EXPECT_THAT(parallel.PortNames(NNTC_PORT_INPUT), ElementsAre("x", "d.x"));
  EXPECT_EQ(parallel.Predict({{5}, {7}}), (Batch{{10}, {21}}));
}

TEST_F(Imported, ConvertingNeedsNoSource) {
  const std::string path = folder / "copy.safetensors";
  ASSERT_OK(nntc_model_convert_weights(Open(Cnn()), nullptr, 0, path.c_str(), nullptr, 0));
  EXPECT_EQ(ParseSafetensors(folder.Read("copy.safetensors")), CnnWeights());
  Model with_head = Compiled(kTrains + Net() + "[head] type=fully_connected unit=2");
  EXPECT_FAILS(nntc_model_convert_weights(with_head, nullptr, 0, path.c_str(), nullptr, 0), NNTC_BAD_DATA,
               "'head.weight' is missing");
}

TEST_F(Imported, NoSaveReplacesItsFilesOrMakesABinFile) {
  const std::string bytes = WriteWithExternalData(Uniform({2, 3}, 1));
  Model model = Open(bytes);
  std::filesystem::create_hard_link(folder / "net.data", folder / "link");
  EXPECT_FAILS(model.Save(folder / "net.onnx"), NNTC_BAD_CALL, "it is the model's ONNX file");
  for (const std::string name : {"net.data", "link"}) {
    EXPECT_FAILS(model.Save(folder / name), NNTC_BAD_CALL, "holds the weights of the model's ONNX file");
    EXPECT_FAILS(nntc_model_write_ini(model, (folder / name).c_str()), NNTC_BAD_CALL, "ONNX file");
  }
  EXPECT_FAILS(model.Save(folder / "w.bin"), NNTC_BAD_CALL, "use .safetensors");
  EXPECT_FAILS(model.Load({folder.Write("w.bin", std::string(24, 0))}), NNTC_BAD_CALL, "use .safetensors");
  EXPECT_EQ(folder.Read("net.onnx"), bytes);
}

TEST_F(Imported, AFileThatChangesOnDiskNeverChangesTheModel) {
  const std::string other = Cnn({kFree, 3, 6, 6}, CnnWeights(9));
  Model replaced = Open(Cnn());
  std::filesystem::rename(folder.Write("new", other), folder / "net.onnx");
  replaced.Set("[Model] batch_size=3");
  EXPECT_EQ(replaced.Weights(), CnnWeights());

  folder.Write("net.onnx", Cnn());
  std::filesystem::last_write_time(folder / "net.onnx",
                                   std::filesystem::last_write_time(folder / "net.onnx") - std::chrono::seconds(1));
  const std::string path = folder / "net.onnx";
  Model unused = Read(nntc_file_at(path.c_str())), used = Read(nntc_file_at(path.c_str()));
  const Batch before = used.Predict(images);
  std::ofstream(path) << other;
  EXPECT_FAILS(unused.Save(folder / "w"), NNTC_BAD_DATA, "overwritten since the model was compiled");
  used.Set("[Model] batch_size=4");
  EXPECT_TRUE(Near(used.Predict(images)[0], before[0]));
}

TEST_F(Imported, MappedWeightsStayInTheirFile) {
  const auto is_mapped = [&] {
    std::stringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    return maps.str().find(folder / "net.data") != std::string::npos;
  };
  const std::string bytes = WriteWithExternalData({{2, 2}, {1, 2, 3, 4}});
  for (const bool maps : {true, false}) {
    Model model = Open(bytes, maps ? "[Model] map_weights=true" : "");
    EXPECT_THAT(model.Predict({{1, 10}})[0], ElementsAre(21, 43));
    EXPECT_EQ(is_mapped(), maps);
  }
}

TEST_F(Imported, AWrittenIniFileReadsBack) {
  Model model = Open(Cnn(), "[net] output=features");
  std::filesystem::create_directory(folder / "sub");
  for (const std::string name : {"model.ini", "sub/model.ini"}) {
    ASSERT_OK(nntc_model_write_ini(model, (folder / name).c_str()));
    EXPECT_EQ(Read(nntc_file_at((folder / name).c_str())).Predict(images), model.Predict(images));
  }
  EXPECT_THAT(folder.Read("model.ini"), HasSubstr("backbone = net.onnx"));

  Model outer;
  outer.Set("[Model] seed=1 [inner] backbone=" + folder / "sub/model.ini");
  ASSERT_OK(nntc_model_expand(outer));
  EXPECT_STREQ(nntc_model_get(outer, "net", "output"), "features");
  const std::string bytes = Cnn();
  EXPECT_FAILS(nntc_model_write_ini(Read(nntc_file_in_buffer(bytes.data(), bytes.size())), (folder / "b.ini").c_str()),
               NNTC_BAD_CALL, "no path to write");
}

TEST_F(Imported, FreezingAfterCompilingKeepsTheWeights) {
  const std::string head = " [head] type=fully_connected unit=4 ";
  Model model = Compiled(kTrains + Net() + "trainable=false" + head);
  Model twin = Twin(kTrains + kCnnTwin + head + "[Model] train=head");
  ExpectSameTraining(model, twin);

  const char *section = "net", *inner = "fc";
  ASSERT_OK(nntc_model_set_trainable(model, &section, 1, true));
  twin.Set("[Model] train=*");
  ExpectSameTraining(model, twin);

  ASSERT_OK(nntc_model_set_trainable(model, &inner, 1, false));
  twin.Set("[Model] freeze=fc");
  ExpectSameTraining(model, twin);

  Model by_section = Compiled(kTrains + Net() + head + "[Model] freeze=net");
  by_section.Step(images, labels);
  EXPECT_EQ(by_section.Weights().at("conv.weight"), CnnWeights().at("conv.weight"));
}

TEST_F(Imported, FrozenLayersRunOnceForAllEpochs) {
  const std::string added = OnnxFile()
                                .Input("x", {kFree, 4})
                                .Marked("first.weight", "PARAMETER", Uniform({4, 4}, 1))
                                .Marked("last.weight", "PARAMETER", Uniform({4, 4}, 2))
                                .Weight("table", Uniform({4}, 3))
                                .Node("Exp", {"table"}, {"offset"})
                                .Node("Add", {"x", "offset"}, {"shifted"})
                                .Node("Gemm", {"shifted", "first.weight"}, {"h"}, Int("transB", 1))
                                .Node("Add", {"h", "offset"}, {"g"})
                                .Node("Gemm", {"g", "last.weight", "offset"}, {"y"}, Int("transB", 1))
                                .Output("y")
                                .Bytes();
  const std::pair<std::function<std::string()>, const char *> cases[] = {
      {[&] { return Net() + Data() + "[Model] train=fc"; }, "conv"},
      {[&] { return Net() + "output=pooled trainable=false [head] type=fully_connected unit=4 " + Data(); }, "conv"},
      {[&] {
         return Net(Tagger()) + Dataset(folder, "train_set", Indices({8, 6}, 20, 1), Indices({8, 6}, 5, 2)) +
                " [Model] train=out";
       },
       "q_proj"},
      {[&] {
         return Net(added) + Dataset(folder, "train_set", Uniform({24, 4}, 1), Indices({24}, 4, 2)) +
                " [Model] train=last";
       },
       "first"}};
  for (const auto &[words, layer] : cases) {
    SCOPED_TRACE(words());
    struct {
      std::string layer;
      int ops;
    } counts[] = {{layer}, {layer}};
    NamedArrays weights[2];
    for (int caches = 0; caches < 2; caches++) {
      Model model = Compiled(kTrains + words() + " [Model] epochs=8 cache_features=" + (caches ? "true" : "false"));
      const auto count = [](void *to, const nntc_op_info *op) {
        auto *counter = static_cast<std::remove_extent_t<decltype(counts)> *>(to);
        counter->ops += counter->layer == op->layer;
      };
      ASSERT_OK(nntc_model_observe(model, count, &counts[caches]));
      ASSERT_OK(model.Train());
      weights[caches] = model.Weights();
    }
    EXPECT_LT(4 * counts[1].ops, counts[0].ops);
    ExpectSameWeights(weights[1], weights[0]);
  }
}

TEST_F(Imported, AResumedRunEndsAsAnUnbrokenOneAndRefusesAnotherNetwork) {
  const std::string run = kTrains + Data() + "[Model] epochs=2 [Optimizer] type=adam learning_rate=0.01 ";
  const std::string path = folder / "checkpoint.safetensors";
  Model whole = Compiled(run + Net());
  ASSERT_OK(whole.Train());
  Model first = Compiled(run + Net());
  ASSERT_OK(nntc_model_train_steps(first, 7, nullptr, nullptr));
  ASSERT_OK(nntc_model_save_checkpoint(first, path.c_str()));

  Model second = Compiled(run + "[net] backbone=" + folder.Write("moved.onnx", Cnn()));
  ASSERT_OK(nntc_model_resume(second, path.c_str()));
  ASSERT_OK(second.Train());
  EXPECT_EQ(second.Weights(), whole.Weights());

  Model other = Compiled(run + Net(CnnBody().Node("Tanh", {"logits"}, {"y"}).Output("y").Bytes()));
  EXPECT_FAILS(nntc_model_resume(other, path.c_str()), NNTC_BAD_DATA, "layer 'net' had other");
}

TEST_F(Imported, AFolderOfImagesIsNormalizedAsForItsTwin) {
  for (uint64_t i = 0; i < 8; i++) {
    std::string pixels;
    for (float value : Indices({int64_t{8} * 8 * 3}, 256, i).values)
      pixels += static_cast<char>(static_cast<int>(value));
    const std::string header = "BM" + Field(54 + pixels.size(), 4) + Field(0, 4) + Field(54, 4) + Field(40, 4) +
                               Field(8, 4) + Field(8, 4) + Field(1, 2) + Field(24, 2) + std::string(24, 0);
    const std::string subfolder = "images/class" + std::to_string(i % 4);
    std::filesystem::create_directories(folder / subfolder);
    folder.Write(subfolder + "/" + std::to_string(i) + ".bmp", header + pixels);
  }
  const std::string data =
      "[train_set] type=dir path=" + folder / "images" + " mean=0.4,0.5,0.6 deviation=0.2,0.3,0.4 ";
  Model model = Compiled(kTrains + data + Net()), twin = Twin(kTrains + data + kCnnTwin);
  ASSERT_OK(model.Train());
  ASSERT_OK(twin.Train());
  ExpectSameWeights(model.Weights(), twin.Weights());

  TakeRunningVariance(twin, model);
  ASSERT_OK(model.Save(folder / "w.safetensors"));
  Model deployed = Open(Cnn());
  ASSERT_OK(deployed.Load({folder / "w.safetensors"}));
  EXPECT_STREQ(nntc_model_class_name(deployed, 3), "class3");
  EXPECT_TRUE(Near(RunOn(deployed, {Tensor::Of({4, 3, 6, 6}, images[0])})[0].Values(), twin.Predict(images)[0]));
}

TEST_F(Imported, ItsIntegerModelIsAsGoodAsItsTwins) {
  const Batch samples = {RandomArray({64, 3, 6, 6}, 2).values};
  const float *inputs[] = {samples[0].data()};
  nntc_integer_options options = {sizeof options, "qint8"};
  options.inputs = inputs;
  options.samples = 64;
  const std::string path = folder / "int8.safetensors";
  Model model = Open(Cnn(), "[Model] batch_size=4"), twin = Twin(kTrains + kCnnTwin);
  const Floats floats = twin.Predict(images)[0];
  ASSERT_OK(nntc_model_quantize(twin, &options, (folder / "twin.safetensors").c_str()));
  ASSERT_OK(nntc_model_quantize(model, &options, path.c_str()));
  EXPECT_LE(nntc_model_quantization(model)->output_error, 1.5 * nntc_model_quantization(twin)->output_error);

  Model integer = Open(Cnn());
  ASSERT_OK(integer.Load({path}));
  EXPECT_STREQ(nntc_model_plan(integer)->activations, "qint8");
  const Floats outputs = integer.Predict(images)[0];
  EXPECT_THAT(outputs, testing::Pointwise(testing::FloatNear(0.03), floats));
  EXPECT_EQ(RunOn(integer, {Tensor::Of({4, 3, 6, 6}, images[0])})[0].Values(), outputs);
}

TEST_F(Imported, MistakesAreNamed) {
  const std::string pair =
      OnnxFile().Input("a", {kFree, 2}).Input("b", {kFree, 2}).Node("Add", {"a", "b"}, {"y"}).Output("y").Bytes();
  const std::pair<std::string, const char *> cases[] = {
      {Net() + "unit=3", "[net]: unknown key 'unit'"},
      {Net() + "output=featurs", "did you mean 'features'"},
      {Net() + "input_shape=3:8:8", "takes samples of 3:6:6"},
      {Net() + "[head] type=identity input_layers=net(1)", "there is no output 1"},
      {Net() + "[Model] max_length=4", "no input has a dimension that varies"},
      {"[in] type=input input_shape=2 " + Net(pair, "pair"), "the file has 2 inputs (a, b)"}};
  for (const auto &[words, cause] : cases) EXPECT_FAILS(TryCompiling(kTrains + words), NNTC_BAD_MODEL, cause);
  const std::string missing = folder / "missing.onnx";
  const nntc_file file = nntc_file_at(missing.c_str());
  EXPECT_FAILS(nntc_model_read(Model(), &file), NNTC_IO_ERROR, "missing.onnx: cannot open");
  EXPECT_FAILS(TryCompiling(kTrains + "[net] backbone=" + missing), NNTC_IO_ERROR, "missing.onnx: cannot open");
}

nntc_status ReadAndRun(nntc_model *model, const std::string &bytes) {
  const nntc_file file = nntc_file_in_buffer(bytes.data(), bytes.size());
  NNTC_TRY(nntc_model_read(model, &file));
  NNTC_TRY(nntc_model_set(model, "Model", "threads", "1"));
  NNTC_TRY(nntc_model_compile(model, NNTC_INFERENCE));
  const Tensor ids = TensorOf(Indices({1, 130}, 20, 1));
  for (RunFunction run : {nntc_model_run_once, nntc_model_run}) {
    nntc_tensor *input = ids, *output = nullptr;
    NNTC_TRY(run(model, &input, &output));
    nntc_tensor_destroy(output);
  }
  return NNTC_OK;
}

TEST_F(Imported, RunningOutOfMemoryAnywhereFailsCleanly) {
  const std::string bytes = Tagger();
  nntc_status status = NNTC_NO_MEMORY;
  for (int grants = 1; status == NNTC_NO_MEMORY; grants++) {
    const LimitedContext limited(grants);
    status = ReadAndRun(Model(&limited), bytes);
  }
  EXPECT_OK(status);
}

TEST_F(Imported, AFailedCompilationCanBeCorrected) {
  Model model;
  model.Set(kTrains + Net() + "output=features input_shape=1:1:1");
  ASSERT_NE(nntc_model_compile(model, NNTC_TRAINING), NNTC_OK);
  model.Set("[net] output=logits input_shape=3:6:6");
  model.Compile();
  EXPECT_THAT(model.PortNames(NNTC_PORT_OUTPUT), ElementsAre("logits"));
}

}  // namespace
}  // namespace imported_test
