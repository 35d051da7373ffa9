#include "activity.hpp"

#include <unistd.h>

#include <utility>

namespace opscope::cuda {
namespace {

constexpr int64_t kFlushEveryNs = 50'000'000;
constexpr uint64_t kClockSlackNs = 1'000'000'000;
constexpr uint32_t kFirstWithSoundGraphIds = 130101;

Activity* only_activity = nullptr;

uint64_t CUPTIAPI host_ticks() { return static_cast<uint64_t>(opscope_now_ns()); }

}  // namespace

Activity::Activity(const Cupti& cupti, Gpus& gpus, GraphNodes& nodes)
    : cupti_(cupti), gpus_(gpus), nodes_(nodes), reader_(cupti, gpus, nodes) {
  only_activity = this;
}

void Activity::set_clock() {
  has_host_clock_ = cupti_.cuptiActivityRegisterTimestampCallback(host_ticks) == CUPTI_SUCCESS;
}

uint64_t Activity::now_ticks() const {
  uint64_t ticks = 0;
  return !has_host_clock_ && cupti_.cuptiGetTimestamp(&ticks) == CUPTI_SUCCESS ? ticks : host_ticks();
}

void Activity::report_clocks() const {
  if (has_host_clock_) return;
  const int64_t before_ns = opscope_now_ns();
  const uint64_t ticks = now_ticks();
  const int64_t after_ns = opscope_now_ns();
  for (int32_t ordinal = 0; ordinal < gpus_.count(); ++ordinal)
    opscope_report_clock(gpus_.number_of(static_cast<uint32_t>(ordinal)), ticks, before_ns, after_ns);
}

void Activity::begin() {
  const uint64_t ticks = now_ticks();
  begun_ticks_ = ticks > kClockSlackNs ? ticks - kClockSlackNs : 1;
  undelivered_ = 0;
  next_flush_ns_ = 0;
  if (was_enabled_ && cupti_.version < kFirstWithSoundGraphIds) {
    const std::lock_guard lock(nodes_.mutex());
    nodes_.distrust_ids();
  }
}

std::string Activity::set_level(Level level) {
  if (level == level_) return {};
  // Each time, in case another profiler has registered its own meanwhile.
  CUptiResult result =
      level > level_ ? cupti_.cuptiActivityRegisterCallbacks(lend, take_back) : CUPTI_SUCCESS;
  if (level == Level::all && was_enabled_.exchange(true) && cupti_.version < kFirstWithSoundGraphIds) {
    const std::lock_guard lock(nodes_.mutex());
    if (!nodes_.distrusts_ids()) nodes_.distrust_ids();
  }
  // CUPTI_ACTIVITY_KIND_KERNEL would make kernels run one at a time.
  for (const auto& [kind, least] : {std::pair(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, Level::all),
                                    {CUPTI_ACTIVITY_KIND_MEMCPY, Level::all},
                                    {CUPTI_ACTIVITY_KIND_MEMCPY2, Level::all},
                                    {CUPTI_ACTIVITY_KIND_MEMSET, Level::markers}}) {
    if (level < least && level_ >= least) cupti_.cuptiActivityDisable(kind);
    if (level >= least && level_ < least && result == CUPTI_SUCCESS)
      result = cupti_.cuptiActivityEnable(kind);
  }
  const Level before = level_.exchange(level);
  if (result == CUPTI_SUCCESS) return {};
  set_level(before);
  return "CUPTI gives " + cupti_.describe(result);
}

// A busy GPU's buffer always has an unfinished record, and so comes back only when it is full. It is made to
// fill in about one flush's time.
size_t Activity::next_buffer_bytes() {
  constexpr int64_t kLeastBytes = 16 << 10;
  const int64_t now_ns = opscope_now_ns();
  const int64_t took_ns = std::max(now_ns - lent_ns_.exchange(now_ns), kFlushEveryNs / 4);
  const int64_t bytes = std::clamp<int64_t>(lent_bytes_ * kFlushEveryNs / took_ns / 1024 * 1024, kLeastBytes,
                                            BufferPool::kBufferBytes);
  return static_cast<size_t>(lent_bytes_ = bytes);
}

void Activity::lend(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = only_activity->buffers_.take();
  *bytes = *buffer != nullptr ? only_activity->next_buffer_bytes() : 0;
  *most_records = 0;
}

void Activity::take_back(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
                         size_t valid_bytes) {
  Activity& self = *only_activity;
  if (!self.buffers_.owns(buffer)) return;
  self.undelivered_ = 0;
  try {
    self.count_dropped_records();
    self.reader_.read(buffer, std::min(valid_bytes, BufferPool::kBufferBytes),
                      {self.begun_ticks_, self.now_ticks() + kClockSlackNs, self.is_draining_});
  } catch (const std::exception&) {
    if (!self.has_told_.exchange(true))
      opscope_report_fault("some CUDA tasks are missing: there was no memory to read them");
  }
  self.buffers_.give_back(buffer);
}

// The count starts again at each reading, and does not say whose the records were.
void Activity::count_dropped_records() {
  size_t dropped = 0;
  if (cupti_.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped) != CUPTI_SUCCESS || dropped == 0) return;
  undelivered_ = 0;
  for (int32_t ordinal = 0; ordinal < gpus_.count(); ++ordinal) {
    if (opscope_report_loss(gpus_.number_of(static_cast<uint32_t>(ordinal)), dropped) == OPSCOPE_OK) break;
  }
  const std::lock_guard lock(nodes_.mutex());
  nodes_.lose_count();
}

void Activity::flush() {
  if (!was_enabled_ && level_ == Level::off) return;
  report_clocks();
  cupti_.cuptiActivityFlushAll(0);
  count_dropped_records();
}

void Activity::flush_if_due() {
  // A flush may call the driver, which would spoil a capture.
  const int64_t now_ns = opscope_now_ns();
  if (now_ns < next_flush_ns_ || gpus_.is_capturing()) return;
  next_flush_ns_ = now_ns + kFlushEveryNs;
  flush();
}

void Activity::await_tasks() {
  const int64_t until_ns = opscope_now_ns() + 2'000'000'000;
  for (; buffers_.has_lent_any() && !gpus_.is_capturing() && opscope_now_ns() < until_ns; usleep(2000))
    flush();
}

void Activity::drain(int32_t device, bool is_last_device) {
  if (gpus_.is_capturing()) {
    if (buffers_.has_lent_any())
      opscope_report_fault(
          "the last CUDA tasks are missing: recording stopped while a graph was being captured");
    return;
  }
  flush();
  if (buffers_.has_lent_any()) {
    is_draining_ = true;
    cupti_.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    is_draining_ = false;
  }
  const int64_t missing = is_last_device ? undelivered_.exchange(0) : 0;
  if (missing <= 0) return;
  opscope_report_loss(device, static_cast<uint64_t>(missing));
  // A few may have been launched just as recording stopped.
  if (missing > 16 && !has_told_.exchange(true)) {
    opscope_report_fault(
        "CUDA tasks are missing: another profiler, such as torch.profiler, took CUPTI's records; run one at "
        "a time, or give --cuda off");
  }
}

}  // namespace opscope::cuda
