#pragma once

#include <optional>
#include <set>

#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

// The line to look at for some time.
struct Blame {
  Source source;
  int64_t time_ns = 0;           // in its function, and in what that calls
  std::optional<Source> caller;  // the own code next outwards
  std::optional<Source> callee;  // that has most of the time, if one has
  bool is_model_work = false;    // most of the time is a framework's work on the model
  std::vector<uint32_t> nodes;   // of the stacks that have the time
};

// What lies on a stack inside and outside its innermost own frame.
struct StackTraits {
  // Inside:
  uint32_t package = 0;  // the innermost node of a package other than PyTorch
  bool in_model = false, in_queue = false, in_threading = false, in_library = false;
  bool in_saving = false, in_subprocess = false, in_backward = false;
  // Anywhere:
  bool in_loader = false, in_optimizer = false, in_layer = false;
  // Outside:
  bool under_autograd = false;
  bool is_forward = false;  // that frame is itself a `forward`
};

// Time by the node of a stack. For a difference between two sets of samples, it may be negative.
using NodeTimes = std::map<uint32_t, int64_t>;

// The code that is there whatever is wrong, such as the training loop.
struct UsualCode {
  std::set<uint32_t> functions;  // each answers only for the time in which it is the innermost own frame
  // Those that hand the work to a trainer of some library. Under them, its functions are told apart.
  std::set<uint32_t> lines;

  // Whether the function of that line is among them.
  bool has(const StackTree& tree, const Source& source) const;
};

class Blamer {
 public:
  explicit Blamer(const StackTree& tree);

  const StackTraits& traits(uint32_t node) const { return traits_[node]; }
  // The functions that have at least this share of the time under them, and the lines that the model's work
  // is under.
  UsualCode usual_in(const NodeTimes& times, double least_share) const;
  // The function with the most time; or, if one that it calls has nearly all of that, that one.
  std::optional<Blame> blame(const NodeTimes& times, const UsualCode& usual) const;

 private:
  // A function on a stack. `node` is the frame that has the line to show, and `inner` the one that it calls.
  struct Call {
    uint32_t function, node, inner;
  };

  // The own code on a stack, the innermost first. With none, the innermost frame of a package.
  std::vector<Call> calls_of(uint32_t node, const UsualCode& usual) const;
  Blame describe(const std::vector<std::pair<uint32_t, Call>>& calls, const NodeTimes& times) const;
  // Of equal times, the first by name, so that the order of merging changes nothing.
  std::pair<uint32_t, int64_t> most_by_place(const std::map<uint32_t, int64_t>& times) const;

  const StackTree& tree_;
  std::vector<StackTraits> traits_;
};

}  // namespace opscope
