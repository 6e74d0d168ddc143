// An environment variable that is set until the end of a scope.
#ifndef NNTC_TEST_SUPPORT_SCOPED_PARAMETER_H
#define NNTC_TEST_SUPPORT_SCOPED_PARAMETER_H

#include <cstdlib>
#include <optional>
#include <string>

class ScopedVariable {
 public:
  ScopedVariable(const char *name, const std::string &value) : name_(name) {
    if (const char *earlier = getenv(name)) earlier_ = earlier;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { earlier_ ? setenv(name_, earlier_->c_str(), 1) : unsetenv(name_); }

 private:
  const char *name_;
  std::optional<std::string> earlier_;
};

#endif
