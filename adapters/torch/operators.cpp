// Feeds every PyTorch operator to the recorder. It is compiled on the user's machine, against the user's
// PyTorch, and with NDEBUG, on which the layout of RecordFunction depends.

#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "layer_history.hpp"
#include "named_range.hpp"
#include "operator_sites.hpp"
#include "range_sources.hpp"

namespace opscope::pytorch {
namespace {

OperatorSites sites;

// Ranges alone spare PyTorch the cost of reporting operators. There is one callback at a time, as PyTorch
// sorts them all anew around each node of a backward pass.
enum class Heard : uint8_t { nothing, ranges, all };

struct Callbacks {
  Heard heard = Heard::nothing;
  at::CallbackHandle global = 0;
  bool counts_steps = false;  // which takes the ranges even while none is recorded
  bool has_range_sources = false;
  std::atomic<bool> wants_ranges = false, mirrors_to_nvtx = false;  // read without the lock
};
Callbacks callbacks;

// A coroutine waits inside the range that begins next.
thread_local bool next_range_waits = false;

std::atomic<ChannelOf> channel_of = nullptr;
// The send or receive that the thread is beginning. gloo opens its range only when it is under way.
struct OpenTransfer {
  int64_t channel, since_ns;
};
thread_local OpenTransfer open_transfer;

struct OpenOperator final : at::ObserverContext {
  opscope_scope scope{0};
  opscope_async async{0};
  bool is_optimizer_step = false;
};

__attribute__((noinline)) void begin_in_full(OpenOperator& open, const at::RecordFunction& function,
                                             std::string_view name) {
  opscope_kind kind = OPSCOPE_KIND_OP;
  if (function.scope() == at::RecordScope::USER_SCOPE) {
    kind = kind_of_range(name);
    open.is_optimizer_step = is_optimizer_step(name);
    if (open.is_optimizer_step) enter_optimizer_step();
  }
  if (opscope_is_recording_kind(kind) == 0) return;
  Inputs inputs;
  try {
    inputs.read(function);
    if (is_convolution(name)) inputs.read_convolution(function, name != "aten::convolution");
    if (is_attention(name)) inputs.read_attention(function);
  } catch (const std::exception&) {
    // The operator is recorded with the inputs that could be read.
  }
  if (kind == OPSCOPE_KIND_COMMUNICATION && open_transfer.channel != 0) {
    inputs.add_integer("channel", open_transfer.channel);
    inputs.add_integer("posted_before_ns", opscope_now_ns() - open_transfer.since_ns);
  }
  if (function.isAsync() || (function.scope() == at::RecordScope::USER_SCOPE && next_range_waits)) {
    open.async = opscope_async_begin(kind, name.data(), name.size(), inputs.data(), inputs.size());
  } else {
    open.scope = opscope_begin(kind, name.data(), name.size(), inputs.data(), inputs.size());
  }
}

void name_layer_of(const at::RecordFunction& node) {
  if (node.seqNr() < 0) return;
  opscope_site layer =
      LayerHistory::only().maker_of(node.forwardThreadId(), static_cast<uint64_t>(node.seqNr()));
  if (layer.state != 0) opscope_backward_of(&layer, nullptr, 0);
}

__attribute__((noinline)) std::unique_ptr<at::ObserverContext> begin_with_context(
    const at::RecordFunction& function) {
  auto open = std::make_unique<OpenOperator>();
  begin_in_full(*open, function, function.name());
  if (function.scope() == at::RecordScope::BACKWARD_FUNCTION && open->scope.id != 0) name_layer_of(function);
  return open;
}

void end_context(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  if (context == nullptr) return;
  const auto* open = static_cast<const OpenOperator*>(context);
  opscope_end(open->scope);
  if (open->async.id != 0) opscope_async_end(open->async);
  if (open->is_optimizer_step) leave_optimizer_step();
}

// A range may have several of the callbacks, which PyTorch calls one after the other. One of those is then
// range_callback(), which has it give ids.
std::unique_ptr<at::ObserverContext> on_range_begin(const at::RecordFunction& function) {
  static thread_local at::RecordFunctionHandle last = 0;
  const at::RecordFunctionHandle id = function.handle();
  return id == 0 || std::exchange(last, id) != id ? begin_with_context(function) : nullptr;
}

std::unique_ptr<at::ObserverContext> on_any_begin(const at::RecordFunction& function) {
  const at::RecordScope scope = function.scope();
  if (scope == at::RecordScope::USER_SCOPE) return on_range_begin(function);
  const char* const name = function.name();
  // The interpreter of TorchScript may move a function to another thread while it waits.
  const bool is_plain = (scope == at::RecordScope::FUNCTION || scope == at::RecordScope::BACKWARD_FUNCTION) &&
                        function.debugHandle() == -1;
  opscope_site site = is_plain ? sites.find(function, name) : opscope_site{};
  if (site.state == 0) return begin_with_context(function);
  // A site that is filled needs its name only for NVTX.
  const size_t length = callbacks.mirrors_to_nvtx.load(std::memory_order_relaxed) ? std::strlen(name) : 0;
  const opscope_scope begun = opscope_begin_site(&site, OPSCOPE_KIND_OP, name, length);
  if (begun.id == 0) return nullptr;
  // This spares a context. The field is for PyTorch's mobile interpreter, whose records are not plain.
  const_cast<at::RecordFunction&>(function).setDebugHandle(static_cast<int64_t>(begun.id));
  if (scope == at::RecordScope::BACKWARD_FUNCTION) name_layer_of(function);
  return nullptr;
}

void on_any_end(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context != nullptr) return end_context(function, context);
  if (function.debugHandle() != -1) opscope_end({static_cast<uint64_t>(function.debugHandle())});
}

at::RecordFunctionCallback range_callback() {
  static const auto callback = at::RecordFunctionCallback(on_range_begin, end_context)
                                   .needsInputs(true)
                                   .needsIds(true)
                                   .scopes({at::RecordScope::USER_SCOPE});
  return callback;
}

// Each kind of record that it asks for costs time around each node of a backward pass. Three serve only to
// trim a mobile build, and the mobile interpreter's repeat its operators.
at::RecordFunctionCallback callback_for_all() {
  using at::RecordScope;
  std::unordered_set<RecordScope, std::hash<RecordScope>> scopes;
  for (size_t number = 0; number < static_cast<size_t>(RecordScope::NUM_SCOPES); ++number)
    scopes.insert(static_cast<RecordScope>(number));
  for (const RecordScope scope : {RecordScope::KERNEL_FUNCTION_DTYPE, RecordScope::CUSTOM_CLASS,
                                  RecordScope::BUILD_FEATURE, RecordScope::LITE_INTERPRETER})
    scopes.erase(scope);
  return at::RecordFunctionCallback(on_any_begin, on_any_end).needsInputs(true).scopes(scopes);
}

void pass_on_hearing_ranges(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                            torch::jit::Stack* stack) {
  if (!callbacks.wants_ranges) return pass_on(handle, keys, stack);
  // Whether or not the global callback exists, as another thread may be taking that away.
  const at::CallbackHandle own = at::addThreadLocalCallback(range_callback());
  const auto remove = c10::make_scope_exit([own] { at::removeCallback(own); });
  pass_on(handle, keys, stack);
}

template <bool kIsSend>
void pass_on_in_channel(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack) {
  const ChannelOf find = channel_of;
  if (find != nullptr)
    open_transfer = {find(torch::jit::last(*stack, handle.schema().arguments().size()), kIsSend),
                     opscope_now_ns()};
  const auto close = c10::make_scope_exit([] { open_transfer = {}; });
  pass_on_hearing_ranges(handle, keys, stack);
}

torch::CppFunction kernel_for(std::string_view name) {
  if (name == "c10d::send") return torch::CppFunction::makeFromBoxedFunction<&pass_on_in_channel<true>>();
  if (name == "c10d::recv_") return torch::CppFunction::makeFromBoxedFunction<&pass_on_in_channel<false>>();
  return torch::CppFunction::makeFromBoxedFunction<&pass_on_hearing_ranges>();
}

// Gives whether record_function is among them. They stand for the life of the process.
bool stand_in_range_sources() try {
  static auto* const libraries = new std::vector<torch::Library>;
  const auto exists = [](const char* name) {
    return c10::Dispatcher::singleton().findSchema({name, ""}).has_value();
  };
  for (const char* const name : kRangeSources) {
    if (!exists(name)) continue;
    libraries
        ->emplace_back(torch::Library::IMPL, std::string(name, std::strchr(name, ':')),
                       c10::DispatchKey::BackendSelect, __FILE__, __LINE__)
        .impl(name, kernel_for(name));
  }
  return exists(kEnterRange);
} catch (const std::exception&) {
  return false;
}

// Operators that are open go on to their ends. The new callback comes before the old goes, so that no range
// is missed.
void hear(Heard wanted) {
  if (wanted == callbacks.heard) return;
  at::CallbackHandle added = 0;
  if (wanted == Heard::ranges) added = at::addGlobalCallback(range_callback());
  if (wanted == Heard::all) added = at::addGlobalCallback(callback_for_all());
  callbacks.heard = wanted;
  if (const at::CallbackHandle old = std::exchange(callbacks.global, added)) at::removeCallback(old);
}

bool follow_kinds() noexcept try {
  char nvtx[8] = {};
  opscope_get_option("nvtx", nvtx, sizeof nvtx, nullptr);
  const std::lock_guard<std::mutex> lock(fork_safe_mutex<Callbacks>());
  callbacks.mirrors_to_nvtx = std::strcmp(nvtx, "on") == 0;
  const bool wants_operators = opscope_is_recording_kind(OPSCOPE_KIND_OP) != 0;
  const bool records = opscope_is_recording() != 0 || opscope_is_recording_kind(OPSCOPE_KIND_USER) != 0;
  callbacks.wants_ranges = records || callbacks.counts_steps;
  // Only the global callback hears the ranges that C++ code opens for itself.
  const bool needs_global = (records && opscope_is_light() == 0) || !callbacks.has_range_sources;
  hear(wants_operators                          ? Heard::all
       : callbacks.wants_ranges && needs_global ? Heard::ranges
                                                : Heard::nothing);
  return true;
} catch (const std::exception&) {
  return false;
}

}  // namespace
}  // namespace opscope::pytorch

