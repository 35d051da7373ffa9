#include "import/native/decode/event_walk.hpp"

#include <algorithm>

namespace opscope {

using format::ByteReader;
using format::RecordType;
using format::RunRecord;

// Above the recorder's own limit.
constexpr uint32_t kMostDepth = 1 << 16;

EventWalk::Columns EventWalk::take_columns(std::string_view payload) {
  Columns columns;
  format::for_each_record(payload, [&](RecordType type, ByteReader in) {
    if (type == RecordType::run) columns.runs.push_back(in);
    if (type == RecordType::codes) columns.codes = in;
    if (type == RecordType::tick_heads) columns.tick_heads = in;
    if (type == RecordType::tick_tails) columns.tick_tails = in;
    if (type == RecordType::extras) columns.extras = in;
    if (type == RecordType::state) state_ = format::read_state(in);
    if (type == RecordType::usage) columns.usage = in;
    if (type == RecordType::end) end_ = format::read_end(in);
    if (type == RecordType::sketch) columns.sketch = format::sketches_of_runs(in);
  });
  if (!columns.codes.empty()) columns.sketch.reset();
  return columns;
}

void EventWalk::take_state(std::string_view payload) { take_columns(payload); }

void EventWalk::pass_gap() {
  has_gaps_ = true;
  for (auto& [id, writer] : writers_) writer.is_before_gap = true;
}

uint64_t EventWalk::pass_over(Columns& columns, uint64_t ticks, uint32_t count) {
  for (const char head : columns.tick_heads.raw(count)) {
    ticks += elapsed_ticks(head, columns.tick_tails);
    if (columns.codes.number() != format::kExtraCode) continue;
    const auto type = static_cast<format::Extra>(columns.extras.byte());
    ByteReader in(columns.extras.text());
    if (type == format::Extra::time) ticks = in.number();
    if (type == format::Extra::packed_task) columns.devices.unpack_task(in, columns.tick_tails);
    if (type == format::Extra::packed_launch) columns.devices.unpack_launch(in);
    if (format::SpanPacking::is_packed(type)) columns.spans.unpack(type, in.rest(), ticks, unpacked_);
  }
  return ticks;
}

ScopeId EventWalk::take_open(Writer& writer, uint64_t level) {
  const ScopeId row = level < writer.open.size() ? writer.open[level].row : ScopeId::none;
  if (level < writer.open.size()) writer.open.erase(writer.open.begin() + static_cast<ptrdiff_t>(level));
  if (row == ScopeId::none) builder_.quality().skip("begin-lost");
  return row;
}

std::pair<EventWalk::Writer&, uint32_t> EventWalk::take_up(const RunRecord& run, bool racy) {
  Writer& writer = writers_[run.writer];
  writer.id = run.writer;
  const bool same_chunk = run.sequence == writer.sequence;
  const bool restarts =
      (run.flags & RunRecord::kSnapshot) != 0 || ((run.flags & RunRecord::kAfterGap) != 0 && !same_chunk);
  const bool follows = same_chunk ? run.first <= writer.position
                                  : run.sequence == writer.sequence + 1 && writer.sealed && run.first == 0;
  if (run.sequence < writer.sequence || (racy && !follows && !restarts)) return {writer, run.count};

  writer.is_before_gap = false;
  writer.thread = builder_.thread(pid_, run.tid);
  if (!run.thread_name.empty())
    builder_.tables().threads[writer.thread].name = builder_.intern(run.thread_name);
  if (restarts || !follows) restate(writer, run);
  const uint32_t known = same_chunk && follows ? writer.position - run.first : 0;
  writer.sealed =
      (same_chunk && writer.sealed) || (run.flags & (RunRecord::kSealed | RunRecord::kSnapshot)) != 0;
  writer.sequence = run.sequence;
  writer.position = run.first + std::max(known, run.count);
  return {writer, std::min(known, run.count)};
}

// After a hole. A scope that is open no longer lost its end there, and is counted with the hole. One that is
// new lost only its begin.
void EventWalk::restate(Writer& writer, const RunRecord& run) {
  const std::vector<Frame> before = std::exchange(writer.open, {});
  auto next = before.begin();
  const auto discard_until = [&](auto last) {
    for (; next != last; ++next) {
      if (next->row != ScopeId::none) discard_row(next->row);
    }
  };
  for (const format::OpenScope& scope : run.open) {
    const auto same = std::find_if(next, before.end(), [&](const Frame& frame) {
      return frame.scope.site == scope.site && frame.scope.begin_ticks == scope.begin_ticks;
    });
    discard_until(same);
    if (same == before.end()) {
      writer.open.push_back({scope, open_row(writer, scope)});
    } else {
      writer.open.push_back(*next++);
    }
  }
  discard_until(before.end());
  writer.open.resize(std::min(run.depth, kMostDepth), {{}, ScopeId::none});
}

void EventWalk::finish() {
  for (auto& [id, writer] : writers_) {
    if (writer.is_before_gap) restate(writer, {});
  }
  using How = format::EndRecord::How;
  spans_.finish({.open_spans = state_.open_spans,
                 .ends_lost = has_gaps_ || state_.dropped[index_of(format::DropCause::pool_full)] > 0 ||
                              builder_.quality().skipped() > 0,
                 .by_choice = end_ && (end_->how == How::stopped || end_->how == How::exited),
                 .last_ticks = std::max(last_ticks_, state_.complete_ticks)});
}

}  // namespace opscope
