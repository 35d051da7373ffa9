#pragma once

#include "base/error.hpp"
#include "import/read_trace.hpp"
#include "model/task_class.hpp"
#include "support/chrome_checks.hpp"
#include "support/temp_dir.hpp"

// For tests that write a profiler's files and read them as the command does.
namespace opscope::test {

using Files = std::vector<std::pair<std::string, std::string>>;

inline Trace read_files(const Files& files) {
  const TempDir directory;
  for (const auto& [name, bytes] : files) directory.write(name, bytes);
  Progress progress;
  return read_trace({directory.path()}, progress);
}

inline Tables read_one(std::string bytes) {
  return std::move(read_files({{"trace", std::move(bytes)}}).ranks.at(0));
}

inline std::string refusal_of(std::string bytes) {
  try {
    read_one(std::move(bytes));
  } catch (const Error& error) {
    return error.what();
  }
  return "not refused";
}

// "NAME CLASS START+DURATION" for each task, in nanoseconds after `origin_ns`.
inline Names task_lines(const Tables& tables, int64_t origin_ns = 0) {
  Names lines;
  for (const TaskId id : tables.tasks.ids()) {
    const TaskRow row = tables.tasks.row(id);
    lines.push_back(fmt::format("{} {} {}+{}", tables.strings[row.name], class_name(row.task_class),
                                row.start_ns - origin_ns, row.end_ns - row.start_ns));
  }
  return lines;
}

// "TASK COUNTER=VALUE" for each counter.
inline Names counter_lines(const Tables& tables) {
  Names lines;
  for (const auto& [task, name, value] : tables.task_counters) {
    lines.push_back(
        fmt::format("{} {}={}", tables.strings[tables.tasks.name[task]], tables.strings[name], value));
  }
  return lines;
}

inline Names collective_lines(const Tables& tables) {
  Names lines;
  for (const Collective& row : tables.collectives) {
    lines.push_back(fmt::format("{} group={} sequence={} bytes={}", tables.strings[row.name],
                                tables.strings[row.group], row.sequence, row.bytes));
  }
  return lines;
}

inline std::string task_shape(const Tables& tables, uint32_t row) {
  return std::string(tables.strings[tables.tasks.shape.at(row)]);
}

// The rest writes Ascend's timelines.

inline std::string at(int64_t pid, int64_t tid) { return fmt::format(R"("pid":{},"tid":{})", pid, tid); }

inline std::string array_of(const Names& events) { return fmt::format("[{}]", fmt::join(events, ",\n")); }

inline std::string layer(int64_t pid, std::string_view name) {
  return fmt::format(R"({{"name":"process_name","pid":{},"tid":0,"args":{{"name":"{}"}},"ph":"M"}})", pid,
                     name);
}

inline std::string flow(char phase, std::string_view category, std::string_view id, int64_t time_us,
                        std::string_view place) {
  return fmt::format(R"({{"ph":"{}","cat":"{}","id":"{}","ts":{},{}}})", phase, category, id, time_us, place);
}

inline constexpr int64_t kHardware = 3;

inline std::string hardware(std::string_view type, std::string_view name, int64_t start_us,
                            int64_t duration_us, std::string_view more_args = "", int64_t stream = 2) {
  return range("", name, start_us, duration_us,
               fmt::format(R"("Task Type":"{}"{}{})", type, more_args.empty() ? "" : ",", more_args),
               at(kHardware, stream));
}

}  // namespace opscope::test
