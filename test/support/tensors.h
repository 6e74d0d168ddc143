// Tensors of the public API, owned and read an element at a time. What must not fail throws if it does.
#ifndef NNTC_TEST_SUPPORT_TENSORS_H
#define NNTC_TEST_SUPPORT_TENSORS_H

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "nntc/nntc.h"
#include "test/support/files.h"
#include "test/support/floats.h"
#include "test/support/shape.h"
#include "test/support/status.h"

inline const Strings kFloatDtypes = {"fp32", "fp16", "bf16"};
inline const Strings kAffineDtypes = {"qint16", "qint8", "qint4", "uint16", "uint8", "uint4"};
// Every dtype, and every kind of grouping.
inline const Strings kFormats = {
    "fp32", "fp16", "bf16", "qint16", "qint8", "qint4",        "uint16",       "uint8",       "uint4",      "q8_0",
    "q4_0", "bcq1", "bcq2", "bcq3",   "bcq4",  "uint8:tensor", "qint4:group7", "uint4:axis1", "bcq2:group5"};
inline constexpr nntc_layout kLayouts[] = {NNTC_NCHW, NNTC_NHWC};

inline void Must(nntc_status status) {
  if (status != NNTC_OK) throw std::runtime_error(nntc_last_error());
}

inline int64_t CountOf(const Dims &dims) {
  int64_t count = 1;
  for (int64_t size : dims) count *= size;
  return count;
}

// The index of the element at a row-major position.
inline Dims IndexOf(int64_t position, const Dims &dims) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) index[axis] = position % dims[axis];
  return index;
}

// The reverse, which broadcasts: it aligns the last axes, and ignores those of size 1.
inline int64_t PositionOf(const Dims &index, const Dims &dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); axis++) {
    position = position * dims[axis] + index[index.size() - dims.size() + axis] % dims[axis];
  }
  return position;
}

class Tensor {
 public:
  explicit Tensor(nntc_tensor *owned) : tensor_(owned, nntc_tensor_destroy) {}
  Tensor(const std::string &dtype, const Dims &dims, nntc_layout layout = NNTC_NCHW,
         const nntc_context *context = nullptr)
      : Tensor(From(nntc_tensor_create, context, dtype.c_str(), Shape(dims), layout)) {}
  operator nntc_tensor *() const { return tensor_.get(); }

  // Calls a function whose last parameter receives a new tensor.
  template <typename Function, typename... Arguments>
  static Tensor From(Function function, const Arguments &...arguments) {
    nntc_tensor *made;
    Must(function(arguments..., &made));
    return Tensor(made);
  }

  static Tensor Of(const Dims &dims, const Floats &values) {
    Tensor tensor("fp32", dims);
    std::copy(values.begin(), values.end(), static_cast<float *>(tensor.Info().data));
    return tensor;
  }
  static Tensor Of(const Floats &values) { return Of({static_cast<int64_t>(values.size())}, values); }
  static Tensor Random(const Dims &dims, uint64_t seed) { return Of(dims, Dice(seed).Uniform(CountOf(dims), -2, 3)); }

  Tensor As(const std::string &dtype, nntc_layout layout = NNTC_NCHW, const nntc_context *context = nullptr) const {
    Tensor converted(dtype, Sizes(), layout, context);
    Must(nntc_tensor_convert(converted, *this));
    return converted;
  }
  Tensor Slice(int32_t axis, int64_t begin, int64_t end) const {
    return From(nntc_tensor_slice, *this, axis, begin, end);
  }
  Tensor Transpose(const std::vector<int32_t> &axes) const { return From(nntc_tensor_transpose, *this, axes.data()); }

  nntc_tensor_info Info() const { return *nntc_tensor_describe(*this); }
  Dims Sizes() const {
    const nntc_shape shape = Info().shape;
    return {shape.dims, shape.dims + shape.rank};
  }
  Floats Scales() const {
    const nntc_tensor_info info = Info();
    return {info.scales, info.scales + info.scale_count};
  }
  std::vector<uint8_t> Bytes() const {
    const auto *bytes = static_cast<const uint8_t *>(Info().data);
    return {bytes, bytes + Info().bytes};
  }
  float At(const Dims &index) const {
    float value;
    Must(nntc_tensor_get(*this, index.data(), &value));
    return value;
  }
  // In row-major order.
  Floats Values() const {
    const Dims dims = Sizes();
    Floats values(CountOf(dims));
    for (size_t i = 0; i < values.size(); i++) values[i] = At(IndexOf(static_cast<int64_t>(i), dims));
    return values;
  }

 private:
  std::shared_ptr<nntc_tensor> tensor_;
};

inline nntc_status WriteTensor(const std::string &path, nntc_tensor *tensor, const char *name = "t") {
  return nntc_weight_file_write(path.c_str(), &name, &tensor, 1);
}

inline nntc_status TryReadTensor(const std::string &path, const std::string &name, const nntc_context *context,
                                 nntc_tensor **tensor) {
  nntc_weight_file *file = nullptr;
  nntc_status status = nntc_weight_file_open(context, path.c_str(), &file);
  if (status == NNTC_OK) status = nntc_weight_file_read(file, name.c_str(), tensor);
  nntc_weight_file_close(file);
  return status;
}

inline Tensor ReadTensor(const std::string &path, const std::string &name = "t",
                         const nntc_context *context = nullptr) {
  return Tensor::From(TryReadTensor, path, name, context);
}

// For results whose terms are unknown: each may be off by roundings of the largest.
inline Exacts Around(const Floats &values) {
  double largest = 0;
  for (float value : values) largest = std::fmax(largest, std::fabs(value));
  Exacts exacts;
  for (float value : values) exacts.emplace_back(value, largest);
  return exacts;
}

// A context that keeps what is logged.
class LoggingContext {
 public:
  LoggingContext() {
    Must(nntc_context_create(nullptr, &context_));
    const auto append = [](void *to, const char *message) { static_cast<std::string *>(to)->append(message) += '\n'; };
    Must(nntc_context_set_log(context_, append, &log));
  }
  LoggingContext(const LoggingContext &) = delete;
  ~LoggingContext() { nntc_context_destroy(context_); }
  operator nntc_context *() const { return context_; }

  std::string log;

 private:
  nntc_context *context_ = nullptr;
};

#endif
