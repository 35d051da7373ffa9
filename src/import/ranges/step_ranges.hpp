#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/builder.hpp"

namespace opscope {

// Finds one process's steps among its NVTX or ROCTx ranges, by names such as "ProfilerStep#7", "step 7" and
// "iteration". Where several such words occur, the one that most surely means a step wins.
class StepRanges {
 public:
  void offer(std::string_view name, int64_t tid, Interval time, bool is_unfinished);
  void merge(const StepRanges& other);

  // Once all have been offered.
  void choose();
  size_t size() const { return ranges_.size(); }
  bool is_step(std::string_view name, int64_t tid, int64_t start_ns) const;
  void add_to(TablesBuilder& builder, int64_t pid) const;

 private:
  struct Range {
    Interval time;
    int64_t tid;
    std::optional<int64_t> number;
    bool is_unfinished;
    std::string name;
    size_t word;  // the lower, the surer that it names a step
  };

  void keep_best_word();

  std::vector<Range> ranges_;
};

}  // namespace opscope
