#include "questions/stages/stages_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

using StageEntries = std::vector<StagesResult::Entry>;

struct StageSection {
  std::string_view key, title, subject, remark;
  StageEntries StagesResult::*entries;

  bool has_flags() const { return entries == &StagesResult::points; }
};

constexpr StageSection kStageSections[] = {
    {"points", "Time points", "stage", "with the time since the thread's previous point",
     &StagesResult::points},
    {"costs", "Stage costs", "stage", "", &StagesResult::costs},
    {"launches", "Operator launches", "operator", "", &StagesResult::launches},
};

int64_t total_cost_ns(const StageEntries& entries) {
  int64_t total_ns = 0;
  for (const StagesResult::Entry& entry : entries) accumulate(total_ns, entry.cost_ns.value_or(0));
  return total_ns;
}

template <typename Row>
Columns<Row> name_columns(const StageSection& section) {
  return {{"name", section.subject, Style::name, &Row::name},
          {"flag", title_if(section.has_flags(), "flag"), Style::name, &Row::flag}};
}

Table grouped_table(const StageSection& section, const StageEntries& entries) {
  const int64_t all_ns = total_cost_ns(entries);
  Columns<StageGroup> columns = name_columns<StageGroup>(section);
  columns.add(
      {{"count", "count", Style::count, &StageGroup::count},
       {"total_ns", "total", Style::duration, &StageGroup::total_ns},
       {"share_of_total", "share", Style::share, [&](auto& row) { return share_of(row.total_ns, all_ns); }}});
  columns.add(percentile_columns(), [](auto& row) { return percentiles_of(row.costs); });
  Table table = columns.table(group_stages(entries));
  // Points read best in the order in which a step passes them.
  if (!section.has_flags()) sort_descending(table, "total_ns");
  return table;
}

Table each_table(const StageSection& section, const StageEntries& entries) {
  using Entry = StagesResult::Entry;
  const bool ranks_differ = !entries.empty() && entries.front().rank != entries.back().rank;
  int64_t first_ns = kTimeLimitNs;
  for (const Entry& entry : entries) first_ns = std::min(first_ns, entry.start_ns.value_or(entry.time_ns));
  Columns<Entry> columns = name_columns<Entry>(section);
  columns.add(
      {{"rank", title_if(ranks_differ, "rank"), Style::number, &Entry::rank},
       {"thread", "thread", Style::number, Width::if_room, &Entry::tid},
       {"", "after the first", Style::duration,
        [&](auto& row) { return row.start_ns.value_or(row.time_ns) - first_ns; }},
       {"start_ns", &Entry::start_ns},
       {"end_ns",
        [&](auto& row) {
          return row.start_ns && !section.has_flags() ? Cell(*row.start_ns + *row.cost_ns) : Cell();
        }},
       {"cost_ns", section.has_flags() ? "since previous" : "cost", Style::duration, &Entry::cost_ns}});
  return columns.table(entries);
}

}  // namespace

std::string report_stages(const StagesResult& stages, std::string_view which, StageDetail detail,
                          const Quality& quality, const Output& output) {
  JsonAnswer json(quality);
  Table flat;
  std::string text;
  for (const StageSection& section : kStageSections) {
    if (which != "all" && which != section.key) continue;
    const StageEntries& entries = stages.*section.entries;
    const Table table =
        detail == StageDetail::each ? each_table(section, entries) : grouped_table(section, entries);
    if (output.format == Format::json) {
      json.put(fmt::format("{}_total_ns", section.key), total_cost_ns(entries));
      json.put(section.key, table);
    } else if (output.format == Format::csv) {
      flat.fields = table.fields;
      flat.fields.insert(flat.fields.begin(), {"table"});
      for (std::vector<Cell> row : table.rows) {
        row.insert(row.begin(), section.key);
        flat.rows.push_back(std::move(row));
      }
    } else if (!entries.empty()) {
      text += fmt::format("{}{}  {}, {} in all{}{}\n{}", text.empty() ? "" : "\n",
                          output.terminal.paint(Ink::bold, section.title),
                          format_count(static_cast<int64_t>(entries.size())),
                          format_duration(total_cost_ns(entries)), section.remark.empty() ? "" : ", ",
                          section.remark, top_rows_text(table, output));
    }
  }
  if (output.format == Format::json) return std::move(json).finish();
  if (output.format == Format::csv) return to_csv(flat);
  return text.empty() ? "No stages here. A runtime records them with the functions of opscope/c/stages.h.\n"
                      : text;
}

}  // namespace opscope
