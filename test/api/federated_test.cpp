// Updates of federated learning, against sums in double over the weights that the models report.
#include <zlib.h>

#include <cmath>
#include <cstdio>
#include <cstring>

#include "test/support/model.h"
#include "test/support/status.h"

namespace federated_test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Key;
using testing::Pointwise;

const std::string kNetwork =
    "[Model] batch_size=4 loss=mse [Optimizer] type=adam learning_rate=0.01 [in] type=input input_shape=2:4:4 "
    "[conv] type=conv2d filters=4 kernel_size=3,3 [norm] type=batch_normalization activation=relu flatten=true "
    "[head] type=fully_connected unit=8 ";
const std::string kHeadOnly = kNetwork + "[Model] train=head ";

Model InRound(const std::string &words) {
  Model model = Compiled(words);
  EXPECT_OK(nntc_model_begin_round(model));
  return model;
}

std::string Take(nntc_model *model, nntc_update_kind kind = NNTC_UPDATE_DELTA, const char *dtype = nullptr,
                 int64_t samples = 0) {
  size_t bytes = 0;
  EXPECT_OK(nntc_model_take_update(model, kind, dtype, samples, nullptr, 0, &bytes));
  std::string update(bytes, '\0');
  EXPECT_OK(nntc_model_take_update(model, kind, dtype, samples, update.data(), update.size(), &bytes));
  EXPECT_EQ(bytes, update.size());
  return update;
}

nntc_status Apply(nntc_model *model, const Strings &updates, nntc_update_kind kind = NNTC_UPDATE_DELTA) {
  std::vector<nntc_file> files;
  for (const std::string &update : updates) files.push_back(nntc_file_in_buffer(update.data(), update.size()));
  return nntc_model_apply_updates(model, kind, files.data(), files.size());
}

std::string TrainedDelta(const std::string &words, const char *dtype = nullptr) {
  Model client = InRound(words);
  client.RandomStep(4, 1);
  return Take(client, NNTC_UPDATE_DELTA, dtype);
}

// Replaces the last four bytes, and makes the checksum right again.
std::string WithLastValue(std::string update, float value) {
  std::memcpy(&update[update.size() - sizeof value], &value, sizeof value);
  const size_t digits = update.find("crc32:") + 6;
  update.replace(digits, 8, "00000000");
  char checksum[9];
  std::snprintf(checksum, sizeof checksum, "%08lx",
                crc32_z(0, reinterpret_cast<const Bytef *>(update.data()), update.size()));
  return update.replace(digits, 8, checksum);
}

void AddTo(Model &model, const std::string &name, const Floats &change) {
  Array weight = model.Weights().at(name);
  for (size_t i = 0; i < change.size(); i++) weight.values[i] += change[i];
  model.SetWeights({{name, weight}});
}

TEST(Federated, ADeltaIsWhatChangedInTheTensorsThatTrain) {
  Model client = InRound(kHeadOnly);
  const NamedArrays before = client.Weights();
  client.RandomStep(4, 1);
  client.RandomStep(3, 2);
  const NamedArrays after = client.Weights();
  const std::string update = Take(client);

  const NamedArrays delta = ParseSafetensors(update);
  EXPECT_THAT(delta, ElementsAre(Key("head.bias"), Key("head.weight")));
  double squares = 0;
  for (const auto &[name, array] : delta) {
    for (size_t i = 0; i < array.values.size(); i++) {
      ASSERT_EQ(array.values[i], after.at(name).values[i] - before.at(name).values[i]) << name;
      squares += std::pow(array.values[i], 2);
    }
  }
  const nntc_file file = nntc_file_in_buffer(update.data(), update.size());
  const nntc_update_info *info = nullptr;
  ASSERT_OK(nntc_model_check_update(client, NNTC_UPDATE_DELTA, &file, &info));
  EXPECT_EQ(info->samples, 7);
  EXPECT_EQ(info->steps, 2);
  EXPECT_NEAR(info->norm, std::sqrt(squares), 1e-9);
}

