#include "format/step_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "format/trace_file.hpp"

namespace opscope::format {
namespace {

constexpr size_t kRowsInABlock = 4096;

bool is_slow(const StepEnd& row) { return (row.span.flags & Span::kSlow) != 0; }

// It takes one block at a time, so memory stays small.
std::optional<ThinnedFile> write_thinned(const std::string& path, const std::string& scratch_path,
                                         uint64_t share_bytes, BlockMaker& maker) try {
  TraceFile old(path);
  const std::optional<uint64_t> recording_id = old.recording_id();
  const std::vector<TraceFile::Block> blocks = old.find_blocks();
  if (!recording_id || blocks.empty()) return std::nullopt;
  // Where the file is mostly the headers of small blocks, joining those is enough.
  const bool has_small_blocks = blocks.size() > 1 && blocks.size() * sizeof(BlockHeader) > old.size() / 4;
  const uint64_t every = has_small_blocks ? 1 : 2;
  BlockFile thinned = BlockFile::planned(scratch_path, *recording_id);
  std::vector<StepEnd> kept;
  std::string payload;
  uint64_t was_thinned_to = 1;
  uint64_t count = 0;
  uint64_t spared = 0;
  for (const TraceFile::Block& block : blocks) {
    std::vector<StepEnd> rows;
    if (old.read_payload(block, payload)) {
      for_each_record(payload, [&](RecordType, ByteReader in) {
        was_thinned_to = std::max(was_thinned_to, read_step_rows(in, rows));
      });
    }
    // A row takes about 8 bytes.
    keep_one_in(rows, every, count, spared < share_bytes / 32);
    spared += static_cast<uint64_t>(std::ranges::count_if(rows, is_slow));
    kept.insert(kept.end(), rows.begin(), rows.end());
    if (kept.size() < kRowsInABlock && &block != &blocks.back()) continue;
    payload.clear();
    append_step_rows(payload, std::exchange(kept, {}), was_thinned_to * every);
    if (thinned.append(maker.make_definitions(block.header.contents.clock, payload)) != 0)
      return std::nullopt;
  }
  return ThinnedFile{thinned.bytes(), was_thinned_to * every};
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

void keep_one_in(std::vector<StepEnd>& rows, uint64_t every, uint64_t& count, bool spares_slow) {
  std::erase_if(rows,
                [&](const StepEnd& row) { return !(spares_slow && is_slow(row)) && count++ % every != 0; });
}

std::optional<ThinnedFile> thin_step_file(const std::string& path, const std::string& scratch_path,
                                          uint64_t share_bytes, BlockMaker& maker) {
  unlink(scratch_path.c_str());
  const std::optional<ThinnedFile> thinned = write_thinned(path, scratch_path, share_bytes, maker);
  // Another process may have removed a dead recording meanwhile.
  if (thinned && access(path.c_str(), F_OK) == 0 && std::rename(scratch_path.c_str(), path.c_str()) == 0)
    return thinned;
  unlink(scratch_path.c_str());
  return std::nullopt;
}

}  // namespace opscope::format
