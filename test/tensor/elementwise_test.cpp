// The kernels that treat each element alone: arithmetic, activations, dropout and the optimizers' steps.
#include <algorithm>

#include "test/support/devices.h"
#include "test/support/floats.h"

extern "C" {
#include "base/float_mode.h"
}

namespace {

FOR_EVERY_TABLE(Arithmetic);

TEST_P(Arithmetic, MatchesItsFormulaAlsoInPlace) {
  for (int64_t count : OddSizes()) {
    SCOPED_TRACE(testing::Message() << count << " elements");
    Dice dice(count);
    const Floats a = dice.Uniform(count), b = dice.Uniform(count);
    Exacts sum(count), difference(count);
    for (int64_t i = 0; i < count; i++) sum[i] = double{a[i]} + b[i];
    for (int64_t i = 0; i < count; i++) difference[i] = (double{a[i]} - b[i]) * 3;

    Floats y = Poisoned(count);
    kernels.add(y.data(), a.data(), b.data(), count, false);
    EXPECT_TRUE(Matches(y, sum, 1));
    y = a;
    kernels.add(y.data(), y.data(), b.data(), count, true);
    EXPECT_TRUE(Matches(y, ReluIf(true, sum), 1));
    y = b;
    kernels.scaled_difference(y.data(), a.data(), y.data(), count, 3);
    EXPECT_TRUE(Matches(y, difference, 1));
  }
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return x > 700 ? x : std::log1p(std::exp(x)); }

struct Formula {
  nntc_activation activation;
  const char *name;
  double (*value)(double x);

