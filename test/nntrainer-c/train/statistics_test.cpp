// Running statistics describe what each layer sees in inference, however small the batches are.
#include <cmath>

#include "test/support/model.h"
#include "test/support/status.h"

namespace statistics {

constexpr int64_t kWidth = 6;

class StackedBatchNorm : public testing::Test {
 protected:
  std::string Words(int layers, int batch_size) const {
    std::string words = "[Model] loss=mse batch_size=" + std::to_string(batch_size) +
                        " [Optimizer] type=sgd learning_rate=0.001" + Dataset(folder, "train_set", inputs, inputs) +
                        "[in] type=input input_shape=6 ";
    for (int i = 0; i < layers; i++) {
      words += "[fc" + std::to_string(i) + "] type=fully_connected unit=6 [bn" + std::to_string(i) +
               "] type=batch_normalization activation=tanh ";
    }
    return words;
  }

  // Runs inference in double. Returns the worst error of a mean, in deviations, or of a variance, as a share of it.
  double WorstError(const NamedArrays &weights, int layers) const {
    const int64_t samples = inputs.shape[0];
    std::vector<double> x(inputs.values.begin(), inputs.values.end());
    double worst = 0;
    for (int layer = 0; layer < layers; layer++) {
      const auto of = [&](const char *type, const char *name) -> const Floats & {
        return weights.at(type + std::to_string(layer) + "." + name).values;
      };
      std::vector<double> y(x.size());
      for (int64_t unit = 0; unit < kWidth; unit++) {
        const double running_mean = of("bn", "running_mean")[unit], running_variance = of("bn", "running_var")[unit];
        double mean = 0, square = 0;
        for (int64_t at = 0; at < samples * kWidth; at += kWidth) {
          double sum = of("fc", "bias")[unit];
          for (int64_t i = 0; i < kWidth; i++) sum += of("fc", "weight")[unit * kWidth + i] * x[at + i];
          mean += sum / static_cast<double>(samples);
          square += sum * sum / static_cast<double>(samples);
          const double normalized = (sum - running_mean) / std::sqrt(running_variance + 0.001);
          y[at + unit] = std::tanh(normalized * of("bn", "weight")[unit] + of("bn", "bias")[unit]);
        }
        const double variance = square - mean * mean;
        worst = std::max(
            {worst, std::abs(running_mean - mean) / std::sqrt(variance), std::abs(running_variance / variance - 1)});
      }
      x = y;
    }
    return worst;
  }

  const TempFolder folder;
  Array inputs = RandomArray({61, kWidth}, 1);
};

TEST_F(StackedBatchNorm, EachLayerHasThePopulationStatisticsOfItsInput) {
  for (const int batch_size : {2, 3, 4, 32, 64}) {
    Model model = Compiled(Words(6, batch_size));
    ASSERT_OK(model.Train());
    EXPECT_LT(WorstError(model.Weights(), 6), 1e-4) << "batches of " << batch_size;
  }
}

// The wide last layer leaves only the least number of passes.
TEST_F(StackedBatchNorm, ALargeModelComesCloseInAFewPasses) {
  inputs = RandomArray({512, kWidth}, 1);
  Model model = Compiled(Words(8, 2) + "[wide] type=fully_connected unit=16384 [out] type=fully_connected unit=6");
  ASSERT_OK(nntc_model_train_steps(model, 2, nullptr, nullptr));
  EXPECT_LT(WorstError(model.Weights(), 8), 2 * std::sqrt(2.0 / 512)) << "two standard errors of a variance";
}

TEST_F(StackedBatchNorm, AResumedRunEndsWithTheSameBits) {
  Model whole = Compiled(Words(3, 2)), first = Compiled(Words(3, 2)), second = Compiled(Words(3, 2));
  ASSERT_OK(whole.Train());
  ASSERT_OK(nntc_model_train_steps(first, 7, nullptr, nullptr));
  ASSERT_OK(nntc_model_save_checkpoint(first, (folder / "c").c_str()));
  ASSERT_OK(nntc_model_resume(second, (folder / "c").c_str()));
  ASSERT_OK(second.Train());
  EXPECT_EQ(second.Weights(), whole.Weights());
}

}  // namespace statistics
