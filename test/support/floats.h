// Seeded inputs, poisoned outputs, and comparison with results that were computed in double.
#ifndef NNTC_TEST_SUPPORT_FLOATS_H
#define NNTC_TEST_SUPPORT_FLOATS_H

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <new>
#include <vector>

// Never has spare capacity here, so AddressSanitizer sees an overrun of one element.
using Floats = std::vector<float>;

// For outputs: an element that is skipped, or read before it is written, stays NaN.
inline Floats Poisoned(int64_t count) { return Floats(count, NAN); }

// Exactly that many bytes, aligned as in the arena, and NaN when read as floats.
class Scratch {
 public:
  explicit Scratch(size_t bytes) : data_(std::memset(operator new(bytes, kAlignment), 0xff, bytes)) {}
  Scratch(const Scratch &) = delete;
  ~Scratch() { operator delete(data_, kAlignment); }
  void *data() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  void *data_;
};

// Unlike the distributions of <random>, it gives the same numbers with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15) {}

  // Both ends are included.
  int64_t Between(int64_t low, int64_t high) { return low + Next() % (high - low + 1); }
  bool Flip() { return Between(0, 1); }

  Floats Uniform(int64_t count, double low = -1, double high = 1) {
    Floats values(count);
    for (float &value : values) value = static_cast<float>(low + (high - low) * Next() * 0x1p-31);
    return values;
  }

 private:
  int64_t Next() { return (state_ = state_ * 6364136223846793005 + 1442695040888963407) >> 33; }
  uint64_t state_;
};

// A true result, and the size of the terms that make it up. Rounding errors scale with the terms, not with the result.
struct Exact {
  Exact(double only_term = 0) : value(only_term), scale(std::fabs(only_term)) {}
  Exact(double value, double scale) : value(value), scale(scale) {}

  Exact &operator+=(double term) {
    value += term;
    scale += std::fabs(term);
    return *this;
  }

  double value, scale;
};

using Exacts = std::vector<Exact>;

inline Exact SumOf(std::initializer_list<double> terms) {
  Exact sum;
  for (double term : terms) sum += term;
  return sum;
}

inline Exacts ReluIf(bool relu, Exacts values) {
  for (Exact &exact : values) exact.value = relu && exact.value < 0 ? 0 : exact.value;
  return values;
}

// Each element may be off by that many float roundings of its own scale. A NaN never matches.
inline testing::AssertionResult Matches(const Floats &actual, const Exacts &expected, double roundings = 4) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements instead of " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); i++) {
    const Exact &exact = expected[i];
    const double error = std::fabs(actual[i] - exact.value), allowed = roundings * FLT_EPSILON * exact.scale;
    if (error <= allowed) continue;
    return testing::AssertionFailure() << "element " << i << " is " << actual[i] << " instead of " << exact.value
                                       << ": off by " << error << " where " << allowed << " is allowed";
  }
  return testing::AssertionSuccess();
}

#endif
