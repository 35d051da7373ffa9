#pragma once

#include <array>
#include <string_view>

#include "analysis/predict/slices.hpp"

// What had to end before something could begin, as a graph of moments. A thread has a point only where
// something else hangs on it, or it on something else. docs/predict.md has the rules.
namespace opscope {

enum class PointId : uint32_t { none = UINT32_MAX };

enum class LinkType : uint8_t {
  // Work, which is as long as it was measured to be.
  thread,
  task,
  collective,  // on the host
  supply,      // data workers make a batch
  // The rest only say "not before".
  waiting,  // a thread, from the start of its wait
  stream,
  launch,
  stream_wait,
  sync,
  full_queue,
  hand_over,
  hand_back,
  input,
  step
};
inline constexpr std::array<std::string_view, 14> kLinkTypeNames = {
    "thread",      "task", "collective", "supply",    "waiting",   "stream", "launch",
    "stream-wait", "sync", "full-queue", "hand-over", "hand-back", "input",  "step"};

inline bool is_work(LinkType type) { return type < LinkType::waiting; }

struct Link {
  PointId from = PointId::none, to = PointId::none;
  LinkType type = LinkType::thread;
  bool is_inferred = false;  // from times or names, as the trace does not state it
  bool binds = false;        // it is what `to` really waited for last
  bool is_backlog = false;   // it hangs on work that was queued before the first step
  uint32_t subject = 0;      // the row of its thread, its task or its collective's scope
  int64_t length_ns = 0;
  int64_t unexplained_ns = 0;  // how much later than that `to` came, though nothing held it up
};

// The parts of a call of JAX's that come after it has returned.
inline constexpr std::string_view kBesidePython = " (beside Python)", kWaitedFor = " (waited for)";

// A step, or all of a trace that has none.
struct Turn {
  StepRow step;
  Interval bounds;
};

// In the order of their starts. `rank` is the whole of which `tables` is a piece, or the same.
std::vector<Turn> turns_in(const Tables& tables, const Tables& rank);

struct Dependencies {
  struct Step {
    Turn turn;
    PointId begin, done;
  };

  Column<PointId, int64_t> times_ns;
  std::vector<Link> links;  // in the order of `to`
  std::vector<Step> steps;
  Column<ThreadId, Slices> slices;
  Interval range;
};

// Of all that happens from the start of the first turn to the end of the last. There must be one.
Dependencies find_dependencies(const Tables& tables, std::span<const Turn> turns);

}  // namespace opscope
