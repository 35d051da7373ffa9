#pragma once

#include "import/database/event_source.hpp"
#include "import/nsight/session.hpp"

// An export's tables of events, and what their rows become.
namespace opscope::nsight {

std::vector<database::EventTable> event_tables();
bool mark_row(const Session& session, const database::EventTable& table, const database::Row& row,
              database::Mark& mark);
std::unique_ptr<database::PieceReader> piece_reader(const Session& session, TablesBuilder& builder);

}  // namespace opscope::nsight
