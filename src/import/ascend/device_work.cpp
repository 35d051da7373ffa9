#include "import/ascend/device_work.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "base/text.hpp"
#include "import/text_match.hpp"
#include "model/element_type.hpp"
#include "model/shape_text.hpp"
#include "model/task_class.hpp"

namespace opscope::ascend {
namespace {

// A task that runs no kernel is named after its type, such as EVENT_WAIT.
bool is_type_word(std::string_view name) {
  return name.find('_') != std::string_view::npos &&
         name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string_view::npos;
}

std::string_view unquote(std::string_view text) {
  constexpr std::string_view kWrapping = " \t\r\n\"[]()";
  text.remove_prefix(std::min(text.find_first_not_of(kWrapping), text.size()));
  return text.substr(0, text.find_last_not_of(kWrapping) + 1);
}

}  // namespace

bool runs_on_cores(std::string_view type) {
  return starts_with_any(to_lower(type), {"ai_", "aicore", "aicpu", "mix_", "dsa", "kernel", "dvpp"});
}

std::optional<TaskClass> classify_task(std::string_view type, std::string_view name) {
  // A collective may run as a kernel on the vector cores or the device's CPU.
  if (name.starts_with("hcom_") || name.ends_with("AicpuKernel") || name.ends_with("AivKernel")) {
    return TaskClass::communication;
  }
  if (runs_on_cores(type)) return TaskClass::compute;
  std::string word = to_lower(type);
  const bool runs_no_kernel = name == type || is_type_word(name);
  if (runs_no_kernel) word += to_lower(name);
  if (contains_any(word, {"hccl", "communication", "rdma", "reduce"})) return TaskClass::communication;
  if (contains_any(word, {"dma", "memcpy", "memset"})) return TaskClass::memory;
  if (runs_no_kernel ||
      contains_any(word, {"event", "notify", "wait", "place_holder", "value", "profil", "label"})) {
    return std::nullopt;
  }
  return classify_kernel(name);
}

StringId intern_shape(std::string_view sizes, std::string_view types, TablesBuilder& builder) {
  const std::vector<std::string_view> type_list = split(unquote(types), ';');
  const std::vector<std::string_view> size_list = split(unquote(sizes), ';');
  ShapeText shape;
  for (size_t at = 0; at < size_list.size(); ++at) {
    const std::string_view type =
        at < type_list.size() ? element_type_name(type_list[at]) : std::string_view();
    const std::string_view list = unquote(size_list[at]);
    if (list.empty() && type.empty()) continue;
    shape.tensor(type, parse_sizes(list));
  }
  return builder.intern(shape.text());
}

CollectiveName parse_collective_name(std::string_view name) {
  const size_t mark = name.rfind("__");
  if (mark == std::string_view::npos) return {name};
  const std::vector<std::string_view> numbers = split(name.substr(mark + 2), '_');
  const auto sequence = numbers.size() > 1 ? parse_integer<uint32_t>(numbers[1]) : std::nullopt;
  if (!sequence) return {name};
  return {name.substr(0, mark), numbers[0], *sequence};
}

TaskId add_collective(TaskRow row, TablesBuilder& builder) {
  const CollectiveName parsed = parse_collective_name(builder.tables().strings[row.name]);
  row.name = builder.intern(parsed.name);
  row.task_class = TaskClass::communication;
  const TaskId task = builder.add_task(row);
  builder.tables().collectives.push_back(
      {ScopeId::none, task, row.name, builder.intern(parsed.group), parsed.sequence, row.bytes});
  return task;
}

void leave_out_point_to_point(Tables& tables) {
  std::unordered_map<StringId, std::vector<int64_t>> taken;
  for (Collective& row : tables.collectives) {
    if (row.sequence == kUnknown ||
        !contains_any(to_lower(tables.strings[row.name]), {"send", "receive", "recv"}))
      continue;
    taken[row.group].push_back(std::exchange(row.sequence, kUnknown));
  }
  for (auto& [group, numbers] : taken) {
    std::sort(numbers.begin(), numbers.end());
    numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  }
  for (Collective& row : tables.collectives) {
    if (row.sequence == kUnknown) continue;
    const std::vector<int64_t>& numbers = taken[row.group];
    row.sequence -= std::lower_bound(numbers.begin(), numbers.end(), row.sequence) - numbers.begin();
  }
}

CollectiveTimes::CollectiveTimes(std::vector<TaskRow> collectives) : rows_(std::move(collectives)) {
  std::erase_if(rows_, [](const TaskRow& row) { return row.end_ns >= kTimeLimitNs; });
  std::sort(rows_.begin(), rows_.end(), [](const TaskRow& a, const TaskRow& b) {
    return std::tie(a.device, a.start_ns) < std::tie(b.device, b.start_ns);
  });
  for (size_t at = 1; at < rows_.size(); ++at) {
    if (rows_[at].device == rows_[at - 1].device)
      rows_[at].end_ns = std::max(rows_[at].end_ns, rows_[at - 1].end_ns);
  }
}

bool CollectiveTimes::overlaps(const TaskRow& task) const {
  const auto after = std::partition_point(rows_.begin(), rows_.end(), [&](const TaskRow& row) {
    return std::tie(row.device, row.start_ns) <= std::tie(task.device, task.end_ns);
  });
  return after != rows_.begin() && after[-1].device == task.device && after[-1].end_ns >= task.start_ns;
}

}  // namespace opscope::ascend
