// Bundles of models that are described by sections alone.
#include "test/support/bundles.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "test/support/limited_context.h"
#include "test/support/status.h"

namespace bundles {
namespace {

const std::string kLayers =
    "[Model] batch_size=4 loss=cross threads=1 [Optimizer] type=sgd learning_rate=0.1 "
    "[in] type=input input_shape=3 [base] type=fully_connected unit=32 activation=tanh "
    "[head] type=fully_connected unit=2 activation=softmax ";
const Floats kSample = {105, 85, 56};

class Bundles : public testing::Test {
 protected:
  Model Trained(const std::string &words = "") const {
    const std::string table =
        folder_.Write("fruit.csv", "a,b,c,label\n100,80,50,lemon\n180,70,80,apple\n110,90,60,lemon\n170,75,85,apple\n");
    Model model = Compiled(kLayers + "[train_set] type=csv standardize=true path=" + table + " " + words);
    Must(model.Train());
    return model;
  }

  const TempFolder folder_;
};

TEST_F(Bundles, OpenFromEveryPlaceWithTheirPreprocessingAndClasses) {
  const Model original = Trained("[Model] save_path=" + folder_ / "saved" + " checkpoint_path=" + folder_ / "run" +
                                 " checkpoint_every=1 swap_dir=" + folder_ / "");
  const std::string path = folder_ / "model.safetensors";
  ASSERT_OK(nntc_model_export(original, path.c_str(), nullptr));
  const std::string bytes = folder_.Read("model.safetensors");
  EXPECT_EQ(bytes.find(folder_ / ""), bytes.npos);
  std::filesystem::remove(folder_ / "fruit.csv");

  std::vector<Model> models;
  models.push_back(ModelFrom(nntc_file_at(path.c_str())));
  models.push_back(ModelFrom(nntc_file_at(folder_.Write("nameless", bytes).c_str())));
  models.push_back(ModelFrom(std::string(bytes)));
  models.push_back(ModelFrom(nntc_file_in_lasting_buffer(bytes.data(), bytes.size())));
  for (const size_t offset : {size_t{4100}, size_t{7}}) {
    const int fd = open(
        folder_.Write("apk" + std::to_string(offset), std::string(offset, 'x') + bytes + "rest").c_str(), O_RDONLY);
    const nntc_file asset =
        nntc_file_in_descriptor(fd, static_cast<int64_t>(offset), static_cast<int64_t>(bytes.size()));
    models.push_back(ModelFrom(asset, "[Model] map_weights=true"));
    close(fd);
  }
  for (const Model &model : models) {
    EXPECT_STREQ(nntc_model_class_name(model, 1), "lemon");
    EXPECT_EQ(Prediction(model, kSample), Prediction(original, kSample));
  }
}

TEST_F(Bundles, TrainAndLoadAsTheModelWithItsWeightsDoes) {
  const std::string bytes = BundleOf(Trained()), path = folder_.Write("model.safetensors", bytes);
  Model bundled = ModelFrom(bytes, "[Model] train=head", NNTC_TRAINING),
        loaded = Compiled(kLayers + "[Model] train=head");
  ASSERT_OK(loaded.Load({path}));
  EXPECT_EQ(bundled.RandomStep(4, 1), loaded.RandomStep(4, 1));
  EXPECT_EQ(bundled.Weights(), loaded.Weights());

  ASSERT_OK(bundled.Save(folder_ / "head", NNTC_SAVE_TRAINED_ONLY));
  ASSERT_OK(nntc_model_save_checkpoint(bundled, (folder_ / "run").c_str()));
  EXPECT_EQ(ParseSafetensors(folder_.Read("run")).count("base.weight"), 0u);
  Model personal = ModelFrom(bytes), resumed = ModelFrom(bytes, "[Model] train=head", NNTC_TRAINING);
  ASSERT_OK(personal.Load({folder_ / "head"}));
  ASSERT_OK(nntc_model_resume(resumed, (folder_ / "run").c_str()));
  EXPECT_EQ(Prediction(personal, kSample), Prediction(loaded, kSample));
  EXPECT_EQ(resumed.Weights(), loaded.Weights());

  const std::string misnamed = folder_.Write("misnamed", Safetensors({{"haed.bias", RandomArray({2}, 1)}}));
  EXPECT_FAILS(personal.Load({misnamed}), NNTC_BAD_DATA, "is missing");
  ASSERT_OK(nntc_model_convert_weights(ModelFrom(bytes), nullptr, 0, (folder_ / "plain").c_str(), "fp32", 0));
  EXPECT_EQ(ParseSafetensors(folder_.Read("plain")), ModelFrom(bytes).Weights());
}

TEST_F(Bundles, LeaveOutAHeadThatHasNeverTrained) {
  Model original = Compiled(kLayers + "[Model] train=head [train_set] type=csv path=absent.csv classes=no,yes");
  original.SetWeights({{"base.weight", RandomArray({32, 3}, 1)}, {"base.bias", RandomArray({32}, 2)}});
  Model model = ModelFrom(BundleOf(original), "", NNTC_TRAINING);
  Floats output;
  EXPECT_FAILS(TryPredicting(model, kSample, &output), NNTC_BAD_CALL, "no weights yet for 'head.weight'");
  EXPECT_STREQ(nntc_model_class_name(model, 1), "yes");
  EXPECT_EQ(model.RandomStep(4, 1), original.RandomStep(4, 1));
  EXPECT_EQ(Prediction(model, kSample), Prediction(original, kSample));
}

TEST_F(Bundles, AResizedHeadStartsAfreshWithoutTheOldClasses) {
  Model original = Trained(), model = ModelFrom(BundleOf(original), "[head] unit=5", NNTC_TRAINING);
  Floats output;
  EXPECT_FAILS(TryPredicting(model, kSample, &output), NNTC_BAD_CALL, "no weights yet for 'head.weight'");
  EXPECT_EQ(nntc_model_class_name(model, 0), nullptr);
  EXPECT_EQ(model.Weights().at("base.weight"), original.Weights().at("base.weight"));
}

TEST_F(Bundles, KeepAdaptersOrMergeThem) {
  const Model original = Trained("[Model] lora_targets=base lora_rank=2 epochs=5");
  const std::string bytes = BundleOf(original);
  EXPECT_EQ(Prediction(ModelFrom(bytes), kSample), Prediction(original, kSample));
  Model merged = ModelFrom(BundleOf(original, nullptr, NNTC_SAVE_MERGE_LORA)), changed, rebased = ModelFrom(bytes);
  EXPECT_EQ(merged.Weights().size(), 4u);
  EXPECT_NEAR(Prediction(merged, kSample)[0], Prediction(original, kSample)[0], 1e-5);
  EXPECT_FAILS(
      TryOpening(changed, nntc_file_in_buffer(bytes.data(), bytes.size()), "[Model] lora_rank=3", NNTC_INFERENCE),
      NNTC_BAD_MODEL, "would drop its adapter");
  ASSERT_OK(merged.Save(folder_ / "merged"));
  ASSERT_OK(rebased.Load({folder_ / "merged"}));
  EXPECT_THAT(rebased.Weights().at("base.lora_B.weight").values, testing::Each(0));
}

TEST_F(Bundles, DoNotRoundMergedAdaptersToTheDtypeOfTheirBase) {
  for (const std::string held : {"[Model] frozen_dtype=qint4 [base] trainable=false", "[base] weight_dtype=qint4",
                                 "[Model] model_tensor_type=QINT4-FP32"}) {
    SCOPED_TRACE(held);
    const Model original = Trained("[Model] lora_targets=base lora_rank=2 epochs=5 " + held);
    const float expected = Prediction(original, kSample)[0];
    EXPECT_NEAR(Prediction(ModelFrom(BundleOf(original, nullptr, NNTC_SAVE_MERGE_LORA)), kSample)[0], expected, 1e-5);
    EXPECT_NEAR(Prediction(ModelFrom(BundleOf(original, "fp16", NNTC_SAVE_MERGE_LORA)), kSample)[0], expected, 3e-4);
  }
}

TEST_F(Bundles, CutTheApplicationsSamplesIntoBatchesAsTheTrainingSetWas) {
  Model original = Trained("[train_set] shuffle=false drop_last=true");
  Model model = ModelFrom(BundleOf(original), "", NNTC_TRAINING);
  const Floats x = RandomArray({10, 3}, 1).values, y = RandomArray({10, 2}, 2).values;
  const float *inputs = x.data(), *labels = y.data();
  for (Model *each : {&original, &model}) {
    ASSERT_OK(nntc_model_set_samples(*each, NNTC_TRAIN_SET, 10, &inputs, &labels));
    ASSERT_OK(each->Train());
  }
  EXPECT_EQ(nntc_model_run_info(model)->steps, 2);
  EXPECT_EQ(model.Weights(), original.Weights());
}

TEST_F(Bundles, KeepIntegerActivationsAndFormulas) {
  const Model floats = Trained("[in] standardization=true [Model] float_islands=true");
  const std::string path = folder_ / "integers";
  nntc_integer_options options = {};
  options.struct_size = sizeof options;
  options.activations = "qint8";
  options.flags = NNTC_INTEGER_FORCE;
  ASSERT_OK(nntc_model_quantize(floats, &options, path.c_str()));
  Model integers = Compiled(kLayers + "[in] standardization=true", NNTC_INFERENCE);
  ASSERT_OK(integers.Load({path}));
  const Model model = ModelFrom(BundleOf(integers));
  EXPECT_STREQ(nntc_model_plan(model)->activations, nntc_model_plan(integers)->activations);
  EXPECT_EQ(Prediction(model, kSample), Prediction(integers, kSample));

  Model old = Compiled(kLayers + "[in] standardization=true [Model] save_path=" + folder_ / "old.bin");
  old.RandomStep(4, 1);
  EXPECT_EQ(Prediction(ModelFrom(BundleOf(old)), kSample), Prediction(old, kSample));
}

TEST_F(Bundles, AreNeverLostToASaveNorUsedOnceChanged) {
  Model original = Trained();
  std::string bytes = BundleOf(original);
  const std::string path = folder_.Write("model.safetensors", bytes);
  Model model = ModelFrom(nntc_file_at(path.c_str()));
  EXPECT_FAILS(original.Save(path), NNTC_IO_ERROR, "whose graph would be lost");
  EXPECT_FAILS(model.Save(path, NNTC_SAVE_MODEL), NNTC_BAD_CALL, "the model was opened from");
  EXPECT_FAILS(original.Save(folder_ / "part", NNTC_SAVE_MODEL | NNTC_SAVE_TRAINED_ONLY), NNTC_BAD_CALL, "frozen");
  std::ofstream(path, std::ios::app) << "more";
  Floats output;
  EXPECT_FAILS(TryPredicting(model, kSample, &output), NNTC_BAD_DATA, "overwritten");

  Model empty;
  bytes.back() ^= 1;
  EXPECT_FAILS(TryOpening(empty, nntc_file_in_buffer(bytes.data(), bytes.size()), "", NNTC_INFERENCE), NNTC_BAD_DATA,
               "damaged");
  ASSERT_OK(original.Save(folder_ / "weights"));
  EXPECT_FAILS(TryOpening(empty, nntc_file_at((folder_ / "weights").c_str()), "", NNTC_INFERENCE), NNTC_BAD_MODEL,
               "weights but no model");
}

// Takes JSON with ' for ", and gives the file one attachment.
nntc_status TryReadingSections(const std::string &sections, const std::string &attachment = "nntc.file.graph0.onnx") {
  std::string escaped;
  for (const char c : sections) escaped += c == '\'' ? std::string("\\\"") : std::string(1, c);
  const std::string bytes = Framed(R"({"__metadata__":{"nntc.model":")" + escaped + R"("},")" + attachment +
                                   R"(":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})") +
                            "x";
  const nntc_file file = nntc_file_in_buffer(bytes.data(), bytes.size());
  const Model model;
  const nntc_status status = nntc_model_read(model, &file);
  EXPECT_EQ(nntc_model_section(model, 0) != nullptr, status == NNTC_OK);
  return status;
}

