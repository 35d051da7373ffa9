#include "import/native/decode/device_tables.hpp"

#include <algorithm>
#include <bit>

#include "model/task_class.hpp"

namespace opscope {

void DeviceTables::define(format::RecordType type, format::ByteReader in) {
  if (type == format::RecordType::device) {
    format::DeviceRecord record = format::read_device(in);
    openings_[record.opening].record = std::move(record);
  } else if (type == format::RecordType::device_clock) {
    add(format::Extra::device_clock, in, {});
  }
}

void DeviceTables::add(format::Extra type, format::ByteReader in, const HostPlace& origin) {
  if (type == format::Extra::launch_cancel) {
    launches_.cancel(origin.writer);
  } else if (type == format::Extra::device_clock) {
    const format::ClockReading reading = format::read_clock_reading(in);
    openings_[reading.opening].readings.push_back(reading);
  } else if (type == format::Extra::marker) {
    steps_.add(format::read_marker(in));
  } else if (type == format::Extra::stream_step) {
    steps_.add(StreamSteps::Point{format::read_stream_step(in), origin.thread, origin.time_ns});
  } else if (type == format::Extra::data) {
    add_data(format::read_data_piece(in), origin);
  }
}

// A report of which a piece is missing was counted when that was dropped, or goes with a damaged block.
void DeviceTables::add_data(const format::DataPiece& piece, const HostPlace& origin) {
  TaggedData& data = partial_data_[origin.writer];
  if (piece.offset == 0) data = {origin.time_ns, piece.device, builder_.intern(piece.tag)};
  if (piece.offset != data.bytes.size() || data.tag == StringId::empty) return;
  data.bytes += piece.bytes;
  if (data.bytes.size() == piece.total_bytes) builder_.tables().data.push_back(std::exchange(data, {}));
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
    Origin origin{row, scope.name, scope.shape, scope.kind};
    if (scope.node) {
      const NodeId node = graphs_.row_of(*scope.node, monotonic_ns);
      origin.name = tables.nodes[node].name;
      origin.shape = tables.nodes[node].shape;
    }
    // A compiler captures work once, and has no part in its replays.
    if (scope.kind != ScopeKind::compile) row = tables.origins.add(origin);
    origins_[unknown.back()] = row;
  }
  return row;
}

TaskNode DeviceTables::node_of(const Form& form, int64_t monotonic_ns, Launch* launch) {
  if (launch != nullptr && launch->node != 0) {
    const TaskNode found{
        .node = graphs_.row_of(launches_.node_of(*launch), clock_.to_monotonic(launch->time_ns)),
        .begins_run = launch->begins_run};
    launch->begins_run = false;
    return found;
  }
  if (!form.has_id) return {.node = NodeId::none};
  const auto match =
      graphs_.matcher().match(form.opening->record.opening, {form.stream, form.id, form.generation},
                              monotonic_ns, form.opening->clock->error_ns());
  if (!match) return {.node = NodeId::none};
  guesses_ += match->is_guess ? 1 : 0;
  return {.node = graphs_.row_of(*match), .begins_run = match->begins_run};
}

[[gnu::noinline]] DeviceTables::Form DeviceTables::read_form(size_t number) {
  format::ByteReader in(tasks_.form(number));
  format::TaskRecord record;
  format::read_task_form(in, record);
  const auto opening = openings_.find(record.opening);
  if (opening == openings_.end()) return {number};
  const format::Label label = format::read_label(in);
  Form form{
      .number = number,
      .opening = &opening->second,
      .stream = record.stream,
      .bytes = record.bytes != 0 && record.bytes <= INT64_MAX ? static_cast<int64_t>(record.bytes) : kUnknown,
      .name = label.site != 0 || !label.inline_site.empty() ? sites_.resolve(label).name : StringId::empty,
      .task_class =
          static_cast<TaskClass>(record.task_class <= index_of(TaskClass::memory) ? record.task_class : 0),
      .has_id = record.has_id,
      .id = record.id,
      .generation = record.generation,
      .origin = record.origin,
      .counters = in.rest()};
  if (record.geometry[0] != 0)
    form.geometry = builder_.geometry_row(std::bit_cast<Geometry>(record.geometry));
  // A graph's launch waits for none of its nodes.
  form.blocks_its_call = form.task_class == TaskClass::memory && form.origin == 0 &&
                         copy_blocks_its_call(builder_.tables().strings[form.name]);
  form.has_more = form.blocks_its_call || form.has_id || form.origin != 0 || !form.counters.empty() ||
                  form.name == StringId::empty || form.task_class == TaskClass::communication;
  return form;
}

