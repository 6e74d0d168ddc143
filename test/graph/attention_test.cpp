// Attention over rows of scores that are long enough to be padded, against a naive loop in double.
#include <array>
#include <cmath>

#include "test/graph/step.h"

namespace attention_test {

constexpr int64_t kSize = 5;
constexpr float kScale = 0.7f;
enum { kQuery, kKey, kValue, kMask, kResult };

struct Case {
  int64_t queries, keys;
  bool masked, causal;
  double dropout_rate;
};

// The operands, and then the gradient of the result.
using Inputs = std::array<Floats, 5>;
// The gradients of the operands, and then the result.
using Outputs = std::array<std::vector<double>, 5>;

Outputs NaiveAttention(const Case &c, const Inputs &in, const Floats &kept) {
  Outputs out;
  for (size_t i = 0; i < in.size(); i++) out[i].resize(in[i].size());
  for (int64_t q = 0; q < c.queries; q++) {
    const int64_t keys = c.causal ? q + 1 : c.keys;
    std::vector<double> weights(keys), gradients(keys);
    double sum = 0, mean = 0;
    for (int64_t k = 0; k < keys; k++) {
      double score = c.masked ? in[kMask][q * c.keys + k] : 0;
      for (int64_t i = 0; i < kSize; i++) {
        score += double{kScale} * in[kQuery][q * kSize + i] * in[kKey][k * kSize + i];
        gradients[k] += double{kept[q * c.keys + k]} * in[kResult][q * kSize + i] * in[kValue][k * kSize + i];
      }
      sum += weights[k] = std::exp(score);
      mean += weights[k] * gradients[k];
    }
    for (int64_t k = 0; k < keys; k++) {
      const double used = weights[k] / sum * kept[q * c.keys + k];
      const double of_score = out[kMask][q * c.keys + k] = weights[k] / sum * (gradients[k] - mean / sum);
      for (int64_t i = 0; i < kSize; i++) {
        out[kResult][q * kSize + i] += used * in[kValue][k * kSize + i];
        out[kValue][k * kSize + i] += used * in[kResult][q * kSize + i];
        out[kQuery][q * kSize + i] += kScale * of_score * in[kKey][k * kSize + i];
        out[kKey][k * kSize + i] += kScale * of_score * in[kQuery][q * kSize + i];
      }
    }
  }
  return out;
}

void Check(const Case &c) {
  SCOPED_TRACE(testing::Message() << c.queries << " x " << c.keys << ", rate " << c.dropout_rate);
  const Shape of_queries = {1, 1, c.queries, kSize}, of_keys = {1, 1, c.keys, kSize};
  const Shape shapes[] = {of_queries, of_keys, of_keys, {1, 1, c.queries, c.keys}, of_queries};
  Dice dice(c.keys);
  Inputs in;
  for (size_t i = 0; i < in.size(); i++) in[i] = dice.Uniform(shapes[i].Elements());

  const nntc_step step = {};
  const nntc_dropout_mask dropout = nntc_dropout_mask_at(&step, 0, c.dropout_rate, 0);
  Floats kept(c.queries * c.keys, 1);
  nntc_supported_kernels(0)->dropout(kept.data(), kept.data(), 1, c.queries * c.keys, &dropout);
  const Outputs expected = NaiveAttention(c, in, kept);

  for (const Device &device : AllDevices()) {
    if (device.blas || device.thread_count > 1) continue;
    Step s;
    nntc_value x[5] = {}, dx[NNTC_MAX_INPUTS] = {};
    for (size_t i = 0; i < in.size(); i++) x[i] = i != kMask || c.masked ? s.Input(shapes[i], in[i]) : 0;
    const nntc_value y =
        nntc_attend(s.g, x[kQuery], x[kKey], x[kValue], x[kMask], {1, kScale, c.causal, c.dropout_rate});
    const nntc_op op = s.g->ops.items[s.g->ops.count - 1];
    op.type->gradient(s.g, &op, &x[kResult], dx);
    ASSERT_OK(s.Compile(device, {dx[kQuery], dx[kKey], dx[kValue], c.masked ? dx[kMask] : x[kResult], y}));
    ASSERT_OK(s.Run(step));
    for (size_t i = 0; i < expected.size(); i++) {
      if (!x[i]) continue;
      const Floats actual = s.Result(i);
      for (size_t at = 0; at < actual.size(); at++) {
        ASSERT_NEAR(actual[at], expected[i][at], 3e-6) << "result " << i << " at " << at << " on " << device.Name();
      }
    }
  }
}

TEST(LongAttention, MatchesANaiveLoopWithAMaskAndDropout) {
  for (int64_t keys : {255, 256, 272, 275}) {
    Check({70, keys, false, false, 0});
    Check({70, keys, true, false, 0.25});
  }
}

TEST(LongAttention, MatchesANaiveLoopAsCausalRowsGrow) { Check({300, 300, false, true, 0}); }

}  // namespace attention_test
