#pragma once

#include "questions/question.hpp"

namespace opscope {

struct StepsQuestion {
  static constexpr About kAbout{"steps", "Split each step's time into its parts",
                                "  opscope steps my-trace\n"
                                "  opscope steps my-trace --rank 3 --steps 100: --format csv"};

  using Facts = AllSteps;

  static void declare(Parameters& /*parameters*/) {}
  static Facts gather(const Trace& trace);
  static Facts merge(std::vector<Facts> all);
  static Answer conclude(Facts facts, const Subject& subject);
};

}  // namespace opscope