  double Derivative(double x) const {
    const double step = 1e-7 * std::max(1.0, std::fabs(x));
    return (value(x + step) - value(x - step)) / (2 * step);
  }
};

const Formula kFormulas[] = {
    {NNTC_IDENTITY, "identity", [](double x) { return x; }},
    {NNTC_RELU, "relu", [](double x) { return std::max(x, 0.0); }},
    {NNTC_LEAKY_RELU, "leaky_relu", [](double x) { return x >= 0 ? x : 0.01 * x; }},
    {NNTC_SIGMOID, "sigmoid", Sigmoid},
    {NNTC_TANH, "tanh", [](double x) { return std::tanh(x); }},
    {NNTC_SWISH, "swish", [](double x) { return x * Sigmoid(x); }},
    {NNTC_GELU, "gelu", [](double x) { return 0.5 * x * std::erfc(-x / std::sqrt(2)); }},
    {NNTC_TANH_GELU, "tanh_gelu",
     [](double x) { return 0.5 * x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }},
    {NNTC_SIGMOID_GELU, "sigmoid_gelu", [](double x) { return x * Sigmoid(1.702 * x); }},
    {NNTC_SOFTPLUS, "softplus", Softplus},
    {NNTC_ELU, "elu", [](double x) { return x > 0 ? x : std::expm1(x); }},
    {NNTC_SELU, "selu", [](double x) { return 1.05070098 * (x > 0 ? x : 1.67326324 * std::expm1(x)); }},
    {NNTC_MISH, "mish", [](double x) { return x * std::tanh(Softplus(x)); }},
    {NNTC_HARD_SIGMOID, "hardsigmoid", [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
    {NNTC_HARD_SWISH, "hardswish", [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
};

// Programs run with denormals flushed, and the far tails of the gated activations rely on it.
class FastFloatMode {
 public:
  FastFloatMode() { nntc_set_float_mode(NNTC_FLOAT_MODE_FAST); }
  ~FastFloatMode() { nntc_set_float_mode(before_); }

 private:
  const uint64_t before_ = nntc_float_mode();
};

Floats Activate(const nntc_kernels &kernels, nntc_activation activation, const Floats &x) {
  const FastFloatMode mode;
  Floats y = Poisoned(x.size());
  kernels.activate(activation, y.data(), x.data(), x.size());
  return y;
}

Floats PassBack(const nntc_kernels &kernels, nntc_activation activation, const Floats &x, const Floats &dy) {
  const Floats saved = nntc_derivative_from_output(activation) ? Activate(kernels, activation, x) : x;
  const FastFloatMode mode;
  Floats dx = Poisoned(x.size());
  kernels.activation_gradient(activation, dx.data(), dy.data(), saved.data(), x.size());
  return dx;
}

void CheckActivation(const nntc_kernels &kernels, const Formula &formula, const Floats &x) {
  const Floats dy = Dice(1).Uniform(x.size());
  const bool is_gelu = formula.activation == NNTC_GELU || formula.activation == NNTC_TANH_GELU;
  Exacts values, gradients;
  for (size_t i = 0; i < x.size(); i++) {
    const double value = formula.value(x[i]), derivative = formula.Derivative(x[i]);
    const double unsaturated = std::fabs(x[i]) < 20 ? std::fabs(x[i]) : 0;
    // Rounding x alone moves the value by x * derivative. GELU's gate is good to an absolute error, not a relative one.
    values.emplace_back(value, std::fabs(value) + std::fabs(x[i] * derivative) + is_gelu * unsaturated + 1e-28);
    // Derivatives hold terms such as x * (1 - gate), which cancel.
    gradients.emplace_back(dy[i] * derivative, std::fabs(dy[i]) * (1 + unsaturated));
  }
  EXPECT_TRUE(Matches(Activate(kernels, formula.activation, x), values)) << formula.name;
  EXPECT_TRUE(Matches(PassBack(kernels, formula.activation, x, dy), gradients)) << "the derivative of " << formula.name;
}

FOR_EVERY_TABLE(Activations);

TEST_P(Activations, ValuesAndDerivativesMatchTheirFormulas) {
  for (const Formula &formula : kFormulas) {
    CheckActivation(kernels, formula, Dice(0).Uniform(3001, -20, 20));
    for (int64_t count : OddSizes()) CheckActivation(kernels, formula, Dice(count).Uniform(count, -3, 3));
  }
}

TEST_P(Activations, HoldForTinyAndHugeInputs) {
  for (const Formula &formula : kFormulas) {
    for (float size : {1e-6f, 1e-3f, 44.f, 87.f, 88.f, 89.f, 104.f, 1e4f, 1e13f, 1e20f, 3e38f}) {
      SCOPED_TRACE(testing::Message() << "size " << size);
      CheckActivation(kernels, formula, {-size, size});
    }
  }
}

TEST_P(Activations, TakeTheDocumentedSideOfAKink) {
  EXPECT_EQ(PassBack(kernels, NNTC_RELU, {0}, {1}), Floats{0});
  EXPECT_EQ(PassBack(kernels, NNTC_LEAKY_RELU, {0}, {1}), Floats{1});
  EXPECT_TRUE(Matches(PassBack(kernels, NNTC_SELU, {0}, {1}), {1.05070098 * 1.67326324}));
}

TEST_P(Activations, PassOnANanSoThatTheLossCheckSeesIt) {
  for (const Formula &formula : kFormulas) {
    EXPECT_TRUE(std::isnan(Activate(kernels, formula.activation, {NAN})[0])) << formula.name;
  }
}

FOR_EVERY_TABLE(DropoutKernel);

TEST_P(DropoutKernel, DropsAtItsRateAndScalesTheRest) {
  constexpr int64_t kCount = 40001;
  const Floats x = Dice(1).Uniform(kCount, 1, 2);
  for (float rate : {0.f, 0.1f, 0.5f, 0.9f, 1.f}) {
    const nntc_dropout_mask mask = {.key = 0x123456789abcdef, .column_step = 1, .rate = rate};
    Floats y = Poisoned(kCount);
    kernels.dropout(y.data(), x.data(), 1, kCount, &mask);

    Exacts expected(kCount);
    for (int64_t i = 0; i < kCount; i++) expected[i] = y[i] == 0 ? 0 : x[i] / (1.0 - rate);
    EXPECT_TRUE(Matches(y, expected)) << "rate " << rate;
    const double deviation = std::sqrt(kCount * rate * (1 - rate));
    EXPECT_NEAR(std::count(y.begin(), y.end(), 0), kCount * rate, 4 * deviation) << "rate " << rate;
  }
}

TEST_P(DropoutKernel, DrawsByLogicalIndexAloneAndAsThePortableTableDoes) {
  constexpr uint32_t kRows = 5, kFirst = 1000;
  for (int64_t columns : OddSizes()) {
    const nntc_dropout_mask mask = {77, kFirst, 1, kRows, 0.5};
    Floats y(kRows * columns, 1), expected = y;
    kernels.dropout(y.data(), y.data(), kRows, columns, &mask);
    for (uint32_t i = 0; i < y.size(); i++) {
      const nntc_dropout_mask one = {77, static_cast<uint32_t>(kFirst + i / columns + i % columns * kRows), 0, 0, 0.5};
      nntc_kernels_portable.dropout(&expected[i], &expected[i], 1, 1, &one);
    }
    ASSERT_EQ(y, expected) << columns << " columns";
  }
}

constexpr nntc_update_step kStep = {.clip = 0.7,
                                    .decay = 0.1,
                                    .learning_rate = 0.3,
                                    .momentum = 0.8,
                                    .first_gain = 0.2,
                                    .beta2 = 0.9,
                                    .second_gain = 0.1,
                                    .epsilon = 0.01,
                                    .decay_factor = 0.95};

FOR_EVERY_TABLE(UpdateKernels);

TEST_P(UpdateKernels, SgdMatchesItsFormulaWithAndWithoutMomentum) {
  for (int64_t count : OddSizes()) {
    for (bool momentum : {false, true}) {
      Dice dice(count);
      Floats weight = dice.Uniform(count), velocity = dice.Uniform(count), gradient = dice.Uniform(count);
      Exacts next_weight, next_velocity;
      for (int64_t i = 0; i < count; i++) {
        const double w = weight[i], g = gradient[i], carried = momentum ? velocity[i] : 0;
        const Exact v = SumOf({g * kStep.clip, w * kStep.decay, carried * kStep.momentum});
        next_velocity.push_back(momentum ? v : Exact(velocity[i], 0));
        next_weight.emplace_back(w - kStep.learning_rate * v.value, std::fabs(w) + kStep.learning_rate * v.scale);
      }
      kernels.sgd(&kStep, weight.data(), momentum ? velocity.data() : nullptr, gradient.data(), count);
      ASSERT_TRUE(Matches(weight, next_weight)) << count << " elements";
      ASSERT_TRUE(Matches(velocity, next_velocity)) << count << " elements";
    }
  }
}

TEST_P(UpdateKernels, AdamMatchesItsFormula) {
  for (int64_t count : OddSizes()) {
    Dice dice(count);
    Floats weight = dice.Uniform(count), first = dice.Uniform(count), second = dice.Uniform(count, 0.01, 1);
    const Floats gradient = dice.Uniform(count);
    Exacts next_weight, next_first, next_second;
    for (int64_t i = 0; i < count; i++) {
      const double w = weight[i], g = double{gradient[i]} * kStep.clip + w * kStep.decay;
      const Exact m = SumOf({double{first[i]} * kStep.momentum, double{gradient[i]} * kStep.clip * kStep.first_gain,
                             w * kStep.decay * kStep.first_gain});
      const double v = double{second[i]} * kStep.beta2 + g * g * kStep.second_gain;
      const double rate = kStep.learning_rate / (std::sqrt(v) + kStep.epsilon);
      next_first.push_back(m);
      next_second.push_back(v);
      next_weight.emplace_back(w * kStep.decay_factor - rate * m.value, std::fabs(w) + rate * m.scale);
    }
    kernels.adam(&kStep, weight.data(), first.data(), second.data(), gradient.data(), count);
    ASSERT_TRUE(Matches(first, next_first)) << count << " elements";
    ASSERT_TRUE(Matches(second, next_second)) << count << " elements";
    ASSERT_TRUE(Matches(weight, next_weight)) << count << " elements";
  }
}

}  // namespace
