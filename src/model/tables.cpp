#include "model/tables.hpp"

namespace opscope {

[[gnu::flatten]] ScopeTable::~ScopeTable() = default;

}  // namespace opscope
