#pragma once

#include "analysis/scopes/layers.hpp"
#include "questions/ops/nodes.hpp"
#include "questions/question.hpp"

namespace opscope {

struct OpsQuestion {
  static constexpr About kAbout{"ops", "List operators and other scopes with their host and device time",
                                "  opscope ops my-trace\n"
                                "  opscope ops my-trace --by module\n"
                                "  opscope ops my-trace --by shape --sort device --steps 10:20"};

  std::string by = "name", sort;

  // `by` says which one is filled.
  struct Facts {
    OpsResult ops;
    LayersResult layers;
    NodesResult nodes;

    void merge(Facts other);
  };

  void declare(Parameters& parameters);
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
