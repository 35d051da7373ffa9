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

// Runtimes' own kinds are numbered from here, which leaves room for more that are built in.
inline constexpr size_t kFirstRegisteredKind = 16;

inline bool is_kind_name(std::string_view name) {
  return !name.empty() && name.size() < 64 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") == std::string_view::npos;
}

inline std::optional<ScopeKind> parse_kind(std::string_view name) {
  for (size_t index = 0; index < kKindNames.size(); ++index) {
    if (kKindNames[index] == name) return static_cast<ScopeKind>(index);
  }
  return std::nullopt;
}

}  // namespace opscope
