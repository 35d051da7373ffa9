#include "questions/requests/requests_report.hpp"

namespace opscope {
namespace {

constexpr size_t kMostDrawnRequests = 40;
// Steps of one label that are shorter than this share of the chart are drawn as one.
constexpr int64_t kStepsAcross = 1000;

void put_drawn_steps(JsonAnswer& json, std::span<const StepSplit> steps, int32_t rank, Interval range) {
  std::vector<std::pair<Interval, std::string_view>> drawn;
  const StepSplit* first = nullptr;
  for (const StepSplit& step : steps) {
    const int64_t end_ns = step.start_ns + step.duration_ns;
    if (step.rank != rank || end_ns < range.start_ns || step.start_ns > range.end_ns) continue;
    const bool is_close = first != nullptr && end_ns - first->start_ns < range.length_ns() / kStepsAcross;
    if (is_close && (first->label == step.label || std::ssize(drawn) > 4 * kStepsAcross)) {
      drawn.back().first.end_ns = end_ns;
      continue;
    }
    first = &step;
    drawn.emplace_back(Interval{step.start_ns, end_ns}, step.label);
  }
  const Columns<decltype(drawn)::value_type> columns{
      {"start_ns", [&](auto& row) { return row.first.start_ns - range.start_ns; }},
      {"end_ns", [&](auto& row) { return row.first.end_ns - range.start_ns; }},
      {"label", [](auto& row) { return shorten(row.second, 40); }}};
  json.put("steps", columns.table(drawn));
}

}  // namespace

void put_request_chart(JsonAnswer& json, const Summary& summary) {
  const std::vector<Request>& all = summary.requests.rows;
  if (all.empty()) return;
  const Request& slowest = *std::ranges::max_element(all, {}, [](const Request& row) {
    return std::pair(row.state == Request::State::done, row.duration_ns());
  });
  std::vector<const Request*> own;
  for (const Request& row : all) {
    if (row.rank == slowest.rank) own.push_back(&row);
  }
  const size_t count = std::min(own.size(), kMostDrawnRequests);
  const auto place = static_cast<size_t>(std::ranges::find(own, &slowest) - own.begin());
  const auto drawn =
      std::span(own).subspan(std::min(place - std::min(place, count / 2), own.size() - count), count);
  Interval range{drawn.front()->start_ns, drawn.front()->start_ns + 1};
  const RequestJudge judge(summary.requests);
  const Columns<Request> columns = request_columns(judge, true);
  Table table = columns.table();
  for (const Request* row : drawn) {
    range.end_ns = std::max(range.end_ns, row->start_ns + row->duration_ns());
    table.rows.push_back(columns.cells(*row));
    table.rows.back()[field_index(table, "start_ns")] = row->start_ns - range.start_ns;
  }
  json.begin_object("requests");
  json.put("total", all.size());
  json.put("duration_ns", range.length_ns());
  json.put("rows", table);
  put_drawn_steps(json, summary.steps.rows, slowest.rank, range);
  json.end();
}

}  // namespace opscope
