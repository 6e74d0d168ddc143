// Reading samples from files, and dealing them out in batches.
#include <zlib.h>

#include <cmath>
#include <numeric>

#include "test/support/model.h"
#include "test/support/status.h"

namespace {

// 0, 1, 2 and so on, times a step.
Array Counting(const Dims &shape, float step = 1) {
  Array array = RandomArray(shape, 0);
  for (size_t i = 0; i < array.values.size(); i++) array.values[i] = step * i;
  return array;
}

// With `wide`, the sizes and offsets are in ZIP64's fields.
std::string Npz(const std::map<std::string, std::string> &members, bool compressed, bool wide = false) {
  std::string file, directory;
  for (const auto &[stem, bytes] : members) {
    const std::string name = stem + ".npy", gzipped = Gzip(bytes);
    const std::string data = compressed ? gzipped.substr(10, gzipped.size() - 18) : bytes;
    const auto size = [&](size_t number) { return Field(wide ? UINT32_MAX : number, 4); };
    const std::string extra =
        wide ? Field(1, 2) + Field(24, 2) + Field(bytes.size(), 8) + Field(data.size(), 8) + Field(file.size(), 8) : "";
    const std::string common = Field(20, 4) + Field(compressed ? 8 : 0, 6) +
                               Field(crc32(0, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size()), 4) +
                               size(data.size()) + size(bytes.size()) + Field(name.size(), 2);
    directory +=
        "PK\1\2" + Field(20, 2) + common + Field(extra.size(), 4) + Field(0, 8) + size(file.size()) + name + extra;
    file += "PK\3\4" + common + Field(4, 2) + name + Field(0, 4) + data;
  }
  const std::string wide_end = "PK\6\6" + Field(44, 8) + std::string(20, 0) + Field(members.size(), 8) +
                               Field(directory.size(), 8) + Field(file.size(), 8) + "PK\6\7" + Field(0, 4) +
                               Field(file.size() + directory.size(), 8) + Field(1, 4);
  return file + directory + (wide ? wide_end : "") + "PK\5\6" + Field(0, 6) + Field(members.size(), 2) +
         Field(directory.size(), 4) + Field(wide ? UINT32_MAX : file.size(), 6);
}

class Data : public testing::Test {
 protected:
  // Passes a file through a model that changes nothing.
  nntc_status Echo(const std::string &bytes, const std::string &shape = "2:3:4") {
    const std::string input = folder.Write("samples", bytes), output = folder / "echo.npy";
    const char *from = input.c_str(), *to = output.c_str();
    const Model model = Compiled("[Model] batch_size=2 threads=1 [in] type=input input_shape=" + shape, NNTC_INFERENCE);
    return nntc_model_predict_files(model, &from, &to);
  }

  Array Echoed(const std::string &bytes, const std::string &shape = "2:3:4") {
    EXPECT_OK(Echo(bytes, shape));
    return ParseNpy(folder.Read("echo.npy"));
  }

  // The samples of each epoch, in the order of their visits. Sample i is made to have a loss of i squared.
  Batch Visits(int64_t samples, const std::string &keys) {
    Model model = Compiled("[Model] loss=mse epochs=2 [Optimizer] type=sgd [in] type=input input_shape=1" +
                           Dataset(folder, "train_set", Counting({samples}), Counting({samples}, 0)) + keys);
    Batch visits(2);
    double before = 0;
    EXPECT_OK(model.Train([&](const nntc_progress &progress) {
      const double sum = progress.loss * progress.samples;
      visits[progress.epoch - 1].push_back(std::round(std::sqrt(std::fabs(sum - (progress.samples > 1) * before))));
      before = sum;
      return true;
    }));
    return visits;
  }

  // Its inputs are the logits.
  Model Classifier(const Array &inputs, const Array &labels, const std::string &keys = "") {
    return Compiled(
        "[Model] batch_size=2 loss=cross [Optimizer] type=sgd [in] type=input input_shape=3 activation=softmax" +
        Dataset(folder, "train_set", inputs, labels) + keys);
  }

