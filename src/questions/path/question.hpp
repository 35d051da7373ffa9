#pragma once

#include "analysis/predict/path.hpp"
#include "questions/question.hpp"

namespace opscope {

struct PathQuestion {
  static constexpr About kAbout{"path", "List what the steps really waited for: their critical path",
                                "  opscope path my-trace\n"
                                "  opscope path my-trace --by function --rank 3"};

  std::string by = "name";

  struct Facts {
    PathResult path;  // of the first rank
    uint64_t ranks = 0;
  };

  void declare(Parameters& parameters);
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  static Answer conclude(Facts facts, const Subject& subject);
};

}  // namespace opscope
