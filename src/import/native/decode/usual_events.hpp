#pragma once

#include <span>

#include "format/device_packing.hpp"
#include "import/native/decode/site_names.hpp"
#include "import/native/decode/tick_converter.hpp"

namespace opscope {

// The loop that nearly all of a recording's events pass through. It gives scopes their rows and sets launches
// and tasks aside. It calls nothing, so that its state stays in registers, and stops at any other event.
struct UsualEvents {
  // The bytes of an extra, which follow their number.
  struct Extra {
    const char* first;

    format::ByteReader bytes() const { return format::ByteReader({first, static_cast<uint8_t>(first[-1])}); }
  };
  struct Launch {
    Extra extra;
    int64_t time_ns;
    ScopeId scope;
  };
  struct Task {
    Extra extra;
    format::DevicePacking::TaskTails tails;
  };
  // Until a scope ends, its row has this in place of its end: its site, and below that its ticks.
  struct Opened {
    int64_t bits;

    static Opened of(uint64_t site, uint64_t ticks) { return {static_cast<int64_t>(site << 32 | ticks)}; }
    format::SiteId site() const { return static_cast<format::SiteId>(bits >> 32); }
    uint64_t ticks() const { return static_cast<uint32_t>(bits); }
  };

  // Call each again when that has changed.
  void use(ScopeTable& scopes);
  void use(std::span<const SiteNames::Site> all_sites);
  static constexpr uint64_t kNoCode = UINT64_MAX;
  // Gives the code of the event that it stopped at, of which it has read the code and the ticks, or kNoCode
  // where the heads or the codes end. There must be room for a row, a launch and a task for each head.
  uint64_t take();

  // That scope was open before, and it does not end it.
  void start_inside(ScopeId scope) { top_row_ = outer_row_ = index_of(scope); }
  ScopeId outer() const { return static_cast<ScopeId>(outer_row_); }
  ScopeId innermost() const { return static_cast<ScopeId>(top_row_); }

  // What is left of a column.
  struct Bytes {
    const char *next = nullptr, *end = nullptr;

    Bytes() = default;
    explicit Bytes(std::string_view bytes) : next(bytes.data()), end(next + bytes.size()) {}
    std::string_view rest() const { return {next, end}; }
    uint64_t number();
  };
  Bytes codes, tick_heads, tick_tails, extras;
  TickConverter::Line line;
  uint64_t ticks = 0;  // here and in `Opened`, since the line began
  size_t row = 0;      // the next
  Launch* next_launch = nullptr;
  Task* next_task = nullptr;

 private:
  // Gives how many it took, and passes neither their heads nor the first bytes of their codes. If it stops,
  // it has read the ticks of one more. There must be so many heads, so many short codes, and twice the ticks
  // in the line that those heads could hold.
  ptrdiff_t take_some(ptrdiff_t count);
  bool set_aside(uint64_t own_ticks, ScopeId scope);

  int64_t *starts_ns_ = nullptr, *ends_ns_ = nullptr;
  StringId *names_ = nullptr, *shapes_ = nullptr;
  ScopeKind* kinds_ = nullptr;
  ScopeId* parents_ = nullptr;
  const SiteNames::Site* sites_ = nullptr;
  uint64_t site_count_ = 0;
  uint64_t plain_sites_ = 0;  // the first so many have codes of one byte, and no nodes
  uint64_t safe_ticks_ = 0;
  size_t outer_row_ = 0, top_row_ = 0;
};

}  // namespace opscope
