#include "export/event_rows.hpp"

#include <fmt/format.h>

#include "analysis/origins.hpp"
#include "analysis/pieces.hpp"
#include "analysis/scopes/layer_map.hpp"
#include "analysis/self_time.hpp"
#include "analysis/stacks/stack_tree.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "analysis/steps/steps.hpp"
#include "base/error.hpp"
#include "model/task_class.hpp"
#include "model/threads_by_tid.hpp"
#include "report/stacks/source_text.hpp"

namespace opscope {
namespace {

using Field = EventRows::Field;
using Value = EventRows::Value;
using Row = std::vector<Value>;
using enum EventRows::Type;

Value text_or_null(std::string_view words) { return words.empty() ? Value() : words; }

// What the rows of scopes and of tasks share. A scope's id is the same in both, and no two ranks have the
// same.
class RankContext {
 public:
  RankContext(const Tables& of_rank, EventIds::Firsts firsts)
      : tables(of_rank), layers(of_rank), ids_(of_rank, firsts), steps_(of_rank) {}

  Value id(ScopeId scope) const { return scope == ScopeId::none ? Value() : ids_(scope); }
  Value layer(LayerMap::Layer layer) const { return text_or_null(layers.names()[layer].path); }
  static Value pass(Pass pass) {
    return pass >= Pass::forward ? Value(std::string_view(pass == Pass::forward ? "forward" : "backward"))
                                 : Value();
  }

  Value step(ThreadId thread, int64_t time_ns) const {
    const std::optional<size_t> row = steps_.find(thread, time_ns);
    return row ? tables.steps[*row].index : Value();
  }

  const Tables& tables;
  const LayerMap layers;

 private:
  EventIds ids_;
  StepFinder steps_;
};

class ScopeRows : RankContext {
 public:
  static constexpr Field kFields[] = {
      {"id", integer},          {"parent", integer},   {"pid", integer},
      {"thread", integer},      {"step", integer},     {"name", text},
      {"kind", text},           {"shape", text},       {"layer", text},
      {"pass", text},           {"start_ns", integer}, {"end_ns", integer},
      {"duration_ns", integer}, {"self_ns", integer},  {"asynchronous", boolean},
      {"unfinished", boolean}};

  using RankContext::RankContext;
  size_t size() const { return tables.scopes.size(); }

  bool fill(size_t at, Row& row) const {
    const auto scope = static_cast<ScopeId>(at);
    const ScopeRow own = tables.scopes.row(scope);
    const Thread& thread = tables.threads[own.thread];
    row.insert(row.end(), {id(scope), id(own.parent), tables.processes[thread.process].pid, thread.tid,
                           step(own.thread, own.start_ns), tables.strings[own.name], tables.kinds[own.kind],
                           text_or_null(tables.strings[own.shape]), layer(layers.of(scope)),
                           pass(layers.pass(scope)), own.start_ns, own.end_ns, own.end_ns - own.start_ns,
                           tables.window.holds(own.end_ns) ? self_ns_[scope] : Value(),
                           own.flags.asynchronous, own.flags.unfinished});
    return is_written(tables, scope);
  }

 private:
  Column<ScopeId, int64_t> self_ns_ = self_times(tables);
};

class TaskRows : RankContext {
 public:
  static constexpr Field kFields[] = {{"device", integer},   {"stream", integer}, {"step", integer},
                                      {"name", text},        {"class", text},     {"launch", integer},
                                      {"op", text},          {"layer", text},     {"pass", text},
                                      {"start_ns", integer}, {"end_ns", integer}, {"duration_ns", integer},
                                      {"bytes", integer}};

  using RankContext::RankContext;
  size_t size() const { return tables.tasks.size(); }

  bool fill(size_t at, Row& row) const {
    const auto task = static_cast<TaskId>(at);
    const TaskRow own = tables.tasks.row(task);
    const ScopeTable& scopes = tables.scopes;
    const OriginId origin = origins_.empty() ? OriginId::none : origins_[task];
    const bool by_origin = origin != OriginId::none && layers.pass(origin) != Pass::none;
    ScopeId op = own.launch;
    while (op != ScopeId::none && scopes.kind[op] == ScopeKind::runtime) op = scopes.parent[op];
    const StringId op_name = origin != OriginId::none ? tables.origins[origin].name
                             : op != ScopeId::none    ? scopes.name[op]
                                                      : StringId::empty;
    row.insert(
        row.end(),
        {int64_t{own.device}, own.stream,
         own.launch != ScopeId::none ? step(scopes.thread[own.launch], scopes.start_ns[own.launch])
                                     : step(ThreadId::none, own.start_ns),
         tables.strings[own.name], class_name(own.task_class), id(own.launch),
         text_or_null(tables.strings[op_name]), layer(by_origin ? layers.of(origin) : layers.of(own.launch)),
         pass(by_origin ? layers.pass(origin) : layers.pass(own.launch)), own.start_ns, own.end_ns,
         own.end_ns - own.start_ns, own.bytes >= 0 ? own.bytes : Value()});
    return is_written(tables, task);
  }

