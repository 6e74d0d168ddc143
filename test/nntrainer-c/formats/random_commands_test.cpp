// Random commands over a few file names lose no input and no better file. The oracle knows files only by their bytes
// and by what `nntc eval` makes of them.
#include <random>

#include "test/support/classifier.h"

namespace {

class RandomCommands : public ClassifierTest, public testing::WithParamInterface<uint32_t> {
 protected:
  std::string Pick(const Strings &choices) { return choices[random() % choices.size()]; }
  std::string Name() {
    return random() % 6 ? Pick({"a", "a", "b", "c"})
                        : Pick({"a.1", "a.previous", "a.original", "x.npy", "m.ini", "notes"});
  }

  std::string Input(const std::string &option) {
    reads.push_back(Name());
    return " " + option + " " + reads.back();
  }

  std::string RandomCommand() {
    const uint32_t kind = random() % 10;
    if (kind == 0) return "predict m.ini --input x.npy" + Input("--load") + " --output " + Name();
    if (kind == 1) return "plan m.ini --svg " + Name();
    if (kind == 2) {
      return "quantize m.ini --no-eval --dtype " + Pick({"fp32", "fp16", "qint8", "bcq1"}) + Input("--load") +
             " --save " + Name();
    }
    std::string command = "train m.ini --seed " + Pick({"1", "2"}) + " --set Model.epochs=" + Pick({"1", "2", "6"});
    command += " --set LearningRateScheduler.learning_rate=" + Pick({"0.02", "0.02", "0.02", "0.4", "3", "1e30"});
    if (random() % 4 == 0) command += " --steps " + Pick({"0", "3", "12"});
    if (random() % 6 == 0) command += " --save-dtype qint4";
    if (kind == 3) {
      const std::string name = Name();
      return command + " --set Model.epochs=12 --resume " + name + " --checkpoint " + name;
    }
    if (random() % 3 == 0) command += Input("--load");
    for (uint32_t outputs = 1 + random() % 2; outputs > 0; outputs--) {
      command += Pick({" --save ", " --save ", " --save ", " --checkpoint ",
                       " --set Model.save_path=", " --set Model.save_best_path=", " --history "});
      command += Name();
    }
    return command;
  }

  struct Worth {
    double loss = INFINITY;  // Of exact weights.
    int64_t checkpoint_steps = 0;
  };

  Worth WorthOf(const std::string &name) {
    const std::string bytes = folder.Read(name), key = "\"nntc.run.steps\":\"";
    if (!worths.contains(bytes)) {
      Worth &worth = worths[bytes];
      const bool is_exact = bytes.find("nntc.checksum") != bytes.npos && bytes.find("nntc.tensor.") == bytes.npos;
      if (is_exact) worth.loss = Nntc("eval m.ini --json --load " + name).Number("loss");  // Whatever is saved loads.
      if (const size_t at = bytes.find(key); at != bytes.npos) {
        worth.checkpoint_steps = std::stol(bytes.substr(at + key.size()));
      }
    }
    return worths[bytes];
  }

  Worth BestInFolder() {
    Worth best;
    for (const std::string &name : folder.Names()) {
      const Worth worth = name == "stdout" ? Worth{} : WorthOf(name);
      best = {std::min(best.loss, worth.loss), std::max(best.checkpoint_steps, worth.checkpoint_steps)};
    }
    return best;
  }

  std::mt19937 random{GetParam()};
  Strings reads;
  std::map<std::string, Worth> worths;
};

TEST_P(RandomCommands, LoseNoInputAndNoBetterFile) {
  folder.Write("notes", "Do not lose this.\n");
  std::map<std::string, std::string> fixed;
  for (const std::string &name : folder.Names()) fixed[name] = folder.Read(name);
  Succeed("train m.ini --steps 10 --save a --set Model.save_path=b --checkpoint c");
  Worth best;
  std::string history;
  int succeeded = 0;
  for (int turn = 0; turn < 50; turn++) {
    reads.clear();
    const std::string command = RandomCommand();
    Strings read_bytes;
    for (const std::string &name : reads) {
      if (std::ranges::count(folder.Names(), name)) read_bytes.push_back(folder.Read(name));
    }
    const Outcome outcome = Nntc(command);
    succeeded += outcome.status == 0;
    history += command + "\n";
    SCOPED_TRACE(history + outcome.err);

    ASSERT_GE(outcome.status, 0);
    for (const auto &[name, bytes] : fixed) ASSERT_EQ(folder.Read(name), bytes) << name;
    for (const std::string &bytes : read_bytes) ASSERT_NE(Holder(bytes), "");
    const Worth now = BestInFolder();
    ASSERT_LE(now.loss, best.loss * 1.0001);
    ASSERT_GE(now.checkpoint_steps, best.checkpoint_steps);
    best = now;
  }
  EXPECT_GE(succeeded, 5);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomCommands, testing::Range(0U, 12U));

}  // namespace
