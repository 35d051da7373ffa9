#include "questions/summary/summary_report.hpp"

#include "questions/steps/steps_report.hpp"
#include "questions/summary/findings_report.hpp"
#include "report/json.hpp"

namespace opscope {
namespace {

constexpr size_t kMostIdleScopes = 20;

Columns<DeviceUse> device_columns() {
  return {{"device", &DeviceUse::device},
          {"name", &DeviceUse::name},
          {"tasks", &DeviceUse::tasks},
          {"span_ns", &DeviceUse::span_ns},
          {"busy_ns", &DeviceUse::busy_ns},
          {"idle_ns", &DeviceUse::idle_ns},
          {"compute_ns", &DeviceUse::compute_ns},
          {"communication_ns", &DeviceUse::communication_ns},
          {"memory_ns", &DeviceUse::memory_ns},
          {"exposed_communication_ns", &DeviceUse::exposed_communication_ns},
          {"idle_not_launched_ns", [](auto& row) { return row.idle.not_launched_ns; }},
          {"idle_input_ns", [](auto& row) { return row.idle.input_ns; }},
          {"idle_sync_ns", [](auto& row) { return row.idle.sync_ns; }},
          {"idle_queued_ns", [](auto& row) { return row.idle.queued_ns; }},
          {"idle_delayed_ns", [](auto& row) { return row.idle.delayed_ns; }},
          {"idle_unknown_ns", [](auto& row) { return row.idle.unknown_ns; }}};
}

std::string summary_csv(const Summary& summary) {
  using Row = std::pair<const RankSummary*, const DeviceUse*>;
  std::vector<Row> rows;
  for (const RankSummary& rank : summary.ranks) {
    if (rank.devices.empty()) rows.emplace_back(&rank, nullptr);
    for (const DeviceUse& use : rank.devices) rows.emplace_back(&rank, &use);
  }
  Columns<Row> columns{
      {"rank", [](auto& row) { return row.first->rank; }},
      {"steps", [](auto& row) { return row.first->steps; }},
      {"step_p50_ns", [](auto& row) {
         return row.first->labels.empty() ? Cell() : Cell(row.first->labels.front().percentiles.p50_ns);
       }}};
  columns.add(device_columns(), [](auto& row) { return row.second; });
  return to_csv(columns.table(rows));
}

void put_rank(JsonAnswer& json, const RankSummary& rank, const KindNames& kinds) {
  json.begin_object();
  json.put("rank", rank.rank);
  json.put("steps", rank.steps);
  json.put("step_statistics", step_statistics_table(rank.labels));
  json.put("detailed_step_statistics", step_statistics_table(rank.detailed_labels));
  json.begin_array("devices");
  const Table devices = device_columns().table(rank.devices);
  const Columns<std::pair<std::pair<std::string, ScopeKind>, int64_t>> scopes{
      {"name", [](auto& row) { return row.first.first; }},
      {"kind", [&](auto& row) { return kinds[row.first.second]; }},
      {"idle_ns", [](auto& row) { return row.second; }}};
  for (size_t at = 0; at < rank.devices.size(); ++at) {
    json.begin_object();
    json.put_fields(devices, at);
    json.put("idle_host_scopes", scopes.table(largest(rank.devices[at].idle.host_scopes, kMostIdleScopes)));
    json.end();
  }
  json.end();
  json.end();
}

}  // namespace

std::string report_summary(const Summary& summary, const TraceName& name, const Quality& quality,
                           const Output& output) {
  if (output.format == Format::table) return summary_text(summary, name, quality, output);
  if (output.format == Format::csv) return summary_csv(summary);
  JsonAnswer json(quality);
  json.put("producer", summary.producer);
  json.put("start_ns", summary.start_ns);
  json.put("duration_ns", summary.duration_ns);
  json.begin_array("ranks");
  for (const RankSummary& rank : summary.ranks) put_rank(json, rank, summary.ops.kinds);
  json.end();
  put_findings(json, summary, name.arguments);
  return std::move(json).finish();
}

}  // namespace opscope
