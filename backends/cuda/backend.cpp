// The CUDA back end, and the ways into it: the driver injects it under `opscope run`, a program loads it, or
// the Python hooks have it give way to another profiler.

#include <pthread.h>
#include <unistd.h>

#include <bitset>
#include <utility>

#include "call_hooks.hpp"
#include "pytorch_link.hpp"
#include "subscription.hpp"

namespace opscope::cuda {
namespace {

constexpr int64_t kRetryEveryNs = 250'000'000;
constexpr int64_t kNever = INT64_MAX;

// As in the Python hooks' rivals.py.
enum class Rival : int { other, pytorch, old_pytorch };

class CudaBackend {
 public:
  // It is never destroyed, as CUPTI may call back until the process is gone.
  static CudaBackend& only() {
    static auto* const backend = new CudaBackend;
    return *backend;
  }

  // The driver is starting, so this makes no CUDA call.
  void inject() {
    is_wanted_ = true;
    // Subscribing may start the driver too. Whoever is doing that sees to the rest.
    if (const std::unique_lock lock(custody_, std::try_to_lock); lock && !is_subscribing_) claim();
  }

  void start_on_request() {
    is_wanted_ = is_requested_ = true;
    if (const std::lock_guard lock(custody_); !claim()) return;
    if (const CUresult result = gpus_.driver().cuInit(0); result != CUDA_SUCCESS) {
      return tell({"the NVIDIA driver does not start: " + gpus_.driver().describe(result),
                   "`opscope doctor` says more"});
    }
    // This thread holds up commands, and one that is opening the devices waits to give one.
    if (const std::unique_lock lock(opening_, std::try_to_lock); lock) open_devices();
  }

  // The profiler of this name is about to start. It finds CUPTI free.
  void give_way(const char* name, Rival rival) {
    if (is_forked_) return;
    const std::lock_guard lock(custody_);
    rival_ = name;
    has_had_rival_ = true;
    if (is_live_) release(rival == Rival::other || !pytorch::shares(cupti_));
    if (rival == Rival::old_pytorch) pytorch::watch_subscription();
    claim();
  }

  void take_back() {
    if (is_forked_) return;
    const std::lock_guard lock(custody_);
    pytorch::stop_watching();
    rival_.clear();
    claim();
  }

  // Null until it has subscribed.
  const char* cupti_in_use() {
    const std::lock_guard lock(custody_);
    return has_attached_ ? cupti_.path.c_str() : nullptr;
  }

 private:
  CudaBackend() = default;

  static void tell(const Obstacle& obstacle) {
    opscope_report_fault(
        ("CUDA tasks are not being recorded: " + obstacle.cause + "; " + obstacle.cure).c_str());
  }

  void begin_gap(const std::string& cause) {
    if (gap_ == 0) opscope_gap_end({gap_.exchange(opscope_gap_begin(cause.c_str()).id)});
  }
  void end_gap() { opscope_gap_end({gap_.exchange(0)}); }

  std::optional<Obstacle> subscribe() {
    pytorch::end_subscription();
    is_subscribing_ = true;
    std::optional<Obstacle> obstacle = subscription_.take();
    is_subscribing_ = false;
    return obstacle;
  }

  // Under `custody_`. Takes CUPTI if it is wanted and no rival has it. False, and the user is told once, if
  // it can never be had.
  bool claim() {
    if (!is_wanted_ || is_live_ || is_lost_ || is_forked_) return !is_lost_ && !is_forked_;
    std::optional<Obstacle> obstacle = load_driver(gpus_.driver());
    if (!obstacle && rival_.empty()) obstacle = subscribe();
    // A profiler that has stopped may hold on for a while, as it writes its trace.
    if (obstacle && gap_ != 0 && Subscription::is_busy(*obstacle)) {
      if (!std::exchange(has_told_of_wait_, true))
        tell({"another profiler still holds CUPTI after its stop", "they will be once it lets go"});
      retry_ns_ = opscope_now_ns() + kRetryEveryNs;
      return true;
    }
    retry_ns_ = kNever;
    if (obstacle) {
      is_lost_ = true;
      tell(*obstacle);
      return false;
    }
    // A child cannot use its parent's CUDA, and CUPTI's locks may be held in it for ever.
    static const int once = pthread_atfork(nullptr, nullptr, [] {
      only().is_live_ = false;
      only().is_forked_ = true;
    });
    static_cast<void>(once);
    rival_.empty() ? attach() : begin_gap(rival_ + " had the GPU");
    return true;
  }

