#pragma once

#include "analysis/status.hpp"
#include "report/json.hpp"
#include "report/output.hpp"

// The stacks that `status` shows.
namespace opscope {

// As "waiting for a lock in `flush` (train.py:41)", by its innermost own code. Empty if it has no stack.
std::string whereabouts_text(const ProcessStatus& process, const ProcessStatus::Thread& thread);

// Each stack once, with the ranks that have a thread in it.
std::string shared_stacks_text(const StatusResult& status, const Output& output);
void put_shared_stacks(JsonAnswer& json, const StatusResult& status);

}  // namespace opscope
