#include "export/event_rows.hpp"

#include <fmt/format.h>

#include "analysis/origins.hpp"
#include "analysis/pieces.hpp"
#include "analysis/scopes/layer_map.hpp"
#include "analysis/self_time.hpp"
#include "analysis/stacks/stack_tree.hpp"
#include "analysis/steps/step_bounds.hpp"
#include "analysis/steps/step_totals.hpp"
#include "base/error.hpp"
#include "model/task_class.hpp"
#include "model/threads_by_tid.hpp"
#include "report/source_text.hpp"

namespace opscope {
namespace {

using Field = EventRows::Field;
using Value = EventRows::Value;
using enum EventRows::Type;

int64_t rank_of(const Tables& tables) { return tables.rank.value_or(0); }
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

// A table's class has columns(), size(), and take(), which gives a row or, for one that is left out, nothing.
template <typename Rows, typename Taken>
struct RowColumn {
  Field field;
  Value (*get)(const Rows&, const Taken&);
};

class ScopeRows : RankContext {
 public:
  struct Row : ScopeRow {
    ScopeId id;
  };

  static std::vector<RowColumn<ScopeRows, Row>> columns() {
    return {
        {{"rank", integer},
         [](const ScopeRows& of, const Row& /*row*/) -> Value { return rank_of(of.tables); }},
        {{"id", integer}, [](const ScopeRows& of, const Row& row) -> Value { return of.id(row.id); }},
        {{"parent", integer}, [](const ScopeRows& of, const Row& row) -> Value { return of.id(row.parent); }},
        {{"pid", integer},
         [](const ScopeRows& of, const Row& row) -> Value {
           return of.tables.processes[of.tables.threads[row.thread].process].pid;
         }},
        {{"thread", integer},
         [](const ScopeRows& of, const Row& row) -> Value { return of.tables.threads[row.thread].tid; }},
        {{"step", integer},
         [](const ScopeRows& of, const Row& row) -> Value { return of.step(row.thread, row.start_ns); }},
        {{"name", text},
         [](const ScopeRows& of, const Row& row) -> Value { return of.tables.strings[row.name]; }},
        {{"kind", text},
         [](const ScopeRows& of, const Row& row) -> Value { return of.tables.kinds[row.kind]; }},
        {{"shape", text},
         [](const ScopeRows& of, const Row& row) -> Value {
           return text_or_null(of.tables.strings[row.shape]);
         }},
        {{"layer", text},
         [](const ScopeRows& of, const Row& row) -> Value { return of.layer(of.layers.of(row.id)); }},
        {{"pass", text},
         [](const ScopeRows& of, const Row& row) -> Value { return pass(of.layers.pass(row.id)); }},
        {{"start_ns", integer},
         [](const ScopeRows& /*of*/, const Row& row) -> Value { return row.start_ns; }},
        {{"end_ns", integer}, [](const ScopeRows& /*of*/, const Row& row) -> Value { return row.end_ns; }},
        {{"duration_ns", integer},
         [](const ScopeRows& /*of*/, const Row& row) -> Value { return row.end_ns - row.start_ns; }},
        {{"self_ns", integer},
         [](const ScopeRows& of, const Row& row) -> Value { return of.self_ns(row.id); }},
        {{"asynchronous", boolean},
         [](const ScopeRows& /*of*/, const Row& row) -> Value { return row.flags.asynchronous; }},
        {{"unfinished", boolean},
         [](const ScopeRows& /*of*/, const Row& row) -> Value { return row.flags.unfinished; }}};
  }

  ScopeRows(const Tables& piece, EventIds::Firsts firsts, const LongScopes& long_scopes)
      : RankContext(piece, firsts), long_scopes_(long_scopes) {}
  size_t size() const { return tables.scopes.size(); }

  std::optional<Row> take(size_t at) const {
    const auto scope = static_cast<ScopeId>(at);
    return is_written(tables, scope) ? std::optional(Row{tables.scopes.row(scope), scope}) : std::nullopt;
  }

