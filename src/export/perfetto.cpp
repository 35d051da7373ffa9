// Perfetto's TrackEvent packets. The field numbers are those of its perfetto_trace.proto.
#include <fmt/format.h>

#include <atomic>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "analysis/pieces.hpp"
#include "analysis/predict/path.hpp"
#include "analysis/predict/steps_to_replay.hpp"
#include "analysis/ranks/ranks.hpp"
#include "analysis/steps/step_sample.hpp"
#include "base/search.hpp"
#include "export/event_ids.hpp"
#include "export/exports.hpp"
#include "export/piece_output.hpp"
#include "export/scope_arguments.hpp"
#include "export/stacks/perfetto_samples.hpp"
#include "export/tracks.hpp"
#include "model/rank_steps.hpp"
#include "model/task_class.hpp"

namespace opscope {
namespace {

using protozero::pbf_writer;

constexpr uint32_t kPacket = 1;
enum PacketField : uint8_t {
  kTimestamp = 8,
  kSequence = 10,
  kTrackEvent = 11,
  kInterned = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60
};
enum SequenceFlag : uint8_t { kStateCleared = 1, kNeedsState = 2 };
enum EventField : uint8_t {
  kCategory = 3,
  kAnnotation = 4,
  kType = 9,
  kName = 10,
  kTrack = 11,
  kValue = 44,
  kFlow = 47,
  kFlowEnd = 48
};
enum EventType : uint8_t { kSliceBegin = 1, kSliceEnd = 2, kMark = 3, kCounter = 4 };
enum InternedField : uint8_t { kCategories = 1, kNames = 2, kKeys = 3, kTexts = 29 };
enum AnnotationField : uint8_t { kKey = 1, kInteger = 4, kReal = 5, kText = 17 };
enum TrackField : uint8_t {
  kUuid = 1,
  kTrackName = 2,
  kProcess = 3,
  kThread = 4,
  kParent = 5,
  kCounterTrack = 8
};

// Tracks' own numbers are small, as every event has one.
constexpr uint64_t kFirstProcessUuid = uint64_t{1} << 32, kFirstCounterUuid = uint64_t{1} << 33;

constexpr uint32_t kFirstSampleSequence = 1 << 24;
constexpr Usage::Figure kDrawnUsage[] = {Usage::resident_bytes, Usage::cpu_ns,     Usage::core_wait_ns,
                                         Usage::page_faults,    Usage::read_bytes, Usage::written_bytes,
                                         Usage::throttled_ns};

struct PerfettoFile {
  Tracks tracks;
  EventIds::Firsts firsts;
  std::map<std::tuple<int32_t, bool, std::string>, uint64_t> named_tracks;
  std::vector<int64_t> origins_ns;    // what each rank's clock shows at time 0
  std::vector<Interval> path_ranges;  // for each rank
  std::atomic<uint64_t> slices{0};
};

// The path can have twice as many slices as all else.
std::vector<Interval> ranges_of_paths(const Trace& trace) {
  constexpr uint64_t kMostEvents = 1'000'000;
  std::vector<Interval> ranges(trace.ranks.size(), {-kTimeLimitNs, kTimeLimitNs});
  for (size_t place = 0; place < ranges.size() && trace.quality.events > kMostEvents; ++place) {
    const StepsToReplay chosen = choose_excerpt(trace.ranks[place], false);
    if (chosen.all_steps > 0) ranges[place] = {chosen.starts.start_ns, chosen.end_ns};
  }
  return ranges;
}

class PerfettoPiece {
 public:
  PerfettoPiece(const Piece& piece, const Tables& tables, PerfettoFile& file, PieceOutput& out)
      : tables_(tables),
        rank_(*piece.rank),
        file_(file),
        out_(out),
        origin_ns_(file.origins_ns[piece.place]),
        path_range_(file.path_ranges[piece.place]),
        placement_(tables) {
    for (auto& known : is_interned_) known.resize(tables.strings.size() + kOwnWords);
  }

