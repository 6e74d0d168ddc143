// Folders of images. PNGs and BMPs are written here from their specifications.
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/scoped_variable.h"
#include "test/support/status.h"
#include "test/support/tensors.h"

#ifdef NNTC_WITH_JPEG
#include <jpeglib.h>
#endif

namespace {

using testing::FloatNear;
using testing::Pointwise;

// Three planes, from 0 to 1.
struct Image {
  int height, width;
  Floats values = Floats(3UL * height * width);
  float &at(int channel, int y, int x) { return values[(channel * height + y) * width + x]; }
};

Image Noise(int height, int width) {
  Image image = {height, width, RandomArray({3, height, width}, 7).values};
  for (float &value : image.values) value = std::round(value * 255) / 255;
  return image;
}

// A row of levels, most significant bit first.
std::string Packed(const std::vector<int> &levels, int bits) {
  std::string row((levels.size() * bits + 7) / 8, 0);
  for (size_t i = 0; i < levels.size() * bits; i++) {
    if (levels[i / bits] >> (bits - 1 - i % bits) & 1) row[i / 8] = static_cast<char>(row[i / 8] | 0x80 >> i % 8);
  }
  return row;
}

std::string BmpFile(int width, int height, int bits, int method, const std::string &table, const Strings &rows) {
  std::string file = "BM" + Field(0, 8) + Field(54 + table.size(), 4) + Field(40, 4) + Field(width, 4) +
                     Field(height, 4) + Field(1, 2) + Field(bits, 2) + Field(method, 4) + std::string(20, 0) + table;
  for (const std::string &row : rows) file += row + std::string(-row.size() % 4, 0);
  return file;
}

std::string Bmp(Image image) {
  Strings rows(image.height);
  for (int y = 0; y < image.height; y++) {
    for (int i = 0; i < 3 * image.width; i++) {
      rows[image.height - 1 - y] += Field(std::lround(image.at(2 - i % 3, y, i / 3) * 255), 1);
    }
  }
  return BmpFile(image.width, image.height, 24, 0, "", rows);
}

// Each cell is a mean of all pixels, weighted by a triangle.
Floats Resized(Image from, int height, int width, bool crops) {
  Image to = {height, width};
  double down = 1.0 * from.height / height, across = 1.0 * from.width / width;
  if (crops) down = across = std::min(down, across);
  const auto weight = [](int pixel, int pixels, int cell, int cells, double step) {
    const double distance = (pixel + 0.5 - pixels / 2.0) - (cell + 0.5 - cells / 2.0) * step;
    return std::max(0.0, 1 - std::fabs(distance) / std::max(step, 1.0));
  };
  for (int i = 0; i < 3 * height * width; i++) {
    double sum = 0, weights = 0;
    for (int y = 0; y < from.height; y++) {
      const double vertical = weight(y, from.height, i / width % height, height, down);
      for (int x = 0; vertical > 0 && x < from.width; x++) {
        const double both = vertical * weight(x, from.width, i % width, width, across);
        sum += both * from.at(i / width / height, y, x);
        weights += both;
      }
    }
    to.values[i] = static_cast<float>(sum / weights);
  }
  return to.values;
}

class Images : public testing::Test {
 protected:
  nntc_status Read(const std::string &bytes, const std::string &shape, const std::string &keys = "") {
    const std::string input = folder.Write("image", bytes);
    const char *from = input.c_str();
    const Model model =
        Compiled("[Model] threads=1 [in] type=input input_shape=" + shape + " [test_set] type=dir path=none " + keys,
                 NNTC_INFERENCE, &context);
    const nntc_prediction_fn keep = [](void *values, const nntc_prediction *row) {
      std::copy_n(row->values, row->width, std::back_inserter(*static_cast<Floats *>(values)));
    };
    pixels.clear();
    return nntc_model_predict_each(model, &from, nullptr, keep, &pixels);
  }

  Floats Decoded(const std::string &bytes, int height, int width, const std::string &keys = "", int channels = 3) {
    EXPECT_OK(Read(bytes, std::to_string(channels) + ":" + std::to_string(height) + ":" + std::to_string(width), keys));
    return pixels;
  }