 private:
  int64_t self_ns(ScopeId scope) const {
    if (tables.window.holds(tables.scopes.end_ns[scope])) return self_ns_[scope];
    return self_ns_[scope] + long_scopes_.later_self_ns(std::get<int64_t>(id(scope)));
  }

  const LongScopes& long_scopes_;
  SelfTimes self_ns_ = self_times(tables);
};

class TaskRows : RankContext {
 public:
  struct Row : TaskRow {
    OriginId origin;
  };

  static std::vector<RowColumn<TaskRows, Row>> columns() {
    return {
        {{"rank", integer},
         [](const TaskRows& of, const Row& /*row*/) -> Value { return rank_of(of.tables); }},
        {{"device", integer},
         [](const TaskRows& /*of*/, const Row& row) -> Value { return int64_t{row.device}; }},
        {{"stream", integer}, [](const TaskRows& /*of*/, const Row& row) -> Value { return row.stream; }},
        {{"step", integer}, [](const TaskRows& of, const Row& row) -> Value { return of.step_of(row); }},
        {{"name", text},
         [](const TaskRows& of, const Row& row) -> Value { return of.tables.strings[row.name]; }},
        {{"class", text},
         [](const TaskRows& /*of*/, const Row& row) -> Value { return class_name(row.task_class); }},
        {{"launch", integer}, [](const TaskRows& of, const Row& row) -> Value { return of.id(row.launch); }},
        {{"op", text},
         [](const TaskRows& of, const Row& row) -> Value {
           return text_or_null(of.tables.strings[of.op_of(row)]);
         }},
        {{"layer", text},
         [](const TaskRows& of, const Row& row) -> Value {
           return of.layer(of.by_origin(row) ? of.layers.of(row.origin) : of.layers.of(row.launch));
         }},
        {{"pass", text},
         [](const TaskRows& of, const Row& row) -> Value {
           return pass(of.by_origin(row) ? of.layers.pass(row.origin) : of.layers.pass(row.launch));
         }},
        {{"start_ns", integer}, [](const TaskRows& /*of*/, const Row& row) -> Value { return row.start_ns; }},
        {{"end_ns", integer}, [](const TaskRows& /*of*/, const Row& row) -> Value { return row.end_ns; }},
        {{"duration_ns", integer},
         [](const TaskRows& /*of*/, const Row& row) -> Value { return row.end_ns - row.start_ns; }},
        {{"bytes", integer}, [](const TaskRows& /*of*/, const Row& row) -> Value {
           return row.bytes >= 0 ? row.bytes : Value();
         }}};
  }

  using RankContext::RankContext;
  size_t size() const { return tables.tasks.size(); }

  std::optional<Row> take(size_t at) const {
    const auto task = static_cast<TaskId>(at);
    if (!is_written(tables, task)) return std::nullopt;
    return Row{tables.tasks.row(task), origins_.empty() ? OriginId::none : origins_[task]};
  }

 private:
  bool by_origin(const Row& row) const {
    return row.origin != OriginId::none && layers.pass(row.origin) != Pass::none;
  }

  Value step_of(const Row& row) const {
    if (row.launch == ScopeId::none) return step(ThreadId::none, row.start_ns);
    return step(tables.scopes.thread[row.launch], tables.scopes.start_ns[row.launch]);
  }

  StringId op_of(const Row& row) const {
    if (row.origin != OriginId::none) return tables.origins[row.origin].name;
    ScopeId op = row.launch;
    while (op != ScopeId::none && tables.scopes.kind[op] == ScopeKind::runtime) op = tables.scopes.parent[op];
    return op != ScopeId::none ? tables.scopes.name[op] : StringId::empty;
  }

  Column<TaskId, OriginId> origins_ = origins_by_task(tables);
};

class StepRows {
 public:
  using Row = StepSplit;

  template <Part kPart>
  static Value part_ns(const StepRows& /*of*/, const Row& row) {
    return row.bare ? Value() : row.parts_ns[index_of(kPart)];
  }

