#pragma once

#include <optional>
#include <span>

#include "format/device_packing.hpp"
#include "import/native/decode/site_names.hpp"
#include "import/native/decode/tick_converter.hpp"

namespace opscope {

// The loop that nearly all of a recording's events pass through. It gives scopes their rows and sets launches
// and tasks aside. It calls nothing, so that its state stays in registers, and stops at any other event.
struct UsualEvents {
  struct Opened {
    ScopeId row;
    format::SiteId site;
    uint64_t ticks;
  };
  struct Launch {
    std::string_view bytes;
    int64_t time_ns;
    ScopeId scope;
  };
  struct Task {
    std::string_view bytes;
    format::DevicePacking::TaskTails tails;
  };

  // Call it again when either has grown.
  void use(ScopeTable& scopes, std::span<const SiteNames::Site> all_sites);
  // Gives the code of the event that it stopped at, of which it has read the code and the ticks. There must
  // be room for a row, an opened scope, a launch and a task for each head.
  std::optional<uint64_t> take();

  // What is left of a column.
  struct Bytes {
    const char *next = nullptr, *end = nullptr;

    Bytes() = default;
    explicit Bytes(std::string_view bytes) : next(bytes.data()), end(next + bytes.size()) {}
    std::string_view rest() const { return {next, end}; }
  };
  Bytes codes, tick_heads, tick_tails, extras;
  TickConverter::Line line;
  uint64_t ticks = 0;  // here and in `Opened`, since the line began
  size_t row = 0;      // the next
  // Only the row of the outermost is set, which was open before.
  Opened *outermost = nullptr, *top = nullptr;
  Launch* next_launch = nullptr;
  Task* next_task = nullptr;

 private:
  bool set_aside(int64_t time_ns, ScopeId scope);

  int64_t *starts_ns_ = nullptr, *ends_ns_ = nullptr;
  StringId *names_ = nullptr, *shapes_ = nullptr;
  ScopeKind* kinds_ = nullptr;
  ScopeId* parents_ = nullptr;
  const SiteNames::Site* sites_ = nullptr;
  uint64_t site_count_ = 0;
};

}  // namespace opscope
