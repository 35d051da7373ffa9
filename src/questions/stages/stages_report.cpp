#include "questions/stages/stages_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/long_rows.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

using StageEntry = StagesResult::Entry;
using StageEntries = PackedRows<StageEntry>;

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
  for (const StageEntry& entry : entries) accumulate(total_ns, entry.cost_ns.value_or(0));
  return total_ns;
}

template <typename Row>
Columns<Row> name_columns(const StageSection& section) {
  return {{"name", section.subject, Style::name, &Row::name},
          {"flag", title_if(section.has_flags(), "flag"), Style::name, &Row::flag}};
}

Table grouped_table(const StageSection& section, const StageEntries& entries, int64_t all_ns) {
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

Columns<StageEntry> each_columns(const StageSection& section, const StageEntries& entries) {
  const bool ranks_differ = !entries.empty() && entries.view()[0].rank != entries.back().rank;
  int64_t first_ns = kTimeLimitNs;
  for (const StageEntry& entry : entries)
    first_ns = std::min(first_ns, entry.start_ns.value_or(entry.time_ns));
  Columns<StageEntry> columns = name_columns<StageEntry>(section);
  columns.add(
      {{"rank", title_if(ranks_differ, "rank"), Style::number, &StageEntry::rank},
       {"thread", "thread", Style::number, Width::if_room, &StageEntry::tid},
       {"", "after the first", Style::duration,
        [first_ns](auto& row) { return row.start_ns.value_or(row.time_ns) - first_ns; }},
       {"start_ns", &StageEntry::start_ns},
       {"end_ns",
        [&section](auto& row) {
          return row.start_ns && !section.has_flags() ? Cell(*row.start_ns + *row.cost_ns) : Cell();
        }},
       {"cost_ns", section.has_flags() ? "since previous" : "cost", Style::duration, &StageEntry::cost_ns}});
  return columns;
}

// A table that is small enough to hold is written as the long ones are.
Columns<std::vector<Cell>> columns_of(const Table& table) {
  Columns<std::vector<Cell>> columns{};
  for (size_t at = 0; at < table.fields.size(); ++at)
    columns.add({{table.fields[at], [at](const std::vector<Cell>& row) { return row[at]; }}});
  return columns;
}

class StagesWriter {
 public:
  StagesWriter(const Quality& quality, const Output& output, size_t rows)
      : output_(output), json_(quality, layout_for(rows)) {}

  template <typename Row, typename Rows>
  void add(const StageSection& section, size_t entries, int64_t total_ns, const Columns<Row>& columns,
           const Rows& rows) {
    if (output_.format == Format::json) {
      json_.put(fmt::format("{}_total_ns", section.key), total_ns);
      put_long_rows(json_, section.key, columns, rows, output_);
    } else if (output_.format == Format::csv) {
      Columns<Row> flat{{"table", [&](const Row& /*row*/) { return section.key; }}};
      flat.add(columns, [](const Row& row) { return &row; });
      const Table head = flat.table();
      if (!std::exchange(has_begun_, true)) text_ = to_csv(head);
      for (const Row& row : rows) {
        append_csv_row(text_, head.fields, flat.cells(row));
        pass_on(text_, output_);
      }
    } else if (entries > 0) {
      text_ += fmt::format("{}{}  {}, {} in all{}{}\n", std::exchange(has_begun_, true) ? "\n" : "",
                           output_.terminal.paint(Ink::bold, section.title),
                           format_count(static_cast<int64_t>(entries)), format_duration(total_ns),
                           section.remark.empty() ? "" : ", ", section.remark);
      append_long_text(text_, columns, rows, output_);
      text_ += more_rows_text(rows.size(), output_);
    }
  }

  std::string finish() && {
    if (output_.format == Format::json) return std::move(json_).finish();
    return has_begun_ ? std::move(text_)
                      : "No stages here. A runtime records them with the functions of opscope/c/stages.h.\n";
  }

 private:
  const Output& output_;
  JsonAnswer json_;
  std::string text_;
  bool has_begun_ = false;
};

}  // namespace

std::string report_stages(const StagesResult& stages, std::string_view which, StageDetail detail,
                          const Quality& quality, const Output& output) {
  const size_t all = stages.points.size() + stages.costs.size() + stages.launches.size();
  StagesWriter writer(quality, output, detail == StageDetail::each ? all : 0);
  for (const StageSection& section : kStageSections) {
    if (which != "all" && which != section.key) continue;
    const StageEntries& entries = stages.*section.entries;
    const int64_t total_ns = total_cost_ns(entries);
    if (detail == StageDetail::each) {
      writer.add(section, entries.size(), total_ns, each_columns(section, entries), entries);
    } else {
      const Table table = grouped_table(section, entries, total_ns);
      writer.add(section, entries.size(), total_ns, columns_of(table), table.rows);
    }
  }
  return std::move(writer).finish();
}

}  // namespace opscope
