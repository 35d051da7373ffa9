#include "import/xplane/xspace.hpp"

#include <algorithm>
#include <bit>
#include <protozero/pbf_reader.hpp>

#include "base/text.hpp"
#include "model/tables.hpp"

namespace opscope::xplane {
namespace {

using protozero::pbf_wire_type;

// Real events have under 30. Each is searched for by name, so there must be a bound.
constexpr size_t kMaxStats = 256;

const EventMetadata kLostMetadata{.name = "(name lost)"};

// A value of the wrong wire type reads as 0 or as empty.
struct Field {
  uint32_t tag = 0;
  int64_t number = 0;
  std::string_view bytes;
  bool cut = false;
};

// False if the message is damaged or cut short.
template <typename Visit>
bool for_each_field(std::string_view message, Visit visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  try {
    while (reader.next()) {
      Field field{.tag = reader.tag()};
      if (reader.wire_type() == pbf_wire_type::varint) {
        field.number = reader.get_int64();
      } else if (reader.wire_type() == pbf_wire_type::fixed64) {
        field.number = reader.get_sfixed64();
      } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
        // get_view() would throw away the beginning of a field that is cut short.
        const char* at = reader.data().data();
        const char* const end = at + reader.length();
        const uint64_t length = protozero::decode_varint(&at, end);
        field.cut = length > static_cast<uint64_t>(end - at);
        field.bytes = {at, field.cut ? end : at + length};
        if (!field.cut) reader.skip();
      } else {
        reader.skip();
        continue;
      }
      visit(field);
      if (field.cut) return false;
    }
  } catch (const protozero::exception&) {
    return false;
  }
  return true;
}

std::string_view name_of(const Field& field) { return field.bytes.substr(0, kMaxNameBytes); }

bool add_stat(const Plane& plane, std::string_view message, Stats& stats) {
  const auto lookup = [&](int64_t id) {
    const auto found = plane.stat_names.find(id);
    return found == plane.stat_names.end() ? std::string_view() : found->second;
  };
  Stat stat{.name = lookup(0)};
  const bool whole = for_each_field(message, [&](const Field& field) {
    if (field.tag == 1) {
      stat.name = lookup(field.number);
    } else if (field.tag == 2) {
      stat.type = Stat::Type::real;
      stat.real = std::bit_cast<double>(field.number);
    } else if (field.tag == 3 || field.tag == 4) {
      stat.integer = field.number;
    } else if (field.tag == 5 || field.tag == 7) {
      stat.type = Stat::Type::text;
      stat.text = field.tag == 5 ? field.bytes.substr(0, kMaxStatBytes) : lookup(field.number);
    } else if (field.tag == 6) {
      stat.type = Stat::Type::bytes;
    }
  });
  if (whole && !stat.name.empty() && stats.size() < kMaxStats) stats.push_back(stat);
  return whole;
}

// Calls visit(key, field) for each field of a map entry's value.
template <typename Visit>
bool for_each_entry_field(std::string_view entry, Visit visit) {
  int64_t key = 0;
  std::string_view value;
  const bool whole = for_each_field(entry, [&](const Field& field) {
    if (field.tag == 1) key = field.number;
    if (field.tag == 2) value = field.bytes;
  });
  return whole && for_each_field(value, [&](const Field& field) { visit(key, field); });
}

Line decode_line(std::string_view message, Damage& damage) {
  Line line{.encoded = message};
  damage.messages += !for_each_field(message, [&](const Field& field) {
    if (field.tag == 1) line.id = field.number;
    if (field.tag == 2 || (field.tag == 11 && line.name.empty())) line.name = name_of(field);
    if (field.tag == 3) line.timestamp_ns = field.number;
    if (field.tag == 4) line.has_events = true;
  });
  return line;
}

Plane decode_plane(std::string_view message, Damage& damage) {
  Plane plane;
  // The names of stats are stored last, and everything else refers to them.
  damage.messages += !for_each_field(message, [&](const Field& field) {
    if (field.tag != 5) return;
    damage.messages += !for_each_entry_field(field.bytes, [&](int64_t key, const Field& part) {
      if (part.tag == 2) plane.stat_names[key] = part.bytes.substr(0, kMaxStatBytes);
    });
  });
  const auto add_metadata = [&](int64_t key, const Field& part) {
    EventMetadata& metadata = plane.event_metadata[key];
    if (part.tag == 2) metadata.name = name_of(part);
    if (part.tag == 5) damage.messages += !add_stat(plane, part.bytes, metadata.stats);
  };
  for_each_field(message, [&](const Field& field) {
    if (field.tag == 1) plane.id = field.number;
    if (field.tag == 2) plane.name = name_of(field);
    if (field.tag == 3) {
      const Line line = decode_line(field.bytes, damage);
      if (line.has_events) plane.lines.push_back(line);
    }
    if (field.tag == 4 && !for_each_entry_field(field.bytes, add_metadata)) ++damage.messages;
    if (field.tag == 6) damage.messages += !add_stat(plane, field.bytes, plane.stats);
  });
  return plane;
}

// A start and an end are rounded alike, so that what nests in picoseconds nests in nanoseconds.
int64_t to_time_ns(__int128 base_ns, __int128 offset_ps) {
  const __int128 time_ns = base_ns + (offset_ps + (offset_ps < 0 ? -499 : 500)) / 1000;
  return static_cast<int64_t>(std::clamp<__int128>(time_ns, -kTimeLimitNs, kTimeLimitNs));
}

}  // namespace

