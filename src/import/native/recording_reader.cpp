#include "import/native/recording_reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "format/file_names.hpp"
#include "format/heartbeat.hpp"
#include "format/pool_file.hpp"
#include "format/trace_file.hpp"
#include "import/native/collective_rows.hpp"
#include "import/native/event_decoder.hpp"
#include "import/native/ring_files.hpp"

namespace opscope {
namespace {

using format::BlockType;
using format::RecordType;
using Block = format::TraceFile::Block;
using How = format::EndRecord::How;
using Wide = __int128_t;

std::string describe(const format::EndRecord& end) {
  if (end.how == How::signalled)
    return fmt::format("was killed by signal {} ({})", end.code, strsignal(end.code));
  if (end.how == How::exited)
    return fmt::format("exited with status {} without running its exit handlers", end.code);
  if (end.how == How::snapshot) return "was running when this snapshot was taken";
  return "ended without stopping its recording (a kill, a crash, _exit or exec)";
}

// The first of the blocks that `status` needs. The recorder restates what is open every two seconds.
template <typename Blocks>
size_t start_of_tail(const Blocks& blocks) {
  constexpr int64_t kLeastNs = 5'000'000'000;
  constexpr uint64_t kLeastEvents = 300'000;
  constexpr uint64_t kMostEvents = 5'000'000;
  uint64_t events = 0;
  size_t first = blocks.size();
  for (; first > 0 && events < kMostEvents; --first) {
    const format::BlockContents& contents = blocks[first - 1].header.contents;
    const Wide age_ns = Wide{blocks.back().header.contents.clock.monotonic_ns} - contents.clock.monotonic_ns;
    if (age_ns > kLeastNs && events > kLeastEvents) break;
    events += contents.events;
  }
  return first;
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
    beat_ = format::read_heartbeat(format::stem_of(path_.native()));
    copy_pool();
    // In this order, as events come after the definitions that they need.
    if (options_.empty() || !options_["keep"].empty() || !options_["max_size"].empty()) {
      rings_.emplace(format::stem_of(path_.native()), file_.recording_id());
    }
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
    if (defined_end_ && !decoder.end()) decoder.set_end(*defined_end_);
    if (whole_blocks_ == 0 && !pool_) {
      throw Error(path_.string() +
                  ": no block of it is whole; it was cut or damaged, so copy or record it again");
    }
    decoder.finish();
    devices.finish();
    graphs.check_points();
    check_kinds();

    const format::StateRecord& state = decoder.state();
    result_.rank_source = state.rank_source;
    if (state.rank_source != format::RankSource::none) builder_.tables().rank = state.rank;
    describe_process(decoder, clock, pid);
    report_losses(state, clock);
    report_end(decoder, clock, pid);
    if (!decoder.end() || decoder.end()->how != How::stopped) {
      devices.add_pending_launches(clock(whole_since_ticks_), builder_.quality().dropped() > 0);
      report_pending_launches(clock, pid);
    }
    result_.tables = std::move(builder_).finish();
    add_collective_rows(result_.tables);
    return std::move(result_);
  }

 private:
  void read_process(const Block& block) {
    if (!file_.read_payload(block, payload_)) return;
    format::for_each_record(payload_, [&](RecordType type, format::ByteReader in) {
      if (type == RecordType::process) result_.process = format::read_process(in);
      if (type == RecordType::option) read_option(in);
    });
  }

