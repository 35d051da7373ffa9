#include "views/status/status_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "model/rank_list.hpp"
#include "report/json.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"
#include "views/status/hang_report.hpp"
#include "views/status/stacks_status.hpp"

namespace opscope {
namespace {

using State = Process::State;

constexpr std::string_view kStateNames[] = {"unknown", "running", "frozen", "silent",  "finished",
                                            "exited",  "killed",  "gone",   "snapshot"};
constexpr std::string_view kRoleNames[] = {"main", "helper", "launcher"};
constexpr size_t kMostLaunches = 20;

std::string state_text(const Process& process) {
  switch (process.state) {
    case State::running:
      return process.paused ? "running, with recording paused" : "running";
    case State::frozen:
      return "frozen: it exists, but its heartbeat has stopped";
    case State::silent:
      return "no heartbeat: it is dead, frozen or cut off";
    case State::finished:
      return "finished";
    case State::exited:
      return fmt::format("exited with status {}, without its exit handlers", process.code);
    case State::signalled:
      return fmt::format("killed by signal {} ({})", process.code, strsignal(process.code));
    case State::vanished:
      return "gone: killed, crashed or left by _exit";
    case State::copied:
      return "running when the snapshot was taken";
    default:
      return "as the trace ends";
  }
}

std::string open_text(const ProcessStatus::Thread& thread) {
  std::string text;
  for (const auto& [name, age_ns] : thread.open)
    text += fmt::format("{}{} ({})", text.empty() ? "" : " › ", name, format_duration(age_ns));
  return text;
}

const ProcessStatus::Thread& telling_thread(const ProcessStatus& process) {
  if (!process.threads.front().stack.empty()) return process.threads.front();
  const auto busy =
      std::ranges::find_if(process.threads, [](const auto& thread) { return !thread.open.empty(); });
  return busy != process.threads.end() ? *busy : process.threads.front();
}

std::string verdict_text(const Verdict& verdict, const StatusResult& status) {
  constexpr size_t kMostPlaces = 4;
  if (verdict.is_dumped) return dumped_verdict_text(verdict, status);
  const std::string collective =
      fmt::format("{} #{} of group {}", verdict.name, verdict.sequence, verdict.group);
  const std::string waited =
      fmt::format("{} waited there for {}", ranks_text(verdict.waiting), format_duration(verdict.waited_ns));
  std::string text =
      !verdict.absent.empty()
          ? fmt::format("{} never entered {}; {}.", ranks_text(verdict.absent), collective, waited)
          : fmt::format("every rank that is seen entered {}, and {}.", collective, waited);
  text[0] = static_cast<char>(text[0] - 'a' + 'A');
  for (size_t at = 0; at < std::min(verdict.elsewhere.size(), kMostPlaces); ++at) {
    const ProcessStatus& process = status.processes[verdict.elsewhere[at]];
    const ProcessStatus::Thread& thread = telling_thread(process);
    const bool lives = process.process.state == State::running;
    std::string place = whereabouts_text(process, thread);
    if (!thread.open.empty()) place += (place.empty() ? "in " : ", in ") + open_text(thread);
    text += fmt::format(" Rank {} {} {}{}.", process.rank, lives ? "is" : "was",
                        place.empty() ? "in no recorded scope" : place,
                        lives ? "" : "; " + state_text(process.process));
  }
  if (verdict.absent.size() > verdict.elsewhere.size())
    text += " Not every one of them has a recording here.";
  if (!verdict.unseen.empty()) text += fmt::format(" Nothing is known of {}.", ranks_text(verdict.unseen));
  if (!verdict.names.empty())
    text += fmt::format(" The ranks disagree on what it is: {}.", fmt::join(verdict.names, ", "));
  return text;
}

struct ThreadRow {
  const ProcessStatus& of;
  const ProcessStatus::Thread& thread;
};

std::vector<ThreadRow> thread_rows(const StatusResult& status) {
  std::vector<ThreadRow> rows;
  for (const ProcessStatus& process : status.processes) {
    for (const ProcessStatus::Thread& thread : process.threads) rows.push_back({process, thread});
  }
  return rows;
}

Columns<ThreadRow> thread_columns() {
  return {{"rank", [](auto& row) { return row.of.rank; }},
          {"pid", [](auto& row) { return row.of.process.pid; }},
          {"thread", [](auto& row) { return row.thread.tid; }},
          {"thread_name", [](auto& row) { return row.thread.name; }},
          {"role", [](auto& row) { return kRoleNames[index_of(row.of.process.role)]; }},
          {"state", [](auto& row) { return kStateNames[index_of(row.of.process.state)]; }},
          {"last_step", [](auto& row) { return row.of.last_step; }}};
}

std::pair<std::vector<std::string>, std::vector<int64_t>> open_lists(const ProcessStatus::Thread& thread) {
  std::vector<std::string> names;
  std::vector<int64_t> ages_ns;
  for (const auto& [name, age_ns] : thread.open) {
    names.push_back(name);
    ages_ns.push_back(age_ns);
  }
  return {std::move(names), std::move(ages_ns)};
}

void put_open(JsonAnswer& json, const ProcessStatus::Thread& thread) {
  const auto [names, ages_ns] = open_lists(thread);
  json.put_list("open", names);
  json.put_list("open_ns", ages_ns);
  put_stack(json, thread.stack);
  json.put("thread_state", thread.stack.empty() ? Cell() : Cell(kThreadStateNames[index_of(thread.state)]));
  json.put("stack_age_ns", thread.stack.empty() ? Cell() : Cell(thread.stack_age_ns));
}

void put_process(JsonAnswer& json, const ProcessStatus& status) {
  const Process& process = status.process;
  json.begin_object();
  json.put("rank", status.rank);
  json.put("pid", process.pid);
  json.put("host", status.host);
  json.put("command", status.command);
  json.put("role", kRoleNames[index_of(process.role)]);
  json.put("state", kStateNames[index_of(process.state)]);
  json.put("exit_status", process.state == State::exited ? Cell(process.code) : Cell());
  json.put("signal", process.state == State::signalled ? Cell(process.code) : Cell());
  json.put("paused", process.paused);
  json.put("last_seen_ns", process.last_ns);
  json.put("last_step", status.last_step);
  json.put("last_step_age_ns", status.last_step ? Cell(status.last_step_age_ns) : Cell());
  json.put("open_step", status.open_step);
  json.put("steps_per_second", status.steps_per_second);
  json.put("resident_bytes", status.resident_bytes);
  json.put("memory_limit_bytes", status.memory_limit_bytes);
  using Group = ProcessStatus::Group;
  const Columns<Group> groups{{"group", &Group::group},
                              {"name", &Group::name},
                              {"entered", [](auto& row) { return cell_if(row.entered >= 0, row.entered); }},
                              {"left", [](auto& row) { return cell_if(row.left >= 0, row.left); }},
                              {"age_ns", &Group::age_ns}};
  json.put("collectives", groups.table(status.groups));
  using Launch = ProcessStatus::Launch;
  const Columns<Launch> launches{
      {"name", &Launch::name}, {"within", &Launch::within}, {"age_ns", &Launch::age_ns}};
  json.put("unfinished_launch_count", status.launches.size());
  json.put("unfinished_launches",
           launches.table(std::span(status.launches).first(std::min(status.launches.size(), kMostLaunches))));
  json.end();
}

std::string status_json(const StatusResult& status, const Quality& quality) {
  JsonAnswer json(quality);
  json.begin_array("verdicts");
  for (const Verdict& verdict : status.verdicts) {
    json.begin_object();
    json.put("message", verdict_text(verdict, status));
    json.put("group", verdict.group);
    json.put("name", verdict.name);
    json.put("sequence", verdict.sequence);
    json.put("waited_ns", verdict.is_dumped ? Cell() : Cell(verdict.waited_ns));
    json.put_list("waiting_ranks", verdict.waiting);
    json.put_list("absent_ranks", verdict.absent);
    if (verdict.is_dumped) put_dumped_verdict(json, verdict);
    json.begin_array("elsewhere");
    for (const size_t at : verdict.elsewhere) {
      json.begin_object();
      json.put("rank", status.processes[at].rank);
      put_open(json, telling_thread(status.processes[at]));
      json.end();
    }
    json.end();
    json.end();
  }
  json.end();
  json.put_list("culprit_ranks", status.culprit_ranks);
  put_shared_stacks(json, status);
  json.begin_array("processes");
  for (const ProcessStatus& process : status.processes) put_process(json, process);
  json.end();
  json.begin_array("rows");
  const Table threads = thread_columns().table(thread_rows(status));
  size_t row = 0;
  for (const ProcessStatus& process : status.processes) {
    for (const ProcessStatus::Thread& thread : process.threads) {
      json.begin_object();
      json.put_fields(threads, row++);
      put_open(json, thread);
      json.end();
    }
  }
  json.end();
  return std::move(json).finish();
}

std::string status_csv(const StatusResult& status) {
  const auto stack = [](const ThreadRow& row) {
    std::vector<std::string> frames;
    std::ranges::transform(row.thread.stack, std::back_inserter(frames), frame_text);
    return fmt::format("{}", fmt::join(frames, " › "));
  };
  Columns<ThreadRow> columns = thread_columns();
  columns.add(
      {{"open", [](auto& row) { return fmt::format("{}", fmt::join(open_lists(row.thread).first, " › ")); }},
       {"open_ns",
        [](auto& row) { return fmt::format("{}", fmt::join(open_lists(row.thread).second, " ")); }},
       {"stack", stack}});
  return to_csv(columns.table(thread_rows(status)));
}

std::string steps_text(const ProcessStatus& status) {
  std::string text = status.last_step ? fmt::format("{} ended {} ago", *status.last_step,
                                                    format_duration(status.last_step_age_ns))
                                      : "";
  if (status.open_step)
    text += fmt::format("{}in {} for {}", text.empty() ? "" : "; ", *status.open_step,
                        format_duration(status.open_step_age_ns));
  if (!status.steps_per_second) return text;
  // A rate from before a hang is not the rate now.
  const bool is_stale =
      static_cast<double>(status.last_step_age_ns) > std::max(5e9 / *status.steps_per_second, 2e9);
  return text + fmt::format("; {}{:.{}f} steps/s", is_stale ? "before that, " : "", *status.steps_per_second,
                            *status.steps_per_second < 10 ? 2 : 0);
}

std::string process_text(const ProcessStatus& status, const Terminal& terminal) {
  constexpr size_t kIndent = 14;
  const Process& process = status.process;
  const bool is_well = process.state == State::running || process.state == State::finished ||
                       process.state == State::copied || process.state == State::unknown;
  const std::string who =
      process.role == Process::Role::launcher
          ? "launcher"
          : fmt::format("{}rank {}", process.role == Process::Role::helper ? "helper of " : "", status.rank);
  std::string text = fmt::format(
      "{}  {}  {}\n", terminal.paint(Ink::bold, who),
      terminal.paint(Ink::dim, fmt::format("pid {}{}", process.pid,
                                           status.host.empty() ? "" : " on " + printable(status.host))),
      terminal.paint(is_well ? Ink::green : Ink::red, state_text(process)));
  const auto line = [&](std::string_view lead, const std::string& words) {
    if (words.empty()) return;
    text += terminal.paint(Ink::dim, fmt::format("  {:<{}}", lead, kIndent - 2)) +
            wrap(printable(words), terminal.width, kIndent) + '\n';
  };
  line("step", steps_text(status));
  if (status.resident_bytes && process.state != State::finished) {
    const std::optional<int64_t> limit = status.memory_limit_bytes;
    line("memory",
         fmt::format(
             "{} resident{}", format_bytes(static_cast<double>(*status.resident_bytes)),
             limit ? "; its control group may have " + format_bytes(static_cast<double>(*limit)) : ""));
  }
  for (const ProcessStatus::Group& group : status.groups) {
    const std::string left = group.left == group.entered ? "and left it"
                             : group.left < 0            ? "has left none"
                                                         : fmt::format("last left #{}", group.left);
    line("collective", fmt::format("entered {} #{} of group {} {} ago, {}", group.name, group.entered,
                                   group.group, format_duration(group.age_ns), left));
  }
  if (!status.launches.empty()) {
    const auto& [name, within, age_ns] = status.launches.front();
    line("device",
         fmt::format("no task has been seen to finish for {} launch{}; the first suspect is {}{}, {} ago",
                     format_count(std::ssize(status.launches)), status.launches.size() == 1 ? "" : "es",
                     name.empty() ? "in no scope" : name, within.empty() ? "" : " in " + within,
                     format_duration(age_ns)));
  }
  for (const ProcessStatus::Thread& thread : status.threads) {
    if (thread.open.empty()) continue;
    line("thread", fmt::format("{}{}: {}", thread.tid, thread.name.empty() ? "" : " " + thread.name,
                               open_text(thread)));
  }
  return text;
}

}  // namespace

std::string report_status(const StatusResult& status, const Quality& quality, const Output& output) {
  if (output.format == Format::json) return status_json(status, quality);
  if (output.format == Format::csv) return status_csv(status);
  if (std::ranges::any_of(status.processes, &ProcessStatus::is_dumped))
    return hang_text(status, output) + shared_stacks_text(status, output);
  const Terminal& terminal = output.terminal;
  std::string text;
  for (const Verdict& verdict : status.verdicts)
    text +=
        terminal.paint(Ink::yellow, wrap(printable(verdict_text(verdict, status)), terminal.width)) + "\n\n";
  // Where not all fit, those that a verdict names come first, then the newest attempt, and helpers last.
  std::vector<const ProcessStatus*> shown;
  shown.reserve(status.processes.size());
  for (const ProcessStatus& process : status.processes) shown.push_back(&process);
  if (output.top > 0 && shown.size() > output.top) {
    std::ranges::stable_sort(shown, {}, [&](const ProcessStatus* process) {
      const auto is_named = [&](const Verdict& verdict) {
        return std::ranges::binary_search(verdict.absent, process->rank);
      };
      return std::tuple(std::ranges::none_of(status.verdicts, is_named), process->process.role,
                        -process->process.first_ns / 10'000'000'000);
    });
    shown.resize(output.top);
  }
  for (const ProcessStatus* process : shown) text += process_text(*process, terminal);
  if (shown.size() < status.processes.size()) {
    text += terminal.paint(Ink::dim, fmt::format("… {} more; --top 0 shows all",
                                                 status.processes.size() - shown.size())) +
            '\n';
  }
  text += shared_stacks_text(status, output);
  return text.empty() ? "Nothing is open where this trace ends.\n" : text;
}

}  // namespace opscope
