#pragma once

#include <bit>

#include "model/tables.hpp"

// The columns of scopes and tasks as `convert` stores them.
namespace opscope {

// Calls visit(name, column, coding, the table's starts). The starts come first.
template <typename AnyTables, typename Visit>
void for_each_stored_column(AnyTables& tables, Visit visit) {
  const auto of_table = [&](auto& table) {
    table.list_columns([&](std::string_view name, Coding coding, auto column, auto /*member*/) {
      visit(name, table.*column, coding, table.start_ns);
    });
  };
  of_table(tables.scopes);
  of_table(tables.tasks);
}

template <typename Value>
int64_t stored_value(Value value) {
  if constexpr (std::is_same_v<Value, ScopeFlags>) {
    return (value.asynchronous ? 1 : 0) | (value.unfinished ? 2 : 0) | (value.synchronizes ? 4 : 0) |
           (value.is_step ? 8 : 0);
  } else if constexpr (requires { Value::none; }) {
    return value == Value::none ? -1 : static_cast<int64_t>(value);
  } else {
    return static_cast<int64_t>(value);
  }
}

template <typename Value>
Value value_from_stored(int64_t stored) {
  if constexpr (std::is_same_v<Value, ScopeFlags>) {
    // The first four flags are the byte's lowest bits.
    return std::bit_cast<ScopeFlags>(static_cast<uint8_t>(stored & 15));
  } else {
    return static_cast<Value>(stored);
  }
}

// What a row's value is a difference from. Under from_row, 0 stands for no link. Differences wrap.
inline uint64_t base_of(Coding coding, size_t row, int64_t previous, int64_t start_ns) {
  return coding == Coding::from_previous ? previous
         : coding == Coding::from_start  ? start_ns
         : coding == Coding::from_row    ? row
                                         : 0;
}

// `each` is a RowCodec.
template <typename Each>
void for_each_quality_field(Quality& quality, Each& each) {
  each(quality.complete);
  each(quality.events);
  each(quality.clock_skew_ns);
  each(quality.clock_error_ns);
  each(quality.detail_every);
  each(quality.rotated);
  each(quality.steps_thinned_to);
  quality.losses.resize(each.count(quality.losses.size()));
  for (Quality::Loss& loss : quality.losses) {
    each(loss.by);
    each(loss.cause);
    each(loss.count);
  }
  quality.notes.resize(each.count(quality.notes.size()));
  for (std::string& note : quality.notes) each(note);
}

// What a rank has beside its rows.
struct RankHead {
  int32_t rank = 0, world_size = 0;
  std::string producer;
  int64_t start_ns = 0, end_ns = 0;
  uint64_t scopes = 0, tasks = 0;
  std::vector<std::string> kinds;
  Quality quality;

  template <typename Each>
  void for_each_field(Each& each) {
    each(rank);
    each(world_size);
    each(producer);
    each(start_ns);
    each(end_ns);
    each(scopes);
    each(tasks);
    kinds.resize(each.count(kinds.size()));
    for (std::string& kind : kinds) each(kind);
    for_each_quality_field(quality, each);
  }
};

}  // namespace opscope
