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
#include "import/native/recording_pieces.hpp"
#include "import/native/ring_files.hpp"
#include "model/outline.hpp"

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
  if (end.how == How::snapshot) return "was running when this snapshot was taken";
  return "ended without stopping its recording (a kill, a crash, _exit or exec)";
}

bool has_unfinished(const ScopeTable& scopes) {
  return std::ranges::any_of(scopes.flags, [](ScopeFlags flags) { return flags.unfinished; });
}

class RecordingReader {
 public:
  RecordingReader(const std::filesystem::path& path, Progress& progress, ReadBy reader)
      : path_(path),
        reader_(reader),
        progress_(progress),
        file_(path),
        source_(std::make_shared<const format::BlockSource>(format::BlockSource{path})) {}

  ReadRecording read() && {
    open();
    EventDecoder decoder(*tables_, pid_);
    if (reader_ != ReadBy::status) reserve_rows();
    read_events(decoder);
    tables_->graphs.check_points();
    if (!decoder.end() || decoder.end()->how != How::stopped) {
      tables_->devices.add_pending_launches(tables_->clock(whole_since_ticks_),
                                            builder().quality().dropped() > 0);
      report_pending_launches();
    }
    Tables& tables = result_.tables = std::move(builder()).finish();
    add_collective_rows(tables);
    result_.has_steps = !tables.steps.empty();
    result_.has_open_scopes = has_unfinished(tables.scopes);
    return std::move(result_);
  }

  ReadRecording outline(const std::optional<WantedSteps>& wanted) && {
    open();
    wanted_ = wanted;
    EventSurvey survey(*tables_, pid_, std::clamp<uint64_t>(piece_events() / 32, 1, 1 << 15));
    survey_ = &survey;
    read_events(survey);
    const uint64_t open_scopes = survey.open_scopes();
    SurveyMap map = survey.conclude();
    const Interval extent{std::min(survey.extent().start_ns, unread_from_ns_), survey.extent().end_ns};
    if (extent.start_ns <= extent.end_ns) builder().cover(extent);
    Tables& tables = result_.tables = std::move(builder()).finish();
    // A block counts the scopes that end in it.
    tables.quality.events += survey.events() + unread_events_ - (has_stopped_early_ ? open_scopes : 0);
    tables.has_other_tasks = survey.has_tasks();
    result_.has_steps = result_.has_steps || !tables.steps.empty();
    result_.has_open_scopes = !has_stopped_early_ && (open_scopes > 0 || has_unfinished(tables.scopes));
    const auto pieces = std::make_shared<const RecordingPieces>(
        RecordingPieces::Known{std::move(map), pid_, std::move(definitions_), options_["forward_point"],
                               options_["backward_point"], ticks_, tables_->devices.openings()},
        tables);
    make_outline(tables, [pieces](Window window) { return pieces->load(window); });
    tables.stretches = pieces->stretches();
    return std::move(result_);
  }

 private:
  TablesBuilder& builder() { return tables_->builder; }

  void open() {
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

    pid_ = result_.process.lineage.empty() ? 0 : result_.process.lineage.front().pid;
    ticks_ = TickConverter::fit(clock_pairs());
    tables_.emplace(ticks_);
    read_definitions();
  }

  void read_events(EventWalk& decoder) {
    if (rings_) read_rings(decoder);
    read_blocks(decoder);
    read_pool(decoder);
    if (defined_end_ && !decoder.end()) decoder.set_end(*defined_end_);
    if (whole_blocks_ == 0 && !pool_)
      throw Error(path_.string() +
                  ": no block of it is whole; it was cut or damaged, so copy or record it again");
    decoder.finish();
    tables_->devices.finish();
    check_kinds();

    const format::StateRecord& state = decoder.state();
    result_.rank_source = state.rank_source;
    if (state.rank_source != format::RankSource::none) builder().tables().rank = state.rank;
    describe_process(decoder, tables_->clock, pid_);
    report_losses(state, tables_->clock);
    report_end(decoder, tables_->clock, pid_);
  }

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

