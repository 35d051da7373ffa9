#pragma once

#include "format/records.hpp"

namespace opscope::format {

// In a block, a span's id, index and begin are differences from what came before it in its run. One step's
// extras are then like the next one's, and cost next to nothing to store. One of these packs a run, or
// unpacks it.
class SpanPacking {
 public:
  static bool is_packed(Extra type) {
    return type == Extra::packed_span_begin || type == Extra::packed_span_end;
  }

  // Writes a whole extra, with its type and its length.
  char* pack(Extra type, std::string_view bytes, uint64_t ticks, char* out);
  // Gives the plain type, and puts the plain bytes in `buffer`.
  Extra unpack(Extra type, std::string_view bytes, uint64_t ticks, std::string& buffer);

 private:
  Span last_;
};

}  // namespace opscope::format
