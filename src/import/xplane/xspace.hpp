#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

// The messages of XLA's xplane.proto, as views into the file's bytes. Damage inside a message costs only the
// rest of that message, and a message that is cut short gives its beginning.
namespace opscope::xplane {

// Longer names and texts are cut, as one text can be referred to by every event.
inline constexpr size_t kMaxNameBytes = 1 << 16;
inline constexpr size_t kMaxStatBytes = 1 << 10;

struct Stat {
  enum class Type : uint8_t { integer, real, text, bytes };

  std::string_view name;
  Type type = Type::integer;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
};

class Stats : public std::vector<Stat> {
 public:
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::optional<int64_t> integer(std::string_view name) const;
  std::optional<double> number(std::string_view name) const;
  std::string_view text(std::string_view name) const;

 private:
  const Stat* find(std::string_view name) const;
};

struct EventMetadata {
  std::string_view name;
  Stats stats;
};

struct Line {
  int64_t id = 0;
  std::string_view name;
  int64_t timestamp_ns = 0;
  bool has_events = false;
  std::string_view encoded;
};

struct Plane {
  int64_t id = 0;
  std::string_view name;
  std::vector<Line> lines;
  std::unordered_map<int64_t, EventMetadata> event_metadata;
  std::unordered_map<int64_t, std::string_view> stat_names;
  Stats stats;
};

struct Event {
  int64_t start_ns = 0;  // both lie outside the tables' range where the file's times do
  int64_t end_ns = 0;
  const EventMetadata* metadata = nullptr;  // never null; one object for all events of a name
  Stats stats;
};

struct Damage {
  uint64_t messages = 0;        // that are cut short or cannot be decoded, other than events
  uint64_t bad_events = 0;      // left out
  uint64_t untimed_events = 0;  // left out: they hold a count in place of a time
  uint64_t unnamed_events = 0;  // kept, though their plane's names are lost
};

class Space {
 public:
  explicit Space(std::string_view bytes);

  const std::vector<Plane>& planes() const { return planes_; }
  const std::vector<std::string_view>& complaints() const { return complaints_; }  // the profiler's own
  std::string_view host() const { return host_; }
  const Damage& damage() const { return damage_; }

  // Times are since the epoch where the file says when the profile began.
  void for_each_event(const Plane& plane, const Line& line, const std::function<void(const Event&)>& visit);

 private:
  std::vector<Plane> planes_;
  std::vector<std::string_view> complaints_;
  std::string_view host_;
  int64_t origin_ns_ = 0;
  Damage damage_;
};

// Whether these first bytes of a file begin an XSpace.
bool begins_space(std::string_view head);

}  // namespace opscope::xplane
