// Adapters and files of what was trained are applied in full or refused. Tied weights load under either name.
#include <cmath>
#include <filesystem>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

using testing::FloatNear;
using testing::Pointwise;

const std::string kTwoLayers =
    "[Model] batch_size=2 loss=mse threads=1 [Optimizer] type=sgd learning_rate=0.002 "
    "[body] type=fully_connected input_shape=32 unit=32 [head] type=fully_connected unit=3 ";

class Adapters : public testing::Test {
 protected:
  void SetUp() override {
    Model model = Compiled(kTwoLayers);
    model.RandomStep(2, 0);
    ASSERT_OK(model.Save(base));
    inputs = model.RandomBatch(NNTC_PORT_INPUT, 2, 7);
  }

  // Trains over the base, and writes the three kinds of file. Returns the predictions.
  Floats Tune(const std::string &keys) {
    Model model = Compiled(kTwoLayers + keys);
    EXPECT_OK(model.Load({base}));
    for (uint32_t step = 1; step < 4; step++) model.RandomStep(2, step);
    for (const std::string &path : {tuned, whole, checkpoint}) std::filesystem::remove(path);
    EXPECT_OK(model.Save(tuned, NNTC_SAVE_TRAINED_ONLY));
    EXPECT_OK(model.Save(whole));
    EXPECT_OK(nntc_model_save_checkpoint(model, checkpoint.c_str()));
    return model.Predict(inputs)[0];
  }

  nntc_status Convert(const std::string &keys, const Strings &paths, uint32_t flags, const char *dtype = "fp32") {
    std::vector<const char *> sources;
    for (const std::string &path : paths) sources.push_back(path.c_str());
    std::filesystem::remove(converted);
    return nntc_model_convert_weights(Compiled(kTwoLayers + keys, NNTC_INFERENCE), sources.data(), sources.size(),
                                      converted.c_str(), dtype, flags);
  }

  // Moves a file out of the way of the next one.
  std::string Keep(const std::string &path, const std::string &name) {
    std::filesystem::rename(path, folder / name);
    return folder / name;
  }

  const TempFolder folder;
  const std::string base = folder / "base", tuned = folder / "tuned", whole = folder / "whole";
  const std::string checkpoint = folder / "checkpoint", converted = folder / "converted";
  Batch inputs;
};

TEST_F(Adapters, ApplyInEitherOrderAndInSuccessiveCalls) {
  for (const char *keys : {"[body] lora_rank=2", "[body] lora_rank=2 [head] lora_rank=1", "[body] trainable=false"}) {
    SCOPED_TRACE(keys);
    const Floats expected = Tune(keys);
    for (const uint32_t flags : {0, +NNTC_LOAD_PARTIAL}) {
      for (const std::vector<Strings> &calls :
           std::vector<std::vector<Strings>>{{{base, tuned}}, {{tuned, base}}, {{base}, {tuned}}}) {
        Model model = Compiled(kTwoLayers + keys + " [Model] seed=5");
        for (const Strings &paths : calls) ASSERT_OK(model.Load(paths, flags));
        EXPECT_EQ(model.Predict(inputs)[0], expected);
      }
      EXPECT_FAILS(Compiled(kTwoLayers + keys).Load({tuned}, flags), NNTC_BAD_DATA, "base");
    }
  }
  EXPECT_FAILS(Compiled(kTwoLayers).Load({base, tuned, base}), NNTC_BAD_DATA, "load that file last");
}

TEST_F(Adapters, AreRefusedByAModelThatWouldDropThem) {
  Tune("[body] lora_rank=2 [head] lora_rank=2");
  const std::pair<const char *, const char *> models[] = {{"", "lora_rank = 2"},
                                                          {"[body] lora_rank=2", "add head to [Model] lora_targets"},
                                                          {"[body] lora_rank=2 [head] lora_rank=3", "has the shape"}};
  for (const auto &[keys, cause] : models) {
    for (const Strings &paths : {Strings{base, tuned}, {tuned, base}, {whole}, {checkpoint}}) {
      SCOPED_TRACE(keys + (" " + paths[0]));
      for (const uint32_t flags : {0, +NNTC_LOAD_PARTIAL}) {
        EXPECT_FAILS(Compiled(kTwoLayers + keys).Load(paths, flags), NNTC_BAD_DATA, cause);
      }
      EXPECT_FAILS(Convert(keys, paths, 0), NNTC_BAD_DATA, cause);
    }
  }
}