TEST(Federated, DeltasAreAveragedByTheirSamplesWithTheRunningStatistics) {
  Model server = InRound(kNetwork);
  for (uint32_t round = 0; round < 2; round++) {
    const std::string weights = Take(server, NNTC_UPDATE_WEIGHTS);
    Strings deltas;
    std::map<std::string, std::vector<double>> average;
    for (const uint32_t samples : {2U, 3U, 4U}) {
      Model client = Compiled(kNetwork + "[Model] seed=" + std::to_string(samples));
      ASSERT_OK(Apply(client, {weights}, NNTC_UPDATE_WEIGHTS));
      ASSERT_EQ(client.Weights(), server.Weights());
      client.RandomStep(samples, 10 * round + samples);
      deltas.push_back(Take(client));
      for (const auto &[name, array] : client.Weights()) {
        average[name].resize(array.values.size());
        for (size_t i = 0; i < array.values.size(); i++) average[name][i] += array.values[i] * (samples / 9.0);
      }
    }
    ASSERT_OK(Apply(server, deltas));
    ASSERT_EQ(average.count("norm.running_var"), 1U);
    for (const auto &[name, array] : server.Weights()) {
      EXPECT_THAT(array.values, Pointwise(FloatNear(1e-6F), Floats(average[name].begin(), average[name].end())));
    }
  }
}

// Alone, each round's small changes would be rounded to nothing beside the large one.
TEST(Federated, RoundingErrorIsCarriedIntoTheNextRoundAndAcrossARestart) {
  constexpr int kRounds = 40;
  const Floats change = {0.7F, 0.01F, -0.02F, 0.03F};
  for (const bool restarts : {false, true}) {
    Model server = InRound(kHeadOnly), client = Compiled(kHeadOnly);
    Floats expected = server.Weights().at("head.weight").values;
    for (int round = 0; round < kRounds; round++) {
      if (restarts && round) {
        const std::string residual = Take(client, NNTC_UPDATE_RESIDUAL);
        client = Compiled(kHeadOnly);
        ASSERT_OK(Apply(client, {residual}, NNTC_UPDATE_RESIDUAL));
      }
      ASSERT_OK(Apply(client, {Take(server, NNTC_UPDATE_WEIGHTS)}, NNTC_UPDATE_WEIGHTS));
      AddTo(client, "head.weight", change);
      const std::string delta = Take(client, NNTC_UPDATE_DELTA, "qint4", 1);
      ASSERT_EQ(Take(client, NNTC_UPDATE_DELTA, "qint4", 1), delta);
      ASSERT_OK(Apply(server, {delta}));
    }
    for (size_t i = 0; i < change.size(); i++) expected[i] += kRounds * change[i];
    EXPECT_THAT(server.Weights().at("head.weight").values, Pointwise(FloatNear(0.06F), expected)) << restarts;
  }
}

TEST(Federated, TheRoundingErrorOfARoundThatDivergedIsDropped) {
  Model server = InRound(kHeadOnly), client = Compiled(kHeadOnly), fresh = Compiled(kHeadOnly);
  const std::string weights = Take(server, NNTC_UPDATE_WEIGHTS);
  ASSERT_OK(Apply(client, {weights}, NNTC_UPDATE_WEIGHTS));
  AddTo(client, "head.weight", {7000, 400, -300});
  Take(client, NNTC_UPDATE_DELTA, "qint4", 1);
  for (Model *model : {&client, &fresh}) {
    ASSERT_OK(Apply(*model, {weights}, NNTC_UPDATE_WEIGHTS));
    AddTo(*model, "head.weight", {0.7F, 0.01F});
  }
  EXPECT_EQ(Take(client, NNTC_UPDATE_DELTA, "qint4", 1), Take(fresh, NNTC_UPDATE_DELTA, "qint4", 1));
  EXPECT_EQ(Take(client, NNTC_UPDATE_RESIDUAL), Take(fresh, NNTC_UPDATE_RESIDUAL));
}

// Pruned and dequantized weights have negative zeros.
TEST(Federated, ARoundMayBeginWithNegativeZerosAndSubnormals) {
  Model server = Compiled(kNetwork), client = Compiled(kNetwork);
  Array weight = server.Weights().at("head.weight");
  weight.values[0] = -0.0F;
  weight.values[1] = 1e-42F;
  server.SetWeights({{"head.weight", weight}});
  ASSERT_OK(nntc_model_begin_round(server));
  ASSERT_OK(Apply(client, {Take(server, NNTC_UPDATE_WEIGHTS)}, NNTC_UPDATE_WEIGHTS));
  client.RandomStep(4, 1);
  EXPECT_OK(Apply(server, {Take(client)}));
}

