#include "recorder/store/step_log.hpp"

#include "base/text.hpp"

namespace opscope::recorder {

StepLog::StepLog(Allowance& allowance, format::BlockMaker& maker)
    : allowance_(allowance),
      maker_(maker),
      file_(format::BlockFile::planned(concat(allowance.stem(), format::kStepsSuffix),
                                       allowance.recording_id())) {}

int StepLog::write(const ClockPair& clock) {
  std::vector<format::StepEnd> rows = waiting_;
  uint64_t seen = seen_;
  format::keep_one_in(rows, thinned_to_, seen, true);
  if (!rows.empty()) {
    std::string payload;
    append_step_rows(payload, rows, thinned_to_);
    if (const int code = allowance_.append(file_, maker_.make_definitions(clock, payload))) return code;
  }
  waiting_.clear();
  seen_ = seen;
  // The rows are safe, so a failure here only puts the thinning off.
  if (file_.bytes() <= allowance_.steps_bytes()) return 0;
  if (const std::optional<format::ThinnedFile> thinned = thin(file_.path(), file_.bytes())) {
    file_ = format::BlockFile(file_.path(), thinned->bytes);
    thinned_to_ = thinned->thinned_to;
  }
  return 0;
}

void StepLog::thin_a_dead_recordings() {
  if (const std::optional<format::OvergrownSteps> file = allowance_.take_overgrown_steps())
    thin(file->path, file->bytes);
}

std::optional<format::ThinnedFile> StepLog::thin(const std::string& path, uint64_t bytes) {
  if (allowance_.spend(format::bytes_on_disk(bytes)) != 0) return std::nullopt;
  return format::thin_step_file(path, concat(allowance_.stem(), ".new", format::kStepsSuffix),
                                allowance_.steps_bytes(), maker_);
}

}  // namespace opscope::recorder
