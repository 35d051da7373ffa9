#pragma once

#include <map>
#include <set>

#include "import/database/event_source.hpp"
#include "import/ranges/step_ranges.hpp"

// One pass over a database's events, after which any window's rows can be found. The profilers write no
// indexes, and their rows are only roughly in the order of time.
namespace opscope::database {

// Both ends are included.
struct Span {
  int64_t first = INT64_MAX, last = INT64_MIN;

  bool is_empty() const { return first > last; }
  void add(int64_t value) { first = std::min(first, value), last = std::max(last, value); }
  void add(Span other) { first = std::min(first, other.first), last = std::max(last, other.last); }
};

// One process's events among some rows that follow each other.
struct Block {
  size_t table = 0;
  int64_t pid = 0;
  uint64_t events = 0;
  Span rows, starts, times;
  Span linked_times;  // of the events that have a key
  std::array<Span, kKeyCount> keys;
};

struct SurveyedProcess {
  std::set<int64_t> tids;
  std::optional<int32_t> first_device;  // if it has tasks
  StepRanges steps;
  Span extent;
  uint64_t events = 0;
  Quality quality;
};

struct Survey {
  std::vector<EventTable> tables;  // those that can be read, in the order in which they are
  std::vector<Block> blocks;       // by table and row
  std::map<int64_t, SurveyedProcess> processes;
  Quality quality;
};

bool has_possible_times(const EventTable& table, const Mark& mark);

Survey survey_database(const DatabaseFile& file, const EventSource& source);

}  // namespace opscope::database
