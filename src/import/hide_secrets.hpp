#pragma once

#include "model/tables.hpp"

namespace opscope {

// Takes what may be secret out of the names of processes and, in another profiler's trace, out of the
// arguments of scopes. The old texts leave the string pool too, as `convert` stores all of that.
void hide_secrets(Tables& tables);

}  // namespace opscope
