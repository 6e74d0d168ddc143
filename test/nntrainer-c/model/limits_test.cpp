// The table of docs/limits.md, at each limit and past it; and that memory grows no faster than it says.
#include <sys/stat.h>
#include <unistd.h>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

using std::string, std::to_string;

constexpr size_t kMiB = 1 << 20;
const string kHead = "[Model] loss=mse batch_size=4 threads=1 [Optimizer] type=sgd [in] type=input input_shape=2 ";
const string kOneLayer = kHead + "[fc] type=fully_connected unit=1 ";
const string kImages = "[in] input_shape=1:2:2 flatten=true [train_set] type=dir path=";

// Each '@' becomes the number of the turn.
string Repeated(size_t times, const string &text) {
  string all;
  const size_t mark = text.find('@');
  for (size_t i = 0; i < times; i++) all += mark == text.npos ? text : string(text).replace(mark, 1, to_string(i));
  return all;
}

class Limits : public testing::Test {
 protected:
  nntc_status Read(const string &text) { return nntc_model_read_ini(Model(), folder.Write("model.ini", text).c_str()); }

  nntc_status Compile(const string &words, nntc_mode mode = NNTC_INFERENCE) {
    Model model(&context);
    const nntc_status status = nntc_model_read_ini(model, folder.Write("model.ini", IniText(words)).c_str());
    return status == NNTC_OK ? nntc_model_compile(model, mode) : status;
  }

  nntc_status Open(const string &path) {
    nntc_weight_file *file = nullptr;
    const nntc_status status = nntc_weight_file_open(nullptr, path.c_str(), &file);
    nntc_weight_file_close(file);
    return status;
  }
  nntc_status OpenHeader(const string &json) { return Open(folder.Write("w", Framed(json))); }

  nntc_status TrainOn(const string &keys) { return Compiled(kOneLayer + "[train_set] " + keys).Train(); }

  // File i includes file i + 1 so many times, and the last holds `leaf`.
  void Nest(int files, int times, const string &leaf = "[leaf]\ntype = identity\n") {
    for (int i = 1; i < files; i++) {
      folder.Write(to_string(i) + ".ini", Repeated(times, "[b@]\nbackbone = " + to_string(i + 1) + ".ini\n"));
    }
    folder.Write(to_string(files) + ".ini", leaf);
  }

  TempFolder folder;
  LimitedContext context;
};

TEST_F(Limits, OnTheTextOfAnIniFileHoldToTheByte) {
  const struct {
    size_t limit;
    string (*text)(size_t);
    const char *message;
  } rows[] = {{16 * kMiB, [](size_t n) { return string(n, '#'); }, "the limit is 16 MiB"},
              {kMiB, [](size_t n) { return "[a]\nk=" + string(n - 2, 'x'); }, "line is too long: the limit is 1048576"},
              {kMiB, [](size_t n) { return "[a]\nk=x\\\n" + string(n - 3, 'x'); }, "model.ini:2: the line is too long"},
              {1000, [](size_t n) { return "[" + string(n, 'x') + "]"; }, "name is too long: the limit is 1000"},
              {1000, [](size_t n) { return "[a]\n" + string(n, 'x') + "=1"; }, "key is too long: the limit is 1000"},
              {200, [](size_t n) { return "[a]\n" + Repeated(n, "k@=1\n"); }, "the limit is 200"},
              {20000, [](size_t n) { return Repeated(n, "[l@]\n"); }, "too many layers: the limit is 20000"}};
  for (const auto &row : rows) {
    EXPECT_OK(Read(row.text(row.limit))) << row.message;
    EXPECT_FAILS(Read(row.text(row.limit + 1)), NNTC_BAD_MODEL, row.message);
  }
}

