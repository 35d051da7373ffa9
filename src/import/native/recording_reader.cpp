#include "import/native/recording_reader.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "import/native/decode/collective_rows.hpp"
#include "import/native/decode/event_decoder.hpp"
#include "import/native/decode/gap_rows.hpp"
#include "import/native/decode/recording_state.hpp"
#include "import/native/windows/recording_pieces.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

using format::BlockType;
using format::RecordType;
using Block = format::TraceFile::Block;
using How = format::EndRecord::How;

// Where launch ids do not count up, any lead seems too short.
constexpr int64_t kMostLead = 1024;
constexpr size_t kStatusSteps = 4096;

bool was_stopped(const EventWalk& walk) { return walk.end() && walk.end()->how == How::stopped; }

bool has_unfinished(const ScopeTable& scopes) {
  return std::ranges::any_of(scopes.flags, [](ScopeFlags flags) { return flags.unfinished; });
}

// Where an adapter chose the steps that have operators; otherwise 0.
int64_t steps_for_each_detailed(const RowView<StepRow>& steps, bool has_turned_light) {
  int64_t detailed = 0;
  bool has_light = false;
  for (const StepRow& step : steps) {
    detailed += step.detailed ? 1 : 0;
    has_light = has_light || (!step.detailed && !step.warmup);
  }
  if (!has_turned_light && (detailed == 0 || !has_light)) return 0;
  return std::max<int64_t>(std::ssize(steps) / std::max<int64_t>(detailed, 1), 2);
}

class RecordingReader {
 public:
  RecordingReader(const std::filesystem::path& path, Progress& progress, ReadBy reader)
      : files_(path),
        reader_(reader),
        progress_(progress),
        source_(std::make_shared<const format::BlockSource>(format::BlockSource{path})) {}

  ReadRecording read() && {
    open();
    EventDecoder decoder(*tables_, files_.pid());
    if (reader_ != ReadBy::status) reserve_rows(decoder);
    read_events(decoder);
    tables_->graphs.check_points();
    if (!was_stopped(decoder)) {
      tables_->devices.launches().add_pending(builder().tables(), tables_->clock(whole_since_ticks_),
                                              builder().quality().dropped() > 0);
      if (const std::vector<PendingLaunch>& pending = builder().tables().pending_launches; !pending.empty())
        report_pending_launches(files_, *tables_, std::to_string(pending.size()), pending.front().time_ns);
    }
    Tables& tables = result_.tables = std::move(builder()).finish();
    add_collective_rows(tables);
    result_.has_steps = !tables.steps.empty();
    result_.has_open_scopes = has_unfinished(tables.scopes);
    return std::move(result_);
  }

  // Nothing, if the wanted steps need a longer lead.
  std::optional<ReadRecording> outline(const std::optional<WantedSteps>& wanted) && {
    open();
    wanted_ = wanted;
    EventSurvey survey(*tables_, files_.pid(), std::clamp<uint64_t>(piece_events() / 32, 1, 1 << 14));
    survey_ = &survey;
    if (wanted) {
      survey.follow_each_launch();
      survey.spans().watch(wanted->steps);
    }
    sketch_suffices_ = std::bind_front(&EventSurvey::can_use_sketch, &survey);
    read_events(survey);
    if (wanted && wanted->lead < kMostLead && has_started_too_late()) return std::nullopt;
    if (const uint64_t ticks = survey.first_awaiting_ticks();
        ticks != UINT64_MAX && !has_stopped_early_ && !was_stopped(survey))
      report_pending_launches(files_, *tables_, "its last", tables_->clock(ticks));
    const uint64_t open_scopes = survey.open_scopes();
    SurveyMap map = survey.conclude();
    const Interval extent{std::min(survey.extent().start_ns, unread_from_ns_), survey.extent().end_ns};
    if (extent.start_ns <= extent.end_ns) builder().cover(extent);
    Tables& tables = result_.tables = std::move(builder()).finish();
    // A block counts the scopes that end in it.
    tables.quality.events += survey.events() + unread_events_ - (has_stopped_early_ ? open_scopes : 0);
    tables.has_other_tasks = survey.has_tasks();
    result_.has_steps = result_.has_steps || !all_steps(tables).empty();
    result_.has_open_scopes = !has_stopped_early_ && (open_scopes > 0 || has_unfinished(tables.scopes));
    const auto pieces = std::make_shared<const RecordingPieces>(
        RecordingPieces::Known{std::move(map), files_.pid(), std::move(definitions_),
                               files_.options["forward_point"], files_.options["backward_point"], ticks_,
                               tables_->devices.openings()},
        tables);
    make_outline(tables, [pieces](Window window) { return pieces->load(window); });
    tables.stretches = pieces->stretches();
    return std::move(result_);
  }

