#pragma once

#include "import/database/event_source.hpp"

// The database that rocprofv3 writes by default.
namespace opscope::rocprof {

bool is_rocpd(const database::DatabaseFile& file);
std::shared_ptr<const database::EventSource> open_rocpd(database::Connection& connection);

}  // namespace opscope::rocprof