  void attach() {
    activity_.attach(has_had_rival_);
    is_live_ = has_attached_ = true;
    hooks_.attach(subscription_.handle());
    const auto resume = [&] {
      is_held_ = true;
      if (started_.any()) activity_.begin();
    };
    if (!is_open_) {
      is_held_ = true;
    } else if (const std::string fault = settle(resume); !fault.empty()) {
      return tell({fault, "`opscope doctor` says more"});
    }
    end_gap();
  }

  // On the thread that flushes.
  void poll() {
    if (!activity_.flush_if_due()) yield_records();
    if (opscope_now_ns() < retry_ns_) return;
    if (const std::unique_lock lock(custody_, std::try_to_lock); lock) claim();
  }

  void release(bool finalizes) {
    settle([&] { is_held_ = false; });
    begin_gap(rival_ + " had the GPU");
    activity_.hand_over();
    hooks_.await_calls();
    hooks_.detach();
    is_live_ = false;
    finalizes && !gpus_.is_capturing() ? subscription_.finalize(gpus_.driver()) : subscription_.release();
    hooks_.end_open_calls();
    gpus_.forget_contexts_and_captures();
  }

  // CUPTI shuts itself down when this returns. The thread may hold any of our locks.
  void on_fatal_error(CUptiResult result, const char* message) {
    is_lost_ = true;
    is_live_ = is_held_ = false;
    hooks_.detach();
    activity_.abandon();
    begin_gap("CUPTI was shut down");
    tell({"CUPTI has shut itself down after its error " + std::to_string(result) +
              (message != nullptr ? std::string(" (") + message + ")" : ""),
          "a newer CUPTI or driver may not have that fault"});
  }

  // A profiler that gave no notice has put its buffers in place of ours. It keeps them until this recording
  // ends, and is spared our flushes, each of which would cost it a buffer.
  void yield_records() {
    activity_.abandon();
    settle([&] { has_yielded_ = true; });
    begin_gap("another profiler had CUPTI's records");
    opscope_report_fault(kRecordsWereTaken);
  }

