#include "import/native/windows/recording_pieces.hpp"

#include <set>

#include "base/error.hpp"
#include "import/native/decode/collective_rows.hpp"
#include "import/native/decode/event_decoder.hpp"

namespace opscope {

// Makes one piece. Between the segments that it reads, it takes the threads' state from the survey.
class RecordingPieces::Loader {
 public:
  Loader(const RecordingPieces& pieces, std::vector<Visit> visits)
      : pieces_(pieces),
        map_(pieces.known_.map),
        visits_(std::move(visits)),
        tables_(pieces.known_.ticks),
        decoder_(tables_, pieces.known_.pid) {
    decoder_.spans().leave_steps_out();
  }

  Tables load(Window window) && {
    TablesBuilder& builder = tables_.builder;
    add_threads();
    if (std::ranges::any_of(visits_, [](Visit visit) { return visit != Visit::no; })) read_segments();
    for (const auto& [row, arguments] : pieces_.spans_) {
      if (!window.touches({row.start_ns, row.end_ns})) continue;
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
    for (size_t at = 0; at < visits_.size(); ++at) {
      if (!is_decoded(visits_[at])) continue;
      events += map_.segments[at].events;
      for (const SurveyMap::TaskRun& run : map_.segments[at].tasks) tasks += run.count;
    }
    tables_.devices.reserve(tasks);
    decoder_.reserve(events - std::min(events, kTaskWeight * tasks));

    for (size_t at = 0; at < visits_.size(); ++at) {
      const bool follows = at > 0 && is_decoded(visits_[at - 1]);
      if (follows && !is_decoded(visits_[at])) leave(at);
      if (!follows && visits_[at] != Visit::no) enter(at);
      if (!is_decoded(visits_[at])) continue;
      const size_t tasks_before = tables_.devices.task_count();
      for (const SurveyMap::Block& block : map_.segments[at].blocks) {
        if (block.follows_gap) decoder_.pass_gap();
        decoder_.decode(payload_of(block), block.place);
      }
      if (visits_[at] == Visit::without_tasks) tables_.devices.keep_first_tasks(tasks_before);
      decoder_.spans().end_segment_of_piece();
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
        if (!is_decoded(visits_[segment])) decoder_.describe_row(row, type, bytes);
      }
      if (scope.end_ticks) decoder_.close_row(row, *scope.end_ticks);
      if (scope.is_discarded) tables_.builder.discard_scope(row);
    }
  }

