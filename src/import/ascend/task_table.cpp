#include "import/ascend/task_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/ascend/device_work.hpp"

namespace opscope::ascend {
namespace {

using csv::Place;

// A table and a timeline print the same time through different doubles, which are 250 ns apart near the
// epoch.
constexpr int64_t kSameTimeNs = 1000;
constexpr int kMaxCandidates = 256;

// This many times in whole tens of microseconds come by chance once in a million files.
constexpr size_t kRoundTimesThatShowLoss = 6;

struct TimeColumn {
  Place place = Place::none;
  int decimals = 3;  // from its unit to nanoseconds
};

TimeColumn find_time(const csv::Header& header, const std::string& key) {
  static constexpr std::pair<const char*, int> kUnits[] = {{"us", 3}, {"ns", 0}, {"ms", 6}};
  for (const auto& [unit, decimals] : kUnits) {
    const Place place = header.find({key + unit, "task" + key + unit});
    if (place != Place::none) return {place, decimals};
  }
  // Before the title had a unit, msprof gave the start in nanoseconds.
  return {key == "starttime" ? header.find({"taskstarttime"}) : Place::none, 0};
}

struct Columns {
  explicit Columns(const csv::Header& header)
      : name(header.find({"name", "opname"})),
        core(header.find({"acceleratorcore", "tasktype"})),
        step(header.find({"stepid", "inferid"})),
        model(header.has("stepid") ? Place::none : header.find({"modelname"})),
        device(header.find({"deviceid"})),
        stream(header.find({"streamid"})),
        task(header.find({"taskid"})),
        blocks(header.find({"blockdim", "blocknum"})),
        mix_blocks(header.find({"mixblockdim", "mixblocknum"})),
        sizes(header.find({"inputshapes"})),
        types(header.find({"inputdatatypes"})),
        start(find_time(header, "starttime")),
        duration(find_time(header, "duration")) {}

  std::string_view missing() const {
    if (name == Place::none) return "Name";
    if (start.place == Place::none) return "Start Time(us)";
    return duration.place == Place::none ? "Duration(us)" : "";
  }

