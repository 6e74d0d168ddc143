// Sliding windows over the rows of a table.
#include <random>
#include <set>

#include "test/nntrainer-c/data/table_fixture.h"

namespace {

using Windows = std::vector<Floats>;
using TableWindows = TableFixture;

const std::string kSensorLog =
    "run,x,y,label\n"
    "a,1,10,5\na,2,20,5\na,3,30,6\na,4,40,\na,5,50,7\n"
    "b,6,60,8\nb,7,70,8\n"
    "a,8,80,9\na,9,90,3\na,10,100,3\n";

TEST_F(TableWindows, StayWithinARecordingAndFollowTheStride) {
  const std::string table = Set("train_set", kSensorLog) + "recording_column=run window=3 ";
  const Samples strided = Read(Regression(table + "stride=2"));
  EXPECT_EQ(strided.inputs, (Windows{{1, 10, 2, 20, 3, 30}, {3, 30, 4, 40, 5, 50}, {8, 80, 9, 90, 10, 100}}));
  EXPECT_EQ(strided.labels, (Windows{{6}, {7}, {3}}));
  EXPECT_EQ(Read(Regression(table)).inputs, strided.inputs);
  EXPECT_THAT(log, testing::HasSubstr("windows skipped for lack of a label: 1"));
  EXPECT_EQ(Read(Regression(table + "window_label=majority")).labels, (Windows{{5}, {7}, {3}}));
  EXPECT_EQ(Read(Regression(table + "window_label=mean")).labels, (Windows{{16 / 3.f}, {6.5}, {5}}));
}

TEST_F(TableWindows, TheWeightsKeepTheRuleForAWindowsLabel) {
  Model trained =
      Regression(Set("train_set", kSensorLog) + "recording_column=run window=3 window_label=mean standardize=true");
  ASSERT_OK(trained.Train());
  const std::string test = "[out] unit=1" + Set("test_set", kSensorLog);
  EXPECT_EQ(Read(Deployed(trained, test), NNTC_TEST_SET).labels, (Windows{{16 / 3.f}, {6.5}, {5}}));
  EXPECT_EQ(Read(Deployed(trained, test + "window_label=last"), NNTC_TEST_SET).labels, (Windows{{6}, {7}, {3}}));
}

TEST_F(TableWindows, TheLayoutSuitsTheLayerThatReadsThem) {
  const std::string table = Set("train_set", kSensorLog) + "recording_column=run window=3 standardize=true";
  const Floats flat = Read(Regression(table)).inputs[0];
  const struct {
    const char *layer;
    Dims shape;
    std::vector<int> order;
  } readers[] = {{"type=conv1d filters=2 kernel_size=2 flatten=true", {2, 1, 3}, {0, 2, 4, 1, 3, 5}},
                 {"type=lstm unit=2", {1, 3, 2}, {0, 1, 2, 3, 4, 5}}};
  for (const auto &[layer, shape, order] : readers) {
    const std::string layers = std::string("[reader] ") + layer + " [out] unit=1";
    Model model = Compiled(Linear(layers + table));
    const nntc_shape actual = nntc_model_port(model, NNTC_PORT_INPUT, 0)->shape;
    EXPECT_EQ(Dims(actual.dims, actual.dims + actual.rank), shape);
    const Floats window = Read(model).inputs[0];
    for (int i = 0; i < 6; i++) EXPECT_EQ(window[i], flat[order[i]]);

    ASSERT_OK(model.Train());
    Model deployed = Deployed(model, layers);
    const Floats raw = {1, 10, 2, 20, 3, 30};
    Floats arranged;
    for (const int at : order) arranged.push_back(raw[at]);
    const Floats predictions = PredictFile(deployed, kSensorLog);
    ASSERT_EQ(predictions.size(), 4u);
    EXPECT_EQ(predictions[0], model.Predict({arranged})[0][0]);
    EXPECT_EQ(PredictRow(deployed, "1,10\n2,20\n3,30\n"), Floats{predictions[0]});
    EXPECT_EQ(PredictRow(deployed, "y,x\n10,1\n20,2\n30,3\n40,4"), Floats{predictions[1]});
    EXPECT_FAILS(TryRow(deployed, "1,10\n2,20"), NNTC_BAD_DATA, "a window needs 3 rows");
  }
}

TEST_F(TableWindows, AForecastTakesItsLabelsFromAfterTheWindow) {
  const std::string table = Set("train_set", "x,level\n1,10\n2,20\n3,30\n4,40\n5,50\n") + "window=2 horizon=2 ";
  Model model = Regression(table + "[Optimizer] learning_rate=1e-6");
  EXPECT_EQ(Read(model).inputs, (Windows{{1, 10, 2, 20}, {2, 20, 3, 30}}));
  EXPECT_EQ(Read(model).labels, (Windows{{40}, {50}}));
  EXPECT_EQ(Read(Regression(table + "[out] unit=2")).labels, (Windows{{30, 40}, {40, 50}}));
  EXPECT_EQ(Read(Regression(table + "label_column=level ignore_columns=level")).inputs, (Windows{{1, 2}, {2, 3}}));
  EXPECT_EQ(Read(Regression(Set("valid_set", "7\n8\n9\n") + Set("train_set", "1\n2\n3\n") + "window=2 horizon=1"),
                 NNTC_VALID_SET)
                .labels,
            Windows{{9}});
  ASSERT_OK(model.Train());
  Model deployed = Deployed(model);
  EXPECT_EQ(PredictFile(deployed, "x,level\n4,40\n5,50\n"), model.Predict({{4, 40, 5, 50}})[0]);
}

// The input and the label of each row are its number, so a sample shows which rows it used.
TEST_F(TableWindows, NoRowIsInBothTrainingAndHeldOutWindows) {
  for (uint32_t seed = 0; seed < 40; seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    const int window = 1 + random() % 6, stride = 1 + random() % 3, horizon = random() % 2 * (random() % 4);
    const int recordings = seed % 2 ? 1 + random() % 3 : 20, longest = seed % 2 ? 300 : 10;
    std::string text = "run,x,label\n";
    std::vector<int> recording_of;
    for (int run = 0; run < recordings; run++) {
      for (int left = longest + random() % longest; left; left--) {
        const std::string row = std::to_string(recording_of.size());
        text += std::to_string(run % 2) + "," + row + "," + row + "\n";
        recording_of.push_back(run);
      }
    }
    Model model = Regression(Set("train_set", text) + "recording_column=run window=" + std::to_string(window) +
                             " stride=" + std::to_string(stride) + " horizon=" + std::to_string(horizon) +
                             " [Model] hold_out=0.25 seed=" + std::to_string(seed + 1));
    const auto [training, held] = ReadBothSides(model);
    std::set<int> rows[2];
    for (const Samples *side : {&training, &held}) {
      for (size_t i = 0; i < side->inputs.size(); i++) {
        const int first = int(side->inputs[i].front()), last = int(side->labels[i][0]);
        EXPECT_EQ(last - first, window - 1 + horizon);
        EXPECT_EQ(recording_of[first], recording_of[last]);
        for (int row = first; row <= last; row++) rows[side == &held].insert(row);
      }
    }
    for (const int row : rows[1]) EXPECT_EQ(rows[0].count(row), 0u) << "row " << row;
    EXPECT_NEAR(double(rows[1].size()) / double(rows[0].size() + rows[1].size()), 0.25, 0.12);
  }
}

TEST_F(TableWindows, StatisticsLeaveOutTheHeldOutEnd) {
  Model model = Regression(Set("train_set", "1\n3\n1\n3\n1\n3\n100\n100\n") +
                           "window=1 horizon=1 standardize=true [Model] hold_out=0.25");
  const auto [training, held] = ReadBothSides(model);
  EXPECT_EQ(training.inputs, (Windows{{-1}, {1}, {-1}, {1}, {-1}}));
  EXPECT_EQ(held.inputs, Windows{{98}});
}

TEST_F(TableWindows, MistakesAreNamed) {
  const std::string table = Set("train_set", kSensorLog) + "recording_column=run ";
  EXPECT_FAILS(Try(table), NNTC_BAD_MODEL, "need the key 'window'");
  EXPECT_FAILS(Try(table + "window=6"), NNTC_BAD_DATA, "a window needs 6 rows of one recording");
  EXPECT_FAILS(Try(table + "window=2 recording_column=rum"), NNTC_BAD_DATA,
               "recording_column: there is no column 'rum'");
  EXPECT_FAILS(Try(table + "window=2 horizon=1 window_label=mean"), NNTC_BAD_MODEL, "window_label");
  EXPECT_FAILS(Try(table + "window=2 [in] input_shape=5"), NNTC_BAD_DATA, "a sample has 4 elements");
  EXPECT_FAILS(Try(Set("train_set", "1,2\n3,4\n5,6\n") + "window=2 [Model] hold_out=0.3"), NNTC_BAD_DATA,
               "too few to hold out");
}

TEST_F(TableWindows, TenTimesTheRowsTakeNoMoreMemory) {
  size_t bytes[2];
  for (const int large : {0, 1}) {
    std::string text = "run,when,x,kind,label\n";
    for (int i = 0; i < (large ? 20000 : 2000); i++) {
      text += std::to_string(i / 5 % 10) + ",2024-01-1" + std::to_string(i % 10) + (i % 3 ? ",1.5,u,2\n" : ",,v,3\n");
    }
    context.bytes_granted = 0;
    Model model =
        Regression(Set("train_set", text) + "recording_column=run window=5 [Model] hold_out=0.2 batch_size=40");
    ASSERT_OK(model.Train());
    bytes[large] = context.bytes_granted;
  }
  EXPECT_EQ(bytes[0], bytes[1]);
}

}  // namespace
