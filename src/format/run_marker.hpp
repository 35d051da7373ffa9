#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace opscope::format {

// Shows that an `opscope run` is at work in a directory, also while its command has recorded nothing yet.
class RunMarker {
 public:
  RunMarker() = default;
  // `member` says which part of the job it runs. Where the file cannot be made, the run goes unmarked.
  RunMarker(const std::string& directory, const std::string& member);

  // For machines that cannot see its lock. Call it every second.
  void touch() const;
  // Someone else has removed it, as with its directory.
  bool is_gone() const;
  void remove();

 private:
  std::string path_;
  File file_;
};

// The members of the runs that are at work there. It takes three seconds if one may be on another machine.
std::vector<std::string> running_members(const std::string& directory);

// Once no run is at work there: those that were killed have left theirs.
void remove_run_markers(const std::string& directory);

}  // namespace opscope::format
