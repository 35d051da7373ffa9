#pragma once

#include "model/column.hpp"

// The rows that dumps give: a job's last collectives, and the state of a caching allocator.
namespace opscope {

// Their producers.
inline constexpr char kFlightRecorder[] = "PyTorch flight recorder",
                      kMemorySnapshot[] = "PyTorch memory snapshot";

// A collective, send or receive that a rank asked for. A rank's are in the order in which it asked.
struct CollectiveCall {
  enum class Type : uint8_t { collective, send, receive };
  // A call that was `retired` has finished or has timed out: gloo does not say which.
  enum class State : uint8_t { unfinished, retired, finished };

  int64_t time_ns = 0;
  StringId group{}, name{};
  int64_t sequence = 0;  // sends and receives are numbered apart
  Type type = Type::collective;
  State state = State::unfinished;
  int32_t peer = -1;        // of a send or receive, as a place among the group's members
  StringId inputs{};        // as ShapeText writes them
  StringId element_type{};  // of the first input
  int64_t elements = 0;     // of all inputs
  FrameId frame = FrameId::none;
  int64_t timeout_ns = 0;
};

// A group that a dump's rank belongs to. Every dump gives at least one row, and one whose `group` is empty
// only counts the collectives of some group.
struct CallGroup {
  StringId group{}, purpose{};
  StringId members{};  // such as "[0, 4, 8]", or empty
  int64_t last_entered = -1, last_finished = -1;
  bool has_unlisted_transfers = false;  // gloo counts sends and receives, and lists none
};

// The code behind the allocation of this device and time.
struct AllocationSite {
  int64_t time_ns = 0;
  int32_t device = 0;
  FrameId frame = FrameId::none;
  bool is_earlier = false;  // the block was there when the record began
};

// What a caching allocator has taken from its device. A device's rows are in the order of their times.
struct AllocatorState {
  // A `change` has only its reserved bytes.
  enum class Type : uint8_t { change, failure, snapshot };

  int64_t time_ns = 0;
  int32_t device = 0;
  Type type = Type::change;
  bool is_timed = true;  // otherwise times only keep the order of events
  int64_t reserved_bytes = 0;
  int64_t allocated_bytes = 0;
  int64_t stranded_bytes = 0;  // free, in segments that are partly in use and so cannot be given back
  int64_t largest_free_bytes = 0;
  int64_t segments = 0;
  // Of a failure:
  int64_t requested_bytes = 0;
  int64_t device_free_bytes = -1;
  FrameId frame = FrameId::none;
};

}  // namespace opscope
