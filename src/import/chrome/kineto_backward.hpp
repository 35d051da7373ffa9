#pragma once

#include <deque>
#include <vector>

#include "model/tables.hpp"

namespace opscope::chrome {

// Links each backward operator to the forward one that made it. Since PyTorch 1.12 a "fwdbwd" flow joins
// their starts. Before that, and in traces whose flows were cut out, they share only a sequence number.
class BackwardLinker {
 public:
  void add_operator(ScopeId scope, int64_t sequence, bool is_backward) {
    operators_.push_back({sequence, scope, is_backward});
  }
  void add_flow_point(int64_t flow, ThreadId thread, int64_t time_ns, bool is_backward) {
    points_.push_back({flow, time_ns, thread, ScopeId::none, is_backward});
  }

  // Call it before the builder finishes.
  void link(Tables& tables) &&;

 private:
  struct Operator {
    int64_t sequence;
    ScopeId scope;
    bool is_backward;
  };
  struct FlowPoint {
    int64_t flow;
    int64_t time_ns;
    ThreadId thread;
    ScopeId scope;
    bool is_backward;
  };

  void link_by_flow(Tables& tables);
  void link_by_sequence(Tables& tables);

  std::deque<Operator> operators_;
  std::vector<FlowPoint> points_;
};

}  // namespace opscope::chrome
