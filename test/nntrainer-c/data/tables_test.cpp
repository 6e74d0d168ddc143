// CSV files as spreadsheets and scripts write them, and the class names and standardization that they leave.
#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

std::string Replaced(std::string text, const std::string &from, const std::string &to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

const std::string kRows = "1.5,-2,0.25,pear\n3,4e1,5,fig\n0,0.125,7,éclair\n";
const std::string kCleanTable = "a,b,c,kind\n" + kRows;
const Floats kInputs = {1.5, -2, 0.25, 3, 40, 5, 0, 0.125, 7};

struct Rows {
  Floats inputs;
  Dims labels;
  static void Add(void *self, const nntc_prediction *row) {
    static_cast<Rows *>(self)->labels.push_back(row->label);
    for (int64_t i = 0; i < row->width; i++) static_cast<Rows *>(self)->inputs.push_back(row->values[i]);
  }
};

class Tables : public testing::Test {
 protected:
  // Its outputs are its inputs.
  Model Echo(const std::string &keys, nntc_mode mode = NNTC_TRAINING) {
    return Compiled("[Model] batch_size=2 loss=mse threads=1 [Optimizer] type=sgd [in] type=input input_shape=3" + keys,
                    mode, &context);
  }

  std::string Set(const std::string &section, const std::string &text) {
    return " [" + section + "] type=csv path=" + folder.Write(section + ".csv", text) + " ";
  }

  nntc_status Read(Model &model, nntc_split split = NNTC_TRAIN_SET) {
    const nntc_metrics *metrics;
    rows = {};
    return nntc_model_evaluate_each(model, split, Rows::Add, &rows, &metrics);
  }

  nntc_status Predict(Model &model, const std::string &name, const std::string &bytes) {
    const std::string path = folder.Write(name, bytes);
    const char *from = path.c_str();
    rows = {};
    return nntc_model_predict_each(model, &from, nullptr, Rows::Add, &rows);
  }

  static Strings Classes(const Model &model) {
    Strings names;
    while (const char *name = nntc_model_class_name(model, names.size())) names.emplace_back(name);
    return names;
  }

  const TempFolder folder;
  LimitedContext context;
  Rows rows;
};

TEST_F(Tables, OtherSpellingsReadLikeTheCleanFile) {
  const std::string semicolons = Replaced(kCleanTable, ",", ";");
  const std::pair<std::string, const char *> spellings[] = {
      {kCleanTable, ""},
      {kRows, ""},
      {Gzip(kCleanTable), ""},
      {Gzip(kCleanTable.substr(0, 20)) + Gzip(kCleanTable.substr(20)) + std::string(9000, 0), ""},
      {"\xef\xbb\xbf" + kRows, ""},
      {Replaced(kCleanTable, "\n", "\r\n"), ""},
      {Replaced(kCleanTable, "\n", "\r"), ""},
      {kCleanTable.substr(0, kCleanTable.size() - 1), ""},
      {semicolons, ""},
      {"sep=;\n" + Replaced(semicolons, ".", ","), ""},
      {Replaced(Replaced(kCleanTable, ",", "\t"), ".", ","), ""},
      {Replaced(kCleanTable, ",", " | "), ""},
      {"# " + Replaced(kCleanTable, ",", "   "), "separator=space classes=fig,pear,éclair label_column=kind"},
      {Replaced(kRows, ",", "  "), ""},
      {Replaced(kCleanTable, ",", " , "), ""},
      {Replaced(kCleanTable, ",", "\xc2\xa0 ,\xc2\xa0"), ""},
      {Replaced(kCleanTable, "\n", ",\n"), ""},
      {"\"a,\n\"\"1\"\"\",b,c,kind\n\"1,5\",-2,\"0,25\", \"pear\"\n3,40,5,fig\n0,\"0,125\",7,\" éclair \"\n", ""},
      {"\n" + Replaced(kCleanTable, "\n", "\n\n,,,\n \n"), ""},
      {"Harvest, by weight\n\nExported,2024,,\n" + kCleanTable, ""},
      {"# Scale 2, serial 7, 50 Hz, left\n# units: g, g, g, none\n" + kCleanTable, ""},
      {"#,a,b,c,kind\n1,1.5,-2,0.25,pear\n2,3,40,5,fig\n3,0,0.125,7,éclair\n", "ignore_columns=1"},
      {"one,two,three,four,five\n" + kCleanTable, "header_row=2"},
      {"0,1,2,kind\n" + kRows, "header_row=1"},
      {"2019,2020,2021,kind\n" + kRows, "label_column=KIND"},
      {",a,b,c,kind\n0,1.5,-2,0.25,pear\n1,3,40,5,fig\n2,0,0.125,7,éclair\n", ""},
      {"Label,a,b,c\npear,1.5,-2,0.25\nfig,3,40,5\néclair,0,0.125,7\n", ""},
      {"x,pear,1.5,-2,0.25\ny,fig,3,40,5\n,éclair,0,0.125,7\n", "label_column=-4 ignore_columns=1"},
  };
  for (auto [text, keys] : spellings) {
    SCOPED_TRACE(text);
    Model model = Echo(Set("train_set", text) + keys);
    EXPECT_OK(Read(model));
    EXPECT_EQ(rows.inputs, kInputs);
    EXPECT_EQ(rows.labels, (Dims{1, 0, 2}));
    EXPECT_EQ(Classes(model), (Strings{"fig", "pear", "éclair"}));
  }
}

TEST_F(Tables, MistakesAreNamedWithRowAndColumn) {
  const struct {
    std::string text;
    const char *cause, *keys = "";
  } mistakes[] = {
      {Replaced(kRows, "-2", "two"), "row 1, column 2: 'two' is not a number"},
      {Replaced(kCleanTable, "4e1", "#DIV/0!"), "row 3, column 2 (b): '#DIV/0!' is not a number"},
      {Replaced(kCleanTable, "4e1", "4e40"), "too large"},
      {Replaced(kCleanTable, "4e1", "\x1b[2J\xc2\x9b"), "'?[2J?\?' is not"},
      {Replaced(kCleanTable, ",5,", ","), "row 3 has 3 cells, but the table has 4"},
      {Replaced(kCleanTable, "1.5", "1,5"), "row 2 has 5 cells"},
      {Replaced(kCleanTable, "fig", "\"fig"), "row 3: a quote is never closed"},
      {Replaced(kCleanTable, "4e1", "\"1,234\""), "'1,234' has a comma, but '1.5' in row 2 has a point"},
      {"\"1,234\",2,3,0\n4,5,6,1\n", "row 1: the comma in '1,234' may group thousands"},
      {"1;2;3;0\n4;5.678;6;1\n", "row 2: the point in '5.678' may group thousands"},
      {kCleanTable, "conflicts with decimal_mark = comma", "decimal_mark=comma"},
      {"0,1,2,3\n4,5,6,1\n", "set header_row = 1"},
      {"2019,2020,2021,kind\n" + kRows, "set header_row if one of them heads the column"},
      {"4,5,6,1\n4,5,6,2\n4,5,6,3\n", "row 3, column 4: label 3 is out of range", "classes=x,y,z"},
      {"4,5,6,1\n4,5,6,3\n", "start at 1", "classes=x,y,z"},
      {"4,5,6,0\n4,5,6,1\n4,5,6,2\n4,5,6,3\n", "row 4, column 4: with '3' there are 4 classes"},
      {"1,5,6,0\n2,5,6,0\n", "column 4, assumed to be the label, is the same in all rows"},
      {"kind,a,b,c\nfig,1,2,0.5\n", "set label_column"},
      {kCleanTable + "1,2,3,Fig\n", "row 5, column 4 (kind): with 'Fig' there are 4 classes"},
      {kCleanTable, "unknown class 'pear'; did you mean 'peer'?", "classes=fig,peer,éclair"},
      {kCleanTable, "there is no column 'knid'; the nearest is kind", "label_column=knid"},
      {kCleanTable, "they count from 1 to 4", "label_column=0"},
      {kRows, "no header", "label_column=kind"},
      {"a,a,c,kind\n" + kRows, "two columns are called 'a'", "label_column=a"},
      {kCleanTable, "2 of its 4 columns are left for the inputs, but the model takes 3", "ignore_columns=a"},
      {"a,b,c,kind\n", "no samples"},
      {"", "no samples"},
      {"PK\3\4....", "export the table as CSV"},
      {Npy({{1}, {1}}), "not a text file"},
      {Gzip(kCleanTable).substr(0, 40), "cut short"},
  };
  for (const auto &[text, cause, keys] : mistakes) {
    Model model = Echo(Set("train_set", text) + keys);
    EXPECT_FAILS(Read(model), NNTC_BAD_DATA, cause);
    EXPECT_THAT(nntc_last_error(), testing::HasSubstr("train_set.csv: "));
  }
  Model wrong_key;
  wrong_key.Set("[Model] threads=1 [in] type=input input_shape=3" + Set("train_set", kCleanTable) + "mean=0.5");
  EXPECT_FAILS(nntc_model_compile(wrong_key, NNTC_INFERENCE), NNTC_BAD_MODEL, "mean: type = csv takes none");
}

// zlib decompresses 16 KiB at a time, so these files lose their trailer just as its buffer fills.
TEST_F(Tables, AGzipFileWithoutItsTrailerIsRefusedAtAnySize) {
  for (const int rows_in_file : {1024, 2048, 4096, 6144}) {
    std::string text;
    for (int i = 0; i < rows_in_file; i++) text += i % 2 ? "1,2,3,0\n" : "4,5,6,1\n";
    const std::string gzipped = Gzip(text);
    for (size_t lost = 1; lost <= 12; lost++) {
      SCOPED_TRACE(testing::Message() << rows_in_file << " rows, " << lost << " bytes lost");
      Model model = Echo(Set("train_set", gzipped.substr(0, gzipped.size() - lost)));
      EXPECT_FAILS(Read(model), NNTC_BAD_DATA, "cut short");
    }
  }
}

TEST_F(Tables, LabelsMayBeIndicesNumbersAsNamesOrValues) {
  Model indices = Echo(Set("train_set", "4,5,6,2.0\n4,5,6,0\n") + "classes=x,y,z");
  EXPECT_OK(Read(indices));
  EXPECT_EQ(rows.labels, (Dims{2, 0}));
  Model from_one = Echo(Set("train_set", "4,5,6,3\n4,5,6,1\n") + "classes=1,2,3");
  EXPECT_OK(Read(from_one));
  EXPECT_EQ(rows.labels, (Dims{2, 0}));
  EXPECT_EQ(Echo(Set("train_set", "1,2,3,6,2,1\n") + "label_column=6,5,4").Evaluate(NNTC_TRAIN_SET).loss, 3);
  const std::string one_output = " [in] input_shape=1 ";
  EXPECT_EQ(Echo(one_output + Set("train_set", "1,2.5\n2,0.5\n")).Evaluate(NNTC_TRAIN_SET).loss, 2.25);
  Model yes_or_no = Echo(one_output + "activation=sigmoid [Model] loss=cross" + Set("train_set", "3,yes\n-3,no\n"));
  EXPECT_EQ(yes_or_no.Evaluate(NNTC_TRAIN_SET).accuracy, 1);
  EXPECT_EQ(Classes(yes_or_no), (Strings{"no", "yes"}));
}

TEST_F(Tables, WholeLabelsThatCannotBeIndicesNameTheClassesInNumericOrder) {
  Model model = Echo(Set("train_set", "4,5,6,10\n4,5,6,3.0\n4,5,6,8\n4,5,6,3\n") + Set("test_set", "4,5,6,8.0\n"));
  ASSERT_OK(Read(model));
  EXPECT_EQ(rows.labels, (Dims{2, 0, 1, 0}));
  EXPECT_EQ(Classes(model), (Strings{"3", "8", "10"}));
  ASSERT_OK(Read(model, NNTC_TEST_SET));
  EXPECT_EQ(rows.labels, (Dims{1}));
  Model signs = Echo(" [in] input_shape=1 activation=sigmoid [Model] loss=cross" + Set("train_set", "3,1\n-3,-1\n"));
  EXPECT_EQ(signs.Evaluate(NNTC_TRAIN_SET).accuracy, 1);
  EXPECT_EQ(Classes(signs), (Strings{"-1", "1"}));
}

TEST_F(Tables, AKnownClassMayEndWithAPeriod) {
  Model model = Echo(Set("train_set", kCleanTable) + Set("test_set", "|title\n1, 2, 3, pear.\n1, 2, 3, fig.\n"));
  ASSERT_OK(Read(model, NNTC_TEST_SET));
  EXPECT_EQ(rows.labels, (Dims{1, 0}));
  ASSERT_OK(Predict(model, "fruit.data", "1, 2, 3\n"));
  EXPECT_EQ(rows.inputs, (Floats{1, 2, 3}));
}

TEST_F(Tables, NamesAndStandardizationTravelWithTheWeights) {
  const std::string others = Set("test_set", "kind;note;C;b;a\nz;?;7;30;2\n");
  const std::string training =
      Set("train_set", "a,b,c,kind\n1,10,7,y\n3,10,7,z\n1,30,7,x\n3,30,7,x\n") + "standardize=true label_column=kind";
  const Floats expected = {0, 1, 0};
  Model trained = Echo(training + others);
  ASSERT_OK(trained.Train());
  ASSERT_OK(trained.Save(folder / "weights"));
  const std::string saved = folder / "weights";
  const char *source = saved.c_str();
  ASSERT_OK(nntc_model_convert_weights(Echo(""), &source, 1, (folder / "converted").c_str(), "qint8", 0));

  Model deployed = Echo(others + "label_column=kind", NNTC_INFERENCE);
  ASSERT_OK(deployed.Load({folder / "converted"}));
  EXPECT_EQ(Classes(deployed), (Strings{"x", "y", "z"}));
  EXPECT_OK(Read(deployed, NNTC_TEST_SET));
  EXPECT_EQ(rows.inputs, expected);
  EXPECT_EQ(rows.labels, Dims{2});
  EXPECT_EQ(deployed.Predict({{2, 30, 7}})[0], expected);
  EXPECT_EQ(Echo(training, NNTC_INFERENCE).Predict({{2, 30, 7}})[0], expected);
  const std::pair<const char *, std::string> files[] = {{"bare.csv", "2,30,7"},
                                                        {"labelled.txt", "kind a b c\nz 2 30 7"},
                                                        {"named.TSV", "c\tid\ta\tb\n7\tq\t2\t30"},
                                                        {"array.npy", Npy({{1, 3}, {2, 30, 7}})}};
  for (const auto &[name, bytes] : files) {
    EXPECT_OK(Predict(deployed, name, bytes));
    EXPECT_EQ(rows.inputs, expected) << name;
  }
  EXPECT_FAILS(Predict(deployed, "other.csv", "a,b,d\n2,30,7"), NNTC_BAD_DATA, "there is no column 'c'");
  Model unknown = Echo(Set("valid_set", "a,b,c,kind\n1,2,3,w\n"));
  ASSERT_OK(unknown.Load({saved}));
  EXPECT_FAILS(Read(unknown, NNTC_VALID_SET), NNTC_BAD_DATA, "unknown class 'w'");
}

TEST_F(Tables, AHeaderOfNumbersIsStatedOnce) {
  const std::string text = "400,450,500,7\n1,2,3,0\n4,5,6,1\n";
  Model model = Echo(Set("train_set", text) + "header_row=1" + Set("valid_set", text));
  EXPECT_EQ(model.Evaluate(NNTC_VALID_SET).samples, 2);
  for (const char *samples : {"500,450,400\n3,2,1", "1,2,3"}) {
    EXPECT_OK(Predict(model, "new.csv", samples));
    EXPECT_EQ(rows.inputs, (Floats{1, 2, 3}));
  }
}

TEST_F(Tables, FurtherTrainingKeepsKnownClassesInTheirPlaces) {
  Model first = Echo(Set("train_set", "4,5,6,m\n4,5,6,n\n"));
  ASSERT_OK(first.Train());
  ASSERT_OK(first.Save(folder / "weights"));
  const std::pair<const char *, Strings> runs[] = {
      {"n", {"m", "n"}}, {"a", {"m", "n", "a"}}, {"bna", {"b", "n", "a"}}, {"cba", {"a", "b", "c"}}};
  for (const auto &[letters, expected] : runs) {
    std::string text;
    for (const char *letter = letters; *letter; letter++) text += std::string("4,5,6,") + *letter + "\n";
    Model next = Echo(Set("train_set", text));
    ASSERT_OK(next.Load({folder / "weights"}));
    ASSERT_OK(next.Train());
    EXPECT_EQ(Classes(next), expected);
  }
}

TEST_F(Tables, WeightsThatNameAClassTwiceLeaveNoOtherWithoutAnOutput) {
  const std::string header = R"({"__metadata__":{"nntc.data":"{\"classes\":[\"m\",\"m\"]}"}})";
  Model model = Echo(Set("train_set", "4,5,6,m\n4,5,6,n\n"));
  ASSERT_OK(model.Load({folder.Write("weights", Framed(header))}));
  EXPECT_FAILS(model.Train(), NNTC_BAD_DATA, "the class 'm' twice");
}

TEST_F(Tables, TenTimesTheRowsTakeNoMoreMemoryAndAnyAllocationMayFail) {
  size_t bytes[2];
  for (int large : {0, 1}) {
    std::string text = kCleanTable;
    for (int i = 0; i < (large ? 1001 : 101); i++) text += kRows;
    context.bytes_granted = 0;
    ASSERT_OK(Echo(Set("train_set", text) + "standardize=true").Train());
    bytes[large] = context.bytes_granted;
  }
  EXPECT_EQ(bytes[0], bytes[1]);

  nntc_status status = NNTC_NO_MEMORY;
  for (int grants = 0; status == NNTC_NO_MEMORY; grants++) {
    context.grants_left = INT_MAX;
    Model model = Echo(Set("train_set", kCleanTable) + "standardize=true");
    context.grants_left = grants;
    status = model.Train();
    if (status == NNTC_OK) status = model.Save(folder / "weights");
    if (status == NNTC_OK) status = model.Load({folder / "weights"});
  }
  EXPECT_OK(status);
}

}  // namespace
