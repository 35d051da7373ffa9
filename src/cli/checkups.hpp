#pragma once

#include <string>
#include <vector>

// What `doctor` finds out about this machine.
namespace opscope {

struct Checkup {
  std::string name;
  bool is_well = false;
  std::string finding;
  std::string cure;  // or, where all is well, nothing
};

// Drivers and Python are tried in child processes, so that one that crashes or hangs is only a finding.
std::vector<Checkup> check_machine(const std::string& python, const std::string& directory);

}  // namespace opscope