  const TempFolder folder;
  const Dims shape = {5, 2, 3, 4};
};

TEST_F(Data, NpyIsReadInEveryDtypeByteOrderAndAxisOrder) {
  for (const std::string type : {"u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"}) {
    const Array array = Counting(shape, type[0] == 'u' ? 2 : type[0] == 'i' ? -1 : -0.25);
    for (const char *order : type[1] == '1' ? std::vector{"|"} : std::vector{"<", ">"}) {
      for (bool fortran : {false, true}) {
        SCOPED_TRACE(testing::Message() << order << type << (fortran ? " in Fortran order" : ""));
        EXPECT_EQ(Echoed(Npy(array, order + type, fortran)).values, array.values);
      }
    }
  }
  const Array flags = {{3, 2}, {0, 1, 1, 0, 1, 1}};
  EXPECT_EQ(Echoed(Npy(flags, "|b1"), "2"), flags);
}

TEST_F(Data, LargeArraysSurviveGzipAndFortranOrder) {
  const Array array = Counting({300, 17, 19});
  EXPECT_EQ(Echoed(Gzip(Npy(array, "<i4", true)), "17:19"), array);
}

TEST_F(Data, NpzArraysAreChosenByName) {
  const Array array = Counting({300, 17, 19});
  for (bool compressed : {false, true}) {
    for (bool wide : {false, true}) {
      EXPECT_EQ(Echoed(Npz({{"arr_0", Npy(array, ">i4", wide)}}, compressed, wide), "17:19"), array);
      const std::string path = folder.Write(
          "both.npz",
          Npz({{"x", Npy({{2, 3}, {0, 0, 1, 0, 1, 0}})}, {"y", Npy({{2}, {2, 1}}, "<i8")}}, compressed, wide));
      EXPECT_EQ(Classifier({}, {}, "path=" + path + ":x label_path=" + path + ":y").Evaluate(NNTC_TRAIN_SET).accuracy,
                1);
      EXPECT_FAILS(Classifier({}, {}, "path=" + path).Train(), NNTC_BAD_DATA, "FILE.npz:NAME; it holds x, y");
    }
    const std::string whole = Npz({{"a", Npy(Counting({2, 3}))}}, compressed, compressed);
    for (size_t at = 0; at < whole.size(); at += 3) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
      if (Echo(damaged, "3") != NNTC_OK) continue;
      EXPECT_EQ(ParseNpy(folder.Read("echo.npy")), Counting({2, 3})) << "byte " << at;
    }
  }
}

TEST_F(Data, IdxScalesBytePixelsAndNothingElse) {
  const Array array = Counting(shape, 2);
  Array scaled = array;
  for (float &value : scaled.values) value /= 255;
  EXPECT_EQ(Echoed(Idx(array)), scaled);
  EXPECT_EQ(Echoed(Gzip(Idx(array))), scaled);
  for (const char *dtype : {">i1", ">i2", ">i4", ">f4", ">f8"}) {
    EXPECT_EQ(Echoed(Idx(Counting(shape, -1), dtype)).values, Counting(shape, -1).values) << dtype;
  }
}

TEST_F(Data, IdxLabelsAreNotScaled) {
  const std::string pixels = folder.Write("x.gz", Gzip(Idx({{2, 3}, {0, 0, 255, 0, 255, 0}})));
  const std::string labels = folder.Write("y.gz", Gzip(Idx({{2}, {2, 1}})));
  Model model = Classifier({}, {}, "type=idx path=" + pixels + " label_path=" + labels);
  EXPECT_NEAR(model.Evaluate(NNTC_TRAIN_SET).loss, std::log(2 + M_E) - 1, 1e-6);
}

TEST_F(Data, AxesOfSizeOneMayBeLeftOut) {
  EXPECT_EQ(Echoed(Npy(Counting({5, 2, 4})), "2:1:4"), Counting({5, 2, 1, 4}));
  EXPECT_EQ(Echoed(Npy(Counting({5})), "1"), Counting({5, 1}));
}

TEST_F(Data, AFileCutAtAnyLengthIsRefusedByName) {
  const Array array = Counting({2, 3});
  for (const std::string &whole :
       {Npy(array), Idx(array), Gzip(Idx(array)), Gzip(Npy(array)), Npz({{"a", Npy(array)}}, true)}) {
    for (size_t length = 0; length < whole.size(); length++) {
      SCOPED_TRACE(testing::Message() << length << " of " << whole.size() << " bytes");
      EXPECT_FAILS(Echo(whole.substr(0, length), "3"), NNTC_BAD_DATA, folder / "samples: ");
    }
  }
}

