// A small classifier and its data, in the folder where the command runs.
#ifndef NNTC_TEST_SUPPORT_CLASSIFIER_H
#define NNTC_TEST_SUPPORT_CLASSIFIER_H

#include <algorithm>
#include <cmath>

#include "test/support/command.h"

// The class of a sample is the place of the largest of its first three values.
inline Array LargestOfThree(const Array &inputs) {
  Array classes = {{inputs.shape[0]}, {}};
  for (auto row = inputs.values.begin(); row != inputs.values.end(); row += inputs.shape[1]) {
    classes.values.push_back(static_cast<float>(std::max_element(row, row + 3) - row));
  }
  return classes;
}

class ClassifierTest : public CommandTest {
 protected:
  void SetUp() override {
    folder.Write("x.npy", Npy(inputs));
    folder.Write("y.npy", Npy(LargestOfThree(inputs), "<i8"));
    folder.Write("m.ini", IniText(Words("")));
  }

  static std::string Words(const std::string &path) {
    const std::string data = " type=npy path=" + path + "x.npy label_path=" + path + "y.npy ";
    return "[Model] batch_size=25 epochs=10 loss=cross threads=1 [Optimizer] type=adam [train_set]" + data +
           "[valid_set]" + data +
           "[LearningRateScheduler] type=constant learning_rate=0.02 "
           "[h] type=fully_connected input_shape=4 unit=32 activation=relu "
           "[o] type=fully_connected unit=3 activation=softmax ";
  }

  void Succeed(const std::string &arguments) {
    const Outcome outcome = Nntc(arguments);
    ASSERT_EQ(outcome.status, 0) << arguments << ": " << outcome.err;
  }

  double Loss(const std::string &file) { return Nntc("eval m.ini --json --load " + file).Number("loss"); }
  double Accuracy(const std::string &file) { return Nntc("eval m.ini --json --load " + file).Number("accuracy"); }

  // The name of a file with these bytes, or "".
  std::string Holder(const std::string &bytes) const {
    for (const std::string &name : folder.Names()) {
      if (folder.Read(name) == bytes) return name;
    }
    return "";
  }

  const Array inputs = RandomArray({200, 4}, 1);
};

#endif
