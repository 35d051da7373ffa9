#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/coverage.hpp"
#include "analysis/durations.hpp"
#include "model/scans.hpp"

namespace opscope {

struct StepPhases {
  int64_t interval_ns = 0;
  int64_t forward_backward_ns = 0;
  int64_t tail_ns = 0;
};

// A step's collectives of one name.
struct StepCollective {
  std::string name;
  int64_t total_ns = 0;
  Durations durations;
};

// Finds what lies inside steps: their forward and backward points, and their collectives.
class StepContents {
 public:
  // `runs` have the scopes of the steps that will be asked about.
  StepContents(const Tables& tables, std::span<const ThreadRun> runs);

  // A point that the step does not have itself comes from the nodes that ran in it: the one that the options
  // name, else those that the graph's roles choose, else the first and the last. With no nodes, they come
  // from its layers and its backward work. `row` is of tables.steps.
  std::optional<StepPhases> phases(size_t row, Interval range) const;
  // Those that start in the range: tasks, or in a trace with no device, scopes.
  std::vector<StepCollective> collectives(Interval range) const;

 private:
  struct Work {
    Interval range;
    StringId name;
    Node::Point forward_start = Node::Point::no;
    Node::Point backward_end = Node::Point::no;
  };

  static std::span<const Work> starting_in(const std::vector<Work>& works, Interval range);

  const Tables& tables_;
  std::vector<Work> nodes_, collectives_;        // by start
  std::vector<std::optional<Interval>> passes_;  // by step
};

}  // namespace opscope