TEST_F(Data, UnusableFilesAreRefusedAndLeaveNoOutput) {
  Array with_nan = Counting(shape);
  with_nan.values[4 * 24 + 7] = NAN;
  std::string wrong_checksum = Gzip(Idx(Counting(shape)));
  wrong_checksum.end()[-8] ^= 1;
  const std::pair<std::string, const char *> files[] = {
      {"1,2,3\n4,5,6\n", "not a .npy or IDX file"},
      {Npy(Counting(shape)) + "x", "longer than its header says"},
      {Gzip(Idx(Counting(shape)) + "x"), "longer than its header says"},
      {wrong_checksum, "damaged"},
      {Npy(Counting(shape), "<c8"), "'<c8'"},
      {Npy({{0, 2, 3, 4}, {}}), "no samples"},
      {Npy({{1LL << 40, 1LL << 40}, {}}), "too large"},
      {Npy(Counting({5, 3, 4, 2})), "has the shape 3:4:2, but layer 'in' takes 2:3:4"},
      {Npy(with_nan), "sample 4: element 7 is NaN"},
  };
  for (const auto &[bytes, cause] : files) {
    EXPECT_FAILS(Echo(bytes), NNTC_BAD_DATA, cause);
    EXPECT_EQ(folder.Names(), Strings{"samples"});
  }
}

TEST_F(Data, LabelsThatDoNotFitAreRefusedBeforeTheFirstStep) {
  const std::pair<Array, const char *> cases[] = {
      {{{3}, {0, 1, 3}},
       "sample 2: label 3 is out of range: layer 'in' has the classes 0 to 2 (do the labels start at 1?)"},
      {{{3}, {0, 1, -1}}, "sample 2: label -1 is out of range"},
      {{{3}, {0, 1, 1.5}}, "sample 2: label 1.5 is out of range"},
      {{{3}, {0, 1, NAN}}, "sample 2: element 0 is NaN"},
      {{{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 2}}, "sample 2: label 2 is out of range"},
      {Counting({3, 2}, 0), "has the shape 2"},
      {Counting({4}, 0), "has 4 samples, but"},
  };
  for (const auto &[labels, cause] : cases) {
    Model model = Classifier(Counting({3, 3}), labels, "shuffle=false");
    EXPECT_FAILS(model.Train([](const nntc_progress &) { return false; }), NNTC_BAD_DATA, cause);
    EXPECT_THAT(nntc_last_error(), testing::HasSubstr(folder / "train_set_y.npy"));
  }
}

TEST_F(Data, PredictionsNeverReplaceTheirInput) {
  const std::string input = folder.Write("x.npy", Npy(Counting({2, 3}))), output = folder / "./x.npy";
  const char *from = input.c_str(), *to = output.c_str();
  const Model model = Compiled("[Model] threads=1 [in] type=negative input_shape=3", NNTC_INFERENCE);
  EXPECT_FAILS(nntc_model_predict_files(model, &from, &to), NNTC_IO_ERROR, "it is an input too");
}

TEST_F(Data, TokensThatNoEmbeddingHasAreNamedWithTheirSample) {
  for (const char *input : {"[e] input_shape=2", "[in] type=input input_shape=2 [e]"}) {
    for (const float token : {5.f, -1.f, 0.5f}) {
      Model model = Compiled(std::string("[Model] loss=mse [Optimizer] type=sgd ") + input +
                             " type=embedding in_dim=5 out_dim=1" +
                             Dataset(folder, "train_set", {{2, 2}, {0, 4, 1, token}}, Counting({2, 2})));
      EXPECT_FAILS(model.Train(), NNTC_BAD_DATA, "sample 1: the index ");
    }
  }
}

TEST_F(Data, AMissingFileOrTheWrongTypeIsNamed) {
  const Array inputs = Counting({3, 3}), labels = Counting({3});
  EXPECT_FAILS(Classifier(inputs, labels, "path=" + folder / "absent.npy").Train(), NNTC_IO_ERROR, "absent.npy");
  EXPECT_FAILS(Classifier(inputs, labels, "type=idx").Train(), NNTC_BAD_DATA, "is in the npy format");
}

TEST_F(Data, SeveralFilesGoToThePortsInOrder) {
  const auto file = [&](float value) { return folder.Write(std::to_string(value), Npy({{1}, {value}})); };
  Model model = Compiled(
      "[Model] input_layers=a,b label_layers=a,b [a] type=mse input_shape=1 [b] type=mse input_shape=1 "
      "[test_set] type=npy path=" +
          file(1) + "," + file(10) + " label_path=" + file(3) + "," + file(13),
      NNTC_INFERENCE);
  EXPECT_EQ(model.Evaluate(NNTC_TEST_SET).loss, 2 * 2 + 3 * 3);
}