  void write() {
    packet([&](pbf_writer& body) { body.add_uint32(kSequenceFlags, kStateCleared); });
    Counters counters = counters_here();
    const std::vector<PathStretch> path = path_to_draw();
    uint64_t path_track = 0;
    EventIds::Firsts firsts;
    out_.in_turn([&] {
      firsts = file_.firsts.take(tables_);
      file_.tracks.place(tables_, placement_);
      for (const Track* track : placement_.added) describe(*track);
      if (!path.empty()) path_track = named_track("critical path", false);
      for (auto& [name, uuid] : counters.by_name) uuid = counter_track(std::string(tables_.strings[name]));
      for (auto& [device, uuid] : counters.by_device) uuid = counter_track(memory_name(device));
      for (auto& [of, uuid] : counters.by_figure)
        uuid = counter_track(
            fmt::format("{} of process {}", Usage::kNames[of.second], tables_.processes[of.first].pid));
    });
    const EventIds ids(tables_, firsts);
    write_steps();
    write_scopes(ids);
    write_tasks(ids);
    write_path(path, path_track);
    write_points(counters);
    write_perfetto_samples(tables_, rank_, placement_, origin_ns_,
                           kFirstSampleSequence + static_cast<uint32_t>(out_.number()), out_);
    file_.slices += slices_;
  }

 private:
  // Words that are not in the tables' strings have the numbers after those.
  static constexpr size_t kOwnWords = 512;
  enum Word : uint16_t { kShape = 256, kBytes, kUnfinished, kStep, kLabel, kPath, kFirstClass };

  // The tracks of counters, of allocators' totals, and of what processes use.
  struct Counters {
    std::map<StringId, uint64_t> by_name;
    std::map<int32_t, uint64_t> by_device;
    std::map<std::pair<ProcessId, Usage::Figure>, uint64_t> by_figure;
  };

  template <typename Fill>
  void packet(Fill fill) {
    pbf_writer trace(out_.bytes);
    pbf_writer body(trace, kPacket);
    body.add_uint32(kSequence, static_cast<uint32_t>(out_.number() + 1));
    fill(body);
  }

  uint64_t intern(InternedField field, size_t number, std::string_view text) {
    uint8_t& is_known = is_interned_[field == kTexts ? 0 : field][number];
    if (is_known == 0) define(field, number, text);
    is_known = 1;
    return number + 1;
  }
  [[gnu::noinline]] void define(InternedField field, size_t number, std::string_view text) {
    packet([&](pbf_writer& body) {
      body.add_uint32(kSequenceFlags, kNeedsState);
      pbf_writer interned(body, kInterned);
      pbf_writer entry(interned, field);
      entry.add_uint64(1, number + 1);
      entry.add_string(2, text.data(), text.size());
    });
  }
  uint64_t intern(InternedField field, StringId id) {
    return intern(field, index_of(id), tables_.strings[id]);
  }
  uint64_t word(InternedField field, size_t number, std::string_view text) {
    return intern(field, tables_.strings.size() + number, text);
  }

  template <typename Fill>
  void annotate(uint64_t key, Fill fill) {
    pbf_writer event(extras_);
    pbf_writer annotation(event, kAnnotation);
    annotation.add_uint64(kKey, key);
    fill(annotation);
  }
  void annotate_text(uint64_t key, StringId text) {
    annotate(key, [id = intern(kTexts, text)](pbf_writer& value) { value.add_uint64(kText, id); });
  }
  void annotate_integer(uint64_t key, int64_t number) {
    annotate(key, [&](pbf_writer& value) { value.add_int64(kInteger, number); });
  }

