#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

// Every age is as of the last moment at which the process is known to have lived.
struct ProcessStatus {
  struct Open {
    std::string name;
    int64_t age_ns = 0;
  };

  struct Thread {
    int64_t tid = 0;
    std::string name;
    std::vector<Open> open;  // outermost first, and then the asynchronous scopes that it began
    // Of its last sample:
    std::vector<Source> stack;  // outermost first
    ThreadState state = ThreadState::running;
    int64_t stack_age_ns = 0;
  };

  struct Group {
    std::string group, name;
    int32_t size = 0;
    bool is_queued = false;
    int64_t entered = kUnknown, left = kUnknown;
    int64_t age_ns = 0;  // since it last entered
  };

  struct Launch {
    std::string name, within;
    int64_t age_ns = 0;
  };

  struct Call {
    std::string name, group;
    int64_t sequence = 0;
    std::vector<Source> stack;
    bool may_have_timed_out = false;  // gloo does not say
  };

  int32_t rank = 0;
  Process process;
  std::string host, command;
  std::vector<Thread> threads;  // the main thread, and any that has something open or a stack
  std::optional<int64_t> last_step, open_step;
  int64_t last_step_age_ns = 0, open_step_age_ns = 0;
  std::optional<double> steps_per_second;  // of its last few
  std::vector<Group> groups;               // the one that it entered last comes first
  std::vector<Launch> launches;            // whose tasks have not finished, oldest first
  std::optional<int64_t> resident_bytes, memory_limit_bytes;
  bool are_stacks_old = false;  // sampling had stopped

  bool is_dumped = false;               // only a flight-recorder dump tells of it
  bool has_unlisted_transfers = false;  // as CallGroup's
  bool is_dump_older = false;           // than the others', who have since finished a collective with it
  std::optional<Call> blocking_call, last_call;
};

// A collective that some ranks are waiting in.
struct Verdict {
  // `order` is of two groups' collectives, and `operation` is of calls that have one number.
  enum class Difference : uint8_t { none, order, sizes, types, operation };

  // What some ranks asked for.
  struct Variant {
    std::string name, inputs;
    std::vector<Source> stack;
    std::vector<int32_t> ranks;
  };

  std::string group, name;
  int64_t sequence = 0;
  int64_t waited_ns = 0;
  std::vector<int32_t> waiting;
  std::vector<int32_t> absent;     // they never entered it
  std::vector<int32_t> unseen;     // they have no recording that tells
  std::vector<size_t> elsewhere;   // those of them that have a recording, as positions among the processes
  std::vector<std::string> names;  // if the ranks entered it under different names

  // Only flight-recorder dumps tell the rest, and they do not tell how long ranks waited.
  bool is_dumped = false;
  std::string purpose, inputs;
  std::vector<Source> stack;
  int64_t timeout_ns = 0;
  bool knows_members = true;
  bool is_cause = false;     // and not a wait that follows from another
  bool is_transfer = false;  // a send or a receive
  std::optional<int32_t> peer;
  std::vector<int32_t> finished;
  std::vector<int32_t> behind;  // of those that wait, the ones that have an older call unfinished
  Difference difference = Difference::none;
  std::vector<Variant> variants;  // the most common first, if there are several
};

struct StatusResult {
  std::vector<ProcessStatus> processes;
  std::vector<Verdict> verdicts;       // one whose absent ranks wait for nobody comes first
  std::vector<int32_t> culprit_ranks;  // that others wait for, and that wait for nobody
};

StatusResult analyse_status(const Trace& trace);

}  // namespace opscope
