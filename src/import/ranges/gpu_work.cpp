#include "import/ranges/gpu_work.hpp"

#include "import/chrome/device_api.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

// CUPTI adds the release that brought a function, as in "cudaMemcpyAsync_v3020". A "_v2" is part of the name.
std::string_view without_api_version(std::string_view name) {
  const size_t mark = name.rfind("_v");
  const bool has_version = mark != std::string_view::npos && name.size() >= mark + 6 &&
                           name.find_first_not_of("0123456789", mark + 2) == std::string_view::npos;
  return has_version ? name.substr(0, mark) : name;
}

}  // namespace

ScopeRow call_named(std::string_view name, TablesBuilder& builder) {
  name = name.empty() ? "(unnamed call)" : without_api_version(name);
  return {.name = builder.intern(name),
          .kind = name.starts_with("nccl") ? ScopeKind::communication : ScopeKind::runtime,
          .flags = {.synchronizes = chrome::blocks_for_device(name)}};
}

TaskRow kernel_named(std::string_view name, TablesBuilder& builder) {
  return {.name = builder.intern(name.empty() ? "(unnamed kernel)" : name),
          .task_class = classify_kernel(name)};
}

void finish_gpu_work(TablesBuilder& builder) {
  builder.link_launches();
  Tables& tables = builder.tables();
  const TaskTable& tasks = tables.tasks;
  for (const TaskId id : tasks.ids()) {
    if (tasks.task_class[id] == TaskClass::communication) {
      tables.collectives.push_back({.task = id, .name = tasks.name[id]});
    } else if (tasks.task_class[id] == TaskClass::memory && tasks.launch[id] != ScopeId::none &&
               copy_blocks_its_call(tables.strings[tasks.name[id]])) {
      tables.scopes.flags[tasks.launch[id]].synchronizes = true;
    }
  }
  std::ranges::stable_sort(tables.collectives, {},
                           [&](const Collective& row) { return tasks.start_ns[row.task]; });
}

}  // namespace opscope
