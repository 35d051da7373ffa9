#include "import/native/windows/recording_pieces.hpp"

#include "base/error.hpp"
#include "import/native/decode/collective_rows.hpp"
#include "import/native/decode/event_decoder.hpp"

namespace opscope {

// Makes one piece. Between the segments that it reads, it takes the threads' state from the survey.
class RecordingPieces::Loader {
 public:
  Loader(const RecordingPieces& pieces, SegmentPlan plan)
      : pieces_(pieces),
        map_(pieces.known_.map),
        plan_(std::move(plan)),
        tables_(pieces.known_.ticks),
        decoder_(tables_, pieces.known_.pid) {
    decoder_.spans().leave_steps_out();
  }

  Tables load(Window window) && {
    TablesBuilder& builder = tables_.builder;
    add_threads();
    if (!plan_.visits.empty()) read_segments();
    for (const uint32_t at : pieces_.span_times_.touching(window)) {
      const auto& [row, arguments] = pieces_.spans_[at];
      const ScopeId scope = builder.add_scope({row.start_ns, row.end_ns, intern(row.name), row.kind,
                                               row.thread, intern(row.shape), ScopeId::none, row.flags});
      for (const Argument& argument : arguments)
        builder.tables().arguments.push_back({scope, intern(argument.key), argument.type,
                                              intern(argument.text), argument.integer, argument.real});
    }
    Tables piece = std::move(builder).finish_piece(pieces_.extent_);
    add_collective_rows(piece);
    return piece;
  }

 private:
  StringId intern(StringId id) { return tables_.builder.intern(pieces_.strings_[id]); }

  void add_threads() {
    TablesBuilder& builder = tables_.builder;
    Process& process = builder.tables().processes[builder.process(pieces_.known_.pid)];
    process = pieces_.process_;
    process.name = intern(process.name);
    process.host = intern(process.host);
    for (const Thread& thread : pieces_.threads_) builder.thread(process.pid, thread.tid);
    name_threads();
    for (const auto& [device, name] : pieces_.devices_)
      builder.tables().devices.push_back({device, intern(name)});
    builder.tables().rotated_times = pieces_.rotated_times_;
  }

  void name_threads() {
    for (size_t at = 0; at < pieces_.threads_.size(); ++at)
      tables_.builder.tables().threads[static_cast<ThreadId>(at)].name = intern(pieces_.threads_[at].name);
  }

  std::string_view payload_of(const SurveyMap::Block& block) {
    if (!block.place.source) return block.payload;
    const std::pair wanted(block.place.source.get(), block.place.block.offset);
    if (std::exchange(in_payload_, wanted) == wanted) return payload_;
    if (!blocks_.read(*block.place.source, block.place.block, payload_))
      throw Error(block.place.source->path +
                  ": it changed while it was being read; read a copy, as `opscope ctl snapshot` makes");
    return payload_;
  }

  void read_segments() {
    const Known& known = pieces_.known_;
    for (const SurveyMap::Block& block : known.definitions)
      format::for_each_record(payload_of(block), [&](format::RecordType type, format::ByteReader in) {
        tables_.define(type, in);
      });
    tables_.settle(known.forward_point, known.backward_point);
    uint64_t events = 0, tasks = 0;
    for (const auto& [at, visit] : plan_.visits) {
      if (visit == SegmentVisit::glance) continue;
      events += map_.segments[at].events;
      for (const SurveyMap::TaskRun& run : map_.segments[at].tasks) tasks += run.count;
    }
    tables_.devices.reserve(tasks);
    decoder_.reserve(events - std::min(events, kTaskWeight * tasks));

    for (const auto& [at, visit] : plan_.visits) {
      if (!plan_.decodes_the_one_before(at)) enter(at);
      if (visit == SegmentVisit::glance) continue;
      const size_t tasks_before = tables_.devices.tasks().size();
      for (const SurveyMap::Block& block : map_.segments[at].blocks) {
        if (block.follows_gap) decoder_.pass_gap();
        decoder_.decode(payload_of(block), block.place);
      }
      if (visit == SegmentVisit::without_tasks) tables_.devices.tasks().keep_first(tasks_before);
      decoder_.spans().end_segment_of_piece();
      if (at + 1 < map_.segments.size() && !plan_.decodes(at + 1)) leave(at + 1);
    }
    settle_long_scopes();
    name_threads();
    tables_.devices.finish_piece(known.openings);
  }

  void enter(size_t segment) {
    decoder_.writers().clear();
    for (const EventWalk::Writer& known : map_.segments[segment].writers) {
      EventWalk::Writer& writer = decoder_.writers()[known.id] = known;
      writer.open.clear();
      for (const EventWalk::Frame& frame : known.open)
        writer.open.push_back({frame.scope, long_row(writer, frame.row)});
    }
  }

