#include "import/native/recording_reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "format/pool_file.hpp"
#include "format/trace_file.hpp"
#include "import/native/event_decoder.hpp"

namespace opscope {
namespace {

using format::BlockType;
using format::RecordType;
using Block = format::TraceFile::Block;
using How = format::EndRecord::How;

std::string describe(const format::EndRecord& end) {
  if (end.how == How::signalled)
    return fmt::format("was killed by signal {} ({})", end.code, strsignal(end.code));
  if (end.how == How::exited)
    return fmt::format("exited with status {} without running its exit handlers", end.code);
  return "ended without stopping its recording (a kill, a crash, _exit or exec)";
}

class RecordingReader {
 public:
  RecordingReader(const std::filesystem::path& path, Progress& progress, ReadBy reader)
      : path_(path),
        reader_(reader),
        progress_(progress),
        file_(path),
        builder_("opscope", TablesBuilder::Nesting::as_given),
        sites_(builder_) {}

  ReadRecording read() && {
    if (const std::optional<Block> first = file_.find_block(0)) read_process(*first);
    copy_pool();
    blocks_ = file_.find_blocks();
    // A block that was being written when the process died, or is being written now, is in the pool too.
    whole_bytes_ = pool_ ? pool_->header().file_bytes.load() : UINT64_MAX;

    TickConverter clock(clock_pairs());
    GraphTables graphs(builder_);
    DeviceTables devices(builder_, sites_, graphs, clock);
    read_definitions(graphs, devices);
    const int64_t pid = result_.process.lineage.empty() ? 0 : result_.process.lineage.front().pid;
    EventDecoder decoder(builder_, sites_, graphs, devices, clock, pid);
    read_events(decoder);
    if (whole_blocks_ == 0 && !pool_) {
      throw Error(path_.string() +
                  ": no block of it is whole; it was cut or damaged, so copy or record it again");
    }
    decoder.finish();
    devices.finish();
    graphs.check_points();
    check_kinds();

    const ProcessId process = builder_.process(pid);
    builder_.tables().processes[process].name = builder_.intern(result_.process.command);
    builder_.tables().processes[process].host = builder_.intern(result_.process.host);
    const format::StateRecord& state = decoder.state();
    result_.rank_source = state.rank_source;
    if (state.rank_source != format::RankSource::none) builder_.tables().rank = state.rank;
    if (state.complete_ticks != 0) builder_.known_until(clock(state.complete_ticks));
    if (alive_ && !decoder.end()) builder_.known_until(clock_ns(CLOCK_REALTIME));
    report_losses(state, clock);
    report_end(decoder, clock, pid);
    if (const size_t unanswered = devices.launches_without_tasks();
        unanswered > 0 && !result_.unclean_end.empty()) {
      builder_.quality().mark_incomplete(
          fmt::format("process {} ended before the tasks of {} launches were reported", pid, unanswered));
    }
    result_.tables = std::move(builder_).finish();
    return std::move(result_);
  }

 private:
  void read_process(const Block& block) {
    if (!file_.read_payload(block, payload_)) return;
    format::for_each_record(payload_, [&](RecordType type, format::ByteReader in) {
      if (type == RecordType::process) result_.process = format::read_process(in);
    });
  }

  void copy_pool() {
    const std::filesystem::path beside = std::filesystem::path(path_).replace_extension(format::kPoolSuffix);
    // A copy of a trace must not change with the pool of its original.
    const std::filesystem::path recorded = result_.process.pool_path;
    const bool kept_apart =
        !File::try_open(std::filesystem::path(recorded).replace_extension(format::kTraceSuffix), O_PATH);
    for (const std::filesystem::path& path : {beside, kept_apart ? recorded : beside}) {
      const File file = File::try_open(path, O_RDONLY | O_NONBLOCK);
      if (!file || file.size() < sizeof(format::PoolHeader)) continue;
      alive_ = format::pool_is_locked(file);
      pool_ = format::PoolCopy::take(file);
      if (pool_ &&
          pool_->header().recording_id == file_.recording_id().value_or(pool_->header().recording_id))
        return;
      pool_.reset();
      alive_ = false;
    }
  }

  std::vector<ClockPair> clock_pairs() const {
    std::vector<ClockPair> pairs{result_.process.first_clock};
    for (const Block& block : blocks_) pairs.push_back(block.header.contents.clock);
    return pairs;
  }

  bool load(const Block& block) {
    progress_.done_bytes += block.end() - block.offset;
    const bool whole = file_.read_payload(block, payload_);
    whole_blocks_ += whole ? 1 : 0;
    if (!whole && block.offset < whole_bytes_) damaged_ = true;
    return whole;
  }

  void read_definitions(GraphTables& graphs, DeviceTables& devices) {
    std::vector<std::string> sites;
    const auto define = [&](RecordType type, format::ByteReader in) {
      if (type == RecordType::sites) sites.emplace_back(in.rest());
      if (type == RecordType::kind) sites_.define_kind(in);
      if (type == RecordType::option) {
        const std::string key(in.text());
        options_[key] = to_valid_utf8(in.text());
      }
      graphs.define(type, in);
      devices.define(type, in);
    };
    for (const Block& block : blocks_) {
      if (block.header.contents.type == BlockType::definitions && load(block))
        format::for_each_record(payload_, define);
    }
    if (pool_) format::for_each_record(pool_->definitions(), define);
    for (const std::string& record : sites) sites_.define(format::ByteReader(record));
    graphs.settle(options_["forward_point"], options_["backward_point"]);
  }