TEST_F(Adapters, AHeadThatDoesNotFitIsRefusedEvenByAPartialLoad) {
  Tune("[body] trainable=false");
  EXPECT_FAILS(Compiled(kTwoLayers + "[head] unit=4").Load({base, tuned}, NNTC_LOAD_PARTIAL), NNTC_BAD_DATA,
               "has the shape");
  EXPECT_FAILS(Compiled(kTwoLayers + "[head] disable_bias=true").Load({base, tuned}), NNTC_BAD_DATA,
               "no place for its tensor 'head.bias'");
  EXPECT_OK(Compiled(kTwoLayers + "[head] unit=4").Load({whole}, NNTC_LOAD_PARTIAL));
}

TEST_F(Adapters, ALaterCallChecksTheBaseEvenIfItIsNotFrozen) {
  Tune("[body] trainable=false");
  Model model = Compiled(kTwoLayers);
  ASSERT_OK(model.Load({base}));
  model.RandomStep(2, 0);
  EXPECT_FAILS(model.Load({tuned}), NNTC_BAD_DATA, "another base");
}

TEST_F(Adapters, MergeIntoTheBaseAsItWasRoundedInTraining) {
  const std::string lora = "[body] lora_rank=2 [head] trainable=false ";
  for (const char *dtype : {"fp32", "bf16", "q4_0", "qint4:group8", "uint8:axis1", "bcq2"}) {
    const std::string rounding = std::string("[Model] frozen_dtype=") + dtype;
    const Floats expected = Tune(lora + rounding);
    for (const std::string &keys : {lora + rounding, lora, lora + "[body] weight_dtype=qint8"}) {
      SCOPED_TRACE(dtype + (" merged under " + keys));
      ASSERT_OK(Convert(keys, {base, tuned}, NNTC_SAVE_MERGE_LORA));
      Model merged = Compiled(kTwoLayers);
      ASSERT_OK(merged.Load({converted}));
      EXPECT_THAT(merged.Predict(inputs)[0], Pointwise(FloatNear(1e-4), expected));
    }
  }
}

TEST_F(Adapters, FitEveryConvertedCopyOfTheirBaseAndNoOtherBase) {
  const std::string lora = "[body] lora_rank=2 ";
  Model stranger = Compiled(kTwoLayers + "[Model] seed=9");
  NamedArrays weights = Compiled(kTwoLayers).Weights();
  ASSERT_OK(stranger.Load({base}));
  stranger.SetWeights({{"body.weight", weights["body.weight"]}});  // The biases cannot tell it from the base.
  ASSERT_OK(stranger.Save(folder / "stranger"));
  const std::string foreign = folder.Write("foreign", Safetensors(stranger.Weights()));
  for (const char *held : {"", "[Model] frozen_dtype=qint8"}) {
    const Floats expected = Tune(lora + held);
    const auto expect_fit = [&](bool fits) {
      for (const std::vector<Strings> &calls :
           std::vector<std::vector<Strings>>{{{converted, tuned}}, {{tuned, converted}}, {{converted}, {tuned}}}) {
        Model model = Compiled(kTwoLayers + lora, NNTC_INFERENCE);
        for (size_t i = 0; i + 1 < calls.size(); i++) ASSERT_OK(model.Load(calls[i]));
        if (!fits) {
          EXPECT_FAILS(model.Load(calls.back()), NNTC_BAD_DATA, "another base");
          continue;
        }
        ASSERT_OK(model.Load(calls.back()));
        EXPECT_THAT(model.Predict(inputs)[0], Pointwise(FloatNear(0.5), expected));
      }
    };
    for (const char *dtype : {"fp16", "qint8", "q4_0"}) {
      SCOPED_TRACE(held + (" " + std::string(dtype)));
      ASSERT_OK(Convert("", {base}, 0, dtype));
      expect_fit(true);
      for (const char *again : {"bf16", "fp32"}) {
        ASSERT_OK(Convert("", {Keep(converted, "copy")}, 0, again));
        expect_fit(true);
      }
      Model holder = Compiled(kTwoLayers + "[body] weight_dtype=" + dtype, NNTC_INFERENCE);
      ASSERT_OK(holder.Load({base}));
      std::filesystem::remove(converted);
      ASSERT_OK(holder.Save(converted));
      expect_fit(true);

      ASSERT_OK(Convert(lora, {base, tuned}, NNTC_SAVE_MERGE_LORA, dtype));
      expect_fit(false);
      for (const std::string &other : {std::string(folder / "stranger"), foreign}) {
        ASSERT_OK(Convert("", {other}, 0, dtype));
        expect_fit(false);
      }
    }
  }
}

