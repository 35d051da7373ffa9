// Records torch.distributed's collectives with their groups and numbers. It stands between the dispatcher and
// every back end, so it sees DDP's and FSDP's calls too, and needs no callback on operators.

#include <c10/util/ScopeExit.h>
#include <opscope/opscope.h>
#include <torch/library.h>

#include <torch/csrc/autograd/graph_task.h>
#include <atomic>
#include <map>
#include <optional>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "fork_safe_mutex.hpp"
#include "group_members.hpp"
#include "named_range.hpp"
#include "polls.hpp"
#include "range_sources.hpp"

namespace opscope::pytorch {
namespace {

struct Operator {
  const char* schema_name;
  const char* name;
  size_t input;  // the argument that holds what this rank gives
};

// Sends and receives involve two ranks only, and are not counted.
constexpr Operator kOperators[] = {{"allreduce_", "all_reduce", 0},
                                   {"allreduce_coalesced_", "all_reduce", 0},
                                   {"allgather_", "all_gather", 1},
                                   {"_allgather_base_", "all_gather", 1},
                                   {"allgather_coalesced_", "all_gather", 1},
                                   {"allgather_into_tensor_coalesced_", "all_gather", 1},
                                   {"reduce_scatter_", "reduce_scatter", 1},
                                   {"_reduce_scatter_base_", "reduce_scatter", 1},
                                   {"reduce_scatter_tensor_coalesced_", "reduce_scatter", 1},
                                   {"alltoall_", "all_to_all", 1},
                                   {"alltoall_base_", "all_to_all", 1},
                                   {"broadcast_", "broadcast", 0},
                                   {"reduce_", "reduce", 0},
                                   {"gather_", "gather", 1},
                                   {"gather_into_tensor_", "gather", 1},
                                   {"scatter_", "scatter", 1},
                                   {"barrier", "barrier", 0},
                                   {"monitored_barrier_", "barrier", 0}};

std::atomic<Kernel> next_kernel = pass_on;

// The last group that had a name. A name may be used again once its group is destroyed.
struct NamedGroup {
  const c10d::ProcessGroup* group = nullptr;  // only compared
  std::string label;
};

struct Groups {
  std::map<std::string, NamedGroup> by_name;
  // By label. The back ends' own counters take in sends and receives, and so differ between ranks.
  std::map<std::string, int64_t> counts;
};

// Never destroyed.
Groups& groups() {
  static auto* const all = new Groups;
  return *all;
}

// The group's label, and the number of its next collective.
std::pair<std::string, int64_t> count_collective(const c10d::ProcessGroup& group) {
  const std::string& name = group.getGroupName();
  std::unique_lock<std::mutex> lock(fork_safe_mutex<Operator>());
  if (groups().by_name[name].group != &group) {
    lock.unlock();
    NamedGroup named{&group, group_label(name)};
    lock.lock();
    groups().by_name[name] = std::move(named);
  }
  const std::string& label = groups().by_name[name].label;
  return {label, groups().counts[label]++};
}

// The arguments are the tensors, the group, the peer's place in it and a tag. Gives 0 if they are not.
int64_t channel_of(c10::ArrayRef<c10::IValue> arguments, bool is_send) try {
  const auto group = arguments.at(1).toCustomClass<c10d::ProcessGroup>();
  const int64_t own = group->getRank(), peer = arguments.at(2).toInt();
  const std::string channel = c10::str(group->getGroupName(), ' ', is_send ? own : peer, ' ',
                                       is_send ? peer : own, ' ', arguments.at(3).toInt());
  // Exact in JSON, where a number may be a double.
  return static_cast<int64_t>(std::hash<std::string>()(channel) >> 12) + 1;
} catch (const std::exception&) {
  return 0;
}

struct Given {
  int64_t bytes = 0;
  bool is_on_host = true;
};

void add_tensors(const c10::IValue& value, Given& given) {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) add_tensors(item, given);
  } else if (value.isTensor() && value.toTensor().defined()) {
    given.bytes += value.toTensor().numel() * value.toTensor().element_size();
    given.is_on_host = given.is_on_host && value.toTensor().is_cpu();
  }
}

