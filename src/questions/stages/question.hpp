#pragma once

#include "questions/question.hpp"
#include "questions/stages/stages.hpp"

namespace opscope {

struct StagesQuestion {
  static constexpr About kAbout{"stages",
                                "Show an eager runtime's time points, stage costs and operator launches",
                                "  opscope stages my-trace\n"
                                "  opscope stages my-trace --table launches --each --format csv"};

  std::string table = "all";
  bool each = false, ignore_resets = false;

  using Facts = StagesResult;

  void declare(Parameters& parameters);
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
