// Reading INI files: every spelling of one model gives that model, and every mistake is pointed at.
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

const std::string kClean =
    "[Model]\n"                 // 1
    "batch_size = 2\n"          // 2
    "loss = cross\n"            // 3
    "[Optimizer]\n"             // 4
    "type = sgd\n"              // 5
    "learning_rate = 0.5\n"     // 6
    "[image]\n"                 // 7
    "type = input\n"            // 8
    "input_shape = 2:6:6\n"     // 9
    "[conv]\n"                  // 10
    "type = conv2d\n"           // 11
    "input_layers = image\n"    // 12
    "filters = 3\n"             // 13
    "kernel_size = 3,2\n"       // 14
    "flatten = true\n"          // 15
    "[head]\n"                  // 16
    "type = fully_connected\n"  // 17
    "unit = 4\n"                // 18
    "activation = softmax\n";   // 19

std::string Edited(const std::string &from, const std::string &to, std::string text = kClean) {
  if (text.find(from) == text.npos) throw std::runtime_error("the text has no " + from);
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) text.replace(at, from.size(), to);
  return text;
}

std::string UpperCase(std::string text) {
  for (char &letter : text) letter = std::toupper(letter);
  return text;
}

std::string Utf16(const std::string &ascii, bool big_endian) {
  std::string wide;
  for (char letter : ascii) wide += big_endian ? std::string{0, letter} : std::string{letter, 0};
  return wide;
}

// Every key of the model bears on these.
NamedArrays WeightsAfterAStep(Model &model) {
  model.RandomStep(2, 0);
  return model.Weights();
}

class Ini : public testing::Test {
 protected:
  nntc_status Read(Model &model, const std::string &text) {
    const nntc_status status = nntc_model_read_ini(model, folder.Write("model.ini", text).c_str());
    return status == NNTC_OK ? nntc_model_compile_for_weights(model, NNTC_TRAINING, nullptr, 0) : status;
  }

  NamedArrays CleanWeights() {
    Model model;
    EXPECT_OK(Read(model, kClean));
    return WeightsAfterAStep(model);
  }

  const TempFolder folder;
};

TEST_F(Ini, OtherSpellingsReadLikeTheCleanFile) {
  const std::pair<const char *, std::string> spellings[] = {
      {"UTF-8 mark", "\xef\xbb\xbf" + kClean},
      {"CRLF", Edited("\n", "\r\n")},
      {"CR", Edited("\n", "\r")},
      {"no last line end", kClean.substr(0, kClean.size() - 1)},
      {"upper case", UpperCase(kClean)},
      {"no spaces", Edited(" ", "")},
      {"tabs and blank lines", Edited("\n", " \t\n\n\t ", Edited(" ", "\t"))},
      {"no-break spaces", Edited(" ", "\xc2\xa0")},
      {"invisible characters", Edited("[head]", "\xef\xbb\xbf[head]", Edited(" = ", "\xe2\x80\x8b=\xe2\x80\x8b"))},
      {"a comment after a header", Edited("]\n", "] # [not] this\n")},
      {"spaces in a header", Edited("[conv]", "[ conv ]")},
      {"double quotes", Edited("3,2", "\"3,2\" # quoted")},
      {"single quotes", Edited("softmax", "'softmax'")},
      {"comment marks in quotes", Edited("loss", "type = \"a # b ; c\"\nloss")},
      {"whole-line comments", Edited("\n", "\n# [no] section\n; it's = \"none\n")},
      {"inline comments", Edited("\n", " ; größer # [x]\n")},
      {"a comment that ends in a backslash", Edited("unit", "# C:\\models\\\nunit")},
      {"a long comment", "#" + std::string(5000, '-') + "\n" + kClean},
      {"continued lines", Edited("3,2", "\\\n  3, \\\n  2")},
      {"a bracketed list", Edited("3,2", "[3, 2]")},
      {"an exponent", Edited("0.5", "5e-1")},
      {"an output index", Edited("= image", "= image(0)")},
      {"the default input", Edited("input_layers = image\n", "")},
      {"[Model] last", kClean.substr(kClean.find("[Optimizer]")) + kClean.substr(0, kClean.find("[Optimizer]"))},
  };
  const NamedArrays expected = CleanWeights();
  for (const auto &[name, text] : spellings) {
    SCOPED_TRACE(name);
    Model model;
    ASSERT_OK(Read(model, text));
    EXPECT_EQ(WeightsAfterAStep(model), expected);
  }
}

