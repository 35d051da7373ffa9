#include "recorder/store/detail_meter.hpp"

#include <opscope/opscope.h>

#include <algorithm>
#include <utility>

#include "format/records.hpp"

namespace opscope::recorder {

bool DetailMeter::defines_detail(std::string_view definition) const {
  const uint64_t kind = format::ByteReader(definition).number();
  return kind == OPSCOPE_KIND_OP || kind == OPSCOPE_KIND_MODULE ||
         (kind == OPSCOPE_KIND_RUNTIME && counts_calls_);
}

void DetailMeter::learn_new_sites() {
  const uint32_t end = sites_.end().offset;
  for (format::ByteReader all(sites_.definitions(std::exchange(known_offset_, end), end)); !all.empty();)
    is_detail_.push_back(defines_detail(all.text()));
}

void DetailMeter::add(const format::Chunk& chunk, uint32_t first, uint32_t length) {
  namespace word = format::word;
  constexpr uint32_t kMostWords = 256;
  first = std::max<uint32_t>(first, 2 * chunk.restated);
  if (first >= length) return;
  learn_new_sites();
  uint64_t found = 0;
  uint64_t at = first;
  for (; at < std::min(length, first + kMostWords); ++at) {
    const uint64_t event = chunk.words[at];
    if (word::tag(event) == word::kBegin) {
      found += word::site(event) < is_detail_.size() && is_detail_[word::site(event)] ? 1 : 0;
    } else if (word::tag(event) != word::kEnd) {
      const uint64_t words = word::words_for(word::extra_bytes(event));
      if (word::extra_type(event) == format::Extra::describe && at + words < length) {
        format::ByteReader in(
            {reinterpret_cast<const char*>(chunk.words + at + 1), word::extra_bytes(event)});
        const std::string_view definition = format::read_label(in).inline_site;
        found += !definition.empty() && defines_detail(definition) ? 1 : 0;
      }
      at += words;
    }
  }
  events_ += found * (length - first) / (at - first);
}

}  // namespace opscope::recorder
