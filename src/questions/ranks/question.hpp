#pragma once

#include "questions/question.hpp"

namespace opscope {

struct RanksQuestion {
  static constexpr About kAbout{"ranks", "Show who waits for whom in collectives, and name the straggler",
                                "  opscope ranks my-trace\n"
                                "  opscope ranks my-trace --steps 100:200 --format json"};

  using Facts = std::vector<RankFacts>;

  static void declare(Parameters& /*parameters*/) {}
  static Facts gather(const Trace& trace);
  static Facts merge(std::vector<Facts> all);
  static Answer conclude(Facts facts, const Subject& subject);
};

}  // namespace opscope
