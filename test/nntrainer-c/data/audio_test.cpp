// Folders of sound files. WAV files are written here from their specification, and other formats by libsndfile.
#include <cmath>
#include <cstring>
#include <filesystem>

#include "test/support/model.h"
#include "test/support/tensors.h"

#ifdef NNTC_WITH_AUDIO
#include <dlfcn.h>
#include <sndfile.h>

namespace audio {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

Floats Tone(double hertz, int rate, int frames, int channels = 1) {
  Floats samples;
  for (int i = 0; i < frames * channels; i++) {
    const double offset = 0.1 * (i % channels - (channels - 1) / 2.0);  // These cancel in the mean of the channels.
    const int frame = i / channels;
    samples.push_back(0.5 * std::sin(2 * M_PI * hertz * frame / rate) + offset);
  }
  return samples;
}

// Negative bits stand for floats.
std::string Wav(const Floats &samples, int rate = 8000, int bits = 16, int channels = 1) {
  const int bytes = std::abs(bits) / 8;
  std::string data;
  for (const float sample : samples) {
    uint64_t code = bits > 0 ? std::llround(std::ldexp(sample, bits - 1)) + (bits == 8 ? 128 : 0) : 0;
    const double wide = sample;
    if (bits < 0) std::memcpy(&code, bits == -32 ? static_cast<const void *>(&sample) : &wide, bytes);
    data += Field(code, bytes);
  }
  const std::string chunks = "WAVEfmt " + Field(16, 4) + Field(bits > 0 ? 1 : 3, 2) + Field(channels, 2) +
                             Field(rate, 4) + Field(1L * rate * channels * bytes, 4) + Field(1L * channels * bytes, 2) +
                             Field(8L * bytes, 2) + "note" + Field(3, 4) + std::string(4, 0) + "data" +
                             Field(data.size(), 4) + data;
  return "RIFF" + Field(chunks.size(), 4) + chunks;
}

// It is empty if this libsndfile lacks the codec.
std::string Encoded(const Floats &samples, int format) {
  const TempFolder folder;
  void *library = dlopen("libsndfile.so.1", RTLD_NOW);
  SF_INFO info = {0, 8000, 1, format};
  SNDFILE *file =
      reinterpret_cast<decltype(&sf_open)>(dlsym(library, "sf_open"))((folder / "x").c_str(), SFM_WRITE, &info);
  if (!file) return "";
  reinterpret_cast<decltype(&sf_writef_float)>(dlsym(library, "sf_writef_float"))(file, samples.data(), samples.size());
  reinterpret_cast<decltype(&sf_close)>(dlsym(library, "sf_close"))(file);
  return folder.Read("x");
}

void Put(const TempFolder &folder, const std::string &name, const std::string &bytes) {
  std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
  folder.Write(name, bytes);
}

struct Rows {
  Strings paths;
  Floats values;
};

nntc_status PredictFile(Model &model, const std::string &path, Rows *rows) {
  const char *paths[] = {path.c_str()};
  const auto keep = [](void *user_data, const nntc_prediction *row) {
    auto *kept = static_cast<Rows *>(user_data);
    kept->paths.emplace_back(row->path);
    kept->values.insert(kept->values.end(), row->values, row->values + row->width);
  };
  return nntc_model_predict_each(model, paths, nullptr, keep, rows);
}

// Reads a file as 4000 samples at 8000 Hz.
nntc_status Decode(const std::string &bytes, Floats *waveform, const std::string &name = "clip.wav") {
  const TempFolder folder;
  Model model =
      Compiled("[Model] batch_size=2 [test_set] type=audio path=none sample_rate=8000 [x] type=input input_shape=4000",
               NNTC_INFERENCE);
  Rows rows;
  const nntc_status status = PredictFile(model, folder.Write(name, bytes), &rows);
  *waveform = rows.values;
  return status;
}

Floats Decoded(const std::string &bytes) {
  Floats waveform;
  EXPECT_OK(Decode(bytes, &waveform));
  return waveform;
}

TEST(Audio, ReadsEveryBitDepthAndMixesTheChannels) {
  for (const int bits : {8, 16, 24, 32, -32, -64}) {
    for (const int channels : {1, 2, 6}) {
      const float tolerance = bits > 0 ? std::ldexp(1.0F, -bits) + 2e-7F : 2e-7F;
      EXPECT_THAT(Decoded(Wav(Tone(440, 8000, 4000, channels), 8000, bits, channels)),
                  Pointwise(FloatNear(tolerance), Tone(440, 8000, 4000)))
          << bits << " bits, " << channels << " channels";
    }
  }
}

TEST(Audio, CutsAndPadsAtTheEnd) {
  Floats padded = Tone(440, 8000, 1001);
  padded.resize(4000);
  EXPECT_EQ(Decoded(Wav(Tone(440, 8000, 1001), 8000, -32)), padded);
  EXPECT_EQ(Decoded(Wav(Tone(440, 8000, 9000), 8000, -32)), Tone(440, 8000, 4000));
}

TEST(Audio, ResamplesWithoutDelayOrAliasing) {
  const auto middle = [](const Floats &x) { return Floats(x.begin() + 200, x.begin() + 1800); };
  for (const int rate : {4000, 11025, 44100, 48000}) {
    const Floats waveform = Decoded(Wav(Tone(1000, rate, rate / 4, 2), rate, 24, 2));
    ASSERT_EQ(waveform.size(), 4000U);
    EXPECT_THAT(middle(waveform), Pointwise(FloatNear(1e-4), middle(Tone(1000, 8000, 2000)))) << rate;
    EXPECT_THAT(Floats(waveform.begin() + 2002, waveform.end()), testing::Each(0)) << rate;
  }
  EXPECT_THAT(middle(Decoded(Wav(Tone(5000, 44100, 44100), 44100))), testing::Each(FloatNear(0, 1e-3)));
}

TEST(Audio, ReadsOtherFormatsAndNoticesWhereTheyAreCut) {
  const Floats tone = Tone(440, 8000, 8000);
  const int kMp3 = 0x230082, kOpus = SF_FORMAT_OGG | 0x64, kPcm = SF_FORMAT_PCM_16;
  for (const int format :
       {SF_FORMAT_WAV | SF_FORMAT_ULAW, SF_FORMAT_WAV | SF_FORMAT_IMA_ADPCM, SF_FORMAT_WAV | kPcm | SF_ENDIAN_BIG,
        SF_FORMAT_WAVEX | kPcm, SF_FORMAT_RF64 | kPcm, SF_FORMAT_W64 | kPcm, SF_FORMAT_AIFF | kPcm,
        SF_FORMAT_AIFF | SF_FORMAT_FLOAT, SF_FORMAT_CAF | kPcm, SF_FORMAT_AU | kPcm, SF_FORMAT_NIST | kPcm,
        SF_FORMAT_FLAC | kPcm, SF_FORMAT_OGG | SF_FORMAT_VORBIS, kOpus, kMp3}) {
    SCOPED_TRACE(testing::Message() << std::hex << format);
    const std::string file = Encoded(tone, format);
    if (file.empty() && (format == kMp3 || format == kOpus)) continue;
    Floats waveform = Decoded(file);
    double error = 0;
    for (size_t i = 0; i < 4000; i++) error += std::pow(waveform.at(i) - tone[i], 2) / 4000;
    EXPECT_LT(error, 2e-3);
    EXPECT_FAILS(Decode(file.substr(0, file.size() - 30), &waveform), NNTC_BAD_DATA, "clip.wav: the file is cut short");
  }
}

TEST(Audio, NamesADamagedMp3FileAndPrintsNothing) {
  const std::string whole = Encoded(Tone(440, 8000, 40000), 0x230082);
  if (whole.empty()) GTEST_SKIP() << "libsndfile cannot write MP3";
  std::string unannounced = whole;
  unannounced.replace(unannounced.find("Xing"), 4, 4, 0);
  const std::string tag = "ID3" + Field(3, 6) + Field(20, 1) + std::string(20, 0);
  Floats waveform;
  testing::internal::CaptureStderr();
  for (const std::string &file : {whole, unannounced}) {
    EXPECT_EQ(Decoded(tag + file + std::string(3000, 'x')), Decoded(file));
    for (const size_t bytes : {500, 1500}) {
      EXPECT_FAILS(Decode(std::string(file).replace(file.size() / 3, bytes, bytes, 'x'), &waveform), NNTC_BAD_DATA,
                   "clip.wav: the file is damaged");
    }
  }
  EXPECT_FAILS(Decode(tag + std::string(3000, 'x'), &waveform), NNTC_BAD_DATA, "clip.wav: cannot decode it");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Audio, ReadsAWavFileThatWentThroughAPipe) {
  const std::string whole = Wav(Tone(440, 8000, 100));
  for (const uint32_t size : {0x7ffff000U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_EQ(Decoded(std::string(whole).replace(52, 4, Field(size, 4)).replace(4, 4, Field(size, 4))), Decoded(whole));
  }
}

TEST(Audio, NamesAFileThatIsBad) {
  const std::string whole = Wav(Tone(440, 8000, 10));
  Floats waveform;
  for (size_t bytes = 0; bytes < whole.size(); bytes++) {
    EXPECT_FAILS(Decode(whole.substr(0, bytes), &waveform), NNTC_BAD_DATA, "clip.wav: ");
  }
  for (const auto &[message, file] :
       std::map<std::string, std::string>{{"the file is empty", ""},
                                          {"the sound is empty", Wav({})},
                                          {"despite its name", "<html>Not found</html>"},
                                          {"it is too long", Wav(Floats(6100), 100)},
                                          {"cannot resample", Wav(Floats(10), 2)},
                                          {"element 1 is nan", Wav({0, NAN}, 8000, -32)},
                                          {"element 0 is 900, but a waveform runs", Wav({900}, 8000, -32)}}) {
    EXPECT_FAILS(Decode(file, &waveform), NNTC_BAD_DATA, "clip.wav: " + message);
  }
}

// Two classes of tones, at several rates and lengths.
std::string Tones(const TempFolder &folder, int count = 6) {
  for (int i = 0; i < count; i++) {
    const int rate = i % 3 ? 8000 : 11025;
    Put(folder, "set/low/" + std::to_string(i) + ".WAV", Wav(Tone(300 + 20 * (i % 6), rate, rate / 10), rate));
    Put(folder, "set/High/more/" + std::to_string(i), Wav(Tone(2000 + 50 * (i % 6), rate, rate / 5), rate));
  }
  return "[Model] loss=cross batch_size=4 epochs=15 [Optimizer] type=adam learning_rate=0.02 [train_set] type=audio "
         "path=" +
         folder / "set" + " [test_set] type=audio path=" + folder / "set ";
}

const std::string kMel = "[mel] type=mel_spectrogram sample_rate=8000 mel_bins=8 [mean] type=reduce_mean axis=2 ",
                  kHead = "[y] type=fully_connected unit=2 ";

TEST(Audio, TrainsFromFoldersAndPredictsWithoutThem) {
  const TempFolder folder;
  const LoggingContext context;
  const std::string data = Tones(folder);
  Put(folder, "set/README.txt", "Tones");
  Put(folder, "set/low/._0.WAV", "resource fork");
  Model model = Compiled(data + kMel + kHead, NNTC_TRAINING, context);
  EXPECT_EQ(nntc_model_port(model, NNTC_PORT_INPUT, 0)->elements, 1600);
  ASSERT_OK(model.Train());
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).samples, 12);
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).accuracy, 1);
  EXPECT_THAT(context.log, testing::AllOf(HasSubstr("README.txt, which is not"), testing::Not(HasSubstr("._0"))));
  ASSERT_OK(model.Save(folder / "weights"));

  Model deployed(context);
  deployed.Set("[Model] batch_size=5 " + kMel + kHead);
  ASSERT_OK(nntc_model_compile(deployed, NNTC_INFERENCE));
  ASSERT_OK(deployed.Load({folder / "weights"}));
  EXPECT_STREQ(nntc_model_class_name(deployed, 0), "High");
  Rows rows, one;
  ASSERT_OK(PredictFile(deployed, folder / "set", &rows));
  ASSERT_EQ(rows.paths.size(), 12U);
  EXPECT_EQ(rows.paths[6], folder / "set/low/0.WAV");
  for (size_t i = 0; i < 12; i++) EXPECT_EQ(rows.values[2 * i] > rows.values[2 * i + 1], i < 6) << rows.paths[i];
  ASSERT_OK(PredictFile(deployed, folder.Write("long.wav", Wav(Tone(2100, 16000, 16000), 16000)), &one));
  EXPECT_GT(one.values[0], one.values[1]);
  EXPECT_THAT(context.log, HasSubstr("only the first 0.2 s of " + folder / "long.wav"));
}

