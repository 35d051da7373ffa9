#include "import/native/decode/sample_rows.hpp"

namespace opscope {
namespace {

constexpr uint64_t kCutFlag = 1, kFaultingFlag = 4;
constexpr uint64_t kCutSite = UINT64_MAX;
constexpr size_t kMostKnownStacks = 1 << 14;

// Negative where it is impossible.
int64_t read_microseconds_as_ns(format::ByteReader& in) {
  return std::clamp<int64_t>(in.signed_number(), -1, kTimeLimitNs / 1000) * 1000;
}

}  // namespace

FrameId SampleRows::frame(FrameId caller, uint64_t site, int32_t line) {
  const auto [known, is_new] = frames_.try_emplace({caller, site, line});
  if (!is_new) return known->second;
  const auto [file, first_line, file_hash] = sites_.function(site);
  const StringId name = site == kCutSite ? builder_.intern("(outer frames cut)") : sites_[site].name;
  return known->second = builder_.tables().frames.add({caller, name, file, first_line, line, file_hash});
}

FrameId SampleRows::read_stack(format::ByteReader in, bool is_cut) {
  const StringPool& strings = builder_.tables().strings;
  FrameId innermost = is_cut ? frame(FrameId::none, kCutSite, 0) : FrameId::none;
  format::read_list(in, [&] {
    const uint64_t site = in.number();
    // Above this, a forked worker still has the frames of its parent, which it will never go back to.
    if (strings[sites_[site].name].ends_with("_bootstrap") &&
        strings[sites_.function(site).file].ends_with("multiprocessing/process.py"))
      innermost = FrameId::none;
    innermost = frame(innermost, site, static_cast<int32_t>(in.signed_number()));
  });
  return innermost;
}

void SampleRows::add_sample(format::ByteReader in, int64_t time_ns) {
  StackSample row{time_ns, builder_.process(pid_), in.signed_number()};
  row.count = format::read_small(in);
  row.state = static_cast<ThreadState>(std::min<uint64_t>(in.number(), index_of(ThreadState::waiting)));
  const uint64_t flags = in.number();
  row.is_faulting = (flags & kFaultingFlag) != 0;
  row.duration_ns = read_microseconds_as_ns(in);
  row.cpu_ns = read_microseconds_as_ns(in);
  if (stacks_.size() > kMostKnownStacks) stacks_.clear();
  const bool is_cut = (flags & kCutFlag) != 0;
  const auto [known, is_new] = stacks_.try_emplace((is_cut ? "c" : "w") + std::string(in.rest()));
  if (is_new) known->second = read_stack(in, is_cut);
  row.frame = known->second;
  builder_.tables().samples.push_back(row);
}

void SampleRows::add_usage(format::ByteReader in, int64_t time_ns) {
  Usage row{time_ns, builder_.process(pid_)};
  for (int64_t& figure : row.figures)
    figure = static_cast<int64_t>(std::min<uint64_t>(in.number(), kTimeLimitNs)) - 1;
  builder_.tables().usage.push_back(row);
}

}  // namespace opscope
