#include "import/native/event_decoder.hpp"

#include <algorithm>

#include "import/native/stage_rows.hpp"

namespace opscope {

using format::ByteReader;
using format::Extra;
using format::RecordType;
using format::RunRecord;

// Above the recorder's own limit.
constexpr uint32_t kMostDepth = 1 << 16;

EventDecoder::EventDecoder(TablesBuilder& builder, SiteNames& sites, GraphTables& graphs,
                           DeviceTables& devices, TickConverter& clock, int64_t pid)
    : builder_(builder),
      sites_(sites),
      graphs_(graphs),
      devices_(devices),
      clock_(clock),
      pid_(pid),
      spans_(builder, sites, clock, pid) {}

void EventDecoder::decode(std::string_view payload, bool racy) {
  Columns columns;
  std::vector<ByteReader> runs;
  format::for_each_record(payload, [&](RecordType type, ByteReader in) {
    if (type == RecordType::run) runs.push_back(in);
    if (type == RecordType::codes) columns.codes = in;
    if (type == RecordType::tick_heads) columns.tick_heads = in;
    if (type == RecordType::tick_tails) columns.tick_tails = in;
    if (type == RecordType::extras) columns.extras = in;
    if (type == RecordType::state) state_ = format::read_state(in);
    if (type == RecordType::end) end_ = format::read_end(in);
  });
  for (const ByteReader& run : runs) decode_run(format::read_run(run), columns, racy);
}

void EventDecoder::pass_gap() {
  has_gaps_ = true;
  for (auto& [id, writer] : writers_) writer.is_before_gap = true;
}

uint32_t EventDecoder::take_up(Writer& writer, const RunRecord& run, bool racy) {
  const bool same_chunk = run.sequence == writer.sequence;
  const bool restarts =
      (run.flags & RunRecord::kSnapshot) != 0 || ((run.flags & RunRecord::kAfterGap) != 0 && !same_chunk);
  const bool follows = same_chunk ? run.first <= writer.position
                                  : run.sequence == writer.sequence + 1 && writer.sealed && run.first == 0;
  if (run.sequence < writer.sequence || (racy && !follows && !restarts)) return run.count;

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
  return known;
}

// After a hole. A scope that is open no longer lost its end there, and is counted with the hole. One that is
// new lost only its begin.
void EventDecoder::restate(Writer& writer, const RunRecord& run) {
  const std::vector<Frame> before = std::exchange(writer.open, {});
  auto next = before.begin();
  const auto discard_until = [&](auto last) {
    for (; next != last; ++next) {
      if (next->row != ScopeId::none) builder_.discard_scope(next->row);
    }
  };
  for (const format::OpenScope& scope : run.open) {
    const auto same = std::find_if(next, before.end(), [&](const Frame& frame) {
      return frame.scope.site == scope.site && frame.scope.begin_ticks == scope.begin_ticks;
    });
    discard_until(same);
    if (same == before.end()) {
      open_scope(writer, scope);
    } else {
      writer.open.push_back(*next++);
    }
  }
  discard_until(before.end());
  writer.open.resize(std::min(run.depth, kMostDepth), {{}, ScopeId::none});
}

void EventDecoder::open_scope(Writer& writer, format::OpenScope scope) {
  const SiteNames::Site& site = sites_[scope.site];
  const ScopeId row =
      builder_.add_scope({.start_ns = clock_(scope.begin_ticks),
                          .name = site.name,
                          .kind = site.kind,
                          .thread = writer.thread,
                          .shape = site.shape,
                          .parent = writer.open.empty() ? ScopeId::none : writer.open.back().row,
                          .flags = {.unfinished = true}});
  writer.open.push_back({scope, row});
  if (site.node && row != ScopeId::none) take_site(row, site);
}

void EventDecoder::take_site(ScopeId row, const SiteNames::Site& site) {
  Tables& tables = builder_.tables();
  tables.scopes.name[row] = site.name;
  tables.scopes.shape[row] = site.shape;
  tables.scopes.kind[row] = site.kind;
  if (!site.node) return;
  const NodeId node = graphs_.row_of(*site.node, clock_.to_monotonic(tables.scopes.start_ns[row]));
  tables.scopes.name[row] = tables.nodes[node].name;
  tables.scopes.shape[row] = tables.nodes[node].shape;
  if (tables.nodes[node].is_collective) tables.scopes.kind[row] = ScopeKind::communication;
  tables.node_scopes.push_back({row, node});
}

void EventDecoder::close_scope(Writer& writer, uint64_t level, uint64_t ticks) {
  const ScopeId row = level < writer.open.size() ? writer.open[level].row : ScopeId::none;
  if (level < writer.open.size()) writer.open.erase(writer.open.begin() + static_cast<ptrdiff_t>(level));
  if (row == ScopeId::none) return builder_.quality().skip("begin-lost");
  ScopeTable& scopes = builder_.tables().scopes;
  scopes.end_ns[row] = std::max(clock_(ticks), scopes.start_ns[row]);
  scopes.flags[row].unfinished = false;
}

void EventDecoder::decode_run(const RunRecord& run, Columns& columns, bool racy) {
  Writer& writer = writers_[run.writer];
  writer.id = run.writer;
  const uint32_t known = take_up(writer, run, racy);
  uint64_t ticks = run.ticks;
  for (uint32_t at = 0; at < run.count && !columns.codes.empty(); ++at) {
    const uint64_t code = columns.codes.number();
    const uint8_t head = columns.tick_heads.byte();
    ticks += head < 0x80 ? head : (head & 0x7FU) | columns.tick_tails.number() << 7;
    if (code == format::kExtraCode) {
      const auto type = static_cast<Extra>(columns.extras.byte());
      ByteReader in(columns.extras.text());
      if (type == Extra::time) ticks = in.number();
      if (at >= known) apply_extra(writer, type, in, ticks);
    } else if (at < known) {
      continue;
    } else if (code == format::kEndCode) {
      close_scope(writer, writer.open.size() - 1, ticks);
    } else {
      open_scope(writer, {static_cast<format::SiteId>(code - format::kFirstBeginCode), ticks});
    }
  }
  last_ticks_ = std::max(last_ticks_, ticks);
}

void EventDecoder::apply_extra(Writer& writer, Extra type, ByteReader in, uint64_t ticks) {
  Tables& tables = builder_.tables();
  if (type == Extra::describe && !writer.open.empty() && writer.open.back().row != ScopeId::none) {
    const ScopeId row = writer.open.back().row;
    const format::Label label = format::read_label(in);
    take_site(row, sites_.resolve(label));
    sites_.add_arguments(row, label.arguments);
  } else if (type == Extra::end_inner) {
    const uint64_t level = in.number();
    close_scope(writer, level, ticks - std::min(ticks, in.number()));
  } else if (type == Extra::instant) {
    tables.instants.push_back({clock_(ticks), sites_.resolve(format::read_label(in)).name, writer.thread});
  } else if (type == Extra::counter) {
    tables.counters.push_back({clock_(ticks), sites_.resolve(format::read_label(in)).name, in.real()});
  } else if (type == Extra::span_begin || type == Extra::span_end || type == Extra::step_point) {
    spans_.add(type, in, ticks);
  } else if (type == Extra::backward_of) {
    if (!writer.open.empty())
      tables.backward_layers.push_back({writer.open.back().row, sites_.resolve(format::read_label(in)).name});
  } else if (type == Extra::allocation) {
    Allocation row{clock_(ticks), writer.thread, static_cast<int32_t>(in.signed_number())};
    row.bytes = in.signed_number();
    row.address = in.number();
    row.allocated_bytes = std::max(in.signed_number(), kUnknown);
    tables.allocations.push_back(row);
  } else if (type == Extra::stage) {
    add_stage_row(builder_, sites_, clock_, in, writer.thread, clock_(ticks));
  } else {
    const ScopeId innermost = writer.open.empty() ? ScopeId::none : writer.open.back().row;
    devices_.add(type, in, {writer.id, writer.thread, innermost, clock_(ticks)});
  }
}

void EventDecoder::finish() {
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