  void read_definitions() {
    const auto define = [&](RecordType type, format::ByteReader in) {
      if (type == RecordType::end) defined_end_ = format::read_end(in);
      if (type == RecordType::option) read_option(in);
      if (type == RecordType::fault) builder().quality().note(to_valid_utf8(in.text()));
      if (type == RecordType::thread_name) {
        const int64_t tid = in.signed_number();
        thread_names_[tid] = builder().intern(in.text());
      }
      tables_->define(type, in);
    };
    for (const Block& block : blocks_) {
      if (block.header.contents.type != BlockType::definitions || !load(block)) continue;
      format::for_each_record(payload_, define);
      definitions_.push_back({{source_, block}});
    }
    if (pool_) format::for_each_record(definitions_.emplace_back().payload = pool_->definitions(), define);
    tables_->settle(options_["forward_point"], options_["backward_point"]);
    result_.has_modules = tables_->sites.has_kind(ScopeKind::module);
  }

  void check_kinds() {
    const std::vector<std::string>& registered = builder().tables().kinds.registered();
    for (const std::string_view name : registered_kinds_in(options_["kinds"])) {
      if (name.empty() || std::ranges::find(registered, name) != registered.end()) continue;
      builder().quality().note(
          concat("the option `kinds` names '", name, "', which the program did not register"));
    }
  }

  void reserve_rows() {
    uint64_t events = 0;
    for (const Block& block : blocks_)
      events += std::min<uint64_t>(block.header.contents.events, block.header.raw_bytes);
    events = std::min<uint64_t>(events, 1 << 27) + 1024;
    builder().tables().scopes.for_each_column([&](auto& column) { column.reserve(events); });
  }

  // Whether to read a block that is not among those that the wanted steps surely need.
  template <typename Blocks>
  bool needs_more(const Blocks& blocks, size_t at, size_t last_sure) {
    const auto [from_ticks, until_ticks] =
        survey_->spans().ticks_of(wanted_->steps.first, wanted_->steps.last);
    if (survey_->has_open_scope(from_ticks, until_ticks)) return true;
    const auto written_ns = [&](size_t block) {
      return tables_->clock(blocks[block].header.contents.clock.ticks);
    };
    if (survey_->awaits_tasks(until_ticks) && written_ns(at) - written_ns(last_sure) < 4 * kMostWriteDelayNs)
      return true;
    // Another thread's events of that time may come a little later.
    for (; at < blocks.size() && written_ns(at) - written_ns(last_sure) < kMostWriteDelayNs; ++at) {
      if (blocks[at].header.contents.first_ticks <= until_ticks) return true;
    }
    return false;
  }

  // Tells of each of the blocks in turn whether to read it. The last always gives the recording's state.
  template <typename Blocks>
  auto chooser(const Blocks& blocks) {
    const auto [first, last] = wanted_                     ? blocks_for(blocks, *wanted_)
                               : reader_ == ReadBy::status ? std::pair(start_of_tail(blocks), blocks.size())
                                                           : std::pair(size_t{0}, blocks.size());
    return [this, &blocks, first = first, last = last, has_stopped = false](size_t at) mutable {
      if (at >= first && at > last && !has_stopped) has_stopped = !needs_more(blocks, at, last);
      if (at >= first && !has_stopped) return true;
      const format::BlockContents& contents = blocks[at].header.contents;
      has_stopped_early_ = has_stopped_early_ || has_stopped || first > last;
      result_.has_steps = result_.has_steps || contents.first_step <= contents.last_step;
      unread_events_ += contents.events;
      if (contents.events > 0)
        unread_from_ns_ = std::min(unread_from_ns_, tables_->clock(contents.first_ticks));
      return false;
    };
  }