TEST_F(Bundles, CannotNameOtherFiles) {
  EXPECT_OK(
      TryReadingSections("{'Model':{},'train_set':{'type':'application'},'net':{'backbone':'nntc.file.graph0.onnx'}}"));
  for (const std::string key : {"save_path", "save_best_path", "checkpoint_path", "swap_dir", " Swap_Dir ", "fsu",
                                "fsu_path", "memory_swap", "memory_swap_path", "backbone"}) {
    EXPECT_FAILS(TryReadingSections("{'Model':{'" + key + "':'true'}}"), NNTC_BAD_DATA, "other files");
  }
  for (const std::string sections :
       {"{'train_set':{'type':'csv'}}", "{'TEST_SET':{'type':'application','path':'x'}}",
        "{'valid_set':{'type':'application','tokenizer':'x'}}", "{'DataSet':{'TrainData':'x'}}",
        "{'dataset':{'type':'input',' traindata':'x'}}", "{'net':{'backbone':'x.onnx'}}",
        "{'net':{'BACKBONE ':'x.ini'}}", "{'net':{'backbone':'nntc.file.other.onnx'}}",
        "{'custom':{'type':'lookup','table_path':'x'}}"}) {
    SCOPED_TRACE(sections);
    EXPECT_FAILS(TryReadingSections(sections), NNTC_BAD_DATA, "other files");
  }
  for (const std::string name : {"nntc.file.x.ini", "nntc.file./x.onnx"}) {
    EXPECT_FAILS(TryReadingSections("{'net':{'backbone':'" + name + "'}}", name), NNTC_BAD_DATA, "other files");
  }
  for (const std::string sections : {"[]", "{}", "{'Model':1}", "{'Model':{'epochs':1}}"}) {
    SCOPED_TRACE(sections);
    EXPECT_FAILS(TryReadingSections(sections), NNTC_BAD_DATA, "malformed");
  }
}

