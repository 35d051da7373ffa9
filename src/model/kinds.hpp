#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/kind.hpp"

namespace opscope {

// The names of a trace's kinds: those that are built in, and those that its programs registered.
class KindNames {
 public:
  std::string_view operator[](ScopeKind kind) const {
    const auto number = static_cast<size_t>(kind);
    if (number < kKindNames.size()) return kKindNames[number];
    const size_t at = number - kFirstRegisteredKind;
    return at < registered_.size() ? std::string_view(registered_[at]) : "other";
  }

  // A trace whose processes register more than fit has the rest as kOther.
  static constexpr auto kOther = static_cast<ScopeKind>(UINT8_MAX);
  ScopeKind intern(std::string_view name) {
    if (const std::optional<ScopeKind> built_in = parse_kind(name)) return *built_in;
    const auto at = static_cast<size_t>(std::ranges::find(registered_, name) - registered_.begin());
    if (kFirstRegisteredKind + at >= UINT8_MAX) return kOther;
    if (at == registered_.size()) registered_.emplace_back(name);
    return static_cast<ScopeKind>(kFirstRegisteredKind + at);
  }

  const std::vector<std::string>& registered() const { return registered_; }

 private:
  std::vector<std::string> registered_;
};

}  // namespace opscope
