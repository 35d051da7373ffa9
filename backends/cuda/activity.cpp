#include "activity.hpp"

#include <algorithm>
#include <utility>

#include "patience.hpp"

namespace opscope::cuda {
namespace {

constexpr int64_t kFlushEveryNs = 50'000'000;
constexpr int64_t kClockSlackNs = 1'000'000'000;
// So many may have been launched just as recording stopped, or be on their way into a buffer.
constexpr int64_t kFewLaunches = 16;

Activity* only_activity = nullptr;

}  // namespace

Activity::Activity(const Cupti& cupti, Gpus& gpus, GraphNodes& nodes)
    : cupti_(cupti), gpus_(gpus), nodes_(nodes), clock_(cupti), reader_(cupti, gpus, nodes) {
  only_activity = this;
}

void Activity::attach(bool was_used) {
  was_enabled_ = was_enabled_ || was_used;
  follows_another_ = was_used;
  is_ours_ = true;
}

void Activity::hand_over() {
  if (!is_ours_) return;
  // The other profiler makes this call too, at its stop. Its first records must not go into our buffers.
  if (kernels_linger_.exchange(false)) cupti_.disable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  await_tasks();
  drain(true);
  abandon();
  wait_until([&] { return flushing_ == 0; });
}

void Activity::abandon() {
  is_ours_ = kernels_linger_ = false;
  level_ = Level::off;
  buffers_.write_off();
  report_loss(take_undelivered());
}

void Activity::begin() {
  begun_ns_ = opscope_now_ns();
  wanted_from_ns_ = kernels_linger_ ? begun_ns_.load() : 0;
  take_undelivered();
  next_flush_ns_ = 0;
  has_withheld_ = false;
  if (was_enabled_ && cupti_.has_stale_graph_ids()) {
    const std::lock_guard lock(nodes_.mutex());
    nodes_.distrust_ids();
  }
}

std::string Activity::set_level(Level level) {
  if (level == level_ || !is_ours_) return {};
  // Each time, in case a profiler that gives no notice has registered its own meanwhile.
  CUptiResult result = level > level_ ? cupti_.register_buffers<lend, take_back>() : CUPTI_SUCCESS;
  if (level_ == Level::off) clock_.follow();
  if (level == Level::all && was_enabled_.exchange(true) && cupti_.has_stale_graph_ids()) {
    const std::lock_guard lock(nodes_.mutex());
    if (!nodes_.distrusts_ids()) nodes_.distrust_ids();
  }
  // CUPTI_ACTIVITY_KIND_KERNEL would make kernels run one at a time.
  for (const auto& [kind, least] : {std::pair(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, Level::all),
                                    {CUPTI_ACTIVITY_KIND_MEMCPY, Level::all},
                                    {CUPTI_ACTIVITY_KIND_MEMCPY2, Level::all},
                                    {CUPTI_ACTIVITY_KIND_MEMSET, Level::markers}}) {
    const bool lingers = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && cupti_.may_hang_disabling_kernels();
    if (lingers) kernels_linger_ = level < least && (kernels_linger_ || level_ >= least);
    if (level < least && level_ >= least && !lingers) cupti_.disable(kind);
    if (level >= least && level_ < least && result == CUPTI_SUCCESS) result = cupti_.enable(kind);
  }
  // JAX's profiler leaves a record of its own counted as dropped.
  if (size_t theirs = 0; follows_another_.exchange(false)) cupti_.dropped(&theirs);
  const Level before = level_.exchange(level);
  if (result == CUPTI_SUCCESS) return {};
  set_level(before);
  return "CUPTI gives " + cupti_.describe(result);
}

// A busy GPU's buffer always has an unfinished record, and so comes back only when it is full. It is made to
// fill in about one flush's time.
size_t Activity::next_buffer_bytes() {
  const int64_t now_ns = opscope_now_ns();
  const int64_t took_ns = std::max(now_ns - lent_ns_.exchange(now_ns), kFlushEveryNs / 4);
  const int64_t bytes = std::clamp<int64_t>(lent_bytes_ * kFlushEveryNs / took_ns / 1024 * 1024,
                                            BufferPool::kLeastBytes, BufferPool::kMostBytes);
  return static_cast<size_t>(lent_bytes_ = bytes);
}

// With no buffer, CUPTI drops records and counts them.
void Activity::lend(uint8_t** buffer, size_t* bytes, size_t* most_records, void* /*info*/) {
  Activity& self = *only_activity;
  *most_records = 0;
  *bytes = self.next_buffer_bytes();
  *buffer = self.buffers_.take(*bytes);
  if (*buffer == nullptr && self.cupti_.crashes_without_a_buffer()) {
    *bytes = BufferPool::kLeastBytes;
    *buffer = self.buffers_.take_spare();
  }
  if (*buffer != nullptr) return;
  *bytes = 0;
  self.take_undelivered();
}

void Activity::take_back(uint8_t* buffer, size_t bytes, size_t valid_bytes, void* /*info*/) {
  Activity& self = *only_activity;
  if (!self.buffers_.owns(buffer)) return;
  self.take_undelivered();
  try {
    self.count_dropped_records();
    self.reader_.read(buffer, std::min(valid_bytes, bytes),
                      {self.clock_.line(), self.begun_ns_ - kClockSlackNs, opscope_now_ns() + kClockSlackNs,
                       self.wanted_from_ns_, self.is_draining_});
  } catch (const std::exception&) {
    if (!self.has_told_.exchange(true))
      opscope_report_fault("some CUDA tasks are missing: there was no memory to read them");
  }
  self.buffers_.give_back(buffer);
}

// Nothing tells whose the records were, so they go to the first GPU that is being recorded.
void Activity::report_loss(int64_t count) const {
  for (int32_t ordinal = 0; count > 0 && ordinal < gpus_.count(); ++ordinal) {
    const int32_t device = gpus_.number_of(static_cast<uint32_t>(ordinal));
    if (opscope_report_loss(device, static_cast<uint64_t>(count)) == OPSCOPE_OK) return;
  }
}

// The count starts again at each reading.
void Activity::count_dropped_records() {
  size_t dropped = 0;
  if (!is_ours_ || cupti_.dropped(&dropped) != CUPTI_SUCCESS || dropped == 0) return;
  take_undelivered();
  report_loss(static_cast<int64_t>(dropped));
  const std::lock_guard lock(nodes_.mutex());
  nodes_.lose_count();
}

void Activity::flush_all(uint32_t flags) {
  ++flushing_;
  if (is_ours_ && (was_enabled_ || level_ != Level::off)) {
    clock_.follow();
    cupti_.cuptiActivityFlushAll(flags);
    count_dropped_records();
  }
  --flushing_;
}

void Activity::flush() { flush_all(0); }

// A kernel's record takes its place in a buffer at the launch. So if more were launched than our buffers have
// room for, their records went elsewhere.
bool Activity::is_bypassed() const {
  const auto room = static_cast<int64_t>(buffers_.lent_bytes() / sizeof(CUpti_ActivityKernel9));
  return is_ours_ && undelivered_kernels_ > room + kFewLaunches;
}

bool Activity::flush_if_due() {
  // A flush may call the driver, which would spoil a capture.
  const int64_t now_ns = opscope_now_ns();
  if (now_ns < next_flush_ns_ || gpus_.is_capturing()) return true;
  next_flush_ns_ = now_ns + kFlushEveryNs;
  flush();
  const bool was_bypassed = std::exchange(was_bypassed_, is_bypassed());
  return !(was_bypassed && was_bypassed_);
}

void Activity::await_tasks() {
  wait_until([&] {
    if (!has_lent_any() || gpus_.is_capturing()) return true;
    flush();
    return !has_lent_any();
  });
}

void Activity::drain(bool is_last_device) {
  if (gpus_.is_capturing()) {
    if (has_lent_any())
      opscope_report_fault(
          "the last CUDA tasks are missing: recording stopped while a graph was being captured");
    return;
  }
  flush();
  if (has_lent_any()) {
    is_draining_ = true;
    const size_t taken_bytes = buffers_.taken_bytes();
    // A forced flush would hand the other subscribers unfinished records too.
    if (cupti_.shared == nullptr) flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    // A buffer may come just after the flush has returned.
    has_withheld_ = !wait_until([&] { return buffers_.returned_bytes() >= taken_bytes; }, kShortPatienceNs);
    if (has_withheld_) buffers_.write_off();
    is_draining_ = false;
  }
  const int64_t missing = is_last_device ? take_undelivered() : 0;
  report_loss(missing);
  if (missing > kFewLaunches && !has_told_.exchange(true))
    opscope_report_fault(
        has_withheld_
            ? "the last CUDA tasks are missing: their records had not come when recording stopped, as one "
              "was unfinished or another profiler took them; call opscope_synchronize before the stop"
            : kRecordsWereTaken);
}

}  // namespace opscope::cuda