  // It is refused or decoded, in silence. `slack` bytes at the end may be missing unnoticed.
  void ExpectToSurviveDamage(const std::string &whole, size_t slack) {
    testing::internal::CaptureStderr();
    for (size_t at = 0; at < whole.size(); at += 1 + at / 64) {
      if (at + slack < whole.size()) {
        EXPECT_FAILS(Read(whole.substr(0, at), "3:4:4"), NNTC_BAD_DATA, "image: ");
      }
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
      EXPECT_THAT(Read(damaged, "3:4:4"), testing::AnyOf(NNTC_OK, NNTC_BAD_DATA)) << "byte " << at;
    }
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  }

  // An image of one colour: red, green or blue.
  void Add(const std::string &path, int colour) {
    Image image = {4, 6};
    std::fill_n(&image.at(colour, 0, 0), 24, 1);
    std::filesystem::create_directories(std::filesystem::path(folder / path).parent_path());
    folder.Write(path, Bmp(image));
  }

  // Its class is the brightest channel.
  Model Classifier(const std::string &keys, nntc_mode mode = NNTC_TRAINING) {
    return Compiled(
        "[Model] batch_size=2 loss=cross threads=1 [Optimizer] type=sgd [in] type=input input_shape=3:2:2 "
        "[mean] type=pooling2d pooling=global_average flatten=true [out] type=activation activation=softmax " +
            keys,
        mode);
  }

  std::string Set(const std::string &section, const std::string &name) {
    return " [" + section + "] type=dir path=" + folder / name + " ";
  }

