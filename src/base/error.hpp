#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace opscope {

// A fault that the user can mend. The message is one line that names the file, the cause and the cure.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline std::string describe_errno(int code) { return std::generic_category().message(code); }

}  // namespace opscope