// Call it after libtorch is loaded, and again whenever a recording opens or closes. Gives 0 on success.
OPSCOPE_HOOK int opscope_torch_attach(int counts_steps) {
  using namespace opscope::pytorch;
  try {
    // Made now, so that a fork cannot catch another thread making them.
    element_types();
    LayerHistory::only();
    fork_safe_mutex<LayerHistory>();
    range_callback();
    static const bool has_range_sources = [] {
      sites.follow_dispatcher();
      return stand_in_range_sources();
    }();
    const std::lock_guard<std::mutex> lock(fork_safe_mutex<Callbacks>());
    callbacks.counts_steps = counts_steps != 0;
    callbacks.has_range_sources = has_range_sources;
  } catch (const std::exception&) {
    return 1;
  }
  return opscope_watch_kinds([] { follow_kinds(); }) == OPSCOPE_OK && follow_kinds() ? 0 : 1;
}

OPSCOPE_HOOK void opscope_torch_plan_range(int waits) { opscope::pytorch::next_range_waits = waits != 0; }

// For collectives.cpp, which is a library of its own.
OPSCOPE_HOOK opscope::pytorch::Kernel opscope_torch_join_operators(opscope::pytorch::ChannelOf channel_of) {
  opscope::pytorch::channel_of = channel_of;
  return opscope::pytorch::pass_on_hearing_ranges;
}

// `site` is an opscope_site's state.
OPSCOPE_HOOK uint64_t opscope_torch_enter_layer(uint32_t* site, const char* name, size_t length) try {
  auto* const layer = reinterpret_cast<opscope_site*>(site);
  if (layer->state == 0) opscope_describe_site(layer, OPSCOPE_KIND_MODULE, name, length, nullptr, 0);
  opscope::pytorch::LayerHistory::only().enter(*layer);
  return opscope_begin_site(layer, OPSCOPE_KIND_MODULE, name, length).id;
} catch (const std::exception&) {
  return 0;
}

OPSCOPE_HOOK void opscope_torch_leave_layer(uint64_t scope) try {
  opscope_end({scope});
  opscope::pytorch::LayerHistory::only().leave();
} catch (const std::exception&) {
  // Backward work until the next layer's entry goes to this one.
}
