#pragma once

#include <atomic>
#include <optional>

#include "recorder/slowness.hpp"

namespace opscope::recorder {

// How much of what the clients have started is recorded.
enum class Gate : uint8_t {
  open,
  light,  // all but operators, layers, and devices with their calls
  closed  // outside the window of steps
};

// Decides, step by step, what a recording keeps: the window of steps, light mode's detailed steps, and what
// follows a slow one. It only decides. The caller holds the recording's lock of steps, except where this says
// otherwise.
class StepPolicy {
 public:
  // Where steps come from. Once there is one of a later source, earlier sources no longer count.
  enum class Source : uint8_t { implied, marked, stated };

  struct Stretch {
    uint64_t from_ticks, until_ticks;
  };

  explicit StepPolicy(const Settings& settings);

  static Gate first_gate(const Settings& settings);

  // False if the source does not count.
  bool accepts(Source source);
  // For the step that begins now.
  Gate begin(int64_t index);
  // For the time after a step that has an end of its own.
  Gate between() const;
  // Whether a step that has this gate is one of light mode's detailed steps.
  bool is_detail(Gate gate) const { return detail_every_ > 0 && gate == Gate::open; }

  // Adds Span::kSlow to a slow step's flags. Gives what is to be kept, if the step is slow or follows one.
  std::optional<Stretch> end(format::Span& step, uint64_t end_ticks, double ns_per_tick);
  // From any thread, with no lock: something else was slow.
  void trigger();
  // The start of the step before the current one; 0 if there is none.
  uint64_t last_start_ticks() const { return last_start_ticks_; }

 private:
  // Whether the step that begins now is detailed because of a trigger.
  bool follows_a_trigger();

  int64_t skip_, count_, detail_every_;
  std::optional<SlownessJudge> judge_;
  Source source_ = Source::implied;
  int64_t begun_ = 0;  // steps of that source
  int detail_left_ = 0;
  int64_t owed_steps_ = 0;  // a trigger that sets off detail adds detail_every_, and each step pays one
  std::atomic<bool> is_triggered_ = false;
  std::atomic<int> keep_left_ = 0;
  std::atomic<uint64_t> last_start_ticks_ = 0;
};

}  // namespace opscope::recorder
