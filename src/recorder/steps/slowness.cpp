#include "recorder/steps/slowness.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace opscope::recorder {

namespace word = format::word;

bool SlownessJudge::is_slow(format::SiteId name, int64_t duration_ns) {
  constexpr uint64_t kLeastCount = 5;
  constexpr size_t kMostNames = 256;
  if (threshold_.multiple == 0) return duration_ns > threshold_.duration_ns;
  // Names that hold a request's number would never recur, so beyond a limit they are judged together.
  Recent& recent = recent_[recent_.size() < kMostNames || recent_.contains(name) ? name : 0];
  const bool slow =
      recent.count >= kLeastCount &&
      static_cast<double>(duration_ns) > threshold_.multiple * static_cast<double>(recent.median_ns);
  recent.durations_ns[recent.count++ % recent.durations_ns.size()] = duration_ns;
  if (recent.count < recent.durations_ns.size() || recent.count % 8 == 0) {
    auto sorted = recent.durations_ns;
    const auto count = static_cast<ptrdiff_t>(std::min<uint64_t>(recent.count, sorted.size()));
    std::nth_element(sorted.begin(), sorted.begin() + count / 2, sorted.begin() + count);
    recent.median_ns = sorted[static_cast<size_t>(count / 2)];
  }
  return slow;
}

void SlowScopes::learn_new_sites() {
  const uint32_t end = sites_.end().offset;
  for (format::ByteReader all(sites_.definitions(std::exchange(known_offset_, end), end)); !all.empty();) {
    format::ByteReader site(all.text());
    site.number();
    const std::string_view name = site.text();
    const auto id = static_cast<format::SiteId>(names_.size());
    if (name.empty() || !matches_glob(glob_, name)) {
      names_.push_back(0);
      continue;
    }
    // "request 17" and "request 18" are judged together.
    names_.push_back(
        first_sites_.try_emplace(name.substr(0, name.find_first_of("0123456789")), id).first->second);
  }
}

void SlowScopes::scan(const format::Chunk& chunk, uint32_t length, uint32_t first, double ns_per_tick) {
  learn_new_sites();
  std::vector<format::OpenScope> open(chunk.depth);
  const uint64_t* at = chunk.words;
  for (uint32_t level = 0; level < chunk.restated; ++level, at += 2)
    open[level] = {static_cast<format::SiteId>(at[0]), at[1]};
  uint64_t ticks = chunk.ticks;
  for (uint32_t position = 0; at < chunk.words + length; ++position, ++at) {
    const auto ended = [&](format::OpenScope scope) {
      const format::SiteId name = scope.site < names_.size() ? names_[scope.site] : 0;
      if (name == 0 || position < first) return;
      const auto duration_ns =
          static_cast<int64_t>(static_cast<double>(ticks - scope.begin_ticks) * ns_per_tick);
      if (judge_.is_slow(name, duration_ns)) found_(scope.begin_ticks, ticks);
    };
    const auto close = [&](uint64_t level) {
      if (level >= open.size()) return;
      ended(open[level]);
      open.erase(open.begin() + static_cast<ptrdiff_t>(level));
    };
    ticks += word::ticks(*at);
    if (word::tag(*at) == word::kBegin) {
      open.push_back({word::site(*at), ticks});
    } else if (word::tag(*at) == word::kEnd) {
      close(open.size() - 1);
    } else {
      const format::Extra type = word::extra_type(*at);
      format::ByteReader in({reinterpret_cast<const char*>(at + 1), word::extra_bytes(*at)});
      at += word::words_for(in.rest().size());
      if (type == format::Extra::time) ticks = in.number();
      if (type == format::Extra::end_inner) close(in.number());
      if (type != format::Extra::span_end) continue;
      if (const format::Span span = read_span(in); span.flags == 0) ended({span.site, span.begin_ticks});
    }
  }
}

}  // namespace opscope::recorder
