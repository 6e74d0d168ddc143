// How far results are from the expected ones, relative to the largest expected value. The distance is infinite if the
// sizes differ, if nothing is expected, or if a value is NaN, so no tolerance accepts those.
#ifndef NNTC_TEST_SUPPORT_DISTANCE_H
#define NNTC_TEST_SUPPORT_DISTANCE_H

#include <algorithm>
#include <cmath>

#include "test/support/files.h"

inline double Distance(const Floats &got, const Floats &want) {
  if (got.size() != want.size() || want.empty()) return INFINITY;
  double largest = 1e-3, distance = 0;
  for (size_t i = 0; i < want.size(); i++) {
    const double error = std::abs(double{got[i]} - want[i]);
    if (!std::isfinite(error)) return INFINITY;
    largest = std::max<double>(largest, std::abs(want[i]));
    distance = std::max(distance, error);
  }
  return distance / largest;
}

inline double Distance(const NamedArrays &got, const NamedArrays &want) {
  if (got.size() != want.size()) return INFINITY;
  if (want.empty()) return 0;  // Some random networks have no weights.
  Floats all_got, all_want;
  for (const auto &[name, array] : want) {
    all_got.insert(all_got.end(), got.at(name).values.begin(), got.at(name).values.end());
    all_want.insert(all_want.end(), array.values.begin(), array.values.end());
  }
  return Distance(all_got, all_want);
}

// The change from one set of weights to another. Unlike the weights themselves, it shows a wrong gradient in full.
inline NamedArrays Update(const NamedArrays &before, NamedArrays after) {
  for (auto &[name, array] : after) {
    for (size_t i = 0; i < array.values.size(); i++) array.values[i] -= before.at(name).values.at(i);
  }
  return after;
}

#endif
