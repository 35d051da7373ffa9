#pragma once

#include "analysis/stacks/sightings.hpp"

namespace opscope {

// What a thread's scopes say that it was doing. `call_out` is an operator that may call Python, such as a
// node of the backward pass.
enum class Doing : uint8_t { code, collection, small_op, op, call_out, sync, communication, input, compile };

// What the findings keep of a sample.
struct StackMoment {
  int64_t time_ns = 0;
  int64_t duration_ns = 0;
  int64_t exposed_ns = 0;  // of that, with no device at work
  int64_t cpu_ns = 0;
  uint32_t node = 0, count = 0;
  ThreadState state = ThreadState::running;
  Doing doing = Doing::code;
  ThreadRole role = ThreadRole::other;
  bool is_faulting = false;
  bool is_beside_collective = false, is_copying = false;
  bool is_brief = false;        // it is in no operator, or in one that takes next to no time
  bool is_multiplying = false;  // in a matrix product, a convolution or attention
};

// What the findings need of one rank's stacks and usage. However long the run, it holds no more than some
// tens of thousands of each: the rest are thinned out, in a way that does not depend on the order of merging.
struct StackSymptoms {
  // A function that was compiled after warm-up, and the guard that made it so.
  using Compiled = std::pair<Source, std::string>;

  StackTree tree;
  std::vector<StackMoment> moments;
  int64_t least_ns = 0;  // a shorter moment is kept by chance, and then stands for this long
  std::vector<Usage> usage;
  int32_t usage_shift = 0;  // a process has one reading of each sort in 2 to this many nanoseconds
  std::map<ProcessId, ThreadRole> processes;
  std::map<Compiled, int64_t> compile_ns;
  std::map<std::string, uint64_t> file_hashes;  // from any frame, as a step that compiles may have no sample
  bool is_sampled = false, has_operators = false;

  void merge(StackSymptoms later);
  // Gives the moments the times that they stand for. No merge may follow.
  void settle();
};

// With no moments.
StackSymptoms usage_symptoms_of(const Tables& tables);
// `rank` is the whole of which `tables` is a piece, or the same.
StackSymptoms stack_symptoms_of(const Tables& tables, const Tables& rank);

}  // namespace opscope
