#pragma once

#include <opscope/opscope.h>

#include "base/settings.hpp"
#include "recorder/locks.hpp"

namespace opscope::recorder {

// The variables, and then what the program gave, which may be null. A bad variable costs a warning, and a bad
// option throws Failure.
Settings settings_from(const opscope_options* options);

// For a recording whose options name no job.
std::string default_job_id();

// What opscope_get_option gives.
std::string option_in_force(StateLock& lock, std::string_view key);

}  // namespace opscope::recorder