TEST_F(Bundles, StoredOnesStillOpenAndResume) {
  const std::string stored = NNTC_SOURCE_DIR "/test/api/formats/", path = stored + "bundles/sections.safetensors";
  Model original = ModelFrom(nntc_file_at((stored + "table/model.ini").c_str()));
  ASSERT_OK(original.Load({stored + "table/float.safetensors"}));
  Model model = ModelFrom(nntc_file_at(path.c_str()), "", NNTC_TRAINING);
  EXPECT_THAT(Prediction(model, {1, 2, 3, 4}),
              testing::Pointwise(testing::FloatNear(1e-5f), Prediction(original, {1, 2, 3, 4})));
  EXPECT_STREQ(nntc_model_class_name(model, 1), nntc_model_class_name(original, 1));
  ASSERT_OK(nntc_model_resume(model, (stored + "bundles/checkpoints").c_str()));
  EXPECT_EQ(nntc_model_run_info(model)->steps, 2);
  EXPECT_EQ(model.Weights().at("conv.weight"), original.Weights().at("conv.weight"));
}

TEST_F(Bundles, FailCleanlyWhereverMemoryRunsOut) {
  const std::string bytes = BundleOf(Trained());
  nntc_status status = NNTC_NO_MEMORY;
  for (int grants = 1; status != NNTC_OK; grants++) {
    LimitedContext context(grants);
    Model model(&context);
    Floats output;
    status = TryOpening(model, nntc_file_in_buffer(bytes.data(), bytes.size()), "", NNTC_INFERENCE);
    if (status == NNTC_OK) status = TryPredicting(model, kSample, &output);
    ASSERT_THAT(status, testing::AnyOf(NNTC_OK, NNTC_NO_MEMORY)) << nntc_last_error();
  }
}

}  // namespace
}  // namespace bundles