TEST_F(Data, ShufflingVisitsEachSampleOnceAnEpoch) {
  for (int64_t samples : {1, 2, 3, 16, 17, 100}) {
    for (Floats epoch : Visits(samples, "")) {
      std::sort(epoch.begin(), epoch.end());
      EXPECT_EQ(epoch, Counting({samples}).values);
    }
  }
}

TEST_F(Data, TheOrderDependsOnTheSeedAndTheEpoch) {
  const Batch visits = Visits(20, "[Model] seed=1");
  EXPECT_NE(visits[0], visits[1]);
  EXPECT_EQ(Visits(20, "[Model] seed=1"), visits);
  EXPECT_NE(Visits(20, "[Model] seed=2"), visits);
  EXPECT_EQ(Visits(20, "shuffle=false"), Batch(2, Counting({20}).values));
}

TEST_F(Data, TheLastSmallerBatchIsUsedUnlessItIsDropped) {
  const std::pair<const char *, Dims> cases[] = {{"", {2, 3}},
                                                 {"[Model] batch_size=32", {3}},
                                                 {"drop_last=true", {2}},
                                                 {"[Model] drop_last=true", {2}},
                                                 {"[Model] drop_last=true batch_size=3", {3}}};
  for (const auto &[keys, expected] : cases) {
    Dims seen;
    Model model = Classifier(Counting({3, 3}), Counting({3}), keys);
    ASSERT_OK(model.Train([&](const nntc_progress &progress) { return seen.push_back(progress.samples), true; }));
    EXPECT_EQ(seen, expected) << keys;
  }
  EXPECT_FAILS(Classifier(Counting({1, 3}), Counting({1}), "drop_last=true").Train(), NNTC_BAD_DATA, "leaves nothing");
}

TEST_F(Data, MetricsWeighEverySampleAlike) {
  // The softmax of these is 2/4 or 6/8 for the largest. On the tie of the last sample, the first class wins.
  const float two = std::log(2), six = std::log(6);
  const Array logits = {{5, 3}, {two, 0, 0, 0, six, 0, 0, 0, two, six, 0, 0, 0, 0, 0}};
  const Array classes = {{5}, {0, 1, 2, 2, 1}}, one_hot = {{5, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0}};
  for (const Array &labels : {classes, one_hot}) {
    const nntc_metrics metrics = Classifier(logits, labels).Evaluate(NNTC_TRAIN_SET);
    EXPECT_EQ(metrics.samples, 5);
    EXPECT_NEAR(metrics.loss, -std::log(2. / 4 * 6 / 8 * 2 / 4 * 1 / 8 * 1 / 3) / 5, 1e-6);
    EXPECT_TRUE(metrics.has_accuracy);
    EXPECT_DOUBLE_EQ(metrics.accuracy, 3. / 5);
  }
}

TEST_F(Data, OneSigmoidIsScoredAtAHalfAndRegressionHasNoAccuracy) {
  const Array logits = {{4}, {-1, 1, 1, -1}}, labels = {{4}, {0, 1, 0, 0}};
  EXPECT_EQ(Classifier(logits, labels, "[in] input_shape=1 activation=sigmoid").Evaluate(NNTC_TRAIN_SET).accuracy,
            0.75);
  EXPECT_FALSE(Classifier(logits, labels, "[in] input_shape=1 activation=none [Model] loss=mse")
                   .Evaluate(NNTC_TRAIN_SET)
                   .has_accuracy);
}

TEST_F(Data, SigmoidsWithSeveralRightAnswersAreScoredOneByOne) {
  const Array logits = {{2, 3}, {1, 2, -1, -1, 1, 1}}, labels = {{2, 3}, {1, 1, 0, 0, 1, 0}};
  EXPECT_DOUBLE_EQ(Classifier(logits, labels, "[in] activation=sigmoid").Evaluate(NNTC_TRAIN_SET).accuracy, 5. / 6);
}

TEST_F(Data, AnIdxImageIsScaledAlikeAsInputAndAsLabel) {
  const std::string images = folder.Write("images", Idx(Counting({2, 3, 4}, 10)));
  Model identity = Compiled(
      "[Model] loss=mse [in] type=input input_shape=3:4 [test_set] type=idx path=" + images + " label_path=" + images,
      NNTC_INFERENCE);
  EXPECT_EQ(identity.Evaluate(NNTC_TEST_SET).loss, 0);
}

}  // namespace
