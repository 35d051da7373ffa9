#pragma once

#include "import/database/survey.hpp"

// Which of a rank's blocks a window needs.
namespace opscope::database {

// Those with an event that touches the window, those with the tasks and launches of these, and those with
// the scopes around such a launch. They keep their order.
std::vector<const Block*> blocks_for(Window window, std::span<const Block> blocks,
                                     std::span<const EventTable> tables);

// Where the blocks' events lie, for an outline.
std::vector<Stretch> stretches_of(std::span<const Block> blocks, std::span<const EventTable> tables,
                                  int64_t end_ns);

}  // namespace opscope::database
