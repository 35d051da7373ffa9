#pragma once

#include <optional>

#include "model/tables.hpp"

// What the name of a wait and the samples tell of a DataLoader's workers.
namespace opscope {

bool is_wait_for_workers(std::string_view scope_name);

// For each frame, whether it is at or under the one in which a worker makes a batch.
Column<FrameId, uint8_t> frames_that_fetch(const Tables& tables);

// The share of their time in which they made batches, if they were sampled.
std::optional<double> busy_share_of_workers(const Tables& tables, Interval range);

}  // namespace opscope