// iniparser reads lines of up to 1000 bytes, so it is the oracle for the longer ones.
TEST_F(Limits, ALongLineMeansWhatAShortOneDoes) {
  const auto rewritten = [&](const string &line) {
    Model model;
    EXPECT_OK(nntc_model_read_ini(model, folder.Write("a.ini", "[a]\ntype=x\n" + line + "\nlast=1").c_str()));
    EXPECT_OK(nntc_model_write_ini(model, (folder / "b.ini").c_str()));
    return folder.Read("b.ini");
  };
  for (const string form : {"Key=@", "key =  a = @ ; note", "key = \"@ # 'b'\"", "key='@;' #", "key = @\\\n  b",
                            "k=\"@\"", "key = @\"", "key = ' @ '"}) {
    const auto with = [](string text, const string &value) { return text.replace(text.find('@'), 1, value); };
    EXPECT_TRUE(rewritten(with(form, string(5000, 'v'))) == with(rewritten(form), string(5000, 'v'))) << form;
  }
}

TEST_F(Limits, HoldForCallsToo) {
  Model model;
  for (const char *section : {"old", "new"}) {
    EXPECT_OK(nntc_model_set(model, "old", "k", string(kMiB, 'x').c_str()));
    EXPECT_FAILS(nntc_model_set(model, section, "k", string(kMiB + 1, 'x').c_str()), NNTC_BAD_MODEL, "is 1048576");
  }
  model.Set(Repeated(19999, "[l@] type=identity "));
  EXPECT_FAILS(nntc_model_set(model, "more", "type", "identity"), NNTC_BAD_MODEL, "the limit is 20000");
}

TEST_F(Limits, BackbonesThatMultiplyAreRefusedBeforeALayerIsCopied) {
  Nest(16, 10);
  EXPECT_FAILS(Compile(kHead + "[b] backbone=1.ini"), NNTC_BAD_MODEL, "too many layers: the limit is 20000");
  EXPECT_LT(context.bytes_granted, kMiB);
  const string long_leaf = "[leaf]\ntype = identity\n" + string(kMiB, '#');
  Nest(2, 63, long_leaf);
  EXPECT_OK(Compile(kHead + "[b] backbone=1.ini"));
  Nest(2, 64, long_leaf);
  EXPECT_FAILS(Compile(kHead + "[b] backbone=1.ini"), NNTC_BAD_MODEL, "the limit is 64 MiB");
}

TEST_F(Limits, BackbonesNestSixteenDeepWhicheverIsMetFirst) {
  Nest(17, 1);
  EXPECT_OK(Compile(kHead + "[a] backbone=9.ini [b] backbone=2.ini"));
  EXPECT_FAILS(Compile(kHead + "[a] backbone=1.ini"), NNTC_BAD_MODEL, "the limit is 16");
  EXPECT_FAILS(Compile(kHead + "[a] backbone=2.ini [b] backbone=1.ini"), NNTC_BAD_MODEL, "the limit is 16");
  folder.Write("17.ini", "[again]\nbackbone = ./15.ini");
  EXPECT_FAILS(Compile(kHead + "[a] backbone=14.ini"), NNTC_BAD_MODEL, "15.ini includes itself");
}

TEST_F(Limits, OnAModelAreNamed) {
  const string passed_on = "[a] type=identity input_layers=in", longest = "[in] type=input input_shape=1:2147483647:1 ";
  const string rows[][3] = {
      {kHead + passed_on + Repeated(199999, ",in"), kHead + passed_on + Repeated(200000, ",in"), "limit is 200000"},
      {"", kHead + "[a] type=multiout [b] type=identity input_layers=a(2000000000)", "too many connections"},
      {"", "[Model] " + longest + "[a] type=batch_normalization distribute=true", "too many ops: the limit is 200000"},
      {"", "[Model] " + longest + "[a] type=split axis=2", "the limit is 65536"},
      {"[Model] " + longest + "[a] type=lstm unit=1", "[Model] [in] type=input input_shape=2147483648", "2147483647"},
      {"[Model] [in] type=input input_shape=2097152:2097152", "[Model] [in] type=input input_shape=2097153:2097152",
       "the limit is 16384 GiB"},
      {"[Model] batch_size=2147483647 " + kHead.substr(kHead.find("[in]")), "[Model] batch_size=2147483648",
       "the limit is 2147483647"},
      {"[Model] threads=64 " + longest, "[Model] threads=65 " + longest, "from 1 to 64"}};
  for (const auto &[at, past, message] : rows) {
    if (!at.empty() && sizeof(size_t) == 8) {
      EXPECT_OK(Compile(at)) << message;
    }
    EXPECT_FAILS(Compile(past), NNTC_BAD_MODEL, message);
  }
}

