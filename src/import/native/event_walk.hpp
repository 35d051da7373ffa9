#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "format/records.hpp"
#include "format/trace_file.hpp"
#include "import/native/span_tables.hpp"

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
  // Calls the functions open_row(), close_row() and take_extra() of `self`, whose class is final.
  // Between two runs it calls between(the rest of the block).
  template <typename Self, typename Between>
  void walk(Self& self, std::string_view payload, BlockPlace place, Between between);

  virtual ScopeId open_row(Writer& writer, format::OpenScope scope) = 0;
  virtual void discard_row(ScopeId row) = 0;

  TablesBuilder& builder_;
  SiteNames& sites_;
  TickConverter& clock_;
  int64_t pid_;
  std::unordered_map<uint32_t, Writer> writers_;
  SpanTables spans_;

 private:
  struct Columns {
    format::ByteReader codes, tick_heads, tick_tails, extras;
    std::vector<format::ByteReader> runs;
  };

  Columns take_columns(std::string_view payload);
  // Gives how many of the run's first events are known already, or are not wanted.
  uint32_t take_up(Writer& writer, const format::RunRecord& run, bool racy);
  void restate(Writer& writer, const format::RunRecord& run);
  template <typename Self>
  void walk_run(Self& self, const format::RunRecord& run, Columns& columns, bool racy);

  bool has_gaps_ = false;
  uint64_t last_ticks_ = 0;
  format::StateRecord state_;
  std::optional<format::EndRecord> end_;
};

template <typename Self, typename Between>
void EventWalk::walk(Self& self, std::string_view payload, BlockPlace place, Between between) {
  Columns columns = take_columns(payload);
  const std::array readers{&columns.codes, &columns.tick_heads, &columns.tick_tails, &columns.extras};
  std::array<size_t, 4> sizes{};
  for (size_t at = 0; at < readers.size(); ++at) {
    sizes[at] = readers[at]->rest().size();
    readers[at]->raw(place.skipped_bytes[at]);
  }
  const size_t end_run = std::min<size_t>(place.end_run, columns.runs.size());
  while (place.first_run < end_run) {
    walk_run(self, format::read_run(columns.runs[place.first_run]), columns, place.is_racy);
    for (size_t at = 0; at < readers.size(); ++at)
      place.skipped_bytes[at] = static_cast<uint32_t>(sizes[at] - readers[at]->rest().size());
    if (++place.first_run < end_run) between(place);
  }
}

template <typename Self>
void EventWalk::walk_run(Self& self, const format::RunRecord& run, Columns& columns, bool racy) {
  Writer& writer = writers_[run.writer];
  writer.id = run.writer;
  const uint32_t known = take_up(writer, run, racy);
  const auto close = [&](uint64_t level, uint64_t ticks) {
    const ScopeId row = level < writer.open.size() ? writer.open[level].row : ScopeId::none;
    if (level < writer.open.size()) writer.open.erase(writer.open.begin() + static_cast<ptrdiff_t>(level));
    row != ScopeId::none ? self.close_row(row, ticks) : builder_.quality().skip("begin-lost");
  };
  // Copies, which the compiler can keep in registers.
  format::ByteReader codes = columns.codes, heads = columns.tick_heads, tails = columns.tick_tails;
  uint64_t ticks = run.ticks;
  for (uint32_t at = 0; at < run.count && !codes.empty(); ++at) {
    const uint64_t code = codes.number();
    const uint8_t head = heads.byte();
    ticks += head < 0x80 ? head : (head & 0x7FU) | tails.number() << 7;
    if (code == format::kExtraCode) {
      const auto type = static_cast<format::Extra>(columns.extras.byte());
      format::ByteReader in(columns.extras.text());
      if (type == format::Extra::time) ticks = in.number();
      if (at < known) continue;
      if (type != format::Extra::end_inner) {
        self.take_extra(writer, type, in, ticks);
        continue;
      }
      const uint64_t level = in.number();
      close(level, ticks - std::min(ticks, in.number()));
    } else if (at < known) {
      continue;
    } else if (code != format::kEndCode) {
      const format::OpenScope scope{static_cast<format::SiteId>(code - format::kFirstBeginCode), ticks};
      const ScopeId row = self.open_row(writer, scope);
      Frame& frame = writer.open.emplace_back();
      frame.scope.site = scope.site;
      frame.scope.begin_ticks = ticks;
      frame.row = row;
    } else if (!writer.open.empty() && writer.open.back().row != ScopeId::none) {
      self.close_row(writer.open.back().row, ticks);
      writer.open.pop_back();
    } else {
      close(writer.open.size() - 1, ticks);
    }
  }
  columns.codes = codes;
  columns.tick_heads = heads;
  columns.tick_tails = tails;
  last_ticks_ = std::max(last_ticks_, ticks);
}

}  // namespace opscope
