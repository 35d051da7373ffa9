#include "report/verbs/stages_report.hpp"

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

Table named_table(const StageSection& section) {
  return {{{"name", std::string(section.subject), Style::name},
           {"flag", section.has_flags() ? "flag" : "", Style::name}},
          {}};
}

Table grouped_table(const StageSection& section, const StageEntries& entries) {
  Table table = named_table(section);
  table.fields.insert(table.fields.end(), {{"count", "count", Style::count},
                                           {"total_ns", "total", Style::duration},
                                           {"share_of_total", "share", Style::share}});
  add_percentile_fields(table, true);
  const int64_t all_ns = total_cost_ns(entries);
  for (const StageGroup& group : group_stages(entries)) {
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {group.name, group.flag, group.count, group.total_ns, share_of(group.total_ns, all_ns)};
    add_percentile_cells(row, group.costs.percentiles(), group.costs.count() > 0);
  }
  // Points read best in the order in which a step passes them.
  if (!section.has_flags()) sort_descending(table, "total_ns");
  return table;
}

Table each_table(const StageSection& section, const StageEntries& entries) {
  Table table = named_table(section);
  const bool ranks_differ = !entries.empty() && entries.front().rank != entries.back().rank;
  table.fields.insert(table.fields.end(),
                      {{"rank", ranks_differ ? "rank" : "", Style::number},
                       {"thread", "thread", Style::number, "", true},
                       {"", "after the first", Style::duration},
                       {"start_ns"},
                       {"end_ns"},
                       {"cost_ns", section.has_flags() ? "since previous" : "cost", Style::duration}});
  int64_t first_ns = kTimeLimitNs;
  for (const StagesResult::Entry& entry : entries)
    first_ns = std::min(first_ns, entry.start_ns.value_or(entry.time_ns));
  for (const StagesResult::Entry& entry : entries) {
    const bool has_end = entry.start_ns && !section.has_flags();
    table.rows.push_back({entry.name, entry.flag, entry.rank, entry.tid,
                          entry.start_ns.value_or(entry.time_ns) - first_ns, entry.start_ns,
                          has_end ? Cell(*entry.start_ns + *entry.cost_ns) : Cell(), entry.cost_ns});
  }
  return table;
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
