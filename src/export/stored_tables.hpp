#pragma once

#include <string>

#include "model/tables.hpp"

namespace opscope {

// Throws Error unless it ends in the suffix of converted traces.
void check_tables_name(const std::string& path);

// Writes the trace's tables as one file that opscope reads back to the same answers, whole or not at all.
// Gives its size. Throws Error.
uint64_t store_tables(const Trace& trace, const std::string& path);

}  // namespace opscope
