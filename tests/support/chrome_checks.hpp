#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "support/chrome_text.hpp"

// Ways to write small Chrome traces and to ask about their tables.
namespace opscope::test {

using Names = std::vector<std::string>;

// An X event. `args` is the inside of its object of arguments.
inline std::string range(std::string_view category, std::string_view name, int64_t start_us,
                         int64_t duration_us, std::string_view args = "",
                         std::string_view place = R"("pid":1,"tid":1)") {
  return fmt::format(R"({{"ph":"X","cat":"{}","name":"{}",{},"ts":{},"dur":{},"args":{{{}}}}})", category,
                     name, place, start_us, duration_us, args);
}

// `members` go before the events, each with its comma.
inline std::string trace_of(const Names& events, std::string_view members = "") {
  return fmt::format("{{{}\"traceEvents\":[\n{}\n]}}", members, fmt::join(events, ",\n"));
}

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