TEST_F(Limits, APoolThatCannotBeHadIsRefusedBeforeAnyOfItIsTaken) {
  const string huge = kHead + "[a] type=fully_connected unit=1000000 [b] type=fully_connected unit=1000000 ";
  Model model = Compiled(huge, NNTC_INFERENCE, &context);
  EXPECT_FAILS(model.Save(folder / "w"), NNTC_NO_MEMORY, "this machine has");
  EXPECT_LT(context.bytes_granted, kMiB);
}

TEST_F(Limits, OnAWeightFileHoldForReadingAndWriting) {
  const auto of_rank = [](int rank) {
    return R"({"a":{"dtype":"F32","data_offsets":[0,0],"shape":[0)" + Repeated(rank - 1, ",1") + "]}}";
  };
  EXPECT_OK(OpenHeader(of_rank(6)));
  EXPECT_OK(OpenHeader(of_rank(7)));
  EXPECT_OK(OpenHeader("{}" + string(16 * kMiB - 2, ' ')));
  EXPECT_FAILS(Open(folder.Write("w", Field(16 * kMiB + 1, 8) + "{}")), NNTC_BAD_DATA, "the limit is 16 MiB");
  EXPECT_FAILS(OpenHeader("{" + Repeated(200001, R"("":{"":[],"":[]},)")), NNTC_BAD_DATA,
               "too many tensors: the limit is 200000");

  const string name(16 * kMiB, 'x');
  const char *names[] = {name.c_str()};
  nntc_tensor *tensor;
  const nntc_shape shape = {1, {1}};
  ASSERT_OK(nntc_tensor_create(nullptr, "fp32", &shape, NNTC_ROW_MAJOR, &tensor));
  EXPECT_FAILS(nntc_weight_file_write((folder / "w").c_str(), names, &tensor, 1), NNTC_BAD_DATA, "the limit is 16 MiB");
  nntc_tensor_destroy(tensor);
}

TEST_F(Limits, OnDatasetsAreNamed) {
  const auto table = [&](const string &text) {
    return TrainOn("type=csv separator=comma path=" + folder.Write("t", text));
  };
  EXPECT_FAILS(table("1,2,3\n1" + string(kMiB - 1, ',') + "1"), NNTC_BAD_DATA, "1048576 columns");
  EXPECT_FAILS(table("1,2,3\n1" + string(kMiB, ',') + "1"), NNTC_BAD_DATA, "too many columns: the limit is 1048576");
  EXPECT_FAILS(table("1,2,3\n" + string(16 * kMiB, 'x')), NNTC_BAD_DATA, "row 2 is longer than 16 MiB");

  const string labels = " label_path=" + folder.Write("y", Npy({{1}, {0}}));
  const string vast = string("\0\0\x08\x02", 4) + Repeated(2, string("\x40\0\0\0", 4));
  EXPECT_FAILS(TrainOn("type=idx path=" + folder.Write("x.gz", Gzip(vast)) + labels), NNTC_IO_ERROR, "the disk has");
  const string entry = "PK\1\2" + Field(0, 6) + Field(8, 8) + Field(0, 6) + Field(UINT32_MAX, 4) + Field(12 << 16, 8) +
                       Field(0, 6) + Field(0, 4) + Field(8 << 16 | 1, 4) + Field(uint64_t{1} << 59, 8);
  const string archive = "PK\3\4" + string(26, 0) + entry + "PK\5\6" + Field(0, 6) + Field(1, 6) + Field(30, 6);
  EXPECT_FAILS(TrainOn("type=npy path=" + folder.Write("x.npz", archive) + labels), NNTC_IO_ERROR, "the disk has");
  const string overlong = Gzip(Idx({{1, 2}, {0, 0}}) + string(kMiB, 0));
  EXPECT_FAILS(TrainOn("type=idx path=" + folder.Write("x.gz", overlong) + labels), NNTC_BAD_DATA,
               "longer than its header");
}

