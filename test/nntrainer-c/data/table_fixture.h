// Reads tables as a model's first layer receives them.
#ifndef NNTC_TEST_DATA_TABLE_FIXTURE_H
#define NNTC_TEST_DATA_TABLE_FIXTURE_H

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/status.h"

extern "C" {
#include "api/handles.h"
#include "base/unicode.h"
#include "nntrainer-c/train/trainer_data.h"
}

class TableFixture : public testing::Test {
 protected:
  TableFixture() {
    nntc_context_set_log(
        &context, [](void *self, const char *line) { *static_cast<std::string *>(self) += line + std::string("\n"); },
        &log);
  }

  std::string Set(const std::string &section, const std::string &text) {
    return " [" + section + "] type=csv path=" + folder.Write(section + ".csv", text) + " ";
  }

  // A linear regression, whose words may be replaced or added to.
  static std::string Linear(const std::string &words) {
    return "[Model] batch_size=1 loss=mse threads=1 [Optimizer] type=sgd [in] type=input " + words +
           " [out] type=fully_connected";
  }
  Model Regression(const std::string &words, nntc_mode mode = NNTC_TRAINING) {
    return Compiled(Linear("[out] unit=1 " + words), mode, &context);
  }

  // Compiles a regression and trains it.
  nntc_status Try(const std::string &words) {
    Model model(&context);
    model.Set(Linear("[out] unit=1 " + words));
    const nntc_status status = nntc_model_compile(model, NNTC_TRAINING);
    return status == NNTC_OK ? model.Train() : status;
  }

  // For each sample, the elements of all inputs, and those of the first label.
  struct Samples {
    std::vector<Floats> inputs, labels;
  };

  static Floats ValuesOf(const nntc_tensor &batch, const nntc_port &port) {
    Floats values(port.info.elements);
    nntc_tensor_decode(&batch, 0, port.info.elements, values.data());
    return values;
  }

  static Samples Read(nntc_loader loader) {
    Samples samples;
    nntc_data_config in_order = *loader.config;
    in_order.shuffle = false;
    loader.config = &in_order;
    for (int64_t batch = 0; batch < loader.batches; batch++) {
      nntc_program *program;
      if (nntc_loader_read(&loader, 0, batch, &program) != NNTC_OK) throw std::runtime_error(nntc_last_error());
      Floats &inputs = samples.inputs.emplace_back();
      for (size_t i = 0; i < program->ports[NNTC_PORT_INPUT].count; i++) {
        const Floats values = ValuesOf(loader.model->session.inputs[i], program->ports[NNTC_PORT_INPUT].items[i]);
        inputs.insert(inputs.end(), values.begin(), values.end());
      }
      samples.labels.push_back(ValuesOf(loader.model->session.labels[0], program->ports[NNTC_PORT_LABEL].items[0]));
    }
    return samples;
  }

  static Samples Read(nntc_model *model, nntc_split split = NNTC_TRAIN_SET) {
    nntc_loader loader;
    if (nntc_loader_open(&loader, nntc_compiled(model), split, NNTC_PHASE_EVALUATE) != NNTC_OK) {
      throw std::runtime_error(nntc_last_error());
    }
    return Read(loader);
  }

  // The samples that train, and those that are held out.
  static std::pair<Samples, Samples> ReadBothSides(nntc_model *model) {
    nntc_trainer_data data;
    if (nntc_trainer_data_open(&model->trainer, &data) != NNTC_OK) throw std::runtime_error(nntc_last_error());
    return {Read(data.training), Read(data.validation)};
  }

  static Floats PredictRow(Model &model, const std::string &text) {
    Floats output(nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->elements);
    float *outputs[] = {output.data()};
    if (nntc_model_predict_row(model, text.c_str(), outputs) != NNTC_OK) throw std::runtime_error(nntc_last_error());
    return output;
  }

  static nntc_status TryRow(Model &model, const std::string &text) {
    float output[16];
    float *outputs[] = {output};
    return nntc_model_predict_row(model, text.c_str(), outputs);
  }

  Floats PredictFile(Model &model, const std::string &text) {
    const std::string from = folder.Write("new.csv", text), to = folder / ("predicted" + std::to_string(files++));
    const char *input = from.c_str(), *output = to.c_str();
    if (nntc_model_predict_files(model, &input, &output) != NNTC_OK) throw std::runtime_error(nntc_last_error());
    return ParseNpy(folder.Read("predicted" + std::to_string(files - 1))).values;
  }

  // A model without datasets or input_shape, as on a device, with the weights of another.
  Model Deployed(Model &trained, const std::string &layers = "[out] unit=1") {
    Model model(&context);
    model.Set(Linear(layers));
    if (trained.Save(folder / "weights") != NNTC_OK || nntc_model_compile(model, NNTC_INFERENCE) != NNTC_OK ||
        model.Load({folder / "weights"}) != NNTC_OK) {
      throw std::runtime_error(nntc_last_error());
    }
    return model;
  }

  const TempFolder folder;
  LimitedContext context;
  std::string log;
  int files = 0;
};

#endif
