// NNTrainer's older sections, backbones and data files, each against the plain description that it stands for.
#include <sys/stat.h>

#include <cmath>

#include "test/support/limited_context.h"
#include "test/support/model.h"
#include "test/support/tensors.h"

namespace {

using testing::HasSubstr;

class Sections : public testing::Test {
 protected:
  void SetUp() override {
    std::string records;
    for (int sample = 0; sample < 5; sample++) {
      records.append(reinterpret_cast<const char *>(&inputs.values[sample * 3L]), 3 * sizeof(float));
      records.append(reinterpret_cast<const char *>(&labels.values[sample * 2L]), 2 * sizeof(float));
    }
    folder.Write("data.dat", records);
  }
  Model Read(const std::string &words, const std::string &overrides = "") {
    Model model(context);
    Must(nntc_model_read_ini(model, folder.Write("model.ini", IniText(words)).c_str()));
    model.Set(overrides);
    return model;
  }
  static NamedArrays Trained(Model model) {
    model.Compile();
    Must(model.Train());
    return model.Weights();
  }
  std::string Written(const Model &model, const std::string &name = "written.ini") {
    Must(nntc_model_write_ini(model, (folder / name).c_str()));
    std::string words;
    for (const char c : folder.Read(name)) {
      if (c != ' ' && (c != '\n' || words.back() != ' ')) words += c == '\n' ? ' ' : c;
    }
    return words;
  }

