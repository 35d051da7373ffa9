#include "recorder/step_log.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"
#include "format/trace_file.hpp"

namespace opscope::recorder {
namespace {

using format::Span;
using format::StepEnd;

constexpr size_t kRowsInABlock = 4096;

// Keeps the rows whose count is a multiple of `every`, and slow steps too if `spares_slow`.
void keep_one_in(std::vector<StepEnd>& rows, uint64_t every, uint64_t& count, bool spares_slow) {
  std::erase_if(rows, [&](const StepEnd& row) {
    return (!spares_slow || (row.span.flags & Span::kSlow) == 0) && count++ % every != 0;
  });
}

}  // namespace

StepLog::StepLog(Allowance& allowance, format::BlockMaker& maker)
    : allowance_(allowance),
      maker_(maker),
      file_(format::BlockFile::planned(concat(allowance.stem(), format::kStepsSuffix),
                                       allowance.recording_id())) {}

int StepLog::write(const ClockPair& clock) {
  std::vector<StepEnd> rows = waiting_;
  uint64_t seen = seen_;
  keep_one_in(rows, thinned_to_, seen, true);
  if (!rows.empty()) {
    std::string payload;
    append_step_rows(payload, rows, thinned_to_);
    if (const int code = allowance_.append(file_, maker_.make_definitions(clock, payload))) return code;
    ++blocks_since_thinning_;
  }
  waiting_.clear();
  seen_ = seen;
  // The rows are safe, so a failure here only puts the thinning off.
  if (file_.bytes() > allowance_.steps_bytes()) thin();
  return 0;
}

// It takes one block at a time, so memory stays small, and the old file stands until the new one is whole.
int StepLog::thin() try {
  // Where the file is mostly the headers of small blocks, joining those is enough.
  const uint64_t every = blocks_since_thinning_ * sizeof(format::BlockHeader) > file_.bytes() / 4 ? 1 : 2;
  const std::string scratch = concat(allowance_.stem(), ".new", format::kStepsSuffix);
  if (const int code = allowance_.spend(format::bytes_on_disk(file_.bytes()))) return code;
  unlink(scratch.c_str());
  format::BlockFile thinned = format::BlockFile::planned(scratch, allowance_.recording_id());
  format::TraceFile old(file_.path());
  const std::vector<format::TraceFile::Block> blocks = old.find_blocks();
  std::vector<StepEnd> kept;
  std::string payload;
  uint64_t count = 0;
  uint64_t spared = 0;
  int code = 0;
  for (size_t at = 0; at < blocks.size() && code == 0; ++at) {
    std::vector<StepEnd> rows;
    if (old.read_payload(blocks[at], payload)) {
      format::for_each_record(payload,
                              [&](format::RecordType, format::ByteReader in) { read_step_rows(in, rows); });
    }
    // A row takes about 8 bytes, and slow steps may have a quarter of the file.
    keep_one_in(rows, every, count, spared < allowance_.steps_bytes() / 32);
    spared += static_cast<uint64_t>(
        std::ranges::count_if(rows, [](const StepEnd& row) { return (row.span.flags & Span::kSlow) != 0; }));
    kept.insert(kept.end(), rows.begin(), rows.end());
    if (kept.size() < kRowsInABlock && at + 1 < blocks.size()) continue;
    payload.clear();
    append_step_rows(payload, std::exchange(kept, {}), thinned_to_ * every);
    code = thinned.append(maker_.make_definitions(blocks[at].header.contents.clock, payload));
  }
  if (code == 0 && std::rename(scratch.c_str(), file_.path().c_str()) != 0) code = errno;
  if (code != 0) {
    unlink(scratch.c_str());
    return code;
  }
  file_ = format::BlockFile(file_.path(), thinned.bytes());
  thinned_to_ *= every;
  blocks_since_thinning_ = 0;
  return 0;
} catch (const Error&) {
  return EIO;
}

}  // namespace opscope::recorder