  const TempFolder folder;
  LimitedContext context;
  Floats pixels;
};

TEST_F(Images, AreResizedByATriangleFilterAndCroppedOrStretched) {
  for (const auto &[from_height, from_width] : {std::pair{1, 1}, {2, 37}, {23, 17}, {40, 40}}) {
    for (const auto &[height, width] : {std::pair{2, 1}, {5, 8}, {23, 17}, {30, 7}}) {
      SCOPED_TRACE(testing::Message() << from_height << "x" << from_width << " to " << height << "x" << width);
      const Image image = Noise(from_height, from_width);
      EXPECT_THAT(Decoded(Bmp(image), height, width), Pointwise(FloatNear(1e-5), Resized(image, height, width, true)));
      EXPECT_THAT(Decoded(Bmp(image), height, width, "resize=stretch"),
                  Pointwise(FloatNear(1e-5), Resized(image, height, width, false)));
    }
  }
}

TEST_F(Images, AreNormalizedByChannelAndMadeGreyByLuma) {
  const std::string file = Bmp({2, 1, {1, 0, 0, 1, 0.2, 0.2}});
  EXPECT_THAT(Decoded(file, 2, 1, "mean=0.5,0,0.1 std=0.5"), Pointwise(FloatNear(1e-6), Floats{1, -1, 0, 2, 0.2, 0.2}));
  EXPECT_THAT(Decoded(file, 2, 1, "", 1), Pointwise(FloatNear(1e-6), Floats{0.3218, 0.6098}));
  EXPECT_FAILS(Read(file, "3:2:1", "mean=0.5,0.5"), NNTC_BAD_MODEL, "mean has 2 numbers");
  EXPECT_FAILS(Read(file, "784"), NNTC_BAD_MODEL, "1:H:W or 3:H:W");
}

TEST_F(Images, BmpsComeInEveryDepthAndEitherRowOrder) {
  const std::string palette = Field(0xff0000, 4) + Field(0x00ffff, 4);
  const std::string masks = Field(0xf800, 4) + Field(0x7e0, 4) + Field(0x1f, 4);
  const std::string files[] = {BmpFile(1, 2, 1, 0, palette, {Packed({1}, 1), Packed({0}, 1)}),
                               BmpFile(1, -2, 4, 0, palette, {Packed({0}, 4), Packed({1}, 4)}),
                               BmpFile(1, -2, 8, 0, palette, {Field(0, 1), Field(1, 1)}),
                               BmpFile(1, -2, 16, 0, "", {Field(0x7c00, 2), Field(0x3ff, 2)}),
                               BmpFile(1, -2, 16, 3, masks, {Field(0xf800, 2), Field(0x7ff, 2)}),
                               BmpFile(1, -2, 32, 0, "", {Field(0xff0000, 4), Field(0xffff, 4)})};
  for (const std::string &file : files) EXPECT_EQ(Decoded(file, 2, 1), (Floats{1, 0, 0, 1, 0, 1}));
  EXPECT_FAILS(Read(BmpFile(1, 1, 8, 1, palette, {"x"}), "3:2:1"), NNTC_BAD_DATA, "compressed");
  EXPECT_FAILS(Read(BmpFile(1, 1, 8, 0, palette, {"x"}), "3:2:1"), NNTC_BAD_DATA, "palette");
  EXPECT_FAILS(Read(BmpFile(60000, 60000, 24, 0, "", {}), "3:2:1"), NNTC_BAD_DATA, "60000 by 60000 pixels");
  ExpectToSurviveDamage(Bmp(Noise(4, 4)), 0);
}

TEST_F(Images, FoldersAreSortedAndStraysAreSkipped) {
  for (const char *path : {"all/Red/a", "all/green/b.bmp", "all/green/holiday/c.JPG", "all/é, \"blue\"/d.png"}) {
    Add(path, path[4] == 'R' ? 0 : path[4] == 'g' ? 1 : 2);
  }
  Add("all/.thumbnails/e.bmp", 0);
  Add("all/__MACOSX/Red/f.bmp", 0);
  for (const char *stray : {".DS_Store", "Red/._a.png", "Red/Thumbs.db", "green/notes.txt", "README"}) {
    folder.Write(std::string("all/") + stray, "BMW is a word that starts like a bitmap");
  }
  Model model = Classifier(Set("train_set", "all/"));
  const nntc_metrics metrics = model.Evaluate(NNTC_TRAIN_SET);
  EXPECT_EQ(metrics.samples, 4);
  EXPECT_EQ(metrics.accuracy, 1);
  EXPECT_STREQ(nntc_model_class_name(model, 2), "é, \"blue\"");
  EXPECT_EQ(nntc_model_class_name(model, 3), nullptr);

  const LoggingContext log;
  for (const char *path : {"sets/train/a/a.bmp", "sets/test/a/a.bmp"}) Add(path, 0);
  Compiled(
      "[Model] loss=cross [in] type=input input_shape=3:2:2 flatten=true [out] type=activation activation=softmax" +
          Set("train_set", "sets"),
      NNTC_INFERENCE, log)
      .Evaluate(NNTC_TRAIN_SET);
  EXPECT_THAT(log.log, testing::AllOf(testing::HasSubstr("'train' is treated as a class"),
                                      testing::HasSubstr("2 of the 12 classes")));

  const auto refusal = [&](const char *name) { return Classifier(Set("train_set", name)).Train(); };
  EXPECT_FAILS(refusal("all/Red"), NNTC_BAD_DATA, "all/Red/a has no class");
  EXPECT_FAILS(refusal("absent"), NNTC_IO_ERROR, "absent: cannot open");
  std::filesystem::create_directory(folder / "empty");
  EXPECT_FAILS(refusal("empty"), NNTC_BAD_DATA, "no PNG, JPEG or BMP images");
  Add("all/yellow/g.bmp", 0);
  EXPECT_FAILS(refusal("all"), NNTC_BAD_DATA, "there are 4 classes");
  folder.Write("all/Red/page.jpg", "<html>");
  EXPECT_FAILS(refusal("all"), NNTC_BAD_DATA, "page.jpg: despite its name");
  std::filesystem::create_directory_symlink(folder / "empty", folder / "empty/loop");
  EXPECT_FAILS(refusal("empty"), NNTC_BAD_DATA, "in a loop");
}

TEST_F(Images, ClassesAndNormalizationTravelWithTheWeights) {
  for (int colour = 0; colour < 3; colour++) Add("all/" + std::to_string(colour) + "/a.bmp", colour);
  Add("some/2/a.bmp", 2);
  const std::string sets = Set("train_set", "all") + "mean=0,0.5,0 deviation=0.25" + Set("test_set", "some");
  Model trained = Classifier(sets);
  const nntc_metrics expected = trained.Evaluate(NNTC_TEST_SET);
  EXPECT_NEAR(expected.loss, std::log(1 + std::exp(-2) + std::exp(4)) - 4, 1e-6);
  ASSERT_OK(trained.Save(folder / "weights"));

  Model deployed = Classifier(Set("test_set", "some"), NNTC_INFERENCE);
  const nntc_metrics *metrics;
  Add("named/blue/a.bmp", 2);
  EXPECT_FAILS(nntc_model_evaluate(Classifier(Set("test_set", "named")), NNTC_TEST_SET, &metrics), NNTC_BAD_DATA,
               "under `classes`");
  ASSERT_OK(deployed.Load({folder / "weights"}));
  EXPECT_EQ(deployed.Evaluate(NNTC_TEST_SET).loss, expected.loss);
  EXPECT_EQ(Classifier(Set("test_set", "some") + "classes=0,1,2").Evaluate(NNTC_TEST_SET).accuracy, 1);
}

#ifdef NNTC_WITH_PNG
std::string Chunk(const std::string &type_and_data) {
  const auto *bytes = reinterpret_cast<const Bytef *>(type_and_data.data());
  return Field(type_and_data.size() - 4, 4, true) + type_and_data +
         Field(crc32(0, bytes, type_and_data.size()), 4, true);
}

// The levels are by row, then pixel, then channel.
std::string Png(int height, int width, int type, int bits, bool interlaced, const std::vector<int> &levels,
                const std::string &chunks) {
  using Pass = std::array<int, 4>;  // The first x and y, and their steps.
  const std::vector<Pass> adam7 = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
                                   {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};
  const int channels = static_cast<int>(levels.size()) / height / width;
  std::string raw;
  for (const auto &[left, top, across, down] : interlaced ? adam7 : std::vector<Pass>{{0, 0, 1, 1}}) {
    for (int y = top; y < height && left < width; y += down) {
      std::vector<int> row;
      for (int x = left; x < width; x += across) {
        for (int i = 0; i < channels; i++) row.push_back(levels[(y * width + x) * channels + i]);
      }
      raw += '\0' + Packed(row, bits);
    }
  }
  uLongf size = compressBound(raw.size());
  std::string packed(size, 0);
  compress(reinterpret_cast<Bytef *>(packed.data()), &size, reinterpret_cast<const Bytef *>(raw.data()), raw.size());
  return "\x89PNG\r\n\x1a\n" +
         Chunk("IHDR" + Field(width, 4, true) + Field(height, 4, true) + Field(bits, 1) + Field(type, 3) +
               Field(interlaced, 1)) +
         chunks + Chunk("IDAT" + packed.substr(0, size)) + Chunk("IEND");
}

TEST_F(Images, PngsComeInEveryTypeAndDepthAndLieOverWhite) {
  enum { kGrey = 0, kRgb = 2, kPalette = 3, kAlpha = 4, kHeight = 11, kWidth = 3 };
  const std::pair<int, int> forms[] = {
      {kGrey, 1},  {kGrey, 2},   {kGrey, 4},         {kGrey, 8},          {kGrey, 16},   {kRgb, 8},     {kRgb, 16},
      {kAlpha, 8}, {kAlpha, 16}, {kRgb | kAlpha, 8}, {kRgb | kAlpha, 16}, {kPalette, 1}, {kPalette, 4}, {kPalette, 8}};
  for (const auto &[type, bits] : forms) {
    SCOPED_TRACE(testing::Message() << "type " << type << " in " << bits << " bits");
    const int channels = type == kPalette ? 1 : 1 + (type & kRgb) + type / kAlpha, top = (1 << bits) - 1;
    std::vector<int> levels;
    for (float value : RandomArray({kHeight, kWidth, channels}, 3).values) levels.push_back(std::lround(value * top));
    std::string colours = "PLTE", alphas = "tRNS";
    for (int i = 0; i <= top && type == kPalette; i++) {
      colours += Field(i, 1) + Field(255 - i, 1) + Field(51, 1);
      alphas += Field(255 - i / 2, 1);
    }
    Image expected = {kHeight, kWidth};
    for (int i = 0, area = kHeight * kWidth; i < 3 * area; i++) {
      const int *pixel = &levels[1UL * i % area * channels], channel = i / area;
      double colour = 1.0 * pixel[channels > 2 ? channel : 0] / top,
             alpha = type & kAlpha ? 1.0 * pixel[channels - 1] / top : 1;
      if (type == kPalette) {
        colour = std::array{*pixel, 255 - *pixel, 51}[channel] / 255.0;
        alpha = (255 - (*pixel >> 1)) / 255.0;
      }
      expected.values[i] = static_cast<float>(colour * alpha + 1 - alpha);
    }
    for (bool interlaced : {false, true}) {
      const std::string file =
          Png(kHeight, kWidth, type, bits, interlaced, levels, type == kPalette ? Chunk(colours) + Chunk(alphas) : "");
      EXPECT_THAT(Decoded(file, kHeight, kWidth), Pointwise(FloatNear(1e-6), expected.values));
      EXPECT_THAT(Decoded(file, 4, 2), Pointwise(FloatNear(1e-6), Resized(expected, 4, 2, true)));
      if (type == kPalette && bits == 4) ExpectToSurviveDamage(file, 12);
    }
  }
}

class Masks : public Images {
 protected:
  enum { kGrey = 0, kRgb = 2, kPalette = 3, kHeight = 12, kWidth = 20 };

