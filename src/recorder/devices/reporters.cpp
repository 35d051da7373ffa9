#include "recorder/devices/reporters.hpp"

#include <map>

#include "recorder/write/this_thread.hpp"

namespace opscope::recorder {

constinit std::atomic<bool> has_reporters = false;

namespace {

struct Reporters {
  std::map<uint32_t, Retirable<opscope_reporter>> live;
  uint32_t made = 0;
};

Reporters& reporters() {
  static auto* const only = new Reporters;
  return *only;
}

}  // namespace

uint32_t add_reporter(const opscope_reporter& reporter) {
  const StateLock lock;
  reporters().live.emplace(++reporters().made, Retirable(reporter));
  has_reporters = true;
  return reporters().made;
}

void remove_reporter(uint32_t reporter) {
  refuse_in_free_callback();
  StateLock lock;
  auto removed = reporters().live.extract(reporter);
  if (!removed)
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, "no reporter has this id; it comes from opscope_add_reporter");
  has_reporters = !reporters().live.empty();
  lock.call_out([&] { std::move(removed.mapped()).wait_until_unused(); });
}

void for_each_reporter(const std::function<void(const opscope_reporter&)>& call) {
  const HostGuard guard;
  bool& inside = own_writer().caller().in_reporter;
  if (inside) return;
  std::vector<std::shared_ptr<const opscope_reporter>> all;
  {
    const StateLock lock;
    for (const auto& [id, reporter] : reporters().live) all.push_back(reporter.share());
  }
  const FlagGuard in_reporter(inside);
  const FlagGuard in_callback(own_writer().caller().in_free_callback);
  for (const auto& reporter : all) call(*reporter);
}

void silence_reporters(StateLock& /*lock*/) {
  for (auto& [id, reporter] : reporters().live) reporter = Retirable(opscope_reporter{});
}

}  // namespace opscope::recorder