 private:
  TablesBuilder& builder() { return tables_->builder; }

  // Another thread's events may be written before the steps that they lie in, and a device may be far behind.
  bool has_started_too_late() {
    if (skipped_until_ticks_ == 0) return false;
    const int64_t until_ns = std::max(tables_->clock(skipped_until_ticks_), survey_->orphans_until_ns());
    return std::ranges::any_of(all_steps(builder().tables()), [&](const StepRow& step) {
      return wanted_->steps.holds(step.index) && step.start_ns < until_ns;
    });
  }

  void open() {
    ticks_ = TickConverter::fit(files_.clock_pairs());
    tables_.emplace(ticks_);
    read_definitions();
  }

  void read_events(EventWalk& decoder) {
    if (files_.rings) read_rings(decoder);
    read_blocks(decoder);
    read_pool(decoder);
    if (defined_end_ && !decoder.end()) decoder.set_end(*defined_end_);
    if (whole_blocks_ == 0 && !files_.pool)
      throw Error(files_.path.string() +
                  ": no block of it is whole; it was cut or damaged, so copy or record it again");
    decoder.finish();
    tables_->devices.finish();
    check_kinds();

    const format::StateRecord& state = decoder.state();
    result_.rank_source = state.rank_source;
    if (state.rank_source != format::RankSource::none) builder().tables().rank = state.rank;
    const ProcessId process = describe_process(files_, decoder, *tables_);
    name_threads_and_gaps(process);
    const int64_t detail_every = parse_integer(files_.options["detail_every"]).value_or(0);
    builder().quality().detail_every =
        detail_every > 0
            ? detail_every
            : steps_for_each_detailed(all_steps(builder().tables()), decoder.spans().has_light_steps());
    device_gaps_.finish(*tables_, process);
    if (keeps_light_tasks(files_.options["light_tasks"], files_.options["detail_every"])) {
      change_steps(builder().tables(), [](StepRow& step) { step.keeps_tasks = true; });
      for (DeviceGap& gap : builder().tables().device_gaps) gap.keeps_tasks = gap.is_light;
    }
    report_drops(files_, state, builder().quality());
    report_damage();
    report_end(decoder);
    result_.process = files_.process;
    result_.has_only_samples = std::ranges::all_of(builder().tables().threads, [&](const Thread& thread) {
      return builder().tables().strings[thread.name] == format::kSamplerThread;
    });
  }

  bool load(const Block& block) {
    progress_.done_bytes += block.end() - block.offset;
    const bool whole = files_.file.read_payload(block, payload_, sketch_suffices_);
    whole_blocks_ += whole ? 1 : 0;
    if (!whole && block.offset < files_.whole_bytes) damaged_ = true;
    return whole;
  }

