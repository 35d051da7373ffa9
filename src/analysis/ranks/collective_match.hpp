#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/coverage.hpp"
#include "analysis/ranks/thinning.hpp"
#include "model/tables.hpp"

// Which of the ranks' collectives are one and the same, and what that says of their clocks.
namespace opscope {

// What one rank brings. It is small beside the rank's tables, and needs nothing of them.
struct RankCollectives {
  struct Part {
    uint32_t name, group;  // in `texts`
    int64_t sequence, bytes;
    Interval time;
    bool is_on_device;
    bool is_selected;
    int32_t group_size;          // 0 if unknown
    int64_t step = kUnknown;     // the index of the step that it began in
    int64_t place = 0;           // among those of its name and group that have no number
    int64_t talk_so_far_ns = 0;  // the rank's `talk_ns` as this one ends
    bool is_overtaken = false;
    bool is_heard = false;  // any wait for it is surely among `waits`

    uint32_t series() const { return sequence != kUnknown ? group : name; }
  };

  int32_t rank = 0;
  std::string host;  // empty if unknown
  std::vector<std::string> texts;
  std::vector<Part> parts;          // those that finished, in the order in which they were entered
  std::vector<Interval> waits;      // of its host for any of them, in order, where those are recorded
  std::vector<Interval> transfers;  // of each send and receive, the part that was awaited
  bool has_light_steps = false;
  bool has_ddp = false;  // which waits where nothing hears it

  int64_t talk_ns = 0;  // for which they held it up
  size_t wait_count = 0;

  bool is_thinned = false;  // by thin(), which lets `waits` and `transfers` go
  Halvings halvings;
  std::map<std::pair<uint32_t, uint32_t>, int64_t>
      counts;  // so far, by name and group, of those with no number

  void merge(RankCollectives later);
  int halvings_of(std::string_view series) const {
    const auto found = halvings.find(series);
    return found != halvings.end() ? found->second : 0;
  }
};

// Which way data goes between two ranks. NCCL has one kernel for both, in which it runs an all-to-all too.
enum class Direction : uint8_t { none, send, receive, either };
Direction direction_of(std::string_view name);

RankCollectives collectives_of(const Tables& tables);

struct MatchedCollectives {
  enum class By : uint8_t { nothing, sequence, order };

  struct Member {
    uint32_t rank;  // a position among the ranks that were given
    const RankCollectives::Part* part;
    Interval time;  // on the first rank's clock
  };

  By by = By::nothing;  // `order` only if none was matched by its number
  bool order_was_refused = false;
  std::vector<std::vector<Member>> collectives;  // each has two members or more
  uint64_t unmatched = 0;                        // parts
  std::vector<int64_t> offsets_ns;               // for each rank, how far its clock is ahead, on the whole
  // How far aligned clocks may still be apart; 0 where all ranks share one.
  int64_t clock_error_ns = 0;
  // How far the ends of a typical collective with no number are apart.
  int64_t end_spread_ns = 0;
};

// The result points into `ranks`.
MatchedCollectives match_collectives(std::span<const RankCollectives> ranks);

}  // namespace opscope