TEST_F(Limits, AClassIndexMustBeExactInAFloat) {
  const string words =
      "[Model] loss=mse batch_size=1 [in] type=input input_shape=1 [up] type=upsample2d upsample=nearest "
      "kernel_size=1,16777217";
  const auto evaluate = [&](float label) {
    const nntc_metrics *metrics;
    const string data = Dataset(folder, "test_set", {{1, 1}, {0}}, {{1}, {label}});
    return nntc_model_evaluate(Compiled(words + data, NNTC_INFERENCE), NNTC_TEST_SET, &metrics);
  };
  EXPECT_FAILS(evaluate(0x1p24f), NNTC_BAD_DATA, "label 16777216 is too large: the limit is 16777216 classes");
}

TEST_F(Limits, OnImagesAreNamed) {
  string folders = "set";
  const auto train = [&](uint32_t width, uint32_t height) {
    const string header =
        "BM" + Field(0, 8) + Field(54, 4) + Field(40, 4) + Field(width, 4) + Field(height, 4) + Field(24 << 16 | 1, 4);
    folder.Write(folders + "/a.bmp", header + string(24 + 4 * 65535, 0));
    return Compiled(kOneLayer + kImages + folder / "set").Train();
  };
  for (int level = 0; level <= 16; level++) {
    if (level) folders += "/f";
    ASSERT_EQ(mkdir((folder / folders).c_str(), 0700), 0);
  }
  EXPECT_OK(train(65535, 1));
  EXPECT_FAILS(train(65536, 1), NNTC_BAD_DATA, "65535 a side");
  EXPECT_FAILS(train(16384, 16384), NNTC_BAD_DATA, "cut short");
  EXPECT_FAILS(train(16384, 16385), NNTC_BAD_DATA, "268435456 in all");
  ASSERT_EQ(mkdir((folder / folders + "/f").c_str(), 0700), 0);
  EXPECT_FAILS(train(1, 1), NNTC_BAD_DATA, "more than 16 deep");
}

TEST_F(Limits, LinksThatMultiplyAFolderAreRefused) {
  for (int level = 0; level < 12; level++) {
    ASSERT_EQ(mkdir((folder / to_string(level)).c_str(), 0700), 0);
    for (int i = 0; level && i < 10; i++) {
      const string link = folder / (to_string(level) + "/" + to_string(i));
      ASSERT_EQ(symlink(("../" + to_string(level - 1)).c_str(), link.c_str()), 0);
    }
  }
  Model model = Compiled(kOneLayer + kImages + folder / "11");
  EXPECT_FAILS(model.Train(), NNTC_BAD_DATA, "links to folders: the limit is 30000");
}

