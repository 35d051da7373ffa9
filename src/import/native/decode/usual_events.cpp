#include "import/native/decode/usual_events.hpp"

namespace opscope {

using format::ByteReader;

void UsualEvents::use(ScopeTable& scopes, std::span<const SiteNames::Site> all_sites) {
  starts_ns_ = scopes.start_ns.data();
  ends_ns_ = scopes.end_ns.data();
  names_ = scopes.name.data();
  shapes_ = scopes.shape.data();
  kinds_ = scopes.kind.data();
  parents_ = scopes.parent.data();
  sites_ = all_sites.data();
  site_count_ = all_sites.size();
}

bool UsualEvents::set_aside(int64_t time_ns, ScopeId scope) {
  const char* const extra = extras.next;
  const ptrdiff_t room = extras.end - extra - 2;
  if (room < 0) return false;
  const auto size = static_cast<int8_t>(extra[1]);
  if (size < 0 || size > room) return false;
  const std::string_view bytes(extra + 2, static_cast<size_t>(size));
  if (const auto type = static_cast<format::Extra>(extra[0]); type == format::Extra::packed_launch) {
    // Field by field: a whole one would be loaded before its parts are stored.
    Launch& launch = *next_launch++;
    launch.bytes = bytes;
    launch.time_ns = time_ns;
    launch.scope = scope;
  } else if (type == format::Extra::packed_task) {
    next_task->bytes = bytes;
    ByteReader tails(tick_tails.rest());
    next_task++->tails = format::DevicePacking::read_tails(tails);
    tick_tails.next = tails.rest().data();
  } else {
    return false;
  }
  extras.next = extra + 2 + size;
  return true;
}

[[gnu::flatten]] std::optional<uint64_t> UsualEvents::take() {
  // One index serves both columns, and counts up to 0. Neither ends before that, so only a code of several
  // bytes need look at the end of its own.
  ptrdiff_t at = -std::min(tick_heads.end - tick_heads.next, codes.end - codes.next);
  const char *no_code = codes.next - at, *no_head = tick_heads.next - at;
  Opened* own_top = top;
  size_t own_row = row;
  uint64_t own_ticks = ticks;
  std::optional<uint64_t> unusual;
  for (; at != 0; ++at) {
    uint64_t code = static_cast<uint8_t>(no_code[at]);
    if (code >= 0x80) [[unlikely]] {
      ByteReader in({no_code + at + 1, codes.end});
      code = (code & 0x7FU) | in.number() << 7;
      const char* const head = no_head + at;
      at = -1 - std::min(-1 - at, std::ssize(in.rest()));
      no_code = in.rest().data() - 1 - at;
      no_head = head - at;
    }
    uint64_t elapsed_ticks = static_cast<uint8_t>(no_head[at]);
    if (elapsed_ticks >= 0x80) {
      ByteReader in(tick_tails.rest());
      elapsed_ticks = (elapsed_ticks & 0x7FU) | in.number() << 7;
      tick_tails.next = in.rest().data();
    }
    own_ticks += elapsed_ticks;
    if (own_ticks < line.length_ticks) [[likely]] {
      const int64_t time_ns = line.after(own_ticks);
      if (code == format::kEndCode) {
        if (own_top != outermost) [[likely]] {
          ends_ns_[index_of(own_top->row)] = time_ns;
          --own_top;
          continue;
        }
      } else if (const uint64_t id = code - format::kFirstBeginCode; id < site_count_) [[likely]] {
        if (const SiteNames::Site& site = sites_[id]; !site.node) [[likely]] {
          starts_ns_[own_row] = time_ns;
          names_[own_row] = site.name;
          shapes_[own_row] = site.shape;
          kinds_[own_row] = site.kind;
          parents_[own_row] = own_top->row;
          *++own_top = {static_cast<ScopeId>(own_row++), static_cast<format::SiteId>(id), own_ticks};
          continue;
        }
      } else if (code == format::kExtraCode && set_aside(time_ns, own_top->row)) {
        continue;
      }
    }
    unusual = code;
    ++at;
    break;
  }
  codes.next = no_code + at;
  tick_heads.next = no_head + at;
  top = own_top;
  row = own_row;
  ticks = own_ticks;
  return unusual;
}

}  // namespace opscope
