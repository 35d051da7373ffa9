#include "format/fold.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "format/disk_budget.hpp"
#include "format/file_names.hpp"
#include "format/heartbeat.hpp"
#include "format/pool_access.hpp"
#include "format/trace_file.hpp"
#include "format/trace_writer.hpp"

namespace opscope::format {
namespace {

// The newest ring file, without a block that the pool does not know to be written, as its events are still
// there. `last` comes with the pool's last serial, and becomes the header of the last block that stays.
BlockFile reopen_ring(const std::string& stem, uint64_t recording_id, BlockHeader& last) {
  const std::vector<ListedFile> rings = list_parts(stem, kRingSuffix);
  if (rings.empty()) return BlockFile::planned(part_path(stem, 1, kRingSuffix), recording_id, 1);
  const auto& [path, its_stem, suffix, part] = rings.back();
  const TraceFile ring(path);
  std::vector<TraceFile::Block> blocks = ring.find_blocks();
  if (!blocks.empty() &&
      (blocks.back().end() > ring.size() || blocks.back().header.serial == last.serial + 1))
    blocks.pop_back();
  if (blocks.empty()) {
    unlink(path.c_str());
    return BlockFile::planned(path, recording_id, part);
  }
  last = blocks.back().header;
  if (truncate(path.c_str(), static_cast<off_t>(blocks.back().end())) != 0)
    throw Error(path + ": cannot write");
  return {path, blocks.back().end()};
}

// The file of steps' rows, likewise.
BlockFile reopen_steps(const std::string& stem, uint64_t recording_id) {
  const std::string path = concat(stem, kStepsSuffix);
  if (access(path.c_str(), F_OK) != 0) return BlockFile::planned(path, recording_id);
  const TraceFile file(path);
  uint64_t bytes = sizeof(FileHeader);
  for (const TraceFile::Block& block : file.find_blocks())
    bytes = block.end() <= file.size() ? block.end() : bytes;
  if (file.size() < bytes || truncate(path.c_str(), static_cast<off_t>(bytes)) != 0) unlink(path.c_str());
  return access(path.c_str(), F_OK) == 0 ? BlockFile(path, bytes) : BlockFile::planned(path, recording_id);
}

void fold(const std::string& stem, const std::string& pool_path, const EndOf& end_of) {
  const File pool = seize_pool(pool_path);
  if (!pool) return;
  const std::optional<PoolCopy> copy = PoolCopy::take({pool});
  const std::string trace_path = concat(stem, kTraceSuffix);
  const TraceFile trace(trace_path);
  if (!copy || trace.recording_id() != copy->header().recording_id) return;
  const PoolHeader& header = copy->header();
  const std::optional<EndRecord> end = header.stopped != 0 ? EndRecord{} : end_of(header.pid);
  if (!end) return;

  // Whatever follows the last whole block is in the pool too.
  const uint64_t bytes = std::max<uint64_t>(header.file_bytes, sizeof(FileHeader));
  if (trace.size() < bytes || truncate(trace_path.c_str(), static_cast<off_t>(bytes)) != 0) return;
  const std::vector<TraceFile::Block> blocks = trace.find_blocks();
  BlockHeader last = blocks.empty() ? BlockHeader{} : blocks.back().header;
  BlockFile main(trace_path, bytes);
  std::optional<BlockFile> ring;
  std::optional<DiskBudget> budget;
  if (header.flight_bytes != 0) {
    budget.emplace(std::filesystem::path(stem).parent_path(), stem, FlightLimits{header.flight_bytes});
    last.events_before = header.ring_events;
    last.contents.events = 0;
    last.serial = header.ring_serial - 1;
    ring = reopen_ring(stem, header.recording_id, last);
  }
  // The heartbeat's pair is later than any block's if the process hung, and so converts its last times
  // better.
  const std::optional<Heartbeat> beat = read_heartbeat(stem);
  const ClockPair clock =
      beat && beat->clock.ticks > last.contents.clock.ticks ? beat->clock : last.contents.clock;
  uint64_t events = last.events_before + last.contents.events;
  BlockMaker maker;
  // Under the default cap pools grow without asking, and so may be what leaves no room. Folding then makes
  // some.
  const bool met_default_cap = std::ranges::any_of(blocks, [](const TraceFile::Block& block) {
    return block.header.contents.type == BlockType::definitions && block.header.serial != 0;
  });
  const auto store = [&](BlockFile& file, std::string_view block) {
    return (!budget || budget->make_room(bytes_on_disk(block.size() + sizeof(FileHeader))) ||
            met_default_cap) &&
           file.append(block) == 0;
  };
  if (!copy->definitions().empty() &&
      !store(main, maker.make_definitions(clock, copy->definitions(), ring ? 0 : events)))
    return;
  const uint64_t event_total = events + copy->new_events();
  std::vector<StepEnd> steps;
  const bool written = copy->encode(end, [&](BlockEncoder& encoder) {
    steps.insert(steps.end(), encoder.steps().begin(), encoder.steps().end());
    BlockContents contents = encoder.contents();
    contents.clock = clock;
    const std::string_view block = maker.make(contents, encoder.payload(), events, ring ? ++last.serial : 0);
    events += contents.events;
    return store(ring ? *ring : main, block);
  });
  if (!written) return;
  if (ring) {
    std::string payload;
    append_record(payload, *end);
    append_event_total(payload, event_total);
    append_record(payload, read_state(header));
    store(main, maker.make_definitions(clock, payload));
  }
  if (ring && !steps.empty()) {
    std::string payload;
    append_step_rows(payload, steps, 1);
    BlockFile rows = reopen_steps(stem, header.recording_id);
    store(rows, maker.make_definitions(clock, payload));
  }
  remove_heartbeat(stem);
  remove_pool(pool_path);
}

// Gives whether the pool is gone.
bool try_to_fold(const std::string& stem, const std::string& pool_path, const EndOf& end_of) {
  try {
    fold(stem, pool_path, end_of);
  } catch (const Error&) {
    return false;
  }
  return access(pool_path.c_str(), F_OK) != 0;
}

std::string stem_in(const std::string& trace_directory, const std::string& pool_path) {
  return trace_directory / std::filesystem::path(pool_path).stem();
}

}  // namespace

size_t fold_dead_pools(const std::string& trace_directory, const std::string& pool_directory,
                       const EndOf& end_of) {
  size_t left = 0;
  for (const std::string& pool_path : list_paths(pool_directory, kPoolSuffix)) {
    // A pool is locked before its trace file is made, and a directory of pools may serve other traces too.
    const std::string stem = stem_in(trace_directory, pool_path);
    if (access(concat(stem, kTraceSuffix).c_str(), W_OK) == 0 && !try_to_fold(stem, pool_path, end_of))
      ++left;
  }
  return left;
}

void clear_orphan_pools(const std::string& pool_directory) {
  constexpr time_t kMinute = 60;
  constexpr time_t kDay = 86'400;
  for (const std::string& path : list_paths(pool_directory, kPoolSuffix)) {
    const File pool = File::try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    struct stat status {};
    if (!pool || is_file_locked(pool) || fstat(pool.fd(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    // Its own `run` has the first chance, as that knows how the process ended.
    const time_t age_s = std::time(nullptr) - status.st_mtime;
    if (age_s < kMinute) continue;
    std::string directory(sizeof(PoolHeader::trace_directory), '\0');
    pool.read_at(offsetof(PoolHeader, trace_directory), directory);
    const std::string stem = stem_in(directory.substr(0, directory.find('\0')), path);
    if (try_to_fold(stem, path, [](int64_t) { return EndRecord{EndRecord::How::unknown}; })) continue;
    const bool trace_is_gone = access(concat(stem, kTraceSuffix).c_str(), F_OK) != 0;
    if (age_s > (trace_is_gone ? kDay : 30 * kDay)) remove_pool(path);
  }
}

}  // namespace opscope::format
