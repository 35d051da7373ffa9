#pragma once

#include <array>
#include <string>
#include <vector>

namespace opscope {

// Records two shell commands in turn, and removes their traces afterwards unless it was given a directory.
class PairedRuns {
 public:
  explicit PairedRuns(std::string directory);
  PairedRuns(const PairedRuns&) = delete;
  PairedRuns& operator=(const PairedRuns&) = delete;
  ~PairedRuns();

  // Gives each side's traces. Throws Error if a command fails.
  std::array<std::vector<std::string>, 2> record(const std::array<std::string, 2>& commands,
                                                 size_t runs) const;

 private:
  std::string directory_;
  bool is_temporary_;
};

}  // namespace opscope
