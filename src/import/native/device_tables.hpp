#pragma once

#include <map>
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
    format::LaunchRecord record;
    ScopeId scope;
    ThreadId thread;
    int64_t time_ns;
    bool has_task = false;
    bool is_cancelled = false;
  };

  struct Task {
    format::TaskRecord record;
    StringId name;
    uint32_t first_counter, counter_count;
    int64_t start_ns = 0;  // on CLOCK_MONOTONIC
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

  void add_task(format::ByteReader in);
  void add_data(const format::DataPiece& piece, const Origin& origin);
  void finish_tasks();
  void finish_task(const Task& task, Opening& opening);
  Launch* launch_of(uint32_t backend, uint64_t id, int64_t start_ns);
  std::optional<StepRow> step_row(Opening& opening, const StreamStep& step);
  void finish_steps();
  OriginId origin_row(format::SiteId site, int64_t monotonic_ns);

  TablesBuilder& builder_;
  SiteNames& sites_;
  GraphTables& graphs_;
  const TickConverter& clock_;
  Openings openings_;
  std::vector<Launch> launches_;
  SearchHint launch_hint_;
  std::unordered_map<uint32_t, size_t> last_launches_;  // by writer
  std::unordered_map<format::SiteId, OriginId> origins_;
  std::vector<Task> tasks_;
  uint64_t guesses_ = 0;
  std::vector<std::pair<StringId, double>> counters_;
  std::map<std::pair<format::DeviceOpening, uint64_t>, StreamStep> steps_;  // by serial
  std::unordered_map<uint64_t, uint64_t> marker_ticks_;
  std::unordered_map<uint32_t, TaggedData> partial_data_;  // by writer
};

}  // namespace opscope