  const TempFolder folder;
  LoggingContext context;
  const Array inputs = RandomArray({5, 3}, 1), labels = RandomArray({5, 2}, 2);
  const std::string kModel = "[Model] loss=mse batch_size=2 epochs=2 ", kData = " [train_set] type=file path=data.dat ",
                    kLayer = " [fc] type=fully_connected input_shape=3 unit=2 ";
};

TEST_F(Sections, OlderSpellingsTrainAsTheUsualOnesDo) {
  const std::string adam = " [Optimizer] type=adam learning_rate=0.1 beta1=0.5 ",
                    arrays = Dataset(folder, "train_set", inputs, labels);
  const std::pair<std::string, std::string> cases[] = {
      {adam + kData, adam},
      {adam + "[DataSet] TrainData=data.dat BufferSize=9 LabelData=labels.dat", adam},
      {adam + "[DataSet] TrainData=absent.dat" + kData, adam},
      {"[Optimizers] learning_rate=0.1 beta1=0.5" + kData, adam},
      {"optimizer=adam learning_rate=0.1 beta1=0.5" + kData, adam},
      {"optimizer=sgd learning_rate=1 decay_rate=0.5 decay_steps=2 beta1=0.9" + kData,
       "[Optimizer] type=sgd [LearningRateScheduler] type=exponential learning_rate=1 decay_rate=0.5 decay_steps=2"},
      {"learning_rate=5 memory_swap=false memory_swap_path=. memory_swap_lookahead=1 tensor_type=FP32" + adam + kData,
       adam},
      {"type=NeuralNetwork continue_train=false fsu=false fsu_lookahead=0 fsu_path=. loss_scale=128.000000 "
       "memory_optimization=true model_tensor_type=FP32-FP32 tensor_format=NCHW [optimizer] beta1=0.900000 "
       "epsilon=0.000000 iteration=2 learning_rate=0.100000,0.010000 torch_ref=false type=adam" +
           kData + "buffer_size=1",
       "[Optimizer] type=adam [LearningRateScheduler] type=step learning_rate=0.1,0.01 iteration=2"}};
  for (const auto &[older, usual] : cases) {
    SCOPED_TRACE(older);
    const NamedArrays expected = Trained(Read(kModel + usual + arrays + kLayer));
    EXPECT_EQ(Trained(Read(kModel + older + kLayer)), expected);
    EXPECT_EQ(Trained(Read(Written(Read(kModel + older + kLayer)))), expected);
  }
  for (const char *idle : {"labeldata has no effect", "beta1 has no effect", "learning_rate has no effect without"}) {
    EXPECT_THAT(context.log, HasSubstr(idle));
  }
  const Model old = Read(kModel + "optimizer=sgd [DataSet] TrainData=a TestData=b" + kLayer,
                         "[Optimizer] momentum=0.5 [test_set] path=c");
  EXPECT_TRUE(nntc_model_has_data(old, NNTC_TRAIN_SET) && !nntc_model_has_data(old, NNTC_VALID_SET));
  EXPECT_THAT(Written(old),
              HasSubstr("[Optimizer] type=sgd momentum=0.5 [train_set] type=file path=a [test_set] type=file path=c"));
}

TEST_F(Sections, MistakesAreNamed) {
  folder.Write("self.ini", "[again]\nbackbone = ./self.ini\n");
  folder.Write("empty.ini", "[Model]\nepochs = 1\n");
  folder.Write("typo.ini", "\n[inner]\ntype = fully_connected\nunits = 2\n");
  for (int i = 0; i < 20; i++) {
    folder.Write(std::to_string(i) + ".ini", "[b]\nbackbone = " + std::to_string(i + 1) + ".ini");
  }
  const std::pair<const char *, const char *> cases[] = {
      {"tensor_format=NHWC", "NHWC is not supported"},
      {"loss_scale=0", "out of range"},
      {"fsu=true memory_swap=true", "another name for 'fsu'"},
      {"optimizer=sgd [Optimizer] type=sgd", "model.ini:5: [Model] optimizer: it conflicts"},
      {"optimizer=sgd learning_rate=fast", "model.ini:6"},
      {"[Optimizer] max_learning_rate=1", "cosine or linear"},
      {"[DataSet] ValidData=a", "'TrainData' is required"},
      {"[train_set] type=file", "'path' is required"},
      {"[valid_set] type=npy path=a", "'label_path' is required"},
      {"[train_set] type=file path=a label_path=b", "takes none"},
      {"[b] backbone=net.tflite", "TFLite backbones are not supported"},
      {"[b] backbone=net.pb", "NNStreamer backbones are not supported"},
      {"[b] backbone=self.ini", "includes itself"},
      {"[b] backbone=model.ini", "includes itself"},
      {"[b] backbone=0.ini", "nested too deeply"},
      {"[b] backbone=empty.ini", "has no layers"},
      {"[b] backbone=typo.ini trainable=no", "neither true nor false"},
      {"[b] backbone=typo.ini", "typo.ini:4: [inner]: unknown key 'units'"}};
  for (const auto &[words, cause] : cases) {
    EXPECT_FAILS(nntc_model_compile(Read(kModel + words + kLayer), NNTC_INFERENCE), NNTC_BAD_MODEL, cause);
  }
}

TEST_F(Sections, RawFilesAreCheckedAgainstTheModel) {
  const std::string whole = folder.Read("data.dat"), nan = {0, 0, '\xc0', '\x7f'};
  const std::string table = "0.5,1.5,2.5,0.0,1.0\n1.5,2.5,3.5,1.0,0.0\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : table) utf16 += {letter, 0};
  const std::pair<std::string, const char *> cases[] = {
      {whole.substr(0, 19), "19 bytes hold no sample: one takes 20"},
      {Npy(inputs), "npy format"},
      {"\x1f\x8b\x08" + whole, "gzip format"},
      {table, "it is text, not raw floats"},
      {"\ufeffдлина,ширина\n" + table, "it is text"},
      {"Gr\xf6\xdf"
       "e\n" +
           table,
       "it is text"},
      {utf16, "it is text"},
      {whole.substr(0, 44) + nan + whole.substr(48), "data.dat: the input for layer 'fc': sample 2: element 1"},
      {whole + "abc", nullptr}};
  for (const auto &[bytes, cause] : cases) {
    folder.Write("data.dat", bytes);
    Model model = Read(kModel + "[Optimizer] type=sgd" + kData + kLayer);
    model.Compile();
    if (cause) EXPECT_FAILS(model.Train(), NNTC_BAD_DATA, cause);
    EXPECT_TRUE(cause || model.Evaluate(NNTC_TRAIN_SET).samples == 5);
  }
  EXPECT_THAT(context.log, HasSubstr("3 bytes are left over"));
}

TEST_F(Sections, EachCopyOfABackboneMeansItsOwnLayers) {
  folder.Write("block.ini", IniText("[Model] epochs=9 [a] type=fully_connected unit=3 trainable=false "
                                    "[sum] type=addition input_layers=a(0),x"));
  folder.Write("outer.ini",
               IniText("[inner] backbone=block.ini trainable=true [end] type=addition input_layers=sum,a"));
  const std::string words =
      "[Model] loss=mse [x] type=input input_shape=3 [one] backbone=block.ini unit=1 "
      "[two] backbone=outer.ini trainable=false [head] type=addition input_layers=end,sum,a0";
  Model model = Read(words, "[a0] disable_bias=true");
  EXPECT_EQ(Written(model),
            "[Model] loss=mse [x] type=input input_shape=3 "
            "[a] type=fully_connected unit=3 trainable=true [sum] type=addition input_layers=a(0),x trainable=true "
            "[a0] type=fully_connected unit=3 trainable=false disable_bias=true "
            "[sum1] type=addition input_layers=a0(0),x trainable=false "
            "[end] type=addition input_layers=sum1,a0 trainable=false [head] type=addition input_layers=end,sum,a0 ");
  EXPECT_THAT(context.log, HasSubstr("[one] unit has no effect"));
  EXPECT_OK(nntc_model_compile(model, NNTC_INFERENCE));

  nntc_status status = NNTC_NO_MEMORY;
  for (int grants = 0; status == NNTC_NO_MEMORY; grants++) {
    LimitedContext limited;
    const Model poor(&limited);
    ASSERT_OK(nntc_model_read_ini(poor, (folder / "model.ini").c_str()));
    limited.grants_left = grants;
    status = nntc_model_write_ini(poor, (folder / "poor.ini").c_str());
  }
  EXPECT_OK(status);
}

TEST_F(Sections, AWrittenFileFindsItsDataFromAnotherFolder) {
  const std::string odd = "it's #1; [é], \\";
  folder.Write(odd, folder.Read("data.dat"));
  Model model = Read(kModel + "save_path=sub/w.bin [Optimizer] learning_rate=1e-7" + kData + kLayer), reread;
  ASSERT_OK(nntc_model_set(model, "train_set", "path", (odd + "x").c_str()));
  ASSERT_EQ(rename((folder / odd).c_str(), (folder / (odd + "x")).c_str()) + mkdir((folder / "sub").c_str(), 0700), 0);
  model.Compile();
  model.Set("[Model] epochs=3");
  EXPECT_THAT(Written(model, "sub/m.ini"), HasSubstr("epochs=3 save_path=w.bin"));
  ASSERT_OK(nntc_model_read_ini(reread, (folder / "sub/m.ini").c_str()));
  ASSERT_OK(model.Train());
  EXPECT_EQ(Trained(std::move(reread)), model.Weights());

  const std::string before = folder.Read("sub/m.ini");
  for (const std::string &value : Strings{"two\nlines", "a\nb = c", "'\"#", std::string(1 << 20, 'x')}) {
    const Model unwritable;
    ASSERT_OK(nntc_model_set(unwritable, "Model", "type", value.c_str()));
    EXPECT_EQ(nntc_model_write_ini(unwritable, (folder / "sub/m.ini").c_str()), NNTC_BAD_MODEL) << value;
    EXPECT_EQ(folder.Read("sub/m.ini"), before);
  }
}

TEST_F(Sections, TheLogisticRegressionExampleFindsItsHiddenNumbers) {
  ASSERT_EQ(std::system(("\"$NNTC_LOGISTIC_EXAMPLE\" >'" + folder / "out" + "'").c_str()), 0);
  Floats learned(3);
  ASSERT_EQ(sscanf(folder.Read("out").c_str(), "learned: %f %f %f", &learned[0], &learned[1], &learned[2]), 3);
  EXPECT_THAT(learned, testing::Pointwise(testing::FloatNear(0.15), Floats{3, -2, 0.5}));
}

}  // namespace
