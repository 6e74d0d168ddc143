// Models for tests. They are described in words, which are an INI file's lines with spaces between them:
//   "[in] type=input input_shape=4 [fc] type=fully_connected unit=2"
// A section may come up again, and a later value replaces an earlier one. What must not fail throws if it does.
#ifndef NNTC_TEST_SUPPORT_MODEL_H
#define NNTC_TEST_SUPPORT_MODEL_H

#include <functional>
#include <memory>

#include "nntc/nntc.h"
#include "test/support/files.h"

using Batch = std::vector<Floats>;  // The samples for each port.
using OnStep = std::function<bool(const nntc_progress &)>;

class Model {
 public:
  explicit Model(const nntc_context *context = nullptr);  // Empty.
  operator nntc_model *() const { return model_.get(); }

  void Set(const std::string &words);
  // From then on dead memory is filled with NaN, so that reading it cannot go unnoticed.
  void Compile(nntc_mode mode = NNTC_TRAINING);

  Strings PortNames(nntc_port_kind kind) const;
  Dims OutputShape(const std::string &layer) const;
  Batch RandomBatch(nntc_port_kind kind, int64_t samples, uint32_t seed) const;  // From 0 to 1.

  Batch Predict(const Batch &inputs);
  double Step(const Batch &inputs, const Batch &labels);  // Returns the loss.
  double RandomStep(int64_t samples, uint32_t seed);
  nntc_status TryStep(const Batch &inputs, const Batch &labels, double *loss = nullptr);
  nntc_status Train(OnStep on_step = [](const nntc_progress &) { return true; });
  nntc_metrics Evaluate(nntc_split split);

  nntc_status Load(const Strings &paths, uint32_t flags = 0);
  nntc_status Save(const std::string &path, uint32_t flags = 0);
  NamedArrays Weights();
  void SetWeights(const NamedArrays &weights);  // Others keep their values.

 private:
  std::unique_ptr<nntc_model, void (*)(nntc_model *)> model_;
};

Model Compiled(const std::string &words, nntc_mode mode = NNTC_TRAINING, const nntc_context *context = nullptr);

nntc_status TryCompiling(const std::string &words);  // For training.

// Lets a model run on its initial weights. Predict and Evaluate do so by themselves.
void AcceptInitialWeights(nntc_model *model);

std::string IniText(const std::string &words);  // One word on each line.

// Writes the arrays into the folder, and returns the words of a dataset section that reads them.
std::string Dataset(const TempFolder &folder, const std::string &section, const Array &inputs, const Array &labels);

Array RandomArray(const Dims &shape, uint32_t seed);  // From 0 to 1.

#endif
