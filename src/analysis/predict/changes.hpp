#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

// Something that takes `factor` times as long as it did.
struct Change {
  enum class Of : uint8_t {
    name,  // scopes with all that is under them, tasks, and functions
    part,  // of a step
    input,
    launch,
    sync,
    communication,
    straggler,
    // The cures of findings:
    stacks,
    compile,
    fusing,
    product  // the tasks of the operators with this name and shape
  };

  Of of = Of::name;
  std::string pattern;
  double factor = 0;
  std::string shape;
  StackTree tree;
  std::vector<uint32_t> nodes;
};

using Scenario = std::vector<Change>;

// Of all the scenarios that are replayed together.
inline constexpr size_t kMostChanges = 64;

// Takes the words of --scale and of --without. Throws Error.
Scenario parse_scenario(std::span<const std::string> scales, std::span<const std::string> withouts);
// "augment × 0.25", or "without input".
std::string change_text(const Change& change);

// At most three, the nearest first.
std::vector<std::string> nearest_to_pattern(std::string_view pattern, std::vector<std::string> names);

bool removes(const Scenario& scenario, Change::Of of);

}  // namespace opscope