  const RecordingPieces& pieces_;
  const SurveyMap& map_;
  std::vector<Visit> visits_;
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
      extent_{outline.start_ns, outline.end_ns} {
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
  index_times();
}

void RecordingPieces::index_times() {
  const std::vector<SurveyMap::Segment>& segments = known_.map.segments;
  for (uint32_t at = 0; at < segments.size(); ++at) {
    segment_times_.push_back({segments[at].time, segments[at].scopes_until_ns});
    for (uint32_t place = 0; place < segments[at].tasks.size(); ++place) {
      const SurveyMap::TaskRun& run = segments[at].tasks[place];
      int64_t first_launch_ns = INT64_MAX;
      for (const uint32_t source : run.launch_segments)
        first_launch_ns = std::min(first_launch_ns, segments[source].time.start_ns);
      const auto opening = std::distance(known_.openings.begin(), known_.openings.find(run.opening));
      run_times_.push_back({run.time, first_launch_ns, at, place, static_cast<uint32_t>(opening)});
    }
  }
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

// The tasks in the window, each device's last before it and first after it, the last of those that wait all
// through it, the launches of those, and the tasks of all launches that are read.
void RecordingPieces::plan_tasks(Window window, std::vector<Visit>& visits) const {
  const std::vector<SurveyMap::Segment>& segments = known_.map.segments;
  std::vector<const RunTimes*> wanted;
  std::vector<std::array<const RunTimes*, 3>> nearest(known_.openings.size());
  for (const RunTimes& run : run_times_) {
    auto& [before, after, waiting] = nearest[run.opening_place];
    if (window.touches(run.time)) {
      wanted.push_back(&run);
    } else if (run.time.end_ns < window.start_ns) {
      if (before == nullptr || run.time.end_ns > before->time.end_ns) before = &run;
    } else {
      if (after == nullptr || run.time.start_ns < after->time.start_ns) after = &run;
      if (run.first_launch_ns < window.start_ns &&
          (waiting == nullptr || run.time.end_ns > waiting->time.end_ns))
        waiting = &run;
    }
  }
  for (const auto& of_opening : nearest) wanted.insert(wanted.end(), of_opening.begin(), of_opening.end());
  std::erase(wanted, nullptr);
  std::vector<size_t> launching;
  for (size_t at = 0; at < segments.size(); ++at) {
    if (visits[at] == Visit::read) launching.push_back(at);
  }
  for (const RunTimes* const run : wanted) {
    visits[run->segment] = Visit::read;
    for (const uint32_t source : segments[run->segment].tasks[run->place].launch_segments) {
      visits[source] = Visit::read;
      if (window.touches(run->time)) launching.push_back(source);
    }
  }
  for (const size_t source : launching) {
    for (const uint32_t at : segments[source].task_segments) visits[at] = Visit::read;
  }
}

// Where ids come again, a task whose own launch is not read would take another with its id.
void RecordingPieces::plan_rival_launches(std::vector<Visit>& visits) const {
  const std::vector<SurveyMap::Segment>& segments = known_.map.segments;
  std::vector<uint32_t> decoded;
  std::set<std::pair<uint32_t, uint32_t>> unread;  // segments, and back ends
  for (uint32_t at = 0; at < segments.size(); ++at) {
    if (visits[at] != Visit::read) continue;
    decoded.push_back(at);
    for (const SurveyMap::TaskRun& run : segments[at].tasks) {
      for (const uint32_t source : run.launch_segments) {
        if (visits[source] != Visit::read) unread.emplace(source, run.backend);
      }
    }
  }
  for (size_t place = 0; place < decoded.size(); ++place) {
    const std::map<uint32_t, IdRanges>& launches = segments[decoded[place]].launches;
    for (const auto& [source, backend] : unread) {
      const auto ids = launches.find(backend);
      if (is_decoded(visits[source]) || ids == launches.end() ||
          !ids->second.meets(segments[source].launches.at(backend)))
        continue;
      visits[source] = Visit::without_tasks;
      decoded.push_back(source);
    }
  }
}

std::vector<RecordingPieces::Visit> RecordingPieces::plan(Window window) const {
  const std::vector<SurveyMap::Segment>& segments = known_.map.segments;
  std::vector<Visit> visits(segments.size(), Visit::no);
  for (size_t at = 0; at + 1 < segments.size(); ++at) {
    if (const Interval time = segment_times_[at].time; time.start_ns <= time.end_ns && window.touches(time))
      visits[at] = Visit::read;
  }
  plan_tasks(window, visits);
  plan_rival_launches(visits);
  // A scope may lie across the window on a thread that does nothing in it. The next place has it open.
  std::set<size_t> seen;
  for (size_t at = segments.size(); at-- > 0;) {
    const bool is_entered = is_decoded(visits[at]) && (at == 0 || !is_decoded(visits[at - 1]));
    const bool may_hide_one = at > 0 && visits[at] == Visit::no && visits[at - 1] == Visit::no &&
                              segment_times_[at - 1].time.start_ns < window.end_ns &&
                              segment_times_[at - 1].scopes_until_ns >= window.start_ns;
    if (!is_entered && !may_hide_one) continue;
    for (const EventWalk::Writer& writer : segments[at].writers) {
      for (const EventWalk::Frame& frame : writer.open) {
        if (frame.row == ScopeId::none || (!is_entered && !lies_across(frame, window))) continue;
        if (seen.insert(index_of(frame.row)).second && !is_entered) visits[at] = Visit::glance;
      }
    }
  }
  return visits;
}

bool RecordingPieces::lies_across(const EventWalk::Frame& frame, Window window) const {
  const SurveyMap::LongScope& scope = known_.map.long_scopes[index_of(frame.row) - 1];
  TickConverter clock(known_.ticks);
  return !scope.is_discarded && window.touches({clock(frame.scope.begin_ticks),
                                                scope.end_ticks ? clock(*scope.end_ticks) : extent_.end_ns});
}

Tables RecordingPieces::load(Window window) const { return Loader(*this, plan(window)).load(window); }

}  // namespace opscope
