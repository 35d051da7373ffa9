#pragma once

#include <nanobind/nanobind.h>

#include "report/answers.hpp"

// What the two ways to read a trace share: here, and on an executor's workers.
namespace opscope {

// Paths come as bytes, as not every one is valid UTF-8.
inline std::string text_of(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// A verb and its arguments, which the package has checked.
Question question_of(const std::vector<std::string>& words);

Output output_for(bool as_json, size_t top);
// A table is followed by the trace's warnings.
std::string with_warnings(const std::string& answer, const Quality& quality, const Output& output);

void bind_shares(nanobind::module_& module);

}  // namespace opscope
