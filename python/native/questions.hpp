#pragma once

#include <nanobind/nanobind.h>

#include "questions/list.hpp"

// What the two ways to read a trace share: here, and on an executor's workers.
namespace opscope {

// Paths come as bytes, as not every one is valid UTF-8.
inline std::string text_of(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// A question's name and parameters.
using Asking = std::pair<std::string, Keywords>;

struct KeptAnswer {
  Answer write;
  size_t top;       // rows in its table, by default
  Quality quality;  // whose warnings follow the table
};

void bind_questions(nanobind::module_& module);
void bind_shares(nanobind::module_& module);

}  // namespace opscope
