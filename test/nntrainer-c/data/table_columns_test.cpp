// Columns of categories, dates and missing cells, standardized targets, and predicting from raw rows.
#include <cmath>
#include <ctime>
#include <random>

#include "test/nntrainer-c/data/table_fixture.h"

namespace {

using testing::HasSubstr;
using TableRows = std::vector<Floats>;
using TableColumns = TableFixture;

const std::string kMixedTable =
    "id,size,city,ok,price\n"
    "a1,1,Oslo,True,10\n"
    "a2,NA,Bern,FALSE,20\n"
    "a3,5,,true,30\n"
    "a4,6,Oslo,?,40\n"
    "a5,9,Rome,False,\n";
const std::string kMixedKeys = "label_column=price ignore_columns=id ";

TEST_F(TableColumns, CategoriesAreOneHotAndMissingCellsAreFilled) {
  Model model = Regression(Set("train_set", kMixedTable) + kMixedKeys +
                           Set("test_set", "price;ok;city;size\n1;null;Rome;-\n2;true;OSLO.;2\n"));
  const float mostly = 2 / 3.f;
  EXPECT_EQ(Read(model).inputs, (TableRows{{1, 0, 1, 1}, {4, 1, 0, 0}, {5, 0, 1, 1}, {6, 0, 1, mostly}}));
  EXPECT_THAT(log, HasSubstr("train_set.csv: missing cells filled in: 3, with 1 in column 2 (size); rows skipped for "
                             "lack of a label: 1\n"));
  EXPECT_EQ(Read(model, NNTC_TEST_SET).inputs, (TableRows{{4, 0, 0, mostly}, {2, 0, 1, 1}}));
  EXPECT_THAT(log, HasSubstr("cells of unknown categories: 1, first 'Rome' in column 3 (city)"));
}

TEST_F(TableColumns, StandardizingLeavesCategoriesAloneAndCountsFilledCells) {
  const TableRows rows = Read(Regression(Set("train_set", kMixedTable) + kMixedKeys + "standardize=true")).inputs;
  const float deviation = std::sqrt((9 + 0 + 1 + 4) / 4.f);
  EXPECT_FLOAT_EQ(rows[0][0], -3 / deviation);
  EXPECT_EQ(Floats(rows[1].begin(), rows[1].begin() + 3), (Floats{0, 1, 0}));
}

TEST_F(TableColumns, HeldOutRowsShapeNoStatisticAndNoVocabulary) {
  for (int seed = 1; seed <= 10; seed++) {
    SCOPED_TRACE(seed);
    std::string text = "x,name,label\n";
    for (int i = 0; i < 10; i++)
      text += std::to_string(i * i) + ",n" + std::to_string(i) + "," + std::to_string(i) + "\n";
    Model model =
        Regression(Set("train_set", text) + "standardize=true [Model] hold_out=0.3 seed=" + std::to_string(seed));
    const auto [training, held] = ReadBothSides(model);
    ASSERT_EQ(held.inputs.size(), 3u);
    double sum = 0, squares = 0, targets = 0;
    for (const Floats &row : training.inputs) {
      sum += row[0];
      squares += row[0] * row[0];
    }
    for (const Floats &label : training.labels) targets += label[0];
    EXPECT_NEAR(sum, 0, 1e-5);
    EXPECT_NEAR(squares, 7, 1e-5);
    for (const Floats &row : held.inputs) EXPECT_EQ(Floats(row.begin() + 1, row.end()), Floats(7, 0));
    EXPECT_NEAR(nntc_compiled(model)->store->schema.target_mean.items[0], targets / 7, 1e-9);
  }
}

const std::string kBesideEmbedding =
    "[lookup] type=embedding input_shape=2 in_dim=7 out_dim=2 flatten=true [both] type=concat axis=3 "
    "input_layers=in,lookup [out] unit=1 [Model] input_layers=in,lookup";

TEST_F(TableColumns, CategoriesFeedAnEmbeddingBesideNumbers) {
  const std::string table = Set("train_set", "city,x,zip,label\nOslo,1,20,5\nBern,3,10.0,6\nOslo,1,10,7\nRome,3,,8\n");
  const std::string later = Set("test_set", "city,x,zip,label\nLima,3,30,0\n");
  for (const char *keys : {"categorical_columns=zip", "embedding_columns=city,zip"}) {
    Model model = Compiled(Linear(kBesideEmbedding + table + keys + " standardize=true" + later));
    EXPECT_EQ(Read(model).inputs, (TableRows{{-1, 2, 6}, {1, 1, 5}, {-1, 2, 5}, {1, 3, 5}}));
    EXPECT_EQ(Read(model, NNTC_TEST_SET).inputs, (TableRows{{1, 0, 4}}));
    ASSERT_OK(model.Train());
    Model deployed = Deployed(model, kBesideEmbedding);
    EXPECT_EQ(PredictRow(deployed, "Bern,3,20"), model.Predict({{3}, {1, 6}})[0]);
  }
  Model small = Compiled(Linear(kBesideEmbedding + table + "categorical_columns=zip [lookup] in_dim=3"));
  EXPECT_FAILS(small.Train(), NNTC_BAD_MODEL, "needs in_dim = 7");
  EXPECT_FAILS(TryCompiling(Linear(kBesideEmbedding + table + "embedding_columns=city")), NNTC_BAD_MODEL,
               "lists 1 columns, but the embeddings take 2");
}

std::string Strftime(const char *format, time_t seconds) {
  char text[80];
  std::tm parts;
  return std::string(text, std::strftime(text, sizeof text, format, gmtime_r(&seconds, &parts)));
}

TEST_F(TableColumns, EverySpellingOfADateGivesItsPlaceInTheRangeAndInEachCycle) {
  std::mt19937 random(1);
  std::vector<time_t> times(40);
  for (time_t &time : times) time = time_t{60} * (random() % 30000000);
  const struct {
    const char *format;
    int unit;
  } spellings[] = {{"%F", 86400},
                   {"%Y/%m/%d", 86400},
                   {"%d/%m/%Y", 86400},
                   {"%-m/%-d/%Y", 86400},
                   {"%d.%m.%Y", 86400},
                   {"%d %b %Y", 86400},
                   {"%B %-d, %Y", 86400},
                   {"%d-%b-%y", 86400},
                   {"%m/%d/%y", 86400},
                   {"%y-%m-%d", 86400},
                   {"%F 00:00:00", 86400},
                   {"%F %T", 60},
                   {"%FT%T.000Z", 60},
                   {"%FT%T-05:00", 60},
                   {"%m/%d/%Y %-I:%M %p", 60},
                   {"%d.%m.%y %R", 60},
                   {"%a, %d %b %Y %T GMT", 60},
                   {"%a %b %e %T %Y", 60},
                   {"%d/%b/%Y:%T +0100", 60}};
  for (const auto &[format, unit] : spellings) {
    SCOPED_TRACE(format);
    std::string text = "when,label\n";
    for (size_t i = 0; i < times.size(); i++)
      text += "\"" + Strftime(format, times[i]) + "\"," + std::to_string(i) + "\n";
    const TableRows rows = Read(Regression(Set("train_set", text))).inputs;
    const auto truncated = [step = unit](time_t time) { return double(time - time % step); };
    const double first = truncated(*std::min_element(times.begin(), times.end()));
    const double last = truncated(*std::max_element(times.begin(), times.end()));
    for (size_t i = 0; i < times.size(); i++) {
      const double t = truncated(times[i]);
      Floats expected = {float(2 * (t - first) / (last - first) - 1)};
      for (const double days : {7.0, 365.2425, 1.0}) {
        if (days * 86400 == unit) continue;
        expected.push_back(float(std::sin(2 * M_PI * t / 86400 / days)));
        expected.push_back(float(std::cos(2 * M_PI * t / 86400 / days)));
      }
      EXPECT_THAT(rows[i], testing::Pointwise(testing::FloatNear(1e-6f), expected));
    }
  }
}

TEST_F(TableColumns, DatesBeyondThoseOfTrainingStayInRange) {
  Model model = Regression(Set("train_set", "day,time,label\n13/01/2024,06:00,1\n15/01/2024,6:00 PM,2\n") +
                           Set("test_set", "day,time,label\n01/02/2024,12:00 AM,1\n02/01/2024,,1\n"));
  EXPECT_NEAR(Read(model).inputs[1][5], -1, 1e-6);
  EXPECT_EQ(Read(model, NNTC_TEST_SET).inputs, (TableRows{{1, 0, 0, 0, 0, 0, 1}, {-1, 0, 0, 0, 0, 0, 0}}));
}

TEST_F(TableColumns, AnAmbiguousOrderOfDayAndMonthNeedsTheKey) {
  const std::string table = Set("train_set", "day,label\n01/02/2024,1\n02/01/2024,2\n");
  EXPECT_FAILS(Try(table), NNTC_BAD_DATA,
               "row 2, column 1 (day): no date shows the order of day and month; set date_order");
  EXPECT_EQ(Read(Regression(table + "date_order=day_first")).inputs[0][0], 1);
  EXPECT_EQ(Read(Regression(table + "date_order=month_first")).inputs[0][0], -1);
}

// Each row is the pattern with its number in place of each #.
std::string NumberedRows(const std::string &pattern, int count) {
  std::string text;
  for (int i = 1; i <= count; i++) {
    for (const char c : pattern) text += c == '#' ? std::to_string(i) : std::string(1, c);
  }
  return text;
}

TEST_F(TableColumns, BadColumnsAreNamed) {
  const std::string ordinary = NumberedRows("#.5,#\n", 30);
  const struct {
    std::string text;
    const char *cause, *keys = "";
  } mistakes[] = {
      {"id,name,x,mail,y\n" + NumberedRows("#,Ann the #th,#.5,a#@b.org,#\n", 30),
       "set ignore_columns = id, name, mail;"},
      {"name,y\n" + NumberedRows("n#,1\nn#,2\nn#,3\n", 1500), "set ignore_columns = name;"},
      {"name,y\n" + NumberedRows("n#,1\n", 1500), "column 1 (name) has over 1000 categories", "categorical_columns=1"},
      {"x,y\n" + ordinary + "1O.5,1\n", "row 32, column 1 (x): '1O.5' is not a number"},
      {"x,y\n" + NumberedRows("1,#\n0,#\n", 30) + "l,1\n", "row 62, column 1 (x): 'l' is not a number"},
      {"x,y\n" + ordinary + "inf,1\n", "row 32, column 1 (x): 'inf' is not a number"},
      {"x,y\n1.5 kg,1\n2.5 kg,2\n", "row 2, column 1 (x): '1.5 kg' is not a number"},
      {"x,y\n$15,1\n\u20ac25,2\n", "row 3, column 1 (x): '\u20ac25' is in another currency"},
      {"x;y\n$1.500;1\n$2.000;2\n", "row 2: the point in '$1.500' may group thousands"},
      {"id,y\n" + NumberedRows("#-VHVEG,#\n", 30), "set ignore_columns = id;"},
      {"x,y\n\"1,20.5\",1\n\"2,300.5\",2\n7.5,3\n", "row 2, column 1 (x): '1,20.5' is not a number"},
      {"x;y\n1,200.5;1\n2.300,5;2\n", "row 3, column 1 (x): '2.300,5' has a comma"},
      {"x;y\n1.200.5;1\n2;2\n3;3\n", "row 2, column 1 (x): '1.200.5' is not a number"},
      {"x,y\nkg,m\n" + ordinary, "row 2, column 1 (x): 'kg' is not a number; set header_row"},
      {"x,y\n2024-01-05,1\n2023-02-29,2\n2024-02-29,3\n", "row 3, column 1 (x): '2023-02-29' is not a date"},
      {"x,y\n13/01/2024,1\n01/13/2024,2\n", "row 3, column 1 (x): '01/13/2024' is not a date under date_order = day"},
      {"x,z,y\n1,,1\n2,NA,2\n", "column 2 (z) has no values"},
      {"x,y\n1,\n2,NA\n", "no row has a label in column 2 (y)"},
      {"x,y\na,1\nb,2\n", "a sample has 2 elements, but the model takes 1; column 1 (x) gives 2", "[in] input_shape=1"},
      {"x,y\n1,2\n3,4\n", "categorical_columns: 'y' is not an input", "categorical_columns=y"},
  };
  for (const auto &[text, cause, keys] : mistakes) {
    EXPECT_FAILS(Try(Set("train_set", text) + keys), NNTC_BAD_DATA, cause);
    EXPECT_THAT(nntc_last_error(), HasSubstr("train_set.csv: "));
  }
}

TEST_F(TableColumns, DialectsOfWellKnownTablesAreRead) {
  const struct {
    std::string text;
    size_t samples;
    Floats first;
  } tables[] = {
      {"\"a\",\"b\",\"y\"\n\"1\",0.5,2,7\n\"2\",1.5,NA,8\n", 2, {0.5, 2}},
      {"mpg cyl y\n\"Mazda RX4\" 21 6 1\n\"Fiat 128\" 32.4 4 2\n", 2, {21, 6}},
      {"\"\",\"mpg\",\"y\"\n\"Mazda RX4\",21,1\n\"Fiat 128\",32.4,2\n", 2, {21}},
      {",c,y\n0,u,1\n1,v,2\n", 2, {1, 0}},
      {"doors,y\n" + NumberedRows("2,#\n4,#\n5more,#\n", 4), 12, {1, 0, 0}},
      {"class_of,y\n" + NumberedRows("1st,#\n2nd,#\n", 4), 8, {1, 0}},
      {"style,y\n" + NumberedRows("1Story,#\n1.5Fin,#\n", 4), 8, {0, 1}},
      {"18.0   8   307.0\t1\n15.0   8   ?    \t2\n", 2, {18, 8, 307}},
      {"33,-0.5,1.5;\n33,0.25,2.5;\n", 2, {33, -0.5}},
      {"33,-0.5,1.5;\n33,0.25,2.5,;\n", 2, {33, -0.5}},
      {"a,b,y\n\"-$1,200.50\",12.5%,1\n$3,50 %,2\n", 2, {-1200.5, 0.125}},
      {"Time;CO;AH;;\n00.00.00;2,6;0,75;;\n19.00.00;2;0,72;;\n;;;;\n", 2, {0, 1, 2.6}},
      {"age,y\n10-19,1\n20-29,2\n", 2, {1, 0}},
      {"pool,y\nNone,1\nGood,2\n", 2, {0, 1}},
      {"39, State-gov, 1\n50, ?, 2\n38, Private, 3\n", 3, {39, 0, 1}},
      {"name,y\nu,1\nv,2\nTotal,3\n", 2, {1, 0}},
      {"month,y\n1949-01,112\n1949-02,118\n", 2, {-1}},
  };
  for (const auto &[text, samples, first] : tables) {
    SCOPED_TRACE(text);
    const TableRows rows = Read(Regression(Set("train_set", text))).inputs;
    EXPECT_EQ(rows.size(), samples);
    EXPECT_EQ(Floats(rows[0].begin(), rows[0].begin() + std::min(rows[0].size(), first.size())), first);
    EXPECT_TRUE(rows[0].size() == first.size() || text[0] == 'm');
  }
  const std::string classifier = "[out] unit=2 [Model] loss=cross";
  EXPECT_EQ(Read(Regression(Set("train_set", "x,s,p\nb,s,e\nx,y,e\nx,s,p\n") + classifier)).inputs.size(), 4u);
  EXPECT_EQ(Read(Regression(Set("train_set", "cap,top,kind\nb,s,e\nx,y,p\n") + classifier)).inputs.size(), 2u);
  EXPECT_EQ(Read(Regression(Set("train_set", "x,y\n1,True\n2,FALSE\n3,TRUE\n") + classifier)).labels,
            (TableRows{{1}, {0}, {1}}));
  EXPECT_EQ(Read(Regression(Set("train_set", "x,y\n1,null\n2,walk\n") + "classes=walk,null " + classifier)).labels,
            (TableRows{{1}, {0}}));
}

TEST_F(TableColumns, ThousandsAreReadWhereTheFileOrTheKeyShowsHowTheyAreGrouped) {
  const std::pair<const char *, const char *> spellings[] = {{"1,234.5;1\n-2,000;2\n1,000,000;3", ""},
                                                             {"1.234,5;1\n\u22122.000;2\n1.000.000;3", ""},
                                                             {"1\u00a0234,5;1\n-2 000;2\n1\u202f000\u202f000;3", ""},
                                                             {"1'234.5;1\n-2'000;2\n1e6;3", ""},
                                                             {"1234.5;1\n-2,000;2\n1000000;3", "decimal_mark=point"}};
  for (const auto &[text, keys] : spellings) {
    EXPECT_EQ(Read(Regression(Set("train_set", text) + keys)).inputs, (TableRows{{1234.5}, {-2000}, {1e6}})) << text;
  }
}

TEST_F(TableColumns, AnAccentIsTheSameInEitherUnicodeForm) {
  nntc_text_buffer buffer;
  if (nntc_normalize("e\u0301", &buffer)[0] == 'e') GTEST_SKIP() << "built without utf8proc";
  Model model =
      Regression(Set("train_set", "cit\u00e9,qualite\u0301\nN\u00eemes,m\u00fbr\nNi\u0302mes,vert\nOslo,mu\u0302r\n") +
                 "label_column=qualit\u00e9 [out] unit=2 [Model] loss=cross" +
                 Set("test_set", "cite\u0301,qualit\u00e9\nNi\u0302mes,mu\u0302r\n"));
  EXPECT_EQ(Read(model).inputs, (TableRows{{1, 0}, {1, 0}, {0, 1}}));
  EXPECT_EQ(Read(model).labels, (TableRows{{0}, {1}, {0}}));
  EXPECT_EQ(Read(model, NNTC_TEST_SET).inputs, (TableRows{{1, 0}}));
}

TEST_F(TableColumns, ARawRowPredictsAsItsEncodedNumbersDo) {
  Model trained = Regression(Set("train_set", kMixedTable) + kMixedKeys + "standardize=true");
  ASSERT_OK(trained.Train());
  Model model = Deployed(trained);
  const Floats expected = trained.Predict({{4, 1, 0, 1}})[0];
  for (const char *row : {",Bern,True", "4;Bern;1\n", "NA\tbern\ttrue\r\n", "a;b,4,Bern,True", "z,?,\"Bern\",True,",
                          "z,4,Bern,True,9", "ok,note,city,size\nTrue,x,Bern,\n"}) {
    EXPECT_EQ(PredictRow(model, row), expected) << row;
  }
  EXPECT_EQ(PredictRow(model, "4,Bern,"), trained.Predict({{4, 1, 0, 2 / 3.f}})[0]);
  EXPECT_EQ(PredictRow(model, ",Lima,"), trained.Predict({{4, 0, 0, 2 / 3.f}})[0]);
  EXPECT_EQ(PredictFile(model, "z,4,Bern,True\n"), expected);
  EXPECT_FAILS(TryRow(model, "x,Bern,True"), NNTC_BAD_DATA, "column 1: 'x' is not a number");
  EXPECT_FAILS(TryRow(model, "4,Bern"), NNTC_BAD_DATA, "the model takes 3");
  EXPECT_FAILS(TryRow(model, "4,Bern,1\n5,Oslo,0"), NNTC_BAD_DATA, "2 rows of data");
  EXPECT_FAILS(TryRow(model, ""), NNTC_BAD_DATA, "no samples");
}

TEST_F(TableColumns, TheWeightsKnowWhichColumnIsTheLabel) {
  const struct {
    const char *training, *keys, *test;
  } cases[] = {
      {"a,price,id\n1,10,7\n2,20,9\n", "label_column=price ignore_columns=id", "price,a,id\n30,3,8\n"},
      {"a,price\n1,10\n2,20\n", "", "price,a,target\n30,3,8\n"},
      {"10,1\n20,2\n", "label_column=1", "30,3\n"},
      {"price,a\n10,1\n20,2\n", "label_column=price", "30,3\n"},
      {"price,a\n10,1\n20,2\n", "label_column=price", "a,cost\n3,30\n"},
  };
  for (const auto &[training, keys, test] : cases) {
    SCOPED_TRACE(test);
    Model trained = Regression(Set("train_set", training) + keys);
    ASSERT_OK(trained.Train());
    log.clear();
    const Samples samples = Read(Deployed(trained, "[out] unit=1" + Set("test_set", test)), NNTC_TEST_SET);
    EXPECT_EQ(samples.inputs, (TableRows{{3}}));
    EXPECT_EQ(samples.labels, (TableRows{{30}}));
  }
  EXPECT_THAT(log, HasSubstr("the label is column 2, cost"));
}

TEST_F(TableColumns, TheDecimalMarkOfTrainingSettlesARowThatIsAmbiguousAlone) {
  Model points = Regression(Set("train_set", "acid;density;y\n7.4;0.9978;5\n7;1.001;6\n"));
  ASSERT_OK(points.Train());
  Model model = Deployed(points);
  EXPECT_EQ(PredictRow(model, "7;1.001"), points.Predict({{7, 1.001f}})[0]);
  Model commas = Regression(Set("train_set", "acid;density;y\n7,4;0,9978;5\n7;1,001;6\n"));
  ASSERT_OK(commas.Train());
  EXPECT_EQ(PredictRow(commas, "7\t1,001"), commas.Predict({{7, 1.001f}})[0]);
  EXPECT_FAILS(TryRow(commas, "7;1.001"), NNTC_BAD_DATA, "may group thousands");
}

TEST_F(TableColumns, AddingOutputsKeepsTheTargetsUnits) {
  Model model = Regression(Set("train_set", "x,y\n1,1000\n2,3000\n") + "standardize=true");
  ASSERT_OK(model.Train());
  const float before = model.Predict({{2}})[0][0];
  ASSERT_GT(before, 100);
  ASSERT_OK(nntc_model_add_classes(model, "out", 1));
  EXPECT_THAT(model.Predict({{2}})[0], testing::Pointwise(testing::FloatNear(0.01f), Floats{before, before}));
}

TEST_F(TableColumns, TargetsAreLearnedInDeviationsAndReportedInTheirOwnUnits) {
  std::string text = "x,price,rate\n";
  std::mt19937 random(2);
  Floats xs, targets;
  for (int i = 0; i < 64; i++) {
    xs.push_back(float(random() % 100));
    targets.push_back(200000 + 3000 * xs.back() + float(random() % 1000));
    targets.push_back((100 - xs.back()) / 64);
    text += std::to_string(xs.back()) + "," + std::to_string(targets[size_t{2} * i]) + "," +
            std::to_string(targets[2 * i + 1]) + "\n";
  }
  for (const std::string loss : {"mse", "l1"}) {
    Model model = Regression(Set("train_set", text) + "standardize=true label_column=price,rate [out] unit=2 " +
                             "[Optimizer] learning_rate=0.02 [Model] epochs=100 batch_size=8 loss=" + loss);
    ASSERT_OK(model.Train());
    const Floats predicted = Deployed(model, "[out] unit=2").Predict({xs})[0];
    double sum = 0;
    for (size_t i = 0; i < targets.size(); i++) {
      EXPECT_NEAR(predicted[i], targets[i], i % 2 ? 0.05 : 8000);
      sum += std::pow(std::abs(predicted[i] - targets[i]), loss == "mse" ? 2 : 1);
    }
    EXPECT_NEAR(model.Evaluate(NNTC_TRAIN_SET).loss, sum / 128, 1e-3 * sum / 128);
  }
}

void SetSlope(Model &model, float slope) {
  const float bias = 0;
  ASSERT_OK(nntc_model_set_weight(model, "out.weight", &slope, 1));
  ASSERT_OK(nntc_model_set_weight(model, "out.bias", &bias, 1));
}

TEST_F(TableColumns, AStepOnArraysTakesAndReportsTheTargetsOwnUnits) {
  Model model = Regression(Set("train_set", "x,y\n1,1000\n3,3000\n") + "standardize=true");
  SetSlope(model, 0.5);
  EXPECT_EQ(model.Predict({{3}})[0], Floats{2500});
  EXPECT_FLOAT_EQ(model.Step({{3}}, {{3000}}), 500 * 500);
}

TEST_F(TableColumns, WeightsThatKnowNoScaleAndBoundedOutputsKeepTheirUnits) {
  const std::string table = Set("train_set", "x,y\n1,0.25\n3,0.75\n") + "standardize=true";
  const NamedArrays weights = {{"out.weight", {{1, 1}, {2}}}, {"out.bias", {{1}, {0}}}};
  Model foreign = Regression(table);
  ASSERT_OK(foreign.Load({folder.Write("foreign", Safetensors(weights))}));
  EXPECT_EQ(foreign.Predict({{3}})[0], Floats{2});
  Model bounded = Regression(table + " [out] activation=sigmoid");
  SetSlope(bounded, 2);
  EXPECT_EQ(bounded.Predict({{2}})[0], Floats{0.5});
  Model positive = Regression(table + " [out] activation=relu");
  SetSlope(positive, 2);
  EXPECT_EQ(positive.Predict({{1}})[0], Floats{0});
}

TEST_F(TableColumns, TheEntriesCopyTheEncodingAndTheTargetsScale) {
  Model trained = Regression(Set("train_set", kMixedTable) + kMixedKeys + "standardize=true");
  ASSERT_OK(trained.Train());
  Model copy = Regression("[in] input_shape=4", NNTC_INFERENCE);
  for (size_t i = 0; const nntc_entry_info *entry = nntc_model_entry(trained, i); i++) {
    const std::string name = entry->name;
    size_t bytes;
    ASSERT_OK(nntc_model_get_entry(trained, name.c_str(), nullptr, 0, &bytes));
    std::vector<double> data(bytes / sizeof(double) + 1);
    ASSERT_OK(nntc_model_get_entry(trained, name.c_str(), data.data(), bytes, &bytes));
    ASSERT_OK(nntc_model_set_entry(copy, name.c_str(), data.data(), bytes));
  }
  EXPECT_EQ(PredictRow(copy, "city,size,ok\nBern,,True"), PredictRow(trained, ",Bern,True"));
  const std::string narrow = R"({"file_columns":2,"inputs":[{"type":"number","position":0}]})";
  EXPECT_FAILS(nntc_model_set_entry(copy, "table_encoding", narrow.c_str(), narrow.size() + 1), NNTC_BAD_CALL,
               "1 elements");
  for (const std::string inputs :
       {R"({"type":"number","position":2})", R"({"type":"one_hot","fill":1,"categories":["a"]})",
        R"({"type":"number"},{"type":"number"})", R"({"type":"other"})", ""}) {
    const std::string text = R"({"file_columns":2,"inputs":[)" + inputs + "]}";
    EXPECT_FAILS(nntc_model_set_entry(copy, "table_encoding", text.c_str(), text.size() + 1), NNTC_BAD_DATA,
                 "malformed");
  }
}

TEST_F(TableColumns, OnlyAFileThatOlderReleasesWouldMisreadHasVersionFour) {
  const std::pair<std::string, int> tables[] = {
      {"1,2\n3,4\n\n", 1}, {"1,2\n3,4\nstandardize=true", 4}, {"x,y\na,2\nb,4\n", 4}, {"1,2\n3,4\nwindow=2", 4}};
  for (const auto &[text, version] : tables) {
    const size_t end = text.rfind('\n');
    Model model = Regression(Set("train_set", text.substr(0, end)) + text.substr(end + 1));
    ASSERT_OK(model.Train());
    ASSERT_OK(model.Save(folder / "weights"));
    nntc_weight_file *file;
    ASSERT_OK(nntc_weight_file_open(nullptr, (folder / "weights").c_str(), &file));
    EXPECT_EQ(nntc_weight_file_describe(file)->format_version, version) << text;
    nntc_weight_file_close(file);
  }
  EXPECT_FAILS(Regression(Set("train_set", "x,y\na,2\nb,4\n")).Save(folder / "w.bin"), NNTC_BAD_CALL, "cannot hold");
}

// The expected values were worked out from the file's weights and metadata in Python.
TEST_F(TableColumns, AStoredFileOfVersionFourGivesTheSameResults) {
  Model model(&context);
  model.Set("[Model] threads=1 [level] type=fully_connected unit=1");
  ASSERT_OK(nntc_model_compile(model, NNTC_INFERENCE));
  ASSERT_OK(model.Load({NNTC_SOURCE_DIR "/test/api/formats/encoded/version4.safetensors"}));
  EXPECT_NEAR(PredictRow(model, "13/01/2024 06:00,1.5,Oslo,True,1000\n14/01/2024 07:30,NA,Bern,False,1400")[0], 707.130,
              0.01);
  EXPECT_NEAR(PredictRow(model, "7,01/02/2024 12:00,3,,,2000\n7,2025-06-01,1,Lima,True,900")[0], 1270.676, 0.01);
}

TEST_F(TableColumns, AnyAllocationMayFail) {
  nntc_status status = NNTC_NO_MEMORY;
  const std::string words =
      Linear("[out] unit=1" + Set("train_set", kMixedTable) + kMixedKeys + "standardize=true window=2");
  for (int grants = 0; status == NNTC_NO_MEMORY; grants++) {
    context.grants_left = INT_MAX;
    Model model(&context);
    model.Set(words);
    context.grants_left = grants;
    status = nntc_model_compile(model, NNTC_TRAINING);
    if (status == NNTC_OK) status = model.Train();
    if (status == NNTC_OK) status = TryRow(model, "1,Oslo,1\n2,Bern,0");
  }
  EXPECT_OK(status);
}

}  // namespace
