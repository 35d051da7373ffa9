#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "questions/lines/lines_report.hpp"
#include "questions/ops/ops_report.hpp"
#include "questions/requests/requests_report.hpp"
#include "questions/steps/steps_report.hpp"
#include "questions/summary/findings_report.hpp"
#include "questions/summary/summary_report.hpp"
#include "questions/tasks/tasks_report.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

constexpr size_t kMostDevices = 8;

std::string heading(const Terminal& terminal, std::string_view title, std::string_view remark = {}) {
  return '\n' + terminal.paint(Ink::bold, title) + (remark.empty() ? "" : "  ") +
         terminal.paint(Ink::dim, remark) + '\n';
}

std::string title_line(const Summary& summary, std::string_view title, const Quality& quality,
                       const Terminal& terminal) {
  const std::string facts = fmt::format(
      "{} · {} · {} · {} · ", printable(summary.producer), format_counted(summary.ranks.size(), "rank"),
      format_duration(summary.duration_ns), format_counted(quality.events, "event"));
  const uint64_t lost = quality.dropped() + quality.skipped();
  const std::string state = !quality.complete ? "incomplete"
                            : lost > 0        ? format_count(static_cast<int64_t>(lost)) + " lost"
                                              : "complete";
  return fmt::format("{}\n{}{}\n\n", terminal.paint(Ink::bold, shorten(printable(title), terminal.width)),
                     terminal.paint(Ink::dim, facts),
                     terminal.paint(quality.complete && lost == 0 ? Ink::dim : Ink::yellow, state));
}

std::string ranks_text(const Summary& summary, const Terminal& terminal) {
  std::vector<const RankSummary*> ranks;
  for (const RankSummary& rank : summary.ranks) {
    if (!rank.labels.empty()) ranks.push_back(&rank);
  }
  Columns<const RankSummary*> columns{{"", "rank", Style::number, &RankSummary::rank},
                                      {"", "steps", Style::count, &RankSummary::steps},
                                      {"p50_ns", "median", Style::duration,
                                       [](auto& row) { return row->labels.front().percentiles.p50_ns; }}};
  for (size_t part = 0; part < kPartCount; ++part) {
    const auto share = [part](const RankSummary* rank) {
      const StepStatistics& label = rank->split_labels().front();
      return share_of(label.parts_ns[part], label.total_ns - label.bare_ns);
    };
    if (std::ranges::any_of(ranks, [&](auto& row) { return share(row) > 0; }))
      columns.add({{make_field("", kPartNames[part], Style::share, part == index_of(Part::memory)), share}});
  }
  Table table = columns.table(ranks);
  if (table.rows.size() < 2) return "";
  const bool cut = table.rows.size() > kMostDevices;
  const bool is_sampled = &summary.ranks.front().split_labels() != &summary.ranks.front().labels;
  if (cut) sort_descending(table, "p50_ns");
  return heading(terminal, "Ranks",
                 cut          ? fmt::format("the slowest {} of {}", kMostDevices, table.rows.size())
                 : is_sampled ? "the shares are of the detailed steps"
                              : "") +
         to_text(table, terminal, kMostDevices);
}

// The largest few of `times`, as shares of `whole_ns`, in one line.
std::string shares_line(std::string_view lead, const std::map<std::string, int64_t>& times, int64_t whole_ns,
                        const Terminal& terminal) {
  std::string line;
  for (const auto& [name, time_ns] : largest(times, times.size())) {
    const double share = share_of(time_ns, whole_ns);
    const std::string item = fmt::format("{}{} {}", line.empty() ? "" : " · ", format_share(share),
                                         shorten(printable(name), terminal.width / 2));
    if (share < 0.001 || display_width(line + item) + lead.size() + 4 > terminal.width) break;
    line += item;
  }
  return line.empty() ? "" : fmt::format("  {}  {}\n", terminal.paint(Ink::dim, lead), line);
}

std::string devices_text(const Summary& summary, const Terminal& terminal) {
  Table table = device_use_table(summary);
  int64_t idle_ns = 0;
  std::map<std::string, int64_t> causes;
  std::map<std::string, int64_t> scopes;
  for (const RankSummary& rank : summary.ranks) {
    for (const DeviceUse& use : rank.devices) {
      accumulate(idle_ns, use.idle_ns);
      accumulate(causes["not launched yet"], use.idle.not_launched_ns);
      accumulate(causes["waiting for input"], use.idle.input_ns);
      accumulate(causes["host in a sync"], use.idle.sync_ns);
      accumulate(causes["between queued tasks"], use.idle.queued_ns);
      accumulate(causes["launched, but held up"], use.idle.delayed_ns);
      accumulate(causes["launch unknown"], use.idle.unknown_ns);
      for (const auto& [scope, time_ns] : use.idle.host_scopes) accumulate(scopes[scope.first], time_ns);
    }
  }
  if (table.rows.empty()) return "";
  const bool cut = table.rows.size() > kMostDevices;
  if (cut) sort_descending(table, "idle_ns");
  return heading(terminal, "Devices",
                 cut ? fmt::format("the idlest {} of {}", kMostDevices, table.rows.size()) : "") +
         to_text(table, terminal, kMostDevices) + shares_line("why idle ", causes, idle_ns, terminal) +
         shares_line("host in  ", scopes, idle_ns, terminal);
}