  // It makes the row if need be, after those of its ancestors, some of which may have ended.
  ScopeId long_row(EventWalk::Writer& writer, ScopeId wanted) {
    std::vector<size_t> missing;
    ScopeId row = ScopeId::none;
    for (ScopeId at = wanted; at != ScopeId::none; at = map_.long_scopes[missing.back()].parent) {
      if (const auto found = long_rows_.find(index_of(at) - 1); found != long_rows_.end()) {
        row = found->second;
        break;
      }
      missing.push_back(index_of(at) - 1);
    }
    for (; !missing.empty(); missing.pop_back()) {
      const ScopeId parent =
          std::exchange(row, decoder_.open_row(writer, map_.long_scopes[missing.back()].scope));
      tables_.builder.tables().scopes.parent[row] = parent;
      long_rows_[missing.back()] = row;
    }
    return row;
  }

  // The decoder has the scopes open that the survey had.
  void leave(size_t segment) {
    for (const EventWalk::Writer& known : map_.segments[segment].writers) {
      const std::vector<EventWalk::Frame>& open = decoder_.writers()[known.id].open;
      for (size_t at = 0; at < std::min(open.size(), known.open.size()); ++at) {
        if (known.open[at].row != ScopeId::none)
          long_rows_.try_emplace(index_of(known.open[at].row) - 1, open[at].row);
      }
    }
  }

  void settle_long_scopes() {
    for (const auto& [place, row] : long_rows_) {
      if (row == ScopeId::none) continue;
      const SurveyMap::LongScope& scope = map_.long_scopes[place];
      for (const auto& [segment, type, bytes] : scope.notes) {
        if (!plan_.decodes(segment)) decoder_.describe_row(row, type, bytes);
      }
      if (scope.end_ticks) decoder_.close_row(row, *scope.end_ticks);
      if (scope.is_discarded) tables_.builder.discard_scope(row);
    }
  }

  const RecordingPieces& pieces_;
  const SurveyMap& map_;
  SegmentPlan plan_;
  RecordingTables tables_;
  EventDecoder decoder_;
  format::BlockReader blocks_;
  std::string payload_;
  std::pair<const format::BlockSource*, uint64_t> in_payload_{};
  std::map<size_t, ScopeId> long_rows_;
};

RecordingPieces::RecordingPieces(Known known, Tables& outline)
    : known_(std::move(known)),
      process_(outline.processes.front()),
      rotated_times_(outline.rotated_times),
      extent_{outline.start_ns, outline.end_ns},
      planner_(known_.map, known_.ticks, outline.end_ns) {
  const auto intern = [&](StringId& id) { id = strings_.intern(outline.strings[id]); };
  intern(process_.name);
  intern(process_.host);
  for (const Thread& thread : outline.threads) intern(threads_.emplace_back(thread).name);
  for (const Device& device : outline.devices) intern(devices_.emplace_back(device).name);
  for (const ScopeId id : outline.scopes.ids()) {
    ScopeRow& row = spans_.emplace_back(LongSpan{outline.scopes.row(id)}).row;
    intern(row.name);
    intern(row.shape);
  }
  for (const Argument& given : std::exchange(outline.arguments, {})) {
    Argument& argument = spans_[index_of(given.scope)].arguments.emplace_back(given);
    intern(argument.key);
    intern(argument.text);
  }
  outline.scopes = {};
  std::vector<Interval> times;
  times.reserve(spans_.size());
  for (const LongSpan& span : spans_) times.push_back({span.row.start_ns, span.row.end_ns});
  span_times_ = IntervalIndex(std::move(times));
}

std::vector<Stretch> RecordingPieces::stretches() const {
  const std::vector<SurveyMap::Segment>& segments = known_.map.segments;
  std::vector<Stretch> all;
  for (const SurveyMap::Segment& segment : segments) {
    uint64_t events = segment.events;
    for (const SurveyMap::TaskRun& run : segment.tasks) {
      const uint64_t weight = std::min(events, kTaskWeight * run.count);
      events -= weight;
      all.push_back({{run.time.start_ns, run.time.end_ns}, run.time.end_ns, weight});
      for (const uint32_t source : run.launch_segments)
        all.push_back({{segments[source].time.start_ns, segments[source].time.end_ns}, run.time.end_ns});
    }
    if (segment.time.start_ns <= segment.time.end_ns)
      all.push_back({{segment.time.start_ns, segment.time.end_ns}, segment.scopes_until_ns, events});
  }
  for (const LongSpan& span : spans_)
    all.push_back({{span.row.start_ns, span.row.start_ns}, span.row.end_ns});
  return all;
}

Tables RecordingPieces::load(Window window) const {
  return Loader(*this, planner_.plan(window)).load(window);
}

}  // namespace opscope
