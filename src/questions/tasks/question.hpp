#pragma once

#include "questions/question.hpp"

namespace opscope {

struct TasksQuestion {
  static constexpr About kAbout{"tasks", "List the kernels, collectives and copies that ran on devices",
                                "  opscope tasks trace.json.gz\n"
                                "  opscope tasks kernel_details.csv --by shape --counters --top 5"};

  std::string by = "name";
  bool counters = false;

  using Facts = TasksResult;

  void declare(Parameters& parameters);
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