TEST(Audio, GivesLaterEpochsTheSameSamples) {
  const TempFolder folder;
  Model model = Compiled(Tones(folder) + kHead);
  const double first = model.Evaluate(NNTC_TEST_SET).loss;
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).loss, first);
}

TEST(Audio, KeepsTheSampleRateWithTheWeights) {
  const TempFolder folder;
  const std::string data = Tones(folder), layer = kHead + "input_shape=800 ";
  Model model = Compiled(data + layer + "[train_set] sample_rate=4000 [Model] epochs=1");
  ASSERT_OK(model.Train());
  ASSERT_OK(model.Save(folder / "weights"));
  Rows expected;
  ASSERT_OK(PredictFile(model, folder / "set/low", &expected));
  for (const std::string &other : {std::string(), data + "[train_set] sample_rate=8000"}) {
    const LoggingContext context;
    Model deployed = Compiled("[Model] batch_size=4 " + layer + other, NNTC_INFERENCE, context);
    Rows rows;
    ASSERT_OK(deployed.Load({folder / "weights"}));
    ASSERT_OK(PredictFile(deployed, folder / "set/low", &rows));
    EXPECT_EQ(rows.values, expected.values);
    EXPECT_EQ(context.log.find("sample_rate = 8000 is ignored") != std::string::npos, !other.empty());
  }
  Model copy = Compiled("[Model] batch_size=4 " + layer, NNTC_INFERENCE);
  double rate = 0;
  size_t bytes = 0;
  ASSERT_OK(nntc_model_get_entry(model, "sample_rate", &rate, sizeof rate, &bytes));
  EXPECT_EQ(rate, 4000);
  ASSERT_OK(nntc_model_set_entry(copy, "sample_rate", &rate, bytes));
  copy.SetWeights(model.Weights());
  Rows rows;
  ASSERT_OK(PredictFile(copy, folder / "set/low", &rows));
  EXPECT_EQ(rows.values, expected.values);
}

