// Saving, checkpoints and resuming through descriptors and callbacks.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "test/support/model.h"
#include "test/support/status.h"

namespace destinations_test {
namespace {

const std::string kNet =
    "[Model] batch_size=4 loss=mse epochs=3 threads=1 [Optimizer] type=adam learning_rate=0.01 "
    "[base] type=fully_connected input_shape=63 unit=101 activation=tanh [head] type=fully_connected unit=3 ";
const std::string kFrozenNet = kNet + "[Model] train=head ";
constexpr size_t kBaseBytes = sizeof(float) * 63 * 101;

class Descriptor {
 public:
  explicit Descriptor(const std::string &path, int flags = O_RDWR) : fd_(open(path.c_str(), flags | O_CREAT, 0600)) {}
  Descriptor(const Descriptor &) = delete;
  ~Descriptor() { close(fd_); }
  operator int() const { return fd_; }

 private:
  int fd_;
};

struct Stream {
  std::string bytes, whole;
  size_t limit = SIZE_MAX;

  static bool Write(void *self, int64_t offset, const void *bytes, size_t count) {
    auto *stream = static_cast<Stream *>(self);
    if (!offset) stream->bytes.clear();
    EXPECT_EQ(static_cast<size_t>(offset), stream->bytes.size());
    stream->bytes.append(static_cast<const char *>(bytes), count);
    if (!count) stream->whole = stream->bytes;
    return stream->bytes.size() <= stream->limit;
  }

  static bool Read(void *self, int64_t offset, void *bytes, size_t count) {
    return static_cast<Stream *>(self)->whole.copy(static_cast<char *>(bytes), count, static_cast<size_t>(offset)) ==
           count;
  }
};

nntc_status SaveTo(Model &model, nntc_destination to, const char *dtype = nullptr) {
  return nntc_model_save_weights_to(model, &to, dtype, 0);
}

nntc_status CheckpointTo(Model &model, nntc_destination to) { return nntc_model_save_checkpoint_to(model, &to); }

nntc_status ResumeFrom(Model &model, nntc_file file, bool *found = nullptr) {
  return nntc_model_resume_from(model, &file, found);
}

nntc_file InMemory(const std::string &bytes) { return nntc_file_in_buffer(bytes.data(), bytes.size()); }

class Destinations : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(Compiled(kNet + "[Model] seed=7").Save(folder_ / "base")); }

  Model OverBase(const std::string &words = "") const {
    Model model = Compiled(kFrozenNet + data_ + " " + words);
    EXPECT_OK(model.Load({folder_ / "base"}));
    return model;
  }

  const TempFolder folder_;
  const std::string data_ = Dataset(folder_, "train_set", RandomArray({12, 63}, 1), RandomArray({12, 3}, 2));
};

TEST_F(Destinations, AllGetTheBytesThatAPathGets) {
  for (const char *dtype : {"fp32", "fp16", "uint8", "qint4"}) {
    SCOPED_TRACE(dtype);
    const std::string name = dtype;
    Model model = Compiled(kNet);
    Stream stream;
    ASSERT_OK(SaveTo(model, nntc_to_path((folder_ / name).c_str()), dtype));
    ASSERT_OK(SaveTo(model, nntc_to_descriptor(Descriptor(folder_ / (name + "-fd"), O_WRONLY)), dtype));
    ASSERT_OK(SaveTo(model, nntc_to_callback(Stream::Write, &stream), dtype));
    EXPECT_TRUE(folder_.Read(name + "-fd") == folder_.Read(name));
    EXPECT_TRUE(stream.whole == folder_.Read(name));
    EXPECT_OK(Compiled(kNet).Load({folder_ / name}));
  }
}

TEST_F(Destinations, ThoseThatCouldLoseDataAreRefused) {
  Model model = OverBase();
  const std::string base = folder_.Read("base");
  EXPECT_FAILS(SaveTo(model, nntc_to_descriptor(Descriptor(folder_ / "base"))), NNTC_IO_ERROR, "is not empty");
  EXPECT_FAILS(CheckpointTo(model, nntc_to_descriptor(Descriptor(folder_ / "base"))), NNTC_IO_ERROR, "neither empty");
  EXPECT_TRUE(folder_.Read("base") == base);
  EXPECT_FAILS(SaveTo(model, nntc_to_descriptor(Descriptor(folder_ / "new", O_RDWR | O_APPEND))), NNTC_BAD_CALL,
               "not for appending");
  EXPECT_FAILS(CheckpointTo(model, nntc_to_descriptor(Descriptor(folder_ / "new", O_WRONLY))), NNTC_BAD_CALL,
               "reading");
  EXPECT_FAILS(SaveTo(model, nntc_to_descriptor(-1)), NNTC_IO_ERROR, "(descriptor)");

  Stream full;
  full.limit = 5000;
  EXPECT_FAILS(SaveTo(model, nntc_to_callback(Stream::Write, &full)), NNTC_IO_ERROR, "could not write");
  EXPECT_TRUE(full.whole.empty());
}

