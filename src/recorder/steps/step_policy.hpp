#pragma once

#include <atomic>
#include <optional>

#include "recorder/steps/governor.hpp"
#include "recorder/steps/slowness.hpp"

namespace opscope::recorder {

// How much of what the clients have started is recorded.
enum class Gate : uint8_t {
  open,
  light,    // all but operators, layers, and devices with their calls
  resting,  // the same, by the clock, while there are no steps
  closed    // outside the window of steps
};

inline bool is_light(Gate gate) { return gate == Gate::light || gate == Gate::resting; }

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

  // `is_light` is for the child of a process that has turned light.
  explicit StepPolicy(const Settings& settings, bool is_light = false);

  static Gate first_gate(const Settings& settings);

  // False if the source does not count.
  bool accepts(Source source);
  // For the step that begins now. A runtime that has chosen to detail it governs its cost by itself.
  Gate begin(int64_t index, bool runtime_chose = false);
  // For a step with these flags that starts afresh, if the clock may have changed its gate meanwhile.
  std::optional<Gate> begin_again(uint32_t flags);
  // For the time after a step that has an end of its own.
  Gate between();
  // After each sweep of the packer, with the detail that it has packed so far. Gives a gate where the clock
  // decides that.
  std::optional<Gate> observe(uint64_t detail_events);
  // For a step that has this gate. A recording that is light from the start marks its detailed steps, and one
  // that may never turn light marks its light ones.
  uint32_t flags_of(Gate gate) const;
  // Whether the recorder has chosen to leave detail out.
  bool has_turned_light() const { return is_governed() && governor_->is_spent(); }

  // Adds Span::kSlow to a slow step's flags. Gives what is to be kept, if the step is slow or follows one.
  std::optional<Stretch> end(format::Span& step, uint64_t end_ticks, double ns_per_tick);
  // From any thread, with no lock: something else was slow.
  void trigger();
  // The start of the step before the current one; 0 if there is none.
  uint64_t last_start_ticks() const { return last_start_ticks_; }

 private:
  // A trigger that sets off detail adds its price to what is owed, and each step pays one.
  struct Trigger {
    std::atomic<bool> is_pulled = false;
    int64_t owed_steps = 0;

    bool fires(int64_t price_steps);
  };

  // Whether the step that begins now is detailed because of a trigger.
  bool follows_a_trigger(int64_t price_steps);
  bool is_governed() const { return governor_ && !runtime_governs_; }
  bool has_governed_steps() const;
  Gate tell_governor(Gate gate);
  void look_for_change(const format::Span& step, int64_t duration_ns);

  int64_t skip_, count_, detail_every_;
  std::optional<SlownessJudge> judge_;
  std::optional<Governor> governor_;
  SlownessJudge change_judge_{{.multiple = 1.25}};
  int slower_in_a_row_ = 0;
  bool runtime_governs_ = false;
  Source source_ = Source::implied;
  int64_t begun_ = 0;  // steps of that source
  int detail_left_ = 0;
  // A few slower steps are often noise, which must not use up the detail for what matters.
  Trigger sure_, by_few_steps_;
  bool has_seen_change_ = false;  // the slower steps in a row have had their detail
  std::atomic<int> keep_left_ = 0;
  std::atomic<uint64_t> last_start_ticks_ = 0;
};

}  // namespace opscope::recorder