  // Nearly all the bytes are written here, so it does without protozero's nesting. It takes what has been put
  // into `extras_`.
  void event(EventType type, int64_t time_ns, uint64_t track, uint64_t name = 0, uint64_t category = 0) {
    constexpr size_t kMostOwnBytes = 64, kLongLengthBytes = 4;
    // A length takes one byte, unless the extras may make it longer. It is then padded, as protobuf allows.
    const size_t length_bytes = kMostOwnBytes + extras_.size() < 128 ? 1 : kLongLengthBytes;
    char all[kMostOwnBytes + 2 * kLongLengthBytes];
    char* end = all;
    const auto put = [&](uint64_t field, uint64_t value) {
      *end++ = static_cast<char>(field << 3);
      end += protozero::add_varint_to_buffer(end, value);
    };
    const auto begin_message = [&](uint64_t field) {
      *end++ = static_cast<char>(field << 3 | 2);
      return std::exchange(end, end + length_bytes);
    };
    const auto end_message = [&](char* length) {
      size_t bytes = static_cast<size_t>(end - length) - length_bytes + extras_.size();
      for (size_t at = 1; at < length_bytes; ++at, bytes >>= 7) *length++ = static_cast<char>(bytes | 0x80);
      *length = static_cast<char>(bytes);
    };
    char* const packet_length = begin_message(kPacket);
    put(kTimestamp, static_cast<uint64_t>(time_ns) - static_cast<uint64_t>(origin_ns_));
    put(kSequence, out_.number() + 1);
    if (name != 0) put(kSequenceFlags, kNeedsState);
    char* const event_length = begin_message(kTrackEvent);
    put(kType, type);
    put(kTrack, track);
    if (name != 0) put(kName, name);
    if (category != 0) put(kCategory, category);
    end_message(event_length);
    end_message(packet_length);
    out_.bytes.append(all, static_cast<size_t>(end - all));
    if (!extras_.empty()) out_.bytes += extras_;
    extras_.clear();
    slices_ += type == kSliceBegin || type == kMark ? 1 : 0;
    out_.flush_if_full();
  }

  template <typename Fill>
  void descriptor(uint64_t uuid, Fill fill) {
    packet([&](pbf_writer& body) {
      pbf_writer track(body, kTrackDescriptor);
      track.add_uint64(kUuid, uuid);
      fill(track);
    });
  }

  static uint64_t uuid(const Track* track) { return static_cast<uint64_t>(track->number); }
  static uint64_t process_uuid(const Track& track) {
    return kFirstProcessUuid + static_cast<uint64_t>(track.pid);
  }

  void describe(const Track& track) {
    if (track.is_new_process) {
      descriptor(process_uuid(track), [&](pbf_writer& own) {
        pbf_writer process(own, kProcess);
        process.add_int64(1, track.pid);
        process.add_string(6, track.process_name);
      });
    }
    descriptor(uuid(&track), [&](pbf_writer& own) {
      own.add_uint64(kParent, process_uuid(track));
      if (track.of != Track::Of::thread) return own.add_string(kTrackName, track.name);
      pbf_writer thread(own, kThread);
      thread.add_int64(1, track.pid);
      thread.add_int64(2, track.tid);
      thread.add_string(5, track.name);
    });
  }

  static std::string memory_name(int32_t device) {
    return device == Allocation::kHost ? "bytes allocated on the host"
                                       : fmt::format("bytes allocated on device {}", device);
  }

  template <typename Visit>
  void for_each_drawn_figure(Visit visit) const {
    for (const Usage& row : tables_.usage) {
      for (const Usage::Figure figure : kDrawnUsage) {
        if (row.figures[figure] >= 0 && is_written(tables_, row)) visit(row, figure);
      }
    }
  }

  Counters counters_here() const {
    Counters counters;
    for (const CounterSample& sample : tables_.counters) counters.by_name.try_emplace(sample.name);
    for (const Allocation& row : tables_.allocations) {
      if (row.allocated_bytes != kUnknown) counters.by_device.try_emplace(row.device);
    }
    for_each_drawn_figure([&](const Usage& row, Usage::Figure figure) {
      counters.by_figure.try_emplace({row.process, figure});
    });
    return counters;
  }

  uint64_t counter_track(const std::string& name) { return named_track(name, true); }
  uint64_t named_track(const std::string& name, bool is_counter) {
    const auto [known, added] = file_.named_tracks.try_emplace({tables_.rank.value_or(0), is_counter, name},
                                                               kFirstCounterUuid + file_.named_tracks.size());
    if (!added) return known->second;
    descriptor(known->second, [&](pbf_writer& own) {
      own.add_uint64(kParent, process_uuid(*placement_.first));
      own.add_string(kTrackName, name);
      if (is_counter) own.add_string(kCounterTrack, "");
    });
    return known->second;
  }