TEST(Federated, AClientResumesItsRoundFromACheckpointButNoOtherRound) {
  const TempFolder folder;
  const std::string checkpoint = folder / "run.safetensors";
  const std::string data = Dataset(folder, "train_set", RandomArray({12, 2, 4, 4}, 1), RandomArray({12, 8}, 2));
  for (const std::string &network : {kNetwork, kHeadOnly + "frozen_dtype=qint8 "}) {
    const std::string words = network + "[Model] epochs=2 " + data;
    Model server = InRound(words);
    const auto join = [&] {
      Model client = Compiled(words);
      EXPECT_OK(Apply(client, {Take(server, NNTC_UPDATE_WEIGHTS)}, NNTC_UPDATE_WEIGHTS));
      return client;
    };
    Model unbroken = join(), killed = join(), resumed = join();
    ASSERT_OK(unbroken.Train());
    ASSERT_OK(nntc_model_train_steps(killed, 4, nullptr, nullptr));
    ASSERT_OK(nntc_model_save_checkpoint(killed, checkpoint.c_str()));
    ASSERT_OK(nntc_model_resume(resumed, checkpoint.c_str()));
    ASSERT_OK(resumed.Train());
    EXPECT_EQ(nntc_model_run_info(resumed)->round_samples, 24);
    EXPECT_EQ(Take(resumed), Take(unbroken));

    ASSERT_OK(Apply(server, {Take(resumed)}));
    Model late = join();
    EXPECT_FAILS(nntc_model_resume(late, checkpoint.c_str()), NNTC_BAD_DATA, "another federated round");
    EXPECT_EQ(late.Weights(), server.Weights());
    ASSERT_EQ(std::remove(checkpoint.c_str()), 0);
  }
}

TEST(Federated, AClientNeedsNoneOfTheServersTestSet) {
  const TempFolder folder;
  Model client = InRound(kNetwork + Dataset(folder, "train_set", RandomArray({4, 2, 4, 4}, 1), RandomArray({4, 8}, 2)) +
                         " [Model] epochs=1 [test_set] type=npy path=absent.npy label_path=absent.npy");
  ASSERT_OK(client.Train());
  EXPECT_EQ(nntc_model_run_info(client)->round_samples, 4);
}

TEST(Federated, EightBitsTakeUnderThreeTenthsOfTheBytes) {
  for (const std::string wider : {"[head] unit=2000", "[head] unit=4000 lora_rank=8 [Model] freeze=conv,norm"}) {
    const std::string exact = TrainedDelta(kNetwork + wider + " [head] disable_bias=true");
    EXPECT_LT(TrainedDelta(kNetwork + wider + " [head] disable_bias=true", "qint8").size(), exact.size() * 3 / 10);
  }
}

TEST(Federated, AnUpdateThatDoesNotFitChangesNothing) {
  Model server = InRound(kHeadOnly);
  const NamedArrays before = server.Weights();
  const std::string good = TrainedDelta(kHeadOnly);
  Model later = InRound(kHeadOnly);
  ASSERT_OK(Apply(later, {good}));
  later.RandomStep(4, 2);
  const TempFolder folder;
  ASSERT_OK(later.Save(folder / "weights"));

  const std::pair<std::string, std::string> cases[] = {
      {TrainedDelta(kNetwork), "another model"},
      {TrainedDelta(kHeadOnly + "[head] unit=9"), "another model"},
      {TrainedDelta(kHeadOnly + "[norm] activation=tanh"), "another model"},
      {TrainedDelta(kHeadOnly + "[Model] seed=5"), "other frozen weights"},
      {Take(later), "another round"},
      {Take(later, NNTC_UPDATE_WEIGHTS), "its kind is 'weights'"},
      {folder.Read("weights"), "not an update"},
      {WithLastValue(good, NAN), "NaN"},
      {WithLastValue(good, INFINITY), "infinit"},
  };
  for (const auto &[update, message] : cases) {
    EXPECT_FAILS(Apply(server, {good, update}), NNTC_BAD_DATA, message);
    ASSERT_EQ(server.Weights(), before);
  }
  for (size_t at = 0; at < good.size(); at += 7) {
    std::string damaged = good;
    damaged[at] ^= 4;
    EXPECT_EQ(Apply(server, {damaged}), NNTC_BAD_DATA) << at;
    EXPECT_EQ(Apply(server, {good.substr(0, at)}), NNTC_BAD_DATA) << at;
  }
  ASSERT_EQ(server.Weights(), before);
  ASSERT_OK(Apply(server, {good}));
  EXPECT_FAILS(Apply(server, {good}), NNTC_BAD_DATA, "another round");
  EXPECT_FAILS(server.Load({folder.Write("delta", good)}), NNTC_BAD_DATA, "applied, not loaded");
}

