#include "analysis/kernels/fusable.hpp"

#include <map>

#include "analysis/durations.hpp"

namespace opscope {
namespace {

constexpr size_t kShortestRun = 3;

// PyTorch's own kernels for one element-wise operator, reduction or concatenation.
bool only_moves_tensors(std::string_view kernel) {
  return std::ranges::any_of(std::array{"elementwise_kernel", "native::reduce_kernel", "CatArrayBatchedCopy"},
                             [&](const char* word) { return kernel.find(word) != std::string_view::npos; });
}

// One kernel must still read the inputs and write the results, which is taken to be what the two longest do,
// and a quarter of the whole at least.
FusableRun judge_run(const TaskTable& tasks, std::span<const TaskId> run) {
  FusableRun judged{run};
  int64_t longest_ns = 0, second_ns = 0;
  for (const TaskId task : run) {
    accumulate(judged.time_ns, tasks.duration_ns(task));
    second_ns = std::max(second_ns, std::min(longest_ns, tasks.duration_ns(task)));
    longest_ns = std::max(longest_ns, tasks.duration_ns(task));
  }
  judged.saved_ns = std::min(judged.time_ns - longest_ns - second_ns, judged.time_ns - judged.time_ns / 4);
  return judged;
}

}  // namespace

void for_each_fusable_run(const Tables& tables, const std::function<void(const FusableRun&)>& visit) {
  const TaskTable& tasks = tables.tasks;
  if (tasks.size() == 0) return;
  Column<StringId, uint8_t> is_small;
  for (const StringId id : tables.strings.ids()) is_small.add(only_moves_tensors(tables.strings[id]) ? 1 : 0);
  if (std::ranges::count(is_small, 1) == 0) return;
  std::map<std::pair<int32_t, int64_t>, std::vector<TaskId>> streams;
  for (const TaskId task : tasks.ids()) streams[{tasks.device[task], tasks.stream[task]}].push_back(task);
  for (auto& [stream, own] : streams) {
    std::ranges::stable_sort(own, {}, [&](TaskId task) { return tasks.start_ns[task]; });
    for (auto first = own.begin(); first != own.end();) {
      const auto end =
          std::find_if(first, own.end(), [&](TaskId task) { return is_small[tasks.name[task]] == 0; });
      const FusableRun run = judge_run(tasks, {first, end});
      if (run.tasks.size() >= kShortestRun && run.saved_ns > 0) visit(run);
      first = end == own.end() ? end : end + 1;
    }
  }
}

}  // namespace opscope