  void read_rings(EventWalk& decoder) {
    const std::vector<RingFiles::Block>& blocks = rings_->blocks();
    for (const format::StepEnd& step : rings_->steps()) decoder.spans().add(step);
    builder().quality().steps_thinned_to =
        static_cast<int64_t>(std::min<uint64_t>(rings_->steps_thinned_to(), INT64_MAX));
    damaged_ = damaged_ || rings_->is_damaged();
    const RingFiles::Block* last = nullptr;
    auto is_wanted = chooser(blocks);
    for (size_t at = 0; at < blocks.size(); ++at) {
      const format::BlockHeader& header = blocks[at].header;
      const bool wants = is_wanted(at);
      if (!wants && reader_ == ReadBy::status) continue;
      if ((wants || at + 1 == blocks.size()) && !rings_->read_payload(blocks[at], payload_)) {
        damaged_ = damaged_ || !rings_->has_gone(blocks[at]);
        continue;
      }
      ++whole_blocks_;
      if (header.serial != (last != nullptr ? last->header.serial : 0) + 1) {
        const uint64_t read_events =
            last != nullptr ? last->header.events_before + last->header.contents.events : 0;
        const bool is_within_a_file = last != nullptr && last->file == blocks[at].file;
        (is_within_a_file ? lost_events_ : builder().quality().rotated) +=
            header.events_before - std::min(header.events_before, read_events);
        if (last != nullptr)
          decoder.spans().add_whole_stretch(whole_since_ticks_,
                                            std::max(decoder.state().complete_ticks, whole_since_ticks_));
        whole_since_ticks_ = header.contents.clock.ticks;
        gaps_.emplace_back(last != nullptr ? last->header.contents.clock.ticks : 0, whole_since_ticks_);
        decoder.pass_gap();
      }
      if (wants) {
        decoder.decode(payload_, {rings_->source_of(blocks[at], alive_ && survey_ != nullptr), blocks[at]});
      } else if (at + 1 == blocks.size()) {
        decoder.take_state(payload_);
      }
      last = &blocks[at];
    }
    if (last == nullptr && !rings_->steps().empty()) whole_since_ticks_ = rings_->steps().back().end_ticks;
    decoder.spans().add_whole_stretch(whole_since_ticks_, UINT64_MAX);
    if (reader_ == ReadBy::status) builder().quality().rotated = 0;
  }

