#pragma once

#include "analysis/diff/diff.hpp"
#include "report/json.hpp"
#include "report/output.hpp"

namespace opscope {

struct Diff {
  DiffResult result;
  DiffOptions options;
  std::string base_title, new_title;
};

std::string report_diff(const Diff& diff, const Output& output);
std::string diff_markdown(const Diff& diff, size_t top);
// The members of the JSON answer, with at most `most_rows` rows; 0 means all.
void put_diff(JsonAnswer& json, const Diff& diff, size_t most_rows = 0);

}  // namespace opscope
