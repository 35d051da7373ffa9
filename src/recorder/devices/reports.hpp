#pragma once

#include <opscope/backend.h>

#include "format/device_records.hpp"

// What back ends report, on its way to the trace, the subscribers and the reporters. No lock may be held. All
// throw Failure.
namespace opscope::recorder {

void report_launch(uint32_t backend, uint64_t launch);
void report_task(const opscope_task& task);
void report_clock(int32_t device, format::ClockReading reading);
void report_marker(int32_t device, uint64_t marker, uint64_t ticks);
void report_loss(int32_t device, uint64_t count);
void report_data(int32_t device, const char* tag, std::string_view bytes);

}  // namespace opscope::recorder
