#include "import/native/files/recording_files.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/text.hpp"
#include "format/file_names.hpp"
#include "format/pool_access.hpp"

namespace opscope {

RecordingFiles::RecordingFiles(const std::filesystem::path& trace_path) : path(trace_path), file(trace_path) {
  if (const auto first = file.find_block(0)) read_process(*first);
  beat = format::read_heartbeat(format::stem_of(path.native()));
  if (beat && file.recording_id() && beat->recording_id != file.recording_id()) beat.reset();
  copy_pool();
  blocks = file.find_blocks();
  has_met_cap = std::ranges::any_of(blocks, [](const format::TraceFile::Block& block) {
    return block.header.contents.type == format::BlockType::definitions && block.header.serial != 0;
  });
  const bool was_capped = !options["max_size"].empty() && options["max_size"] != "none";
  if (has_met_cap || was_capped || !options["keep"].empty() || process.lineage.empty()) {
    // In this order, as events come after the definitions that they need.
    rings.emplace(format::stem_of(path.native()), file.recording_id(), has_met_cap);
    blocks = file.find_blocks();
  }
  if (pool) whole_bytes = pool->header().file_bytes.load();
}

void RecordingFiles::read_process(const format::TraceFile::Block& block) {
  std::string payload;
  if (!file.read_payload(block, payload)) return;
  format::for_each_record(payload, [&](format::RecordType type, format::ByteReader in) {
    if (type == format::RecordType::process) process = format::read_process(in);
    if (type == format::RecordType::option) read_option(in);
  });
}

void RecordingFiles::read_option(format::ByteReader in) {
  const std::string key(in.text());
  options[key] = to_valid_utf8(in.text());
}

void RecordingFiles::copy_pool() {
  const std::filesystem::path beside = std::filesystem::path(path).replace_extension(format::kPoolSuffix);
  // A copy of a trace must not change with the pool of its original.
  const std::filesystem::path recorded = process.pool_path;
  const bool kept_apart =
      !File::try_open(std::filesystem::path(recorded).replace_extension(format::kTraceSuffix), O_PATH);
  for (const std::filesystem::path& place : {beside, kept_apart ? recorded : beside}) {
    format::FoundPool found = format::find_pool(place, pid());
    alive = found.is_in_use;
    pool = std::move(found.copy);
    if (alive && !pool) return;
    if (pool && pool->header().recording_id == file.recording_id().value_or(pool->header().recording_id))
      return;
    pool.reset();
    alive = false;
  }
  std::error_code error;
  const bool lay_beside =
      beat && recorded.parent_path() / "" == std::filesystem::path(options["output"]) / "";
  has_lost_pool = !format::shows_life(format::stem_of(path.native())) &&
                  (lay_beside || exists(beside, error) || (kept_apart && exists(recorded, error)));
}

std::vector<ClockPair> RecordingFiles::clock_pairs() const {
  std::vector<ClockPair> pairs{process.first_clock};
  for (const format::TraceFile::Block& block : blocks) pairs.push_back(block.header.contents.clock);
  if (rings) pairs.insert(pairs.end(), rings->clock_pairs().begin(), rings->clock_pairs().end());
  if (beat) pairs.push_back(beat->clock);
  return pairs;
}

}  // namespace opscope
