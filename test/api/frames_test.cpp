// Frames, ports by name and class names. The oracle for frames is the same pixels in a folder of BMP files.
#include <filesystem>
#include <random>

#include "test/support/model.h"
#include "test/support/tensors.h"
#ifdef NNTC_WITH_ONNX
#include "test/support/imported.h"
#endif

namespace {

struct Photo {
  int width, height;
  std::vector<uint8_t> rgb;

  uint8_t At(int y, int x, int channel) const { return rgb[(y * width + x) * 3 + channel]; }
};

Photo RandomPhoto(int width, int height, uint32_t seed, bool is_grey = false) {
  std::mt19937 random(seed);
  Photo photo = {width, height, std::vector<uint8_t>(static_cast<size_t>(3) * width * height)};
  for (size_t i = 0; i < photo.rgb.size(); i++) photo.rgb[i] = is_grey && i % 3 ? photo.rgb[i - 1] : random() % 256;
  return photo;
}

std::string PhotoAsBmp(const Photo &photo) {
  std::string file = "BM" + Field(0, 8) + Field(54, 4) + Field(40, 4) + Field(photo.width, 4) +
                     Field(static_cast<uint32_t>(-photo.height), 4) + Field(1, 2) + Field(24, 2) + std::string(24, 0);
  for (int y = 0; y < photo.height; y++) {
    for (int i = 0; i < 3 * photo.width; i++) file += static_cast<char>(photo.At(y, i / 3, 2 - i % 3));
    file += std::string(photo.width % 4, 0);
  }
  return file;
}

// Lays photos out as a camera would. The last row has no padding, so that a sanitizer sees a read past it.
class Camera {
 public:
  nntc_frame Shoot(const Photo &photo, nntc_pixel_format format, int padding = 5) {
    const std::vector<std::vector<int>> orders = {{0}, {0, 1, 2}, {0, 1, 2, -1}, {2, 1, 0, -1}};
    const std::vector<int> &order = orders[format];
    std::vector<uint8_t> &bytes = memory_.emplace_back();
    for (int y = 0; y < photo.height; y++) {
      if (y) bytes.insert(bytes.end(), padding, 77);
      for (int x = 0; x < photo.width; x++) {
        for (const int channel : order) bytes.push_back(channel < 0 ? 255 : photo.At(y, x, channel));
      }
    }
    bytes.shrink_to_fit();
    const int stride = padding ? photo.width * static_cast<int>(order.size()) + padding : 0;
    return {bytes.data(), photo.width, photo.height, stride, format};
  }

 private:
  std::vector<std::vector<uint8_t>> memory_;
};

constexpr char kPhotoStatistics[] = " mean=0.4,0.5,0.6 deviation=0.2,0.3,0.25 ";

// Six photos of three classes, as files and as frames.
struct Album {
  Album() {
    for (int i = 0; i < 6; i++) {
      const Photo photo = RandomPhoto(9 + i, 14 - i, i);
      const std::string name = "photos/" + std::string(1, static_cast<char>('a' + i / 2));
      std::filesystem::create_directories(folder / name);
      folder.Write(name + "/" + std::to_string(i) + ".bmp", PhotoAsBmp(photo));
      frames.push_back(camera.Shoot(photo, i % 2 ? NNTC_BGRA : NNTC_RGB));
      classes.push_back(i / 2);
    }
  }

  std::string Section() const {
    return " [train_set] type=dir shuffle=false path=" + folder / "photos" + kPhotoStatistics;
  }