  static std::vector<RowColumn<StepRows, Row>> columns() {
    return {
        {{"rank", integer},
         [](const StepRows& /*of*/, const Row& row) -> Value { return int64_t{row.rank}; }},
        {{"step", integer}, [](const StepRows& /*of*/, const Row& row) -> Value { return row.index; }},
        {{"label", text},
         [](const StepRows& /*of*/, const Row& row) -> Value { return std::string_view(row.label); }},
        {{"warmup", boolean}, [](const StepRows& /*of*/, const Row& row) -> Value { return row.warmup; }},
        {{"detailed", boolean}, [](const StepRows& /*of*/, const Row& row) -> Value { return row.detailed; }},
        {{"start_ns", integer}, [](const StepRows& /*of*/, const Row& row) -> Value { return row.start_ns; }},
        {{"duration_ns", integer},
         [](const StepRows& /*of*/, const Row& row) -> Value { return row.duration_ns; }},
        {{"compute_ns", integer}, part_ns<Part::compute>},
        {{"communication_ns", integer}, part_ns<Part::communication>},
        {{"memory_ns", integer}, part_ns<Part::memory>},
        {{"runtime_ns", integer}, part_ns<Part::runtime>},
        {{"data_ns", integer}, part_ns<Part::data>},
        {{"host_ns", integer}, part_ns<Part::host>},
        {{"other_ns", integer}, part_ns<Part::other>},
        {{"interval_ns", integer},
         [](const StepRows& /*of*/, const Row& row) -> Value {
           return row.phases ? row.phases->interval_ns : Value();
         }},
        {{"forward_backward_ns", integer},
         [](const StepRows& /*of*/, const Row& row) -> Value {
           return row.phases ? row.phases->forward_backward_ns : Value();
         }},
        {{"tail_ns", integer}, [](const StepRows& /*of*/, const Row& row) -> Value {
           return row.phases ? row.phases->tail_ns : Value();
         }}};
  }

  explicit StepRows(const Trace& trace) : packed_(split_all_steps(trace).rows) {}
  size_t size() const { return steps_.size(); }
  const Row* take(size_t at) const { return &steps_[at]; }

 private:
  PackedRows<StepSplit> packed_;
  RowView<StepSplit> steps_ = packed_.view();
};

class CounterRows {
 public:
  static std::vector<RowColumn<CounterRows, CounterSample>> columns() {
    return {
        {{"rank", integer},
         [](const CounterRows& of, const CounterSample& /*row*/) -> Value { return rank_of(of.tables_); }},
        {{"name", text},
         [](const CounterRows& of, const CounterSample& row) -> Value {
           return of.tables_.strings[row.name];
         }},
        {{"time_ns", integer},
         [](const CounterRows& /*of*/, const CounterSample& row) -> Value { return row.time_ns; }},
        {{"value", real},
         [](const CounterRows& /*of*/, const CounterSample& row) -> Value { return row.value; }}};
  }

  explicit CounterRows(const Tables& tables) : tables_(tables) {}
  size_t size() const { return tables_.counters.size(); }
  const CounterSample* take(size_t at) const {
    return is_written(tables_, tables_.counters[at]) ? &tables_.counters[at] : nullptr;
  }

