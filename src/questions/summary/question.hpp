#pragma once

#include "questions/question.hpp"

namespace opscope {

struct SummaryQuestion {
  static constexpr About kAbout{"summary", "Show where the time went, on one screen",
                                "  opscope summary my-trace\n"
                                "  opscope summary rank0.json.gz rank1.json.gz --format json\n"
                                "  opscope summary server.json --step-scope 'execute_*'",
                                10};

  using Facts = SummaryFacts;

  static void declare(Parameters& /*parameters*/) {}
  static Facts gather(const Trace& trace);
  static Facts merge(std::vector<Facts> all);
  static Answer conclude(Facts facts, const Subject& subject);
};

}  // namespace opscope
