#include "call_hooks.hpp"

#include <utility>

#include "patience.hpp"

namespace opscope::cuda {
namespace {

constexpr CUpti_CallbackId kMostCalls = 2048;

// The thread's outermost call. The runtime's calls make the driver's, often under the same correlation id.
struct OpenCall {
  const void* call = nullptr;
  bool is_runtime = false;
  uint32_t epoch = 0;
  opscope_scope scope{0};
  std::atomic<uint64_t>* place = nullptr;  // that has the scope
  uint32_t correlation = 0;
  bool has_launched = false;
  bool is_noted = false;  // by Activity::note_launch
  bool is_graph = false;
  bool was_captured = false;
  bool counts_graph = false;
  uint32_t graph = 0;
};
constinit thread_local OpenCall open_call;

// The calls that we look into all have a stream or a graph first.
template <typename Handle>
Handle first_parameter(const CUpti_CallbackData& data) {
  return data.functionParams != nullptr ? *static_cast<const Handle*>(data.functionParams) : nullptr;
}

int result_of(const CUpti_CallbackData& data) {
  return data.functionReturnValue != nullptr ? *static_cast<const int*>(data.functionReturnValue) : 0;
}

}  // namespace

void CallHooks::list_calls() {
  for (const auto& [domain, calls] : {std::pair(CUPTI_CB_DOMAIN_DRIVER_API, &driver_calls_),
                                      {CUPTI_CB_DOMAIN_RUNTIME_API, &runtime_calls_}}) {
    calls->resize(kMostCalls);
    for (CUpti_CallbackId id = 1; id < kMostCalls; ++id) {
      const char* name = nullptr;
      if (cupti_.cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS || name == nullptr) continue;
      Call& call = (*calls)[id];
      call.name = plain_call_name(name);
      call.role = role_of_call(call.name);
      call.has_own_default_stream = std::string_view(name).find("_ptsz") != std::string_view::npos;
    }
  }
}

template <typename Which>
void CallHooks::enable_calls(bool on, Which which) const {
  for (const auto& [domain, calls] : {std::pair(CUPTI_CB_DOMAIN_DRIVER_API, &driver_calls_),
                                      {CUPTI_CB_DOMAIN_RUNTIME_API, &runtime_calls_}}) {
    for (CUpti_CallbackId id = 1; id < calls->size(); ++id) {
      CUpti_SubscriberHandle subscriber = subscriber_;
      if (subscriber != nullptr && which((*calls)[id].role))
        cupti_.cuptiEnableCallback(on ? 1 : 0, subscriber, domain, id);
    }
  }
}

void CallHooks::attach(CUpti_SubscriberHandle subscriber) {
  if (driver_calls_.empty()) list_calls();
  {
    const std::lock_guard lock(switch_mutex_);
    subscriber_ = subscriber;
    is_settled_ = callbacks_are_on_ = false;
  }
  enable_calls(true, [](const CallRole& role) { return role.is_always_followed(); });
  for (const CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING}) {
    cupti_.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
#if OPSCOPE_CUPTI_TELLS_OF_ERRORS
  cupti_.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
#endif
  switch_callbacks();
}

void CallHooks::await_calls() const {
  wait_until([&] { return open_calls_ == 0; }, kShortPatienceNs);
}

void CallHooks::end_open_calls() {
  ++epoch_;
  open_calls_ = 0;
  for (Place& place : open_scopes_) opscope_end({place.scope.exchange(0)});
}

void CallHooks::follow(bool wanted, opscope_backend_id backend, bool has_idle_gpus) {
  backend_ = backend;
  has_idle_gpus_ = has_idle_gpus;
  is_wanted_ = wanted;
  is_settled_ = true;
  switch_callbacks();
}

void CallHooks::switch_callbacks() {
  const std::lock_guard lock(switch_mutex_);
  const bool on = is_wanted_ || !is_settled_ || (callbacks_are_on_ && open_calls_ > 0);
  if (std::exchange(callbacks_are_on_, on) == on) return;
  enable_calls(on, [](const CallRole& role) { return role.is_recorded && !role.is_always_followed(); });
}

bool CallHooks::is_on_recorded_gpu(CUcontext context) const {
  uint32_t ordinal = 0;
  if (!has_idle_gpus_ || cupti_.cuptiGetDeviceId(context, &ordinal) != CUPTI_SUCCESS) return true;
  return opscope_is_recording_device(gpus_.number_of(ordinal)) != 0;
}

void CallHooks::launch(const Call& call, const CUpti_CallbackData& data) {
  if (!call.role.launches || (open_call.has_launched && open_call.correlation == data.correlationId) ||
      !is_on_recorded_gpu(data.context))
    return;
  opscope_report_launch(backend_, launch_id(data.correlationId));
  open_call.correlation = data.correlationId;
  if (std::exchange(open_call.has_launched, true)) return;
  open_call.is_noted = call.role.launches_kernel || call.role.launches_graph;
  open_call.is_graph = call.role.launches_graph;
  if (open_call.is_noted) activity_.note_launch(open_call.is_graph, 1);
  if (!call.role.launches_graph || cupti_.cuptiGetGraphExecId == nullptr) return;
  if (cupti_.cuptiGetGraphExecId(first_parameter<CUgraphExec>(data), &open_call.graph) != CUPTI_SUCCESS)
    return;
  const std::lock_guard lock(nodes_.mutex());
  open_call.counts_graph = nodes_.distrusts_ids();
  if (open_call.counts_graph) nodes_.launched(open_call.graph, data.correlationId);
}

opscope_scope CallHooks::begin_ordering(const Call& call, const CUpti_CallbackData& data) {
  const Ordering ordering = call.role.ordering;
  const auto* const handles = static_cast<void* const*>(data.functionParams);
  uint32_t stream = 0;
  const bool has_stream =
      ordering != Ordering::waits_for_event &&
      cupti_.cuptiGetStreamIdEx(data.context,
                                static_cast<CUstream>(handles[ordering == Ordering::records_event ? 1 : 0]),
                                call.has_own_default_stream ? 1 : 0, &stream) == CUPTI_SUCCESS;
  StatedWaits waits;
  if (ordering == Ordering::waits_for_event) waits.add(events_.find(handles[0]));
  if (has_stream && ordering == Ordering::waits_for_stream) waits.add(QueuedWork{stream});
  if (has_stream && ordering == Ordering::stream_waits) {
    waits.set_waiting_stream(stream);
    waits.add(events_.find(handles[1]));
  }
  const opscope_scope scope = waits.begin(OPSCOPE_KIND_RUNTIME, call.name);
  if (has_stream && ordering == Ordering::records_event) events_.note(handles[0], {stream, opscope_now_ns()});
  return scope;
}

void CallHooks::enter(Call& call, CUpti_CallbackDomain domain, const CUpti_CallbackData& data) {
  if (open_call.call != nullptr && open_call.epoch != epoch_) leave(false);
  if (open_call.call != nullptr && open_call.is_runtime && domain == CUPTI_CB_DOMAIN_DRIVER_API)
    return launch(call, data);
  if (open_call.call != nullptr) leave(false);
  ++open_calls_;
  open_call = {&call, domain == CUPTI_CB_DOMAIN_RUNTIME_API, epoch_};
  if (!is_wanted_) return leave(false);
  const bool orders = call.role.ordering != Ordering::none && data.functionParams != nullptr &&
                      data.context != nullptr && cupti_.cuptiGetStreamIdEx != nullptr;
  open_call.scope =
      orders ? begin_ordering(call, data)
             : opscope_begin_site(&call.site, OPSCOPE_KIND_RUNTIME, call.name.data(), call.name.size());
  static std::atomic<size_t> threads = 0;
  static thread_local const size_t own_place = threads++;
  std::atomic<uint64_t>& place = open_scopes_[own_place % open_scopes_.size()].scope;
  if (uint64_t free = 0; open_call.scope.id != 0 && place.compare_exchange_strong(free, open_call.scope.id))
    open_call.place = &place;
  if (call.role.waits && open_call.scope.id != 0) opscope_report_wait();
  launch(call, data);
}

void CallHooks::leave(bool has_failed) {
  const OpenCall call = std::exchange(open_call, {});
  uint64_t own = call.scope.id;
  const bool has_scope = call.place == nullptr || call.place->compare_exchange_strong(own, 0);
  if (call.has_launched && (has_failed || call.was_captured)) {
    opscope_cancel_launch();
    if (call.is_noted) activity_.note_launch(call.is_graph, -1);
    if (call.counts_graph) {
      const std::lock_guard lock(nodes_.mutex());
      nodes_.launch_failed(call.graph);
    }
  }
  if (has_scope) opscope_end(call.scope);
  if (call.epoch == epoch_ && --open_calls_ == 0 && !is_wanted_) switch_callbacks();
}

void CallHooks::on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  std::vector<Call>& calls = domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver_calls_ : runtime_calls_;
  if (id >= calls.size() || !calls[id].role.is_recorded) return;
  Call& call = calls[id];
  const bool enters = data.callbackSite == CUPTI_API_ENTER;
  if (const OwnCall& own = own_call(); own.is_open) {
    if (enters && own.marker != 0 && call.role.may_be_marker)
      gpus_.note_marker(data.correlationId, own.marker);
    return;
  }
  if (enters) {
    // A context's records go with it.
    if (call.role.ends_context) activity_.flush();
    return enter(call, domain, data);
  }
  if (open_call.call == &call) leave(result_of(data) != 0);
  if (call.role.begins_capture && result_of(data) == 0) gpus_.begin_capture(first_parameter<CUstream>(data));
  if (call.role.ends_capture && result_of(data) != CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
    gpus_.end_capture(first_parameter<CUstream>(data));
}

uint64_t CallHooks::id_of(CUgraphNode node) const {
  uint64_t id = 0;
  return node != nullptr && cupti_.cuptiGetGraphNodeId(node, &id) == CUPTI_SUCCESS ? id : 0;
}

// The driver may hold its locks here, so nothing calls it, and nothing waits for a command.
void CallHooks::on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return gpus_.remove_context(data.context);
  if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING) return gpus_.end_capture(data.resourceHandle.stream);
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    if (uint32_t ordinal = 0; cupti_.cuptiGetDeviceId(data.context, &ordinal) == CUPTI_SUCCESS)
      gpus_.add_context(data.context, ordinal);
    return;
  }
  const auto* const graph = static_cast<const CUpti_GraphData*>(data.resourceDescriptor);
  const uint64_t node = graph != nullptr ? id_of(graph->node) : 0;
  if (node == 0) return;
  const bool is_new = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED;
  const opscope_origin origin = is_new ? opscope_capture_origin(open_call.scope) : 0;
  const uint64_t original = id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED ? id_of(graph->originalNode) : 0;
  open_call.was_captured = open_call.was_captured || (is_new && gpus_.is_capturing());
  const std::lock_guard lock(nodes_.mutex());
  if (is_new) nodes_.created(node, origin);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) nodes_.cloned(node, original);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) nodes_.destroyed(node);
}

}  // namespace opscope::cuda
