#pragma once

#include "model/tables.hpp"

namespace opscope {

// Makes a row for each `communication` scope that has a group and a sequence number, and gives it the task
// that it launched. Where there are none, the scopes that PyTorch's back ends make, such as
// "gloo:all_reduce", stand in.
void add_collective_rows(Tables& tables);

}  // namespace opscope
