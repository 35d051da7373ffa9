#include "format/block_encoder.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace opscope::format {
namespace {

enum ColumnName { kCodes, kTickHeads, kTickTails, kExtras };
constexpr RecordType kColumnTypes[] = {RecordType::codes, RecordType::tick_heads, RecordType::tick_tails,
                                       RecordType::extras};

// The bytes of the extra at `at`; nothing if they pass `end`.
std::optional<std::string_view> extra_at(const uint64_t* at, const uint64_t* end) {
  const size_t bytes = word::extra_bytes(*at);
  if (word::words_for(bytes) >= static_cast<size_t>(end - at)) return std::nullopt;
  return std::string_view(reinterpret_cast<const char*>(at + 1), bytes);
}

void close_scope(RunRecord& run, uint64_t level) {
  if (level >= run.depth) return;
  if (level < run.open.size()) run.open.erase(run.open.begin() + static_cast<ptrdiff_t>(level));
  --run.depth;
}

// Plays `count` events, so that `run` has the time and the open scopes that follow them.
const uint64_t* pass_over(RunRecord& run, const uint64_t* at, const uint64_t* end, uint32_t count) {
  for (; count > 0 && at < end; --count, ++at) {
    run.ticks += word::ticks(*at);
    if (word::tag(*at) == word::kBegin) {
      if (run.open.size() == run.depth++) run.open.push_back({word::site(*at), run.ticks});
    } else if (word::tag(*at) == word::kEnd) {
      close_scope(run, uint64_t{run.depth} - 1);
    } else {
      const std::optional<std::string_view> bytes = extra_at(at, end);
      if (!bytes) return end;
      if (word::extra_type(*at) == Extra::time) run.ticks = ByteReader(*bytes).number();
      if (word::extra_type(*at) == Extra::end_inner) close_scope(run, ByteReader(*bytes).number());
      at += word::words_for(bytes->size());
    }
  }
  run.open.resize(std::min(run.open.size(), kMostRestatedScopes));
  return at;
}

}  // namespace

BlockEncoder::BlockEncoder(Repeats repeats) : repeats_(repeats) {
  // A difference can take more bytes than its number did, but not as many again as the extra had.
  for (ColumnBuffer& column : columns_) column.bytes.reset(new char[2 * kMostChunks * kChunkBytes]);
  clear();
}

void BlockEncoder::clear() {
  sketch_.clear();
  records_.clear();
  for (ColumnBuffer& column : columns_) column.end = column.bytes.get();
  contents_ = {};
  steps_.clear();
  chunks_ = 0;
}

void BlockEncoder::cover_step(int64_t index) {
  contents_.first_step = std::min(contents_.first_step, index);
  contents_.last_step = std::max(contents_.last_step, index);
}

void BlockEncoder::add_extra(Extra type, std::string_view bytes, uint64_t ticks) {
  if (type == Extra::span_end) {
    ByteReader in(bytes);
    if (const Span span = read_span(in); (span.flags & Span::kStep) != 0) {
      cover_step(span.index);
      steps_.push_back({span, ticks});
    }
  }
  contents_.events += finishes_event(type) ? 1 : 0;
  char*& out = columns_[kExtras].end;
  if (type == Extra::task) {
    out = devices_.pack_task(bytes, out, columns_[kTickTails].end);
  } else if (type == Extra::launch) {
    out = devices_.pack_launch(bytes, out);
  } else if (type == Extra::span_begin || type == Extra::span_end) {
    out = spans_.pack(type, bytes, ticks, out);
  } else {
    *out++ = static_cast<char>(type);
    out = std::copy(bytes.begin(), bytes.end(), put_number(out, bytes.size()));
  }
}

