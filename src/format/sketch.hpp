#pragma once

#include <algorithm>
#include <memory>

#include "format/device_records.hpp"
#include "format/pool_layout.hpp"

// A sketch comes first in an events block, and tells a reader what it must know to plan its windows. That
// reader then need not unpack the rest.
namespace opscope::format {

// Launch ids count up as a rule, so their range tells where else to look.
struct LaunchIds {
  uint64_t least = UINT64_MAX, most = 0, last = 0;

  bool empty() const { return least > most; }
  void add(uint64_t id) { add({id, id, id}); }
  void add(const LaunchIds& later) {
    least = std::min(least, later.least);
    most = std::max(most, later.most);
    last = later.last;
  }
  bool meets(const LaunchIds& other) const { return least <= other.most && other.least <= most; }
};

struct LaunchTally {
  uint32_t backend = 0;
  uint64_t count = 0;
  LaunchIds ids;
};

// Of tasks that have times.
struct TaskTally {
  DeviceOpening opening = 0;
  uint64_t count = 0;
  uint64_t first_ticks = UINT64_MAX, last_ticks = 0;  // the device's
  LaunchIds launches;
};

// A run, with most of its events only counted.
struct RunSketch {
  std::array<uint32_t, 4> column_bytes{};
  uint64_t end_ticks = 0;
  uint64_t host_events = 0;
  uint64_t first_ticks = UINT64_MAX, last_ticks = 0;  // of those, and of the launches
  std::vector<LaunchTally> launches;
  std::vector<TaskTally> tasks;
  // The others. Each is a code, the ticks since the one before, and any extra.
  std::string_view kept;
};

inline ByteReader sketches_of_runs(ByteReader record) {
  record.number();
  return record;
}
// Past the end, it gives runs with no events.
void read_run_sketch(ByteReader& runs, uint64_t run_ticks, RunSketch& sketch);

// How much of a payload its sketch and the records that go with it take, by its first bytes. 0 if it has
// none.
inline constexpr size_t kSketchHeadBytes = 1 + 2 * kMostNumberBytes;
uint64_t sketched_bytes(std::string_view head);

// Makes the sketch of one block, from the words of its chunks.
class SketchMaker {
  struct Kept {
    const uint64_t* word;
    uint64_t ticks;
  };

 public:
  // It takes every event, so it is a value that the compiler can keep in registers.
  class Run {
   public:
    explicit Run(Kept* first) : next_(first) {}

    void begin(const uint64_t* word, uint64_t ticks) {
      *next_++ = {word, ticks};
      ++removable_;
    }
    void end(const uint64_t* word, uint64_t ticks) {
      if (removable_ == 0) return keep(word, ticks);
      --removable_;
      do --next_;
      while (word::tag(*next_->word) != word::kBegin);
      count(next_->ticks, ticks);
    }

   private:
    friend SketchMaker;

    // The scopes around it are then kept too.
    void keep(const uint64_t* word, uint64_t ticks) {
      *next_++ = {word, ticks};
      removable_ = 0;
    }
    void cover(uint64_t from_ticks, uint64_t until_ticks) {
      first_ticks_ = std::min(first_ticks_, from_ticks);
      last_ticks_ = std::max(last_ticks_, until_ticks);
    }
    void count(uint64_t from_ticks, uint64_t until_ticks) {
      ++events_;
      cover(from_ticks, until_ticks);
    }

    Kept* next_;
    uint32_t removable_ = 0;  // open scopes, with nothing kept since they began but what is said of them
    uint32_t events_ = 0;
    uint64_t first_ticks_ = UINT64_MAX, last_ticks_ = 0;
  };

  Run begin_run() { return Run(kept_.get()); }
  // The extra's bytes are known to lie in its chunk.
  void add_extra(Run& run, const uint64_t* word, uint64_t ticks) {
    switch (take_extra(word)) {
      case Fate::counted:
        return run.count(ticks, ticks);
      case Fate::covered:
        return run.cover(ticks, ticks);
      case Fate::kept:
        return run.keep(word, ticks);
      case Fate::with_its_scope:
        *run.next_++ = {word, ticks};
        return;
      case Fate::left_out:
        return;
    }
  }
  void end_run(Run run, uint64_t from_ticks, uint64_t end_ticks, std::array<uint32_t, 4> column_bytes);

  // `records_bytes` is of those that follow it. Appends nothing where a reader would gain little.
  void append_to(std::string& payload, size_t records_bytes, size_t column_bytes) const;
  void clear() { runs_.clear(); }

 private:
  enum class Fate : uint8_t { left_out, covered, counted, with_its_scope, kept };

  Fate take_extra(const uint64_t* word);
  Fate take_task(ByteReader in);

  std::unique_ptr<Kept[]> kept_{new Kept[Chunk::kWords]};
  std::vector<LaunchTally> launches_;
  std::vector<TaskTally> tasks_;
  std::string run_, runs_;
};

}  // namespace opscope::format
