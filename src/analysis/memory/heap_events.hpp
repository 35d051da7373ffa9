#pragma once

#include <map>

#include "analysis/memory/memory.hpp"

// A piece's allocations and releases, each with its place, which outlive its tables.
namespace opscope {

using PlaceId = uint32_t;
using HeapKey = std::pair<int32_t, ProcessId>;  // the device, and the process

struct HeapPlace {
  MemoryUse::Place place;
  bool is_earlier = false;  // all that is known is that it came before the trace
};

struct HeapEvent {
  Allocation allocation;
  PlaceId place = 0;    // a release has none
  bool counts = false;  // it is an allocation that the trace saw being made
};

struct HeapEvents {
  std::vector<HeapPlace> places;
  std::map<HeapKey, std::vector<HeapEvent>> heaps;  // each in the order of time
};

HeapEvents heap_events_of(const Tables& tables);

inline ProcessId process_of_thread(const Tables& tables, ThreadId thread) {
  return thread != ThreadId::none ? tables.threads[thread].process : ProcessId::none;
}

}  // namespace opscope