  Place name, core, step, model, device, stream, task, blocks, mix_blocks, sizes, types;
  TimeColumn start, duration;
};

// The counters vary with the chip and the group of metrics that was chosen.
bool is_counter(std::string_view key) {
  if (key.find("duration") != std::string_view::npos) return false;
  for (const char* pattern :
       {"aic*", "aiv*", "*ratio*", "*cycles*", "*utilization*", "*fops*", "*bwgbs", "*rate", "*cache*",
        "memorybound", "vec*time*", "mac*time*", "scalar*time*", "mte*time*", "fixpipe*time*"}) {
    if (matches_glob(pattern, key)) return true;
  }
  return false;
}

// Whether a number such as 1.73641E+15, times 10^`decimals` nanoseconds, is coarser than a microsecond.
bool is_too_coarse(std::string_view number, int decimals) {
  const size_t mark = number.find_first_of("eE");
  if (mark == std::string_view::npos) return false;
  const size_t point = number.find('.');
  const auto fraction_digits = static_cast<int64_t>(point < mark ? mark - point - 1 : 0);
  number.remove_prefix(mark + 1);
  if (number.starts_with('+')) number.remove_prefix(1);
  return parse_integer<int32_t>(number).value_or(0) - fraction_digits + decimals > 3;
}

}  // namespace

bool is_task_table(const csv::Header& header) {
  const bool has_core = header.find({"acceleratorcore", "tasktype"}) != Place::none;
  const bool has_wait = header.find({"waittimeus", "taskwaittimeus"}) != Place::none;
  const bool has_blocks = header.find({"blockdim", "blocknum"}) != Place::none;
  // One that has lost a column is taken too, so that the column can be named.
  return (has_core && has_wait) ||
         ((has_core || has_wait || has_blocks) && Columns(header).missing().empty());
}

bool is_cache_table(const csv::Header& header) {
  return header.has("streamid") && header.has("taskid") && header.has("hitrate") && header.has("victimrate");
}

struct TaskTables::Row {
  TaskRow task;
  bool is_collective = false;
  std::optional<int64_t> step, task_id;
  StringId step_label{};
  size_t first_counter = 0;
  size_t end_counter = 0;
};

struct TaskTables::Rows {
  std::vector<Row> rows;
  std::vector<TaskCounter> counters;
  bool name_devices = false;
};

TaskTables::Rows TaskTables::read_rows(const std::string& name, csv::Table& table, int32_t device) {
  const Columns columns(table.header());
  if (!columns.missing().empty()) {
    throw Error(fmt::format("{}: it has no column \"{}\"; give the file as the profiler wrote it", name,
                            columns.missing()));
  }
  std::vector<std::pair<Place, StringId>> counters;
  for (size_t at = 0; at < table.header().keys().size(); ++at) {
    if (!is_counter(table.header().keys()[at])) continue;
    std::string title = to_lower(table.header().titles()[at]);
    std::replace(title.begin(), title.end(), ' ', '_');
    counters.emplace_back(static_cast<Place>(at), builder_.intern(title));
  }
  Rows result{.name_devices = columns.device != Place::none};
  Quality lost;
  std::string example;  // of a start that has lost digits
  size_t round_starts = 0;
  while (table.next()) {
    const auto start_ns = table.scaled(columns.start.place, columns.start.decimals);
    const auto duration_ns = table.scaled(columns.duration.place, columns.duration.decimals);
    const std::string_view kernel = table.cell(columns.name);
    const std::string_view core = table.cell(columns.core);
    const auto is_unset = [&](Place place) {
      return table.cell(place).empty() || table.real(place).has_value();
    };
    // A spreadsheet pads a row that lacks a cell. Only what its later columns hold shows that they have
    // shifted.
    const bool shifted =
        !(is_unset(columns.blocks) && is_unset(columns.mix_blocks)) &&
        table.cell(columns.sizes).find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos;
    if (shifted || kernel.empty() || (!start_ns && !is_unset(columns.start.place)) ||
        (!duration_ns && !is_unset(columns.duration.place))) {
      table.reject_row();
      continue;
    }
    const auto is_time = [](std::optional<int64_t> ns) { return ns && *ns >= 0 && *ns < kTimeLimitNs; };
    if (!is_time(start_ns) || !is_time(duration_ns) || !is_time(*start_ns + *duration_ns) ||
        *start_ns + *duration_ns == 0) {
      lost.skip("untimed-task");
      continue;
    }
    // A spreadsheet shows 6 digits of a long number, and keeps 15. Microseconds since the epoch have 16.
    const bool coarse = is_too_coarse(table.number_text(columns.start.place), columns.start.decimals);
    const bool round = *start_ns >= 1'000'000'000'000'000'000 && *start_ns % 10'000 == 0;
    if (example.empty() && (coarse || round)) {
      example = fmt::format("line {} starts at {}", table.line(),
                            to_valid_utf8(table.cell(columns.start.place).substr(0, 40)));
    }
    if (coarse) {
      lost.skip("lost-digits");
      continue;
    }
    // Level 0 gives no core, and lists only kernels and collectives.
    const std::optional<TaskClass> task_class = classify_task(core, kernel);
    if (!task_class && !core.empty()) continue;
    round_starts += round;
    Row row{.task = {.start_ns = *start_ns,
                     .end_ns = *start_ns + *duration_ns,
                     .name = builder_.intern(kernel),
                     .task_class = task_class.value_or(TaskClass::compute),
                     .device = static_cast<int32_t>(table.scaled(columns.device).value_or(device)),
                     .stream = table.scaled(columns.stream).value_or(kUnknown),
                     .shape = intern_shape(table.cell(columns.sizes), table.cell(columns.types), builder_)},
            .step = table.scaled(columns.step),
            .task_id = table.scaled(columns.task),
            .step_label = builder_.intern(table.cell(columns.model)),
            .first_counter = result.counters.size()};
    row.is_collective =
        task_class == TaskClass::communication && !runs_on_cores(core) && !kernel.ends_with("Kernel");
    for (const auto& [place, counter] : counters) {
      if (const auto value = table.real(place)) result.counters.push_back({TaskId::none, counter, *value});
    }
    row.end_counter = result.counters.size();
    result.rows.push_back(row);
  }
  const bool all_round =
      round_starts == result.rows.size() && (round_starts == 0 || round_starts >= kRoundTimesThatShowLoss);
  if (all_round && !example.empty()) {
    throw Error(
        fmt::format("{}: its start times have lost digits, as when a spreadsheet saves them ({}); give the "
                    "file as the profiler wrote it",
                    name, example));
  }
  table.report(name, lost);
  if (result.rows.empty() && lost.skipped() > 0) {
    throw Error(
        name +
        ": not one of its rows has a name, a start and a duration; give the file as the profiler wrote it");
  }
  builder_.quality().merge(lost);
  return result;
}

// For each row, the task that it repeats, or none.
std::vector<TaskId> TaskTables::match(const Rows& rows) const {
  const Tables& tables = builder_.tables();
  const TaskTable& tasks = tables.tasks;
  std::vector<TaskId> order;
  for (const TaskId id : tasks.ids()) order.push_back(id);
  std::stable_sort(order.begin(), order.end(),
                   [&](TaskId a, TaskId b) { return tasks.start_ns[a] < tasks.start_ns[b]; });
  std::vector<bool> taken(tasks.size());
  std::vector<TaskId> matches;
  for (const Row& row : rows.rows) {
    const TaskRow& wanted = row.task;
    const std::string_view name = parse_collective_name(tables.strings[wanted.name]).name;
    auto at = std::partition_point(order.begin(), order.end(), [&](TaskId id) {
      return tasks.start_ns[id] < wanted.start_ns - kSameTimeNs;
    });
    TaskId best = TaskId::none;
    int64_t best_distance = INT64_MAX;
    for (int tried = 0; tried < kMaxCandidates && at != order.end(); ++tried, ++at) {
      const TaskRow task = tasks.row(*at);
      if (task.start_ns > wanted.start_ns + kSameTimeNs) break;
      const int64_t end_gap_ns = std::abs(task.end_ns - wanted.end_ns);
      const bool same_name = task.name == wanted.name || tables.strings[task.name] == name;
      if (taken[index_of(*at)] || end_gap_ns > kSameTimeNs || task.task_class != wanted.task_class ||
          (rows.name_devices && names_devices_ && task.device != wanted.device)) {
        continue;
      }
      const int64_t distance =
          std::abs(task.start_ns - wanted.start_ns) + end_gap_ns + (same_name ? 0 : 2 * kSameTimeNs);
      if (distance < best_distance) std::tie(best, best_distance) = std::pair(*at, distance);
    }
    if (best != TaskId::none) taken[index_of(best)] = true;
    matches.push_back(best);
  }
  return matches;
}

void TaskTables::describe(TaskId task, const Row& row, const Rows& rows) {
  Tables& tables = builder_.tables();
  if (tables.tasks.shape[task] == StringId::empty) tables.tasks.shape[task] = row.task.shape;
  if (row.step) {
    const StepRow first{tables.tasks.start_ns[task], tables.tasks.end_ns[task], *row.step, ThreadId::none,
                        row.step_label};
    StepRow& step = steps_.try_emplace({row.step_label, *row.step}, first).first->second;
    step.start_ns = std::min(step.start_ns, first.start_ns);
    step.end_ns = std::max(step.end_ns, first.end_ns);
  }
  described_.resize(tables.tasks.size());
  if (described_[index_of(task)]) return;
  described_[index_of(task)] = true;
  if (row.task_id) by_stream_and_id_.emplace(std::pair(row.task.stream, *row.task_id), task);
  for (size_t at = row.first_counter; at < row.end_counter; ++at) {
    tables.task_counters.push_back({task, rows.counters[at].name, rows.counters[at].value});
  }
}

void TaskTables::add(const std::string& name, csv::Table& table, int32_t device) {
  Rows rows = read_rows(name, table, device);
  std::vector<TaskRow> collectives;
  for (const Row& row : rows.rows) {
    if (row.is_collective) collectives.push_back(row.task);
  }
  const CollectiveTimes collective_times(std::move(collectives));
  std::erase_if(rows.rows, [&](const Row& row) {
    return row.task.task_class == TaskClass::communication && !row.is_collective &&
           collective_times.overlaps(row.task);
  });

  const std::vector<TaskId> matches = match(rows);
  names_devices_ = names_devices_ || rows.name_devices;
  // A table none of whose rows is in a whole timeline is on another clock, and would count its tasks twice.
  const bool related =
      timeline_tasks_ == 0 || !timeline_is_whole_ ||
      std::any_of(matches.begin(), matches.end(), [](TaskId task) { return task != TaskId::none; });
  if (!related && !matches.empty()) {
    builder_.quality().note(
        name +
        ": none of its tasks is in the timeline beside it, so it was left out; give it alone to read it");
    return;
  }
  for (size_t at = 0; at < matches.size(); ++at) {
    const Row& row = rows.rows[at];
    TaskId task = matches[at];
    if (task == TaskId::none)
      task = row.is_collective ? add_collective(row.task, builder_) : builder_.add_task(row.task);
    describe(task, row, rows);
  }
}

void TaskTables::add_cache_rates(csv::Table& table) {
  const csv::Header& header = table.header();
  const Place stream = header.find({"streamid"});
  const Place task_id = header.find({"taskid"});
  const std::pair<Place, StringId> rates[] = {
      {header.find({"hitrate"}), builder_.intern("l2_hit_rate")},
      {header.find({"victimrate"}), builder_.intern("l2_victim_rate")}};
  while (table.next()) {
    // Ids come round again, and both tables are in time order, so a row takes the first task that is left.
    const std::pair key(table.scaled(stream).value_or(kUnknown), table.scaled(task_id).value_or(kUnknown));
    const auto found = by_stream_and_id_.lower_bound(key);
    if (found == by_stream_and_id_.end() || found->first != key) continue;
    for (const auto& [place, name] : rates) {
      if (const auto value = table.real(place))
        builder_.tables().task_counters.push_back({found->second, name, *value});
    }
    by_stream_and_id_.erase(found);
  }
}

void TaskTables::finish() {
  if (!builder_.tables().steps.empty()) return;
  for (const auto& [key, step] : steps_) builder_.add_step(step);
}

}  // namespace opscope::ascend
