#include "analysis/stacks/moments.hpp"

#include <set>

#include "analysis/durations.hpp"
#include "analysis/kernels/work.hpp"
#include "analysis/scope_time.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "base/text.hpp"
#include "model/scans.hpp"

namespace opscope {
namespace {

constexpr size_t kMostMoments = 1 << 15, kMostReadings = 1 << 12, kMostCompiled = 1024;

// It costs more to call than to run. Its time alone would not tell, as a thread may lose its core in any
// call.
bool is_small_operator(const Tables& tables, ScopeId op) {
  constexpr int64_t kMostNs = 20'000;
  constexpr double kMostElements = 4096;
  if (tables.scopes.duration_ns(op) < kMostNs) return true;
  const std::vector<std::string_view> tensors = split(tables.strings[tables.scopes.shape[op]], '[');
  double elements = 0;
  for (size_t at = 1; at < tensors.size(); ++at) {
    double product = 1;
    for (const std::string_view size : split(tensors[at].substr(0, tensors[at].find(']')), ','))
      product *= size.empty() ? 1 : parse_integer<uint32_t>(size).value_or(UINT32_MAX);
    elements += product;
  }
  return tensors.size() > 1 && elements <= kMostElements;
}

Doing doing_in(const Tables& tables, ScopeId innermost) {
  const ScopeTable& scopes = tables.scopes;
  Doing doing = Doing::code;
  if (const ScopeId op = operator_around(tables, innermost); op != ScopeId::none) {
    const bool is_kernel =
        scopes.kind[op] == ScopeKind::runtime || tables.strings[scopes.name[op]].starts_with("aten::");
    doing = !is_kernel ? Doing::call_out : is_small_operator(tables, op) ? Doing::small_op : Doing::op;
  }
  for (ScopeId id = innermost; id != ScopeId::none; id = scopes.parent[id]) {
    const std::string_view name = tables.strings[scopes.name[id]];
    const ScopeKind kind = scopes.kind[id];
    doing = std::max(doing, kind == ScopeKind::compile                                 ? Doing::compile
                            : kind == ScopeKind::data                                  ? Doing::input
                            : kind == ScopeKind::communication                         ? Doing::communication
                            : scopes.flags[id].synchronizes                            ? Doing::sync
                            : kind == ScopeKind::python && name.starts_with("garbage") ? Doing::collection
                                                                                       : Doing::code);
  }
  return doing;
}

bool is_copy_call(const Tables& tables, ScopeId scope) {
  if (scope == ScopeId::none || tables.scopes.kind[scope] != ScopeKind::runtime) return false;
  const ScopeId parent = tables.scopes.parent[scope];
  return tables.strings[tables.scopes.name[scope]].find("Memcpy") != std::string_view::npos ||
         (parent != ScopeId::none && tables.strings[tables.scopes.name[parent]] == "aten::copy_");
}

bool is_multiplying(const Tables& tables, ScopeId scope) {
  for (ScopeId id = scope; id != ScopeId::none && tables.scopes.kind[id] == ScopeKind::op;
       id = tables.scopes.parent[id]) {
    if (is_matrix_work(formula_of(tables.strings[tables.scopes.name[id]]))) return true;
  }
  return false;
}

bool is_brief(const Tables& tables, ScopeId scope) {
  constexpr int64_t kMostNs = 50'000;
  const ScopeId op = operator_around(tables, scope);
  return op == ScopeId::none || tables.scopes.duration_ns(op) < kMostNs;
}

Coverage busy_time(const TaskTable& tasks) {
  std::vector<Interval> ranges;
  ranges.reserve(tasks.size());
  for (const TaskId id : tasks.ids()) ranges.push_back({tasks.start_ns[id], tasks.end_ns[id]});
  return Coverage(std::move(ranges));
}

void add_moments(const Tables& tables, const Tables& rank, int64_t since_ns, StackSymptoms& symptoms) {
  const std::vector<Sighting> sightings = sightings_of(tables, rank, symptoms.tree, since_ns);
  if (sightings.empty()) return;
  const Coverage busy = busy_time(tables.tasks);
  const Coverage talks = time_of(tables.scopes, scopes_of_kind(tables.scopes, ScopeKind::communication));
  for (const Sighting& seen : sightings) {
    const StackSample& sample = seen.sample;
    if (seen.is_idle || seen.node == 0 || sample.time_ns <= since_ns) continue;
    const Interval now{sample.time_ns, sample.time_ns + 1};
    const int64_t hidden_ns =
        sample.count > 1
            ? busy.within_ns(tables.window.clip({sample.time_ns - sample.duration_ns, sample.time_ns}))
            : busy.within_ns(now) * sample.duration_ns;
    symptoms.moments.push_back({sample.time_ns, sample.duration_ns, sample.duration_ns - hidden_ns,
                                sample.cpu_ns, seen.node, sample.count, sample.state,
                                doing_in(tables, seen.scope), seen.role, sample.is_faulting,
                                talks.within_ns(now) > 0, is_copy_call(tables, seen.scope),
                                is_brief(tables, seen.scope), is_multiplying(tables, seen.scope)});
  }
}

void add_compiled(const Tables& tables, int64_t since_ns, StackSymptoms& symptoms) {
  const ScopeTable& scopes = tables.scopes;
  std::map<ScopeId, StackSymptoms::Compiled> compiled;
  for (const Argument& argument : tables.arguments) {
    const ScopeId id = argument.scope;
    if (scopes.kind[id] != ScopeKind::compile || scopes.flags[id].excluded ||
        scopes.start_ns[id] <= since_ns || !tables.window.holds(scopes.start_ns[id]))
      continue;
    auto& [source, guard] = compiled[id];
    const std::string_view key = tables.strings[argument.key], text = tables.strings[argument.text];
    if (key == "function") source.function = text;
    if (key == "file") source.file = text;
    if (key == "line") source.line = source.first_line = static_cast<int32_t>(argument.integer);
    if (key == "guard") guard = text;
  }
  std::set<StringId> files;
  for (const StackFrame& frame : tables.frames) {
    if (frame.file_hash != 0 && files.insert(frame.file).second)
      symptoms.file_hashes.emplace(tables.strings[frame.file], frame.file_hash);
  }
  for (const auto& [id, what] : compiled) {
    if (!what.first.function.empty()) accumulate(symptoms.compile_ns[what], scopes.duration_ns(id));
  }
}

// Priority sampling: a moment is kept while its time is above its own fixed share of the threshold.
void thin_moments(StackSymptoms& symptoms) {
  const auto is_let_go = [&](const StackMoment& moment) {
    const uint64_t chance = static_cast<uint64_t>(moment.time_ns) * 0x9E3779B97F4A7C15;
    return moment.duration_ns <
           static_cast<int64_t>(__uint128_t{chance} * static_cast<uint64_t>(symptoms.least_ns) >> 64);
  };
  if (symptoms.least_ns > 0) std::erase_if(symptoms.moments, is_let_go);
  while (symptoms.moments.size() > kMostMoments && symptoms.least_ns < kTimeLimitNs / 2) {
    symptoms.least_ns = std::max<int64_t>(2 * symptoms.least_ns, 1 << 10);
    std::erase_if(symptoms.moments, is_let_go);
  }
}

void thin_usage(StackSymptoms& symptoms) {
  const auto keep_firsts = [&] {
    std::set<std::tuple<ProcessId, bool, int64_t>> seen;
    std::erase_if(symptoms.usage, [&](const Usage& row) {
      return !seen.emplace(row.process, row.figures[Usage::cpu_ns] < 0, row.time_ns >> symptoms.usage_shift)
                  .second;
    });
  };
  if (symptoms.usage_shift > 0) keep_firsts();
  for (; symptoms.usage.size() > kMostReadings && symptoms.usage_shift < 44; keep_firsts())
    symptoms.usage_shift = std::max(symptoms.usage_shift + 1, 24);
}

}  // namespace

void StackSymptoms::merge(StackSymptoms later) {
  const std::vector<uint32_t> nodes = tree.absorb(later.tree);
  for (const StackMoment& moment : later.moments) moments.emplace_back(moment).node = nodes[moment.node];
  least_ns = std::max(least_ns, later.least_ns);
  thin_moments(*this);
  usage.insert(usage.end(), later.usage.begin(), later.usage.end());
  usage_shift = std::max(usage_shift, later.usage_shift);
  thin_usage(*this);
  processes.merge(later.processes);
  file_hashes.merge(later.file_hashes);
  for (const auto& [what, time_ns] : later.compile_ns) {
    if (compile_ns.size() < kMostCompiled || compile_ns.contains(what)) accumulate(compile_ns[what], time_ns);
  }
  is_sampled = is_sampled || later.is_sampled;
  has_operators = has_operators || later.has_operators;
}

void StackSymptoms::settle() {
  for (StackMoment& moment : moments) {
    if (moment.duration_ns >= least_ns || moment.duration_ns == 0) continue;
    const auto scaled = [&](int64_t time_ns) {
      return static_cast<int64_t>(
          std::min<__int128_t>(__int128_t{time_ns} * least_ns / moment.duration_ns, kTimeLimitNs));
    };
    moment.exposed_ns = scaled(moment.exposed_ns);
    moment.cpu_ns = scaled(moment.cpu_ns);
    moment.duration_ns = least_ns;
  }
  std::ranges::stable_sort(moments, {}, &StackMoment::time_ns);
  std::ranges::stable_sort(usage, {}, [](const Usage& row) { return std::pair(row.process, row.time_ns); });
}

StackSymptoms usage_symptoms_of(const Tables& tables) {
  StackSymptoms symptoms;
  for (const Usage& row : tables.usage) {
    const Process::Role role = tables.processes[row.process].role;
    if (row.excluded || !tables.window.holds(row.time_ns) || role == Process::Role::launcher) continue;
    symptoms.usage.push_back(row);
    symptoms.processes[row.process] = role == Process::Role::main ? ThreadRole::steps : ThreadRole::helper;
  }
  return symptoms;
}

StackSymptoms stack_symptoms_of(const Tables& tables, const Tables& rank) {
  const int64_t since_ns = end_of_warmup_ns(rank).value_or(INT64_MIN);
  StackSymptoms symptoms = usage_symptoms_of(tables);
  add_moments(tables, rank, since_ns, symptoms);
  add_compiled(tables, since_ns, symptoms);
  symptoms.is_sampled = !tables.samples.empty();
  symptoms.has_operators = std::ranges::find(tables.scopes.kind, ScopeKind::op) != tables.scopes.kind.end();
  return symptoms;
}

}  // namespace opscope
