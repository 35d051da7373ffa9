#pragma once

#include "analysis/selection.hpp"

namespace opscope {

// A selection as the command's flags spell it. What is empty selects all.
struct SelectionText {
  std::string ranks, steps, time, step_scope;
};

// Throws Error, which names the flag.
Selection parse_selection(const SelectionText& given);

struct TraceName {
  std::string title;      // for people
  std::string arguments;  // for a command that they might type next
};

TraceName name_trace(const std::vector<std::string>& paths, std::string_view step_scope = {});

}  // namespace opscope