 private:
  Column<TaskId, OriginId> origins_ = origins_by_task(tables);
};

class StepRows {
 public:
  static constexpr Field kFields[] = {{"step", integer},
                                      {"label", text},
                                      {"warmup", boolean},
                                      {"detailed", boolean},
                                      {"start_ns", integer},
                                      {"duration_ns", integer},
                                      {"compute_ns", integer},
                                      {"communication_ns", integer},
                                      {"memory_ns", integer},
                                      {"runtime_ns", integer},
                                      {"data_ns", integer},
                                      {"host_ns", integer},
                                      {"other_ns", integer},
                                      {"interval_ns", integer},
                                      {"forward_backward_ns", integer},
                                      {"tail_ns", integer}};

  explicit StepRows(const Trace& trace) : steps_(merged(trace, analyse_steps).rows) {}
  size_t size() const { return steps_.size(); }

  bool fill(size_t at, Row& row) const {
    const StepSplit& step = steps_[at];
    row.front() = int64_t{step.rank};
    row.insert(row.end(), {step.index, std::string_view(step.label), step.warmup, step.detailed,
                           step.start_ns, step.duration_ns});
    if (!step.bare) row.insert(row.end(), step.parts_ns.begin(), step.parts_ns.end());
    if (step.phases)
      row.insert(row.end(),
                 {step.phases->interval_ns, step.phases->forward_backward_ns, step.phases->tail_ns});
    return true;
  }

 private:
  std::vector<StepSplit> steps_;
};

class CounterRows {
 public:
  static constexpr Field kFields[] = {{"name", text}, {"time_ns", integer}, {"value", real}};

  CounterRows(const Tables& tables, EventIds::Firsts /*firsts*/) : tables_(tables) {}
  size_t size() const { return tables_.counters.size(); }

  bool fill(size_t at, Row& row) const {
    const CounterSample& sample = tables_.counters[at];
    row.insert(row.end(), {tables_.strings[sample.name], sample.time_ns, sample.value});
    return is_written(tables_, sample);
  }

 private:
  const Tables& tables_;
};

class StackRows {
 public:
  static constexpr Field kFields[] = {{"pid", integer},     {"thread", integer},      {"step", integer},
                                      {"time_ns", integer}, {"duration_ns", integer}, {"cpu_ns", integer},
                                      {"count", integer},   {"state", text},          {"function", text},
                                      {"file", text},       {"line", integer},        {"own_function", text},
                                      {"own_file", text},   {"own_line", integer},    {"stack", text}};

  StackRows(const Tables& tables, EventIds::Firsts /*firsts*/)
      : tables_(tables), threads_(tables), steps_(tables) {
    for (const FrameId id : tables.frames.ids()) {
      const StackFrame& frame = tables.frames[id];
      const bool is_own =
          owner_of(tables.strings[frame.file], tables.strings[frame.function]) == CodeOwner::own;
      own_.push_back(is_own ? id : frame.caller != FrameId::none ? own_[frame.caller] : FrameId::none);
    }
  }
  size_t size() const { return tables_.samples.size(); }

  bool fill(size_t at, Row& row) {
    const StackSample& sample = tables_.samples[at];
    if (sample.frame == FrameId::none || !is_written(tables_, sample)) return false;
    const std::optional<size_t> step = steps_.find(threads_.of(sample), sample.time_ns);
    row.insert(row.end(), {tables_.processes[sample.process].pid, sample.tid,
                           step ? tables_.steps[*step].index : Value(), sample.time_ns, sample.duration_ns,
                           sample.cpu_ns, int64_t{sample.count}, kThreadStateNames[index_of(sample.state)]});
    for (const FrameId id : {sample.frame, own_[sample.frame]}) {
      if (id == FrameId::none) {
        row.resize(row.size() + 3);
        continue;
      }
      const StackFrame& frame = tables_.frames[id];
      row.insert(row.end(),
                 {tables_.strings[frame.function], tables_.strings[frame.file], int64_t{frame.line}});
    }
    if (std::exchange(frame_of_stack_, sample.frame) != sample.frame) {
      stack_.clear();
      for (const Source& frame : stack_of(tables_, sample.frame))
        stack_.append(stack_.empty() ? "" : ";").append(frame_text(frame));
    }
    row.emplace_back(std::string_view(stack_));
    return true;
  }