  void write_steps() {
    for (const auto& [step, track] : placement_.steps) {
      annotate_integer(word(kKeys, kStep, "step"), step->index);
      if (step->label != StringId::empty) annotate_text(word(kKeys, kLabel, "label"), step->label);
      const uint64_t category = word(kCategories, kStep, "step");
      constexpr uint32_t kPlainName = 23;
      pbf_writer(extras_).add_string(kPlainName, fmt::format("step {}", step->index));
      event(kSliceBegin, drawn_range(*step).start_ns, uuid(track), 0, category);
      event(kSliceEnd, drawn_range(*step).end_ns, uuid(track));
    }
  }

  // Where the steps never leave one thread, the path would only repeat that thread's track.
  std::vector<PathStretch> path_to_draw() const {
    const bool leaves_its_thread = tables_.has_device() || !tables_.collectives.empty();
    return leaves_its_thread && !all_steps(rank_).empty() ? path_stretches(tables_, rank_, path_range_)
                                                          : std::vector<PathStretch>();
  }

  void write_path(std::span<const PathStretch> path, uint64_t track) {
    if (path.empty()) return;
    std::unordered_map<std::string_view, uint64_t> names;
    for (const StringId id : tables_.strings.ids()) names.emplace(tables_.strings[id], index_of(id));
    for (const auto& [time, name, kind] : path) {
      const auto [known, added] = names.try_emplace(name, is_interned_[kNames].size());
      if (added) is_interned_[kNames].push_back(0);
      event(kSliceBegin, time.start_ns, track, intern(kNames, known->second, name),
            word(kCategories, kPath, "path"));
      event(kSliceEnd, time.end_ns, track);
    }
  }

  void write_scopes(const EventIds& ids) {
    const ScopeTable& scopes = tables_.scopes;
    std::vector<std::pair<ScopeId, TaskId>> launches;
    for (const TaskId task : tables_.tasks.ids()) {
      if (tables_.tasks.launch[task] != ScopeId::none && !tables_.tasks.excluded[task])
        launches.emplace_back(tables_.tasks.launch[task], task);
    }
    put_in_order(launches, std::identity());
    const SearchHint hint;
    const ScopeArguments arguments(tables_);
    Column<ScopeId, uint8_t> has_tasks(scopes.size());
    for (const auto& launch : launches) has_tasks[launch.first] = 1;

    const auto begin = [&](ScopeId id, const Track* track) {
      if (scopes.shape[id] != StringId::empty) annotate_text(word(kKeys, kShape, "shape"), scopes.shape[id]);
      if (scopes.flags[id].unfinished) annotate_integer(word(kKeys, kUnfinished, "unfinished"), 1);
      for (const Argument* argument : arguments.of(id)) annotate_argument(*argument);
      const auto is_earlier = [id](const auto& launch) { return launch.first < id; };
      for (size_t at = has_tasks[id] ? hint.partition(launches, is_earlier) : launches.size();
           at < launches.size() && launches[at].first == id; ++at)
        pbf_writer(extras_).add_fixed64(kFlow, static_cast<uint64_t>(ids(launches[at].second)) + 1);
      event(kSliceBegin, scopes.start_ns[id], uuid(track), intern(kNames, scopes.name[id]),
            word(kCategories, index_of(scopes.kind[id]), tables_.kinds[scopes.kind[id]]));
    };
    const auto leave = [&](ScopeId id) {
      if (is_written(tables_, id))
        event(kSliceEnd, scopes.end_ns[id], uuid(placement_.threads[scopes.thread[id]]));
    };
    DrawnStack stack;
    for (const ScopeId id : placement_.order) {
      if (stack.enter(scopes, id, leave) && is_written(tables_, id))
        begin(id, placement_.threads[scopes.thread[id]]);
    }
    stack.leave_all(leave);
    for (const auto& [id, track] : placement_.beside) {
      begin(id, track);
      event(kSliceEnd, scopes.end_ns[id], uuid(track));
    }
  }

