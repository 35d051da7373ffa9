#pragma once

#include <string>

#include "analysis/durations.hpp"
#include "model/quality.hpp"
#include "report/table.hpp"

// What the answers of all verbs share.
namespace opscope {

enum class Format : uint8_t { table, json, csv };

struct Output {
  Format format = Format::table;
  Terminal terminal;
  size_t top = 0;  // the most rows in a text table; 0 means all
};

// A line for each loss and note, or nothing for a trace that is whole.
std::string quality_text(const Quality& quality, const Terminal& terminal);

// A text table, and a line that says how to see the rows that were left out.
std::string top_rows_text(const Table& table, const Output& output);

// Titled, the median and the 99th percentile show in a text table.
void add_percentile_fields(Table& table, bool titled);
void add_percentile_cells(std::vector<Cell>& row, const Percentiles& percentiles, bool known = true);

// `flops` and `flops_per_second`. The rate is over the device's time, if there is any, and else the host's.
void add_flops_fields(Table& table, bool titled);
void add_flops_cells(std::vector<Cell>& row, double flops, int64_t host_ns, int64_t device_ns);

// For a table of operators or tasks: a line that says that light mode sampled them, or nothing.
std::string sampled_text(const Quality& quality, const Terminal& terminal);
// Its sentences.
std::vector<std::string> sampling_remarks(const Quality& quality);

size_t field_index(const Table& table, std::string_view key);

// Puts the rows with the largest integer under `key` first.
void sort_descending(Table& table, std::string_view key);

}  // namespace opscope