TEST_F(Adapters, ACopyThatIsTrainedFurtherIsAnotherBase) {
  Tune("[body] lora_rank=2");
  ASSERT_OK(Convert("", {base}, 0, "fp16"));
  Model model = Compiled(kTwoLayers + "[body] disable_bias=true");
  ASSERT_OK(model.Load({converted}));
  model.RandomStep(2, 1);
  ASSERT_OK(nntc_model_save_weights(model, (folder / "further").c_str(), "fp16", 0));
  EXPECT_FAILS(Compiled(kTwoLayers + "[body] lora_rank=2").Load({base, folder / "further", tuned}), NNTC_BAD_DATA,
               "another base");
}

TEST_F(Adapters, TwoFilesAreNeverMixed) {
  const std::string lora = "[body] lora_rank=2 ";
  Tune(lora);
  const std::string first = Keep(tuned, "first");
  const Floats expected = Tune(lora + "[Model] seed=3");
  const std::string second = Keep(tuned, "second");
  Tune("[body] trainable=false");
  const std::string head = Keep(tuned, "head");
  for (const uint32_t flags : {0, +NNTC_LOAD_PARTIAL}) {
    for (const Strings &paths :
         {Strings{base, first, second}, {first, second, base}, {base, first, head}, {base, head, first}}) {
      EXPECT_FAILS(Compiled(kTwoLayers + lora).Load(paths, flags), NNTC_BAD_DATA, "load only one");
    }
    Model model = Compiled(kTwoLayers + lora);
    ASSERT_OK(model.Load({base, first, first}, flags));
    ASSERT_OK(model.Load({second}, flags));
    EXPECT_FAILS(model.Load({head}, flags), NNTC_BAD_DATA, "loaded earlier");
    EXPECT_EQ(model.Predict(inputs)[0], expected);
    EXPECT_OK(model.Load({base, head}));
  }
}

TEST_F(Adapters, ALaterFileMayChangeTheBaseOnlyIfItWasTrainedOverTheEarlierOne) {
  const std::string lora = "[body] lora_rank=2 [head] trainable=false";
  Tune(lora);
  const std::string adapter = Keep(tuned, "adapter");
  Tune("[head] trainable=false");
  const std::string body = Keep(tuned, "body");
  Model model = Compiled(kTwoLayers + lora);
  EXPECT_FAILS(model.Load({base, adapter, body}), NNTC_BAD_DATA, "another base");
  ASSERT_OK(model.Load({base, adapter}));
  EXPECT_FAILS(model.Load({body}), NNTC_BAD_DATA, "loaded earlier");

  Model staged = Compiled(kTwoLayers + "[body] trainable=false");
  ASSERT_OK(staged.Load({base, body}));
  staged.RandomStep(2, 1);
  ASSERT_OK(staged.Save(tuned, NNTC_SAVE_TRAINED_ONLY));
  Model loaded = Compiled(kTwoLayers);
  ASSERT_OK(loaded.Load({base, body, tuned}));
  EXPECT_EQ(loaded.Predict(inputs), staged.Predict(inputs));
}

TEST_F(Adapters, EveryWeightMustBeLoadedSetOrTrainedToPredict) {
  const auto predict = [&](nntc_model *model) {
    Floats outputs(8);
    const float *from = inputs[0].data();
    float *into = outputs.data();
    return nntc_model_predict(model, 2, &from, &into);
  };
  Model new_head = Compiled(kTwoLayers + "[head] unit=4 " +
                            Dataset(folder, "test_set", RandomArray({2, 32}, 1), RandomArray({2, 4}, 2)));
  ASSERT_OK(new_head.Load({base}, NNTC_LOAD_PARTIAL));
  const nntc_metrics *baseline;
  EXPECT_OK(nntc_model_evaluate(new_head, NNTC_TEST_SET, &baseline));
  EXPECT_FAILS(predict(new_head), NNTC_BAD_CALL, "'head.weight'");
  new_head.RandomStep(2, 1);
  EXPECT_OK(predict(new_head));

  Model by_hand = Compiled(kTwoLayers, NNTC_INFERENCE);
  for (const auto &[name, array] : Compiled(kTwoLayers).Weights()) {
    EXPECT_FAILS(predict(by_hand), NNTC_BAD_CALL, "no weights yet");
    ASSERT_OK(nntc_model_set_weight(by_hand, name.c_str(), array.values.data(), array.values.size()));
  }
  EXPECT_OK(predict(by_hand));

  Model adapted = Compiled(kTwoLayers + "[body] lora_rank=1", NNTC_INFERENCE);
  ASSERT_OK(adapted.Load({base}));
  EXPECT_OK(predict(adapted));
  const Floats up(adapted.OutputShape("body").back(), 1);
  ASSERT_OK(nntc_model_set_weight(adapted, "body.lora_B.weight", up.data(), up.size()));
  EXPECT_FAILS(predict(adapted), NNTC_BAD_CALL, "lora_A");
  ASSERT_OK(nntc_model_accept_initial_weights(adapted));
  EXPECT_OK(predict(adapted));

  Model random_features = Compiled(kTwoLayers + "[body] trainable=false");
  random_features.RandomStep(2, 1);
  EXPECT_OK(predict(random_features));
}