TEST_F(Ini, SettingKeysAloneBuildsTheSameModel) {
  Model model = Compiled(Edited(" = ", "="));
  EXPECT_EQ(WeightsAfterAStep(model), CleanWeights());
}

TEST_F(Ini, MistakesAreReportedWithFileLineAndSection) {
  const struct {
    const char *from, *to, *place, *cause;
  } mistakes[] = {
      // Names.
      {"filters", "filtres", "13: [conv]", "did you mean 'filters'"},
      {"batch_size", "colour", "2: [Model]", "unknown key 'colour'"},
      {"learning_rate", "beta1", "6: [Optimizer]", "unknown key 'beta1'"},
      {"conv2d", "conv2", "11: [conv]", "did you mean 'conv2d'"},
      {"sgd", "lion", "5: [Optimizer]", "'lion'"},
      {"softmax", "softmin", "19: [head]", "'softmin' is not one of"},
      {"= image", "= imgae", "12: [conv]", "did you mean 'image'"},
      {"= image", "= image(1)", "12: [conv]", "only output 0"},
      {"[Optimizer]", "[Optimiser]", "4: [Optimiser]", "did you mean [Optimizer]"},
      {"[Model]", "[Modle]", "1: [Modle]", "did you mean [Model]"},
      {"[Optimizer]", "[scheduler]", "4: [scheduler]", "did you mean [LearningRateScheduler]"},
      {"[head]", "[dataset]\ntype = npy\npath = x\n[head]", "17: [dataset]", "datasets go in [train_set]"},
      {"fully_connected", "Linear", "17: [head]", "did you mean 'fully_connected'"},
      {"learning_rate", "lr", "6: [Optimizer]", "did you mean 'learning_rate'"},
      {"unit = 4", "unit = 4\ninput_shape = 60", "10: [conv]", "the next layer's input_shape"},
      {"[head]", "[my head]", "16: [my head]", "a layer's name"},
      {"[head]", "[CONV]", "16: ", "duplicate section [CONV]; the first is on line 10"},
      {"flatten = true", "Filters = 3", "15: ", "duplicate key 'filters'; the first is on line 13"},
      // Structure.
      {"= image", "= head", "12: [conv]", "cycle: conv -> head -> conv"},
      {"= image", "= conv", "12: [conv]", "cycle: conv -> conv"},
      {"unit = 4", "", "16: [head]", "'unit' is required"},
      {"type = conv2d", "", "10: [conv]", "'type' is required"},
      {"input_shape = 2:6:6", "", "7: [image]", "'input_shape'"},
      {"softmax", "relu", "16: [head]", "softmax or sigmoid"},
      {"loss = cross", "", "1: [Model]", "no loss"},
      {"3,2", "7,2", "10: [conv]", "the kernel is larger than its input"},
      // Sizes that overflow.
      {"unit = 4", "unit = 4294967300", "18: [head]", "too large"},
      {"unit = 4", "unit = 18446744073709551620", "18: [head]", "too large"},
      {"2:6:6", "2147483647:2147483647:2147483647", "7: [image]", "too large"},
      {"flatten = true", "padding = 2147483647", "10: [conv]", "too large"},
      {"flatten = true", "padding = 1000000000", "10: [conv]", "too large"},
      {"0.5", "1e39", "6: [Optimizer]", "too large"},
      // Values.
      {"unit = 4", "unit = 4x", "18: [head]", "not a whole number"},
      {"unit = 4", "unit = 1e3", "18: [head]", "not a whole number"},
      {"unit = 4", "unit = 4.5", "18: [head]", "not a whole number"},
      {"unit = 4", "unit = -1", "18: [head]", "out of range"},
      {"unit = 4", "unit = 0", "18: [head]", "out of range"},
      {"unit = 4", "unit =", "18: [head]", "empty"},
      {"0.5", "0,5", "6: [Optimizer]", "the decimal mark is a point"},
      {"0.5", "nan", "6: [Optimizer]", "not a number"},
      {"true", "yes", "15: [conv]", "neither true nor false"},
      {"3,2", "3,2,1", "14: [conv]", "two numbers"},
      {"2:6:6", "2::6", "9: [image]", "empty"},
      {"2:6:6", "1:1:2:6:6", "9: [image]", "at most 4"},
      // Lines.
      {"unit = 4", "unit 4", "18: ", "expected 'key = value'"},
      {"[head]", "[head", "16: ", "lacks its ']'"},
      {"softmax", "\"softmax", "19: ", "quote is not closed"},
      {"softmax", "softmax \\", "19: ", "nothing follows"},
      {"[Model]", "", "2: ", "before the first section"},
      {"3,2\nflatten = true", "3,\\\n2\n\n# Comments count too.\nflatten = yes", "18: [conv]", "'yes'"},
  };
  for (const char *line_end : {"\n", "\r\n"}) {
    for (const auto &[from, to, place, cause] : mistakes) {
      SCOPED_TRACE(testing::Message() << "'" << from << "' as '" << to << "'");
      Model model;
      EXPECT_FAILS(Read(model, Edited("\n", line_end, Edited(from, to))), NNTC_BAD_MODEL, cause);
      EXPECT_THAT(nntc_last_error(), testing::StartsWith(folder / "model.ini:" + place));
    }
  }
}

