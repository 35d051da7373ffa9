#include "import/ascend/recording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "import/ascend/display_timeline.hpp"
#include "import/ascend/memory_tables.hpp"
#include "import/ascend/task_table.hpp"
#include "import/ascend/timeline.hpp"
#include "import/input.hpp"

namespace opscope::ascend {
namespace {

bool is_timeline(const RecordingFile& file) { return file.kind < FileKind::task_table; }

void read_table(const RecordingFile& file, int32_t device, TaskTables& tasks, TablesBuilder& builder,
                Progress& progress) {
  InputStream input(file.path, &progress);
  csv::Table table([&](std::span<char> into) { return input.read(into); },
                   [&](const csv::Header& header) { return kind_of_table(header) == file.kind; });
  if (file.kind == FileKind::task_table) tasks.add(file.path, table, device);
  if (file.kind == FileKind::cache_table) tasks.add_cache_rates(table);
  if (file.kind == FileKind::block_table) add_blocks(table, device, builder);
  if (file.kind == FileKind::memory_level_table) add_memory_levels(table, builder);
  if (file.kind != FileKind::task_table) table.report(file.path, builder.quality());
  if (!input.damage().empty()) builder.quality().mark_incomplete(input.damage());
}

// msprof lists every step of a run, but exports the tasks of only those that were asked for.
void note_steps_without_tasks(const std::string& name, Tables& tables) {
  if (tables.tasks.size() == 0) return;
  std::vector<int64_t> starts_ns = tables.tasks.start_ns;
  std::sort(starts_ns.begin(), starts_ns.end());
  const auto empty = std::count_if(tables.steps.begin(), tables.steps.end(), [&](const StepRow& step) {
    const auto first = std::lower_bound(starts_ns.begin(), starts_ns.end(), step.start_ns);
    return step.thread == ThreadId::none && (first == starts_ns.end() || *first > step.end_ns);
  });
  if (empty == 0) return;
  tables.quality.note(
      fmt::format("{}: {} of its {} steps have no tasks in the export, so their time shows as other", name,
                  empty, tables.steps.size()));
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
  note_steps_without_tasks(first.path.parent_path(), tables);
  return tables;
}

}  // namespace opscope::ascend
