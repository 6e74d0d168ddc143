// Replays the steps of PyTorch that record.py recorded, and holds the layers that draw at random to their rules.
#include <cmath>
#include <fstream>
#include <set>
#include <sstream>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

std::string Recorded(const std::string &name) {
  std::ostringstream bytes;
  bytes << std::ifstream(NNTC_SOURCE_DIR "/test/layers/recorded/" + name, std::ios::binary).rdbuf();
  return bytes.str();
}

NamedArrays Under(const NamedArrays &arrays, const std::string &prefix) {
  NamedArrays found;
  for (auto at = arrays.lower_bound(prefix); at != arrays.end() && at->first.starts_with(prefix); ++at) {
    found[at->first.substr(prefix.size())] = at->second;
  }
  return found;
}

Floats Samples(const Array &array, int64_t first, int64_t count) {
  const int64_t size = static_cast<int64_t>(array.values.size()) / array.shape[0];
  return {array.values.begin() + first * size, array.values.begin() + (first + count) * size};
}

// To 1e-4 of the largest value. Given a start, of the largest change, so that a small step cannot hide a wrong
// gradient.
testing::AssertionResult Matches(const Floats &actual, const Floats &expected, const Floats &start = {}) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << "there are " << actual.size() << " values";
  }
  float scale = 0;
  for (size_t i = 0; i < actual.size(); i++) scale = fmaxf(scale, fabsf(expected[i] - (start.empty() ? 0 : start[i])));
  for (size_t i = 0; i < actual.size(); i++) {
    if (fabsf(actual[i] - expected[i]) <= 1e-4 * scale + 1e-6 * fabsf(expected[i]) + 1e-8) continue;
    return testing::AssertionFailure() << "value " << i << " is " << actual[i] << " rather than " << expected[i];
  }
  return testing::AssertionSuccess();
}

void Replay(std::string words, NamedArrays recording) {
  std::string order;
  for (const auto &[name, array] : Under(recording, "input/")) {
    order += (order.empty() ? " [Model] input_layers=" : ",") + name;
  }
  // kld was recorded as a sum over batches of 3, 3 and 2, at the rate 0.125.
  if (words.find("type=kld") != words.npos) {
    words += " [LearningRateScheduler] type=step learning_rate=0.375,0.25 iteration=1";
    for (size_t step = 0; step < 3; step++) recording["losses"].values.at(step) /= step < 2 ? 3 : 2;
  }
  Model model = Compiled(words + order);
  const NamedArrays start = Under(recording, "start/");
  if (!start.empty()) model.SetWeights(start);
  NamedArrays before = model.Weights();
  const auto inputs = [&](int64_t first, int64_t count) {
    Batch batch;
    for (const std::string &name : model.PortNames(NNTC_PORT_INPUT)) {
      batch.push_back(Samples(recording.at("input/" + name), first, count));
    }
    return batch;
  };

  const int64_t samples = recording["labels"].shape[0], batch = nntc_model_plan(model)->batch_size;
  Floats losses;
  for (int64_t first = 0; first < samples; first += batch) {
    const int64_t count = std::min(batch, samples - first);
    losses.push_back(model.Step(inputs(first, count), {Samples(recording["labels"], first, count)}));
  }
  EXPECT_TRUE(Matches(losses, recording["losses"].values)) << "losses";
  EXPECT_TRUE(Matches(model.Predict(inputs(0, samples))[0], recording["outputs"].values)) << "outputs";
  NamedArrays after = model.Weights();
  const NamedArrays expected = Under(recording, "end/");
  EXPECT_EQ(after.size(), expected.size());
  for (const auto &[name, array] : expected) {
    EXPECT_EQ(after[name].shape, array.shape) << name;
    EXPECT_TRUE(Matches(after[name].values, array.values, before[name].values)) << name;
  }
}

