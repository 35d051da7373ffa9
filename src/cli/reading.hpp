#pragma once

#include <string>
#include <vector>

#include "cli/verb.hpp"
#include "report/output.hpp"
#include "report/selection_text.hpp"

namespace opscope {

// The arguments that every reading verb takes, and what it does with them.
struct Reading {
  std::vector<std::string> paths;
  std::string format = "table";
  std::string ranks;
  std::string steps;
  std::string time;
  std::string step_scope;
  size_t top = 25;

  void declare(Flags& flags);
  void declare_selection(Flags& flags);
  void declare_filters(Flags& flags);
  void declare_step_scope(Flags& flags);

  Trace load() const;
  TraceName name() const { return name_trace(paths, step_scope); }
  std::string title() const { return name().title; }
  Output output(int fd) const;
  // Writes the answer to `fd`, and the trace's warnings to standard error.
  void print(int fd, const std::string& answer, const Quality& quality) const;
};

}  // namespace opscope
