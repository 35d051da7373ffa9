#include "report/verbs/tasks_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/task_class.hpp"
#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr const char* kCounters = "counters";

// The counters of the first `rows` rows, a line each.
Table counters_table(const Table& tasks, size_t rows) {
  Table table{{{"", "task", Style::name}, {"", "counter", Style::name}, {"", "mean", Style::number}}, {}};
  for (size_t row = 0; row < tasks.rows.size() && (rows == 0 || row < rows); ++row) {
    Cell name = tasks.rows[row].front();
    for (size_t at = 0; at < tasks.fields.size(); ++at) {
      const Cell& mean = tasks.rows[row][at];
      if (tasks.fields[at].group != kCounters || std::holds_alternative<std::monostate>(mean)) continue;
      table.rows.push_back({std::exchange(name, ""), tasks.fields[at].key, mean});
    }
  }
  return table;
}

void add_geometry_cells(std::vector<Cell>& row, const TaskTotals& totals) {
  const Geometry geometry = totals.geometry.value_or(Geometry{});
  const auto sizes = [](const std::array<uint32_t, 3>& each) {
    return each[0] != 0 ? Cell(fmt::format("{}", fmt::join(each, "x"))) : Cell();
  };
  row.insert(row.end(), {sizes(geometry.grid), sizes(geometry.block),
                         geometry.registers != 0 ? Cell(int64_t{geometry.registers}) : Cell(),
                         totals.geometry && !totals.shared_bytes_differ ? Cell(int64_t{geometry.shared_bytes})
                                                                        : Cell()});
}

}  // namespace

Table tasks_table(const TasksResult& tasks, GroupBy by) {
  int64_t all_ns = 0;
  bool has_bytes = false;
  std::set<std::string> counters;
  for (const auto& [key, totals] : tasks.rows) {
    accumulate(all_ns, totals.total_ns);
    has_bytes = has_bytes || totals.bytes;
    for (const auto& entry : totals.counters) counters.insert(entry.first);
  }
  Table table{{{"name", "name", Style::name},
               {"class", "class"},
               {by == GroupBy::shape ? "shape" : "", by == GroupBy::shape ? "shape" : "", Style::name},
               {"count", "count", Style::count},
               {"total_ns", "total", Style::duration},
               {"", "share", Style::share},
               {"bytes", has_bytes ? "moved" : "", Style::bytes, "", true},
               {"bytes_per_second", has_bytes ? "bandwidth" : "", Style::bandwidth, "", true}},
              {}};
  const auto titled = [&](const char* title) { return by == GroupBy::geometry ? title : ""; };
  table.fields.insert(table.fields.end(), {{"grid", titled("grid")},
                                           {"block", titled("block")},
                                           {"registers", titled("registers"), Style::number},
                                           {"shared_bytes", titled("shared"), Style::bytes}});
  add_percentile_fields(table, true);
  for (const std::string& name : counters) table.fields.push_back({.key = name, .group = kCounters});
  for (const auto& [key, totals] : tasks.rows) {
    const auto& [name, task_class, shape] = key;
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {name,
           class_name(task_class),
           shape,
           totals.durations.count(),
           totals.total_ns,
           share_of(totals.total_ns, all_ns),
           totals.bytes,
           totals.bytes_per_second()};
    add_geometry_cells(row, totals);
    add_percentile_cells(row, totals.durations.percentiles());
    for (const std::string& counter : counters) {
      const auto found = totals.counters.find(counter);
      row.push_back(found == totals.counters.end()
                        ? Cell()
                        : Cell(found->second.sum / static_cast<double>(found->second.tasks)));
    }
  }
  sort_descending(table, "total_ns");
  return table;
}

std::string report_tasks(const TasksResult& tasks, GroupBy by, bool with_counters, const Quality& quality,
                         const Output& output) {
  const Table table = tasks_table(tasks, by);
  if (output.format == Format::csv) return to_csv(table);
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.put("rows", table);
    return std::move(json).finish();
  }
  if (table.rows.empty()) return "No device tasks here. `opscope ops` shows the host's scopes.\n";
  const std::string text = top_rows_text(table, output);
  const Table counters = counters_table(table, output.top);
  if (counters.rows.empty())
    return with_counters ? text + "\nThese tasks have no hardware counters.\n" : text;
  return text + '\n' +
         (with_counters ? to_text(counters, output.terminal)
                        : "These tasks have hardware counters; --counters shows them.\n");
}

}  // namespace opscope