TEST(Recorded, EachLayerTrainsAsInPyTorch) {
  const NamedArrays tensors = ParseSafetensors(Recorded("tensors.safetensors"));
  ASSERT_FALSE(tensors.empty());
  std::istringstream lines(Recorded("models.txt"));
  for (std::string name, words; lines >> name && std::getline(lines, words);) {
    for (const char *settings : {" [Model] threads=3", " [Model] threads=1 isa=portable"}) {
      SCOPED_TRACE(name + settings);
      EXPECT_NO_THROW(Replay(words + settings, Under(tensors, name + "/")));
    }
  }
}

const std::string kPlain = "[Model] batch_size=4 loss=mse [Optimizer] type=sgd learning_rate=1 ";

void ExpectSameSteps(Model &a, Model &b, const Batch &inputs) {
  NamedArrays before = a.Weights();
  for (uint32_t seed = 0; seed < 2; seed++) {
    const Batch labels = a.RandomBatch(NNTC_PORT_LABEL, 4, seed);
    EXPECT_NEAR(a.Step(inputs, labels), b.Step(inputs, labels), 1e-5);
  }
  NamedArrays expected = b.Weights();
  for (const auto &[name, array] : a.Weights()) {
    EXPECT_TRUE(Matches(array.values, expected[name].values, before[name].values)) << name;
  }
}

TEST(Attention, DropsTheSameWeightsInBandsAndThreadsAsItsSecondOutputShows) {
  // With one head and the last two projections at the identity, output 0 is output 1 times the values.
  const std::string common = kPlain +
                             "[Model] threads=3 [x] type=input input_shape=150:2 [q] type=fully_connected unit=2 "
                             "[v] type=fully_connected unit=2 input_layers=x trainable=false "
                             "[m] type=multi_head_attention input_layers=q,q,v dropout_rate=0.4 trainable=false "
                             "return_attention_weight=after ";
  Model fused = Compiled(common), composed = Compiled(common + "[y] type=matmul input_layers=m(1),v");
  const Array identity = {{2, 2}, {1, 0, 0, 1}};
  for (Model *model : {&fused, &composed}) {
    model->SetWeights({{"m.v_proj.weight", identity}, {"m.out_proj.weight", identity}});
  }
  Batch inputs = fused.RandomBatch(NNTC_PORT_INPUT, 4, 0);
  for (float &value : inputs[0]) value *= 4;
  EXPECT_GT(Compiled(common).Step(inputs, Compiled(common).Predict(inputs)), 1e-5);  // Something is dropped.
  ExpectSameSteps(fused, composed, inputs);
}

TEST(Embedding, UpdatesItsUsedRowsAsADenseStepWould) {
  const std::string words = kPlain + "[e] type=embedding input_shape=2 in_dim=1000 out_dim=3 ";
  Model sparse = Compiled(words), dense = Compiled(words + "clip_grad_by_norm=1e9");
  EXPECT_LT(nntc_model_plan(sparse)->pool_bytes + 10000, nntc_model_plan(dense)->pool_bytes);
  ExpectSameSteps(sparse, dense, {{0, 999, 5, 5, 5.9, 7, 0, 1}});

  const NamedArrays before = sparse.Weights();
  for (const float index : {-1.0f, 1000.0f}) {
    EXPECT_FAILS(sparse.TryStep({{1, index}}, {Floats(6)}), NNTC_BAD_DATA, "out of range");
  }
  EXPECT_EQ(sparse.Weights(), before);
}

// What "y" gives in a training step on one sample: from zeros and a label of zeros, the step leaves it in the offset.
Floats InTraining(const std::string &layers, const std::string &shape, const Batch &inputs, int seed = 0) {
  Model model =
      Compiled(kPlain + "[Model] seed=" + std::to_string(seed) + " " + layers +
               " [offset] type=weight weight_initializer=zeros dim=" + shape + " [sum] type=add input_layers=y,offset");
  const size_t count = nntc_model_port(model, NNTC_PORT_OUTPUT, 0)->elements;
  model.Step(inputs, {Floats(count)});
  Floats values = model.Weights()["offset.weight"].values;
  for (float &value : values) value = roundf(value * -0.5f * count * 1024) / 1024;
  return values;
}

