#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the system says of this process and those above it.
namespace opscope {

// Empty where the variable is not set, and in a set-uid program.
std::string_view environment(const char* name);

std::string host_name();
// The words of the command line, joined by spaces.
std::string command_line();

// A process id is used again, but not with the same start.
struct ProcessIdentity {
  int64_t pid = 0;
  uint64_t start_ticks = 0;  // since boot

  bool operator==(const ProcessIdentity&) const = default;
};

// This process, then its parent, and so on up.
std::vector<ProcessIdentity> process_lineage();

// Whether the process was started with "NAME=value" in its environment.
bool started_with(int64_t pid, std::string_view assignment);

// What a launcher's variables say, if there is one.
std::optional<int32_t> launcher_rank();
std::optional<int32_t> launcher_world_size();
std::optional<std::string> launcher_job_id();
// When the torchrun above this process began, on the real-time clock. Its job's id may be an earlier job's
// too.
std::optional<int64_t> torchrun_start_ns();

uint64_t random_id();

}  // namespace opscope