TEST(Federated, TheLeastBudgetGivesTheSameUpdates) {
  const TempFolder folder;
  const std::string words = kNetwork + "[Model] batch_size=1 swap_dir=" + (folder / "");
  Model roomy = InRound(words);
  size_t least = 0;
  ASSERT_OK(nntc_model_least_budget(roomy, &least));
  Model tight = InRound(words + " memory_budget=" + std::to_string(least));
  for (uint32_t round = 0; round < 3; round++) {
    roomy.RandomStep(1, round);
    tight.RandomStep(1, round);
    ASSERT_OK(Apply(roomy, {Take(roomy, NNTC_UPDATE_DELTA, "qint8")}));
    ASSERT_OK(Apply(tight, {Take(tight, NNTC_UPDATE_DELTA, "qint8")}));
    ASSERT_EQ(tight.Weights(), roomy.Weights());
  }
}

TEST(Federated, AModelForInferenceTakesTheServersWeights) {
  Model server = InRound(kNetwork), device = Compiled(kNetwork + "[Model] seed=3", NNTC_INFERENCE);
  ASSERT_OK(Apply(server, {TrainedDelta(kNetwork)}));
  ASSERT_OK(Apply(device, {Take(server, NNTC_UPDATE_WEIGHTS)}, NNTC_UPDATE_WEIGHTS));
  const Batch inputs = server.RandomBatch(NNTC_PORT_INPUT, 2, 5);
  EXPECT_THAT(device.Predict(inputs)[0], Pointwise(FloatNear(1e-5F), server.Predict(inputs)[0]));
}

// The checksum of each frozen weight is kept between calls.
TEST(Federated, AFrozenWeightThatChangesIsNoticedAtEveryCall) {
  Model server = InRound(kHeadOnly);
  const std::string delta = TrainedDelta(kHeadOnly);
  const NamedArrays before = server.Weights();
  AddTo(server, "conv.bias", {1});
  EXPECT_NE(Apply(server, {delta}), NNTC_OK);
  server.SetWeights(before);
  ASSERT_OK(Apply(server, {delta}));

  Model client = InRound(kHeadOnly);
  client.Set("[Model] train=head,conv");
  client.RandomStep(4, 1);
  client.Set("[Model] train=head");
  ASSERT_OK(nntc_model_begin_round(client));
  client.RandomStep(4, 2);
  EXPECT_FAILS(Apply(InRound(kHeadOnly), {Take(client)}), NNTC_BAD_DATA, "other frozen weights");
}

TEST(Federated, MisuseIsNamed) {
  Model model = Compiled(kNetwork);
  size_t bytes = 0;
  char small[16] = {0};
  const auto take = [&](const char *dtype, char *data) {
    return nntc_model_take_update(model, NNTC_UPDATE_DELTA, dtype, 0, data, sizeof small, &bytes);
  };
  EXPECT_FAILS(take(nullptr, nullptr), NNTC_BAD_CALL, "no round has begun");
  ASSERT_OK(nntc_model_begin_round(model));
  EXPECT_FAILS(take(nullptr, nullptr), NNTC_BAD_CALL, "no step");
  model.RandomStep(4, 1);
  EXPECT_FAILS(take("int32", nullptr), NNTC_BAD_CALL, "unknown dtype");
  EXPECT_FAILS(take(nullptr, small), NNTC_BAD_CALL, "the buffer has 16");
  EXPECT_EQ(bytes, Take(model).size());
  model.Set("[Model] train=head");
  EXPECT_FAILS(take(nullptr, nullptr), NNTC_BAD_CALL, "changed since the round began");
}

}  // namespace
}  // namespace federated_test