  void read_blocks(EventWalk& decoder) {
    auto is_wanted = chooser(blocks_);
    const auto has_events = [](const Block& block) {
      return block.header.contents.type == BlockType::events;
    };
    const auto last = std::find_if(blocks_.rbegin(), blocks_.rend(), has_events);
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
      if (!has_events(block)) continue;
      if (!is_wanted(static_cast<size_t>(&block - blocks_.data()))) {
        whole_since_ticks_ = header.contents.clock.ticks;
        // What is open after the last block that is read stays open.
        if (!has_stopped_early_) decoder.pass_gap();
        if (&block == &*last && load(block)) decoder.take_state(payload_);
      } else if (load(block)) {
        decoder.decode(payload_, {source_, block});
      } else if (block.offset < whole_bytes_) {
        lost_events_ += header.contents.events;
      }
    }
    const bool is_snapshot = decoder.end() && decoder.end()->how == How::snapshot;
    if (pool_ && !is_snapshot && expected_offset < whole_bytes_) damaged_ = true;
    builder().quality().skip("damaged-block", lost_events_);
  }

  void read_pool(EventWalk& decoder) {
    if (!pool_ || decoder.end()) return;
    std::optional<format::EndRecord> end;
    if (!alive_) end = format::EndRecord{pool_->header().stopped != 0 ? How::stopped : How::unknown};
    pool_->encode(end, [&](format::BlockEncoder& encoder) {
      payload_.clear();
      for (const std::string_view piece : encoder.pieces()) payload_ += piece;
      has_stopped_early_ ? decoder.take_state(payload_) : decoder.decode(payload_, {.is_racy = alive_});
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

  void describe_process(const EventWalk& decoder, TickConverter& clock, int64_t pid) {
    Tables& tables = builder().tables();
    const ProcessId id = builder().process(pid);
    Process& process = tables.processes[id];
    process.name = builder().intern(result_.process.command);
    process.host = builder().intern(result_.process.host);
    process.state = state_of(decoder.end());
    process.code = decoder.end() ? decoder.end()->code : 0;
    const bool has_beat = beat_ && beat_->recording_id == file_.recording_id();
    process.paused = has_beat && beat_->paused != 0;
    process.first_ns = clock(result_.process.first_clock.ticks);
    const uint64_t known_ticks =
        std::max(decoder.state().complete_ticks, has_beat ? beat_->complete_ticks : 0);
    process.last_ns =
        alive_ && !decoder.end() ? clock_ns(CLOCK_REALTIME) : std::max(process.first_ns, clock(known_ticks));
    if (known_ticks != 0 || alive_) builder().known_until(process.last_ns);
    for (Thread& thread : tables.threads) {
      if (const auto named = thread_names_.find(thread.tid); named != thread_names_.end())
        thread.name = named->second;
    }
    for (const auto& [from, until] : gaps_)
      tables.rotated_times.push_back({id, from != 0 ? clock(from) : process.first_ns, clock(until)});
    tables.world_size = std::max(result_.process.world_size, 0);
    for (const format::GroupState& group : decoder.state().groups) {
      tables.groups.push_back({id, builder().intern(group.group), builder().intern(group.name), group.size,
                               group.on_device, group.entered, group.left, clock(group.entered_ticks)});
      tables.world_size = std::max(tables.world_size, group.size);
    }
    builder().quality().detail_every =
        std::max<int64_t>(parse_integer(options_["detail_every"]).value_or(0), 0);
  }

  void report_pending_launches() {
    TickConverter& clock = tables_->clock;
    const std::vector<PendingLaunch>& pending = builder().tables().pending_launches;
    if (pending.empty() || alive_) return;
    builder().quality().mark_incomplete(fmt::format(
        "process {} ended before the tasks of {} launches were reported; its device data is complete for its "
        "first {:.3f} s",
        pid_, pending.size(),
        static_cast<double>(pending.front().time_ns - clock(result_.process.first_clock.ticks)) / 1e9));
  }

  void report_losses(const format::StateRecord& state, const TickConverter& clock) {
    Quality& quality = builder().quality();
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

  void report_end(const EventWalk& decoder, TickConverter& clock, int64_t pid) {
    const std::string who = fmt::format("process {} on {}", pid, result_.process.host);
    if (decoder.end()) {
      if (decoder.end()->how != How::stopped) result_.unclean_end = who + " " + describe(*decoder.end());
    } else if (alive_) {
      if (reader_ != ReadBy::itself) builder().quality().mark_incomplete(who + " is still recording");
    } else {
      const uint64_t first_ticks = blocks_.empty() ? 0 : blocks_.front().header.contents.clock.ticks;
      const uint64_t last_ticks =
          std::max({decoder.state().complete_ticks, beat_ ? beat_->complete_ticks : 0, first_ticks});
      builder().quality().mark_incomplete(
          fmt::format("{}: it has no end, and no pool is in reach; it is complete for its first {:.3f} s",
                      path_.string(), static_cast<double>(clock(last_ticks) - clock(first_ticks)) / 1e9));
    }
  }

  std::filesystem::path path_;
  ReadBy reader_;
  Progress& progress_;
  format::TraceFile file_;
  std::shared_ptr<const format::BlockSource> source_;
  std::shared_ptr<const TickConverter::Segments> ticks_;
  std::optional<RecordingTables> tables_;
  int64_t pid_ = 0;
  std::vector<SurveyMap::Block> definitions_;
  EventSurvey* survey_ = nullptr;
  std::optional<WantedSteps> wanted_;
  bool has_stopped_early_ = false;
  uint64_t unread_events_ = 0;
  int64_t unread_from_ns_ = kTimeLimitNs;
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

ReadRecording outline_recording(const std::filesystem::path& path, Progress& progress,
                                const std::optional<WantedSteps>& wanted) {
  return RecordingReader(path, progress, ReadBy::another).outline(wanted);
}

}  // namespace opscope