TEST_F(Destinations, ACheckpointLeavesOutTheBaseAndResumesExactly) {
  Model unbroken = OverBase(), first = OverBase();
  Stream stream;
  ASSERT_OK(unbroken.Train());
  ASSERT_OK(nntc_model_train_steps(first, 4, nullptr, nullptr));
  ASSERT_OK(CheckpointTo(first, nntc_to_callback(Stream::Write, &stream)));
  EXPECT_LT(stream.whole.size(), kBaseBytes / 2);

  Model second = OverBase();
  const nntc_reader reader = {Stream::Read, &stream};
  ASSERT_OK(ResumeFrom(second, nntc_file_in_callback(&reader, static_cast<int64_t>(stream.whole.size()))));
  ASSERT_OK(second.Train());
  EXPECT_EQ(second.Weights(), unbroken.Weights());
  ASSERT_OK(CheckpointTo(second, nntc_to_callback(Stream::Write, &stream)));
  EXPECT_LT(stream.whole.size(), kBaseBytes / 2);

  Model without_base = Compiled(kFrozenNet + data_), other_base = OverBase();
  EXPECT_FAILS(ResumeFrom(without_base, InMemory(stream.whole)), NNTC_BAD_DATA, "base");
  other_base.SetWeights({{"base.bias", RandomArray({101}, 3)}});
  EXPECT_FAILS(ResumeFrom(other_base, InMemory(stream.whole)), NNTC_BAD_DATA, "another base");
}

TEST_F(Destinations, ACheckpointKeepsFrozenWeightsThatNoFileHas) {
  Model first = OverBase(), second = OverBase();
  Stream stream;
  ASSERT_OK(nntc_model_set_weight(first, "base.bias", RandomArray({101}, 3).values.data(), 101));
  ASSERT_OK(CheckpointTo(first, nntc_to_callback(Stream::Write, &stream)));
  ASSERT_OK(ResumeFrom(second, InMemory(stream.whole)));
  EXPECT_EQ(second.Weights(), first.Weights());

  // A checkpoint at a bare path resumes without any load.
  Model third = Compiled(kFrozenNet + data_);
  ASSERT_OK(nntc_model_save_checkpoint(first, (folder_ / "run").c_str()));
  ASSERT_OK(nntc_model_resume(third, (folder_ / "run").c_str()));
  EXPECT_EQ(third.Weights(), first.Weights());
}

// The file as it is when all but the records of its next state have been written as far as `written`.
std::string Torn(std::string before, const std::string &after, size_t start, size_t written) {
  before.resize(std::max(before.size(), written));
  return before.replace(start, written - start, after, start, written - start);
}

TEST_F(Destinations, AnUnfinishedCheckpointLeavesTheOneBeforeIt) {
  constexpr size_t kBlock = 4096;
  const Descriptor file(folder_ / "run");
  Model model = OverBase();
  for (size_t number = 1; number <= 5; number++) {
    std::string before = folder_.Read("run");
    ASSERT_OK(nntc_model_train_steps(model, 1, nullptr, nullptr));
    ASSERT_OK(CheckpointTo(model, nntc_to_descriptor(file)));
    const std::string after = folder_.Read("run");
    EXPECT_LT(after.size(), 2 * kBaseBytes);
    if (number == 1) before = after.substr(0, 40);
    const size_t record = number % 2 * kBlock;
    size_t start = 0;
    std::memcpy(&start, &after[record + 16], sizeof start);
    const std::string unrecorded = Torn(before, after, start, after.size());
    for (const std::string &torn :
         {Torn(before, after, start, start + 100), unrecorded, Torn(unrecorded, after, record, record + 12)}) {
      Model resumed = OverBase();
      bool found = false;
      ASSERT_OK(ResumeFrom(resumed, InMemory(torn), &found));
      EXPECT_EQ(found, number > 1);
      EXPECT_EQ(nntc_model_run_info(resumed)->steps, static_cast<int64_t>(number) - 1);
    }
  }
  Model by_path = OverBase();
  ASSERT_OK(nntc_model_resume(by_path, (folder_ / "run").c_str()));
  EXPECT_EQ(by_path.Weights(), model.Weights());
}