TEST(Flip, MirrorsWholeSamplesInTheAllowedDirectionsAndOnlyInTraining) {
  const Floats same = {1, 2, 3, 4, 5, 6, 7, 8}, across = {2, 1, 4, 3, 6, 5, 8, 7}, down = {3, 4, 1, 2, 7, 8, 5, 6},
               both = {4, 3, 2, 1, 8, 7, 6, 5};
  const std::pair<std::string, std::set<Floats>> cases[] = {{"horizontal", {same, across}},
                                                            {"vertical", {same, down}},
                                                            {"horizontal_and_vertical", {same, across, down, both}}};
  for (const auto &[direction, expected] : cases) {
    const std::string flip = "[y] type=preprocess_flip input_shape=2:2:2 flip_direction=" + direction;
    std::set<Floats> seen;
    for (int seed = 0; seed < 20; seed++) seen.insert(InTraining(flip, "2:2:2", {same}, seed));
    EXPECT_EQ(seen, expected);
    EXPECT_EQ(Compiled(kPlain + flip).Predict({same})[0], same);
  }
}

TEST(Translate, ShiftsWithinItsRangeAndMirrorsTheBorders) {
  const Floats ramp = {0, 1, 2, 3, 4, 5, 6, 7};
  for (const std::string shape : {"1:1:8", "1:8:1"}) {
    const std::string layer = "[y] type=preprocess_translate random_translate=-0.25 input_shape=" + shape;
    std::set<float> shifts;
    for (int seed = 0; seed < 20; seed++) {
      const Floats y = InTraining(layer, shape, {ramp}, seed);
      const float shift = *shifts.insert(y[4] - 4).first;
      for (int i = 0; i < 8; i++) {
        const float at = static_cast<float>(i) + shift;
        EXPECT_NEAR(y[i], at < 0 ? fmaxf(0, -1 - at) : at > 7 ? fminf(7, 15 - at) : at, 0.002) << shift;
      }
    }
    EXPECT_NEAR(*shifts.begin(), -1.6, 0.4);
    EXPECT_NEAR(*shifts.rbegin(), 1.6, 0.4);
    EXPECT_EQ(Compiled(kPlain + layer).Predict({ramp})[0], ramp);
  }
}

TEST(Zoneout, KeepsOldStatesAtItsRatesAndOnlyInTraining) {
  // With weights of zero, all gates are a half.
  const std::string cell =
      "[x] type=input input_shape=1 [old] type=tensor dim=400 value=2 [z] type=zoneout_lstmcell unit=400 "
      "input_layers=x,old,old weight_initializer=zeros trainable=false hidden_state_zoneout_rate=0.25 "
      "cell_state_zoneout_rate=0.75 [y] type=concat axis=2 input_layers=z(0),z(1)";
  const Floats trained = InTraining(cell, "2:400", {{0}}), evaluated = Compiled(kPlain + cell).Predict({{0}})[0];
  const float fresh[] = {tanhf(1) / 2, 1};
  int kept[2] = {};
  for (int i = 0; i < 800; i++) {
    kept[i / 400] += trained[i] == 2;
    ASSERT_NEAR(trained[i], trained[i] == 2 ? 2 : fresh[i / 400], 0.001);
    ASSERT_NEAR(evaluated[i], fresh[i / 400], 1e-6);
  }
  EXPECT_NEAR(kept[0], 100, 30);
  EXPECT_NEAR(kept[1], 300, 30);
}

