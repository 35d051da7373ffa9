#pragma once

#include "analysis/scopes/call_tree.hpp"
#include "analysis/summary.hpp"
#include "report/json.hpp"

// The data of the page's charts, each cut down to what a screen can show. One with no data puts nothing.
namespace opscope {

void put_step_bars(JsonAnswer& json, const AllSteps& steps);
void put_heat_map(JsonAnswer& json, const Summary& summary, const AllSteps& steps);
void put_flame(JsonAnswer& json, std::string_view key, const CallTree& calls);
void put_memory(JsonAnswer& json, const Summary& summary);
// A typical step and the slowest; or with no steps, the rank that has the most events.
void put_timelines(JsonAnswer& json, const Trace& trace, const AllSteps& steps);

}  // namespace opscope