TEST(Audio, RefusesAModelThatDoesNotFit) {
  const TempFolder folder;
  const std::string data = Tones(folder), gain = "[gain] type=preprocess_gain gain_db=3 ";
  EXPECT_FAILS(Compiled(data + gain + "input_shape=800 " + kMel + kHead + "[train_set] sample_rate=16000").Train(),
               NNTC_BAD_MODEL, "sample_rate is 16000, but the mel_spectrogram has sample_rate = 8000");
  EXPECT_FAILS(Compiled(data + "[x] type=flatten input_shape=2:1:800 " + kHead).Train(), NNTC_BAD_MODEL, "1:1:samples");
  Put(folder, "set/low/long.wav", Wav(Floats(80000)));
  EXPECT_FAILS(TryCompiling(data + kMel + kHead), NNTC_BAD_DATA, "long.wav: it lasts 10 s");
  Put(folder, "set/stray.wav", Wav({0}));
  EXPECT_FAILS(Compiled(data + kHead + "input_shape=800").Train(), NNTC_BAD_DATA, "stray.wav has no class");
}

using Blocks = std::map<void *, size_t>;

void *Allocate(void *blocks, size_t bytes, size_t alignment) {
  void *block = nullptr;
  if (posix_memalign(&block, alignment, bytes) == 0) (*static_cast<Blocks *>(blocks))[block] = bytes;
  return block;
}

