#pragma once

#include "import/native/decode/event_walk.hpp"
#include "import/native/decode/recording_tables.hpp"
#include "import/native/decode/sample_rows.hpp"
#include "import/native/decode/usual_events.hpp"

namespace opscope {

// Turns a recording's events into rows.
class EventDecoder final : public EventWalk {
 public:
  EventDecoder(RecordingTables& tables, int64_t pid)
      : EventWalk(tables.builder, tables.sites, tables.clock, pid),
        graphs_(tables.graphs),
        devices_(tables.devices),
        samples_(tables.builder, tables.sites, pid) {}

  void reserve(size_t scopes);
  void decode(std::string_view payload, const BlockPlace& place) override;

  // For a reader that enters the recording in the middle.
  std::unordered_map<uint32_t, Writer>& writers() { return writers_; }
  ScopeId open_row(Writer& writer, format::OpenScope scope) override;
  void close_row(ScopeId row, uint64_t ticks);
  // For an extra that says something of the innermost scope. False for any other.
  void describe_row(ScopeId row, format::Extra type, std::string_view bytes);
  void take_task(const format::SplitTask& task) { devices_.tasks().add(task); }
  void take_launch(const Writer& writer, const format::LaunchRecord& launch, uint64_t ticks);
  void take_extra(Writer& writer, format::Extra type, std::string_view bytes, uint64_t ticks);

 private:
  void discard_row(ScopeId row) override { builder_.discard_scope(row); }
  void take_site(ScopeId row, const SiteNames::Site& site);
  // Stops after the code and ticks of an event that needs take_event(), and gives that code.
  std::optional<uint64_t> take_usual_events(Writer& writer, std::string_view& tick_heads, uint64_t& run_ticks,
                                            Columns& columns);
  void keep_open(Writer& writer);
  void take_set_aside(const Writer& writer, format::DevicePacking& of_run);
  bool take_usual_extra(const Writer& writer, ScopeId scope, Columns& columns, uint64_t ticks,
                        int64_t time_ns);
  void take_other_extra(format::Extra type, std::string_view bytes, const HostPlace& origin, uint64_t ticks);
  void take_packed_span(format::Extra type, std::string_view bytes, Columns& columns, uint64_t ticks);
  void take_run(const format::RunRecord& run, Columns& columns, bool racy);
  void set_spare_rows(size_t count);

  size_t spare_rows_ = 0;  // at the end of the scopes during a block, with only their flags set
  UsualEvents usual_;
  // The room that it writes to.
  std::vector<UsualEvents::Launch, BulkAllocator<UsualEvents::Launch>> launches_;
  std::vector<UsualEvents::Task, BulkAllocator<UsualEvents::Task>> tasks_;
  GraphTables& graphs_;
  DeviceTables& devices_;
  SampleRows samples_;
};

}  // namespace opscope
