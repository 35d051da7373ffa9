#include "model/task_class.hpp"

#include "model/communication_kernel.hpp"

namespace opscope {

std::string_view class_name(TaskClass task_class) {
  static constexpr std::string_view kNames[] = {"compute", "communication", "memory"};
  return kNames[index_of(task_class)];
}

TaskClass classify_kernel(std::string_view name) {
  for (const char* prefix : {"MEMORY_COPY_", "__amd_rocclr_copyBuffer", "__amd_rocclr_fillBuffer"}) {
    if (name.starts_with(prefix)) return TaskClass::memory;
  }
  return kernel_words::is_communication(name) ? TaskClass::communication : TaskClass::compute;
}

bool copy_blocks_its_call(std::string_view name) {
  return name.find("-> Pageable") != std::string_view::npos;
}

}  // namespace opscope
