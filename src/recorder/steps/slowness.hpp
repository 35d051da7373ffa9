#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "recorder/write/site_table.hpp"

namespace opscope::recorder {

// Tells a slow step or scope from the others of its name.
class SlownessJudge {
 public:
  explicit SlownessJudge(Threshold threshold) : threshold_(threshold) {}
  bool is_slow(format::SiteId name, int64_t duration_ns);

 private:
  struct Recent {
    std::array<int64_t, 63> durations_ns{};
    uint64_t count = 0;
    int64_t median_ns = 0;
  };

  Threshold threshold_;
  std::map<format::SiteId, Recent> recent_;
};

// Looks for slow scopes of some names in the chunks that are packed, so that the threads that write them pay
// nothing.
class SlowScopes {
 public:
  using Found = std::function<void(uint64_t begin_ticks, uint64_t end_ticks)>;

  SlowScopes(std::string glob, Threshold threshold, const SiteTable& sites, Found found)
      : glob_(std::move(glob)), judge_(threshold), sites_(sites), found_(std::move(found)) {}

  // Takes the events from position `first` on, as far as word `length`.
  void scan(const format::Chunk& chunk, uint32_t length, uint32_t first, double ns_per_tick);

 private:
  void learn_new_sites();

  std::string glob_;
  SlownessJudge judge_;
  const SiteTable& sites_;
  Found found_;
  uint32_t known_offset_ = 0;
  std::map<std::string_view, format::SiteId> first_sites_;  // by name
  std::vector<format::SiteId> names_{0};  // for each site, the first of its name, or 0 if that does not match
};

}  // namespace opscope::recorder
