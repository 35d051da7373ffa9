#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "base/search.hpp"
#include "format/device_clock.hpp"
#include "import/native/graph_tables.hpp"
#include "import/native/site_names.hpp"
#include "import/native/tick_converter.hpp"

namespace opscope {

// Collects what a recording's back ends reported, in any order, and joins it at the end: tasks to their
// clocks, launches and nodes, and steps to their markers.
class DeviceTables {
 public:
  // Where and when on the host an extra was written.
  struct Origin {
    uint32_t writer;
    ThreadId thread;
    ScopeId scope;  // the innermost
    int64_t time_ns;
  };

  struct Opening {
    format::DeviceRecord record;
    std::vector<format::ClockReading> readings;
    std::optional<format::DeviceClock> clock;
    bool was_used = false;
  };

  using Openings = std::map<format::DeviceOpening, Opening>;

  DeviceTables(TablesBuilder& builder, SiteNames& sites, GraphTables& graphs, const TickConverter& clock)
      : builder_(builder), sites_(sites), graphs_(graphs), clock_(clock) {}

  void reserve(size_t tasks);
  void define(format::RecordType type, format::ByteReader in);
  void add_task(std::string_view bytes) {
    const size_t most_bytes = task_bytes_ + format::kMostNumberBytes + bytes.size();
    if (most_bytes > tasks_.size()) [[unlikely]]
      tasks_.resize(most_bytes + (16 << 10));
    char* const text = format::put_number(tasks_.data() + task_bytes_, bytes.size());
    task_bytes_ = static_cast<size_t>(text - tasks_.data()) + bytes.size();
    ++task_count_;
    std::memcpy(text, bytes.data(), bytes.size());
  }
  void add_launch(std::string_view bytes, const Origin& origin);
  // For any extra, those two as well.
  void add(format::Extra type, format::ByteReader in, const Origin& origin);
  // After the host's steps have been added.
  void finish();
  // For a process that did not stop its devices. Earlier launches than `since_ns` may have their tasks in
  // blocks that are gone, and after a drop, so may any launch that a later one has overtaken.
  void add_pending_launches(int64_t since_ns, bool has_drops);

  // For a survey, which keeps no task. An opening that it asks for counts as used. The times come after
  // finish().
  const format::DeviceRecord* device_of(format::DeviceOpening opening);
  int64_t host_time_ns(format::DeviceOpening opening, uint64_t ticks) const;
  const Openings& openings() const { return openings_; }
  // In place of finish(), with the clocks that the survey found.
  void finish_piece(const Openings& openings);

 private:
  struct Launch {
    uint64_t id;
    int64_t time_ns;
    uint32_t backend;
    ScopeId scope;
    ThreadId thread;
    uint32_t node : 29;  // 1 + its place in launched_nodes_, or 0
    bool begins_run : 1, has_task : 1, is_cancelled : 1;

    auto place() const { return std::tuple(backend, id, time_ns); }
  };

  struct StepPoint {
    uint64_t marker;
    ThreadId thread;
    int64_t queued_ns;
  };

  struct StreamStep {
    int64_t index = 0;
    std::array<std::optional<StepPoint>, 4> points;
  };

  void cancel_launch(uint32_t writer);
  void add_data(const format::DataPiece& piece, const Origin& origin);
  void finish_tasks();
  void finish_task(const format::TaskRecord& record, format::ByteReader& rest, int64_t monotonic_ns);
  void skip_untimed_task(format::ByteReader in, uint32_t backend);
  Opening* find_opening(format::DeviceOpening opening);
  Launch* launch_of(uint32_t backend, uint64_t id, int64_t start_ns);
  TaskNode node_of(const format::TaskRecord& record, int64_t monotonic_ns, Launch* launch, int64_t error_ns);
  std::optional<StepRow> step_row(Opening& opening, const StreamStep& step);
  void finish_steps();
  OriginId origin_row(format::SiteId site, int64_t monotonic_ns);

  TablesBuilder& builder_;
  SiteNames& sites_;
  GraphTables& graphs_;
  const TickConverter& clock_;
  Openings openings_;
  Opening* last_opening_ = nullptr;
  std::vector<Launch, BulkAllocator<Launch>> launches_;
  std::vector<format::NodeName> launched_nodes_;
  bool are_launches_sorted_ = true;
  size_t next_launch_ = 0;  // after the one that was last looked for
  // Each writer's last launch, for a cancel. That of the last writer to launch is the last of all.
  std::unordered_map<uint32_t, size_t> last_launches_;
  std::optional<uint32_t> last_writer_;
  std::unordered_map<format::SiteId, OriginId> origins_;
  // Each as counted text, as it was recorded, which takes a fifth of the memory of its fields.
  std::vector<char, BulkAllocator<char>> tasks_;
  size_t task_bytes_ = 0, task_count_ = 0;
  uint64_t guesses_ = 0;
  std::map<std::pair<format::DeviceOpening, uint64_t>, StreamStep> steps_;  // by serial
  std::unordered_map<uint64_t, uint64_t> marker_ticks_;
  std::unordered_map<uint32_t, TaggedData> partial_data_;  // by writer
};

}  // namespace opscope
