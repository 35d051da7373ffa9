#include "import/native/process_roles.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "model/outline.hpp"
#include "model/rank_list.hpp"

namespace opscope {
namespace {

using format::RankSource;

struct Member {
  ReadRecording* recording;
  std::vector<Member*> ancestors;  // that recorded, nearest first
  bool has_steps = false;
  bool is_launcher = false;
  bool has_handed_over = false;  // by exec, to a program that recorded too

  Tables& tables() const { return recording->tables; }
  void become(Process::Role role) const {
    for (Process& process : tables().processes) process.role = role;
  }
};

std::vector<Member> family_of(std::span<ReadRecording> recordings) {
  std::vector<Member> members;
  members.reserve(recordings.size());
  std::map<std::tuple<std::string, int64_t, uint64_t>, Member*> by_process;
  std::map<std::tuple<std::string, int64_t, uint64_t>, int64_t> last_start_ns;
  const auto key = [](const ReadRecording& recording, const ProcessIdentity& identity) {
    return std::tuple(recording.process.host, identity.pid, identity.start_ticks);
  };
  for (ReadRecording& recording : recordings) {
    Member& member = members.emplace_back(Member{&recording, {}, recording.has_steps});
    if (recording.process.lineage.empty()) continue;
    int64_t& start_ns = last_start_ns[key(recording, recording.process.lineage.front())];
    start_ns = std::max(start_ns, recording.process.first_clock.monotonic_ns);
    // Of one process's several recordings, one with steps speaks for it.
    Member*& known = by_process[key(recording, recording.process.lineage.front())];
    if (known == nullptr || member.has_steps) known = &member;
  }
  for (Member& member : members) {
    const std::vector<ProcessIdentity>& lineage = member.recording->process.lineage;
    member.has_handed_over = !lineage.empty() && !member.recording->unclean_end.empty() &&
                             member.recording->process.first_clock.monotonic_ns <
                                 last_start_ns[key(*member.recording, lineage.front())];
    for (size_t up = 1; up < lineage.size(); ++up) {
      const auto found = by_process.find(key(*member.recording, lineage[up]));
      if (found != by_process.end()) member.ancestors.push_back(found->second);
    }
  }
  return members;
}

bool has_rank_of_its_own(const Member& member) {
  return member.recording->rank_source != RankSource::none &&
         (member.ancestors.empty() || member.ancestors.front()->tables().rank != member.tables().rank) &&
         (member.ancestors.empty() ||
          member.ancestors.front()->recording->rank_source <= member.recording->rank_source);
}

std::vector<StepRow> outermost_modules(const Tables& tables) {
  std::vector<StepRow> steps;
  const ScopeTable& scopes = tables.scopes;
  Column<ScopeId, uint8_t> in_module(scopes.size());
  for (const ScopeId id : scopes.ids()) {
    in_module[id] = scopes.parent[id] != ScopeId::none ? in_module[scopes.parent[id]] : 0;
    if (scopes.kind[id] != ScopeKind::module || std::exchange(in_module[id], 1) != 0) continue;
    steps.push_back(as_step(scopes, id));
  }
  return steps;
}

// With no optimizer and no layer that has parameters, the recorder knew of no steps.
void make_steps_of_modules(ReadRecording& recording) {
  Tables& tables = recording.tables;
  if (tables.is_outline() && !recording.has_modules) return;
  const std::vector<Stretch> parts = tables.stretches;
  if (tables.is_outline()) plan_windows(tables);
  replace_steps(tables, pick_steps(tables, outermost_modules));
  tables.stretches = parts;
  int64_t index = 0;
  change_steps(tables, [&](StepRow& step) {
    step.warmup = index == 0;
    step.index = index++;
  });
}

bool has_cut_pool(const Quality& quality) {
  return std::ranges::count(quality.losses, "lost-pool", &Quality::Loss::cause) > 0;
}

std::string who(const Member& member) {
  const Tables& tables = member.tables();
  return fmt::format("process {} on {}", tables.processes.front().pid,
                     tables.strings[tables.processes.front().host]);
}

void note_twins(const std::vector<Member>& members) {
  std::map<int32_t, std::vector<const Member*>> by_rank;
  for (const Member& member : members) {
    const Tables& tables = member.tables();
    if (tables.processes.front().role != Process::Role::main) continue;
    std::vector<const Member*>& others = by_rank[tables.rank.value_or(0)];
    if (!member.has_steps && tables.groups.empty()) continue;
    // A restart follows the attempt before it, and is no duplicate.
    const Process& own = tables.processes.front();
    const auto twin = std::ranges::find_if(others, [&](const Member* other) {
      const Process& process = other->tables().processes.front();
      return process.first_ns < own.last_ns && own.first_ns < process.last_ns;
    });
    if (twin != others.end()) {
      member.tables().quality.note(
          fmt::format("{} and {} are both rank {}, and were joined; give each its own RANK", who(**twin),
                      who(member), tables.rank.value_or(0)));
    }
    others.push_back(&member);
  }
}

}  // namespace

void assign_roles(std::span<ReadRecording> recordings) {
  std::vector<Member> members = family_of(recordings);
  std::vector<const Member*> leaders;
  for (const Member& member : members) {
    if (member.has_steps || has_rank_of_its_own(member)) leaders.push_back(&member);
  }
  // A launcher is no rank, so what it recorded goes with the lowest rank that it started.
  for (const Member* leader : leaders) {
    for (Member* ancestor : leader->ancestors) {
      if (ancestor->has_steps || (ancestor->recording->rank_source == RankSource::program)) continue;
      const int32_t rank = leader->tables().rank.value_or(0);
      std::optional<int32_t>& shown = ancestor->tables().rank;
      shown = std::exchange(ancestor->is_launcher, true) ? std::min(*shown, rank) : rank;
      ancestor->become(Process::Role::launcher);
    }
  }
  const bool has_more_than_samples =
      std::ranges::any_of(members, [](const Member& member) { return !member.recording->has_only_samples; });
  // Parents first, so that a rank is handed down a line of helpers.
  std::vector<Member*> by_depth;
  by_depth.reserve(members.size());
  for (Member& member : members) by_depth.push_back(&member);
  std::stable_sort(by_depth.begin(), by_depth.end(),
                   [](auto* a, auto* b) { return a->ancestors.size() < b->ancestors.size(); });
  for (Member* member : by_depth) {
    const bool leads = std::binary_search(leaders.begin(), leaders.end(), member);
    // Such as a script that prepares the data, or one that has handed over to the job by exec.
    const bool is_aside =
        member->recording->has_only_samples && (has_more_than_samples || member->has_handed_over);
    const bool helps = !leads && !member->is_launcher && (!member->ancestors.empty() || is_aside);
    if (helps) member->become(Process::Role::helper);
    if (!member->ancestors.empty() && (helps || !member->tables().rank)) {
      member->tables().rank = member->ancestors.front()->tables().rank;
    }
    // Data workers end by _exit as a matter of course.
    const std::string& unclean_end = member->recording->unclean_end;
    if (!unclean_end.empty() && (!helps || member->recording->has_open_scopes)) {
      const bool is_a_rank =
          member->recording->rank_source != RankSource::none && !helps && !member->is_launcher;
      member->tables().quality.mark_incomplete(
          (is_a_rank ? fmt::format("rank {}: ", *member->tables().rank) : "") + unclean_end +
          (has_cut_pool(member->tables().quality) ? "" : "; every event that it finished is here"));
    }
  }
  note_twins(members);
  if (std::ranges::any_of(members, &Member::has_steps)) return;
  for (const Member& member : members) {
    if (member.tables().processes.front().role == Process::Role::main)
      make_steps_of_modules(*member.recording);
  }
}

RollCall call_roll(std::span<const ReadRecording> recordings) {
  RollCall roll;
  for (const ReadRecording& recording : recordings) {
    const Tables& tables = recording.tables;
    if (tables.processes.front().role == Process::Role::main)
      roll.merge({{tables.rank.value_or(0)}, tables.world_size});
  }
  return roll;
}

}  // namespace opscope