[[gnu::noinline]] void DeviceTables::add_more(TaskId task, const Form& form, int64_t monotonic_ns,
                                              Launch* launch) {
  Tables& tables = builder_.tables();
  TaskTable& tasks = tables.tasks;
  if (TaskNode of_node = node_of(form, monotonic_ns, launch); of_node.node != NodeId::none) {
    const auto& node = tables.nodes[of_node.node];
    if (node.is_collective && form.task_class == TaskClass::compute)
      tasks.task_class[task] = TaskClass::communication;
    if (form.name == StringId::empty) tasks.name[task] = node.name;
    tasks.shape[task] = node.shape;
    of_node.task = task;
    tables.node_tasks.push_back(of_node);
  } else if (form.name == StringId::empty) {
    tasks.name[task] = builder_.intern("(unnamed task)");
  }
  if (const OriginId origin = origin_row(form.origin, monotonic_ns); origin != OriginId::none)
    tables.task_origins.push_back({task, origin});
  const ScopeId call = tasks.launch[task];
  if (form.blocks_its_call && call != ScopeId::none && tables.scopes.kind[call] == ScopeKind::runtime)
    tables.scopes.flags[call].synchronizes = true;
  for (format::ByteReader in(form.counters); !in.empty();)
    tables.task_counters.push_back({task, sites_.resolve(format::read_label(in)).name, in.real()});
  if (tasks.task_class[task] == TaskClass::communication)
    tables.collectives.push_back({.task = task, .name = tasks.name[task], .bytes = form.bytes});
}

std::vector<std::pair<uint32_t, uint64_t>> DeviceTables::time_tasks() {
  std::vector<std::pair<uint32_t, uint64_t>> untimed;
  RecordedTasks::Tasks& tasks = tasks_.tasks();
  RecordedTasks::Task* kept = tasks.data();
  int64_t last_ns = INT64_MIN;
  bool are_in_order = true;
  for (const RecordedTasks::Task& task : tasks) {
    Opening* const opening = form_of(task).opening;
    if (opening == nullptr) [[unlikely]] {
      builder_.quality().skip("device-lost");
    } else if (!format::are_times(task.start, task.end)) [[unlikely]] {
      builder_.quality().skip("untimed-task");
      untimed.emplace_back(opening->record.backend, task.launch);
    } else {
      opening->was_used = true;
      const int64_t start_ns = (*opening->clock)(task.start), end_ns = (*opening->clock)(task.end);
      if (std::exchange(last_ns, start_ns) > start_ns) are_in_order = false;
      if (kept != &task) [[unlikely]]
        *kept = task;
      kept->start = static_cast<uint64_t>(start_ns);
      kept->end = static_cast<uint64_t>(end_ns);
      ++kept;
    }
  }
  tasks.resize(static_cast<size_t>(kept - tasks.data()));
  if (!are_in_order)
    std::ranges::stable_sort(tasks, {}, [](const auto& task) { return static_cast<int64_t>(task.start); });
  return untimed;
}

void DeviceTables::finish_tasks() {
  launches_.sort();
  forms_.resize(std::min(tasks_.form_count(), kFormsAtHand));
  const std::vector<std::pair<uint32_t, uint64_t>> untimed = time_tasks();

  Tables& tables = builder_.tables();
  TaskTable& rows = tables.tasks;
  const size_t count = tasks_.tasks().size();
  check_room(count);
  rows.for_each_column([count](auto& column) {
    column.resize(count);
    prefer_huge_pages(column.data(), count * sizeof *column.data());
  });
  std::ranges::fill(rows.excluded, 0);
  std::ranges::fill(rows.shape, StringId::empty);
  const RecordedTasks::Task* task = tasks_.tasks().data();
  for (const TaskId id : rows.ids()) {
    const Form& form = form_of(*task);
    const Opening& opening = *form.opening;
    const auto monotonic_ns = static_cast<int64_t>(task->start);
    const int64_t start_ns = rows.start_ns[id] = clock_.from_monotonic(monotonic_ns);
    rows.end_ns[id] = std::max(start_ns, clock_.from_monotonic(static_cast<int64_t>(task->end)));
    rows.stream[id] = form.stream;
    rows.bytes[id] = form.bytes;
    rows.name[id] = form.name;
    rows.task_class[id] = form.task_class;
    rows.device[id] = opening.record.device;
    Launch* const launch = launches_.find(opening.record.backend, task->launch,
                                          start_ns + std::min(opening.clock->error_ns(), kMostLaunchSkewNs));
    rows.launch[id] = launch != nullptr ? launch->scope : ScopeId::none;
    if (form.geometry != GeometryId::none) tables.task_geometries.push_back({id, form.geometry});
    if (form.has_more || (launch != nullptr && launch->node != 0)) add_more(id, form, monotonic_ns, launch);
    if (launch != nullptr) launch->has_task = true;
    ++task;
  }
  for (const auto& [backend, id] : untimed) launches_.answer(backend, id);
  forms_.clear();
  tasks_ = {};
}

void DeviceTables::reserve(size_t tasks) {
  tasks_.reserve(tasks);
  launches_.reserve(tasks + tasks / 8);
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
  steps_.finish(
      [&](format::DeviceOpening opening, uint64_t ticks) {
        return device_of(opening) != nullptr ? std::optional(host_time_ns(opening, ticks)) : std::nullopt;
      },
      builder_);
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
