#include "format/span_packing.hpp"

#include <algorithm>

namespace opscope::format {

char* SpanPacking::pack(Extra type, std::string_view bytes, uint64_t ticks, char* out) {
  const auto change = [](uint64_t value, uint64_t before) {
    return zigzag(static_cast<int64_t>(value - before));
  };
  const bool begins = type == Extra::span_begin;
  ByteReader in(bytes);
  const Span span = read_span(in);
  char head[6 * kMostNumberBytes];
  char* end = head;
  for (const uint64_t number :
       {change(span.id, last_.id), uint64_t{span.flags}, uint64_t{span.site}, zigzag(span.tid),
        change(static_cast<uint64_t>(span.index), static_cast<uint64_t>(last_.index)),
        change(span.begin_ticks, begins ? ticks : last_.begin_ticks)})
    end = put_number(end, number);
  last_ = span;
  *out++ = static_cast<char>(begins ? Extra::packed_span_begin : Extra::packed_span_end);
  out = std::copy(head, end, put_number(out, static_cast<size_t>(end - head) + in.rest().size()));
  return std::ranges::copy(in.rest(), out).out;
}

Extra SpanPacking::unpack(Extra type, std::string_view bytes, uint64_t ticks, std::string& buffer) {
  const bool begins = type == Extra::packed_span_begin;
  ByteReader in(bytes);
  const auto changed = [&](uint64_t before) { return before + static_cast<uint64_t>(in.signed_number()); };
  last_ = {changed(last_.id),
           read_small(in),
           read_small(in),
           in.signed_number(),
           static_cast<int64_t>(changed(static_cast<uint64_t>(last_.index))),
           changed(begins ? ticks : last_.begin_ticks)};
  buffer.clear();
  ByteWriter out(buffer);
  write(out, last_);
  out.raw(in.rest());
  return begins ? Extra::span_begin : Extra::span_end;
}

}  // namespace opscope::format
