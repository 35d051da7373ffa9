#include "import/dumps/memory_snapshot.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "import/dumps/segments.hpp"
#include "import/dumps/stack_rows.hpp"
#include "import/text_match.hpp"

// A snapshot has the allocator's last state, and the events that led to it as far as a ring kept them. So the
// events are undone from the last to the first, which gives every earlier state.
namespace opscope::dumps {
namespace {

constexpr int64_t kMostAddress = int64_t{1} << 61, kMostBlockBytes = int64_t{1} << 50;
constexpr int64_t kNpuPaddingBytes = 32;  // which torch_npu adds to each request

struct HeapEvent {
  enum class Action : uint8_t { other, allocate, free, reserve, release, fail };

  Action action = Action::other;
  bool is_expandable = false;
  int64_t time_ns = 0, address = 0, bytes = 0, device_free_bytes = kUnknown;
  FrameId frame = FrameId::none;
};

int64_t address_in(pickle::Value value) { return value.integer().value_or(0) & (kMostAddress - 1); }
int64_t bytes_in(pickle::Value value) {
  return std::clamp<int64_t>(value.integer().value_or(0), 0, kMostBlockBytes);
}

// An event has the size that was asked for.
int64_t block_bytes_for(int64_t requested_bytes) {
  constexpr int64_t kGrainBytes = 512;
  return std::max((requested_bytes + kGrainBytes - 1) / kGrainBytes, int64_t{1}) * kGrainBytes;
}

// Gives each release the size of its block. Whether a block was split shows where it was allocated.
void size_freed_blocks(std::vector<HeapEvent>& events, Segments state, int64_t padding_bytes) {
  using Action = HeapEvent::Action;
  std::unordered_map<int64_t, HeapEvent*> releases;
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (event->action == Action::free) {
      event->bytes = block_bytes_for(event->bytes + padding_bytes);
      state.allocate(event->address, {event->bytes});
      releases[event->address] = &*event;
    } else if (event->action == Action::allocate) {
      if (const auto release = releases.extract(event->address))
        release.mapped()->bytes += state.rest_after(event->address);
      state.free(event->address);
    } else if (event->action == Action::reserve) {
      state.release(event->address, event->bytes);
    } else if (event->action == Action::release) {
      state.reserve(event->address, event->bytes, event->is_expandable);
    }
  }
  for (const auto& [address, release] : releases) release->bytes += state.rest_after(address);
}

class SnapshotReader {
 public:
  Tables read(const std::string& path, pickle::Value snapshot) && {
    // The oldest form is the list of segments alone.
    (snapshot.is_array() ? snapshot : snapshot["segments"]).for_each_element([&](pickle::Value segment) {
      add_segment(segment);
    });
    int32_t number = 0;
    snapshot["device_traces"].for_each_element([&](pickle::Value events) {
      std::unordered_set<int64_t> requested;
      events.for_each_element(
          [&](pickle::Value event) { add_event(event, requested, devices_[number].events); });
      ++number;
    });
    set_times();
    for (auto& [id, device] : devices_) replay(id, device);
    if (!is_timed_) {
      builder_.quality().note(
          path + (std::ranges::all_of(devices_, [](const auto& at) { return at.second.events.empty(); })
                      ? ": it has no history, so its peak is its end; call _record_memory_history() first"
                      : ": its events have no times, and are shown a microsecond apart"));
    }
    return std::move(builder_).finish();
  }

 private:
  struct DeviceHeap {
    Segments state;
    std::vector<HeapEvent> events;
  };

  void add_segment(pickle::Value segment) {
    const auto device =
        static_cast<int32_t>(std::clamp<int64_t>(segment["device"].integer().value_or(0), 0, INT32_MAX));
    Segments& state = devices_[device].state;
    int64_t address = address_in(segment["address"]);
    state.reserve(address, bytes_in(segment["total_size"]), segment["is_expandable"].integer() == 1);
    segment["blocks"].for_each_element([&](pickle::Value block) {
      if (block["address"]) address = address_in(block["address"]);
      const int64_t bytes = bytes_in(block["size"]);
      if (block["state"].bare() == "active_allocated") {
        pickle::Value frames = block["frames"];
        block["history"].for_each_element(
            [&](pickle::Value older) { frames = frames ? frames : older["frames"]; });
        state.allocate(address, {bytes, stacks_.add(frames)});
        const int64_t asked_bytes = bytes_in(block["requested_size"]);
        if (const int64_t plain_bytes = block_bytes_for(asked_bytes); bytes == plain_bytes) {
          unpadded_ += block_bytes_for(asked_bytes + kNpuPaddingBytes) > plain_bytes ? 1 : 0;
        } else {
          padded_ += block_bytes_for(asked_bytes + kNpuPaddingBytes) == bytes ? 1 : 0;
        }
      }
      address = std::min(address + bytes, kMostAddress);
    });
  }

  // A block stops counting as allocated when its release is `requested`, although a stream may use it on.
  void add_event(pickle::Value given, std::unordered_set<int64_t>& requested,
                 std::vector<HeapEvent>& events) {
    using Action = HeapEvent::Action;
    HeapEvent event;
    std::string_view action;
    pickle::Value frames;
    given.for_each_member([&](std::string_view key, pickle::Value value) {
      if (key == "action") action = value.bare();
      if (key == "addr") event.address = address_in(value);
      if (key == "size") event.bytes = bytes_in(value);
      if (key == "device_free") event.device_free_bytes = bytes_in(value);
      if (key == "frames") frames = value;
      if (key == "time_us")
        event.time_ns = std::clamp<int64_t>(value.integer().value_or(0), 0, kTimeLimitNs / 2000) * 1000;
    });
    if (action == "free_completed" && requested.erase(event.address) > 0) return;
    if (action == "free_requested") requested.insert(event.address);
    if (action == "alloc") requested.erase(event.address);
    event.is_expandable = action.ends_with("map");
    event.action = action == "alloc"                                      ? Action::allocate
                   : action.starts_with("free")                           ? Action::free
                   : is_one_of(action, {"segment_alloc", "segment_map"})  ? Action::reserve
                   : is_one_of(action, {"segment_free", "segment_unmap"}) ? Action::release
                   : action == "oom"                                      ? Action::fail
                                                                          : Action::other;
    if (event.action == Action::allocate || event.action == Action::fail) event.frame = stacks_.add(frames);
    if (event.action != Action::other) events.push_back(event);
  }

