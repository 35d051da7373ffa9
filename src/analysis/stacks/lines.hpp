#pragma once

#include "analysis/stacks/stack_tree.hpp"

namespace opscope {

// `working` leaves out the waits of threads that run no own code.
enum class WhichThreads : uint8_t { working, steps, all };

struct StackTime {
  int64_t time_ns = 0, waiting_ns = 0, device_ns = 0;
  int64_t samples = 0;
  int64_t squares_us2 = 0;  // of the samples' times, which gives the variance of their sum

  void add(const StackTime& more);
};

// Time by stack, after warm-up.
struct LinesResult {
  // A sample seldom meets a launch. So an operator's device time is shared out among the stacks that were
  // seen in operators of that name and shape.
  struct Launches {
    int64_t device_ns = 0;
    std::map<uint32_t, int64_t> seen_ns;  // by node
  };

  StackTree tree;
  std::map<uint32_t, StackTime> by_node;  // as the innermost
  std::map<std::string, Launches> launches;
  int64_t torn_samples = 0;
  int64_t left_out_ns = 0;  // of the threads that were not asked for
  bool is_sampled = false, has_calls = false, follows_warmup = false;

  bool has_stacks() const { return is_sampled || has_calls; }
  void merge(LinesResult other);
};

// `rank` is the whole of which `tables` is a piece, or the same.
LinesResult analyse_lines(const Tables& tables, const Tables& rank,
                          WhichThreads threads = WhichThreads::working);

// Moves the launches' time to the nodes, and gives what no stack could be found for.
int64_t settle_device_time(LinesResult& lines);

struct LineTable {
  struct Row {
    Source source;
    bool is_own = false;
    StackTime self, total;  // a function that calls itself counts once
  };

  std::vector<Row> rows;  // the most self time first
  StackTime all;

  // Half the width of the 95% interval of a sampled time.
  int64_t error_ns(const StackTime& part) const;
};

// With `only_own`, time in libraries is self time of the own code that called them.
LineTable line_table(const LinesResult& lines, bool by_function, bool only_own);

}  // namespace opscope