// The calls on this thread that will give their collectives' handles to Python, or to wait_tensor.
thread_local int calls_with_heard_waits = 0;
// DDP may call Python, as a hook or a group's subclass, and awaits in C++ what that begins.
std::atomic<bool> has_ddp = false;
thread_local bool has_made_ddp = false;

bool will_be_heard() {
  return calls_with_heard_waits > 0 &&
         (!has_ddp || (has_made_ddp && torch::autograd::get_current_graph_task_id() < 0));
}

// Gives whether it is on a device.
bool begin_collective(const Operator& called, c10::ArrayRef<c10::IValue> arguments,
                      opscope_collective& collective) {
  const auto* const held = std::find_if(arguments.begin(), arguments.end(),
                                        [](const c10::IValue& value) { return value.isObject(); });
  if (held == arguments.end()) return false;
  const auto group = held->toCustomClass<c10d::ProcessGroup>();
  Given given;
  add_tensors(arguments[called.input], given);
  // Only a scatter's root has inputs.
  Given first;
  add_tensors(arguments[0], first);
  const auto [label, sequence] = count_collective(*group);
  opscope_collective_info info{sizeof info, called.name, label.c_str(), group->getSize()};
  info.flags = !(given.is_on_host && first.is_on_host) && group->getBackendName() != "gloo"
                   ? OPSCOPE_COLLECTIVE_ON_DEVICE
               : will_be_heard() ? OPSCOPE_COLLECTIVE_WAITS_RECORDED
                                 : 0;
  info.bytes = std::string_view(called.name) == "barrier" ? 0 : given.bytes;
  info.sequence = sequence;
  collective = opscope_collective_begin(&info);
  return info.flags == OPSCOPE_COLLECTIVE_ON_DEVICE;
}

std::atomic<bool> hears_waits = false;
// A collective that has no future, as gloo's reduce-scatter. It ends with its thread's next wait, or else as
// the next collective begins.
thread_local std::optional<opscope_collective> unawaited;

void end_unawaited() {
  if (unawaited) opscope_collective_end(*std::exchange(unawaited, std::nullopt));
}

thread_local Polls polls;

uint64_t begin_wait() {
  static opscope_site site{};
  polls.give_up();
  return opscope_begin_site(&site, OPSCOPE_KIND_USER, kWait.data(), kWait.size()).id;
}

void end_wait(uint64_t scope) {
  end_unawaited();
  opscope_end({scope});
}

// Tensor parallelism and compiled graphs wait in this operator.
void wait_for_tensor(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  if (keys.has_backend(c10::BackendComponent::MetaBit)) return pass_on(handle, keys, stack);
  const auto end = c10::make_scope_exit([scope = begin_wait()] { end_wait(scope); });
  pass_on(handle, keys, stack);
}

void begin_functional(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  ++calls_with_heard_waits;
  const auto end = c10::make_scope_exit([] { --calls_with_heard_waits; });
  pass_on(handle, keys, stack);
}

// One that fails, as when a peer dies, is left unfinished: that is where this rank was.
void end_when_complete(const c10::IValue& result, opscope_collective collective) {
  const auto work = result.isObject() ? result.toCustomClass<c10d::Work>() : nullptr;
  if (!work) return opscope_collective_end(collective);
  work->getFuture()->addCallback([collective](c10::ivalue::Future& future) {
    if (!future.hasError()) opscope_collective_end(collective);
  });
}

