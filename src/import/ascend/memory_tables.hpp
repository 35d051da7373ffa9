#pragma once

#include "import/csv/table.hpp"
#include "model/builder.hpp"

namespace opscope::ascend {

// operator_memory.csv: a row for each block, with the times of its allocation and release.
bool is_block_table(const csv::Header& header);
void add_blocks(csv::Table& table, int32_t device, TablesBuilder& builder);

// memory_record.csv: each allocator's totals over time.
bool is_memory_level_table(const csv::Header& header);
void add_memory_levels(csv::Table& table, TablesBuilder& builder);

}  // namespace opscope::ascend