  void read_option(format::ByteReader in) {
    const std::string key(in.text());
    options_[key] = to_valid_utf8(in.text());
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
      alive_ = is_file_locked(file);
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
    if (rings_) pairs.insert(pairs.end(), rings_->clock_pairs().begin(), rings_->clock_pairs().end());
    if (beat_ && beat_->recording_id == file_.recording_id()) pairs.push_back(beat_->clock);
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
      if (type == RecordType::end) defined_end_ = format::read_end(in);
      if (type == RecordType::option) read_option(in);
      if (type == RecordType::fault) builder_.quality().note(to_valid_utf8(in.text()));
      if (type == RecordType::thread_name) {
        const int64_t tid = in.signed_number();
        thread_names_[tid] = builder_.intern(in.text());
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

  void read_rings(EventDecoder& decoder) {
    const std::vector<RingFiles::Block>& blocks = rings_->blocks();
    for (const format::StepEnd& step : rings_->steps()) decoder.spans().add(step);
    builder_.quality().steps_thinned_to =
        static_cast<int64_t>(std::min<uint64_t>(rings_->steps_thinned_to(), INT64_MAX));
    damaged_ = damaged_ || rings_->is_damaged();
    const RingFiles::Block* last = nullptr;
    for (size_t at = reader_ == ReadBy::status ? start_of_tail(blocks) : 0; at < blocks.size(); ++at) {
      const format::BlockHeader& header = blocks[at].header;
      if (!rings_->read_payload(blocks[at], payload_)) {
        damaged_ = damaged_ || !rings_->has_gone(blocks[at]);
        continue;
      }
      ++whole_blocks_;
      if (header.serial != (last != nullptr ? last->header.serial : 0) + 1) {
        const uint64_t read_events =
            last != nullptr ? last->header.events_before + last->header.contents.events : 0;
        const bool is_within_a_file = last != nullptr && last->file == blocks[at].file;
        (is_within_a_file ? lost_events_ : builder_.quality().rotated) +=
            header.events_before - std::min(header.events_before, read_events);
        if (last != nullptr)
          decoder.spans().add_whole_stretch(whole_since_ticks_, decoder.state().complete_ticks);
        whole_since_ticks_ = header.contents.clock.ticks;
        gaps_.emplace_back(last != nullptr ? last->header.contents.clock.ticks : 0, whole_since_ticks_);
        decoder.pass_gap();
      }
      decoder.decode(payload_);
      last = &blocks[at];
    }
    if (last == nullptr && !rings_->steps().empty()) whole_since_ticks_ = rings_->steps().back().end_ticks;
    decoder.spans().add_whole_stretch(whole_since_ticks_, UINT64_MAX);
    if (reader_ == ReadBy::status) builder_.quality().rotated = 0;
  }

  void read_events(EventDecoder& decoder) {
    if (reader_ != ReadBy::status) reserve_rows();
    if (rings_) read_rings(decoder);
    const size_t first = reader_ == ReadBy::status ? start_of_tail(blocks_) : 0;
    if (first > 0) decoder.pass_gap();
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
      if (&block < blocks_.data() + first) {
        whole_since_ticks_ = header.contents.clock.ticks;
        continue;
      }
      if (load(block)) {
        decoder.decode(payload_);
      } else if (block.offset < whole_bytes_) {
        lost_events_ += header.contents.events;
      }
    }
    const bool is_snapshot = decoder.end() && decoder.end()->how == How::snapshot;
    if (pool_ && !is_snapshot && expected_offset < whole_bytes_) damaged_ = true;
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

  // Only a look at the heartbeat a little later could tell more; `status` takes one.
  Process::State state_of(const std::optional<format::EndRecord>& end) const {
    using State = Process::State;
    if (!end) return alive_ ? State::running : State::silent;
    constexpr State kStates[] = {State::finished, State::vanished, State::exited, State::signalled,
                                 State::copied};
    return index_of(end->how) < std::size(kStates) ? kStates[index_of(end->how)] : State::vanished;
  }

  void describe_process(const EventDecoder& decoder, TickConverter& clock, int64_t pid) {
    Tables& tables = builder_.tables();
    const ProcessId id = builder_.process(pid);
    Process& process = tables.processes[id];
    process.name = builder_.intern(result_.process.command);
    process.host = builder_.intern(result_.process.host);
    process.state = state_of(decoder.end());
    process.code = decoder.end() ? decoder.end()->code : 0;
    const bool has_beat = beat_ && beat_->recording_id == file_.recording_id();
    process.paused = has_beat && beat_->paused != 0;
    process.first_ns = clock(result_.process.first_clock.ticks);
    const uint64_t known_ticks =
        std::max(decoder.state().complete_ticks, has_beat ? beat_->complete_ticks : 0);
    process.last_ns =
        alive_ && !decoder.end() ? clock_ns(CLOCK_REALTIME) : std::max(process.first_ns, clock(known_ticks));
    if (known_ticks != 0 || alive_) builder_.known_until(process.last_ns);
    for (Thread& thread : tables.threads) {
      if (const auto named = thread_names_.find(thread.tid); named != thread_names_.end())
        thread.name = named->second;
    }
    for (const auto& [from, until] : gaps_)
      tables.rotated_times.push_back({id, from != 0 ? clock(from) : process.first_ns, clock(until)});
    tables.world_size = std::max(result_.process.world_size, 0);
    for (const format::GroupState& group : decoder.state().groups) {
      tables.groups.push_back({id, builder_.intern(group.group), builder_.intern(group.name), group.size,
                               group.on_device, group.entered, group.left, clock(group.entered_ticks)});
      tables.world_size = std::max(tables.world_size, group.size);
    }
    builder_.quality().detail_every =
        std::max<int64_t>(parse_integer(options_["detail_every"]).value_or(0), 0);
  }

  void report_pending_launches(TickConverter& clock, int64_t pid) {
    const std::vector<PendingLaunch>& pending = builder_.tables().pending_launches;
    if (pending.empty() || alive_) return;
    builder_.quality().mark_incomplete(fmt::format(
        "process {} ended before the tasks of {} launches were reported; its device data is complete for its "
        "first {:.3f} s",
        pid, pending.size(),
        static_cast<double>(pending.front().time_ns - clock(result_.process.first_clock.ticks)) / 1e9));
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
      if (reader_ != ReadBy::itself) builder_.quality().mark_incomplete(who + " is still recording");
    } else {
      const uint64_t first_ticks = blocks_.empty() ? 0 : blocks_.front().header.contents.clock.ticks;
      const uint64_t last_ticks =
          std::max({decoder.state().complete_ticks, beat_ ? beat_->complete_ticks : 0, first_ticks});
      builder_.quality().mark_incomplete(
          fmt::format("{}: it has no end, and no pool is in reach; it is complete for its first {:.3f} s",
                      path_.string(), static_cast<double>(clock(last_ticks) - clock(first_ticks)) / 1e9));
    }
  }

  std::filesystem::path path_;
  ReadBy reader_;
  Progress& progress_;
  format::TraceFile file_;
  TablesBuilder builder_;
  SiteNames sites_;
  std::optional<format::PoolCopy> pool_;
  std::optional<format::Heartbeat> beat_;
  std::optional<RingFiles> rings_;
  std::map<int64_t, StringId> thread_names_;
  std::optional<format::EndRecord> defined_end_;  // it outlasts the ring files
  uint64_t whole_since_ticks_ = 0;
  std::vector<std::pair<uint64_t, uint64_t>> gaps_;  // in ticks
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
