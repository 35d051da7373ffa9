#include "analysis/dumps/allocator.hpp"

namespace opscope {
namespace {

MemoryUse::Reserve reserve_of(const AllocatorState& state) {
  return {state.reserved_bytes, state.allocated_bytes, state.stranded_bytes, state.largest_free_bytes,
          state.segments};
}

}  // namespace

std::optional<Source> blamed_source(const Tables& tables, FrameId innermost) {
  FrameId best = innermost;
  bool is_in_package = false;
  for (FrameId frame = innermost; frame != FrameId::none; frame = tables.frames[frame].caller) {
    const StackFrame& row = tables.frames[frame];
    const CodeOwner owner = owner_of(tables.strings[row.file], tables.strings[row.function]);
    if (owner == CodeOwner::own) return source_of(tables, frame);
    if (owner == CodeOwner::package && !std::exchange(is_in_package, true)) best = frame;
  }
  return best != FrameId::none ? std::optional(source_of(tables, best)) : std::nullopt;
}

std::optional<MemoryUse::Allocator> describe_allocator(const Tables& tables, int32_t device,
                                                       int64_t peak_ns) {
  MemoryUse::Allocator allocator;
  for (const AllocatorState& state : tables.allocator_states) {
    if (state.device != device) continue;
    allocator.is_timed = state.is_timed;
    allocator.curve.push_back({state.time_ns, state.reserved_bytes});
    allocator.peak_reserved_bytes = std::max(allocator.peak_reserved_bytes, state.reserved_bytes);
    if (state.time_ns <= peak_ns) allocator.reserved_at_peak_bytes = state.reserved_bytes;
    if (state.type == AllocatorState::Type::snapshot) allocator.at_end = reserve_of(state);
    if (state.type != AllocatorState::Type::failure) continue;
    allocator.failures.push_back({state.time_ns, state.requested_bytes, state.device_free_bytes,
                                  reserve_of(state), blamed_source(tables, state.frame),
                                  stack_of(tables, state.frame)});
  }
  return allocator.curve.empty() ? std::nullopt : std::optional(std::move(allocator));
}

}  // namespace opscope
