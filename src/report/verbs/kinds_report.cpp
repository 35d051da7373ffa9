#include "report/verbs/kinds_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/json.hpp"
#include "report/units.hpp"
#include "report/verbs/ops_report.hpp"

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
  Table kinds{{{"kind"}, {"count"}, {"self_ns"}, {"self_device_ns"}, {"share_of_total"}}, {}};
  for (const auto& [kind, totals] : by_kind) {
    kinds.rows.push_back(
        {kind, totals.count, totals.self_ns, totals.self_device_ns, share_of(totals.self_ns, all_ns)});
  }
  sort_descending(kinds, "self_ns");

  const Table names = ops_table(ops, GroupBy::name, sort_key);
  const size_t kind_at = field_index(names, "kind");
  const size_t self_at = field_index(names, "self_ns");
  Table all{names.fields, {}};
  for (Field& field : all.fields) {
    if (field.key == "kind" || field.key.empty() || field.optional) field.title.clear();
  }
  all.fields.push_back({"share_of_kind", "of kind", Style::share});
  all.fields.push_back({"share_of_total", "of total", Style::share});
  std::string text;
  for (const std::vector<Cell>& kind : kinds.rows) {
    const auto& name = std::get<std::string>(kind.front());
    const int64_t kind_ns = by_kind[name].self_ns;
    Table of_kind{all.fields, {}};
    for (std::vector<Cell> row : names.rows) {
      if (std::get<std::string>(row[kind_at]) != name) continue;
      const int64_t self_ns = std::get<int64_t>(row[self_at]);
      row.insert(row.end(), {share_of(self_ns, kind_ns), share_of(self_ns, all_ns)});
      of_kind.rows.push_back(row);
      all.rows.push_back(std::move(row));
    }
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
