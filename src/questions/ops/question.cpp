#include "questions/ops/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/ops/kinds_report.hpp"
#include "questions/ops/layers_report.hpp"
#include "questions/ops/nodes_report.hpp"
#include "questions/ops/ops_report.hpp"

namespace opscope {
namespace {

GroupBy ops_grouping(std::string_view by) { return by == "shape" ? GroupBy::shape : GroupBy::name; }

}  // namespace

void OpsQuestion::declare(Parameters& parameters) {
  parameters.choice("by", {"name", "shape", "module", "kind", "node"}, by, "What makes a row");
  parameters.choice("sort", {"self", "total", "device", "self-device", "count"}, sort,
                    "What comes first (default: self; for nodes, device; for layers, the first called)");
}

OpsQuestion::Facts OpsQuestion::gather(const Trace& trace) const {
  if (by == "module")
    return {.layers = merged(
                trace, [](const Tables& tables) { return analyse_layers(tables, self_times(tables)); })};
  if (by == "node") return {.nodes = merged(trace, analyse_nodes)};
  return {merged(trace, [&](const Tables& tables) {
    return analyse_ops(tables, ops_grouping(by), INT64_MIN, Flops::estimated);
  })};
}

void OpsQuestion::Facts::merge(Facts other) {
  ops.merge(std::move(other.ops));
  layers.merge(std::move(other.layers));
  nodes.merge(std::move(other.nodes));
}

OpsQuestion::Facts OpsQuestion::merge(std::vector<Facts> all) { return merge_each(std::move(all)); }

Answer OpsQuestion::conclude(Facts facts, const Subject& subject) const {
  std::string key = sort;
  std::ranges::replace(key, '-', '_');
  if (!key.empty() && key != "count") key += "_ns";
  const auto write = [by = by, key](const Facts& all, const Quality& quality, const Output& output) {
    if (by == "module") return report_layers(all.layers, key, quality, output);
    if (by == "node") return report_nodes(all.nodes, key, quality, output);
    const std::string order = key.empty() ? "self_ns" : key;
    return by == "kind" ? report_kinds(all.ops, order, quality, output)
                        : report_ops(all.ops, ops_grouping(by), order, quality, output);
  };
  return with_sampling(answer_of(std::move(facts), subject, write), subject);
}

}  // namespace opscope
