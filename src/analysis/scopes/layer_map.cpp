#include "analysis/scopes/layer_map.hpp"

#include "base/text.hpp"

namespace opscope {

LayerMap::Layer LayerMap::layer_named(StringId id, Layer outer) {
  constexpr size_t kMostPathBytes = 4096;
  const auto [known, added] = by_name_.try_emplace({id, outer}, kNone);
  if (!added) return known->second;
  std::string_view name = tables_.strings[id];
  std::string_view type;
  // torch.profiler numbers the layers of each class, as "nn.Module: Linear_3".
  if (constexpr std::string_view kPrefix = "nn.Module: "; name.starts_with(kPrefix)) {
    name.remove_prefix(kPrefix.size());
    type = name.substr(0, name.rfind('_'));
  } else if (const size_t bracket = name.rfind(" (");
             bracket != std::string_view::npos && name.ends_with(')')) {
    type = name.substr(bracket + 2, name.size() - bracket - 3);
    name = name.substr(0, bracket);
  }
  if (name.empty()) name = "(unnamed)";
  const std::string& around = names_[outer].path;
  const bool is_whole = outer == kNone || (!type.empty() && tables_.strings[id].ends_with(')')) ||
                        name.find('.') != std::string_view::npos ||
                        name == around.substr(0, around.find('.'));
  if (!is_whole && around.size() > kMostPathBytes) return known->second = outer;
  std::string path = is_whole ? std::string(name) : concat(around, ".", name);
  const auto [layer, is_new] = by_path_.try_emplace(path, static_cast<Layer>(names_.size()));
  if (is_new) names_.push_back({std::move(path), std::string(type)});
  return known->second = layer->second;
}

LayerMap::LayerMap(const Tables& tables) : tables_(tables), passes_(passes_of(tables, thread_runs(tables))) {
  const ScopeTable& scopes = tables.scopes;
  layers_.resize(passes_.size());
  // A layer is nearly always called inside the same one.
  Column<StringId, std::pair<Layer, Layer>> last_call(passes_.empty() ? 0 : tables.strings.size(),
                                                      {UINT32_MAX, kNone});
  for (const ScopeId id : passes_.ids()) {
    const Layer outer = layers_[id] = scopes.parent[id] != ScopeId::none ? layers_[scopes.parent[id]] : kNone;
    if (scopes.kind[id] != ScopeKind::module || passes_[id] == Pass::input) continue;
    auto& last = last_call[scopes.name[id]];
    if (last.first != outer) last = {outer, layer_named(scopes.name[id], outer)};
    layers_[id] = last.second;
  }
  if (!passes_.empty() && has_backward_work(tables)) map_backward_work();
  for (const Origin& origin : tables.origins) {
    const bool has_parent = origin.parent != OriginId::none;
    const Layer outer = has_parent ? origin_layers_[origin.parent] : kNone;
    const bool is_layer = origin.kind == ScopeKind::module;
    const bool is_backward = is_engine_range(tables.strings[origin.name]);
    origin_layers_.add(is_layer ? layer_named(origin.name, outer) : is_backward ? kNone : outer);
    origin_passes_.add(
        std::max(has_parent ? origin_passes_[origin.parent] : Pass::none, is_backward ? Pass::backward
                                                                          : is_layer  ? Pass::forward
                                                                                      : Pass::none));
  }
}

void LayerMap::map_backward_work() {
  constexpr Layer kUntold = UINT32_MAX;
  const ScopeTable& scopes = tables_.scopes;
  const auto name_of = [&](ScopeId id) { return tables_.strings[scopes.name[id]]; };
  Column<ScopeId, Layer> told(scopes.size(), kUntold);
  const auto tell = [&](ScopeId node, Layer layer) {
    const ScopeId parent = scopes.parent[node];
    told[parent != ScopeId::none && is_engine_range(name_of(parent)) ? parent : node] = layer;
  };
  for (const BackwardLink& link : tables_.backward_links) tell(link.backward, layers_[link.forward]);
  for (const BackwardLayer& link : tables_.backward_layers) tell(link.scope, layer_named(link.layer, kNone));

  Column<ThreadId, Layer> last_told(tables_.threads.size(), kNone);
  for (const ScopeId id : scopes.ids()) {
    if (passes_[id] != Pass::backward) continue;
    // A gradient is stored right after the node that made it, and has no forward operator of its own.
    if (told[id] == kUntold && is_engine_range(name_of(id)))
      told[id] = name_of(id).ends_with("AccumulateGrad") ? last_told[scopes.thread[id]] : kNone;
    if (told[id] != kUntold) {
      layers_[id] = last_told[scopes.thread[id]] = told[id];
    } else {
      layers_[id] = scopes.kind[id] == ScopeKind::module ? layer_named(scopes.name[id], of(scopes.parent[id]))
                                                         : of(scopes.parent[id]);
    }
  }
}

}  // namespace opscope