template <size_t kIndex>
void record_collective(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                       torch::jit::Stack* stack) {
  opscope_collective collective{};
  bool is_on_device = false;
  end_unawaited();
  polls.finish();
  try {
    // The compiler traces with tensors that have no data, and nothing is sent then.
    if (!keys.has_backend(c10::BackendComponent::MetaBit)) {
      is_on_device = begin_collective(
          kOperators[kIndex], torch::jit::last(*stack, handle.schema().arguments().size()), collective);
    }
  } catch (const std::exception&) {
    // The collective goes on unrecorded.
  }
  try {
    next_kernel.load()(handle, keys, stack);
  } catch (...) {
    opscope_collective_end(collective);
    throw;
  }
  if (is_on_device || handle.schema().returns().empty()) return opscope_collective_end(collective);
  if (collective.place == 0 && collective.async.id == 0) return;
  try {
    end_when_complete(stack->back(), collective);
  } catch (const std::exception&) {
    unawaited = collective;
    if (!hears_waits) end_unawaited();
  }
}

template <size_t... kIndices>
void intercept(torch::Library& library, std::index_sequence<kIndices...> /*all*/) {
  const auto add = [&](const Operator& known, torch::CppFunction&& kernel) {
    if (c10::Dispatcher::singleton().findSchema({std::string("c10d::") + known.schema_name, ""}))
      library.impl(known.schema_name, std::move(kernel));
  };
  (add(kOperators[kIndices], torch::CppFunction::makeFromBoxedFunction<&record_collective<kIndices>>()), ...);
}

}  // namespace
}  // namespace opscope::pytorch

// Call it whenever the default group has been made, as groups' names then begin again. `join` is
// opscope_torch_join_operators, or null. Gives 0 on success.
OPSCOPE_HOOK int opscope_torch_follow_collectives(opscope::pytorch::JoinOperators join) try {
  using namespace opscope::pytorch;
  if (join != nullptr) next_kernel = join(channel_of);
  static torch::Library* library = nullptr;
  if (library == nullptr) {
    library =
        new torch::Library(torch::Library::IMPL, "c10d", c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
    intercept(*library, std::make_index_sequence<std::size(kOperators)>());
  }
  const std::lock_guard<std::mutex> lock(fork_safe_mutex<Operator>());
  groups() = {};
  return 0;
} catch (const std::exception&) {
  return 1;
}

// Call it once, when Python's functions tell those below.
OPSCOPE_HOOK void opscope_torch_hear_waits() try {
  using namespace opscope::pytorch;
  hears_waits = true;
  if (!c10::Dispatcher::singleton().findSchema({"_c10d_functional::wait_tensor", ""})) return;
  static auto* const library = new torch::Library(torch::Library::IMPL, "_c10d_functional",
                                                  c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
  library->impl("wait_tensor", torch::CppFunction::makeFromBoxedFunction<&wait_for_tensor>());
  for (const c10::OperatorName& known : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto is_a = [&](const char* start) {
      return known.name.rfind(std::string("_c10d_functional::") + start, 0) == 0;
    };
    if (known.overload_name.empty() && (is_a("all_") || is_a("reduce_") || is_a("broadcast")))
      library->impl(known.name.c_str(), torch::CppFunction::makeFromBoxedFunction<&begin_functional>());
  }
} catch (const std::exception&) {
  // Those waits go unheard.
}

OPSCOPE_HOOK uint64_t opscope_torch_begin_wait() { return opscope::pytorch::begin_wait(); }
OPSCOPE_HOOK void opscope_torch_end_wait(uint64_t scope) { opscope::pytorch::end_wait(scope); }
OPSCOPE_HOOK void opscope_torch_polled(const void* handle, int is_complete, uint64_t place) {
  opscope::pytorch::polls.hear(handle, is_complete != 0, place);
}
OPSCOPE_HOOK uint64_t opscope_torch_begin_post() { return ++opscope::pytorch::calls_with_heard_waits; }
OPSCOPE_HOOK void opscope_torch_end_post(uint64_t /*begun*/) { --opscope::pytorch::calls_with_heard_waits; }
OPSCOPE_HOOK void opscope_torch_made_ddp(uint64_t /*begun*/) {
  opscope::pytorch::has_ddp = opscope::pytorch::has_made_ddp = true;
}
