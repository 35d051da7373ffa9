#pragma once

#include <optional>
#include <string_view>

#include "model/tables.hpp"

// What the name of a host event means, for each part of the stack that writes into an Ascend timeline.
namespace opscope::ascend {

struct HostMeaning {
  ScopeKind kind = ScopeKind::user;
  bool synchronizes = false;
};

// Nothing if the category is not one of torch_npu's.
std::optional<HostMeaning> torch_meaning(std::string_view category, std::string_view name);
HostMeaning mindspore_meaning(std::string_view name);
HostMeaning cann_meaning(std::string_view name);

// The 50 of "ProfilerStep#50", which both frameworks write.
std::optional<int64_t> step_index(std::string_view name);

}  // namespace opscope::ascend
