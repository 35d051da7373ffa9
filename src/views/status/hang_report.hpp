#pragma once

#include "analysis/status.hpp"
#include "report/json.hpp"
#include "report/output.hpp"

// What `status` says of flight-recorder dumps.
namespace opscope {

std::string dumped_verdict_text(const Verdict& verdict, const StatusResult& status);
// Into the verdict's object, which is open.
void put_dumped_verdict(JsonAnswer& json, const Verdict& verdict);

// The whole answer, but for the stacks.
std::string hang_text(const StatusResult& status, const Output& output);

}  // namespace opscope
