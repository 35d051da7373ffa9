#include "recorder/store/ring.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "format/file_names.hpp"
#include "format/trace_file.hpp"

namespace opscope::recorder {
namespace {

format::BlockFile planned_part(const Allowance& allowance, uint32_t part, std::string_view suffix) {
  return format::BlockFile::planned(format::part_path(allowance.stem(), part, suffix),
                                    allowance.recording_id(), part);
}

// Serials wrap around.
bool is_after(uint32_t serial, uint32_t other) { return static_cast<int32_t>(serial - other) > 0; }

}  // namespace

Ring::Ring(Allowance& allowance, format::BlockMaker& maker, uint32_t first_serial)
    : allowance_(allowance),
      maker_(maker),
      steps_(allowance, maker),
      file_(planned_part(allowance, part_, format::kRingSuffix)),
      next_serial_(first_serial) {}

void Ring::carry_over(const format::StepEnd& step, const ClockPair& now) {
  steps_.add({&step, 1});
  steps_.write(now);
}

bool Ring::is_due(const ClockPair& now) const {
  return file_.bytes() >= allowance_.portion_bytes() ||
         (file_.bytes() > 0 && now.monotonic_ns - begun_ns_ >= allowance_.limits().keep_ns / 8);
}

int Ring::turn(const ClockPair& now) {
  if (const int code = steps_.write(now)) return code;
  file_ = planned_part(allowance_, ++part_, format::kRingSuffix);
  if (std::exchange(has_work_, false)) last_part_with_work_ = part_ - 1;
  // One file with only samples says that the program is idle. Without a turn, a pause would say so.
  if (last_part_with_work_ != 0 && last_part_with_work_ + 1 < part_)
    allowance_.set_idle_from_part(last_part_with_work_ + 1);
  return 0;
}

void Ring::note_work() {
  has_work_ = true;
  allowance_.set_idle_from_part(std::nullopt);
}

int Ring::append(const format::BlockContents& contents, format::BlockEncoder& encoder, uint64_t events_before,
                 uint64_t complete_ticks) {
  const bool is_first = file_.bytes() == 0;
  const std::string_view block = maker_.make(contents, encoder.payload(), events_before, next_serial_);
  if (const int code = allowance_.append(file_, block)) return code;
  steps_.add(encoder.steps());
  // By that file, rotation tells a rank from a helper.
  if (!steps_.has_file() || writes_steps_at_once_) steps_.write(contents.clock);
  if (keep_until_ticks_ != 0) copy_to_kept(block, next_serial_);
  if (complete_ticks >= keep_until_ticks_) keep_until_ticks_ = 0;
  ++next_serial_;
  if (is_first) {
    begun_ns_ = contents.clock.monotonic_ns;
    // Under a cap, what is too old goes whenever the allowance is renewed, but that may be seldom.
    if (allowance_.limits().keep_ns != INT64_MAX) allowance_.renew();
  }
  return 0;
}

// A copy that finds no room is given up: the block itself is safe, and the reader sees the gap.
void Ring::copy_to_kept(std::string_view block, uint32_t serial) {
  if (!kept_ || serial != last_kept_serial_ + 1 || kept_->bytes() >= allowance_.portion_bytes()) {
    kept_ = planned_part(allowance_, ++kept_part_, format::kKeptSuffix);
    if (!allowance_.limits().has_cap()) allowance_.renew();
  }
  if (allowance_.append(*kept_, block) == 0) last_kept_serial_ = serial;
}

void Ring::keep(uint64_t from_ticks, uint64_t until_ticks) {
  keep_until_ticks_ = std::max(keep_until_ticks_, until_ticks);
  // From the newest back to one that was written before the stretch began. The files stay open, as making
  // room for the copies may remove them.
  constexpr size_t kMostFiles = 32;
  std::vector<format::TraceFile> files;
  std::vector<std::pair<size_t, format::TraceFile::Block>> wanted;
  uint64_t bytes = 0;
  bool is_enough = false;
  try {
    for (uint32_t part = part_ - (file_.bytes() == 0 ? 1 : 0);
         part > 0 && !is_enough && files.size() < kMostFiles; --part) {
      std::vector<format::TraceFile::Block> blocks =
          files.emplace_back(format::part_path(allowance_.stem(), part, format::kRingSuffix)).find_blocks();
      for (; !blocks.empty() && !is_enough; blocks.pop_back()) {
        const format::BlockHeader& header = blocks.back().header;
        bytes += header.stored_bytes;
        const bool is_wanted =
            is_after(header.serial, last_kept_serial_) && bytes <= allowance_.limits().kept_bytes() / 2;
        if (is_wanted) wanted.emplace_back(files.size() - 1, blocks.back());
        is_enough = !is_wanted || header.contents.clock.ticks <= from_ticks;
      }
    }
  } catch (const Error&) {
    // That file has been rotated away.
  }
  std::string copy;
  for (; !wanted.empty(); wanted.pop_back()) {
    const auto& [file, block] = wanted.back();
    if (files[file].read_block(block, copy)) copy_to_kept(copy, block.header.serial);
  }
}

}  // namespace opscope::recorder
