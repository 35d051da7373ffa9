#include <deque>

#include "questions/requests/requests_report.hpp"

namespace opscope {
namespace {

constexpr size_t kMostDrawnRequests = 40;
// Steps of one label that are shorter than this share of the chart are drawn as one.
constexpr int64_t kStepsAcross = 1000;

void put_drawn_steps(JsonAnswer& json, const PackedRows<StepSplit>& steps, int32_t rank, Interval range) {
  std::vector<std::pair<Interval, std::string>> drawn;
  for (const StepSplit& step : steps) {
    const int64_t end_ns = step.start_ns + step.duration_ns;
    if (step.rank != rank || end_ns < range.start_ns || step.start_ns > range.end_ns) continue;
    const bool is_close =
        !drawn.empty() && end_ns - drawn.back().first.start_ns < range.length_ns() / kStepsAcross;
    if (is_close && (drawn.back().second == step.label || std::ssize(drawn) > 4 * kStepsAcross)) {
      drawn.back().first.end_ns = end_ns;
      continue;
    }
    drawn.emplace_back(Interval{step.start_ns, end_ns}, step.label);
  }
  const Columns<decltype(drawn)::value_type> columns{
      {"start_ns", [&](auto& row) { return row.first.start_ns - range.start_ns; }},
      {"end_ns", [&](auto& row) { return row.first.end_ns - range.start_ns; }},
      {"label", [](auto& row) { return shorten(row.second, 40); }}};
  json.put("steps", columns.table(drawn));
}

// The slowest that is done, and those of its rank around it.
std::deque<Request> requests_to_draw(const PackedRows<Request>& all) {
  const auto weight = [](const Request& row) {
    return std::pair(row.state == Request::State::done, row.duration_ns());
  };
  Request slowest = *all.begin();
  for (const Request& row : all) {
    if (weight(row) > weight(slowest)) slowest = row;
  }
  std::deque<Request> drawn;
  size_t since = 0;  // the slowest and those after it
  for (const Request& row : all) {
    if (row.rank != slowest.rank) continue;
    since += since > 0 || (row.key() == slowest.key() && row.start_ns == slowest.start_ns) ? 1 : 0;
    if (drawn.size() == kMostDrawnRequests) {
      if (since > kMostDrawnRequests / 2) break;
      drawn.pop_front();
    }
    drawn.push_back(row);
  }
  return drawn;
}

}  // namespace

void put_request_chart(JsonAnswer& json, const RequestsResult& requests, const AllSteps& steps) {
  if (requests.rows.empty()) return;
  const std::deque<Request> drawn = requests_to_draw(requests.rows);
  Interval range{drawn.front().start_ns, drawn.front().start_ns + 1};
  const RequestJudge judge(requests);
  const Columns<Request> columns = request_columns(judge, true);
  Table table = columns.table();
  for (const Request& row : drawn) {
    range.end_ns = std::max(range.end_ns, row.start_ns + row.duration_ns());
    table.rows.push_back(columns.cells(row));
    table.rows.back()[field_index(table, "start_ns")] = row.start_ns - range.start_ns;
  }
  json.begin_object("requests");
  json.put("total", requests.rows.size());
  json.put("duration_ns", range.length_ns());
  json.put("rows", table);
  put_drawn_steps(json, steps.rows, drawn.front().rank, range);
  json.end();
}

}  // namespace opscope
