#pragma once

#include "source_files.hpp"
#include "stack_reader.hpp"
#include "system_files.hpp"
#include "waits.hpp"

namespace opscope::stacks {

// Looks at every Python thread, and reports what it sees. One thread makes it and uses it.
class Sampler {
 public:
  // `began_ns` is as for SourceFiles.
  Sampler(const Interpreter& interpreter, int64_t began_ns) : reader_(interpreter), files_(began_ns) {}

  // `pause_ns` is how long after the last round this one was meant to come.
  void take_round(int64_t pause_ns);
  // Reports what it has held back. The time from here to the next round is nobody's.
  void rest();
  // Whether the main thread was, when it was last looked at.
  bool is_importing() const { return is_importing_; }

 private:
  struct Watched {
    PythonThread thread;
    WaitProbe probe;
    int64_t cpu_ns = 0;  // at the last look
    // Its last sample. A thread that waits and uses no CPU cannot have moved, so the sample is only counted
    // again.
    std::vector<opscope_frame> frames;
    uint32_t state = OPSCOPE_THREAD_RUNNING, flags = 0;
    bool is_still = false;
    int64_t still_since_ns = 0;
    uint32_t held_count = 0;
    int64_t held_ns = 0;
  };

  void follow_threads(int64_t now_ns);
  // False if the thread has moved, and must be looked at.
  bool count_if_still(Watched& watched, int64_t now_ns);
  void look_at(Watched& watched, int64_t duration_ns, int64_t late_ns);
  void take_frames(Watched& watched, const Stack& stack);
  void report_held(Watched& watched);
  // The recorder reads all counters a few times a second. This tells in which step memory moved.
  void report_memory(int64_t now_ns);
  int64_t patience_ns(int64_t still_since_ns, int64_t now_ns) const;

  StackReader reader_;
  SourceFiles files_;
  SystemFile memory_{"/proc/self/statm"};
  std::vector<Watched> threads_;
  std::vector<Watched*> moved_;
  Address first_thread_ = 0;
  bool must_list_ = true, is_importing_ = false;
  int64_t listed_ns_ = 0;
  int64_t last_round_ns_ = 0;  // 0 after a rest
  int64_t last_move_ns_ = 0;
  int64_t grew_ns_ = 0, private_bytes_ = 0;
};

}  // namespace opscope::stacks
