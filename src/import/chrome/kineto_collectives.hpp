#pragma once

#include "import/chrome/event.hpp"
#include "model/builder.hpp"

// Kineto shows one collective up to three times: as a record_param_comms operator with its group and size,
// as an "nccl:" or "gloo:" range inside that, and as the kernel launched inside that.
namespace opscope::chrome {

// What the event's arguments tell of its collective.
Collective describe_collective(const Event& event, TablesBuilder& builder);

// Makes one row of the rows that show the same collective. The tables must be finished.
void merge_collectives(Tables& tables);

}  // namespace opscope::chrome