TEST(CentroidKnn, ScoresByDistanceToTheMeanOfEachSeenClass) {
  Model model = Compiled(kPlain + "[knn] type=centroid_knn input_shape=2 num_class=3 trainable=false");
  EXPECT_EQ(model.Step({{0, 0, 6, 0, 3, 8}}, {{1, 0, 0, 1, 0, 0, 0, 0, 1}}), 0);
  model.Step({{3, 3}}, {{1, 0, 0}});
  EXPECT_EQ(model.Weights()["knn.num_samples"].values, Floats({3, 0, 1}));
  const Floats scores = model.Predict({{6, 5}})[0];
  EXPECT_TRUE(Matches({scores[0], scores[2]}, {-5, -sqrtf(18)}));
  EXPECT_LT(scores[1], -1e38);
}

TEST(Cast, RoundsTheValueAndPassesTheGradientOn) {
  Model model = Compiled(kPlain + "[fc] type=fully_connected input_shape=1 unit=1 weight_initializer=ones " +
                         "[half] type=cast tensor_dtype=fp16");
  EXPECT_EQ(model.Step({{2049}}, {{2047}}), 1);
  EXPECT_EQ(model.Weights()["fc.bias"].values, Floats{-2});
}

TEST(Attention, GivesNoWeightToAnyKeyOfAQueryThatHasThemAllHidden) {
  // All projections are 1, so the first query takes the first value, 3.
  Model model = Compiled(kPlain +
                         "[Model] input_layers=x,mask [x] type=input input_shape=2:1 [mask] type=input input_shape=2:2 "
                         "[a] type=multi_head_attention input_layers=x,x,x,mask weight_initializer=ones "
                         "return_attention_weight=before [y] type=concat axis=3 input_layers=a(0),a(1)");
  const Batch inputs = {{3, 5}, {0, -INFINITY, -INFINITY, -INFINITY}};
  const Floats expected = {3, 1, 0, 0, 0, 0};
  EXPECT_TRUE(Matches(model.Predict(inputs)[0], expected));
  model.Step(inputs, {{3, 1, 0, 3, 3, 3}});
  NamedArrays weights = model.Weights();
  EXPECT_TRUE(Matches(weights["a.out_proj.bias"].values, {1}));
  for (const char *name : {"a.q_proj.bias", "a.k_proj.bias", "a.v_proj.bias"}) {
    EXPECT_TRUE(Matches(weights[name].values, {0})) << name;
  }
}

TEST(SharedWeights, FollowTheKeysOfTheirOwnerWhereverItStands) {
  Model model = Compiled(kPlain +
                         "[first] type=fully_connected input_shape=1 unit=1 shared_from=owner weight_decay=0.5 "
                         "[owner] type=fully_connected unit=1 weight_initializer=ones weight_decay=0.25");
  model.Step({{0}}, {{0}});
  EXPECT_EQ(model.Weights(), (NamedArrays{{"owner.bias", {{1}, {0}}}, {"owner.weight", {{1, 1}, {0.75}}}}));
}

TEST(Outputs, ComeInTheOrderOfNNTrainerWhichTakesTheReadersOfASharedOutputFirst) {
  const std::string words = kPlain +
                            "[s] type=split input_shape=2 axis=3 [a] type=identity input_layers=s(0) "
                            "[b] type=identity input_layers=s(1) ";
  EXPECT_EQ(Compiled(words).PortNames(NNTC_PORT_OUTPUT), Strings({"b", "a"}));
  Model model = Compiled(words + "[c] type=negative input_layers=s(1)");
  EXPECT_EQ(model.PortNames(NNTC_PORT_OUTPUT), Strings({"a", "c", "b"}));
  EXPECT_EQ(model.Predict({{1, 2}}), Batch({{1}, {-2}, {2}}));
}

