#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

// How far a trace can be trusted. It travels with every answer.
struct Quality {
  enum class LostBy : uint8_t { recorder, reader };

  struct Loss {
    LostBy by;
    std::string cause;  // a stable word for programs, such as "pool-full" or "untimed-task"
    uint64_t count;
  };

  // What light mode left out of the selected ranks and steps, and what the rest cost. It is not stored.
  struct Detail {
    uint64_t steps = 0, detailed_steps = 0;
    int64_t steps_ns = 0;
    // What recording added to the detailed steps, where light ones lie beside them to tell.
    std::optional<int64_t> cost_ns;
    std::optional<int64_t> first_light_step;
    uint64_t opening_steps = 0;  // the detailed ones before that
    int64_t between_ns = 0;      // between the steps from then on
    int64_t light_ns = 0;        // by the clock, as there were no steps

    bool is_partial() const { return detailed_steps < steps ? detailed_steps > 0 : light_ns > 0; }
    int64_t cost_of_step_ns() const {
      return detailed_steps > 0 ? cost_ns.value_or(0) / static_cast<int64_t>(detailed_steps) : 0;
    }
    void merge(const Detail& other);
  };

  bool complete = true;  // false after an unclean end or damage
  uint64_t events = 0;   // scopes, tasks, steps, instants, counter samples and the like that were read
  std::vector<Loss> losses;
  std::vector<std::string> notes;  // a line each for people, naming the file or process

  // The largest time by which a task starts before its own launch: the clocks disagree by at least this.
  int64_t clock_skew_ns = 0;
  // How far a recorded device's times may be off the host's, once offset and drift are corrected.
  int64_t clock_error_ns = 0;
  // In light mode, operators were recorded in one step of this many. Otherwise 0.
  int64_t detail_every = 0;
  // Events that flight mode let go, as it was asked to. They are no loss.
  uint64_t rotated = 0;
  // Of the oldest steps, flight mode kept the row of one in this many.
  int64_t steps_thinned_to = 1;
  Detail detail;

  void drop(std::string_view cause, uint64_t count = 1) { lose(LostBy::recorder, cause, count); }
  void skip(std::string_view cause, uint64_t count = 1) { lose(LostBy::reader, cause, count); }
  void lose(LostBy by, std::string_view cause, uint64_t count);
  void note(std::string line);
  void mark_incomplete(std::string why);
  void merge(const Quality& other);

  uint64_t dropped() const { return total(LostBy::recorder); }
  uint64_t skipped() const { return total(LostBy::reader); }
  uint64_t total(LostBy by) const;
};

}  // namespace opscope