TEST_F(Adapters, OverAnIntegerBaseApplyOrAreRefusedForThatReason) {
  const float *samples = inputs[0].data();
  nntc_integer_options options = {};
  options.struct_size = sizeof options;
  options.activations = "qint8";
  options.inputs = &samples;
  options.samples = 2;
  Model floats = Compiled(kTwoLayers, NNTC_INFERENCE);
  ASSERT_OK(floats.Load({base}));
  ASSERT_OK(nntc_model_quantize(floats, &options, converted.c_str()));

  const std::string lora = "[body] lora_rank=2 lora_alpha=2";
  Tune(lora);
  const std::string peft =
      folder.Write("peft", Safetensors({{"base_model.model.body.lora_A.weight", RandomArray({2, 32}, 1)},
                                        {"base_model.model.body.lora_B.weight", RandomArray({32, 2}, 2)}}));
  for (const std::string &adapter : {peft, tuned}) {
    for (const uint32_t flags : {0, +NNTC_LOAD_PARTIAL}) {
      EXPECT_FAILS(Compiled(kTwoLayers + lora, NNTC_INFERENCE).Load({converted, adapter}, flags), NNTC_BAD_DATA,
                   "'body' runs in integers");
    }
  }

  Model in_turn = Compiled(kTwoLayers + lora);
  ASSERT_OK(in_turn.Load({converted}));
  EXPECT_FAILS(in_turn.Load({peft}), NNTC_BAD_DATA, "'body' runs in integers");

  // What was trained over the integer base applies, in a later call too.
  for (const std::string &keys : {lora, std::string("[body] trainable=false")}) {
    Model trained = Compiled(kTwoLayers + keys), loaded = Compiled(kTwoLayers + keys);
    ASSERT_OK(trained.Load({converted}));
    trained.RandomStep(2, 1);
    std::filesystem::remove(tuned);
    ASSERT_OK(trained.Save(tuned, NNTC_SAVE_TRAINED_ONLY));
    ASSERT_OK(loaded.Load({converted}));
    ASSERT_OK(loaded.Load({tuned}));
    EXPECT_EQ(loaded.Predict(inputs), trained.Predict(inputs));
  }
}

// With an input of (1, 0), the layer gives 1 + scale * (3 * 1 + 4 * 2).
class Peft : public testing::Test {
 protected:
  Peft() {
    std::filesystem::create_directory(folder / "adapter");
    folder.Write("adapter/adapter_model.safetensors", Safetensors(tensors));
  }

  nntc_status Load(const std::string &config, const std::string &keys = "", const std::string &path = "adapter") {
    if (!config.empty()) folder.Write("adapter/adapter_config.json", config);
    model = Compiled("[Model] batch_size=1 [net.fc] type=fully_connected input_shape=2 unit=1 lora_rank=2 " + keys,
                     NNTC_INFERENCE);
    return model.Load({base, folder / path});
  }

  double Scale() { return (model.Predict({{1, 0}})[0][0] - 1) / 11; }

  const TempFolder folder;
  const std::string base =
      folder.Write("base", Safetensors({{"net.fc.weight", {{1, 2}, {1, 9}}}, {"net.fc.bias", {{1}, {0}}}}));
  NamedArrays tensors = {{"base_model.model.net.fc.lora_A.weight", {{2, 2}, {1, 9, 2, 9}}},
                         {"base_model.model.net.fc.lora_B.weight", {{1, 2}, {3, 4}}}};
  Model model;
};

