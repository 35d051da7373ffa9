#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "format/device_packing.hpp"
#include "format/sketch.hpp"
#include "format/span_packing.hpp"
#include "format/trace_file.hpp"
#include "import/native/decode/span_tables.hpp"

namespace opscope {

// Where a payload came from, so that it can be read again.
struct BlockPlace {
  std::shared_ptr<const format::BlockSource> source;  // none for the pool
  format::TraceFile::Block block;
  // For a copy of a live pool, where a hole in a thread's events means only that the rest came too late.
  bool is_racy = false;
  // The part that is meant: its runs, and the bytes of each column that come before them.
  uint32_t first_run = 0, end_run = UINT32_MAX;
  std::array<uint32_t, 4> skipped_bytes{};
};

// Follows each thread through the payloads of one recording's events blocks. Blocks come in order; any may be
// missing, and events that come twice count once.
class EventWalk {
 public:
  struct Frame {
    format::OpenScope scope;
    ScopeId row;                // `none` for one that was too deep to be restated
    uint32_t ended_parent = 0;  // only a survey's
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

  EventWalk(TablesBuilder& builder, SiteNames& sites, TickConverter& clock, int64_t pid)
      : builder_(builder), sites_(sites), clock_(clock), pid_(pid), spans_(builder, sites, clock, pid) {}
  virtual ~EventWalk() = default;

  virtual void decode(std::string_view payload, const BlockPlace& place) = 0;
  // Takes only what a payload says of the recording as a whole.
  void take_state(std::string_view payload);
  // Blocks are left out here. A thread that does not appear again has ended in them.
  virtual void pass_gap();
  SpanTables& spans() { return spans_; }
  // Adds the asynchronous scopes and the steps.
  virtual void finish();

  const format::StateRecord& state() const { return state_; }
  const std::optional<format::EndRecord>& end() const { return end_; }
  void set_end(format::EndRecord end) { end_ = end; }

 protected:
  struct Columns {
    format::ByteReader codes, tick_heads, tick_tails, extras;
    format::DevicePacking devices;             // of this run
    format::SpanPacking spans;                 // and so is this
    std::optional<format::ByteReader> sketch;  // of the runs, in a payload that was unpacked no further
    std::optional<format::ByteReader> usage;
    std::vector<format::ByteReader> runs;
  };

  Columns take_columns(std::string_view payload);
  // Calls take_run(run) for each run, which gives the bytes of each column that it passed over unread, and
  // between two runs between(the rest of the block).
  template <typename TakeRun, typename Between>
  void walk(Columns& columns, BlockPlace place, TakeRun take_run, Between between);

  // Gives the run's writer, and how many of its first events are known already, or are not wanted.
  std::pair<Writer&, uint32_t> take_up(const format::RunRecord& run, bool racy);
  // Gives the ticks after so many events.
  uint64_t pass_over(Columns& columns, uint64_t ticks, uint32_t count);
  static uint64_t elapsed_ticks(char head_byte, format::ByteReader& tails) {
    const auto head = static_cast<uint8_t>(head_byte);
    return head < 0x80 ? head : (head & 0x7FU) | tails.number() << 7;
  }
  // It calls open_row(), close_row(), take_task(), take_launch() and take_extra() of `rows`.
  template <typename Rows>
  void take_event(Rows& rows, Writer& writer, uint64_t code, uint64_t& ticks, Columns& columns);
  void end_run(uint64_t ticks) { last_ticks_ = std::max(last_ticks_, ticks); }

  virtual ScopeId open_row(Writer& writer, format::OpenScope scope) = 0;
  virtual void discard_row(ScopeId row) = 0;
  // Before a scope is taken out from under those inside it.
  virtual void end_out_of_order(Writer& /*writer*/, size_t /*level*/, uint64_t /*ticks*/) {}

  TablesBuilder& builder_;
  SiteNames& sites_;
  TickConverter& clock_;
  int64_t pid_;
  std::unordered_map<uint32_t, Writer> writers_;
  SpanTables spans_;
  std::string unpacked_;  // the bytes of the extra that is being taken