TEST_F(Destinations, ARunThatIsKilledAgainAndAgainEndsAsAnUnbrokenOne) {
  const std::string words = "[Model] epochs=8 checkpoint_every=1";
  const auto launch = [&](Model &model, useconds_t lifetime) {
    const Descriptor file(folder_ / "run");
    const nntc_destination to = nntc_to_descriptor(file);
    bool found = false;
    if (ResumeFrom(model, nntc_file_in_descriptor(file, 0, -1), &found) != NNTC_OK) return false;
    if (lifetime) ualarm(lifetime, 0);
    return nntc_model_set_checkpoint_destination(model, &to) == NNTC_OK && model.Train() == NNTC_OK;
  };
  for (useconds_t lifetime = 300; lifetime < 6000; lifetime += 400) {
    const pid_t child = fork();
    if (!child) {
      Model model = OverBase(words);
      _exit(launch(model, lifetime) ? 0 : 1);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)) << status;
  }
  Model last = OverBase(words), unbroken = OverBase("[Model] epochs=8");
  ASSERT_TRUE(launch(last, 0)) << nntc_last_error();
  ASSERT_OK(unbroken.Train());
  EXPECT_EQ(last.Weights(), unbroken.Weights());
}

TEST_F(Destinations, AFirstRecordThatAPowerCutLeftBlankIsNoCheckpoint) {
  const Descriptor file(folder_.Write("run", std::string(40, '\0')));
  Model model = OverBase();
  bool found = true;
  ASSERT_OK(ResumeFrom(model, nntc_file_in_descriptor(file, 0, -1), &found));
  EXPECT_FALSE(found);
  ASSERT_OK(CheckpointTo(model, nntc_to_descriptor(file)));
  EXPECT_OK(ResumeFrom(model, nntc_file_in_descriptor(file, 0, -1)));
}

TEST_F(Destinations, OnlyAMissingCheckpointIsNotFound) {
  Model model = OverBase();
  bool found = true;
  ASSERT_OK(ResumeFrom(model, nntc_file_at((folder_ / "none").c_str()), &found));
  EXPECT_FALSE(found);
  EXPECT_FAILS(ResumeFrom(model, InMemory("some other file"), &found), NNTC_BAD_DATA, "not a safetensors file");
  EXPECT_FAILS(ResumeFrom(model, InMemory("")), NNTC_BAD_DATA, "empty");
}

TEST_F(Destinations, FrozenWeightsStayInALastingBuffer) {
  const std::string bytes = folder_.Read("base");
  const nntc_file file = nntc_file_in_lasting_buffer(bytes.data(), bytes.size());
  Model model = Compiled(kFrozenNet + data_), copied = OverBase();
  ASSERT_OK(nntc_model_load_weights_from(model, &file, 1, 0));
  for (size_t i = 0; const nntc_entry_info *entry = nntc_model_entry(model, i); i++) {
    EXPECT_EQ(entry->storage == NNTC_ENTRY_MAPPED, std::strncmp(entry->name, "base.", 5) == 0) << entry->name;
  }
  ASSERT_OK(model.Train());
  ASSERT_OK(copied.Train());
  EXPECT_EQ(model.Weights(), copied.Weights());
  model.SetWeights({{"base.weight", RandomArray({101, 63}, 3)}});
  EXPECT_TRUE(bytes == folder_.Read("base"));
}

TEST_F(Destinations, TheApplicationCanSupplySwapFiles) {
  struct Supply {
    const TempFolder *folder;
    int count;
  } supply = {&folder_, 0};
  const auto create = [](void *data) {
    auto *self = static_cast<Supply *>(data);
    return open((*self->folder / ("swap" + std::to_string(self->count++))).c_str(), O_RDWR | O_CREAT, 0600);
  };
  nntc_context *made = nullptr;
  ASSERT_OK(nntc_context_create(nullptr, &made));
  const std::unique_ptr<nntc_context, void (*)(nntc_context *)> context(made, nntc_context_destroy);
  ASSERT_OK(nntc_context_set_swap_files(made, create, &supply));
  const std::string large =
      kNet + "[base] unit=256 [head] unit=256 [fc] type=fully_connected unit=256 [out] type=fully_connected unit=256 ";
  Model paged = Compiled(large + "[Model] memory_budget=1500KiB", NNTC_TRAINING, made), plain = Compiled(large);
  EXPECT_EQ(paged.RandomStep(4, 1), plain.RandomStep(4, 1));
  EXPECT_EQ(paged.RandomStep(4, 2), plain.RandomStep(4, 2));
  EXPECT_GT(supply.count, 0);
}

}  // namespace
}  // namespace destinations_test
