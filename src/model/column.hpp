#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace opscope {

// Row numbers, each a type of its own. `none` marks an absent link.
enum class ProcessId : uint32_t { none = UINT32_MAX };
enum class ThreadId : uint32_t { none = UINT32_MAX };
enum class ScopeId : uint32_t { none = UINT32_MAX };
enum class TaskId : uint32_t { none = UINT32_MAX };
enum class NodeId : uint32_t { none = UINT32_MAX };
enum class OriginId : uint32_t { none = UINT32_MAX };
enum class GeometryId : uint32_t { none = UINT32_MAX };
enum class FrameId : uint32_t { none = UINT32_MAX };
enum class StringId : uint32_t { empty = 0 };

template <typename Id>
constexpr size_t index_of(Id id) {
  return static_cast<size_t>(id);
}

// The ids of a table's rows, for a range-based loop.
template <typename Id>
class IdRange {
 public:
  struct Iterator {
    size_t row;
    Id operator*() const { return static_cast<Id>(row); }
    void operator++() { ++row; }
    bool operator==(const Iterator&) const = default;
  };

  explicit IdRange(size_t rows) : rows_(rows) {}
  Iterator begin() const { return {0}; }
  Iterator end() const { return {rows_}; }

 private:
  size_t rows_;
};

// A vector that only its table's id can index.
template <typename Id, typename Value, typename Allocator = std::allocator<Value>>
class Column : public std::vector<Value, Allocator> {
 public:
  using std::vector<Value, Allocator>::vector;

  Value& operator[](Id id) { return this->data()[index_of(id)]; }
  const Value& operator[](Id id) const { return this->data()[index_of(id)]; }
  IdRange<Id> ids() const { return IdRange<Id>(this->size()); }

  Id add(Value value) {
    this->push_back(std::move(value));
    return static_cast<Id>(this->size() - 1);
  }
};

}  // namespace opscope
