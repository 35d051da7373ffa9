#include "analysis/scopes/passes.hpp"

#include <algorithm>

#include "analysis/steps/step_bounds.hpp"

namespace opscope {

constexpr std::string_view kEnginePrefix = "autograd::engine::evaluate_function: ";

bool is_engine_range(std::string_view name) { return name.starts_with(kEnginePrefix); }

std::string_view without_engine_prefix(std::string_view name) {
  return name.substr(is_engine_range(name) ? kEnginePrefix.size() : 0);
}

bool has_backward_work(const Tables& tables) {
  for (const StringId id : tables.strings.ids()) {
    if (is_engine_range(tables.strings[id])) return true;
  }
  return !tables.backward_links.empty() || !tables.backward_layers.empty();
}

Column<ScopeId, Pass> passes_of(const Tables& tables, std::span<const ThreadRun> runs) {
  const ScopeTable& scopes = tables.scopes;
  if (tables.backward_links.empty() && tables.backward_layers.empty() &&
      std::ranges::find(scopes.kind, ScopeKind::module) == scopes.kind.end())
    return {};
  Column<ScopeId, Pass> passes(scopes.size(), Pass::none);
  for (const BackwardLink& link : tables.backward_links) passes[link.forward] = Pass::forward;
  for (const BackwardLink& link : tables.backward_links) passes[link.backward] = Pass::backward;
  for (const BackwardLayer& link : tables.backward_layers) passes[link.scope] = Pass::backward;
  Column<StringId, Pass> by_name;
  for (const StringId id : tables.strings.ids())
    by_name.add(is_engine_range(tables.strings[id]) ? Pass::backward : Pass::none);
  for (const ThreadRun& run : runs) {
    for (size_t row = run.first; row < run.end; ++row) {
      const auto id = static_cast<ScopeId>(row);
      const Pass outer = scopes.parent[id] != ScopeId::none ? passes[scopes.parent[id]] : Pass::none;
      const Pass own = scopes.kind[id] == ScopeKind::module ? Pass::forward : by_name[scopes.name[id]];
      // A layer that runs again for a checkpoint is backward work.
      passes[id] = outer == Pass::input || scopes.kind[id] == ScopeKind::data
                       ? Pass::input
                       : std::max({passes[id], outer, own});
    }
  }
  return passes;
}

std::vector<std::optional<Interval>> forward_backward_ranges(const Tables& tables,
                                                             std::span<const ThreadRun> runs,
                                                             const Column<ScopeId, Pass>& passes) {
  const ScopeTable& scopes = tables.scopes;
  std::vector<Interval> found(tables.steps.size(), {kTimeLimitNs, -kTimeLimitNs});
  const StepFinder finder(tables);
  const auto step_of = [&](size_t row) {
    return finder.find(scopes.thread.data()[row], scopes.start_ns.data()[row]);
  };
  // Gives whether it is an outermost scope of its pass.
  const auto take = [&](size_t row) {
    const auto id = static_cast<ScopeId>(row);
    if (scopes.parent[id] != ScopeId::none && passes[scopes.parent[id]] == passes[id]) return false;
    const std::optional<size_t> step = step_of(row);
    if (step && passes[id] == Pass::forward)
      found[*step].start_ns = std::min(found[*step].start_ns, scopes.start_ns[id]);
    if (step && passes[id] == Pass::backward)
      found[*step].end_ns = std::max(found[*step].end_ns, scopes.end_ns[id]);
    return !scopes.flags[id].asynchronous;
  };
  for (const ThreadRun& run : runs.first(passes.empty() ? 0 : runs.size())) {
    if (tables.processes[tables.threads[run.thread].process].role != Process::Role::main) continue;
    for (size_t first = run.first, end = first; first < run.end; first = end) {
      const Pass pass = passes.data()[first];
      while (end < run.end && passes.data()[end] == pass) ++end;
      if (pass < Pass::forward) continue;
      // Within one step, only the first forward work and the last backward work matter.
      const bool is_one_step = step_of(first) && step_of(first) == step_of(end - 1);
      for (size_t at = 0; at < end - first; ++at) {
        if (take(pass == Pass::forward ? first + at : end - 1 - at) && is_one_step) break;
      }
    }
  }
  std::vector<std::optional<Interval>> ranges(found.size());
  for (size_t step = 0; step < found.size(); ++step) {
    if (found[step].start_ns <= found[step].end_ns) ranges[step] = found[step];
  }
  return ranges;
}

}  // namespace opscope
