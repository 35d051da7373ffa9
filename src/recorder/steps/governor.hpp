#pragma once

#include <cstdint>

namespace opscope::recorder {

// Keeps the detail of a recording, which is its operators, layers and device calls, within a budget of
// events. A recording opens with all of it. Once that opening is spent, detail comes in one step of so many,
// or in bursts while there are no steps. It only decides, and reads no clock.
class Governor {
 public:
  // `opening_is_spent` is for the child of a process that has turned light.
  Governor(int64_t opening_ns, bool opening_is_spent, int64_t now_ns);

  // A few times a second, with the detail that has been recorded so far.
  void observe(uint64_t events, int64_t now_ns);
  // Tell it whenever detail is switched on or off.
  void switch_detail(bool is_on, int64_t now_ns);
  void count_step() { has_new_steps_ = true; }

  bool is_on() const { return is_on_; }
  bool is_spent() const { return opening_left_ns_ <= 0; }
  // A power of two: detail is affordable in one step of so many.
  int64_t period() const { return period_; }
  // Whether steps have stopped coming, or never came, and so the clock decides.
  bool goes_by_clock() const { return goes_by_clock_ && !has_new_steps_; }
  bool is_in_burst() const { return is_in_burst_; }

 private:
  void spend_opening(double events, int64_t elapsed_ns);
  void follow_clock(int64_t now_ns);
  void choose_period();

  int64_t opening_ns_, opening_left_ns_;
  uint64_t events_seen_ = 0;
  int64_t observed_ns_;
  // Of recent detail. Their ratio is its rate.
  double recent_events_ = 0, recent_ns_ = 0;
  int64_t period_;
  bool is_on_ = true;
  int64_t on_since_ns_;

  bool has_new_steps_ = false, has_had_steps_ = false;
  int64_t last_step_ns_, last_pause_ns_ = 0;
  bool goes_by_clock_ = false, is_in_burst_ = false;
  int64_t next_switch_ns_ = 0;
};

// One step of each `period`, which is a power of two. Those of a longer period are among those of a shorter,
// so ranks agree as far as they can. They lie unevenly, so as not to keep time with something that a program
// does in every eighth step.
bool is_due(int64_t ordinal, int64_t period);

}  // namespace opscope::recorder