// What was running when the job died, or is now.
std::string unfinished_text(const OpsResult& ops, const Terminal& terminal) {
  std::string names;
  for (const auto& [key, totals] : ops.rows) {
    if (totals.unfinished > 0) names += (names.empty() ? "" : ", ") + printable(std::get<0>(key));
  }
  if (names.empty()) return "";
  return fmt::format("\n{}  {}\n", terminal.paint(Ink::bold, "Still open"),
                     shorten(names, terminal.width - 12));
}

std::string_view verb_for_dump(std::string_view producer) {
  return producer == kFlightRecorder ? "status" : producer == kMemorySnapshot ? "memory" : "";
}

Table without(Table table, std::initializer_list<std::string_view> keys) {
  for (Field& field : table.fields) {
    if (std::find(keys.begin(), keys.end(), field.key) != keys.end()) field.title.clear();
  }
  return table;
}

}  // namespace

Table device_use_table(const Summary& summary) {
  using Row = std::pair<int32_t, const DeviceUse*>;
  std::vector<Row> rows;
  for (const RankSummary& rank : summary.ranks) {
    for (const DeviceUse& use : rank.devices) rows.emplace_back(rank.rank, &use);
  }
  const Columns<DeviceUse> of_device{
      {"", "device", Style::name, [](auto& row) { return fmt::format("{} {}", row.device, row.name); }},
      {"", "tasks", Style::count, Width::if_room, &DeviceUse::tasks},
      {"", "span", Style::duration, &DeviceUse::span_ns},
      {"", "busy", Style::share, [](auto& row) { return share_of(row.busy_ns, row.span_ns); }},
      {"", "compute", Style::duration, &DeviceUse::compute_ns},
      {"", "comm", Style::duration, &DeviceUse::communication_ns},
      {"", "exposed", Style::duration, &DeviceUse::exposed_communication_ns},
      {"", "memory", Style::duration, Width::if_room, &DeviceUse::memory_ns},
      {"idle_ns", "idle", Style::duration, &DeviceUse::idle_ns}};
  Columns<Row> columns{{"", title_if(summary.ranks.size() > 1, "rank"), Style::number, &Row::first}};
  columns.add(of_device, [](auto& row) { return row.second; });
  return columns.table(rows);
}

std::string summary_text(const Summary& summary, const TraceName& name, const Quality& quality,
                         const Output& output) {
  const Terminal& terminal = output.terminal;
  if (const std::string_view verb = verb_for_dump(summary.producer); !verb.empty()) {
    return title_line(summary, name.title, quality, terminal) +
           fmt::format("A dump has no times to sum up. `opscope {} {}` reads it.\n", verb,
                       printable(name.arguments));
  }
  std::string text = title_line(summary, name.title, quality, terminal) +
                     requests_overview_text(summary.requests, terminal) +
                     (summary.requests.rows.empty() ? "" : "\n") +
                     step_overview_text(summary.steps, terminal) + ranks_text(summary, terminal) +
                     devices_text(summary, terminal);
  // Tasks and scopes share the screen where there are both, and leave half of it to several findings.
  const size_t ways = summary.tasks.rows.empty() || summary.ops.rows.empty() ? 1
                      : summary.findings.size() > 1                          ? 4
                                                                             : 2;
  const size_t rows = output.top / ways + (output.top % ways != 0 ? 1 : 0);
  if (!summary.tasks.rows.empty()) {
    const Table tasks =
        without(tasks_table(summary.tasks, GroupBy::name), {"bytes", "bytes_per_second", "p99_ns"});
    text += heading(terminal, "Top tasks", "by device time") + to_text(tasks, terminal, rows);
  }
  if (!summary.ops.rows.empty()) {
    const Table ops =
        without(ops_table(summary.ops, GroupBy::name, "self_ns"), {"unfinished", "self_device_ns", "p99_ns"});
    text += heading(terminal, "Top scopes",
                    summary.ops_follow_warmup ? "by host time outside their children, after warm-up"
                                              : "by host time outside their children") +
            to_text(ops, terminal, rows);
  }
  // Where there are operators, the findings name the lines that matter.
  const bool has_operators = std::ranges::any_of(
      summary.ops.rows, [](const auto& row) { return std::get<1>(row.first) == ScopeKind::op; });
  if (Table lines = has_operators ? Table() : lines_table(summary.lines, {.only_own = true});
      !lines.rows.empty()) {
    text += heading(terminal, "Top lines", "of own code, with the libraries that they call; sampled") +
            to_text(without(std::move(lines), {"device_ns"}), terminal, rows);
  }
  text += sampled_text(quality, terminal) + unfinished_text(summary.ops, terminal);
  // They come last, where the eye is when the command has ended.
  if (summary.findings.empty()) return text + "\nNo findings.\n";
  return text + heading(terminal, "Findings", summary.findings.size() > 1 ? "the costliest first" : "") +
         findings_text(summary, name.arguments, terminal);
}

}  // namespace opscope