TEST_F(Limits, WhatMayNeverEndIsNotReadAsAFile) {
  for (const char *ending : {".ini", ".bin", ".npz"}) {
    const string pipe = folder / "pipe" + ending, zeros = folder / "zeros" + ending;
    ASSERT_TRUE(mkfifo(pipe.c_str(), 0600) == 0 && symlink("/dev/zero", zeros.c_str()) == 0);
    for (const string &path : {pipe, zeros}) {
      const char *const cause = "not a regular file";
      EXPECT_FAILS(nntc_model_read_ini(Model(), path.c_str()), NNTC_IO_ERROR, cause);
      EXPECT_FAILS(Compiled(kOneLayer).Load({path}), NNTC_IO_ERROR, cause);
      if (path.ends_with(".ini")) EXPECT_FAILS(Compile(kHead + "[b] backbone=" + path), NNTC_IO_ERROR, cause);
      if (path.ends_with(".npz"))
        EXPECT_FAILS(nntc_model_resume(Compiled(kOneLayer), path.c_str()), NNTC_IO_ERROR, cause);
      for (const string &keys :
           {"type=npy label_path=" + path, "type=idx label_path=" + path, string("type=csv"), string("type=file")}) {
        EXPECT_FAILS(TrainOn(keys + " path=" + path), NNTC_IO_ERROR, cause);
      }
    }
  }
}

// Lists grow by doubling, so eight times the size is a fair comparison.
TEST_F(Limits, CompilingAllocatesInProportionToTheLayers) {
  folder.Write("block.ini", "[leaf]\ntype = fully_connected\nunit = 2\n");
  const auto bytes_for = [&](size_t layers, const string &each) {
    const size_t before = context.bytes_granted;
    const string all = "[all] type=concat input_layers=in" + Repeated(layers, ",l@");
    EXPECT_OK(Compile(kHead + "[a] backbone=block.ini [b] backbone=block.ini " + Repeated(layers, each) + all,
                      NNTC_TRAINING));
    return context.bytes_granted - before;
  };
  for (const char *each : {"[l@] type=fully_connected unit=2 ", "[l@] type=identity input_layers=leaf0 "}) {
    EXPECT_LT(bytes_for(1600, each), 10 * bytes_for(200, each)) << each;
  }
}

TEST_F(Limits, TenTimesTheSamplesAllocateNotAByteMore) {
  for (const string type : {"npy", "idx", "csv", "file"}) {
    const auto bytes_for = [&](int64_t samples) {
      const Array x = {{samples, 2}, Floats(2 * samples, 1)};
      const string data = type == "npy"   ? Npy(x)
                          : type == "idx" ? Gzip(Idx(x))
                          : type == "csv" ? Repeated(samples, "1,2,@\n")
                                          : string(samples * 3 * sizeof(float), 0);
      string keys = " type=" + type + " path=" + folder.Write("x", data);
      if (type == "npy" || type == "idx") keys += " label_path=" + folder.Write("y", Npy(RandomArray({samples}, 1)));
      const size_t before = context.bytes_granted;
      Model model = Compiled(kOneLayer + "[train_set]" + keys + " [test_set]" + keys, NNTC_TRAINING, &context);
      EXPECT_OK(model.Train());
      EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).samples, samples);
      return context.bytes_granted - before;
    };
    EXPECT_EQ(bytes_for(4000), bytes_for(400)) << type;
  }
}

// It is deep enough that buffers are placed in lots, and victims are chosen from a sample.
TEST_F(Limits, ADeepModelUnderABudgetGivesTheSameBits) {
  const string deep =
      kHead + "[Model] batch_size=1 " + Repeated(900, "[l@] type=fully_connected unit=16 activation=tanh ");
  Model free = Compiled(deep);
  const nntc_plan_info *plan = nntc_model_plan(free);
  EXPECT_LT(plan->arena_bytes, (plan->lower_bound_bytes - plan->state_bytes) * 1.02);
  const size_t budget = plan->overhead_bytes + plan->state_bytes + plan->arena_bytes * 2 / 3;
  Model tight = Compiled(deep + "[Model] memory_budget=" + to_string(budget));
  EXPECT_THAT(nntc_model_plan(tight)->measures, testing::ContainsRegex("[2-9][0-9]{2,} ops recomputed|[0-9]{4} ops"));
  EXPECT_EQ(tight.RandomStep(1, 1), free.RandomStep(1, 1));
  EXPECT_TRUE(tight.Weights() == free.Weights());
}

}  // namespace
