#include "analysis/kernels/flops.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/kernels/work.hpp"

namespace opscope {

std::vector<CountedFlops> count_flops(const Tables& tables) {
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

  enum class Is : uint8_t { plain, stated, counted };
  Column<ScopeId, Is> states(scopes.size());
  for (const auto& entry : own) states[entry.first] = Is::stated;
  Column<StringId, std::vector<std::pair<Formula, double>>> by_shape(tables.strings.size());
  const auto estimate = [&](ScopeId id, Formula formula) {
    const std::string_view shape = tables.strings[scopes.shape[id]];
    if (const auto given = arguments.find(id); given != arguments.end())
      return estimate_work(formula, shape, given->second).dense_flops;
    for (const auto& [known, flops] : by_shape[scopes.shape[id]]) {
      if (known == formula) return flops;
    }
    return by_shape[scopes.shape[id]]
        .emplace_back(formula, estimate_work(formula, shape, {}).dense_flops)
        .second;
  };
  std::vector<CountedFlops> counted;
  for (const ScopeId id : scopes.ids()) {
    if (scopes.parent[id] != ScopeId::none && states[scopes.parent[id]] == Is::counted) {
      states[id] = Is::counted;
      continue;
    }
    const Formula formula = formulas[scopes.name[id]];
    if (formula == Formula::none && states[id] == Is::plain) continue;
    const double flops = states[id] == Is::stated ? own[id] : estimate(id, formula);
    if (!(flops > 0) || scopes.flags[id].unfinished) continue;
    states[id] = Is::counted;
    if (tables.window.holds(scopes.start_ns[id])) counted.push_back({id, flops});
  }
  return counted;
}

Column<ScopeId, double> flops_under(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  const std::vector<CountedFlops> counted = count_flops(tables);
  if (counted.empty()) return {};
  Column<ScopeId, double> under(scopes.size());
  Column<ScopeId, uint8_t> is_covered(scopes.size());
  for (const auto& [scope, flops] : counted) {
    under[scope] = flops;
    is_covered[scope] = 1;
  }
  for (size_t row = scopes.size(); row-- > 0;) {
    const auto id = static_cast<ScopeId>(row);
    if (scopes.parent[id] != ScopeId::none) under[scopes.parent[id]] += under[id];
  }
  // aten::convolution only chooses a library's operator, which does the work.
  for (const ScopeId id : scopes.ids()) {
    const ScopeId parent = scopes.parent[id];
    if (parent == ScopeId::none || is_covered[parent] == 0) continue;
    is_covered[id] = 1;
    if (scopes.kind[id] == ScopeKind::op &&
        tables.strings[scopes.name[id]].find("conv") != std::string_view::npos &&
        scopes.duration_ns(id) > scopes.duration_ns(parent) / 2)
      under[id] = under[parent];
  }
  return under;
}

}  // namespace opscope
