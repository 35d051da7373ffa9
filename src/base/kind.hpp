#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opscope {

// What a scope is. The numbers are those of the C interface and of the trace file.
enum class ScopeKind : uint8_t { user, op, module, runtime, data, communication, stage, compile, python };

inline constexpr std::array<std::string_view, 9> kKindNames = {
    "user", "op", "module", "runtime", "data", "communication", "stage", "compile", "python"};

inline std::string_view kind_name(ScopeKind kind) {
  const auto index = static_cast<size_t>(kind);
  return index < kKindNames.size() ? kKindNames[index] : "other";
}

inline std::optional<ScopeKind> parse_kind(std::string_view name) {
  for (size_t index = 0; index < kKindNames.size(); ++index) {
    if (kKindNames[index] == name) return static_cast<ScopeKind>(index);
  }
  return std::nullopt;
}

}  // namespace opscope
