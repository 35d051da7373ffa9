#pragma once

#include <cstdint>
#include <string_view>

#include "base/clock.hpp"

// The trace file's fixed parts and numbers. docs/file-format.md describes the whole.
namespace opscope::format {

inline constexpr uint32_t kVersion = 1;
inline constexpr std::string_view kTraceSuffix = ".opscope";
inline constexpr std::string_view kPoolSuffix = ".pool";
inline constexpr std::string_view kHeartbeatSuffix = ".live";
inline constexpr std::string_view kRingSuffix = ".ring";
inline constexpr std::string_view kKeptSuffix = ".kept";
inline constexpr std::string_view kStepsSuffix = ".steps";
inline constexpr std::string_view kTablesSuffix = ".optables";
inline constexpr std::string_view kJobFile = "opscope.job";
inline constexpr std::string_view kControlFile = "opscope.ctl";
inline constexpr std::string_view kSamplerThread =
    "opscope-stacks";  // the name of the one that writes samples
inline constexpr std::string_view kFileMagic = "\x89OPSCOPE";
inline constexpr std::string_view kBlockMagic =
    "\x89"
    "BLK";
inline constexpr uint32_t kMostBlockBytes = 64 << 20;

struct FileHeader {
  char magic[8];
  uint32_t version;
  uint32_t part;  // the number in the name of a ring file or a kept file; else 0
  uint64_t recording_id;
  uint64_t checksum;  // XXH3 of the bytes before it
};
static_assert(sizeof(FileHeader) == 32);

enum class BlockType : uint32_t {
  definitions = 1,  // what every other block needs, and so must outlive them
  events = 2,
  tables = 3,  // a slice of a named stream, in a converted trace; `events_before` numbers its section
};

// The name that ends a section of `tables` blocks.
inline constexpr std::string_view kLastStream = "end";

// What a reader can know of a block without unpacking it. An empty range has its first above its last.
struct BlockContents {
  BlockType type = BlockType::events;
  uint32_t events = 0;  // that finish in this block
  uint64_t first_ticks = UINT64_MAX;
  uint64_t last_ticks = 0;
  int64_t first_step = INT64_MAX;  // of the steps that end in it, or are open when it is written
  int64_t last_step = INT64_MIN;
  ClockPair clock;  // taken when it was written
};

struct BlockHeader {
  char magic[4];
  uint32_t stored_bytes;  // of the zstd frames that follow
  uint32_t raw_bytes;
  // Counts the events blocks from 1, so that a gap shows. A definitions block has it only to say that the
  // events go on in ring files.
  uint32_t serial;
  uint64_t events_before;  // in all earlier blocks, so that lost ones can be counted
  BlockContents contents;
  uint64_t payload_checksum;
  uint64_t checksum;
};
static_assert(sizeof(BlockHeader) == 104);

// A block's payload is a row of records: a type, a length, and that many bytes. Unknown types are passed
// over.
enum class RecordType : uint8_t {
  process = 1,
  sites = 2,
  run = 3,
  codes = 4,
  tick_heads = 5,
  tick_tails = 6,
  extras = 7,
  state = 8,
  end = 9,
  option = 10,
  kind = 11,
  device = 12,
  device_clock = 13,
  graph = 14,
  graph_load = 15,
  graph_unload = 16,
  thread_name = 17,
  fault = 18,
  step_rows = 19,
  sketch = 20,
  device_gap = 21,
  event_total = 22,
  usage = 23,
};

// An event's code is one of these, or kFirstBeginCode plus the site of a scope that begins.
inline constexpr uint64_t kEndCode = 0;
inline constexpr uint64_t kExtraCode = 1;
inline constexpr uint64_t kFirstBeginCode = 2;

// Events that carry bytes of their own. Unknown types are passed over.
enum class Extra : uint8_t {
  time = 1,       // sets the thread's clock after a gap too long for a difference
  describe = 2,   // a label for the scope that has just begun
  end_inner = 3,  // ends an open scope that is not the innermost
  instant = 4,
  counter = 5,
  span_begin = 6,
  span_end = 7,
  step_point = 8,
  stage = 9,
  launch = 10,
  task = 11,
  device_clock = 12,
  stream_step = 13,
  marker = 14,
  data = 15,
  wait = 16,
  launch_cancel = 17,
  backward_of = 18,
  allocation = 19,
  packed_launch = 20,  // these two are what a block makes of 10 and 11
  packed_task = 21,
  sample = 22,
  usage = 23,
  request = 24,
  packed_span_begin = 25,  // and these of 6 and 7
  packed_span_end = 26,
};

// How the writer, a sketch, the survey and the decoder each treat an extra.
enum class ExtraRole : uint8_t {
  unknown,    // of a later release
  clock,      // it sets the thread's time
  point,      // an event of the host's that is whole by itself
  of_scope,   // it says more of the innermost scope
  inner_end,  // it ends a scope
  of_span,    // it begins, marks or ends an asynchronous scope or a step
  launch,
  cancel,  // it takes a launch back
  task,
  of_device,  // a reading of its clock, or a mark on a stream
  data,
  usage,
};

// A new type must be given its role here. Every switch over the roles names them all, too.
constexpr ExtraRole role_of(Extra type) {
  switch (type) {
    case Extra::time:
      return ExtraRole::clock;
    case Extra::instant:
    case Extra::counter:
    case Extra::stage:
    case Extra::allocation:
    case Extra::sample:
    case Extra::request:
      return ExtraRole::point;
    case Extra::describe:
    case Extra::backward_of:
    case Extra::wait:
      return ExtraRole::of_scope;
    case Extra::end_inner:
      return ExtraRole::inner_end;
    case Extra::span_begin:
    case Extra::span_end:
    case Extra::step_point:
    case Extra::packed_span_begin:
    case Extra::packed_span_end:
      return ExtraRole::of_span;
    case Extra::launch:
    case Extra::packed_launch:
      return ExtraRole::launch;
    case Extra::launch_cancel:
      return ExtraRole::cancel;
    case Extra::task:
    case Extra::packed_task:
      return ExtraRole::task;
    case Extra::device_clock:
    case Extra::stream_step:
    case Extra::marker:
      return ExtraRole::of_device;
    case Extra::data:
      return ExtraRole::data;
    case Extra::usage:
      return ExtraRole::usage;
  }
  return ExtraRole::unknown;
}

inline bool finishes_event(Extra type) {
  const ExtraRole role = role_of(type);
  return role == ExtraRole::point || role == ExtraRole::inner_end || role == ExtraRole::task ||
         type == Extra::span_end;
}

// What follows the id in a request's extra.
enum class RequestEvent : uint8_t { begin, join, token, end };

// How the parts of a site's shape, and a scope's other arguments, are tagged.
enum class ValueTag : uint8_t {
  integer = 1,
  real = 2,
  text = 3,
  tensor = 4,
  list_begin = 5,
  list_end = 6,
  node = 7,
  origin = 8,
  function = 9
};

enum class DropCause : uint8_t { pool_full, too_deep, other_thread, out_of_memory, backend, lost_pool };
inline constexpr size_t kDropCauses = 8;  // the room that the pool has for them
inline constexpr std::string_view kDropCauseNames[] = {"pool-full",     "too-deep",        "other-thread",
                                                       "out-of-memory", "lost-by-backend", "lost-pool"};

}  // namespace opscope::format