  TempFolder folder;
  Camera camera;
  std::vector<nntc_frame> frames;
  std::vector<int32_t> classes;
};

Floats PredictFrames(Model &model, const std::vector<nntc_frame> &frames) {
  Floats result(frames.size() * nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->elements);
  float *output = result.data();
  Must(nntc_model_predict_frames(model, static_cast<int64_t>(frames.size()), frames.data(), &output));
  return result;
}

Floats PredictPhotoFiles(Model &model, const TempFolder &folder, const std::string &name) {
  const std::string from = folder / name, to = folder / "predicted.npy";
  const char *input = from.c_str(), *output = to.c_str();
  Must(nntc_model_predict_files(model, &input, &output));
  Floats values = ParseNpy(folder.Read("predicted.npy")).values;
  std::filesystem::remove(to);
  return values;
}

std::string PhotoClassifier(const std::string &activation) {
  return "[Model] loss=cross batch_size=4 epochs=2 [Optimizer] type=adam learning_rate=0.01 "
         "[flat] type=flatten input_shape=3:6:5 [fc] type=fully_connected unit=3 activation=" +
         activation;
}

TEST(Frames, OfEveryFormatBecomeTheSampleThatAFileDoes) {
  const TempFolder folder;
  Camera camera;
  for (const char *keys :
       {"input_shape=3:7:5 [train_set] type=dir path=absent mean=0.4,0.5,0.6 deviation=0.2,0.3,0.25",
        "input_shape=1:20:31 [train_set] type=dir path=absent resize=stretch mean=0.5", "input_shape=3:4:4"}) {
    Model model = Compiled(std::string("[Model] batch_size=2 [in] type=input ") + keys, NNTC_INFERENCE);
    for (const nntc_pixel_format format : {NNTC_GREY, NNTC_RGB, NNTC_RGBA, NNTC_BGRA}) {
      SCOPED_TRACE(testing::Message() << keys << ", format " << format);
      const Photo photo = RandomPhoto(17, 11, format, format == NNTC_GREY);
      folder.Write("photo.bmp", PhotoAsBmp(photo));
      const Floats expected = PredictPhotoFiles(model, folder, "photo.bmp");
      const nntc_frame frame = camera.Shoot(photo, format);
      EXPECT_THAT(PredictFrames(model, {frame}), testing::Pointwise(testing::FloatNear(1e-6), expected));
      EXPECT_EQ(PredictFrames(model, {camera.Shoot(photo, format, 0)}), PredictFrames(model, {frame}));

      Floats sample(expected.size());
      ASSERT_OK(nntc_model_convert_frame(model, 0, &frame, sample.data()));
      EXPECT_EQ(model.Predict({sample})[0], PredictFrames(model, {frame}));
    }
  }
}

TEST(Frames, AreTurnedClockwiseAndCompositedOverWhite) {
  Model model = Compiled("[Model] batch_size=1 [in] type=input input_shape=1:2:2", NNTC_INFERENCE);
  const uint8_t grey[] = {0, 51, 102, 255}, transparent[] = {0, 0, 0, 51};
  const std::vector<Floats> turned = {{0, 0.2, 0.4, 1}, {0.4, 0, 1, 0.2}, {1, 0.4, 0.2, 0}, {0.2, 1, 0, 0.4}};
  for (int turns = 0; turns < 4; turns++) {
    EXPECT_EQ(PredictFrames(model, {{grey, 2, 2, 0, NNTC_GREY, 90 * turns}}), turned[turns]);
  }
  EXPECT_THAT(PredictFrames(model, {{transparent, 1, 1, 0, NNTC_RGBA}}), testing::Each(testing::FloatNear(0.8, 1e-6)));
}

TEST(Frames, AreNormalizedForWeightsThatDoNotNormalizeArrays) {
  const Album album;
  Model model = Compiled("[Model] batch_size=4 [in] type=input input_shape=3:6:5" + album.Section(), NNTC_INFERENCE);
  const Floats expected = PredictPhotoFiles(model, album.folder, "photos");
  ASSERT_OK(nntc_model_set_entry(model, "preprocessing_revision", "1", 2));
  EXPECT_EQ(PredictFrames(model, album.frames), expected);
}

TEST(Frames, TrainAsAFolderDoes) {
  Album album;
  for (const char *activation : {"none", "softmax"}) {
    const std::string words = PhotoClassifier(activation) + album.Section();
    Model files = Compiled(words), samples = Compiled(words), steps = Compiled(words);
    ASSERT_OK(files.Train());

    std::vector<nntc_frame> frames = album.frames;
    std::vector<int32_t> classes = album.classes;
    ASSERT_OK(nntc_model_set_sample_frames(samples, NNTC_TRAIN_SET, 6, frames.data(), classes.data()));
    frames.assign(6, {});
    classes.assign(6, -1);
    ASSERT_OK(nntc_model_set(samples, "Model", "batch_size", "2"));  // Recompiling keeps the frames.
    ASSERT_OK(nntc_model_set(samples, "Model", "batch_size", "4"));
    ASSERT_OK(samples.Train());
    for (const int first : {0, 4, 0, 4}) {
      ASSERT_OK(nntc_model_train_frames(steps, first ? 2 : 4, &album.frames[first], &album.classes[first], nullptr));
    }
    EXPECT_EQ(samples.Weights(), files.Weights());
    EXPECT_EQ(steps.Weights(), files.Weights());
    EXPECT_EQ(samples.Evaluate(NNTC_TRAIN_SET).accuracy, files.Evaluate(NNTC_TRAIN_SET).accuracy);
    EXPECT_EQ(PredictFrames(steps, album.frames), PredictPhotoFiles(files, album.folder, "photos"));
  }
}

TEST(Frames, CalibrateASimulationAsArraysDo) {
  const Album album;
  const std::string words = PhotoClassifier("softmax") + " [Model] activation_dtype=qint8";
  Model frames = Compiled(words), arrays = Compiled(words);
  Floats samples(180);
  ASSERT_OK(nntc_model_convert_frame(arrays, 0, &album.frames[1], samples.data()));
  ASSERT_OK(nntc_model_convert_frame(arrays, 0, &album.frames[2], &samples[90]));
  double loss;
  ASSERT_OK(nntc_model_train_frames(frames, 2, &album.frames[1], &album.classes[1], &loss));
  EXPECT_EQ(loss, arrays.Step({samples}, {{1, 0, 0, 0, 1, 0}}));
}

#ifdef NNTC_WITH_ONNX
TEST(Frames, FeedAChannelsLastNetworkAsItsChannelsFirstTwin) {
  using namespace onnx_file;
  const Album album;
  const Array weight = Drawn({90, 3}, 1, -0.1, 0.1);
  const auto with_head = [&](OnnxFile file, const std::string &planes) {
    file.Weight("w", weight).Node("Flatten", {planes}, {"flat"}).Node("MatMul", {"flat", "w"}, {"y"}).Output("y");
    return ImportedToTrain(file, 4, "[Model] loss=cross [Optimizer] learning_rate=0.01" + album.Section());
  };
  const OnnxFile transposing =
      OnnxFile().Input("x", {kFree, 6, 5, 3}).Node("Transpose", {"x"}, {"planes"}, Ints("perm", {0, 3, 1, 2}));
  Model first = with_head(OnnxFile().Input("x", {kFree, 3, 6, 5}), "x");
  Model files = with_head(transposing, "planes"), frames = with_head(transposing, "planes");
  ASSERT_OK(nntc_model_set_sample_frames(frames, NNTC_TRAIN_SET, 6, album.frames.data(), album.classes.data()));
  for (Model *model : {&first, &files, &frames}) ASSERT_OK(model->Train());

  const auto is_expected =
      testing::Pointwise(testing::FloatNear(1e-5), PredictPhotoFiles(first, album.folder, "photos"));
  EXPECT_THAT(PredictPhotoFiles(files, album.folder, "photos"), is_expected);
  EXPECT_THAT(PredictFrames(frames, album.frames), is_expected);

  ASSERT_OK(nntc_model_export(frames, (album.folder / "exported.onnx").c_str(), nullptr));
  Model exported;
  const std::string path = album.folder / "exported.onnx";
  const nntc_file file = nntc_file_at(path.c_str());
  ASSERT_OK(nntc_model_read(exported, &file));
  exported.Compile(NNTC_INFERENCE);
  EXPECT_THAT(PredictFrames(exported, album.frames), is_expected);
}
#endif

TEST(Frames, ThatAreMalformedAreRefused) {
  const Album album;
  Model model = Compiled(PhotoClassifier("none"));
  ASSERT_OK(nntc_model_set_sample_frames(model, NNTC_TRAIN_SET, 6, album.frames.data(), album.classes.data()));
  const uint8_t *pixels = album.frames[0].pixels;
  const auto give = [&](nntc_frame frame, int32_t label = 0) {
    return nntc_model_set_sample_frames(model, NNTC_TRAIN_SET, 1, &frame, &label);
  };
  EXPECT_FAILS(give({nullptr, 2, 2}), NNTC_BAD_CALL, "frame 0: its pixels are null");
  EXPECT_FAILS(give({pixels, 2, 2, 5, NNTC_RGB}), NNTC_BAD_CALL, "a row has 6 bytes");
  EXPECT_FAILS(give({pixels, 2, 2, -6, NNTC_RGB}), NNTC_BAD_CALL, "row_stride is -6");
  EXPECT_FAILS(give({pixels, 2, 2, 0, NNTC_RGB, 45}), NNTC_BAD_CALL, "rotation");
  EXPECT_FAILS(give({pixels, 2, 2, 0, NNTC_RGB, 360}), NNTC_BAD_CALL, "rotation");
  EXPECT_FAILS(give({pixels, 0, 2}), NNTC_BAD_DATA, "0 by 2 pixels");
  EXPECT_FAILS(give({pixels, 2, 2}, 3), NNTC_BAD_DATA, "label 3 is out of range");
  EXPECT_FAILS(nntc_model_train_frames(model, 6, album.frames.data(), album.classes.data(), nullptr), NNTC_BAD_CALL,
               "1 to 4");
  EXPECT_EQ(model.Evaluate(NNTC_TRAIN_SET).samples, 6);

  Floats sample(90);
  EXPECT_FAILS(nntc_model_convert_frame(model, 1, album.frames.data(), sample.data()), NNTC_BAD_CALL, "no such input");
  Model wrong = Compiled("[Model] batch_size=1 [in] type=input input_shape=6:5:3", NNTC_INFERENCE);
  EXPECT_FAILS(nntc_model_convert_frame(wrong, 0, album.frames.data(), sample.data()), NNTC_BAD_MODEL, "3:H:W");
}

TEST(PortNames, GiveThePlacesOfArrays) {
  Model model = Compiled(
      "[Model] batch_size=1 input_layers=right,left [left] type=input input_shape=1 "
      "[right] type=input input_shape=1 [out] type=subtract input_layers=left,right",
      NNTC_INFERENCE);
  size_t left, right;
  ASSERT_OK(nntc_model_find_port(model, NNTC_PORT_INPUT, "left", &left));
  ASSERT_OK(nntc_model_find_port(model, NNTC_PORT_INPUT, "Right", &right));
  Batch inputs(2);
  inputs.at(left) = {5};
  inputs.at(right) = {2};
  EXPECT_EQ(model.Predict(inputs)[0], Floats{3});
  EXPECT_FAILS(nntc_model_find_port(model, NNTC_PORT_INPUT, "lefd", &left), NNTC_BAD_CALL, "did you mean 'left'");
  EXPECT_FAILS(nntc_model_find_port(model, NNTC_PORT_OUTPUT, "left", &left), NNTC_BAD_CALL, "unknown output");

  const Album album;
  float result, *output = &result;
  EXPECT_FAILS(nntc_model_predict_frames(model, 1, album.frames.data(), &output), NNTC_BAD_CALL, "2 inputs");
}

TEST(ClassNames, FromTheApplicationAreSavedInWeightsAndCheckpoints) {
  const Album album;
  const std::string words = PhotoClassifier("softmax"), checkpoint = album.folder / "checkpoint";
  const char *const names[] = {"zèbre", "a, \"b\"", "猫", "one too many"}, *const twice[] = {"a", "a"};
  Model model = Compiled(words), loaded = Compiled(words, NNTC_INFERENCE), resumed = Compiled(words);
  ASSERT_OK(nntc_model_set_sample_frames(model, NNTC_TRAIN_SET, 6, album.frames.data(), album.classes.data()));
  ASSERT_OK(nntc_model_set_class_names(model, names, 3));
  EXPECT_FAILS(nntc_model_set_class_names(model, names, 4), NNTC_BAD_CALL, "has 3 classes");
  EXPECT_FAILS(nntc_model_set_class_names(model, twice, 2), NNTC_BAD_DATA, "named twice");
  ASSERT_OK(model.Train());
  ASSERT_OK(model.Save(album.folder / "w.safetensors"));
  ASSERT_OK(nntc_model_save_checkpoint(model, checkpoint.c_str()));
  ASSERT_OK(loaded.Load({album.folder / "w.safetensors"}));
  ASSERT_OK(nntc_model_resume(resumed, checkpoint.c_str()));
  for (size_t i = 0; i < 3; i++) {
    EXPECT_STREQ(nntc_model_class_name(loaded, i), names[i]);
    EXPECT_STREQ(nntc_model_class_name(resumed, i), names[i]);
  }
  ASSERT_OK(nntc_model_set_class_names(model, nullptr, 0));
  EXPECT_EQ(nntc_model_class_name(model, 0), nullptr);
}

}  // namespace
