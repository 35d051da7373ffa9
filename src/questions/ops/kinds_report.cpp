#include "questions/ops/kinds_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "questions/ops/ops_report.hpp"
#include "report/json.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

struct KindTotals {
  uint64_t count = 0;
  int64_t self_ns = 0;
  int64_t self_device_ns = 0;
};

}  // namespace

std::string report_kinds(const OpsResult& ops, std::string_view sort_key, const Quality& quality,
                         const Output& output) {
  int64_t all_ns = 0;
  std::map<std::string_view, KindTotals> by_kind;
  for (const auto& [key, totals] : ops.rows) {
    KindTotals& of_kind = by_kind[ops.kinds[std::get<ScopeKind>(key)]];
    of_kind.count += totals.durations.count();
    accumulate(of_kind.self_ns, totals.self_ns);
    accumulate(of_kind.self_device_ns, totals.self_device_ns);
    accumulate(all_ns, totals.self_ns);
  }
  const Columns<decltype(by_kind)::value_type> columns{
      {"kind", [](auto& row) { return row.first; }},
      {"count", [](auto& row) { return row.second.count; }},
      {"self_ns", [](auto& row) { return row.second.self_ns; }},
      {"self_device_ns", [](auto& row) { return row.second.self_device_ns; }},
      {"share_of_total", [&](auto& row) { return share_of(row.second.self_ns, all_ns); }}};
  Table kinds = columns.table(by_kind);
  sort_descending(kinds, "self_ns");

  Table all = ops_table(ops, GroupBy::name, sort_key);
  const size_t kind_at = field_index(all, "kind");
  const size_t self_at = field_index(all, "self_ns");
  for (Field& field : all.fields) {
    if (field.key == "kind" || field.key.empty() || field.optional) field.title.clear();
  }
  const auto kind_of = [&](const std::vector<Cell>& row) { return std::get<std::string>(row[kind_at]); };
  append_columns(
      all,
      {{"share_of_kind", "of kind", Style::share,
        [&](auto& row) { return share_of(std::get<int64_t>(row[self_at]), by_kind[kind_of(row)].self_ns); }},
       {"share_of_total", "of total", Style::share,
        [&](auto& row) { return share_of(std::get<int64_t>(row[self_at]), all_ns); }}});
  const std::vector<std::vector<Cell>> rows = std::exchange(all.rows, {});
  std::string text;
  for (const std::vector<Cell>& kind : kinds.rows) {
    const auto& name = std::get<std::string>(kind.front());
    const int64_t kind_ns = by_kind[name].self_ns;
    Table of_kind{all.fields, {}};
    std::ranges::copy_if(rows, std::back_inserter(of_kind.rows),
                         [&](auto& row) { return kind_of(row) == name; });
    all.rows.insert(all.rows.end(), of_kind.rows.begin(), of_kind.rows.end());
    text += fmt::format("{}{}  {} outside children, {} of the total\n{}", text.empty() ? "" : "\n",
                        output.terminal.paint(Ink::bold, printable(name)), format_duration(kind_ns),
                        format_share(share_of(kind_ns, all_ns)), top_rows_text(of_kind, output));
  }
  if (output.format == Format::csv) return to_csv(all);
  if (output.format == Format::table) return text.empty() ? "No host scopes here.\n" : text;
  JsonAnswer json(quality);
  json.put("kinds", kinds);
  json.put("rows", all);
  return std::move(json).finish();
}

}  // namespace opscope
