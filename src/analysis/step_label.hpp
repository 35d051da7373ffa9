#pragma once

#include <string>
#include <string_view>

namespace opscope {

// The label of a step that was made from a scope of this name. Servers put a counter or the batch's size in
// the name, and steps that differ only in those are comparable.
std::string step_label(std::string_view scope_name);

}  // namespace opscope