  void annotate_argument(const Argument& argument) {
    const uint64_t key = intern(kKeys, argument.key);
    if (argument.type == Argument::Type::text) return annotate_text(key, argument.text);
    if (argument.type == Argument::Type::integer) return annotate_integer(key, argument.integer);
    annotate(key, [&](pbf_writer& value) { value.add_double(kReal, argument.real); });
  }

  void write_tasks(const EventIds& ids) {
    for (const auto& [id, track] : placement_.tasks) {
      const TaskRow task = tables_.tasks.row(id);
      if (task.shape != StringId::empty) annotate_text(word(kKeys, kShape, "shape"), task.shape);
      if (task.bytes >= 0) annotate_integer(word(kKeys, kBytes, "bytes"), task.bytes);
      if (task.launch != ScopeId::none && !tables_.scopes.flags[task.launch].excluded)
        pbf_writer(extras_).add_fixed64(kFlowEnd, static_cast<uint64_t>(ids(id)) + 1);
      event(kSliceBegin, task.start_ns, uuid(track), intern(kNames, task.name),
            word(kCategories, kFirstClass + index_of(task.task_class), class_name(task.task_class)));
      event(kSliceEnd, task.end_ns, uuid(track));
    }
  }

  void write_points(const Counters& counters) {
    const auto count = [&](int64_t time_ns, uint64_t track, double value) {
      pbf_writer(extras_).add_double(kValue, value);
      event(kCounter, time_ns, track);
    };
    for (const Instant& mark : tables_.instants) {
      if (!is_written(tables_, mark)) continue;
      const Track* track = mark.thread != ThreadId::none ? placement_.threads[mark.thread] : placement_.first;
      event(kMark, mark.time_ns, uuid(track), intern(kNames, mark.name));
    }
    for (const CounterSample& sample : tables_.counters) {
      if (is_written(tables_, sample)) count(sample.time_ns, counters.by_name.at(sample.name), sample.value);
    }
    for (const Allocation& row : tables_.allocations) {
      if (is_written(tables_, row) && row.allocated_bytes != kUnknown)
        count(row.time_ns, counters.by_device.at(row.device), static_cast<double>(row.allocated_bytes));
    }
    for_each_drawn_figure([&](const Usage& row, Usage::Figure figure) {
      count(row.time_ns, counters.by_figure.at({row.process, figure}),
            static_cast<double>(row.figures[figure]));
    });
  }

  const Tables &tables_, &rank_;
  PerfettoFile& file_;
  PieceOutput& out_;
  int64_t origin_ns_;
  Interval path_range_;
  Placement placement_;
  std::array<std::vector<uint8_t>, 4> is_interned_;
  std::string extras_;
  uint64_t slices_ = 0;
};

std::vector<int64_t> aligned_origins_ns(const Trace& trace) {
  std::vector<int64_t> origins_ns(trace.ranks.size());
  if (trace.ranks.size() > 1) {
    const auto facts_of = [](const Tables& tables, const Tables& rank) {
      return RankFacts{.collectives = collectives_of(tables), .ranks_read = rank.ranks_read};
    };
    origins_ns =
        match_collectives(collectives_to_match(per_rank(trace, judged_pieces(trace), facts_of))).offsets_ns;
  }
  int64_t first_ns = kTimeLimitNs;
  for (size_t place = 0; place < trace.ranks.size(); ++place) {
    if (trace.ranks[place].quality.events > 0)
      first_ns = std::min(first_ns, trace.ranks[place].start_ns - origins_ns[place]);
  }
  for (int64_t& origin_ns : origins_ns) origin_ns += first_ns;
  return origins_ns;
}

}  // namespace

Exported export_perfetto(const Trace& trace, const std::string& path) {
  ExportFile output(path);
  PerfettoFile file{.tracks = Tracks(trace.ranks.size() > 1),
                    .origins_ns = aligned_origins_ns(trace),
                    .path_ranges = ranges_of_paths(trace)};
  PieceOutput::write_all(pieces_of(trace), output,
                         [&](const Piece& piece, const Tables& tables, PieceOutput& out) {
                           PerfettoPiece(piece, tables, file, out).write();
                         });
  return {file.slices, "slice", output.commit()};
}

}  // namespace opscope
