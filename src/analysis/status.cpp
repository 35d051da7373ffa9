#include "analysis/status.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/dumps/hangs.hpp"
#include "analysis/ranks/group_names.hpp"
#include "analysis/stacks/last_stacks.hpp"
#include "model/rank_list.hpp"

namespace opscope {
namespace {

// Ranks of a healthy job wait for each other all the time, and a running process's tasks are reported a
// little late.
constexpr int64_t kLeastWaitNs = 1'000'000'000;

bool is_running(const ProcessStatus& status) {
  return status.process.state == Process::State::running || status.process.state == Process::State::copied;
}

// An outline has no events, so its last window is read.
template <typename Use>
auto with_last_events(const Tables& rank, Use use) {
  if (!rank.is_outline() || rank.stretches.empty()) return use(rank);
  Tables piece = rank.load(rank, rank.stretches.back().window);
  piece.groups = rank.groups;
  for (GroupProgress& row : piece.groups) {
    for (StringId* const text : {&row.group, &row.name}) *text = piece.strings.intern(rank.strings[*text]);
  }
  return use(piece);
}

void add_threads(const Tables& tables, Column<ProcessId, ProcessStatus>& all) {
  const ScopeTable& scopes = tables.scopes;
  Column<ThreadId, ProcessStatus::Thread> threads(tables.threads.size());
  for (const bool asynchronous : {false, true}) {
    for (const ScopeId id : scopes.ids()) {
      if (!scopes.flags[id].unfinished || scopes.flags[id].asynchronous != asynchronous) continue;
      const int64_t now_ns = all[tables.threads[scopes.thread[id]].process].process.last_ns;
      threads[scopes.thread[id]].open.push_back(
          {std::string(tables.strings[scopes.name[id]]), std::max<int64_t>(now_ns - scopes.start_ns[id], 0)});
    }
  }
  for (ProcessStatus& status : all) status.threads.push_back({status.process.pid});
  for (const ThreadId id : tables.threads.ids()) {
    const Thread& thread = tables.threads[id];
    ProcessStatus& status = all[thread.process];
    threads[id].tid = thread.tid;
    threads[id].name = tables.strings[thread.name];
    if (thread.tid == status.process.pid) {
      status.threads.front() = std::move(threads[id]);
    } else if (!threads[id].open.empty()) {
      status.threads.push_back(std::move(threads[id]));
    }
  }
}

void add_steps(const Tables& tables, Column<ProcessId, ProcessStatus>& all) {
  constexpr size_t kRecentSteps = 20;
  Column<ProcessId, std::vector<int64_t>> ends_ns(all.size());
  for (const StepRow& step : tables.steps) {
    if (step.thread == ThreadId::none) continue;
    const ProcessId process = tables.threads[step.thread].process;
    ProcessStatus& status = all[process];
    (step.unfinished ? status.open_step : status.last_step) = step.index;
    (step.unfinished ? status.open_step_age_ns : status.last_step_age_ns) =
        std::max<int64_t>(status.process.last_ns - (step.unfinished ? step.start_ns : step.end_ns), 0);
    if (!step.unfinished && (!step.bare || step.in_gap)) ends_ns[process].push_back(step.end_ns);
  }
  for (const ProcessId id : all.ids()) {
    const size_t count = std::min(ends_ns[id].size(), kRecentSteps);
    const int64_t span_ns =
        count >= 2 ? ends_ns[id].back() - ends_ns[id].end()[-static_cast<ptrdiff_t>(count)] : 0;
    if (span_ns > 0)
      all[id].steps_per_second = static_cast<double>(count - 1) * 1e9 / static_cast<double>(span_ns);
  }
}

void add_launches(const Tables& tables, Column<ProcessId, ProcessStatus>& all) {
  const ScopeTable& scopes = tables.scopes;
  const auto name_of = [&](ScopeId id) {
    return id != ScopeId::none ? std::string(tables.strings[scopes.name[id]]) : "";
  };
  // A task that hangs holds back the reports of those before it. Those that their thread has since waited for
  // have most likely finished, so they come last.
  Column<ThreadId, int64_t> waited_ns(tables.threads.size());
  for (const ScopeId id : scopes.ids()) {
    if (scopes.flags[id].synchronizes && !scopes.flags[id].unfinished)
      waited_ns[scopes.thread[id]] = std::max(waited_ns[scopes.thread[id]], scopes.end_ns[id]);
  }
  std::vector<PendingLaunch> pending = tables.pending_launches;
  std::stable_partition(pending.begin(), pending.end(), [&](const PendingLaunch& launch) {
    return launch.time_ns >= waited_ns[launch.thread];
  });
  for (const auto& [scope, thread, time_ns] : pending) {
    ProcessStatus& status = all[tables.threads[thread].process];
    const int64_t age_ns = std::max<int64_t>(status.process.last_ns - time_ns, 0);
    if (is_running(status) && age_ns < kLeastWaitNs) continue;
    status.launches.push_back(
        {name_of(scope), name_of(scope != ScopeId::none ? scopes.parent[scope] : scope), age_ns});
  }
}

void add_groups(const Tables& tables, Column<ProcessId, ProcessStatus>& all) {
  std::set<ScopeId> pending;
  for (const PendingLaunch& launch : tables.pending_launches) {
    for (ScopeId scope = launch.scope; scope != ScopeId::none && pending.insert(scope).second;)
      scope = tables.scopes.parent[scope];
  }
  for (const GroupProgress& progress : tables.groups) {
    ProcessStatus& status = all[progress.process];
    ProcessStatus::Group group{std::string(tables.strings[progress.group]),
                               std::string(tables.strings[progress.name]),
                               progress.group_size,
                               progress.is_queued,
                               progress.entered,
                               progress.left,
                               std::max<int64_t>(status.process.last_ns - progress.entered_ns, 0)};
    // It has not left one that is still open or whose task is still to come, even if a later one has
    // overtaken it.
    for (const Collective& row : tables.collectives) {
      if (row.group != progress.group || row.scope == ScopeId::none ||
          tables.threads[tables.scopes.thread[row.scope]].process != progress.process)
        continue;
      if (tables.scopes.flags[row.scope].unfinished ||
          (row.task == TaskId::none && pending.contains(row.scope)))
        group.left = std::min(group.left, row.sequence - 1);
    }
    status.groups.push_back(std::move(group));
  }
  for (ProcessStatus& status : all)
    std::ranges::stable_sort(status.groups, {}, &ProcessStatus::Group::age_ns);
}

std::vector<ProcessStatus> processes_of(const Tables& tables) {
  Column<ProcessId, ProcessStatus> all;
  for (const Process& process : tables.processes) {
    ProcessStatus status{tables.rank.value_or(0), process, std::string(tables.strings[process.host]),
                         std::string(tables.strings[process.name])};
    if (process.state == Process::State::unknown) status.process.last_ns = tables.end_ns;
    all.add(std::move(status));
  }
  add_threads(tables, all);
  add_last_stacks(tables, all);
  add_steps(tables, all);
  add_launches(tables, all);
  add_groups(tables, all);
  // Data workers come and go with every epoch, and another profiler's trace has processes that are only rows
  // of a viewer.
  std::erase_if(all, [](const ProcessStatus& status) {
    using State = Process::State;
    const bool has_open =
        std::ranges::any_of(status.threads, [](const auto& thread) { return !thread.open.empty(); });
    if (has_open || status.last_step) return false;
    const State state = status.process.state;
    return state == State::unknown ||
           (status.process.role == Process::Role::helper && state != State::running &&
            state != State::frozen && state != State::signalled);
  });
  std::ranges::stable_sort(all, {}, [](const ProcessStatus& status) {
    return std::pair(status.process.role, status.process.first_ns);
  });
  return {std::make_move_iterator(all.begin()), std::make_move_iterator(all.end())};
}

// A rank's last two attempts.
struct Restart {
  const ProcessStatus *ended, *begun;

