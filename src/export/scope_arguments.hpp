#pragma once

#include <algorithm>
#include <span>

#include "model/tables.hpp"

namespace opscope {

// Finds a scope's arguments.
class ScopeArguments {
 public:
  explicit ScopeArguments(const Tables& tables) : has_any_(tables.scopes.size()) {
    for (const Argument& argument : tables.arguments) {
      sorted_.push_back(&argument);
      has_any_[argument.scope] = 1;
    }
    std::ranges::stable_sort(sorted_, {}, &Argument::scope);
  }

  std::span<const Argument* const> of(ScopeId scope) const {
    if (!has_any_[scope]) return {};
    return {std::ranges::lower_bound(sorted_, scope, {}, &Argument::scope),
            std::ranges::upper_bound(sorted_, scope, {}, &Argument::scope)};
  }

 private:
  std::vector<const Argument*> sorted_;
  Column<ScopeId, uint8_t> has_any_;
};

}  // namespace opscope
