#pragma once

#include <map>
#include <string>

#include "analysis/scopes/passes.hpp"

namespace opscope {

// The layer that each scope works for.
//
// A `module` scope's name is its layer's path, with dots, and perhaps its type in brackets:
// "ResNet.layer1.0.conv1 (Conv2d)". A name with neither continues the path of the layer around it.
class LayerMap {
 public:
  using Layer = uint32_t;
  static constexpr Layer kNone = 0;

  struct Named {
    std::string path, type;
  };

  explicit LayerMap(const Tables& tables);

  Layer of(ScopeId scope) const { return scope == ScopeId::none || layers_.empty() ? kNone : layers_[scope]; }
  Layer of(OriginId origin) const { return origin_layers_[origin]; }
  Pass pass(ScopeId scope) const {
    return scope == ScopeId::none || passes_.empty() ? Pass::none : passes_[scope];
  }
  Pass pass(OriginId origin) const { return origin_passes_[origin]; }
  const Column<ScopeId, Pass>& passes() const { return passes_; }
  // In the order of their first calls. kNone's path is empty.
  const std::vector<Named>& names() const { return names_; }

 private:
  Layer layer_named(StringId id, Layer outer);
  void map_backward_work();

  const Tables& tables_;
  Column<ScopeId, Pass> passes_;
  ScopeTable::Of<Layer> layers_;
  Column<OriginId, Layer> origin_layers_;
  Column<OriginId, Pass> origin_passes_;
  std::vector<Named> names_{{}};
  std::map<std::string, Layer, std::less<>> by_path_;
  std::map<std::pair<StringId, Layer>, Layer> by_name_;
};

}  // namespace opscope