void Release(void *blocks, void *block) {
  static_cast<Blocks *>(blocks)->erase(block);
  std::free(block);
}

TEST(Audio, HoldsNoMoreMemoryForTenTimesTheFiles) {
  size_t held[2] = {};
  for (int i = 0; i < 2; i++) {
    const TempFolder folder;
    const std::string data = Tones(folder, 1);
    for (int copy = 0; copy < (i ? 1000 : 100); copy++) {
      std::filesystem::create_hard_link(folder / "set/low/0.WAV", folder / ("set/low/" + std::to_string(copy)));
    }
    Blocks blocks;
    const nntc_allocator allocator = {sizeof allocator, Allocate, Release, &blocks};
    nntc_context *context = nullptr;
    ASSERT_OK(nntc_context_create(&allocator, &context));
    const std::unique_ptr<nntc_context, void (*)(nntc_context *)> owner(context, nntc_context_destroy);
    // AUC would keep a score for each sample, up to a limit of its own.
    Model model = Compiled(data + kHead + "input_shape=16 [train_set] sample_rate=11025 [Model] metrics=f1",
                           NNTC_INFERENCE, context);
    EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).samples, i ? 1002 : 102);
    for (const auto &[block, bytes] : blocks) held[i] += bytes;
  }
  EXPECT_EQ(held[0], held[1]);
}

}  // namespace audio
#endif
