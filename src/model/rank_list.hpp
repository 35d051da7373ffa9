#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/quality.hpp"

namespace opscope {

// Those below `world_size` that are not among `present`, which is in ascending order.
std::vector<int32_t> missing_ranks(std::span<const int32_t> present, int32_t world_size);

// "rank 2", or "ranks 0, 2-5". They are in ascending order, and a long list is cut short.
std::string ranks_text(std::span<const int32_t> ranks);

// Of "[0-3, 8]" or "[0, 1, 2, 3, 8]", in that order; none if it is no such list.
std::vector<int32_t> ranks_in_list(std::string_view list);
// The first of those forms.
std::string rank_runs(std::span<const int32_t> ranks);

// The ranks that a job has, and those that were recorded.
struct RollCall {
  std::vector<int32_t> present;
  int32_t world_size = 0;

  void merge(const RollCall& other);
  void note_missing(Quality& quality) const;
};

// Parts of a job that were converted apart each say that they lack the others.
void join_notes_of_missing_ranks(std::vector<int32_t> present, Quality& quality);

}  // namespace opscope
