#pragma once

#include <opscope/backend.h>

#include <array>
#include <map>
#include <string>
#include <unordered_map>

namespace opscope::cuda {

struct TaskName {
  std::string text;
  uint32_t task_class = OPSCOPE_TASK_COMPUTE;
  opscope_site site{};
};

// What tasks are called. Each name is valid until the next call.
class TaskNames {
 public:
  TaskName& of_kernel(const char* mangled);
  TaskName& of_copy(uint8_t copy_kind, uint8_t from_memory, uint8_t to_memory);
  TaskName& of_fill(uint16_t memory);

 private:
  using Kernels = std::unordered_map<std::string, TaskName>;

  Kernels kernels_;
  // By the address of the mangled name, which records share. An address may come to hold another name.
  std::array<Kernels::value_type*, 4096> recent_{};
  std::map<uint32_t, TaskName> transfers_;
};

}  // namespace opscope::cuda