  void read_definitions() {
    const auto define = [&](RecordType type, format::ByteReader in) {
      if (type == RecordType::end) defined_end_ = format::read_end(in);
      if (type == RecordType::event_total) event_total_ = in.number();
      if (type == RecordType::state) append_record(last_state_, format::read_state(in));
      if (type == RecordType::option) files_.read_option(in);
      if (type == RecordType::fault) builder().quality().note(to_valid_utf8(in.text()));
      if (type == RecordType::device_gap) device_gaps_.define(in);
      if (type == RecordType::thread_name) {
        const int64_t tid = in.signed_number();
        thread_names_[tid] = builder().intern(in.text());
      }
      tables_->define(type, in);
    };
    for (const Block& block : files_.blocks) {
      if (block.header.contents.type != BlockType::definitions || !load(block)) continue;
      format::for_each_record(payload_, define);
      definitions_.push_back({{source_, block}});
    }
    if (files_.pool)
      format::for_each_record(definitions_.emplace_back().payload = files_.pool->definitions(), define);
    tables_->settle(files_.options["forward_point"], files_.options["backward_point"]);
    result_.has_modules = tables_->sites.has_kind(ScopeKind::module);
  }

  void check_kinds() {
    const std::vector<std::string>& registered = builder().tables().kinds.registered();
    for (const std::string_view name : registered_kinds_in(files_.options["kinds"])) {
      if (name.empty() || std::ranges::find(registered, name) != registered.end()) continue;
      builder().quality().note(
          concat("the option `kinds` names '", name, "', which the program did not register"));
    }
  }

  void reserve_rows(EventDecoder& decoder) const {
    uint64_t events = 0;
    for (const Block& block : files_.blocks)
      events += std::min<uint64_t>(block.header.contents.events, block.header.raw_bytes);
    decoder.reserve(std::min<uint64_t>(events, 1 << 27));
  }

