#include "cli/progress_bar.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "report/terminal.hpp"
#include "report/units.hpp"

namespace opscope {
namespace {

void draw_until_stopped(const std::stop_token& stop, const Progress& progress) {
  using std::chrono::milliseconds;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  const auto stopped_within = [&](milliseconds time) {
    return timer.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
  };
  if (stopped_within(milliseconds(1000))) return;
  const size_t width = std::min<size_t>(30, Terminal::behind(STDERR_FILENO).width - 32);
  do {
    const auto total = static_cast<int64_t>(progress.total_bytes);
    const double share = std::min(1.0, share_of(static_cast<int64_t>(progress.done_bytes), total));
    std::fputs(fmt::format("\rreading {:<{}} {:3.0f}% of {} ", bar(share, width), width, share * 100,
                           format_bytes(static_cast<double>(total)))
                   .c_str(),
               stderr);
  } while (!stopped_within(milliseconds(100)));
  std::fputs(fmt::format("\r{:{}}\r", "", width + 26).c_str(), stderr);
}

}  // namespace

ProgressBar::ProgressBar(const Progress& progress) {
  if (isatty(STDERR_FILENO) == 1) drawer_ = std::jthread(draw_until_stopped, std::cref(progress));
}

}  // namespace opscope
