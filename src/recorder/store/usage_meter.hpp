#pragma once

#include <opscope/opscope.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <unordered_map>

#include "format/records.hpp"

namespace opscope::recorder {

// Reads what the program uses of memory, cores and files. It opens files, so it is for a thread that has its
// own descriptors. It keeps none open, as that thread may end and another take its place.
class UsageMeter {
 public:
  enum class Occasion : uint8_t { idle, work, end };

  // Nothing where a reading would cost too much, or the program is idle and its memory has not moved.
  std::optional<opscope_usage> read_if_due(Occasion occasion);

 private:
  struct ThreadUse {
    int64_t cpu_ns = 0, core_wait_ns = 0, read_bytes = 0, written_bytes = 0;
    int looks = 0;
    bool is_ours = false;
  };

  void find_control_group();
  void look_at_thread(pid_t tid, ThreadUse& use);
  // Gives their number, or -1.
  int64_t look_at_threads();
  void read_the_rest(opscope_usage& usage);

  std::optional<opscope_usage> last_;
  int64_t next_ns_ = 0, readings_ = 0;
  std::string throttling_path_;
  int64_t memory_limit_bytes_ = -1;
  std::unordered_map<pid_t, ThreadUse> threads_;
  int64_t core_wait_ns_ = -1;
  int64_t our_read_bytes_ = 0, our_written_bytes_ = 0;
};

// From any thread. The meter's last reading has this memory, unless it has read that later itself.
void note_sampled_memory(const opscope_usage& usage);
void write_usage(format::ByteWriter<std::string>& out, const opscope_usage& usage);

}  // namespace opscope::recorder
