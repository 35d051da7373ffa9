#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "model/tables.hpp"

// Ways to ask about a trace's tables.
namespace opscope::test {

using Names = std::vector<std::string>;

inline Names scope_names(const Tables& tables) {
  Names names;
  for (const StringId name : tables.scopes.name) names.emplace_back(tables.strings[name]);
  return names;
}

// The first scope of this name.
inline ScopeRow scope_named(const Tables& tables, std::string_view name) {
  for (const ScopeId id : tables.scopes.ids()) {
    if (tables.strings[tables.scopes.name[id]] == name) return tables.scopes.row(id);
  }
  throw std::runtime_error(fmt::format("no scope is named {}", name));
}

inline std::string name_of(const Tables& tables, ScopeId scope) {
  return scope == ScopeId::none ? "none" : std::string(tables.strings[tables.scopes.name[scope]]);
}

// "NAME <- LAUNCH" for each task.
inline Names launches(const Tables& tables) {
  Names lines;
  for (const TaskId id : tables.tasks.ids()) {
    lines.push_back(fmt::format("{} <- {}", tables.strings[tables.tasks.name[id]],
                                name_of(tables, tables.tasks.launch[id])));
  }
  return lines;
}

// "CAUSE COUNT" for each loss.
inline Names losses(const Quality& quality) {
  Names lines;
  for (const Quality::Loss& loss : quality.losses)
    lines.push_back(fmt::format("{} {}", loss.cause, loss.count));
  return lines;
}

}  // namespace opscope::test
