#include "recorder/live/subscriber.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <climits>
#include <nlohmann/json.hpp>

#include "base/clock.hpp"
#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {
namespace {

constexpr uint32_t kDefaultCapacity = 1 << 16;
constexpr int64_t kClosingNs = 250'000'000;

std::string json_line(const opscope_node_record& record) {
  const nlohmann::json object = {{"graph", record.graph},   {"graph_name", record.graph_name},
                                 {"node", record.node},     {"name", record.name},
                                 {"type", record.type},     {"device", record.device},
                                 {"stream", record.stream}, {"start_ns", record.start_ns},
                                 {"end_ns", record.end_ns}, {"lost", record.lost}};
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace

Subscriber::Subscriber(uint32_t graph, int32_t device, const opscope_subscriber& receiver)
    : graph_(graph), device_(device), receiver_(receiver) {
  if (receiver.on_record != nullptr) return;
  // 0 is what a struct that was left empty has.
  const int flags = receiver.fd > 0 ? fcntl(receiver.fd, F_GETFL) : -1;
  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
    refuse_argument(
        "the subscriber has neither a callback nor a descriptor above 0 that is open for writing");
  }
}

// On the subscriber's thread, whose copy the program then cannot close or replace.
void Subscriber::take_descriptor() try {
  has_own_descriptors_ = leave_shared_descriptors(receiver_.fd);
  file_ = File::duplicate(receiver_.fd);
  if (has_own_descriptors_) ::close(receiver_.fd);
} catch (const std::exception&) {
  broken_ = true;
}

void Subscriber::close_descriptor() {
  if (has_own_descriptors_) file_.release();
  file_ = File();
}

std::shared_ptr<Subscriber> Subscriber::start(uint32_t graph, int32_t device,
                                              const opscope_subscriber& receiver) {
  auto subscriber = std::make_shared<Subscriber>(graph, device, receiver);
  start_thread("opscope-deliver", [subscriber] { subscriber->deliver_until_closed(); }).detach();
  // The program may close its own descriptor as soon as this returns.
  while (!subscriber->is_ready_) usleep(50);
  return subscriber;
}

void Subscriber::offer(const std::vector<LiveRecord>& records) {
  const size_t capacity = receiver_.capacity != 0 ? receiver_.capacity : kDefaultCapacity;
  const std::lock_guard lock(mutex_);
  for (const LiveRecord& record : records) {
    if (record.node.graph_id != graph_) continue;
    if (waiting_.size() < capacity) {
      waiting_.push_back(record);
    } else {
      ++lost_;
    }
  }
  if (!waiting_.empty()) changed_.notify_one();
}

bool Subscriber::is_overdue() const { return deadline_ns_ != 0 && clock_ns(CLOCK_MONOTONIC) > deadline_ns_; }

// The descriptor's flags are shared with its owner, so it cannot be made non-blocking. A pipe that has room
// takes PIPE_BUF bytes without waiting.
bool Subscriber::write_line(std::string_view line) {
  while (!line.empty() && !broken_) {
    pollfd wanted{file_.fd(), POLLOUT, 0};
    if (poll(&wanted, 1, 10) <= 0) {
      broken_ = is_overdue();
      continue;
    }
    const ssize_t written = ::write(file_.fd(), line.data(), std::min<size_t>(line.size(), PIPE_BUF));
    broken_ = written < 0 && errno != EAGAIN && errno != EINTR;
    if (written > 0) line.remove_prefix(static_cast<size_t>(written));
  }
  return line.empty();
}

bool Subscriber::deliver(const LiveRecord& record) {
  const format::GraphDescription& graph = record.node.graph->description();
  const format::GraphDescription::Node& node = graph.nodes[record.node.node];
  const opscope_node_record given{sizeof given,
                                  graph_,
                                  record.node.node,
                                  graph.name.c_str(),
                                  node.name.c_str(),
                                  node.type.c_str(),
                                  record.device,
                                  record.stream,
                                  record.start_ns,
                                  record.end_ns,
                                  lost_};
  try {
    if (receiver_.on_record == nullptr) return !broken_ && write_line(json_line(given));
    receiver_.on_record(receiver_.user, &given);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void Subscriber::deliver_until_closed() {
  thread_id_ = std::this_thread::get_id();
  if (receiver_.on_record == nullptr) take_descriptor();
  is_ready_ = true;
  attempt([] { own_writer().caller().is_subscriber = true; });
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    changed_.wait(lock, [&] { return !waiting_.empty() || deadline_ns_ != 0; });
    if (waiting_.empty()) break;
    const LiveRecord record = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    if (is_overdue() || !deliver(record)) ++lost_;
  }
  file_ = File();
  done_ = true;
}

uint64_t Subscriber::close(Patience patience) {
  {
    const std::lock_guard lock(mutex_);
    deadline_ns_ = clock_ns(CLOCK_MONOTONIC) + kClosingNs;
    changed_.notify_one();
  }
  // A descriptor that is no pipe can block in spite of poll(), and nothing of the program's is at stake then.
  const bool must_wait = patience == Patience::endless && receiver_.on_record != nullptr;
  while (!done_ && (must_wait || clock_ns(CLOCK_MONOTONIC) < deadline_ns_ + kClosingNs)) usleep(200);
  const std::lock_guard lock(mutex_);
  return lost_ + waiting_.size();
}

}  // namespace opscope::recorder
