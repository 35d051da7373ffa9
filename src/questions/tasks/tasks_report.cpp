#include "questions/tasks/tasks_report.hpp"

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
  struct Line {
    Cell task;
    std::string counter;
    Cell mean;
  };
  std::vector<Line> lines;
  for (size_t row = 0; row < tasks.rows.size() && (rows == 0 || row < rows); ++row) {
    Cell name = tasks.rows[row].front();
    for (size_t at = 0; at < tasks.fields.size(); ++at) {
      const Cell& mean = tasks.rows[row][at];
      if (tasks.fields[at].group != kCounters || std::holds_alternative<std::monostate>(mean)) continue;
      lines.push_back({std::exchange(name, ""), tasks.fields[at].key, mean});
    }
  }
  const Columns<Line> columns{{"", "task", Style::name, &Line::task},
                              {"", "counter", Style::name, &Line::counter},
                              {"", "mean", Style::number, &Line::mean}};
  return columns.table(lines);
}

Columns<TaskTotals> geometry_columns(bool are_titled) {
  const auto sizes = [](const std::array<uint32_t, 3>& each) {
    return cell_if(each[0] != 0, fmt::format("{}", fmt::join(each, "x")));
  };
  return {{"grid", title_if(are_titled, "grid"), Style::word,
           [=](auto& row) { return sizes(row.geometry->grid); }},
          {"block", title_if(are_titled, "block"), Style::word,
           [=](auto& row) { return sizes(row.geometry->block); }},
          {"registers", title_if(are_titled, "registers"), Style::number,
           [](auto& row) { return cell_if(row.geometry->registers != 0, row.geometry->registers); }},
          {"shared_bytes", title_if(are_titled, "shared"), Style::bytes,
           [](auto& row) { return cell_if(!row.shared_bytes_differ, row.geometry->shared_bytes); }}};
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
  const char* const shape = title_if(by == GroupBy::shape, "shape");
  Columns<decltype(tasks.rows)::value_type> columns{
      {"name", "name", Style::name, [](auto& row) { return std::get<0>(row.first); }},
      {"class", "class", Style::word, [](auto& row) { return class_name(std::get<1>(row.first)); }},
      {shape, shape, Style::name, [](auto& row) { return std::get<2>(row.first); }},
      {"count", "count", Style::count, [](auto& row) { return row.second.durations.count(); }},
      {"total_ns", "total", Style::duration, [](auto& row) { return row.second.total_ns; }},
      {"", "share", Style::share, [&](auto& row) { return share_of(row.second.total_ns, all_ns); }},
      {"bytes", title_if(has_bytes, "moved"), Style::bytes, Width::if_room,
       [](auto& row) { return row.second.bytes; }},
      {"bytes_per_second", title_if(has_bytes, "bandwidth"), Style::bandwidth, Width::if_room,
       [](auto& row) { return row.second.bytes_per_second(); }}};
  columns.add(geometry_columns(by == GroupBy::geometry),
              [](auto& row) { return row.second.geometry ? &row.second : nullptr; });
  columns.add(percentile_columns(),
              [](auto& row) { return std::optional(row.second.durations.percentiles()); });
  for (const std::string& name : counters) {
    const auto mean = [&name](auto& row) {
      const auto found = row.second.counters.find(name);
      return found == row.second.counters.end()
                 ? Cell()
                 : Cell(found->second.sum / static_cast<double>(found->second.tasks));
    };
    columns.add({{Field{.key = name, .group = kCounters}, mean}});
  }
  Table table = columns.table(tasks.rows);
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
