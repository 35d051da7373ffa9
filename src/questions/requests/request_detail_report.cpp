#include <fmt/format.h>

#include "analysis/stacks/code_owner.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "questions/requests/requests_report.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr size_t kMostSectionRows = 8;

struct Section {
  std::string_view key, title;
  Table table;
};

Table steps_shared(const RequestDetail& detail) {
  const Columns<decltype(detail.steps)::value_type> columns{
      {"step", "step", Style::number, [](auto& row) { return row.second.index; }},
      {"label", "label", Style::word, [](auto& row) { return row.second.label; }},
      {"start_ns", [](auto& row) { return row.first; }},
      {"duration_ns", "time", Style::duration, [](auto& row) { return row.second.duration_ns; }},
      {"requests", "requests", Style::count, [](auto& row) { return row.second.requests.size(); }}};
  return columns.table(detail.steps);
}

Table companions_of(const RequestDetail& detail, const Request& own, const RequestsResult& requests) {
  std::map<uint64_t, int64_t> shared;
  for (const auto& entry : detail.steps) {
    for (const uint64_t id : entry.second.requests) shared[id] += id != own.id ? 1 : 0;
  }
  const Columns<Request> columns{
      {"name", "name", Style::name, &Request::name},
      {"steps", "steps", Style::count, [&](const Request& other) { return shared.at(other.id); }}};
  Table table = columns.table();
  for (const Request& row : requests.rows) {
    const auto found =
        row.rank == own.rank && row.process == own.process ? shared.find(row.id) : shared.end();
    if (found != shared.end() && found->second > 0) table.rows.push_back(columns.cells(row));
  }
  sort_descending(table, "steps");
  return table;
}

Table work_of(const RequestDetail& detail, Category category) {
  const Columns<decltype(detail.work.rows)::value_type> columns{
      {"name", "name", Style::name, [](auto& row) { return std::get<1>(row.first); }},
      {"kind", "kind", Style::word, [](auto& row) { return std::get<2>(row.first); }},
      {"count", "count", Style::count, [](auto& row) { return row.second.at(0).count; }},
      {"time_ns", "time", Style::duration, [](auto& row) { return row.second.at(0).time_ns; }}};
  Table table = columns.table();
  for (const auto& entry : detail.work.rows) {
    if (std::get<0>(entry.first) == category) table.rows.push_back(columns.cells(entry));
  }
  sort_descending(table, "time_ns");
  return table;
}

Table own_lines_of(const RequestDetail& detail) {
  const auto place = [](auto& row) {
    const auto& [file, line, function] = row.first;
    return fmt::format("{} ({}:{})", function, short_path(file), line);
  };
  const Columns<decltype(detail.lines_ns)::value_type> columns{
      {"", "line", Style::name, place},
      {"file", [](auto& row) { return std::get<0>(row.first); }},
      {"line", [](auto& row) { return std::get<1>(row.first); }},
      {"function", [](auto& row) { return std::get<2>(row.first); }},
      {"time_ns", "time", Style::duration, [](auto& row) { return row.second; }}};
  Table table = columns.table(detail.lines_ns);
  sort_descending(table, "time_ns");
  return table;
}

[[noreturn]] void refuse_name(const RequestsResult& requests, std::string_view name) {
  constexpr size_t kMostCandidates = 10'000;
  if (requests.rows.empty()) throw Error("--request: the trace has no requests");
  std::vector<std::string> candidates;
  for (auto row = requests.rows.begin(); row != requests.rows.end() && candidates.size() < kMostCandidates;
       ++row)
    candidates.push_back((*row).name);
  const std::vector<std::string_view> names(candidates.begin(), candidates.end());
  throw Error(
      concat("--request: no request is named '", name, "'; the nearest is '", nearest(name, names), "'"));
}

}  // namespace

std::string report_request(const RequestDetail& detail, const RequestsResult& requests, std::string_view name,
                           const Quality& quality, const Output& output) {
  if (!detail.request) refuse_name(requests, name);
  const RequestJudge judge(requests);
  Table own = request_columns(judge, requests.delays.size() > 1).table(std::span(&*detail.request, 1));
  std::array sections{
      Section{"steps", "Its longest steps", steps_shared(detail)},
      Section{"shared_with", "It shared them with", companions_of(detail, *detail.request, requests)},
      Section{"tasks", "Tasks in those steps", work_of(detail, Category::task)},
      Section{"ops", "Scopes in those steps, without their children", work_of(detail, Category::op)},
      Section{"lines", "Own code in those steps, with what it calls; sampled", own_lines_of(detail)}};
  if (output.format == Format::csv) return to_csv(sections[0].table);
  if (output.format == Format::json) {
    JsonAnswer json(quality);
    json.put("rows", own);
    for (const Section& section : sections) json.put(section.key, section.table);
    return std::move(json).finish();
  }
  const Terminal& terminal = output.terminal;
  int64_t steps_ns = 0;
  for (const auto& entry : detail.steps) accumulate(steps_ns, entry.second.duration_ns);
  std::string text = to_text(own, terminal) + fmt::format("\nIt took part in {}, which took {}.\n",
                                                          format_counted(detail.steps.size(), "step"),
                                                          format_duration(steps_ns));
  sort_descending(sections[0].table, "duration_ns");
  for (const Section& section : sections) {
    if (section.table.rows.empty()) continue;
    text += '\n' + terminal.paint(Ink::bold, section.title) + '\n' +
            to_text(section.table, terminal, std::min(output.top, kMostSectionRows));
  }
  return text + sampled_text(quality, terminal);
}

}  // namespace opscope
