// With few samples, the threads of a wide recurrent layer share out its columns. The oracle is the same layer on five
// copies of those samples, where they share out the samples as for any narrow layer.
#include "test/support/distance.h"
#include "test/support/model.h"

namespace wide_recurrent {

Batch FiveCopies(const Batch &batch) {
  Batch copies(batch.size());
  for (size_t port = 0; port < batch.size(); port++) {
    for (int i = 0; i < 5; i++) copies[port].insert(copies[port].end(), batch[port].begin(), batch[port].end());
  }
  return copies;
}

TEST(WideRecurrentLayers, TakeTheSameStepOnFewSamplesAsOnMany) {
  int64_t samples = 8;
  for (const std::string layer : {"lstm unit=161", "lstm unit=160 lengths=n", "gru unit=187 lengths=n",
                                  "gru unit=187 reset_after=false", "rnn unit=317"}) {
    SCOPED_TRACE(layer);
    const std::string words =
        "[Model] loss=mse threads=2 batch_size=60 [Optimizer] type=sgd learning_rate=1 [x] type=input "
        "input_shape=1:3:2 " +
        std::string(layer.ends_with("=n") ? "[n] type=sequence_length " : "") + "[y] input_layers=x type=" + layer;
    Model few = Compiled(words), many = Compiled(words);
    Batch inputs = few.RandomBatch(NNTC_PORT_INPUT, samples, 1);
    inputs[0][4] = inputs[0][5] = 0;
    const Batch labels = few.RandomBatch(NNTC_PORT_LABEL, samples++, 2);
    const NamedArrays start = few.Weights();
    EXPECT_TRUE(FiveCopies(few.Predict(inputs)) == many.Predict(FiveCopies(inputs)));
    few.Step(inputs, labels);
    many.Step(FiveCopies(inputs), FiveCopies(labels));
    EXPECT_LE(Distance(Update(start, few.Weights()), Update(start, many.Weights())), 1e-4);
  }
}

}  // namespace wide_recurrent
