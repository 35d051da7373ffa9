#pragma once

#include <map>
#include <string>

#include "analysis/predict/dependencies.hpp"
#include "analysis/scopes/name_families.hpp"

// The critical path: going back from the last step's end, what was waited for last.
namespace opscope {

// A stretch of the path. They come in the order of time, and fill the steps after warm-up.
struct PathStretch {
  Interval time;
  std::string_view name, kind;  // they last as long as the tables
};

// Those in the window, of the steps that overlap the range. `rank` is the whole of which `tables` is a piece,
// or the same.
std::vector<PathStretch> path_stretches(const Tables& tables, const Tables& rank,
                                        Interval range = {-kTimeLimitNs, kTimeLimitNs});

enum class PathBy : uint8_t { name, op, function, kind };

struct PathResult {
  struct Row {
    int64_t path_ns = 0;
    int64_t inferred_ns = 0;  // of that, behind a dependency that the trace does not state

    void merge(const Row& other);
  };

  int32_t rank = 0;
  uint64_t steps = 0;  // 0 where the trace has none, and the path is of all of it
  std::map<std::pair<std::string, std::string>, Row> rows;  // by name and kind
  LargeFamilies families;

  void merge(const PathResult& later);
};

PathResult analyse_path(const Tables& tables, const Tables& rank, PathBy by);
PathResult path_of_first_rank(const Trace& trace, PathBy by);

// The name of the time that a link of this type stands for, if it is no work.
std::string_view gap_name(LinkType type);
inline constexpr std::string_view kOutsideScopes = "(outside any scope)";

}  // namespace opscope
