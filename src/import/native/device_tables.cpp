#include "import/native/device_tables.hpp"

#include <algorithm>
#include <bit>
#include <tuple>
#include <unordered_set>

namespace opscope {
namespace {

constexpr int64_t kMostSkewNs = 1'000'000;

enum StepPointName { kBegin, kForwardStart, kBackwardEnd, kEnd };

// One step of a process may be timed on several streams or devices, and by the host too.
void widen(StepRow& step, const StepRow& other) {
  step.unfinished = step.device_times ? step.unfinished || other.unfinished : other.unfinished;
  StepRow::DeviceTimes times = step.device_times.value_or(*other.device_times);
  step.device_times = {std::min(times.start_ns, other.device_times->start_ns),
                       std::max(times.end_ns, other.device_times->end_ns)};
  step.start_ns = std::min(step.start_ns, other.start_ns);
  step.end_ns = std::max(step.end_ns, other.end_ns);
  if (other.forward_start_ns)
    step.forward_start_ns = std::min(*other.forward_start_ns, step.forward_start_ns.value_or(INT64_MAX));
  if (other.backward_end_ns) step.backward_end_ns = std::max(other.backward_end_ns, step.backward_end_ns);
}

}  // namespace

void DeviceTables::define(format::RecordType type, format::ByteReader in) {
  if (type == format::RecordType::device) {
    format::DeviceRecord record = format::read_device(in);
    openings_[record.opening].record = std::move(record);
  } else if (type == format::RecordType::device_clock) {
    add(format::Extra::device_clock, in, {});
  }
}

void DeviceTables::add(format::Extra type, format::ByteReader in, const Origin& origin) {
  if (type == format::Extra::task) {
    add_task(in.rest());
  } else if (type == format::Extra::launch) {
    add_launch(in.rest(), origin);
  } else if (type == format::Extra::launch_cancel) {
    cancel_launch(origin.writer);
  } else if (type == format::Extra::device_clock) {
    const format::ClockReading reading = format::read_clock_reading(in);
    openings_[reading.opening].readings.push_back(reading);
  } else if (type == format::Extra::marker) {
    const format::MarkerRecord marker = format::read_marker(in);
    marker_ticks_[marker.marker] = marker.ticks;
  } else if (type == format::Extra::stream_step) {
    const format::StreamStepRecord point = format::read_stream_step(in);
    StreamStep& step = steps_[{point.opening, point.serial}];
    step.index = point.index;
    if (point.point < step.points.size())
      step.points[point.point] = {point.marker, origin.thread, origin.time_ns};
  } else if (type == format::Extra::data) {
    add_data(format::read_data_piece(in), origin);
  }
}

[[gnu::flatten]] void DeviceTables::add_launch(std::string_view bytes, const Origin& origin) {
  if (last_writer_ && last_writer_ != origin.writer) last_launches_[*last_writer_] = launches_.size() - 1;
  last_writer_ = origin.writer;
  format::LaunchRecord record;
  format::read_launch(format::ByteReader(bytes), record);
  if (record.node) launched_nodes_.push_back(*record.node);
  Launch& launch = launches_.emplace_back();
  launch.id = record.id, launch.backend = record.backend, launch.time_ns = origin.time_ns;
  launch.scope = origin.scope, launch.thread = origin.thread;
  launch.node = record.node ? launched_nodes_.size() : 0;
  launch.begins_run = record.begins_run, launch.has_task = launch.is_cancelled = false;
  if (launches_.size() > 1 && launch.place() < launches_.end()[-2].place()) are_launches_sorted_ = false;
}

void DeviceTables::cancel_launch(uint32_t writer) {
  if (last_writer_ == writer) {
    launches_.back().is_cancelled = true;
  } else if (const auto last = last_launches_.find(writer); last != last_launches_.end()) {
    launches_[last->second].is_cancelled = true;
  }
}

// A report of which a piece is missing was counted when that was dropped, or goes with a damaged block.
void DeviceTables::add_data(const format::DataPiece& piece, const Origin& origin) {
  TaggedData& data = partial_data_[origin.writer];
  if (piece.offset == 0) data = {origin.time_ns, piece.device, builder_.intern(piece.tag)};
  if (piece.offset != data.bytes.size() || data.tag == StringId::empty) return;
  data.bytes += piece.bytes;
  if (data.bytes.size() == piece.total_bytes) builder_.tables().data.push_back(std::exchange(data, {}));
}

// Ids wrap around, so the last launch before the task wins; else one just after it, as the clocks may differ.
DeviceTables::Launch* DeviceTables::launch_of(uint32_t backend, uint64_t id, int64_t start_ns) {
  const auto key = [](const Launch& launch) { return std::pair(launch.backend, launch.id); };
  const std::pair wanted(backend, id);
  // As a rule it is the next, and alone with its id.
  if (Launch* const next = launches_.data() + next_launch_;
      next_launch_ + 1 < launches_.size() && key(next[0]) == wanted && next[1].id != id &&
      (next_launch_ == 0 || next[-1].id != id)) [[likely]] {
    ++next_launch_;
    return id != 0 && next->time_ns - kMostSkewNs <= start_ns ? next : nullptr;
  }
  const size_t place =
      partition_near(launches_, next_launch_, [&](const Launch& launch) { return key(launch) < wanted; });
  next_launch_ =
      partition_near(launches_, place, [&](const Launch& launch) { return key(launch) <= wanted; });
  const auto first = launches_.begin() + static_cast<ptrdiff_t>(place);
  const auto last = launches_.begin() + static_cast<ptrdiff_t>(next_launch_);
  if (id == 0 || first == last) return nullptr;
  if (first->time_ns - kMostSkewNs > start_ns) return nullptr;
  return &std::ranges::upper_bound(first + 1, last, start_ns, {}, &Launch::time_ns)[-1];
}

OriginId DeviceTables::origin_row(format::SiteId site, int64_t monotonic_ns) {
  // An origin is defined after the one around it, so damage cannot make a loop.
  std::vector<format::SiteId> unknown;
  for (; site != 0 && !origins_.contains(site); site = sites_[site].outer < site ? sites_[site].outer : 0)
    unknown.push_back(site);
  OriginId row = site != 0 ? origins_[site] : OriginId::none;
  Tables& tables = builder_.tables();
  for (; !unknown.empty(); unknown.pop_back()) {
    const SiteNames::Site& scope = sites_[sites_[unknown.back()].inner];
    opscope::Origin origin{row, scope.name, scope.shape, scope.kind};
    if (scope.node) {
      const NodeId node = graphs_.row_of(*scope.node, monotonic_ns);
      origin.name = tables.nodes[node].name;
      origin.shape = tables.nodes[node].shape;
    }
    row = origins_[unknown.back()] = tables.origins.add(origin);
  }
  return row;
}

TaskNode DeviceTables::node_of(const format::TaskRecord& record, int64_t monotonic_ns, Launch* launch,
                               int64_t error_ns) {
  if (launch != nullptr && launch->node != 0) {
    const TaskNode found{
        .node = graphs_.row_of(launched_nodes_[launch->node - 1], clock_.to_monotonic(launch->time_ns)),
        .begins_run = launch->begins_run};
    launch->begins_run = false;
    return found;
  }
  if (!record.has_id) return {.node = NodeId::none};
  const format::TaskKey key{record.stream, record.id, record.generation};
  const auto match = graphs_.matcher().match(record.opening, key, monotonic_ns, error_ns);
  if (!match) return {.node = NodeId::none};
  guesses_ += match->is_guess ? 1 : 0;
  return {.node = graphs_.row_of(*match), .begins_run = match->begins_run};
}

void DeviceTables::finish_task(const format::TaskRecord& record, format::ByteReader& rest,
                               int64_t monotonic_ns) {
  Tables& tables = builder_.tables();
  const format::Label label = format::read_label(rest);
  const StringId name =
      label.site != 0 || !label.inline_site.empty() ? sites_.resolve(label).name : StringId::empty;
  Opening& opening = *find_opening(record.opening);
  opening.was_used = true;
  const int64_t error_ns = opening.clock->error_ns();
  const int64_t start_ns = clock_.from_monotonic(monotonic_ns);
  Launch* const launch =
      launch_of(opening.record.backend, record.launch, start_ns + std::min(error_ns, kMostSkewNs));
  TaskNode of_node = node_of(record, monotonic_ns, launch, error_ns);
  if (launch != nullptr) launch->has_task = true;
  const bool has_node = of_node.node != NodeId::none;
  auto task_class =
      static_cast<TaskClass>(record.task_class <= index_of(TaskClass::memory) ? record.task_class : 0);
  if (has_node && tables.nodes[of_node.node].is_collective && task_class == TaskClass::compute) {
    task_class = TaskClass::communication;
  }
  of_node.task = builder_.add_task(
      {.start_ns = start_ns,
       .end_ns = std::max(start_ns, clock_.from_monotonic((*opening.clock)(record.end_ticks))),
       .name = name != StringId::empty ? name
               : has_node              ? tables.nodes[of_node.node].name
                                       : builder_.intern("(unnamed task)"),
       .task_class = task_class,
       .device = opening.record.device,
       .stream = record.stream,
       .shape = has_node ? tables.nodes[of_node.node].shape : StringId::empty,
       .bytes =
           record.bytes != 0 && record.bytes <= INT64_MAX ? static_cast<int64_t>(record.bytes) : kUnknown,
       .launch = launch != nullptr ? launch->scope : ScopeId::none});
  if (of_node.task == TaskId::none) return;
  if (has_node) tables.node_tasks.push_back(of_node);
  if (record.geometry[0] != 0) builder_.set_geometry(of_node.task, std::bit_cast<Geometry>(record.geometry));
  if (record.origin != 0)
    tables.task_origins.push_back({of_node.task, origin_row(record.origin, monotonic_ns)});
  while (!rest.empty())
    tables.task_counters.push_back(
        {of_node.task, sites_.resolve(format::read_label(rest)).name, rest.real()});
  if (task_class == TaskClass::communication) {
    tables.collectives.push_back({.task = of_node.task,
                                  .name = tables.tasks.name[of_node.task],
                                  .bytes = tables.tasks.bytes[of_node.task]});
  }
}

[[gnu::flatten]] void DeviceTables::finish_tasks() {
  if (!are_launches_sorted_) std::ranges::sort(launches_, {}, &Launch::place);
  last_opening_ = nullptr;
  const std::string_view all(tasks_.data(), task_bytes_);
  std::vector<std::pair<int64_t, size_t>> order;  // starts, and places in `all`
  order.reserve(task_count_);
  format::TaskRecord task;
  for (format::ByteReader in(all); !in.empty();) {
    const size_t place = all.size() - in.rest().size();
    const std::string_view bytes = in.text();
    format::ByteReader fields(bytes);
    format::read_task_times(fields, task);
    if (const Opening* const opening = find_opening(task.opening); opening == nullptr) {
      builder_.quality().skip("device-lost");
    } else if (task.is_timed()) {
      order.emplace_back((*opening->clock)(task.start_ticks), place);
    } else {
      skip_untimed_task(format::ByteReader(bytes), opening->record.backend);
    }
  }
  if (!std::ranges::is_sorted(order)) std::ranges::stable_sort(order);
  for (const auto& [start_ns, place] : order) {
    format::ByteReader in(format::ByteReader(all.substr(place)).text());
    format::read_task(in, task);
    finish_task(task, in, start_ns);
  }
}

DeviceTables::Opening* DeviceTables::find_opening(format::DeviceOpening opening) {
  if (last_opening_ != nullptr && last_opening_->record.opening == opening) return last_opening_;
  const auto found = openings_.find(opening);
  return last_opening_ = found != openings_.end() ? &found->second : nullptr;
}

[[gnu::noinline]] void DeviceTables::skip_untimed_task(format::ByteReader in, uint32_t backend) {
  builder_.quality().skip("untimed-task");
  format::TaskRecord task;
  format::read_task(in, task);
  if (Launch* const launch = launch_of(backend, task.launch, kTimeLimitNs)) launch->has_task = true;
}

void DeviceTables::reserve(size_t tasks) {
  tasks_.reserve(tasks * 48);
  prefer_huge_pages(tasks_.data(), tasks_.capacity());
  launches_.reserve(tasks + tasks / 8);
  prefer_huge_pages(launches_.data(), tasks * sizeof(Launch));
  TaskTable& table = builder_.tables().tasks;
  const auto make_room = [&](auto&... columns) {
    ((columns.reserve(tasks), prefer_huge_pages(columns.data(), tasks * sizeof *columns.data())), ...);
  };
  make_room(table.start_ns, table.end_ns, table.stream, table.bytes, table.name, table.shape,
            table.task_class, table.device, table.launch, table.excluded);
}

std::optional<StepRow> DeviceTables::step_row(Opening& opening, const StreamStep& step) {
  const auto passed_ns = [&](StepPointName name) -> std::optional<int64_t> {
    const auto found =
        step.points[name] ? marker_ticks_.find(step.points[name]->marker) : marker_ticks_.end();
    if (found == marker_ticks_.end() || found->second == 0) return std::nullopt;
    return clock_.from_monotonic((*opening.clock)(found->second));
  };
  // It began before the recording did.
  if (!step.points[kBegin]) return std::nullopt;
  opening.was_used = true;
  const StepPoint& begin = *step.points[kBegin];
  const std::optional<int64_t> start_ns = passed_ns(kBegin);
  const std::optional<int64_t> end_ns = passed_ns(kEnd);
  if (end_ns && !start_ns) {
    builder_.quality().skip("untimed-step");
    return std::nullopt;
  }
  const int64_t from_ns = start_ns.value_or(begin.queued_ns);
  return StepRow{.start_ns = begin.queued_ns,
                 .end_ns = std::max(begin.queued_ns, step.points[kEnd].value_or(begin).queued_ns),
                 .index = step.index,
                 .thread = begin.thread,
                 .unfinished = !end_ns,
                 .forward_start_ns = passed_ns(kForwardStart),
                 .backward_end_ns = passed_ns(kBackwardEnd),
                 .device_times = StepRow::DeviceTimes{from_ns, std::max(from_ns, end_ns.value_or(from_ns))}};
}

void DeviceTables::finish_steps() {
  std::vector<StepRow>& rows = builder_.tables().steps;
  std::multimap<int64_t, size_t> rows_by_index;
  for (size_t row = 0; row < rows.size(); ++row) rows_by_index.emplace(rows[row].index, row);
  for (const auto& [key, step] : steps_) {
    const auto opening = openings_.find(key.first);
    std::optional<StepRow> row = opening != openings_.end() ? step_row(opening->second, step) : std::nullopt;
    if (!row) continue;
    // An index may come again in a later epoch, so the two must also overlap, on the host or on devices.
    const auto [first, last] = rows_by_index.equal_range(row->index);
    const auto same = std::find_if(first, last, [&](const auto& entry) {
      const StepRow& known = rows[entry.second];
      if (known.device_times && known.device_times->start_ns < row->device_times->end_ns &&
          row->device_times->start_ns < known.device_times->end_ns) {
        return true;
      }
      return known.start_ns <= row->end_ns &&
             (row->start_ns <= known.end_ns || (known.unfinished && !known.device_times));
    });
    if (same != last) {
      StepRow& known = rows[same->second];
      // The host's points say when work was queued, and not when it ran.
      if (!known.device_times) known.forward_start_ns = known.backward_end_ns = std::nullopt;
      widen(known, *row);
      known.warmup = known.warmup || key.second == 0;
    } else {
      row->warmup = key.second == 0;
      rows_by_index.emplace(row->index, rows.size());
      rows.push_back(*row);
    }
  }
}

void DeviceTables::add_pending_launches(int64_t since_ns, bool has_drops) {
  // One call may launch under several ids, and any of them may be the one that its tasks carry.
  std::unordered_set<ScopeId> answered;
  const ScopeTable& scopes = builder_.tables().scopes;
  const auto is_call = [&](ScopeId scope) {
    return scope != ScopeId::none && scopes.kind[scope] == ScopeKind::runtime;
  };
  for (const Launch& launch : launches_) {
    if (launch.has_task && has_drops) since_ns = std::max(since_ns, launch.time_ns);
    if ((launch.has_task || launch.is_cancelled) && is_call(launch.scope)) answered.insert(launch.scope);
  }
  std::vector<PendingLaunch>& pending = builder_.tables().pending_launches;
  for (const Launch& launch : launches_) {
    if (launch.has_task || launch.is_cancelled || launch.time_ns < since_ns) continue;
    if (!is_call(launch.scope) || answered.insert(launch.scope).second)
      pending.push_back({launch.scope, launch.thread, launch.time_ns});
  }
  std::ranges::sort(pending, {}, &PendingLaunch::time_ns);
}

const format::DeviceRecord* DeviceTables::device_of(format::DeviceOpening opening) {
  const auto found = openings_.find(opening);
  if (found == openings_.end() || found->second.record.opening == 0) return nullptr;
  found->second.was_used = true;
  return &found->second.record;
}

int64_t DeviceTables::host_time_ns(format::DeviceOpening opening, uint64_t ticks) const {
  return clock_.from_monotonic((*openings_.at(opening).clock)(ticks));
}

void DeviceTables::finish_piece(const Openings& openings) {
  openings_ = openings;
  finish_tasks();
}

void DeviceTables::finish() {
  std::erase_if(openings_, [](const auto& entry) { return entry.second.record.opening == 0; });
  for (auto& [id, opening] : openings_)
    opening.clock.emplace(opening.record.ticks_per_second, std::move(opening.readings));
  finish_tasks();
  finish_steps();
  Quality& quality = builder_.quality();
  if (guesses_ > 0) {
    quality.note(std::to_string(guesses_) +
                 " times, a task's id fitted several loaded nodes equally, and the newest graph's "
                 "was taken; give the ids generations, or unload the graphs that are not in use");
  }
  for (const auto& [id, opening] : openings_) {
    if (!opening.was_used) continue;
    builder_.tables().devices.push_back({opening.record.device, builder_.intern(opening.record.name)});
    quality.clock_error_ns = std::max(quality.clock_error_ns, opening.clock->error_ns());
  }
}

}  // namespace opscope