  // Whether to read a block that is not among those that the wanted steps surely need.
  template <typename Blocks>
  bool needs_more(const Blocks& blocks, size_t at, size_t last_sure) {
    const auto [from_ticks, until_ticks] = survey_->spans().watched_ticks();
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
    return at == blocks.size() && files_.pool;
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
      if (at < first) skipped_until_ticks_ = std::max(skipped_until_ticks_, contents.last_ticks);
      has_stopped_early_ = has_stopped_early_ || has_stopped || first > last;
      result_.has_steps = result_.has_steps || contents.first_step <= contents.last_step;
      unread_events_ += contents.events;
      if (contents.events > 0)
        unread_from_ns_ = std::min(unread_from_ns_, tables_->clock(contents.first_ticks));
      return false;
    };
  }

  void read_rings(EventWalk& decoder) {
    const std::vector<RingFiles::Block>& blocks = files_.rings->blocks();
    const RowView<format::StepEnd> steps = files_.rings->steps().view();
    const size_t wanted_steps =
        reader_ == ReadBy::status ? std::min(steps.size(), kStatusSteps) : steps.size();
    for (size_t row = steps.size() - wanted_steps; row < steps.size(); ++row) decoder.spans().add(steps[row]);
    builder().quality().steps_thinned_to =
        static_cast<int64_t>(std::min<uint64_t>(files_.rings->steps_thinned_to(), INT64_MAX));
    damaged_ = damaged_ || files_.rings->is_damaged();
    const RingFiles::Block* last = nullptr;
    auto is_wanted = chooser(blocks);
    for (size_t at = 0; at < blocks.size(); ++at) {
      const format::BlockHeader& header = blocks[at].header;
      const bool wants = is_wanted(at);
      if (!wants && reader_ == ReadBy::status) continue;
      if ((wants || at + 1 == blocks.size()) &&
          !files_.rings->read_payload(blocks[at], payload_, sketch_suffices_)) {
        damaged_ = damaged_ || !files_.rings->has_gone(blocks[at]);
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
        decoder.decode(payload_,
                       {files_.rings->source_of(blocks[at], files_.alive && survey_ != nullptr), blocks[at]});
      } else if (at + 1 == blocks.size()) {
        decoder.take_state(payload_);
      }
      last = &blocks[at];
    }
    if (last == nullptr && !files_.rings->steps().empty())
      whole_since_ticks_ = files_.rings->steps().back().end_ticks;
    // Others may have taken the room of its newest files too, once it had ended.
    const uint64_t reached =
        blocks.empty() ? 0 : blocks.back().header.events_before + blocks.back().header.contents.events;
    const uint64_t gone = damaged_ ? 0 : event_total_ - std::min(event_total_, reached);
    const bool has_only_head = last != nullptr && has_lost_whole_ring(*last, gone > 0);
    if (has_only_head) pass_lost_ring(decoder, *last);
    decoder.spans().add_whole_stretch(whole_since_ticks_, UINT64_MAX);
    builder().quality().rotated += gone;
    if (gone > 0) decoder.take_state(last_state_);
    if (reader_ == ReadBy::status) builder().quality().rotated = 0;
    const bool lacks_blocks = !blocks.empty() && blocks.back().header.serial > blocks.size();
    if (files_.has_met_cap && (has_only_head || lacks_blocks || gone > 0))
      builder().quality().note(describe_default_cap(files_));
  }

  // The cap may take all of an ended rank's ring, and leave its first blocks and the rows of its steps.
  // The packer may have been so far behind that those steps ended before the last of the blocks was written.
  bool has_lost_whole_ring(const RingFiles::Block& last, bool lacks_newest_events) const {
    const PackedRows<format::StepEnd>& steps = files_.rings->steps();
    return files_.has_met_cap && last.file == 0 && !steps.empty() &&
           (lacks_newest_events || steps.back().end_ticks > last.header.contents.clock.ticks);
  }

  void pass_lost_ring(EventWalk& decoder, const RingFiles::Block& last) {
    decoder.spans().add_whole_stretch(whole_since_ticks_,
                                      std::max(decoder.state().complete_ticks, whole_since_ticks_));
    whole_since_ticks_ = files_.rings->steps().back().end_ticks;
    gaps_.emplace_back(std::min(last.header.contents.clock.ticks, whole_since_ticks_), whole_since_ticks_);
    decoder.pass_gap();
  }

  void read_blocks(EventWalk& decoder) {
    auto is_wanted = chooser(files_.blocks);
    const auto has_events = [&](const Block& block) {
      return block.header.contents.type == BlockType::events &&
             !(files_.has_met_cap && block.header.serial != 0);
    };
    const auto last = std::find_if(files_.blocks.rbegin(), files_.blocks.rend(), has_events);
    damaged_ = damaged_ || !files_.file.recording_id();
    uint64_t expected_offset = sizeof(format::FileHeader);
    uint64_t expected_events = 0;
    for (const Block& block : files_.blocks) {
      const format::BlockHeader& header = block.header;
      const bool counts = block.offset <= files_.whole_bytes;
      if (counts && block.offset != expected_offset) damaged_ = true;
      if (counts && !files_.has_met_cap && header.events_before > expected_events)
        lost_events_ += header.events_before - expected_events;
      expected_offset = block.end();
      expected_events = header.events_before + header.contents.events;
      if (!has_events(block)) continue;
      if (!is_wanted(static_cast<size_t>(&block - files_.blocks.data()))) {
        whole_since_ticks_ = header.contents.clock.ticks;
        // What is open after the last block that is read stays open.
        if (!has_stopped_early_) decoder.pass_gap();
        if (&block == &*last && load(block)) decoder.take_state(payload_);
      } else if (load(block)) {
        decoder.decode(payload_, {source_, block});
      } else if (block.offset < files_.whole_bytes) {
        lost_events_ += header.contents.events;
      }
    }
    const bool is_snapshot = decoder.end() && decoder.end()->how == How::snapshot;
    if (files_.pool && !is_snapshot && expected_offset < files_.whole_bytes) damaged_ = true;
    builder().quality().skip("damaged-block", lost_events_);
  }

  void read_pool(EventWalk& decoder) {
    if (!files_.pool || decoder.end()) return;
    std::optional<format::EndRecord> end;
    if (!files_.alive)
      end = format::EndRecord{files_.pool->header().stopped != 0 ? How::stopped : How::unknown};
    files_.pool->encode(end, [&](format::BlockEncoder& encoder) {
      payload_.clear();
      for (const std::string_view piece : encoder.payload().pieces) payload_ += piece;
      has_stopped_early_ ? decoder.take_state(payload_) : decoder.decode(payload_, {.is_racy = files_.alive});
      return true;
    });
  }

  void name_threads_and_gaps(ProcessId process) {
    Tables& tables = builder().tables();
    for (Thread& thread : tables.threads) {
      if (const auto named = thread_names_.find(thread.tid); named != thread_names_.end())
        thread.name = named->second;
    }
    for (const auto& [from, until] : gaps_)
      tables.rotated_times.push_back({process,
                                      from != 0 ? tables_->clock(from) : tables.processes[process].first_ns,
                                      tables_->clock(until)});
  }

  void report_damage() {
    const std::string name = files_.path.string();
    if (damaged_ || lost_events_ > 0) {
      builder().quality().mark_incomplete(
          fmt::format("{}: it is cut or damaged; its {} whole blocks were read", name, whole_blocks_));
    }
    if (!tables_->clock.calibrated())
      builder().quality().mark_incomplete(name + ": its clock readings are lost, so its times are ticks");
  }

  void report_end(const EventWalk& decoder) {
    if (decoder.end()) {
      if (decoder.end()->how != How::stopped)
        result_.unclean_end = name_process(files_) + " " + describe_unclean_end(*decoder.end());
    } else if (!files_.alive) {
      report_missing_end(files_, decoder, *tables_);
    } else if (reader_ != ReadBy::itself) {
      builder().quality().mark_incomplete(
          concat(name_process(files_), " is still recording",
                 files_.pool ? "" : ", and its last half second is not written yet"));
    }
  }

  RecordingFiles files_;
  ReadBy reader_;
  Progress& progress_;
  std::shared_ptr<const format::BlockSource> source_;
  std::shared_ptr<const TickConverter::Rates> ticks_;
  std::optional<RecordingTables> tables_;
  std::vector<SurveyMap::Block> definitions_;
  EventSurvey* survey_ = nullptr;
  format::SketchSuffices sketch_suffices_;
  std::optional<WantedSteps> wanted_;
  uint64_t skipped_until_ticks_ = 0;  // of the blocks before the first that is read
  bool has_stopped_early_ = false;
  uint64_t unread_events_ = 0;
  int64_t unread_from_ns_ = kTimeLimitNs;
  std::map<int64_t, StringId> thread_names_;
  std::optional<format::EndRecord> defined_end_;  // it outlasts the ring files
  uint64_t event_total_ = 0;                      // so does this
  std::string last_state_;                        // and this record, with the rank and the drops
  uint64_t whole_since_ticks_ = 0;
  std::vector<std::pair<uint64_t, uint64_t>> gaps_;  // in ticks
  GapRows device_gaps_;
  std::string payload_;
  ReadRecording result_;
  uint64_t whole_blocks_ = 0;
  uint64_t lost_events_ = 0;
  bool damaged_ = false;
};

}  // namespace

ReadRecording read_recording(const std::filesystem::path& path, Progress& progress, ReadBy reader) {
  return RecordingReader(path, progress, reader).read();
}

ReadRecording outline_recording(const std::filesystem::path& path, Progress& progress,
                                std::optional<WantedSteps> wanted) {
  for (;; wanted->lead *= 8) {
    if (std::optional<ReadRecording> read = RecordingReader(path, progress, ReadBy::another).outline(wanted))
      return std::move(*read);
  }
}

}  // namespace opscope
