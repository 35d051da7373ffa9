#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "format/bytes.hpp"
#include "format/layout.hpp"

// The records of a block. Each is written and read here, side by side.
namespace opscope::format {

using SiteId = uint32_t;  // names a kind, a name and a shape; 0 is none

struct ProcessRecord {
  std::vector<ProcessIdentity> lineage;  // itself first
  std::string host;
  std::string command;
  std::string job_id;
  std::string pool_path;
  std::string clock_name;
  ClockPair first_clock;
  int32_t world_size = 0;  // as its launcher says
};

struct OpenScope {
  SiteId site = 0;
  uint64_t begin_ticks = 0;
};

// One thread's consecutive events, from one chunk. The events themselves are in the block's columns.
struct RunRecord {
  static constexpr uint32_t kAfterGap = 1;  // events were dropped before this chunk
  static constexpr uint32_t kSealed = 2;    // the chunk has no more
  static constexpr uint32_t kSnapshot = 4;  // no chunk: only the open scopes of a thread that is dropping

  uint32_t writer = 0;    // a thread, by a number that is not used again
  uint32_t sequence = 0;  // counts the writer's chunks and snapshots
  uint32_t flags = 0;
  uint32_t first = 0;  // the position in the chunk of its first event
  uint32_t count = 0;
  int64_t tid = 0;
  std::string thread_name;
  uint64_t ticks = 0;           // the first event's time is a difference from this
  uint32_t depth = 0;           // scopes open before its first event
  std::vector<OpenScope> open;  // the outermost of them
};

// An asynchronous scope or a step.
struct Span {
  static constexpr uint32_t kStep = 1;
  static constexpr uint32_t kWarmup = 2;
  static constexpr uint32_t kMarked = 4;     // it began only because the step before it ended
  static constexpr uint32_t kIdOnly = 8;     // an end that does not repeat what the begin said
  static constexpr uint32_t kDetailed = 16;  // in light mode, its operators were recorded
  static constexpr uint32_t kImplied = 32;   // it counts only where there are no other steps
  static constexpr uint32_t kLight = 512;    // the recorder chose to leave its operators out
  // These come only with an end.
  static constexpr uint32_t kVoid = 64;      // it is no step after all
  static constexpr uint32_t kExtends = 128;  // it is the rest of the step before it
  static constexpr uint32_t kSlow = 256;

  uint64_t id = 0;
  uint32_t flags = 0;
  SiteId site = 0;
  int64_t tid = 0;
  int64_t index = 0;
  uint64_t begin_ticks = 0;
};

// A step that has ended. In flight mode it outlives its events.
struct StepEnd {
  Span span;
  uint64_t end_ticks = 0;
};

enum class RankSource : uint8_t { none, launcher, program };

// How far a process has come in a group's collectives.
struct GroupState {
  std::string group;
  std::string name;  // of the last that it entered
  int32_t size = 0;
  bool on_device = false;
  int64_t entered = -1;  // sequence numbers
  int64_t left = -1;
  uint64_t entered_ticks = 0;
};

// Totals since the recording began, so that the newest alone is enough.
struct StateRecord {
  std::array<uint64_t, kDropCauses> dropped{};
  uint64_t shortened = 0;  // labels that were too long to keep whole
  RankSource rank_source = RankSource::none;
  int32_t rank = 0;
  uint64_t complete_ticks = 0;  // every event before this is in this block or an earlier one
  std::vector<Span> open_spans;
  std::vector<GroupState> groups;
};

struct EndRecord {
  enum class How : uint8_t { stopped, unknown, exited, signalled, snapshot };

  How how = How::stopped;
  int32_t code = 0;  // the exit status or the signal
};

// An eager runtime's measurement. Two labels follow it: the stage or operator, and a point's flag.
struct StageRecord {
  enum class Type : uint8_t { point, cost, launch_time, launch_cost, reset };

  Type type = Type::point;
  int64_t start_ns = 0;  // of a point or a launch time, on CLOCK_MONOTONIC
  int64_t cost_ns = 0;
};

// What is said of one event beyond its site.
struct Label {
  SiteId site = 0;
  std::string_view inline_site;  // stands in for the site where that could not be stored
  std::string_view arguments;

  bool is_site_alone() const { return inline_site.empty() && arguments.empty(); }
};

template <typename Sink>
void write(ByteWriter<Sink>& out, const Span& span) {
  out.number(span.id).number(span.flags).number(span.site).signed_number(span.tid);
  out.signed_number(span.index).number(span.begin_ticks);
}

template <typename Sink>
void write(ByteWriter<Sink>& out, const Label& label) {
  out.number(label.site).text(label.inline_site).text(label.arguments);
}

template <typename Sink>
void write(ByteWriter<Sink>& out, const StageRecord& stage) {
  out.number(static_cast<uint64_t>(stage.type)).signed_number(stage.start_ns).signed_number(stage.cost_ns);
}

// A label that is only its site, for hot paths.
inline constexpr size_t kMostPlainLabelBytes = kMostNumberBytes + 2;
inline char* put_plain_label(char* out, SiteId site) {
  out = put_number(out, site);
  *out++ = 0;
  *out++ = 0;
  return out;
}

inline uint32_t read_small(ByteReader& in) { return static_cast<uint32_t>(in.number()); }
StageRecord read_stage(ByteReader& in);
Span read_span(ByteReader& in);
inline Label read_label(ByteReader& in) { return {read_small(in), in.text(), in.text()}; }

void append_record(std::string& payload, RecordType type, std::string_view bytes);
void append_record(std::string& payload, const ProcessRecord& process);
void append_record(std::string& payload, const RunRecord& run);
void append_record(std::string& payload, const StateRecord& state);
void append_record(std::string& payload, const EndRecord& end);
// `sites` is their definitions, each as counted text, with ids that count up from `first`.
void append_sites(std::string& payload, SiteId first, std::string_view sites);

// `thinned_to` is 1, or says that only one step in so many has a row.
void append_step_rows(std::string& payload, std::span<const StepEnd> steps, uint64_t thinned_to);

// Adds to `steps`, and gives `thinned_to`.
uint64_t read_step_rows(ByteReader in, std::vector<StepEnd>& steps);
ProcessRecord read_process(ByteReader in);
RunRecord read_run(ByteReader in);
StateRecord read_state(ByteReader in);
EndRecord read_end(ByteReader in);

template <typename Fill>
void append_filled(std::string& payload, RecordType type, Fill fill) {
  std::string bytes;
  ByteWriter out(bytes);
  fill(out);
  append_record(payload, type, bytes);
}

// It outlives the ring files, and so tells how many events went with the last of them.
inline void append_event_total(std::string& payload, uint64_t events) {
  append_filled(payload, RecordType::event_total, [&](auto& out) { out.number(events); });
}

// Reads a count, and that many items for as long as there are bytes.
template <typename ReadItem>
void read_list(ByteReader& in, ReadItem read_item) {
  for (uint64_t left = in.number(); left > 0 && !in.empty(); --left) read_item();
}

// Calls visit(RecordType, ByteReader) for each record.
template <typename Visit>
void for_each_record(std::string_view payload, Visit visit) {
  for (ByteReader in(payload); !in.empty();) {
    const uint64_t type = in.number();
    const std::string_view bytes = in.text();
    if (!in.overran() && type <= UINT8_MAX) visit(static_cast<RecordType>(type), ByteReader(bytes));
  }
}

}  // namespace opscope::format
