// The CUDA back end, and the two ways into it: the driver injects it under `opscope run`, or a program loads
// it.

#include <pthread.h>
#include <unistd.h>

#include <bitset>

#include "call_hooks.hpp"

namespace opscope::cuda {
namespace {

class CudaBackend {
 public:
  // It is never destroyed, as CUPTI may call back until the process is gone.
  static CudaBackend& only() {
    static auto* const backend = new CudaBackend;
    return *backend;
  }

  // Makes no CUDA call. Tells the user if it fails.
  bool subscribe_once() {
    std::call_once(subscription_, [&] {
      std::optional<Obstacle> obstacle = load_driver(gpus_.driver());
      if (!obstacle) obstacle = subscribe(cupti_, on_callback, subscriber_);
      if (obstacle) return tell(*obstacle);
      // A child cannot use its parent's CUDA, and CUPTI's locks may be held in it for ever.
      pthread_atfork(nullptr, nullptr, [] { only().is_live_ = false; });
      activity_.set_clock();
      is_live_ = true;
      hooks_.attach(subscriber_);
    });
    return is_live_;
  }

  void start_on_request() {
    is_requested_ = true;
    if (!subscribe_once()) return;
    if (const CUresult result = gpus_.driver().cuInit(0); result != CUDA_SUCCESS) {
      return tell({"the NVIDIA driver does not start: " + gpus_.driver().describe(result),
                   "`opscope doctor` says more"});
    }
    // This thread holds up commands, and one that is opening the devices waits to give one.
    if (const std::unique_lock lock(opening_, std::try_to_lock); lock) open_devices();
  }

 private:
  CudaBackend() = default;

  static void tell(const Obstacle& obstacle) {
    opscope_report_fault(
        ("CUDA tasks are not being recorded: " + obstacle.cause + "; " + obstacle.cure).c_str());
  }

  static void CUPTIAPI on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data) try {
    CudaBackend& self = only();
    if (!self.is_live_.load(std::memory_order_relaxed) || data == nullptr) return;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
      return self.hooks_.on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API) return;
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    // The start of a call is the first moment at which the driver has started and holds none of its locks.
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
    backend.flush = [](void*, int32_t) { only().activity_.flush_if_due(); };
    backend.synchronize = [](void*, int32_t device) {
      const char* const why = only().gpus_.synchronize(device);
      if (why == nullptr) only().activity_.flush();
      return why;
    };
    backend.queue_marker = [](void*, int32_t, void* stream, uint64_t marker) {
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
    const Devices working = started_ & ~resting_;
    using Level = Activity::Level;
    const auto follow = [&](bool wanted) {
      hooks_.follow(wanted, id_, working.count() < static_cast<size_t>(gpus_.count()));
    };
    // No launch is to be noted whose task cannot come.
    if (working.none()) follow(false);
    std::string fault = activity_.set_level(working.any()                    ? Level::all
                                            : started_.any() && has_markers_ ? Level::markers
                                                                             : Level::off);
    if (working.any()) follow(fault.empty());
    return fault;
  }

  const char* start(size_t device) {
    fault_ = settle([&] {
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
    activity_.drain(device, is_last);
    return nullptr;
  }

  using Devices = std::bitset<OPSCOPE_DEVICE_LIMIT>;

  Cupti cupti_;
  Gpus gpus_;
  GraphNodes nodes_;
  Activity activity_{cupti_, gpus_, nodes_};
  CallHooks hooks_{cupti_, gpus_, nodes_, activity_};
  std::once_flag subscription_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  opscope_backend_id id_{0};
  std::atomic<bool> is_live_ = false, is_requested_ = false, is_open_ = false, has_markers_ = false;
  std::mutex opening_, settling_;
  Devices started_, resting_;
  std::string fault_;
};

}  // namespace
}  // namespace opscope::cuda

extern "C" __attribute__((visibility("default"))) int InitializeInjection() try {
  opscope::cuda::CudaBackend::only().subscribe_once();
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
