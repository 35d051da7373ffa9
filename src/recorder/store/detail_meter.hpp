#pragma once

#include <vector>

#include "recorder/write/site_table.hpp"

namespace opscope::recorder {

// Estimates how many operators, layers and device calls have been packed, from the first events of each
// chunk, so that the threads that write them pay nothing.
class DetailMeter {
 public:
  // Device calls are no detail where light steps have them too.
  DetailMeter(const SiteTable& sites, bool counts_calls) : sites_(sites), counts_calls_(counts_calls) {}

  // Takes the chunk's words from `first`, where an event begins, as far as `length`.
  void add(const format::Chunk& chunk, uint32_t first, uint32_t length);
  uint64_t events() const { return events_; }

 private:
  void learn_new_sites();
  bool defines_detail(std::string_view definition) const;

  const SiteTable& sites_;
  bool counts_calls_;
  uint32_t known_offset_ = 0;
  std::vector<bool> is_detail_{false};  // by site
  uint64_t events_ = 0;
};

}  // namespace opscope::recorder