 private:
  const Tables& tables_;
  ThreadsByTid threads_;
  StepFinder steps_;
  Column<FrameId, FrameId> own_;
  FrameId frame_of_stack_ = FrameId::none;
  std::string stack_;
};

class UsageRows {
 public:
  static constexpr auto kFields = [] {
    std::array<Field, 2 + Usage::kNames.size()> fields{{{"pid", integer}, {"time_ns", integer}}};
    for (size_t at = 0; at < Usage::kNames.size(); ++at) fields[2 + at] = {Usage::kNames[at], integer};
    return fields;
  }();

  UsageRows(const Tables& tables, EventIds::Firsts /*firsts*/) : tables_(tables) {}
  size_t size() const { return tables_.usage.size(); }

  bool fill(size_t at, Row& row) const {
    const Usage& usage = tables_.usage[at];
    row.insert(row.end(), {tables_.processes[usage.process].pid, usage.time_ns});
    for (const int64_t figure : usage.figures) row.push_back(figure >= 0 ? figure : Value());
    return is_written(tables_, usage);
  }

 private:
  const Tables& tables_;
};

template <typename Rows>
std::vector<Field> with_rank() {
  std::vector<Field> fields{{"rank", integer}};
  fields.insert(fields.end(), std::begin(Rows::kFields), std::end(Rows::kFields));
  return fields;
}

template <typename Rows>
class ListedRows final : public EventRows {
 public:
  template <typename... Arguments>
  explicit ListedRows(int32_t rank, const Arguments&... arguments) : rank_(rank), rows_(arguments...) {}

  std::span<const Field> fields() const override { return fields_; }

  bool next(Row& row) override {
    while (at_ < rows_.size()) {
      row.assign(1, int64_t{rank_});
      if (!rows_.fill(at_++, row)) continue;
      row.resize(fields_.size());
      return true;
    }
    return false;
  }

 private:
  int32_t rank_;
  Rows rows_;
  std::vector<Field> fields_ = with_rank<Rows>();
  size_t at_ = 0;
};

class AllPieces final : public EventRows {
 public:
  AllPieces(const Trace& trace, std::string_view table)
      : pieces_(pieces_of(trace)), table_(table), fields_(event_fields(table)) {}

  std::span<const Field> fields() const override { return fields_; }

  bool next(Row& row) override {
    while (!rows_ || !rows_->next(row)) {
      if (at_ == pieces_.size()) return false;
      const Piece& piece = pieces_[at_++];
      rows_.reset();
      if (piece.rank->is_outline()) loaded_ = piece.rank->load(*piece.rank, piece.window);
      const Tables& tables = piece.rank->is_outline() ? loaded_ : *piece.rank;
      rows_ = event_rows(tables, firsts_.take(tables), table_);
    }
    return true;
  }

 private:
  std::vector<Piece> pieces_;
  std::string table_;
  std::vector<Field> fields_;
  size_t at_ = 0;
  EventIds::Firsts firsts_;
  Tables loaded_;
  std::unique_ptr<EventRows> rows_;
};

}  // namespace

std::vector<EventRows::Field> event_fields(std::string_view table) {
  if (table == "scopes") return with_rank<ScopeRows>();
  if (table == "tasks") return with_rank<TaskRows>();
  if (table == "steps") return with_rank<StepRows>();
  if (table == "counters") return with_rank<CounterRows>();
  if (table == "samples") return with_rank<StackRows>();
  if (table == "usage") return with_rank<UsageRows>();
  throw Error(fmt::format("there is no table '{}'; give one of {}", table, fmt::join(kEventTables, ", ")));
}

std::unique_ptr<EventRows> event_rows(const Tables& tables, EventIds::Firsts firsts, std::string_view table) {
  const int32_t rank = tables.rank.value_or(0);
  if (table == "scopes") return std::make_unique<ListedRows<ScopeRows>>(rank, tables, firsts);
  if (table == "tasks") return std::make_unique<ListedRows<TaskRows>>(rank, tables, firsts);
  if (table == "samples") return std::make_unique<ListedRows<StackRows>>(rank, tables, firsts);
  if (table == "usage") return std::make_unique<ListedRows<UsageRows>>(rank, tables, firsts);
  return std::make_unique<ListedRows<CounterRows>>(rank, tables, firsts);
}

std::unique_ptr<EventRows> event_rows(const Trace& trace, std::string_view table) {
  if (table == "steps") return std::make_unique<ListedRows<StepRows>>(0, trace);
  return std::make_unique<AllPieces>(trace, table);
}

}  // namespace opscope
