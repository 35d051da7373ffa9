#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "export/event_ids.hpp"
#include "export/long_scopes.hpp"

namespace opscope {

// One of a trace's tables as plain rows, over all ranks and within the selection, for tools that do their own
// sums.
class EventRows {
 public:
  enum class Type : uint8_t { boolean, integer, real, text };
  struct Field {
    const char* name;
    Type type;
  };
  // The first is null. A text is valid until the next row.
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string_view>;

  virtual ~EventRows() = default;
  virtual std::span<const Field> fields() const = 0;
  // False after the last.
  virtual bool next(std::vector<Value>& row) = 0;
};

inline constexpr std::string_view kEventTables[] = {"scopes",   "tasks",   "steps",
                                                    "counters", "samples", "usage"};

// The trace must outlive the rows. Throws Error for a name that is not among kEventTables.
std::unique_ptr<EventRows> event_rows(const Trace& trace, std::string_view table);
// Those of one piece. Steps cross pieces, and do not come this way.
std::unique_ptr<EventRows> event_rows(const Tables& tables, EventIds::Firsts firsts,
                                      const LongScopes& long_scopes, std::string_view table);
std::vector<EventRows::Field> event_fields(std::string_view table);

}  // namespace opscope
