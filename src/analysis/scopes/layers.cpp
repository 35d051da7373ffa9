#include "analysis/scopes/layers.hpp"

#include "analysis/durations.hpp"
#include "analysis/grouping.hpp"
#include "analysis/kernels/flops.hpp"
#include "analysis/origins.hpp"
#include "analysis/scopes/layer_map.hpp"

namespace opscope {
namespace {

size_t side_of(Pass pass) { return pass == Pass::backward ? 1 : 0; }

enum class Lies : uint8_t { outside, inside };

// For each scope, whether it is inside a forward or backward pass: by what it is under, or else by lying
// between its step's two points, as a loss that is no layer does.
ScopeTable::Of<Lies> place_in_passes(const Tables& tables, const LayerMap& map) {
  std::vector<Interval> ranges;
  for (const std::optional<Interval>& range :
       forward_backward_ranges(tables, thread_runs(tables), map.passes())) {
    if (range) ranges.push_back(*range);
  }
  const Coverage between(std::move(ranges));
  const ScopeTable& scopes = tables.scopes;
  ScopeTable::Of<Lies> lies(scopes.size());
  const auto is_inside = [&](ScopeId id) {
    if (map.pass(id) != Pass::none) return map.pass(id) != Pass::input;
    const ScopeId parent = scopes.parent[id];
    if (parent != ScopeId::none && lies[parent] == Lies::inside) return true;
    return scopes.kind[id] == ScopeKind::op &&
           tables.processes[tables.threads[scopes.thread[id]].process].role == Process::Role::main &&
           between.within_ns({scopes.start_ns[id], scopes.start_ns[id] + 1}) > 0;
  };
  for (const ScopeId id : scopes.ids()) lies[id] = is_inside(id) ? Lies::inside : Lies::outside;
  return lies;
}

}  // namespace

void LayerTotals::merge(const LayerTotals& other) {
  if (type.empty()) type = other.type;
  order = std::min(order, other.order);
  calls += other.calls;
  for (const size_t side : {0, 1}) {
    accumulate(host_ns[side], other.host_ns[side]);
    accumulate(device_ns[side], other.device_ns[side]);
  }
  flops += other.flops;
}

void LayersResult::merge(LayersResult other) {
  merge_rows(own, other.own);
  no_layer.merge(other.no_layer);
  accumulate(operator_ns, other.operator_ns);
  accumulate(layer_operator_ns, other.layer_operator_ns);
}

LayersResult analyse_layers(const Tables& tables, const SelfTimes& self_ns) {
  const LayerMap map(tables);
  LayersResult result;
  if (map.names().size() == 1) return result;
  const ScopeTable& scopes = tables.scopes;
  const ScopeTable::Of<Lies> lies = place_in_passes(tables, map);
  const auto counts = [&](ScopeId id) {
    return lies[id] == Lies::inside && !scopes.flags[id].excluded && !scopes.flags[id].asynchronous;
  };
  std::vector<LayerTotals> totals(map.names().size());
  int64_t operator_ns = 0, layer_operator_ns = 0;
  for (const ScopeId id : scopes.ids()) {
    if (!counts(id) || scopes.flags[id].unfinished) continue;
    const LayerMap::Layer own = map.of(id);
    const Pass pass = map.pass(id);
    const int64_t own_ns = self_ns[id];
    LayerTotals& layer = totals[own];
    if (scopes.start_ns[id] < layer.order.first && starts_here(tables, id) && pass != Pass::backward)
      layer.order = {scopes.start_ns[id], index_of(id)};
    accumulate(layer.host_ns[side_of(pass)], own_ns);
    if (scopes.kind[id] == ScopeKind::op) {
      accumulate(operator_ns, own_ns);
      if (own != LayerMap::kNone) accumulate(layer_operator_ns, own_ns);
    } else if (scopes.kind[id] == ScopeKind::module && pass == Pass::forward && starts_here(tables, id)) {
      // A wrapper has the name of the layer that it wraps.
      layer.calls += map.of(scopes.parent[id]) != own ? 1 : 0;
    }
  }
  result.operator_ns = operator_ns;
  result.layer_operator_ns = layer_operator_ns;
  for (const auto& [id, flops] : count_flops(tables)) totals[map.of(id)].flops += counts(id) ? flops : 0;

  const Column<TaskId, OriginId> origins = origins_by_task(tables);
  for (const TaskId task : tables.tasks.ids()) {
    if (!starts_here(tables, task)) continue;
    const ScopeId launch = tables.tasks.launch[task];
    const OriginId origin = origins.empty() ? OriginId::none : origins[task];
    if (origin != OriginId::none && map.pass(origin) != Pass::none) {
      if (is_selected(tables, task))
        accumulate(totals[map.of(origin)].device_ns[side_of(map.pass(origin))],
                   tables.tasks.duration_ns(task));
    } else if (launch != ScopeId::none && counts(launch)) {
      accumulate(totals[map.of(launch)].device_ns[side_of(map.pass(launch))], tables.tasks.duration_ns(task));
    }
  }
  result.no_layer = totals[LayerMap::kNone];
  for (size_t at = 1; at < totals.size(); ++at) {
    LayerTotals& layer = totals[at];
    layer.order = std::min(layer.order, {INT64_MAX, at});
    layer.type = map.names()[at].type;
    if (layer.calls > 0 || layer.host_ns != std::array<int64_t, 2>{} ||
        layer.device_ns != std::array<int64_t, 2>{})
      result.own.emplace(map.names()[at].path, layer);
  }
  return result;
}

std::vector<LayerNode> layer_tree(const LayersResult& layers) {
  std::vector<LayerNode> nodes(1);
  std::map<std::string_view, size_t> by_path;
  for (const auto& [path, own] : layers.own) {
    size_t node = 0;
    const LayerTotals below{
        .order = own.order, .host_ns = own.host_ns, .device_ns = own.device_ns, .flops = own.flops};
    nodes[0].all.merge(below);
    for (size_t end = 0; end < path.size();) {
      end = std::min(path.find('.', end + 1), path.size());
      const auto [known, added] = by_path.try_emplace(std::string_view(path).substr(0, end), nodes.size());
      if (added) {
        nodes[node].children.push_back(nodes.size());
        nodes.push_back({std::string(known->first), node == 0 ? 0 : nodes[node].depth + 1});
      }
      node = known->second;
      nodes[node].all.merge(end == path.size() ? own : below);
    }
    for (const size_t side : {0, 1}) {
      accumulate(nodes[node].self_ns, own.host_ns[side]);
      accumulate(nodes[node].self_device_ns, own.device_ns[side]);
    }
  }
  for (LayerNode& node : nodes)
    std::ranges::stable_sort(node.children, {}, [&](size_t child) { return nodes[child].all.order; });
  return nodes;
}

}  // namespace opscope
