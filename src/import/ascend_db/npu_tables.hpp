#pragma once

#include "import/database/event_source.hpp"

// An Ascend database's tables of events, and what their rows become.
namespace opscope::ascend_db {

// `rank` holds unless the database states one.
std::shared_ptr<const database::EventSource> open_source(database::Connection& connection,
                                                         std::optional<int32_t> rank);

}  // namespace opscope::ascend_db
