#pragma once

#include <optional>

#include "interpreter.hpp"
#include "system_files.hpp"

namespace opscope::stacks {

// Tells what a thread that is on no core is waiting for.
class WaitProbe {
 public:
  // An OPSCOPE_THREAD_ value; nothing if the thread is ready to run. Where the kernel does not say, `is_busy`
  // decides.
  std::optional<uint32_t> look(pid_t tid, const Interpreter& interpreter, bool is_busy);

 private:
  SystemFile call_, status_;
};

}  // namespace opscope::stacks
