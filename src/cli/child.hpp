#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace opscope {

// With the status that a shell would give: 127 for a program that is missing, and 126 otherwise.
struct CannotStart : Error {
  CannotStart(const std::string& message, int exit_status) : Error(message), status(exit_status) {}
  int status;
};

struct ChildEnd {
  int64_t pid = 0;
  int wait_status = 0;
};

// Runs a command as if it had been typed in this one's place: it has the terminal, the streams and the
// signals. Calls `every_second` with its process id meanwhile.
ChildEnd run_child(const std::vector<std::string>& command, const std::function<void(int64_t)>& every_second);

// Gives the child's exit status, or dies of the signal that it died of.
int end_like(const ChildEnd& child);

// Throws CannotStart if there is no such program to run.
void check_command(const std::string& program);

// The path of something under lib/opscope, in the tree that this program is in.
std::string installed_part(std::string_view name);

}  // namespace opscope