TEST(Wiring, TakesTheBracketsAndTheGeneratedNamesOfNNTrainer) {
  Model model = Compiled(kPlain +
                         "[a] type=pow exponent=[3] input_shape=[2:1] activation=relu "
                         "[b] type=slice axis=[2] start_index=1 end_index=3 flatten=true "
                         "[c] type=reshape target_shape=1:1:-1 input_layers=a/activation_realized "
                         "[d] type=add input_layers=b/flatten_realized(0),c input_shape=[1:1:2],[1:1:2]");
  EXPECT_EQ(model.Predict({{-1, 2}})[0], Floats({0, 16}));
}

TEST(Wiring, ThatCannotWorkIsRefusedWithItsCause) {
  const std::string fc = " type=fully_connected unit=4 ", heads = " type=multi_head_attention input_layers=x,x,x ";
  const std::pair<std::string, const char *> cases[] = {
      {"[a] type=sin input_layers=x(1)", "there is no output 1"},
      {"[a] type=sin input_layers=x(-1)", "neither a name"},
      {"[a]" + fc + "shared_from=x", "has the type input"},
      {"[a]" + fc + "shared_from=b [b]" + fc + "shared_from=a", "in a circle"},
      {"[a]" + fc + "[b]" + fc + "shared_from=a trainable=false", "differs in trainable"},
      {"[a]" + fc + "[b]" + fc + "shared_from=a unit=2", "has the shape"},
      {"[a]" + fc + "disable_bias=true [b]" + fc + "shared_from=a", "[b] shared_from: this layer needs 'a.bias'"},
      {"[a]" + fc + "shared_from=b [b]" + fc + "disable_bias=true", "[a] shared_from: this layer needs 'b.bias'"},
      {"[a]" + fc + "shared_from=b [b]" + fc + "lora_rank=2", "agree in lora_rank"},
      {"[a] type=rnn unit=4 [b] type=rnn unit=4 shared_from=a bidirectional=true", "'a.weight_ih_l0_reverse'"},
      {"[a]" + heads + "[a.out_proj]" + fc, "'a.out_proj.weight' is also the name"},
      {"[a] type=split axis=3 distribute=true", "one output"},
      {"[a] type=transpose [b]" + fc + "distribute=true", "under distribute"},
      {"[a] type=centroid_knn num_class=2 distribute=true", "cannot be distributed"},
      {"[a] type=pow exponent=-1e40", "too large"},
      {"[a] type=sin input_layers=x/activation_realized", "unknown layer"},
      {"[a]" + fc + "activation=relu flatten=true [b] type=sin input_layers=a/activation_realized", "unknown layer"},
      {"[a] type=time_dist", "distribute = true"},
      {"[a] type=cross", "softmax or sigmoid"},
      {"[a] type=lstm unit=2 final_states=true", "needs bidirectional"},
      {"[a] type=lstm unit=2 max_timestep=4", "exceeds"},
      {"[a] type=gru unit=2 recurrent_activation=softmax", "not element-wise"},
      {"[a] type=lstmcell unit=4 input_layers=x,x,x", "one step"},
      {"[a]" + heads + "num_heads=3", "do not divide"},
      {"[a]" + heads + "input_layers=x,x,x,x", "3:4"},
      {"[a] type=embedding in_dim=2 out_dim=2", "the row of indices"},
      {"[a] type=slice axis=2 start_index=2 end_index=5", "at most 4"},
      {"[a] type=split axis=3 split_number=3", "do not divide"},
      {"[a] type=matmul input_layers=x,x", "3:4"},
      {"[a] type=conv2dtranspose filters=1 kernel_size=1,1 padding=2", "padding"},
      {"[a] type=cast tensor_dtype=qint8", "float dtype"},
      {"[a]" + fc + "[b] type=preprocess_flip", "gradient"},
  };
  for (const auto &[layers, cause] : cases) {
    SCOPED_TRACE(layers);
    Model model;
    model.Set(kPlain + "[x] type=input input_shape=3:4 " + layers);
    EXPECT_FAILS(nntc_model_compile(model, NNTC_TRAINING), NNTC_BAD_MODEL, cause);
  }
}

}  // namespace