uint32_t BlockEncoder::add_chunk(const Chunk& chunk, uint32_t length, bool sealed, uint32_t first) {
  const uint64_t identity = chunk.identity;
  RunRecord run{
      .writer = static_cast<uint32_t>(identity >> 32),
      .sequence = static_cast<uint32_t>(identity),
      .flags = (chunk.flags & RunRecord::kAfterGap) | (sealed ? RunRecord::kSealed : 0),
      .first = first,
      .tid = chunk.tid,
      .thread_name = std::string(chunk.thread_name, strnlen(chunk.thread_name, sizeof chunk.thread_name)),
      .ticks = chunk.ticks,
      .depth = chunk.depth};
  const uint64_t* at = chunk.words;
  const uint64_t* const end = at + std::min<size_t>(length, Chunk::kWords);
  for (; run.open.size() < chunk.restated && end - at >= 2; at += 2) {
    run.open.push_back({static_cast<SiteId>(at[0]), at[1]});
  }
  at = pass_over(run, at, end, first);

  char* codes = columns_[kCodes].end;
  char* heads = columns_[kTickHeads].end;
  char* tails = columns_[kTickTails].end;
  uint64_t ticks = run.ticks;
  uint32_t ends = 0;
  const char *const first_tail = tails, *const first_extra = columns_[kExtras].end;
  const auto put_ticks = [&](uint64_t elapsed) {
    *heads++ = static_cast<char>(elapsed < 0x80 ? elapsed : elapsed | 0x80);
    if (elapsed >= 0x80) tails = put_number(tails, elapsed >> 7);
    ticks += elapsed;
  };
  devices_ = {};
  spans_ = {};
  SketchMaker::Run sketch = sketch_.begin_run();
  for (; at < end; ++at) {
    const uint64_t event = *at;
    if (word::tag(event) == word::kEnd) {
      *codes++ = kEndCode;
      ++ends;
      put_ticks(word::ticks(event));
      sketch.end(at, ticks);
    } else if (word::tag(event) == word::kBegin) {
      codes = put_number(codes, kFirstBeginCode + word::site(event));
      put_ticks(word::ticks(event));
      sketch.begin(at, ticks);
    } else {
      const std::optional<std::string_view> bytes = extra_at(at, end);
      if (!bytes) break;
      *codes++ = kExtraCode;
      put_ticks(word::ticks(event));
      if (word::extra_type(event) == Extra::time) ticks = ByteReader(*bytes).number();
      columns_[kTickTails].end = tails;
      add_extra(word::extra_type(event), *bytes, ticks);
      tails = columns_[kTickTails].end;
      sketch_.add_extra(sketch, at, ticks);
      at += word::words_for(bytes->size());
    }
  }
  const auto advance = [&](ColumnName column, char* to) {
    return static_cast<uint32_t>(to - std::exchange(columns_[column].end, to));
  };
  run.count = advance(kTickHeads, heads);
  columns_[kTickTails].end = tails;
  sketch_.end_run(sketch, run.ticks, ticks,
                  {advance(kCodes, codes), run.count, static_cast<uint32_t>(tails - first_tail),
                   static_cast<uint32_t>(columns_[kExtras].end - first_extra)});

  append_record(records_, run);
  ++chunks_;
  contents_.events += ends;
  contents_.first_ticks = std::min(contents_.first_ticks, run.ticks);
  contents_.last_ticks = std::max(contents_.last_ticks, ticks);
  return first + run.count;
}

void BlockEncoder::add_state(const StateRecord& state) {
  for (const Span& span : state.open_spans) {
    if ((span.flags & Span::kStep) != 0) cover_step(span.index);
  }
  append_record(records_, state);
}

Payload BlockEncoder::payload() {
  size_t column_bytes = 0;
  for (const ColumnBuffer& column : columns_)
    column_bytes += static_cast<size_t>(column.end - column.bytes.get());
  for (std::string& header : column_headers_) header.clear();
  if (repeats_ == Repeats::never) sketch_.append_to(column_headers_[0], records_.size(), column_bytes);
  column_headers_[0] += records_;
  for (size_t at = 0; at < columns_.size(); ++at) {
    const std::string_view column(columns_[at].bytes.get(), columns_[at].end);
    std::string& header = column_headers_[at];
    if (!column.empty())
      ByteWriter(header).number(static_cast<uint64_t>(kColumnTypes[at])).number(column.size());
    pieces_[2 * at] = header;
    pieces_[2 * at + 1] = column;
  }
  return {.pieces = pieces_, .noise = &pieces_[2 * kTickHeads + 1]};
}

}  // namespace opscope::format
