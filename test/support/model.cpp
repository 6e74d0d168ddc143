#include "test/support/model.h"

#include <algorithm>
#include <random>
#include <sstream>
#include <stdexcept>

extern "C" {
#include "api/handles.h"
}

namespace {

void Check(nntc_status status) {
  if (status != NNTC_OK) throw std::runtime_error(nntc_last_error());
}

template <typename Arrays>
auto Pointers(Arrays &arrays) {
  std::vector<decltype(arrays[0].data())> pointers;
  pointers.reserve(arrays.size());
  for (auto &array : arrays) pointers.push_back(array.data());
  return pointers;
}

int64_t SamplesIn(const nntc_model *model, const Batch &inputs) {
  return inputs.at(0).size() / nntc_model_port(model, NNTC_PORT_INPUT, 0)->elements;
}

}  // namespace

void AcceptInitialWeights(nntc_model *model) { Check(nntc_model_accept_initial_weights(model)); }

Model::Model(const nntc_context *context) : model_(nullptr, nntc_model_destroy) {
  nntc_model *model;
  Check(nntc_model_create(context, &model));
  model_.reset(model);
}

void Model::Set(const std::string &words) {
  std::istringstream stream(words);
  for (std::string word, section; stream >> word;) {
    if (word[0] == '[') {
      section = word.substr(1, word.size() - 2);
    } else {
      const size_t equals = word.find('=');
      Check(nntc_model_set(*this, section.c_str(), word.substr(0, equals).c_str(), word.substr(equals + 1).c_str()));
    }
  }
}

void Model::Compile(nntc_mode mode) {
  Check(nntc_model_compile(*this, mode));
  model_->trainer.model->hooks.poison = true;
}

Strings Model::PortNames(nntc_port_kind kind) const {
  Strings names;
  while (const nntc_port_info *port = nntc_model_port(*this, kind, names.size())) names.push_back(port->layer);
  return names;
}

Dims Model::OutputShape(const std::string &layer) const {
  for (size_t i = 0; const nntc_layer_info *info = nntc_model_layer(*this, i); i++) {
    if (info->name == layer) return {info->output.dims, info->output.dims + info->output.rank};
  }
  throw std::runtime_error("there is no layer " + layer);
}

Batch Model::RandomBatch(nntc_port_kind kind, int64_t samples, uint32_t seed) const {
  std::mt19937 seeds(3 * seed + kind);
  Batch batch;
  while (const nntc_port_info *port = nntc_model_port(*this, kind, batch.size())) {
    batch.push_back(RandomArray({samples, port->elements}, seeds()).values);
  }
  return batch;
}

Batch Model::Predict(const Batch &inputs) {
  AcceptInitialWeights(*this);
  const int64_t samples = SamplesIn(*this, inputs);
  Batch outputs;
  while (const nntc_port_info *port = nntc_model_port(*this, NNTC_PORT_OUTPUT, outputs.size())) {
    outputs.emplace_back(samples * port->elements);
  }
  Check(nntc_model_predict(*this, samples, Pointers(inputs).data(), Pointers(outputs).data()));
  return outputs;
}

nntc_status Model::TryStep(const Batch &inputs, const Batch &labels, double *loss) {
  return nntc_model_train_batch(*this, SamplesIn(*this, inputs), Pointers(inputs).data(), Pointers(labels).data(),
                                loss);
}

double Model::Step(const Batch &inputs, const Batch &labels) {
  double loss;
  Check(TryStep(inputs, labels, &loss));
  return loss;
}

double Model::RandomStep(int64_t samples, uint32_t seed) {
  return Step(RandomBatch(NNTC_PORT_INPUT, samples, seed), RandomBatch(NNTC_PORT_LABEL, samples, seed));
}

nntc_status Model::Train(OnStep on_step) {
  const auto relay = [](void *to, const nntc_progress *progress) { return (*static_cast<OnStep *>(to))(*progress); };
  return nntc_model_train(*this, relay, &on_step);
}

nntc_metrics Model::Evaluate(nntc_split split) {
  AcceptInitialWeights(*this);
  const nntc_metrics *metrics;
  Check(nntc_model_evaluate(*this, split, &metrics));
  return *metrics;
}

nntc_status Model::Load(const Strings &paths, uint32_t flags) {
  return nntc_model_load_weights(*this, Pointers(paths).data(), paths.size(), flags);
}

nntc_status Model::Save(const std::string &path, uint32_t flags) {
  return nntc_model_save_weights(*this, path.c_str(), nullptr, flags);
}

NamedArrays Model::Weights() {
  const TempFolder folder;
  Check(Save(folder / "weights"));
  return ParseSafetensors(folder.Read("weights"));
}

void Model::SetWeights(const NamedArrays &weights) {
  const TempFolder folder;
  Check(Load({folder.Write("weights", Safetensors(weights))}, NNTC_LOAD_PARTIAL));
}

nntc_status TryCompiling(const std::string &words) {
  Model model;
  model.Set(words);
  return nntc_model_compile(model, NNTC_TRAINING);
}

Model Compiled(const std::string &words, nntc_mode mode, const nntc_context *context) {
  Model model(context);
  model.Set(words);
  model.Compile(mode);
  return model;
}

std::string IniText(const std::string &words) {
  std::istringstream stream(words);
  std::string text;
  for (std::string word; stream >> word;) text += word + "\n";
  return text;
}

std::string Dataset(const TempFolder &folder, const std::string &section, const Array &inputs, const Array &labels) {
  return " [" + section + "] type=npy path=" + folder.Write(section + "_x.npy", Npy(inputs)) +
         " label_path=" + folder.Write(section + "_y.npy", Npy(labels)) + " ";
}

Array RandomArray(const Dims &shape, uint32_t seed) {
  size_t count = 1;
  for (int64_t size : shape) count *= size;
  std::mt19937 random(seed);
  Array array = {shape, Floats(count)};
  for (float &value : array.values) value = (random() >> 8) * 0x1p-24f;
  return array;
}
