#include "test/support/files.h"

#include <jansson.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace {

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

template <typename T>
T ValueAt(const std::string &bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.substr(offset).c_str(), sizeof value);
  return value;
}

// Exact for zero and for normal numbers of at most 11 significant bits.
uint16_t HalfBits(float value) {
  if (value == 0) return 0;
  int exponent;
  const int fraction = static_cast<int>(std::frexp(std::fabs(value), &exponent) * 2048) - 1024;
  return (value < 0) << 15 | (exponent + 14) << 10 | fraction;
}

std::string Encode(double value, const std::string &dtype) {
  const size_t size = dtype[2] - '0';
  std::string bytes = dtype[1] != 'f' ? BytesOf(static_cast<int64_t>(value)).substr(0, size)
                      : size == 2     ? BytesOf(HalfBits(value))
                      : size == 4     ? BytesOf<float>(value)
                                      : BytesOf<double>(value);
  if (dtype[0] == '>') std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

std::string Encode(const Floats &values, const std::string &dtype) {
  std::string bytes;
  for (float value : values) bytes += Encode(value, dtype);
  return bytes;
}

Floats Decode(const std::string &bytes) {
  Floats values(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char *>(values.data()), values.size() * sizeof(float));
  return values;
}

// The first axis runs fastest.
Floats InFortranOrder(const Array &array) {
  Floats values;
  for (size_t i = 0; i < array.values.size(); i++) {
    size_t rest = i, row_major = 0;
    for (int64_t size : array.shape) {
      row_major = row_major * size + rest % size;
      rest /= size;
    }
    values.push_back(array.values[row_major]);
  }
  return values;
}

std::string Join(const Dims &dims) {
  std::string text;
  for (int64_t size : dims) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return text;
}

Dims Integers(const json_t *list) {
  Dims integers;
  for (size_t i = 0; i < json_array_size(list); i++) integers.push_back(json_integer_value(json_array_get(list, i)));
  return integers;
}

}  // namespace

bool operator==(const Array &a, const Array &b) {
  return a.shape == b.shape && a.values.size() == b.values.size() &&
         (a.values.empty() || std::memcmp(a.values.data(), b.values.data(), a.values.size() * sizeof(float)) == 0);
}

std::ostream &operator<<(std::ostream &out, const Array &array) {
  out << "[" << Join(array.shape) << "]";
  for (size_t i = 0; i < array.values.size() && i < 8; i++) out << " " << array.values[i];
  return out;
}

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "nntc-test-XXXXXX") {
  if (!mkdtemp(path_.data())) throw std::runtime_error("cannot create " + path_);
}

TempFolder::~TempFolder() { std::filesystem::remove_all(path_); }

std::string TempFolder::Write(const std::string &name, const std::string &bytes) const {
  std::string path = *this / name;
  std::filesystem::remove(path);  // Some file systems sync a file that is truncated, which is slow.
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) throw std::runtime_error("cannot write " + path);
  return path;
}

std::string TempFolder::Read(const std::string &name) const {
  std::ifstream file(*this / name, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + *this / name);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

Strings TempFolder::Names() const {
  Strings names;
  for (const auto &entry : std::filesystem::directory_iterator(path_)) names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

std::string Npy(const Array &array, const std::string &dtype, bool fortran_order) {
  std::string header = "{'descr': '" + dtype + "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                       ", 'shape': (" + Join(array.shape) + (array.shape.size() == 1 ? ",), }" : "), }");
  header += std::string(63 - (10 + header.size()) % 64, ' ') + "\n";
  return "\x93NUMPY" + BytesOf<uint16_t>(1) + BytesOf<uint16_t>(header.size()) + header +
         Encode(fortran_order ? InFortranOrder(array) : array.values, dtype);
}

std::string Idx(const Array &array, const std::string &dtype) {
  const std::map<std::string, char> codes = {{">u1", 0x08}, {">i1", 0x09}, {">i2", 0x0b},
                                             {">i4", 0x0c}, {">f4", 0x0d}, {">f8", 0x0e}};
  std::string bytes = {0, 0, codes.at(dtype), static_cast<char>(array.shape.size())};
  for (int64_t size : array.shape) bytes += Encode(size, ">u4");
  return bytes + Encode(array.values, dtype);
}

std::string Field(uint64_t number, int count, bool big_endian) {
  std::string bytes;
  for (int i = 0; i < count; i++) bytes += static_cast<char>(number >> 8 * (big_endian ? count - 1 - i : i));
  return bytes;
}

std::string Framed(const std::string &header) { return Field(header.size(), 8) + header; }

std::string Safetensors(const NamedArrays &arrays, const std::string &dtype) {
  const std::string tag = static_cast<char>(std::toupper(dtype[1])) + std::to_string(8 * (dtype[2] - '0'));
  std::string header, data;
  for (const auto &[name, array] : arrays) {
    const int64_t begin = data.size();
    data += Encode(array.values, dtype);
    header += (header.empty() ? "\"" : ", \"") + name + R"(": {"dtype": ")" + tag + R"(", "shape": [)" +
              Join(array.shape) + R"(], "data_offsets": [)" + Join({begin, static_cast<int64_t>(data.size())}) + "]}";
  }
  return Framed("{" + header + "}") + data;
}

std::string Gzip(const std::string &bytes) {
  const TempFolder folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  if (gzclose(file) != Z_OK) throw std::runtime_error("cannot compress");
  return folder.Read("packed");
}

Array ParseNpy(const std::string &bytes) {
  const std::string header = bytes.substr(10, ValueAt<uint16_t>(bytes, 8));
  if (!bytes.starts_with("\x93NUMPY\1") || !header.starts_with("{'descr': '<f4', 'fortran_order': False")) {
    throw std::runtime_error("not a .npy file of fp32");
  }
  Array array = {{}, Decode(bytes.substr(10 + header.size()))};
  std::istringstream shape(header.substr(header.find('(') + 1));
  for (int64_t size; shape >> size; shape.ignore()) array.shape.push_back(size);
  return array;
}

NamedArrays ParseSafetensors(const std::string &bytes) {
  const size_t length = ValueAt<uint64_t>(bytes, 0);
  json_t *header = json_loads(bytes.substr(8, length).c_str(), 0, nullptr), *entry;
  if (!header) throw std::runtime_error("not a safetensors file");
  NamedArrays arrays;
  const char *name;
  json_object_foreach(header, name, entry) {
    if (std::strcmp(name, "__metadata__") == 0) continue;
    const Dims offsets = Integers(json_object_get(entry, "data_offsets"));
    arrays[name] = {Integers(json_object_get(entry, "shape")),
                    Decode(bytes.substr(8 + length + offsets.at(0), offsets.at(1) - offsets.at(0)))};
  }
  json_decref(header);
  return arrays;
}