TEST_F(Ini, FilesThatHoldNoModelAreRefusedByName) {
  const std::pair<std::string, const char *> files[] = {
      {"", "no [Model] section"},
      {"[Model]\nloss = mse\n", "no layers"},
      {Edited("[Optimizer]\ntype = sgd\nlearning_rate = 0.5\n", ""), "needs an [Optimizer]"},
      {Edited("image]", std::string(2000, 'x') + "]"), "too long"},
      {Npy({{1}, {0}}), "not a text file"},
      {Utf16(kClean, false) + "x", "save it as UTF-8"},
  };
  for (const auto &[text, cause] : files) {
    Model model;
    EXPECT_FAILS(Read(model, text), NNTC_BAD_MODEL, cause);
    EXPECT_THAT(nntc_last_error(), testing::StartsWith(folder / "model.ini:"));
  }
  EXPECT_FAILS(nntc_model_read_ini(Model(), (folder / "absent.ini").c_str()), NNTC_IO_ERROR, "absent.ini");
  EXPECT_FAILS(nntc_model_read_ini(Model(), (folder / "").c_str()), NNTC_IO_ERROR, "is a directory");
}

TEST_F(Ini, AModelCanBeCorrectedAfterAFailure) {
  Model model;
  ASSERT_EQ(Read(model, kClean + "no key\n"), NNTC_BAD_MODEL);
  ASSERT_EQ(Read(model, Edited("unit = 4", "units = 4")), NNTC_BAD_MODEL);
  ASSERT_OK(nntc_model_set(model, "HEAD", "Units", nullptr));
  model.Set("[head] unit=4");
  model.Compile();
  EXPECT_EQ(WeightsAfterAStep(model), CleanWeights());
}

TEST_F(Ini, PathsAreKeptIntactAndStartAtItsFolder) {
  folder.Write("My [1], a=b #2.npy", Npy(RandomArray({3, 2, 6, 6}, 0)));
  folder.Write("größe.npy", Npy({{3}, {0, 1, 2}}));
  Model model;
  ASSERT_OK(Read(model, Edited("loss", "save_path = Saved Weights\nloss") +
                            "[train_set]\ntype = npy\npath = \"My [1], a=b #2.npy\"\nlabel_path = größe.npy\n"));
  ASSERT_OK(model.Train());
  EXPECT_THAT(folder.Names(), testing::Contains("Saved Weights"));
}

}  // namespace
