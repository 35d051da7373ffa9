#pragma once

#include "analysis/selection.hpp"

namespace opscope {

// A selection as the command's flags spell it. What is empty selects all.
struct SelectionText {
  std::string ranks, steps, time, step_scope;
};

// Throws Error, which names the flag.
Selection parse_selection(const SelectionText& given);

}  // namespace opscope
