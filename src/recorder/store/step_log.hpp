#pragma once

#include "format/step_file.hpp"
#include "recorder/store/allowance.hpp"

namespace opscope::recorder {

// Flight mode's row for every step. When the file outgrows its share, every other row goes, but for slow
// steps.
class StepLog {
 public:
  StepLog(Allowance& allowance, format::BlockMaker& maker);

  void add(std::span<const format::StepEnd> steps) {
    waiting_.insert(waiting_.end(), steps.begin(), steps.end());
  }
  bool has_file() const { return file_.bytes() > 0; }
  // Gives 0 or an errno. After a failure the rows still wait.
  int write(const ClockPair& clock);
  // Shares shrink with each restart, and an attempt that has ended cannot thin its own file.
  void thin_a_dead_recordings();

 private:
  std::optional<format::ThinnedFile> thin(const std::string& path, uint64_t bytes);

  Allowance& allowance_;
  format::BlockMaker& maker_;
  format::BlockFile file_;
  std::vector<format::StepEnd> waiting_;
  uint64_t thinned_to_ = 1;
  uint64_t seen_ = 0;
};

}  // namespace opscope::recorder
