#pragma once

#include "../waits.hpp"
#include "activity.hpp"
#include "calls.hpp"

namespace opscope::cuda {

// CUPTI's callbacks, on the program's own threads. A call becomes a scope as it happens, so a kill or a hang
// leaves its launch in the trace, and its tasks need no record but their own to find the scopes around it.
class CallHooks {
 public:
  CallHooks(const Cupti& cupti, Gpus& gpus, GraphNodes& nodes, Activity& activity)
      : cupti_(cupti), gpus_(gpus), nodes_(nodes), activity_(activity) {}

  // Until follow() is first called, all calls are followed, and the first opens the devices.
  void attach(CUpti_SubscriberHandle subscriber);
  // Gives calls that other threads are in a little time to end, as their ends will not be heard.
  void await_calls() const;
  // Nothing calls CUPTI after this, for the handle may come to be another profiler's.
  void detach() { subscriber_ = nullptr; }
  // Once no callback can come: ends the scopes of the calls that are still open.
  void end_open_calls();
  void follow(bool wanted, opscope_backend_id backend, bool has_idle_gpus);

  void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data);

 private:
  struct Call {
    std::string name;
    CallRole role;
    bool has_own_default_stream = false;  // it was compiled for a default stream on each thread
    opscope_site site{};
  };

  void list_calls();
  void enter(Call& call, CUpti_CallbackDomain domain, const CUpti_CallbackData& data);
  opscope_scope begin_ordering(const Call& call, const CUpti_CallbackData& data);
  void leave(bool has_failed);
  void launch(const Call& call, const CUpti_CallbackData& data);
  bool is_on_recorded_gpu(CUcontext context) const;
  template <typename Which>
  void enable_calls(bool on, Which which) const;
  void switch_callbacks();
  uint64_t id_of(CUgraphNode node) const;

  const Cupti& cupti_;
  Gpus& gpus_;
  GraphNodes& nodes_;
  Activity& activity_;
  std::atomic<CUpti_SubscriberHandle> subscriber_ = nullptr;
  std::vector<Call> driver_calls_, runtime_calls_;  // by id
  std::atomic<opscope_backend_id> backend_{};
  std::atomic<bool> is_wanted_ = false, has_idle_gpus_ = false, is_settled_ = false;
  // Callbacks stay on while a call is open, or its end would never come.
  std::atomic<int> open_calls_ = 0;
  std::atomic<uint32_t> epoch_ = 0;  // a call that began in an earlier one has been ended from outside
  // The scopes of open calls. Threads take the places in turn, and do without one that is in use.
  struct alignas(64) Place {
    std::atomic<uint64_t> scope = 0;
  };
  std::array<Place, 128> open_scopes_;
  RecentEvents events_;
  std::mutex switch_mutex_;
  bool callbacks_are_on_ = false;
};

}  // namespace opscope::cuda
