#pragma once

#include <deque>
#include <functional>
#include <string>

#include "import/chrome/event.hpp"
#include "model/quality.hpp"
#include "model/strings.hpp"

namespace opscope::chrome {

// Joins begin events with their ends: B and E on a thread, b and e or S and F by id. Writers flush their
// buffers in any order, so nothing is joined until all have been seen.
class RangePairing {
 public:
  void add(const Event& event, Quality& quality);

  // A begin with no end gives an unfinished range. An end with no begin is counted as skipped.
  void finish(Quality& quality, const std::function<void(const Event&)>& give);

 private:
  struct Mark {
    int64_t time_ns;
    StringId track;  // what a begin and its end share
    StringId pid, tid, name, category, args;
    bool begins;
    bool asynchronous;
  };

  Event range_of(const Mark& begin, const Mark* end, std::vector<JsonMember>& args) const;

  std::deque<Mark> marks_;
  StringPool texts_;
  std::string scratch_;
};

}  // namespace opscope::chrome
