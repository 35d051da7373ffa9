#include "import/ascend/recording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "import/ascend/display_timeline.hpp"
#include "import/ascend/joint_totals.hpp"
#include "import/ascend/memory_tables.hpp"
#include "import/ascend/timeline.hpp"
#include "import/input.hpp"
#include "import/input_ranks.hpp"

namespace opscope::ascend {
namespace {

bool is_timeline(const RecordingFile& file) { return file.kind < FileKind::task_table; }

void read_table(const RecordingFile& file, int32_t device, TaskTables& tasks, TablesBuilder& builder,
                Progress& progress) {
  InputStream input(file.path, &progress);
  csv::Table table([&](std::span<char> into) { return input.read(into); }, is_known_table);
  add_table(file.path, table, device, tasks, builder);
  if (!input.damage().empty()) builder.quality().mark_incomplete(input.damage());
}

// msprof lists every step of a run, but exports the tasks of only those that were asked for.
void mark_steps_without_tasks(const std::string& name, Tables& tables) {
  if (tables.tasks.size() == 0) return;
  auto starts_ns = tables.tasks.start_ns;
  std::sort(starts_ns.begin(), starts_ns.end());
  size_t empty = 0;
  for (StepRow& step : tables.steps) {
    const auto first = std::lower_bound(starts_ns.begin(), starts_ns.end(), step.start_ns);
    if (step.thread != ThreadId::none || (first != starts_ns.end() && *first <= step.end_ns)) continue;
    step.bare = step.in_gap = true;
    ++empty;
  }
  if (empty == 0) return;
  tables.quality.note(
      fmt::format("{}: {} of its {} steps have no tasks in the export, so they have a duration and no parts",
                  name, empty, tables.steps.size()));
}

Tables read_timelines_and_tables(const Recording& recording, Progress& progress,
                                 std::vector<std::string>& problems) {
  const std::vector<RecordingFile>& files = recording.files;
  const auto read_each = [&](bool timelines, const auto& read) {
    for (const RecordingFile& file : files) {
      try {
        if (is_timeline(file) == timelines) read(file);
      } catch (const Error& error) {
        problems.emplace_back(error.what());
      }
    }
  };
  AscendTimeline timeline(std::count_if(files.begin(), files.end(), is_timeline) > 1);
  read_each(true, [&](const RecordingFile& file) {
    timeline.begin_file(file.device);
    timeline.read(file.path, progress);
  });
  timeline.before_finish([&] {
    TablesBuilder& builder = timeline.builder();
    std::optional<int32_t> device = timeline.named_device();
    TaskTables tasks(builder);
    read_each(false, [&](const RecordingFile& file) {
      if (!device) device = file.device;
      read_table(file, file.device.value_or(device.value_or(0)), tasks, builder, progress);
    });
    tasks.finish();
    const auto& devices = builder.tables().tasks.device;
    if (tasks.names_devices() && !devices.empty()) device = *std::min_element(devices.begin(), devices.end());
    if (device >= 0) builder.tables().rank = device;
  });
  return timeline.finish();
}

}  // namespace

void add_table(const std::string& name, csv::Table& table, int32_t device, TaskTables& tasks,
               TablesBuilder& builder) {
  const FileKind kind = kind_of_table(table.header());
  if (kind == FileKind::task_table) return tasks.add(name, table, device);
  if (kind == FileKind::cache_table) tasks.add_cache_rates(table);
  if (kind == FileKind::block_table) add_blocks(table, device, builder);
  if (kind == FileKind::memory_level_table) add_memory_levels(table, builder);
  take_joint_totals(builder.tables());
  table.report(name, builder.quality());
}

Tables read_recording(const Recording& recording, Progress& progress) {
  const RecordingFile& first = recording.files.front();
  std::vector<std::string> problems;
  Tables tables;
  if (first.kind == FileKind::display_timeline) {
    DisplayTimeline timeline;
    timeline.read(first.path, progress);
    tables = timeline.finish();
  } else {
    tables = read_timelines_and_tables(recording, progress, problems);
  }
  if (tables.quality.events == 0) {
    if (!problems.empty()) throw Error(problems.front());
    throw Error(first.path.string() +
                ": it holds no timed events; give the directory that the profiler wrote to");
  }
  for (std::string& problem : problems) tables.quality.mark_incomplete(std::move(problem));
  if (recording.rank) tables.rank = recording.rank;
  identify_worker(tables, first.path);
  mark_steps_without_tasks(first.path, tables);
  return tables;
}

}  // namespace opscope::ascend
