#ifndef NNTC_TEST_SUPPORT_RANDOM_NETWORK_H
#define NNTC_TEST_SUPPORT_RANDOM_NETWORK_H

#include <algorithm>
#include <random>

#include "test/support/model.h"

// Each new layer reads an earlier one, so some outputs fan out and others end in a loss.
class RandomNetwork {
 public:
  // A rich one also has sequence layers and the like, and tensors large enough for every memory measure.
  explicit RandomNetwork(uint32_t seed, bool rich = false) : random_(seed), rich_(rich) {
    words_ = "[Model] batch_size=5 loss=mse threads=" + Number(1, 2) + OneOf({"", "", " clip_grad_by_norm=0.1"}) +
             " [Optimizer] type=" + OneOf({"sgd", "sgd momentum=0.9", "adam", "adamw weight_decay=0.1"});
    for (int inputs = Between(1, 2); inputs; inputs--) {
      Add("input input_shape=" + OneOf({"1", "2", "3", "17"}) + ":" + Number(1, rich ? 18 : 7) + ":" +
          Number(2, rich ? 12 : 7) +
          OneOf({"", "", " normalization=true per_sample=false", " normalization=true standardization=true"}));
    }
    for (int layers = Between(4, 16); layers; layers--) AddHiddenLayer();
    for (int heads = Between(0, 2); heads; heads--) AddHead("head" + std::to_string(heads));
    const Model model = Compiled(words_, NNTC_INFERENCE);
    ListPorts("input_layers", model.PortNames(NNTC_PORT_INPUT));
    ListPorts("label_layers", model.PortNames(NNTC_PORT_LABEL));
  }

  const std::string &words() const { return words_; }

 private:
  int Between(int least, int most) { return least + random_() % (most - least + 1); }
  std::string Number(int least, int most) { return std::to_string(Between(least, most)); }
  std::string Pair(int most) { return Number(1, most) + "," + Number(1, most); }
  std::string OneOf(const Strings &choices) { return choices[random_() % choices.size()]; }
  static std::string Name(size_t layer) { return "l" + std::to_string(layer); }

  void ListPorts(const std::string &key, const Strings &names) {
    for (size_t i = 0; i < names.size(); i++) words_ += (i ? "," : " [Model] " + key + "=") + names[i];
  }

  std::string Activation() {
    return " activation=" + OneOf({"relu", "leaky_relu", "sigmoid", "tanh", "swish", "gelu", "tanh_gelu",
                                   "sigmoid_gelu", "softplus", "elu", "selu", "mish", "softmax"});
  }

  std::string WeightKeys() {
    return OneOf({"", "", " trainable=false", " disable_bias=true", " weight_regularizer=l2norm", " weight_decay=0.1",
                  " clip_grad_by_norm=0.01"});
  }

  std::string Convolution(int64_t channels) {
    const std::string each = std::to_string(channels), window = " kernel_size=" + Pair(3) + " padding=same";
    return "conv2d filters=" + OneOf({Number(1, 20), each + " groups=" + each}) + window +
           OneOf({"", " stride=" + Pair(2), " dilation=" + Pair(2)}) + WeightKeys();
  }

  std::string TypeAndKeys(const Dims &input) {
    const auto size = [&](int axis) { return std::to_string(input[axis]); };
    return OneOf({
        Convolution(input[1]),
        Convolution(input[1]),
        "fully_connected unit=" + Number(1, 9) + WeightKeys(),
        "pooling2d padding=same pooling=" + OneOf({"max", "average"}) + " pool_size=" + Pair(3) + " stride=" + Pair(2),
        "pooling2d pooling=" + OneOf({"global_max", "global_average"}),
        "batch_normalization" + OneOf({"", " axis=" + Number(1, 3), " trainable=false"}),
        "activation" + Activation(),
        "dropout dropout_rate=0.3",
        OneOf({"flatten start_dimension=" + Number(1, 3),
               "reshape target_shape=" + size(3) + ":" + size(1) + ":" + size(2)}),
    });
  }

  std::string RichTypeAndKeys(size_t source) {
    const Dims &input = shapes_[source];
    const std::string name = Name(source), reads = " input_layers=" + name, rate = OneOf({"", " dropout_rate=0.2"});
    if (input[1] == 1 && Between(0, 2)) {
      return OneOf({OneOf({"lstm", "gru", "rnn"}) + " unit=" + Number(2, 9) + rate + reads +
                        OneOf({"", " return_sequences=true", " return_sequences=true bidirectional=true"}),
                    "multi_head_attention num_heads=2 projected_key_dim=3" + rate + reads + "," + name + "," + name});
    }
    return OneOf({"layer_normalization axis=" + OneOf({"3", "1,3"}) + reads,
                  "concat axis=" + Number(1, 3) + reads + "," + name, "multiply" + reads + Addend(source),
                  "permute direction=2,3,1" + reads, "reduce_mean axis=1" + reads,
                  "conv2d filters=16 kernel_size=3,3 padding=same" + OneOf({"", " trainable=false"}) + reads});
  }

  // Any layer that can be stretched to the first one's shape, that one included.
  std::string Addend(size_t first) {
    Strings fitting;
    for (size_t layer = 0; layer < shapes_.size(); layer++) {
      const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
      if (std::equal(shapes_[layer].begin(), shapes_[layer].end(), shapes_[first].begin(), fits)) {
        fitting.push_back("," + Name(layer));
      }
    }
    return OneOf(fitting);
  }

  void AddHiddenLayer() {
    const size_t last = shapes_.size() - 1, source = Between(0, 2) ? last : Between(0, last);
    const std::string reads = " input_layers=" + Name(source);
    if (rich_ && !Between(0, 2)) return Add(RichTypeAndKeys(source));
    const std::string layer = Between(0, 3) ? TypeAndKeys(shapes_[source]) + reads
                                            : "addition" + reads + Addend(source) + OneOf({"", Addend(source)});
    Add(layer + OneOf({"", "", "", " activation=relu", " activation=relu", Activation(), " flatten=true"}));
  }

  void AddHead(const std::string &name) {
    words_ += " [" + name + "] type=fully_connected unit=3 input_layers=" + Name(Between(0, shapes_.size() - 1)) +
              " [" + name + "_loss] type=" + OneOf({"mse", "cross_softmax", "cross_sigmoid"});
  }

  void Add(const std::string &type_and_keys) {
    const std::string name = Name(shapes_.size());
    words_ += " [" + name + "] type=" + type_and_keys;
    shapes_.push_back(Compiled(words_, NNTC_INFERENCE).OutputShape(name));
  }

  std::mt19937 random_;
  bool rich_;
  std::string words_;
  std::vector<Dims> shapes_;
};

#endif
