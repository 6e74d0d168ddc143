// Temporary folders, and the file formats written from their specifications rather than by the library.
#ifndef NNTC_TEST_SUPPORT_FILES_H
#define NNTC_TEST_SUPPORT_FILES_H

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

using Floats = std::vector<float>;
using Dims = std::vector<int64_t>;
using Strings = std::vector<std::string>;

struct Array {
  Dims shape;
  Floats values;  // Row-major.
};
using NamedArrays = std::map<std::string, Array>;

bool operator==(const Array &a, const Array &b);  // Bit for bit.
std::ostream &operator<<(std::ostream &out, const Array &array);

// Removed, with all that it holds, at the end of its scope.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder &) = delete;
  ~TempFolder();

  std::string operator/(const std::string &name) const { return path_ + "/" + name; }
  std::string Write(const std::string &name, const std::string &bytes) const;  // Returns the path.
  std::string Read(const std::string &name) const;
  Strings Names() const;  // Sorted, hidden files included.

 private:
  std::string path_;
};

// An integer in `count` bytes, at most 8.
std::string Field(uint64_t number, int count, bool big_endian = false);

// The start of a safetensors file: the header's length, then the header.
std::string Framed(const std::string &header);

// A dtype is spelt as in NumPy: byte order, kind and size, such as "<f4" or ">i2".
std::string Npy(const Array &array, const std::string &dtype = "<f4", bool fortran_order = false);
std::string Idx(const Array &array, const std::string &dtype = ">u1");
std::string Safetensors(const NamedArrays &arrays, const std::string &dtype = "<f4");
std::string Gzip(const std::string &bytes);

// These read fp32 only.
Array ParseNpy(const std::string &bytes);
NamedArrays ParseSafetensors(const std::string &bytes);

#endif
