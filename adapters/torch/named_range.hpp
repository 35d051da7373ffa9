#pragma once

#include <opscope/opscope.h>

#include <string_view>

// PyTorch marks its own phases with record_function ranges. This gives them their meaning, both for the
// operator adapter and for the Python hooks that stand in where that cannot be built.
namespace opscope::pytorch {

inline bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

inline opscope_kind kind_of_range(std::string_view name) {
  if (starts_with(name, "enumerate(DataLoader)#") || starts_with(name, "enumerate(DataPipe)#"))
    return OPSCOPE_KIND_DATA;
  for (const std::string_view backend : {"gloo:", "nccl:", "mpi:", "ucc:", "xccl:"}) {
    if (starts_with(name, backend)) return OPSCOPE_KIND_COMMUNICATION;
  }
  return OPSCOPE_KIND_USER;
}

inline bool is_optimizer_step(std::string_view name) { return starts_with(name, "Optimizer.step#"); }

// An optimizer may call another, or its base class's step. Only the outermost ends a step.
inline thread_local int open_optimizer_steps = 0;

// What the end of the open optimizer step means. The Python hooks know which optimizer it is, and say.
enum StepEnding { kGoesOn = 0, kEnds = 1, kExtendsTheLast = 2 };
inline thread_local int step_ending = kEnds;

inline void enter_optimizer_step() {
  if (open_optimizer_steps++ == 0) step_ending = kEnds;
}

inline void leave_optimizer_step() {
  if (open_optimizer_steps == 0 || --open_optimizer_steps > 0) return;
  if (step_ending == kEnds) opscope_step_mark();
  if (step_ending == kExtendsTheLast) opscope_step_extend();
}

}  // namespace opscope::pytorch

#define OPSCOPE_HOOK extern "C" __attribute__((visibility("default"), used))

OPSCOPE_HOOK inline int opscope_torch_open_optimizer_steps() {
  return opscope::pytorch::open_optimizer_steps;
}
OPSCOPE_HOOK inline void opscope_torch_plan_step_ending(int ending) {
  opscope::pytorch::step_ending = ending;
}
