#pragma once

#include "model/row_fields.hpp"

// A row of a small table as a run of integers, reals, texts and links, for any format that stores tables.
namespace opscope {

template <typename Value>
concept RowLink = std::is_same_v<Value, ProcessId> || std::is_same_v<Value, ThreadId> ||
    std::is_same_v<Value, ScopeId> || std::is_same_v<Value, TaskId> || std::is_same_v<Value, NodeId> ||
    std::is_same_v<Value, OriginId> || std::is_same_v<Value, GeometryId> || std::is_same_v<Value, FrameId>;

// `Stream` has a function field() for each of int64_t, double, std::string, StringId and the links. A
// writer's looks at its argument, and a reader's sets it.
template <typename Stream>
class RowCodec {
 public:
  explicit RowCodec(Stream& stream) : stream_(stream) {}

  template <typename Value>
  void operator()(Moment<Value> time) const {
    (*this)(time.ns);
  }
  template <typename Id>
  void operator()(MaybeLink<Id> link) const {
    (*this)(link.id);
  }
  void operator()(StepRow::DeviceTimes& times) const {
    (*this)(times.start_ns);
    (*this)(times.end_ns);
  }

  template <typename Value>
  void operator()(std::optional<Value>& value) const {
    bool is_there = value.has_value();
    (*this)(is_there);
    if (is_there && !value) value = Value{};
    if (is_there) (*this)(*value);
  }

  template <typename Value>
  void operator()(Value& value) const {
    if constexpr (RowLink<Value> || std::is_same_v<Value, StringId> ||
                  !(std::is_integral_v<Value> || std::is_enum_v<Value>)) {
      stream_.field(value);
    } else {
      auto number = static_cast<int64_t>(value);
      stream_.field(number);
      value = static_cast<Value>(number);
    }
  }

  // The length of a list that follows. A reader's stream bounds it by most_left().
  size_t count(size_t length) const {
    (*this)(length);
    if constexpr (requires { stream_.most_left(); }) length = std::min(length, stream_.most_left());
    return length;
  }

 private:
  Stream& stream_;
};

// For tables that were read as they were stored: removes the rows that break a rule of tables.hpp, and counts
// them as skipped. Gives false if the others name such a row by its place, so that nothing can be saved.
bool remove_broken_rows(Tables& tables, size_t scope_count, size_t task_count);

}  // namespace opscope