  // Whether a process of another rank ran beside the first, and has had no part in the second. Ranks restart
  // one by one, and meanwhile their old collectives have the same numbers as the new ones.
  bool leaves_behind(const ProcessStatus& other) const {
    const int64_t last_part_ns =
        other.process.last_ns - (other.groups.empty() ? 0 : other.groups.front().age_ns);
    return other.rank != begun->rank && other.process.first_ns <= ended->process.last_ns &&
           last_part_ns < begun->process.first_ns;
  }
};

// For each rank that has one, its position among the processes.
using AttemptByRank = std::map<int32_t, size_t>;

AttemptByRank current_attempts(const std::vector<ProcessStatus>& processes) {
  AttemptByRank current;
  std::map<int32_t, Restart> restarts;
  for (size_t at = 0; at < processes.size(); ++at) {
    const ProcessStatus& status = processes[at];
    if (status.process.role != Process::Role::main) continue;
    const auto before = current.find(status.rank);
    if (before != current.end() && processes[before->second].process.last_ns <= status.process.first_ns)
      restarts[status.rank] = {&processes[before->second], &status};
    current[status.rank] = at;
  }
  std::erase_if(current, [&](const auto& attempt) {
    const auto own = restarts.find(attempt.first);
    return std::ranges::any_of(restarts, [&](const auto& entry) {
      const Restart& restart = entry.second;
      const bool only_catches_up = own != restarts.end() && own->second.leaves_behind(*restart.ended);
      return !only_catches_up && restart.leaves_behind(processes[attempt.second]);
    });
  });
  return current;
}

std::string name_of_collective(const Trace& trace, const std::vector<ProcessStatus>& processes,
                               const AttemptByRank& current, const Verdict& verdict) {
  for (const Tables& tables : trace.ranks) {
    const auto attempt = current.find(tables.rank.value_or(0));
    if (attempt == current.end()) continue;
    const int64_t first_ns = processes[attempt->second].process.first_ns;
    std::string name = with_last_events(tables, [&](const Tables& last) {
      for (const Collective& row : last.collectives) {
        if (row.sequence == verdict.sequence && last.strings[row.group] == verdict.group &&
            (row.scope == ScopeId::none || last.scopes.start_ns[row.scope] >= first_ns))
          return std::string(last.strings[row.name]);
      }
      return std::string();
    });
    if (!name.empty()) return name;
  }
  return "a collective";
}

std::optional<Verdict> judge_group(const Trace& trace, const std::vector<ProcessStatus>& processes,
                                   const AttemptByRank& current, const std::string& name,
                                   int32_t world_size) {
  std::map<int32_t, const ProcessStatus::Group*> members;
  int32_t size = 0;
  for (const auto& [rank, at] : current) {
    const auto found = std::ranges::find(processes[at].groups, name, &ProcessStatus::Group::group);
    if (found == processes[at].groups.end()) continue;
    members[rank] = &*found;
    size = std::max(size, found->size);
  }
  Verdict verdict{name, "", INT64_MAX};
  for (const auto& [rank, group] : members) verdict.sequence = std::min(verdict.sequence, group->left + 1);
  // Where tasks are not recorded, a host that has queued a collective seems to have left it.
  const bool is_someone_behind = std::ranges::any_of(
      members, [&](const auto& entry) { return entry.second->entered < verdict.sequence; });
  std::set<std::string> names;
  bool is_live = true;
  for (const auto& [rank, group] : members) {
    if (group->entered < verdict.sequence) {
      verdict.absent.push_back(rank);
    } else if (group->left < verdict.sequence || (group->is_queued && is_someone_behind)) {
      verdict.waiting.push_back(rank);
      verdict.waited_ns = std::max(verdict.waited_ns, group->age_ns);
      is_live = is_live && is_running(processes[current.at(rank)]);
      if (group->entered == verdict.sequence) names.insert(group->name);
    }
  }
  // Only for the group of all ranks is it known who else belongs.
  if (size >= world_size) {
    std::vector<int32_t> known;
    known.reserve(members.size());
    for (const auto& entry : members) known.push_back(entry.first);
    // Past the first collective, a rank that has none is one whose recording is missing, and may be anywhere.
    (verdict.sequence == 0 ? verdict.absent : verdict.unseen) = missing_ranks(known, size);
  }
  if (verdict.waiting.empty() || ((is_live || verdict.absent.empty()) && verdict.waited_ns < kLeastWaitNs))
    return std::nullopt;
  for (const int32_t rank : verdict.absent) {
    if (current.contains(rank)) verdict.elsewhere.push_back(current.at(rank));
  }
  verdict.name = names.empty() ? name_of_collective(trace, processes, current, verdict) : *names.begin();
  if (names.size() > 1) verdict.names.assign(names.begin(), names.end());
  return verdict;
}

void shorten_group_labels(const std::set<std::string>& labels, StatusResult& result) {
  GroupNames names;
  for (const std::string& label : labels) names.add(label);
  for (Verdict& verdict : result.verdicts) verdict.group = names.shown(verdict.group);
  for (ProcessStatus& status : result.processes) {
    for (ProcessStatus::Group& group : status.groups) group.group = names.shown(group.group);
  }
}

}  // namespace

StatusResult analyse_status(const Trace& trace) {
  if (has_dumps(trace)) return analyse_hang(trace);
  StatusResult result;
  int32_t world_size = 0;
  std::set<std::string> groups;
  for (const Tables& tables : trace.ranks) {
    world_size = std::max(world_size, tables.world_size);
    for (const GroupProgress& group : tables.groups) groups.emplace(tables.strings[group.group]);
    for (ProcessStatus& status : with_last_events(tables, processes_of))
      result.processes.push_back(std::move(status));
  }
  const AttemptByRank current = current_attempts(result.processes);
  std::set<int32_t> waiting;
  for (const std::string& group : groups) {
    std::optional<Verdict> verdict = judge_group(trace, result.processes, current, group, world_size);
    if (!verdict) continue;
    waiting.insert(verdict->waiting.begin(), verdict->waiting.end());
    result.verdicts.push_back(std::move(*verdict));
  }
  std::stable_partition(result.verdicts.begin(), result.verdicts.end(), [&](const Verdict& verdict) {
    return std::ranges::any_of(verdict.absent, [&](int32_t rank) { return !waiting.contains(rank); });
  });
  std::set<int32_t> culprits;
  for (const Verdict& verdict : result.verdicts)
    culprits.insert(verdict.absent.begin(), verdict.absent.end());
  std::ranges::set_difference(culprits, waiting, std::back_inserter(result.culprit_ranks));
  shorten_group_labels(groups, result);
  return result;
}

}  // namespace opscope
