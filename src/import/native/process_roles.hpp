#pragma once

#include <span>

#include "import/native/recording_reader.hpp"
#include "model/rank_list.hpp"

namespace opscope {

// Decides from the family tree which recordings are ranks, helpers and launchers, gives helpers and launchers
// a rank, and judges whose unclean end makes the trace incomplete.
void assign_roles(std::span<ReadRecording> recordings);

// Once the roles are known.
RollCall call_roll(std::span<const ReadRecording> recordings);

}  // namespace opscope