 private:
  void restate(Writer& writer, const format::RunRecord& run);
  // Takes a scope out of those that are open. Gives `none`, and counts that, if it has no row.
  ScopeId take_open(Writer& writer, uint64_t level);

  bool has_gaps_ = false;
  uint64_t last_ticks_ = 0;
  format::StateRecord state_;
  std::optional<format::EndRecord> end_;
};

template <typename TakeRun, typename Between>
void EventWalk::walk(Columns& columns, BlockPlace place, TakeRun take_run, Between between) {
  const std::array readers{&columns.codes, &columns.tick_heads, &columns.tick_tails, &columns.extras};
  for (size_t at = 0; at < readers.size(); ++at) readers[at]->raw(place.skipped_bytes[at]);
  const size_t run_count = std::min<size_t>(place.end_run, columns.runs.size());
  while (place.first_run < run_count) {
    std::array<size_t, 4> left{};
    for (size_t at = 0; at < readers.size(); ++at) left[at] = readers[at]->rest().size();
    columns.devices = {};
    columns.spans = {};
    const std::array<uint32_t, 4> passed_over = take_run(format::read_run(columns.runs[place.first_run]));
    for (size_t at = 0; at < readers.size(); ++at)
      place.skipped_bytes[at] +=
          passed_over[at] + static_cast<uint32_t>(left[at] - readers[at]->rest().size());
    if (++place.first_run < run_count) between(place);
  }
}

template <typename Rows>
[[gnu::always_inline]] inline void EventWalk::take_event(Rows& rows, Writer& writer, uint64_t code,
                                                         uint64_t& ticks, Columns& columns) {
  if (code >= format::kFirstBeginCode) {
    const auto site = static_cast<format::SiteId>(code - format::kFirstBeginCode);
    const ScopeId row = rows.open_row(writer, {site, ticks});
    // Field by field: a whole one would be loaded before its parts are stored.
    Frame& frame = writer.open.emplace_back();
    frame.scope.site = site;
    frame.scope.begin_ticks = ticks;
    frame.row = row;
  } else if (code == format::kExtraCode) {
    const auto type = static_cast<format::Extra>(columns.extras.byte());
    const std::string_view bytes = columns.extras.text();
    format::ByteReader in(bytes);
    if (type == format::Extra::time) {
      ticks = in.number();
    } else if (type == format::Extra::packed_task) {
      rows.take_task(columns.devices.unpack_task(in, columns.tick_tails));
    } else if (type == format::Extra::task) {
      rows.take_task(format::split_task(bytes, unpacked_));
    } else if (type == format::Extra::packed_launch) {
      rows.take_launch(writer, columns.devices.unpack_launch(in), ticks);
    } else if (type == format::Extra::launch) {
      format::LaunchRecord launch;
      format::read_launch(in, launch);
      rows.take_launch(writer, launch, ticks);
    } else if (format::SpanPacking::is_packed(type)) {
      const format::Extra plain = columns.spans.unpack(type, bytes, ticks, unpacked_);
      rows.take_extra(writer, plain, unpacked_, ticks);
    } else if (type != format::Extra::end_inner) {
      rows.take_extra(writer, type, bytes, ticks);
    } else {
      const uint64_t level = in.number(), end_ticks = ticks - std::min(ticks, in.number());
      if (level < writer.open.size() && level + 1 < writer.open.size())
        end_out_of_order(writer, level, end_ticks);
      if (const ScopeId row = take_open(writer, level); row != ScopeId::none) rows.close_row(row, end_ticks);
    }
  } else if (!writer.open.empty() && writer.open.back().row != ScopeId::none) [[likely]] {
    rows.close_row(writer.open.back().row, ticks);
    writer.open.pop_back();
  } else {
    take_open(writer, writer.open.size() - 1);
  }
}

}  // namespace opscope