  void SetUp() override {
    for (const char *name : {"images/part", "masks/part"}) std::filesystem::create_directories(folder / name);
    folder.Write("images/part/a.b.bmp", Bmp(Noise(kHeight / 2, kWidth / 2)));
  }

  void WriteMask(const std::vector<int> &levels, int type = kGrey, int bits = 8, bool interlaced = false) {
    const std::string palette = type == kPalette ? Chunk("PLTE" + std::string(3UL << bits, 9)) : "";
    folder.Write("masks/part/a.b.png", Png(kHeight, kWidth, type, bits, interlaced, levels, palette));
  }

  // The layers follow an input of 3:6:6. Each pixel's label is kept, with -1 for one that is ignored.
  nntc_status Evaluate(const std::string &layers) {
    const Model model = Compiled("[Model] loss=cross [test_set] type=dir path=" + folder / "images" +
                                     " label_path=" + folder / "masks" + " [x] type=input input_shape=3:6:6 " + layers,
                                 NNTC_INFERENCE);
    AcceptInitialWeights(model);
    const nntc_prediction_fn keep = [](void *kept, const nntc_prediction *row) {
      static_cast<std::vector<int> *>(kept)->push_back(static_cast<int>(row->label));
    };
    labels.clear();
    const nntc_metrics *metrics;
    const nntc_status status = nntc_model_evaluate_each(model, NNTC_TEST_SET, keep, &labels, &metrics);
    accuracy = metrics ? metrics->accuracy : 0;
    return status;
  }

