#pragma once

#include "analysis/scopes/layers.hpp"
#include "report/output.hpp"

namespace opscope {

// A tree, each layer before those below it. With no `sort_key`, those come in the order of their first calls.
std::string report_layers(const LayersResult& layers, std::string_view sort_key, const Quality& quality,
                          const Output& output);

// The largest, as a tree whose rows show their whole paths.
Table largest_layers_table(const LayersResult& layers, size_t most_rows);

}  // namespace opscope
