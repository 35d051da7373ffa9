#pragma once

#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>

namespace opscope::test {

// A number from /proc/self/status, such as "Threads". Sizes there are in KiB.
inline int64_t process_status(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":")) return std::stoll(line.substr(field.size() + 1));
  }
  throw std::runtime_error("/proc/self/status has no " + field);
}

}  // namespace opscope::test
