#pragma once

#include <map>
#include <string>
#include <utility>

#include "analysis/self_time.hpp"

namespace opscope {

// The first of each pair is forward, and the second backward.
struct LayerTotals {
  std::string type;
  std::pair<int64_t, size_t> order{INT64_MAX, SIZE_MAX};  // its first call's time, and then its row
  uint64_t calls = 0;
  std::array<int64_t, 2> host_ns{}, device_ns{};
  double flops = 0;

  void merge(const LayerTotals& other);
};

struct LayersResult {
  std::map<std::string, LayerTotals> own;  // by path, each without the layers below it
  LayerTotals no_layer;                    // what ran inside forward and backward passes, for no layer
  // The time of operators inside forward and backward passes, and how much of it has a layer.
  int64_t operator_ns = 0;
  int64_t layer_operator_ns = 0;

  void merge(LayersResult other);
};

LayersResult analyse_layers(const Tables& tables, const SelfTimes& self_ns);

struct LayerNode {
  std::string path;
  size_t depth = 0;
  LayerTotals all;  // with the layers below it; `calls` are its own
  int64_t self_ns = 0;
  int64_t self_device_ns = 0;
  std::vector<size_t> children{};  // in the order of their first calls
};

// The first node is the root of all, and has no path. A container that is never called has a node too.
std::vector<LayerNode> layer_tree(const LayersResult& layers);

}  // namespace opscope
