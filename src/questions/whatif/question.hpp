#pragma once

#include "questions/question.hpp"

namespace opscope {

struct WhatifQuestion {
  static constexpr About kAbout{"whatif", "Predict the step after a change",
                                "  opscope whatif my-trace --without input\n"
                                "  opscope whatif my-trace --scale '*attention*=0.5' --without sync"};

  std::vector<std::string> scales, withouts;

  struct Facts {
    std::vector<Excerpt> excerpts;
    std::vector<RankFacts> ranks;  // only where there are collectives
  };

  void declare(Parameters& parameters);
  void check() const;
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
