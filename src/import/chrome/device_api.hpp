#pragma once

#include <string_view>

#include "import/chrome/event.hpp"
#include "import/chrome/json_value.hpp"
#include "model/builder.hpp"

// What the producers that trace CUDA, HIP and their like have in common.
namespace opscope::chrome {

// Whether a call of this name blocks its thread until the device has caught up.
bool blocks_for_device(std::string_view call);

// A count of bytes; kUnknown if it is missing or negative.
int64_t bytes_of(JsonValue value);

// Names devices from an array of objects with "id" and "name".
void add_device_names(JsonValue properties, TablesBuilder& builder);

// The number that follows `marker` in `text`, as 14 in "Stream #14(Compute)".
std::optional<int64_t> number_after(std::string_view text, std::string_view marker);

// A kernel's grid, block, registers and shared memory, if the event has them.
void add_geometry(const Event& event, TaskId task, TablesBuilder& builder);

}  // namespace opscope::chrome
