#include "import/chrome/range_pairing.hpp"

#include <algorithm>

#include "base/search.hpp"

namespace opscope::chrome {
namespace {

// How many open ranges an end looks through for one of its own name.
constexpr size_t kNameSearchDepth = 64;
constexpr size_t kAlone = SIZE_MAX;

}  // namespace

void RangePairing::add(const Event& event) {
  if (event.start_ns == kNoTime) return quality_.skip("bad-time");
  Mark mark{.time_ns = event.start_ns,
            .pid = texts_.intern(event.pid.json()),
            .tid = texts_.intern(event.tid.json()),
            .name = texts_.intern(event.name),
            .category = texts_.intern(event.category),
            .begins = event.phase == 'B' || event.phase == 'b' || event.phase == 'S',
            .asynchronous = event.phase != 'B' && event.phase != 'E'};

  scratch_.clear();
  const auto join = [&](auto... parts) { (scratch_.append(parts).append(1, '\n'), ...); };
  if (mark.asynchronous) {
    const JsonValue id2 = event.other("id2");
    const bool is_local = static_cast<bool>(id2["local"]);
    const JsonValue id = event.id ? event.id : id2[is_local ? "local" : "global"];
    join(event.category, event.other("scope").bare(), id.bare(), is_local ? event.pid.bare() : "");
  } else {
    join(event.pid.bare(), event.tid.bare());
  }
  mark.track = texts_.intern(scratch_);

  scratch_.clear();
  for (const auto& [key, value] : event.args) {
    scratch_.append(scratch_.empty() ? "{\"" : ",\"").append(key).append("\":").append(value.json());
  }
  if (!scratch_.empty()) mark.args = texts_.intern(scratch_ += '}');
  marks_.push_back(mark);
  if (marks_.size() >= batch_events_) join_batch(false);
}

Event RangePairing::range_of(const Mark& begin, const Mark* end, std::vector<JsonMember>& args) const {
  args.clear();
  const auto keep = [&](std::string_view key, JsonValue value) { args.push_back({key, value}); };
  // Event::arg takes the first of a key, and the format lets the end's value win.
  if (end != nullptr) JsonValue(texts_[end->args]).for_each_member(keep);
  const size_t from_end = std::min(args.size(), kNameSearchDepth);
  JsonValue(texts_[begin.args]).for_each_member([&](std::string_view key, JsonValue value) {
    const auto same = [&](const JsonMember& member) { return member.key == key; };
    if (std::none_of(args.begin(), args.begin() + static_cast<ptrdiff_t>(from_end), same)) keep(key, value);
  });
  return {.phase = 'X',
          .name = texts_[begin.name],
          .category = texts_[begin.category],
          .start_ns = begin.time_ns,
          .end_ns = end != nullptr ? end->time_ns : kNoTime,
          .pid = JsonValue(texts_[begin.pid]),
          .tid = JsonValue(texts_[begin.tid]),
          .args = args,
          .asynchronous = begin.asynchronous,
          .unfinished = end == nullptr};
}

std::vector<size_t> RangePairing::find_partners() const {
  std::vector<size_t> partners(marks_.size(), kAlone);
  std::vector<size_t> open;
  for (size_t at = 0; at < marks_.size(); ++at) {
    const Mark& mark = marks_[at];
    if (at > 0 && marks_[at - 1].track != mark.track) open.clear();
    if (mark.begins) {
      open.push_back(at);
    } else if (!open.empty()) {
      // An end closes the innermost range, unless it names one further out whose inner ranges lost theirs.
      const auto last = open.rbegin() + static_cast<ptrdiff_t>(std::min(open.size(), kNameSearchDepth));
      auto begin =
          std::find_if(open.rbegin(), last, [&](size_t row) { return marks_[row].name == mark.name; });
      if (begin == last || mark.name == StringId::empty) begin = open.rbegin();
      partners[*begin] = at;
      partners[at] = *begin;
      open.erase(std::next(begin).base());
    }
  }
  return partners;
}

void RangePairing::join_batch(bool is_last) {
  put_in_order(marks_, [](const Mark& mark) { return std::pair(mark.track, mark.time_ns); });
  const std::vector<size_t> partners = find_partners();

  std::vector<Mark> waiting;
  StringPool waiting_texts;
  std::vector<JsonMember> args;
  // In the order of their begins, so that of two equal ranges the outer one comes first.
  for (size_t at = 0; at < marks_.size(); ++at) {
    const bool is_alone = partners[at] == kAlone;
    if (is_alone && !is_last) {
      Mark& mark = waiting.emplace_back(marks_[at]);
      for (StringId* text : {&mark.track, &mark.pid, &mark.tid, &mark.name, &mark.category, &mark.args}) {
        *text = waiting_texts.intern(texts_[*text]);
      }
    } else if (marks_[at].begins) {
      give_(range_of(marks_[at], is_alone ? nullptr : &marks_[partners[at]], args));
    } else if (is_alone) {
      quality_.skip("end-without-begin");
    }
  }
  marks_ = std::move(waiting);
  texts_ = std::move(waiting_texts);
  batch_events_ = std::max(batch_events_, 2 * marks_.size());
}

}  // namespace opscope::chrome
