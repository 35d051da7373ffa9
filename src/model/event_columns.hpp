#pragma once

#include <cstdint>

#include "base/bulk_memory.hpp"
#include "model/column.hpp"
#include "model/kinds.hpp"

// Scopes and tasks, which come by the million, are stored as columns.
namespace opscope {

// Every time in the tables lies strictly between -kTimeLimitNs and kTimeLimitNs, so differences cannot
// overflow.
inline constexpr int64_t kTimeLimitNs = int64_t{1} << 62;
inline constexpr int64_t kUnknown = -1;  // for counts and sequence numbers

// What `convert` stores of a value: itself, or its difference from the row before, from its row's start, or
// from its row's number. A link to nothing has the value -1.
enum class Coding : uint8_t { plain, from_previous, from_start, from_row };

template <typename Id, typename Table, typename Row>
Id add_to_columns(Table& table, const Row& row) {
  Table::list_columns([&](auto, auto, auto column, auto member) { (table.*column).push_back(row.*member); });
  return static_cast<Id>(table.size() - 1);
}

template <typename Row, typename Table, typename Id>
[[gnu::flatten, gnu::always_inline]] inline Row row_of_columns(const Table& table, Id id) {
  Row row;
  Table::list_columns([&](auto, auto, auto column, auto member) { row.*member = (table.*column)[id]; });
  return row;
}

struct ScopeFlags {
  bool asynchronous : 1 = false;  // it has no parent and no children
  bool unfinished : 1 = false;    // its end is the last time that its recording knows of
  bool synchronizes : 1 = false;  // a runtime call that blocks until the device catches up
  bool is_step : 1 = false;       // it became a step, and is not host work
  bool excluded : 1 = false;      // it is outside the steps or times that were asked for
  uint8_t unused : 3 = 0;         // with no bit left undefined, flags are cleared and compared as bytes
};

struct ScopeRow {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StringId name{};
  ScopeKind kind = ScopeKind::user;
  ThreadId thread{};
  StringId shape{};  // its input tensors, as ShapeText writes them
  ScopeId parent = ScopeId::none;
  ScopeFlags flags{};
};

// A parent's row comes before its children's, and a thread's nested scopes are in the order of their starts.
struct ScopeTable {
  template <typename Value>
  using Of = Column<ScopeId, Value, BulkAllocator<Value>>;

  Of<int64_t> start_ns, end_ns;
  Of<StringId> name, shape;
  Of<ScopeKind> kind;
  Of<ThreadId> thread;
  Of<ScopeId> parent;
  Of<ScopeFlags> flags;

  // In one place, and optimised: a copy from code that is compiled for less would visit each row.
  ~ScopeTable();
  ScopeTable() = default;
  ScopeTable(const ScopeTable&) = default;
  ScopeTable(ScopeTable&&) = default;
  ScopeTable& operator=(const ScopeTable&) = default;
  ScopeTable& operator=(ScopeTable&&) = default;

  size_t size() const { return start_ns.size(); }
  IdRange<ScopeId> ids() const { return start_ns.ids(); }
  int64_t duration_ns(ScopeId id) const { return end_ns[id] - start_ns[id]; }

  // Calls visit(stored name, coding, the column, its member of a row). Stored traces depend on the names and
  // the codings, and on the starts' coming first.
  template <typename Visit>
  [[gnu::always_inline]] static void list_columns(Visit visit) {
    visit("scopes.start", Coding::from_previous, &ScopeTable::start_ns, &ScopeRow::start_ns);
    visit("scopes.end", Coding::from_start, &ScopeTable::end_ns, &ScopeRow::end_ns);
    visit("scopes.name", Coding::plain, &ScopeTable::name, &ScopeRow::name);
    visit("scopes.shape", Coding::plain, &ScopeTable::shape, &ScopeRow::shape);
    visit("scopes.kind", Coding::plain, &ScopeTable::kind, &ScopeRow::kind);
    visit("scopes.thread", Coding::plain, &ScopeTable::thread, &ScopeRow::thread);
    visit("scopes.parent", Coding::from_row, &ScopeTable::parent, &ScopeRow::parent);
    visit("scopes.flags", Coding::plain, &ScopeTable::flags, &ScopeRow::flags);
  }

  ScopeId add(const ScopeRow& row) { return add_to_columns<ScopeId>(*this, row); }
  ScopeRow row(ScopeId id) const { return row_of_columns<ScopeRow>(*this, id); }

  template <typename Visit>
  void for_each_column(Visit visit) {
    list_columns([&](auto, auto, auto column, auto) { visit(this->*column); });
  }
};

enum class TaskClass : uint8_t { compute, communication, memory };

// Where a queue on the host lies between a launch and the device: when the task left it, and on which thread.
struct Submission {
  int64_t time_ns = 0;
  ThreadId thread = ThreadId::none;
  TaskId task = TaskId::none;
};

struct TaskRow {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StringId name{};
  TaskClass task_class = TaskClass::compute;
  int32_t device = 0;
  int64_t stream = 0;
  StringId shape{};
  int64_t bytes = kUnknown;  // what a copy, fill or collective moved
  ScopeId launch = ScopeId::none;
  Submission submission{};  // only on the way in: the builder moves it to a table of its own
};

struct TaskTable {
  template <typename Value>
  using Of = Column<TaskId, Value, BulkAllocator<Value>>;

  Of<int64_t> start_ns, end_ns, stream, bytes;
  Of<StringId> name, shape;
  Of<TaskClass> task_class;
  Of<int32_t> device;
  Of<ScopeId> launch;
  Of<uint8_t> excluded;  // as ScopeFlags::excluded

  size_t size() const { return start_ns.size(); }
  IdRange<TaskId> ids() const { return start_ns.ids(); }
  int64_t duration_ns(TaskId id) const { return end_ns[id] - start_ns[id]; }

  // As ScopeTable's. `excluded` is a selection's, and is not among them.
  template <typename Visit>
  [[gnu::always_inline]] static void list_columns(Visit visit) {
    visit("tasks.start", Coding::from_previous, &TaskTable::start_ns, &TaskRow::start_ns);
    visit("tasks.end", Coding::from_start, &TaskTable::end_ns, &TaskRow::end_ns);
    visit("tasks.name", Coding::plain, &TaskTable::name, &TaskRow::name);
    visit("tasks.shape", Coding::plain, &TaskTable::shape, &TaskRow::shape);
    visit("tasks.class", Coding::plain, &TaskTable::task_class, &TaskRow::task_class);
    visit("tasks.device", Coding::plain, &TaskTable::device, &TaskRow::device);
    visit("tasks.stream", Coding::plain, &TaskTable::stream, &TaskRow::stream);
    visit("tasks.bytes", Coding::plain, &TaskTable::bytes, &TaskRow::bytes);
    visit("tasks.launch", Coding::from_previous, &TaskTable::launch, &TaskRow::launch);
  }

  TaskId add(const TaskRow& row) {
    excluded.push_back(0);
    return add_to_columns<TaskId>(*this, row);
  }
  TaskRow row(TaskId id) const { return row_of_columns<TaskRow>(*this, id); }

  template <typename Visit>
  void for_each_column(Visit visit) {
    list_columns([&](auto, auto, auto column, auto) { visit(this->*column); });
    visit(excluded);
  }
};

}  // namespace opscope