 private:
  const Tables& tables_;
};

class StackRows {
 public:
  static std::vector<RowColumn<StackRows, StackSample>> columns() {
    return {
        {{"rank", integer},
         [](const StackRows& of, const StackSample& /*row*/) -> Value { return rank_of(of.tables_); }},
        {{"pid", integer},
         [](const StackRows& of, const StackSample& row) -> Value {
           return of.tables_.processes[row.process].pid;
         }},
        {{"thread", integer},
         [](const StackRows& /*of*/, const StackSample& row) -> Value { return row.tid; }},
        {{"step", integer},
         [](const StackRows& of, const StackSample& row) -> Value { return of.step_of(row); }},
        {{"time_ns", integer},
         [](const StackRows& /*of*/, const StackSample& row) -> Value { return row.time_ns; }},
        {{"duration_ns", integer},
         [](const StackRows& /*of*/, const StackSample& row) -> Value { return row.duration_ns; }},
        {{"cpu_ns", integer},
         [](const StackRows& /*of*/, const StackSample& row) -> Value { return row.cpu_ns; }},
        {{"count", integer},
         [](const StackRows& /*of*/, const StackSample& row) -> Value { return int64_t{row.count}; }},
        {{"state", text},
         [](const StackRows& /*of*/, const StackSample& row) -> Value {
           return kThreadStateNames[index_of(row.state)];
         }},
        {{"function", text},
         [](const StackRows& of, const StackSample& row) -> Value {
           return of.text_of(row.frame, &StackFrame::function);
         }},
        {{"file", text},
         [](const StackRows& of, const StackSample& row) -> Value {
           return of.text_of(row.frame, &StackFrame::file);
         }},
        {{"line", integer},
         [](const StackRows& of, const StackSample& row) -> Value { return of.line_of(row.frame); }},
        {{"own_function", text},
         [](const StackRows& of, const StackSample& row) -> Value {
           return of.text_of(of.own_[row.frame], &StackFrame::function);
         }},
        {{"own_file", text},
         [](const StackRows& of, const StackSample& row) -> Value {
           return of.text_of(of.own_[row.frame], &StackFrame::file);
         }},
        {{"own_line", integer},
         [](const StackRows& of, const StackSample& row) -> Value { return of.line_of(of.own_[row.frame]); }},
        {{"stack", text}, [](const StackRows& of, const StackSample& /*row*/) -> Value {
           return std::string_view(of.stack_);
         }}};
  }

  explicit StackRows(const Tables& tables) : tables_(tables), threads_(tables), steps_(tables) {
    for (const FrameId id : tables.frames.ids()) {
      const StackFrame& frame = tables.frames[id];
      const bool is_own =
          owner_of(tables.strings[frame.file], tables.strings[frame.function]) == CodeOwner::own;
      own_.push_back(is_own ? id : frame.caller != FrameId::none ? own_[frame.caller] : FrameId::none);
    }
  }
  size_t size() const { return tables_.samples.size(); }

  const StackSample* take(size_t at) {
    const StackSample& sample = tables_.samples[at];
    if (sample.frame == FrameId::none || !is_written(tables_, sample)) return nullptr;
    if (std::exchange(frame_of_stack_, sample.frame) != sample.frame) {
      stack_.clear();
      for (const Source& frame : stack_of(tables_, sample.frame))
        stack_.append(stack_.empty() ? "" : ";").append(frame_text(frame));
    }
    return &sample;
  }

 private:
  Value step_of(const StackSample& sample) const {
    const std::optional<size_t> step = steps_.find(threads_.of(sample), sample.time_ns);
    return step ? tables_.steps[*step].index : Value();
  }
  Value text_of(FrameId id, StringId StackFrame::*member) const {
    return id == FrameId::none ? Value() : tables_.strings[tables_.frames[id].*member];
  }
  Value line_of(FrameId id) const { return id == FrameId::none ? Value() : int64_t{tables_.frames[id].line}; }

  const Tables& tables_;
  ThreadsByTid threads_;
  StepFinder steps_;
  Column<FrameId, FrameId> own_;
  FrameId frame_of_stack_ = FrameId::none;
  std::string stack_;
};

class UsageRows {
 public:
  template <size_t kAt>
  static Value figure(const UsageRows& /*of*/, const Usage& row) {
    return row.figures[kAt] >= 0 ? row.figures[kAt] : Value();
  }

  static std::vector<RowColumn<UsageRows, Usage>> columns() {
    return columns(std::make_index_sequence<Usage::kNames.size()>());
  }

  explicit UsageRows(const Tables& tables) : tables_(tables) {}
  size_t size() const { return tables_.usage.size(); }
  const Usage* take(size_t at) const {
    return is_written(tables_, tables_.usage[at]) ? &tables_.usage[at] : nullptr;
  }

