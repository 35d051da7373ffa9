#include "model/event_columns.hpp"

namespace opscope {

[[gnu::flatten]] ScopeTable::~ScopeTable() = default;

}  // namespace opscope
