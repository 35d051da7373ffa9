#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace opscope {

// Finds the processes of a job that use PyTorch and that opscope did not get into.
class UnreachedPythons {
 public:
  // Call it every second. Gives a message for each that is new, with the cause and the cure.
  std::vector<std::string> look(int64_t child_pid);

 private:
  // The processes that need no second look.
  std::map<int64_t, std::string> settled_;  // by pid, the command that it then had
};

}  // namespace opscope
