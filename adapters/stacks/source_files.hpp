#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

namespace opscope::stacks {

// Hashes of the program's own source files, by which a reader knows that a file is still the one that ran.
class SourceFiles {
 public:
  // The files that the program runs were written before this, in nanoseconds since 1970.
  explicit SourceFiles(int64_t began_ns) : began_ns_(began_ns) {}

  // 0 for a file that cannot be read, has changed since the program began, or is a library's.
  uint64_t hash_of(const std::string& path);

 private:
  int64_t began_ns_;
  std::unordered_map<std::string, uint64_t> hashes_;
};

}  // namespace opscope::stacks
