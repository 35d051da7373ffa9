#include "analysis/flops.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/text.hpp"

namespace opscope {
namespace {

using Sizes = std::vector<double>;
using Arguments = std::map<std::string_view, std::string_view>;

enum class Formula : uint8_t {
  none,
  product,
  product_with_sum,
  convolution,
  convolution_backward,
  attention,
  attention_backward
};

Formula formula_of(std::string_view name) {
  if (!name.starts_with("aten::")) return Formula::none;
  name.remove_prefix(6);
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (is_among({"mm", "bmm", "mv", "dot", "_int_mm", "_scaled_mm"})) return Formula::product;
  if (is_among({"addmm", "addmm_", "_addmm_activation", "baddbmm", "baddbmm_", "addbmm", "addbmm_", "addmv",
                "addmv_"}))
    return Formula::product_with_sum;
  if (name == "convolution") return Formula::convolution;
  if (name == "convolution_backward") return Formula::convolution_backward;
  // The `math` form calls matrix products, which are counted.
  if (!name.starts_with("_scaled_dot_product_") || name.find("math") != std::string_view::npos)
    return Formula::none;
  return name.ends_with("_backward") ? Formula::attention_backward : Formula::attention;
}

// "[2, 2]", or "[True, False]" as 1 and 0.
Sizes numbers_in(std::string_view list) {
  Sizes numbers;
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  for (const std::string_view word : split(list, ',')) {
    if (!trim(word).empty())
      numbers.push_back(trim(word) == "True" ? 1
                                             : static_cast<double>(parse_integer(trim(word)).value_or(0)));
  }
  return numbers;
}

// Nothing if a size is unknown.
std::vector<Sizes> tensors_in(std::string_view shape) {
  std::vector<Sizes> tensors;
  if (shape.find('-') != std::string_view::npos) return tensors;
  for (size_t open = shape.find('['); open != std::string_view::npos; open = shape.find('[', open + 1)) {
    tensors.push_back(numbers_in(shape.substr(open + 1, shape.find(']', open) - open - 1)));
  }
  return tensors;
}

double elements(const Sizes& sizes, size_t from = 0) {
  return std::accumulate(sizes.begin() + static_cast<ptrdiff_t>(std::min(from, sizes.size())), sizes.end(),
                         1.0, std::multiplies());
}

double product_flops(const Sizes& left, const Sizes& right) {
  return 2 * elements(left) * (right.size() >= 2 ? right.back() : 1);
}

// One number may stand for all dimensions.
double setting(const Arguments& arguments, std::string_view key, size_t at, double otherwise) {
  const auto found = arguments.find(key);
  const Sizes numbers = found != arguments.end() ? numbers_in(found->second) : Sizes();
  return numbers.empty() ? otherwise : numbers[std::min(at, numbers.size() - 1)];
}

// Each weight is used once at each place of the output, or, transposed, of the input.
double convolution_flops(const Sizes& input, const Sizes& weight, const Arguments& arguments) {
  if (input.size() != weight.size() || input.size() < 3 || !arguments.contains("stride")) return 0;
  double places = input[0];
  for (size_t at = 2; at < input.size(); ++at) {
    const double reach = setting(arguments, "dilation", at - 2, 1) * (weight[at] - 1) + 1;
    const double room = input[at] + 2 * setting(arguments, "padding", at - 2, 0) - reach;
    places *= setting(arguments, "transposed", 0, 0) != 0
                  ? input[at]
                  : std::floor(room / std::max(setting(arguments, "stride", at - 2, 1), 1.0)) + 1;
  }
  return 2 * std::max(places, 0.0) * elements(weight);
}

double convolution_backward_flops(const std::vector<Sizes>& tensors, const Arguments& arguments) {
  const Sizes& side = tensors[setting(arguments, "transposed", 0, 0) != 0 ? 1 : 0];
  const double gradients = setting(arguments, "output_mask", 0, 1) + setting(arguments, "output_mask", 1, 1);
  return side.size() < 3 ? 0 : gradients * 2 * side[0] * elements(side, 2) * elements(tensors[2]);
}

// The backward pass makes the scores again, and then two gradients of each product.
double attention_flops(const Sizes& query, const Sizes& key, const Sizes& value, bool is_backward) {
  if (query.size() < 2 || key.size() < 2 || value.empty() || query.back() == 0) return 0;
  const double scores = elements(query) / query.back() * key.end()[-2];
  return 2 * scores * (is_backward ? 3 * query.back() + 2 * value.back() : query.back() + value.back());
}

double estimate(Formula formula, const std::vector<Sizes>& tensors, const Arguments& arguments) {
  const size_t count = tensors.size();
  switch (formula) {
    case Formula::product:
      return count < 2 ? 0 : product_flops(tensors[0], tensors[1]);
    case Formula::product_with_sum:
      return count < 3 ? 0 : product_flops(tensors[1], tensors[2]);
    case Formula::convolution:
      return count < 2 ? 0 : convolution_flops(tensors[0], tensors[1], arguments);
    case Formula::convolution_backward:
      return count < 3 ? 0 : convolution_backward_flops(tensors, arguments);
    case Formula::attention:
      return count < 3 ? 0 : attention_flops(tensors[0], tensors[1], tensors[2], false);
    case Formula::attention_backward:
      return count < 4 ? 0 : attention_flops(tensors[1], tensors[2], tensors[3], true);
    default:
      return 0;
  }
}

}  // namespace

FlopCounts count_flops(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  Column<StringId, Formula> formulas;
  for (const StringId id : tables.strings.ids()) formulas.add(formula_of(tables.strings[id]));
  std::map<ScopeId, Arguments> arguments;
  std::map<ScopeId, double> own;
  for (const Argument& argument : tables.arguments) {
    const std::string_view key = tables.strings[argument.key];
    if (formulas[scopes.name[argument.scope]] != Formula::none)
      arguments[argument.scope][key] = tables.strings[argument.text];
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
      if (added) entry->second = estimate(formula, tensors_in(tables.strings[scopes.shape[id]]), {});
      flops = given == arguments.end()
                  ? entry->second
                  : estimate(formula, tensors_in(tables.strings[scopes.shape[id]]), given->second);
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
