// Log-mel frames, against a naive DFT in double.
#include <cmath>
#include <complex>

#include "test/support/budgets.h"
#include "test/support/tensors.h"

namespace mel {

using testing::HasSubstr;

struct Settings {
  std::string keys;
  int rate, bins, n_fft, window, hop;
  double f_min, f_max, offset = 1e-6;
  bool center = true, reflect = false, slaney = false;
};

double Mels(const Settings &s, double f) {
  if (!s.slaney) return 1127 * std::log1p(f / 700);
  return f < 1000 ? f / (200.0 / 3) : 15 + std::log(f / 1000) / (std::log(6.4) / 27);
}

// The corners of the filters, by bisection.
double Corner(const Settings &s, int index) {
  const double wanted = std::lerp(Mels(s, s.f_min), Mels(s, s.f_max), index / (s.bins + 1.0));
  double low = 0, high = s.rate;
  for (int i = 0; i < 60; i++) (Mels(s, (low + high) / 2) < wanted ? low : high) = (low + high) / 2;
  return low;
}

Floats NaiveFrames(const Settings &s, const Floats &waveform) {
  Floats x = waveform, frames;
  for (int i = 1; s.center && i <= s.n_fft / 2; i++) {
    x.insert(x.begin(), s.reflect ? waveform[i] : 0);
    x.push_back(s.reflect ? waveform[waveform.size() - 1 - i] : 0);
  }
  for (size_t start = 0; start + s.n_fft <= x.size(); start += s.hop) {
    std::vector<double> power;
    for (int k = 0; k <= s.n_fft / 2; k++) {
      std::complex<double> sum;
      for (int i = 0; i < s.window; i++) {
        const double hann = std::pow(std::sin(M_PI * i / s.window), 2);
        sum += hann * x[start + (s.n_fft - s.window) / 2 + i] * std::polar(1.0, -2 * M_PI * k * i / s.n_fft);
      }
      power.push_back(std::norm(sum));
    }
    for (int m = 0; m < s.bins; m++) {
      const double left = Corner(s, m), peak = Corner(s, m + 1), right = Corner(s, m + 2);
      double energy = 0;
      for (int k = 0; k <= s.n_fft / 2; k++) {
        const double f = 1.0 * k * s.rate / s.n_fft;
        energy += power[k] * std::max(0.0, f < peak ? (f - left) / (peak - left) : (right - f) / (right - peak));
      }
      frames.push_back(std::log(energy * (s.slaney ? 2 / (right - left) : 1) + s.offset));
    }
  }
  return frames;
}

// A chirp in faint noise, which ends in silence.
Floats Chirp(int samples, uint32_t seed) {
  Floats x = RandomArray({samples}, seed).values;
  for (int i = 0; i < samples; i++) x[i] = i > samples * 0.8 ? 0 : 0.7 * std::sin(1e-3 * i * i) + 0.02 * (x[i] - 0.5);
  return x;
}

Model Layer(const std::string &shape, const std::string &keys, const nntc_context *context = nullptr) {
  return Compiled("[Model] batch_size=3 threads=3 [mel] type=mel_spectrogram input_shape=" + shape + " " + keys,
                  NNTC_INFERENCE, context);
}

TEST(Mel, MatchesANaiveTransform) {
  for (const Settings &s :
       std::vector<Settings>{{"", 16000, 40, 512, 400, 160, 0, 8000},
                             {"n_fft=400 pad_mode=reflect mel_bins=23 hop_length=333", 16000, 23, 400, 400, 333, 0,
                              8000, 1e-6, true, true},
                             {"sample_rate=8000 center=false f_min=125 f_max=3800 log_offset=0.01", 8000, 40, 256, 200,
                              80, 125, 3800, 0.01, false},
                             {"sample_rate=22050 n_fft=252 win_length=201 mel_bins=16 mel_scale=slaney norm=slaney",
                              22050, 16, 252, 201, 220, 0, 11025, 1e-6, true, false, true},
                             {"sample_rate=100 n_fft=34 mel_bins=3 hop_length=50", 100, 3, 34, 34, 50, 0, 50}}) {
    const Floats x = Chirp(1500, 1), expected = NaiveFrames(s, x);
    Model model = Layer("1500", s.keys);
    EXPECT_EQ(model.OutputShape("mel"), (Dims{3, 1, static_cast<int64_t>(expected.size()) / s.bins, s.bins})) << s.keys;
    EXPECT_THAT(model.Predict({x})[0], testing::Pointwise(testing::FloatNear(1e-3), expected)) << s.keys;
  }
}

TEST(Mel, GivesTheSameBitsInAnyBatchAndChannel) {
  Floats all, each;
  for (uint32_t seed = 0; seed < 6; seed++) {
    const Floats x = Chirp(2000, seed), y = Layer("2000", "").Predict({x})[0];
    all.insert(all.end(), x.begin(), x.end());
    each.insert(each.end(), y.begin(), y.end());
  }
  EXPECT_EQ(Layer("2000", "").Predict({all})[0], each);
  EXPECT_EQ(Layer("2:1:2000", "").Predict({all})[0], each);
}

TEST(Mel, CountsTheFramesOfAPaddedWaveform) {
  for (const std::string keys : {"center=true", "center=false"}) {
    const std::string pool = keys + " [mean] type=reduce_mean axis=2";
    Model padded = Layer(
        "2000", "[Model] input_layers=mel,n [mel] lengths=n " + pool + " lengths=mel(1) [n] type=input input_shape=1");
    const Floats x = Chirp(2000, 1);
    for (const int length : {512, 959, 960, 2000}) {
      const Floats alone = Layer(std::to_string(length), pool).Predict({{x.begin(), x.begin() + length}})[0];
      EXPECT_LE(Distance(padded.Predict({x, {static_cast<float>(length)}})[0], alone), 1e-6) << keys << length;
    }
  }
}

const std::string kClassifier =
    "[Model] loss=cross batch_size=4 [Optimizer] type=sgd learning_rate=0.01 [pcm] type=input input_shape=4000 "
    "[mel] type=mel_spectrogram [conv] type=conv2d filters=8 kernel_size=3,3 activation=relu "
    "[pool] type=pooling2d pooling=global_average flatten=true [y] type=fully_connected unit=3 ";

TEST(Mel, IsMicroBatched) {
  EXPECT_THAT(ExpectTheSameStepUnderBudgets(kClassifier + "[Model] threads=1", {Chirp(16000, 1)}, {{0, 1, 2, 1}}),
              HasSubstr("micro-batches"));
}

TEST(Mel, StaysInFloatsInAnIntegerModel) {
  for (const std::string keys : {"", "[pcm] standardization=true"}) {
    const LoggingContext context;
    const TempFolder folder;
    const Floats x = Chirp(16000, 1);
    const std::string words = kClassifier + keys + Dataset(folder, "train_set", {{4, 4000}, x}, {{4}, {0, 1, 2, 1}});
    Model model = Compiled(words, NNTC_INFERENCE, context), integer = Compiled(words, NNTC_INFERENCE, context);
    const Floats expected = model.Predict({x})[0];
    const nntc_integer_options options = {.struct_size = sizeof options, .activations = "qint8"};
    ASSERT_OK(nntc_model_quantize(model, &options, (folder / "int8").c_str()));
    ASSERT_OK(integer.Load({folder / "int8"}));
    EXPECT_THAT(nntc_model_plan(integer)->activations, HasSubstr("qint8"));
    EXPECT_LE(Distance(integer.Predict({x})[0], expected), 0.05);
    EXPECT_THAT(context.log, testing::Not(HasSubstr("island")));
  }
}

TEST(Mel, RefusesUnscaledPcm) {
  Floats x = Chirp(4000, 1);
  for (float &value : x) value = std::round(value * 300);
  EXPECT_FAILS(Compiled(kClassifier).TryStep({x}, {{0}}), NNTC_BAD_DATA, "divide 16-bit PCM by 32768");
  EXPECT_FAILS(Compiled(kClassifier + "[pcm] type=preprocess_gain gain_db=3").TryStep({x}, {{0}}), NNTC_BAD_DATA,
               "32768");
  EXPECT_OK(Compiled(kClassifier + "[pcm] standardization=true").TryStep({x}, {{0}}));
}

TEST(Mel, RefusesKeysThatDisagree) {
  for (const auto &[keys, message] :
       std::map<std::string, std::string>{{"n_fft=401", "even"},
                                          {"n_fft=256 win_length=400", "at least win_length"},
                                          {"f_max=8001", "half the sample_rate"},
                                          {"f_min=8000", "f_min must be below"},
                                          {"n_fft=4096 center=false", "has 4000 samples"},
                                          {"n_fft=8192 pad_mode=reflect", "needs 4097"},
                                          {"[pcm] input_shape=1:4000:1", "use 1:1:4000"},
                                          {"[other] type=mel_spectrogram input_layers=pcm sample_rate=8000", "both"}}) {
    EXPECT_FAILS(TryCompiling(kClassifier + "[mel] " + keys), NNTC_BAD_MODEL, message);
  }
  const LoggingContext context;
  Layer("4000", "mel_bins=128 n_fft=256", context);
  EXPECT_THAT(context.log, HasSubstr("lower mel_bins"));
}

}  // namespace mel
