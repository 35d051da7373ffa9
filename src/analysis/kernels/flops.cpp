#include "analysis/kernels/flops.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/kernels/work.hpp"

namespace opscope {

FlopCounts count_flops(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  Column<StringId, Formula> formulas;
  for (const StringId id : tables.strings.ids()) {
    const Formula formula = formula_of(tables.strings[id]);
    formulas.add(is_matrix_work(formula) ? formula : Formula::none);
  }
  const std::map<ScopeId, OperatorSettings> arguments = settings_by_scope(tables, formulas);
  std::map<ScopeId, double> own;
  for (const Argument& argument : tables.arguments) {
    const std::string_view key = tables.strings[argument.key];
    const double number =
        argument.type == Argument::Type::real ? argument.real : static_cast<double>(argument.integer);
    if (key == "flops" && std::isfinite(number) && number > 0) own[argument.scope] = number;
  }
  if (own.empty() && std::ranges::count(formulas, Formula::none) == std::ssize(formulas)) return {};

  FlopCounts counts{Column<ScopeId, double>(scopes.size())};
  for (const auto& [scope, flops] : own) counts.under[scope] = flops;
  Column<ScopeId, uint8_t> is_covered(scopes.size());
  std::map<std::pair<Formula, StringId>, double> known;
  for (const ScopeId id : scopes.ids()) {
    double& flops = counts.under[id];
    if (scopes.parent[id] != ScopeId::none && is_covered[scopes.parent[id]]) {
      is_covered[id] = 1;
      flops = 0;
      continue;
    }
    if (const Formula formula = formulas[scopes.name[id]]; flops == 0 && formula != Formula::none) {
      const auto given = arguments.find(id);
      const auto [entry, added] = known.try_emplace({formula, scopes.shape[id]});
      if (added) entry->second = estimate_work(formula, tables.strings[scopes.shape[id]], {}).dense_flops;
      flops = given == arguments.end()
                  ? entry->second
                  : estimate_work(formula, tables.strings[scopes.shape[id]], given->second).dense_flops;
    }
    if (!(flops > 0) || scopes.flags[id].unfinished) flops = 0;
    is_covered[id] = flops > 0 ? 1 : 0;
    if (!tables.window.holds(scopes.start_ns[id])) flops = 0;
    if (flops > 0) counts.counted.push_back(id);
  }
  for (size_t row = scopes.size(); row-- > 0;) {
    const auto id = static_cast<ScopeId>(row);
    if (scopes.parent[id] != ScopeId::none) counts.under[scopes.parent[id]] += counts.under[id];
  }
  // aten::convolution only chooses a library's operator, which does the work.
  for (const ScopeId id : scopes.ids()) {
    const ScopeId parent = scopes.parent[id];
    if (parent == ScopeId::none || !is_covered[parent] || scopes.kind[id] != ScopeKind::op) continue;
    if (tables.strings[scopes.name[id]].find("conv") != std::string_view::npos &&
        scopes.duration_ns(id) > scopes.duration_ns(parent) / 2)
      counts.under[id] = counts.under[parent];
  }
  return counts;
}

}  // namespace opscope
