#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "support/chrome_text.hpp"
#include "support/table_checks.hpp"

// Ways to write small Chrome traces.
namespace opscope::test {

// An X event. `args` is the inside of its object of arguments.
inline std::string range(std::string_view category, std::string_view name, int64_t start_us,
                         int64_t duration_us, std::string_view args = "",
                         std::string_view place = R"("pid":1,"tid":1)") {
  return fmt::format(R"({{"ph":"X","cat":"{}","name":"{}",{},"ts":{},"dur":{},"args":{{{}}}}})", category,
                     name, place, start_us, duration_us, args);
}

// `members` go before the events, each with its comma.
inline std::string trace_of(const Names& events, std::string_view members = "") {
  return fmt::format("{{{}\"traceEvents\":[\n{}\n]}}", members, fmt::join(events, ",\n"));
}

}  // namespace opscope::test
