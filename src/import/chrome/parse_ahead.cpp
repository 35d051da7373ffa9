#include "import/chrome/parse_ahead.hpp"

#include <array>
#include <condition_variable>
#include <future>
#include <vector>

namespace opscope::chrome {
namespace {

// Events with their text, which the parser's window would not keep.
class EventBatch {
 public:
  // False if there is no room. Nothing moves while it holds an event.
  bool add(const Event& event) {
    const size_t bytes = event.json.size() + event.name.size() + event.category.size();
    const size_t members = event.args.size() + event.others.size();
    if (events_.empty()) {
      text_.reserve(std::max(bytes, kBytes));
      members_.reserve(std::max(members, kBytes / 16));
    }
    if (text_.size() + bytes > text_.capacity() || members_.size() + members > members_.capacity())
      return false;
    const std::string_view json = keep(event.json);
    const auto moved = [&](std::string_view part) {
      const size_t at =
          reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(event.json.data());
      return at < json.size() ? std::string_view(json.data() + at, part.size()) : keep(part);
    };
    Event& added = events_.emplace_back(event);
    added.json = json;
    added.name = moved(event.name);
    added.category = moved(event.category);
    for (JsonValue* value : {&added.pid, &added.tid, &added.id}) *value = JsonValue(moved(value->json()));
    for (std::span<const JsonMember>* list : {&added.args, &added.others}) {
      const size_t first = members_.size();
      for (const JsonMember& member : *list) {
        JsonMember& copy = members_.emplace_back();
        copy.key = moved(member.key);
        copy.value = JsonValue(moved(member.value.json()));
      }
      *list = std::span(members_).subspan(first);
    }
    return true;
  }

  void empty_into(EventHandler& handler) {
    for (const Event& event : events_) {
      if (event.start_ns == kMetadataNs) {
        handler.on_metadata(event.name, JsonValue(event.json));
      } else {
        handler.on_event(event);
      }
    }
    events_.clear();
    members_.clear();
    text_.clear();
  }

  static constexpr int64_t kMetadataNs = INT64_MIN;  // no event's time, so it marks a member of the document

 private:
  static constexpr size_t kBytes = 256 << 10;

  std::string_view keep(std::string_view text) {
    if (text.empty()) return {};
    text_.insert(text_.end(), text.begin(), text.end());
    return {text_.data() + text_.size() - text.size(), text.size()};
  }

  std::vector<char> text_;
  std::vector<JsonMember> members_;
  std::vector<Event> events_;
};

// The parser's thread fills the batches in turn, and the handler's thread empties them.
class Relay final : public EventHandler {
 public:
  void on_event(const Event& event) override {
    while (!batches_[filled_ % kBatches].add(event)) hand_on();
  }
  void on_metadata(std::string_view key, JsonValue value) override {
    on_event({.name = key, .start_ns = EventBatch::kMetadataNs, .json = value.json()});
  }

  void end() {
    const std::lock_guard lock(mutex_);
    ++filled_;
    has_ended_ = true;
    change_.notify_one();
  }

  void empty_into(EventHandler& handler) {
    std::unique_lock lock(mutex_);
    for (;; ++emptied_, change_.notify_one()) {
      change_.wait(lock, [&] { return emptied_ < filled_ || has_ended_; });
      if (emptied_ == filled_) return;
      lock.unlock();
      batches_[emptied_ % kBatches].empty_into(handler);
      lock.lock();
    }
  }

  void give_up() {
    const std::lock_guard lock(mutex_);
    is_given_up_ = true;
    change_.notify_one();
  }

 private:
  static constexpr size_t kBatches = 4;

  void hand_on() {
    std::unique_lock lock(mutex_);
    ++filled_;
    change_.notify_one();
    change_.wait(lock, [&] { return filled_ - emptied_ < kBatches || is_given_up_; });
    if (is_given_up_) throw std::runtime_error("nobody takes the events");
  }

  std::array<EventBatch, kBatches> batches_;
  std::mutex mutex_;
  std::condition_variable change_;
  size_t filled_ = 0, emptied_ = 0;
  bool has_ended_ = false, is_given_up_ = false;
};

}  // namespace

ParseResult parse_trace_ahead(const ReadBytes& read, EventHandler& handler, Quality& quality) {
  Relay relay;
  std::future<ParseResult> parsed;
  try {
    parsed = std::async(std::launch::async, [&] {
      try {
        const ParseResult result = parse_trace(read, relay, quality);
        relay.end();
        return result;
      } catch (...) {
        relay.end();
        throw;
      }
    });
  } catch (const std::system_error&) {
    return parse_trace(read, handler, quality);
  }
  try {
    relay.empty_into(handler);
  } catch (...) {
    relay.give_up();
    throw;
  }
  return parsed.get();
}

}  // namespace opscope::chrome
