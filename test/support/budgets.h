// Trains a model under memory budgets from the least to the most, and holds each to the step that it takes without one.
#ifndef NNTC_TEST_SUPPORT_BUDGETS_H
#define NNTC_TEST_SUPPORT_BUDGETS_H

#include "test/support/distance.h"
#include "test/support/model.h"
#include "test/support/status.h"

// Returns the plans' measures, such as "4 micro-batches", joined.
inline std::string ExpectTheSameStepUnderBudgets(const std::string &words, const Batch &inputs, const Batch &labels) {
  Model unlimited = Compiled(words);
  const NamedArrays start = unlimited.Weights();
  const double loss = unlimited.Step(inputs, labels);
  const NamedArrays update = Update(start, unlimited.Weights());
  size_t least = 0;
  EXPECT_OK(nntc_model_least_budget(unlimited, &least));
  std::string measures;
  for (const size_t eighths : {0, 1, 4, 7}) {
    const size_t budget = least + (nntc_model_plan(unlimited)->pool_bytes - least) * eighths / 8;
    Model model = Compiled(words + " [Model] memory_budget=" + std::to_string(budget));
    SCOPED_TRACE(nntc_model_plan(model)->measures);
    EXPECT_NEAR(model.Step(inputs, labels), loss, 1e-5 * loss);
    EXPECT_LE(Distance(Update(start, model.Weights()), update), 1e-3);
    measures += std::string(nntc_model_plan(model)->measures) + "; ";
  }
  return measures;
}

#endif