  // Takes the pixel under the centre of each cell, within the middle `width` columns.
  static std::vector<int> Nearest(const std::vector<int> &levels, int cells, int width) {
    std::vector<int> picked;
    for (int i = 0; i < cells * cells; i++) {
      const int y = (2 * (i / cells) + 1) * kHeight / (2 * cells), x = (2 * (i % cells) + 1) * width / (2 * cells);
      const int level = levels[y * kWidth + (kWidth - width) / 2 + x];
      picked.push_back(level == 255 ? -1 : level);
    }
    return picked;
  }

  std::vector<int> labels;
  double accuracy = 0;
};

TEST_F(Masks, AreCroppedAsTheirImagesAndResizedToTheNearestPixel) {
  for (const auto &[type, bits] :
       {std::pair(kGrey, 2), {kGrey, 8}, {kGrey, 16}, {kPalette, 4}, {kPalette, 8}, {kRgb, 8}}) {
    for (const bool interlaced : {false, true}) {
      SCOPED_TRACE(testing::Message() << "type " << type << " in " << bits << " bits, interlaced " << interlaced);
      std::vector<int> levels, stored;
      for (float value : RandomArray({kHeight, kWidth}, 3).values) {
        levels.push_back(value > 0.9 && bits >= 8 ? 255 : static_cast<int>(value * 3));
        stored.insert(stored.end(), type == kRgb ? 3 : 1, levels.back());
      }
      WriteMask(stored, type, bits, interlaced);
      ASSERT_OK(Evaluate(""));
      EXPECT_EQ(labels, Nearest(levels, 6, kHeight));
      ASSERT_OK(Evaluate("[y] type=upsample2d upsample=nearest kernel_size=3 [test_set] resize=stretch"));
      EXPECT_EQ(labels, Nearest(levels, 18, kWidth));
      ASSERT_OK(Evaluate("[y] type=permute direction=2,3,1 [Model] class_axis=3"));
      EXPECT_EQ(labels, Nearest(levels, 6, kHeight));
    }
  }
}

TEST_F(Masks, OfBlackAndWhiteAreForASigmoid) {
  std::vector<int> levels(size_t{kHeight} * kWidth);
  std::fill_n(levels.begin(), 4 * kWidth, 255);
  WriteMask(levels);
  ASSERT_OK(Evaluate(
      "[y] type=conv2d filters=1 kernel_size=1 weight_initializer=zeros bias_initializer=ones activation=sigmoid"));
  EXPECT_DOUBLE_EQ(accuracy, 1.0 / 3);
  EXPECT_FAILS(Evaluate("[y] type=conv2d filters=2 kernel_size=1"), NNTC_BAD_DATA, "only 0 and 255");
}

TEST_F(Masks, ThatDoNotFitAreRefusedByName) {
  const size_t pixels = size_t{kHeight} * kWidth;
  EXPECT_FAILS(Evaluate(""), NNTC_BAD_DATA, "a.b.bmp has no mask");
  WriteMask(std::vector<int>(pixels, 3));
  EXPECT_FAILS(Evaluate(""), NNTC_BAD_DATA, "a.b.png: label 3 is out of range");
  EXPECT_FAILS(Evaluate("[y] type=conv2d filters=1 kernel_size=1 activation=sigmoid"), NNTC_BAD_DATA, "the value 3");
  EXPECT_FAILS(Evaluate("activation=softmax"), NNTC_BAD_MODEL, "masks need");
  EXPECT_FAILS(Evaluate("flatten=true"), NNTC_BAD_MODEL, "masks need");
  std::vector<int> red(3 * pixels);
  for (size_t i = 0; i < red.size(); i += 3) red[i] = 1;
  WriteMask(red, kRgb);
  EXPECT_FAILS(Evaluate(""), NNTC_BAD_DATA, "a.b.png: it has colours");
  folder.Write("masks/part/a.b.png", Png(kWidth, kHeight, kGrey, 8, false, std::vector<int>(pixels), ""));
  EXPECT_FAILS(Evaluate(""), NNTC_BAD_DATA, "it is 12 by 20 pixels, but its image");
  folder.Write("masks/part/a.b.png", Bmp(Noise(kHeight, kWidth)));
  EXPECT_FAILS(Evaluate(""), NNTC_BAD_DATA, "a mask must be a PNG");
  WriteMask(std::vector<int>(pixels, 1));
  folder.Write("masks/part/a.b.png", folder.Read("masks/part/a.b.png").substr(0, 45));
  EXPECT_FAILS(Evaluate(""), NNTC_BAD_DATA, "a.b.png: ");
}
#endif

#ifdef NNTC_WITH_JPEG
Image Waves(int height, int width) {
  Image image = {height, width};
  for (int i = 0; i < 3 * height * width; i++) {
    const int channel = i / width / height, y = i / width % height, x = i % width;
    image.values[i] = 0.5f + 0.4f * std::sin(3.0f * x / width + 2.0f * channel * y / height + channel);
  }
  return image;
}

// Given some black ink, it is in CMYK, inverted as Adobe stores it.
std::string Jpeg(Image image, bool progressive, int orientation = 1, double black = 0,
                 const std::vector<jpeg_scan_info> &scans = {}) {
  const int channels = black > 0 ? 4 : 3;
  jpeg_error_mgr errors;
  jpeg_compress_struct encoder = {jpeg_std_error(&errors)};
  unsigned char *bytes = nullptr;
  unsigned long size = 0;
  jpeg_create_compress(&encoder);
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_width = image.width;
  encoder.image_height = image.height;
  encoder.input_components = channels;
  encoder.in_color_space = black > 0 ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 98, TRUE);
  if (progressive) jpeg_simple_progression(&encoder);
  if (!scans.empty()) {
    encoder.scan_info = scans.data();
    encoder.num_scans = static_cast<int>(scans.size());
  }
  jpeg_start_compress(&encoder, TRUE);
  const bool big = orientation % 2;
  const std::string exif = "Exif" + Field(0, 2) + (big ? "MM" : "II") + Field(42, 2, big) + Field(8, 4, big) +
                           Field(1, 2, big) + Field(0x112, 2, big) + Field(3, 2, big) + Field(1, 4, big) +
                           Field(orientation, 2, big) + Field(0, 6);
  const std::string other = "Extended metadata" + std::string(orientation * 1000UL, 'x');
  jpeg_write_marker(&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET *>(other.data()), other.size());
  jpeg_write_marker(&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET *>(exif.data()), exif.size());
  std::vector<JSAMPLE> row(4UL * image.width);
  for (int y = 0; y < image.height; y++) {
    JSAMPROW start = row.data();
    for (int i = 0; i < channels * image.width; i++) {
      start[i] = std::lround((i % channels == 3 ? 1 - black : image.at(i % channels, y, i / channels)) * 255);
    }
    jpeg_write_scanlines(&encoder, &start, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  std::string file(reinterpret_cast<char *>(bytes), size);
  free(bytes);
  return file;
}

TEST_F(Images, JpegsAreTurnedUpright) {
  Image stored = Waves(40, 64);
  // By EXIF's table: the sides on which the stored first row and first column belong.
  const char *const sides[] = {"TL", "TR", "BR", "BL", "LT", "RT", "RB", "LB"};
  for (int orientation = 1; orientation <= 8; orientation++) {
    const char row_side = sides[orientation - 1][0], column_side = sides[orientation - 1][1];
    const bool turned = row_side == 'L' || row_side == 'R';
    Image upright = turned ? Image{64, 40} : Image{40, 64};
    for (int i = 0; i < 3 * 40 * 64; i++) {
      const int y = row_side == 'T' || row_side == 'L' ? i / 64 % 40 : 39 - i / 64 % 40;
      const int x = column_side == 'T' || column_side == 'L' ? i % 64 : 63 - i % 64;
      upright.at(i / 64 / 40, turned ? x : y, turned ? y : x) = stored.values[i];
    }
    EXPECT_THAT(Decoded(Jpeg(stored, orientation > 4, orientation), 6, 5),
                Pointwise(FloatNear(0.01), Resized(upright, 6, 5, true)))
        << "orientation " << orientation;
  }
  for (bool progressive : {false, true}) ExpectToSurviveDamage(Jpeg(Waves(16, 16), progressive), 2);
}

TEST_F(Images, InksOfAJpegBecomeLight) {
  Floats darkened = Resized(Waves(24, 20), 6, 5, true);
  for (float &value : darkened) value *= 0.75f;
  EXPECT_THAT(Decoded(Jpeg(Waves(24, 20), false, 1, 0.25), 6, 5), Pointwise(FloatNear(0.01), darkened));
}

TEST_F(Images, AJpegMayHaveAHundredScans) {
  std::vector<jpeg_scan_info> scans = {{3, {0, 1, 2}}};
  const auto read_with = [&](size_t count) {
    for (int i = static_cast<int>(scans.size()) - 1; scans.size() < count; i++) {
      scans.push_back({1, {i % 3}, 1 + i / 3, 1 + i / 3});  // One coefficient of one channel.
    }
    return Read(Jpeg(Waves(16, 16), true, 1, 0, scans), "3:4:4");
  };
  EXPECT_OK(read_with(100));
  EXPECT_FAILS(read_with(101), NNTC_BAD_DATA, "more than 100 scans");
}

TEST_F(Images, LargeJpegsTakeMemoryForARowAndProgressiveOnesPageTheRest) {
  const Image photo = Waves(701, 803);
  const std::string plain = Jpeg(photo, false), progressive = Jpeg(photo, true);
  Decoded(Jpeg(Waves(8, 8), false), 2, 3);
  const size_t for_a_small_one = context.bytes_granted;
  const Floats decoded = Decoded(plain, 2, 3);
  EXPECT_LT(context.bytes_granted - 2 * for_a_small_one, 4096U);
  EXPECT_THAT(decoded, Pointwise(FloatNear(0.01), Resized(photo, 2, 3, true)));
  EXPECT_EQ(Decoded(progressive, 2, 3), decoded);
  EXPECT_EQ(Decoded(progressive, 200, 200), Decoded(plain, 200, 200));
  const ScopedVariable nowhere("TMPDIR", folder / "missing");
  EXPECT_OK(Read(plain, "3:2:3"));
  EXPECT_FAILS(Read(progressive, "3:2:3"), NNTC_IO_ERROR, "set TMPDIR");
}
#endif

}  // namespace