const Stat* Stats::find(std::string_view name) const {
  const auto found = std::find_if(begin(), end(), [&](const Stat& stat) { return stat.name == name; });
  return found == end() ? nullptr : &*found;
}

std::optional<int64_t> Stats::integer(std::string_view name) const {
  const Stat* stat = find(name);
  if (stat == nullptr) return std::nullopt;
  return stat->type == Stat::Type::integer ? stat->integer : parse_integer(stat->text);
}

std::optional<double> Stats::number(std::string_view name) const {
  const Stat* stat = find(name);
  if (stat != nullptr && stat->type == Stat::Type::real) return stat->real;
  if (const auto whole = integer(name)) return static_cast<double>(*whole);
  return std::nullopt;
}

std::string_view Stats::text(std::string_view name) const {
  const Stat* stat = find(name);
  return stat == nullptr ? std::string_view() : stat->text;
}

Space::Space(std::string_view bytes) {
  const bool whole = for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) {
      Plane plane = decode_plane(field.bytes, damage_);
      origin_ns_ = plane.stats.integer("profile_start_time").value_or(origin_ns_);
      if (!plane.lines.empty()) planes_.push_back(std::move(plane));
    }
    if (field.tag == 2 || field.tag == 3) complaints_.push_back(field.bytes.substr(0, kMaxStatBytes));
    if (field.tag == 4 && host_.empty()) host_ = name_of(field);
  });
  damage_.messages += !whole;
}

void Space::for_each_event(const Plane& plane, const Line& line,
                           const std::function<void(const Event&)>& visit) {
  // Some versions store a line's time since the epoch, and others since the profile began.
  const __int128 base_ns =
      __int128{line.timestamp_ns} + (line.timestamp_ns < origin_ns_ / 2 ? origin_ns_ : 0);
  Event event;
  for_each_field(line.encoded, [&](const Field& encoded) {
    if (encoded.tag != 4) return;
    int64_t metadata_id = 0;
    int64_t offset_ps = 0;
    int64_t duration_ps = 0;
    bool aggregated = false;
    event.stats.clear();
    const bool whole = for_each_field(encoded.bytes, [&](const Field& field) {
      if (field.tag == 1) metadata_id = field.number;
      if (field.tag == 2) offset_ps = field.number;
      if (field.tag == 3) duration_ps = field.number;
      if (field.tag == 4) damage_.messages += !add_stat(plane, field.bytes, event.stats);
      if (field.tag == 5) aggregated = true;
    });
    if (!whole || encoded.cut) {
      ++damage_.bad_events;
      return;
    }
    if (aggregated) {
      ++damage_.untimed_events;
      return;
    }
    const auto found = plane.event_metadata.find(metadata_id);
    const bool named = found != plane.event_metadata.end();
    damage_.unnamed_events += !named;
    event.metadata = named ? &found->second : &kLostMetadata;
    const bool unset = line.timestamp_ns == 0 && offset_ps == 0 && duration_ps == 0;
    event.start_ns = unset ? 0 : to_time_ns(base_ns, offset_ps);
    event.end_ns = unset ? 0 : to_time_ns(base_ns, __int128{offset_ps} + duration_ps);
    visit(event);
  });
}

bool begins_space(std::string_view head) {
  if (!head.starts_with('\x0a')) return false;
  bool found = false;
  for_each_field(head, [&](const Field& plane) {
    if (plane.tag != 1) return;
    for_each_field(plane.bytes, [&](const Field& field) {
      if (field.tag != 2) return;
      for (const char* prefix : {"/host:", "/device:", "#Chip", "Task Environment", "Host Threads"}) {
        found = found || field.bytes.starts_with(prefix);
      }
    });
  });
  return found;
}

}  // namespace opscope::xplane