 private:
  template <size_t... kFigures>
  static std::vector<RowColumn<UsageRows, Usage>> columns(std::index_sequence<kFigures...> /*figures*/) {
    return {{{"rank", integer},
             [](const UsageRows& of, const Usage& /*row*/) -> Value { return rank_of(of.tables_); }},
            {{"pid", integer},
             [](const UsageRows& of, const Usage& row) -> Value {
               return of.tables_.processes[row.process].pid;
             }},
            {{"time_ns", integer},
             [](const UsageRows& /*of*/, const Usage& row) -> Value { return row.time_ns; }},
            {{Usage::kNames[kFigures], integer}, figure<kFigures>}...};
  }

  const Tables& tables_;
};

template <typename Rows>
std::vector<Field> fields_of() {
  std::vector<Field> fields;
  for (const auto& column : Rows::columns()) fields.push_back(column.field);
  return fields;
}

template <typename Rows>
class ListedRows final : public EventRows {
 public:
  template <typename... Arguments>
  explicit ListedRows(const Arguments&... arguments) : rows_(arguments...) {}

  std::span<const Field> fields() const override { return fields_; }

  bool next(std::vector<Value>& row) override {
    while (at_ < rows_.size()) {
      const auto taken = rows_.take(at_++);
      if (!taken) continue;
      row.resize(columns_.size());
      for (size_t at = 0; at < row.size(); ++at) row[at] = columns_[at].get(rows_, *taken);
      return true;
    }
    return false;
  }

 private:
  Rows rows_;
  decltype(Rows::columns()) columns_ = Rows::columns();
  std::vector<Field> fields_ = fields_of<Rows>();
  size_t at_ = 0;
};

class AllPieces final : public EventRows {
 public:
  AllPieces(const Trace& trace, std::string_view table)
      : pieces_(pieces_of(trace)),
        table_(table),
        fields_(event_fields(table)),
        long_scopes_(table == "scopes" ? LongScopes(trace) : LongScopes()) {}

  std::span<const Field> fields() const override { return fields_; }

  bool next(std::vector<Value>& row) override {
    while (!rows_ || !rows_->next(row)) {
      if (at_ == pieces_.size()) return false;
      const Piece& piece = pieces_[at_++];
      rows_.reset();
      if (piece.rank->is_outline()) loaded_ = piece.rank->load(*piece.rank, piece.window);
      const Tables& tables = piece.rank->is_outline() ? loaded_ : *piece.rank;
      rows_ = event_rows(tables, firsts_.take(tables), long_scopes_, table_);
    }
    return true;
  }

 private:
  std::vector<Piece> pieces_;
  std::string table_;
  std::vector<Field> fields_;
  LongScopes long_scopes_;
  size_t at_ = 0;
  EventIds::Firsts firsts_;
  Tables loaded_;
  std::unique_ptr<EventRows> rows_;
};

}  // namespace

std::vector<EventRows::Field> event_fields(std::string_view table) {
  if (table == "scopes") return fields_of<ScopeRows>();
  if (table == "tasks") return fields_of<TaskRows>();
  if (table == "steps") return fields_of<StepRows>();
  if (table == "counters") return fields_of<CounterRows>();
  if (table == "samples") return fields_of<StackRows>();
  if (table == "usage") return fields_of<UsageRows>();
  throw Error(fmt::format("there is no table '{}'; give one of {}", table, fmt::join(kEventTables, ", ")));
}

std::unique_ptr<EventRows> event_rows(const Tables& tables, EventIds::Firsts firsts,
                                      const LongScopes& long_scopes, std::string_view table) {
  if (table == "scopes") return std::make_unique<ListedRows<ScopeRows>>(tables, firsts, long_scopes);
  if (table == "tasks") return std::make_unique<ListedRows<TaskRows>>(tables, firsts);
  if (table == "samples") return std::make_unique<ListedRows<StackRows>>(tables);
  if (table == "usage") return std::make_unique<ListedRows<UsageRows>>(tables);
  return std::make_unique<ListedRows<CounterRows>>(tables);
}

std::unique_ptr<EventRows> event_rows(const Trace& trace, std::string_view table) {
  if (table == "steps") return std::make_unique<ListedRows<StepRows>>(trace);
  return std::make_unique<AllPieces>(trace, table);
}

}  // namespace opscope