TEST_F(Peft, TheConfigurationGivesTheScale) {
  const std::pair<const char *, double> configs[] = {
      {R"({"peft_type": "LORA", "r": 2, "lora_alpha": 8, "use_dora": false, "alpha_pattern": {}})", 4},
      {R"({"r": 2, "lora_alpha": 8, "use_rslora": true})", 8 / std::sqrt(2)},
      {R"({"r": 2, "lora_alpha": 8, "alpha_pattern": {"c": 1, "^fc": 2, "fc": 6, "net.fc": 3}})", 3},
      {R"({"r": 16, "lora_alpha": 1, "rank_pattern": {"^net\\.fc": 2}})", 0.5},
      {"\xef\xbb\xbf"
       R"({"r": 2, "lora_alpha": 2, "fan_in_fan_out": true, "layer_replication": null})",
       1}};
  for (const auto &[config, scale] : configs) {
    for (const char *keys : {"", "lora_alpha=5", "[Model] rename=base_model.model:"}) {
      for (const char *path : {"adapter", "adapter/adapter_model.safetensors"}) {
        ASSERT_OK(Load(config, keys, path)) << config;
        EXPECT_NEAR(Scale(), scale, 1e-5) << config << keys;
      }
    }
  }
}

TEST_F(Peft, WhatWeDoNotImplementIsRefusedByName) {
  const std::pair<const char *, const char *> configs[] = {
      {R"({"use_dora": true})", "use_dora"},
      {R"({"peft_type": "IA3"})", "peft_type IA3"},
      {R"({"init_lora_weights": "pissa_niter_4"})", "init_lora_weights"},
      {R"({"init_lora_weights": "astra"})", "init_lora_weights"},
      {R"({"kasa_config": {"beta": 0.1}})", "kasa_config"},
      {R"({"alpha_pattern": {"f.*": 2}})", "alpha_pattern"},
      {R"({"r": 3})", "r is 3"},
      {R"({"lora_alpha": "8"})", "lora_alpha must be"},
      {"[]", "not a JSON object"},
      {"{", "adapter_config.json"}};
  for (const auto &[config, cause] : configs) EXPECT_FAILS(Load(config), NNTC_BAD_DATA, cause);
}

TEST_F(Peft, WithoutItsConfigurationTheModelMustStateTheScale) {
  EXPECT_FAILS(Load(""), NNTC_BAD_DATA, "no adapter_config.json");
  ASSERT_OK(Load("", "lora_alpha=6"));
  EXPECT_NEAR(Scale(), 3, 1e-5);
}

TEST_F(Peft, OtherTrainedTensorsApplyOrAreRefused) {
  tensors["base_model.model.net.fc.base_layer.bias"] = {{1}, {11}};
  folder.Write("adapter/adapter_model.safetensors", Safetensors(tensors));
  ASSERT_OK(Load(R"({"lora_alpha": 2, "bias": "all"})"));
  EXPECT_NEAR(Scale(), 2, 1e-5);
  tensors["base_model.model.score.weight"] = {{1}, {1}};
  folder.Write("adapter/adapter_model.safetensors", Safetensors(tensors));
  EXPECT_FAILS(Load(R"({"modules_to_save": ["score"]})"), NNTC_BAD_DATA, "score.weight");
}

TEST(TiedWeights, LoadUnderEitherName) {
  const TempFolder folder;
  const std::string untied =
      "[Model] batch_size=1 [a] type=fully_connected input_shape=1 unit=1 disable_bias=true "
      "[b] type=fully_connected unit=1 disable_bias=true ";
  const Array three = {{1, 1}, {3}};
  for (const NamedArrays &weights :
       {NamedArrays{{"a.weight", three}}, {{"b.weight", three}}, {{"a.weight", three}, {"b.weight", three}}}) {
    Model model = Compiled(untied + "shared_from=a", NNTC_INFERENCE);
    ASSERT_OK(model.Load({folder.Write("tied", Safetensors(weights))}));
    EXPECT_EQ(model.Predict({{1}})[0], Floats{9});
  }
  const std::string differing = Safetensors({{"a.weight", three}, {"b.weight", {{1, 1}, {4}}}});
  EXPECT_FAILS(Compiled(untied + "shared_from=a", NNTC_INFERENCE).Load({folder.Write("untied", differing)}),
               NNTC_BAD_DATA, "shared_from");

  const std::string header = R"({"__metadata__":{"format":"pt","first.weight":"b.weight"},)"
                             R"("b.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}})";
  Model model = Compiled(untied + "[Model] rename=first:a", NNTC_INFERENCE);
  ASSERT_OK(model.Load({folder.Write("aliased", Framed(header) + Field(0x40400000, 4))}));
  EXPECT_EQ(model.Predict({{1}})[0], Floats{9});
}

}  // namespace
