#pragma once

#include <optional>
#include <unordered_map>

#include "format/records.hpp"
#include "import/native/device_tables.hpp"
#include "import/native/site_names.hpp"
#include "import/native/span_tables.hpp"
#include "import/native/tick_converter.hpp"

namespace opscope {

// Turns the payloads of one recording's events blocks into rows. Blocks come in order; any may be missing,
// and events that come twice count once.
class EventDecoder {
 public:
  EventDecoder(TablesBuilder& builder, SiteNames& sites, GraphTables& graphs, DeviceTables& devices,
               TickConverter& clock, int64_t pid);

  // `racy` is for a copy of a live pool, where a hole in a thread's events means only that the rest came too
  // late.
  void decode(std::string_view payload, bool racy = false);
  // Blocks are left out here. A thread that does not appear again has ended in them.
  void pass_gap();
  SpanTables& spans() { return spans_; }
  // Adds the asynchronous scopes and the steps.
  void finish();

  const format::StateRecord& state() const { return state_; }
  const std::optional<format::EndRecord>& end() const { return end_; }
  void set_end(format::EndRecord end) { end_ = end; }

 private:
  struct Frame {
    format::OpenScope scope;
    ScopeId row;  // `none` for one that was too deep to be restated
  };

  struct Writer {
    uint32_t id = 0;
    ThreadId thread = ThreadId::none;
    std::vector<Frame> open;
    // Its events are known up to this position in this chunk.
    int64_t sequence = -1;
    uint32_t position = 0;
    bool sealed = true;
    bool is_before_gap = false;
  };

  struct Columns {
    format::ByteReader codes, tick_heads, tick_tails, extras;
  };

  void decode_run(const format::RunRecord& run, Columns& columns, bool racy);
  // Gives how many of the run's first events are known already, or are not wanted.
  uint32_t take_up(Writer& writer, const format::RunRecord& run, bool racy);
  void restate(Writer& writer, const format::RunRecord& run);
  void open_scope(Writer& writer, format::OpenScope scope);
  void take_site(ScopeId row, const SiteNames::Site& site);
  void close_scope(Writer& writer, uint64_t level, uint64_t ticks);
  void apply_extra(Writer& writer, format::Extra type, format::ByteReader in, uint64_t ticks);

  TablesBuilder& builder_;
  SiteNames& sites_;
  GraphTables& graphs_;
  DeviceTables& devices_;
  TickConverter& clock_;
  int64_t pid_;
  std::unordered_map<uint32_t, Writer> writers_;
  SpanTables spans_;
  bool has_gaps_ = false;
  uint64_t last_ticks_ = 0;
  format::StateRecord state_;
  std::optional<format::EndRecord> end_;
};

}  // namespace opscope