  void check_kinds() {
    const std::vector<std::string>& registered = builder_.tables().kinds.registered();
    for (const std::string_view name : registered_kinds_in(options_["kinds"])) {
      if (name.empty() || std::ranges::find(registered, name) != registered.end()) continue;
      builder_.quality().note(
          concat("the option `kinds` names '", name, "', which the program did not register"));
    }
  }

  void reserve_rows() {
    uint64_t events = 0;
    for (const Block& block : blocks_)
      events += std::min<uint64_t>(block.header.contents.events, block.header.raw_bytes);
    events = std::min<uint64_t>(events, 1 << 27) + 1024;
    builder_.tables().scopes.for_each_column([&](auto& column) { column.reserve(events); });
  }

  void read_events(EventDecoder& decoder) {
    reserve_rows();
    damaged_ = damaged_ || !file_.recording_id();
    uint64_t expected_offset = sizeof(format::FileHeader);
    uint64_t expected_events = 0;
    for (const Block& block : blocks_) {
      const format::BlockHeader& header = block.header;
      const bool counts = block.offset <= whole_bytes_;
      if (counts && block.offset != expected_offset) damaged_ = true;
      if (counts && header.events_before > expected_events)
        lost_events_ += header.events_before - expected_events;
      expected_offset = block.end();
      expected_events = header.events_before + header.contents.events;
      if (header.contents.type != BlockType::events) continue;
      if (load(block)) {
        decoder.decode(payload_);
      } else if (block.offset < whole_bytes_) {
        lost_events_ += header.contents.events;
      }
    }
    if (pool_ && expected_offset < whole_bytes_) damaged_ = true;
    builder_.quality().skip("damaged-block", lost_events_);
    if (!pool_ || decoder.end()) return;
    std::optional<format::EndRecord> end;
    if (!alive_) end = format::EndRecord{pool_->header().stopped != 0 ? How::stopped : How::unknown};
    pool_->encode(end, [&](format::BlockEncoder& encoder) {
      payload_.clear();
      for (const std::string_view piece : encoder.pieces()) payload_ += piece;
      decoder.decode(payload_, alive_);
      return true;
    });
  }

  void report_losses(const format::StateRecord& state, const TickConverter& clock) {
    Quality& quality = builder_.quality();
    for (size_t cause = 0; cause < format::kDropCauses; ++cause) {
      quality.drop(cause < std::size(format::kDropCauseNames) ? format::kDropCauseNames[cause] : "other",
                   state.dropped[cause]);
    }
    const std::string name = path_.string();
    if (state.shortened > 0) {
      quality.note(fmt::format("{}: the names or arguments of {} events were too long to keep whole", name,
                               state.shortened));
    }
    if (damaged_ || lost_events_ > 0) {
      quality.mark_incomplete(
          fmt::format("{}: it is cut or damaged; its {} whole blocks were read", name, whole_blocks_));
    }
    if (!clock.calibrated())
      quality.mark_incomplete(name + ": its clock readings are lost, so its times are ticks");
  }

  void report_end(const EventDecoder& decoder, TickConverter& clock, int64_t pid) {
    const std::string who = fmt::format("process {} on {}", pid, result_.process.host);
    if (decoder.end()) {
      if (decoder.end()->how != How::stopped) result_.unclean_end = who + " " + describe(*decoder.end());
    } else if (alive_) {
      if (reader_ == ReadBy::another) builder_.quality().mark_incomplete(who + " is still recording");
    } else {
      const uint64_t first_ticks = blocks_.empty() ? 0 : blocks_.front().header.contents.clock.ticks;
      const int64_t complete_ns =
          clock(std::max(decoder.state().complete_ticks, first_ticks)) - clock(first_ticks);
      builder_.quality().mark_incomplete(
          fmt::format("{}: it has no end, and no pool is in reach; it is complete for its first {:.3f} s",
                      path_.string(), static_cast<double>(complete_ns) / 1e9));
    }
  }

  std::filesystem::path path_;
  ReadBy reader_;
  Progress& progress_;
  format::TraceFile file_;
  TablesBuilder builder_;
  SiteNames sites_;
  std::optional<format::PoolCopy> pool_;
  std::vector<Block> blocks_;
  std::string payload_;
  std::map<std::string, std::string> options_;
  ReadRecording result_;
  uint64_t whole_bytes_ = 0;
  uint64_t whole_blocks_ = 0;
  uint64_t lost_events_ = 0;
  bool alive_ = false;
  bool damaged_ = false;
};

}  // namespace

ReadRecording read_recording(const std::filesystem::path& path, Progress& progress, ReadBy reader) {
  return RecordingReader(path, progress, reader).read();
}

}  // namespace opscope
