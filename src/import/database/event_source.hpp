#pragma once

#include <array>

#include "import/database/database.hpp"
#include "model/builder.hpp"

// What the reader of one profiler's databases provides. The rest of this folder finds the ranks, the steps
// and the rows that a window needs.
namespace opscope::database {

inline constexpr int64_t kNoKey = INT64_MIN;
inline constexpr int64_t kNoThread = INT64_MIN;
inline constexpr int64_t kAnyProcess = INT64_MIN;

// The numbers by which rows name each other. Rows that are near in time must have near numbers, or windows
// are read slowly.
enum KeyOf : uint8_t {
  kLaunch,  // a call and its tasks
  kQueue,   // the two ends of a queue on the host, where the call lies under the second
  kDetail,  // an event, and the rows that describe it
  kKeyCount
};

// Where a row lies, and what it is linked to.
struct Mark {
  int64_t start_ns = 0, end_ns = 0;
  int64_t pid = kAnyProcess, tid = kNoThread;
  int32_t device = 0;  // of a task
  bool is_unfinished = false;
  std::array<int64_t, kKeyCount> keys{kNoKey, kNoKey, kNoKey};
  std::string_view range_name;  // of a range that may be a step
  std::string_view skipped_as;  // why a row that is no event is a loss, if it is
};

struct EventTable {
  // Details have no times, and are read first. Tasks are read last.
  enum class Holds : uint8_t { details, host_events, tasks };

  std::string name;
  Holds holds = Holds::host_events;
  int kind = 0;     // the source's own
  size_t part = 0;  // likewise
  // A column whose name begins with ? is absent from some versions, and gets no note. Without one that begins
  // with !, the table is left out.
  Columns marked;          // that `mark` reads
  Columns others;          // that `add` reads too, after those
  std::string pid_in_sql;  // if it is as simple as that: it spares reading other ranks' rows
};

// Adds rows to one builder.
class PieceReader {
 public:
  virtual ~PieceReader() = default;

  virtual void add(const EventTable& table, const Row& row, const Mark& mark, ThreadId thread) = 0;
  // Links the tasks to their launches.
  virtual void finish() = 0;
};

// Any thread may call its functions.
class EventSource {
 public:
  virtual ~EventSource() = default;

  virtual std::string producer() const = 0;
  virtual std::vector<EventTable> tables() const = 0;
  // False for a row that is no event.
  virtual bool mark(const EventTable& table, const Row& row, Mark& mark) const = 0;
  virtual std::unique_ptr<PieceReader> begin_piece(TablesBuilder& builder) const = 0;
  // Gives a rank's processes, threads and devices their names, and adds its number, notes and any steps that
  // are no ranges. Its main process is the first.
  virtual void describe(TablesBuilder& builder) const = 0;
};

using OpenSource = std::function<std::shared_ptr<const EventSource>(Connection&)>;

// A large database gives outlines. With `numbers_ranks`, several processes that state no rank get theirs from
// 0, in the order of their devices.
ReadJob database_job(const InputFile& file, OpenSource open, bool numbers_ranks);

}  // namespace opscope::database
