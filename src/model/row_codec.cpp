#include "model/row_codec.hpp"

#include <cmath>

namespace opscope {
namespace {

class FieldCheck {
 public:
  FieldCheck(const Tables& tables, size_t scope_count, size_t task_count)
      : tables_(tables), scope_count_(scope_count), task_count_(task_count) {}

  template <typename Row>
  bool is_sound(const Row& row) {
    holds_ = true;
    for_each_field(row, [&](const auto& field) { holds_ = holds_ && is_valid(field); });
    return holds_ && keeps_its_rules(row);
  }

 private:
  static bool is_time(int64_t time_ns) { return time_ns > -kTimeLimitNs && time_ns < kTimeLimitNs; }

  template <typename Other>
  static bool is_valid(const Other& /*field*/) {
    return true;
  }
  static bool is_valid(const Moment<const int64_t>& time) { return is_time(time.ns); }
  static bool is_valid(const std::optional<int64_t>& time_ns) { return is_time(time_ns.value_or(0)); }
  static bool is_valid(const std::optional<StepRow::DeviceTimes>& times) {
    return !times || (is_time(times->start_ns) && is_time(times->end_ns));
  }
  template <typename Id>
  bool is_valid(const MaybeLink<const Id>& link) const {
    return link.id == Id::none || is_valid(link.id);
  }
  bool is_valid(StringId id) const { return index_of(id) < tables_.strings.size(); }
  bool is_valid(ProcessId id) const { return index_of(id) < tables_.processes.size(); }
  bool is_valid(ThreadId id) const { return index_of(id) < tables_.threads.size(); }
  bool is_valid(ScopeId id) const { return index_of(id) < scope_count_; }
  bool is_valid(TaskId id) const { return index_of(id) < task_count_; }
  bool is_valid(NodeId id) const { return index_of(id) < tables_.nodes.size(); }
  bool is_valid(OriginId id) const { return index_of(id) < tables_.origins.size(); }
  bool is_valid(GeometryId id) const { return index_of(id) < tables_.geometries.size(); }
  bool is_valid(FrameId id) const { return index_of(id) < tables_.frames.size(); }
  static bool is_valid(ThreadState state) { return state <= ThreadState::waiting; }
  static bool is_valid(Process::Role role) { return role <= Process::Role::launcher; }
  static bool is_valid(Process::State state) { return state <= Process::State::copied; }
  static bool is_valid(Argument::Type type) { return type <= Argument::Type::text; }
  static bool is_valid(RequestEvent::Type type) { return type <= RequestEvent::Type::end; }
  static bool is_valid(StageRow::Type type) { return type <= StageRow::Type::reset; }

  template <typename Row>
  static bool keeps_its_rules(const Row& /*row*/) {
    return true;
  }
  static bool keeps_its_rules(const StepRow& row) {
    return row.start_ns <= row.end_ns &&
           (!row.device_times || row.device_times->start_ns <= row.device_times->end_ns);
  }
  static bool keeps_its_rules(const DeviceGap& row) { return row.start_ns <= row.end_ns; }
  static bool keeps_its_rules(const TaskCounter& row) { return std::isfinite(row.value); }
  static bool keeps_its_rules(const Collective& row) {
    return row.scope != ScopeId::none || row.task != TaskId::none;
  }
  static bool keeps_its_rules(const Allocation& row) {
    return row.bytes != INT64_MIN && row.allocated_bytes >= kUnknown;
  }
  static bool keeps_its_rules(const CollectiveCall& row) {
    return row.sequence >= 0 && row.sequence < INT64_MAX;
  }
  static bool keeps_its_rules(const AllocatorState& row) {
    return row.reserved_bytes >= 0 && row.allocated_bytes >= 0;
  }
  static bool keeps_its_rules(const StackSample& row) { return row.is_possible(); }
  bool keeps_its_rules(const StackFrame& row) const {
    return row.caller == FrameId::none || &tables_.frames[row.caller] < &row;
  }
  bool keeps_its_rules(const Origin& row) const {
    return row.parent == OriginId::none || &tables_.origins[row.parent] < &row;
  }

  const Tables& tables_;
  size_t scope_count_, task_count_;
  bool holds_ = true;
};

}  // namespace

bool remove_broken_rows(Tables& tables, size_t scope_count, size_t task_count) {
  FieldCheck check(tables, scope_count, task_count);
  bool can_be_saved = true;
  for_each_small_table(
      [&]<typename Rows>(std::string_view /*name*/, Rows& rows) {
        const auto is_broken = [&](const auto& row) { return !check.is_sound(row); };
        if constexpr (requires { rows.ids(); }) {
          can_be_saved = can_be_saved && std::ranges::none_of(rows, is_broken);
        } else {
          tables.quality.skip("bad-value", std::erase_if(rows, is_broken));
        }
      },
      tables);
  std::ranges::stable_sort(tables.steps, {}, &StepRow::start_ns);
  std::ranges::stable_sort(tables.task_geometries, {}, &TaskGeometry::task);
  std::ranges::stable_sort(tables.task_origins, {}, &TaskOrigin::task);
  std::ranges::stable_sort(tables.submissions, {}, &Submission::task);
  return can_be_saved;
}

}  // namespace opscope
