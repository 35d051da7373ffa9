#pragma once

#include <functional>
#include <string>
#include <vector>

#include "import/chrome/event.hpp"
#include "model/quality.hpp"
#include "model/strings.hpp"

namespace opscope::chrome {

// Joins begin events with their ends: B and E on a thread, b and e or S and F by id. Writers flush their
// buffers in any order, so the events are gathered in large batches and sorted by time first.
class RangePairing {
 public:
  using Give = std::function<void(const Event&)>;

  static constexpr size_t kBatchEvents = 1 << 20;

  RangePairing(Quality& quality, Give give, size_t batch_events = kBatchEvents)
      : quality_(quality), give_(std::move(give)), batch_events_(batch_events) {}

  void add(const Event& event);
  // A begin with no end gives an unfinished range. An end with no begin is counted as skipped.
  void finish() { join_batch(true); }

 private:
  struct Mark {
    int64_t time_ns;
    StringId track;  // what a begin and its end share
    StringId pid, tid, name, category, args;
    bool begins;
    bool asynchronous;
  };

  Event range_of(const Mark& begin, const Mark* end, std::vector<JsonMember>& args) const;
  std::vector<size_t> find_partners() const;
  void join_batch(bool is_last);

  Quality& quality_;
  Give give_;
  size_t batch_events_;
  std::vector<Mark> marks_;
  StringPool texts_;
  std::string scratch_;
};

}  // namespace opscope::chrome
