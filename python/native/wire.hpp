#pragma once

#include "base/error.hpp"
#include "format/bytes.hpp"
#include "model/packed/walk_fields.hpp"

// Plain results as bytes, from one process of this build to another.
namespace opscope::wire {

template <typename Value>
std::string encode(Value value) {
  struct Writer {
    std::string bytes;

    void number(int64_t given) { format::ByteWriter(bytes).signed_number(given); }
    void text(const std::string& given) { format::ByteWriter(bytes).text(given); }
    size_t length(size_t given) {
      format::ByteWriter(bytes).number(given);
      return given;
    }
  } writer;
  walk_fields(writer, value);
  return std::move(writer.bytes);
}

template <typename Value>
Value decode(std::string_view bytes) {
  struct Reader {
    format::ByteReader in;

    void number(int64_t& into) { into = in.signed_number(); }
    void text(std::string& into) { into = in.text(); }
    size_t length(size_t /*known*/) { return std::min<uint64_t>(in.number(), in.rest().size()); }
  } reader{format::ByteReader(bytes)};
  Value value{};
  walk_fields(reader, value);
  if (reader.in.overran() || !reader.in.empty())
    throw Error("a worker's answer makes no sense; install the same opscope on all workers");
  return value;
}

}  // namespace opscope::wire