  // Each of a device's events gets a time of its own, by which its site is found.
  void set_times() {
    for (const auto& entry : devices_) {
      for (const HeapEvent& event : entry.second.events) {
        if (event.time_ns > 0 && !std::exchange(is_timed_, true)) start_ns_ = event.time_ns;
        if (event.time_ns > 0) start_ns_ = std::min(start_ns_, event.time_ns);
      }
    }
    for (auto& entry : devices_) {
      int64_t last_ns = start_ns_;
      for (HeapEvent& event : entry.second.events)
        last_ns = event.time_ns = is_timed_ ? std::max(event.time_ns, last_ns + 1) : last_ns + 1000;
    }
  }

  void add_state(AllocatorState state, AllocatorState::Type type, int32_t device, int64_t time_ns) {
    state.type = type;
    state.device = device;
    state.time_ns = time_ns;
    state.is_timed = is_timed_;
    builder_.tables().allocator_states.push_back(state);
  }

  void add_change(const Segments& state, int32_t device, int64_t time_ns) {
    add_state({.reserved_bytes = state.reserved_bytes()}, AllocatorState::Type::change, device, time_ns);
    builder_.tables().counters.push_back(
        {time_ns, builder_.intern("device " + std::to_string(device) + " reserved bytes"),
         static_cast<double>(state.reserved_bytes())});
  }

  void add_block(int32_t device, int64_t time_ns, int64_t address, int64_t bytes, int64_t total_bytes) {
    builder_.tables().allocations.push_back(
        {time_ns, ThreadId::none, device, static_cast<uint64_t>(address), bytes, total_bytes});
  }

  void undo(const HeapEvent& event, int32_t device, Segments& state, size_t& failures) {
    // A search for the largest batch fails again and again.
    constexpr size_t kMostFailures = 16;
    const int64_t total_bytes = state.allocated_bytes();
    if (event.action == HeapEvent::Action::allocate) {
      const int64_t bytes = state.free(event.address);
      if (bytes == 0) return builder_.quality().skip("unmatched-allocation");
      add_block(device, event.time_ns, event.address, bytes, total_bytes);
      builder_.tables().allocation_sites.push_back({event.time_ns, device, event.frame});
    } else if (event.action == HeapEvent::Action::free) {
      add_block(device, event.time_ns, event.address, -event.bytes, total_bytes);
      state.allocate(event.address, {event.bytes});
    } else if (event.action == HeapEvent::Action::reserve) {
      add_change(state, device, event.time_ns);
      state.release(event.address, event.bytes);
    } else if (event.action == HeapEvent::Action::release) {
      add_change(state, device, event.time_ns);
      state.reserve(event.address, event.bytes, event.is_expandable);
    } else if (failures++ < kMostFailures) {
      AllocatorState failure = state.measure();
      failure.requested_bytes = event.bytes;
      failure.device_free_bytes = event.device_free_bytes;
      failure.frame = event.frame;
      add_state(failure, AllocatorState::Type::failure, device, event.time_ns);
    }
  }

  void replay(int32_t device, DeviceHeap& heap) {
    Tables& tables = builder_.tables();
    const auto first_block = std::ssize(tables.allocations),
               first_state = std::ssize(tables.allocator_states), first_sample = std::ssize(tables.counters);
    Segments& state = heap.state;
    add_state(state.measure(), AllocatorState::Type::snapshot, device,
              heap.events.empty() ? start_ns_ : heap.events.back().time_ns);
    size_freed_blocks(heap.events, state, padded_ > unpadded_ ? kNpuPaddingBytes : 0);
    size_t failures = 0;
    for (auto event = heap.events.rbegin(); event != heap.events.rend(); ++event)
      undo(*event, device, state, failures);
    // What is left was there before the first event.
    int64_t time_ns = start_ns_, total_bytes = state.allocated_bytes();
    for (const auto& [address, block] : state.blocks()) {
      add_block(device, time_ns, address, block.bytes, total_bytes);
      tables.allocation_sites.push_back({time_ns--, device, block.frame, true});
      total_bytes -= block.bytes;
    }
    add_change(state, device, time_ns);
    std::reverse(tables.allocations.begin() + first_block, tables.allocations.end());
    std::reverse(tables.allocator_states.begin() + first_state, tables.allocator_states.end());
    std::reverse(tables.counters.begin() + first_sample, tables.counters.end());
  }

  TablesBuilder builder_{kMemorySnapshot};
  StackRows stacks_{builder_};
  std::map<int32_t, DeviceHeap> devices_;
  size_t padded_ = 0, unpadded_ = 0;  // of the last blocks, those that show which
  bool is_timed_ = false;
  int64_t start_ns_ = 1'000'000'000;
};

}  // namespace

Tables read_memory_snapshot(const std::string& path, pickle::Value snapshot) {
  return SnapshotReader().read(path, snapshot);
}

}  // namespace opscope::dumps
