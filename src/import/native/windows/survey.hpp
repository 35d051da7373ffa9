#pragma once

#include <map>

#include "import/native/decode/event_walk.hpp"
#include "import/native/decode/recording_tables.hpp"
#include "import/native/windows/id_ranges.hpp"

namespace opscope {

// A task takes the memory of so many scopes.
inline constexpr uint64_t kTaskWeight = 3;

// What a reader must know to take up a recording at any of some places. The events between two such places
// are a segment.
struct SurveyMap {
  // Some tasks of one opening that ran at about one time.
  struct TaskRun {
    format::DeviceOpening opening = 0;
    uint32_t backend = 0;
    uint64_t count = 0;
    uint64_t first_ticks = UINT64_MAX, last_ticks = 0;  // the device's
    IdRanges launches;
    Interval time;
    std::vector<uint32_t> launch_segments;
  };

  struct Block {
    BlockPlace place;
    bool follows_gap = false;
    std::string payload;  // of the pool
  };

  struct Segment {
    // As it begins. A frame's row is 1 + its place among the long scopes.
    std::vector<EventWalk::Writer> writers;
    std::vector<Block> blocks;
    uint64_t events = 0;
    uint64_t first_ticks = UINT64_MAX, last_ticks = 0;  // of what happened on the host
    uint64_t first_usage_ticks = UINT64_MAX, last_usage_ticks = 0;
    Interval time{kTimeLimitNs, -kTimeLimitNs};
    int64_t scopes_until_ns = -kTimeLimitNs;  // by when the scopes that begin in it have ended
    std::map<uint32_t, IdRanges> launches;    // by back end
    std::vector<TaskRun> tasks;
    std::vector<uint32_t> task_segments;  // that may have the tasks of its launches
    std::vector<uint32_t> data_segments;  // that have the rest of the tagged data that begins in it
  };

  // One that is open where a segment ends, or the parent of one.
  struct LongScope {
    struct Note {
      uint32_t segment;
      format::Extra type;
      std::string bytes;
    };

    uint32_t segment = 0;  // in which it begins
    format::OpenScope scope;
    ScopeId parent = ScopeId::none;  // as a frame's row
    std::optional<uint64_t> end_ticks;
    bool is_discarded = false;
    std::vector<Note> notes;
  };

  std::vector<Segment> segments;  // the last has only its writers
  std::vector<LongScope> long_scopes;
};

// Goes through a recording's events and makes no rows but those of its steps and threads, and of the
// asynchronous scopes that cross segments.
class EventSurvey final : public EventWalk {
 public:
  EventSurvey(RecordingTables& tables, int64_t pid, uint64_t segment_events);

  void decode(std::string_view payload, const BlockPlace& place) override;
  // Whether decode() can do with this start of a payload.
  bool can_use_sketch(std::string_view start);
  void pass_gap() override;
  void finish() override;

  // Whether a scope that began in these ticks is open.
  bool has_open_scope(uint64_t from_ticks, uint64_t until_ticks) const;
  // It is slow, and only awaits_tasks() and orphans_until_ns() need it.
  void follow_each_launch() { follows_each_launch_ = true; }
  // Whether a launch up to then has no task yet.
  bool awaits_tasks(uint64_t until_ticks) const;
  // Where the first segment begins that has a launch later than any task's; UINT64_MAX if there is none.
  uint64_t first_awaiting_ticks() const;

  // Once the devices have finished.
  SurveyMap conclude();
  // By when the tasks have ended that were launched before the first block.
  int64_t orphans_until_ns() const;
  // Those that have no rows here.
  uint64_t events() const { return events_; }
  uint64_t open_scopes() const;
  bool has_tasks() const { return has_tasks_; }
  Interval extent() const { return extent_; }

  ScopeId open_row(Writer& writer, format::OpenScope scope) override;
  void close_row(ScopeId row, uint64_t ticks);
  void take_task(const format::SplitTask& split);
  void take_launch(const Writer& writer, const format::LaunchRecord& launch, uint64_t ticks);
  void take_extra(Writer& writer, format::Extra type, std::string_view bytes, uint64_t ticks);

 private:
  // What was said of a scope that is open, and may turn out to be long.
  struct Said {
    format::OpenScope scope;
    std::vector<SurveyMap::LongScope::Note> notes;
    size_t count = 0;  // the others are spare
  };

  // A scope of this segment that ended before one inside it. A frame names it by 1 + its place.
  struct EndedParent {
    Frame frame;
    uint64_t end_ticks = 0;
    std::vector<SurveyMap::LongScope::Note> notes;
  };

  void discard_row(ScopeId row) override;
  void end_out_of_order(Writer& writer, size_t level, uint64_t ticks) override;
  std::vector<SurveyMap::LongScope::Note> notes_of(uint32_t writer, format::OpenScope scope);
  // Gives its row. `around` is that of the nearest open scope around it.
  ScopeId make_long(const Frame& frame, std::vector<SurveyMap::LongScope::Note> notes, ScopeId around);
  void cover(uint64_t ticks) {
    first_ticks_ = std::min(first_ticks_, ticks);
    last_ticks_ = std::max(last_ticks_, ticks);
  }
  void note(const Writer& writer, format::Extra type, std::string_view bytes);
  void note_data(uint32_t writer, const format::DataPiece& piece);
  void note_usage(uint64_t ticks);
  void follow_launch(const format::LaunchRecord& launch, uint64_t ticks);
  void follow_task(const format::TaskRecord& task, uint32_t backend, bool is_timed);
  void add_tasks(const format::TaskTally& tasks);
  void add_launches(const format::LaunchTally& launches);
  std::array<uint32_t, 4> take_run(const format::RunRecord& run, Columns& columns, bool racy);
  void weigh_extras(uint32_t events, size_t bytes);
  void take_sketch(Writer& writer, uint64_t ticks);
  void end_segment();
  void time_segments();

  DeviceTables& devices_;
  uint64_t segment_events_;
  SurveyMap map_;
  format::RunSketch sketch_;
  bool follows_gap_ = false;
  uint64_t first_ticks_ = UINT64_MAX, last_ticks_ = 0;  // of this segment
  uint64_t events_ = 0;
  uint64_t weight_ = 0;  // of what takes memory in a piece, beyond one for each event
  std::unordered_map<uint32_t, std::vector<Said>> said_;  // by writer, and by depth
  std::vector<EndedParent> ended_parents_;
  // By writer: its last chunk, and the block by which that was seen.
  std::unordered_map<uint32_t, std::pair<int64_t, uint64_t>> sequences_;
  std::unordered_map<uint32_t, uint32_t> data_begins_;  // by writer: the segment of its last report
  uint64_t blocks_ = 0;
  uint64_t weight_before_ = 0;  // with the events, as this segment began
  bool has_tasks_ = false;
  std::map<uint32_t, uint64_t> first_launches_, last_answered_;  // by back end
  std::map<format::DeviceOpening, uint64_t> orphans_until_ticks_;
  bool follows_each_launch_ = false;
  std::map<std::pair<uint32_t, uint64_t>, uint64_t> unanswered_ticks_;  // by back end and id
  Interval extent_{kTimeLimitNs, -kTimeLimitNs};
};

}  // namespace opscope
