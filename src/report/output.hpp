#pragma once

#include <string>

#include "analysis/durations.hpp"
#include "model/quality.hpp"
#include "report/columns.hpp"

// What the answers of all verbs share.
namespace opscope {

enum class Format : uint8_t { table, json, csv };

struct Output {
  Format format = Format::table;
  Terminal terminal;
  size_t top = 0;  // the most rows in a text table; 0 means all
  // If there is one, it may be given the beginning of a long answer, bit by bit. The rest is returned.
  std::function<void(std::string_view)> write;
};

struct Caution {
  std::string text;
  bool is_warning = true;
};

// One for each loss and note, and none for a trace that is whole. The terminal and the page both show these.
std::vector<Caution> cautions_of(const Quality& quality, size_t most_notes);
// A line for each.
std::string quality_text(const Quality& quality, const Terminal& terminal);

// A text table, and a line that says how to see the rows that were left out.
std::string top_rows_text(const Table& table, const Output& output);
// That line, if any.
std::string more_rows_text(size_t all_rows, const Output& output);

// For a table of operators or tasks: a line that says that light mode sampled them, or nothing.
std::string sampled_text(const Quality& quality, const Terminal& terminal);
// Its sentences.
std::vector<std::string> sampling_remarks(const Quality& quality);

size_t field_index(const Table& table, std::string_view key);

// Puts the rows with the largest integer under `key` first.
void sort_descending(Table& table, std::string_view key);

}  // namespace opscope
