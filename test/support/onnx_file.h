// Small ONNX files for tests, written from the format's specification rather than by the library.
//   OnnxFile().Input("x", {kFree, 4}).Weight("w", {{4, 2}, values}).Node("MatMul", {"x", "w"},
//   {"y"}).Output("y").Bytes()
#ifndef NNTC_TEST_SUPPORT_ONNX_FILE_H
#define NNTC_TEST_SUPPORT_ONNX_FILE_H

#include "test/support/files.h"

namespace onnx_file {

enum Type {
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kBfloat16 = 16
};
constexpr int64_t kFree = -1;  // A size that the file leaves free.
constexpr int64_t kAny = -2;   // One that has no name either.

inline std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}

// The fields of a protocol buffer. A message is its fields, one after the other.
inline std::string NumberField(int tag, int64_t number) { return Varint(tag << 3) + Varint(number); }
inline std::string BytesField(int tag, const std::string &bytes) {
  return Varint(tag << 3 | 2) + Varint(bytes.size()) + bytes;
}
inline std::string EntryField(int tag, const std::string &key, const std::string &value) {
  return BytesField(tag, BytesField(1, key) + BytesField(2, value));
}

template <typename T>
std::string Raw(const std::vector<T> &values) {
  return std::string(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
}

// A tensor without its elements, which a test adds as further fields.
inline std::string TensorHead(const std::string &name, Type type, const Dims &shape) {
  std::string fields;
  for (int64_t size : shape) fields += NumberField(1, size);
  return fields + NumberField(2, type) + BytesField(8, name);
}

inline std::string Tensor(const std::string &name, Type type, const Dims &shape, const std::string &raw) {
  return TensorHead(name, type, shape) + BytesField(9, raw);
}

// Attributes, which are joined with +.
inline std::string Attribute(const std::string &name, int type, const std::string &fields) {
  return BytesField(5, BytesField(1, name) + fields + NumberField(20, type));
}
inline std::string Float(const std::string &name, float number) {
  return Attribute(name, 1, Varint(2 << 3 | 5) + Raw(Floats{number}));
}
inline std::string Int(const std::string &name, int64_t number) { return Attribute(name, 2, NumberField(3, number)); }
inline std::string Text(const std::string &name, const std::string &text) {
  return Attribute(name, 3, BytesField(4, text));
}
inline std::string TensorAttribute(const std::string &name, const std::string &tensor) {
  return Attribute(name, 4, BytesField(5, tensor));
}
inline std::string Ints(const std::string &name, const Dims &numbers) {
  std::string fields;
  for (int64_t number : numbers) fields += NumberField(8, number);
  return Attribute(name, 7, fields);
}
inline std::string Texts(const std::string &name, const Strings &texts) {
  std::string fields;
  for (const std::string &text : texts) fields += BytesField(9, text);
  return Attribute(name, 8, fields);
}

// These are joined to a node's attributes too.
inline std::string Named(const std::string &name) { return BytesField(3, name); }
inline std::string InDomain(const std::string &domain) { return BytesField(7, domain); }
inline std::string InModule(const std::string &path) {
  return EntryField(9, "pkg.torch.onnx.name_scopes", "['', '" + path + "', 'node']");
}

class OnnxFile {
 public:
  explicit OnnxFile(int opset = 20, const std::string &producer = "") : opset_(opset), producer_(producer) {}

  OnnxFile &Input(const std::string &name, const Dims &shape, Type type = kFloat) {
    std::string sizes;
    for (size_t axis = 0; axis < shape.size(); axis++) {
      const std::string free = shape[axis] == kFree ? BytesField(2, axis ? "length" : "batch") : "";
      sizes += BytesField(1, shape[axis] == kFree || shape[axis] == kAny ? free : NumberField(1, shape[axis]));
    }
    return Add(11, BytesField(1, name) + BytesField(2, BytesField(1, NumberField(1, type) + BytesField(2, sizes))));
  }

  OnnxFile &Output(const std::string &name, Type type = kFloat) {
    return Add(12, BytesField(1, name) + BytesField(2, BytesField(1, NumberField(1, type))));
  }

  OnnxFile &Initializer(const std::string &tensor) { return Add(5, tensor); }
  OnnxFile &Weight(const std::string &name, const Array &array) {
    return Initializer(Tensor(name, kFloat, array.shape, Raw(array.values)));
  }
  OnnxFile &Scalar(const std::string &name, float number) { return Weight(name, {{}, {number}}); }
  OnnxFile &Integers(const std::string &name, const Dims &shape, const Dims &values) {
    return Initializer(Tensor(name, kInt64, shape, Raw(values)));
  }
  OnnxFile &List(const std::string &name, const Dims &values) {
    return Integers(name, {static_cast<int64_t>(values.size())}, values);
  }

  // The kind is PARAMETER, BUFFER or CONSTANT_TENSOR, as PyTorch's exporter marks its tensors.
  OnnxFile &Marked(const std::string &name, const std::string &kind, const Array &array) {
    return Weight(name, array)
        .Add(13, BytesField(1, name) + EntryField(4, "pkg.torch.export.graph_signature.InputSpec.kind", kind));
  }

  OnnxFile &Node(const std::string &type, const Strings &inputs, const Strings &outputs,
                 const std::string &attributes = "") {
    std::string fields;
    for (const std::string &input : inputs) fields += BytesField(1, input);
    for (const std::string &output : outputs) fields += BytesField(2, output);
    return Add(1, fields + BytesField(4, type) + attributes);
  }

  // Adds any field to the graph.
  OnnxFile &Add(int tag, const std::string &message) {
    graph_ += BytesField(tag, message);
    return *this;
  }

  std::string Bytes() const {
    return NumberField(1, 10) + BytesField(2, producer_) + BytesField(7, graph_ + BytesField(2, "test")) +
           BytesField(8, NumberField(2, opset_));
  }

 private:
  int opset_;
  std::string producer_, graph_;
};

}  // namespace onnx_file

#endif
