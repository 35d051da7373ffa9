#include "report/verbs/summary_report.hpp"

#include "report/json.hpp"
#include "report/verbs/findings_report.hpp"
#include "report/verbs/steps_report.hpp"

namespace opscope {
namespace {

constexpr size_t kMostIdleScopes = 20;

Table devices_table(const std::vector<DeviceUse>& devices) {
  Table table;
  for (const char* key :
       {"device", "name", "tasks", "span_ns", "busy_ns", "idle_ns", "compute_ns", "communication_ns",
        "memory_ns", "exposed_communication_ns", "idle_not_launched_ns", "idle_input_ns", "idle_sync_ns",
        "idle_queued_ns", "idle_delayed_ns", "idle_unknown_ns"}) {
    table.fields.push_back({key});
  }
  for (const DeviceUse& use : devices) {
    table.rows.push_back({use.device, use.name, use.tasks, use.span_ns, use.busy_ns, use.idle_ns,
                          use.compute_ns, use.communication_ns, use.memory_ns, use.exposed_communication_ns,
                          use.idle.not_launched_ns, use.idle.input_ns, use.idle.sync_ns, use.idle.queued_ns,
                          use.idle.delayed_ns, use.idle.unknown_ns});
  }
  return table;
}

std::string summary_csv(const Summary& summary) {
  Table table = devices_table({});
  table.fields.insert(table.fields.begin(), {{"rank"}, {"steps"}, {"step_p50_ns"}});
  for (const RankSummary& rank : summary.ranks) {
    Table devices = devices_table(rank.devices);
    if (devices.rows.empty()) devices.rows.emplace_back(devices.fields.size());
    const Cell median = rank.labels.empty() ? Cell() : Cell(rank.labels.front().percentiles.p50_ns);
    for (std::vector<Cell>& row : devices.rows) {
      row.insert(row.begin(), {rank.rank, rank.steps, median});
      table.rows.push_back(std::move(row));
    }
  }
  return to_csv(table);
}

void put_rank(JsonAnswer& json, const RankSummary& rank, const KindNames& kinds) {
  json.begin_object();
  json.put("rank", rank.rank);
  json.put("steps", rank.steps);
  json.put("step_statistics", step_statistics_table(rank.labels));
  json.put("detailed_step_statistics", step_statistics_table(rank.detailed_labels));
  json.begin_array("devices");
  const Table devices = devices_table(rank.devices);
  for (size_t row = 0; row < rank.devices.size(); ++row) {
    Table scopes{{{"name"}, {"kind"}, {"idle_ns"}}, {}};
    for (const auto& [scope, idle_ns] : largest(rank.devices[row].idle.host_scopes, kMostIdleScopes))
      scopes.rows.push_back({scope.first, kinds[scope.second], idle_ns});
    json.begin_object();
    json.put_fields(devices, row);
    json.put("idle_host_scopes", scopes);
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
