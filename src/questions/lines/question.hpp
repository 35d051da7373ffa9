#pragma once

#include "questions/question.hpp"

namespace opscope {

struct LinesQuestion {
  static constexpr About kAbout{"lines", "List the lines or functions of Python that the time went to",
                                "  opscope lines my-trace --own\n"
                                "  opscope lines my-trace --by function --sort total --steps 40:41"};

  std::string by = "line", sort = "self", threads = "working";
  bool own = false;

  using Facts = LinesResult;

  void declare(Parameters& parameters);
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