  static void CUPTIAPI on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data) try {
    CudaBackend& self = only();
    if (data == nullptr) return;
    if (!self.is_live_.load(std::memory_order_relaxed)) {
      if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        self.subscription_.hear(*static_cast<const CUpti_CallbackData*>(data));
      return;
    }
#if OPSCOPE_CUPTI_TELLS_OF_ERRORS
    if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
      const auto& error = static_cast<const CUpti_StateData*>(data)->notification;
      return self.on_fatal_error(error.result, error.message);
    }
#endif
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
      return self.hooks_.on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API) return;
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    // The start of a call is the first moment at which the driver has started and holds none of its locks.
    // CUPTI's guide does not say what a callback may call. NVIDIA's sample cupti_trace_injection switches
    // activities in those of driver calls, and VampirTrace asks the driver about its device there.
    if (!self.is_open_ && call.callbackSite == CUPTI_API_ENTER && !self.is_requested_ &&
        !own_call().is_open) {
      const std::lock_guard lock(self.opening_);
      self.open_devices();
    }
    self.hooks_.on_call(domain, id, call);
  } catch (const std::exception&) {
    // Out of memory. The call's tasks are still reported, with no launch.
  }

  // The back end is added this late so that, at exit, it stops before CUDA's own handlers run.
  void open_devices() {
    if (is_open_) return;
    if (id_.id == 0 && !add_backend()) return;
    is_open_ = gpus_.open_all(id_);
    if (is_open_) settle([] {});
  }

  bool add_backend() {
    opscope_backend backend{sizeof backend, "cuda"};
    backend.notify = [](void*, const opscope_notice* notice) {
      if (notice->type == OPSCOPE_NOTICE_DEVICE_RESET) only().gpus_.forget(notice->device);
    };
    backend.start = [](void*, int32_t device) { return only().start(static_cast<size_t>(device)); };
    backend.stop = [](void*, int32_t device) { return only().stop(device); };
    backend.rest = [](void*, int32_t device, int resting) {
      only().settle([&] { only().resting_[static_cast<size_t>(device)] = resting != 0; });
    };
    // Where kernel records cannot be switched off, a rest would save little.
    backend.wants_rest = [](void*, int32_t) {
      return only().activity_.are_launches_costly() && !only().cupti_.may_hang_disabling_kernels() ? 1 : 0;
    };
    backend.flush = [](void*, int32_t) { only().poll(); };
    backend.synchronize = [](void*, int32_t device) {
      const char* const why = only().gpus_.synchronize(device);
      if (why == nullptr) only().activity_.flush();
      return why;
    };
    backend.queue_marker = [](void*, int32_t, void* stream, uint64_t marker) -> const char* {
      if (!only().is_held_) return "opscope does not have CUPTI now";
      if (!only().has_markers_.exchange(true)) only().settle([] {});
      return only().gpus_.queue_marker(static_cast<CUstream>(stream), marker);
    };
    if (opscope_add_backend(&backend, &id_) == OPSCOPE_OK) {
      // Each runs just before the recorder's handler of its kind, which stops the devices.
      std::atexit(await_tasks);
      struct AtExit {
        ~AtExit() { await_tasks(); }
      };
      if (gettid() == getpid()) {
        static thread_local const AtExit on_main_thread;
      }
      return true;
    }
    // A runtime's own back end of this name takes our place.
    is_open_ = true;
    settle([] {});
    return false;
  }

  static void await_tasks() {
    if (only().is_live_) only().activity_.await_tasks();
  }

  // CUPTI is on or off for all GPUs together. Gives why it would not go on, or nothing.
  template <typename Change>
  std::string settle(Change change) {
    const std::lock_guard lock(settling_);
    change();
    const Devices started = is_held_ && !has_yielded_ ? started_ : Devices();
    const Devices working = cupti_.may_hang_disabling_kernels() ? started : started & ~resting_;
    using Level = Activity::Level;
    const auto follow = [&](bool wanted) {
      hooks_.follow(wanted, id_, working.count() < static_cast<size_t>(gpus_.count()));
    };
    // No launch is to be noted whose task cannot come.
    if (working.none()) follow(false);
    std::string fault = activity_.set_level(working.any()                   ? Level::all
                                            : started.any() && has_markers_ ? Level::markers
                                                                            : Level::off);
    if (working.any()) follow(fault.empty());
    return fault;
  }

  const char* start(size_t device) {
    fault_ = settle([&] {
      if (started_.none() && std::exchange(has_yielded_, false) && is_held_) {
        activity_.attach(true);
        end_gap();
      }
      if (started_.none()) activity_.begin();
      started_.set(device);
    });
    if (fault_.empty()) return nullptr;
    settle([&] { started_.reset(device); });
    return fault_.c_str();
  }

  const char* stop(int32_t device) {
    bool is_last = false;
    settle([&] { is_last = started_.reset(static_cast<size_t>(device)).none(); });
    activity_.drain(is_last);
    return nullptr;
  }

  using Devices = std::bitset<OPSCOPE_DEVICE_LIMIT>;

  Cupti cupti_;
  Gpus gpus_;
  GraphNodes nodes_;
  Activity activity_{cupti_, gpus_, nodes_};
  CallHooks hooks_{cupti_, gpus_, nodes_, activity_};
  opscope_backend_id id_{0};
  std::atomic<bool> is_wanted_ = false, is_requested_ = false, is_open_ = false, has_markers_ = false;
  std::atomic<bool> is_live_ = false;  // we are subscribed, and hear callbacks
  std::atomic<bool> is_held_ = false;  // and are not about to let go
  std::atomic<bool> is_lost_ = false, is_forked_ = false;
  std::atomic<uint64_t> gap_ = 0;
  std::atomic<int64_t> retry_ns_ = kNever;

  std::recursive_mutex custody_;  // before the other two
  Subscription subscription_{cupti_, on_callback};
  std::string rival_;
  bool has_attached_ = false, has_had_rival_ = false, is_subscribing_ = false, has_told_of_wait_ = false;

  std::mutex opening_, settling_;
  Devices started_, resting_;
  bool has_yielded_ = false;
  std::string fault_;
};

}  // namespace
}  // namespace opscope::cuda

extern "C" __attribute__((visibility("default"))) int InitializeInjection() try {
  opscope::cuda::CudaBackend::only().inject();
  return 1;
} catch (const std::exception&) {
  return 1;
}

// What stands in the way is told, and is no error: the host's recording goes on.
opscope_status opscope_backend_main() try {
  opscope::cuda::CudaBackend::only().start_on_request();
  return OPSCOPE_OK;
} catch (const std::exception&) {
  return OPSCOPE_ERROR_INTERNAL;
}

// Any thread may call these two, in turn, whether or not CUDA has started.
extern "C" __attribute__((visibility("default"))) void opscope_cuda_give_way(const char* name,
                                                                             int rival) try {
  opscope::cuda::CudaBackend::only().give_way(name, static_cast<opscope::cuda::Rival>(rival));
} catch (const std::exception&) {
  // Out of memory. The rival says that CUPTI is taken.
}

extern "C" __attribute__((visibility("default"))) void opscope_cuda_take_back() try {
  opscope::cuda::CudaBackend::only().take_back();
} catch (const std::exception&) {
  // Out of memory. The gap goes on.
}

// The driver serves the first copy of CUPTI that subscribes, and no other for the rest of the process's life.
extern "C" __attribute__((visibility("default"))) const char* opscope_cuda_cupti_in_use() {
  return opscope::cuda::CudaBackend::only().cupti_in_use();
}
