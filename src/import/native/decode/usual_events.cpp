#include "import/native/decode/usual_events.hpp"

#include <algorithm>

namespace opscope {
namespace {

constexpr uint64_t kMore = 0x80;  // in a byte of a number, or a tick head
constexpr ptrdiff_t kShortNumberBytes = 3;

uint64_t byte_at(const char* place) { return static_cast<uint8_t>(*place); }

// `value` has a number's first byte, and `next` is after that. False if the number is not short.
bool finish_short_number(const char*& next, uint64_t& value) {
  if (value < kMore) return true;
  value += (byte_at(next) - 1) << 7;
  if (byte_at(next++) < kMore) [[likely]]
    return true;
  value += (byte_at(next) - 1) << 14;
  return byte_at(next++) < kMore;
}

bool read_short_number(const char*& next, uint64_t& value) {
  value = byte_at(next++);
  return finish_short_number(next, value);
}

}  // namespace

uint64_t UsualEvents::Bytes::number() {
  format::ByteReader in(rest());
  const uint64_t value = in.number();
  next = in.rest().data();
  return value;
}

void UsualEvents::use(ScopeTable& scopes) {
  starts_ns_ = scopes.start_ns.data();
  ends_ns_ = scopes.end_ns.data();
  names_ = scopes.name.data();
  shapes_ = scopes.shape.data();
  kinds_ = scopes.kind.data();
  parents_ = scopes.parent.data();
}

void UsualEvents::use(std::span<const SiteNames::Site> all_sites) {
  sites_ = all_sites.data();
  site_count_ = all_sites.size();
  plain_sites_ = 0;
  while (plain_sites_ < std::min(site_count_, kMore - format::kFirstBeginCode) && !sites_[plain_sites_].node)
    ++plain_sites_;
}

// It leaves the last few of a block, and so need not look for the ends of the columns again.
bool UsualEvents::set_aside(uint64_t own_ticks, ScopeId scope) {
  const char* const extra = extras.next;
  if (extras.end - extra < 2 + INT8_MAX || byte_at(extra + 1) >= kMore) return false;
  const char* const next_extra = extra + 2 + byte_at(extra + 1);
  if (const auto type = static_cast<format::Extra>(extra[0]); type == format::Extra::packed_launch) {
    // Field by field: a whole one would be loaded before its parts are stored.
    Launch& launch = *next_launch++;
    launch.extra = {extra + 2};
    launch.time_ns = line.after(own_ticks);
    launch.scope = scope;
  } else if (type == format::Extra::packed_task) {
    const char* tail = tick_tails.next;
    uint64_t since_last = 0, length = 0;
    if (tick_tails.end - tail < 2 * kShortNumberBytes || !read_short_number(tail, since_last) ||
        !read_short_number(tail, length))
      return false;
    *next_task++ = {{extra + 2}, {since_last, length}};
    tick_tails.next = tail;
  } else {
    return false;
  }
  extras.next = next_extra;
  return true;
}

[[gnu::noinline, gnu::flatten]] ptrdiff_t UsualEvents::take_some(const ptrdiff_t count) {
  // One index serves both columns, and counts up to 0.
  ptrdiff_t at = -count;
  const char *no_code = codes.next + count, *const no_head = tick_heads.next + count;
  size_t own_top = top_row_, own_row = row;
  uint64_t own_ticks = ticks;
  int64_t* const ends_ns = ends_ns_;
  ScopeId* const parents = parents_;
  // What the heads alone cannot take past the end of the line.
  safe_ticks_ = line.length_ticks - static_cast<uint64_t>(count) * kMore;
  do {
    // With its sign, a head that has a tail is less by what one more in the tail makes up for.
    const int64_t head = static_cast<int8_t>(no_head[at]);  // NOLINT(bugprone-signed-char-misuse)
    own_ticks += static_cast<uint64_t>(head);
    if (head < 0) {
      own_ticks += (tick_tails.number() + 1) << 7;
      if (own_ticks >= safe_ticks_) [[unlikely]]
        break;
    }
    uint64_t code = byte_at(no_code + at);
    if (code == format::kEndCode) {
      if (own_top == outer_row_) [[unlikely]]
        break;
      ends_ns[own_top] = line.after(own_ticks);
      own_top = index_of(parents[own_top]);
      continue;
    }
    uint64_t id = code - format::kFirstBeginCode;
    if (id >= plain_sites_) [[unlikely]] {
      if (code == format::kExtraCode) {
        if (set_aside(own_ticks, static_cast<ScopeId>(own_top))) [[likely]]
          continue;
        break;
      }
      const char* next = no_code + (at + 1);
      if (!finish_short_number(next, code)) break;
      id = code - format::kFirstBeginCode;
      if (id >= site_count_ || sites_[id].node) break;
      no_code = next - (at + 1);
    }
    const SiteNames::Site& site = sites_[id];
    starts_ns_[own_row] = line.after(own_ticks);
    names_[own_row] = site.name;
    shapes_[own_row] = site.shape;
    kinds_[own_row] = site.kind;
    ends_ns[own_row] = Opened::of(id, own_ticks).bits;
    parents[own_row] = static_cast<ScopeId>(own_top);
    own_top = own_row++;
  } while (++at != 0);
  codes.next = no_code - count;
  top_row_ = own_top;
  row = own_row;
  ticks = own_ticks;
  return count + at;
}

uint64_t UsualEvents::take() {
  while (tick_heads.next != tick_heads.end && codes.next != codes.end) {
    const uint64_t left_ticks = line.length_ticks - std::min(ticks, line.length_ticks);
    const ptrdiff_t count =
        std::min({tick_heads.end - tick_heads.next, (codes.end - codes.next) / kShortNumberBytes,
                  static_cast<ptrdiff_t>(left_ticks / (2 * kMore))});
    if (count > 0) {
      const ptrdiff_t taken = take_some(count);
      codes.next += taken;
      tick_heads.next += taken;
      if (taken == count) continue;
    } else {
      const uint64_t head = byte_at(tick_heads.next);
      ticks += head < kMore ? head : (head - kMore) | tick_tails.number() << 7;
    }
    ++tick_heads.next;
    return std::min(codes.number(), kNoCode - 1);
  }
  return kNoCode;
}

}  // namespace opscope
